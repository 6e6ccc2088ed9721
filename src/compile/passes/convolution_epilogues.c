// A scale, a bias, a residual or a ReLU after a convolution becomes part of it, where the back end can do
// that.
#include <string.h>

#include "compile/passes/passes.h"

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
  static Rule *const rules[] = {attach_to_convolution, NULL};
  return rewrite(cx, in,
                 (Rewriter){.device = device,
                            .options = options,
                            .rules = rules,
                            .state = NEW_ARRAY(cx, bool, in->nodes.count)});
}
