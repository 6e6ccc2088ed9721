#include "cuda/generate/costs.h"

#include "base/numbers.h"
#include "cuda/generate/access.h"

enum {
  HEAVY_COST = 8,
  ACCESS_COST = 4,
  REDUCTION_BYTES = 256,    // of a thread's states in one sweep
  ONE_REDUCTION_BYTES = 64, // and of those of one reduction, which a whole block must fit in shared memory
};

static int instr_cost(const Kernel *k, const Instr *instr) {
  if (instr_has_argument(instr)) return ACCESS_COST + 2 * instr->guard_count;
  if (instr->kind == INSTR_CONSTANT) return 0;
  if (instr->kind != INSTR_MAP) return 1;
  int cost = (int)max64(prim_info[instr->prim].cost, 1);
  if (cost < HEAVY_COST / 2) return cost;
  DType type = k->instrs[instr->operands[0]].type;
  // These carry a long path for huge arguments.
  if (instr->prim == PRIM_SIN || instr->prim == PRIM_COS || instr->prim == PRIM_TAN) cost *= 4;
  return cost * (type == DT_COMPLEX64 ? 16 : dtype_size(type) == 8 ? 3 : 1);
}

bool is_heavy_function(const Kernel *k, const Instr *instr) {
  return instr->kind == INSTR_MAP && instr_cost(k, instr) >= HEAVY_COST;
}

int64_t code_size(const Kernel *k) {
  int64_t size = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (!k->sweep_count || !is_row_value(k, instr)) size += instr_cost(k, instr);
  return max64(size, 1);
}

static int64_t copies_in_cell(const Frame *frame, const Instr *instr) {
  return (varies_with(instr, frame->vector_axis) ? frame->width : 1) *
         (varies_with(instr, frame->repeat_axis) ? frame->repeats : 1);
}

int64_t unrolled_heavy_code(const Kernel *k, const Frame *frame) {
  int64_t size = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (is_heavy_function(k, instr))
      size += instr_cost(k, instr) * copies_in_cell(frame, instr) *
              (instr->varies & frame->stepped ? frame->steps : 1);
  return size;
}

int64_t register_bytes(const Kernel *k, const Frame *frame, const Instr *instr) {
  int64_t element =
      is_packed(k, frame, instr) ? dtype_size(instr->stored) : max64(dtype_size(instr->type), 4);
  return element * copies_in_cell(frame, instr);
}

int64_t loaded_bytes(Context *cx, const Kernel *k, const Frame *frame) {
  bool *needed = NEW_ARRAY(cx, bool, k->instr_count);
  double heavy = heavy_bytes(k);
  int64_t most = 4;
  for (int sweep = 0; sweep < max64(k->sweep_count, 1); sweep++) {
    if (k->sweep_count) kernel_sweep_needs(k, sweep, NULL, needed);
    int64_t bytes = 0;
    for (int i = 0; i < k->instr_count; i++) {
      const Instr *instr = &k->instrs[i];
      if (instr->kind == INSTR_LOAD && (needed[i] || !k->sweep_count) && access_bytes(k, instr) >= heavy)
        bytes += register_bytes(k, frame, instr);
    }
    most = max64(most, bytes);
  }
  return most;
}

int64_t state_bytes(const Instr *instr) {
  return reducer_info[instr->reducer].field_count * max64(dtype_size(instr->type), 4);
}

int64_t affordable_rows(Context *cx, const Kernel *k) {
  int64_t *sweep_bytes = NEW_ARRAY(cx, int64_t, k->sweep_count), rows = VECTOR_BYTES;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if (instr->kind != INSTR_REDUCE) continue;
    sweep_bytes[instr->sweep] += state_bytes(instr);
    rows = min64(
        rows, min64(ONE_REDUCTION_BYTES / state_bytes(instr), REDUCTION_BYTES / sweep_bytes[instr->sweep]));
  }
  return max64(rows, 1);
}

// Whether the load reads what another one reads at the next position of the axis.
static bool has_neighbour(const Kernel *k, const Instr *load, int axis) {
  for (const Instr *other = k->instrs; other < k->instrs + k->instr_count; other++)
    if (other->kind == INSTR_LOAD && other->argument == load->argument &&
        abs64(other->index.offset - load->index.offset) == abs64(load->index.strides[axis]))
      return true;
  return false;
}

static bool is_shared_along(const Kernel *k, const Instr *instr, int axis) {
  if (!varies_with(instr, axis)) return true;
  if (!instr_has_argument(instr) || !instr->index.strides[axis]) return false;
  return abs64(instr->index.strides[axis]) == 1 ||
         (instr->kind == INSTR_LOAD && has_neighbour(k, instr, axis));
}

int axis_with_shared_work(const Kernel *k, int vector_axis, Axes candidates) {
  int best = NO_AXIS;
  int64_t best_shared = 0;
  for (int axis = 0; axis < k->axis_count; axis++) {
    if (!axes_have(candidates, axis)) continue;
    int64_t shared = 0, all = 0;
    for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
      if (!varies_with(instr, vector_axis)) continue;
      all += instr_cost(k, instr);
      if (is_shared_along(k, instr, axis)) shared += instr_cost(k, instr);
    }
    if (shared * 4 >= all && shared >= max64(best_shared, 1)) best = axis, best_shared = shared;
  }
  return best;
}

bool is_loaded_ahead(const Kernel *k, const Instr *instr, double heavy) {
  ValueId reads[MAX_INSTR_READS];
  return instr->kind == INSTR_LOAD && !is_row_value(k, instr) && access_bytes(k, instr) >= heavy &&
         instr_reads(instr, reads) == 0;
}

// What depends on positions alone is cheaper to compute again than to keep.
static bool *worth_holding(Context *cx, const Kernel *k, HoldPolicy policy) {
  bool *worth = NEW_ARRAY(cx, bool, k->instr_count);
  double heavy = heavy_bytes(k);
  for (int i = 0; i < k->instr_count; i++) {
    const Instr *instr = &k->instrs[i];
    if (is_row_value(k, instr) || instr->kind == INSTR_REDUCE) continue;
    worth[i] = instr->kind == INSTR_LOAD && access_bytes(k, instr) >= heavy;
    if (policy == HOLD_LOADS) continue;
    worth[i] |= instr->kind == INSTR_LOAD || instr->kind == INSTR_SCAN || is_heavy_function(k, instr);
    for (int j = 0; j < instr->operand_count; j++) worth[i] |= worth[instr->operands[j]];
  }
  return worth;
}

Holding plan_holding(Context *cx, const Kernel *k, const Frame *frame, HoldPolicy policy) {
  Holding holding = {.held = NEW_ARRAY(cx, bool, k->instr_count)};
  const bool *worth = worth_holding(cx, k, policy);
  bool *ready = NEW_ARRAY(cx, bool, k->instr_count), *needed = NEW_ARRAY(cx, bool, k->instr_count);
  int *counted_to = NEW_ARRAY(cx, int, k->instr_count);
  int64_t *bytes_after = NEW_ARRAY(cx, int64_t, k->sweep_count);
  double heavy = heavy_bytes(k);

  for (int sweep = 0; sweep < k->sweep_count; sweep++) {
    kernel_sweep_needs(k, sweep, ready, needed);
    for (int i = 0; i < k->instr_count; i++) {
      if (!needed[i] || ready[i]) continue;
      ValueId reads[MAX_INSTR_READS];
      for (int j = instr_reads(&k->instrs[i], reads) - 1; j >= 0; j--) {
        ValueId read = reads[j];
        holding.held[read] |= ready[read];
        for (; ready[read] && counted_to[read] < sweep; counted_to[read]++)
          bytes_after[counted_to[read]] += register_bytes(k, frame, &k->instrs[read]);
      }
    }
    for (int i = 0; i < k->instr_count; i++)
      if (!ready[i] && worth[i] && (needed[i] || is_loaded_ahead(k, &k->instrs[i], heavy)))
        ready[i] = true, counted_to[i] = sweep;
  }
  for (int sweep = 0; sweep < k->sweep_count; sweep++)
    holding.cell_bytes = max64(holding.cell_bytes, bytes_after[sweep]);
  return holding;
}
