// Gathers, scatters and other selections by index.
#include "read/onnx/operator.h"

enum { MOST_LISTED_INDICES = 1 << 16 };

// Constant indices at even steps are a slice. NULL for others.
static Node *as_slice(OpCall *c, Node *x, Node *indices, int axis) {
  if (!is_constant(c, indices) || !node_size(indices) || node_size(indices) > MOST_LISTED_INDICES)
    return NULL;
  Ints list = known_ints(c, indices);
  int64_t extent = node_dim(x, axis), *at = list.items;
  for (int i = 0; i < list.count; i++) {
    if (at[i] < -extent || at[i] >= extent)
      graph_fail(c->g, "the index %" PRId64 " is out of range for axis %d of %s", at[i], axis,
                 node_type_text(c->g, x));
    at[i] += at[i] < 0 ? extent : 0;
    if (i && (at[i] == at[i - 1] || at[i] - at[i - 1] != at[1] - at[0])) return NULL;
  }
  Node *slice = build_slice_axis(c->g, x, axis, at[0], list.count, list.count > 1 ? at[1] - at[0] : 1);
  return build_regroup(c->g, slice, axis, axis + 1, indices->shape);
}

static Node *lower_gather(OpCall *c) {
  Node *x = required_input(c, 0), *indices = required_input(c, 1);
  int axis = attr_axis(c, "axis", 0, x->shape.rank);
  Node *slice = as_slice(c, x, indices, axis);
  return slice ? slice : build_take(c->g, x, indices, axis);
}

// The corner of x that the indices cover on the other axes.
static Node *covered(Graph *g, Node *x, const Node *indices, int axis) {
  for (int i = 0; i < x->shape.rank; i++)
    if (i != axis) x = build_slice_axis(g, x, i, 0, node_dim(indices, i), 1);
  return x;
}

static Node *lower_gather_elements(OpCall *c) {
  Node *x = required_input(c, 0), *indices = input_of_rank(c, 1, x->shape.rank, x->shape.rank);
  int axis = attr_axis(c, "axis", 0, x->shape.rank);
  return build_take_along_axis(c->g, covered(c->g, x, indices, axis), indices, axis);
}

// Each row of `indices` names a place in the axes from `first` on. Gives their flat positions.
static Node *flat_positions(Graph *g, const Node *x, Node *indices, int first) {
  int64_t depth = node_dim(indices, -1);
  if (depth < 1 || depth > x->shape.rank - first)
    graph_fail(g, "the indices %s do not fit %s", node_type_text(g, indices), node_type_text(g, x));
  Node *flat = NULL;
  for (int i = 0; i < depth; i++) {
    int64_t extent = node_dim(x, first + i);
    Node *at = build_check_index(g, entry_at(g, indices, indices->shape.rank - 1, i), extent, true);
    at = build_astype(g, at, index_type(node_size(x)));
    flat = flat ? build_add(g, build_with_integer(g, PRIM_MULTIPLY, flat, extent), at) : at;
  }
  return flat;
}

static Node *lower_gather_nd(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 1, MAX_RANK), *indices = input_of_rank(c, 1, 1, MAX_RANK);
  int batch = (int)attr_count(c, "batch_dims", 0, 0);
  if (batch >= x->shape.rank || batch >= indices->shape.rank)
    graph_fail(g, "%s and %s do not have %d batch axes", node_type_text(g, x), node_type_text(g, indices),
               batch);
  Node *flat = flat_positions(g, x, indices, batch);
  int end = batch + (int)node_dim(indices, -1);
  Shape both = shape_of_both(g, (Shape){batch, x->shape.dims}, (Shape){batch, flat->shape.dims});
  x = build_broadcast(g, x, shape_spliced(g, x->shape, 0, batch, both));
  flat = build_broadcast(g, flat, shape_spliced(g, flat->shape, 0, batch, both));
  Node *taken =
      build_gather(g, build_three_axes(g, x, batch, end), build_three_axes(g, flat, batch, flat->shape.rank));
  return build_reshape(g, taken, shape_spliced(g, x->shape, 0, end, flat->shape));
}

// In the form of SCATTER, with the node's reduction.
static Node *scattered(OpCall *c, Node *x, Node *index, Node *updates) {
  Graph *g = c->g;
  enum { MEAN = SCATTER_MAX + 1 };
  int op = attr_choice(c, "reduction", CHOICES("none", "add", "mul", "min", "max", "mean"));
  expect_same_type(c, x, updates);
  if (op != MEAN) return build_scatter(g, x, index, updates, (ScatterAttrs){op, false});
  DType wide = dtype_is_float(x->dtype) ? dtype_widened(x->dtype) : DT_INT64;
  ScatterAttrs adding = {SCATTER_ADD, false};
  Node *sum = build_scatter(g, build_astype(g, x, wide), index, updates, adding);
  Node *count = build_scatter(g, build_full(g, wide, x->shape, 1), index, build_number(g, wide, 1), adding);
  return build_astype(g, build_binary(g, wide == DT_INT64 ? PRIM_FLOOR_DIVIDE : PRIM_DIVIDE, sum, count),
                      x->dtype);
}

static Node *lower_scatter_elements(OpCall *c) {
  Graph *g = c->g;
  Node *x = required_input(c, 0), *indices = input_of_rank(c, 1, x->shape.rank, x->shape.rank);
  int axis = attr_axis(c, "axis", 0, x->shape.rank);
  Node *updates = input_of_rank(c, 2, x->shape.rank, x->shape.rank), *corner = covered(g, x, indices, axis);
  updates = build_slice_axis(g, covered(g, updates, indices, axis), axis, 0, node_dim(indices, axis), 1);
  Node *index = build_three_axes(g, build_check_index(g, indices, node_dim(x, axis), true), axis, axis + 1);
  Node *result = scattered(c, build_three_axes(g, corner, axis, axis + 1), index,
                           build_reshape(g, updates, index->shape));
  SliceAxis origin[MAX_RANK];
  for (int i = 0; i < x->shape.rank; i++) origin[i] = (SliceAxis){0, 1};
  return build_slice_update(g, x, build_reshape(g, result, corner->shape), origin);
}

static Node *lower_scatter_nd(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 1, MAX_RANK), *indices = input_of_rank(c, 1, 1, MAX_RANK);
  Node *flat = flat_positions(g, x, indices, 0),
       *rows = build_three_axes(g, x, 0, (int)node_dim(indices, -1));
  Node *updates = required_input_as(c, 2, SHAPE(1, node_size(flat), node_dim(rows, 2)));
  return build_reshape(g, scattered(c, rows, build_reshape(g, flat, SHAPE(1, node_size(flat), 1)), updates),
                       x->shape);
}

Node *written_at(Graph *g, Node *cache, Node *update, Node *starts, int axis, bool is_circular) {
  int64_t batch = node_dim(cache, 0), length = node_dim(cache, axis), count = node_dim(update, axis);
  Node *rows = build_three_axes(g, cache, axis, axis + 1);
  if (!shape_equal(shape_with(g->cx, update->shape, axis, length), cache->shape) || count > length)
    graph_fail(g, "the update %s does not fit the cache %s", node_type_text(g, update),
               node_type_text(g, cache));
  if (!node_size(update)) return cache;
  Node *places = build_add(g, build_reshape(g, starts, SHAPE(batch, 1, 1)), build_iota(g, count));
  if (is_circular) places = build_with_integer(g, PRIM_REMAINDER, places, length);
  places = build_broadcast(g, build_check_index(g, places, length, false),
                           SHAPE(batch, node_dim(rows, 0) / batch, count));
  rows = build_scatter(g, rows, build_reshape(g, places, SHAPE(node_dim(rows, 0), count, 1)),
                       build_three_axes(g, update, axis, axis + 1), (ScatterAttrs){SCATTER_SET, true});
  return build_reshape(g, rows, cache->shape);
}

static Node *lower_tensor_scatter(OpCall *c) {
  Node *cache = input_of_rank(c, 0, 2, MAX_RANK),
       *update = input_of_rank(c, 1, cache->shape.rank, cache->shape.rank);
  Node *starts = optional_input_as(c, 2, SHAPE(node_dim(cache, 0)));
  int axis = attr_axis(c, "axis", -2, cache->shape.rank);
  if (!axis) graph_fail(c->g, "'axis' cannot be the batch's");
  if (!starts) starts = build_full(c->g, DT_INT64, SHAPE(node_dim(cache, 0)), 0);
  return written_at(c->g, cache, update, starts, axis, attr_choice(c, "mode", CHOICES("linear", "circular")));
}

static Node *lower_one_hot(OpCall *c) {
  Graph *g = c->g;
  Node *indices = build_astype(g, input_of_rank(c, 0, 0, MAX_RANK - 1), DT_INT64),
       *values = required_input_as(c, 2, SHAPE(2));
  int64_t depth = known_int(c, required_input(c, 1));
  int rank = indices->shape.rank + 1, axis = attr_axis(c, "axis", -1, rank);
  Node *wrapped = build_select(g, build_with_integer(g, PRIM_LESS, indices, 0),
                               build_with_integer(g, PRIM_ADD, indices, depth), indices);
  Node *is_hit = build_binary(g, PRIM_EQUAL, build_expand_dims(g, wrapped, axis),
                              build_iota_along(g, depth, axis, rank));
  return build_select(g, is_hit, entry_at(g, values, 0, 1), entry_at(g, values, 0, 0));
}

static Node *lower_reverse_sequence(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 2, MAX_RANK);
  int rank = x->shape.rank, batch = attr_axis(c, "batch_axis", 1, rank),
      time = attr_axis(c, "time_axis", 0, rank);
  if (batch == time) graph_fail(g, "its batch and time axes are the same");
  Node *lengths = vector_along(g, required_input_as(c, 1, SHAPE(node_dim(x, batch))), batch, rank);
  Node *steps = build_iota_along(g, node_dim(x, time), time, rank);
  Node *mirrored = plus(g, build_subtract(g, lengths, steps), -1);
  return build_take_along_axis(
      g, x, build_select(g, build_binary(g, PRIM_LESS, steps, lengths), mirrored, steps), time);
}

static Node *true_positions(OpCall *c, Node *condition) {
  const bool *flags = known_value(c, condition, DT_BOOL).data;
  IntegerList positions = {0};
  for (int64_t i = 0, count = node_size(condition); i < count; i++)
    if (flags[i]) PUSH(c->g->cx, &positions, i);
  return ints_constant(c->g, positions.items, (int64_t)positions.count);
}

static Node *lower_compress(OpCall *c) {
  Node *x = has_attr(c, "axis") ? required_input(c, 0) : build_flatten(c->g, required_input(c, 0));
  return build_take(c->g, x, true_positions(c, input_of_rank(c, 1, 1, 1)),
                    attr_axis(c, "axis", 0, x->shape.rank));
}

static Node *lower_non_zero(OpCall *c) {
  Graph *g = c->g;
  Node *x = build_at_rank(g, required_input(c, 0), 1);
  if (!is_constant(c, x))
    graph_fail(
        g,
        "only the data decides the size of its result, and every shape must be known while the graph is built");
  int64_t strides[MAX_RANK];
  shape_row_major_strides(x->shape, strides);
  Node *quotients =
      build_divide(g, true_positions(c, x), vector_along(g, ints_constant(g, strides, x->shape.rank), 0, 2));
  return build_binary(g, PRIM_REMAINDER, quotients,
                      vector_along(g, ints_constant(g, x->shape.dims, x->shape.rank), 0, 2));
}

static const OperatorRule rows[] = {
    OPERATOR("Gather", 2, 2, "axis", lower_gather),
    OPERATOR("GatherElements", 2, 2, "axis", lower_gather_elements),
    OPERATOR("GatherND", 2, 2, "batch_dims", lower_gather_nd),
    OPERATOR("Scatter", 3, 3, "axis", lower_scatter_elements),
    OPERATOR("ScatterElements", 3, 3, "axis reduction", lower_scatter_elements),
    OPERATOR("ScatterND", 3, 3, "reduction", lower_scatter_nd),
    OPERATOR("TensorScatter", 2, 3, "axis mode", lower_tensor_scatter),
    OPERATOR("OneHot", 3, 3, "axis", lower_one_hot),
    OPERATOR("ReverseSequence", 2, 2, "batch_axis time_axis", lower_reverse_sequence),
    OPERATOR("Compress", 2, 2, "axis", lower_compress),
    OPERATOR("NonZero", 1, 1, "", lower_non_zero),
};
DEFINE_OPERATORS(indexing, rows);
