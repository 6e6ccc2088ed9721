#include "graph/attention/build.h"

#include "graph/attention/operands.h"
#include "graph/build.h"

Node *build_attention_of(Graph *g, AttentionOperands a, AttentionAttrs attrs) {
  if (!attrs.causal && !attrs.window) a.offsets = NULL;
  if (a.offsets) attrs.offset = 0;
  attrs.has_mask = a.mask != NULL;
  attrs.has_sinks = a.sinks != NULL;
  attrs.has_offsets = a.offsets != NULL;

  Node *operands[6 + MOST_SCORE_ARRAYS] = {a.q, a.k, a.v};
  int count = 3;
  if (a.mask)
    operands[count++] = build_broadcast(g, a.mask, shape_with(g->cx, a.q->shape, 3, node_dim(a.k, 2)));
  for (int i = 0; attrs.score_function && i < attrs.score_function->array_count; i++)
    operands[count++] = a.score_arrays[i];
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

Node *build_attention_vjp(Graph *g, Node *call, Node *const *operands, Node *cotangent) {
  int count = call->operand_count;
  Node **all = NEW_ARRAY(g->cx, Node *, count + D_OUT + 1);
  for (int i = 0; i < count; i++) all[i] = operands[i];
  for (int i = OUT; i <= LOGARITHMS; i++) all[count + i] = build_result(g, call, i);
  all[count + D_OUT] = cotangent;
  ArrayType types[VALUES + 1];
  for (int i = QUERIES; i <= VALUES; i++) types[i] = (ArrayType){all[count + OUT]->dtype, operands[i]->shape};
  return graph_add(g, (Node){.prim = PRIM_ATTENTION_VJP,
                             .operand_count = count + D_OUT + 1,
                             .operands = all,
                             WITH_ATTRS(*ATTRS(AttentionAttrs, call)),
                             .result_count = COUNT_OF(types),
                             .results = types});
}
