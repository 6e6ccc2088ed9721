// Arithmetic, comparisons, logic and casts.
#include "read/onnx/operator.h"

static Node *lower_unary(OpCall *c) { return build_unary(c->g, c->variant, required_input(c, 0)); }

static Node *lower_reciprocal(OpCall *c) { return one_over(c->g, float_input(c, 0, 0, MAX_RANK)); }

static Node *lower_is_nan(OpCall *c) { return build_is_nan(c->g, required_input(c, 0)); }

static Node *lower_is_inf(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 0, MAX_RANK), *found = build_full(g, DT_BOOL, x->shape, 0);
  if (attr_int(c, "detect_negative", 1)) found = build_with_number(g, PRIM_EQUAL, x, -INFINITY);
  if (attr_int(c, "detect_positive", 1))
    found = build_or(g, found, build_with_number(g, PRIM_EQUAL, x, INFINITY));
  return found;
}

// Of any number of inputs.
static Node *lower_combination(OpCall *c) {
  Nodes inputs = all_inputs(c);
  Node *result = inputs.items[0];
  for (size_t i = 1; i < inputs.count; i++) result = build_binary(c->g, c->variant, result, inputs.items[i]);
  return result;
}

static Node *lower_product(OpCall *c) { return recognise_composite(c, lower_combination(c)); }

static Node *lower_mean(OpCall *c) {
  return build_with_number(c->g, PRIM_DIVIDE, lower_combination(c), c->input_count);
}

// The result has the type of the base, whatever the exponent's.
static Node *lower_pow(OpCall *c) {
  Graph *g = c->g;
  Node *base = required_input(c, 0), *exponent = required_input(c, 1);
  DType dtype = base->dtype == exponent->dtype      ? base->dtype
                : dtype_is_float(base->dtype)       ? dtype_widened(base->dtype)
                : dtype_is_integer(exponent->dtype) ? DT_INT64
                                                    : DT_FLOAT64;
  Node *power = build_binary(g, PRIM_POWER, build_astype(g, base, dtype), build_astype(g, exponent, dtype));
  return build_astype(g, power, base->dtype);
}

// C's remainder has the sign of the dividend.
static Node *truncated_remainder(Graph *g, Node *a, Node *b) {
  if (dtype_is_integer(a->dtype)) {
    Node *rest = build_subtract(g, a, build_multiply(g, build_divide(g, a, b), b));
    return replaced_where(g, is_zero(g, b), rest, 0);
  }
  Node *size = build_binary(g, PRIM_REMAINDER, build_abs(g, a), build_abs(g, b));
  Node *sign = build_select(g, is_zero(g, a), a, sign_of(g, a));
  return build_multiply(g, size, sign);
}

static Node *lower_mod(OpCall *c) {
  Nodes pair = all_inputs(c);
  if (attr_int(c, "fmod", 0)) return truncated_remainder(c->g, pair.items[0], pair.items[1]);
  return build_binary(c->g, PRIM_REMAINDER, pair.items[0], pair.items[1]);
}

static Node *lower_bit_shift(OpCall *c) {
  c->variant = attr_choice(c, "direction", CHOICES("LEFT", "RIGHT")) ? PRIM_RIGHT_SHIFT : PRIM_LEFT_SHIFT;
  return lower_combination(c);
}

static Node *lower_where(OpCall *c) {
  Node *a = required_input(c, 1), *b = required_input(c, 2);
  expect_same_type(c, a, b);
  return build_select(c->g, required_input(c, 0), a, b);
}

static Node *bounded(OpCall *c, Node *x, Prim prim, int index, const char *attribute) {
  Node *bound = optional_input_as(c, index, SCALAR_SHAPE);
  if (has_attr(c, attribute)) bound = build_number(c->g, x->dtype, attr_real(c, attribute, 0));
  return bound ? build_binary(c->g, prim, x, build_astype(c->g, bound, x->dtype)) : x;
}

static Node *lower_clip(OpCall *c) {
  return bounded(c, bounded(c, required_input(c, 0), PRIM_MAXIMUM, 1, "min"), PRIM_MINIMUM, 2, "max");
}

static Node *lower_cast(OpCall *c) {
  return build_astype(c->g, required_input(c, 0), attr_dtype(c, "to", DT_COUNT));
}

static Node *lower_cast_like(OpCall *c) {
  if (c->inputs[1].narrow) graph_fail(c->g, "mlxrun lacks casts to %s", c->inputs[1].narrow->name);
  return build_astype(c->g, required_input(c, 0), required_input(c, 1)->dtype);
}

static Node *lower_bit_cast(OpCall *c) {
  Node *x = required_input(c, 0);
  DType dtype = attr_dtype(c, "to", DT_COUNT);
  if (dtype_size(dtype) != dtype_size(x->dtype))
    graph_fail(c->g, "%s and %s differ in size", dtype_name(x->dtype), dtype_name(dtype));
  bool has_bool = dtype == DT_BOOL || x->dtype == DT_BOOL;
  return has_bool ? build_astype(c->g, x, dtype) : build_view(c->g, x, dtype);
}

#define UNARY(key, PRIM) OPERATOR(key, 1, 1, "", lower_unary, .variant = PRIM_##PRIM)
#define BINARY(key, PRIM) OPERATOR(key, 2, 2, "", lower_combination, .variant = PRIM_##PRIM)

static const OperatorRule rows[] = {
    UNARY("Abs", ABS),
    UNARY("Acos", ARCCOS),
    UNARY("Acosh", ARCCOSH),
    UNARY("Asin", ARCSIN),
    UNARY("Asinh", ARCSINH),
    UNARY("Atan", ARCTAN),
    UNARY("Atanh", ARCTANH),
    UNARY("BitwiseNot", BITWISE_INVERT),
    UNARY("Ceil", CEIL),
    UNARY("Cos", COS),
    UNARY("Cosh", COSH),
    UNARY("Erf", ERF),
    UNARY("Exp", EXP),
    UNARY("Expm1", EXPM1),
    UNARY("Floor", FLOOR),
    UNARY("Log", LOG),
    UNARY("Log1p", LOG1P),
    UNARY("Neg", NEGATIVE),
    UNARY("Not", LOGICAL_NOT),
    UNARY("Round", ROUND),
    UNARY("Sigmoid", SIGMOID),
    UNARY("Sign", SIGN),
    UNARY("Sin", SIN),
    UNARY("Sinh", SINH),
    UNARY("Sqrt", SQRT),
    UNARY("Tan", TAN),
    UNARY("Tanh", TANH),
    OPERATOR("Reciprocal", 1, 1, "", lower_reciprocal),
    OPERATOR("IsNaN", 1, 1, "", lower_is_nan),
    OPERATOR("IsInf", 1, 1, "detect_negative detect_positive", lower_is_inf),
    BINARY("Add", ADD),
    BINARY("Sub", SUBTRACT),
    BINARY("And", LOGICAL_AND),
    BINARY("Or", LOGICAL_OR),
    BINARY("Xor", NOT_EQUAL),
    BINARY("BitwiseAnd", BITWISE_AND),
    BINARY("BitwiseOr", BITWISE_OR),
    BINARY("BitwiseXor", BITWISE_XOR),
    BINARY("Equal", EQUAL),
    BINARY("Greater", GREATER),
    BINARY("GreaterOrEqual", GREATER_EQUAL),
    BINARY("Less", LESS),
    BINARY("LessOrEqual", LESS_EQUAL),
    OPERATOR("Mul", 2, 2, "", lower_product, .variant = PRIM_MULTIPLY),
    OPERATOR("Div", 2, 2, "", lower_product, .variant = PRIM_DIVIDE),
    OPERATOR("Pow", 2, 2, "", lower_pow),
    OPERATOR("Mod", 2, 2, "fmod", lower_mod),
    OPERATOR("BitShift", 2, 2, "direction", lower_bit_shift),
    OPERATOR("Max", 1, ANY_COUNT, "", lower_combination, .variant = PRIM_MAXIMUM),
    OPERATOR("Min", 1, ANY_COUNT, "", lower_combination, .variant = PRIM_MINIMUM),
    OPERATOR("Sum", 1, ANY_COUNT, "", lower_combination, .variant = PRIM_ADD),
    OPERATOR("Mean", 1, ANY_COUNT, "", lower_mean, .variant = PRIM_ADD),
    OPERATOR("Where", 3, 3, "", lower_where),
    OPERATOR("Clip", 1, 3, "min max", lower_clip),
    OPERATOR("Cast", 1, 1, "to saturate round_mode", lower_cast, .flags = TAKES_NARROW),
    OPERATOR("CastLike", 2, 2, "saturate round_mode", lower_cast_like, .flags = TAKES_NARROW),
    OPERATOR("BitCast", 1, 1, "to", lower_bit_cast),
};
DEFINE_OPERATORS(elementwise, rows);
