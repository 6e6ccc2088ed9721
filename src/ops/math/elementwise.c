// Ops on each element alone.
#include <float.h>
#include <math.h>

#include "ops/lowering.h"

static void refuse_complex(Graph *g, const Node *x) {
  if (x->dtype == DT_COMPLEX64) graph_fail(g, "needs real numbers, not %s", node_type_text(g, x));
}

Node *build_abs(Graph *g, Node *x) {
  if (x->dtype == DT_BOOL || dtype_is_unsigned(x->dtype)) return x;
  Node *magnitude = build_unary(g, PRIM_ABS, x);
  return x->dtype == DT_COMPLEX64 ? build_unary(g, PRIM_REAL, magnitude) : magnitude;
}

static Node *lower_abs(const Call *call) { return build_abs(call->g, arg_operand(call, "a")); }
static Node *lower_identity(const Call *call) { return arg_array(call, "a"); }

static Node *lower_unary(const Call *call) {
  return build_unary(call->g, call->variant, arg_operand(call, "a"));
}

static Node *lower_sign(const Call *call) { return sign_of(call->g, arg_operand(call, "a")); }
static Node *lower_square(const Call *call) { return squared(call->g, arg_operand(call, "a")); }

static Node *lower_float_unary(const Call *call) {
  return build_unary(call->g, call->variant, build_as_float(call->g, arg_operand(call, "a")));
}

static Node *lower_real_unary(const Call *call) {
  refuse_complex(call->g, arg_operand(call, "a"));
  return lower_float_unary(call);
}

static Node *lower_to_whole(const Call *call) {
  Node *x = arg_operand(call, "a");
  return dtype_is_inexact(x->dtype) ? build_unary(call->g, call->variant, x) : x;
}

static Node *lower_trunc(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  refuse_complex(g, x);
  if (!dtype_is_float(x->dtype)) return x;
  Node *is_negative = build_with_number(g, PRIM_LESS, x, 0), *up = build_unary(g, PRIM_CEIL, x);
  return build_select(g, is_negative, up, build_unary(g, PRIM_FLOOR, x));
}

static Node *lower_round(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_operand(call, "a");
  int64_t decimals = arg_int(call, "decimals");
  bool is_inexact = dtype_is_inexact(x->dtype);
  if (!is_inexact && decimals >= 0) return x;
  if (decimals == 0) return build_unary(g, PRIM_ROUND, x);
  Node *wide = is_inexact ? build_widened(g, x) : build_astype(g, x, DT_FLOAT64);
  double power = pow(10, fabs((double)decimals));
  Prim there = decimals > 0 ? PRIM_MULTIPLY : PRIM_DIVIDE, back = decimals > 0 ? PRIM_DIVIDE : PRIM_MULTIPLY;
  Node *whole = build_unary(g, PRIM_ROUND, build_with_number(g, there, wide, power));
  return build_astype(g, build_with_number(g, back, whole, power), x->dtype);
}

static Node *lower_reciprocal(const Call *call) { return build_reciprocal(call->g, arg_operand(call, "a")); }

static Node *convert_angle(const Call *call, double factor) {
  Graph *g = call->g;
  Node *x = build_as_float(g, arg_operand(call, "a"));
  return build_astype(g, times(g, build_widened(g, x), factor), x->dtype);
}

static Node *lower_degrees(const Call *call) { return convert_angle(call, 180 / M_PI); }
static Node *lower_radians(const Call *call) { return convert_angle(call, M_PI / 180); }

static Node *lower_complex_part(const Call *call) {
  Node *x = arg_operand(call, "a");
  if (x->dtype == DT_COMPLEX64) return build_unary(call->g, call->variant, x);
  return call->variant == PRIM_IMAG ? build_full(call->g, x->dtype, x->shape, 0) : x;
}

static Node *lower_logical_not(const Call *call) {
  return build_not(call->g, build_astype(call->g, arg_operand(call, "a"), DT_BOOL));
}

static Node *lower_invert(const Call *call) {
  Node *x = arg_operand(call, "a");
  return build_unary(call->g, x->dtype == DT_BOOL ? PRIM_LOGICAL_NOT : PRIM_BITWISE_INVERT, x);
}

enum { IS_NAN = 1, IS_POSITIVE_INFINITY = 2, IS_NEGATIVE_INFINITY = 4 };
enum { IS_INFINITY = IS_POSITIVE_INFINITY | IS_NEGATIVE_INFINITY };

static Node *real_is_one_of(Graph *g, Node *x, int classes) {
  switch (classes) {
  case IS_NAN: return build_is_nan(g, x);
  case IS_POSITIVE_INFINITY: return build_with_number(g, PRIM_EQUAL, x, INFINITY);
  case IS_NEGATIVE_INFINITY: return build_with_number(g, PRIM_EQUAL, x, -INFINITY);
  case IS_INFINITY: return build_with_number(g, PRIM_EQUAL, build_abs(g, x), INFINITY);
  default: return build_not(g, build_with_number(g, PRIM_LESS, build_abs(g, x), INFINITY));
  }
}

// A complex number is NaN or infinite if either part is.
static Node *is_one_of(Graph *g, Node *x, int classes) {
  if (!dtype_is_inexact(x->dtype)) return build_full(g, DT_BOOL, x->shape, 0);
  bool has_sign = classes == IS_POSITIVE_INFINITY || classes == IS_NEGATIVE_INFINITY;
  if (x->dtype != DT_COMPLEX64 || has_sign) return real_is_one_of(g, x, classes);
  Node *in_real = real_is_one_of(g, build_unary(g, PRIM_REAL, x), classes);
  return build_or(g, in_real, real_is_one_of(g, build_unary(g, PRIM_IMAG, x), classes));
}

static Node *lower_class_test(const Call *call) {
  return is_one_of(call->g, arg_operand(call, "a"), call->variant);
}

static Node *lower_isfinite(const Call *call) {
  return build_not(call->g, is_one_of(call->g, arg_operand(call, "a"), IS_NAN | IS_INFINITY));
}

static double largest_finite(DType dtype) {
  switch (dtype) {
  case DT_FLOAT16: return 0x1.ffcp15;
  case DT_BFLOAT16: return 0x1.fep127;
  case DT_FLOAT32: return FLT_MAX;
  default: return DBL_MAX;
  }
}

static Node *replace_class(const Call *call, Node *x, Node *so_far, int class, const char *name,
                           double otherwise) {
  Graph *g = call->g;
  Node *number = build_number(g, x->dtype, arg_given(call, name) ? arg_float(call, name) : otherwise);
  return build_select(g, is_one_of(g, x, class), number, so_far);
}

static Node *lower_nan_to_num(const Call *call) {
  Node *x = arg_operand(call, "a");
  refuse_complex(call->g, x);
  if (!dtype_is_float(x->dtype)) return x;
  Node *y = replace_class(call, x, x, IS_NAN, "nan", 0);
  y = replace_class(call, x, y, IS_POSITIVE_INFINITY, "posinf", largest_finite(x->dtype));
  return replace_class(call, x, y, IS_NEGATIVE_INFINITY, "neginf", -largest_finite(x->dtype));
}

static Node *lower_binary(const Call *call) {
  Pair in = arg_pair(call, "a", "b");
  return build_binary(call->g, call->variant, in.a, in.b);
}

static Node *lower_float_binary(const Call *call) {
  Pair in = arg_pair(call, "a", "b");
  return build_binary(call->g, call->variant, build_as_float(call->g, in.a), in.b);
}

static Node *lower_logical(const Call *call) {
  Graph *g = call->g;
  Node *a = build_astype(g, arg_operand(call, "a"), DT_BOOL);
  return build_binary(g, call->variant, a, build_astype(g, arg_operand(call, "b"), DT_BOOL));
}

static Node *lower_shift(const Call *call) {
  Pair in = arg_pair(call, "a", "b");
  if (in.a->dtype == DT_BOOL) in.a = build_astype(call->g, in.a, DT_UINT8);
  return build_binary(call->g, call->variant, in.a, in.b);
}

// Unlike Python, MLX floors the rounded quotient of floats: 1 // 0.1 is 10.
static Node *floored_quotient(Graph *g, Pair in) {
  refuse_complex(g, in.a);
  return dtype_is_float(in.a->dtype) ? build_unary(g, PRIM_FLOOR, build_divide(g, in.a, in.b))
                                     : build_binary(g, PRIM_FLOOR_DIVIDE, in.a, in.b);
}

static Node *lower_floor_divide(const Call *call) {
  return floored_quotient(call->g, arg_pair(call, "a", "b"));
}

static Node *lower_remainder(const Call *call) {
  Pair in = arg_pair(call, "a", "b");
  refuse_complex(call->g, in.a);
  return build_binary(call->g, PRIM_REMAINDER, in.a, in.b);
}

static Value lower_divmod(const Call *call) {
  Pair in = arg_pair(call, "a", "b");
  Node *quotient = floored_quotient(call->g, in);
  Node *results[] = {quotient, build_binary(call->g, PRIM_REMAINDER, in.a, in.b)};
  return arrays_value(call->cx, VALUE_LIST, results, COUNT_OF(results));
}

static Node *lower_where(const Call *call) {
  Pair choices = arg_pair(call, "x", "y");
  return build_select(call->g, arg_operand(call, "condition"), choices.a, choices.b);
}

static Node *lower_clip(const Call *call) {
  bool has_low = arg_given(call, "a_min"), has_high = arg_given(call, "a_max");
  if (!has_low && !has_high) graph_fail(call->g, "'a_min' and 'a_max' cannot both be None");
  Node *x = arg_array(call, "a");
  if (has_low) x = build_with_arg(call, PRIM_MAXIMUM, x, "a_min");
  return has_high ? build_with_arg(call, PRIM_MINIMUM, x, "a_max") : x;
}

Node *build_is_close(const Call *call, Node *a, Node *b) {
  Graph *g = call->g;
  DType dtype = dtype_promote(a->dtype, b->dtype);
  dtype = dtype_is_inexact(dtype) ? dtype_widened(dtype) : DT_FLOAT64;
  a = build_astype(g, a, dtype);
  b = build_astype(g, b, dtype);
  Node *distance = build_abs(g, build_subtract(g, a, b));
  Node *allowed = plus(g, times(g, build_abs(g, b), arg_float(call, "rtol")), arg_float(call, "atol"));
  Node *is_finite = build_with_number(g, PRIM_LESS, distance, INFINITY);
  Node *is_near = build_and(g, is_finite, build_binary(g, PRIM_LESS_EQUAL, distance, allowed));
  Node *is_close = build_or(g, is_near, build_binary(g, PRIM_EQUAL, a, b));
  return build_or_both_nan(call, is_close, a, b);
}

Node *build_or_both_nan(const Call *call, Node *agree, Node *a, Node *b) {
  Graph *g = call->g;
  if (!arg_bool(call, "equal_nan")) return agree;
  Node *a_is_nan = build_is_nan(g, a);
  return build_or(g, agree, build_and(g, a_is_nan, build_is_nan(g, b)));
}

static Node *lower_isclose(const Call *call) {
  Pair in = arg_array_pair(call, "a", "b");
  return build_is_close(call, in.a, in.b);
}

static Node *lower_astype(const Call *call) {
  return build_astype(call->g, arg_array(call, "a"), to_dtype(call->g, arg(call, "dtype"), "dtype"));
}

static Node *lower_view(const Call *call) {
  return build_view(call->g, arg_operand(call, "a"), to_dtype(call->g, arg(call, "dtype"), "dtype"));
}

static Node *lower_stop_gradient(const Call *call) {
  return build_stop_gradient(call->g, arg_array(call, "a"));
}

static const Op rows[] = {
    OP("abs", "a, /", lower_abs, .use = ALSO_METHOD),
    OP("negative", "a, /", lower_unary, .variant = PRIM_NEGATIVE),
    OP("positive", "a, /", lower_identity),
    OP("sign", "a, /", lower_sign),
    OP("square", "a, /", lower_square, .use = ALSO_METHOD),
    OP("reciprocal", "a, /", lower_reciprocal, .use = ALSO_METHOD),
    OP("ceil", "a, /", lower_to_whole, .variant = PRIM_CEIL),
    OP("floor", "a, /", lower_to_whole, .variant = PRIM_FLOOR),
    OP("trunc", "a, /", lower_trunc),
    OP("round", "a, /, decimals=0", lower_round, .use = ALSO_METHOD),
    OP("sqrt", "a, /", lower_float_unary, .variant = PRIM_SQRT, .use = ALSO_METHOD),
    OP("rsqrt", "a, /", lower_float_unary, .variant = PRIM_RSQRT, .use = ALSO_METHOD),
    OP("exp", "a, /", lower_float_unary, .variant = PRIM_EXP, .use = ALSO_METHOD),
    OP("expm1", "a, /", lower_float_unary, .variant = PRIM_EXPM1),
    OP("log", "a, /", lower_float_unary, .variant = PRIM_LOG, .use = ALSO_METHOD),
    OP("log2", "a, /", lower_float_unary, .variant = PRIM_LOG2, .use = ALSO_METHOD),
    OP("log10", "a, /", lower_float_unary, .variant = PRIM_LOG10, .use = ALSO_METHOD),
    OP("log1p", "a, /", lower_float_unary, .variant = PRIM_LOG1P, .use = ALSO_METHOD),
    OP("sin", "a, /", lower_float_unary, .variant = PRIM_SIN, .use = ALSO_METHOD),
    OP("cos", "a, /", lower_float_unary, .variant = PRIM_COS, .use = ALSO_METHOD),
    OP("tan", "a, /", lower_float_unary, .variant = PRIM_TAN),
    OP("sinh", "a, /", lower_float_unary, .variant = PRIM_SINH),
    OP("cosh", "a, /", lower_float_unary, .variant = PRIM_COSH),
    OP("tanh", "a, /", lower_float_unary, .variant = PRIM_TANH),
    OP("arcsin", "a, /", lower_float_unary, .variant = PRIM_ARCSIN),
    OP("asin", "a, /", lower_float_unary, .variant = PRIM_ARCSIN),
    OP("arccos", "a, /", lower_float_unary, .variant = PRIM_ARCCOS),
    OP("acos", "a, /", lower_float_unary, .variant = PRIM_ARCCOS),
    OP("arctan", "a, /", lower_float_unary, .variant = PRIM_ARCTAN),
    OP("atan", "a, /", lower_float_unary, .variant = PRIM_ARCTAN),
    OP("arcsinh", "a, /", lower_float_unary, .variant = PRIM_ARCSINH),
    OP("asinh", "a, /", lower_float_unary, .variant = PRIM_ARCSINH),
    OP("arccosh", "a, /", lower_float_unary, .variant = PRIM_ARCCOSH),
    OP("acosh", "a, /", lower_float_unary, .variant = PRIM_ARCCOSH),
    OP("arctanh", "a, /", lower_float_unary, .variant = PRIM_ARCTANH),
    OP("atanh", "a, /", lower_float_unary, .variant = PRIM_ARCTANH),
    OP("erf", "a, /", lower_float_unary, .variant = PRIM_ERF),
    OP("erfinv", "a, /", lower_float_unary, .variant = PRIM_ERFINV),
    OP("sigmoid", "a, /", lower_real_unary, .variant = PRIM_SIGMOID),
    OP("degrees", "a, /", lower_degrees),
    OP("radians", "a, /", lower_radians),
    OP("real", "a, /", lower_complex_part, .variant = PRIM_REAL),
    OP("imag", "a, /", lower_complex_part, .variant = PRIM_IMAG),
    OP("conjugate", "a", lower_complex_part, .variant = PRIM_CONJUGATE),
    OP("conj", "a", lower_complex_part, .variant = PRIM_CONJUGATE, .use = ALSO_METHOD),
    OP("isnan", "a", lower_class_test, .variant = IS_NAN),
    OP("isinf", "a", lower_class_test, .variant = IS_INFINITY),
    OP("isposinf", "a", lower_class_test, .variant = IS_POSITIVE_INFINITY),
    OP("isneginf", "a", lower_class_test, .variant = IS_NEGATIVE_INFINITY),
    OP("isfinite", "a", lower_isfinite),
    OP("nan_to_num", "a, nan=0, posinf=None, neginf=None", lower_nan_to_num),
    OP("add", "a, b", lower_binary, .variant = PRIM_ADD),
    OP("subtract", "a, b", lower_binary, .variant = PRIM_SUBTRACT),
    OP("multiply", "a, b", lower_binary, .variant = PRIM_MULTIPLY),
    OP("divide", "a, b", lower_float_binary, .variant = PRIM_DIVIDE),
    OP("floor_divide", "a, b", lower_floor_divide),
    OP("remainder", "a, b", lower_remainder),
    VALUE_OP("divmod", "a, b", lower_divmod),
    OP("power", "a, b, /", lower_binary, .variant = PRIM_POWER),
    OP("pow", "a, b, /", lower_binary, .variant = PRIM_POWER),
    OP("maximum", "a, b, /", lower_binary, .variant = PRIM_MAXIMUM),
    OP("minimum", "a, b, /", lower_binary, .variant = PRIM_MINIMUM),
    OP("logaddexp", "a, b, /", lower_float_binary, .variant = PRIM_LOGADDEXP),
    OP("arctan2", "a, b, /", lower_float_binary, .variant = PRIM_ARCTAN2),
    OP("atan2", "a, b, /", lower_float_binary, .variant = PRIM_ARCTAN2),
    OP("equal", "a, b", lower_binary, .variant = PRIM_EQUAL),
    OP("not_equal", "a, b", lower_binary, .variant = PRIM_NOT_EQUAL),
    OP("less", "a, b", lower_binary, .variant = PRIM_LESS),
    OP("less_equal", "a, b", lower_binary, .variant = PRIM_LESS_EQUAL),
    OP("greater", "a, b", lower_binary, .variant = PRIM_GREATER),
    OP("greater_equal", "a, b", lower_binary, .variant = PRIM_GREATER_EQUAL),
    OP("isclose", "a, b, /, rtol=1e-05, atol=1e-08, *, equal_nan=False", lower_isclose),
    OP("logical_not", "a, /", lower_logical_not),
    OP("logical_and", "a, b, /", lower_logical, .variant = PRIM_LOGICAL_AND),
    OP("logical_or", "a, b, /", lower_logical, .variant = PRIM_LOGICAL_OR),
    OP("logical_xor", "a, b, /", lower_logical, .variant = PRIM_NOT_EQUAL),
    OP("bitwise_invert", "a", lower_invert),
    OP("bitwise_and", "a, b", lower_binary, .variant = PRIM_BITWISE_AND),
    OP("bitwise_or", "a, b", lower_binary, .variant = PRIM_BITWISE_OR),
    OP("bitwise_xor", "a, b", lower_binary, .variant = PRIM_BITWISE_XOR),
    OP("left_shift", "a, b", lower_shift, .variant = PRIM_LEFT_SHIFT),
    OP("bitwise_left_shift", "a, b", lower_shift, .variant = PRIM_LEFT_SHIFT),
    OP("right_shift", "a, b", lower_shift, .variant = PRIM_RIGHT_SHIFT),
    OP("bitwise_right_shift", "a, b", lower_shift, .variant = PRIM_RIGHT_SHIFT),
    OP("where", "condition, x, y", lower_where),
    OP("clip", "a, /, a_min, a_max", lower_clip),
    OP("astype", "a, /, dtype: Dtype", lower_astype, .use = ALSO_METHOD),
    OP("view", "a, dtype: Dtype", lower_view, .use = ALSO_METHOD),
    OP("stop_gradient", "a, /", lower_stop_gradient),
};

DEFINE_FAMILY(elementwise, rows);
