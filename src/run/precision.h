// The same graph with its floats held at another precision.
#pragma once

#include "graph/graph.h"

typedef enum {
  PRECISION_DECLARED,
  PRECISION_FLOAT32,  // 16-bit intermediates are kept in float32, and outputs rounded to their types
  PRECISION_WIDE,     // 16-bit floats become float32 and float32 becomes float64, outputs and casts included
  PRECISION_MODELLED, // the arithmetic of WIDE, with the rounding errors of the declared types put back in
} Precision;

// A graph in `cx` with the same inputs. Its first outputs are those of `graph`, and the others feed its
// state.
Graph *graph_at_precision(Context *cx, const Graph *graph, Precision precision);
// Whether all its arithmetic has a wider type to run in.
bool graph_can_widen(const Graph *graph);
