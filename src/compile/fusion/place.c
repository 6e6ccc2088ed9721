// Whether a primitive is computed by the groups that use it, or stored; and if stored, by which group.
#include <stdlib.h>

#include "compile/fusion/groups.h"

// What one kernel can hold.
enum { MAX_INSTRUCTIONS = 512, MAX_USES = 1536, MAX_ARGUMENTS = 96, MAX_INDEX_WEIGHT = 24 };
// A long chain of views is stored rather than followed anew for each of many uses.
enum { LONG_VIEW_CHAIN = 16, MANY_USES = 16, OWNERS_TRIED = 3 };
enum { FEW_SWEEPS = 8, FEW_OPERATIONS = 16 };
#define SMALL_BYTES (1 << 20)

static int compare_uses(const void *left, const void *right) {
  const Use *a = *(Use *const *)left, *b = *(Use *const *)right;
  if (a->group != b->group) return b->group->id - a->group->id;
  return (a->index->id > b->index->id) - (a->index->id < b->index->id);
}

// The newest group comes first: it is the one whose consumers stand earliest in the graph.
void collect_uses(Fusion *f, const Node *node) {
  f->current.count = 0;
  for (Use *use = facts_of(f, node)->uses; use; use = use->next)
    if (!use->is_handled) PUSH(f->cx, &f->current, use);
  if (f->current.count < 2) return;
  Use **uses = f->current.items;
  qsort(uses, f->current.count, sizeof *uses, compare_uses);
  size_t kept = 1;
  for (size_t i = 1; i < f->current.count; i++) {
    Use *same = uses[kept - 1], *use = uses[i];
    if (compare_uses(&same, &use)) {
      uses[kept++] = use;
      continue;
    }
    same->in_sweep |= use->in_sweep;
    same->is_guarded |= use->is_guarded;
    use->is_handled = true;
    use->group->arguments -= facts_of(f, node)->estimate.bytes > 0;
  }
  f->current.count = kept;
}

// Each reduction takes a GPU's compiler tens of milliseconds, which a kernel that is all launch never repays.
static bool has_enough_sweeps(const Fusion *f, const Group *group, int sweeps) {
  const Target *target = &f->device->target;
  return target->compiles_kernels && sweeps >= FEW_SWEEPS &&
         (double)group->size * FEW_OPERATIONS <= target->launch_operations;
}

// An unrolled loop is cut between its turns before the kernel is full. Its kernels then come out alike, and
// are compiled once.
static bool ends_turn(const Fusion *f, const Group *group, const Node *node) {
  const NodeFacts *facts = facts_of(f, node);
  return facts->is_link && facts->consumers > 1 && node_kind(node) == KIND_MAP &&
         (group->instructions >= MAX_INSTRUCTIONS * 7 / 8 || group->arguments >= MAX_ARGUMENTS * 7 / 8 ||
          has_enough_sweeps(f, group, group->sweeps));
}

bool groups_fit_together(const Fusion *f, const Group *a, const Group *b) {
  if (a->sweeps && b->sweeps && has_enough_sweeps(f, a, a->sweeps + b->sweeps - 1)) return false;
  return a->instructions + b->instructions < MAX_INSTRUCTIONS && a->uses.count + b->uses.count < MAX_USES &&
         a->arguments + b->arguments < MAX_ARGUMENTS;
}

void load_at_uses(Fusion *f, Storage *storage, const Group *except) {
  for (size_t i = 0; i < f->current.count; i++) {
    Use *use = f->current.items[i];
    bool shares_argument = i > 0 && f->current.items[i - 1]->group->id == use->group->id;
    if (except && use->group->id == except->id) continue;
    use->is_handled = true;
    use->group->arguments -= shares_argument;
    storage_add_reader(f, storage, use->group);
  }
}

static bool is_index_map(const Node *node) {
  return node_kind(node) == KIND_VIEW || node_kind(node) == KIND_PICK;
}

static bool indices_stay_simple(Fusion *f, const Use *use, const Node *node) {
  if (node_kind(node) == KIND_MAP || node->prim == PRIM_RESHAPE) return true;
  if (node->prim == PRIM_REDUCE) return use->index->weight <= MAX_INDEX_WEIGHT / 4;
  Access accesses[MAX_ACCESSES];
  for (int i = node_accesses(&f->indexes, node, use->index, NULL, accesses) - 1; i >= 0; i--)
    if (accesses[i].index->weight > MAX_INDEX_WEIGHT) return false;
  return true;
}

// Why the use's group cannot compute the node, or NULL.
static const char *obstacle(Fusion *f, const Use *use, const Node *node) {
  const Group *group = use->group;
  if (group->instructions >= MAX_INSTRUCTIONS || group->uses.count >= MAX_USES)
    return "its consumer's kernel is full";
  // A reduction leaves room for its terms, which are larger to store than itself.
  int operands =
      (node->prim == PRIM_REDUCE && node_kind(node->operands[0]) == KIND_MAP ? node->operands[0] : node)
          ->operand_count;
  if (group->arguments + operands > MAX_ARGUMENTS && operands > 1)
    return "its consumer's kernel has too many arguments";
  if (ends_turn(f, group, node)) return "its consumer's kernel holds enough turns of a loop";
  if (node == group->stored_first[0] || node == group->stored_first[1])
    return "an update is quicker if it is stored";
  if (holds_too_much(f, use, node)) return "its consumer's kernel would keep large arrays alive";
  if (node->prim == PRIM_CONTRACTION) return epilogue_obstacle(f, use, node);
  if (node->prim == PRIM_CHECK_INDEX && use->is_guarded) return "its indices must all be checked";
  if (is_sweep(f, node) && !rows_admit(f, use, node)) return "its rows do not suit its consumer's kernel";
  return indices_stay_simple(f, use, node) ? NULL : "the views after it are too tangled to follow";
}

static void compute_at(Fusion *f, Use *use, const Node *node) {
  if (node->prim == PRIM_CONTRACTION) return epilogue_attach(f, use, node);
  Group *group = use->group;
  bool sweeps = is_sweep(f, node);
  if (sweeps) rows_take(f, use, node);
  note_held(f, use, node);
  Access accesses[MAX_ACCESSES];
  int count = node_accesses(&f->indexes, node, use->index, sweeps ? group->inner : NULL, accesses);
  use->is_handled = true;
  group->arguments -= facts_of(f, node)->estimate.bytes > 0;
  if (node_kind(node) != KIND_VIEW) group->instructions += node_kind(node) == KIND_MAP ? 1 : count;
  for (int i = 0; i < count; i++) {
    const Index *index = accesses[i].index;
    bool is_repeated =
        index != use->index && (node->prim == PRIM_GATHER || index_reach(index) < index_reach(use->index));
    bool is_conditional = node->prim == PRIM_PAD || node->prim == PRIM_CONCATENATE;
    group_add_use(f, accesses[i].node,
                  (Use){.group = group,
                        .index = index,
                        .in_sweep = use->in_sweep || sweeps || is_repeated,
                        .is_guarded = use->is_guarded || (is_conditional && count > 1)});
  }
}

// The uses from `first` on that share its group. A sweep that would have to set up rows does so for one use
// only.
static const char *group_obstacle(Fusion *f, const Node *node, size_t first, size_t *end) {
  const char *why = NULL;
  const Group *group = f->current.items[first]->group;
  for (*end = first; *end < f->current.count && f->current.items[*end]->group == group; ++*end)
    if (!why) why = obstacle(f, f->current.items[*end], node);
  bool is_computed_once = node->prim == PRIM_CONTRACTION || (is_sweep(f, node) && !group->inner);
  if (!why && is_computed_once && *end - first > 1) why = "it is read in several places";
  if (!why && group->uses.count + (*end - first) * (size_t)node->operand_count > 2 * MAX_USES)
    why = "its consumer's kernel is full";
  return why;
}

static bool spans_groups(const Fusion *f) {
  return f->current.items[0]->group != f->current.items[f->current.count - 1]->group;
}

// Of short rows, from an array too large for the nearest cache.
static bool is_scattered_gather(const Node *gather) {
  bool moves_rows = node_dim(gather->operands[1], 2) == 1 &&
                    node_dim(gather, 2) * dtype_size(gather->dtype) >= SECTOR_BYTES;
  return !moves_rows && node_bytes(gather->operands[0]) > SMALL_BYTES && node_bytes(gather) > SMALL_BYTES;
}

static bool are_whole_in_several_groups(const Fusion *f, const Node *node) {
  FOR_EACH (use, &f->current)
    if ((*use)->group->size < node_size(node)) return false;
  return spans_groups(f);
}

// With feedback, what no step changes is worth computing once, unless that would unpack it.
static bool is_worth_hoisting(const Fusion *f, const Node *node) {
  const NodeFacts *facts = facts_of(f, node);
  bool is_wanted_later = false;
  FOR_EACH (use, &f->current) is_wanted_later |= !(*use)->group->is_invariant;
  if (facts->is_variant || !is_wanted_later) return false;
  return node_kind(node) == KIND_SWEEP || node->prim == PRIM_CONTRACTION || node_bytes(node) <= SMALL_BYTES ||
         facts->estimate.bytes >= (float)dtype_size(node->dtype);
}

// Why the settings or the node's kind rule out computing it at its uses, or NULL.
static const char *rule_against(const Fusion *f, const Node *node) {
  const NodeFacts *facts = facts_of(f, node);
  if (node->prim == PRIM_BROADCAST && spans_groups(f) && !pass_enabled(f->options, PASS_SPLIT_BROADCAST) &&
      pass_enabled(f->options, PASS_FUSE))
    return "split-broadcast is disabled";
  if (is_index_map(node) && facts->estimate.view_depth >= LONG_VIEW_CHAIN && f->current.count > MANY_USES)
    return "it ends a long chain of views";
  if (node_kind(node) == KIND_VIEW) return NULL;
  if (node->origin && !pass_enabled(f->options, PASS_FUSE)) return "fusion is disabled";
  if (node->prim == PRIM_GATHER && is_scattered_gather(node) && are_whole_in_several_groups(f, node))
    return "each of its elements costs a sector to gather";
  if (is_index_map(node)) return NULL;
  if (!is_widening_cast(node) && is_worth_hoisting(f, node)) return "no step changes it";
  // Two schedules would add up a row in different orders.
  bool may_copy =
      !is_sweep(f, node) && node->prim != PRIM_CONTRACTION && pass_enabled(f->options, PASS_SPLIT_CHEAP);
  return spans_groups(f) && !may_copy ? "several kernels read it" : NULL;
}

static bool closes_cycle(Fusion *f, const Node *node, Group *owner) {
  Storage *storage = facts_of(f, node)->storage;
  f->mark++;
  FOR_EACH (use, &f->current)
    if ((*use)->group != owner) (*use)->group->mark = f->mark;
  for (size_t i = 0; storage && i < storage->readers.count; i++) {
    Group *reader = group_resolve(storage->readers.items[i]);
    if (reader == owner) return true;
    reader->mark = f->mark;
  }
  return group_follows_marked(f, owner);
}

// The product that a value follows is stored unless the value's kernel can finish it, and then it is better
// to store the value, whose bias and residual cost nothing there.
static const Node *product_to_finish(const Fusion *f, const Node *node) {
  const Node *product = facts_of(f, node)->estimate.product;
  bool is_worth_it = product && node_kind(node) == KIND_MAP &&
                     dtype_size(node->dtype) <= dtype_size(ATTRS(ContractionAttrs, product)->operand_type);
  return is_worth_it && pass_enabled(f->options, PASS_EPILOGUES) ? product : NULL;
}

// A use from which its group could store the whole node.
static Use *find_owner(Fusion *f, const Node *node) {
  if (!pass_enabled(f->options, PASS_FUSE)) return NULL;
  int tried = 0;
  for (size_t first = 0, end; first < f->current.count && tried < OWNERS_TRIED; first = end) {
    Group *group = f->current.items[first]->group;
    if (group_obstacle(f, node, first, &end) || group->copy_of || is_loader(group) ||
        group->is_invariant == facts_of(f, node)->is_variant)
      continue;
    // A product's tiles are reduced straight from registers, where a store would be scattered.
    if (group->inner && (group->core_count || node->prim == PRIM_CONTRACTION) &&
        node_size(node) == group->size)
      continue;
    Use *covering = NULL;
    for (size_t i = first; i < end; i++)
      if (use_covers(f->current.items[i], node)) covering = f->current.items[i];
    // Other uses in the owner cannot load what it writes, so they would compute it again.
    if (!covering || (end - first > 1 && facts_of(f, node)->estimate.operations > 8)) continue;
    const Node *product = product_to_finish(f, node);
    if (product && epilogue_obstacle(f, covering, product)) continue;
    if (!closes_cycle(f, node, group)) return covering;
    tried++;
  }
  return NULL;
}

static void store(Fusion *f, const Node *node, Use *owner_use, const char *why) {
  NodeFacts *facts = facts_of(f, node);
  if (!facts->must_store) facts->storage = storage_new(f, node);
  facts->is_loaded = true;
  if (owner_use) {
    facts->owner = owner_use->group;
    group_add_store(f, facts->owner, (Store){facts->storage, node, owner_use->index, owner_use->index});
  } else {
    facts->owner = group_storing(f, facts->storage, node, NULL, why);
  }
  load_at_uses(f, facts->storage, facts->owner);
  storage_connect(f, facts->storage);
  for (Use *use = facts->uses; use; use = use->next)
    if (!use->is_handled) compute_at(f, use, node);
}

static const char *first_obstacle(Fusion *f, const Node *node) {
  const char *why = worth_laying_out(f, node) ? "it is small, and read many times" : rule_against(f, node);
  for (size_t first = 0, end; !why && first < f->current.count; first = end)
    why = group_obstacle(f, node, first, &end);
  const Node *product = why ? NULL : product_to_finish(f, node);
  if (product && (f->current.count > 1 || epilogue_obstacle(f, f->current.items[0], product)))
    return "it is a product with its bias and residual";
  return why;
}

void place_fusable(Fusion *f, const Node *node) {
  NodeFacts *facts = facts_of(f, node);
  FOR_EACH (use, &f->current) rows_anticipate(f, *use, node);
  merge_siblings(f, node);
  if (node->prim == PRIM_REDUCE) facts->is_unrolled = rows_prefer_unrolled(f, node);
  bool is_free = facts->estimate.operations == 0 && node->prim != PRIM_BROADCAST;
  const char *why = f->current.count && !is_free ? first_obstacle(f, node) : NULL;
  if (!why && facts->must_store && node_kind(node) == KIND_VIEW) {
    // Only what needs the copy reads it; the other uses see through the view.
    Group *copy = group_storing(f, facts->storage, node, NULL, facts->must_store);
    storage_connect(f, facts->storage);
    compute_at(f, copy->uses.items[0], node);
  } else if (why || facts->must_store) {
    store(f, node, find_owner(f, node), facts->must_store ? facts->must_store : why);
    return;
  } else if (!is_index_map(node) && !is_widening_cast(node)) {
    Use *owner = spans_groups(f) ? find_owner(f, node) : NULL;
    if (!worth_recomputing(f, node, owner)) {
      store(f, node, owner, "computing it for each use would cost more than storing it");
      return;
    }
  }
  FOR_EACH (use, &f->current) compute_at(f, *use, node);
}
