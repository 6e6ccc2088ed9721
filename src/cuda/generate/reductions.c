// Reductions and scans: each thread's accumulators, and the merging across a thread group.
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/generate/costs.h"
#include "cuda/generate/emitter.h"
#include "graph/scalar.h"

enum {
  SCRATCH_BYTES = 16 << 10, // of shared memory, past which scratch is used again
  SHORT_SUM = 64,           // runs that may be added one after another
};

static bool is_reduction(const Emitter *e, const bool *needed, ValueId id) {
  return needed[id] && e->k->instrs[id].kind == INSTR_REDUCE;
}

static const char *state_type(Emitter *e, const Instr *instr) {
  const ReducerInfo *info = &reducer_info[instr->reducer];
  return info->field_count == 1 ? rule_suffix(instr->type)
                                : TEXT("%s_%s", info->name, rule_suffix(instr->type));
}

static const char *merge_function(Emitter *e, const Instr *instr) {
  const ReducerInfo *info = &reducer_info[instr->reducer];
  if (info->field_count > 1) return TEXT("%s_merge", state_type(e, instr));
  if (instr->type == DT_FLOAT32 && instr->reducer == REDUCER_MAX) return "max_or_nan";
  if (instr->type == DT_FLOAT32 && instr->reducer == REDUCER_MIN) return "min_or_nan";
  return TEXT("%s_%s", prim_info[info->combine].rule, rule_suffix(instr->type));
}

const char *reducer_text(Emitter *e, const Instr *instr) {
  const ReducerInfo *info = &reducer_info[instr->reducer];
  const char *name = TEXT("Reducer_%s_%s", info->name, rule_suffix(instr->type)),
             *state = state_type(e, instr);
  const char *start = info->field_count > 1
                          ? TEXT("%s_start()", state)
                          : constant_text(e, instr->type, reducer_identity(instr->reducer, instr->type));
  bool commutes = instr->reducer == REDUCER_SUM || (info->field_count == 1 && !dtype_is_inexact(instr->type));
  define_once(e, TEXT("REDUCER(%s, %s, %s, %s, %s);", name, state, start, merge_function(e, instr),
                      commutes ? "true" : "false"));
  return name;
}

// The loop whose turns make a run of neighbouring items of one row.
static Loops run_loop(const Emitter *e) {
  return e->s->kind == SCHEDULE_ROWS && e->frame->width > 1 ? LOOP_ELEMENT : LOOP_STEP;
}

Loops state_loops(const Emitter *e, ValueId id) {
  if (e->s->kind == SCHEDULE_EPILOGUE) return e->values[id].loops & LOOP_STEP;
  return e->values[id].loops & (e->s->kind == SCHEDULE_COLUMNS ? LOOP_ELEMENT : LOOP_REPEAT);
}

static const char *accumulator_text(Emitter *e, ValueId id) {
  return TEXT("sum%d%s", id, subscripts(e, state_loops(e, id)));
}

static const char *run_kind(const Instr *instr) {
  if (instr->merges) return "StateRun";
  bool is_arg = instr->reducer == REDUCER_ARGMIN || instr->reducer == REDUCER_ARGMAX;
  if (is_arg && instr->type == DT_FLOAT32) return "ArgRun";
  return instr->reducer == REDUCER_MOMENTS   ? "MomentsRun"
         : instr->reducer == REDUCER_EXP_SUM ? "ExpSumRun"
                                             : "StateRun";
}

void declare_accumulator(Emitter *e, ValueId id) {
  const Instr *instr = &e->k->instrs[id];
  int run = e->s->kind == SCHEDULE_EPILOGUE ? EPILOGUE_RUN
            : run_loop(e) == LOOP_STEP      ? e->frame->steps
                                            : e->frame->width;
  emit(e, "Accumulator<%s<%s>, %d> sum%d%s;", run_kind(instr), reducer_text(e, instr), run, id,
       array_extents(e, state_loops(e, id)));
}

void emit_accumulate(Emitter *e, ValueId id) {
  const Instr *instr = &e->k->instrs[id];
  const char *item = value_text(e, instr->operands[0]);
  for (int i = 1; i < instr->operand_count; i++)
    item = TEXT("%s, %s", item, value_text(e, instr->operands[i]));
  if (instr->operand_count > 1) item = TEXT("{%s}", item);
  if (e->s->kind == SCHEDULE_EPILOGUE)
    emit(e, "state.%s.add(place, %s, is_live);", accumulator_text(e, id), item);
  else
    emit(e, "%s.add(%s, %s, %s);", accumulator_text(e, id), loop_variable(e, run_loop(e)), item,
         exists_text(e, kernel_inner_axes(e->k), AT_ELEMENT));
}

// The rounds between two flushes, near the square root of all; 0 if the reduction needs none.
static int64_t flush_period(const Emitter *e, const Instr *instr) {
  bool adds =
      instr->reducer == REDUCER_SUM || instr->reducer == REDUCER_MOMENTS || instr->reducer == REDUCER_EXP_SUM;
  if (!adds || !dtype_is_inexact(instr->type) || e->s->rounds <= SHORT_SUM) return 0;
  return (int64_t)1 << (64 - __builtin_clzll(e->s->rounds)) / 2;
}

void emit_flushes(Emitter *e, const bool *needed) {
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    int64_t period = is_reduction(e, needed, id) ? flush_period(e, &e->k->instrs[id]) : 0;
    if (period)
      emit(e, "if ((%" PRId64 " - round) %% %" PRId64 " == 0) %s%s.flush();", e->s->rounds - 1, period,
           loop_heads(e, state_loops(e, id)), accumulator_text(e, id));
  }
}

// Scratch areas

// The places in scratch: one for each part of a thread group that lies in one warp. 0 if no thread group
// spans warps.
static int scratch_places(const Emitter *e) {
  const Schedule *s = e->s;
  int stride = s->kind == SCHEDULE_COLUMNS ? s->threads / s->thread_group : 1;
  int warp_part = (int)clamp64(WARP / stride, 1, s->thread_group);
  return warp_part == s->thread_group ? 0 : s->threads / warp_part;
}

static int64_t count_states(const Emitter *e, Loops loops) {
  return loops & LOOP_ELEMENT ? e->frame->width : loops & LOOP_REPEAT ? e->frame->repeats : 1;
}

static bool has_room_for(const Emitter *e, int64_t bytes) {
  return !e->scratch_used || e->scratch_used + bytes <= SCRATCH_BYTES;
}

// Gives the offset of shared memory that no thread is still reading.
static int64_t take_scratch(Emitter *e, int64_t bytes) {
  if (!has_room_for(e, bytes)) {
    emit(e, "__syncthreads();");
    e->scratch_used = 0;
  }
  int64_t offset = e->scratch_used;
  e->scratch_used += round_up(bytes, VECTOR_BYTES);
  e->scratch_bytes = max64(e->scratch_bytes, e->scratch_used);
  return offset;
}

// Merging across a thread group

static const char *thread_state(Emitter *e, ValueId id) {
  return TEXT("%s.%s", accumulator_text(e, id), flush_period(e, &e->k->instrs[id]) ? "flushed" : "recent");
}

static void emit_group_call(Emitter *e, ValueId id, const char *function, const char *arguments) {
  emit(e, "%s%s = %s<%s>(%s);", loop_heads(e, state_loops(e, id)), value_text(e, id), function,
       reducer_text(e, &e->k->instrs[id]), arguments);
}

// Posts the states of the reductions from `first` on that fit, collects them, and gives the next one. After
// the last, one warp is enough to finish the row.
static ValueId exchange_in_block(Emitter *e, const bool *needed, ValueId first) {
  const char **shared_scratch = NEW_ARRAY(e->cx, const char *, e->k->instr_count);
  ValueId end = first;
  for (; end < e->k->instr_count; end++) {
    if (!is_reduction(e, needed, end)) continue;
    Loops loops = state_loops(e, end);
    int64_t scratch = scratch_places(e) * state_bytes(&e->k->instrs[end]),
            bytes = scratch * count_states(e, loops);
    if (end > first && !has_room_for(e, bytes)) break;
    shared_scratch[end] = TEXT("shared_scratch + %" PRId64, take_scratch(e, bytes));
    if (loops)
      shared_scratch[end] = TEXT("%s + %s * %" PRId64, shared_scratch[end], loop_variable(e, loops), scratch);
    emit_group_call(e, end, "RowGroup::of_warp_part", thread_state(e, end));
  }
  // One branch after all the shuffles lets those of different reductions overlap.
  open_block(e, "if (RowGroup::in_warp_part() == 0) ");
  for (ValueId id = first; id < end; id++)
    if (shared_scratch[id])
      emit(e, "%sRowGroup::post(%s, %s);", loop_heads(e, state_loops(e, id)), value_text(e, id),
           shared_scratch[id]);
  close_block(e);
  emit(e, "__syncthreads();");
  e->barriers++;
  bool is_last = end == e->k->instr_count && e->k->instrs[first].sweep == e->k->sweep_count - 1;
  if (is_last && e->s->cluster == 1 && !e->k->bands) emit(e, "if (member >= RowGroup::WARP_PART) return;");
  for (ValueId id = first; id < end; id++)
    if (shared_scratch[id]) emit_group_call(e, id, "RowGroup::collect", shared_scratch[id]);
  return end;
}

static void exchange_in_cluster(Emitter *e, const bool *needed) {
  if (!e->has_met_cluster) emit(e, "cluster_wait();");
  e->has_met_cluster = true;
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    if (!is_reduction(e, needed, id)) continue;
    Loops loops = state_loops(e, id);
    emit(e, "__shared__ %s scratch%d%s[%d];", state_type(e, &e->k->instrs[id]), id, array_extents(e, loops),
         e->s->cluster);
    emit(e, "%spost_to_cluster(%s, scratch%d%s);", loop_heads(e, loops), value_text(e, id), id,
         subscripts(e, loops));
  }
  emit(e, "cluster_arrive();");
  emit(e, "cluster_wait();");
  for (ValueId id = 0; id < e->k->instr_count; id++)
    if (is_reduction(e, needed, id))
      emit_group_call(e, id, "collect_from_cluster",
                      TEXT("scratch%d%s", id, subscripts(e, state_loops(e, id))));
}

void emit_group_reductions(Emitter *e, const bool *needed) {
  bool has_any = false;
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    if (!is_reduction(e, needed, id)) continue;
    has_any = true;
    emit(e, "%s v%d%s;", state_type(e, &e->k->instrs[id]), id, array_extents(e, state_loops(e, id)));
    if (!scratch_places(e)) emit_group_call(e, id, "RowGroup::reduce", thread_state(e, id));
  }
  for (ValueId id = 0; scratch_places(e) && id < e->k->instr_count;)
    id = is_reduction(e, needed, id) ? exchange_in_block(e, needed, id) : id + 1;
  if (has_any && e->s->cluster > 1) exchange_in_cluster(e, needed);
}

// Scans. Along rows each step is a run of its elements; down columns each element has one run of its steps.

void declare_carry(Emitter *e, ValueId id) {
  Loops loops = state_loops(e, id);
  emit(e, "%s carry%d%s;", scalar_type(e, id), id, array_extents(e, loops));
  emit(e, "%scarry%d%s = %s::start();", loop_heads(e, loops), id, subscripts(e, loops),
       reducer_text(e, &e->k->instrs[id]));
}

void declare_scan(Emitter *e, ValueId id) {
  bool is_rows = e->s->kind == SCHEDULE_ROWS;
  emit(e, "%s v%d%s[%d][%d];", scalar_type(e, id), id, array_extents(e, state_loops(e, id)),
       is_rows ? e->frame->steps : 1, is_rows ? e->frame->width : e->frame->steps);
}

const char *scanned_text(Emitter *e, ValueId id) {
  bool is_rows = e->s->kind == SCHEDULE_ROWS;
  const char *step = loop_variable(e, LOOP_STEP);
  return TEXT("v%d%s[%s][%s]", id, subscripts(e, state_loops(e, id)), is_rows ? step : "0",
              is_rows ? loop_variable(e, LOOP_ELEMENT) : step);
}

void emit_scan(Emitter *e, ValueId id) {
  const Instr *instr = &e->k->instrs[id];
  const char *reducer = reducer_text(e, instr), *row = subscripts(e, state_loops(e, id));
  emit(e, "%s%s = %s ? %s : %s::start();", loop_heads(e, e->values[id].loops), scanned_text(e, id),
       exists_text(e, kernel_inner_axes(e->k), AT_ELEMENT), value_text(e, instr->operands[0]), reducer);
  int runs = e->s->kind == SCHEDULE_ROWS ? e->frame->steps : 1, places = scratch_places(e);
  const char *shared_scratch =
      places ? TEXT("shared_scratch + %" PRId64, take_scratch(e, runs * places * state_bytes(instr)))
             : "nullptr";
  emit(e, "%sRowGroup::scan<%s, %d>(v%d%s, carry%d%s, %s);", loop_heads(e, state_loops(e, id)), reducer,
       places, id, row, id, row, shared_scratch);
}
