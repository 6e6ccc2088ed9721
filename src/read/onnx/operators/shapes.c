// Shapes as values, and the operators that only move elements.
#include "read/onnx/operator.h"

static int64_t clamped_bound(int64_t bound, int64_t extent, int64_t low, int64_t high) {
  return clamp64(bound < 0 ? bound + extent : bound, low, high);
}

static Node *lower_shape(OpCall *c) {
  Shape shape = required_input(c, 0)->shape;
  int64_t start = clamped_bound(attr_int(c, "start", 0), shape.rank, 0, shape.rank);
  int64_t end = clamped_bound(attr_int(c, "end", shape.rank), shape.rank, start, shape.rank);
  return ints_constant(c->g, start < end ? shape.dims + start : NULL, end - start);
}

static Node *lower_size(OpCall *c) { return build_integer(c->g, DT_INT64, node_size(required_input(c, 0))); }

static Node *lower_reshape(OpCall *c) {
  Node *x = required_input(c, 0);
  Ints dims = known_ints(c, required_input(c, 1));
  Shape asked = {dims.count, COPY_ARRAY(c->g->cx, dims.items, dims.count)};
  int open = -1;
  for (int i = 0; i < dims.count; i++) {
    if (!dims.items[i] && !attr_int(c, "allowzero", 0) && i < x->shape.rank) dims.items[i] = node_dim(x, i);
    if (dims.items[i] != -1 || open >= 0) continue;
    open = i;
    dims.items[i] = 1;
  }
  int64_t size = shape_size(to_shape(c->g, dims));
  if (open >= 0 && (!size || node_size(x) % size))
    graph_fail(c->g, "%s cannot be reshaped to %s", node_type_text(c->g, x), shape_text(c->g->cx, asked));
  if (open >= 0) dims.items[open] = node_size(x) / size;
  return build_reshape(c->g, x, to_shape(c->g, dims));
}

static Node *lower_flatten(OpCall *c) {
  Node *x = required_input(c, 0);
  int rank = x->shape.rank, axis = attr_int(c, "axis", 1) == rank ? rank : attr_axis(c, "axis", 1, rank);
  return build_reshape(
      c->g, x, SHAPE(shape_size_of(x->shape, axes_below(axis)), shape_size_of(x->shape, ~axes_below(axis))));
}

static Node *lower_squeeze(OpCall *c) {
  Node *x = required_input(c, 0);
  Axes axes = to_axes(c->g, attr_or_input_ints(c, "axes", 1), x->shape.rank);
  for (int axis = 0; !has_attr(c, "axes") && !optional_input(c, 1) && axis < x->shape.rank; axis++)
    if (node_dim(x, axis) == 1) axes |= axis_bit(axis);
  return build_squeeze(c->g, x, axes);
}

static Node *lower_unsqueeze(OpCall *c) {
  Node *x = required_input(c, 0);
  Ints list = attr_or_input_ints(c, "axes", 1);
  if (list.count > MAX_RANK - x->shape.rank)
    graph_fail(c->g, "the result would have more than the limit of %d dimensions", MAX_RANK);
  int rank = x->shape.rank + list.count;
  Axes axes = to_axes(c->g, list, rank);
  int64_t dims[MAX_RANK];
  for (int axis = 0, from = 0; axis < rank; axis++)
    dims[axis] = axes_have(axes, axis) ? 1 : node_dim(x, from++);
  return build_reshape(c->g, x, (Shape){rank, dims});
}

static Node *lower_transpose(OpCall *c) {
  Node *x = required_input(c, 0);
  Ints given = attr_ints(c, "perm");
  int rank = x->shape.rank, order[MAX_RANK];
  if (given.count && given.count != rank)
    graph_fail(c->g, "'perm' has %d axes for %s", given.count, node_type_text(c->g, x));
  for (int axis = 0; axis < rank; axis++)
    order[axis] = given.count ? to_axis(c->g, given.items[axis], rank) : rank - 1 - axis;
  return build_transpose(c->g, x, order);
}

static Node *lower_expand(OpCall *c) {
  Node *x = required_input(c, 0);
  return build_broadcast(c->g, x,
                         shape_of_both(c->g, x->shape, to_shape(c->g, known_ints(c, required_input(c, 1)))));
}

static Node *lower_tile(OpCall *c) {
  Node *x = required_input(c, 0);
  Shape counts = to_shape(c->g, known_ints(c, required_input_as(c, 1, SHAPE(x->shape.rank))));
  for (int axis = 0; axis < counts.rank; axis++)
    if (counts.dims[axis] != 1)
      x = node_dim(x, axis) == 1
              ? build_broadcast(c->g, x, shape_with(c->g->cx, x->shape, axis, counts.dims[axis]))
              : build_tile(c->g, x, axis, counts.dims[axis]);
  return x;
}

static Node *sliced(Graph *g, Node *x, int axis, int64_t start, int64_t end, int64_t step) {
  int64_t extent = node_dim(x, axis);
  if (!step) graph_fail(g, "the step of axis %d is 0", axis);
  if (!extent) return x;
  step = clamp64(step, -extent, extent);
  start = clamped_bound(start, extent, 0, extent - (step < 0));
  end = clamped_bound(end, extent, -(step < 0), extent - (step < 0));
  return build_slice_axis(g, x, axis, start,
                          max64(ceil_div(step < 0 ? start - end : end - start, abs64(step)), 0), step);
}

static Node *lower_slice(OpCall *c) {
  Node *x = required_input(c, 0);
  Ints starts = attr_or_input_ints(c, "starts", 1), ends = attr_or_input_ints(c, "ends", 2);
  Ints axes = attr_or_input_ints(c, "axes", 3), steps = attr_or_input_ints(c, "steps", 4);
  if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
      (steps.count && steps.count != starts.count))
    graph_fail(c->g, "its starts, ends, axes and steps differ in length");
  for (int i = 0; i < starts.count; i++)
    x = sliced(c->g, x, to_axis(c->g, axes.count ? axes.items[i] : i, x->shape.rank), starts.items[i],
               ends.items[i], steps.count ? steps.items[i] : 1);
  return x;
}

enum { TO_SPACE, TO_DEPTH };

static Node *lower_blocks(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 4, 4);
  int64_t side = attr_count(c, "blocksize", 1, 0), area = side * side;
  int64_t n = node_dim(x, 0), channels = node_dim(x, 1), h = node_dim(x, 2), w = node_dim(x, 3);
  bool is_depth_last = !attr_choice(c, "mode", CHOICES("DCR", "CRD"));
  if (c->variant == TO_SPACE ? channels % area : h % side || w % side)
    graph_fail(g, "%s does not divide into blocks of side %" PRId64, node_type_text(g, x), side);
  x = channels_last(g, x);
  if (c->variant == TO_DEPTH) {
    x = build_swap_axes(g, build_reshape(g, x, SHAPE(n, h / side, side, w / side, side, channels)), 2, 3);
    x = is_depth_last ? x : build_move_axis(g, x, 5, 3);
    return channels_first(g, build_reshape(g, x, SHAPE(n, h / side, w / side, channels * area)));
  }
  x = is_depth_last
          ? build_reshape(g, x, SHAPE(n, h, w, side, side, channels / area))
          : build_move_axis(g, build_reshape(g, x, SHAPE(n, h, w, channels / area, side, side)), 3, 5);
  return channels_first(
      g, build_reshape(g, build_swap_axes(g, x, 2, 3), SHAPE(n, h * side, w * side, channels / area)));
}

static Node *lower_trilu(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 2, MAX_RANK), *k = optional_input_as(c, 1, SCALAR_SHAPE);
  Node *lead = build_subtract(g, build_iota(g, node_dim(x, -1)), build_iota_along(g, node_dim(x, -2), 0, 2));
  Prim keeps = attr_int(c, "upper", 1) ? PRIM_GREATER_EQUAL : PRIM_LESS_EQUAL;
  return kept_where(g, build_binary(g, keeps, lead, k ? k : build_integer(g, lead->dtype, 0)), x);
}

static const OperatorRule rows[] = {
    OPERATOR("Shape", 1, 1, "start end", lower_shape, .flags = TAKES_NARROW),
    OPERATOR("Size", 1, 1, "", lower_size, .flags = TAKES_NARROW),
    OPERATOR("Reshape", 2, 2, "allowzero", lower_reshape),
    OPERATOR("Flatten", 1, 1, "axis", lower_flatten),
    OPERATOR("Squeeze", 1, 2, "axes", lower_squeeze),
    OPERATOR("Unsqueeze", 1, 2, "axes", lower_unsqueeze),
    OPERATOR("Transpose", 1, 1, "perm", lower_transpose),
    OPERATOR("Expand", 2, 2, "", lower_expand),
    OPERATOR("Tile", 2, 2, "", lower_tile),
    OPERATOR("Slice", 1, 5, "starts ends axes", lower_slice),
    OPERATOR("DepthToSpace", 1, 1, "blocksize mode", lower_blocks, .variant = TO_SPACE),
    OPERATOR("SpaceToDepth", 1, 1, "blocksize mode", lower_blocks, .variant = TO_DEPTH),
    OPERATOR("Trilu", 1, 2, "upper", lower_trilu),
};
DEFINE_OPERATORS(shapes, rows);
