// The walk from the outputs to the inputs.
#include <stdlib.h>
#include <string.h>

#include "compile/fusion/groups.h"

enum { SMALL_OPERAND = 128 }; // operations

// Without feedback everything counts as changing, so that nothing is hoisted.
static void find_state(Fusion *f) {
  Map inputs = {0};
  FOR_EACH (input, &f->graph->inputs) {
    map_put_name(f->cx, &inputs, input->name, input->node);
    facts_of(f, input->node)->is_variant = input->source.kind == FROM_SEED;
  }
  for (size_t i = 0; f->options.feedback && i < f->graph->outputs.count; i++) {
    const char *name = f->graph->outputs.items[i].name;
    const Node *state = strncmp(name, STATE_PREFIX, strlen(STATE_PREFIX))
                            ? NULL
                            : map_get_name(&inputs, name + strlen(STATE_PREFIX));
    if (!state) continue;
    facts_of(f, state)->is_variant = true;
    f->feeds[i] = storage_require(f, state, "it is an input");
  }
  FOR_EACH (node, &f->graph->nodes) {
    NodeFacts *facts = facts_of(f, *node);
    facts->is_variant |= !f->options.feedback || f->options.hoists_nothing;
    for (int i = 0; i < (*node)->operand_count; i++)
      facts->is_variant |= facts_of(f, (*node)->operands[i])->is_variant;
  }
}

static Storage *require_output(Fusion *f, const Node *node) {
  Storage *storage = storage_require(f, node, "it is an output");
  if (f->options.feedback && storage->node->prim == PRIM_INPUT && facts_of(f, storage->node)->is_variant &&
      node_size(node)) {
    storage = storage_new(f, node);
    group_storing(f, storage, node, NULL, "the next step's state overwrites it");
  }
  storage->is_output = true;
  return storage;
}

static void place_source(Fusion *f, const Node *node) {
  NodeFacts *facts = facts_of(f, node);
  if (node->prim == PRIM_IOTA && facts->must_store) {
    group_storing(f, facts->storage, node, NULL, facts->must_store);
    storage_connect(f, facts->storage);
  }
  facts->is_loaded = facts->estimate.bytes > 0;
  if (!facts->is_loaded || !f->current.count) return;
  merge_siblings(f, node);
  load_at_uses(f, storage_require(f, node, "it is an input"), NULL);
}

static void place(Fusion *f, const Node *node) {
  NodeFacts *facts = facts_of(f, node);
  collect_uses(f, node);
  if (!f->current.count && !facts->must_store) return;
  switch (node_kind(node)) {
  case KIND_SOURCE: place_source(f, node); break;
  case KIND_UPDATE: place_update(f, node); break;
  case KIND_COMPOSITE:
  case KIND_CALL: place_call(f, node); break;
  case KIND_ALIAS:
    if (node->prim == PRIM_RESULT) {
      place_call(f, node);
    } else {
      facts->is_loaded = true;
      load_at_uses(f, storage_require(f, node, "its bytes are read as another type"), NULL);
    }
    break;
  default:
    if (node->prim == PRIM_CONCATENATE && worth_assembling(f, node))
      place_assembled(f, node);
    else
      place_fusable(f, node);
  }
}

static bool is_private(const Fusion *f, const Node *operand) {
  return facts_of(f, operand)->consumers == 1 &&
         (node_kind(operand) == KIND_MAP || node_kind(operand) == KIND_VIEW);
}

// Any order that puts consumers first will do. Taking a node's own small operands straight after it keeps few
// uses open, however far apart the source has them.
static void place_all(Fusion *f) {
  VEC(const Node *) ready = {0};
  bool *is_placed = NEW_ARRAY(f->cx, bool, f->graph->nodes.count);
  for (size_t id = f->graph->nodes.count; id-- > 0;) {
    if (!is_placed[id] && f->facts[id].consumers) PUSH(f->cx, &ready, f->graph->nodes.items[id]);
    while (ready.count) {
      const Node *node = ready.items[--ready.count];
      place(f, node);
      is_placed[node->id] = true;
      for (int i = 0; i < node->operand_count && !node->result_count; i++) {
        Node *operand = node->operands[i];
        if (is_private(f, operand) && facts_of(f, operand)->estimate.operations <= SMALL_OPERAND)
          PUSH(f->cx, &ready, operand);
      }
    }
  }
}

static int compare_stores(const void *left, const void *right) {
  const Store *a = left, *b = right;
  if (a->value != b->value) return a->value->id < b->value->id ? -1 : 1;
  if (a->storage != b->storage) return a->storage->id - b->storage->id;
  return !a->to ? 0 : (a->to->offset > b->to->offset) - (a->to->offset < b->to->offset);
}

// Groups that came to the same work by different merges then have the same kernel. The first store, which
// the axes are cut for, stays.
static void sort_stores(Fusion *f) {
  FOR_EACH (group, &f->groups)
    qsort((*group)->stores.items + 1, (*group)->stores.count - 1, sizeof(Store), compare_stores);
}

Fusion *fuse(Context *cx, const Graph *graph, Device *device, CompileOptions options) {
  Fusion *f = NEW(cx, Fusion);
  *f = (Fusion){.cx = cx,
                .scratch = context_scratch(cx),
                .graph = graph,
                .device = device,
                .options = options,
                .indexes = {.cx = cx}};
  f->facts = NEW_ARRAY(cx, NodeFacts, graph->nodes.count);
  f->outputs = NEW_ARRAY(cx, Storage *, graph->outputs.count);
  f->feeds = NEW_ARRAY(cx, Storage *, graph->outputs.count);
  const uint32_t *consumers = count_consumers(cx, graph);
  for (size_t id = 0; id < graph->nodes.count; id++) f->facts[id].consumers = consumers[id];
  estimate_nodes(f);
  find_state(f);
  for (size_t i = 0; i < graph->outputs.count; i++)
    f->outputs[i] = require_output(f, graph->outputs.items[i].node);
  place_all(f);
  sort_stores(f);
  decide_precision(f);
  return f;
}
