// When a reduction or a scan can run inside the kernel that uses it.
#include "base/numbers.h"
#include "compile/fusion/groups.h"

// The digits that the use does not tell apart, if there are `length` positions in them.
static const Index *spare_digits(Fusion *f, const Use *use, int64_t length) {
  if (use->group->size / index_reach(use->index) != length) return NULL;
  return index_complement(&f->indexes, use->index, use->group->size);
}

static bool may_resweep(const Fusion *f, int64_t size, int64_t length, bool is_column) {
  return rows_need_no_split(&f->device->target, size / length, length, is_column);
}

static bool steps_over_digits(const Index *inner) { return inner->spans[0].low > 1; }

static void set_rows(Fusion *f, Group *group, const Index *inner, bool is_column) {
  group->inner = inner;
  group->row_length = inner->max + 1;
  group->may_resweep = may_resweep(f, group->size, group->row_length, is_column);
}

static bool is_column_sweep(const Node *node) {
  Axes axes =
      node->prim == PRIM_SCAN ? axis_bit(ATTRS(ScanAttrs, node)->axis) : ATTRS(ReduceAttrs, node)->axes;
  return reduces_columns(node->operands[0]->shape, axes);
}

void rows_anticipate(Fusion *f, const Use *use, const Node *node) {
  int64_t length = facts_of(f, node)->estimate.row_length;
  if (use->group->inner || use->group->call || length <= 1 || !pass_enabled(f->options, PASS_FUSE)) return;
  const Index *inner = spare_digits(f, use, length);
  if (!inner) return;
  bool is_column = steps_over_digits(inner) || (node->prim == PRIM_REDUCE && is_column_sweep(node));
  if (may_resweep(f, use->group->size, length, is_column)) set_rows(f, use->group, inner, is_column);
}

// The position along the scan, if digits that nothing else depends on make it up.
static const Index *scan_position(Fusion *f, const Use *use, const Node *scan) {
  const ScanAttrs *attrs = scan->attrs;
  const Index *others, *along = index_coordinate(&f->indexes, use->index, scan->shape, attrs->axis, &others);
  int64_t length = node_dim(scan, attrs->axis);
  if (!index_is_permutation(along, length) || !index_independent(along, others)) return NULL;
  return attrs->reverse ? index_add(&f->indexes, index_constant(&f->indexes, length - 1), -1, along) : along;
}

bool rows_admit(Fusion *f, const Use *use, const Node *sweep) {
  const Group *group = use->group;
  if (group->call) return false;
  if (sweep->prim == PRIM_SCAN) {
    const Index *position = scan_position(f, use, sweep);
    return position &&
           (!group->inner || (group->inner == position && (group->may_resweep || group->has_scan)));
  }
  int64_t length = reduction_length(sweep), size;
  if (group->inner)
    return group->row_length == length && index_independent(use->index, group->inner) &&
           (group->may_resweep || !use->in_sweep);
  const Index *spare = spare_digits(f, use, length);
  if (spare) return may_resweep(f, group->size, length, steps_over_digits(spare) || is_column_sweep(sweep));
  return checked_multiply(group->size, length, &size) && size <= MAX_ELEMENTS;
}

void rows_take(Fusion *f, const Use *use, const Node *sweep) {
  Group *group = use->group;
  group->sweeps++;
  group->has_scan |= sweep->prim == PRIM_SCAN;
  group->resweeps |= group->inner && use->in_sweep;
  if (group->inner) return;
  const Index *inner =
      sweep->prim == PRIM_SCAN ? scan_position(f, use, sweep) : spare_digits(f, use, reduction_length(sweep));
  group->resweeps |= inner != NULL;
  if (!inner) {
    // All that the group holds so far becomes a value per row, under new digits.
    inner = index_digit(&f->indexes, group->size, reduction_length(sweep));
    group->size *= reduction_length(sweep);
    FOR_EACH (open, &group->uses) (*open)->in_sweep = false;
  }
  set_rows(f, group, inner, is_column_sweep(sweep));
}

// Each unrolled load would then gather its lanes from afar.
static bool has_turned_rows(const Node *x) {
  for (int depth = 0; depth < MOST_VIEWS && (node_kind(x) == KIND_VIEW || x->prim == PRIM_PAD);
       depth++, x = x->operands[0])
    if (x->prim == PRIM_TRANSPOSE && ATTRS(TransposeAttrs, x)->order[x->shape.rank - 1] != x->shape.rank - 1)
      return true;
  return false;
}

bool rows_prefer_unrolled(Fusion *f, const Node *reduce) {
  int64_t length = reduction_length(reduce);
  bool is_window = is_column_sweep(reduce) && __builtin_popcountll(ATTRS(ReduceAttrs, reduce)->axes) > 1 &&
                   !has_turned_rows(reduce->operands[0]);
  int64_t most = max64(is_window ? f->device->target.unrolled_window : 0, MAX_UNROLLED);
  if (length > most || reducer_info[ATTRS(ReduceAttrs, reduce)->reducer].field_count > 1) return false;
  if (f->current.count != 1) return true;
  const Use *use = f->current.items[0];
  return !use->group->inner || !rows_admit(f, use, reduce);
}

static bool is_per_row(const Use *use) {
  return use->group->inner && index_independent(use->index, use->group->inner);
}

bool use_covers(const Use *use, const Node *node) {
  const Group *group = use->group;
  int64_t positions = is_per_row(use) ? group->size / group->row_length : group->size;
  return !use->is_guarded && positions == node_size(node) && index_is_permutation(use->index, positions);
}

// Lowering unrolls such an axis, and its positions then share the value.
static bool repeats_along_tiny_axis(Fusion *f, const Use *use) {
  const Group *group = use->group;
  int64_t repeats = group->size / index_reach(use->index);
  if (repeats == 1 || repeats > MAX_UNROLLED) return false;
  const Index *spare = index_complement(&f->indexes, use->index, group->size);
  return spare->count == 1 && (!group->inner || index_independent(spare, group->inner));
}

double use_evaluations(Fusion *f, const Use *use, const Node *node, bool sweeps) {
  const Group *group = use->group;
  if (is_per_row(use)) return (double)group->size / (double)group->row_length;
  bool returns_to_rows =
      sweeps && node->prim == PRIM_REDUCE && group->size / index_reach(use->index) == reduction_length(node);
  return (double)(returns_to_rows || repeats_along_tiny_axis(f, use) ? index_reach(use->index) : group->size);
}
