#include "cpu/products/windows.h"

#include "cpu/calls/block_product.h"
#include "cpu/calls/calls.h"
#include "cpu/products/panel.h"
#include "graph/decompose.h"

// The decomposition runs its vectors along the pixels or the taps, and packs no weights. It is the faster
// where filters leave most lanes idle, as on images of one channel, or pixels are few, as in a gradient of
// weights.
static bool is_better_decomposed(const Node *node) {
  enum {
    SMALL_WORK = 1 << 20,
    FEW_GROUPS = 6,
    FEW_CHANNELS = 8,
    FEW_PIXELS = 32,
    FEW_WEIGHTS = 64,
    FEW_FILTERS = 16
  };
  const ConvolutionAttrs *attrs = node->attrs;
  const Node *w = node->operands[1];
  int64_t filters = node_dim(w, 0), channels = node_dim(w, -1), pixels = node_size(node) / filters;
  bool is_depthwise = attrs->groups > 1 && attrs->groups == filters && channels == 1;
  if (convolution_is_mostly_padding(node)) return true;
  if (convolution_is_spread(node))
    return !is_depthwise && (channels < LEAST_TAP_DEPTH || filters / attrs->groups < FEW_FILTERS);
  if ((double)pixels * (double)node_size(w) < SMALL_WORK) return false;
  if (convolution_is_product(node) && attrs->tap_dilation[0] > 1) return true; // a gradient of weights
  if (filters != attrs->groups)
    return attrs->groups == 1 && (pixels <= FEW_PIXELS || node_size(w) <= FEW_WEIGHTS);
  bool sums_are_long = node_size(w) / filters > pixels;
  return sums_are_long || (channels == 1 ? filters <= FEW_GROUPS : channels <= FEW_CHANNELS);
}

bool claims_convolution(const Node *node) {
  return dtype_widens_to_float32(node->dtype) && node_size(node->operands[1]) > 0 &&
         !ATTRS(ConvolutionAttrs, node)->epilogue && !is_better_decomposed(node);
}

bool has_dilated_input(const WindowAttrs *attrs) {
  for (int i = 0; i < attrs->axes; i++)
    if (attrs->filter.input_dilation[i] > 1) return true;
  return false;
}

static Axis describe_axis(const Layout *x, const WindowAttrs *attrs, int spatial) {
  if (spatial < 0) return (Axis){1, 1, 1, 0, 1, 0, 1, 1, 1, 1};
  const ConvolutionAttrs *filter = &attrs->filter;
  int64_t stride = filter->stride[spatial], dilation = filter->input_dilation[spatial];
  return (Axis){.input = layout_dim(x, spatial + 1),
                .output = attrs->outputs[spatial],
                .taps = attrs->taps[spatial],
                .input_stride = x->strides[spatial + 1],
                .stride = stride,
                .pad = filter->pad_low[spatial],
                .tap_dilation = filter->tap_dilation[spatial],
                .input_dilation = dilation,
                .phases = dilation / gcd64(stride, dilation),
                .step = stride / gcd64(stride, dilation)};
}

const Windows *describe_windows(Context *cx, const Step *step) {
  const WindowAttrs *attrs = &ATTRS(ContractionAttrs, step->call)->windows;
  const Layout *x = &step->operands[CONTRACTION_X];
  Windows w = {
      .image_stride = x->strides[0], .channels = layout_dim(x, -1) / attrs->filter.groups, .span = 1};
  for (int axis = 0; axis < MAX_SPATIAL_AXES; axis++)
    w.axes[axis] = describe_axis(x, attrs, axis - MAX_SPATIAL_AXES + (int)attrs->axes);
  for (int axis = 0; axis < x->shape.rank; axis++)
    w.span += (x->shape.dims[axis] - 1) * max64(x->strides[axis], 0);
  return COPY_ARRAY(cx, &w, 1);
}

PixelRow pixel_row_at(const Windows *w, int64_t first, int64_t most) {
  PixelRow row;
  for (int axis = LAST_AXIS; axis >= 0; first /= w->axes[axis--].output)
    row.places[axis] = first % w->axes[axis].output;
  row.image = first * w->image_stride;
  row.count = min64(most, w->axes[LAST_AXIS].output - row.places[LAST_AXIS]);
  return row;
}

PixelRow next_pixel_row(const Windows *w, PixelRow row, int64_t most) {
  int axis = LAST_AXIS;
  do row.places[axis--] = 0;
  while (axis >= 0 && ++row.places[axis] == w->axes[axis].output);
  if (axis < 0) row.image += w->image_stride;
  row.count = min64(most, w->axes[LAST_AXIS].output);
  return row;
}

int64_t list_tap(const Windows *w, PixelRow row, int64_t count, int64_t tap, ListedRow *listed) {
  const Axis last = w->axes[LAST_AXIS];
  int64_t taps[MAX_SPATIAL_AXES], length = 0, offset, place;
  split_tap(w, tap, taps);
  for (int64_t done = 0; done < count; done += row.count, row = next_pixel_row(w, row, count - done)) {
    if (find_input_row(w, &row, taps, &offset) != TAP_HITS) continue;
    int64_t i = 0;
    while (i < row.count && !input_place(&last, row.places[LAST_AXIS] + i, taps[LAST_AXIS], &place)) i++;
    for (; i < row.count; i += last.phases, place += last.step)
      if (is_inside(&last, place))
        listed[length++] = (ListedRow){offset + place * last.input_stride, done + i};
  }
  return length;
}
