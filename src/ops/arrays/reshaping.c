// Ops that give another view of one array's elements.
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/lowering.h"

Shape shape_spliced(Graph *g, Shape shape, int first, int end, Shape dims) {
  int rank = shape.rank - (end - first) + dims.rank;
  int64_t *all = NEW_ARRAY(g->cx, int64_t, rank), *next = all;
  for (int axis = 0; axis < first; axis++) *next++ = shape.dims[axis];
  for (int axis = 0; axis < dims.rank; axis++) *next++ = dims.dims[axis];
  for (int axis = end; axis < shape.rank; axis++) *next++ = shape.dims[axis];
  Shape spliced = {rank, all};
  shape_check(g->cx, g->here, spliced);
  return spliced;
}

Shape shape_of_both(Graph *g, Shape a, Shape b) {
  Shape both;
  if (!shape_broadcast(g->cx, a, b, &both))
    graph_fail(g, "the shapes %s and %s do not broadcast together", shape_text(g->cx, a),
               shape_text(g->cx, b));
  shape_check(g->cx, g->here, both);
  return both;
}

static int64_t span_size(const Node *x, int first, int end) {
  return shape_size_of(x->shape, axes_below(end) & ~axes_below(first));
}

Node *build_flatten(Graph *g, Node *x) { return build_reshape(g, x, SHAPE(node_size(x))); }

Node *build_regroup(Graph *g, Node *x, int first, int end, Shape dims) {
  return build_reshape(g, x, shape_spliced(g, x->shape, first, end, dims));
}

Node *build_three_axes(Graph *g, Node *x, int first, int end) {
  return build_reshape(
      g, x, SHAPE(span_size(x, 0, first), span_size(x, first, end), span_size(x, end, x->shape.rank)));
}

Node *build_at_rank(Graph *g, Node *x, int rank) {
  if (x->shape.rank >= rank) return x;
  int added = rank - x->shape.rank;
  int64_t *ones = NEW_ARRAY(g->cx, int64_t, added);
  for (int i = 0; i < added; i++) ones[i] = 1;
  return build_regroup(g, x, 0, 0, (Shape){added, ones});
}

Node *build_axes_last(Graph *g, Node *x, Axes axes) {
  int order[MAX_RANK], count = 0;
  for (int is_chosen = 0; is_chosen <= 1; is_chosen++)
    for (int axis = 0; axis < x->shape.rank; axis++)
      if (axes_have(axes, axis) == is_chosen) order[count++] = axis;
  return build_transpose(g, x, order);
}

// Puts in place of a -1 the extent that gives `size` elements.
static Shape infer_extent(Graph *g, const Node *x, Ints dims, int64_t size) {
  Shape shape = {dims.count, dims.items};
  int unknown = -1;
  for (int axis = 0; axis < dims.count; axis++) {
    if (dims.items[axis] != -1) continue;
    if (unknown >= 0) graph_fail(g, "only one extent may be -1");
    unknown = axis;
  }
  if (unknown < 0) return shape;
  Shape others = shape_with(g->cx, shape, unknown, 1);
  shape_check(g->cx, g->here, others);
  int64_t known = shape_size(others);
  if (known == 0 || size % known)
    graph_fail(g, "no one extent for the -1 in %s fits %s", shape_text(g->cx, shape), node_type_text(g, x));
  dims.items[unknown] = size / known;
  return shape;
}

// A method takes its ints one by one, or as one list.
enum { LISTED, SPREAD };

static Ints arg_spread_ints(const Call *call, const char *name) {
  Value all = arg(call, name);
  bool is_wrapped = call->variant == SPREAD && all.list->count == 1 && value_is_sequence(all.list->items[0]);
  return to_int_list(call->g, is_wrapped ? all.list->items[0] : all, name);
}

static Node *lower_reshape(const Call *call) {
  Node *x = arg_array(call, "a");
  return build_reshape(call->g, x, infer_extent(call->g, x, arg_spread_ints(call, "shape"), node_size(x)));
}

static Node *lower_flatten(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int rank = x->shape.rank;
  if (rank == 0) return build_flatten(g, x);
  int64_t start = arg_int(call, "start_axis"), end = arg_int(call, "end_axis");
  int64_t first = max64(start < 0 ? start + rank : start, 0),
          last = min64(end < 0 ? end + rank : end, rank - 1);
  if (first > last)
    graph_fail(g, "%s has no axes from %" PRId64 " to %" PRId64, node_type_text(g, x), start, end);
  return build_regroup(g, x, (int)first, (int)last + 1, SHAPE(span_size(x, (int)first, (int)last + 1)));
}

static Node *lower_unflatten(const Call *call) {
  Node *x = arg_array(call, "a");
  int axis = arg_axis(call, "axis", x->shape.rank);
  Shape dims = infer_extent(call->g, x, arg_int_list(call, "shape"), node_dim(x, axis));
  shape_check(call->cx, call->g->here, dims);
  if (dims.rank == 0 || shape_size(dims) != node_dim(x, axis))
    graph_fail(call->g, "axis %d of %s cannot become %s", axis, node_type_text(call->g, x),
               shape_text(call->cx, dims));
  return build_regroup(call->g, x, axis, axis + 1, dims);
}

static Node *lower_squeeze(const Call *call) {
  Node *x = arg_array(call, "a");
  Axes axes = arg_axes(call, "axis", x->shape.rank);
  if (!arg_given(call, "axis"))
    for (int axis = 0; axis < x->shape.rank; axis++)
      if (node_dim(x, axis) != 1) axes &= ~axis_bit(axis);
  return build_squeeze(call->g, x, axes);
}

static Node *lower_expand_dims(const Call *call) {
  Node *x = arg_array(call, "a");
  Ints added = arg_ints(call, "axis");
  int rank = build_at_rank(call->g, x, x->shape.rank + added.count)->shape.rank;
  Axes axes = to_axes(call->g, added, rank);
  int64_t dims[MAX_RANK];
  for (int axis = 0, old = 0; axis < rank; axis++)
    dims[axis] = axes_have(axes, axis) ? 1 : node_dim(x, old++);
  return build_reshape(call->g, x, (Shape){rank, dims});
}

static Value lower_at_least(const Call *call) {
  Nodes all = arg_arrays(call, "arys");
  for (size_t i = 0; i < all.count; i++) {
    Node *x = build_at_rank(call->g, all.items[i], (int)min64(call->variant, 2));
    all.items[i] = x->shape.rank < call->variant ? build_expand_dims(call->g, x, 2) : x;
  }
  if (all.count == 1) return array_value(call->cx, all.items[0]);
  return arrays_value(call->cx, VALUE_LIST, all.items, all.count);
}

static Node *lower_transpose(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int rank = x->shape.rank, order[MAX_RANK];
  Value given = arg(call, "axes");
  bool reverses = given.kind == VALUE_NONE || (call->variant == SPREAD && given.list->count == 0);
  Ints axes = reverses ? (Ints){NULL, rank} : arg_spread_ints(call, "axes");
  if (axes.count != rank) graph_fail(g, "%d axes cannot order %s", axes.count, node_type_text(g, x));
  for (int i = 0; i < rank; i++) order[i] = reverses ? rank - 1 - i : to_axis(g, axes.items[i], rank);
  return build_transpose(g, x, order);
}

static Node *lower_matrix_transpose(const Call *call) {
  Node *x = arg_array(call, "a");
  if (x->shape.rank < 2) graph_fail(call->g, "needs a matrix, not %s", node_type_text(call->g, x));
  return build_swap_axes(call->g, x, x->shape.rank - 2, x->shape.rank - 1);
}

static Node *lower_swapaxes(const Call *call) {
  Node *x = arg_array(call, "a");
  return build_swap_axes(call->g, x, arg_axis(call, "axis1", x->shape.rank),
                         arg_axis(call, "axis2", x->shape.rank));
}

static Node *lower_moveaxis(const Call *call) {
  Node *x = arg_array(call, "a");
  return build_move_axis(call->g, x, arg_axis(call, "source", x->shape.rank),
                         arg_axis(call, "destination", x->shape.rank));
}

static Node *lower_flip(const Call *call) {
  Node *x = arg_array(call, "a");
  Axes axes = arg_axes(call, "axis", x->shape.rank);
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (axes_have(axes, axis)) x = build_flip(call->g, x, axis);
  return x;
}

static Node *lower_broadcast_to(const Call *call) {
  return build_broadcast(call->g, arg_operand(call, "a"), arg_shape(call, "shape"));
}

static Value lower_broadcast_arrays(const Call *call) {
  Nodes all = arg_arrays(call, "arrays");
  Shape shape = SCALAR_SHAPE;
  for (size_t i = 0; i < all.count; i++) shape = shape_of_both(call->g, shape, all.items[i]->shape);
  for (size_t i = 0; i < all.count; i++) all.items[i] = build_broadcast(call->g, all.items[i], shape);
  return arrays_value(call->cx, VALUE_TUPLE, all.items, all.count);
}

// A new axis of `count` copies at `place`, merged with the axis that it lands beside.
static Node *merge_copies(Graph *g, Node *x, int axis, int place, int64_t count) {
  if (count < 0) graph_fail(g, "%" PRId64 " is not a number of copies", count);
  if (count == 1) return x;
  x = build_expand_dims(g, x, place);
  x = build_broadcast(g, x, shape_with(g->cx, x->shape, place, count));
  return build_regroup(g, x, axis, axis + 2, SHAPE(span_size(x, axis, axis + 2)));
}

Node *build_repeat(Graph *g, Node *x, int axis, int64_t count) {
  return merge_copies(g, x, axis, axis + 1, count);
}

Node *build_tile(Graph *g, Node *x, int axis, int64_t count) { return merge_copies(g, x, axis, axis, count); }

static Node *lower_repeat(const Call *call) {
  Node *x = arg_array(call, "array");
  int axis = arg_axis_or_flatten(call, "axis", &x);
  return build_repeat(call->g, x, axis, arg_int(call, "repeats"));
}

static Node *lower_tile(const Call *call) {
  Ints counts = arg_ints(call, "reps");
  Node *x = build_at_rank(call->g, arg_array(call, "a"), counts.count);
  for (int i = 0, axis = x->shape.rank - counts.count; i < counts.count; i++, axis++)
    x = build_tile(call->g, x, axis, counts.items[i]);
  return x;
}

static Node *lower_as_strided(const Call *call) {
  Node *x = arg_array(call, "a");
  Shape shape = arg_given(call, "shape") ? arg_shape(call, "shape") : x->shape;
  int64_t row_major[MAX_RANK];
  shape_row_major_strides(shape, row_major);
  Ints strides = arg_given(call, "strides") ? arg_int_list(call, "strides") : (Ints){row_major, shape.rank};
  if (strides.count != shape.rank)
    graph_fail(call->g, "%d strides do not fit the shape %s", strides.count, shape_text(call->cx, shape));
  return build_as_strided(call->g, x, shape, strides.items, arg_int(call, "offset"));
}

Node *build_diagonal(Graph *g, Node *x, int axis1, int axis2, int64_t offset) {
  if (axis1 > axis2) offset = -offset;
  x = build_axes_last(g, x, axis_bit(axis1) | axis_bit(axis2));
  int last = x->shape.rank - 2;
  int64_t rows = node_dim(x, -2), columns = node_dim(x, -1);
  int64_t first_row = max64(-offset, 0), first_column = max64(offset, 0);
  int64_t count = max64(min64(rows - first_row, columns - first_column), 0);
  x = build_regroup(g, x, last, last + 2, SHAPE(rows * columns));
  return build_slice_axis(g, x, last, count ? first_row * columns + first_column : 0, count, columns + 1);
}

Node *build_diagonal_of_call(const Call *call, Node *x) {
  int axis1 = arg_axis(call, "axis1", x->shape.rank), axis2 = arg_axis(call, "axis2", x->shape.rank);
  if (axis1 == axis2) graph_fail(call->g, "'axis1' and 'axis2' are the same axis");
  return build_diagonal(call->g, x, axis1, axis2, arg_int(call, "offset"));
}

static Node *lower_diagonal(const Call *call) { return build_diagonal_of_call(call, arg_array(call, "a")); }

// Layouts are the compiler's to choose.
static Node *lower_contiguous(const Call *call) { return arg_array(call, "a"); }

static const Op rows[] = {
    OP("reshape", "a, /, shape", lower_reshape),
    OP("reshape", "a, /, *shape", lower_reshape, .variant = SPREAD, .use = ONLY_METHOD),
    OP("flatten", "a, /, start_axis=0, end_axis=-1", lower_flatten, .use = ALSO_METHOD),
    OP("unflatten", "a, /, axis, shape", lower_unflatten),
    OP("squeeze", "a, /, axis=None", lower_squeeze, .use = ALSO_METHOD),
    OP("expand_dims", "a, /, axis", lower_expand_dims),
    VALUE_OP("atleast_1d", "*arys", lower_at_least, .variant = 1),
    VALUE_OP("atleast_2d", "*arys", lower_at_least, .variant = 2),
    VALUE_OP("atleast_3d", "*arys", lower_at_least, .variant = 3),
    OP("transpose", "a, /, axes=None", lower_transpose),
    OP("transpose", "a, /, *axes", lower_transpose, .variant = SPREAD, .use = ONLY_METHOD),
    OP("permute_dims", "a, /, axes=None", lower_transpose),
    OP("matrix_transpose", "a, /", lower_matrix_transpose),
    OP("swapaxes", "a, /, axis1, axis2", lower_swapaxes, .use = ALSO_METHOD),
    OP("moveaxis", "a, /, source, destination", lower_moveaxis, .use = ALSO_METHOD),
    OP("flip", "a, /, axis=None", lower_flip),
    OP("broadcast_to", "a, /, shape", lower_broadcast_to),
    VALUE_OP("broadcast_arrays", "*arrays", lower_broadcast_arrays),
    OP("repeat", "array, repeats, axis=None", lower_repeat),
    OP("tile", "a, /, reps", lower_tile),
    OP("as_strided", "a, /, shape=None, strides=None, offset=0", lower_as_strided),
    OP("diagonal", "a, offset=0, axis1=0, axis2=1", lower_diagonal, .use = ALSO_METHOD),
    OP("contiguous", "a, /, allow_col_major=False", lower_contiguous),
};

DEFINE_FAMILY(reshaping, rows);
