// From the units of packed_formats.cuh to the operands of tensor cores, with quicker ways for 4-bit codes.
#pragma once

#include "packed_formats.cuh"

// A run of 4-bit codes in the order 0 4 1 5 2 6 3 7, which takes one shift and no permutation.
template <class Format, class Type> struct Interleaved { static constexpr bool EXISTS = false; };
template <int GROUP, class Type, int ALIGN> struct Interleaved<Affine<4, GROUP, Type, ALIGN>, Type> {
  static constexpr bool EXISTS = sizeof(typename Type::Raw) == 2 && GROUP >= 32;

  // In bfloat16 a high nibble reaches the exponent, and counts evenly only among the smallest numbers. The
  // largest power of two makes a quarter of the code of that.
  static INLINE void pack(const typename Affine<4, GROUP, Type, ALIGN>::Unit &unit, int run,
                          unsigned *words) {
    constexpr bool IS_BFLOAT = Type::IS_BFLOAT;
    constexpr unsigned POWER = IS_BFLOAT ? 0x43004300 : 0x64006400, ONE = IS_BFLOAT ? 0x3f803f80 : 0x3c003c00,
                       MINUS_ZERO = 0x80008000;
    const unsigned scales = __byte_perm(unit.factors[0][8 * run / GROUP], 0, 0x1010),
                   biases = __byte_perm(unit.factors[1][8 * run / GROUP], 0, 0x1010);
    const unsigned high_scales = IS_BFLOAT ? fma_pairs<true>(scales, 0x40804080, MINUS_ZERO) : scales;
    FOR(i, 2) {
      const unsigned word = unit.codes.word(run) >> 8 * i;
      const unsigned low = fma_pairs<IS_BFLOAT>(masked_or(word, 0x000f000f, POWER), ONE, POWER | MINUS_ZERO);
      const unsigned high =
          IS_BFLOAT ? fma_pairs<true>(word & 0x00f000f0, 0x7f007f00, MINUS_ZERO)
                    : fma_pairs<false>(masked_or(word, 0x00f000f0, POWER), 0x2c002c00, 0xd400d400);
      words[2 * i] = fma_pairs<IS_BFLOAT>(low, scales, biases);
      words[2 * i + 1] = fma_pairs<IS_BFLOAT>(high, high_scales, biases);
    }
  }

  // The codes alone, each as (code + ZERO) / STEP.
  static constexpr f32 ZERO = IS_SAME<Type, Tiled_bfloat16> ? 128 : 0, STEP = ZERO ? 4 : 0x1p24f;
  static INLINE void pack_codes(const typename Affine<4, GROUP, Type, ALIGN>::Unit &unit, int run,
                                unsigned *words) {
    FOR(i, 2) {
      const unsigned word = unit.codes.word(run) >> 8 * i;
      words[2 * i] = masked_or(word, 0x000f000f, Type::IS_BFLOAT ? 0x42004200 : 0);
      words[2 * i + 1] = Type::IS_BFLOAT ? fma_pairs<true>(word & 0x00f000f0, 0x7f007f00, 0x42004200)
                                         : fma_pairs<false>(word & 0x00f000f0, 0x2c002c00, 0);
    }
  }

  // In their own order, a pair is a low nibble and a high one, and each half has its own constants.
  static INLINE void pack_pairs(const typename Affine<4, GROUP, Type, ALIGN>::Unit &unit,
                                unsigned (&pairs)[4]) {
    constexpr bool IS_BFLOAT = Type::IS_BFLOAT;
    const unsigned both = __byte_perm(unit.factors[0][0], 0, 0x1010),
                   biases = __byte_perm(unit.factors[1][0], 0, 0x1010);
    const unsigned scales = IS_BFLOAT ? fma_pairs<true>(both, 0x40803f80, 0x80008000) : both;
    FOR(run, 4) {
      const unsigned twice = __byte_perm(unit.codes.word(run), 0, 0x1111 * pair_in_run());
      const unsigned codes =
          IS_BFLOAT ? fma_pairs<true>(masked_or(twice, 0x00f0000f, 0x4300), 0x7f003f80, 0x8000c300)
                    : fma_pairs<false>(masked_or(twice, 0x00f0000f, 0x64006400), 0x2c003c00, 0xd400e400);
      pairs[run] = fma_pairs<IS_BFLOAT>(codes, scales, biases);
    }
  }
};

template <class Type, class Rounding, class Format>
constexpr bool IS_QUICK = Interleaved<Format, Type>::EXISTS &&
                          (IS_SAME<Rounding, Tiled_float32> || IS_SAME<Rounding, Type>);

// Eight numbers of a unit as Type, after rounding to Rounding.
template <class Type, class Rounding, class Format>
static INLINE void decode_run(const typename Format::Unit &unit, int run,
                              unsigned (&words)[2 * sizeof(typename Type::Raw)]) {
  constexpr bool ROUNDS_FIRST = !IS_SAME<Rounding, Tiled_float32> && !IS_SAME<Rounding, Type>;
  if constexpr (Format::template GIVES<Type> && !ROUNDS_FIRST) {
    Format::template pack<Type>(unit, run, words);
  } else {
    f32 values[8];
    Format::decode(unit, run, values);
    if constexpr (ROUNDS_FIRST) FOR(e, 8) values[e] = Rounding::widen(Rounding::pack(values[e]));
    const auto packed = packed_run<Type>(values);
    FOR(i, 2 * (int)sizeof(typename Type::Raw)) words[i] = packed.word[i];
  }
}

template <class Type, class Rounding, class Format>
static INLINE auto fetch_pairs(const Line &line, int first) {
  if constexpr (IS_QUICK<Type, Rounding, Format>)
    return Format::fetch(line, first, {});
  else
    return Format::fetch_pairs(line, first);
}

// The lane's pair of each of four runs, from what fetch_pairs gave. Type has 16 bits.
template <class Type, class Rounding, class Format>
static INLINE void decode_pairs(const typename Format::Unit &unit, unsigned (&pairs)[4]) {
  if constexpr (IS_QUICK<Type, Rounding, Format>) {
    Interleaved<Format, Type>::pack_pairs(unit, pairs);
  } else {
    FOR(half, 2) {
      const int number = half * Format::LENGTH / 2;
      unsigned words[4];
      decode_run<Type, Rounding, Format>(unit, number / 8, words);
      FOR(i, 2) pairs[2 * half + i] = words[number % 8 / 2 + i];
    }
  }
}
