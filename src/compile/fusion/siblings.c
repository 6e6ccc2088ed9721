// Groups that visit every element of the same node become one, so that it is read or computed once.
#include "compile/fusion/groups.h"

enum { OPEN_CANDIDATES = 4 };

static bool fills_group(const Use *use, const Node *node) { return use->group->size == node_size(node); }

bool group_can_move(Fusion *f, const Group *group, const Index *position) {
  FOR_EACH (store, &group->stores)
    if (!index_is_permutation(index_substitute(&f->indexes, store->from, position), node_size(store->value)))
      return false;
  FOR_EACH (use, &group->uses)
    if (!(*use)->is_handled &&
        index_substitute(&f->indexes, (*use)->index, position)->weight > (*use)->index->weight)
      return false;
  return true;
}

void group_move(Fusion *f, Group *group, const Index *position) {
  if (group->inner) group->inner = index_substitute(&f->indexes, group->inner, position);
  FOR_EACH (store, &group->stores) {
    store->from = index_substitute(&f->indexes, store->from, position);
    store->to = index_substitute(&f->indexes, store->to, position);
  }
  FOR_EACH (use, &group->uses)
    if (!(*use)->is_handled) (*use)->index = index_substitute(&f->indexes, (*use)->index, position);
}

// `position` is the sibling's position in terms of the owner's.
static bool stays_regular(Fusion *f, const Group *owner, const Group *sibling, const Index *position) {
  if (position->weight) return false;
  if (sibling->inner) {
    const Index *inner = index_substitute(&f->indexes, sibling->inner, position);
    if (owner->inner ? inner != owner->inner : !index_is_permutation(inner, sibling->row_length))
      return false;
    if (owner->inner && owner->may_resweep != sibling->may_resweep) return false;
  }
  return group_can_move(f, sibling, position);
}

static void absorb(Fusion *f, Group *owner, Group *sibling, const Index *position) {
  group_move(f, sibling, position);
  if (sibling->inner && !owner->inner) {
    owner->inner = sibling->inner;
    owner->row_length = sibling->row_length;
    owner->may_resweep = sibling->may_resweep;
  }
  FOR_EACH (store, &sibling->stores) PUSH(f->cx, &owner->stores, *store);
  FOR_EACH (use, &sibling->uses) {
    if ((*use)->is_handled) continue;
    (*use)->group = owner;
    PUSH(f->cx, &owner->uses, *use);
  }
  FOR_EACH (producer, &sibling->producers) PUSH(f->cx, &owner->producers, *producer);
  owner->has_scan |= sibling->has_scan;
  owner->resweeps |= sibling->resweeps;
  owner->sweeps += sibling->sweeps;
  owner->instructions += sibling->instructions;
  owner->arguments += sibling->arguments;
  if (sibling->last_node > owner->last_node) owner->last_node = sibling->last_node;
  sibling->merged_into = owner;
}

static bool try_merge(Fusion *f, const Node *node, const Use *owner_use, const Use *sibling_use) {
  Group *owner = owner_use->group, *sibling = sibling_use->group;
  if (owner->is_invariant != sibling->is_invariant || !groups_fit_together(f, owner, sibling) ||
      make_too_much_together(owner, sibling))
    return false;
  // Either all of the sibling lies over the node, or the node is a value per row of both.
  const Index *position = index_invert(&f->indexes, sibling_use->index, owner_use->index);
  if (!fills_group(sibling_use, node)) {
    if (fills_group(owner_use, node) || owner->row_length != sibling->row_length) return false;
    position = index_add(&f->indexes, position, 1, index_invert(&f->indexes, sibling->inner, owner->inner));
  } else if (!fills_group(owner_use, node) && sibling->inner) {
    return false;
  }
  if (!stays_regular(f, owner, sibling, position) || group_follows(f, owner, sibling) ||
      group_follows(f, sibling, owner))
    return false;
  absorb(f, owner, sibling, position);
  return true;
}

static bool merge_either_way(Fusion *f, const Node *node, const Use *a, const Use *b) {
  if (a->group == b->group) return true;
  bool a_owns = a->group->size != b->group->size ? a->group->size > b->group->size
                                                 : a->group->uses.count >= b->group->uses.count;
  return try_merge(f, node, a_owns ? a : b, a_owns ? b : a);
}

void merge_siblings(Fusion *f, const Node *node) {
  bool shares_data = facts_of(f, node)->estimate.bytes > 0 && node->prim != PRIM_BROADCAST;
  if (f->current.count < 2 || !shares_data || !pass_enabled(f->options, PASS_SIBLINGS)) return;
  const Use *open[OPEN_CANDIDATES];
  int open_count = 0, oldest = 0;
  FOR_EACH (at, &f->current) {
    const Use *use = *at;
    if (use->group->copy_of || use->group->call || !use_covers(use, node)) continue;
    bool merged = false;
    for (int i = 0; i < open_count && !merged; i++)
      merged = use_covers(open[i], node) && merge_either_way(f, node, open[i], use);
    if (merged) continue;
    if (open_count < OPEN_CANDIDATES)
      open[open_count++] = use;
    else
      open[oldest++ % OPEN_CANDIDATES] = use;
  }
  collect_uses(f, node);
}
