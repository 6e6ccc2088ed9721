// Losses over class scores [N, C, ...] and labels [N, ...].
#include "read/onnx/operator.h"

static Node *negative_log_likelihood(OpCall *c, Node *log_p) {
  enum { MEAN, SUM, NONE };
  Graph *g = c->g;
  int64_t classes = node_dim(log_p, 1);
  Node *labels = required_input_as(c, 1, shape_with(g->cx, log_p->shape, 1, 1)),
       *per_class = optional_input_as(c, 2, SHAPE(classes));
  Node *counts = build_full(g, DT_BOOL, labels->shape, 1);
  if (has_attr(c, "ignore_index"))
    counts =
        build_binary(g, PRIM_NOT_EQUAL, labels, build_integer(g, DT_INT64, attr_int(c, "ignore_index", 0)));
  labels = kept_where(g, counts, labels);
  Node *weights = build_astype(g, per_class ? build_take(g, per_class, labels, 0) : counts, log_p->dtype);
  Node *losses = kept_where(
      g, counts, build_multiply(g, negated(g, build_take_along_axis(g, log_p, labels, 1)), weights));
  int reduction = attr_choice(c, "reduction", CHOICES("mean", "sum", "none"));
  if (reduction == NONE) return entry_at(g, losses, 1, 0);
  Axes all = axes_below(losses->shape.rank);
  Node *total = summed(g, losses, all);
  return build_squeeze(
      g, reduction == SUM ? total : build_divide(g, total, summed(g, kept_where(g, counts, weights), all)),
      all);
}

static Node *lower_likelihood(OpCall *c) {
  Node *x = float_input(c, 0, 2, MAX_RANK);
  return build_astype(c->g, negative_log_likelihood(c, build_widened(c->g, x)), x->dtype);
}

static Node *lower_cross_entropy(OpCall *c) {
  Node *x = float_input(c, 0, 2, MAX_RANK), *log_p = exact_log_softmax(c->g, x, axis_bit(1));
  set_output(c, 1, build_astype(c->g, log_p, x->dtype));
  return build_astype(c->g, negative_log_likelihood(c, log_p), x->dtype);
}

static const OperatorRule rows[] = {
    OPERATOR("NegativeLogLikelihoodLoss", 2, 3, "ignore_index reduction", lower_likelihood),
    OPERATOR("SoftmaxCrossEntropyLoss", 2, 3, "ignore_index reduction", lower_cross_entropy),
};
DEFINE_OPERATORS(losses, rows);
