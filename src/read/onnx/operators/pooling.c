// Pools: a reduction over a strided view of the padded input, channels last.
#include "read/onnx/operators/window.h"

static Window pool_window(OpCall *c, const Node *x) {
  return read_window(c, spatial_shape(x), to_shape(c->g, attr_ints(c, "kernel_shape")));
}

static Axes tap_axes(const Window *w) { return axes_below(w->count) << (w->count + 1); }

static Node *pooled(Graph *g, Reducer reducer, Node *x, const Window *w) {
  Node *windows = windows_of(g, x, w, build_scalar(g, x->dtype, reducer_identity(reducer, x->dtype)));
  return build_squeeze(g, build_reduce(g, reducer, windows, tap_axes(w)), tap_axes(w));
}

// A position within one channel, counted with the first axis fastest.
static Node *in_column_order(Graph *g, Node *position, Shape shape) {
  Node *turned = build_integer(g, DT_INT64, 0);
  for (int axis = shape.rank; axis--;) {
    Node *digit = build_with_integer(g, PRIM_REMAINDER, position, shape.dims[axis]);
    turned = build_add(g, build_with_integer(g, PRIM_MULTIPLY, turned, shape.dims[axis]), digit);
    position = build_with_integer(g, PRIM_DIVIDE, position, shape.dims[axis]);
  }
  return turned;
}

// Of the first maximum of each window, in the flattened input.
static Node *positions_of_maxima(OpCall *c, Node *x, const Window *w) {
  Graph *g = c->g;
  Shape spatial = spatial_shape(x);
  Node *none = build_integer(g, DT_INT64, INT64_MAX);
  Node *places =
      build_reshape(g, build_iota(g, shape_size(spatial)), shape_spliced(g, SHAPE(1, 1), 1, 1, spatial));
  Node *values = windows_of(g, channels_last(g, x), w,
                            build_scalar(g, x->dtype, reducer_identity(REDUCER_MAX, x->dtype)));
  Node *is_most = build_binary(g, PRIM_EQUAL, values, build_reduce(g, REDUCER_MAX, values, tap_axes(w)));
  places = build_select(g, build_or(g, is_most, build_is_nan(g, values)),
                        windows_of(g, build_astype(g, places, DT_INT64), w, none), none);
  places =
      channels_first(g, build_squeeze(g, build_reduce(g, REDUCER_MIN, places, tap_axes(w)), tap_axes(w)));
  if (attr_int(c, "storage_order", 0)) places = in_column_order(g, places, spatial);
  Node *planes =
      build_astype(g, build_iota_along(g, node_dim(x, 0) * node_dim(x, 1), 1, x->shape.rank), DT_INT64);
  planes = build_regroup(g, planes, 0, 2, (Shape){2, x->shape.dims});
  return build_add(g, places, build_with_integer(g, PRIM_MULTIPLY, planes, shape_size(spatial)));
}

static Node *lower_max_pool(OpCall *c) {
  Node *x = input_of_rank(c, 0, 3, MAX_RANK);
  Window w = pool_window(c, x);
  if (wants_output(c, 1)) set_output(c, 1, positions_of_maxima(c, x, &w));
  return channels_first(c->g, pooled(c->g, REDUCER_MAX, channels_last(c->g, x), &w));
}

// How many elements each window averages. As in PyTorch and onnxruntime, the overhang of ceil_mode does not
// count.
static Node *window_counts(OpCall *c, Window w, DType dtype) {
  int64_t dims[MOST_WINDOW_AXES + 2] = {1};
  double taps = 1;
  bool are_all_whole = true;
  for (int i = 0; i < w.count; i++) {
    WindowAxis *a = &w.axes[i];
    if (attr_int(c, "count_include_pad", 0)) {
      a->inputs += a->low + a->high;
      a->low = 0;
      if (a->dilation > 1 && (a->outputs - 1) * a->stride + window_span(a) > a->inputs)
        graph_fail(
            c->g,
            "a dilated window that 'ceil_mode' takes past the padding is ambiguous with 'count_include_pad': ONNX's reference counts the overhang, and onnxruntime does not");
    }
    are_all_whole &= !a->low && (a->outputs - 1) * a->stride + window_span(a) <= a->inputs;
    dims[i + 1] = a->inputs;
    taps *= (double)a->taps;
  }
  dims[w.count + 1] = 1;
  return are_all_whole
             ? build_number(c->g, dtype, taps)
             : pooled(c->g, REDUCER_SUM, build_full(c->g, dtype, (Shape){w.count + 2, dims}, 1), &w);
}

static Node *lower_average_pool(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 3, MAX_RANK);
  Window w = pool_window(c, x);
  Node *sums = pooled(g, REDUCER_SUM, build_widened(g, channels_last(g, x)), &w);
  return channels_first(g,
                        build_astype(g, build_divide(g, sums, window_counts(c, w, sums->dtype)), x->dtype));
}

static Axes spatial_axes(const Node *x) { return axes_below(x->shape.rank) & ~axes_below(2); }

enum { WINDOWED, GLOBAL };

static Node *lower_lp_pool(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 2 + (c->variant == WINDOWED), MAX_RANK);
  double p = (double)attr_count(c, "p", 1, 2);
  Node *sums = build_with_number(g, PRIM_POWER, build_abs(g, build_widened(g, x)), p);
  if (c->variant == GLOBAL) {
    sums = summed(g, sums, spatial_axes(x));
  } else {
    Window w = pool_window(c, x);
    sums = channels_first(g, pooled(g, REDUCER_SUM, channels_last(g, sums), &w));
  }
  return build_astype(g, build_with_number(g, PRIM_POWER, sums, 1 / p), x->dtype);
}

static Node *lower_global_pool(OpCall *c) {
  Node *x = float_input(c, 0, 2, MAX_RANK);
  return c->variant == REDUCER_MAX ? build_reduce(c->g, REDUCER_MAX, x, spatial_axes(x))
                                   : mean_over(c->g, x, spatial_axes(x));
}

static Shape unpooled_shape(OpCall *c, const Node *x) {
  if (optional_input(c, 2)) return to_shape(c->g, known_ints(c, required_input(c, 2)));
  Window w = window_attributes(c, spatial_shape(x), to_shape(c->g, attr_ints(c, "kernel_shape")));
  Shape shape = x->shape;
  for (int i = 0; i < w.count; i++) {
    WindowAxis a = w.axes[i];
    shape = shape_with(c->g->cx, shape, i + 2, (a.inputs - 1) * a.stride + a.taps - a.low - a.high);
  }
  shape_check(c->g->cx, c->g->here, shape);
  return shape;
}

static Node *lower_max_unpool(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 3, MAX_RANK), *index = required_input_as(c, 1, SHAPE(1, node_size(x), 1));
  Shape shape = unpooled_shape(c, x);
  Node *zeros = build_full(g, x->dtype, SHAPE(1, shape_size(shape), 1), 0);
  index = build_check_index(g, index, shape_size(shape), false);
  return build_reshape(
      g,
      build_scatter(g, zeros, index, build_reshape(g, x, index->shape), (ScatterAttrs){SCATTER_SET, false}),
      shape);
}

// The window runs over the channels.
static Node *lower_lrn(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 2, MAX_RANK), *wide = channels_last(g, build_widened(g, x));
  int64_t size = attr_count(c, "size", 1, 0), channels = node_dim(x, 1);
  Window w = {1, .axes = {{size, 1, 1, (size - 1) / 2, size / 2, channels, channels}}};
  Node *squares = build_three_axes(g, squared(g, wide), x->shape.rank - 1, x->shape.rank);
  Node *sums = build_reshape(g, pooled(g, REDUCER_SUM, squares, &w), wide->shape);
  Node *base = plus(g, times(g, sums, attr_real(c, "alpha", 1e-4F) / (double)size), attr_real(c, "bias", 1));
  Node *y = build_divide(g, wide, build_with_number(g, PRIM_POWER, base, attr_real(c, "beta", 0.75)));
  return channels_first(g, build_narrowed(g, y, x->dtype));
}

static const OperatorRule rows[] = {
    OPERATOR("MaxPool", 1, 1, WINDOW_ATTRIBUTES "ceil_mode storage_order", lower_max_pool),
    OPERATOR("AveragePool", 1, 1, WINDOW_ATTRIBUTES "ceil_mode count_include_pad", lower_average_pool),
    OPERATOR("LpPool", 1, 1, WINDOW_ATTRIBUTES "ceil_mode p", lower_lp_pool, .variant = WINDOWED),
    OPERATOR("GlobalLpPool", 1, 1, "p", lower_lp_pool, .variant = GLOBAL),
    OPERATOR("GlobalMaxPool", 1, 1, "", lower_global_pool, .variant = REDUCER_MAX),
    OPERATOR("GlobalAveragePool", 1, 1, "", lower_global_pool, .variant = REDUCER_SUM),
    OPERATOR("MaxUnpool", 2, 3, "kernel_shape pads strides", lower_max_unpool),
    OPERATOR("LRN", 1, 1, "alpha beta bias size", lower_lrn),
};
DEFINE_OPERATORS(pooling, rows);
