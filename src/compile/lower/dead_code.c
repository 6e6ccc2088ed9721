// The last step of making any kernel.
#include "compile/lower/lower.h"

void instr_change_affines(Context *cx, Instr *instr, AffineChange *change, void *state) {
  if (instr_has_index(instr)) instr->index = change(state, &instr->index);
  Guard *guards = COPY_ARRAY(cx, instr->guards, instr->guard_count);
  for (int i = 0; i < instr->guard_count; i++) guards[i].index = change(state, &guards[i].index);
  instr->guards = guards;
}

typedef struct {
  Context *cx;
  const ValueId *new_ids;
} Renumbering;

static Affine renumber_terms(void *state, const Affine *affine) {
  const Renumbering *renumbering = state;
  return affine_renumbered(renumbering->cx, affine, renumbering->new_ids);
}

static void drop_unneeded(Context *cx, Kernel *k, Instr *instrs) {
  bool *needed = NEW_ARRAY(cx, bool, k->instr_count);
  for (int id = k->instr_count - 1; id >= 0; id--) {
    needed[id] |= instrs[id].kind == INSTR_STORE || instrs[id].kind == INSTR_CHECK;
    ValueId reads[MAX_INSTR_READS];
    for (int i = needed[id] ? instr_reads(&instrs[id], reads) : 0; i-- > 0;) needed[reads[i]] = true;
  }
  ValueId *new_ids = NEW_ARRAY(cx, ValueId, k->instr_count);
  int kept = 0;
  for (int id = 0; id < k->instr_count; id++) {
    if (!needed[id]) continue;
    Instr *instr = &instrs[new_ids[id] = kept++];
    *instr = instrs[id];
    for (int i = 0; i < instr->operand_count; i++) instr->operands[i] = new_ids[instr->operands[i]];
    instr_change_affines(cx, instr, renumber_terms, &(Renumbering){cx, new_ids});
  }
  k->instr_count = kept;
}

static void list_arguments(Context *cx, Kernel *k, Instr *instrs) {
  KernelArgument *used = NEW_ARRAY(cx, KernelArgument, k->argument_count);
  int count = 0;
  for (Instr *instr = instrs; instr < instrs + k->instr_count; instr++) {
    if (!instr_has_argument(instr)) continue;
    BufferId buffer = k->arguments[instr->argument].buffer;
    int at = 0;
    while (at < count && used[at].buffer != buffer) at++;
    count += at == count;
    used[at].buffer = buffer;
    *(instr->kind == INSTR_LOAD ? &used[at].is_read : &used[at].is_written) = true;
    instr->argument = at;
  }
  k->arguments = used;
  k->argument_count = count;
}

static Axes strided_axes(const Kernel *k, const Affine *affine) {
  Axes axes = 0;
  for (int axis = 0; axis < k->axis_count; axis++)
    if (affine->strides[axis]) axes |= axis_bit(axis);
  return axes;
}

static void find_dependence(const Kernel *k, const Instr *instrs, Instr *instr) {
  Axes varies = instr_has_index(instr) ? strided_axes(k, &instr->index) : 0;
  for (int i = 0; i < instr->guard_count; i++) varies |= strided_axes(k, &instr->guards[i].index);
  ValueId reads[MAX_INSTR_READS];
  instr->sweep = 0;
  for (int i = instr_reads(instr, reads); i-- > 0;) {
    varies |= instrs[reads[i]].varies;
    if (instrs[reads[i]].sweep > instr->sweep) instr->sweep = instrs[reads[i]].sweep;
  }
  instr->sweep += instr->kind == INSTR_FIELD;
  if (instr->kind == INSTR_REDUCE) varies = kernel_outer_axes(k);
  if (instr->kind == INSTR_SCAN) varies = axes_below(k->axis_count);
  if (instr->kind != INSTR_STORE) instr->varies = varies;
}

void kernel_remove_dead_code(Context *cx, Kernel *k, Instr *instrs) {
  drop_unneeded(cx, k, instrs);
  list_arguments(cx, k, instrs);
  k->instrs = instrs;
  k->sweep_count = k->outer_count < k->axis_count;
  for (Instr *instr = instrs; instr < instrs + k->instr_count; instr++) {
    find_dependence(k, instrs, instr);
    if (!is_row_value(k, instr) && instr->sweep >= k->sweep_count) k->sweep_count = instr->sweep + 1;
  }
}
