// From the graph as lowered to the one that is kept: what is unused goes, constants are folded, and
// transposes move towards the outputs, where those of neighbouring layers cancel.
#pragma once

#include "graph/fold.h"

// Copies what the roots need from `lowered` into `g`, and replaces each root by its copy. `arguments` stand
// for the inputs.
void finish_graph(Graph *g, const Graph *lowered, Folder *constants, Node *const *arguments, Node **roots,
                  size_t count);

// A Graph's `intercept`, which keeps every transpose last and so makes convolutional networks channels-last.
Node *sink_transposes(Graph *g, const Node *model);
