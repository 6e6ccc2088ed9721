// Kernels that come from no group: a copy, and the two halves of a kernel whose rows are split.
#include "compile/lower/lower.h"
#include "graph/build.h"

typedef struct {
  Context *cx;
  Kernel *k;
  VEC(Instr) instrs;
  VEC(KernelArgument) arguments;
} Builder;

static ValueId append(Builder *b, Instr instr) {
  PUSH(b->cx, &b->instrs, instr);
  return (ValueId)b->instrs.count - 1;
}

static Instr access(Builder *b, InstrKind kind, BufferId buffer, DType stored, const int64_t *strides) {
  PUSH(b->cx, &b->arguments, (KernelArgument){.buffer = buffer});
  return (Instr){.kind = kind,
                 .type = dtype_widened(stored),
                 .stored = stored,
                 .argument = (int)b->arguments.count - 1,
                 .index.strides = strides};
}

static void append_store(Builder *b, ValueId value, BufferId buffer, DType stored, const int64_t *strides) {
  Instr store = access(b, INSTR_STORE, buffer, stored, strides);
  store.operands[store.operand_count++] = value;
  store.varies = kernel_outer_axes(b->k);
  append(b, store);
}

static Kernel *finish(Builder *b) {
  b->k->instr_count = (int)b->instrs.count;
  b->k->argument_count = (int)b->arguments.count;
  b->k->arguments = b->arguments.items;
  kernel_remove_dead_code(b->cx, b->k, b->instrs.items);
  return b->k;
}

Kernel *kernel_copying(Context *cx, BufferId from, BufferId to, DType dtype, int64_t count) {
  static const int64_t adjacent[] = {1};
  if (dtype_is_half(dtype)) dtype = DT_UINT16;
  Builder b = {.cx = cx, .k = NEW(cx, Kernel)};
  int axes = count > 1;
  *b.k = (Kernel){.axis_count = axes,
                  .outer_count = axes,
                  .extents = COPY_ARRAY(cx, &count, 1),
                  .vector_axis = axes - 1,
                  .index_type = index_type(2 * count)};
  append_store(&b, append(&b, access(&b, INSTR_LOAD, from, dtype, adjacent)), to, dtype, adjacent);
  return finish(&b);
}

// One half's view of the whole kernel: the axis of parts stands at `parts_at`.
typedef struct {
  Builder b;
  const Kernel *whole;
  int parts_at;
  ValueId *new_ids;
  int64_t *state_strides; // of each buffer of partial states
} Half;

static Affine with_parts_axis(void *state, const Affine *affine) {
  const Half *half = state;
  int64_t *strides = NEW_ARRAY(half->b.cx, int64_t, half->b.k->axis_count);
  for (int axis = 0; axis < half->b.k->axis_count; axis++)
    if (axis != half->parts_at) strides[axis] = affine->strides[axis - (axis > half->parts_at)];
  Affine moved = affine_renumbered(half->b.cx, affine, half->new_ids);
  moved.strides = strides;
  return moved;
}

static Half start_half(Context *cx, const Kernel *whole, int64_t parts, bool is_partial) {
  Half half = {
      .b = {.cx = cx, .k = NEW(cx, Kernel)}, .whole = whole, .parts_at = is_partial ? 0 : whole->outer_count};
  Kernel *k = half.b.k;
  bool is_column = whole->vector_axis < whole->outer_count;
  k->axis_count = (is_partial ? whole->axis_count : whole->outer_count) + 1;
  k->outer_count = whole->outer_count + is_partial;
  k->vector_axis = is_column ? k->outer_count - 1 : k->axis_count - 1;
  k->is_split = is_partial;
  k->index_type = whole->index_type;
  int64_t *extents = NEW_ARRAY(cx, int64_t, k->axis_count), stride = is_column ? 1 : parts;
  half.state_strides = NEW_ARRAY(cx, int64_t, k->axis_count);
  for (int axis = k->axis_count - 1; axis >= 0; axis--) {
    extents[axis] = axis == half.parts_at ? parts : whole->extents[axis - (axis > half.parts_at)];
    if (axis == half.parts_at || axis >= k->outer_count) continue;
    half.state_strides[axis] = stride;
    stride *= extents[axis];
  }
  half.state_strides[half.parts_at] = is_column ? kernel_rows(whole) : 1;
  k->extents = extents;
  half.new_ids = NEW_ARRAY(cx, ValueId, whole->instr_count);
  for (int i = 0; i < whole->argument_count; i++) PUSH(cx, &half.b.arguments, whole->arguments[i]);
  return half;
}

static void carry_over(Half *half, ValueId id) {
  Instr instr = half->whole->instrs[id];
  instr.varies =
      is_row_value(half->whole, &instr) ? kernel_outer_axes(half->b.k) : axes_below(half->b.k->axis_count);
  for (int i = 0; i < instr.operand_count; i++) instr.operands[i] = half->new_ids[instr.operands[i]];
  instr_change_affines(half->b.cx, &instr, with_parts_axis, half);
  half->new_ids[id] = append(&half->b, instr);
}

SplitKernel kernel_split(Context *cx, const Kernel *whole, int64_t parts,
                         BufferId (*temporary)(void *owner, int64_t bytes), void *owner) {
  Half partial = start_half(cx, whole, parts, true), merging = start_half(cx, whole, parts, false);
  for (ValueId id = 0; id < whole->instr_count; id++) {
    const Instr *instr = &whole->instrs[id];
    bool is_per_row = is_row_value(whole, instr);
    if (instr->sweep == 0 && !(is_per_row && instr->kind == INSTR_STORE)) carry_over(&partial, id);
    if (is_per_row) carry_over(&merging, id);
    if (instr->kind != INSTR_REDUCE) continue;
    int field_count = reducer_info[instr->reducer].field_count;
    Instr merge = {.kind = INSTR_REDUCE,
                   .type = instr->type,
                   .reducer = instr->reducer,
                   .operand_count = field_count,
                   .merges = field_count > 1};
    for (int field = 0; field < field_count; field++) {
      DType type = reducer_field_type(instr->reducer, field, instr->type);
      BufferId states = temporary(owner, kernel_rows(whole) * parts * dtype_size(type));
      ValueId found = append(&partial.b, (Instr){.kind = INSTR_FIELD,
                                                 .type = type,
                                                 .operand_count = 1,
                                                 .operands = {partial.new_ids[id]},
                                                 .field = field});
      append_store(&partial.b, found, states, type, partial.state_strides);
      merge.operands[field] =
          append(&merging.b, access(&merging.b, INSTR_LOAD, states, type, merging.state_strides));
    }
    merging.new_ids[id] = append(&merging.b, merge);
  }
  return (SplitKernel){finish(&partial.b), finish(&merging.b)};
}
