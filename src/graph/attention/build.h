#pragma once

#include "graph/graph.h"

// The operands of ATTENTION, whose shapes fit and are not empty. All but q, k and v may be NULL.
typedef struct {
  Node *q, *k, *v;
  Node *mask, *sinks, *offsets;
  Node *const *score_arrays; // of the attributes' score function
} AttentionOperands;

// Its first result. This broadcasts the mask, and sets the attributes that tell which operands there are.
Node *build_attention_of(Graph *g, AttentionOperands a, AttentionAttrs attrs);
// The gradients of `call`, which has these operands and none of the compiler's attributes.
Node *build_attention_vjp(Graph *g, Node *call, Node *const *operands, Node *cotangent);
// Its decomposition with the weights rounded to a type, as flash attention has them for the tensor cores.
void decompose_attention_rounding(Graph *g, const Node *node, Node *const *operands, DType of_weights,
                                  Node **results);
