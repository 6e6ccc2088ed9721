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

// The functions named *_each work in place on up to GROUP vectors. They take each step for all of them, so
// that the processor has work while it waits for a result.
#define GROUP (LANES == 16 ? 8 : 4)
#define EACH_OF_GROUP FOR_UNROLLED (int i = 0; i < count; i++)

SIMD void horner_each(Floats *sums, const Floats *x, int count, const float *coefficients, int terms) {
  EACH_OF_GROUP sums[i] = splat(coefficients[0]);
  FOR_UNROLLED (int n = 1; n < terms; n++)
    EACH_OF_GROUP sums[i] = multiply_add(sums[i], x[i], splat(coefficients[n]));
}
#define POLYNOMIAL_EACH(sums, x, ...)                                                                        \
  horner_each(sums, x, count, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

// A sum with this is rounded to a whole number, and its low bits are that number as a float32's exponent.
#define ROUNDER (0x1.8p23F + 127)

// 2^n, from n + ROUNDER, for n up to 127. It is 0 for -127.
SIMD Floats power_of_two(Floats rounded) { return (Floats)((Words)rounded << 23); }

// exp(x) = 2^(rounded - ROUNDER) * (1 + rest), where `rest` takes the place of x.
SIMD void split_exp_each(Floats *x, Floats *rounded, int count) {
  Floats tail[GROUP];
  EACH_OF_GROUP rounded[i] = multiply_add(x[i], splat((float)M_LOG2E), splat(ROUNDER));
  EACH_OF_GROUP tail[i] = rounded[i] - ROUNDER;
  EACH_OF_GROUP x[i] = multiply_add(tail[i], splat(-LN2_HIGH), x[i]);
  EACH_OF_GROUP x[i] = multiply_add(tail[i], splat(-LN2_LOW), x[i]);
  POLYNOMIAL_EACH(tail, x, 0.0013870675F, 0.008366265F, 0.041667435F, 0.16666546F, 0.49999997F);
  EACH_OF_GROUP x[i] = multiply_add(x[i] * x[i], tail[i], x[i]);
}

// Lanes that would underflow are kept out of the arithmetic, where they are slow on many processors.
#if LANES == 16
SIMD void exp_each(Floats *x, int count) {
  Floats rounded[GROUP];
  Mask counts[GROUP];
  EACH_OF_GROUP counts[i] = _mm512_cmp_ps_mask(x[i], splat(-104), _CMP_NLT_UQ);
  EACH_OF_GROUP x[i] = smaller(splat(89), x[i]);
  split_exp_each(x, rounded, count);
  EACH_OF_GROUP x[i] = _mm512_maskz_scalef_ps(counts[i], x[i] + 1, rounded[i] - ROUNDER);
}
#else
// For x in [-87, 88]. It gives 0 for -88.
SIMD void exp_normal_each(Floats *x, int count) {
  Floats rounded[GROUP];
  split_exp_each(x, rounded, count);
  EACH_OF_GROUP x[i] = (x[i] + 1) * power_of_two(rounded[i]);
}

// x * 2^n for a whole n in [-252, 254].
SIMD Floats scale_by_power(Floats x, Floats n) {
  Ints whole = __builtin_convertvector(n, Ints), half = whole >> 1;
  return x * (Floats)((Words)(half + 127) << 23) * (Floats)((Words)(whole - half + 127) << 23);
}

SIMD Floats exp_anywhere(Floats x) {
  Floats rounded;
  Mask counts = ~is_less(x, splat(-104));
  x = (Floats)(counts & (Ints)smaller(splat(89), x));
  split_exp_each(&x, &rounded, 1);
  return (Floats)(counts & (Ints)scale_by_power(x + 1, rounded - ROUNDER));
}

// Both ways give the same bits. Only results that are subnormal or near overflow need the longer.
SIMD void exp_each(Floats *x, int count) {
  Floats nearest = splat(INFINITY), top = splat(0);
  EACH_OF_GROUP nearest = smaller(abs_floats(x[i] + 95.5F), nearest);
  EACH_OF_GROUP top = larger(x[i], top);
  if (__builtin_expect(any_lane(is_less(nearest, splat(8.6F)) | is_less(splat(88), top)), false)) {
    EACH_OF_GROUP x[i] = exp_anywhere(x[i]);
    return;
  }
  EACH_OF_GROUP x[i] = larger(splat(-88), x[i]);
  exp_normal_each(x, count);
}
#endif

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
  EACH_OF_GROUP scale[i] = power_of_two(scale[i]);
  EACH_OF_GROUP less_one[i] = multiply_add(less_one[i], scale[i], scale[i] - 1);
  EACH_OF_GROUP scale[i] = less_one[i] + 2;
  divide_each(less_one, scale, count);
  EACH_OF_GROUP x[i] = with_sign_of(less_one[i], x[i]);
}

SIMD void sigmoid_each(Floats *x, int count) {
  Floats small[GROUP];
#if LANES == 16
  EACH_OF_GROUP small[i] = -abs_floats(x[i]);
  exp_each(small, count);
  EACH_OF_GROUP x[i] = choose(is_less(x[i], splat(0)), small[i], splat(1));
  EACH_OF_GROUP small[i] += 1;
  divide_each(x, small, count);
#else
  // Far below zero, exp(-x) would overflow, and the result is exp(x).
  Floats least = splat(0);
  EACH_OF_GROUP least = smaller(x[i], least);
  if (__builtin_expect(any_lane(is_less(least, splat(-87))), false)) {
    EACH_OF_GROUP x[i] = choose(is_less(x[i], splat(-87)), exp_anywhere(x[i]), 1 / (exp_anywhere(-x[i]) + 1));
    return;
  }
  EACH_OF_GROUP small[i] = larger(splat(-88), -x[i]);
  exp_normal_each(small, count);
  EACH_OF_GROUP x[i] = 1 / (small[i] + 1);
#endif
}

// From 1 on, the eighth root of erfc is smooth.
SIMD void erf_each(Floats *x, int count) {
  Floats size[GROUP], at[GROUP], near[GROUP], far[GROUP];
  EACH_OF_GROUP size[i] = smaller(splat(4), abs_floats(x[i]));
  EACH_OF_GROUP at[i] = size[i] - 1;
  POLYNOMIAL_EACH(far, at, 0.00014991092F, -0.0015708525F, 0.0028252162F, 0.018629424F, -0.040441386F,
                  -0.26178008F, 0.7935802F);
  FOR_UNROLLED (int twice = 0; twice < 2; twice++) EACH_OF_GROUP far[i] *= far[i];
  EACH_OF_GROUP far[i] = multiply_add(-far[i], far[i], splat(1));
  EACH_OF_GROUP at[i] = size[i] * size[i];
  POLYNOMIAL_EACH(near, at, 7.806903e-05F, -0.0007997853F, 0.005187162F, -0.026853347F, 0.11283579F,
                  -0.37612626F, 0.12837917F);
  EACH_OF_GROUP near[i] = multiply_add(near[i], size[i], size[i]);
  EACH_OF_GROUP x[i] = with_sign_of(choose(is_less(size[i], splat(1)), near[i], far[i]), x[i]);
}

// log(x * 2^power), for a normal x above zero.
SIMD void log_normal_each(Floats *x, Floats *power, int count) {
  Floats tail[GROUP];
  Words root_half = (Words)splat((float)M_SQRT1_2);
  EACH_OF_GROUP {
    Words bits = (Words)x[i] - root_half;
    power[i] += __builtin_convertvector((Ints)bits >> 23, Floats);
    x[i] = (Floats)((bits & 0x7fffff) + root_half) - 1;
  }
  POLYNOMIAL_EACH(tail, x, -0.0762317F, 0.12914729F, -0.132475F, 0.14180596F, -0.1660843F, 0.20002013F,
                  -0.2500161F, 0.33333325F, -0.49999988F);
  EACH_OF_GROUP tail[i] = multiply_add(x[i] * x[i], tail[i], power[i] * LN2_LOW);
  EACH_OF_GROUP x[i] = multiply_add(power[i], splat(LN2_HIGH), tail[i] + x[i]);
}

SIMD Floats log_anywhere(Floats x) {
  Mask is_subnormal = is_less(x, splat(0x1p-126F));
  Floats y = choose(is_subnormal, x * 0x1p23F, x), power = choose(is_subnormal, splat(-23), splat(0));
  log_normal_each(&y, &power, 1);
  y = choose(is_less(x, splat(INFINITY)), y, x);
  return choose(is_less(x, splat(0)), splat(NAN), choose(is_equal(x, splat(0)), splat(-INFINITY), y));
}

SIMD void log_each(Floats *x, int count) {
  // The sign bit is set by a sign, by an exponent of all ones that carries, and by one of zero that borrows.
  Words signs = {0};
  EACH_OF_GROUP signs |= ((Words)x[i] + 0x800000) | ((Words)x[i] - 0x800000);
  if (__builtin_expect(any_lane(is_less_int((Ints)signs, (Ints){0})), false)) {
    EACH_OF_GROUP x[i] = log_anywhere(x[i]);
    return;
  }
  Floats power[GROUP];
  EACH_OF_GROUP power[i] = splat(-0.0F);
  log_normal_each(x, power, count);
}

#define OF_ONE_VECTOR(name)                                                                                  \
  SIMD Floats name##_floats(Floats x) {                                                                      \
    name##_each(&x, 1);                                                                                      \
    return x;                                                                                                \
  }
OF_ONE_VECTOR(exp)
OF_ONE_VECTOR(tanh)
OF_ONE_VECTOR(sigmoid)
OF_ONE_VECTOR(erf)
OF_ONE_VECTOR(log)

// The second term makes up for the rounding of 1 + x.
SIMD Floats log1p_floats(Floats x) {
  Floats sum = 1 + x, rough = log_floats(sum), mended = rough + (x - (sum - 1)) / sum;
  return choose(is_equal(sum, splat(1)), x, choose(is_nan(mended), rough, mended));
}

// arcsin |x| for a small x, and otherwise arccos |x|, which is 2 arcsin sqrt((1 - |x|) / 2).
SIMD Floats angle_from_nearest(Floats x, Mask *is_small) {
  Floats size = abs_floats(x);
  *is_small = is_less(size, splat(0.5F));
  Floats square = choose(*is_small, size * size, (1 - size) / 2);
  Floats root = choose(*is_small, size, 2 * sqrt_floats(square));
  Floats tail = POLYNOMIAL(square, 0.04221859F, 0.02414759F, 0.0454771F, 0.07495242F, 0.16666754F);
  return multiply_add(root * square, tail, root);
}

SIMD Floats arcsin_floats(Floats x) {
  Mask is_small;
  Floats angle = angle_from_nearest(x, &is_small);
  return with_sign_of(choose(is_small, angle, abs_floats((float)M_PI_2 - angle)), x);
}

SIMD Floats arccos_floats(Floats x) {
  Mask is_small;
  Floats angle = angle_from_nearest(x, &is_small);
  return choose(is_small, (float)M_PI_2 - with_sign_of(angle, x),
                choose(is_less(x, splat(0)), (float)M_PI - angle, angle));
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
