// What rounding to a type does to a number and its error.
#include <float.h>

#include "reference/rules.h"

static const struct {
  int digits, least_exponent;
  double largest;
} formats[DT_COUNT] = {
    [DT_FLOAT16] = {11, -14, 65504},      [DT_BFLOAT16] = {8, -126, 0x1.FEp127},
    [DT_FLOAT32] = {24, -126, FLT_MAX},   [DT_FLOAT64] = {53, -1022, DBL_MAX},
    [DT_COMPLEX64] = {24, -126, FLT_MAX},
};

double _Complex element_number(DType dtype, Element element) {
  if (dtype == DT_COMPLEX64) return __builtin_complex(element.value.c64.re, element.value.c64.im);
  return scalar_to_double(dtype, element.value);
}

double unit_in_last_place(DType dtype, double magnitude) {
  int least = formats[dtype].least_exponent, exponent = magnitude == 0 ? least : ilogb(magnitude);
  return ldexp(1, (exponent < least ? least : exponent) - formats[dtype].digits + 1);
}

double largest_finite(DType dtype) { return formats[dtype].largest; }

static Element round_complex_element(double _Complex exact, double error) {
  double reach = cabs(exact) + error;
  if (!(reach <= FLT_MAX)) return UNKNOWN;
  Scalar value = {.c64 = {(float)creal(exact), (float)cimag(exact)}};
  return (Element){value, error + 2 * unit_in_last_place(DT_FLOAT32, reach)};
}

Element round_element(DType dtype, double _Complex number, double error) {
  if (dtype == DT_COMPLEX64) return round_complex_element(number, error);
  double exact = creal(number), reach = fabs(exact) + error;
  Scalar value = scalar_from_double(dtype, exact);
  if (!isfinite(error)) return UNKNOWN;
  if (!isfinite(exact)) return (Element){value, 0};
  if (reach > largest_finite(dtype)) return UNKNOWN; // a wider intermediate would not overflow

  double moved = fabs(scalar_to_double(dtype, value) - exact);
  if (error == 0 && (moved == 0 || !dtype_is_half(dtype))) return (Element){value, 0};
  return (Element){value, error + moved + unit_in_last_place(dtype, reach)};
}
