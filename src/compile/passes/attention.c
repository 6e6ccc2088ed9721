// Attention that is written out becomes the primitive, which runs as flash attention and stores no scores.
#include "compile/passes/passes.h"
#include "graph/attention/written.h"

static Node *replace_attention(Rewriter *rw, const Node *node) {
  const WrittenAttention **found = (const WrittenAttention **)rw->state + rw->current->id;
  if (!*found) return NULL;
  WrittenAttention a = **found;
  *found = NULL; // the nodes built here come by too
  Node **leaves[] = {&a.queries, &a.keys, &a.values, &a.sinks};
  for (size_t i = 0; i < COUNT_OF(leaves); i++)
    if (*leaves[i]) *leaves[i] = rw->copies[(*leaves[i])->id];
  for (int i = 0; i < a.term_count; i++) a.terms[i].node = rw->copies[a.terms[i].node->id];
  RebuiltAttention rebuilt = rebuild_attention(rw->g, &a, node);
  return rebuilt.call && rw->device->backend->claims(rw->device, rebuilt.call) ? rebuilt.result : NULL;
}

// Otherwise the scores would be stored all the same.
static bool is_self_contained(const WrittenAttention *a, const uint32_t *consumers) {
  for (int i = 1; i < a->inner_count; i++) {
    uint32_t readers = 0;
    for (int n = 0; n < a->inner_count; n++)
      for (int k = 0; k < a->inner[n]->operand_count; k++) readers += a->inner[n]->operands[k] == a->inner[i];
    if (readers != consumers[a->inner[i]->id]) return false;
  }
  return true;
}

const Graph *recognise_attention(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  static Rule *const rules[] = {replace_attention, drop_trivial, fold_constants, simplify, NULL};
  const uint32_t *consumers = NULL;
  const WrittenAttention **found = NULL; // by node id
  Folder constants = {.cx = cx};
  FOR_EACH (at, &in->nodes) {
    const Node *node = *at;
    WrittenAttention a;
    if (!match_attention(&constants, in, node, &a)) continue;
    if (!consumers) consumers = count_consumers(cx, in);
    if (!consumers[node->id] || !is_self_contained(&a, consumers)) continue;
    if (!found) found = NEW_ARRAY(cx, const WrittenAttention *, in->nodes.count);
    found[node->id] = COPY_ARRAY(cx, &a, 1);
  }
  return found ? rewrite(cx, in,
                         (Rewriter){.device = device, .options = options, .rules = rules, .state = found})
               : in;
}
