// A graph of primitives as readable text.
#pragma once

#include "graph/graph.h"

// A line for each live node, then the outputs.
const char *graph_text(Context *cx, const Graph *g);
