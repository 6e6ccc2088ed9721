// Joining, splitting and padding.
#include "read/onnx/operator.h"

static Node *lower_concat(OpCall *c) {
  Nodes pieces = all_inputs(c);
  // Exporters write an empty cache as a vector, whatever the rank of the rest.
  size_t kept = 0;
  for (size_t i = 0; i < pieces.count; i++)
    if (!shape_equal(pieces.items[i]->shape, SHAPE(0))) pieces.items[kept++] = pieces.items[i];
  if (!has_attr(c, "axis")) graph_fail(c->g, "needs the attribute 'axis'");
  if (!kept) return pieces.items[0];
  return build_concatenate(c->g, pieces.items, kept, attr_axis(c, "axis", 0, pieces.items[0]->shape.rank));
}

Nodes split_by_sizes(Graph *g, Node *x, int axis, Ints sizes) {
  Nodes parts = {NEW_ARRAY(g->cx, Node *, sizes.count), (size_t)sizes.count};
  int64_t start = 0, extent = node_dim(x, axis);
  for (int i = 0; i < sizes.count && start <= extent; i++) {
    bool fits = sizes.items[i] >= 0 && sizes.items[i] <= extent - start;
    if (fits) parts.items[i] = build_slice_axis(g, x, axis, start, sizes.items[i], 1);
    start = fits ? start + sizes.items[i] : extent + 1;
  }
  if (start != extent)
    graph_fail(g, "the sizes %s do not add up to axis %d of %s",
               shape_text(g->cx, (Shape){sizes.count, sizes.items}), axis, node_type_text(g, x));
  return parts;
}

Ints even_sizes(Graph *g, int64_t extent, int64_t size, int64_t count) {
  if (count > MAX_NODES) graph_fail(g, "%" PRId64 " parts are more than the limit of %d", count, MAX_NODES);
  Ints sizes = {NEW_ARRAY(g->cx, int64_t, count), (int)count};
  for (int i = 0; i < count; i++) extent -= sizes.items[i] = min64(size, extent);
  return sizes;
}

static Node *lower_split(OpCall *c) {
  Node *x = required_input(c, 0);
  int axis = attr_axis(c, "axis", 0, x->shape.rank);
  Ints sizes = attr_or_input_ints(c, "split", 1);
  int64_t count = sizes.count ? sizes.count : attr_count(c, "num_outputs", 1, c->output_count);
  if (count != c->output_count)
    graph_fail(c->g, "makes %" PRId64 " parts, but has %d outputs", count, c->output_count);
  if (!sizes.count) sizes = even_sizes(c->g, node_dim(x, axis), ceil_div(node_dim(x, axis), count), count);
  Nodes parts = split_by_sizes(c->g, x, axis, sizes);
  for (int i = 0; i < count; i++) set_output(c, i, parts.items[i]);
  return NULL;
}

enum { CONSTANT, EDGE, REFLECT, WRAP };

// For margins longer than the axis itself.
static Node *padded_by_index(Graph *g, Node *x, int axis, int64_t low, int64_t high, int mode) {
  int64_t extent = node_dim(x, axis), period = mode == WRAP ? extent : max64(2 * extent - 2, 1);
  Node *from = build_astype(g, build_iota(g, low + extent + high), DT_INT64);
  from = build_with_integer(g, PRIM_REMAINDER, build_with_integer(g, PRIM_SUBTRACT, from, low), period);
  if (mode == REFLECT)
    from = build_binary(g, PRIM_MINIMUM, from, build_subtract(g, build_integer(g, DT_INT64, period), from));
  return build_take_unchecked(g, x, from, axis);
}

static Node *margin(Graph *g, Node *x, int axis, int64_t count, int mode, bool is_low) {
  int64_t extent = node_dim(x, axis);
  if (mode == WRAP) return build_slice_axis(g, x, axis, is_low ? extent - count : 0, count, 1);
  if (mode == REFLECT) return build_slice_axis(g, x, axis, is_low ? count : extent - 2, count, -1);
  return build_broadcast(g, build_slice_axis(g, x, axis, is_low ? 0 : extent - 1, 1, 1),
                         shape_with(g->cx, x->shape, axis, count));
}

// A negative amount crops.
static Node *padded(Graph *g, Node *x, int axis, int64_t low, int64_t high, int mode, Node *value) {
  int64_t extent = node_dim(x, axis);
  if (min64(low, high) < -MAX_ELEMENTS || max64(low, high) > MAX_ELEMENTS || low + extent + high < 0)
    graph_fail(g, "axis %d of %s cannot be padded by %" PRId64 " and %" PRId64, axis, node_type_text(g, x),
               low, high);
  if (mode == CONSTANT && min64(low, high) < -extent)
    return build_broadcast(g, build_reshape(g, build_astype(g, value, x->dtype), SCALAR_SHAPE),
                           shape_with(g->cx, x->shape, axis, low + extent + high));
  extent += min64(low, 0) + min64(high, 0);
  x = build_slice_axis(g, x, axis, -min64(low, 0), extent, 1);
  low = max64(low, 0);
  high = max64(high, 0);
  if (mode == CONSTANT || low + high == 0) return build_pad_axis(g, x, axis, low, high, value);
  if (!extent) graph_fail(g, "axis %d of %s has no elements to pad with", axis, node_type_text(g, x));
  if (mode != EDGE && max64(low, high) >= extent) return padded_by_index(g, x, axis, low, high, mode);
  Node *pieces[] = {margin(g, x, axis, low, mode, true), x, margin(g, x, axis, high, mode, false)};
  return build_concatenate(g, pieces, COUNT_OF(pieces), axis);
}

static Node *lower_pad(OpCall *c) {
  Node *x = required_input(c, 0), *value = optional_input(c, 2);
  Ints pads = attr_or_input_ints(c, "pads", 1), axes = attr_or_input_ints(c, "axes", 3);
  int mode = attr_choice(c, "mode", CHOICES("constant", "edge", "reflect", "wrap"));
  int count = optional_input(c, 3) ? axes.count : x->shape.rank;
  if (pads.count != 2 * (int64_t)count) graph_fail(c->g, "has %d amounts for %d axes", pads.count, count);
  if (!value || !node_size(value)) value = build_number(c->g, x->dtype, attr_real(c, "value", 0));
  for (int i = 0; i < count; i++)
    x = padded(c->g, x, axes.count ? to_axis(c->g, axes.items[i], x->shape.rank) : i, pads.items[i],
               pads.items[count + i], mode, value);
  return x;
}

static Node *lower_center_crop_pad(OpCall *c) {
  Node *x = required_input(c, 0);
  Ints axes = attr_ints(c, "axes");
  Shape sizes =
      to_shape(c->g, known_ints(c, required_input_as(c, 1, SHAPE(axes.count ? axes.count : x->shape.rank))));
  for (int i = 0; i < sizes.rank; i++) {
    int axis = axes.count ? to_axis(c->g, axes.items[i], x->shape.rank) : i;
    int64_t added = sizes.dims[i] - node_dim(x, axis);
    x = padded(c->g, x, axis, added / 2, added - added / 2, CONSTANT, build_number(c->g, x->dtype, 0));
  }
  return x;
}

static const OperatorRule rows[] = {
    OPERATOR("Concat", 1, ANY_COUNT, "axis", lower_concat),
    OPERATOR("Split", 1, 2, "axis split num_outputs", lower_split),
    OPERATOR("Pad", 1, 4, "mode pads value", lower_pad),
    OPERATOR("CenterCropPad", 2, 2, "axes", lower_center_crop_pad),
};
DEFINE_OPERATORS(joining, rows);
