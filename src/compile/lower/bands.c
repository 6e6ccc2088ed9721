// A kernel that sums down columns joins one that sweeps the rows of the same arrays.
#include <string.h>

#include "compile/lower/lower.h"

enum { ROW, COLUMN };

static bool is_matrix_kernel(const Kernel *k) { return k->axis_count == 2 && k->outer_count == 1; }

static bool is_plain_access(const Instr *instr) { return !instr->index.term_count && !instr->guard_count; }

// `access` has the column first, as in the kernel that sums down columns.
static bool is_same_element(const Instr *in_rows, const Instr *access) {
  return is_plain_access(in_rows) && is_plain_access(access) && in_rows->stored == access->stored &&
         in_rows->index.offset == access->index.offset &&
         in_rows->index.strides[ROW] == access->index.strides[1] &&
         in_rows->index.strides[COLUMN] == access->index.strides[0];
}

static BufferId buffer_of(const Kernel *k, const Instr *access) {
  return k->arguments[access->argument].buffer;
}

static bool uses_buffer(const Kernel *k, BufferId buffer) {
  for (int i = 0; i < k->argument_count; i++)
    if (k->arguments[i].buffer == buffer) return true;
  return false;
}

// The bytes of a load that the rows move anyway, or -1 if it needs what other positions store.
static int64_t bytes_shared(const Kernel *rows, const Kernel *columns, const Instr *load) {
  int64_t bytes = 0;
  for (const Instr *instr = rows->instrs; instr < rows->instrs + rows->instr_count; instr++) {
    if (!instr_has_argument(instr) || buffer_of(rows, instr) != buffer_of(columns, load)) continue;
    if (is_same_element(instr, load))
      bytes = shape_size_of((Shape){2, columns->extents}, load->varies) * dtype_size(load->stored);
    else if (instr->kind == INSTR_STORE)
      return -1;
  }
  return bytes;
}

int64_t column_sums_saving(const Kernel *rows, const Kernel *columns) {
  if (!is_matrix_kernel(rows) || !is_matrix_kernel(columns) || rows->bands || rows->vector_axis != COLUMN ||
      columns->vector_axis != 0 || !kernel_can_split(columns) || rows->extents[ROW] != columns->extents[1] ||
      rows->extents[COLUMN] != columns->extents[0] || rows->index_type != columns->index_type ||
      kernel_has(rows, INSTR_SCAN))
    return 0;
  int64_t saved = 0;
  for (const Instr *instr = columns->instrs; instr < columns->instrs + columns->instr_count; instr++) {
    if (instr->kind == INSTR_REDUCE && (instr->reducer != REDUCER_SUM || instr->type != DT_FLOAT32)) return 0;
    if (instr->kind == INSTR_STORE && uses_buffer(rows, buffer_of(columns, instr))) return 0;
    int64_t shared = instr->kind == INSTR_LOAD ? bytes_shared(rows, columns, instr) : 0;
    if (shared < 0) return 0;
    saved += shared;
  }
  return saved;
}

typedef struct {
  Context *cx;
  const Kernel *partial; // over the part, the column and the row
  VEC(Instr) instrs;
  VEC(KernelArgument) arguments;
  ValueId *new_ids;
} Joiner;

// A part is a band, whose number takes the place of the row's.
static Affine over_rows_and_columns(void *state, const Affine *affine) {
  const Joiner *j = state;
  const int64_t strides[] = {[ROW] = affine->strides[0] + affine->strides[2], [COLUMN] = affine->strides[1]};
  Affine moved = affine_renumbered(j->cx, affine, j->new_ids);
  moved.strides = COPY_ARRAY(j->cx, strides, 2);
  return moved;
}

static bool is_same_place(const Joiner *j, const Instr *a, const Instr *b) {
  return j->arguments.items[a->argument].buffer == j->arguments.items[b->argument].buffer &&
         is_plain_access(a) && is_plain_access(b) && a->stored == b->stored &&
         a->index.offset == b->index.offset &&
         !memcmp(a->index.strides, b->index.strides, 2 * sizeof *a->index.strides);
}

static bool is_same_value(const Joiner *j, const Instr *a, const Instr *b) {
  if (a->kind != b->kind || a->type != b->type || a->operand_count != b->operand_count ||
      memcmp(a->operands, b->operands, (size_t)a->operand_count * sizeof *a->operands) != 0)
    return false;
  switch (a->kind) {
  case INSTR_CONSTANT: return !memcmp(&a->constant, &b->constant, dtype_size(a->type));
  case INSTR_LOAD: return is_same_place(j, a, b);
  case INSTR_MAP: return a->prim == b->prim && a->accuracy == b->accuracy;
  case INSTR_NARROW: return a->stored == b->stored;
  default: return false;
  }
}

static ValueId find_or_append(Joiner *j, Instr instr) {
  FOR_EACH (known, &j->instrs)
    if (is_same_value(j, known, &instr)) return (ValueId)(known - j->instrs.items);
  PUSH(j->cx, &j->instrs, instr);
  return (ValueId)j->instrs.count - 1;
}

// What the rows store is taken from them rather than from memory.
static ValueId join_load(Joiner *j, Instr load) {
  FOR_EACH (store, &j->instrs) {
    if (store->kind != INSTR_STORE || !is_same_place(j, store, &load)) continue;
    if (load.stored == load.type) return store->operands[0];
    return find_or_append(j, (Instr){.kind = INSTR_NARROW,
                                     .type = load.type,
                                     .operand_count = 1,
                                     .operands = {store->operands[0]},
                                     .stored = load.stored});
  }
  return find_or_append(j, load);
}

static ValueId join_instr(Joiner *j, Instr instr) {
  instr.sums_band = instr.kind == INSTR_STORE && is_row_value(j->partial, &instr);
  for (int i = 0; i < instr.operand_count; i++) instr.operands[i] = j->new_ids[instr.operands[i]];
  // The store that follows these two does their work.
  if (instr.kind == INSTR_REDUCE || instr.kind == INSTR_FIELD) return instr.operands[0];
  instr_change_affines(j->cx, &instr, over_rows_and_columns, j);
  if (instr_has_argument(&instr)) {
    PUSH(j->cx, &j->arguments, j->partial->arguments[instr.argument]);
    instr.argument = (int)j->arguments.count - 1;
  }
  instr.varies = axes_below(2);
  return instr.kind == INSTR_LOAD ? join_load(j, instr) : find_or_append(j, instr);
}

Kernel *kernel_with_column_sums(Context *cx, const Kernel *rows, const Kernel *partial) {
  Joiner j = {cx, partial, .new_ids = NEW_ARRAY(cx, ValueId, partial->instr_count)};
  for (int i = 0; i < rows->argument_count; i++) PUSH(cx, &j.arguments, rows->arguments[i]);
  for (ValueId id = 0; id < rows->instr_count; id++) PUSH(cx, &j.instrs, rows->instrs[id]);
  for (ValueId id = 0; id < partial->instr_count; id++) j.new_ids[id] = join_instr(&j, partial->instrs[id]);
  Kernel *k = COPY_ARRAY(cx, rows, 1);
  k->bands = partial->extents[0];
  k->instr_count = (int)j.instrs.count;
  k->argument_count = (int)j.arguments.count;
  k->arguments = j.arguments.items;
  kernel_remove_dead_code(cx, k, j.instrs.items);
  return k;
}
