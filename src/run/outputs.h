// Which values a run computes.
#pragma once

#include "compile/compile.h"

// What a state's first value is computed from, if the node is such a state; otherwise NULL.
const Node *first_value_of(const Graph *graph, const Node *node);
bool graph_computes_state(const Graph *graph);
// Marks by id the nodes that the outputs need, for first values too.
bool *nodes_needed(const Graph *graph);
// A graph with the same nodes and inputs and no outputs, which may grow without changing this one.
Graph *graph_without_outputs(const Graph *graph);
// NULL if absent. Linear in the number of outputs.
const NamedNode *output_named(const Graph *graph, const char *name);

// For an output `next.X`, the name X; otherwise NULL.
const char *state_fed_by(const char *output);

// A graph whose outputs are just these outputs, variables or inputs.
Graph *outputs_choose(const Graph *graph, const char *const *names, size_t count);
// Adds to `chosen`, after its own, the outputs of `whole` that stepping needs: each `next.X`, and `until`
// unless that is NULL. Fails if one does not fit its input.
void outputs_add_loop(Graph *chosen, const Graph *whole, const char *until);
