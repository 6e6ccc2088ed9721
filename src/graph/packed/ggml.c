#include "graph/packed/ggml.h"

#include "graph/arithmetic.h"
#include "graph/packed/bits.h"
#include "graph/packed/formats.h"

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

static Node *looked_up(Blocks b, const float levels[16], Node *codes) {
  Node *table = build_constant(b.g, (Tensor){DT_FLOAT32, SHAPE(1, 16, 1), levels});
  Node *values = build_gather(b.g, table, build_reshape(b.g, codes, SHAPE(1, node_size(codes), 1)));
  return build_reshape(b.g, values, codes->shape);
}

static const float iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

static Node *decode_iq4_nl(Blocks b) { return scaled(b, looked_up(b, iq4_levels, nibbles_at(b, 2))); }

static Node *decode_iq4_xs(Blocks b) {
  Node *factors = with_bits(b.g, planes_at(b, 4, 4, 1, 4), planes_at(b, 2, 2, 1, 2), 4);
  return build_multiply(b.g, build_repeat_last(b.g, scaled(b, centred(b, factors, 32)), 32),
                        looked_up(b, iq4_levels, planes_at(b, 8, 128, 16, 4)));
}

// ggml doubles the E2M1 values and halves the power of two, and has no NaN among the powers.
static Node *decode_mxfp4(Blocks b) {
  static const float levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  Graph *g = b.g;
  Node *power = bytes_at(b, 0, 1), *normal = shifted_up(g, build_with_number(g, PRIM_SUBTRACT, power, 1), 23);
  Node *bits = build_select(g, build_with_number(g, PRIM_LESS, power, 2),
                            shifted_up(g, plus(g, power, 1), 21), normal);
  return build_multiply(g, build_view(g, bits, DT_FLOAT32), looked_up(b, levels, nibbles_at(b, 1)));
}

static Node *decode_q2_k(Blocks b) {
  Graph *g = b.g;
  Node *factors = bytes_at(b, 0, 16);
  Node *scales = build_multiply(g, half_at(b, 80), as_float(b, masked(g, factors, 15)));
  Node *drops = build_multiply(g, half_at(b, 82), as_float(b, shifted_down(g, factors, 4)));
  Node *values =
      build_multiply(g, build_repeat_last(g, scales, 16), as_float(b, planes_at(b, 16, 64, 32, 2)));
  return build_subtract(g, values, build_repeat_last(g, drops, 16));
}

static Node *decode_q3_k(Blocks b) {
  Node *codes = with_bits(b.g, planes_at(b, 32, 64, 32, 2), planes_at(b, 0, 32, 32, 1), 2);
  Node *factors = with_bits(b.g, planes_at(b, 96, 8, 8, 4), planes_at(b, 104, 4, 4, 2), 4);
  Node *scales = build_multiply(b.g, half_at(b, 108), centred(b, factors, 32));
  return build_multiply(b.g, build_repeat_last(b.g, scales, 16), centred(b, codes, 4));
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

Node *build_decode_ggml(Graph *g, PackedFormat format, Node *raw) {
  static Node *(*const decoders[PACKED_FORMAT_COUNT])(Blocks b) = {
      [PACKED_Q4_0] = decode_q4_0,        [PACKED_Q4_1] = decode_q4_1, [PACKED_Q5_0] = decode_q5_0,
      [PACKED_Q5_1] = decode_q5_1,        [PACKED_Q8_0] = decode_q8_0, [PACKED_IQ4_NL] = decode_iq4_nl,
      [PACKED_GGML_MXFP4] = decode_mxfp4, [PACKED_Q2_K] = decode_q2_k, [PACKED_Q3_K] = decode_q3_k,
      [PACKED_Q4_K] = decode_q4_k,        [PACKED_Q5_K] = decode_q5_k, [PACKED_Q6_K] = decode_q6_k,
      [PACKED_IQ4_XS] = decode_iq4_xs,
  };
  int64_t block_bytes = packed_info[format].block_bytes, count = node_size(raw) / block_bytes;
  return decoders[format]((Blocks){g, build_reshape(g, raw, SHAPE(count, block_bytes)), count});
}
