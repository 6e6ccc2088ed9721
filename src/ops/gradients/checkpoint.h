// mx.checkpoint: a gradient computes the nodes of such a call again, and does not keep their values.
#pragma once

#include "graph/graph.h"

// Marks the nodes from `first` on, of which any marked before are now a part.
void mark_checkpoint(Graph *g, uint32_t first);
// The marked nodes that this one is among, or NULL.
const NodeRange *checkpoint_around(const Graph *g, const Node *node);

// The same stored value, from which nothing is computed together with anything computed from `x`.
Node *build_saved(Graph *g, Node *x);
// By place in the range: each node as computed from `saved`, which build_saved made of nodes before the
// range.
Node **recompute(Graph *g, NodeRange range, Node *const *saved, size_t count);
