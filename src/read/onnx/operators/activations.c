// Activations. Those of several steps work in the widened type and round once.
#include <strings.h>

#include "read/onnx/operator.h"

static Node *below(Graph *g, Node *x, double bound) { return build_with_number(g, PRIM_LESS, x, bound); }

typedef struct {
  Graph *g;
  Node *x;
  double alpha, beta;
} Operand;

static Node *relu(Operand a) { return build_with_number(a.g, PRIM_MAXIMUM, a.x, 0); }
static Node *tanh_of(Operand a) { return build_unary(a.g, PRIM_TANH, a.x); }
static Node *sigmoid(Operand a) { return build_unary(a.g, PRIM_SIGMOID, a.x); }
static Node *affine(Operand a) { return plus(a.g, times(a.g, a.x, a.alpha), a.beta); }
static Node *hard_sigmoid(Operand a) { return clamped(a.g, affine(a), 0, 1); }
static Node *softplus(Operand a) { return build_with_number(a.g, PRIM_LOGADDEXP, a.x, 0); }
static Node *softsign(Operand a) { return build_divide(a.g, a.x, plus(a.g, build_abs(a.g, a.x), 1)); }
static Node *swish(Operand a) { return swish_of(a.g, a.x, a.alpha); }
static Node *hard_swish(Operand a) { return build_multiply(a.g, a.x, hard_sigmoid(a)); }
static Node *mish(Operand a) { return build_multiply(a.g, a.x, build_unary(a.g, PRIM_TANH, softplus(a))); }

static Node *leaky_relu(Operand a) {
  return build_select(a.g, below(a.g, a.x, 0), times(a.g, a.x, a.alpha), a.x);
}

static Node *thresholded_relu(Operand a) {
  return kept_where(a.g, build_with_number(a.g, PRIM_GREATER, a.x, a.alpha), a.x);
}

static Node *scaled_tanh(Operand a) {
  return times(a.g, build_unary(a.g, PRIM_TANH, times(a.g, a.x, a.beta)), a.alpha);
}

static Node *with_exponential_tail(Operand a, Node *exponent) {
  return build_select(a.g, below(a.g, a.x, 0), times(a.g, build_unary(a.g, PRIM_EXPM1, exponent), a.alpha),
                      a.x);
}

static Node *elu(Operand a) { return with_exponential_tail(a, a.x); }
static Node *selu(Operand a) { return times(a.g, elu(a), a.beta); }
static Node *celu(Operand a) {
  return with_exponential_tail(a, build_with_number(a.g, PRIM_DIVIDE, a.x, a.alpha));
}

typedef struct {
  const char *name;
  Node *(*apply)(Operand a);
  int parameter_count;
  double alpha, beta; // by default
} ActivationRule;

static const ActivationRule rules[] = {
    {"Relu", relu, 0, 0, 0},
    {"Tanh", tanh_of, 0, 0, 0},
    {"Sigmoid", sigmoid, 0, 0, 0},
    {"Affine", affine, 2, 1, 0},
    {"LeakyRelu", leaky_relu, 1, 0.01F, 0},
    {"ThresholdedRelu", thresholded_relu, 1, 1, 0},
    {"ScaledTanh", scaled_tanh, 2, 1, 1},
    {"HardSigmoid", hard_sigmoid, 2, 0.2F, 0.5},
    {"HardSwish", hard_swish, 0, 1.0 / 6, 0.5},
    {"Elu", elu, 1, 1, 0},
    {"Selu", selu, 2, 1.67326319217681884765625, 1.05070102214813232421875},
    {"Celu", celu, 1, 1, 0},
    {"Softsign", softsign, 0, 0, 0},
    {"Softplus", softplus, 0, 0, 0},
    {"Mish", mish, 0, 0, 0},
    {"Swish", swish, 1, 1, 0},
    {"QuickGelu", swish, 1, 1.702F, 0},
};

static const ActivationRule *find_rule(const char *name) {
  for (size_t i = 0; i < COUNT_OF(rules); i++)
    if (!strcasecmp(rules[i].name, name)) return &rules[i];
  return NULL;
}

static double take_parameter(Parameters *list, bool is_taken, double otherwise) {
  if (!is_taken || !list->count) return otherwise;
  list->count--;
  return *list->items++;
}

Node *named_activation(Graph *g, const char *name, Node *x, Parameters *alphas, Parameters *betas) {
  const ActivationRule *rule = find_rule(name);
  if (!rule) graph_fail(g, "there is no activation '%s'", name);
  double alpha = take_parameter(alphas, rule->parameter_count > 0, rule->alpha);
  return rule->apply((Operand){g, x, alpha, take_parameter(betas, rule->parameter_count > 1, rule->beta)});
}

static Node *lower_by_rule(OpCall *c) {
  const ActivationRule *rule = find_rule(c->node->type);
  Node *x = float_input(c, 0, 0, MAX_RANK);
  Operand a = {c->g, build_widened(c->g, x), attr_real(c, "alpha", rule->alpha),
               attr_real(c, "beta", attr_real(c, "gamma", rule->beta))};
  return build_narrowed(c->g, rule->apply(a), x->dtype);
}

static Node *lower_relu(OpCall *c) { return relu((Operand){c->g, required_input(c, 0), 0, 0}); }

static Node *lower_prelu(OpCall *c) {
  Node **x = all_inputs(c).items;
  Node *slope = build_broadcast(c->g, x[1], x[0]->shape);
  return build_select(c->g, below(c->g, x[0], 0), build_multiply(c->g, x[0], slope), x[0]);
}

static Node *lower_shrink(OpCall *c) {
  Graph *g = c->g;
  Node *input = required_input(c, 0);
  Node *x = dtype_is_float(input->dtype) ? build_widened(g, input) : build_astype(g, input, DT_FLOAT64);
  double bias = attr_real(c, "bias", 0), bound = attr_real(c, "lambd", 0.5);
  Node *above = kept_where(g, build_with_number(g, PRIM_GREATER, x, bound), plus(g, x, -bias));
  return build_narrowed(g, build_select(g, below(g, x, -bound), plus(g, x, bias), above), input->dtype);
}

// With the bias of Microsoft's forms.
static Node *lower_gelu(OpCall *c) {
  Node *x = float_input(c, 0, 0, MAX_RANK);
  if (optional_input(c, 1)) x = build_add(c->g, x, all_inputs(c).items[1]);
  return build_gelu(c->g, x, attr_choice(c, "approximate", CHOICES("none", "tanh")) ? GELU_TANH : c->variant);
}

enum { BY_GELU, BY_SWISH };

static Node *lower_gated(OpCall *c) {
  Graph *g = c->g;
  Node **x = all_inputs(c).items, *gate = build_widened(g, float_input(c, 0, 0, MAX_RANK));
  if (!shape_equal(x[0]->shape, x[1]->shape))
    graph_fail(g, "%s and %s must have one shape", node_type_text(g, x[0]), node_type_text(g, x[1]));
  gate = c->variant == BY_SWISH ? swish_of(g, gate, attr_real(c, "alpha", 1))
                                : build_gelu(g, gate, attr_choice(c, "approximate", CHOICES("none", "tanh")));
  return build_narrowed(g, build_multiply(g, gate, x[1]), x[0]->dtype);
}

// The maxima are counted apart from the rest, so that the logarithm of a probability near 1 keeps its digits.
Node *exact_log_softmax(Graph *g, Node *x, Axes axes) {
  Node *shifted = build_shifted_rows(g, build_widened(g, x), axes).shifted, *is_most = is_zero(g, shifted);
  Node *rest = summed(g, build_select(g, is_most, shifted, build_unary(g, PRIM_EXP, shifted)), axes);
  Node *ties = plus(g, summed(g, build_astype(g, is_most, shifted->dtype), axes), -1);
  return build_subtract(g, shifted, build_unary(g, PRIM_LOG1P, build_add(g, rest, ties)));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

// Before opset 13, a row runs over all the axes from `axis` on.
static Node *lower_softmax(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 1, MAX_RANK);
  int rank = x->shape.rank, axis = attr_axis(c, "axis", c->opset < 13 ? 1 : -1, rank);
  int end = c->opset < 13 ? rank : axis + 1;
  Axes axes = axes_below(end) & ~axes_below(axis);
  if (!node_size(x)) return x;
  if (c->variant == SOFTMAX) return build_softmax(g, x, axes);
  if (c->variant == LOG_SOFTMAX) return build_narrowed(g, exact_log_softmax(g, x, axes), x->dtype);
  Node *rows = build_three_axes(g, x, axis, end), *best = build_reduce(g, REDUCER_ARGMAX, rows, axis_bit(1));
  Node *is_best = build_binary(g, PRIM_EQUAL, best, build_iota_along(g, node_dim(rows, 1), 1, 3));
  return build_reshape(g, build_astype(g, is_best, x->dtype), x->shape);
}

static const OperatorRule rows[] = {
    OPERATOR("Relu", 1, 1, "", lower_relu),
    OPERATOR("PRelu", 2, 2, "", lower_prelu),
    OPERATOR("LeakyRelu", 1, 1, "alpha", lower_by_rule),
    OPERATOR("ThresholdedRelu", 1, 1, "alpha", lower_by_rule),
    OPERATOR("HardSigmoid", 1, 1, "alpha beta", lower_by_rule),
    OPERATOR("HardSwish", 1, 1, "", lower_by_rule),
    OPERATOR("Elu", 1, 1, "alpha", lower_by_rule),
    OPERATOR("Selu", 1, 1, "alpha gamma", lower_by_rule),
    OPERATOR("Celu", 1, 1, "alpha", lower_by_rule),
    OPERATOR("Softsign", 1, 1, "", lower_by_rule),
    OPERATOR("Softplus", 1, 1, "", lower_by_rule),
    OPERATOR("Mish", 1, 1, "", lower_by_rule),
    OPERATOR("Swish", 1, 1, "alpha", lower_by_rule),
    OPERATOR("Shrink", 1, 1, "bias lambd", lower_shrink),
    OPERATOR("Gelu", 1, 1, "approximate", lower_gelu),
    OPERATOR("GeGLU", 2, 2, "approximate", lower_gated, .variant = BY_GELU),
    OPERATOR("SwiGLU", 2, 2, "alpha", lower_gated, .variant = BY_SWISH),
    OPERATOR("Softmax", 1, 1, "axis", lower_softmax, .variant = SOFTMAX),
    OPERATOR("LogSoftmax", 1, 1, "axis", lower_softmax, .variant = LOG_SOFTMAX),
    OPERATOR("Hardmax", 1, 1, "axis", lower_softmax, .variant = HARDMAX),
    OPERATOR("com.microsoft.Gelu", 1, 1, "", lower_gelu),
    OPERATOR("com.microsoft.BiasGelu", 2, 2, "", lower_gelu),
    OPERATOR("com.microsoft.FastGelu", 1, 2, "", lower_gelu, .variant = GELU_TANH),
    OPERATOR("com.microsoft.QuickGelu", 1, 1, "alpha", lower_by_rule),
};
DEFINE_OPERATORS(activations, rows);
