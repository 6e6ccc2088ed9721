// Subscripts, and the ops that take or put elements by index.
#include <string.h>

#include "ops/arrays/subscript.h"
#include "ops/literal.h"
#include "ops/lowering.h"

// Subscripts are no row of a table, but their errors name an op all the same.
static const char *enter_op(Graph *g, const char *name) {
  const char *outer = g->op;
  g->op = name;
  return outer;
}

Node *index_get(Graph *g, Node *x, Value index) {
  const char *outer = enter_op(g, "indexing");
  Selection selection = select_subscripts(g, x, index, FOR_READING);
  Node *selected = build_selected(g, x, &selection);
  g->op = outer;
  return selected;
}

// A value may have more axes than its place if the first ones have extent 1.
static Node *without_spare_axes(Graph *g, Node *values, int rank) {
  int spare = 0;
  while (values->shape.rank - spare > rank && node_dim(values, spare) == 1) spare++;
  return build_squeeze(g, values, axes_below(spare));
}

static Node *update_subscripts(Graph *g, Node *x, Value index, Node *values, ScatterOp op) {
  Selection selection = select_subscripts(g, x, index, FOR_WRITING);
  return build_selection_update(g, x, &selection, without_spare_axes(g, values, selection.shape.rank), op);
}

// For each place of the mask, the row of `values` that a true there takes. Too few rows are an index error.
static Node *rows_in_turn(Graph *g, Node *mask, Node *values) {
  Node *trues = build_astype(g, build_flatten(g, mask), index_type(node_size(mask)));
  Node *turns = build_reshape(g, build_scan(g, REDUCER_SUM, trues, 0, false, true), mask->shape);
  // Turn 0, before the first true, takes a row of padding.
  values = build_pad_axis(g, values, 0, 1, 0, build_number(g, values->dtype, 0));
  const char *outer = enter_op(g, "masked assignment, which needs a value for each true");
  turns = build_check_index(g, turns, node_dim(values, 0), false);
  g->op = outer;
  return build_take_unchecked(g, values, turns, 0);
}

static Node *assign_through_mask(Graph *g, Node *x, Node *mask, Node *values) {
  int masked = mask->shape.rank, rest = x->shape.rank - masked;
  if (rest < 0 || !shape_equal(mask->shape, (Shape){masked, x->shape.dims}))
    graph_fail(g, "the mask %s does not match the first axes of %s", node_type_text(g, mask),
               node_type_text(g, x));
  if (values->shape.rank > rest + 1)
    graph_fail(g, "%s is not a list of rows to put under the mask %s of %s", node_type_text(g, values),
               node_type_text(g, mask), node_type_text(g, x));
  if (values->shape.rank > rest) values = rows_in_turn(g, mask, values);
  for (int axis = masked; axis < x->shape.rank; axis++) mask = build_expand_dims(g, mask, axis);
  return build_select(g, mask, build_broadcast(g, values, x->shape), x);
}

Node *index_set(Graph *g, Node *x, Value index, Value value) {
  const char *outer = enter_op(g, "assignment");
  Node *values = to_array_as(g, value, x->dtype, "value");
  if (index.kind == VALUE_BOOL || index.kind == VALUE_LIST)
    index = array_value(g->cx, build_literal(g, index, DT_COUNT));
  bool is_mask = index.kind == VALUE_ARRAY && index.array->node->dtype == DT_BOOL;
  Node *updated = is_mask ? assign_through_mask(g, x, index.array->node, values)
                          : update_subscripts(g, x, index, values, SCATTER_SET);
  g->op = outer;
  return updated;
}

static Node *inverted(Graph *g, Node *x) { return build_astype(g, build_reciprocal(g, x), x->dtype); }

Node *index_combine(Graph *g, Node *x, Value index, const char *method, Value value) {
  static const struct {
    const char *op;
    ScatterOp combine;
    Node *(*prepare)(Graph *g, Node *values);
  } methods[] = {
      {"at.add", SCATTER_ADD, NULL},           {"at.subtract", SCATTER_ADD, negated},
      {"at.multiply", SCATTER_MULTIPLY, NULL}, {"at.divide", SCATTER_MULTIPLY, inverted},
      {"at.maximum", SCATTER_MAX, NULL},       {"at.minimum", SCATTER_MIN, NULL},
  };
  size_t i = 0;
  while (i < COUNT_OF(methods) && strcmp(methods[i].op + strlen("at."), method) != 0) i++;
  if (i == COUNT_OF(methods))
    graph_fail(g, ".at[] has add, subtract, multiply, divide, maximum and minimum, but no '%s'", method);
  const char *outer = enter_op(g, methods[i].op);
  Node *values = to_array_as(g, value, x->dtype, "value");
  if (methods[i].prepare) values = methods[i].prepare(g, values);
  Node *updated = update_subscripts(g, x, index, values, methods[i].combine);
  g->op = outer;
  return updated;
}

Node *build_take_unchecked(Graph *g, Node *x, Node *positions, int axis) {
  Shape shape = shape_spliced(g, x->shape, axis, axis + 1, positions->shape);
  Node *rows = build_three_axes(g, x, axis, axis + 1);
  return build_reshape(
      g, build_gather(g, rows, build_reshape(g, positions, SHAPE(1, node_size(positions), 1))), shape);
}

Node *build_take(Graph *g, Node *x, Node *indices, int axis) {
  return build_take_unchecked(g, x, build_check_index(g, indices, node_dim(x, axis), true), axis);
}

static Node *lower_take(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int axis = arg_axis_or_flatten(call, "axis", &x);
  Value indices = arg(call, "indices");
  if (indices.kind != VALUE_INT) return build_take(g, x, arg_array(call, "indices"), axis);
  Node *at_index = build_slice_axis(g, x, axis, to_position(g, indices, x, axis), 1, 1);
  return build_squeeze(g, at_index, axis_bit(axis));
}

// The shape of `indices` with every other axis broadcast against that of x.
static Shape shape_along_axis(Graph *g, const Node *x, const Node *indices, int axis) {
  Shape both;
  if (indices->shape.rank != x->shape.rank ||
      !shape_broadcast(g->cx, shape_with(g->cx, x->shape, axis, 1), indices->shape, &both))
    graph_fail(g, "the indices %s do not fit %s along axis %d", node_type_text(g, indices),
               node_type_text(g, x), axis);
  return both;
}

static Node *rows_along_axis(Graph *g, Node *x, Shape taken, int axis) {
  x = build_broadcast(g, x, shape_with(g->cx, taken, axis, node_dim(x, axis)));
  return build_three_axes(g, x, axis, axis + 1);
}

// Indices that do not vary over the axes before, or after, are not broadcast over them.
static Node *index_along_axis(Graph *g, const Node *x, Node *indices, Shape taken, int axis) {
  bool varies_before = shape_size_of(indices->shape, axes_below(axis)) != 1;
  bool varies_after = shape_size_of(indices->shape, ~axes_below(axis + 1)) != 1;
  int64_t dims[MAX_RANK];
  for (int i = 0; i < taken.rank; i++)
    dims[i] = i == axis || (i < axis ? varies_before : varies_after) ? taken.dims[i] : 1;
  Node *checked = build_check_index(g, indices, node_dim(x, axis), true);
  return build_three_axes(g, build_broadcast(g, checked, (Shape){taken.rank, dims}), axis, axis + 1);
}

Node *build_take_along_axis(Graph *g, Node *x, Node *indices, int axis) {
  Shape taken = shape_along_axis(g, x, indices, axis);
  Node *rows = rows_along_axis(g, x, taken, axis);
  return build_reshape(g, build_gather(g, rows, index_along_axis(g, x, indices, taken, axis)), taken);
}

static Node *lower_take_along_axis(const Call *call) {
  Node *x = arg_array(call, "a");
  int axis = arg_axis_or_flatten(call, "axis", &x);
  return build_take_along_axis(call->g, x, arg_array(call, "indices"), axis);
}

static Node *lower_put_along_axis(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a"), *indices = arg_array(call, "indices");
  Node *values = build_astype(g, arg_array(call, "values"), x->dtype);
  Shape original = x->shape;
  int axis = arg_axis_or_flatten(call, "axis", &x);
  if (indices->shape.rank == x->shape.rank)
    indices = build_broadcast(g, indices, shape_of_both(g, indices->shape, values->shape));
  Shape taken = shape_along_axis(g, x, indices, axis);
  Node *rows = rows_along_axis(g, x, taken, axis), *index = index_along_axis(g, x, indices, taken, axis);
  values = build_three_axes(g, build_broadcast(g, values, taken), axis, axis + 1);
  Node *updated = build_scatter(g, rows, index, values, (ScatterAttrs){.op = SCATTER_SET});
  return build_reshape(
      g, updated, arg_given(call, "axis") ? shape_with(g->cx, taken, axis, node_dim(x, axis)) : original);
}

// The block of shape `size` whose corner is at "start_indices" along "axes", and at 0 along the others.
static Selection select_block(const Call *call, const Node *x, Shape size) {
  Graph *g = call->g;
  Selection block = {.shape = size};
  bool fits = size.rank == x->shape.rank;
  for (int axis = 0; fits && axis < size.rank; axis++) {
    fits = size.dims[axis] <= node_dim(x, axis);
    block.axes[axis] = (AxisChoice){0, 1, size.dims[axis], NULL};
  }
  if (!fits)
    graph_fail(g, "a block of shape %s does not fit in %s", shape_text(g->cx, size), node_type_text(g, x));
  Node *starts = arg_array(call, "start_indices");
  Ints axes = arg_int_list(call, "axes");
  to_axes(g, axes, size.rank);
  if (starts->shape.rank > 1 || node_size(starts) != axes.count)
    graph_fail(g, "%s is not one start for each of %d axes", node_type_text(g, starts), axes.count);
  for (int i = 0; i < axes.count; i++) {
    int axis = to_axis(g, axes.items[i], size.rank);
    Node *start = build_slice_axis(g, build_flatten(g, starts), 0, i, 1, 1);
    block.axes[axis].index = build_check_index(g, start, node_dim(x, axis) - size.dims[axis] + 1, false);
  }
  return block;
}

static Node *lower_slice(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  Selection block = select_block(call, x, arg_shape(call, "slice_size"));
  for (int axis = 0; axis < x->shape.rank; axis++) {
    const AxisChoice *choice = &block.axes[axis];
    if (choice->index) {
      Node *steps = build_astype(g, build_iota(g, choice->count), index_type(node_dim(x, axis)));
      x = build_take_unchecked(g, x, build_add(g, steps, choice->index), axis);
    } else {
      x = build_slice_axis(g, x, axis, 0, choice->count, 1);
    }
  }
  return x;
}

// Of the first axes that the update lacks, it fills those that have no start.
static Node *lower_slice_update(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a"), *update = build_astype(g, arg_array(call, "update"), x->dtype);
  Axes started = arg_axes(call, "axes", x->shape.rank);
  Shape size = build_at_rank(g, update, x->shape.rank)->shape;
  for (int axis = 0; axis < x->shape.rank - update->shape.rank; axis++)
    if (!axes_have(started, axis)) size = shape_with(g->cx, size, axis, node_dim(x, axis));
  Selection block = select_block(call, x, size);
  return build_selection_update(g, x, &block, update, SCATTER_SET);
}

static const Op rows[] = {
    OP("take", "a, /, indices, axis=None", lower_take),
    OP("take_along_axis", "a, /, indices, axis=-1", lower_take_along_axis),
    OP("put_along_axis", "a, /, indices, values, axis=None", lower_put_along_axis),
    OP("slice", "a, start_indices, axes, slice_size", lower_slice),
    OP("slice_update", "a, update, start_indices, axes", lower_slice_update),
};

DEFINE_FAMILY(indexing, rows);
