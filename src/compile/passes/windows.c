// A convolution as a CONTRACTION whose loader reads windows, so that it takes any epilogue.
#include <string.h>

#include "compile/passes/passes.h"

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

Node *contract_windows(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  Node *x = node->operands[0], *w = node->operands[1];
  ContractionAttrs attrs = {.operand_type = node->dtype,
                            .windows = {node->shape.rank - 2, .filter = *ATTRS(ConvolutionAttrs, node)}};
  WindowAttrs *windows = &attrs.windows;
  memcpy(windows->taps, w->shape.dims + 1, (size_t)windows->axes * sizeof(int64_t));
  memcpy(windows->outputs, node->shape.dims + 1, (size_t)windows->axes * sizeof(int64_t));
  int64_t filters = node_dim(w, 0), pixels = node_size(node) / filters, depth = node_size(w) / filters;
  int64_t batch = windows->filter.groups;
  // Only depthwise filters multiply their padding, as written zeros must be in case a weight is infinite.
  if (batch > 1 && batch == filters && node_dim(w, -1) == 1) {
    batch = 1;
    x = before_padding(x, &windows->filter);
  }
  w = build_matrix_transpose(g, build_reshape(g, w, SHAPE(batch, filters / batch, depth)));
  if (is_pointwise(node))
    return build_reshape(g, build_matmul(g, build_reshape(g, x, SHAPE(1, pixels, depth)), w), node->shape);
  Node *y = graph_add(g, (Node){.prim = PRIM_CONTRACTION,
                                .dtype = node->dtype,
                                .shape = SHAPE(batch, pixels, filters / batch),
                                OPERANDS(x, w),
                                WITH_ATTRS(attrs)});
  return build_reshape(g, build_swap_axes(g, y, 0, 1), node->shape);
}
