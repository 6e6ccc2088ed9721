// The activation functions of mlx.nn. Those of several steps work on 16-bit floats in float32 and round once.
#include "ops/lowering.h"

static Node *float_input(const Call *call) { return build_as_float(call->g, arg_operand(call, "x")); }
static Node *wide_input(const Call *call) { return build_widened(call->g, float_input(call)); }

// y in the type that it would have had without widening. `other` names a parameter that may be an array.
static Node *narrowed_with(const Call *call, Node *y, const char *other) {
  DType dtype = arg_operand(call, "x")->dtype;
  Value value = other ? arg(call, other) : none_value();
  if (value.kind == VALUE_ARRAY) dtype = dtype_promote(dtype, value.array->node->dtype);
  return dtype_is_half(dtype) ? build_astype(call->g, y, dtype) : y;
}

static Node *narrowed(const Call *call, Node *y) { return narrowed_with(call, y, NULL); }

// Against Python's int 0, which makes bool into int32.
static Node *with_zero(Graph *g, Prim prim, Node *x) {
  return build_binary(g, prim, x, to_array_beside(g, int_value(0), x->dtype, "0"));
}

static Node *relu(Graph *g, Node *x) { return with_zero(g, PRIM_MAXIMUM, x); }
static Node *relu6(Graph *g, Node *x) { return build_with_number(g, PRIM_MINIMUM, relu(g, x), 6); }
static Node *softplus(Graph *g, Node *x) { return with_zero(g, PRIM_LOGADDEXP, x); }
static Node *sigmoid(Graph *g, Node *x) { return build_unary(g, PRIM_SIGMOID, x); }

static Node *lower_map(const Call *call) { return build_unary(call->g, call->variant, float_input(call)); }
static Node *lower_relu(const Call *call) { return relu(call->g, arg_operand(call, "x")); }
static Node *lower_relu2(const Call *call) { return build_unary(call->g, PRIM_SQUARE, lower_relu(call)); }
static Node *lower_relu6(const Call *call) { return relu6(call->g, float_input(call)); }
static Node *lower_softplus(const Call *call) { return softplus(call->g, float_input(call)); }
static Node *lower_gelu(const Call *call) { return build_gelu(call->g, float_input(call), call->variant); }

static Node *lower_log_sigmoid(const Call *call) {
  return negated(call->g, softplus(call->g, negated(call->g, float_input(call))));
}

static Node *lower_leaky_relu(const Call *call) {
  Node *x = arg_operand(call, "x");
  return build_binary(call->g, PRIM_MAXIMUM, build_with_arg(call, PRIM_MULTIPLY, x, "negative_slope"), x);
}

static Node *lower_prelu(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_operand(call, "x"), *zero = to_array_beside(g, int_value(0), x->dtype, "0");
  Node *below = build_with_arg(call, PRIM_MULTIPLY, build_binary(g, PRIM_MINIMUM, zero, x), "alpha");
  return build_add(g, build_binary(g, PRIM_MAXIMUM, zero, x), below);
}

// Positive values never reach the exponential, whose overflow would spoil the gradient.
static Node *elu(Graph *g, Node *x, Node *alpha) {
  Node *is_positive = with_zero(g, PRIM_GREATER, x);
  Node *exponent = replaced_where(g, is_positive, x, 0);
  return build_select(g, is_positive, x, build_multiply(g, alpha, build_unary(g, PRIM_EXPM1, exponent)));
}

static Node *lower_elu(const Call *call) {
  Node *x = wide_input(call);
  return narrowed_with(call, elu(call->g, x, to_array_beside(call->g, arg(call, "alpha"), x->dtype, "alpha")),
                       "alpha");
}

static Node *lower_selu(const Call *call) {
  Graph *g = call->g;
  Node *x = wide_input(call);
  return narrowed(call, times(g, elu(g, x, build_number(g, x->dtype, 1.67326)), 1.0507));
}

static Node *lower_celu(const Call *call) {
  Graph *g = call->g;
  Node *x = wide_input(call);
  Node *is_positive = with_zero(g, PRIM_GREATER, x);
  Node *exponent = build_with_arg(call, PRIM_DIVIDE, replaced_where(g, is_positive, x, 0), "alpha");
  Node *below = build_with_arg(call, PRIM_MULTIPLY, build_unary(g, PRIM_EXPM1, exponent), "alpha");
  return narrowed_with(call, build_select(g, is_positive, x, below), "alpha");
}

static Node *lower_silu(const Call *call) {
  Node *x = wide_input(call);
  return narrowed(call, build_multiply(call->g, x, sigmoid(call->g, x)));
}

static Node *lower_mish(const Call *call) {
  Graph *g = call->g;
  Node *x = wide_input(call);
  return narrowed(call, build_multiply(g, x, build_unary(g, PRIM_TANH, softplus(g, x))));
}

static Node *lower_hardswish(const Call *call) {
  Graph *g = call->g;
  Node *x = wide_input(call);
  Node *gated = build_multiply(g, x, relu6(g, plus(g, x, 3)));
  return narrowed(call, build_with_number(g, PRIM_DIVIDE, gated, 6));
}

static Node *lower_softsign(const Call *call) {
  Graph *g = call->g;
  Node *x = wide_input(call);
  return narrowed(call, build_divide(g, x, plus(g, build_abs(g, x), 1)));
}

static Node *lower_hard_tanh(const Call *call) {
  Node *raised = build_with_arg(call, PRIM_MAXIMUM, arg_operand(call, "x"), "min_val");
  return build_with_arg(call, PRIM_MINIMUM, raised, "max_val");
}

enum { HARD, SOFT };

static Node *lower_shrink(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_operand(call, "x");
  Node *is_kept = build_with_arg(call, PRIM_GREATER, build_abs(g, x), "lambd");
  if (call->variant == SOFT)
    x = build_subtract(g, x, build_with_arg(call, PRIM_MULTIPLY, sign_of(g, x), "lambd"));
  return build_select(g, is_kept, x, to_array_beside(g, int_value(0), x->dtype, "0"));
}

static Node *lower_step(const Call *call) {
  return build_astype(call->g, build_with_arg(call, PRIM_GREATER_EQUAL, arg_operand(call, "x"), "threshold"),
                      DT_INT32);
}

static Node *lower_glu(const Call *call) {
  Graph *g = call->g;
  Node *x = wide_input(call);
  int axis = arg_axis(call, "axis", x->shape.rank);
  int64_t half = node_dim(x, axis) / 2;
  if (node_dim(x, axis) % 2)
    graph_fail(g, "axis %d of %s has no equal halves", axis, node_type_text(g, arg_operand(call, "x")));
  Node *gate = sigmoid(g, build_slice_axis(g, x, axis, half, half, 1));
  return narrowed(call, build_multiply(g, build_slice_axis(g, x, axis, 0, half, 1), gate));
}

static Node *lower_softmax(const Call *call) {
  Node *x = float_input(call);
  return build_any_softmax(call->g, x, arg_axes(call, "axis", x->shape.rank));
}

static Node *lower_softmin(const Call *call) {
  Node *x = negated(call->g, float_input(call));
  return build_any_softmax(call->g, x, arg_axes(call, "axis", x->shape.rank));
}

static Node *lower_log_softmax(const Call *call) {
  Node *x = arg_operand(call, "x");
  return narrowed(call, build_log_softmax(call->g, x, arg_axes(call, "axis", x->shape.rank)));
}

static const Op rows[] = {
    OP("nn.relu", "x", lower_relu),
    OP("nn.relu2", "x", lower_relu2),
    OP("nn.relu6", "x", lower_relu6),
    OP("nn.leaky_relu", "x, negative_slope=0.01", lower_leaky_relu),
    OP("nn.prelu", "x, alpha", lower_prelu),
    OP("nn.elu", "x, alpha=1.0", lower_elu),
    OP("nn.celu", "x, alpha=1.0", lower_celu),
    OP("nn.selu", "x", lower_selu),
    OP("nn.gelu", "x", lower_gelu, .variant = GELU_EXACT),
    OP("nn.gelu_approx", "x", lower_gelu, .variant = GELU_TANH),
    OP("nn.gelu_fast_approx", "x", lower_gelu, .variant = GELU_SIGMOID),
    OP("nn.silu", "x", lower_silu),
    OP("nn.mish", "x", lower_mish),
    OP("nn.hardswish", "x", lower_hardswish),
    OP("nn.sigmoid", "x", lower_map, .variant = PRIM_SIGMOID),
    OP("nn.log_sigmoid", "x", lower_log_sigmoid),
    OP("nn.tanh", "x", lower_map, .variant = PRIM_TANH),
    OP("nn.hard_tanh", "x, min_val=-1.0, max_val=1.0", lower_hard_tanh),
    OP("nn.softplus", "x", lower_softplus),
    OP("nn.softsign", "x", lower_softsign),
    OP("nn.softshrink", "x, lambd=0.5", lower_shrink, .variant = SOFT),
    OP("nn.hard_shrink", "x, lambd=0.5", lower_shrink, .variant = HARD),
    OP("nn.step", "x, threshold=0.0", lower_step),
    OP("nn.glu", "x, axis=-1", lower_glu),
    OP("nn.softmax", "x, axis=-1", lower_softmax),
    OP("nn.softmin", "x, axis=-1", lower_softmin),
    OP("nn.log_softmax", "x, axis=-1", lower_log_softmax),
};

DEFINE_FAMILY(activation, rows);
