// A group's stores as a kernel, with tiny axes unrolled where their positions share most of their work, or
// where that decides guards.
#include <stdlib.h>

#include "compile/lower/builder.h"

enum { MAX_UNROLLED_INSTRUCTIONS = 768, MAX_INTERLEAVED = 4 };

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
  return group->inner && node_size(store->value) < group->size;
}

// A value that is only moved keeps its bits, and the store itself rounds.
static void builder_store(KernelBuilder *kb, const PendingStore *pending) {
  ValueId value = pending->value;
  DType stored = pending->store->value->dtype;
  PendingInstr source = kb->instrs.items[value];
  if (source.instr.kind == INSTR_NARROW && source.instr.stored == stored) value = source.instr.operands[0];
  if (source.instr.kind == INSTR_LOAD && source.instr.stored == stored && dtype_is_half(stored) &&
      !source.instr.constant.u64 && kb->group->stores.count == 1 && !kb->group->core_count) {
    source.exact_in = source.instr.stored = stored = DT_UINT16;
    source.instr.type = DT_UINT32;
    value = builder_add(kb, source);
  }
  Instr store = {.kind = INSTR_STORE,
                 .type = dtype_widened(stored),
                 .operand_count = 1,
                 .operands = {value},
                 .stored = stored,
                 .is_exact = dtype_is_half(stored) && is_exact_in(kb, value, stored),
                 .argument = builder_argument(kb, storage_resolve(pending->store->storage)->id)};
  builder_access(kb, (PendingInstr){.instr = store, .is_per_row = is_row_store(kb->group, pending->store)},
                 pending->to);
}

// All values come before all stores, so that a kernel may overwrite what it reads.
static void builder_stores(KernelBuilder *kb, const Index *unrolled) {
  Indexes *all = &kb->f->indexes;
  int64_t copies = unrolled->max + 1;
  const Index *others = index_position_without(all, unrolled, kb->group->size);
  builder_cut(kb, unrolled);
  VEC(PendingStore) pending = {0};
  for (int64_t copy = 0; copy < copies; copy++) {
    const Index *position = index_add(all, others, 1, index_invert(all, unrolled, index_constant(all, copy)));
    FOR_EACH (store, &kb->group->stores) {
      PendingStore next = {store, store->from, store->to, 0};
      if (copies > 1)
        next = (PendingStore){store, index_substitute(all, store->from, position),
                              index_substitute(all, store->to, position), 0};
      if (is_row_store(kb->group, store))
        next = (PendingStore){store, per_row(kb, next.from), per_row(kb, next.to), 0};
      builder_cut(kb, next.to);
      PUSH(kb->f->scratch, &pending, next);
    }
  }
  FOR_EACH (next, &pending) next->value = builder_value(kb, next->store->value, next->from);
  FOR_EACH (next, &pending) builder_store(kb, next);
}

static KernelBuilder fill_builder(Fusion *f, const Group *group, Choices choices) {
  KernelBuilder kb = {.f = f,
                      .group = group,
                      .inner = choices.has_rows ? group->inner : NULL,
                      .index_type = choices.index_type,
                      .cut_count = group->size > 1 ? 2 : 1,
                      .cuts = {1, group->size}};
  if (group->core_count) {
    const Node *core = group->cores[0];
    builder_cut(&kb, index_digit(&f->indexes, node_dim(core, -1), node_dim(core, -2)));
    builder_cut(&kb, whole_index(f, node_dim(core, -1)));
  }
  if (kb.inner) builder_cut(&kb, kb.inner);
  builder_stores(&kb, choices.unrolled);
  return kb;
}

// Rows that were set up for a reduction that went elsewhere are dropped again.
static bool needs_rows(const KernelBuilder *kb) {
  FOR_EACH (pending, &kb->instrs)
    if (pending->instr.kind == INSTR_REDUCE || pending->instr.kind == INSTR_SCAN || pending->is_per_row)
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
    for (int i = 0; instr->kind == INSTR_LOAD && i < instr->guard_count; i++) {
      const Affine *guard = &instr->guards[i].index;
      bool is_alone =
          !guard->term_count && (instr->guard_count > 1 || instr->guards[i].extent > k->extents[axis]);
      for (int other = 0; other < k->axis_count; other++)
        is_alone &= !guard->strides[other] == (other != axis);
      decided += is_alone;
    }
  }
  return decided > 1 && !k->sweep_count;
}

// Whether it is too short for vectors, as the colours of an image are, so that the next axis must hold them.
// A tile program interleaves whole rows by itself.
static bool is_interleaved(const Target *target, const Kernel *k, int axis) {
  if (!target->compiles_kernels || k->sweep_count || k->extents[axis] > MAX_INTERLEAVED ||
      kernel_rows(k) < target->busy_columns)
    return false;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if (!instr_has_argument(instr) || instr->varies != axes_below(k->axis_count) ||
        instr->index.strides[axis] != 1)
      continue;
    for (int next = 0; next < k->axis_count; next++)
      if (instr->index.strides[next] == k->extents[axis] && k->extents[next] >= target->long_run) return true;
  }
  return false;
}

// The digits of the axes to unroll.
static const Index *digits_to_unroll(Indexes *all, const Target *target, const Kernel *k,
                                     const int64_t *lows) {
  const Index *digits = index_constant(all, 0);
  for (int axis = k->outer_count - 1; axis >= 0 && k->outer_count > 1; axis--) {
    int64_t earlier = digits->max + 1, copies = earlier * k->extents[axis];
    if (copies > MAX_UNROLLED || copies * k->instr_count > MAX_UNROLLED_INSTRUCTIONS) continue;
    if (is_phase(k, axis) || is_interleaved(target, k, axis) || (earlier == 1 && shares_most_work(k, axis)))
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
  KernelBuilder kb = fill_builder(f, group, choices);
  choices.has_rows = needs_rows(&kb);
  if (kb.overflows) choices.index_type = DT_INT64;
  if (kb.overflows || (kb.inner && !choices.has_rows)) kb = fill_builder(f, group, choices);
  *members = in_order(f->cx, kb.members);
  int64_t lows[MAX_CUTS];
  Kernel *k = builder_finish(&kb, choices.unrolled, lows);
  choices.unrolled = digits_to_unroll(&f->indexes, &f->device->target, k, lows);
  if (!choices.unrolled->count || group->has_scan || group->call) return k;
  kb = fill_builder(f, group, choices);
  return kb.overflows ? k : builder_finish(&kb, choices.unrolled, lows);
}
