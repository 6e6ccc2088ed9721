// Attention with few queries is bound by reading its keys, so joining a cache and the new keys first would
// triple its traffic.
#include "compile/passes/passes.h"

enum { KEY_AXIS = 2 };

static bool has_long_start(const Node *node) {
  return node->prim == PRIM_CONCATENATE && ATTRS(ConcatenateAttrs, node)->axis == KEY_AXIS &&
         2 * node_dim(node->operands[0], KEY_AXIS) >= node_dim(node, KEY_AXIS);
}

static bool can_split(const Target *target, const Node *node) {
  if (node->prim != PRIM_ATTENTION) return false;
  const Node *k = node->operands[1], *v = node->operands[2];
  return node_dim(node->operands[0], 2) < target->split_cache_tokens && has_long_start(k) &&
         has_long_start(v) && node_dim(k->operands[0], KEY_AXIS) == node_dim(v->operands[0], KEY_AXIS);
}

static Node *split(Rewriter *rw, const Node *node) {
  if (!can_split(&rw->device->target, node)) return NULL;
  AttentionAttrs attrs = *ATTRS(AttentionAttrs, node);
  attrs.has_appended = true;
  Node call = *node;
  call.attrs = &attrs;
  call.operands = NEW_ARRAY(rw->g->cx, Node *, node->operand_count + 2);
  for (int i = 0; i < node->operand_count; i++) call.operands[i] = node->operands[i];
  for (int i = 1; i <= 2; i++) {
    const Node *joined = node->operands[i];
    call.operands[i] = joined->operands[0];
    call.operands[call.operand_count++] =
        build_concatenate(rw->g, joined->operands + 1, (size_t)joined->operand_count - 1, KEY_AXIS);
  }
  return graph_add(rw->g, call);
}

const Graph *split_caches(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  static Rule *const rules[] = {split, NULL};
  FOR_EACH (node, &in->nodes)
    if (can_split(&device->target, *node))
      return rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = rules});
  return in;
}
