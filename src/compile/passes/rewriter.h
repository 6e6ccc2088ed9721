// What every pass shares: a pass copies the live nodes of a graph into a new one, and its rules see each node
// that is about to be added, those that the rules themselves build included.
#pragma once

#include "base/map.h"
#include "compile/compile.h"
#include "graph/build.h"

typedef struct Rewriter Rewriter;

// Gives the node to use instead of `model`, whose operands are already new, or NULL to keep it.
typedef Node *Rule(Rewriter *rw, const Node *model);

struct Rewriter {
  Graph *g;
  const Device *device;
  CompileOptions options;
  const Node *current;         // the old node being copied
  const uint32_t *consumers;   // by old id
  Node *const *copies;         // by old id, of the nodes before the current one
  void *state;                 // the pass's own
  Rule *const *rules;          // tried in order, up to a NULL
  VEC(void *) first_consumers; // by new id
  Map equal_nodes;
};

Graph *rewrite(Context *cx, const Graph *in, Rewriter rw);
