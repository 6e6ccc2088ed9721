// The losses of mlx.nn. They work on 16-bit floats in float32, and round once after the reduction.
#include <math.h>

#include "ops/lowering.h"

// A loss being built, with the type that its arrays so far promote to.
typedef struct {
  const Call *call;
  Graph *g;
  DType dtype;
} Loss;

static Loss begin(const Call *call) { return (Loss){call, call->g, DT_BOOL}; }

static Node *admit(Loss *loss, Node *x) {
  loss->dtype = dtype_promote(loss->dtype, x->dtype);
  return dtype_is_half(x->dtype) ? build_widened(loss->g, x) : x;
}

static Node *operand(Loss *loss, const char *name) { return admit(loss, arg_array(loss->call, name)); }

// An operand that meets a function of floats alone: as an integer, it makes the whole loss float32.
static Node *as_float(Loss *loss, Node *x) {
  return dtype_is_inexact(x->dtype) ? x : admit(loss, build_as_float(loss->g, x));
}

static Node *operand_like(Loss *loss, const char *name, const Node *model) {
  Node *x = arg_array(loss->call, name);
  if (!shape_equal(x->shape, model->shape))
    graph_fail(loss->g, "'%s' must have the shape %s, but is %s", name, shape_text(loss->g->cx, model->shape),
               node_type_text(loss->g, x));
  return operand(loss, name);
}

static Node *weighted(Loss *loss, Node *each) {
  if (!arg_given(loss->call, "weights")) return each;
  return build_multiply(loss->g, each, operand_like(loss, "weights", each));
}

static Node *finish(const Loss *loss, Node *each) {
  enum { NONE, MEAN, SUM };
  Graph *g = loss->g;
  int reduction = arg_choice(loss->call, "reduction", CHOICES("none", "mean", "sum"));
  if (reduction == MEAN || (reduction == SUM && each->shape.rank)) {
    Axes all = axes_below(each->shape.rank);
    each = build_squeeze(g, (reduction == MEAN ? build_mean : build_sum)(g, each, all), all);
  }
  return dtype_is_half(loss->dtype) ? build_astype(g, each, loss->dtype) : each;
}

static Node *sum_over_axis(const Loss *loss, Node *x) {
  Axes axes = arg_axes(loss->call, "axis", x->shape.rank);
  return build_squeeze(loss->g, build_sum(loss->g, x, axes), axes);
}

// The entry of x that each target names; the axis stays.
static Node *at_targets(const Call *call, Node *x, int axis) {
  Node *targets = arg_array(call, "targets");
  if (targets->shape.rank != x->shape.rank - 1)
    graph_fail(call->g, "the targets %s do not fit %s", node_type_text(call->g, targets),
               shape_text(call->cx, x->shape));
  return build_take_along_axis(call->g, x, build_expand_dims(call->g, targets, axis), axis);
}

static void require_class_targets(const Call *call, const Node *logits, int axis) {
  Node *targets = arg_array(call, "targets");
  if (!shape_equal(targets->shape, shape_spliced(call->g, logits->shape, axis, axis + 1, SCALAR_SHAPE)))
    graph_fail(call->g, "the targets %s do not fit logits of shape %s", node_type_text(call->g, targets),
               shape_text(call->cx, logits->shape));
}

// The target is taken from the logits themselves, so that no array of their size need be stored.
static Node *target_score(const Call *call, Node *logits, ShiftedRows rows, int axis) {
  require_class_targets(call, logits, axis);
  return build_subtract(call->g, at_targets(call, logits, axis), rows.most);
}

static Node *lower_cross_entropy(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *logits = as_float(&loss, operand(&loss, "logits"));
  bool has_probabilities = arg_array(call, "targets")->shape.rank == logits->shape.rank;
  int axis = has_probabilities ? 0 : arg_axis(call, "axis", logits->shape.rank);
  Axes classes = has_probabilities ? arg_axes(call, "axis", logits->shape.rank) : axis_bit(axis);
  double smoothing = arg_float(call, "label_smoothing");
  if (!(smoothing >= 0 && smoothing < 1))
    graph_fail(g, "'label_smoothing' must be in [0, 1), not %g", smoothing);
  ShiftedRows rows = build_shifted_rows(g, logits, classes);
  Node *score =
      has_probabilities
          ? build_sum(g, build_multiply(g, rows.shifted, operand_like(&loss, "targets", logits)), classes)
          : target_score(call, logits, rows, axis);
  Node *each = build_subtract(g, rows.log_sum, times(g, score, 1 - smoothing));
  if (smoothing > 0)
    each = build_subtract(g, each, times(g, build_mean(g, rows.shifted, classes), smoothing));
  return finish(&loss, weighted(&loss, build_squeeze(g, each, classes)));
}

static Node *lower_fast_cross_entropy(const Call *call) {
  Graph *g = call->g;
  Node *logits = arg_array(call, "logits");
  if (!dtype_is_float(logits->dtype) || logits->shape.rank == 0)
    graph_fail(g, "the logits must be rows of real floating-point numbers, not %s",
               node_type_text(g, logits));
  int axis = logits->shape.rank - 1;
  logits = build_widened(g, logits);
  ShiftedRows rows = build_shifted_rows(g, logits, axis_bit(axis));
  Node *each = build_subtract(g, rows.log_sum, target_score(call, logits, rows, axis));
  return build_astype(g, build_squeeze(g, each, axis_bit(axis)), DT_FLOAT32);
}

static Node *lower_nll(const Call *call) {
  Loss loss = begin(call);
  Node *inputs = operand(&loss, "inputs");
  int axis = arg_axis(call, "axis", inputs->shape.rank);
  return finish(&loss,
                negated(loss.g, build_squeeze(loss.g, at_targets(call, inputs, axis), axis_bit(axis))));
}

static Node *clipped_log(Graph *g, Node *x) {
  return build_with_number(g, PRIM_MAXIMUM, build_unary(g, PRIM_LOG, x), -100);
}

static Node *lower_binary_cross_entropy(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *x = as_float(&loss, operand(&loss, "inputs"));
  Node *targets = build_as_float(g, operand_like(&loss, "targets", x)), *each;
  if (arg_bool(call, "with_logits")) {
    Node *softplus = build_with_number(g, PRIM_LOGADDEXP, x, 0);
    each = build_subtract(g, softplus, build_multiply(g, x, targets));
  } else {
    Node *if_true = build_multiply(g, targets, clipped_log(g, x)),
         *log_false = clipped_log(g, one_minus(g, x));
    each = negated(g, build_add(g, if_true, build_multiply(g, one_minus(g, targets), log_false)));
  }
  return finish(&loss, weighted(&loss, each));
}

static Node *prediction_errors(Loss *loss) {
  Node *predictions = operand(loss, "predictions");
  return build_subtract(loss->g, predictions, operand_like(loss, "targets", predictions));
}

static Node *lower_l1(const Call *call) {
  Loss loss = begin(call);
  return finish(&loss, build_abs(loss.g, prediction_errors(&loss)));
}

static Node *lower_mse(const Call *call) {
  Loss loss = begin(call);
  return finish(&loss, squared(loss.g, prediction_errors(&loss)));
}

static Node *lower_smooth_l1(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  double beta = arg_float(call, "beta");
  Node *error = build_as_float(g, build_abs(g, prediction_errors(&loss)));
  Node *near = build_with_number(g, PRIM_DIVIDE, squared(g, error), 2 * beta),
       *far = plus(g, error, -beta / 2);
  return finish(&loss, build_select(g, build_with_number(g, PRIM_LESS, error, beta), near, far));
}

// The arrays `first` and `second` under `prim`; they need only broadcast.
static Node *combine_operands(Loss *loss, Prim prim, const char *first, const char *second) {
  Pair in = arg_pair(loss->call, first, second);
  Node *a = admit(loss, in.a);
  return build_binary(loss->g, prim, a, admit(loss, in.b));
}

static Node *lower_huber(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *error = build_as_float(g, build_abs(g, combine_operands(&loss, PRIM_SUBTRACT, "inputs", "targets")));
  Node *near = build_with_arg(call, PRIM_MINIMUM, error, "delta");
  Node *beyond = build_with_arg(call, PRIM_MULTIPLY, build_subtract(g, error, near), "delta");
  // The error is squared before the choice, so that the second derivative holds at zero.
  Node *square =
      build_select(g, build_with_arg(call, PRIM_LESS, error, "delta"), squared(g, error), squared(g, near));
  return finish(&loss, build_add(g, times(g, square, 0.5), beyond));
}

static Node *lower_log_cosh(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *error = build_as_float(g, combine_operands(&loss, PRIM_SUBTRACT, "inputs", "targets"));
  return finish(&loss, plus(g, build_binary(g, PRIM_LOGADDEXP, error, negated(g, error)), -M_LN2));
}

static Node *at_least_zero(Graph *g, Node *x) { return build_with_number(g, PRIM_MAXIMUM, x, 0); }

static Node *lower_hinge(const Call *call) {
  Loss loss = begin(call);
  Node *agreement = combine_operands(&loss, PRIM_MULTIPLY, "inputs", "targets");
  return finish(&loss, at_least_zero(loss.g, one_minus(loss.g, agreement)));
}

static Node *lower_margin_ranking(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *first = operand(&loss, "inputs1"),
       *lead = build_subtract(g, first, operand_like(&loss, "inputs2", first));
  Node *shortfall = build_multiply(g, negated(g, operand_like(&loss, "targets", first)), lead);
  shortfall = build_with_arg(call, PRIM_ADD, shortfall, "margin");
  // In MLX's order, which decides the gradient at a tie.
  return finish(&loss, build_binary(g, PRIM_MAXIMUM, build_number(g, shortfall->dtype, 0), shortfall));
}

static Node *lower_gaussian_nll(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *means = operand(&loss, "inputs");
  Node *square = squared(g, build_subtract(g, operand_like(&loss, "targets", means), means));
  Node *variance =
      build_with_arg(call, PRIM_MAXIMUM, as_float(&loss, operand_like(&loss, "vars", means)), "eps");
  Node *log_variance = build_unary(g, PRIM_LOG, variance);
  Node *each = times(g, build_add(g, log_variance, build_divide(g, square, variance)), 0.5);
  return finish(&loss, arg_bool(call, "full") ? plus(g, each, log(2 * M_PI) / 2) : each);
}

static Node *lower_kl_div(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *log_ratio = combine_operands(&loss, PRIM_SUBTRACT, "targets", "inputs");
  Node *weights = build_unary(g, PRIM_EXP, as_float(&loss, admit(&loss, arg_operand(call, "targets"))));
  return finish(&loss, sum_over_axis(&loss, build_multiply(g, weights, log_ratio)));
}

static Node *distance_from_anchors(Loss *loss, const char *others) {
  Graph *g = loss->g;
  double p = arg_float(loss->call, "p");
  if (p == 0) graph_fail(g, "'p' cannot be zero");
  Node *gaps = build_as_float(g, build_abs(g, combine_operands(loss, PRIM_SUBTRACT, "anchors", others)));
  Node *sum = build_with_arg(loss->call, PRIM_ADD,
                             sum_over_axis(loss, build_with_number(g, PRIM_POWER, gaps, p)), "eps");
  return build_with_number(g, PRIM_POWER, sum, 1 / p);
}

static Node *lower_triplet(const Call *call) {
  Loss loss = begin(call);
  Node *to_positive = distance_from_anchors(&loss, "positives");
  Node *excess = build_subtract(loss.g, to_positive, distance_from_anchors(&loss, "negatives"));
  return finish(&loss, at_least_zero(loss.g, build_with_arg(call, PRIM_ADD, excess, "margin")));
}

static Node *length_of(Loss *loss, const char *name) {
  Graph *g = loss->g;
  Node *x = as_float(loss, operand(loss, name));
  return build_unary(g, PRIM_SQRT,
                     sum_over_axis(loss, squared(g, x->dtype == DT_COMPLEX64 ? build_abs(g, x) : x)));
}

static Node *lower_cosine_similarity(const Call *call) {
  Graph *g = call->g;
  Loss loss = begin(call);
  Node *dot = sum_over_axis(&loss, combine_operands(&loss, PRIM_MULTIPLY, "x1", "x2"));
  Node *first_length = length_of(&loss, "x1"),
       *lengths = build_multiply(g, first_length, length_of(&loss, "x2"));
  return finish(&loss, build_divide(g, dot, build_with_arg(call, PRIM_MAXIMUM, lengths, "eps")));
}

#define UNREDUCED ", reduction: str='none'"
#define AVERAGED ", reduction: str='mean'"

static const Op rows[] = {
    OP("nn.losses.cross_entropy", "logits, targets, weights=None, axis=-1, label_smoothing=0.0" UNREDUCED,
       lower_cross_entropy),
    OP("fast.cross_entropy", "logits, targets", lower_fast_cross_entropy),
    OP("nn.losses.binary_cross_entropy", "inputs, targets, weights=None, with_logits=True" AVERAGED,
       lower_binary_cross_entropy),
    OP("nn.losses.nll_loss", "inputs, targets, axis=-1" UNREDUCED, lower_nll),
    OP("nn.losses.gaussian_nll_loss", "inputs, targets, vars, full=False, eps=1e-06" AVERAGED,
       lower_gaussian_nll),
    OP("nn.losses.kl_div_loss", "inputs, targets, axis=-1" UNREDUCED, lower_kl_div),
    OP("nn.losses.l1_loss", "predictions, targets" AVERAGED, lower_l1),
    OP("nn.losses.mse_loss", "predictions, targets" AVERAGED, lower_mse),
    OP("nn.losses.smooth_l1_loss", "predictions, targets, beta=1.0" AVERAGED, lower_smooth_l1),
    OP("nn.losses.huber_loss", "inputs, targets, delta=1.0" UNREDUCED, lower_huber),
    OP("nn.losses.log_cosh_loss", "inputs, targets" UNREDUCED, lower_log_cosh),
    OP("nn.losses.hinge_loss", "inputs, targets" UNREDUCED, lower_hinge),
    OP("nn.losses.margin_ranking_loss", "inputs1, inputs2, targets, margin=0.0" UNREDUCED,
       lower_margin_ranking),
    OP("nn.losses.triplet_loss",
       "anchors, positives, negatives, axis=-1, p=2, margin=1.0, eps=1e-06" UNREDUCED, lower_triplet),
    OP("nn.losses.cosine_similarity_loss", "x1, x2, axis=1, eps=1e-08" UNREDUCED, lower_cosine_similarity),
};

DEFINE_FAMILY(loss, rows);
