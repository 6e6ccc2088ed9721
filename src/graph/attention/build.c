#include "graph/attention/build.h"

#include "graph/build.h"

Node *build_attention_of(Graph *g, AttentionOperands a, AttentionAttrs attrs) {
  if (!attrs.causal && !attrs.window) a.offsets = NULL;
  if (a.offsets) attrs.offset = 0;
  attrs.has_mask = a.mask != NULL;
  attrs.has_sinks = a.sinks != NULL;
  attrs.has_offsets = a.offsets != NULL;

  Node *operands[6] = {a.q, a.k, a.v};
  int count = 3;
  if (a.mask)
    operands[count++] = build_broadcast(g, a.mask, shape_with(g->cx, a.q->shape, 3, node_dim(a.k, 2)));
  if (a.sinks) operands[count++] = a.sinks;
  if (a.offsets) operands[count++] = a.offsets;
  Shape shape = shape_with(g->cx, a.q->shape, 3, node_dim(a.v, 3));
  ArrayType per_row = {dtype_widened(a.q->dtype), shape_with(g->cx, shape, 3, 1)};
  ArrayType types[] = {{a.q->dtype, shape}, per_row, per_row};
  Node *node = graph_add(g, (Node){.prim = PRIM_ATTENTION,
                                   .operand_count = count,
                                   .operands = operands,
                                   WITH_ATTRS(attrs),
                                   .result_count = 2 + attrs.has_sinks,
                                   .results = types});
  return build_result(g, node, 0);
}
