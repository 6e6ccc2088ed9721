#include "io/number_text.h"

#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

// A normal number that needs fewer digits than this comes out the same, since %g drops trailing zeros.
static int first_precision(DType dtype, double value) {
  if (dtype == DT_FLOAT64 && fabs(value) >= DBL_MIN) return DBL_DIG;
  if (dtype == DT_FLOAT32 && fabs(value) >= FLT_MIN) return FLT_DIG;
  return 1;
}

static bool reads_back(DType dtype, double value, int precision, int rounding, Digits *digits) {
  if (rounding != FE_TONEAREST) fesetround(rounding);
  // With as many digits as the number has before its point, %g would make it look like an integer.
  bool is_whole = fabs(value) >= 1e16 && precision == DBL_DECIMAL_DIG;
  snprintf(digits->text, sizeof digits->text, is_whole ? "%.*e" : "%.*g", precision - is_whole, value);
  if (rounding != FE_TONEAREST) fesetround(FE_TONEAREST);
  return scalar_to_double(dtype, scalar_from_double(dtype, strtod(digits->text, NULL))) == value;
}

// As %g writes the number `significand` times 10 to the `exponent`, which is not whole.
static Digits spelt(bool is_negative, int64_t significand, int exponent) {
  for (; significand % 10 == 0; significand /= 10) exponent++;
  char reversed[DBL_DECIMAL_DIG];
  int count = 0;
  for (; significand; significand /= 10) reversed[count++] = (char)('0' + significand % 10);
  int leading = exponent + count - 1;
  bool is_scientific = leading < -4;
  Digits digits;
  char *at = digits.text;
  if (is_negative) *at++ = '-';
  int last = is_scientific ? 1 - count : exponent, first = is_scientific || leading < 0 ? 0 : leading;
  for (int place = first; place >= last; place--) {
    if (place == -1) *at++ = '.';
    *at++ = (char)(place - last < count ? reversed[place - last] : '0');
  }
  char suffix[] = {'e', '-', (char)('0' - leading / 10), (char)('0' - leading % 10), 0};
  memcpy(at, is_scientific ? suffix : "", is_scientific ? sizeof suffix : 1);
  return digits;
}

// For the narrower floats a double is exact enough to stand in for printing and reading back, at a twentieth
// of the cost, wherever its powers of ten are exact.
static bool find_digits_quickly(DType dtype, double value, int binary_exponent, Digits *digits) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  double size = fabs(value);
  if (dtype == DT_FLOAT64 || size < 1e-13 || size >= 1e7) return false;
  int decimals =
      first_precision(dtype, value) - 1 - (int)floor_div(binary_exponent * 30103LL, 100000); // log10(2)
  for (decimals = decimals < 1 ? 1 : decimals; decimals < (int)(sizeof powers / sizeof *powers); decimals++) {
    double significand = rint(size * powers[decimals]), read = significand / powers[decimals];
    if ((dtype == DT_FLOAT32 ? (float)read : scalar_to_double(dtype, scalar_from_double(dtype, read))) !=
        size)
      continue;
    *digits = spelt(value < 0, (int64_t)significand, -decimals);
    return true;
  }
  return false;
}

Digits float_digits(DType dtype, double value) {
  if (isnan(value)) return (Digits){"nan"};
  if (isinf(value)) return value > 0 ? (Digits){"inf"} : (Digits){"-inf"};
  Digits digits;
  // Rounding a whole number would not shorten it: 2048 stays 2048.0, though 2050.0 is the same bfloat16.
  if (fabs(value) < (dtype == DT_FLOAT64 ? 1e16 : 1e9) && value == trunc(value)) {
    snprintf(digits.text, sizeof digits.text, "%s%lld.0", signbit(value) ? "-" : "", (long long)fabs(value));
    return digits;
  }
  // A power of two has twice the room on its far side from zero, where shorter digits may lie.
  int binary_exponent;
  bool is_lopsided = fabs(frexp(value, &binary_exponent)) == 0.5;
  if (!is_lopsided && find_digits_quickly(dtype, value, binary_exponent, &digits)) return digits;
  for (int precision = first_precision(dtype, value); precision <= DBL_DECIMAL_DIG; precision++)
    if (reads_back(dtype, value, precision, FE_TONEAREST, &digits) ||
        (is_lopsided && reads_back(dtype, value, precision, value > 0 ? FE_UPWARD : FE_DOWNWARD, &digits)))
      break;
  return digits;
}

Digits scalar_digits(DType dtype, Scalar value) {
  if (dtype_is_float(dtype)) return float_digits(dtype, scalar_to_double(dtype, value));
  if (dtype == DT_BOOL) return value.b8 ? (Digits){"true"} : (Digits){"false"};
  Digits digits;
  if (dtype == DT_COMPLEX64) {
    Digits real = float_digits(DT_FLOAT32, value.c64.re), imaginary = float_digits(DT_FLOAT32, value.c64.im);
    snprintf(digits.text, sizeof digits.text, "%.32s%s%.32sj", real.text, imaginary.text[0] == '-' ? "" : "+",
             imaginary.text);
  } else if (dtype == DT_UINT64) {
    snprintf(digits.text, sizeof digits.text, "%" PRIu64, value.u64);
  } else {
    snprintf(digits.text, sizeof digits.text, "%" PRId64, scalar_convert(dtype, DT_INT64, value).i64);
  }
  return digits;
}

// Three significant digits, in the largest of the units, each a thousand of the last, that leaves a whole
// part.
static Digits scaled_digits(double value, const char *const *units, size_t count) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < count; unit++) value /= 1000;
  Digits digits;
  int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  snprintf(digits.text, sizeof digits.text, "%.*f %s", decimals, value, units[unit]);
  return digits;
}

Digits byte_digits(int64_t bytes) {
  static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  return scaled_digits((double)bytes, units, sizeof units / sizeof *units);
}

Digits time_digits(double milliseconds) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  return scaled_digits(milliseconds * 1e6, units, sizeof units / sizeof *units);
}
