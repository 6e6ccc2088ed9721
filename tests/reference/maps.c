// Elementwise primitives. The slack of a result comes from trying the ends of each operand's interval.
#include <float.h>

#include "graph/build.h"
#include "reference/rules.h"

#define MAX_ARITY 3

static bool is_comparison(Prim prim) { return prim >= PRIM_EQUAL && prim <= PRIM_GREATER_EQUAL; }
static bool is_choice(Prim prim) { return prim == PRIM_MAXIMUM || prim == PRIM_MINIMUM; }

// In units in the last place. 0 means correctly rounded.
static double own_error(Prim prim, DType dtype) {
  bool is_complex = dtype == DT_COMPLEX64;
  switch (prim) {
  case PRIM_NEGATIVE:
  case PRIM_CEIL:
  case PRIM_FLOOR:
  case PRIM_ROUND:
  case PRIM_CONJUGATE:
  case PRIM_ADD:
  case PRIM_SUBTRACT:
  case PRIM_MAXIMUM:
  case PRIM_MINIMUM: return 0;
  case PRIM_ABS:
  case PRIM_SIGN:
  case PRIM_SQRT:
  case PRIM_MULTIPLY:
  case PRIM_SQUARE:
  case PRIM_REMAINDER: return is_complex ? 8 : 0;
  case PRIM_DIVIDE: return is_complex ? 8 : 1; // it may go through a reciprocal
  default: return is_complex ? 64 : dtype == DT_FLOAT64 ? 8 : 4;
  }
}

static double apply_precisely(Prim prim, const double *x) {
  Scalar operands[MAX_ARITY] = {{.f64 = x[0]}, {.f64 = x[1]}, {.f64 = x[2]}};
  return scalar_apply(prim, DT_FLOAT64, operands).f64;
}

static bool may_be_zero(double x, double slack) { return slack > 0 && fabs(x) <= slack; }

static bool quotient_may_change(const double *x, const double *slack) {
  double spread = (slack[0] + fabs(x[0] / x[1]) * slack[1]) / (fabs(x[1]) - slack[1]);
  return floor(x[0] / x[1] - 2 * spread) != floor(x[0] / x[1] + 2 * spread) ||
         spread < 1e-15 * fabs(x[0] / x[1]);
}

// Whether a pole, a jump or a whole period may hide between the ends of the intervals.
static bool hides_surprise(Prim prim, const double *x, const double *slack) {
  switch (prim) {
  case PRIM_SIN:
  case PRIM_COS:
  case PRIM_ARCSIN:
  case PRIM_ARCCOS:
  case PRIM_ARCTANH:
  case PRIM_ERFINV: return slack[0] > 0.5;
  case PRIM_TAN: return slack[0] > 0.5 || tan(x[0] - slack[0]) > tan(x[0] + slack[0]);
  case PRIM_ARCTAN2: return may_be_zero(x[0], slack[0]) && x[1] <= slack[1];
  case PRIM_DIVIDE:
  case PRIM_FLOOR_DIVIDE: return may_be_zero(x[1], slack[1]);
  case PRIM_REMAINDER: return may_be_zero(x[1], slack[1]) || quotient_may_change(x, slack);
  case PRIM_POWER: return may_be_zero(x[0], slack[0]) || (x[0] < 0 && slack[1] > 0);
  default: return false;
  }
}

// How far the result moves over the operands' intervals.
static double real_spread(Prim prim, const double *x, const double *slack, double centre) {
  if (slack[0] == 0 && slack[1] == 0) return 0;
  if (hides_surprise(prim, x, slack)) return INFINITY;
  double spread = 0;
  for (int corner = 0; corner < 4; corner++) {
    double moved[MAX_ARITY] = {x[0], x[1]};
    for (int i = 0; i < 2; i++)
      if (slack[i] > 0) moved[i] += corner >> i & 1 ? slack[i] : -slack[i];
    double result = apply_precisely(prim, moved);
    if (result == centre || (isnan(result) && isnan(centre))) continue;
    if (!isfinite(result) || !isfinite(centre)) return INFINITY;
    spread = fmax(spread, fabs(result - centre));
  }
  return spread + DBL_TRUE_MIN; // a zero may have either sign
}

// Inside an FMA a product is neither rounded nor overflows.
static bool product_is_exact(DType dtype, double a, double b) {
  return !isfinite(a) || !isfinite(b) ||
         fma(a, b, -scalar_to_double(dtype, scalar_from_double(dtype, a * b))) == 0;
}

static Element map_real(Prim prim, DType dtype, const Element *operands) {
  double x[MAX_ARITY] = {0}, slack[MAX_ARITY] = {0};
  for (int i = 0; i < prim_info[prim].arity; i++) {
    x[i] = scalar_to_double(dtype, operands[i].value);
    slack[i] = operands[i].slack;
  }
  double exact = apply_precisely(prim, x), error = real_spread(prim, x, slack, exact);
  if ((prim == PRIM_MULTIPLY || prim == PRIM_SQUARE) &&
      !product_is_exact(dtype, x[0], x[prim == PRIM_MULTIPLY]))
    error += isfinite(exact) ? DBL_TRUE_MIN : INFINITY;
  double scale = fabs(exact);
  if (prim == PRIM_LOGADDEXP) scale += fabs(fmax(x[0], x[1])); // its two terms may cancel
  if (isfinite(scale) && scale > 0)
    error += own_error(prim, dtype) * unit_in_last_place(dtype_widened(dtype), scale);
  return round_element(dtype, exact, error);
}

static double _Complex apply_complex(Prim prim, const Element *operands) {
  Scalar values[MAX_ARITY] = {operands[0].value, operands[1].value};
  return element_number(DT_COMPLEX64, (Element){scalar_apply(prim, DT_COMPLEX64, values), 0});
}

static double complex_spread(Prim prim, const Element *operands, double _Complex centre) {
  double total = 0;
  for (int i = 0; i < prim_info[prim].arity; i++) {
    double slack = operands[i].slack, spread = 0;
    if (slack == 0) continue;
    bool is_linear = prim == PRIM_ADD || prim == PRIM_SUBTRACT;
    if (is_choice(prim) || (!is_linear && slack > cabs(element_number(DT_COMPLEX64, operands[i])) / 8))
      return INFINITY;
    for (int side = 0; side < 4; side++) {
      Element moved[MAX_ARITY] = {operands[0], operands[1]};
      *(side & 1 ? &moved[i].value.c64.re : &moved[i].value.c64.im) += (float)(side & 2 ? slack : -slack);
      double distance = cabs(apply_complex(prim, moved) - centre);
      spread = isnan(distance) ? INFINITY : fmax(spread, distance);
    }
    total += 1.5 * spread + DBL_TRUE_MIN;
  }
  return total;
}

static Element map_complex(Prim prim, const Element *operands) {
  double _Complex centre = apply_complex(prim, operands);
  double error = complex_spread(prim, operands, centre), ulps = own_error(prim, DT_COMPLEX64);
  if (error == 0 && ulps == 0) return (Element){{.c64 = {(float)creal(centre), (float)cimag(centre)}}, 0};
  if (!isfinite(cabs(centre))) return UNKNOWN;
  return round_element(DT_COMPLEX64, centre, error + ulps * unit_in_last_place(DT_FLOAT32, cabs(centre)));
}

static Element convert(DType from, DType to, Element x) {
  Element result = {scalar_convert(from, to, x.value), 0};
  if (x.slack == 0) return result;
  double _Complex number = element_number(from, x);
  if (dtype_is_inexact(to)) return round_element(to, number, x.slack);
  if (to == DT_BOOL) return cabs(number) <= x.slack ? UNKNOWN : result;
  Scalar low = scalar_convert(DT_FLOAT64, to, (Scalar){.f64 = creal(number) - x.slack});
  Scalar high = scalar_convert(DT_FLOAT64, to, (Scalar){.f64 = creal(number) + x.slack});
  return low.u64 == high.u64 ? result : UNKNOWN;
}

static Element check_index(Context *cx, const Node *node, Element x) {
  const CheckIndexAttrs *attrs = node->attrs;
  DType from = node->operands[0]->dtype;
  __int128 index = scalar_convert(from, DT_INT64, x.value).i64;
  if (from == DT_UINT64) index = x.value.u64;
  if (index < 0 && attrs->wraps) index += attrs->extent;
  if (index < 0 || index >= attrs->extent) fail(cx, node->at, "%s: an index is out of range", attrs->op);
  return (Element){scalar_from_int(node->dtype, (int64_t)index), 0};
}

Element map_element(Context *cx, const Node *node, const Element *operands) {
  Prim prim = node->prim;
  DType dtype = node->operands[0]->dtype;
  if (prim == PRIM_SELECT) return is_unknown(operands[0]) ? UNKNOWN : operands[operands[0].value.b8 ? 1 : 2];
  double slack = 0;
  Scalar values[MAX_ARITY] = {0};
  for (int i = 0; i < node->operand_count; i++) {
    slack += operands[i].slack;
    values[i] = operands[i].value;
  }
  if (isinf(slack)) return UNKNOWN;
  if (prim == PRIM_ASTYPE) {
    Element cast = convert(dtype, node->dtype, operands[0]);
    double value = scalar_to_double(node->dtype, cast.value);
    if (!is_explicit_cast(node)) cast.slack += isfinite(value) ? unit_in_last_place(node->dtype, value) : 0;
    return cast;
  }
  if (prim == PRIM_CHECK_INDEX) return check_index(cx, node, operands[0]);
  if (prim == PRIM_TO_FP8) // a NaN may have either sign
    return slack > 0 || isnan(values[0].f32) ? UNKNOWN : (Element){scalar_apply(prim, dtype, values), 0};
  if (prim == PRIM_BITCAST) // a NaN may have any payload
    return slack > 0 || isnan(cabs(element_number(dtype, operands[0]))) ? UNKNOWN : operands[0];
  if (is_comparison(prim)) {
    double gap = creal(element_number(dtype, operands[0])) - creal(element_number(dtype, operands[1]));
    return may_be_zero(gap, slack) ? UNKNOWN : (Element){scalar_apply(prim, dtype, values), 0};
  }
  if (!dtype_is_inexact(dtype) || node->dtype != dtype)
    return (Element){scalar_apply(prim, dtype, values), slack};
  return dtype == DT_COMPLEX64 ? map_complex(prim, operands) : map_real(prim, dtype, operands);
}
