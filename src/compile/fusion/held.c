// A kernel keeps all that it reads alive until it runs. One that draws on many large arrays, as a stack of
// probes or a long sum does, would hold far more than it makes. Past a few, a value is stored on the way.
// Likewise all its results come to life at once, which limits how many siblings it takes in.
#include "compile/fusion/groups.h"

enum { FAR_SMALLER = 16, FEW_USES = 8, RESULTS_FREE_TO_HOLD = 5, BYTES_FREE_TO_HOLD = 8 << 20 };

static bool shrinks(const Node *node) {
  return node_bytes(node->operands[0]) / FAR_SMALLER >= node_bytes(node);
}

// A shared value that only this group has asked for may well be computed in it, and never stored. An index
// map comes to be placed before other groups have asked.
static const Node *source_of(const Fusion *f, const Group *group, const Node *node) {
  const Estimate *estimate = &facts_of(f, node)->estimate;
  if (!estimate->largest_shared || node_kind(node) == KIND_VIEW || node_kind(node) == KIND_PICK)
    return estimate->largest_shared;
  int looked_at = 0;
  for (const Use *use = facts_of(f, estimate->largest_shared)->uses; use && looked_at++ < FEW_USES;
       use = use->next)
    if (use->group != group) return estimate->largest_shared;
  return estimate->largest_stored;
}

// A link in a chain over arrays about as large as itself.
static bool is_running_total(const Fusion *f, const Group *group, const Node *node, const Node *source) {
  if (node_kind(node) != KIND_MAP || node->operand_count != 2 || node_bytes(source) / 2 > node_bytes(node))
    return false;
  const Node *first = source_of(f, group, node->operands[0]),
             *second = source_of(f, group, node->operands[1]);
  return first && second && first != second && node_bytes(first) == node_bytes(second);
}

// The array that the use's group would start to hold for this node, or NULL. A reduction that returns to its
// rows is of one that the group reads anyway.
static const Node *newly_held(const Fusion *f, const Use *use, const Node *node) {
  const Node *source = source_of(f, use->group, node);
  if (!source || source == node || (node->prim == PRIM_REDUCE && use->in_sweep) ||
      !(shrinks(node) || is_running_total(f, use->group, node, source)))
    return NULL;
  FOR_EACH (held, &use->group->held)
    if (*held == source) return NULL;
  return source;
}

// Reductions of a pair of arrays, as for a cosine, gain from sharing a pass.
bool holds_too_much(const Fusion *f, const Use *use, const Node *node) {
  const Group *group = use->group;
  size_t free_to_hold = node->prim == PRIM_REDUCE ? 2 : 1;
  const Node *source = group->held.count >= free_to_hold ? newly_held(f, use, node) : NULL;
  if (!source) return false;
  double held_bytes = (double)node_bytes(source), made_bytes = 0;
  FOR_EACH (held, &group->held) held_bytes += (double)node_bytes(*held);
  FOR_EACH (store, &group->stores) made_bytes += (double)node_bytes(store->value);
  return held_bytes > BYTES_FREE_TO_HOLD && held_bytes > RESULTS_FREE_TO_HOLD * made_bytes;
}

// Outputs are kept in any case.
static void count_whole_results(const Group *group, int *count, double *bytes) {
  FOR_EACH (store, &group->stores) {
    if (store->storage->is_output || node_size(store->value) < group->size) continue;
    ++*count;
    *bytes += (double)node_bytes(store->value);
  }
}

bool make_too_much_together(const Group *a, const Group *b) {
  int of_a = 0, of_b = 0;
  double bytes = 0;
  count_whole_results(a, &of_a, &bytes);
  count_whole_results(b, &of_b, &bytes);
  return of_a && of_b && of_a + of_b > RESULTS_FREE_TO_HOLD && bytes > BYTES_FREE_TO_HOLD;
}

void note_held(Fusion *f, const Use *use, const Node *node) {
  const Node *source = newly_held(f, use, node);
  if (source) PUSH(f->cx, &use->group->held, source);
}
