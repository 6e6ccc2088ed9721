// Constant folding of whole arrays: the values of nodes, computed on the host while a graph is built.
#pragma once

#include "graph/graph.h"

// Starts with its first three fields set, and serves one graph.
typedef struct Folder {
  Context *cx;
  // If set, inputs count as constants. It gives the row-major value of one, or NULL if it has none.
  const void *(*read_input)(void *argument, const Node *input);
  void *argument;
  const Node *obstacle; // after a failure: the node that could not be computed
  VEC(struct Folded *) nodes;
  Context *scratch;
  int64_t work; // elements computed, less the allowance for those that were given
} Folder;

// The graph's own, for constants alone.
Folder *graph_folder(Graph *g);

// Whether the node depends only on constants, through primitives that can be folded. Computes nothing.
bool fold_is_possible(Folder *f, const Graph *g, const Node *node);
// The node's row-major value, but with extent 1 along the axes that a broadcast repeats. False if it is not
// possible, if an index is out of range, or if some step would grow past MAX_FOLDED_ELEMENTS or the limit on
// work.
bool fold_distinct(Folder *f, const Graph *g, const Node *node, Tensor *value);
// The same in the node's own shape.
bool fold_whole(Folder *f, const Graph *g, const Node *node, Tensor *value);
