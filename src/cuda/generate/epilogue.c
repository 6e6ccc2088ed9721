// A kernel as the epilogue of a contraction: a type whose functions compute a few positions from sums in
// registers.
#include "base/numbers.h"
#include "cuda/generate/access.h"
#include "cuda/generate/costs.h"
#include "cuda/generate/emitter.h"
#include "cuda/generate/rebase.h"

static Frame frame_of(const Kernel *k, const EpilogueFrame *given) {
  const int64_t *places = epilogue_sums(k)->index.strides;
  Frame frame = {NO_AXIS, NO_AXIS, .width = 1, .repeats = 1, .steps = 1};
  for (int axis = 0; axis < k->axis_count; axis++) {
    if (places[axis] && (places[axis] < given->columns) == given->steps_are_columns)
      frame.stepped |= axis_bit(axis);
    if (places[axis] != 1 || given->columns == 1 || given->width == 1) continue;
    frame.vector_axis = axis;
    frame.width =
        k->extents[axis] == given->columns ? given->width : (int)gcd64(given->width, k->extents[axis]);
    if (k->extents[axis] % frame.width) frame.ragged = axis_bit(axis);
  }
  if (frame.stepped) frame.steps = given->steps;
  frame.has_idle_steps = frame.steps > 1;
  return frame;
}

static const char *place_parameters(Emitter *e, const EpilogueFrame *given) {
  return TEXT("const Index (&stepped)[%d], const bool (&is_busy)[%d], Index shared", given->steps,
              given->steps);
}

static void open_function(Emitter *e, const EpilogueFrame *given, const char *start, const char *end) {
  open_block(e, "INLINE void %s%s, %s) const ", start, place_parameters(e, given), end);
}

static const char *sums_parameter(Emitter *e, const EpilogueFrame *given) {
  return TEXT("const f32 (&sums)[%d][%d][%d]", given->cores, given->steps, given->width);
}

static bool has_known_place(const Emitter *e, const Instr *load) {
  return load->kind == INSTR_LOAD && core_of_sums(e->k->arguments[load->argument].buffer) < 0 &&
         !instr_reads(load, (ValueId[MAX_INSTR_READS]){0});
}

static bool is_as_large_as_sums(const Emitter *e, const Instr *load) {
  return load->varies == epilogue_sums(e->k)->varies;
}

// The loads that fit become members, which `preload` fills. Large arrays come first, as they wait longest.
static void emit_preloads(Emitter *e, const EpilogueFrame *given, bool *needed) {
  bool *early = NEW_ARRAY(e->cx, bool, e->k->instr_count);
  int64_t room = e->frame->width == given->width ? given->preloaded_bytes : 0, taken = 0;
  for (int is_large = true; is_large >= false; is_large--)
    for (ValueId id = 0; id < e->k->instr_count; id++) {
      const Instr *load = &e->k->instrs[id];
      if (!has_known_place(e, load) || is_as_large_as_sums(e, load) != is_large) continue;
      int64_t bytes =
          register_bytes(e->k, e->frame, load) * (e->values[id].loops & LOOP_STEP ? given->steps : 1);
      if (taken + bytes > room) continue;
      taken += bytes;
      early[id] = e->values[id].is_held = true;
      needed[id] = false;
      declare_value(e, id);
    }
  emit(e, "static constexpr int PRELOADED_BYTES = %d;", (int)taken);
  open_block(e, "INLINE void preload(%s) ", place_parameters(e, given));
  emit_epilogue_positions(e, given);
  emit_stage(e, early);
  close_block(e);
}

static void emit_prefetches(Emitter *e, const EpilogueFrame *given) {
  open_block(e, "INLINE void prefetch(%s) const ", place_parameters(e, given));
  emit_epilogue_positions(e, given);
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    const Instr *load = &e->k->instrs[id];
    if (has_known_place(e, load) && is_as_large_as_sums(e, load) && !load->guard_count) emit_prefetch(e, id);
  }
  close_block(e);
}

static void emit_pointwise(Emitter *e, const EpilogueFrame *given) {
  bool *needed = NEW_ARRAY(e->cx, bool, e->k->instr_count);
  for (ValueId id = 0; id < e->k->instr_count; id++) needed[id] = true;
  emit_preloads(e, given, needed);
  emit_prefetches(e, given);
  emit(e, "static constexpr int WIDTH = %d;", e->frame->width);
  open_function(e, given, "finish(", sums_parameter(e, given));
  emit_epilogue_positions(e, given);
  emit_stage(e, needed);
  close_block(e);
}

static void for_reductions(Emitter *e, void (*action)(Emitter *e, ValueId id)) {
  for (ValueId id = 0; id < e->k->instr_count; id++)
    if (e->k->instrs[id].kind == INSTR_REDUCE) action(e, id);
}

static void emit_tile_end(Emitter *e, ValueId id) {
  emit(e, "%sstate.sum%d%s.flush();", loop_heads(e, state_loops(e, id)), id,
       subscripts(e, state_loops(e, id)));
}

// The four lanes of a quad share a row.
static void emit_quad_merge(Emitter *e, ValueId id) {
  const char *reducer = reducer_text(e, &e->k->instrs[id]);
  Loops loops = state_loops(e, id);
  emit(e, "%s::State v%d%s;", reducer, id, array_extents(e, loops));
  emit(e, "%s%s = ThreadGroup<4, 1>::reduce<%s>(state.sum%d%s.flushed);", loop_heads(e, loops),
       value_text(e, id), reducer, id, subscripts(e, loops));
}

static void emit_reduction(Emitter *e, const EpilogueFrame *given) {
  const Kernel *k = e->k;
  bool *in_sweep = NEW_ARRAY(e->cx, bool, k->instr_count), *in_rows = NEW_ARRAY(e->cx, bool, k->instr_count);
  for (ValueId id = 0; id < k->instr_count; id++) {
    in_rows[id] = is_row_value(k, &k->instrs[id]);
    in_sweep[id] = k->instrs[id].sweep == 0 && !(in_rows[id] && k->instrs[id].kind == INSTR_STORE);
  }
  open_block(e, "struct State ");
  for_reductions(e, declare_accumulator);
  e->depth--;
  emit(e, "};");
  open_function(e, given, "add(State &state, int place, bool is_live, ", sums_parameter(e, given));
  emit(e, "const int part = 0;");
  emit(e, "const bool has_row = is_live;");
  emit_epilogue_positions(e, given);
  emit_stage(e, in_sweep);
  close_block(e);
  open_block(e, "INLINE void flush(State &state) const ");
  for_reductions(e, emit_tile_end);
  close_block(e);
  open_function(e, given, "finish(const State &state, ", "int part");
  emit(e, "const bool has_row = is_busy[0];");
  emit(e, "const unsigned member = ThreadGroup<4, 1>::member();");
  emit_epilogue_positions(e, given);
  for_reductions(e, emit_quad_merge);
  emit_stage(e, in_rows);
  close_block(e);
}

GpuEpilogue generate_epilogue(Context *cx, const Kernel *given, EpilogueFrame frame) {
  Kernel *k = COPY_ARRAY(cx, given, 1);
  Instr *instrs = COPY_ARRAY(cx, given->instrs, given->instr_count);
  k->instrs = instrs;
  const int64_t *skipped_bytes = rebase_arguments(cx, k, instrs);
  Schedule s = {SCHEDULE_EPILOGUE, frame_of(k, &frame), .rounds = 1};
  Emitter e = {cx,         k,          &s,        &s.frame, NEW_ARRAY(cx, ValueState, k->instr_count),
               {.cx = cx}, {.cx = cx}, .depth = 1};
  for (int i = 0; i < k->argument_count; i++)
    if (core_of_sums(k->arguments[i].buffer) < 0) emit(&e, "char *a%d;", i);
  emit(&e, "unsigned *faults;");
  describe_values(&e);
  (k->sweep_count ? emit_reduction : emit_pointwise)(&e, &frame);
  bool is_long = needs_long_indices(k);
  const char *source = format_string(
      cx, "%sstruct Epilogue {\n  typedef %s Index;\n  typedef %s Count;\n%s};\n",
      text_string(&e.definitions), is_long ? "i64" : "i32", is_long ? "u64" : "u32", text_string(&e.body));
  return (GpuEpilogue){source, skipped_bytes};
}
