// The pass. It visits only the nodes between the examples and the results.
#include "ops/transforms/batch.h"

#include "graph/build.h"
#include "graph/decompose.h"
#include "ops/transforms/custom.h"

typedef struct {
  bool is_needed;
  Node *batch[MAX_RESULTS]; // of its value or its results; NULL while it is the same throughout
  Node **custom;            // of a hub: the outputs that the user's rule gave, or NULL
} Entry;

typedef struct {
  Graph *g;
  int64_t size;
  uint32_t first; // no earlier node depends on an example
  Entry *entries; // from that one on
} Pass;

static Entry *entry_of(const Pass *pass, const Node *node) {
  return node->id < pass->first ? NULL : &pass->entries[node->id - pass->first];
}

static Node *batch_of(const Pass *pass, const Node *node) {
  return node->id < pass->first ? NULL : entry_of(pass, node)->batch[0];
}

static void need(const Pass *pass, const Node *node) {
  if (node->id >= pass->first) entry_of(pass, node)->is_needed = true;
}

// NULL if no operand is batched.
static Node **operand_batches(const Pass *pass, const Node *node) {
  Node **batches = NULL;
  for (int i = 0; i < node->operand_count; i++) {
    Node *batch = batch_of(pass, node->operands[i]);
    if (batch && !batches) batches = NEW_ARRAY(pass->g->cx, Node *, node->operand_count);
    if (batch) batches[i] = batch;
  }
  return batches;
}

// Without a rule for batches, a custom function is its plain body, gradient and all, as in MLX.
static void batch_custom(const Pass *pass, const Node *node, const CustomCall *call, int64_t place) {
  Entry *entry = entry_of(pass, node);
  if (place != CUSTOM_HUB) {
    Node **outputs = entry_of(pass, node->operands[1]) ? entry_of(pass, node->operands[1])->custom : NULL;
    entry->batch[0] = outputs ? outputs[place] : batch_of(pass, node->operands[0]->operands[0]);
    if (outputs && !shape_equal(outputs[place]->shape, batched_shape(pass->g, pass->size, node->shape)))
      graph_fail(pass->g, "the custom vmap gave %s for a batch of %lld times %s",
                 node_type_text(pass->g, outputs[place]), (long long)pass->size,
                 node_type_text(pass->g, node));
    return;
  }
  Node **batches = call->batch ? operand_batches(pass, node) : NULL;
  if (!batches) return;
  entry->custom = NEW_ARRAY(pass->g->cx, Node *, call->output_count);
  call->batch(call, batches + 1, entry->custom);
}

static void visit(const Pass *pass, const Node *node) {
  Entry *entry = entry_of(pass, node);
  int64_t place;
  const CustomCall *call = custom_call_of(node, &place);
  Node **batches = call ? NULL : operand_batches(pass, node);
  if (call)
    batch_custom(pass, node, call, place);
  else if (batches && node->prim == PRIM_RESULT)
    entry->batch[0] = entry_of(pass, node->operands[0])->batch[ATTRS(ResultAttrs, node)->index];
  else if (batches)
    batch_node(&(Batching){pass->g, pass->size, node, batches, entry->batch});
}

void build_batched(Graph *g, Node *const *examples, Node *const *batches, size_t count, Node **results,
                   size_t result_count) {
  Pass pass = {g, node_dim(batches[0], 0), .first = UINT32_MAX};
  for (size_t i = 0; i < count; i++)
    if (examples[i]->id < pass.first) pass.first = examples[i]->id;
  size_t end = g->nodes.count;
  pass.entries = NEW_ARRAY(g->cx, Entry, end - pass.first);
  for (size_t i = 0; i < count; i++) entry_of(&pass, examples[i])->batch[0] = batches[i];
  for (size_t i = 0; i < result_count; i++) need(&pass, results[i]);
  for (size_t id = end; id-- > pass.first;) {
    const Node *node = g->nodes.items[id];
    if (batch_of(&pass, node)) entry_of(&pass, node)->is_needed = false;
    for (int i = 0; entry_of(&pass, node)->is_needed && i < node->operand_count; i++)
      need(&pass, node->operands[i]);
  }

  Loc here = g->here;
  const char *op = g->op;
  for (size_t id = pass.first; id < end; id++) {
    const Node *node = g->nodes.items[id];
    g->here = node->at;
    g->op = node->op;
    if (entry_of(&pass, node)->is_needed) visit(&pass, node);
  }
  g->here = here;
  g->op = op;
  for (size_t i = 0; i < result_count; i++) {
    Node *batch = batch_of(&pass, results[i]);
    results[i] =
        batch ? batch : build_broadcast(g, results[i], batched_shape(g, pass.size, results[i]->shape));
  }
}
