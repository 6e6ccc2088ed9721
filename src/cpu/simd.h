// Vectors as wide as the instruction set that is being compiled, for *_simd.c files. They take C's
// arithmetic operators, with vectors or scalars. Every function has a portable form.
#pragma once

#include <stdint.h>
#include <string.h>

#include "graph/scalar_rules.h"

// INTRINSIC(add_ps) is the x86 intrinsic of this width.
#if defined __AVX512F__
#define LANES 16
#define INTRINSIC(name) _mm512_##name
#elif defined __AVX2__
#define LANES 8
#define INTRINSIC(name) _mm256_##name
#else
#define LANES 4
#endif

#ifdef INTRINSIC
#include <immintrin.h>
#elif defined __SSE2__
#include <emmintrin.h>
#elif defined __aarch64__
#include <arm_neon.h>
#endif

#if LANES == 16 || defined __aarch64__
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define VECTOR_BYTES (4 * LANES)
#define FOR_UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#define SIMD static inline __attribute__((always_inline))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef long long Longs __attribute__((vector_size(4 * LANES))); // LANES / 2 of them
typedef double Doubles __attribute__((vector_size(4 * LANES)));  // likewise
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));

// A vector whose lane `lane` is the expression.
#define FROM_LANES(Vector, expression)                                                                       \
  ({                                                                                                         \
    Vector lanes_ = {0};                                                                                     \
    for (int lane = 0; lane < (int)(sizeof lanes_ / sizeof lanes_[0]); lane++) lanes_[lane] = (expression);  \
    lanes_;                                                                                                  \
  })

// Loads and stores take any address.
#define LOAD_VECTOR(Vector, at)                                                                              \
  ({                                                                                                         \
    Vector loaded_;                                                                                          \
    memcpy(&loaded_, at, sizeof loaded_);                                                                    \
    loaded_;                                                                                                 \
  })
SIMD Floats load_floats(const void *at) { return LOAD_VECTOR(Floats, at); }
SIMD void store_floats(void *at, Floats x) { memcpy(at, &x, sizeof x); }
// Past the caches, to an aligned address.
SIMD void stream_floats(void *to, Floats x) {
#if defined INTRINSIC
  INTRINSIC(stream_ps)(to, x);
#elif defined __SSE2__
  _mm_stream_ps(to, x);
#else
  store_floats(to, x);
#endif
}
SIMD Floats splat(float x) { return x - (Floats){0}; }
// A vector full of the element of `size` bytes at this address.
SIMD Floats repeat_element(int size, const void *at) {
  if (size == 8) return (Floats)(LOAD_VECTOR(long long, at) + (Longs){0});
  uint32_t word = size == 4   ? LOAD_VECTOR(uint32_t, at)
                  : size == 2 ? LOAD_VECTOR(uint16_t, at) * 0x10001U
                              : LOAD_VECTOR(uint8_t, at) * 0x1010101U;
  return (Floats)(word + (Words){0});
}
SIMD Ints lane_numbers(void) {
#if LANES == 16
  return (Ints){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif LANES == 8
  return (Ints){0, 1, 2, 3, 4, 5, 6, 7};
#else
  return (Ints){0, 1, 2, 3};
#endif
}

// Masks combine with &, | and ~. A comparison with NaN is false.
#if LANES == 16
typedef __mmask16 Mask;
SIMD Mask is_less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
SIMD Mask is_equal(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
SIMD Mask is_nan(Floats x) { return _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q); }
SIMD Mask is_less_int(Ints a, Ints b) { return _mm512_cmplt_epi32_mask((Longs)a, (Longs)b); }
SIMD Floats choose(Mask mask, Floats yes, Floats no) { return _mm512_mask_blend_ps(mask, no, yes); }
SIMD uint32_t lane_bits(Mask mask) { return mask; }
#else
typedef Ints Mask;
SIMD Mask is_less(Floats a, Floats b) { return a < b; }
SIMD Mask is_equal(Floats a, Floats b) { return a == b; }
SIMD Mask is_nan(Floats x) { return x != x; } // NOLINT(misc-redundant-expression)
SIMD Mask is_less_int(Ints a, Ints b) { return a < b; }
#if LANES == 8
SIMD Floats choose(Mask mask, Floats yes, Floats no) { return _mm256_blendv_ps(no, yes, (Floats)mask); }
SIMD uint32_t lane_bits(Mask mask) { return (uint32_t)_mm256_movemask_ps((Floats)mask); }
#else
SIMD Floats choose(Mask mask, Floats yes, Floats no) {
  return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}
SIMD uint32_t lane_bits(Mask mask) {
#if defined __SSE2__
  return (uint32_t)_mm_movemask_ps((Floats)mask);
#elif defined __aarch64__
  return vaddvq_u32((Words)mask & (Words){1, 2, 4, 8});
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}
#endif
#endif
SIMD bool any_lane(Mask mask) { return lane_bits(mask) != 0; }
// Of lanes whose bits are 0 or 1.
SIMD Mask is_true(Floats x) { return is_less_int((Ints){0}, (Ints)x); }
SIMD Mask first_lanes(int count) { return is_less_int(lane_numbers(), count + (Ints){0}); }

// These touch only the first `count` floats, which may be more than LANES. The other lanes load as zero.
SIMD Floats load_some_floats(const void *at, int count) {
  if (count >= LANES) return load_floats(at);
#if LANES == 16
  return _mm512_maskz_loadu_ps(first_lanes(count), at);
#elif LANES == 8
  return _mm256_maskload_ps(at, (Longs)first_lanes(count));
#else
  Floats x = {0};
  memcpy(&x, at, (size_t)count * sizeof(float));
  return x;
#endif
}
SIMD void store_some_floats(void *at, Floats x, int count) {
  if (count >= LANES) {
    store_floats(at, x);
    return;
  }
#if LANES == 16
  _mm512_mask_storeu_ps(at, first_lanes(count), x);
#else
  memcpy(at, &x, (size_t)count * sizeof(float));
#endif
}

// `larger` and `smaller` give b if either is NaN. multiply_add rounds once only where the processor can.
#ifdef INTRINSIC
SIMD Floats multiply_add(Floats a, Floats b, Floats c) { return INTRINSIC(fmadd_ps)(a, b, c); }
SIMD Floats larger(Floats a, Floats b) { return INTRINSIC(max_ps)(a, b); }
SIMD Floats smaller(Floats a, Floats b) { return INTRINSIC(min_ps)(a, b); }
SIMD Floats sqrt_floats(Floats x) { return INTRINSIC(sqrt_ps)(x); }
#elif defined __aarch64__
SIMD Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
SIMD Floats larger(Floats a, Floats b) { return choose(is_less(b, a), a, b); }
SIMD Floats smaller(Floats a, Floats b) { return choose(is_less(a, b), a, b); }
SIMD Floats sqrt_floats(Floats x) { return vsqrtq_f32(x); }
#else
SIMD Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
SIMD Floats larger(Floats a, Floats b) { return choose(is_less(b, a), a, b); }
SIMD Floats smaller(Floats a, Floats b) { return choose(is_less(a, b), a, b); }
SIMD Floats sqrt_floats(Floats x) { return FROM_LANES(Floats, sqrtf(x[lane])); }
#endif

// As the scalar rules: NaN wins.
SIMD Floats maximum_floats(Floats a, Floats b) { return choose(is_nan(a), a, larger(a, b)); }
SIMD Floats minimum_floats(Floats a, Floats b) { return choose(is_nan(a), a, smaller(a, b)); }
SIMD Floats abs_floats(Floats x) { return (Floats)((Words)x & 0x7fffffff); }
// `size` has no sign bit.
SIMD Floats with_sign_of(Floats size, Floats x) { return (Floats)((Words)size | ((Words)x & 0x80000000)); }

// Lane i of the result is lane from[i] of x.
SIMD Floats permute(Floats x, Ints from) {
#ifdef __clang__
  return FROM_LANES(Floats, x[from[lane]]);
#else
  return __builtin_shuffle(x, from);
#endif
}

// The same from a's lanes followed by b's.
SIMD Floats permute_pair(Floats a, Floats b, Ints from) {
#ifdef __clang__
  return FROM_LANES(Floats, from[lane] < LANES ? a[from[lane]] : b[from[lane] - LANES]);
#else
  return __builtin_shuffle(a, b, from);
#endif
}

#if LANES == 8
// Only the last round crosses the halves of a vector, which is slow.
SIMD void transpose_square(Floats rows[LANES]) {
  Floats pairs[LANES], fours[LANES];
  FOR_UNROLLED (int i = 0; i < LANES; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
  FOR_UNROLLED (int i = 0; i < LANES; i += 2) {
    int first = i / 4 * 4 + i / 2 % 2;
    fours[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
    fours[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
  }
  FOR_UNROLLED (int i = 0; i < LANES / 2; i++) {
    rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
  }
}
#else
// Interleaving the two halves of the rows once per bit of a lane's number transposes them.
SIMD void transpose_square(Floats rows[LANES]) {
  Ints low = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES, high = low + LANES / 2;
#pragma GCC unroll 4
  for (int round = 1; round < LANES; round *= 2) {
    Floats next[LANES];
#pragma GCC unroll 8
    for (int i = 0; i < LANES / 2; i++) {
      next[2 * i] = permute_pair(rows[i], rows[i + LANES / 2], low);
      next[2 * i + 1] = permute_pair(rows[i], rows[i + LANES / 2], high);
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) rows[i] = next[i];
  }
}
#endif

// Keeps a loaded vector, which the compiler would rather load again for each use or copy with a call.
SIMD Floats in_register(Floats x) {
#if defined __SSE2__
  __asm__("" : "+v"(x));
#elif defined __aarch64__
  __asm__("" : "+w"(x));
#endif
  return x;
}

// Into the second-level cache. Any address will do.
SIMD void prefetch(const void *at) { __builtin_prefetch(at, 0, 2); }

SIMD float lane_sum(Floats x) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) x += permute(x, lane_numbers() ^ half);
  return x[0];
}
SIMD float lane_maximum(Floats x) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) x = maximum_floats(x, permute(x, lane_numbers() ^ half));
  return x[0];
}

// LANES / 2 floats as doubles.
SIMD Doubles load_as_doubles(const void *at) {
#ifdef INTRINSIC
  typedef float HalfFloats __attribute__((vector_size(2 * LANES)));
  return INTRINSIC(cvtps_pd)(LOAD_VECTOR(HalfFloats, at));
#else
  return FROM_LANES(Doubles, LOAD_VECTOR(float, (const char *)at + 4 * lane));
#endif
}

// Narrow types

#ifdef INTRINSIC
typedef long long PackedHalves __attribute__((vector_size(2 * LANES)));
SIMD Words load_halves(const void *at) {
  return (Words)INTRINSIC(cvtepu16_epi32)(LOAD_VECTOR(PackedHalves, at));
}
SIMD Words load_bytes(const void *at) {
  return (Words)INTRINSIC(cvtepu8_epi32)(LANES == 16 ? _mm_loadu_si128(at) : _mm_loadl_epi64(at));
}
SIMD Floats load_float16(const void *at) { return INTRINSIC(cvtph_ps)(LOAD_VECTOR(PackedHalves, at)); }
SIMD void store_float16(void *at, Floats x) {
  PackedHalves packed = INTRINSIC(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT);
  memcpy(at, &packed, sizeof packed);
}
#else
SIMD Words load_halves(const void *at) { return __builtin_convertvector(LOAD_VECTOR(Halves, at), Words); }
SIMD Words load_bytes(const void *at) { return FROM_LANES(Words, ((const uint8_t *)at)[lane]); }
#ifdef __aarch64__
SIMD Floats load_float16(const void *at) { return vcvt_f32_f16(LOAD_VECTOR(float16x4_t, at)); }
SIMD void store_float16(void *at, Floats x) {
  float16x4_t packed = vcvt_f16_f32(x);
  memcpy(at, &packed, sizeof packed);
}
#else
SIMD Floats load_float16(const void *at) {
  Words halves = load_halves(at);
  return FROM_LANES(Floats, widen_float16(halves[lane]));
}
SIMD void store_float16(void *at, Floats x) {
  Halves packed = FROM_LANES(Halves, pack_float16(x[lane]));
  memcpy(at, &packed, sizeof packed);
}
#endif
#endif

// These keep the low bits of each lane.
SIMD void store_halves(void *at, Words x) {
#if LANES == 8
  Longs low = (Longs)(x & 0xffff);
  __m128i packed = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
#else
  Halves packed = __builtin_convertvector(x, Halves);
#endif
  memcpy(at, &packed, sizeof packed);
}
SIMD void store_bytes(void *at, Words x) {
  typedef uint8_t Bytes __attribute__((vector_size(LANES)));
#if LANES == 16
  Bytes packed = (Bytes)_mm512_cvtepi32_epi8((Longs)x);
#elif LANES == 8
  Longs fours = _mm256_shuffle_epi8((Longs)x, _mm256_set1_epi32(0x0c080400));
  Bytes packed =
      (Bytes)_mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1))[0];
#else
  Bytes packed = __builtin_convertvector(__builtin_convertvector(x, Halves), Bytes);
#endif
  memcpy(at, &packed, sizeof packed);
}

SIMD Floats load_bfloat16(const void *at) { return (Floats)(load_halves(at) << 16); }
// The high half of each lane is x as a bfloat16.
SIMD Words round_to_bfloat16(Floats x) {
  Words bits = (Words)x;
#if LANES == 16
  Mask is_odd = _mm512_test_epi32_mask((Longs)bits, _mm512_set1_epi32(0x10000));
  Longs rounded =
      _mm512_mask_add_epi32((Longs)(bits + 0x7fff), is_odd, (Longs)bits, _mm512_set1_epi32(0x8000));
  return (Words)_mm512_mask_or_epi32(rounded, is_nan(x), (Longs)bits, _mm512_set1_epi32(0x400000));
#else
  return (Words)choose(is_nan(x), (Floats)(bits | 0x400000), (Floats)(bits + 0x7fff + (bits >> 16 & 1)));
#endif
}
SIMD void store_high_halves(void *at, Floats x) { store_halves(at, (Words)x >> 16); }
SIMD void store_bfloat16(void *at, Floats x) { store_high_halves(at, (Floats)round_to_bfloat16(x)); }

SIMD Floats narrow_to_bfloat16(Floats x) { return (Floats)(round_to_bfloat16(x) & 0xffff0000); }
SIMD Floats narrow_to_float16(Floats x) {
  Halves packed;
  store_float16(&packed, x);
  return load_float16(&packed);
}
SIMD Words sign_extended(Words x, int bits) { return (Words)((Ints)(x << (32 - bits)) >> (32 - bits)); }
