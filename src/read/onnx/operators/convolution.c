// Convolutions, which work channels-last between two transposes.
#include "ops/nn/convolution.h"
#include "read/onnx/operators/window.h"

static Node *filters_for(OpCall *c, const Node *x) {
  Node *filters = input_of_rank(c, 1, x->shape.rank, x->shape.rank);
  expect_same_type(c, x, filters);
  return filters;
}

static Node *with_bias(OpCall *c, Node *y, int index) {
  Node *bias = optional_input_as(c, index, SHAPE(node_dim(y, -1)));
  if (bias) expect_same_type(c, y, bias);
  return channels_first(c->g, bias ? build_add(c->g, y, bias) : y);
}

static Node *lower_conv(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 3, MAX_SPATIAL_AXES + 2), *filters = filters_for(c, x);
  int64_t groups = read_groups(c, x, filters);
  Window w = read_window(c, spatial_shape(x), spatial_shape(filters));
  return with_bias(c, convolve(g, channels_last(g, x), channels_last(g, filters), &w, groups), 2);
}

// [C, O / groups, taps...] as [O, reversed taps..., C / groups].
static Node *transposed_filters(Graph *g, Node *filters, int64_t groups) {
  int64_t channels = node_dim(filters, 0) / groups, outputs = node_dim(filters, 1);
  filters =
      build_move_axis(g, build_regroup(g, filters, 0, 1, SHAPE(groups, channels)), 1, filters->shape.rank);
  return build_flipped_taps(g, build_regroup(g, filters, 0, 2, SHAPE(groups * outputs)));
}

static Node *lower_conv_transpose(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 3, MAX_SPATIAL_AXES + 2), *filters = filters_for(c, x);
  ConvolutionAttrs attrs = {.groups = attr_count(c, "group", 1, 1)};
  Window w = window_attributes(c, spatial_shape(x), spatial_shape(filters));
  Shape extra = to_shape(g, attr_ints(c, "output_padding")),
        asked = to_shape(g, attr_ints(c, "output_shape"));
  if (node_dim(x, 1) != node_dim(filters, 0) || node_dim(x, 1) % attrs.groups)
    graph_fail(g, "the weights %s do not fit the channels of %s", node_type_text(g, filters),
               node_type_text(g, x));
  if ((extra.rank && extra.rank != w.count) || (asked.rank && asked.rank < w.count))
    graph_fail(g, "'output_padding' and 'output_shape' need an entry for each of %d axes", w.count);
  int64_t outputs[MAX_SPATIAL_AXES];
  for (int i = 0; i < w.count; i++) {
    WindowAxis a = w.axes[i];
    int64_t whole = (a.inputs - 1) * a.stride + window_span(&a) + (extra.rank ? extra.dims[i] : 0);
    outputs[i] = whole - a.low - a.high;
    if (asked.rank || w.auto_pad == PADS_SAME_UPPER || w.auto_pad == PADS_SAME_LOWER) {
      outputs[i] = asked.rank ? asked.dims[asked.rank - w.count + i] : a.inputs * a.stride;
      a.low = (max64(whole - outputs[i], 0) + (w.auto_pad != PADS_SAME_UPPER)) / 2;
    }
    attrs.stride[i] = 1;
    attrs.input_dilation[i] = a.stride;
    attrs.tap_dilation[i] = a.dilation;
    attrs.pad_low[i] = window_span(&a) - 1 - a.low;
  }
  return with_bias(
      c,
      build_convolution(g, channels_last(g, x), transposed_filters(g, filters, attrs.groups), attrs, outputs),
      2);
}

static Node *lower_causal_conv(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 3, 3), *filters = filters_for(c, x);
  int64_t channels = node_dim(x, 1), length = node_dim(x, 2), taps = node_dim(filters, 2),
          dilation = attr_count(c, "dilation", 1, 1);
  if (!shape_equal(filters->shape, SHAPE(channels, 1, taps)) || taps < 1 || taps > INT32_MAX)
    graph_fail(g, "the weights %s do not fit the channels of %s", node_type_text(g, filters),
               node_type_text(g, x));
  Shape of_state = SHAPE(node_dim(x, 0), channels, (taps - 1) * dilation);
  Node *past = optional_input_as(c, 3, of_state);
  Node *all = build_concatenate(g, (Node *[]){past ? past : build_full(g, x->dtype, of_state, 0), x}, 2, 2);
  set_output(c, 1, build_slice_axis(g, all, 2, length, of_state.dims[2], 1));
  Window w = {1, .axes = {{taps, 1, dilation, .outputs = length}}};
  Node *y = with_bias(c, convolve(g, channels_last(g, all), channels_last(g, filters), &w, channels), 2);
  if (!attr_choice(c, "activation", CHOICES("none", "silu", "swish"))) return y;
  return build_astype(g, swish_of(g, build_widened(g, y), 1), y->dtype);
}

// Each column adds into the place that a window would have read it from; those in the padding go to a spare
// one.
static Node *lower_col2im(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 3, 3);
  Shape image = to_shape(g, known_ints(c, required_input(c, 1))),
        block = to_shape(g, known_ints(c, required_input(c, 2)));
  Window w = read_window(c, image, block);
  int64_t size = shape_size(image), taps = shape_size(block), channels = node_dim(x, 1) / taps;
  Node *places = build_reshape(g, build_iota(g, size), shape_spliced(g, SHAPE(1, 1), 1, 1, image));
  places = windows_of(g, places, &w, build_integer(g, DT_INT64, size));
  if (node_dim(x, 1) % taps || node_dim(x, 2) != node_size(places) / taps)
    graph_fail(g, "%s does not hold the blocks %s of an image %s", node_type_text(g, x),
               shape_text(g->cx, block), shape_text(g->cx, image));
  places = build_matrix_transpose(g, build_reshape(g, places, SHAPE(node_dim(x, 2), taps)));
  Node *columns = build_reshape(g, x, SHAPE(node_dim(x, 0) * channels, node_size(places), 1));
  Node *sums = build_scatter(g, build_full(g, x->dtype, SHAPE(node_dim(columns, 0), size + 1, 1), 0),
                             build_reshape(g, places, SHAPE(1, node_size(places), 1)), columns,
                             (ScatterAttrs){SCATTER_ADD, false});
  return build_reshape(g, build_slice_axis(g, sums, 1, 0, size, 1),
                       shape_spliced(g, SHAPE(node_dim(x, 0), channels), 2, 2, image));
}

static const OperatorRule rows[] = {
    OPERATOR("Conv", 2, 3, WINDOW_ATTRIBUTES "group", lower_conv),
    OPERATOR("ConvTranspose", 2, 3, WINDOW_ATTRIBUTES "group output_padding output_shape",
             lower_conv_transpose),
    OPERATOR("CausalConvWithState", 2, 4, "activation dilation", lower_causal_conv),
    OPERATOR("Col2Im", 3, 3, "dilations pads strides", lower_col2im),
};
DEFINE_OPERATORS(convolution, rows);
