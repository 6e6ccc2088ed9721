// A decoder for each format. It gives the weights of one block, a vector at a time, to a sink that multiplies
// or stores them. A weight has the value that the graph's own decoding gives it.
#include "cpu/products/quantized.h"
#include "cpu/products/quantized_lanes.h"

#define SUMS 4

typedef struct {
  bool stores;
  DType rounding;
  const float *x;
  float *to;
  Floats sums[SUMS];
} Sink;

typedef struct {
  const uint8_t *at;
  const float *scales, *biases; // of its first group
} Block;

SIMD Floats rounded(const Sink *s, Floats x) {
  return s->rounding == DT_FLOAT32   ? x
         : s->rounding == DT_FLOAT16 ? narrow_to_float16(x)
                                     : narrow_to_bfloat16(x);
}

// The sums take turns, so that none waits for its last addition.
SIMD void give_rounded(Sink *s, int place, Floats weights) {
  if (s->stores) {
    store_floats(s->to + place, weights);
    return;
  }
  Floats sum = multiply_add(weights, load_floats(s->x + place), s->sums[0]);
  FOR_UNROLLED (int i = 1; i < SUMS; i++) s->sums[i - 1] = s->sums[i];
  s->sums[SUMS - 1] = sum;
}

SIMD void give(Sink *s, int place, Floats weights) { give_rounded(s, place, rounded(s, weights)); }

// weight = (code - middle) * scale + bias.
typedef struct {
  int bits, middle;
  Floats scale, bias;
} Line;

SIMD Line centred(int bits, Floats scale) { return (Line){bits, 1 << (bits - 1), scale, splat(-0.0F)}; }

SIMD Floats on_line(const Sink *s, Line line, Words codes) {
  return rounded(
      s, multiply_add(as_floats((codes & ((1 << line.bits) - 1)) - line.middle), line.scale, line.bias));
}

SIMD Floats weight_table(const Sink *s, Line line, int first_code) {
  return on_line(s, line, (Words)lane_numbers() + first_code);
}

// Where registers hold the weight of every code, a permutation masks, converts and scales at once.
SIMD void give_codes(Sink *s, int place, Line line, Words codes) {
  if (LANES >= 8 && 1 << line.bits <= LANES)
    give_rounded(s, place, permute(weight_table(s, line, 0), (Ints)codes));
  else if (LANES == 16 && line.bits == 5)
    give_rounded(s, place, permute_pair(weight_table(s, line, 0), weight_table(s, line, LANES), (Ints)codes));
  else
    give_rounded(s, place, on_line(s, line, codes));
}

SIMD Floats level_of(const float levels[16], Words codes) {
#if LANES == 16
  return permute(load_floats(levels), (Ints)codes);
#elif LANES == 8
  return choose((Mask)(codes << 28), permute(load_floats(levels + 8), (Ints)codes),
                permute(load_floats(levels), (Ints)codes));
#else
  return (Floats){levels[codes[0] & 15], levels[codes[1] & 15], levels[codes[2] & 15], levels[codes[3] & 15]};
#endif
}

SIMD void give_levels(Sink *s, int place, const float levels[16], Floats scale, Words codes) {
  if (LANES == 16)
    give_rounded(s, place, permute(rounded(s, load_floats(levels) * scale), (Ints)codes));
  else
    give(s, place, level_of(levels, codes) * scale);
}

#define FOR_VECTORS(i, count) FOR_UNROLLED (int i = 0; i < (count); i += LANES)

// Floats

SIMD void float32(Sink *s, Block b) {
  FOR_VECTORS (i, 32) give(s, i, load_floats(b.at + 4 * i));
}
SIMD void float16(Sink *s, Block b) {
  FOR_VECTORS (i, 32) give(s, i, load_float16(b.at + 2 * i));
}
SIMD void bfloat16(Sink *s, Block b) {
  FOR_VECTORS (i, 32) give(s, i, load_bfloat16(b.at + 2 * i));
}
SIMD void fp8(Sink *s, Block b) {
  FOR_VECTORS (i, 32) give_rounded(s, i, load_e4m3(b.at + i));
}

// MLX's modes

SIMD void affine(Sink *s, Block b, int bits) {
  Line line = {bits, 0, splat(*b.scales), splat(*b.biases)};
  if (bits != 4) {
    FOR_VECTORS (i, 32) give_codes(s, i, line, load_fields(b.at, bits, i));
    return;
  }
  FOR_VECTORS (i, 16) {
    Words pairs = load_bytes(b.at + i);
    give_codes(s, 2 * i, line, pairs);
    give_codes(s, 2 * i + LANES, line, pairs >> 4);
  }
}

#define WIDTHS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(8)
#define DEFINE_AFFINE(bits)                                                                                  \
  SIMD void affine_##bits(Sink *s, Block b) { affine(s, b, bits); }
WIDTHS(DEFINE_AFFINE)

static const float e2m1_levels[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

SIMD void mxfp4(Sink *s, Block b) {
  Floats scale = splat(*b.scales);
  FOR_VECTORS (i, 16) {
    Words pairs = load_bytes(b.at + i);
    give_levels(s, 2 * i, e2m1_levels, scale, pairs);
    give_levels(s, 2 * i + LANES, e2m1_levels, scale, pairs >> 4);
  }
}

SIMD void nvfp4(Sink *s, Block b) {
  FOR_VECTORS (i, 16) {
    Floats scale =
        LANES == 16 ? choose(first_lanes(8), splat(b.scales[0]), splat(b.scales[1])) : splat(b.scales[i / 8]);
    Words pairs = load_bytes(b.at + i);
    give(s, 2 * i, level_of(e2m1_levels, pairs) * scale);
    give(s, 2 * i + LANES, level_of(e2m1_levels, pairs >> 4) * scale);
  }
}

SIMD void mxfp8(Sink *s, Block b) {
  Floats scale = splat(*b.scales);
  FOR_VECTORS (i, 32) give(s, i, load_e4m3(b.at + i) * scale);
}

// ggml's blocks of 32. A byte holds a code of the first half and one of the second.

SIMD void give_nibbles(Sink *s, Line line, const uint8_t *at) {
  FOR_VECTORS (i, 16) {
    Words pairs = load_bytes(at + i);
    give_codes(s, i, line, pairs);
    give_codes(s, i + 16, line, pairs >> 4);
  }
}

SIMD Words with_fifth_bits(Words nibbles, uint32_t bits) {
  return (Words)choose(mask_of_bits(bits), (Floats)(nibbles | 16), (Floats)nibbles);
}

SIMD void give_five_bits(Sink *s, Line line, const uint8_t *at) {
  FOR_VECTORS (i, 16) {
    Words pairs = load_bytes(at + 4 + i);
    give_codes(s, i, line, with_fifth_bits(pairs & 15, LOAD_VECTOR(uint16_t, at) >> i));
    give_codes(s, i + 16, line, with_fifth_bits(pairs >> 4, LOAD_VECTOR(uint16_t, at + 2) >> i));
  }
}

SIMD Line from_least(int bits, const uint8_t *at) {
  return (Line){bits, 0, splat_float16(at), splat_float16(at + 2)};
}

SIMD void q4_0(Sink *s, Block b) { give_nibbles(s, centred(4, splat_float16(b.at)), b.at + 2); }
SIMD void q4_1(Sink *s, Block b) { give_nibbles(s, from_least(4, b.at), b.at + 4); }
SIMD void q5_0(Sink *s, Block b) { give_five_bits(s, centred(5, splat_float16(b.at)), b.at + 2); }
SIMD void q5_1(Sink *s, Block b) { give_five_bits(s, from_least(5, b.at), b.at + 4); }

SIMD void q8_0(Sink *s, Block b) {
  Floats scale = splat_float16(b.at);
  FOR_VECTORS (i, 32) give(s, i, as_floats(load_signed_bytes(b.at + 2 + i)) * scale);
}

SIMD void give_nibble_levels(Sink *s, int place, const float levels[16], Floats scale, const uint8_t *at) {
  FOR_VECTORS (i, 16) {
    Words pairs = load_bytes(at + i);
    give_levels(s, place + i, levels, scale, pairs);
    give_levels(s, place + i + 16, levels, scale, pairs >> 4);
  }
}

static const float iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

SIMD void iq4_nl(Sink *s, Block b) { give_nibble_levels(s, 0, iq4_levels, splat_float16(b.at), b.at + 2); }

// The levels are twice E2M1's, so the power is half of E8M0's, and its two least are subnormal.
SIMD void ggml_mxfp4(Sink *s, Block b) {
  static const float levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  uint32_t power = *b.at, bits = power < 2 ? (power + 1) << 21 : (power - 1) << 23;
  give_nibble_levels(s, 0, levels, (Floats)((Words){0} + bits), b.at + 1);
}

// ggml's blocks of 256

// A broadcast or a widening is free as part of a load, but the compiler would rather shuffle registers.
SIMD void keep_in_memory(void *array) { __asm__("" : "+m"(*(char(*)[])array)); }

// Eight scales and then eight biases, from factors of six bits.
SIMD void load_run_factors(const uint8_t *at, float factors[16]) {
  uint64_t own = LOAD_VECTOR(uint64_t, at + 4), shared = LOAD_VECTOR(uint32_t, at + 12);
  uint64_t early = own & 0x3f3f3f3f3f3f3f3f;
  uint64_t late = ((shared | shared << 28) & 0x0f0f0f0f0f0f0f0f) | (own >> 2 & 0x3030303030303030);
  typedef uint64_t Pair __attribute__((vector_size(16)));
  Pair bytes = {(early & 0xffffffff) | late << 32, early >> 32 | late >> 32 << 32};
  Floats scale = splat_float16(at), drop = -splat_float16(at + 2);
  FOR_VECTORS (i, 16)
    store_floats(factors + i, as_floats(load_bytes((const uint8_t *)&bytes + i)) *
                                  choose(first_lanes(8 - i), scale, drop));
  keep_in_memory(factors);
}

SIMD Line run_line(int bits, const float *factors, int run) {
  return (Line){bits, 0, splat(factors[run]), splat(factors[8 + run])};
}

SIMD void q4_k(Sink *s, Block b) {
  float factors[16];
  load_run_factors(b.at, factors);
  FOR_UNROLLED (int run = 0; run < 8; run += 2)
    FOR_VECTORS (i, 32) {
      Words pairs = load_bytes(b.at + 16 + 16 * run + i);
      give_codes(s, 32 * run + i, run_line(4, factors, run), pairs);
      give_codes(s, 32 * run + 32 + i, run_line(4, factors, run + 1), pairs >> 4);
    }
}

// Codes in two pieces are joined while a vector still holds four to a lane.
#define RUN_BYTES (LANES == 4 ? 16 : 32)
typedef uint32_t RunWords __attribute__((vector_size(RUN_BYTES)));
SIMD void join_run(uint8_t *to, const uint8_t *low, int low_place, const uint8_t *high, int high_place,
                   int high_bits) {
  FOR_UNROLLED (int i = 0; i < 32; i += RUN_BYTES) {
    RunWords top = LOAD_VECTOR(RunWords, high + i);
    top = high_place > 4 ? top >> (high_place - 4) : top << (4 - high_place);
    RunWords codes = (LOAD_VECTOR(RunWords, low + i) >> low_place & 0x0f0f0f0f) |
                     (top & ((1 << high_bits) - 1) * 0x10101010);
    memcpy(to + i, &codes, sizeof codes);
  }
}

SIMD void q5_k(Sink *s, Block b) {
  float factors[16];
  _Alignas(64) uint8_t codes[256];
  load_run_factors(b.at, factors);
  FOR_UNROLLED (int run = 0; run < 8; run++)
    join_run(codes + 32 * run, b.at + 48 + run / 2 * 32, run % 2 * 4, b.at + 16, run, 1);
  keep_in_memory(codes);
  FOR_UNROLLED (int run = 0; run < 8; run++)
    FOR_VECTORS (i, 32)
      give_codes(s, 32 * run + i, run_line(5, factors, run), load_bytes(codes + 32 * run + i));
}

SIMD void q6_k(Sink *s, Block b) {
  float scales[16];
  _Alignas(64) uint8_t codes[256];
  Floats scale = splat_float16(b.at + 208);
  FOR_VECTORS (i, 16) store_floats(scales + i, as_floats(load_signed_bytes(b.at + 192 + i)) * scale);
  FOR_UNROLLED (int run = 0; run < 8; run++)
    join_run(codes + 32 * run, b.at + run / 4 * 64 + run % 2 * 32, run % 4 / 2 * 4, b.at + 128 + run / 4 * 32,
             run % 4 * 2, 2);
  for (int i = 0; i < 256; i++) codes[i] -= 32;
  keep_in_memory(scales);
  keep_in_memory(codes);
  FOR_VECTORS (i, 256) give(s, i, as_floats(load_signed_bytes(codes + i)) * scales[i / 16]);
}

SIMD void iq4_xs(Sink *s, Block b) {
  Floats scale = splat_float16(b.at);
  uint32_t high = LOAD_VECTOR(uint16_t, b.at + 2), low = LOAD_VECTOR(uint32_t, b.at + 4);
  FOR_UNROLLED (int run = 0; run < 8; run++) {
    int factor = (int)((low >> 4 * run & 15) | (high >> 2 * run & 3) << 4) - 32;
    give_nibble_levels(s, 32 * run, iq4_levels, scale * (float)factor, b.at + 8 + 16 * run);
  }
}

// In q2_k and q3_k, each 32 bytes hold two bits of four runs, and each half of a run has its own factors.
SIMD Words two_bit_codes(const uint8_t *at, int place) {
  return load_bytes(at + place / 128 * 32 + place % 32) >> place % 128 / 32 * 2;
}

SIMD void q2_k(Sink *s, Block b) {
  float scales[16], biases[16];
  Floats scale = splat_float16(b.at + 80), drop = -splat_float16(b.at + 82);
  FOR_VECTORS (i, 16) {
    Words factors = load_bytes(b.at + i);
    store_floats(scales + i, as_floats(factors & 15) * scale);
    store_floats(biases + i, as_floats(factors >> 4) * drop);
  }
  keep_in_memory(scales);
  keep_in_memory(biases);
  FOR_VECTORS (i, 256)
    give_codes(s, i, (Line){2, 0, splat(scales[i / 16]), splat(biases[i / 16])}, two_bit_codes(b.at + 16, i));
}

SIMD void q3_k(Sink *s, Block b) {
  float scales[16];
  uint8_t factors[16];
  uint64_t low = LOAD_VECTOR(uint64_t, b.at + 96), high = LOAD_VECTOR(uint32_t, b.at + 104);
  FOR_UNROLLED (int half = 0; half < 2; half++, low >>= 4, high >>= 4) {
    uint64_t eight = (low & 0x0f0f0f0f0f0f0f0f) | ((high & 0x03030303) | (high & 0x0c0c0c0c) << 30) << 4;
    memcpy(factors + 8 * half, &eight, sizeof eight);
  }
  Floats scale = splat_float16(b.at + 108);
  FOR_VECTORS (i, 16) store_floats(scales + i, as_floats(load_bytes(factors + i) - 32) * scale);
  keep_in_memory(scales);
  FOR_VECTORS (i, 256) {
    Words third = load_bytes(b.at + i % 32) << 2 >> i / 32 & 4;
    give_codes(s, i, centred(3, splat(scales[i / 16])), (two_bit_codes(b.at + 32, i) & 3) | third);
  }
}

// The loop that they share

typedef void BlockDecoder(Sink *s, Block b);

// `row` has the scales and biases of the row's start, and the codes of its weight k.
SIMD void take_block(BlockDecoder *decode, int block_length, int block_bytes, const WeightTile *t, Block row,
                     int64_t k, Sink *s) {
  FOR_UNROLLED (int line = 0; line < block_bytes; line += 64) __builtin_prefetch(row.at + t->ahead + line);
  decode(s, (Block){row.at, row.scales + (k >> t->group_shift), row.biases + (k >> t->group_shift)});
  if (s->stores)
    s->to += block_length;
  else
    s->x += block_length;
}

SIMD void sweep(BlockDecoder *decode, int block_length, int block_bytes, const WeightTile *tile, Sink start,
                int64_t pitch, float *sums) {
  const WeightTile t = *tile;
  // When each sum takes a turn in an iteration, none moves between registers.
  const bool takes_two = !start.stores && block_length < SUMS * LANES;
  for (int64_t row = 0; row < t.rows; row++) {
    Sink s = start;
    if (s.stores) s.to += row * pitch;
    Block b = {t.codes + row * t.stride, t.scales + row * t.group_pitch, t.biases + row * t.group_pitch};
    int64_t k = 0;
    for (int64_t pairs = takes_two ? t.length / block_length / 2 : 0; pairs; pairs--)
      FOR_UNROLLED (int i = 0; i < 2; i++, k += block_length, b.at += block_bytes)
        take_block(decode, block_length, block_bytes, &t, b, k, &s);
    for (; k < t.length; k += block_length, b.at += block_bytes)
      take_block(decode, block_length, block_bytes, &t, b, k, &s);
    if (!start.stores) sums[row] += lane_sum((s.sums[0] + s.sums[1]) + (s.sums[2] + s.sums[3]));
  }
}

// Most weights are not rounded, and those get a loop that does not ask.
#define DEFINE(name, length, bytes, splits)                                                                  \
  static void multiply_##name(const WeightTile *tile, const float *x, float *sums) {                         \
    if (tile->rounding == DT_FLOAT32)                                                                        \
      sweep(name, length, bytes, tile, (Sink){.rounding = DT_FLOAT32, .x = x}, 0, sums);                     \
    else                                                                                                     \
      sweep(name, length, bytes, tile, (Sink){.rounding = tile->rounding, .x = x}, 0, sums);                 \
  }                                                                                                          \
  static void decode_##name(const WeightTile *tile, float *to, int64_t pitch) {                              \
    if (tile->rounding == DT_FLOAT32)                                                                        \
      sweep(name, length, bytes, tile, (Sink){true, DT_FLOAT32, .to = to}, pitch, NULL);                     \
    else                                                                                                     \
      sweep(name, length, bytes, tile, (Sink){true, tile->rounding, .to = to}, pitch, NULL);                 \
  }                                                                                                          \
  static const Decoder name##_decoder = {length, bytes, splits, multiply_##name, decode_##name};

#define DEFINE_WIDTH(bits) DEFINE(affine_##bits, 32, 4 * bits, bits == 4)
WIDTHS(DEFINE_WIDTH)
DEFINE(float32, 32, 128, false)
DEFINE(float16, 32, 64, false)
DEFINE(bfloat16, 32, 64, false)
DEFINE(fp8, 32, 32, false)
DEFINE(mxfp4, 32, 16, true)
DEFINE(nvfp4, 32, 16, true)
DEFINE(mxfp8, 32, 32, false)
DEFINE(q4_0, 32, 18, false)
DEFINE(q4_1, 32, 20, false)
DEFINE(q5_0, 32, 22, false)
DEFINE(q5_1, 32, 24, false)
DEFINE(q8_0, 32, 34, false)
DEFINE(iq4_nl, 32, 18, false)
DEFINE(ggml_mxfp4, 32, 17, false)
DEFINE(q2_k, 256, 84, false)
DEFINE(q3_k, 256, 110, false)
DEFINE(iq4_xs, 256, 136, false)
DEFINE(q4_k, 256, 144, false)
DEFINE(q5_k, 256, 176, false)
DEFINE(q6_k, 256, 210, false)

const Decoder *ISA_NAME(find_decoder)(PackedForm form, DType stored) {
#define WIDTH_ENTRY(bits) [bits] = &affine_##bits##_decoder,
  static const Decoder *const by_width[] = {WIDTHS(WIDTH_ENTRY)};
  static const Decoder *const by_type[DT_COUNT] = {
      [DT_FLOAT32] = &float32_decoder, [DT_FLOAT16] = &float16_decoder, [DT_BFLOAT16] = &bfloat16_decoder};
  static const Decoder *const by_format[PACKED_FORMAT_COUNT] = {
      [PACKED_MXFP4] = &mxfp4_decoder,   [PACKED_MXFP8] = &mxfp8_decoder,
      [PACKED_NVFP4] = &nvfp4_decoder,   [PACKED_Q4_0] = &q4_0_decoder,
      [PACKED_Q4_1] = &q4_1_decoder,     [PACKED_Q5_0] = &q5_0_decoder,
      [PACKED_Q5_1] = &q5_1_decoder,     [PACKED_Q8_0] = &q8_0_decoder,
      [PACKED_IQ4_NL] = &iq4_nl_decoder, [PACKED_Q4_K] = &q4_k_decoder,
      [PACKED_Q5_K] = &q5_k_decoder,     [PACKED_Q6_K] = &q6_k_decoder,
      [PACKED_Q2_K] = &q2_k_decoder,     [PACKED_Q3_K] = &q3_k_decoder,
      [PACKED_IQ4_XS] = &iq4_xs_decoder, [PACKED_GGML_MXFP4] = &ggml_mxfp4_decoder,
      [PACKED_FP8] = &fp8_decoder};
  if (form.format == PACKED_AFFINE) return by_width[form.bits];
  return form.format == PACKED_PLAIN ? by_type[stored] : by_format[form.format];
}
