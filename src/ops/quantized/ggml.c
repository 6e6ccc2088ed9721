// ggml's block formats.
#include "graph/packed/formats.h"
#include "ops/table.h"

static Node *lower_ggml_dequantize(const Call *call) {
  Graph *g = call->g;
  const char *names[PACKED_FORMAT_COUNT - PACKED_Q4_0 + 1] = {0};
  for (int i = PACKED_Q4_0; i < PACKED_FORMAT_COUNT; i++) names[i - PACKED_Q4_0] = packed_info[i].name;
  PackedFormat format = PACKED_Q4_0 + arg_choice(call, "type", names);
  const PackedInfo *info = &packed_info[format];
  Node *raw = arg_array(call, "raw");
  DType dtype = arg_dtype(call, "dtype", DT_FLOAT32);
  if (raw->dtype != DT_UINT8 || !raw->shape.rank || node_dim(raw, -1) % info->block_bytes)
    graph_fail(g, "'raw' must be uint8 rows of whole %s blocks, %d bytes each, not %s", info->name,
               info->block_bytes, node_type_text(g, raw));
  if (!dtype_is_float(dtype)) graph_fail(g, "'dtype' must be a real float type, not %s", dtype_name(dtype));
  return build_astype(g, build_dequantize(g, (PackedForm){.format = format}, &raw), dtype);
}

static const Op rows[] = {
    OP("ext.ggml_dequantize", "raw, type: str, dtype: Dtype=float32", lower_ggml_dequantize),
};
DEFINE_FAMILY(ggml, rows);
