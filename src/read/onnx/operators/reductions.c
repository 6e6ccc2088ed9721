// Reductions, scans and TopK.
#include "read/onnx/operator.h"

enum { SUM, PRODUCT, MIN, MAX, MEAN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

Node *mean_over(Graph *g, Node *x, Axes axes) {
  Node *sum = summed(g, dtype_is_float(x->dtype) ? build_widened(g, x) : build_astype(g, x, DT_INT64), axes);
  return build_narrowed(g, build_with_integer(g, PRIM_DIVIDE, sum, shape_size_of(x->shape, axes)), x->dtype);
}

static Node *reduced(Graph *g, int kind, Node *x, Axes axes) {
  static const Reducer plain[] = {REDUCER_SUM, REDUCER_PRODUCT, REDUCER_MIN, REDUCER_MAX};
  if (kind <= MAX) return build_reduce(g, plain[kind], x, axes);
  if (kind == MEAN) return mean_over(g, x, axes);
  x = dtype_is_float(x->dtype) || kind == L1 || kind == SUM_SQUARE ? build_widened(g, x)
                                                                   : build_astype(g, x, DT_FLOAT64);
  if (kind == LOG_SUM_EXP && node_size(x)) return build_logsumexp(g, x, axes);
  Node *sum = summed(g,
                     kind == L1                         ? build_abs(g, x)
                     : kind == L2 || kind == SUM_SQUARE ? squared(g, x)
                                                        : x,
                     axes);
  return kind == L1 || kind == SUM_SQUARE ? sum : build_unary(g, kind == L2 ? PRIM_SQRT : PRIM_LOG, sum);
}

static Node *with_kept_axes(OpCall *c, Node *result, Axes axes) {
  return attr_int(c, "keepdims", 1) ? result : build_squeeze(c->g, result, axes);
}

static Node *lower_reduce(OpCall *c) {
  Node *x = required_input(c, 0);
  Axes axes = to_axes(c->g, attr_or_input_ints(c, "axes", 1), x->shape.rank);
  if (!axes && !attr_int(c, "noop_with_empty_axes", 0)) axes = axes_below(x->shape.rank);
  return with_kept_axes(c, build_astype(c->g, reduced(c->g, c->variant, x, axes), x->dtype), axes);
}

static Node *from_the_end(Graph *g, Node *positions, int64_t extent) {
  return build_subtract(g, build_integer(g, DT_INT64, extent - 1), positions);
}

static Node *lower_arg_reduce(OpCall *c) {
  Graph *g = c->g;
  Node *x = required_input(c, 0);
  int axis = attr_axis(c, "axis", 0, x->shape.rank);
  bool takes_last = attr_int(c, "select_last_index", 0);
  if (!node_dim(x, axis)) graph_fail(g, "axis %d of %s is empty", axis, node_type_text(g, x));
  Node *at = build_astype(
      g, build_reduce(g, c->variant, takes_last ? build_flip(g, x, axis) : x, axis_bit(axis)), DT_INT64);
  return with_kept_axes(c, takes_last ? from_the_end(g, at, node_dim(x, axis)) : at, axis_bit(axis));
}

static Node *lower_cumulative(OpCall *c) {
  Node *x = c->variant == REDUCER_LOGADDEXP ? float_input(c, 0, 1, MAX_RANK) : required_input(c, 0);
  int64_t axis = optional_input(c, 1) ? known_int(c, required_input(c, 1)) : attr_int(c, "axis", 0);
  return build_scan(c->g, c->variant, x, to_axis(c->g, axis, x->shape.rank), attr_int(c, "reverse", 0),
                    !attr_int(c, "exclusive", 0));
}

// Sorts ascend and are stable, so for the largest a flip on both sides puts the first of equals first.
static Node *lower_top_k(OpCall *c) {
  Graph *g = c->g;
  Node *x = required_input(c, 0);
  int axis = attr_axis(c, "axis", -1, x->shape.rank);
  int64_t extent = node_dim(x, axis),
          k = optional_input(c, 1) ? known_int(c, required_input(c, 1)) : attr_count(c, "k", 0, -1);
  if (k < 0 || k > extent)
    graph_fail(g, "cannot take %" PRId64 " along axis %d of %s", k, axis, node_type_text(g, x));
  bool is_largest = attr_int(c, "largest", 1);
  Node *order = build_sort(g, PRIM_ARGSORT, is_largest ? build_flip(g, x, axis) : x, axis);
  order = build_astype(g, build_slice_axis(g, order, axis, is_largest ? extent - k : 0, k, 1), DT_INT64);
  if (is_largest) order = from_the_end(g, build_flip(g, order, axis), extent);
  set_output(c, 1, order);
  Node *taken =
      build_gather(g, build_three_axes(g, x, axis, axis + 1), build_three_axes(g, order, axis, axis + 1));
  return build_reshape(g, taken, order->shape);
}

#define REDUCTION(key, kind)                                                                                 \
  OPERATOR(key, 1, 2, "axes keepdims noop_with_empty_axes", lower_reduce, .variant = kind)

static const OperatorRule rows[] = {
    REDUCTION("ReduceSum", SUM),
    REDUCTION("ReduceProd", PRODUCT),
    REDUCTION("ReduceMin", MIN),
    REDUCTION("ReduceMax", MAX),
    REDUCTION("ReduceMean", MEAN),
    REDUCTION("ReduceL1", L1),
    REDUCTION("ReduceL2", L2),
    REDUCTION("ReduceSumSquare", SUM_SQUARE),
    REDUCTION("ReduceLogSum", LOG_SUM),
    REDUCTION("ReduceLogSumExp", LOG_SUM_EXP),
    OPERATOR("ArgMax", 1, 1, "axis keepdims select_last_index", lower_arg_reduce, .variant = REDUCER_ARGMAX),
    OPERATOR("ArgMin", 1, 1, "axis keepdims select_last_index", lower_arg_reduce, .variant = REDUCER_ARGMIN),
    OPERATOR("CumSum", 2, 2, "exclusive reverse", lower_cumulative, .variant = REDUCER_SUM),
    OPERATOR("CumProd", 2, 2, "exclusive reverse", lower_cumulative, .variant = REDUCER_PRODUCT),
    OPERATOR("LogCumSumExp", 1, 1, "axis", lower_cumulative, .variant = REDUCER_LOGADDEXP),
    OPERATOR("TopK", 1, 2, "axis k largest sorted", lower_top_k),
};
DEFINE_OPERATORS(reductions, rows);
