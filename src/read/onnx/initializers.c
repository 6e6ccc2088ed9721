// A model's tensors as constants: inline or external, dense or sparse, plain or narrow.
#include <string.h>

#include "graph/packed/floats.h"
#include "io/convert.h"
#include "read/onnx/operator.h"

static const uint8_t *external_data(Importer *importer, const OnnxTensor *t) {
  Context *cx = importer->cx;
  Bytes *file = map_get_name(&importer->files, t->location);
  if (!file) {
    file = NEW(cx, Bytes);
    *file = importer->read_file(importer->argument, t->location, (Loc){.source = importer->model->source});
    map_put_name(cx, &importer->files, t->location, file);
  }
  int64_t size = onnx_tensor_bytes(t);
  if (size > (int64_t)file->size - t->offset)
    fail(cx, (Loc){.source = importer->model->source},
         "'%s' is truncated: it has %zu bytes, and the tensor '%s' takes %" PRId64 " from byte %" PRId64
         " on",
         t->location, file->size, t->name, size, t->offset);
  return file->bytes + t->offset;
}

// Each field is shifted to the top of its byte and back, which extends a sign.
static Node *unpacked(Graph *g, Node *bytes, const OnnxTensor *t) {
  int bits = t->type->narrow_bits;
  if (bits == 8) return build_reshape(g, build_decode_float(g, e4m3, bytes), t->shape);
  Node *places = build_astype(g, build_iota(g, 8 / bits), t->type->dtype);
  Node *lift = build_subtract(g, build_integer(g, places->dtype, 8 - bits), times(g, places, bits));
  Node *tops =
      build_binary(g, PRIM_LEFT_SHIFT, build_expand_dims(g, build_view(g, bytes, places->dtype), 1), lift);
  Node *fields = build_flatten(g, shifted_down(g, tops, 8 - bits));
  return build_reshape(g, build_slice_axis(g, fields, 0, 0, shape_size(t->shape), 1), t->shape);
}

static Node *tensor_node(Importer *importer, const OnnxTensor *t) {
  Graph *g = importer->g;
  if (t->type->dtype == DT_COUNT)
    graph_fail(g, "the tensor '%s' holds %s, which mlxrun lacks", t->name, t->type->name);
  if (!shape_size(t->shape)) return build_full(g, t->type->dtype, t->shape, 0);
  const uint8_t *data = t->location ? external_data(importer, t) : t->data.bytes;
  if (t->type->narrow_bits)
    return unpacked(g, build_constant(g, (Tensor){DT_UINT8, SHAPE(onnx_tensor_bytes(t)), data}), t);
  return build_constant(g, tensor_with_plain_bools(g->cx, (Tensor){t->type->dtype, t->shape, data}));
}

// The indices are flat positions, or a row of coordinates for each value.
static Node *densified(Graph *g, Node *values, Node *indices, Shape shape) {
  int64_t count = node_size(values), size = shape_size(shape), strides[MAX_RANK];
  if (indices->shape.rank == 2) {
    shape_row_major_strides(shape, strides);
    indices = build_dot(g, indices, ints_constant(g, strides, shape.rank), 1);
  }
  indices = build_check_index(g, build_reshape(g, indices, SHAPE(1, count, 1)), size, false);
  Node *dense = build_scatter(g, build_full(g, values->dtype, SHAPE(1, size, 1), 0), indices,
                              build_reshape(g, values, indices->shape), (ScatterAttrs){SCATTER_SET, false});
  return build_reshape(g, dense, shape);
}

Item initializer_item(Importer *importer, const Initializer *initializer) {
  const Item *known = map_get(&importer->tensors, &initializer, sizeof(Initializer *));
  if (known) return *known;
  const OnnxTensor *t = &initializer->tensor;
  Item item = {tensor_node(importer, t), .narrow = t->type->narrow_bits ? t->type : NULL};
  if (initializer->indices)
    item.node = densified(importer->g, item.node, tensor_node(importer, initializer->indices),
                          initializer->dense_shape);
  if (*t->name) item.node->name = t->name;
  Item *kept = COPY_ARRAY(importer->cx, &item, 1);
  *map_slot(importer->cx, &importer->tensors, &initializer, sizeof(Initializer *)) = kept;
  return item;
}
