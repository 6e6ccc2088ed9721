// Scalar functions of generated kernels, beside those of scalar_rules.h.
#pragma once

#include "packs.cuh"

static INLINE f32 round_to_half(f32 x) { return half_to_float(float_to_half(x)); }
static INLINE f32 round_to_bfloat(f32 x) { return f32_from_bits(floats_to_bfloats(0, x)); }

static INLINE f32 min_or_nan(f32 a, f32 b) { return -max_or_nan(-a, -b); }

// The correctly rounded quotient, as a mean needs it, without the call that a general division may make. The
// remainders are exact, and only a subnormal quotient can be a tie.
template <int DIVISOR> static INLINE f32 divide_by_whole(f32 x) {
  constexpr f32 RECIPROCAL = 1.0f / DIVISOR, TINIEST = 0x1p-149f;
  f32 quotient = x * RECIPROCAL, rest = fmaf(-quotient, DIVISOR, x);
  if (fabsf(rest) > 0) quotient = fmaf(rest, RECIPROCAL, quotient);
  if (DIVISOR % 2) return quotient;
  rest = fmaf(-quotient, DIVISOR, x);
  return fabsf(rest) == DIVISOR / 2 * TINIEST ? fmaf(copysignf(0.5f, rest), TINIEST, quotient) : quotient;
}

// Zeros are common, as after a ReLU or a mask, and a division would take its slow path for them.
static INLINE f32 quotient_f32(f32 a, f32 b) {
  const bool is_zero = a == 0 && fabsf(b) > 0;
  const f32 quotient = (is_zero ? 1 : a) / b;
  return is_zero ? a * copysignf(1, quotient) : quotient;
}

static __device__ __noinline__ f32 rare_quotient(f32 a, f32 b) { return quotient_f32(a, b); }

// Correctly rounded quotients by the compiler's own steps, with those on the divisor alone made once.
struct Divisor {
  f32 b, reciprocal, least; // a smaller quotient's remainder could underflow

  INLINE Divisor(f32 b) : b(b), reciprocal(flushing_reciprocal(b)) {
    reciprocal = fmaf(reciprocal, fmaf(-b, reciprocal, 1), reciprocal);
    least = fabsf(b) < 0x1p100f ? 0x1p-100f * fmaxf(fabsf(reciprocal), 1) : f32_from_bits(0x7fc00000);
  }

  // An overflow gives a NaN, which fails the test too.
  INLINE f32 into(f32 a) const {
    f32 quotient = a * reciprocal;
    quotient = fmaf(fmaf(-b, quotient, a), reciprocal, quotient);
    return fabsf(quotient) >= least ? quotient : rare_quotient(a, b);
  }
};

// Makes a divisor and its reciprocal normal numbers.
static INLINE f32 divisor_scale(f32 b) {
  return fabsf(b) > 0x1p126f ? 0.25f : fabsf(b) < 0x1p-126f ? 0x1p24f : 1;
}

// For ACCURACY_INNER: the work on the divisor leaves the loops, and the rest has no branch. A remainder is as
// large as its dividend only if the quotient is zero, infinite or NaN.
static INLINE f32 inner_quotient(f32 a, f32 b) {
  const f32 scale = divisor_scale(b), dividend = a * scale, divisor = b * scale, reciprocal = 1 / divisor;
  const f32 quotient = dividend * reciprocal, rest = fmaf(-divisor, quotient, dividend);
  return fabsf(rest) < fabsf(dividend) ? fmaf(rest, reciprocal, quotient) : quotient;
}

// The divisor is between 1 and 2, and is 1 for a tiny dividend, so the division needs no slow path.
static INLINE f32 branchless_sigmoid_f32(f32 x) {
  f32 small = exp_f32(-fabsf(x)), dividend = x < 0 ? small : 1, divisor = 1 + small;
  f32 reciprocal = flushing_reciprocal(divisor), quotient = dividend * reciprocal;
  return fmaf(fmaf(-quotient, divisor, dividend), reciprocal, quotient);
}

#if __CUDA_ARCH__ >= 890
static INLINE u32 hardware_to_e4m3_f32(f32 x) {
  return floats_to_e4m3s(x, 0) | (bits_of_f32(x) >> 24 & 0x80);
}
static INLINE f32 hardware_from_e4m3_u32(u32 byte) { return half_to_float(e4m3s_to_halves(byte)); }
#else
static INLINE u32 hardware_to_e4m3_f32(f32 x) { return to_e4m3_f32(x); }
static INLINE f32 hardware_from_e4m3_u32(u32 byte) { return from_e4m3_u32(byte); }
#endif

template <class T>
static INLINE T checked(T index, u64 extent, bool is_live, unsigned *faults, unsigned fault) {
  if ((u64)index < extent) return index;
  if (is_live) atomicMin(faults, fault);
  return 0;
}

// For values that only go on to a 16-bit result: a relative error below 2^-16, and the exact functions'
// treatment of NaN, infinities, zeros and subnormals.

constexpr f32 LOG2_E = 1.4426950408889634f;

// The root of any result that is not zero is a normal number.
static INLINE f32 relaxed_exp_f32(f32 x) { return square_f32(flushing_exp2(x * (LOG2_E / 2))); }

static INLINE f32 relaxed_divide_f32(f32 a, f32 b) {
  const f32 scale = divisor_scale(b);
  return a * scale * flushing_reciprocal(b * scale);
}

// A fit to the logarithm of erfc, so that 1 + erf(x) keeps 13 bits in the tail of a GELU.
static INLINE f32 offset_erf_f32(f32 x) {
  const f32 t = fabsf(x);
  f32 slope = fmaf(fmaf(-0.0025563654f, t, 0.028060667f), t, -0.1468692f);
  slope = fmaf(fmaf(slope, t, -0.91914195f), t, -1.6278472f);
  return copysignf(1 - flushing_exp2(slope * t), x);
}

static INLINE f32 relaxed_erf_f32(f32 x) {
  const f32 small = x * fmaf(x * x, -0.3761264f, 1.1283792f), large = offset_erf_f32(x);
  return fabsf(x) < 0x1p-4f ? small : large;
}

static INLINE f32 relaxed_sigmoid_f32(f32 x) {
  f32 small = relaxed_exp_f32(-fabsf(x));
  return (x < 0 ? small : 1) * flushing_reciprocal(1 + small);
}
