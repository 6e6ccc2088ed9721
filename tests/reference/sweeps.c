// Primitives whose results each depend on a whole row.
#include <float.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "reference/rules.h"

typedef struct {
  DType dtype;
  int64_t count;
  Element *elements;
} Row;

static Row new_row(Context *cx, Expected array, Axes axes) {
  int64_t count = shape_size_of(array.shape, axes);
  return (Row){array.dtype, count, NEW_ARRAY(cx, Element, count)};
}

static void read_row(Row row, Expected array, Position from, Axes axes) {
  FOR_POSITIONS (from, array.shape, axes) *row.elements++ = *element_at(array, &from);
}

static double real_at(Row row, int64_t i) { return creal(element_number(row.dtype, row.elements[i])); }

static double largest_slack(Row row) {
  double slack = 0;
  for (int64_t i = 0; i < row.count; i++) slack = fmax(slack, row.elements[i].slack);
  return slack;
}

static bool is_nan_at(Row row, int64_t i) {
  double _Complex number = element_number(row.dtype, row.elements[i]);
  return isnan(creal(number)) || isnan(cimag(number));
}

static bool holds(Prim comparison, Row row, int64_t i, int64_t j) {
  return scalar_apply(comparison, row.dtype, (Scalar[]){row.elements[i].value, row.elements[j].value}).b8;
}

static Element fold_row(Reducer reducer, Row row, DType dtype) {
  Fold fold = fold_begin(reducer, row.dtype);
  for (int64_t i = 0; i < row.count; i++) fold_step(&fold, row.elements[i]);
  return fold_result(&fold, dtype);
}

static Element position_of_best(Prim is_better, Row row) {
  int64_t best = 0;
  for (int64_t i = 1; i < row.count && !is_nan_at(row, best); i++)
    if (is_nan_at(row, i) || holds(is_better, row, i, best)) best = i;
  for (int64_t i = 0; i < row.count; i++) {
    double slack = row.elements[i].slack + row.elements[best].slack;
    if (isinf(slack) || (i != best && slack > 0 && fabs(real_at(row, i) - real_at(row, best)) <= slack))
      return UNKNOWN;
  }
  return (Element){scalar_from_int(DT_UINT32, best), 0};
}

static Element moment(int field, Row row, DType dtype) {
  if (field == 0) return round_element(dtype, (double)row.count, 0);
  long double sum = 0, squares = 0, deviations = 0, slacks = 0, count = row.count;
  for (int64_t i = 0; i < row.count; i++) {
    sum += real_at(row, i);
    squares += (long double)real_at(row, i) * real_at(row, i);
    slacks += (long double)row.elements[i].slack * row.elements[i].slack;
  }
  if (!row.count || !(squares + slacks < largest_finite(dtype) / 4)) return UNKNOWN;
  for (int64_t i = 0; i < row.count; i++) deviations += powl(real_at(row, i) - sum / count, 2);
  // The length of the vector by which slack and rounding may move the row.
  long double moved = sqrtl(slacks) + 2 * summation_error(dtype, row.count) * sqrtl(squares);
  double underflow = (double)count * unit_in_last_place(dtype, 0);
  if (field == 1)
    return round_element(dtype, (double)(sum / count), (double)(moved / sqrtl(count)) + underflow);
  return round_element(dtype, (double)deviations,
                       (double)(moved * (2 * sqrtl(deviations) + moved)) + underflow);
}

static Element sum_of_exponentials(Row row, DType dtype) {
  Element top = fold_row(REDUCER_MAX, row, row.dtype);
  double maximum = scalar_to_double(row.dtype, top.value);
  if (is_unknown(top) || !isfinite(maximum)) return UNKNOWN;
  Fold sum = fold_begin(REDUCER_SUM, dtype);
  for (int64_t i = 0; i < row.count; i++) {
    double gap = real_at(row, i) - maximum;
    if (isinf(gap)) continue;
    double slack =
        row.elements[i].slack + top.slack + (8 - gap) * 2 * unit_in_last_place(dtype_widened(dtype), 1);
    fold_add(&sum, exp(gap), exp(fmin(gap + slack, 1)) - exp(gap) + (slack > 1));
  }
  return fold_result(&sum, dtype);
}

static Element reduce_row(const ReduceAttrs *attrs, Row row, DType dtype) {
  switch (attrs->reducer) {
  case REDUCER_ARGMIN:
    return attrs->field ? position_of_best(PRIM_LESS, row) : fold_row(REDUCER_MIN, row, dtype);
  case REDUCER_ARGMAX:
    return attrs->field ? position_of_best(PRIM_GREATER, row) : fold_row(REDUCER_MAX, row, dtype);
  case REDUCER_MOMENTS: return moment(attrs->field, row, dtype);
  case REDUCER_EXP_SUM:
    return attrs->field ? sum_of_exponentials(row, dtype) : fold_row(REDUCER_MAX, row, dtype);
  default: return fold_row(attrs->reducer, row, dtype);
  }
}

void rule_reduce(const Work *work) {
  const ReduceAttrs *attrs = work->node->attrs;
  Row row = new_row(work->cx, work->operands[0], attrs->axes);
  Position at = {0};
  FOR_POSITIONS (at, work->result.shape, EVERY_AXIS) {
    read_row(row, work->operands[0], at, attrs->axes);
    *element_at(work->result, &at) = reduce_row(attrs, row, work->result.dtype);
  }
}

void rule_scan(const Work *work) {
  const ScanAttrs *attrs = work->node->attrs;
  Expected x = work->operands[0];
  int64_t length = x.shape.dims[attrs->axis];
  Position row = {0};
  FOR_POSITIONS (row, x.shape, ~axis_bit(attrs->axis)) {
    Fold fold = fold_begin(attrs->reducer, x.dtype);
    Position at = row;
    for (int64_t i = 0; i < length; i++) {
      at.at[attrs->axis] = attrs->reverse ? length - 1 - i : i;
      fold_step(&fold, *element_at(x, &at));
      *element_at(work->result, &at) = fold_result(&fold, x.dtype);
    }
  }
}

static void add_product(Fold *sum, double factor, Element a, Element b, double rounding) {
  if (is_unknown(a) || is_unknown(b)) return fold_step(sum, UNKNOWN);
  double _Complex x = element_number(sum->dtype, a), y = element_number(sum->dtype, b);
  bool is_complex = sum->dtype == DT_COMPLEX64;
  double size_x = is_complex ? cabs(x) : fabs(creal(x)), size_y = is_complex ? cabs(y) : fabs(creal(y));
  double slack = size_x * b.slack + (size_y + b.slack) * a.slack + rounding * size_x * size_y;
  if (a.slack + b.slack > 0) slack += DBL_MIN; // a zero may have either sign
  if (!isfinite(size_x * size_y)) slack = is_complex || a.slack >= size_x || b.slack >= size_y ? INFINITY : 0;
  fold_add(sum, is_complex ? factor * x * y : factor * creal(x) * creal(y), fabs(factor) * slack);
}

static bool is_fp8(const Node *node) {
  while (node_kind(node) == KIND_VIEW || node->prim == PRIM_ASTYPE) node = node->operands[0];
  return node->prim == PRIM_DEQUANTIZE && ATTRS(PackedForm, node)->format == PACKED_FP8;
}

// FP8 tensor cores cut each term to 14 bits of the largest number in its run of 128, partial sums included.
static double fp8_truncation(DType dtype, const Element *row, const Element *column, int64_t stride,
                             int64_t length) {
  enum { RUN = 128, BITS = 14 };
  double error = 0;
  for (int64_t first = 0; first < length; first += RUN) {
    int64_t count = min64(RUN, length - first);
    double sum = 0, largest = 0;
    for (int64_t i = first; i < first + count; i++) {
      double term = creal(element_number(dtype, row[i])) * creal(element_number(dtype, column[i * stride]));
      largest = fmax(largest, fmax(fabs(term), fabs(sum += term)));
    }
    error += (double)count * ldexp(largest, 1 - BITS);
  }
  return error;
}

void rule_matmul(const Work *work) {
  const MatmulAttrs *attrs = work->node->attrs;
  Expected a = work->operands[0], b = work->operands[1], result = work->result;
  int64_t m = node_dim(work->node, -2), n = node_dim(work->node, -1), k = a.shape.dims[a.shape.rank - 1];
  Element one = {scalar_from_int(result.dtype, 1), 0};
  bool may_truncate = is_fp8(work->node->operands[0]) && is_fp8(work->node->operands[1]) &&
                      dtype_widens_to_float32(result.dtype);
  for (int64_t at = 0, size = node_size(work->node); at < size; at++) {
    int64_t row = at / n, column = at % n, batch = row / m;
    Fold sum = fold_begin(REDUCER_SUM, result.dtype);
    for (int64_t i = 0; i < k; i++)
      add_product(&sum, attrs->alpha, a.elements[row * k + i], b.elements[(batch * k + i) * n + column],
                  work->product_rounding);
    if (may_truncate)
      sum.slack += fabs(attrs->alpha) *
                   fp8_truncation(a.dtype, a.elements + row * k, b.elements + batch * k * n + column, n, k);
    if (work->node->operand_count == 3)
      add_product(&sum, attrs->beta, work->operands[2].elements[at], one, 0);
    result.elements[at] = fold_result(&sum, result.dtype);
  }
}

static int compare_places(const void *left, const void *right, void *argument) {
  Row row = *(Row *)argument;
  int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
  if (is_nan_at(row, i) != is_nan_at(row, j)) return is_nan_at(row, i) ? 1 : -1;
  if (!is_nan_at(row, i) && !holds(PRIM_EQUAL, row, i, j)) return holds(PRIM_LESS, row, i, j) ? -1 : 1;
  return (i > j) - (i < j);
}

static void sort_row(Row row, int64_t *order, bool gives_places, Element *sorted) {
  for (int64_t i = 0; i < row.count; i++) order[i] = i;
  qsort_r(order, (size_t)row.count, sizeof *order, compare_places, &row);
  double slack = largest_slack(row);
  for (int64_t i = 0; i < row.count; i++) {
    double x = real_at(row, order[i]);
    bool may_swap = slack > 0 && ((i > 0 && x - real_at(row, order[i - 1]) <= 2 * slack) ||
                                  (i + 1 < row.count && real_at(row, order[i + 1]) - x <= 2 * slack));
    if (isinf(slack) || (may_swap && (gives_places || row.dtype == DT_COMPLEX64)))
      sorted[i] = UNKNOWN;
    else if (gives_places)
      sorted[i] = (Element){scalar_from_int(DT_UINT32, order[i]), 0};
    else
      sorted[i] = (Element){row.elements[order[i]].value, isfinite(x) ? slack : 0};
  }
}

void rule_sort(const Work *work) {
  Expected x = work->operands[0];
  int64_t length = node_dim(work->node, -1), *order = NEW_ARRAY(work->cx, int64_t, length);
  for (int64_t first = 0; first < node_size(work->node); first += length)
    sort_row((Row){x.dtype, length, x.elements + first}, order, work->node->prim == PRIM_ARGSORT,
             work->result.elements + first);
}

// Term `j` of a transform of length `n`, of whose terms `row` may hold only the first half.
static double _Complex spectrum_at(Row row, int64_t j, int64_t n) {
  return j < row.count ? element_number(row.dtype, row.elements[j])
                       : conj(element_number(row.dtype, row.elements[n - j]));
}

void rule_fft(const Work *work) {
  const FftAttrs *attrs = work->node->attrs;
  Expected x = work->operands[0], result = work->result;
  int64_t given = x.shape.dims[x.shape.rank - 1], wanted = node_dim(work->node, -1),
          n = attrs->inverse ? wanted : given;
  double _Complex *turns = NEW_ARRAY(work->cx, double _Complex, n);
  for (int64_t j = 0; j < n; j++)
    turns[j] = cexp(I * ((attrs->inverse ? 2 : -2) * M_PI * (double)j / (double)n));
  for (int64_t r = 0; r * wanted < node_size(work->node); r++) {
    Row row = {x.dtype, given, x.elements + r * given};
    double squares = 0;
    for (int64_t j = 0; j < n; j++) squares += pow(cabs(spectrum_at(row, j, n)), 2);
    for (int64_t k = 0; k < wanted; k++) {
      double _Complex sum = 0;
      for (int64_t j = 0; j < n; j++) sum += spectrum_at(row, j, n) * turns[j * k % n];
      double error = (double)n * largest_slack(row) +
                     4 * (log2((double)n) + 2) * FLT_EPSILON * (sqrt(squares) + cabs(sum));
      result.elements[r * wanted + k] = round_element(result.dtype, sum, error + FLT_MIN);
    }
  }
}
