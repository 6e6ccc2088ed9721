// Sums, products, minima and maxima, with bounds that hold in any order of combining.
#include <float.h>

#include "reference/rules.h"

// Long sums are pairwise or blocked, so no term goes through more roundings than this.
#define LONGEST_CHAIN 128

static double rounding_unit(DType dtype) { return unit_in_last_place(dtype_widened(dtype), 1) / 2; }

double summation_error(DType dtype, int64_t count) {
  return (fmin((double)count, LONGEST_CHAIN) + 2) * rounding_unit(dtype) * (dtype == DT_COMPLEX64 ? 2 : 1);
}

Fold fold_begin(Reducer reducer, DType dtype) {
  bool is_product = reducer == REDUCER_PRODUCT;
  Fold fold = {reducer, dtype, .exact = reducer_identity(reducer, dtype), .smallest = 1, .grain = INFINITY};
  fold.number = reducer == REDUCER_LOGADDEXP ? -INFINITY : is_product;
  fold.magnitude = is_product;
  fold.low = fold.high = reducer == REDUCER_MIN ? INFINITY : -INFINITY;
  return fold;
}

static double lowest_bit(double x) {
  int exponent;
  int64_t digits = (int64_t)ldexp(frexp(fabs(x), &exponent), DBL_MANT_DIG);
  return ldexp((double)(digits & -digits), exponent - DBL_MANT_DIG);
}

void fold_add(Fold *sum, double _Complex term, double slack) {
  double size = fabs(creal(term)) + fabs(cimag(term));
  sum->count++;
  sum->number += term;
  sum->slack += slack;
  sum->has_minus_zero |= size == 0 && signbit(creal(term));
  if (!isfinite(size) || size == 0) return;
  sum->magnitude += size;
  if (sum->grain > rounding_unit(sum->dtype) * sum->magnitude)
    sum->grain = fmin(sum->grain, lowest_bit(size));
}

// Here `slack` is relative.
static void multiply(Fold *fold, double _Complex factor, double slack) {
  double size = cabs(factor);
  fold->number *= factor;
  if (size > 1) fold->magnitude *= size + slack;
  if (size < 1 && size > 0) fold->smallest *= size;
  if (!isfinite(size) || slack > size / 2)
    fold->slack = INFINITY;
  else if (slack > 0)
    fold->slack += slack / size;
}

static void add_exponential(Fold *fold, double x, double slack) {
  double total =
      scalar_apply(PRIM_LOGADDEXP, DT_FLOAT64, (Scalar[]){{.f64 = (double)creall(fold->number)}, {.f64 = x}})
          .f64;
  fold->number = total;
  fold->slack = fold->dtype == DT_COMPLEX64 ? INFINITY : fmaxl(fold->slack, slack);
  if (isfinite(total)) fold->magnitude = fmaxl(fold->magnitude, fabs(total) + 1);
}

static void choose(Fold *fold, Element element) {
  double x = creal(element_number(fold->dtype, element));
  double (*pick)(double, double) = fold->reducer == REDUCER_MIN ? fmin : fmax;
  // Which of two zeros wins depends on the order.
  if (x == 0 && fold->low == 0 && element.value.u64 != fold->exact.u64) element.slack += DBL_TRUE_MIN;
  fold->low = pick(fold->low, x - element.slack);
  fold->high = pick(fold->high, x + element.slack);
  if (fold->dtype == DT_COMPLEX64 && (element.slack > 0 || isnan(cabs(element_number(fold->dtype, element)))))
    fold->slack = INFINITY;
}

void fold_step(Fold *fold, Element element) {
  if (is_unknown(element)) {
    fold->slack = INFINITY;
    return;
  }
  if (dtype_is_inexact(fold->dtype)) {
    double _Complex number = element_number(fold->dtype, element);
    if (fold->reducer == REDUCER_SUM) return fold_add(fold, number, element.slack);
    fold->count++;
    if (fold->reducer == REDUCER_PRODUCT) return multiply(fold, number, element.slack);
    if (fold->reducer == REDUCER_LOGADDEXP) return add_exponential(fold, creal(number), element.slack);
    choose(fold, element);
  }
  fold->exact =
      scalar_apply(reducer_info[fold->reducer].combine, fold->dtype, (Scalar[]){fold->exact, element.value});
}

static double sum_error(const Fold *sum) {
  bool is_exact = sum->dtype != DT_COMPLEX64 && sum->dtype != DT_FLOAT64 && sum->slack == 0 &&
                  sum->magnitude * rounding_unit(sum->dtype) < sum->grain;
  bool may_have_either_sign = sum->number == 0 && (sum->magnitude > 0 || sum->has_minus_zero);
  if (is_exact) return may_have_either_sign ? DBL_TRUE_MIN : 0;
  double underflow = (double)sum->count * unit_in_last_place(dtype_widened(sum->dtype), 0);
  double relative = summation_error(sum->dtype, sum->count);
  if (sum->is_in_order) relative *= ceil((double)sum->count / LONGEST_CHAIN);
  return (double)(sum->slack + relative * (sum->magnitude + sum->slack)) + underflow;
}

static double product_error(const Fold *product) {
  if (product->smallest * rounding_unit(product->dtype) <
      unit_in_last_place(dtype_widened(product->dtype), 0))
    return INFINITY;
  double roundings = (double)product->count * (product->dtype == DT_COMPLEX64 ? 4 : 1);
  return (double)(cabsl(product->number) *
                  expm1l(product->slack + roundings * rounding_unit(product->dtype))) +
         DBL_TRUE_MIN;
}

Element fold_result(const Fold *fold, DType dtype) {
  if (isinf(fold->slack)) return UNKNOWN;
  if (!dtype_is_inexact(dtype)) return (Element){fold->exact, 0};
  if (fold->magnitude > largest_finite(dtype_widened(dtype)) / 2) return UNKNOWN;
  double _Complex number = (double _Complex)fold->number;
  switch (fold->reducer) {
  case REDUCER_SUM: return round_element(dtype, number, sum_error(fold));
  case REDUCER_PRODUCT: return round_element(dtype, number, product_error(fold));
  case REDUCER_LOGADDEXP:
    return round_element(dtype, number,
                         (double)(fold->slack + 4 * summation_error(dtype, fold->count) * fold->magnitude));
  default: {
    double x = scalar_to_double(dtype, fold->exact);
    return (Element){fold->exact, isfinite(x) ? fmax(fabs(fold->high - x), fabs(x - fold->low)) : 0};
  }
  }
}
