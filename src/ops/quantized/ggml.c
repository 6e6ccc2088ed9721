// ggml's block formats, decoded in a form that fuses into whatever reads them.
#include "graph/decompose_quantized.h"
#include "ops/arithmetic.h"
#include "ops/table.h"

// One row of `bytes` for each block. The decoders give float32 [count, values].
typedef struct {
  Graph *g;
  Node *bytes;
  int64_t count;
} Blocks;

static Node *bytes_at(Blocks b, int start, int count) {
  return build_astype(b.g, build_slice_axis(b.g, b.bytes, 1, start, count, 1), DT_UINT32);
}

static Node *as_float(Blocks b, Node *x) { return build_astype(b.g, x, DT_FLOAT32); }

static Node *as_signed_bytes(Blocks b, Node *x) { return as_float(b, build_astype(b.g, x, DT_INT8)); }

static Node *half_at(Blocks b, int start) {
  return as_float(b, build_slice_axis(b.g, build_view(b.g, b.bytes, DT_FLOAT16), 1, start / 2, 1, 1));
}

// Each run of `run` bytes gives as many values from its lowest `bits` bits, then from the next ones, and so
// on.
static Node *planes_at(Blocks b, int start, int count, int run, int bits) {
  Node *runs = build_reshape(b.g, bytes_at(b, start, count), SHAPE(b.count, count / run, 1, run));
  Node *places = times(b.g, build_astype(b.g, build_iota_along(b.g, 8 / bits, 2, 4), DT_UINT32), bits);
  Node *fields = masked(b.g, build_binary(b.g, PRIM_RIGHT_SHIFT, runs, places), (1 << bits) - 1);
  return build_reshape(b.g, fields, SHAPE(b.count, count * 8 / bits));
}

static Node *nibbles_at(Blocks b, int start) { return planes_at(b, start, 16, 16, 4); }

// Four bytes of top bits, then the nibbles.
static Node *five_bits_at(Blocks b, int start) {
  return with_bits(b.g, nibbles_at(b, start + 4), planes_at(b, start, 4, 1, 1), 4);
}

static Node *centred(Blocks b, Node *codes, int middle) { return plus(b.g, as_float(b, codes), -middle); }

static Node *scaled(Blocks b, Node *values) { return build_multiply(b.g, half_at(b, 0), values); }

static Node *scaled_from_least(Blocks b, Node *codes) {
  return build_add(b.g, scaled(b, as_float(b, codes)), half_at(b, 2));
}

static Node *decode_q4_0(Blocks b) { return scaled(b, centred(b, nibbles_at(b, 2), 8)); }
static Node *decode_q4_1(Blocks b) { return scaled_from_least(b, nibbles_at(b, 4)); }
static Node *decode_q5_0(Blocks b) { return scaled(b, centred(b, five_bits_at(b, 2), 16)); }
static Node *decode_q5_1(Blocks b) { return scaled_from_least(b, five_bits_at(b, 4)); }
static Node *decode_q8_0(Blocks b) { return scaled(b, as_signed_bytes(b, bytes_at(b, 2, 32))); }

static Node *decode_iq4_nl(Blocks b) {
  static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  Node *table = build_constant(b.g, (Tensor){DT_FLOAT32, SHAPE(1, COUNT_OF(levels), 1), levels});
  Node *codes = nibbles_at(b, 2);
  Node *values = build_gather(b.g, table, build_reshape(b.g, codes, SHAPE(1, node_size(codes), 1)));
  return scaled(b, build_reshape(b.g, values, codes->shape));
}

// Eight 6-bit numbers. The first four are the low bits of `own`; the others take a nibble from `shared` and
// the top bits of `own`.
static Node *six_bit_factors(Blocks b, Node *own, Node *shared) {
  Graph *g = b.g;
  Node *first = masked(g, own, 63), *second = with_bits(g, masked(g, shared, 15), shifted_down(g, own, 6), 4);
  Node *both = build_select(g, is_zero(g, build_iota_along(g, 2, 1, 3)), build_expand_dims(g, first, 1),
                            build_expand_dims(g, second, 1));
  return as_float(b, build_reshape(g, both, SHAPE(b.count, 8)));
}

// Each run of 32 codes has a scale and a least value.
static Node *scaled_runs(Blocks b, Node *codes) {
  Graph *g = b.g;
  Node *shared = bytes_at(b, 12, 4);
  Node *scales = scaled(b, six_bit_factors(b, bytes_at(b, 4, 4), shared));
  Node *drops =
      build_multiply(g, half_at(b, 2), six_bit_factors(b, bytes_at(b, 8, 4), shifted_down(g, shared, 4)));
  Node *values = build_multiply(g, build_repeat_last(g, scales, 32), as_float(b, codes));
  return build_subtract(g, values, build_repeat_last(g, drops, 32));
}

static Node *decode_q4_k(Blocks b) { return scaled_runs(b, planes_at(b, 16, 128, 32, 4)); }

static Node *decode_q5_k(Blocks b) {
  return scaled_runs(b, with_bits(b.g, planes_at(b, 48, 128, 32, 4), planes_at(b, 16, 32, 32, 1), 4));
}

static Node *decode_q6_k(Blocks b) {
  Node *codes = with_bits(b.g, planes_at(b, 0, 128, 64, 4), planes_at(b, 128, 64, 32, 2), 4);
  Node *scales = build_multiply(b.g, half_at(b, 208), as_signed_bytes(b, bytes_at(b, 192, 16)));
  return build_multiply(b.g, build_repeat_last(b.g, scales, 16), centred(b, codes, 32));
}

typedef struct {
  const char *name;
  PackedFormat id;
  int block_bytes;
  Node *(*decode)(Blocks b);
} Format;

static const Format formats[] = {
    {"q4_0", PACKED_Q4_0, 18, decode_q4_0},  {"q4_1", PACKED_Q4_1, 20, decode_q4_1},
    {"q5_0", PACKED_Q5_0, 22, decode_q5_0},  {"q5_1", PACKED_Q5_1, 24, decode_q5_1},
    {"q8_0", PACKED_Q8_0, 34, decode_q8_0},  {"iq4_nl", PACKED_IQ4_NL, 18, decode_iq4_nl},
    {"q4_k", PACKED_Q4_K, 144, decode_q4_k}, {"q5_k", PACKED_Q5_K, 176, decode_q5_k},
    {"q6_k", PACKED_Q6_K, 210, decode_q6_k},
};

static Node *lower_ggml_dequantize(const Call *call) {
  Graph *g = call->g;
  const char *names[COUNT_OF(formats) + 1] = {0};
  for (size_t i = 0; i < COUNT_OF(formats); i++) names[i] = formats[i].name;
  Format format = formats[arg_choice(call, "type", names)];
  Node *raw = arg_array(call, "raw");
  DType dtype = arg_dtype(call, "dtype", DT_FLOAT32);
  if (raw->dtype != DT_UINT8 || !raw->shape.rank || node_dim(raw, -1) % format.block_bytes)
    graph_fail(g, "'raw' must be uint8 rows of whole %s blocks, %d bytes each, not %s", format.name,
               format.block_bytes, node_type_text(g, raw));
  if (!dtype_is_float(dtype)) graph_fail(g, "'dtype' must be a real float type, not %s", dtype_name(dtype));

  int64_t count = node_size(raw) / format.block_bytes;
  Node *values = format.decode((Blocks){g, build_reshape(g, raw, SHAPE(count, format.block_bytes)), count});
  int64_t length = node_dim(raw, -1) / format.block_bytes * node_dim(values, 1);
  values = build_reshape(g, values, shape_with(g->cx, raw->shape, raw->shape.rank - 1, length));
  graph_summarize(g, values, (Summary){SUMMARY_DECODING, .decoding = {{.format = format.id}, {raw}}});
  return build_astype(g, values, dtype);
}

static const Op rows[] = {
    OP("ext.ggml_dequantize", "raw, type: str, dtype: Dtype=float32", lower_ggml_dequantize),
};
DEFINE_FAMILY(ggml, rows);
