#include "run/compare.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "io/convert.h"
#include "io/number_text.h"

// Stand-ins, such as masks, are sought among these powers of two.
enum {
  LEAST_STAND_IN = 6,
  LEAST_STAND_IN_AMONG_ZEROS = 13,
  STAND_IN_GAP = 4,
  LEAST_EXPONENT = -1100,
  EXPONENTS = 2200
};
#define ROUNDINGS_ALLOWED 4

typedef struct {
  double re, im;
} Number;

static Number number_at(Tensor t, int64_t index) {
  Scalar value = tensor_element(t, index);
  return t.dtype == DT_COMPLEX64 ? (Number){value.c64.re, value.c64.im}
                                 : (Number){scalar_to_double(t.dtype, value), 0};
}

static double magnitude(Number z) { return z.im == 0 ? fabs(z.re) : hypot(z.re, z.im); }
static double finite_part(double x) { return isfinite(x) ? x : 0; }

static double default_relative(DType dtype) {
  return dtype == DT_FLOAT64 ? 1e-10 : dtype == DT_FLOAT16 ? 4e-3 : dtype == DT_BFLOAT16 ? 3e-2 : 1e-4;
}

// The magnitude from which values are stand-ins and not ordinary: large ones that a gap parts from the rest,
// or a large extreme that repeats. However many they are, they say nothing of the size of the others.
static double stand_in_limit(Tensor t) {
  bool has_exponent[EXPONENTS] = {0}, has_zero = false, is_extreme_repeated = false, has_lesser = false;
  double extreme = 0;
  for (int64_t i = 0, count = shape_size(t.shape); i < count; i++) {
    double size = magnitude(number_at(t, i));
    has_zero |= size == 0;
    if (size == 0 || !isfinite(size)) continue;
    has_exponent[ilogb(size) - LEAST_EXPONENT] = true;
    has_lesser |= extreme > 0 && size != extreme;
    if (size >= extreme) is_extreme_repeated = size == extreme;
    extreme = fmax(extreme, size);
  }
  for (int at = 0, below = -1; at < EXPONENTS; at++) {
    if (!has_exponent[at]) continue;
    int exponent = at + LEAST_EXPONENT;
    if (below < 0 ? has_zero && exponent >= LEAST_STAND_IN_AMONG_ZEROS
                  : at - below > STAND_IN_GAP && exponent >= LEAST_STAND_IN)
      return ldexp(1, exponent);
    below = at;
  }
  return is_extreme_repeated && has_lesser && extreme >= 1 << LEAST_STAND_IN ? extreme : INFINITY;
}

typedef struct {
  long double squares; // wide enough for the square of any float64
  int64_t count;
  double largest;
} Sizes;

static void sizes_add(Sizes *sizes, double size) {
  sizes->squares += (long double)size * size;
  sizes->count++;
  sizes->largest = fmax(sizes->largest, size);
}

static double root_mean_square(Sizes sizes) {
  return (double)sqrtl(sizes.squares / (long double)max64(sizes.count, 1));
}

static Tolerance with_defaults(Tolerance tolerance, Tensor want) {
  if (tolerance.relative < 0) tolerance.relative = default_relative(want.dtype);
  if (tolerance.absolute >= 0 || !dtype_is_inexact(want.dtype)) return tolerance;
  double limit = stand_in_limit(want);
  Sizes ordinary = {0};
  for (int64_t i = 0, count = shape_size(want.shape); i < count; i++) {
    double size = magnitude(number_at(want, i));
    if (size < limit) sizes_add(&ordinary, size);
  }
  return (Tolerance){tolerance.relative, tolerance.relative * root_mean_square(ordinary)};
}

static double part_distance(double got, double want) {
  if (got == want || (isnan(got) && isnan(want))) return 0;
  return isfinite(got) && isfinite(want) ? got - want : INFINITY;
}

typedef struct {
  double distance, allowed;
} Gap;

static Gap gap_at(Tensor got, Tensor want, int64_t index, Tolerance tolerance) {
  if (!dtype_is_inexact(want.dtype)) {
    __int128 difference = scalar_to_integer(got.dtype, tensor_element(got, index)) -
                          scalar_to_integer(want.dtype, tensor_element(want, index));
    return (Gap){fabs((double)difference), 0};
  }
  Number a = number_at(got, index), b = number_at(want, index);
  return (Gap){magnitude((Number){part_distance(a.re, b.re), part_distance(a.im, b.im)}),
               tolerance.absolute +
                   tolerance.relative * magnitude((Number){finite_part(b.re), finite_part(b.im)})};
}

static const char *position_text(Context *cx, Shape shape, int64_t index) {
  int64_t position[MAX_RANK];
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    position[axis] = index % shape.dims[axis];
    index /= shape.dims[axis];
  }
  return shape_text(cx, (Shape){shape.rank, position});
}

const char *tensor_difference(Context *cx, Tensor got, Tensor want, Tolerance tolerance) {
  if (got.dtype != want.dtype || !shape_equal(got.shape, want.shape))
    return format_string(cx, "it is %s, expected %s", type_text(cx, got.dtype, got.shape),
                         type_text(cx, want.dtype, want.shape));
  if (!tensor_bytes(got) || !memcmp(got.data, want.data, tensor_bytes(got))) return NULL;
  tolerance = with_defaults(tolerance, want);

  int64_t count = shape_size(got.shape), wrong = 0, worst = 0;
  Gap widest = {0};
  for (int64_t i = 0; i < count; i++) {
    Gap gap = gap_at(got, want, i, tolerance);
    if (gap.distance <= gap.allowed && isfinite(gap.distance)) continue;
    if (!wrong++ || gap.distance - gap.allowed > widest.distance - widest.allowed) {
      widest = gap;
      worst = i;
    }
  }
  if (!wrong) return NULL;
  return format_string(
      cx, "%lld of %lld elements differ; the worst, at %s, is %s, expected %s (off by %.3g, allowed %.3g)",
      (long long)wrong, (long long)count, position_text(cx, got.shape, worst),
      scalar_digits(got.dtype, tensor_element(got, worst)).text,
      scalar_digits(want.dtype, tensor_element(want, worst)).text, widest.distance, widest.allowed);
}

Rounding rounding_between(Tensor a, Tensor b) {
  if (!dtype_is_inexact(b.dtype)) return (Rounding){0};
  double limit = stand_in_limit(b);
  Sizes differences = {0};
  for (int64_t i = 0, count = shape_size(b.shape); i < count; i++) {
    double distance = gap_at(a, b, i, (Tolerance){0}).distance;
    if (magnitude(number_at(b, i)) < limit && isfinite(distance)) sizes_add(&differences, distance);
  }
  return (Rounding){root_mean_square(differences), differences.largest};
}

bool may_be_rounding(Tensor got, Tensor want) {
  if (got.dtype != want.dtype || !shape_equal(got.shape, want.shape) || !dtype_is_inexact(want.dtype))
    return false;
  for (int64_t i = 0, count = shape_size(want.shape); i < count; i++)
    if (!isfinite(gap_at(got, want, i, (Tolerance){0}).distance)) return false;
  return true;
}

bool is_within_rounding(Tensor got, Tensor want, Rounding rounding) {
  Tolerance tolerance = with_defaults((Tolerance){-1, -1}, want);
  double limit = stand_in_limit(want);
  Sizes excess = {0};
  for (int64_t i = 0, count = shape_size(want.shape); i < count; i++) {
    Gap gap = gap_at(got, want, i, tolerance);
    if (gap.distance > gap.allowed || magnitude(number_at(want, i)) < limit)
      sizes_add(&excess, fmax(0, gap.distance - gap.allowed));
  }
  // A few elements are a poor sample of the rounding.
  double factor = ROUNDINGS_ALLOWED * (1 + 2 / (double)max64(excess.count, 1));
  return root_mean_square(excess) <= factor * rounding.typical && excess.largest <= factor * rounding.largest;
}

void findings_add(Context *cx, Findings *findings, Loc at, const char *format, ...) {
  Error finding = {.status = STATUS_MISMATCH, .at = at};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(finding.message, sizeof finding.message, format, arguments);
  va_end(arguments);
  PUSH(cx, findings, finding);
}
