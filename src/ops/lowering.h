// Building blocks that several families of ops share.
#pragma once

#include "graph/arithmetic.h"
#include "ops/table.h"

// Shapes.
Node *build_flatten(Graph *g, Node *x);
// With axes of extent 1 in front, if it has fewer than `rank`.
Node *build_at_rank(Graph *g, Node *x, int rank);
// Axes `first` to `end` - 1 replaced by `dims`.
Node *build_regroup(Graph *g, Node *x, int first, int end, Shape dims);
// As [before, within, after], where `within` covers axes `first` to `end` - 1.
Node *build_three_axes(Graph *g, Node *x, int first, int end);
// The chosen axes, in their order, after the others.
Node *build_axes_last(Graph *g, Node *x, Axes axes);
// The same change to a shape; it fails past the limits.
Shape shape_spliced(Graph *g, Shape shape, int first, int end, Shape dims);
// Fails unless they broadcast together.
Shape shape_of_both(Graph *g, Shape a, Shape b);
Node *build_stack(Graph *g, Nodes pieces, int axis);
// Each entry along the axis `count` times over.
Node *build_repeat(Graph *g, Node *x, int axis, int64_t count);
// The whole axis `count` times over.
Node *build_tile(Graph *g, Node *x, int axis, int64_t count);
// The two axes give way to a last one.
Node *build_diagonal(Graph *g, Node *x, int axis1, int axis2, int64_t offset);
// The same for the arguments "offset", "axis1" and "axis2".
Node *build_diagonal_of_call(const Call *call, Node *x);

// Elements.
static inline Node *build_as_float(Graph *g, Node *x) { return build_astype(g, x, at_least_float(x->dtype)); }
// Of a complex number, a float.
Node *build_abs(Graph *g, Node *x);
static inline Node *build_is_nan(Graph *g, Node *x) { return build_binary(g, PRIM_NOT_EQUAL, x, x); }
static inline Node *build_not(Graph *g, Node *x) { return build_unary(g, PRIM_LOGICAL_NOT, x); }
static inline Node *build_and(Graph *g, Node *a, Node *b) { return build_binary(g, PRIM_LOGICAL_AND, a, b); }
static inline Node *build_or(Graph *g, Node *a, Node *b) { return build_binary(g, PRIM_LOGICAL_OR, a, b); }
static inline Node *build_reciprocal(Graph *g, Node *x) { return one_over(g, build_as_float(g, x)); }
// Exact, unlike build_with_number; `number` takes the type of `a`.
static inline Node *build_with_integer(Graph *g, Prim prim, Node *a, int64_t number) {
  return build_binary(g, prim, a, build_integer(g, a->dtype, number));
}
// The argument `name` as the second operand, with Python's weak scalars.
static inline Node *build_with_arg(const Call *call, Prim prim, Node *a, const char *name) {
  return build_binary(call->g, prim, a, to_array_beside(call->g, arg(call, name), a->dtype, name));
}
// Elementwise mx.isclose with the arguments "rtol", "atol" and "equal_nan".
Node *build_is_close(const Call *call, Node *a, Node *b);
// `agree`, and with the argument "equal_nan" also wherever both are NaN.
Node *build_or_both_nan(const Call *call, Node *agree, Node *a, Node *b);

// Reductions; the axes stay, with extent 1. A sum widens bool and narrow integers to 32 bits.
Node *build_sum(Graph *g, Node *x, Axes axes);
Node *build_mean(Graph *g, Node *x, Axes axes);

// A logsumexp in its two parts, which apart keep the small differences between large values.
typedef struct {
  Node *most;    // the maximum
  Node *shifted; // x less that
  Node *log_sum; // the logsumexp of `shifted`
} ShiftedRows;

ShiftedRows build_shifted_rows(Graph *g, Node *x, Axes axes);
// x less its logsumexp, in the widened type.
Node *build_log_softmax(Graph *g, Node *x, Axes axes);
// build_softmax for every type, and for empty arrays.
Node *build_any_softmax(Graph *g, Node *x, Axes axes);

// How many of a sorted vector come before each of `values`; with `past_equals`, equal ones do. In index_type.
Node *build_search_sorted(Graph *g, Node *sorted, Node *values, bool past_equals);
// x[..., positions, ...] along `axis`, for positions known to be in range.
Node *build_take_unchecked(Graph *g, Node *x, Node *positions, int axis);

Node *build_einsum(Graph *g, const char *subscripts, Nodes operands);
