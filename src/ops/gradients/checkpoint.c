#include "ops/gradients/checkpoint.h"

#include <stdlib.h>

#include "base/map.h"
#include "ops/gradients/rules.h"

void mark_checkpoint(Graph *g, uint32_t first) {
  while (g->checkpoints.count && g->checkpoints.items[g->checkpoints.count - 1].first >= first)
    g->checkpoints.count--;
  PUSH(g->cx, &g->checkpoints, (NodeRange){first, (uint32_t)g->nodes.count});
}

static int compare_with_range(const void *node, const void *nodes) {
  const NodeRange *range = nodes;
  uint32_t id = ((const Node *)node)->id;
  return (id >= range->end) - (id < range->first);
}

const NodeRange *checkpoint_around(const Graph *g, const Node *node) {
  if (!g->checkpoints.count) return NULL;
  return bsearch(node, g->checkpoints.items, g->checkpoints.count, sizeof(NodeRange), compare_with_range);
}

Node *build_saved(Graph *g, Node *x) {
  uint64_t number = g->nodes.count;
  return graph_add(
      g,
      (Node){
          .prim = PRIM_REINTERPRET, .dtype = x->dtype, .shape = x->shape, OPERANDS(x), WITH_ATTRS(number)});
}

void gradient_reinterpret(const Pullback *p) {
  (p->node->attrs_size ? gradient_identity : gradient_refused)(p);
}

Node **recompute(Graph *g, NodeRange range, Node *const *saved, size_t count) {
  Map saved_of = {0};
  for (size_t i = 0; i < count; i++)
    *map_slot(g->cx, &saved_of, &saved[i]->operands[0]->id, sizeof(uint32_t)) = saved[i];
  Node **copies = NEW_ARRAY(g->cx, Node *, range.end - range.first);
  for (uint32_t id = range.first; id < range.end; id++) {
    Node *node = g->nodes.items[id], model = *node;
    model.operands = COPY_ARRAY(g->cx, node->operands, node->operand_count);
    bool differs = false;
    for (Node **x = model.operands; x < model.operands + model.operand_count; x++) {
      Node *copy = (*x)->id >= range.first ? copies[(*x)->id - range.first]
                                           : map_get(&saved_of, &(*x)->id, sizeof(uint32_t));
      if (copy && copy != *x) *x = copy, differs = true;
    }
    g->here = node->at;
    g->op = node->op;
    g->caller = node->caller;
    copies[id - range.first] = differs ? graph_add(g, model) : node;
  }
  return copies;
}
