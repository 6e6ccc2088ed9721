// The value of one primitive from those of its operands, for graph/fold.h.
#pragma once

#include "graph/graph.h"
#include "graph/strided.h"

typedef struct {
  Context *cx;     // for descriptions and small arrays
  Context *memory; // for the result, if it is large
  Context *scratch;
  const Node *node;
  const Strided *operands;
  int64_t most;      // elements that the result may have
  bool took_scratch; // the result may lie there
} Folding;

bool has_fold_rule(const Node *node);
// The result has no data if it would be too large, or an index is out of range.
Strided fold_node(Folding *f);
// x itself if that will do, otherwise a copy.
Strided fold_row_major(Folding *f, Strided x, bool must_copy);
