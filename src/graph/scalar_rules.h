// The meaning of every scalar op, in the subset that both C and CUDA compile. A function is named by its
// row's `rule` and its operands' widened type: add_f32, less_u64. Conversions are FROM_to_TO, and each
// stored type has raw_TYPE, widen_TYPE(raw), pack_TYPE(value) and narrow_TYPE(value), which packs and widens.
#pragma once

#ifdef __CUDACC_RTC__
#define RULE static __device__ inline
#else
#include <math.h>
#include <stdbool.h>
#define RULE static inline
#endif

typedef bool b8;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef struct {
  f32 re, im;
} c64;

// Bits

#define BITCAST_RULE(name, From, To)                                                                         \
  RULE To name(From x) {                                                                                     \
    union {                                                                                                  \
      From from;                                                                                             \
      To to;                                                                                                 \
    } both;                                                                                                  \
    both.from = x;                                                                                           \
    return both.to;                                                                                          \
  }
BITCAST_RULE(bits_of_f32, f32, u32)
BITCAST_RULE(bits_of_f64, f64, u64)
BITCAST_RULE(bits_of_c64, c64, u64)
BITCAST_RULE(f32_from_bits, u32, f32)
BITCAST_RULE(f64_from_bits, u64, f64)
BITCAST_RULE(c64_from_bits, u64, c64)

RULE c64 make_complex_f32(f32 re, f32 im) {
  c64 z = {re, im};
  return z;
}

// The ends of each type's order
RULE b8 lowest_b8(void) { return false; }
RULE b8 highest_b8(void) { return true; }
RULE i32 lowest_i32(void) { return -0x7fffffff - 1; }
RULE i32 highest_i32(void) { return 0x7fffffff; }
RULE u32 lowest_u32(void) { return 0; }
RULE u32 highest_u32(void) { return ~0U; }
RULE i64 lowest_i64(void) { return -0x7fffffffffffffffLL - 1; }
RULE i64 highest_i64(void) { return 0x7fffffffffffffffLL; }
RULE u64 lowest_u64(void) { return 0; }
RULE u64 highest_u64(void) { return ~0ULL; }
RULE f32 highest_f32(void) { return f32_from_bits(0x7f800000U); }
RULE f32 lowest_f32(void) { return -highest_f32(); }
RULE f64 highest_f64(void) { return f64_from_bits(0x7ff0000000000000ULL); }
RULE f64 lowest_f64(void) { return -highest_f64(); }
RULE c64 lowest_c64(void) { return make_complex_f32(lowest_f32(), lowest_f32()); }
RULE c64 highest_c64(void) { return make_complex_f32(highest_f32(), highest_f32()); }

// Stored types

#define STORED_RULES(name, Raw, Wide)                                                                        \
  typedef Raw raw_##name;                                                                                    \
  RULE Wide widen_##name(Raw x) { return (Wide)x; }                                                          \
  RULE Raw pack_##name(Wide x) { return (Raw)x; }                                                            \
  RULE Wide narrow_##name(Wide x) { return (Wide)(Raw)x; }
STORED_RULES(bool, unsigned char, b8)
STORED_RULES(uint8, unsigned char, u32)
STORED_RULES(uint16, unsigned short, u32)
STORED_RULES(uint32, u32, u32)
STORED_RULES(uint64, u64, u64)
STORED_RULES(int8, signed char, i32)
STORED_RULES(int16, short, i32)
STORED_RULES(int32, i32, i32)
STORED_RULES(int64, i64, i64)
STORED_RULES(float32, f32, f32)
STORED_RULES(float64, f64, f64)

typedef c64 raw_complex64;
RULE c64 widen_complex64(c64 x) { return x; }
RULE c64 pack_complex64(c64 x) { return x; }
RULE c64 narrow_complex64(c64 x) { return x; }

typedef unsigned short raw_bfloat16;
RULE f32 widen_bfloat16(raw_bfloat16 x) { return f32_from_bits((u32)x << 16); }
RULE raw_bfloat16 pack_bfloat16(f32 x) {
  u32 bits = bits_of_f32(x);
  return (raw_bfloat16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
RULE f32 narrow_bfloat16(f32 x) { return widen_bfloat16(pack_bfloat16(x)); }

// A subnormal float16 is a count of 2^-24, which is also the spacing of float32 just above one half.
typedef unsigned short raw_float16;
RULE f32 widen_float16(raw_float16 x) {
  u32 size = x & 0x7fffU, rebias = size >= 0x7c00 ? 224U << 23 : 112U << 23;
  u32 bits = size < 0x400 ? bits_of_f32(f32_from_bits(0x3f000000U + size) - 0.5F) : (size << 13) + rebias;
  return f32_from_bits(bits | (u32)(x & 0x8000U) << 16);
}
RULE raw_float16 pack_float16(f32 x) {
  u32 bits = bits_of_f32(x), size = bits & 0x7fffffffU;
  u32 subnormal = bits_of_f32(f32_from_bits(size) + 0.5F) - 0x3f000000U;
  u32 normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  u32 packed = size > 0x7f800000U   ? 0x7e00
               : size >= 143U << 23 ? 0x7c00
               : size < 113U << 23  ? subnormal
                                    : normal;
  return (raw_float16)(packed | (bits >> 16 & 0x8000U));
}
RULE f32 narrow_float16(f32 x) { return widen_float16(pack_float16(x)); }

// Conversions. A float becomes an integer by truncating and saturating, NaN giving 0.

#define PLAIN_CAST(From, To)                                                                                 \
  RULE To From##_to_##To(From x) { return (To)x; }
#define SATURATING_CAST(From, To)                                                                            \
  RULE To From##_to_##To(From x) {                                                                           \
    if (x >= (From)highest_##To()) return highest_##To();                                                    \
    return x > (From)lowest_##To() ? (To)x : x != x ? 0 : lowest_##To();                                     \
  }
// clang-format off
#define CASTS_FROM(From, TO_INTEGER)                                                                         \
  TO_INTEGER(From, i32) TO_INTEGER(From, u32) TO_INTEGER(From, i64) TO_INTEGER(From, u64)                    \
  PLAIN_CAST(From, f32) PLAIN_CAST(From, f64)                                                                \
  RULE b8 From##_to_b8(From x) { return x != 0; }                                                            \
  RULE c64 From##_to_c64(From x) { return make_complex_f32((f32)x, 0); }
// clang-format on
CASTS_FROM(b8, PLAIN_CAST)
CASTS_FROM(i32, PLAIN_CAST)
CASTS_FROM(u32, PLAIN_CAST)
CASTS_FROM(i64, PLAIN_CAST)
CASTS_FROM(u64, PLAIN_CAST)
CASTS_FROM(f32, SATURATING_CAST)
CASTS_FROM(f64, SATURATING_CAST)

#define CAST_REAL_PART(To)                                                                                   \
  RULE To c64_to_##To(c64 x) { return f32_to_##To(x.re); }
CAST_REAL_PART(i32)
CAST_REAL_PART(u32)
CAST_REAL_PART(i64)
CAST_REAL_PART(u64)
CAST_REAL_PART(f32)
CAST_REAL_PART(f64)
RULE b8 c64_to_b8(c64 x) { return x.re != 0 || x.im != 0; }
RULE c64 c64_to_c64(c64 x) { return x; }

// Every real type

// From sm_90 on, CUDA 13.0's assembler fuses two signed minima or maxima into one instruction and loses the
// negation of an operand. Comparing a copy that the compiler cannot see through keeps it from forming them.
#define AS_IS(x) (x)
#ifdef __CUDA_ARCH__
RULE i32 opaque_i32(i32 x) {
  asm("" : "+r"(x));
  return x;
}
RULE i64 opaque_i64(i64 x) {
  asm("" : "+l"(x));
  return x;
}
#else
#define opaque_i32 AS_IS
#define opaque_i64 AS_IS
#endif

#define ORDER_RULES(T, COPY)                                                                                 \
  RULE b8 equal_##T(T a, T b) { return a == b; }                                                             \
  RULE b8 not_equal_##T(T a, T b) { return a != b; }                                                         \
  RULE b8 less_##T(T a, T b) { return COPY(a) < b; }                                                         \
  RULE b8 less_equal_##T(T a, T b) { return COPY(a) <= b; }                                                  \
  RULE b8 greater_##T(T a, T b) { return COPY(a) > b; }                                                      \
  RULE b8 greater_equal_##T(T a, T b) { return COPY(a) >= b; }                                               \
  RULE T maximum_##T(T a, T b) { return COPY(a) > b || not_equal_##T(a, a) ? a : b; }                        \
  RULE T minimum_##T(T a, T b) { return COPY(a) < b || not_equal_##T(a, a) ? a : b; }
ORDER_RULES(b8, AS_IS)
ORDER_RULES(i32, opaque_i32)
ORDER_RULES(u32, AS_IS)
ORDER_RULES(i64, opaque_i64)
ORDER_RULES(u64, AS_IS)
ORDER_RULES(f32, AS_IS)
ORDER_RULES(f64, AS_IS)

// Bool: arithmetic on 0 and 1, whose result is whether it is not 0

RULE b8 logical_not_b8(b8 a) { return !a; }
RULE b8 logical_and_b8(b8 a, b8 b) { return a && b; }
RULE b8 logical_or_b8(b8 a, b8 b) { return a || b; }
RULE b8 bitwise_and_b8(b8 a, b8 b) { return a && b; }
RULE b8 bitwise_or_b8(b8 a, b8 b) { return a || b; }
RULE b8 bitwise_xor_b8(b8 a, b8 b) { return a != b; }
RULE b8 add_b8(b8 a, b8 b) { return a || b; }
RULE b8 subtract_b8(b8 a, b8 b) { return a != b; }
RULE b8 multiply_b8(b8 a, b8 b) { return a && b; }
RULE b8 divide_b8(b8 a, b8 b) { return a && b; }
RULE b8 floor_divide_b8(b8 a, b8 b) { return a && b; }
RULE b8 remainder_b8(b8 a, b8 b) { return a && b && a != b; }
RULE b8 power_b8(b8 a, b8 b) { return a || !b; }

// Integers wrap; dividing by zero and a negative power give 0; a long shift moves every bit out

#define INTEGER_RULES(T, U, BITS)                                                                            \
  RULE T add_##T(T a, T b) { return (T)((U)a + (U)b); }                                                      \
  RULE T subtract_##T(T a, T b) { return (T)((U)a - (U)b); }                                                 \
  RULE T multiply_##T(T a, T b) { return (T)((U)a * (U)b); }                                                 \
  RULE T square_##T(T a) { return multiply_##T(a, a); }                                                      \
  RULE T negative_##T(T a) { return subtract_##T(0, a); }                                                    \
  RULE T abs_##T(T a) { return less_##T(a, 0) ? negative_##T(a) : a; }                                       \
  RULE T sign_##T(T a) { return (T)(a > 0) - (T)less_##T(a, 0); }                                            \
  RULE T divide_##T(T a, T b) {                                                                              \
    return b == 0 ? 0 : less_##T(b, 0) && b == (T)-1 ? negative_##T(a) : a / b;                              \
  }                                                                                                          \
  RULE T floor_divide_##T(T a, T b) {                                                                        \
    T quotient = divide_##T(a, b);                                                                           \
    b8 rounded_up = b != 0 && multiply_##T(quotient, b) != a && less_##T(a, 0) != less_##T(b, 0);            \
    return quotient - (T)rounded_up;                                                                         \
  }                                                                                                          \
  RULE T remainder_##T(T a, T b) {                                                                           \
    return b == 0 ? 0 : subtract_##T(a, multiply_##T(floor_divide_##T(a, b), b));                            \
  }                                                                                                          \
  RULE T power_##T(T a, T b) {                                                                               \
    T result = !less_##T(b, 0);                                                                              \
    for (; b > 0; b >>= 1, a = square_##T(a))                                                                \
      if (b & 1) result = multiply_##T(result, a);                                                           \
    return result;                                                                                           \
  }                                                                                                          \
  RULE T bitwise_invert_##T(T a) { return ~a; }                                                              \
  RULE T bitwise_and_##T(T a, T b) { return a & b; }                                                         \
  RULE T bitwise_or_##T(T a, T b) { return a | b; }                                                          \
  RULE T bitwise_xor_##T(T a, T b) { return a ^ b; }                                                         \
  RULE T left_shift_##T(T a, T b) { return (U)b < BITS ? (T)((U)a << b) : 0; }                               \
  RULE T right_shift_##T(T a, T b) { return (U)b < BITS ? a >> b : a >> (BITS - 1) >> 1; }
INTEGER_RULES(i32, u32, 32)
INTEGER_RULES(u32, u32, 32)
INTEGER_RULES(i64, u64, 64)
INTEGER_RULES(u64, u64, 64)

// Threefry-2x32 with 20 rounds: https://doi.org/10.1145/2063384.2063405
#define THREEFRY_ROUND(bits) (p += q, q = (q << (bits) | q >> (32 - (bits))) ^ p)
#define THREEFRY_BLOCK(a, b, c, d, add_p, add_q)                                                             \
  (THREEFRY_ROUND(a), THREEFRY_ROUND(b), THREEFRY_ROUND(c), THREEFRY_ROUND(d), p += (add_p), q += (add_q))
RULE u64 threefry_u64(u64 key, u64 counter) {
  u32 k0 = (u32)key, k1 = (u32)(key >> 32), k2 = k0 ^ k1 ^ 0x1BD11BDAU;
  u32 p = (u32)counter + k0, q = (u32)(counter >> 32) + k1;
  THREEFRY_BLOCK(13, 15, 26, 6, k1, k2 + 1);
  THREEFRY_BLOCK(17, 29, 16, 24, k2, k0 + 2);
  THREEFRY_BLOCK(13, 15, 26, 6, k0, k1 + 3);
  THREEFRY_BLOCK(17, 29, 16, 24, k1, k2 + 4);
  THREEFRY_BLOCK(13, 15, 26, 6, k2, k0 + 5);
  return (u64)q << 32 | p;
}

// E4M3 bytes. Encoding rounds to nearest even and saturates at 448; below 2^-6, adding 2^14 does the
// rounding.

RULE u32 to_e4m3_f32(f32 x) {
  f32 size = fabsf(x) < 448 ? fabsf(x) : 448;
  u32 bits = bits_of_f32(size), normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - (120 << 3);
  u32 subnormal = bits_of_f32(size + 0x1p14F) & 15;
  return (x != x ? 0x7f : size < 0x1p-6F ? subnormal : normal) | (bits_of_f32(x) >> 24 & 0x80);
}

RULE f32 from_e4m3_u32(u32 byte) {
  u32 size = byte & 0x7f, normal = size == 0x7f ? 0x7fc00000 : (size + (120 << 3)) << 20;
  u32 subnormal = bits_of_f32((f32)(i32)size * 0x1p-9F);
  return f32_from_bits((size < 8 ? subnormal : normal) | (byte & 0x80) << 24);
}

// Floats

#ifdef __CUDACC_RTC__
RULE f32 rsqrt_f32(f32 x) { return rsqrtf(x); }
RULE f64 rsqrt_f64(f64 x) { return rsqrt(x); }
RULE f32 erfinv_f32(f32 x) { return erfinvf(x); }
RULE f64 erfinv_f64(f64 x) { return erfinv(x); }
#else
RULE f32 rsqrt_f32(f32 x) { return 1 / sqrtf(x); }
RULE f64 rsqrt_f64(f64 x) { return 1 / sqrt(x); }
// Halley's method from Winitzki's estimate; in the tails the residual comes from erfc, which keeps its
// digits.
RULE f64 erfinv_f64(f64 x) {
  f64 size = fabs(x), root_pi_over_2 = 0.88622692545275801365;
  if (!(size < 1)) return size == 1 ? x * highest_f64() : (f64)NAN;
  if (size < 1e-9) return x * root_pi_over_2;
  f64 log_rest = log((1 - size) * (1 + size)), middle = 4.33074675 + log_rest / 2;
  f64 y = size < 1e-3 ? size * root_pi_over_2 : sqrt(sqrt(middle * middle - log_rest / 0.147) - middle);
  for (int round = 0; round < 4; round++) {
    f64 step = (size < 0.5 ? erf(y) - size : 1 - size - erfc(y)) * root_pi_over_2 * exp(y * y);
    y -= step / (1 + y * step);
  }
  return copysign(y, x);
}
RULE f32 erfinv_f32(f32 x) { return (f32)erfinv_f64(x); }
#endif

#define LIBM_RULE(T, rule, function)                                                                         \
  RULE T rule##_##T(T x) { return function(x); }
// F is the suffix of the type's functions in libm.
// clang-format off
#define LIBM_RULES(T, F)                                                                                     \
  LIBM_RULE(T, abs, fabs##F)      LIBM_RULE(T, ceil, ceil##F)     LIBM_RULE(T, floor, floor##F)              \
  LIBM_RULE(T, round, rint##F)    LIBM_RULE(T, sqrt, sqrt##F)     LIBM_RULE(T, erf, erf##F)                  \
  LIBM_RULE(T, exp, exp##F)       LIBM_RULE(T, expm1, expm1##F)   LIBM_RULE(T, log, log##F)                  \
  LIBM_RULE(T, log2, log2##F)     LIBM_RULE(T, log10, log10##F)   LIBM_RULE(T, log1p, log1p##F)              \
  LIBM_RULE(T, sin, sin##F)       LIBM_RULE(T, cos, cos##F)       LIBM_RULE(T, tan, tan##F)                  \
  LIBM_RULE(T, arcsin, asin##F)   LIBM_RULE(T, arccos, acos##F)   LIBM_RULE(T, arctan, atan##F)              \
  LIBM_RULE(T, sinh, sinh##F)     LIBM_RULE(T, cosh, cosh##F)     LIBM_RULE(T, tanh, tanh##F)                \
  LIBM_RULE(T, arcsinh, asinh##F) LIBM_RULE(T, arccosh, acosh##F) LIBM_RULE(T, arctanh, atanh##F)
// clang-format on
LIBM_RULES(f32, f)
LIBM_RULES(f64, )

#define FLOAT_RULES(T, F)                                                                                    \
  RULE T add_##T(T a, T b) { return a + b; }                                                                 \
  RULE T subtract_##T(T a, T b) { return a - b; }                                                            \
  RULE T multiply_##T(T a, T b) { return a * b; }                                                            \
  RULE T divide_##T(T a, T b) { return a / b; }                                                              \
  RULE T fma_##T(T a, T b, T c) { return fma##F(a, b, c); }                                                  \
  RULE T square_##T(T a) { return a * a; }                                                                   \
  RULE T negative_##T(T a) { return -a; }                                                                    \
  RULE T sign_##T(T a) { return (T)((a > 0) - (a < 0)); }                                                    \
  RULE T power_##T(T a, T b) { return pow##F(a, b); }                                                        \
  RULE T arctan2_##T(T a, T b) { return atan2##F(a, b); }                                                    \
  RULE T sigmoid_##T(T x) {                                                                                  \
    T small = exp##F(-fabs##F(x));                                                                           \
    return (x < 0 ? small : 1) / (1 + small);                                                                \
  }                                                                                                          \
  RULE T logaddexp_##T(T a, T b) {                                                                           \
    T high = maximum_##T(a, b), low = minimum_##T(a, b);                                                     \
    return low == lowest_##T() || high == highest_##T() ? high : high + log1p##F(exp##F(low - high));        \
  }                                                                                                          \
  RULE T remainder_##T(T a, T b) {                                                                           \
    T rest = fmod##F(a, b);                                                                                  \
    return rest == 0 ? copysign##F((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                       \
  }                                                                                                          \
  RULE T floor_divide_##T(T a, T b) {                                                                        \
    if (b == 0) return a / b;                                                                                \
    T rest = fmod##F(a, b), near = (a - rest) / b - (T)(rest != 0 && (rest < 0) != (b < 0));                 \
    T whole = floor##F(near) + (T)(near - floor##F(near) > (T)0.5); /* a tie goes down, as in Python */      \
    return whole == 0 ? copysign##F((T)0, a / b) : whole;                                                    \
  }
FLOAT_RULES(f32, f)
FLOAT_RULES(f64, )

// Complex numbers. They order by real part, then imaginary. Their functions work in float64, where nothing
// that a float32 can hold overflows when squared.

RULE c64 rounded_c64(f64 re, f64 im) { return make_complex_f32((f32)re, (f32)im); }
RULE f64 norm_c64(c64 z) { return hypot((f64)z.re, (f64)z.im); }
// a * b, but an exact zero stays one beside an infinity.
RULE f64 scaled_f64(f64 a, f64 b) { return b == 0 ? b * copysign(1.0, a) : a * b; }
RULE c64 times_i(c64 z) { return make_complex_f32(-z.im, z.re); }
RULE c64 over_i(c64 z) { return make_complex_f32(z.im, -z.re); }

RULE f32 real_c64(c64 z) { return z.re; }
RULE f32 imag_c64(c64 z) { return z.im; }
RULE c64 conjugate_c64(c64 z) { return make_complex_f32(z.re, -z.im); }
RULE c64 negative_c64(c64 z) { return make_complex_f32(-z.re, -z.im); }
RULE c64 abs_c64(c64 z) { return rounded_c64(norm_c64(z), 0); }
RULE c64 round_c64(c64 z) { return make_complex_f32(rintf(z.re), rintf(z.im)); }
RULE c64 sign_c64(c64 z) {
  f64 norm = norm_c64(z);
  return norm == 0 ? z : rounded_c64(z.re / norm, z.im / norm);
}

RULE b8 equal_c64(c64 a, c64 b) { return a.re == b.re && a.im == b.im; }
RULE b8 not_equal_c64(c64 a, c64 b) { return !equal_c64(a, b); }
RULE b8 less_c64(c64 a, c64 b) { return a.re < b.re || (a.re == b.re && a.im < b.im); }
RULE b8 less_equal_c64(c64 a, c64 b) { return less_c64(a, b) || equal_c64(a, b); }
RULE b8 greater_c64(c64 a, c64 b) { return less_c64(b, a); }
RULE b8 greater_equal_c64(c64 a, c64 b) { return less_equal_c64(b, a); }
RULE c64 maximum_c64(c64 a, c64 b) {
  return not_equal_c64(a, a) || (equal_c64(b, b) && less_c64(b, a)) ? a : b;
}
RULE c64 minimum_c64(c64 a, c64 b) {
  return not_equal_c64(a, a) || (equal_c64(b, b) && less_c64(a, b)) ? a : b;
}

RULE c64 add_c64(c64 a, c64 b) { return make_complex_f32(a.re + b.re, a.im + b.im); }
RULE c64 subtract_c64(c64 a, c64 b) { return make_complex_f32(a.re - b.re, a.im - b.im); }
RULE c64 multiply_c64(c64 a, c64 b) {
  return make_complex_f32(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}
RULE c64 square_c64(c64 z) { return multiply_c64(z, z); }
RULE c64 divide_c64(c64 a, c64 b) {
  f64 re = b.re, im = b.im, squared = re * re + im * im;
  if (squared == 0) return make_complex_f32(a.re / fabsf(b.re), a.im / fabsf(b.re));
  if (squared == highest_f64() && norm_c64(a) < highest_f64()) return make_complex_f32(0, 0);
  return rounded_c64((a.re * re + a.im * im) / squared, (a.im * re - a.re * im) / squared);
}
RULE c64 remainder_c64(c64 a, c64 b) {
  return make_complex_f32(remainder_f32(a.re, b.re), remainder_f32(a.im, b.im));
}

RULE c64 from_polar(f64 norm, f64 angle) {
  return rounded_c64(norm * cos(angle), scaled_f64(norm, sin(angle)));
}
RULE f64 angle_c64(c64 z) { return atan2((f64)z.im, (f64)z.re); }
RULE c64 exp_c64(c64 z) {
  return z.re == lowest_f32() ? make_complex_f32(0, 0) : from_polar(exp((f64)z.re), z.im);
}
RULE c64 expm1_c64(c64 z) {
  f64 x = z.re, y = z.im, half = sin(y / 2);
  return rounded_c64(expm1(x) * cos(y) - 2 * half * half, scaled_f64(exp(x), sin(y)));
}
RULE c64 scaled_log(c64 z, f64 scale) { return rounded_c64(log(norm_c64(z)) * scale, angle_c64(z) * scale); }
RULE c64 log_c64(c64 z) { return scaled_log(z, 1); }
RULE c64 log2_c64(c64 z) { return scaled_log(z, 1.4426950408889634074); }
RULE c64 log10_c64(c64 z) { return scaled_log(z, 0.43429448190325182765); }
RULE c64 log1p_c64(c64 z) {
  f64 x = z.re, y = z.im;
  return rounded_c64(norm_c64(z) < 0.5 ? log1p(x * (2 + x) + y * y) / 2 : log(hypot(1 + x, y)),
                     atan2(y, 1 + x));
}
RULE c64 power_c64(c64 a, c64 b) {
  if (b.re == 0 && b.im == 0) return make_complex_f32(1, 0);
  if (a.re == 0 && a.im == 0 && b.re > 0) return make_complex_f32(0, 0);
  f64 log_norm = log(norm_c64(a)), angle = angle_c64(a);
  return from_polar(exp(b.re * log_norm - b.im * angle), scaled_f64(log_norm, b.im) + b.re * angle);
}
RULE c64 sigmoid_c64(c64 z) {
  c64 one = make_complex_f32(1, 0), small = exp_c64(z.re < 0 ? z : negative_c64(z));
  return divide_c64(z.re < 0 ? small : one, add_c64(one, small));
}
RULE c64 logaddexp_c64(c64 a, c64 b) {
  c64 high = maximum_c64(a, b), low = minimum_c64(a, b);
  if (low.re == lowest_f32() || high.re == highest_f32()) return high;
  return add_c64(high, log1p_c64(exp_c64(subtract_c64(low, high))));
}

typedef struct {
  f64 re, im;
} c128;
RULE c128 principal_root(f64 x, f64 y) {
  f64 large = sqrt((hypot(x, y) + fabs(x)) / 2);
  f64 small = large == 0 ? 0 : fabs(y) == highest_f64() ? large : fabs(y) / (2 * large);
  c128 root = {x < 0 ? small : large, copysign(x < 0 ? large : small, y)};
  return root;
}
RULE c64 sqrt_c64(c64 z) {
  c128 root = principal_root(z.re, z.im);
  return rounded_c64(root.re, root.im);
}
RULE c64 rsqrt_c64(c64 z) { return divide_c64(make_complex_f32(1, 0), sqrt_c64(z)); }

RULE c64 sinh_c64(c64 z) {
  f64 x = z.re, y = z.im;
  return rounded_c64(sinh(x) * cos(y), scaled_f64(cosh(x), sin(y)));
}
RULE c64 cosh_c64(c64 z) {
  f64 x = z.re, y = z.im;
  return rounded_c64(cosh(x) * cos(y), scaled_f64(sinh(x), sin(y)));
}
RULE c64 tanh_c64(c64 z) {
  f64 x = z.re, y = z.im;
  if (fabs(x) > 100) return rounded_c64(copysign(1.0, x), 0);
  f64 s = sinh(x), c = cos(y), below = s * s + c * c;
  return rounded_c64(s * cosh(x) / below, sin(y) * c / below);
}
RULE c64 sin_c64(c64 z) { return over_i(sinh_c64(times_i(z))); }
RULE c64 cos_c64(c64 z) { return cosh_c64(times_i(z)); }
RULE c64 tan_c64(c64 z) { return over_i(tanh_c64(times_i(z))); }

// Kahan's formulas, which put each branch cut on the side that the sign of zero says.
RULE c64 arcsin_c64(c64 z) {
  c128 a = principal_root(1 - (f64)z.re, -z.im), b = principal_root(1 + (f64)z.re, z.im);
  return rounded_c64(atan2((f64)z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re));
}
RULE c64 arccos_c64(c64 z) {
  c128 a = principal_root(1 - (f64)z.re, -z.im), b = principal_root(1 + (f64)z.re, z.im);
  return rounded_c64(2 * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re));
}
RULE c64 arccosh_c64(c64 z) {
  c128 a = principal_root((f64)z.re - 1, z.im), b = principal_root((f64)z.re + 1, z.im);
  return rounded_c64(asinh(a.re * b.re + a.im * b.im), 2 * atan2(a.im, b.re));
}
RULE c64 arctanh_c64(c64 z) {
  if (fabsf(z.re) == highest_f32() || fabsf(z.im) == highest_f32())
    return make_complex_f32(copysignf(0, z.re), z.im == z.im ? copysignf(1.57079633f, z.im) : z.im);
  f64 x = fabs((f64)z.re), y = z.im;
  f64 re = log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  return rounded_c64(copysign(re, (f64)z.re), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2);
}
RULE c64 arcsinh_c64(c64 z) { return over_i(arcsin_c64(times_i(z))); }
RULE c64 arctan_c64(c64 z) { return over_i(arctanh_c64(times_i(z))); }
