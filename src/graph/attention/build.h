#pragma once

#include "graph/graph.h"

// The operands of ATTENTION, whose shapes fit and are not empty. The last three may be NULL.
typedef struct {
  Node *q, *k, *v;
  Node *mask, *sinks, *offsets;
} AttentionOperands;

// Its first result. This broadcasts the mask, and sets the attributes that tell which operands there are.
Node *build_attention_of(Graph *g, AttentionOperands a, AttentionAttrs attrs);
