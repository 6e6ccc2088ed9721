#include "io/number_text.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "io/convert.h"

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

static size_t spell_by_trial(char *text, DType dtype, double value) {
  // A power of two has twice the room on its far side from zero, where shorter digits may lie.
  bool is_lopsided = fabs(frexp(value, &(int){0})) == 0.5;
  Digits digits;
  for (int precision = first_precision(dtype, value); precision <= DBL_DECIMAL_DIG; precision++)
    if (reads_back(dtype, value, precision, FE_TONEAREST, &digits) ||
        (is_lopsided && reads_back(dtype, value, precision, value > 0 ? FE_UPWARD : FE_DOWNWARD, &digits)))
      break;
  return (size_t)(stpcpy(text, digits.text) - text);
}

// The number `significand` over 10 to the `places`.
typedef struct {
  uint64_t significand;
  int places;
} Decimal;

// The shortest decimal for a number that is not whole, by Giulietti's Schubfach method. Scaled so that the
// type's step is from 1 to 10, the numbers that round to it hold an integer, and at most one multiple of 10.
// False where 128 bits are too few to be exact.
static bool find_shortest(DType dtype, double value, Decimal *found) {
  static const uint64_t powers_of_five[] = {1,     5,      25,      125,     625,      3125,      15625,
                                            78125, 390625, 1953125, 9765625, 48828125, 244140625, 1220703125};
  const int most = (int)COUNT_OF(powers_of_five) - 1, stored = DBL_MANT_DIG - 1;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t fraction = bits & ((1ULL << stored) - 1);
  int top = (int)(bits << 1 >> DBL_MANT_DIG) - (DBL_MAX_EXP - 1);
  int step = dtype == DT_FLOAT16    ? (int)max64(top - 10, -24)
             : dtype == DT_BFLOAT16 ? top - 7
                                    : top - (dtype == DT_FLOAT32 ? FLT_MANT_DIG - 1 : stored);
  int places = (-step * 19728 >> 16) + 1; // log10(2)
  if (step >= 0 || places > 2 * most) return false;
  uint64_t scale = powers_of_five[places / 2] * powers_of_five[places - places / 2];
  uint64_t quarters = (fraction | 1ULL << stored) >> (stored - top + step) << 2;
  int shift = 2 - step - places;
  unsigned __int128 exact = (unsigned __int128)quarters * scale, half = (unsigned __int128)1 << (shift - 1);
  uint64_t tens = (uint64_t)((exact + 2 * scale) >> shift) / 10 * 10;
  bool is_short = tens > (uint64_t)((exact - (fraction ? 2 : 1) * scale) >> shift);
  uint64_t nearest = (uint64_t)((exact + half - 1 + (exact >> shift & 1)) >> shift);
  *found = (Decimal){is_short ? tens : nearest, places};
  return fraction || is_short;
}

// Eight digits as the values of a word's bytes, the first in memory being the highest.
static uint64_t digit_bytes(uint64_t number) {
  uint64_t halves = number / 10000 | number % 10000 << 32;
  uint64_t hundreds = halves * 10486 >> 20 & 0x7f0000007f, pairs = hundreds | (halves - 100 * hundreds) << 16;
  uint64_t tens = pairs * 103 >> 10 & 0x000f000f000f000f;
  return tens | (pairs - 10 * tens) << 8;
}

enum { MOST_PLACES = 24, LEAST_PLAIN_EXPONENT = -4 };

// A number's digits end in the middle of `text`, with zeros before them.
typedef struct {
  char text[2 * MOST_PLACES];
  int count, trailing_zeros;
} PaddedDigits;

static inline void pad_digits(uint64_t number, PaddedDigits *padded) {
  memset(padded->text, '0', sizeof padded->text);
  padded->count = 1;
  padded->trailing_zeros = -1;
  for (int done = 0; number; number /= 100000000, done += 8) {
    uint64_t word = digit_bytes(number % 100000000), letters = word | 0x3030303030303030;
    memcpy(padded->text + MOST_PLACES - done - 8, &letters, sizeof letters);
    if (!word) continue;
    padded->count = done + 8 - __builtin_ctzll(word) / 8;
    if (padded->trailing_zeros < 0) padded->trailing_zeros = done + __builtin_clzll(word) / 8;
  }
}

static size_t spell_whole(char *text, bool is_negative, uint64_t size, const char *suffix) {
  PaddedDigits digits;
  pad_digits(size, &digits);
  *text = '-';
  memcpy(text + is_negative, digits.text + MOST_PLACES - digits.count, MOST_PLACES);
  return (size_t)(stpcpy(text + is_negative + digits.count, suffix) - text);
}

// As %g does. The copies have one size, since branches on a number's length are seldom predicted.
static size_t spell_decimal(char *text, bool is_negative, Decimal number) {
  PaddedDigits digits;
  pad_digits(number.significand, &digits);
  int exponent = digits.count - 1 - number.places;
  bool is_scientific = exponent < LEAST_PLAIN_EXPONENT;
  int after = is_scientific ? digits.count - 1 : number.places, before = (int)max64(digits.count - after, 1);
  const char *point = digits.text + MOST_PLACES - after;
  char *at = text + is_negative;
  *text = '-';
  memcpy(at, point - before, MOST_PLACES);
  at += before;
  *at = '.';
  memcpy(at + 1, point, MOST_PLACES);
  at += after - digits.trailing_zeros + (after > digits.trailing_zeros);
  if (is_scientific) {
    memcpy(at, (char[]){'e', '-', (char)('0' - exponent / 10), (char)('0' - exponent % 10)}, 4);
    at += 4;
  }
  *at = '\0';
  return (size_t)(at - text);
}

size_t spell_float(char *text, DType dtype, double value) {
  if (!isfinite(value))
    return (size_t)(stpcpy(text, isnan(value) ? "nan" : value > 0 ? "inf" : "-inf") - text);
  // Rounding a whole number would not shorten it: 2048 stays 2048.0, though 2050.0 is the same bfloat16.
  if (fabs(value) < (dtype == DT_FLOAT64 ? 1e16 : 1e9) && value == (double)(int64_t)value)
    return spell_whole(text, signbit(value), (uint64_t)fabs(value), ".0");
  Decimal shortest;
  return find_shortest(dtype, value, &shortest) ? spell_decimal(text, value < 0, shortest)
                                                : spell_by_trial(text, dtype, value);
}

Digits float_digits(DType dtype, double value) {
  Digits digits;
  spell_float(digits.text, dtype, value);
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
  } else {
    __int128 whole = scalar_to_integer(dtype, value);
    spell_whole(digits.text, whole < 0, (uint64_t)(whole < 0 ? -whole : whole), "");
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
