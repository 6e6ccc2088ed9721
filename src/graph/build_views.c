// Views, and the primitives that pick or replace elements.
#include <assert.h>

#include "base/numbers.h"
#include "graph/build.h"

Node *build_copy(Graph *g, Node *x) {
  return graph_add(g, (Node){.prim = PRIM_COPY, .dtype = x->dtype, .shape = x->shape, OPERANDS(x)});
}

Node *build_stop_gradient(Graph *g, Node *x) {
  return graph_add(g, (Node){.prim = PRIM_STOP_GRADIENT, .dtype = x->dtype, .shape = x->shape, OPERANDS(x)});
}

Node *build_reshape(Graph *g, Node *x, Shape shape) {
  if (shape_equal(x->shape, shape)) return x;
  shape_check(g->cx, g->here, shape);
  if (shape_size(shape) != node_size(x))
    graph_fail(g, "%s cannot be reshaped to %s", node_type_text(g, x), shape_text(g->cx, shape));
  return graph_add(g, (Node){.prim = PRIM_RESHAPE, .dtype = x->dtype, .shape = shape, OPERANDS(x)});
}

Node *build_expand_dims(Graph *g, Node *x, int axis) {
  int64_t dims[MAX_RANK + 1];
  for (int i = 0; i <= x->shape.rank; i++) dims[i] = i == axis ? 1 : x->shape.dims[i - (i > axis)];
  return build_reshape(g, x, (Shape){x->shape.rank + 1, dims});
}

Node *build_squeeze(Graph *g, Node *x, Axes axes) {
  int64_t dims[MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (!axes_have(axes, axis))
      dims[rank++] = x->shape.dims[axis];
    else if (x->shape.dims[axis] != 1)
      graph_fail(g, "axis %d of %s does not have extent 1", axis, node_type_text(g, x));
  }
  return build_reshape(g, x, (Shape){rank, dims});
}

Node *build_broadcast(Graph *g, Node *x, Shape shape) {
  if (shape_equal(x->shape, shape)) return x;
  bool fits = x->shape.rank <= shape.rank;
  for (int back = 1; fits && back <= x->shape.rank; back++)
    fits = node_dim(x, -back) == 1 || node_dim(x, -back) == shape.dims[shape.rank - back];
  if (!fits) graph_fail(g, "%s does not broadcast to %s", node_type_text(g, x), shape_text(g->cx, shape));
  return graph_add(g, (Node){.prim = PRIM_BROADCAST, .dtype = x->dtype, .shape = shape, OPERANDS(x)});
}

Node *build_transpose(Graph *g, Node *x, const int *order) {
  TransposeAttrs attrs = {0};
  int64_t dims[MAX_RANK];
  Axes seen = 0;
  bool moves = false;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (order[axis] < 0 || order[axis] >= x->shape.rank || axes_have(seen, order[axis]))
      graph_fail(g, "the axes are not a permutation of those of %s", node_type_text(g, x));
    seen |= axis_bit(order[axis]);
    moves |= order[axis] != axis;
    attrs.order[axis] = (int8_t)order[axis];
    dims[axis] = x->shape.dims[order[axis]];
  }
  if (!moves) return x;
  return graph_add(g, (Node){.prim = PRIM_TRANSPOSE,
                             .dtype = x->dtype,
                             .shape = {x->shape.rank, dims},
                             OPERANDS(x),
                             WITH_ATTRS(attrs)});
}

Node *build_swap_axes(Graph *g, Node *x, int a, int b) {
  int order[MAX_RANK];
  for (int axis = 0; axis < x->shape.rank; axis++) order[axis] = axis == a ? b : axis == b ? a : axis;
  return build_transpose(g, x, order);
}

Node *build_move_axis(Graph *g, Node *x, int from, int to) {
  int order[MAX_RANK];
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int others_before = axis - (axis > to);
    order[axis] = axis == to ? from : others_before + (others_before >= from);
  }
  return build_transpose(g, x, order);
}

// Checks that the window lies within x, and gives equal windows equal bytes. True if it is all of x.
static bool normalise_window(Graph *g, const Node *x, const SliceAxis *axes, Shape shape,
                             SliceAxis *normalised) {
  assert(shape.rank == x->shape.rank);
  shape_check(g->cx, g->here, shape);
  bool is_whole = true;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t count = shape.dims[axis], extent = x->shape.dims[axis];
    SliceAxis window = {count ? axes[axis].start : 0, count > 1 ? axes[axis].step : 1};
    __int128 last = window.start + (__int128)(count - 1) * window.step;
    if (count && (window.start < 0 || window.start >= extent || last < 0 || last >= extent || !window.step))
      graph_fail(g, "a slice of shape %s does not fit in axis %d of %s", shape_text(g->cx, shape), axis,
                 node_type_text(g, x));
    is_whole &= count == extent && window.step == 1;
    normalised[axis] = window;
  }
  return is_whole;
}

Node *build_slice(Graph *g, Node *x, const SliceAxis *axes, Shape shape) {
  SliceAxis window[MAX_RANK];
  if (normalise_window(g, x, axes, shape, window)) return x;
  return graph_add(g, (Node){.prim = PRIM_SLICE,
                             .dtype = x->dtype,
                             .shape = shape,
                             OPERANDS(x),
                             .attrs = window,
                             .attrs_size = shape.rank * sizeof *window});
}

Node *build_slice_axis(Graph *g, Node *x, int axis, int64_t start, int64_t count, int64_t step) {
  SliceAxis window[MAX_RANK];
  for (int i = 0; i < x->shape.rank; i++)
    window[i] = i == axis ? (SliceAxis){start, step} : (SliceAxis){0, 1};
  return build_slice(g, x, window, shape_with(g->cx, x->shape, axis, count));
}

Node *build_flip(Graph *g, Node *x, int axis) {
  return build_slice_axis(g, x, axis, node_dim(x, axis) - 1, node_dim(x, axis), -1);
}

Node *build_slice_update(Graph *g, Node *x, Node *update, const SliceAxis *axes) {
  SliceAxis window[MAX_RANK];
  bool is_whole = normalise_window(g, x, axes, update->shape, window);
  if (node_size(update) == 0) return x;
  update = build_astype(g, update, x->dtype);
  if (is_whole) return update;
  return graph_add(g, (Node){.prim = PRIM_SLICE_UPDATE,
                             .dtype = x->dtype,
                             .shape = x->shape,
                             OPERANDS(x, update),
                             .attrs = window,
                             .attrs_size = x->shape.rank * sizeof *window});
}

Node *build_as_strided(Graph *g, Node *x, Shape shape, const int64_t *strides, int64_t offset) {
  shape_check(g->cx, g->here, shape);
  AsStridedAttrs attrs = {0};
  if (shape_size(shape) > 0) {
    __int128 lowest = offset, highest = offset;
    attrs.offset = offset;
    for (int axis = 0; axis < shape.rank; axis++) {
      attrs.strides[axis] = shape.dims[axis] > 1 ? strides[axis] : 0;
      __int128 reach = (__int128)(shape.dims[axis] - 1) * strides[axis];
      *(reach < 0 ? &lowest : &highest) += reach;
    }
    if (lowest < 0 || highest >= node_size(x))
      graph_fail(g, "the shape %s, strides and offset reach outside %s", shape_text(g->cx, shape),
                 node_type_text(g, x));
  }
  return graph_add(
      g, (Node){.prim = PRIM_AS_STRIDED, .dtype = x->dtype, .shape = shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

Node *build_pad(Graph *g, Node *x, const int64_t *low, const int64_t *high, Node *value) {
  int64_t dims[MAX_RANK];
  Shape shape = {x->shape.rank, dims};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (low[axis] < 0 || high[axis] < 0) graph_fail(g, "the padding of axis %d is negative", axis);
    if (max64(low[axis], high[axis]) > MAX_ELEMENTS)
      graph_fail(g, "the padding of axis %d is too large", axis);
    dims[axis] = low[axis] + x->shape.dims[axis] + high[axis];
  }
  if (node_size(value) != 1)
    graph_fail(g, "the padding value must be a scalar, not %s", node_type_text(g, value));
  if (shape_equal(shape, x->shape)) return x;
  value = build_reshape(g, build_astype(g, value, x->dtype), SCALAR_SHAPE);
  return graph_add(g, (Node){.prim = PRIM_PAD,
                             .dtype = x->dtype,
                             .shape = shape,
                             OPERANDS(x, value),
                             .attrs = low,
                             .attrs_size = shape.rank * sizeof *low});
}

Node *build_pad_axis(Graph *g, Node *x, int axis, int64_t low, int64_t high, Node *value) {
  int64_t lows[MAX_RANK] = {0}, highs[MAX_RANK] = {0};
  lows[axis] = low;
  highs[axis] = high;
  return build_pad(g, x, lows, highs, value);
}

static bool equal_but_for(Shape a, Shape b, int except) {
  bool equal = a.rank == b.rank;
  for (int axis = 0; equal && axis < a.rank; axis++) equal = axis == except || a.dims[axis] == b.dims[axis];
  return equal;
}

Node *build_concatenate(Graph *g, Node *const *pieces, size_t count, int axis) {
  if (count == 0) graph_fail(g, "there are no arrays to join");
  DType dtype = pieces[0]->dtype;
  int64_t extent = 0;
  for (size_t i = 0; i < count; i++) {
    if (!equal_but_for(pieces[0]->shape, pieces[i]->shape, axis))
      graph_fail(g, "%s and %s cannot be joined along axis %d", node_type_text(g, pieces[0]),
                 node_type_text(g, pieces[i]), axis);
    dtype = dtype_promote(dtype, pieces[i]->dtype);
    extent = min64(extent + node_dim(pieces[i], axis), MAX_ELEMENTS + 1);
  }
  Node **kept = NEW_ARRAY(g->cx, Node *, count);
  int kept_count = 0;
  for (size_t i = 0; i < count; i++)
    if (node_dim(pieces[i], axis) > 0) kept[kept_count++] = build_astype(g, pieces[i], dtype);
  if (kept_count <= 1) return kept_count ? kept[0] : build_astype(g, pieces[0], dtype);
  ConcatenateAttrs attrs = {.axis = axis};
  return graph_add(g, (Node){.prim = PRIM_CONCATENATE,
                             .dtype = dtype,
                             .shape = shape_with(g->cx, kept[0]->shape, axis, extent),
                             .operand_count = kept_count,
                             .operands = kept,
                             WITH_ATTRS(attrs)});
}

// The index in a type that GATHER and SCATTER take.
static Node *index_for(Graph *g, const Node *x, Node *index) {
  assert(x->shape.rank == 3 && index->shape.rank == 3 && dtype_is_integer(index->dtype));
  assert(node_dim(index, 0) == 1 || node_dim(index, 0) == node_dim(x, 0));
  assert(node_dim(index, 2) == 1 || node_dim(index, 2) == node_dim(x, 2));
  return index->dtype == DT_INT64 ? index : build_astype(g, index, index_type(node_dim(x, 1)));
}

Node *build_gather(Graph *g, Node *x, Node *index) {
  index = index_for(g, x, index);
  Shape shape = SHAPE(node_dim(x, 0), node_dim(index, 1), node_dim(x, 2));
  return graph_add(g, (Node){.prim = PRIM_GATHER, .dtype = x->dtype, .shape = shape, OPERANDS(x, index)});
}

Node *build_scatter(Graph *g, Node *x, Node *index, Node *updates, ScatterAttrs attrs) {
  index = index_for(g, x, index);
  updates = build_broadcast(g, build_astype(g, updates, x->dtype),
                            SHAPE(node_dim(x, 0), node_dim(index, 1), node_dim(x, 2)));
  if (node_size(updates) == 0) return x;
  attrs.unique = attrs.unique || node_dim(index, 1) == 1;
  return graph_add(g, (Node){.prim = PRIM_SCATTER,
                             .dtype = x->dtype,
                             .shape = x->shape,
                             OPERANDS(x, index, updates),
                             WITH_ATTRS(attrs)});
}
