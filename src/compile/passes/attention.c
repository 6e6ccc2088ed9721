// Attention that is written out becomes the primitive, which runs as flash attention and stores no scores.
#include "compile/passes/passes.h"
#include "graph/attention/written.h"

typedef struct {
  WrittenAttention written;
  Node *call; // once it is rebuilt
} Found;

static Node *replace_attention(Rewriter *rw, const Node *node) {
  Found **place = (Found **)rw->state + rw->current->id, *found = *place;
  if (!found) return NULL;
  *place = NULL; // the nodes built here come by too
  const WrittenAttention *a = &found->written;
  for (const WrittenGradient *gradient = a->gradients; gradient < a->gradients + a->gradient_count;
       gradient++)
    if (gradient->node == rw->current)
      return found->call ? rebuild_gradient(rw->g, gradient, found->call, rw->copies[a->cotangent->id])
                         : NULL;
  Node *call, *result = rebuild_attention(rw->g, a, node, rw->copies, &call);
  if (!result || !rw->device->backend->claims(rw->device, call)) return NULL;
  found->call = call;
  return result;
}

static uint32_t count_uses(const Node *reader, const Node *node) {
  uint32_t uses = 0;
  for (int i = 0; i < reader->operand_count; i++) uses += reader->operands[i] == node;
  return uses;
}

// Otherwise the scores would be stored all the same.
static bool is_self_contained(const WrittenAttention *a, const uint32_t *consumers) {
  for (int i = 1; i < a->inner_count; i++) {
    uint32_t uses = 0;
    for (int n = 0; n < a->inner_count; n++) uses += count_uses(a->inner[n], a->inner[i]);
    for (int n = 0; n < a->gradient_count; n++) uses += count_uses(a->gradients[n].node, a->inner[i]);
    if (uses != consumers[a->inner[i]->id]) return false;
  }
  return true;
}

typedef VEC(const Node *) Products;

// By the id of a softmax.
static const Products *list_later_products(Context *cx, const Graph *in, const uint32_t *consumers) {
  Products *lists = NEW_ARRAY(cx, Products, in->nodes.count);
  FOR_EACH (node, &in->nodes) {
    const Node *softmax = consumers[(*node)->id] ? softmax_before(*node) : NULL;
    if (softmax) PUSH(cx, &lists[softmax->id], *node);
  }
  return lists;
}

const Graph *recognise_attention(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  static Rule *const rules[] = {replace_attention, drop_trivial, fold_constants, simplify, NULL};
  const uint32_t *consumers = NULL;
  const Products *later = NULL;
  Found **found = NULL; // by node id
  Folder constants = {.cx = cx};
  FOR_EACH (at, &in->nodes) {
    const Node *node = *at;
    WrittenAttention a;
    if (!match_attention(&constants, in, node, &a)) continue;
    if (!consumers) {
      consumers = count_consumers(cx, in);
      later = list_later_products(cx, in, consumers);
    }
    for (int i = 0, count = a.inner_count; i < count; i++)
      FOR_EACH (product, &later[a.inner[i]->id]) match_gradient(&constants, in, *product, a.inner[i], &a);
    if (!consumers[node->id] || !is_self_contained(&a, consumers)) continue;
    if (!found) found = NEW_ARRAY(cx, Found *, in->nodes.count);
    found[node->id] = COPY_ARRAY(cx, (&(Found){a, NULL}), 1);
    for (int i = 0; i < a.gradient_count; i++) found[a.gradients[i].node->id] = found[node->id];
  }
  return found ? rewrite(cx, in,
                         (Rewriter){.device = device, .options = options, .rules = rules, .state = found})
               : in;
}
