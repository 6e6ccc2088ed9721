// Norms of vectors and matrices. They are computed in the widened type, and keep their axes until the end.
#include "ops/linalg/norm.h"

#include <math.h>

#include "graph/arithmetic.h"
#include "ops/linalg/matrix.h"

static Node *magnitudes(Graph *g, Node *a) {
  DType real = a->dtype == DT_COMPLEX64 ? DT_FLOAT32 : dtype_widened(at_least_float(a->dtype));
  return build_astype(g, build_unary(g, PRIM_ABS, build_astype(g, a, dtype_promote(a->dtype, real))), real);
}

static Node *euclidean(Graph *g, Node *a, Axes axes) {
  DType dtype = a->dtype == DT_COMPLEX64 ? DT_FLOAT32 : at_least_float(a->dtype);
  Node *x = a->dtype == DT_COMPLEX64 ? magnitudes(g, a) : build_astype(g, a, dtype_widened(dtype));
  return build_astype(g, build_unary(g, PRIM_SQRT, summed(g, squared(g, x), axes)), dtype);
}

// The largest for a positive order, otherwise the smallest.
static Node *extreme(Graph *g, Node *x, double order, int axis) {
  if (!node_dim(x, axis)) graph_fail(g, "an empty axis has no norm of order %g", order);
  return build_reduce(g, order > 0 ? REDUCER_MAX : REDUCER_MIN, x, axis_bit(axis));
}

static Node *vector_norm(Graph *g, Node *a, double order, int axis) {
  Node *x = magnitudes(g, a);
  if (isinf(order)) return extreme(g, x, order, axis);
  if (order == 1) return summed(g, x, axis_bit(axis));
  if (order == 0)
    return summed(g, build_astype(g, build_with_number(g, PRIM_NOT_EQUAL, x, 0), x->dtype), axis_bit(axis));
  return build_with_number(g, PRIM_POWER,
                           summed(g, build_with_number(g, PRIM_POWER, x, order), axis_bit(axis)), 1 / order);
}

// They lie along `column`, and `row` has extent 1.
static Node *singular_values(Graph *g, Node *a, int row, int column) {
  if (!dtype_is_inexact(a->dtype) || dtype_is_half(a->dtype))
    graph_fail(g, "this norm needs float32, float64 or complex64, not %s", node_type_text(g, a));
  int order[MAX_RANK], inverse[MAX_RANK], count = 0, rank = a->shape.rank;
  for (int axis = 0; axis < rank; axis++)
    if (axis != row && axis != column) order[count++] = axis;
  order[count++] = row;
  order[count] = column;
  for (int i = 0; i < rank; i++) inverse[order[i]] = i;
  Node *values = build_factors(g, PRIM_SVD, build_transpose(g, a, order), (LinalgAttrs){0}).parts[0];
  return build_transpose(g, matrix_row(g, values), inverse);
}

static Node *matrix_norm(Graph *g, Node *a, double order, int row, int column) {
  if (isinf(order)) return extreme(g, summed(g, magnitudes(g, a), axis_bit(column)), order, row);
  if (fabs(order) == 1) return extreme(g, summed(g, magnitudes(g, a), axis_bit(row)), order, column);
  if (fabs(order) != 2)
    graph_fail(g, "a matrix has norms of order 1, 2, inf and their negatives, not %g", order);
  return extreme(g, singular_values(g, a, row, column), order, column);
}

static Node *norm_over(const Call *call, Node *a, Axes axes) {
  Graph *g = call->g;
  if (!arg_given(call, "ord") && !arg_given(call, "axis")) return euclidean(g, a, axes);
  int count = __builtin_popcountll(axes);
  if (count < 1 || count > 2)
    graph_fail(g, "a norm takes 1 or 2 axes, not %d of %s", count, node_type_text(g, a));
  if (!arg_given(call, "ord")) return euclidean(g, a, axes);
  Ints given = arg_given(call, "axis") ? arg_ints(call, "axis") : (Ints){(int64_t[]){0, 1}, count};
  int row = to_axis(g, given.items[0], a->shape.rank),
      column = to_axis(g, given.items[count - 1], a->shape.rank);

  if (arg(call, "ord").kind == VALUE_STRING) {
    bool is_nuclear = arg_choice(call, "ord", CHOICES("nuc", "fro", "f")) == 0;
    if (count == 1) graph_fail(g, "the norm '%s' is for matrices, and takes 2 axes", arg_string(call, "ord"));
    return is_nuclear ? summed(g, singular_values(g, a, row, column), axes) : euclidean(g, a, axes);
  }
  double order = arg_float(call, "ord");
  if (count == 1 && order == 2) return euclidean(g, a, axes);
  Node *norm = count == 1 ? vector_norm(g, a, order, row) : matrix_norm(g, a, order, row, column);
  return build_astype(g, norm, at_least_float(a->dtype));
}

Node *lower_linalg_norm(const Call *call) {
  Node *a = arg_array(call, "a");
  Axes axes = arg_axes(call, "axis", a->shape.rank);
  Node *norm = norm_over(call, a, axes);
  return arg_bool(call, "keepdims") ? norm : build_squeeze(call->g, norm, axes);
}
