// float32 functions on vectors, within 4 ULP everywhere, with the scalar rules' NaN, infinities and zeros.
// The polynomials are minimax fits of the relative error.
#pragma once

#include "cpu/simd.h"

SIMD Floats horner(Floats x, const float *coefficients, int count) {
  Floats sum = splat(coefficients[0]);
#pragma GCC unroll 16
  for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
  return sum;
}
// The coefficients go from the highest power down.
#define POLYNOMIAL(x, ...)                                                                                   \
  horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

// The first part has few enough bits that its product with an exponent is exact.
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

// x * 2^n for a whole n in [-252, 254].
SIMD Floats scale_by_power(Floats x, Floats n) {
#if LANES == 16
  return _mm512_scalef_ps(x, n);
#else
  Ints whole = __builtin_convertvector(n, Ints), half = whole >> 1;
  return x * (Floats)((Words)(half + 127) << 23) * (Floats)((Words)(whole - half + 127) << 23);
#endif
}

// The functions named *_each work in place on up to GROUP vectors. They take each step for all of them, so
// that the processor has work while it waits for a result.
#define GROUP (LANES == 16 ? 8 : 4)
#define EACH_OF_GROUP FOR_UNROLLED (int i = 0; i < count; i++)

// exp(x) = 2^power * (1 + rest), where `rest` takes the place of x.
SIMD void split_exp_each(Floats *x, Floats *power, int count) {
  static const float coefficients[] = {0.008366265F, 0.041667435F, 0.16666546F, 0.49999997F};
  Floats rounder = splat(0x1.8p23F), tail[GROUP];
  EACH_OF_GROUP power[i] = multiply_add(x[i], splat((float)M_LOG2E), rounder);
  EACH_OF_GROUP power[i] -= rounder;
  EACH_OF_GROUP x[i] = multiply_add(power[i], splat(-LN2_HIGH), x[i]);
  EACH_OF_GROUP x[i] = multiply_add(power[i], splat(-LN2_LOW), x[i]);
  EACH_OF_GROUP tail[i] = splat(0.0013870675F);
  FOR_UNROLLED (int n = 0; n < 4; n++)
    EACH_OF_GROUP tail[i] = multiply_add(tail[i], x[i], splat(coefficients[n]));
  EACH_OF_GROUP x[i] = multiply_add(x[i] * x[i], tail[i], x[i]);
}

// For x in [-104, 89].
SIMD Floats exp_in_range(Floats x) {
  Floats power;
  split_exp_each(&x, &power, 1);
  return scale_by_power(x + 1, power);
}

// Lanes that would underflow are kept out of the arithmetic, where they are slow on many processors.
SIMD void exp_each(Floats *x, int count) {
  Floats power[GROUP];
  Mask counts[GROUP];
#if LANES == 16
  EACH_OF_GROUP counts[i] = _mm512_cmp_ps_mask(x[i], splat(-104), _CMP_NLT_UQ);
  EACH_OF_GROUP x[i] = smaller(splat(89), x[i]);
  split_exp_each(x, power, count);
  EACH_OF_GROUP x[i] = _mm512_maskz_scalef_ps(counts[i], x[i] + 1, power[i]);
#else
  EACH_OF_GROUP counts[i] = ~is_less(x[i], splat(-104));
  EACH_OF_GROUP x[i] = (Floats)(counts[i] & (Ints)smaller(splat(89), x[i]));
  split_exp_each(x, power, count);
  EACH_OF_GROUP x[i] = (Floats)(counts[i] & (Ints)scale_by_power(x[i] + 1, power[i]));
#endif
}

// a / b, for b from 1 to 2^100. Wide divisions are slow, and the threads of one core queue for them.
SIMD void divide_each(Floats *a, const Floats *b, int count) {
#if LANES == 16
  Floats reciprocal[GROUP], estimate[GROUP];
  EACH_OF_GROUP reciprocal[i] = _mm512_rcp14_ps(b[i]);
  EACH_OF_GROUP estimate[i] = a[i] * reciprocal[i];
  EACH_OF_GROUP a[i] = multiply_add(-estimate[i], b[i], a[i]);
  EACH_OF_GROUP a[i] = multiply_add(a[i], reciprocal[i], estimate[i]);
#else
  EACH_OF_GROUP a[i] /= b[i];
#endif
}

SIMD void tanh_each(Floats *x, int count) {
  Floats less_one[GROUP], scale[GROUP];
  EACH_OF_GROUP less_one[i] = smaller(splat(10), abs_floats(x[i]));
  EACH_OF_GROUP less_one[i] += less_one[i];
  split_exp_each(less_one, scale, count);
  EACH_OF_GROUP scale[i] = scale_by_power(splat(1), scale[i]);
  EACH_OF_GROUP less_one[i] = multiply_add(less_one[i], scale[i], scale[i] - 1);
  EACH_OF_GROUP scale[i] = less_one[i] + 2;
  divide_each(less_one, scale, count);
  EACH_OF_GROUP x[i] = with_sign_of(less_one[i], x[i]);
}

SIMD void sigmoid_each(Floats *x, int count) {
  Floats small[GROUP];
  EACH_OF_GROUP small[i] = -abs_floats(x[i]);
  exp_each(small, count);
  EACH_OF_GROUP x[i] = choose(is_less(x[i], splat(0)), small[i], splat(1));
  EACH_OF_GROUP small[i] += 1;
  divide_each(x, small, count);
}

#define OF_ONE_VECTOR(name)                                                                                  \
  SIMD Floats name##_floats(Floats x) {                                                                      \
    name##_each(&x, 1);                                                                                      \
    return x;                                                                                                \
  }
OF_ONE_VECTOR(exp)
OF_ONE_VECTOR(tanh)
OF_ONE_VECTOR(sigmoid)

SIMD Floats erf_floats(Floats x) {
  Floats size = smaller(splat(4), abs_floats(x));
  Floats near = POLYNOMIAL(size * size, 7.806903e-05F, -0.0007997853F, 0.005187162F, -0.026853347F,
                           0.11283579F, -0.37612626F, 0.12837917F);
  Floats log_rest = POLYNOMIAL(size - 1, -0.001162989F, 0.009063397F, -0.041062683F, -0.84321296F,
                               -2.6389604F, -1.8496056F);
  return with_sign_of(
      choose(is_less(size, splat(1)), multiply_add(near, size, size), 1 - exp_in_range(log_rest)), x);
}

SIMD Floats log_floats(Floats x) {
  Mask is_subnormal = is_less(x, splat(0x1p-126F));
  Words root_half = (Words)splat((float)M_SQRT1_2);
  Words bits = (Words)choose(is_subnormal, x * 0x1p23F, x) - root_half;
  Floats power =
      __builtin_convertvector((Ints)bits >> 23, Floats) - choose(is_subnormal, splat(23), splat(0));
  Floats f = (Floats)((bits & 0x7fffff) + root_half) - 1;
  Floats tail = POLYNOMIAL(f, -0.0762317F, 0.12914729F, -0.132475F, 0.14180596F, -0.1660843F, 0.20002013F,
                           -0.2500161F, 0.33333325F, -0.49999988F);
  Floats y = multiply_add(power, splat(LN2_HIGH), multiply_add(f * f, tail, power * LN2_LOW) + f);
  y = choose(is_less(x, splat(INFINITY)), y, x);
  return choose(is_less(x, splat(0)), splat(NAN), choose(is_equal(x, splat(0)), splat(-INFINITY), y));
}

// For x in [0, 1].
SIMD Floats log1p_of_fraction(Floats x) {
  Floats tail = POLYNOMIAL(x, 0.0053648106F, -0.03006574F, 0.079204455F, -0.13753796F, 0.19153652F,
                           -0.24857163F, 0.33321324F, -0.49999648F);
  return multiply_add(x * tail, x, x);
}

SIMD Floats logaddexp_floats(Floats a, Floats b) {
  Floats high = maximum_floats(a, b), low = minimum_floats(a, b);
  Mask is_infinite = is_equal(low, splat(-INFINITY)) | is_equal(high, splat(INFINITY));
  return choose(is_infinite, high, high + log1p_of_fraction(exp_floats(low - high)));
}

// erfinv(x) / x is smooth in w = -log(1 - x^2), and in the tails nearly linear in its root.
SIMD Floats erfinv_floats(Floats x) {
  Floats w = -log_floats((1 - x) * (1 + x));
  Floats middle = POLYNOMIAL(w - 2, 8.338354e-08F, 2.311141e-07F, -5.014771e-06F, 7.767366e-06F,
                             0.00021633941F, -0.0016922684F, -0.0019685149F, 0.24976808F, 1.3772153F);
  Floats tail =
      POLYNOMIAL(sqrt_floats(w) - 3, 0.000121869794F, -0.00032334923F, -5.7489386e-05F, 0.0014997195F,
                 -0.0036008016F, 0.005682756F, -0.007636146F, 0.009445455F, 1.0016749F, 2.8329768F);
  return x * choose(is_less(w, splat(4)), middle, tail);
}

SIMD Floats rsqrt_floats(Floats x) {
#if LANES == 16
  // One Newton step; its residual is NaN exactly where the estimate, 0, infinity or NaN, is already right.
  Floats estimate = _mm512_rsqrt14_ps(x), residual = multiply_add(-x * estimate, estimate, splat(1));
  return choose(is_nan(residual), estimate, multiply_add(residual, estimate * 0.5F, estimate));
#else
  return 1 / sqrt_floats(x);
#endif
}
