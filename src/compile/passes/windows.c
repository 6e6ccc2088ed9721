// A convolution as a CONTRACTION whose loader reads windows, so that it takes any epilogue.
#include "base/numbers.h"
#include "compile/contraction.h"
#include "compile/passes/passes.h"
#include "graph/decompose.h"

// Zeros around the spatial axes become the convolution's own padding.
static Node *before_padding(Node *x, ConvolutionAttrs *filter) {
  Scalar fill;
  if (x->prim != PRIM_PAD || !node_is_uniform(x->operands[1], &fill) || fill.u64) return x;
  Node *inner = x->operands[0];
  if (node_dim(inner, 0) != node_dim(x, 0) || node_dim(inner, -1) != node_dim(x, -1)) return x;
  for (int i = 0; i < x->shape.rank - 2; i++)
    if (filter->input_dilation[i] > 1) return x;
  for (int i = 0; i < x->shape.rank - 2; i++) filter->pad_low[i] += ATTRS(int64_t, x)[i + 1];
  return inner;
}

// Whether the windows are the input's own pixels.
static bool is_pointwise(const Node *node) {
  const ConvolutionAttrs *attrs = node->attrs;
  for (int i = 0; i < node->shape.rank - 2; i++)
    if (node_dim(node->operands[1], i + 1) > 1 || attrs->stride[i] > 1 || attrs->pad_low[i] ||
        attrs->input_dilation[i] > 1 || node_dim(node, i + 1) != node_dim(node->operands[0], i + 1))
      return false;
  return attrs->groups == 1;
}

static Node *filters_as_matrices(Graph *g, Node *w, int64_t batch) {
  return build_matrix_transpose(
      g, build_reshape(g, w, SHAPE(batch, node_dim(w, 0) / batch, node_size(w) / node_dim(w, 0))));
}

static Node *as_matmul(Graph *g, const Node *node) {
  Node *x = node->operands[0];
  x = build_reshape(g, x, SHAPE(1, node_size(x) / node_dim(x, -1), node_dim(x, -1)));
  return build_reshape(g, build_matmul(g, x, filters_as_matrices(g, node->operands[1], 1)), node->shape);
}

static Node *add_if_claimed(Rewriter *rw, const Node *node, int64_t batch) {
  Graph *g = rw->g;
  Node *x = node->operands[0], *w = node->operands[1];
  ContractionAttrs attrs = {.operand_type = node->dtype, .windows = window_attrs(node)};
  int64_t filters = node_dim(w, 0), pixels = node_size(node) / filters;
  // Only depthwise filters multiply their padding, as written zeros must be in case a weight is infinite.
  if (batch < attrs.windows.filter.groups) x = before_padding(x, &attrs.windows.filter);
  w = filters_as_matrices(g, w, batch);
  Node y = {.prim = PRIM_CONTRACTION,
            .dtype = node->dtype,
            .shape = SHAPE(batch, pixels, filters / batch),
            OPERANDS(x, w),
            WITH_ATTRS(attrs)};
  if (!rw->device->backend->claims(rw->device, &y)) return NULL;
  return build_reshape(g, build_swap_axes(g, graph_add(g, y), 0, 1), node->shape);
}

#define ALIGNED_CHANNELS 8 // make a pixel whole vectors of any 16-bit type

// [B, output rows, padded columns, taps down * channels]: each pixel with those under it in a window.
static Node *stack_rows(Graph *g, const Node *node) {
  const WindowAttrs windows = window_attrs(node);
  const ConvolutionAttrs *filter = &windows.filter;
  Node *x = node->operands[0];
  int64_t low[4] = {0}, high[4] = {0};
  for (int i = 0; i < 2; i++) {
    int64_t reach =
        (windows.outputs[i] - 1) * filter->stride[i] + (windows.taps[i] - 1) * filter->tap_dilation[i];
    low[i + 1] = filter->pad_low[i];
    high[i + 1] = max64(reach + 1 - low[i + 1] - node_dim(x, i + 1), 0);
  }
  x = build_pad(g, x, low, high, build_number(g, x->dtype, 0));
  int64_t channels = node_dim(x, 3), row = node_dim(x, 2) * channels;
  x = build_as_strided(
      g, x, SHAPE(node_dim(x, 0), windows.outputs[0], node_dim(x, 2), windows.taps[0], channels),
      (int64_t[]){node_dim(x, 1) * row, filter->stride[0] * row, channels, filter->tap_dilation[0] * row, 1},
      0);
  return build_reshape(g, x,
                       SHAPE(node_dim(x, 0), node_dim(x, 1), node_dim(x, 2), windows.taps[0] * channels));
}

static Node *align_channels(Graph *g, Node *x) {
  int64_t channels = node_dim(x, 3);
  return build_pad_axis(g, x, 3, 0, round_up(channels, ALIGNED_CHANNELS) - channels,
                        build_number(g, x->dtype, 0));
}

// An image's few colours make taps too shallow or too misaligned to load. With its rows stacked, a whole
// window lies in one run of memory and is a single tap (MEC, https://arxiv.org/abs/1706.06873).
static Node *with_one_deep_tap(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  const ConvolutionAttrs *filter = node->attrs;
  Node *w = node->operands[1];
  if (node->shape.rank != 4) return NULL;
  bool is_weight_gradient = node_dim(w, 1) * node_dim(w, 2) > node_dim(node, 1) * node_dim(node, 2);
  if (is_weight_gradient || node_dim(w, 3) % ALIGNED_CHANNELS == 0 || filter->tap_dilation[1] > 1 ||
      convolution_is_spread(node) || filter->pad_low[0] < 0 || filter->pad_low[1] < 0)
    return NULL;
  int64_t filters = node_dim(w, 0), taps = node_dim(w, 2);
  w = align_channels(g, build_reshape(g, build_swap_axes(g, w, 1, 2),
                                      SHAPE(filters, 1, taps, node_dim(w, 1) * node_dim(w, 3))));
  Node *x = align_channels(g, stack_rows(g, node));
  int64_t pixel = node_dim(x, 3), row = node_dim(x, 2) * pixel;
  x = build_as_strided(g, x, shape_with(g->cx, node->shape, 3, taps * pixel),
                       (int64_t[]){node_dim(x, 1) * row, row, filter->stride[1] * pixel, 1}, 0);
  const ConvolutionAttrs one_tap = {
      .stride = {1, 1}, .tap_dilation = {1, 1}, .input_dilation = {1, 1}, .groups = 1};
  Node deep = *node;
  deep.operands = (Node *[]){x, build_reshape(g, w, SHAPE(filters, 1, 1, taps * pixel))};
  deep.attrs = &one_tap;
  return add_if_claimed(rw, &deep, 1);
}

// A signal is an image of one row. With few terms and filters, widening it costs more than the product saves.
static Node *signal_with_one_deep_tap(Rewriter *rw, const Node *node) {
  enum { FEW_TERMS = 16, MANY_FILTERS = 64 };
  Graph *g = rw->g;
  int64_t filters = node_dim(node, -1);
  if (node_size(node->operands[1]) <= FEW_TERMS * filters && filters < MANY_FILTERS) return NULL;
  const ConvolutionAttrs *filter = node->attrs;
  const ConvolutionAttrs attrs = {.stride = {1, filter->stride[0]},
                                  .pad_low = {0, filter->pad_low[0]},
                                  .tap_dilation = {1, filter->tap_dilation[0]},
                                  .input_dilation = {1, filter->input_dilation[0]},
                                  .groups = 1};
  Node image = *node, *operands[2];
  for (int i = 0; i < 2; i++) operands[i] = build_expand_dims(g, node->operands[i], 1);
  image.shape = SHAPE(node_dim(node, 0), 1, node_dim(node, 1), node_dim(node, 2));
  image.operands = operands;
  image.attrs = &attrs;
  Node *y = with_one_deep_tap(rw, &image);
  return y ? build_reshape(g, y, node->shape) : NULL;
}

Node *as_one_product(Rewriter *rw, const Node *node) {
  return is_pointwise(node) ? as_matmul(rw->g, node) : add_if_claimed(rw, node, 1);
}

Node *contract_windows(Rewriter *rw, const Node *node) {
  int64_t groups = ATTRS(ConvolutionAttrs, node)->groups;
  if (ATTRS(ConvolutionAttrs, node)->epilogue) return NULL;
  Node *y = as_one_product(rw, node);
  if (y) return y;
  if (groups > 1) return add_if_claimed(rw, node, groups);
  return (node->shape.rank == 3 ? signal_with_one_deep_tap : with_one_deep_tap)(rw, node);
}
