// mx.custom_function: values that are differentiated, and perhaps batched, by the user's rules.
#pragma once

#include "graph/graph.h"

typedef struct CustomCall CustomCall;
struct CustomCall {
  Node *const *inputs;
  size_t input_count, output_count;
  // A cotangent that is NULL is zero, and so is a gradient that is left NULL.
  void (*pull_back)(const CustomCall *call, Node *const *cotangents, Node **gradients);
  // Or NULL. `batches` has NULL for an input that is not batched; all others have the batch as their first
  // axis.
  void (*batch)(const CustomCall *call, Node *const *batches, Node **outputs);
  Node **cotangents; // on their way to pull_back
};

// Replaces `outputs` by the same values, whose gradient reaches only the inputs, through `call`.
void build_custom(Graph *g, CustomCall *call, Node **outputs);

// Each output is a COPY of its value, with a hub as second operand; the inputs are the hub's further
// operands.
#define CUSTOM_HUB (-1)
// The call of such a node, and its place among the outputs or CUSTOM_HUB. NULL for any other node.
CustomCall *custom_call_of(const Node *node, int64_t *place);
