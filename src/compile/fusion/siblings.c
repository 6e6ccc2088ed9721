// Groups that visit every element of the same node become one, so that it is read or computed once.
#include "compile/fusion/groups.h"

enum { OPEN_CANDIDATES = 4 };

static bool fills_group(const Use *use, const Node *node) { return use->group->size == node_size(node); }

bool group_can_move(Fusion *f, const Group *group, const Index *position) {
  FOR_EACH (store, &group->stores)
    if (!index_is_permutation(index_substitute(&f->indexes, store->from, position), node_size(store->value)))
      return false;
  FOR_EACH (use, &group->uses)
    if (!(*use)->is_settled &&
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
    if (!(*use)->is_settled) (*use)->index = index_substitute(&f->indexes, (*use)->index, position);
}

// `position` is the guest's position in terms of the host's.
static bool stays_regular(Fusion *f, const Group *host, const Group *guest, const Index *position) {
  if (position->weight) return false;
  if (guest->inner) {
    const Index *inner = index_substitute(&f->indexes, guest->inner, position);
    if (host->inner ? inner != host->inner : !index_is_permutation(inner, guest->row_length)) return false;
    if (host->inner && host->may_resweep != guest->may_resweep) return false;
  }
  return group_can_move(f, guest, position);
}

static void absorb(Fusion *f, Group *host, Group *guest, const Index *position) {
  group_move(f, guest, position);
  if (guest->inner && !host->inner) {
    host->inner = guest->inner;
    host->row_length = guest->row_length;
    host->may_resweep = guest->may_resweep;
  }
  FOR_EACH (store, &guest->stores) PUSH(f->cx, &host->stores, *store);
  FOR_EACH (use, &guest->uses) {
    if ((*use)->is_settled) continue;
    (*use)->group = host;
    PUSH(f->cx, &host->uses, *use);
  }
  FOR_EACH (producer, &guest->producers) PUSH(f->cx, &host->producers, *producer);
  host->has_scan |= guest->has_scan;
  host->resweeps |= guest->resweeps;
  host->instructions += guest->instructions;
  host->arguments += guest->arguments;
  if (guest->last_node > host->last_node) host->last_node = guest->last_node;
  guest->merged_into = host;
}

static bool try_merge(Fusion *f, const Node *node, const Use *host_use, const Use *guest_use) {
  Group *host = host_use->group, *guest = guest_use->group;
  if (host->is_invariant != guest->is_invariant || !groups_fit_together(host, guest)) return false;
  // Either all of the guest lies over the node, or the node is a value per row of both.
  const Index *position = index_invert(&f->indexes, guest_use->index, host_use->index);
  if (!fills_group(guest_use, node)) {
    if (fills_group(host_use, node) || host->row_length != guest->row_length) return false;
    position = index_add(&f->indexes, position, 1, index_invert(&f->indexes, guest->inner, host->inner));
  } else if (!fills_group(host_use, node) && guest->inner) {
    return false;
  }
  if (!stays_regular(f, host, guest, position) || group_follows(f, host, guest) ||
      group_follows(f, guest, host))
    return false;
  absorb(f, host, guest, position);
  return true;
}

static bool merge_either_way(Fusion *f, const Node *node, const Use *a, const Use *b) {
  if (a->group == b->group) return true;
  bool a_hosts = a->group->size != b->group->size ? a->group->size > b->group->size
                                                  : a->group->uses.count >= b->group->uses.count;
  return try_merge(f, node, a_hosts ? a : b, a_hosts ? b : a);
}

void merge_siblings(Fusion *f, const Node *node) {
  bool shares_data = facts_of(f, node)->estimate.bytes > 0 && node->prim != PRIM_BROADCAST;
  if (f->current.count < 2 || !shares_data || !pass_enabled(f->options, PASS_SIBLINGS)) return;
  const Use *open[OPEN_CANDIDATES];
  int open_count = 0, oldest = 0;
  FOR_EACH (at, &f->current) {
    const Use *use = *at;
    if (use->group->copy_of || use->group->core_count || !use_covers(use, node)) continue;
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
