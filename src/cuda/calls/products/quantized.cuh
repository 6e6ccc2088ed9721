// The product of a few rows with packed weights, which are read once and decoded in registers.
#pragma once

#include "scalar_rules.h"
#include "teams.cuh"

REDUCER(FloatSum, f32, 0, add_f32, true);

// A code that is put in the top WINDOW bits of a float's fraction makes a power of two plus the code. One
// shift serves all the codes of a window, but sums lose as many bits if the powers are left in them.
struct QuantizedBfloat16 {
  typedef raw_bfloat16 Raw;
  static constexpr int WINDOW = 12;
  static constexpr bool KEEPS_POWERS = true;
  static INLINE f32 widen(Raw x) { return widen_bfloat16(x); }
  static INLINE Raw pack(f32 x) { return float_to_bfloat(x); }
};

struct QuantizedFloat16 {
  typedef raw_float16 Raw;
  static constexpr int WINDOW = 8;
  static constexpr bool KEEPS_POWERS = true;
  static INLINE f32 widen(Raw x) { return half_to_float(x); }
  static INLINE Raw pack(f32 x) { return float_to_half(x); }
};

struct QuantizedFloat32 {
  typedef f32 Raw;
  static constexpr int WINDOW = 23;
  static constexpr bool KEEPS_POWERS = false;
  static INLINE f32 widen(Raw x) { return x; }
  static INLINE Raw pack(f32 x) { return x; }
};

// 32 codes: they fill BITS words, and lie in one group.
constexpr int UNIT = 32;

template <int BITS, int WINDOW> struct CodeUnit {
  static constexpr int ALIGNED = BITS % 4 == 0 ? 4 : BITS % 2 == 0 ? 2 : 1, PER_WINDOW = WINDOW / BITS;
  unsigned word[BITS];

  INLINE void load(const unsigned *from) {
    FOR(i, BITS / ALIGNED) {
      Words<ALIGNED> piece = ((const Words<ALIGNED> *)from)[i];
      FOR(j, ALIGNED) word[i * ALIGNED + j] = piece.word[j];
    }
  }

  // The lowest bit of a code's place in the fraction.
  static INLINE int place(int code) { return 23 - (PER_WINDOW - code % PER_WINDOW) * BITS; }
  static INLINE f32 power(int code) { return 1 << (23 - place(code)); }

  INLINE f32 power_plus(int code) const {
    int start = code * BITS - place(code), index = start / 32;
    unsigned window = start < 0 ? word[0] << -start
                                : __funnelshift_r(word[index], index + 1 < BITS ? word[index + 1] : 0, start);
    return f32_from_bits(masked_or(window, ((1u << BITS) - 1) << place(code), bits_of_f32(power(code))));
  }
};

// Adds one unit of K to the sums of each row of x with each of ROWS rows of weights.
template <class Type, int BITS, int M, int ROWS>
static INLINE void add_unit(const typename Type::Raw *x, i64 x_stride,
                            const CodeUnit<BITS, Type::WINDOW> *codes, const f32 *scales, const f32 *biases,
                            f32 (&sums)[M][ROWS]) {
  constexpr int PIECE = 16 / sizeof *x;
  f32 dots[M][ROWS] = {}, totals[M] = {}, powers[M] = {};
  FOR(piece, UNIT / PIECE) {
    Pack<typename Type::Raw, PIECE> values[M];
    FOR(m, M) values[m].load(x + m * x_stride + piece * PIECE, 0, true, Span{0, PIECE});
    FOR(e, PIECE) FOR(m, M) {
      int code = piece * PIECE + e;
      f32 value = Type::widen(values[m][e]), power = codes->power(code);
      totals[m] += value;
      if (Type::KEEPS_POWERS) powers[m] = fmaf(power, value, powers[m]);
      FOR(r, ROWS) {
        f32 weight = codes[r].power_plus(code);
        dots[m][r] = fmaf(Type::KEEPS_POWERS ? weight : weight - power, value, dots[m][r]);
      }
    }
  }
  FOR(m, M) FOR(r, ROWS) {
    sums[m][r] = fmaf(scales[r], dots[m][r] - powers[m], fmaf(biases[r], totals[m], sums[m][r]));
  }
}

// y [M, N] from x [M, K]. A team of TEAM threads takes ROWS rows of weights, a unit to a thread at a time.
template <class Type, int BITS, int GROUP, int M, i64 N, i64 K, int ROWS, int TEAM, int THREADS>
INLINE void quantized_matvec(const typename Type::Raw *x, const unsigned *words,
                             const typename Type::Raw *scales, const typename Type::Raw *biases,
                             typename Type::Raw *y) {
  typedef Team<TEAM, 1> RowTeam;
  constexpr i64 UNITS = K / UNIT, GROUPS = K / GROUP;
  // The last team moves back to have whole rows, and stores only those that are its own.
  const i64 own = ((i64)blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM) * ROWS;
  const i64 first = own + ROWS <= N ? own : N - ROWS;
  words += first * UNITS * BITS, scales += first * GROUPS, biases += first * GROUPS;

  f32 sums[M][ROWS] = {};
#pragma unroll 1
  for (unsigned unit = RowTeam::member(); unit < UNITS; unit += TEAM) {
    CodeUnit<BITS, Type::WINDOW> codes[ROWS];
    f32 scale[ROWS], bias[ROWS];
    FOR(r, ROWS) codes[r].load(words + (r * UNITS + unit) * BITS);
    FOR(r, ROWS) {
      scale[r] = Type::widen(scales[r * GROUPS + unit / (GROUP / UNIT)]);
      bias[r] = Type::widen(biases[r * GROUPS + unit / (GROUP / UNIT)]);
    }
    add_unit<Type, BITS>(x + (i64)unit * UNIT, K, codes, scale, bias, sums);
  }

  __shared__ f32 boards[M][ROWS][THREADS / RowTeam::CREW];
  FOR(m, M) FOR(r, ROWS) sums[m][r] = RowTeam::template of_crew<FloatSum>(sums[m][r]);
  if (RowTeam::in_crew() == 0) FOR(m, M) FOR(r, ROWS) RowTeam::post(sums[m][r], (char *)boards[m][r]);
  __syncthreads();
  for (int i = RowTeam::member(); i < M * ROWS; i += TEAM) {
    int m = i / ROWS, r = i % ROWS;
    f32 sum = 0;
    FOR(crew, RowTeam::CREWS) sum += boards[m][r][RowTeam::place(crew)];
    if (first + r >= own) y[m * N + first + r] = Type::pack(sum);
  }
}
