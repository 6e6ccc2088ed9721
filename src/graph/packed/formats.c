#include "graph/packed/formats.h"

#include "graph/arithmetic.h"
#include "graph/decompose.h"
#include "graph/packed/bits.h"
#include "graph/packed/floats.h"
#include "graph/packed/ggml.h"

const PackedInfo packed_info[PACKED_FORMAT_COUNT] = {
    [PACKED_PLAIN] = {"plain", 1, 0, 0},        [PACKED_FP8] = {"fp8", 1, 1, 1},
    [PACKED_AFFINE] = {"affine", 3, 0, 0},      [PACKED_MXFP4] = {"mxfp4", 2, 0, 0},
    [PACKED_MXFP8] = {"mxfp8", 2, 0, 0},        [PACKED_NVFP4] = {"nvfp4", 2, 0, 0},
    [PACKED_Q4_0] = {"q4_0", 1, 32, 18},        [PACKED_Q4_1] = {"q4_1", 1, 32, 20},
    [PACKED_Q5_0] = {"q5_0", 1, 32, 22},        [PACKED_Q5_1] = {"q5_1", 1, 32, 24},
    [PACKED_Q8_0] = {"q8_0", 1, 32, 34},        [PACKED_IQ4_NL] = {"iq4_nl", 1, 32, 18},
    [PACKED_GGML_MXFP4] = {"mxfp4", 1, 32, 17}, [PACKED_Q2_K] = {"q2_k", 1, 256, 84},
    [PACKED_Q3_K] = {"q3_k", 1, 256, 110},      [PACKED_Q4_K] = {"q4_k", 1, 256, 144},
    [PACKED_Q5_K] = {"q5_k", 1, 256, 176},      [PACKED_Q6_K] = {"q6_k", 1, 256, 210},
    [PACKED_IQ4_XS] = {"iq4_xs", 1, 256, 136},
};

int64_t unpacked_length(PackedForm form, const Node *codes) {
  const PackedInfo *info = &packed_info[form.format];
  if (info->block_length) return node_dim(codes, -1) / info->block_bytes * info->block_length;
  return form.bits ? node_dim(codes, -1) * dtype_size(codes->dtype) * 8 / form.bits : node_dim(codes, -1);
}

Node *build_dequantize(Graph *g, PackedForm form, Node *const *parts) {
  Shape shape = parts[0]->shape;
  if (shape.rank) shape = shape_with(g->cx, shape, shape.rank - 1, unpacked_length(form, parts[0]));
  return graph_add(g,
                   (Node){.prim = PRIM_DEQUANTIZE,
                          .dtype = form.format == PACKED_AFFINE ? dtype_widened(parts[1]->dtype) : DT_FLOAT32,
                          .shape = shape,
                          .operand_count = packed_info[form.format].part_count,
                          .operands = (Node **)parts,
                          WITH_ATTRS(form)});
}

static Node *decode_affine(Graph *g, PackedForm form, Node *const *parts) {
  Node *scales = build_repeat_last(g, build_widened(g, parts[1]), form.group_size);
  Node *biases = build_repeat_last(g, build_widened(g, parts[2]), form.group_size);
  Node *codes = build_astype(g, build_unpack(g, parts[0], form.bits), scales->dtype);
  return build_add(g, build_multiply(g, codes, scales), biases);
}

static Node *decode_microscaled(Graph *g, PackedForm form, Node *const *parts) {
  Node *elements = build_decode_float(g, form.bits == 4 ? e2m1 : e4m3, build_unpack(g, parts[0], form.bits));
  Node *scales =
      form.format == PACKED_NVFP4 ? build_decode_float(g, e4m3, parts[1]) : build_decode_power(g, parts[1]);
  return build_multiply(g, elements, build_repeat_last(g, scales, form.group_size));
}

void decompose_dequantize(Graph *g, const Node *node, Node *const *operands, Node **results) {
  PackedForm form = *ATTRS(PackedForm, node);
  if (is_ggml_format(form.format))
    results[0] = build_reshape(g, build_decode_ggml(g, form.format, operands[0]), node->shape);
  else if (form.format == PACKED_FP8)
    results[0] = build_decode_float(g, e4m3, operands[0]);
  else
    results[0] = (form.format == PACKED_AFFINE ? decode_affine : decode_microscaled)(g, form, operands);
}
