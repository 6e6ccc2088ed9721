// Builders for the primitives that fuse. Axes are not negative. A builder that would change nothing returns
// its operand. Shapes that do not fit and types without a rule are the user's errors, and fail clearly.
#pragma once

#include "graph/graph.h"

// `tensor.data` must outlive the graph.
Node *build_constant(Graph *g, Tensor tensor);
Node *build_scalar(Graph *g, DType dtype, Scalar value);
Node *build_number(Graph *g, DType dtype, double value);
Node *build_integer(Graph *g, DType dtype, int64_t value);
Node *build_full(Graph *g, DType dtype, Shape shape, double value);
// 0 to count - 1, in index_type(count).
Node *build_iota(Graph *g, int64_t count);
// The same along one axis of an array of rank `rank` whose other extents are 1.
Node *build_iota_along(Graph *g, int64_t count, int axis, int rank);
// int32 where it holds every index below `extent`, otherwise int64.
DType index_type(int64_t extent);

// These promote and broadcast their operands.
Node *build_unary(Graph *g, Prim prim, Node *x);
Node *build_binary(Graph *g, Prim prim, Node *a, Node *b);
Node *build_select(Graph *g, Node *condition, Node *a, Node *b);
// `number` takes the type of `a`.
Node *build_with_number(Graph *g, Prim prim, Node *a, double number);
static inline Node *build_add(Graph *g, Node *a, Node *b) { return build_binary(g, PRIM_ADD, a, b); }
static inline Node *build_subtract(Graph *g, Node *a, Node *b) {
  return build_binary(g, PRIM_SUBTRACT, a, b);
}
static inline Node *build_multiply(Graph *g, Node *a, Node *b) {
  return build_binary(g, PRIM_MULTIPLY, a, b);
}
static inline Node *build_divide(Graph *g, Node *a, Node *b) { return build_binary(g, PRIM_DIVIDE, a, b); }

Node *build_astype(Graph *g, Node *x, DType dtype);
Node *build_widened(Graph *g, Node *x);
// A cast back from the widened type, whose rounding a fused kernel may leave out.
Node *build_narrowed(Graph *g, Node *x, DType dtype);
static inline bool is_explicit_cast(const Node *node) {
  return node->prim == PRIM_ASTYPE && !node->attrs_size;
}
// mx.view: the last extent scales by the ratio of the element sizes.
Node *build_view(Graph *g, Node *x, DType dtype);
Node *build_check_index(Graph *g, Node *index, int64_t extent, bool wraps);

// Always a new node: COPY gives a value an identity of its own to differentiate by.
Node *build_copy(Graph *g, Node *x);
Node *build_stop_gradient(Graph *g, Node *x);
Node *build_reshape(Graph *g, Node *x, Shape shape);
Node *build_expand_dims(Graph *g, Node *x, int axis);
Node *build_squeeze(Graph *g, Node *x, Axes axes);
Node *build_broadcast(Graph *g, Node *x, Shape shape);
Node *build_transpose(Graph *g, Node *x, const int *order);
Node *build_swap_axes(Graph *g, Node *x, int a, int b);
// The axes before the last two.
static inline Shape matrix_batch(const Node *x) { return (Shape){x->shape.rank - 2, x->shape.dims}; }
static inline Node *build_matrix_transpose(Graph *g, Node *x) {
  return build_swap_axes(g, x, x->shape.rank - 2, x->shape.rank - 1);
}
Node *build_move_axis(Graph *g, Node *x, int from, int to);
Node *build_slice(Graph *g, Node *x, const SliceAxis *axes, Shape shape);
Node *build_slice_axis(Graph *g, Node *x, int axis, int64_t start, int64_t count, int64_t step);
Node *build_flip(Graph *g, Node *x, int axis);
Node *build_as_strided(Graph *g, Node *x, Shape shape, const int64_t *strides, int64_t offset);

// `low` and `high` have an entry per axis; `value` has one element.
Node *build_pad(Graph *g, Node *x, const int64_t *low, const int64_t *high, Node *value);
Node *build_pad_axis(Graph *g, Node *x, int axis, int64_t low, int64_t high, Node *value);
Node *build_concatenate(Graph *g, Node *const *pieces, size_t count, int axis);
// In the forms of graph/attrs.h.
Node *build_gather(Graph *g, Node *x, Node *index);
Node *build_scatter(Graph *g, Node *x, Node *index, Node *updates, ScatterAttrs attrs);
Node *build_slice_update(Graph *g, Node *x, Node *update, const SliceAxis *axes);

// The axes stay, with extent 1. ARGMIN and ARGMAX give the position.
Node *build_reduce(Graph *g, Reducer reducer, Node *x, Axes axes);
Node *build_reduce_field(Graph *g, Reducer reducer, int field, Node *x, Axes axes);
// The sum of a * b along one axis. Like a library's, it starts from +0 even when there is one term.
Node *build_dot(Graph *g, Node *a, Node *b, int axis);
// The inverse of a broadcast.
Node *build_sum_to(Graph *g, Node *x, Shape shape);
Node *build_scan(Graph *g, Reducer reducer, Node *x, int axis, bool reverse, bool inclusive);

Node *build_gelu(Graph *g, Node *x, GeluForm form);
Node *build_softmax(Graph *g, Node *x, Axes axes);
Node *build_logsumexp(Graph *g, Node *x, Axes axes);
Node *build_variance(Graph *g, Node *x, Axes axes, double divisor);
// RMS_NORM or LAYER_NORM.
Node *build_norm(Graph *g, Prim prim, Node *x, double eps);
// Of rank 2 or more; these promote, and broadcast the batch axes and `c`.
Node *build_matmul(Graph *g, Node *a, Node *b);
Node *build_addmm(Graph *g, Node *c, Node *a, Node *b, double alpha, double beta);
// The batch axes of a and b broadcast to those of the bounds.
Node *build_block_matmul(Graph *g, Node *a, Node *b, Node *bounds, int64_t block);
Node *build_segmented_matmul(Graph *g, Node *a, Node *b, Node *bounds);
// SORT or ARGSORT along any axis.
Node *build_sort(Graph *g, Prim prim, Node *x, int axis);
Node *build_result(Graph *g, Node *several, int index);
