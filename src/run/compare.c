#include "run/compare.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/suggest.h"
#include "base/text.h"
#include "io/convert.h"
#include "io/digits.h"

#define MOST_MISSING_NAMED 10

typedef struct {
  double re, im;
} Number;

static Number number_at(Tensor t, int64_t index) {
  Scalar value = tensor_element(t, index);
  return t.dtype == DT_COMPLEX64 ? (Number){value.c64.re, value.c64.im}
                                 : (Number){scalar_to_double(t.dtype, value), 0};
}

static double magnitude(Number z) { return z.im == 0 ? fabs(z.re) : hypot(z.re, z.im); }
static bool is_finite(Number z) { return isfinite(z.re) && isfinite(z.im); }
static double finite_part(double x) { return isfinite(x) ? x : 0; }

static double default_relative(DType dtype) {
  return dtype == DT_FLOAT64 ? 1e-10 : dtype == DT_FLOAT16 ? 4e-3 : dtype == DT_BFLOAT16 ? 3e-2 : 1e-4;
}

static double root_mean_square(Tensor t) {
  long double sum = 0; // wide enough for the square of any float64
  int64_t finite = 0;
  for (int64_t i = 0, count = shape_size(t.shape); i < count; i++) {
    Number z = number_at(t, i);
    if (!is_finite(z)) continue;
    sum += (long double)z.re * z.re + (long double)z.im * z.im;
    finite++;
  }
  return finite ? (double)sqrtl(sum / (long double)finite) : 0;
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
  if (tolerance.relative < 0) tolerance.relative = default_relative(want.dtype);
  if (tolerance.absolute < 0) tolerance.absolute = tolerance.relative * root_mean_square(want);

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

void findings_add(Context *cx, Findings *findings, Loc at, const char *format, ...) {
  Error finding = {.status = STATUS_MISMATCH, .at = at};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(finding.message, sizeof finding.message, format, arguments);
  va_end(arguments);
  PUSH(cx, findings, finding);
}

static void add_missing(const Graph *graph, const char *name, const char *path, Findings *findings) {
  Suggestion near = {.wrong = name};
  FOR_EACH (output, &graph->outputs) suggestion_offer(&near, output->name);
  findings_add(graph->cx, findings, NOWHERE, "'%s' expects an output '%s', which the graph lacks%s", path,
               name, suggestion_text(graph->cx, &near));
}

size_t compare_outputs(const Graph *graph, const TensorList *outputs, const Given *expected,
                       Tolerance tolerance, Findings *findings) {
  Context *cx = graph->cx;
  bool is_nameless = expected->file.is_single && !expected->name;
  if (is_nameless && outputs->count != 1)
    fail(cx, NOWHERE, "a .npy file names no output: write --expect NAME=%s", expected->path);
  Map by_name = {0}, declared = {0};
  FOR_EACH (output, &graph->outputs) map_put_name(cx, &declared, output->name, output->node);
  FOR_EACH (output, outputs) map_put_name(cx, &by_name, output->name, output);

  size_t compared = 0, missing = 0, earlier_findings = findings->count;
  FOR_EACH (want, &expected->file.tensors) {
    const NamedTensor *got = is_nameless ? outputs->items : map_get_name(&by_name, want->name);
    if (!got && !map_get_name(&declared, want->name) && missing++ < MOST_MISSING_NAMED)
      add_missing(graph, want->name, expected->path, findings);
    if (!got) continue;
    tensor_check_readable(cx, want, expected->path);
    compared++;
    const char *difference = tensor_difference(cx, got->tensor, want->tensor, tolerance);
    if (difference)
      findings_add(cx, findings, NOWHERE, "output '%s' does not match '%s': %s", got->name, expected->path,
                   difference);
  }
  if (missing > MOST_MISSING_NAMED)
    findings_add(cx, findings, NOWHERE, "'%s' expects %zu more outputs that the graph lacks", expected->path,
                 missing - MOST_MISSING_NAMED);
  if (!compared && findings->count == earlier_findings)
    fail(cx, path_loc(cx, expected->path), "it holds none of the outputs that were computed");
  return compared;
}
