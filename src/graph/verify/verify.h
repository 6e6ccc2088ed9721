// Checks a graph against the rules of graph/attrs.h, to find the pass that broke it.
#pragma once

#include "graph/graph.h"

// Fails with an internal error that names `maker`, the first bad node and the rule that it breaks.
void verify_graph(Context *cx, const Graph *g, const char *maker);
