// Ops that join arrays, cut them up, or extend them.
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/lowering.h"

static Nodes arg_some_arrays(const Call *call) {
  Nodes pieces = arg_arrays(call, "arrays");
  if (pieces.count == 0) graph_fail(call->g, "there are no arrays to join");
  return pieces;
}

static Node *lower_concatenate(const Call *call) {
  Nodes pieces = arg_some_arrays(call);
  if (pieces.count == 1 && arg_given(call, "axis")) return pieces.items[0];
  int axis = 0;
  for (size_t i = pieces.count; i-- > 0;) axis = arg_axis_or_flatten(call, "axis", &pieces.items[i]);
  return build_concatenate(call->g, pieces.items, pieces.count, axis);
}

Node *build_stack(Graph *g, Nodes pieces, int axis) {
  Node *first = pieces.items[0];
  for (size_t i = 0; i < pieces.count; i++) {
    if (!shape_equal(first->shape, pieces.items[i]->shape))
      graph_fail(g, "%s and %s cannot be stacked", node_type_text(g, first),
                 node_type_text(g, pieces.items[i]));
    pieces.items[i] = build_expand_dims(g, pieces.items[i], axis);
  }
  return build_concatenate(g, pieces.items, pieces.count, axis);
}

static Node *lower_stack(const Call *call) {
  Nodes pieces = arg_some_arrays(call);
  int axis = arg_given(call, "axis") ? arg_axis(call, "axis", pieces.items[0]->shape.rank + 1) : 0;
  return build_stack(call->g, pieces, axis);
}

static Node *span_of(Graph *g, Node *x, int axis, int64_t start, int64_t stop) {
  return build_slice_axis(g, x, axis, start, max64(stop - start, 0), 1);
}

static Nodes equal_parts(Graph *g, Node *x, int axis, int64_t count) {
  if (count > MAX_NODES)
    graph_fail(g, "%" PRId64 " parts are more than the limit of %d nodes", count, MAX_NODES);
  Nodes parts = {NEW_ARRAY(g->cx, Node *, count), (size_t)count};
  for (int64_t i = 0; i < count; i++) {
    int64_t extent = node_dim(x, axis) / count;
    parts.items[i] = build_slice_axis(g, x, axis, i * extent, extent, 1);
  }
  return parts;
}

static Nodes parts_between(Graph *g, Node *x, int axis, Ints cuts) {
  Nodes parts = {NEW_ARRAY(g->cx, Node *, cuts.count + 1), (size_t)cuts.count + 1};
  int64_t extent = node_dim(x, axis), start = 0;
  for (int i = 0; i <= cuts.count; i++) {
    int64_t cut = i < cuts.count ? cuts.items[i] : extent;
    int64_t stop = clamp64(cut < 0 ? cut + extent : cut, 0, extent);
    parts.items[i] = span_of(g, x, axis, start, stop);
    start = stop;
  }
  return parts;
}

static Value lower_split(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int axis = arg_axis(call, "axis", x->shape.rank);
  Ints cuts = arg_ints(call, "indices_or_sections");
  bool is_count = !value_is_sequence(arg(call, "indices_or_sections"));
  if (is_count && (cuts.items[0] <= 0 || node_dim(x, axis) % cuts.items[0]))
    graph_fail(g, "axis %d of %s does not split into %" PRId64 " equal parts", axis, node_type_text(g, x),
               cuts.items[0]);
  Nodes parts = is_count ? equal_parts(g, x, axis, cuts.items[0]) : parts_between(g, x, axis, cuts);
  return arrays_value(call->cx, VALUE_LIST, parts.items, parts.count);
}

static Value lower_unstack(const Call *call) {
  Node *x = arg_array(call, "x");
  int axis = arg_axis(call, "axis", x->shape.rank);
  Nodes parts = equal_parts(call->g, x, axis, node_dim(x, axis));
  for (size_t i = 0; i < parts.count; i++)
    parts.items[i] = build_squeeze(call->g, parts.items[i], axis_bit(axis));
  return arrays_value(call->cx, VALUE_TUPLE, parts.items, parts.count);
}

static Node *roll_axis(Graph *g, Node *x, int axis, int64_t shift) {
  int64_t extent = node_dim(x, axis);
  if (extent == 0) return x;
  int64_t cut = extent - (shift - floor_div(shift, extent) * extent);
  Node *tail = span_of(g, x, axis, cut, extent);
  return build_concatenate(g, (Node *[]){tail, span_of(g, x, axis, 0, cut)}, 2, axis);
}

// As in MLX, several shifts along one axis, or along none, add up.
static Node *lower_roll(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  Shape shape = x->shape;
  Ints shifts = arg_ints(call, "shift");
  if (!value_is_sequence(arg(call, "axis"))) {
    int axis = arg_axis_or_flatten(call, "axis", &x);
    for (int i = 0; i < shifts.count; i++) x = roll_axis(g, x, axis, shifts.items[i]);
    return build_reshape(g, x, shape);
  }
  Ints axes = arg_ints(call, "axis");
  bool is_shared = !value_is_sequence(arg(call, "shift"));
  if (!is_shared && shifts.count < axes.count) graph_fail(g, "%d axes need as many shifts", axes.count);
  for (int i = 0; i < axes.count; i++)
    x = roll_axis(g, x, to_axis(g, axes.items[i], shape.rank), shifts.items[is_shared ? 0 : i]);
  return x;
}

static Node *lower_diff(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int axis = arg_axis(call, "axis", x->shape.rank);
  int64_t order = arg_int(call, "n");
  if (order < 0) graph_fail(g, "'n' cannot be negative");
  if (order >= node_dim(x, axis)) return span_of(g, x, axis, 0, 0);
  for (; order > 0; order--) {
    int64_t extent = node_dim(x, axis);
    Node *later = span_of(g, x, axis, 1, extent);
    x = build_subtract(g, later, span_of(g, x, axis, 0, extent - 1));
  }
  return x;
}

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC } PadMode;

static void read_pad_widths(Graph *g, Value given, int rank, int64_t *low, int64_t *high) {
  bool is_nested =
      value_is_sequence(given) && (given.list->count == 0 || value_is_sequence(given.list->items[0]));
  size_t count = is_nested ? given.list->count : 1;
  if (count != 1 && count != (size_t)rank)
    graph_fail(g, "%zu pairs of widths do not fit %d axes", count, rank);
  for (int axis = 0; axis < rank; axis++) {
    Ints pair = to_ints(g, is_nested ? given.list->items[count == 1 ? 0 : axis] : given, "pad_width");
    if (pair.count != 2 && (is_nested || pair.count != 1))
      graph_fail(g, "an axis takes two widths, not %d", pair.count);
    low[axis] = pair.items[0];
    high[axis] = pair.items[pair.count - 1];
    if (low[axis] < 0 || high[axis] < 0) graph_fail(g, "the padding of axis %d is negative", axis);
  }
}

static Node *pad_with_edges(Graph *g, Node *x, int axis, int64_t low, int64_t high) {
  int64_t extent = node_dim(x, axis);
  Node *before = build_repeat(g, span_of(g, x, axis, 0, 1), axis, low);
  Node *after = build_repeat(g, span_of(g, x, axis, extent - 1, extent), axis, high);
  return build_concatenate(g, (Node *[]){before, x, after}, 3, axis);
}

// `skipped` is 1 if the edge is not repeated. Wide padding takes several rounds, each mirroring whole copies
// so that the new edges are mirrors too.
static Node *pad_with_mirrors(Graph *g, Node *x, int axis, int64_t low, int64_t high, int skipped) {
  int64_t copy = node_dim(x, axis) - skipped;
  while (low > 0 || high > 0) {
    int64_t extent = node_dim(x, axis), reach = (extent - skipped) / copy * copy;
    int64_t low_now = min64(low, reach), high_now = min64(high, reach);
    Node *before = build_slice_axis(g, x, axis, low_now - 1 + skipped, low_now, -1);
    Node *after = build_slice_axis(g, x, axis, extent - 1 - skipped, high_now, -1);
    x = build_concatenate(g, (Node *[]){before, x, after}, 3, axis);
    low -= low_now;
    high -= high_now;
  }
  return x;
}

static Node *lower_pad(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  PadMode mode = arg_choice(call, "mode", CHOICES("constant", "edge", "reflect", "symmetric"));
  int64_t low[MAX_RANK] = {0}, high[MAX_RANK] = {0};
  read_pad_widths(g, arg(call, "pad_width"), x->shape.rank, low, high);
  if (mode == PAD_CONSTANT)
    return build_pad(g, x, low, high,
                     to_array_as(g, arg(call, "constant_values"), x->dtype, "constant_values"));
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (low[axis] == 0 && high[axis] == 0) continue;
    if (node_dim(x, axis) == 0)
      graph_fail(g, "axis %d of %s has no edge to extend", axis, node_type_text(g, x));
    x = mode == PAD_EDGE || node_dim(x, axis) == 1
            ? pad_with_edges(g, x, axis, low[axis], high[axis])
            : pad_with_mirrors(g, x, axis, low[axis], high[axis], mode == PAD_REFLECT);
  }
  return x;
}

static const Op rows[] = {
    OP("concatenate", "arrays, axis=0", lower_concatenate),
    OP("concat", "arrays, axis=0", lower_concatenate),
    OP("stack", "arrays, axis=0", lower_stack),
    VALUE_OP("split", "a, /, indices_or_sections, axis=0", lower_split, .use = ALSO_METHOD),
    VALUE_OP("unstack", "x, /, *, axis=0", lower_unstack),
    OP("roll", "a, /, shift, axis=None", lower_roll),
    OP("diff", "a, /, n=1, axis=-1", lower_diff),
    OP("pad", "a, pad_width, mode: str='constant', constant_values=0", lower_pad),
};

DEFINE_FAMILY(joining, rows);
