// The loop over a band of rows, and the sums of its columns. Band b has the rows b, b + bands and so on.
#include <inttypes.h>

#include "cuda/generate/access.h"
#include "cuda/generate/costs.h"
#include "cuda/generate/emitter.h"

const char *band_sum_text(Emitter *e, ValueId id) {
  return TEXT("total%d%s", id, subscripts(e, e->values[id].loops));
}

// Elements past the end of the row are summed too, but never stored.
void emit_band_addition(Emitter *e, ValueId id) {
  const char *total = band_sum_text(e, id);
  emit(e, "%s = add_f32(%s, %s);", total, total, value_text(e, e->k->instrs[id].operands[0]));
}

// Whether it reads much, at positions that are known before the row starts.
static bool streams(const Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  return load->varies == axes_below(e->k->axis_count) && is_loaded_ahead(e->k, load, heavy_bytes(e->k));
}

static bool is_shared_by_rows(const Kernel *k, const Instr *load) {
  ValueId reads[MAX_INSTR_READS];
  return load->kind == INSTR_LOAD && load->varies == kernel_inner_axes(k) && !instr_reads(load, reads);
}

static void load_before_loop(Emitter *e, bool *ready) {
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    ready[id] = is_shared_by_rows(e->k, &e->k->instrs[id]) || (e->s->loads_next_row && streams(e, id));
    if (!ready[id]) continue;
    e->values[id].is_held = true;
    declare_value(e, id);
  }
  open_block(e, "%s", "");
  emit_round_positions(e);
  emit_stage(e, ready);
  close_block(e);
}

// The last row fetches itself again, which needs no branch.
static void fetch_next_row(Emitter *e) {
  const Kernel *k = e->k;
  for (ValueId id = 0; id < k->instr_count; id++)
    if (e->s->loads_next_row && streams(e, id)) emit(e, "decltype(v%d) next%d;", id, id);
  emit(e, "const Index next_row = p0 + (p0 < %" PRId64 " ? %" PRId64 " : 0);", k->extents[0] - k->bands,
       k->bands);
  open_block(e, "%s", "");
  emit(e, "const Index p0 = next_row;");
  emit_round_positions(e);
  for (ValueId id = 0; id < k->instr_count; id++) {
    if (!streams(e, id)) continue;
    if (e->s->loads_next_row) {
      emit(e, "auto &v%d = next%d;", id, id);
      emit_load(e, id);
    } else if (!k->instrs[id].guard_count && is_packed(k, e->frame, &k->instrs[id])) {
      emit_prefetch(e, id);
    }
  }
  close_block(e);
}

void open_band(Emitter *e, bool *ready) {
  const Kernel *k = e->k;
  for (ValueId id = 0; id < k->instr_count; id++)
    if (k->instrs[id].sums_band) emit(e, "f32 total%d%s = {};", id, array_extents(e, e->values[id].loops));
  load_before_loop(e, ready);
  emit(e, "_Pragma(\"unroll 1\")");
  open_block(e, "for (; p0 < %" PRId64 "; p0 += %" PRId64 ") ", k->extents[0], k->bands);
  fetch_next_row(e);
}

static void move_to_next_row(Emitter *e) {
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    if (!streams(e, id)) continue;
    Loops loops =
        e->values[id].loops & (is_packed(e->k, e->frame, &e->k->instrs[id]) ? LOOP_STEP : ALL_LOOPS);
    emit(e, "%sv%d%s = next%d%s;", loop_heads(e, loops), id, subscripts(e, loops), id, subscripts(e, loops));
  }
}

// A barrier in another sweep already keeps scratch's next posts from the threads that still read it.
static bool needs_closing_barrier(const Emitter *e) { return e->scratch_bytes && e->barriers < 2; }

void close_band(Emitter *e) {
  if (e->s->loads_next_row) move_to_next_row(e);
  if (needs_closing_barrier(e)) emit(e, "__syncthreads();");
  close_block(e);
  emit(e, "p0 = row;");
  emit_round_positions(e);
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    if (!e->k->instrs[id].sums_band) continue;
    Loops loops = e->values[id].loops;
    open_block(e, "%s", loop_heads(e, loops & ~LOOP_ELEMENT));
    begin_store(e, id);
    open_loops(e, loops & LOOP_ELEMENT);
    emit_store(e, id);
    close_loops(e, loops & LOOP_ELEMENT);
    end_store(e, id);
    close_block(e);
  }
}
