#include "read/onnx/finish.h"

#include "graph/build.h"

enum { LEAST_PACKED_ELEMENTS = 1 << 14 };

typedef struct {
  bool is_live;
  bool is_packed; // it only widens quantised weights, which are better read as they are stored
  bool is_filter; // of a convolution, which wants it row-major
  Tensor folded;  // with data, if it is to be a constant
  Node *copy;
} Fate;

static bool is_packed(const Node *node, const Fate *fates) {
  if (node->prim == PRIM_CONSTANT)
    return (node->dtype == DT_INT8 || node->dtype == DT_UINT8 || node->dtype == DT_UINT32) &&
           node_size(node) >= LEAST_PACKED_ELEMENTS;
  for (int i = 0; i < node->operand_count; i++)
    if (fates[node->operands[i]->id].is_packed && !node->result_count &&
        node_size(node) >= LEAST_PACKED_ELEMENTS)
      return node->prim != PRIM_REDUCE;
  return false;
}

// Views of stored weights are free, and leave those mapped.
static bool is_worth_folding(const Node *node, const Fate *fate) {
  if (!node->operand_count || node->result_count) return false;
  if (fate->is_filter || node_size(node) <= 1) return true;
  return node_kind(node) != KIND_VIEW && (!fate->is_packed || dtype_size(node->dtype) == 1);
}

static void decide(const Graph *lowered, Folder *constants, Fate *fates) {
  FOR_EACH (node, &lowered->nodes) fates[(*node)->id].is_packed = is_packed(*node, fates);
  for (size_t id = lowered->nodes.count; id--;) {
    const Node *node = lowered->nodes.items[id];
    Fate *fate = &fates[id];
    if (!fate->is_live) continue;
    if (is_worth_folding(node, fate) && fold_is_possible(constants, lowered, node) &&
        (fate->is_filter ? fold_whole : fold_distinct)(constants, lowered, node, &fate->folded))
      continue;
    for (int i = 0; i < node->operand_count; i++) fates[node->operands[i]->id].is_live = true;
    if (node->prim == PRIM_CONVOLUTION) fates[node->operands[1]->id].is_filter = true;
  }
}

static Node *copy_node(Graph *g, const Node *node, const Fate *fates) {
  Tensor folded = fates[node->id].folded;
  if (folded.data) {
    if (shape_size(folded.shape) == 1) folded.shape = SCALAR_SHAPE;
    return build_broadcast(g, build_constant(g, folded), node->shape);
  }
  Node model = *node;
  model.operands = NEW_ARRAY(g->cx, Node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) model.operands[i] = fates[node->operands[i]->id].copy;
  return graph_add(g, model);
}

typedef struct {
  Graph *g;
  const Graph *lowered;
  Node *const *arguments;
  Fate *fates;
} Copying;

static void copy_live_nodes(void *argument) {
  const Copying *c = argument;
  Graph *g = c->g;
  uint32_t first_new = (uint32_t)g->nodes.count;
  FOR_EACH (at, &c->lowered->nodes) {
    const Node *node = *at;
    Fate *fate = &c->fates[node->id];
    if (!fate->is_live) continue;
    g->here = node->at;
    g->op = node->op;
    fate->copy = node == c->lowered->seed   ? graph_seed(g)
                 : node->prim == PRIM_INPUT ? c->arguments[ATTRS(InputAttrs, node)->index]
                                            : copy_node(g, node, c->fates);
    Node *named = fate->copy->prim == PRIM_TRANSPOSE ? fate->copy->operands[0] : fate->copy;
    if (named->id >= first_new && !named->name) named->name = node->name;
  }
}

void finish_graph(Graph *g, const Graph *lowered, Folder *constants, Node *const *arguments, Node **roots,
                  size_t count) {
  Fate *fates = NEW_ARRAY(g->cx, Fate, lowered->nodes.count);
  for (size_t i = 0; i < count; i++) fates[roots[i]->id].is_live = true;
  decide(lowered, constants, fates);

  Graph before = *g;
  g->intercept = sink_transposes;
  bool is_copied = attempt(g->cx, copy_live_nodes, &(Copying){g, lowered, arguments, fates});
  g->intercept = before.intercept;
  g->here = before.here;
  g->op = before.op;
  if (!is_copied) fail_with(g->cx, &g->cx->error);
  g->seed_uses = lowered->seed_uses;
  for (size_t i = 0; i < count; i++) roots[i] = fates[roots[i]->id].copy;
}
