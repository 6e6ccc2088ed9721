// mx.vmap: builds again, with a first axis more, what was built from one example of each argument.
#pragma once

#include "graph/graph.h"

// `batches[i]` is [size, ...] where `examples[i]` is [...]. Replaces each of `results` by its batch.
void build_batched(Graph *g, Node *const *examples, Node *const *batches, size_t count, Node **results,
                   size_t result_count);

// What follows is between the pass and its rules.

// One node, of whose operands at least one is batched.
typedef struct {
  Graph *g;
  int64_t size;
  const Node *node;
  Node *const *batches; // by operand; NULL for one that is the same throughout
  Node **results;       // where the rule puts its value, or each of its results
} Batching;

void batch_node(const Batching *b);
// [size, shape...]
Shape batched_shape(Graph *g, int64_t size, Shape shape);
