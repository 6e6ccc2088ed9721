// A group's stores as a kernel, with tiny axes unrolled where their positions share most of their work, or
// where that settles guards.
#include <stdlib.h>

#include "compile/lower/draft.h"

enum { MAX_UNROLLED_INSTRUCTIONS = 768 };

typedef struct {
  DType index_type;
  bool has_rows;
  const Index *unrolled; // digits of the position, counted row-major
} Choices;

typedef struct {
  const Store *store;
  const Index *from, *to;
  ValueId value;
} PendingStore;

static bool is_row_store(const Group *group, const Store *store) {
  return node_size(store->value) < group->size;
}

// A value that is only moved keeps its bits, and the store itself rounds.
static void draft_store(Draft *d, const PendingStore *pending) {
  ValueId value = pending->value;
  DType stored = pending->store->value->dtype;
  DraftInstr source = d->instrs.items[value];
  if (source.instr.kind == INSTR_NARROW && source.instr.stored == stored) value = source.instr.operands[0];
  if (source.instr.kind == INSTR_LOAD && source.instr.stored == stored && dtype_is_half(stored) &&
      d->group->stores.count == 1 && !d->group->core_count) {
    source.exact_in = source.instr.stored = stored = DT_UINT16;
    source.instr.type = DT_UINT32;
    value = draft_add(d, source);
  }
  Instr store = {.kind = INSTR_STORE,
                 .type = dtype_widened(stored),
                 .operand_count = 1,
                 .operands = {value},
                 .stored = stored,
                 .argument = draft_argument(d, storage_resolve(pending->store->storage)->id)};
  draft_access(d, (DraftInstr){.instr = store, .is_per_row = is_row_store(d->group, pending->store)},
               pending->to);
}

// All values come before all stores, so that a kernel may overwrite what it reads.
static void draft_stores(Draft *d, const Index *unrolled) {
  Indexes *all = &d->f->indexes;
  int64_t copies = unrolled->max + 1;
  const Index *others = index_position_without(all, unrolled, d->group->size);
  draft_cut(d, unrolled);
  VEC(PendingStore) pending = {0};
  for (int64_t copy = 0; copy < copies; copy++) {
    const Index *position = index_add(all, others, 1, index_invert(all, unrolled, index_constant(all, copy)));
    FOR_EACH (store, &d->group->stores) {
      PendingStore next = {store, store->from, store->to, 0};
      if (copies > 1)
        next = (PendingStore){store, index_substitute(all, store->from, position),
                              index_substitute(all, store->to, position), 0};
      if (is_row_store(d->group, store))
        next = (PendingStore){store, per_row(d, next.from), per_row(d, next.to), 0};
      draft_cut(d, next.to);
      PUSH(d->f->scratch, &pending, next);
    }
  }
  FOR_EACH (next, &pending) next->value = draft_value(d, next->store->value, next->from);
  FOR_EACH (next, &pending) draft_store(d, next);
}

static Draft write_draft(Fusion *f, const Group *group, Choices choices) {
  Draft d = {.f = f,
             .group = group,
             .inner = choices.has_rows ? group->inner : NULL,
             .index_type = choices.index_type,
             .cut_count = group->size > 1 ? 2 : 1,
             .cuts = {1, group->size}};
  if (group->core_count)
    draft_cut(&d, index_digit(&f->indexes, node_dim(group->call, -1), node_dim(group->call, -2)));
  if (group->core_count) draft_cut(&d, whole_index(f, node_dim(group->call, -1)));
  if (d.inner) draft_cut(&d, d.inner);
  draft_stores(&d, choices.unrolled);
  return d;
}

// Rows that were set up for a reduction that went elsewhere are dropped again.
static bool needs_rows(const Draft *d) {
  FOR_EACH (draft, &d->instrs)
    if (draft->instr.kind == INSTR_REDUCE || draft->instr.kind == INSTR_SCAN || draft->is_per_row)
      return true;
  return false;
}

static int instr_cost(const Instr *instr) {
  if (instr->kind == INSTR_CONSTANT) return 0;
  return instr->kind == INSTR_MAP && prim_info[instr->prim].rule ? prim_info[instr->prim].cost : 1;
}

// Whether the work that varies with every axis but this one outweighs the work that varies with it.
static bool shares_most_work(const Kernel *k, int axis) {
  int shared = 0, own = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if (k->sweep_count && is_row_value(k, instr)) continue;
    if (axes_have(instr->varies, axis))
      own += instr_cost(instr);
    else if ((instr->varies | axis_bit(axis)) == axes_below(k->axis_count))
      shared += instr_cost(instr);
  }
  return shared > own;
}

// Whether it is a phase of an overlap-add: it decides alone that some loads of a sum are left out.
static bool is_phase(const Kernel *k, int axis) {
  int decided = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    for (int i = 0; instr->kind == INSTR_LOAD && instr->guard_count > 1 && i < instr->guard_count; i++) {
      const Affine *guard = &instr->guards[i].index;
      bool is_alone = !guard->term_count;
      for (int other = 0; other < k->axis_count; other++)
        is_alone &= !guard->strides[other] == (other != axis);
      decided += is_alone;
    }
  }
  return decided > 1 && !k->sweep_count;
}

// The digits of the axes to unroll.
static const Index *digits_to_unroll(Indexes *all, const Kernel *k, const int64_t *lows) {
  const Index *digits = index_constant(all, 0);
  for (int axis = k->outer_count - 1; axis >= 0 && k->outer_count > 1; axis--) {
    int64_t earlier = digits->max + 1, copies = earlier * k->extents[axis];
    if (copies > MAX_UNROLLED || copies * k->instr_count > MAX_UNROLLED_INSTRUCTIONS) continue;
    if (is_phase(k, axis) || (earlier == 1 && shares_most_work(k, axis)))
      digits = index_add(all, digits, earlier, index_digit(all, lows[axis], k->extents[axis]));
  }
  return digits;
}

static int compare_ids(const void *a, const void *b) {
  return (int)(*(const Node *const *)a)->id - (int)(*(const Node *const *)b)->id;
}

static NodeList in_order(Context *cx, NodeList nodes) {
  if (nodes.count == 0) return nodes;
  qsort(nodes.items, nodes.count, sizeof *nodes.items, compare_ids);
  size_t kept = 1;
  for (size_t i = 1; i < nodes.count; i++)
    if (nodes.items[i] != nodes.items[kept - 1]) nodes.items[kept++] = nodes.items[i];
  return (NodeList){COPY_ARRAY(cx, nodes.items, kept), kept, kept};
}

Kernel *lower_group(Fusion *f, const Group *group, NodeList *members) {
  context_release(f->scratch);
  Choices choices = {.index_type = DT_INT32, .has_rows = true, .unrolled = index_constant(&f->indexes, 0)};
  Draft d = write_draft(f, group, choices);
  choices.has_rows = needs_rows(&d);
  if (d.overflows) choices.index_type = DT_INT64;
  if (d.overflows || (d.inner && !choices.has_rows)) d = write_draft(f, group, choices);
  *members = in_order(f->cx, d.members);
  int64_t lows[MAX_CUTS];
  Kernel *k = draft_finish(&d, choices.unrolled, lows);
  choices.unrolled = digits_to_unroll(&f->indexes, k, lows);
  if (!choices.unrolled->count || group->has_scan || group->core_count) return k;
  d = write_draft(f, group, choices);
  return d.overflows ? k : draft_finish(&d, choices.unrolled, lows);
}
