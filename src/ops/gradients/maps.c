// Gradients of elementwise primitives.
#include <assert.h>
#include <math.h>

#include "graph/arithmetic.h"
#include "ops/gradients/rules.h"

// The cotangent times a derivative.
static Node *chain(const Pullback *p, Node *derivative) {
  return build_multiply(p->g, p->cotangent, conjugated(p->g, derivative));
}

void gradient_identity(const Pullback *p) { p->gradients[0] = p->cotangent; }

void gradient_negative(const Pullback *p) { p->gradients[0] = negated(p->g, p->cotangent); }

void gradient_abs(const Pullback *p) {
  Graph *g = p->g;
  Node *cotangent = p->node->dtype == DT_COMPLEX64 ? build_unary(g, PRIM_REAL, p->cotangent) : p->cotangent;
  p->gradients[0] = build_multiply(g, cotangent, build_unary(g, PRIM_SIGN, p->operands[0]));
}

// Only of complex numbers, whose direction turns smoothly. Zero stays put.
void gradient_sign(const Pullback *p) {
  Graph *g = p->g;
  Node *z = p->operands[0], *zero = is_zero(g, z);
  Node *along = build_unary(g, PRIM_REAL, chain(p, p->node));
  Node *across = build_subtract(g, p->cotangent, build_multiply(g, along, p->node));
  Node *size = build_unary(g, PRIM_REAL, build_unary(g, PRIM_ABS, replaced_where(g, zero, z, 1)));
  p->gradients[0] = replaced_where(g, zero, build_divide(g, across, size), 0);
}

// Beneath ABS, and the REAL or ASTYPE after it.
static Node *argument_of_magnitude(const Node *node, const Node *passed[2]) {
  if (!dtype_is_float(node->dtype)) return NULL;
  passed[0] = node;
  passed[1] = node->prim == PRIM_REAL || node->prim == PRIM_ASTYPE ? node->operands[0] : node;
  return passed[1]->prim == PRIM_ABS && dtype_is_inexact(passed[1]->dtype) ? passed[1]->operands[0] : NULL;
}

static bool is_constant(const Node *node, double *number) {
  Scalar value;
  if (node->dtype == DT_COMPLEX64 || !node_is_uniform(node, &value)) return false;
  *number = scalar_to_double(node->dtype, value);
  return true;
}

Node *squared_magnitude_of(const Node *node, const Node *magnitudes[MOST_MAGNITUDES]) {
  double exponent;
  if (node->prim == PRIM_SQUARE ||
      (node->prim == PRIM_POWER && is_constant(node->operands[1], &exponent) && exponent == 2))
    return argument_of_magnitude(node->operands[0], magnitudes);
  if (node->prim != PRIM_MULTIPLY) return NULL;
  Node *x = argument_of_magnitude(node->operands[0], magnitudes);
  return x && x == argument_of_magnitude(node->operands[1], magnitudes + 2) ? x : NULL;
}

void gradient_complex_parts(const Pullback *p) {
  Graph *g = p->g;
  if (p->node->prim == PRIM_CONJUGATE) {
    p->gradients[0] = conjugated(g, p->cotangent);
  } else if (p->node->prim == PRIM_IMAG) {
    p->gradients[0] = build_binary(g, PRIM_COMPLEX, build_number(g, DT_FLOAT32, 0), p->cotangent);
  } else {
    p->gradients[0] = build_unary(g, PRIM_REAL, p->cotangent);
    p->gradients[1] = build_unary(g, PRIM_IMAG, p->cotangent);
  }
}

// Factored, which keeps its accuracy near 1 and -1.
static Node *one_minus_square(Graph *g, Node *x) { return build_multiply(g, one_minus(g, x), plus(g, x, 1)); }

static Node *rsqrt_of(Graph *g, Node *x) { return build_unary(g, PRIM_RSQRT, x); }

// Of y = prim(x).
static Node *derivative_of(Graph *g, Prim prim, Node *x, Node *y) {
  switch (prim) {
  case PRIM_SQUARE: return times(g, x, 2);
  case PRIM_SQRT: return times(g, one_over(g, y), 0.5);
  case PRIM_RSQRT: return times(g, build_divide(g, y, x), -0.5);
  case PRIM_EXP: return y;
  case PRIM_EXPM1: return build_unary(g, PRIM_EXP, x);
  case PRIM_SIN: return build_unary(g, PRIM_COS, x);
  case PRIM_COS: return negated(g, build_unary(g, PRIM_SIN, x));
  case PRIM_TAN: return plus(g, squared(g, y), 1);
  case PRIM_ARCSIN: return rsqrt_of(g, one_minus_square(g, x));
  case PRIM_ARCCOS: return negated(g, rsqrt_of(g, one_minus_square(g, x)));
  case PRIM_SINH: return build_unary(g, PRIM_COSH, x);
  case PRIM_COSH: return build_unary(g, PRIM_SINH, x);
  case PRIM_ARCSINH: return rsqrt_of(g, plus(g, squared(g, x), 1));
  case PRIM_ARCCOSH: return build_multiply(g, rsqrt_of(g, plus(g, x, -1)), rsqrt_of(g, plus(g, x, 1)));
  case PRIM_ERF: return times(g, build_unary(g, PRIM_EXP, negated(g, squared(g, x))), M_2_SQRTPI);
  case PRIM_ERFINV: return times(g, build_unary(g, PRIM_EXP, squared(g, y)), 1 / M_2_SQRTPI);
  default: assert(prim == PRIM_SIGMOID); return build_multiply(g, y, one_minus(g, y));
  }
}

// As far as tanh has a slope. Beyond, an infinite cosh would make its second derivative NaN.
static Node *within_slope_of_tanh(Graph *g, Node *x) {
  if (x->dtype == DT_COMPLEX64) return x;
  double reach = x->dtype == DT_FLOAT64 ? 400 : 60;
  return build_with_number(g, PRIM_MINIMUM, build_with_number(g, PRIM_MAXIMUM, x, -reach), reach);
}

// For the functions whose gradient is a quotient; NULL for the others.
static Node *reciprocal_derivative_of(Graph *g, Prim prim, Node *x) {
  switch (prim) {
  case PRIM_LOG: return x;
  case PRIM_LOG2: return times(g, x, M_LN2);
  case PRIM_LOG10: return times(g, x, M_LN10);
  case PRIM_LOG1P: return plus(g, x, 1);
  case PRIM_ARCTAN: return plus(g, squared(g, x), 1);
  case PRIM_ARCTANH: return one_minus_square(g, x);
  case PRIM_TANH: return squared(g, build_unary(g, PRIM_COSH, within_slope_of_tanh(g, x)));
  default: return NULL;
  }
}

void gradient_function(const Pullback *p) {
  Graph *g = p->g;
  Prim prim = p->node->prim;
  Node *x = build_widened(g, p->operands[0]);
  Node *divisor = reciprocal_derivative_of(g, prim, x);
  if (divisor) {
    p->gradients[0] = build_divide(g, p->cotangent, conjugated(g, divisor));
  } else {
    Node *y = x == p->operands[0] ? p->node : build_unary(g, prim, x);
    p->gradients[0] = chain(p, derivative_of(g, prim, x, y));
  }
}

void gradient_add(const Pullback *p) { p->gradients[0] = p->gradients[1] = p->cotangent; }

void gradient_subtract(const Pullback *p) {
  p->gradients[0] = p->cotangent;
  if (p->wanted[1]) p->gradients[1] = negated(p->g, p->cotangent);
}

void gradient_multiply(const Pullback *p) {
  for (int i = 0; i < 2; i++)
    if (p->wanted[i]) p->gradients[i] = chain(p, p->operands[1 - i]);
}

void gradient_divide(const Pullback *p) {
  Graph *g = p->g;
  p->gradients[0] = build_divide(g, p->cotangent, conjugated(g, p->operands[1]));
  if (p->wanted[1]) p->gradients[1] = negated(g, build_multiply(g, p->gradients[0], conjugated(g, p->node)));
}

void gradient_remainder(const Pullback *p) {
  p->gradients[0] = p->cotangent;
  if (p->wanted[1])
    p->gradients[1] =
        negated(p->g, chain(p, build_binary(p->g, PRIM_FLOOR_DIVIDE, p->operands[0], p->operands[1])));
}

// exponent * base ** (exponent - 1), which is 0 and not NaN where both are 0.
static Node *slope_of_power(const Pullback *p, Node *base, Node *exponent) {
  Graph *g = p->g;
  double fixed;
  if (!is_constant(p->operands[1], &fixed) || fixed == 0)
    base =
        replaced_where(g, build_binary(g, PRIM_LOGICAL_AND, is_zero(g, base), is_zero(g, exponent)), base, 1);
  return build_multiply(g, exponent,
                        build_binary(g, PRIM_POWER, base, build_with_number(g, PRIM_SUBTRACT, exponent, 1)));
}

void gradient_power(const Pullback *p) {
  Graph *g = p->g;
  Node *base = build_widened(g, p->operands[0]), *exponent = build_widened(g, p->operands[1]);
  if (p->wanted[0]) p->gradients[0] = chain(p, slope_of_power(p, base, exponent));
  if (p->wanted[1]) {
    if (!dtype_is_inexact(base->dtype)) base = build_astype(g, base, DT_FLOAT32);
    Node *log_base = build_unary(g, PRIM_LOG, replaced_where(g, is_zero(g, p->node), base, 1));
    p->gradients[1] = chain(p, build_multiply(g, p->node, log_base));
  }
}

// MAXIMUM and MINIMUM: a tie goes to the second operand, and a NaN to neither.
void gradient_choice(const Pullback *p) {
  static const Prim larger[] = {PRIM_GREATER, PRIM_LESS_EQUAL}, smaller[] = {PRIM_LESS, PRIM_GREATER_EQUAL};
  const Prim *chosen = p->node->prim == PRIM_MAXIMUM ? larger : smaller;
  for (int i = 0; i < 2; i++)
    if (p->wanted[i])
      p->gradients[i] =
          kept_where(p->g, build_binary(p->g, chosen[i], p->operands[0], p->operands[1]), p->cotangent);
}

void gradient_logaddexp(const Pullback *p) {
  Graph *g = p->g;
  for (int i = 0; i < 2; i++) {
    if (!p->wanted[i]) continue;
    Node *lead = build_subtract(g, build_widened(g, p->operands[i]), p->operands[1 - i]);
    p->gradients[i] = chain(p, build_unary(g, PRIM_SIGMOID, lead));
  }
}

void gradient_arctan2(const Pullback *p) {
  Graph *g = p->g;
  Node *y = build_widened(g, p->operands[0]), *x = build_widened(g, p->operands[1]);
  Node *scaled = build_divide(g, p->cotangent, build_add(g, squared(g, y), squared(g, x)));
  p->gradients[0] = build_multiply(g, scaled, x);
  p->gradients[1] = negated(g, build_multiply(g, scaled, y));
}

void gradient_select(const Pullback *p) {
  if (p->wanted[1]) p->gradients[1] = kept_where(p->g, p->operands[0], p->cotangent);
  if (p->wanted[2]) p->gradients[2] = replaced_where(p->g, p->operands[0], p->cotangent, 0);
}

// Each form is x times a gate, so its derivative is gate + x * gate'.
void gradient_gelu(const Pullback *p) {
  Graph *g = p->g;
  GeluForm form = ATTRS(GeluAttrs, p->node)->form;
  Node *x = build_widened(g, p->operands[0]), *gate, *slope;
  if (form == GELU_EXACT) {
    gate = plus(g, times(g, build_unary(g, PRIM_ERF, times(g, x, M_SQRT1_2)), 0.5), 0.5);
    slope = times(g, build_unary(g, PRIM_EXP, times(g, squared(g, x), -0.5)), 1 / sqrt(2 * M_PI));
  } else {
    // The gate is sigmoid(linear * x + cubic * x^3).
    double linear = form == GELU_TANH ? sqrt(8 / M_PI) : 1.702, cubic = 0.044715 * linear;
    Node *ratio = build_number(g, x->dtype, linear), *inner_slope = ratio;
    if (form == GELU_TANH) {
      ratio = plus(g, times(g, squared(g, x), cubic), linear);
      inner_slope = plus(g, times(g, squared(g, x), 3 * cubic), linear);
    }
    gate = build_unary(g, PRIM_SIGMOID, build_multiply(g, x, ratio));
    slope = build_multiply(g, build_multiply(g, gate, one_minus(g, gate)), inner_slope);
  }
  // The terms are added in the given type, as in MLX, so for 16 bits the cheaper functions will do.
  DType dtype = p->operands[0]->dtype;
  p->gradients[0] = chain(
      p, build_add(g, build_narrowed(g, gate, dtype), build_narrowed(g, build_multiply(g, x, slope), dtype)));
}
