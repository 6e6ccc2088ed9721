// The gradients of a convolution, which are convolutions too.
#include "ops/nn/convolution.h"
#include "graph/decompose.h"
#include "ops/gradients/rules.h"

// [groups * A, spatial..., B] becomes [groups * B, spatial..., A].
static Node *swap_within_groups(Graph *g, Node *w, int64_t groups) {
  int last = w->shape.rank - 1;
  int64_t outer = node_dim(w, 0) / groups, inner = node_dim(w, last);
  Node *split = build_reshape(g, w, SHAPE(groups, outer, node_size(w) / node_dim(w, 0) / inner, inner));
  Shape shape = shape_with(g->cx, shape_with(g->cx, w->shape, 0, groups * inner), last, outer);
  return build_reshape(g, build_swap_axes(g, split, 1, 3), shape);
}

// Of the convolution that takes the result's cotangent to the input's.
static ConvolutionAttrs transposed_attrs(const ConvolutionAttrs *forward, const Node *w) {
  ConvolutionAttrs attrs = *forward;
  for (int i = 0; i < w->shape.rank - 2; i++) {
    attrs.stride[i] = forward->input_dilation[i];
    attrs.input_dilation[i] = forward->stride[i];
    attrs.pad_low[i] = (node_dim(w, i + 1) - 1) * forward->tap_dilation[i] - forward->pad_low[i];
  }
  return attrs;
}

static Node *transposed_weights(Graph *g, Node *w, int64_t groups) {
  return swap_within_groups(g, build_flipped_taps(g, w), groups);
}

// The cotangent slides over the input as taps would, with the images in the place of channels.
static Node *weight_gradient(Graph *g, const ConvolutionAttrs *forward, Node *x, Node *cotangent,
                             const int64_t *taps) {
  ConvolutionAttrs attrs = *forward;
  int last = x->shape.rank - 1;
  for (int i = 0; i < last - 1; i++) {
    attrs.stride[i] = forward->tap_dilation[i];
    attrs.tap_dilation[i] = forward->stride[i];
  }
  x = build_swap_axes(g, swap_within_groups(g, build_swap_axes(g, x, 0, last), attrs.groups), 0, last);
  return build_swap_axes(g, build_convolution(g, x, build_swap_axes(g, cotangent, 0, last), attrs, taps), 0,
                         last);
}

void gradient_convolution(const Pullback *p) {
  Graph *g = p->g;
  const ConvolutionAttrs *forward = p->node->attrs;
  Node *x = p->operands[0], *w = p->operands[1];
  ConvolutionAttrs back = transposed_attrs(forward, w);
  const int64_t *taps = w->shape.dims + 1;
  if (p->wanted[0])
    p->gradients[0] =
        build_convolution(g, p->cotangent, transposed_weights(g, w, back.groups), back, x->shape.dims + 1);
  if (!p->wanted[1]) return;
  // A transposed convolution shares its weights with a plain one the other way, whose input has no zeros to
  // skip.
  if (convolution_is_spread(p->node) || convolution_is_mostly_padding(p->node))
    p->gradients[1] = transposed_weights(g, weight_gradient(g, &back, p->cotangent, x, taps), back.groups);
  else
    p->gradients[1] = weight_gradient(g, forward, x, p->cotangent, taps);
}
