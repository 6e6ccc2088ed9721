// The primitives that work along axes: reductions, scans, their composites, products and sorts.
#include <assert.h>

#include "graph/build.h"

static Shape reduced_shape(Shape shape, Axes axes, int64_t *dims) {
  for (int axis = 0; axis < shape.rank; axis++) dims[axis] = axes_have(axes, axis) ? 1 : shape.dims[axis];
  return (Shape){shape.rank, dims};
}

Node *build_reduce_field(Graph *g, Reducer reducer, int field, Node *x, Axes axes) {
  int64_t dims[MAX_RANK];
  Shape shape = reduced_shape(x->shape, axes, dims);
  if (reducer_info[reducer].field_count == 1 && shape_equal(shape, x->shape)) return x;
  if (reducer_takes_position(reducer) && shape_size_of(x->shape, axes) > UINT32_MAX)
    graph_fail(g, "a position in %s does not fit in uint32", node_type_text(g, x));
  ReduceAttrs attrs = {.reducer = reducer, .field = field};
  for (int axis = 0; axis < shape.rank; axis++)
    if (dims[axis] != x->shape.dims[axis]) attrs.axes |= axis_bit(axis);
  DType dtype = reducer_field_type(reducer, field, x->dtype);
  return graph_add(
      g, (Node){.prim = PRIM_REDUCE, .dtype = dtype, .shape = shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

Node *build_reduce(Graph *g, Reducer reducer, Node *x, Axes axes) {
  return build_reduce_field(g, reducer, reducer_takes_position(reducer) ? 1 : 0, x, axes);
}

Node *build_dot(Graph *g, Node *a, Node *b, int axis) {
  Node *terms = build_multiply(g, a, b);
  return node_dim(terms, axis) == 1 ? build_with_number(g, PRIM_ADD, terms, 0)
                                    : build_reduce(g, REDUCER_SUM, terms, axis_bit(axis));
}

Node *build_sum_to(Graph *g, Node *x, Shape shape) {
  int added = x->shape.rank - shape.rank;
  assert(added >= 0);
  Axes axes = axes_below(added);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] == 1) axes |= axis_bit(added + axis);
  return build_reshape(g, build_reduce(g, REDUCER_SUM, x, axes), shape);
}

// An exclusive scan is an inclusive one of the operand moved along by one, with the identity in the gap.
Node *build_scan(Graph *g, Reducer reducer, Node *x, int axis, bool reverse, bool inclusive) {
  int64_t extent = node_dim(x, axis);
  if (!inclusive && extent > 0) {
    Node *identity = build_scalar(g, x->dtype, reducer_identity(reducer, x->dtype));
    x = build_pad_axis(g, build_slice_axis(g, x, axis, reverse, extent - 1, 1), axis, !reverse, reverse,
                       identity);
  }
  if (extent <= 1) return x;
  ScanAttrs attrs = {reducer, axis, reverse};
  return graph_add(
      g, (Node){.prim = PRIM_SCAN, .dtype = x->dtype, .shape = x->shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

static void require_inexact(Graph *g, const Node *x) {
  if (!dtype_is_inexact(x->dtype)) graph_fail(g, "needs a floating-point type, not %s", node_type_text(g, x));
}

Node *build_gelu(Graph *g, Node *x, GeluForm form) {
  require_inexact(g, x);
  GeluAttrs attrs = {form};
  return graph_add(
      g, (Node){.prim = PRIM_GELU, .dtype = x->dtype, .shape = x->shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

static Node *build_over_rows(Graph *g, Prim prim, Node *x, RowAttrs attrs) {
  require_inexact(g, x);
  int64_t dims[MAX_RANK];
  Shape shape = prim == PRIM_SOFTMAX ? x->shape : reduced_shape(x->shape, attrs.axes, dims);
  return graph_add(g,
                   (Node){.prim = prim, .dtype = x->dtype, .shape = shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

Node *build_softmax(Graph *g, Node *x, Axes axes) {
  return build_over_rows(g, PRIM_SOFTMAX, x, (RowAttrs){.axes = axes});
}

Node *build_logsumexp(Graph *g, Node *x, Axes axes) {
  return build_over_rows(g, PRIM_LOGSUMEXP, x, (RowAttrs){.axes = axes});
}

Node *build_variance(Graph *g, Node *x, Axes axes, double divisor) {
  return build_over_rows(g, PRIM_VARIANCE, x, (RowAttrs){axes, divisor});
}

Node *build_norm(Graph *g, Prim prim, Node *x, double eps) {
  require_inexact(g, x);
  if (x->shape.rank == 0) graph_fail(g, "a scalar has no axis to normalise");
  NormAttrs attrs = {eps};
  return graph_add(
      g, (Node){.prim = prim, .dtype = x->dtype, .shape = x->shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

static Shape with_matrix(Graph *g, Shape batch, int64_t rows, int64_t columns) {
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, batch.rank + 2);
  for (int axis = 0; axis < batch.rank; axis++) dims[axis] = batch.dims[axis];
  dims[batch.rank] = rows;
  dims[batch.rank + 1] = columns;
  return (Shape){batch.rank + 2, dims};
}

Node *build_addmm(Graph *g, Node *c, Node *a, Node *b, double alpha, double beta) {
  Shape batch;
  if (a->shape.rank < 2 || b->shape.rank < 2 || node_dim(a, -1) != node_dim(b, -2) ||
      !shape_broadcast(g->cx, matrix_batch(a), matrix_batch(b), &batch))
    graph_fail(g, "%s and %s cannot be multiplied as matrices", node_type_text(g, a), node_type_text(g, b));
  DType dtype = dtype_promote(dtype_promote(a->dtype, b->dtype), c ? c->dtype : DT_BOOL);
  if (!dtype_is_inexact(dtype))
    graph_fail(g, "needs floating-point types, not %s and %s", node_type_text(g, a), node_type_text(g, b));
  int64_t rows = node_dim(a, -2), depth = node_dim(a, -1), columns = node_dim(b, -1);
  Shape shape = with_matrix(g, batch, rows, columns);
  shape_check(g->cx, g->here, shape);
  // One matrix shared by a batch makes one tall product, and so one product for its gradient too.
  if (batch.rank > 0 && node_size(b) == depth * columns && node_size(a) > 0 && columns > 0) {
    int64_t all_rows = shape_size(batch) * rows;
    if (c) c = build_reshape(g, build_broadcast(g, c, shape), SHAPE(all_rows, columns));
    a = build_reshape(g, a, SHAPE(all_rows, depth));
    return build_reshape(g, build_addmm(g, c, a, build_reshape(g, b, SHAPE(depth, columns)), alpha, beta),
                         shape);
  }
  Node *operands[3];
  operands[0] = build_broadcast(g, build_astype(g, a, dtype), with_matrix(g, batch, rows, depth));
  operands[1] = build_broadcast(g, build_astype(g, b, dtype), with_matrix(g, batch, depth, columns));
  operands[2] = c ? build_broadcast(g, build_astype(g, c, dtype), shape) : NULL;
  MatmulAttrs attrs = {.alpha = alpha, .beta = beta};
  return graph_add(g, (Node){.prim = PRIM_MATMUL,
                             .dtype = dtype,
                             .shape = shape,
                             .operand_count = c ? 3 : 2,
                             .operands = operands,
                             WITH_ATTRS(attrs)});
}

Node *build_matmul(Graph *g, Node *a, Node *b) { return build_addmm(g, NULL, a, b, 1, 0); }

Node *build_segmented_matmul(Graph *g, Node *a, Node *b, Node *bounds) {
  Shape batch = {bounds->shape.rank - 1, bounds->shape.dims};
  return graph_add(g, (Node){.prim = PRIM_SEGMENTED_MATMUL,
                             .dtype = a->dtype,
                             .shape = with_matrix(g, batch, node_dim(a, 0), node_dim(b, 1)),
                             OPERANDS(a, b, bounds)});
}

Node *build_block_matmul(Graph *g, Node *a, Node *b, Node *bounds, int64_t block) {
  Shape batch = {bounds->shape.rank - 3, bounds->shape.dims};
  a = build_broadcast(g, a, with_matrix(g, batch, node_dim(a, -2), node_dim(a, -1)));
  b = build_broadcast(g, b, with_matrix(g, batch, node_dim(b, -2), node_dim(b, -1)));
  BlockMatmulAttrs attrs = {block};
  return graph_add(g, (Node){.prim = PRIM_BLOCK_MATMUL,
                             .dtype = a->dtype,
                             .shape = with_matrix(g, batch, node_dim(a, -2), node_dim(b, -1)),
                             OPERANDS(a, b, bounds),
                             WITH_ATTRS(attrs)});
}

Node *build_sort(Graph *g, Prim prim, Node *x, int axis) {
  if (prim == PRIM_ARGSORT && node_dim(x, axis) > UINT32_MAX)
    graph_fail(g, "a position in %s does not fit in uint32", node_type_text(g, x));
  int last = x->shape.rank - 1;
  x = build_move_axis(g, x, axis, last);
  DType dtype = prim == PRIM_ARGSORT ? DT_UINT32 : x->dtype;
  return build_move_axis(
      g, graph_add(g, (Node){.prim = prim, .dtype = dtype, .shape = x->shape, OPERANDS(x)}), last, axis);
}

Node *build_result(Graph *g, Node *several, int index) {
  assert(index < several->result_count);
  ResultAttrs attrs = {index};
  ArrayType type = several->results[index];
  return graph_add(g, (Node){.prim = PRIM_RESULT,
                             .dtype = type.dtype,
                             .shape = type.shape,
                             OPERANDS(several),
                             WITH_ATTRS(attrs)});
}
