// A transposed convolution as a sub-pixel convolution (https://arxiv.org/abs/1609.07009): a plain one, with a
// filter for each of its own at each phase of the output.
//
// Along an axis with spread s and K = m * s taps, output q * s + r of the uncropped result reads the m inputs
// up to q, with the taps j * s + s - 1 - r.
#include "base/numbers.h"
#include "compile/passes/passes.h"
#include "graph/decompose.h"

#define SMALL_WORK (1 << 14) // products
#define LEAST_COLUMNS 16     // of a product that beats col2im

// Taps that fill no whole phase would need zero weights, which turn an infinite input into NaNs.
static bool has_even_phases(const Node *node) {
  const ConvolutionAttrs *attrs = node->attrs;
  int64_t phases = 1;
  for (int i = 0; i < node->shape.rank - 2; i++) {
    if (attrs->stride[i] != 1 || attrs->tap_dilation[i] != 1 ||
        node_dim(node->operands[1], i + 1) % attrs->input_dilation[i])
      return false;
    phases *= attrs->input_dilation[i];
  }
  return phases > 1;
}

// From [groups * filters, taps..., channels] to [groups * phases * filters, taps / spread..., channels].
static Node *weights_by_phase(Graph *g, Node *w, const ConvolutionAttrs *attrs) {
  int axes = w->shape.rank - 2, last = 2 * axes + 2, order[MAX_RANK] = {0};
  int64_t split[MAX_RANK] = {attrs->groups, node_dim(w, 0) / attrs->groups},
          joined[MAX_RANK] = {node_dim(w, 0)};
  for (int i = 0; i < axes; i++) {
    split[2 * i + 2] = joined[i + 1] = node_dim(w, i + 1) / attrs->input_dilation[i];
    split[2 * i + 3] = attrs->input_dilation[i];
    joined[0] *= attrs->input_dilation[i];
    order[i + 1] = 2 * i + 3;
    order[axes + 2 + i] = 2 * i + 2;
  }
  split[last] = joined[axes + 1] = node_dim(w, -1);
  order[axes + 1] = 1;
  order[last] = last;
  w = build_reshape(g, w, (Shape){last + 1, split});
  for (int i = 0; i < axes; i++) w = build_flip(g, w, 2 * i + 3);
  return build_reshape(g, build_transpose(g, w, order), (Shape){axes + 2, joined});
}

// From [images, places..., groups * phases * filters] to [images, places * spread..., groups * filters].
static Node *interleave_phases(Graph *g, Node *y, const ConvolutionAttrs *attrs, int64_t all_filters) {
  int axes = y->shape.rank - 2, last = 2 * axes + 2, order[MAX_RANK] = {0};
  int64_t split[MAX_RANK] = {node_dim(y, 0)}, joined[MAX_RANK] = {node_dim(y, 0)};
  for (int i = 0; i < axes; i++) {
    split[i + 1] = node_dim(y, i + 1);
    split[axes + 2 + i] = attrs->input_dilation[i];
    joined[i + 1] = split[i + 1] * attrs->input_dilation[i];
    order[2 * i + 1] = i + 1;
    order[2 * i + 2] = axes + 2 + i;
  }
  split[axes + 1] = attrs->groups;
  split[last] = all_filters / attrs->groups;
  joined[axes + 1] = all_filters;
  order[last - 1] = axes + 1;
  order[last] = last;
  return build_reshape(g, build_transpose(g, build_reshape(g, y, (Shape){last + 1, split}), order),
                       (Shape){axes + 2, joined});
}

Node *as_subpixel_convolution(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  const ConvolutionAttrs *attrs = node->attrs;
  Node *w = node->operands[1];
  const Target *target = &rw->device->target;
  bool is_depthwise = attrs->groups > 1 && node_dim(w, -1) == 1;
  bool has_few_filters = node_dim(w, 0) / attrs->groups < target->busy_filters && !is_depthwise;
  bool may_be_product = target->multiplies_phases && attrs->groups == 1;
  if (!(has_few_filters || may_be_product) || !has_even_phases(node)) return NULL;
  // Unlike the decomposition it multiplies the zeros around the input, which must be few and worth it.
  double products =
      (double)node_size(node->operands[0]) * (double)node_size(w) / (double)node_dim(node->operands[0], -1);
  if (convolution_is_mostly_padding(node) || products < SMALL_WORK) return NULL;
  int axes = node->shape.rank - 2;
  Node *weights = weights_by_phase(g, w, attrs);
  ConvolutionAttrs plain = *attrs;
  int64_t dims[MAX_RANK] = {node_dim(node, 0)}, skipped[MAX_SPATIAL_AXES];
  dims[axes + 1] = node_dim(weights, 0);
  for (int i = 0; i < axes; i++) {
    int64_t spread = attrs->input_dilation[i], first = node_dim(w, i + 1) - 1 - attrs->pad_low[i];
    int64_t first_place = floor_div(first, spread);
    skipped[i] = first - first_place * spread;
    dims[i + 1] = ceil_div(skipped[i] + node_dim(node, i + 1), spread);
    plain.input_dilation[i] = 1;
    plain.pad_low[i] = node_dim(weights, i + 1) - 1 - first_place;
  }
  Node model = {.prim = PRIM_CONVOLUTION,
                .dtype = node->dtype,
                .shape = {axes + 2, dims},
                OPERANDS(node->operands[0], weights),
                WITH_ATTRS(plain)};
  if (!has_few_filters && dims[axes + 1] < LEAST_COLUMNS) return NULL;
  Node *y = has_few_filters ? graph_add(g, model) : as_one_product(rw, &model);
  if (!y) return NULL;
  y = interleave_phases(g, y, attrs, node_dim(node, -1));
  for (int i = 0; i < axes; i++) y = build_slice_axis(g, y, i + 1, skipped[i], node_dim(node, i + 1), 1);
  return y;
}
