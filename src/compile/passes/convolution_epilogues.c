// What comes before and after a convolution becomes part of it, where the back end can do that: a padding
// with zeros; a scale, a bias, a residual and a ReLU.
#include <string.h>

#include "compile/passes/passes.h"
#include "graph/decompose.h"

// The vector that is repeated along every row of `addend`, or NULL.
static Node *as_bias(Graph *g, const Node *addend, int64_t columns) {
  if (addend->prim == PRIM_RESHAPE) addend = addend->operands[0];
  if (addend->prim != PRIM_BROADCAST) return NULL;
  Node *vector = addend->operands[0];
  bool is_row = vector->shape.rank > 0 && node_size(vector) == columns && node_dim(vector, -1) == columns;
  return is_row ? build_reshape(g, vector, SHAPE(columns)) : NULL;
}

// Something that only an elementwise chain computes is better left to fuse with the addition.
static bool is_stored_anyway(const Rewriter *rw, const Node *old) {
  const Node *source = beneath_views(old);
  return node_kind(source) != KIND_MAP || rw->consumers[source->id] > 1 ||
         ((const bool *)rw->state)[source->id];
}

static bool is_positive_zero(const Node *node) {
  Scalar value;
  return node_is_uniform(node, &value) && value.u64 == 0;
}

// Libraries are slow at a padding that differs from side to side, and the kernels of groups are not.
static Node *absorb_padding(Rewriter *rw, const Node *node) {
  if (node->prim != PRIM_CONVOLUTION || node->operand_count > 2 || convolution_is_spread(node)) return NULL;
  const Node *pad = node->operands[0];
  if (pad->prim != PRIM_PAD || !is_positive_zero(pad->operands[1])) return NULL;
  ConvolutionAttrs attrs = *ATTRS(ConvolutionAttrs, node);
  for (int axis = 0; axis < pad->shape.rank; axis++) {
    int64_t low = ATTRS(int64_t, pad)[axis], added = node_dim(pad, axis) - node_dim(pad->operands[0], axis);
    bool is_spatial = axis > 0 && axis < pad->shape.rank - 1;
    if (is_spatial ? attrs.groups == 1 && added != 2 * low : added) return NULL;
    if (is_spatial) attrs.pad_low[axis - 1] += low;
  }
  Node wider = *node;
  wider.operands = (Node *[]){pad->operands[0], node->operands[1]};
  wider.attrs = &attrs;
  return node_size(wider.operands[0]) && !convolution_is_mostly_padding(&wider) ? graph_add(rw->g, wider)
                                                                                : NULL;
}

// The gradient of depthwise weights has the images as channels, which lie far apart. As one more spatial axis
// they leave the groups innermost in both operands.
static Node *sum_images_as_taps(Rewriter *rw, const Node *node) {
  if (node->prim != PRIM_CONVOLUTION || !rw->device->target.correlates_depthwise) return NULL;
  Graph *g = rw->g;
  const ConvolutionAttrs *given = node->attrs;
  Node *x = node->operands[0], *w = node->operands[1];
  int last = x->shape.rank - 1;
  int64_t images = node_dim(w, last), dims[MAX_RANK];
  if (last > MAX_SPATIAL_AXES || images == 1 || node_dim(x, 0) > 1 || node_dim(w, 0) != given->groups ||
      node_size(w) / images <= node_size(node) || given->epilogue)
    return NULL;
  ConvolutionAttrs attrs = {
      .stride = {1}, .tap_dilation = {1}, .input_dilation = {1}, .groups = given->groups};
  for (int i = 1; i < last; i++) {
    attrs.stride[i] = given->stride[i - 1];
    attrs.pad_low[i] = given->pad_low[i - 1];
    attrs.tap_dilation[i] = given->tap_dilation[i - 1];
    attrs.input_dilation[i] = given->input_dilation[i - 1];
  }
  memcpy(dims, x->shape.dims, (size_t)last * sizeof *dims);
  dims[last] = attrs.groups;
  dims[last + 1] = images;
  x = build_move_axis(g, build_reshape(g, x, (Shape){last + 2, dims}), last + 1, 1);
  w = build_expand_dims(g, build_move_axis(g, w, last, 1), last + 1);
  dims[0] = 1;
  memcpy(dims + 1, node->shape.dims, (size_t)(last + 1) * sizeof *dims);
  Node taller = {.prim = PRIM_CONVOLUTION,
                 .dtype = node->dtype,
                 .shape = {last + 2, dims},
                 OPERANDS(x, w),
                 WITH_ATTRS(attrs)};
  return rw->device->backend->claims(rw->device, &taller)
             ? build_reshape(g, graph_add(g, taller), node->shape)
             : NULL;
}

// Which stage of a convolution's epilogue the node would be, or 0. Sets the stage's operand.
static EpilogueStage stage_of(Rewriter *rw, const Node *node, int other, Node **operand) {
  if (node->prim == PRIM_MAXIMUM) return is_positive_zero(node->operands[other]) ? STAGE_RELU : 0;
  if ((*operand = as_bias(rw->g, node->operands[other], node_dim(node, -1))))
    return node->prim == PRIM_MULTIPLY ? STAGE_SCALE : STAGE_BIAS;
  *operand = node->operands[other];
  const Node *old = rw->current->operands[other];
  bool is_whole = node_size(beneath_views(old)) >= node_size(node);
  return node->prim == PRIM_ADD && is_whole && is_stored_anyway(rw, old) ? STAGE_RESIDUAL : 0;
}

static Node *attach_to_convolution(Rewriter *rw, const Node *node) {
  const Node *old = rw->current;
  bool *is_own = rw->state, has_one_consumer = rw->consumers[old->id] == 1;
  if (node->prim != old->prim) return NULL;
  if (old->prim == PRIM_CONVOLUTION) is_own[old->id] = has_one_consumer;
  if (old->prim != PRIM_MULTIPLY && old->prim != PRIM_ADD && old->prim != PRIM_MAXIMUM) return NULL;
  for (int i = 0; i < node->operand_count; i++) {
    Node longer = *node->operands[i], *operands[5], *operand = NULL;
    if (!is_own[old->operands[i]->id] || longer.prim != PRIM_CONVOLUTION) continue;
    ConvolutionAttrs attrs = *ATTRS(ConvolutionAttrs, &longer);
    EpilogueStage stage = stage_of(rw, node, 1 - i, &operand);
    if (stage <= attrs.epilogue) continue; // it comes too late
    attrs.epilogue |= stage;
    memcpy(operands, longer.operands, (size_t)longer.operand_count * sizeof(Node *));
    if (operand) operands[longer.operand_count++] = operand;
    longer.operands = operands;
    longer.attrs = &attrs;
    if (!rw->device->backend->claims(rw->device, &longer)) continue;
    is_own[old->id] = has_one_consumer;
    return graph_add(rw->g, longer);
  }
  return NULL;
}

Graph *attach_convolution_epilogues(Context *cx, const Graph *in, const Device *device,
                                    CompileOptions options) {
  static Rule *const rules[] = {absorb_padding, sum_images_as_taps, attach_to_convolution, NULL};
  return rewrite(cx, in,
                 (Rewriter){.device = device,
                            .options = options,
                            .rules = rules,
                            .state = NEW_ARRAY(cx, bool, in->nodes.count)});
}
