// Reductions, softmax and scans.
#include <math.h>

#include "ops/lowering.h"

static Node *for_accumulating(Graph *g, Node *x) {
  if (x->dtype == DT_BOOL) return build_astype(g, x, DT_INT32);
  return dtype_is_integer(x->dtype) ? build_widened(g, x) : x;
}

Node *build_sum(Graph *g, Node *x, Axes axes) {
  return build_reduce(g, REDUCER_SUM, for_accumulating(g, x), axes);
}

// The sum stays wide, since a float16 one may overflow where the mean does not.
Node *build_mean(Graph *g, Node *x, Axes axes) {
  x = build_as_float(g, x);
  Node *sum = build_reduce(g, REDUCER_SUM, build_widened(g, x), axes);
  return build_astype(g, build_with_number(g, PRIM_DIVIDE, sum, (double)shape_size_of(x->shape, axes)),
                      x->dtype);
}

// The array "a" and its axes "axis".
typedef struct {
  Node *x;
  Axes axes;
} Rows;

static Rows arg_rows(const Call *call) {
  Node *x = arg_array(call, "a");
  return (Rows){x, arg_axes(call, "axis", x->shape.rank)};
}

static Node *finish(const Call *call, Rows rows, Node *reduced) {
  return arg_bool(call, "keepdims") ? reduced : build_squeeze(call->g, reduced, rows.axes);
}

static void require_elements(Graph *g, Rows rows, Axes within) {
  if (shape_size_of(rows.x->shape, within) == 0)
    graph_fail(g, "%s has no elements to reduce", node_type_text(g, rows.x));
}

static Node *lower_accumulation(const Call *call) {
  Rows rows = arg_rows(call);
  if (!rows.axes) return rows.x;
  return finish(call, rows,
                build_reduce(call->g, call->variant, for_accumulating(call->g, rows.x), rows.axes));
}

static Node *lower_truth(const Call *call) {
  Rows rows = arg_rows(call);
  return finish(call, rows,
                build_reduce(call->g, call->variant, build_astype(call->g, rows.x, DT_BOOL), rows.axes));
}

static Node *lower_count_nonzero(const Call *call) {
  Rows rows = arg_rows(call);
  return finish(call, rows, build_sum(call->g, build_astype(call->g, rows.x, DT_BOOL), rows.axes));
}

static Node *extreme(const Call *call, Reducer reducer) {
  Rows rows = arg_rows(call);
  require_elements(call->g, rows, rows.axes);
  return finish(call, rows, build_reduce(call->g, reducer, rows.x, rows.axes));
}

static Node *lower_extreme(const Call *call) { return extreme(call, call->variant); }

static Value lower_minmax(const Call *call) {
  Node *least = extreme(call, REDUCER_MIN);
  return arrays_value(call->cx, VALUE_TUPLE, (Node *[]){least, extreme(call, REDUCER_MAX)}, 2);
}

static Node *lower_position(const Call *call) {
  if (value_is_sequence(arg(call, "axis"))) fail_kind(call->g, arg(call, "axis"), "axis", "an int or None");
  Rows rows = arg_rows(call);
  require_elements(call->g, rows, axes_below(rows.x->shape.rank));
  return extreme(call, call->variant);
}

static Node *lower_mean(const Call *call) {
  Rows rows = arg_rows(call);
  return finish(call, rows, build_mean(call->g, rows.x, rows.axes));
}

static Node *variance_of(Graph *g, Node *x, Axes axes, double divisor) {
  if (x->dtype != DT_COMPLEX64) return build_variance(g, x, axes, divisor);
  // The parts are divided together, or a constant one would give 0 / 0 where the divisor is zero.
  Node *of_real = build_variance(g, build_unary(g, PRIM_REAL, x), axes, 1);
  Node *squares = build_add(g, of_real, build_variance(g, build_unary(g, PRIM_IMAG, x), axes, 1));
  return build_divide(g, squares, build_number(g, squares->dtype, divisor));
}

enum { VARIANCE, DEVIATION };

static Node *lower_spread(const Call *call) {
  Graph *g = call->g;
  Rows rows = arg_rows(call);
  int64_t lost = arg_int(call, arg_given(call, "correction") ? "correction" : "ddof");
  double divisor = fmax((double)(shape_size_of(rows.x->shape, rows.axes) - lost), 0);
  Node *x = build_as_float(g, rows.x);
  Node *spread = variance_of(g, build_widened(g, x), rows.axes, divisor);
  if (call->variant == DEVIATION) spread = build_unary(g, PRIM_SQRT, spread);
  return finish(call, rows, dtype_is_half(x->dtype) ? build_astype(g, spread, x->dtype) : spread);
}

ShiftedRows build_shifted_rows(Graph *g, Node *x, Axes axes) {
  require_elements(g, (Rows){x, axes}, axes);
  Node *most = build_stop_gradient(g, build_reduce(g, REDUCER_MAX, x, axes));
  Node *shifted = build_subtract(g, x, most);
  return (ShiftedRows){most, shifted,
                       build_unary(g, PRIM_LOG, summed(g, build_unary(g, PRIM_EXP, shifted), axes))};
}

// The composite primitives take real numbers only.
static Node *logsumexp_of(Graph *g, Node *x, Axes axes) {
  if (x->dtype != DT_COMPLEX64) return build_logsumexp(g, x, axes);
  ShiftedRows rows = build_shifted_rows(g, x, axes);
  return build_add(g, rows.log_sum, rows.most);
}

static Node *lower_logsumexp(const Call *call) {
  Rows rows = arg_rows(call);
  require_elements(call->g, rows, axes_below(rows.x->shape.rank));
  return finish(call, rows, logsumexp_of(call->g, build_as_float(call->g, rows.x), rows.axes));
}

Node *build_log_softmax(Graph *g, Node *x, Axes axes) {
  ShiftedRows rows = build_shifted_rows(g, build_widened(g, build_as_float(g, x)), axes);
  return build_subtract(g, rows.shifted, rows.log_sum);
}

Node *build_any_softmax(Graph *g, Node *x, Axes axes) {
  if (node_size(x) == 0) return x;
  if (x->dtype == DT_COMPLEX64) return build_unary(g, PRIM_EXP, build_log_softmax(g, x, axes));
  return build_softmax(g, build_as_float(g, x), axes);
}

static Node *lower_softmax(const Call *call) {
  Rows rows = arg_rows(call);
  return build_any_softmax(call->g, rows.x, rows.axes);
}

static Node *lower_trace(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  Node *diagonal = build_astype(g, build_diagonal_of_call(call, x), arg_dtype(call, "dtype", x->dtype));
  Axes last = axis_bit(diagonal->shape.rank - 1);
  return build_squeeze(g, build_sum(g, diagonal, last), last);
}

static Node *all_true(Graph *g, Node *x) {
  return build_reshape(g, build_reduce(g, REDUCER_PRODUCT, x, axes_below(x->shape.rank)), SCALAR_SHAPE);
}

static Node *lower_allclose(const Call *call) {
  Pair in = arg_array_pair(call, "a", "b");
  return all_true(call->g, build_is_close(call, in.a, in.b));
}

static Node *lower_array_equal(const Call *call) {
  Graph *g = call->g;
  Pair in = arg_pair(call, "a", "b");
  if (!shape_equal(in.a->shape, in.b->shape)) return build_number(g, DT_BOOL, 0);
  return all_true(g, build_or_both_nan(call, build_binary(g, PRIM_EQUAL, in.a, in.b), in.a, in.b));
}

static Node *scan_of(const Call *call, Reducer reducer, Node *x) {
  int axis = arg_axis_or_flatten(call, "axis", &x);
  return build_scan(call->g, reducer, x, axis, arg_bool(call, "reverse"), arg_bool(call, "inclusive"));
}

static Node *lower_scan(const Call *call) { return scan_of(call, call->variant, arg_array(call, "a")); }

static Node *lower_typed_scan(const Call *call) {
  Node *x = arg_array(call, "a");
  x = build_astype(call->g, x, arg_dtype(call, "dtype", x->dtype));
  if (x->dtype == DT_BOOL && call->variant == REDUCER_SUM) x = build_astype(call->g, x, DT_INT32);
  return scan_of(call, call->variant, x);
}

static Node *lower_logcumsumexp(const Call *call) {
  return scan_of(call, REDUCER_LOGADDEXP, build_as_float(call->g, arg_array(call, "a")));
}

#define OVER_AXES "a, /, axis=None, keepdims=False"
#define SPREAD OVER_AXES ", ddof=0, *, correction=None"
#define SCAN "a, /, axis=None, *, reverse=False, inclusive=True"
#define TYPED_SCAN SCAN ", dtype: Dtype=None"

static const Op rows[] = {
    OP("sum", OVER_AXES, lower_accumulation, .variant = REDUCER_SUM, .use = ALSO_METHOD),
    OP("prod", OVER_AXES, lower_accumulation, .variant = REDUCER_PRODUCT, .use = ALSO_METHOD),
    OP("all", OVER_AXES, lower_truth, .variant = REDUCER_PRODUCT, .use = ALSO_METHOD),
    OP("any", OVER_AXES, lower_truth, .variant = REDUCER_SUM, .use = ALSO_METHOD),
    OP("count_nonzero", "a, /, axis=None, *, keepdims=False", lower_count_nonzero),
    OP("min", OVER_AXES, lower_extreme, .variant = REDUCER_MIN, .use = ALSO_METHOD),
    OP("max", OVER_AXES, lower_extreme, .variant = REDUCER_MAX, .use = ALSO_METHOD),
    VALUE_OP("minmax", OVER_AXES, lower_minmax),
    OP("argmin", OVER_AXES, lower_position, .variant = REDUCER_ARGMIN, .use = ALSO_METHOD),
    OP("argmax", OVER_AXES, lower_position, .variant = REDUCER_ARGMAX, .use = ALSO_METHOD),
    OP("mean", OVER_AXES, lower_mean, .use = ALSO_METHOD),
    OP("var", SPREAD, lower_spread, .variant = VARIANCE, .use = ALSO_METHOD),
    OP("std", SPREAD, lower_spread, .variant = DEVIATION, .use = ALSO_METHOD),
    OP("logsumexp", OVER_AXES, lower_logsumexp, .use = ALSO_METHOD),
    OP("softmax", "a, /, axis=None, *, precise=False", lower_softmax),
    OP("trace", "a, /, offset=0, axis1=0, axis2=1, dtype: Dtype=None", lower_trace),
    OP("allclose", "a, b, /, rtol=1e-05, atol=1e-08, *, equal_nan=False", lower_allclose),
    OP("array_equal", "a, b, *, equal_nan=False", lower_array_equal),
    OP("cumsum", TYPED_SCAN, lower_typed_scan, .variant = REDUCER_SUM, .use = ALSO_METHOD),
    OP("cumulative_sum", TYPED_SCAN, lower_typed_scan, .variant = REDUCER_SUM),
    OP("cumprod", TYPED_SCAN, lower_typed_scan, .variant = REDUCER_PRODUCT, .use = ALSO_METHOD),
    OP("cumulative_prod", TYPED_SCAN, lower_typed_scan, .variant = REDUCER_PRODUCT),
    OP("cummin", SCAN, lower_scan, .variant = REDUCER_MIN, .use = ALSO_METHOD),
    OP("cummax", SCAN, lower_scan, .variant = REDUCER_MAX, .use = ALSO_METHOD),
    OP("logcumsumexp", SCAN, lower_logcumsumexp, .use = ALSO_METHOD),
};

DEFINE_FAMILY(reduction, rows);
