// What the two runners of chains share: chunks, and the functions that links.def needs.
#pragma once

#include "cpu/loops/chain.h"
#include "cpu/loops/fold.h"
#include "cpu/simd_math.h"

#define CHUNK_BITS 3
#define CHUNK_VECTORS (1 << CHUNK_BITS)
#define CHUNK_LANES (CHUNK_VECTORS * LANES)
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int i = 0; i < CHUNK_VECTORS; i++)
#define EACH_GROUP(each)                                                                                     \
  FOR_UNROLLED (int first = 0; first < CHUNK_VECTORS; first += GROUP) each(v + first, GROUP)

typedef Floats Locals[MAX_CHAIN_OPS][CHUNK_VECTORS];

SIMD bool is_outside_registers(const Chain *chain, const char *at) {
  return at < chain->registers || at >= (const char *)chain->views;
}

// The part of a tile from lane x and row y on.
typedef struct {
  int64_t x, y;
  int width_bits, height_bits; // of a chunk's vectors
  int row_lanes;
} Strip;

void ISA_NAME(run_strip)(const Chain *chain, Locals locals, Strip strip, int chunks);

// For links.def

SIMD Floats float16_pair(Floats low, Floats high) {
#if LANES == 16
  return (Floats)_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT)),
                                    _mm512_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT), 1);
#elif LANES == 8
  return (Floats)_mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
#else
  Halves pair[2];
  store_float16(&pair[0], low);
  store_float16(&pair[1], high);
  return load_floats(pair);
#endif
}

// The high half of each lane of both.
SIMD Floats high_halves(Floats low, Floats high) {
#if LANES == 16
  Ints odd_halves = lane_numbers() * 0x40004 + 0x30001;
  return (Floats)_mm512_permutex2var_epi16((Longs)low, (Longs)odd_halves, (Longs)high);
#elif LANES == 8
  Longs mixed = _mm256_packus_epi32((Longs)((Words)low >> 16), (Longs)((Words)high >> 16));
  return (Floats)_mm256_permute4x64_epi64(mixed, 0xd8);
#else
  Halves pair[2];
  store_high_halves(&pair[0], low);
  store_high_halves(&pair[1], high);
  return load_floats(pair);
#endif
}

SIMD Floats bfloat16_pair(Floats low, Floats high) {
  return high_halves((Floats)round_to_bfloat16(low), (Floats)round_to_bfloat16(high));
}

SIMD Floats low_halves(Floats low, Floats high) {
  return high_halves((Floats)((Words)low << 16), (Floats)((Words)high << 16));
}

SIMD void store_low_bytes(void *at, Floats x) { store_bytes(at, (Words)x); }
SIMD void store_low_halves(void *at, Floats x) { store_halves(at, (Words)x); }
SIMD Words load_int8(const void *at) { return sign_extended(load_bytes(at), 8); }
SIMD Words load_int16(const void *at) { return sign_extended(load_halves(at), 16); }

// NaN gives 0.
SIMD Floats saturated_int32(Floats x) {
  Floats bounded = smaller(larger(x, splat(-0x1p31F)), splat(0x1.fffffep30F));
  Floats whole = (Floats) __builtin_convertvector(bounded, Ints);
  return choose(is_less(x, splat(0x1p31F)), whole,
                choose(is_nan(x), splat(0), (Floats)(INT32_MAX + (Ints){0})));
}

SIMD Floats first_of_pair(Floats low, UNUSED Floats high) { return low; }

// multiply_add may round twice.
SIMD Floats fma_floats(Floats a, Floats b, Floats c) {
#ifdef INTRINSIC
  return multiply_add(a, b, c);
#else
  return FROM_LANES(Floats, fma_f32(a[lane], b[lane], c[lane]));
#endif
}

SIMD Floats as_bools(Mask mask) {
#if LANES == 16
  return choose(mask, (Floats)((Ints){0} + 1), splat(0));
#else
  return (Floats)((Words)mask >> 31);
#endif
}

SIMD Floats load_bools(const void *at) { return as_bools(is_true((Floats)load_bytes(at))); }

SIMD Words shifted_right(Words x, Words count) {
#ifdef INTRINSIC
  return (Words)INTRINSIC(srlv_epi32)((Longs)x, (Longs)count);
#else
  return FROM_LANES(Words, right_shift_u32(x[lane], count[lane]));
#endif
}
