#include "read/onnx/operators/window.h"

#include "ops/nn/convolution.h"

static Ints per_axis(const OpCall *c, const char *name, int count, int64_t least) {
  Ints list = attr_ints(c, name);
  if (list.count && list.count != count)
    graph_fail(c->g, "'%s' has %d entries, not %d", name, list.count, count);
  if (!list.count) list.items = NEW_ARRAY(c->g->cx, int64_t, count);
  for (int i = 0; i < count; i++) {
    if (!list.count) list.items[i] = least;
    if (list.items[i] < least || list.items[i] > INT32_MAX)
      graph_fail(c->g, "'%s' must be from %" PRId64 " to %d, not %" PRId64, name, least, INT32_MAX,
                 list.items[i]);
  }
  return list;
}

Window window_attributes(const OpCall *c, Shape inputs, Shape taps) {
  Context *cx = c->g->cx;
  Ints declared = attr_ints(c, "kernel_shape");
  if (taps.rank != inputs.rank || inputs.rank > MOST_WINDOW_AXES ||
      (declared.count && !shape_equal(taps, (Shape){declared.count, declared.items})))
    graph_fail(c->g, "the window %s does not fit the spatial axes %s or its 'kernel_shape'",
               shape_text(cx, taps), shape_text(cx, inputs));
  Window w = {
      inputs.rank, attr_choice(c, "auto_pad", CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")), {{0}}};
  const int64_t *strides = per_axis(c, "strides", w.count, 1).items,
                *dilations = per_axis(c, "dilations", w.count, 1).items;
  const int64_t *pads = per_axis(c, "pads", 2 * w.count, 0).items;
  for (int i = 0; i < w.count; i++) {
    if (taps.dims[i] < 1 || taps.dims[i] > INT32_MAX / dilations[i] ||
        inputs.dims[i] > MAX_ELEMENTS / strides[i])
      graph_fail(c->g, "the window %s is empty or too large", shape_text(cx, taps));
    bool has_pads = w.auto_pad == PADS_AS_GIVEN;
    w.axes[i] = (WindowAxis){
        taps.dims[i],   strides[i], dilations[i], has_pads * pads[i], has_pads * pads[w.count + i],
        inputs.dims[i], 0};
  }
  return w;
}

Window read_window(const OpCall *c, Shape inputs, Shape taps) {
  Window w = window_attributes(c, inputs, taps);
  bool rounds_up = attr_int(c, "ceil_mode", 0) && w.auto_pad == PADS_AS_GIVEN;
  for (WindowAxis *a = w.axes; a < w.axes + w.count; a++) {
    if (w.auto_pad == PADS_SAME_UPPER || w.auto_pad == PADS_SAME_LOWER) {
      int64_t total = max64((ceil_div(a->inputs, a->stride) - 1) * a->stride + window_span(a) - a->inputs, 0);
      a->low = (total + (w.auto_pad == PADS_SAME_LOWER)) / 2;
      a->high = total - a->low;
    }
    int64_t room = a->low + a->inputs + a->high - window_span(a);
    a->outputs = (rounds_up ? ceil_div : floor_div)(room, a->stride) + 1;
    if (rounds_up && (a->outputs - 1) * a->stride >= a->low + a->inputs)
      a->outputs--; // it would start in the padding
    if (a->outputs < 1)
      graph_fail(c->g,
                 "the window spans %" PRId64 " positions, but the input only %" PRId64 " with its padding",
                 window_span(a), room + window_span(a));
  }
  return w;
}

Node *windows_of(Graph *g, Node *x, const Window *w, Node *value) {
  enum { MOST = 2 * MOST_WINDOW_AXES + 2 };
  int64_t low[MOST] = {0}, high[MOST] = {0}, steps[MOST], dims[MOST] = {node_dim(x, 0)}, strides[MOST];
  for (int i = 0; i < w->count; i++) {
    const WindowAxis *a = &w->axes[i];
    low[i + 1] = a->low;
    high[i + 1] = max64((a->outputs - 1) * a->stride + window_span(a) - a->low - a->inputs, 0);
  }
  x = build_pad(g, x, low, high, value);
  shape_row_major_strides(x->shape, steps);
  strides[0] = steps[0];
  for (int i = 0; i < w->count; i++) {
    const WindowAxis *a = &w->axes[i];
    dims[1 + i] = a->outputs;
    strides[1 + i] = a->outputs > 1 ? steps[i + 1] * a->stride : 0;
    dims[1 + w->count + i] = a->taps;
    strides[1 + w->count + i] = a->taps > 1 ? steps[i + 1] * a->dilation : 0;
  }
  dims[2 * w->count + 1] = node_dim(x, -1);
  strides[2 * w->count + 1] = 1;
  return build_as_strided(g, x, (Shape){2 * w->count + 2, dims}, strides, 0);
}

Node *convolve(Graph *g, Node *x, Node *filters, const Window *w, int64_t groups) {
  ConvolutionAttrs attrs = {.groups = groups};
  int64_t outputs[MAX_SPATIAL_AXES];
  for (int i = 0; i < w->count; i++) {
    attrs.stride[i] = w->axes[i].stride;
    attrs.pad_low[i] = w->axes[i].low;
    attrs.tap_dilation[i] = w->axes[i].dilation;
    attrs.input_dilation[i] = 1;
    outputs[i] = w->axes[i].outputs;
  }
  return build_convolution(g, x, filters, attrs, outputs);
}

int64_t read_groups(const OpCall *c, const Node *x, const Node *filters) {
  int64_t groups = attr_count(c, "group", 1, 1);
  if (node_dim(x, 1) % groups || node_dim(x, 1) / groups != node_dim(filters, 1) ||
      node_dim(filters, 0) % groups)
    graph_fail(c->g, "the weights %s do not fit the channels of %s in %" PRId64 " group%s",
               node_type_text(c->g, filters), node_type_text(c->g, x), groups, groups == 1 ? "" : "s");
  return groups;
}
