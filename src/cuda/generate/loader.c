// A kernel as the loader of a scatter: a type whose function computes a few runs of updates into registers.
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/generate/access.h"
#include "cuda/generate/emitter.h"
#include "cuda/generate/rebase.h"

static Frame frame_of(const Kernel *k, const int64_t *places, int steps, int64_t width) {
  Frame frame = {NO_AXIS,
                 NO_AXIS,
                 .width = 1,
                 .repeats = 1,
                 .steps = steps,
                 .stepped = axes_below(k->axis_count),
                 .has_idle_steps = true};
  for (int axis = 0; axis < k->axis_count; axis++)
    if (places[axis] == 1) frame.vector_axis = axis, frame.width = (int)gcd64(width, k->extents[axis]);
  return frame;
}

static void emit_positions(Emitter *e, const int64_t *places) {
  const Kernel *k = e->k;
  for (int axis = 0; axis < k->axis_count; axis++) {
    bool wraps = places[axis] * k->extents[axis] < kernel_rows(k);
    emit(e, "Index p%d%s;", axis, array_extents(e, LOOP_STEP));
    emit(e, "%s%s = (Count)starts[%s] / %" PRId64 "u%s;", loop_heads(e, LOOP_STEP),
         position_text(e, axis, AT_CELL), loop_variable(e, LOOP_STEP), places[axis],
         wraps ? TEXT(" %% %" PRId64 "u", k->extents[axis]) : "");
  }
}

GpuLoader generate_loader(Context *cx, const Kernel *given, int steps, int64_t width) {
  Kernel *k = COPY_ARRAY(cx, given, 1);
  Instr *instrs = COPY_ARRAY(cx, given->instrs, given->instr_count);
  k->instrs = instrs;
  const int64_t *skipped_bytes = rebase_arguments(cx, k, instrs), *places = loader_places(given);
  bool *needed = NEW_ARRAY(cx, bool, k->instr_count), is_long = needs_long_indices(k);
  for (ValueId id = 0; id < k->instr_count; id++) {
    needed[id] = true;
    if (is_loader_result(k, &instrs[id])) instrs[id].index.strides = NEW_ARRAY(cx, int64_t, k->axis_count);
  }
  Schedule s = {SCHEDULE_EPILOGUE, frame_of(k, places, steps, width), .rounds = 1};
  Emitter e = {.cx = cx,
               .k = k,
               .s = &s,
               .frame = &s.frame,
               .values = NEW_ARRAY(cx, ValueState, k->instr_count),
               .definitions = {.cx = cx},
               .body = {.cx = cx},
               .depth = 1};
  emit(&e, "typedef %s Index;", is_long ? "i64" : "i32");
  emit(&e, "typedef %s Count;", is_long ? "u64" : "u32");
  emit(&e, "static constexpr int STEPS = %d, WIDTH = %d;", steps, s.frame.width);
  for (int i = 0; i < k->argument_count; i++)
    if (core_of_sums(k->arguments[i].buffer) < 0) emit(&e, "char *a%d;", i);
  emit(&e, "unsigned *faults;");
  describe_values(&e);
  emit(&e, "template <class Runs>");
  open_block(
      &e, "INLINE void load(const Index (&starts)[STEPS], const bool (&is_busy)[STEPS], Runs &runs) const ");
  emit_positions(&e, places);
  emit_stage(&e, needed);
  close_block(&e);
  const char *source =
      format_string(cx, "%sstruct Loader {\n%s};\n", text_string(&e.definitions), text_string(&e.body));
  return (GpuLoader){source, skipped_bytes, s.frame.width};
}
