#include "compile/passes/rewriter.h"

#include <string.h>

#include "base/hash.h"

static uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(size ? bytes : "", size, seed);
}

static uint64_t hash_node(const Node *node) {
  uint64_t hash = hash_bytes(node->operands, (size_t)node->operand_count * sizeof(Node *),
                             node->prim * DT_COUNT + node->dtype);
  hash = hash_bytes(node->shape.dims, (size_t)node->shape.rank * sizeof(int64_t), hash);
  return hash_bytes(node->attrs, node->attrs_size, hash);
}

static bool same_bytes(const void *a, const void *b, size_t size) { return size == 0 || !memcmp(a, b, size); }

static bool nodes_equal(const Node *a, const Node *b) {
  return a->prim == b->prim && a->dtype == b->dtype && shape_equal(a->shape, b->shape) &&
         a->operand_count == b->operand_count && a->attrs_size == b->attrs_size &&
         same_bytes(a->operands, b->operands, (size_t)a->operand_count * sizeof(Node *)) &&
         same_bytes(a->attrs, b->attrs, a->attrs_size);
}

// Where an equal node would be. Most nodes are the first consumer of their newest operand, and so stay out of
// the hash table, whose cache misses would take a fifth of a large graph's time.
static void **place_of_equal(Rewriter *rw, const Node *model) {
  Context *cx = rw->g->cx;
  if (model->operand_count) {
    uint32_t newest = 0;
    for (int i = 0; i < model->operand_count; i++)
      if (model->operands[i]->id > newest) newest = model->operands[i]->id;
    while (rw->first_consumers.count <= newest) PUSH(cx, &rw->first_consumers, NULL);
    void **first = &rw->first_consumers.items[newest];
    if (!*first || nodes_equal(*first, model)) return first;
  }
  uint64_t hash = hash_node(model);
  return map_slot(cx, &rw->equal_nodes, &hash, sizeof hash);
}

static Node *intercept(Graph *g, const Node *model) {
  Rewriter *rw = g->pass;
  for (Rule *const *rule = rw->rules; *rule; rule++) {
    Node *replacement = (*rule)(rw, model);
    if (replacement) return replacement;
  }
  // Each result of a call has one node, whatever the settings.
  if (!pass_enabled(rw->options, PASS_MERGE) && model->prim != PRIM_RESULT) return graph_append(g, model);
  void **known = place_of_equal(rw, model);
  if (!*known || !nodes_equal(*known, model)) *known = graph_append(g, model);
  return *known;
}

static Node *copy_node(Rewriter *rw, const Node *node, Node *const *copies) {
  Node model = *node, *few[4];
  model.operands =
      node->operand_count <= (int)COUNT_OF(few) ? few : NEW_ARRAY(rw->g->cx, Node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) model.operands[i] = copies[node->operands[i]->id];
  rw->current = node;
  rw->g->here = node->at;
  rw->g->op = node->op;
  rw->g->caller = node->caller;
  Node *copy = node->prim == PRIM_INPUT ? graph_append(rw->g, &model) : graph_add(rw->g, model);
  if (!copy->name) copy->name = node->name;
  return copy;
}

Graph *rewrite(Context *cx, const Graph *in, Rewriter rw) {
  Graph *g = rw.g = graph_new(cx);
  g->intercept = intercept;
  g->pass = &rw;
  rw.consumers = count_consumers(cx, in);
  Node **copies = NEW_ARRAY(cx, Node *, in->nodes.count);
  rw.copies = copies;
  FOR_EACH (at, &in->nodes) {
    const Node *node = *at;
    if (!rw.consumers[node->id] && node->prim != PRIM_INPUT) continue;
    Node *copy = copies[node->id] = copy_node(&rw, node, copies);
    if (!copy->origin) copy->origin = in->is_rewritten ? node->origin : node;
  }
  FOR_EACH (input, &in->inputs)
    PUSH(cx, &g->inputs, (GraphInput){input->name, copies[input->node->id], input->source});
  FOR_EACH (output, &in->outputs) graph_output(g, output->name, copies[output->node->id]);
  g->intercept = NULL;
  g->pass = NULL;
  g->is_rewritten = true;
  return g;
}
