// The order of a stage's instructions. Loads and scans are made for all of a thread's cells at once, and as
// early as they can be. The instructions between them go as late as they can, in one nest for each set of
// loops, so that what a loop does not change is computed outside it.
#include <stdlib.h>

#include "base/numbers.h"
#include "cuda/generate/access.h"
#include "cuda/generate/emitter.h"

// A level starts with its loads and scans, in nest 0. A nest comes after those with fewer loops.
enum { NESTS_PER_LEVEL = ALL_LOOPS + 2 };

typedef struct {
  int nest;
  ValueId id;
} Placed;

static bool is_bulk(const Instr *instr) { return instr->kind == INSTR_LOAD || instr->kind == INSTR_SCAN; }

static int *assign_levels(Emitter *e, const bool *needed) {
  const Kernel *k = e->k;
  int *level = NEW_ARRAY(e->cx, int, k->instr_count), last = 0;
  ValueId reads[MAX_INSTR_READS];
  for (ValueId id = 0; id < k->instr_count; id++) {
    if (!needed[id]) continue;
    for (int i = instr_reads(&k->instrs[id], reads) - 1; i >= 0; i--)
      if (needed[reads[i]]) level[id] = (int)max64(level[id], level[reads[i]] + is_bulk(&k->instrs[id]));
    last = (int)max64(last, level[id]);
  }
  for (ValueId id = 0; id < k->instr_count; id++)
    if (!is_bulk(&k->instrs[id])) level[id] = last;
  for (ValueId id = k->instr_count - 1; id >= 0; id--) {
    if (!needed[id]) continue;
    for (int i = instr_reads(&k->instrs[id], reads) - 1; i >= 0; i--)
      level[reads[i]] = (int)min64(level[reads[i]], level[id] - is_bulk(&k->instrs[id]));
  }
  return level;
}

static int compare_places(const void *left, const void *right) {
  const Placed *a = left, *b = right;
  return a->nest != b->nest ? a->nest - b->nest : a->id - b->id;
}

static bool has_variable(const Instr *instr) {
  return instr->kind != INSTR_STORE && instr->kind != INSTR_REDUCE;
}

void describe_values(Emitter *e) {
  const Kernel *k = e->k;
  for (ValueId id = 0; id < k->instr_count; id++) {
    const Instr *instr = &k->instrs[id];
    bool visits_row = instr->kind == INSTR_REDUCE || instr->kind == INSTR_SCAN;
    ValueState *value = &e->values[id];
    value->loops = loops_of_axes(e, instr->varies | (visits_row ? kernel_inner_axes(k) : 0));
    value->is_held = e->s->held && e->s->held[id];
    ValueId reads[MAX_INSTR_READS];
    for (int i = instr_reads(instr, reads) - 1; i >= 0; i--) {
      const Instr *read = &k->instrs[reads[i]];
      value->loops |= read->kind == INSTR_REDUCE ? state_loops(e, reads[i]) : e->values[reads[i]].loops;
      if (is_row_value(k, read) && e->values[reads[i]].loops &&
          (!is_row_value(k, instr) || instr->sweep != read->sweep))
        e->values[reads[i]].outlives_stage = true;
    }
  }
}

void declare_value(Emitter *e, ValueId id) {
  InstrKind kind = e->k->instrs[id].kind;
  if (kind == INSTR_LOAD)
    declare_load(e, id);
  else if (kind == INSTR_SCAN)
    declare_scan(e, id);
  else
    emit(e, "%s v%d%s;", scalar_type(e, id), id, array_extents(e, e->values[id].loops));
}

static void emit_instr(Emitter *e, ValueId id) {
  switch (e->k->instrs[id].kind) {
  case INSTR_LOAD: emit_load(e, id); break;
  case INSTR_SCAN: emit_scan(e, id); break;
  case INSTR_STORE: (e->k->instrs[id].sums_band ? emit_band_addition : emit_store)(e, id); break;
  case INSTR_REDUCE: emit_accumulate(e, id); break;
  default: {
    const char *type = e->values[id].is_array ? "" : TEXT("const %s ", scalar_type(e, id));
    emit(e, "%s%s = %s;", type, value_text(e, id), expression_text(e, id));
  }
  }
}

static void for_stores(Emitter *e, const Placed *nest, int count, void (*action)(Emitter *e, ValueId id)) {
  for (int i = 0; i < count; i++)
    if (e->k->instrs[nest[i].id].kind == INSTR_STORE && !e->k->instrs[nest[i].id].sums_band)
      action(e, nest[i].id);
}

// A row's last step is often there for a few threads only. Where runs lie within steps, the others skip it.
static bool skips_idle_steps(const Emitter *e, Loops loops) {
  const Schedule *s = e->s;
  return s->kind == SCHEDULE_ROWS && s->rounds == 1 && !e->k->is_split && e->frame->has_idle_steps &&
         e->frame->width > 1 && loops & LOOP_STEP;
}

// The first in which a whole warp may be idle. A branch in an earlier one would only hold back its loads.
static int first_step_to_skip(const Emitter *e) {
  const Schedule *s = e->s;
  int64_t cells = s->has_edge_step ? kernel_row_length(e->k) / e->frame->width - 1 : s->share;
  return (int)((cells + min64(s->thread_group, WARP) - 1) / ((int64_t)s->thread_group * s->cluster));
}

static void emit_nest(Emitter *e, const Placed *nest, int count) {
  for (int i = 0; i < count; i++) {
    ValueId id = nest[i].id;
    const ValueState *value = &e->values[id];
    if (value->is_array && !value->is_held && has_variable(&e->k->instrs[id])) declare_value(e, id);
  }
  Loops loops = is_bulk(&e->k->instrs[nest->id]) ? 0 : e->values[nest->id].loops;
  open_loops(e, loops & ~LOOP_ELEMENT);
  if (skips_idle_steps(e, loops)) emit(e, "if (u >= %d && !is_busy[u]) continue;", first_step_to_skip(e));
  for_stores(e, nest, count, begin_store);
  for (int i = 0; i < count; i++) begin_expression(e, nest[i].id);
  open_loops(e, loops & LOOP_ELEMENT);
  for (int i = 0; i < count; i++) emit_instr(e, nest[i].id);
  close_loops(e, loops & LOOP_ELEMENT);
  for_stores(e, nest, count, end_store);
  close_loops(e, loops & ~LOOP_ELEMENT);
}

// The taps of a stencil read what their neighbours have read for another repeat.
static ValueId find_twin(const Emitter *e, const bool *needed, ValueId id) {
  const Instr *instrs = e->k->instrs;
  int axis = e->frame->repeat_axis;
  if (axis == NO_AXIS || axes_have(e->frame->ragged, axis) || e->frame->peeled ||
      spacing_of(e->k, e->frame, &instrs[id]) != 1)
    return id;
  for (ValueId other = id - 1; other >= 0; other--)
    if (needed[other] && spacing_of(e->k, e->frame, &instrs[other]) == 1 &&
        (reads_one_ahead(e->k, &instrs[id], &instrs[other], axis) ||
         reads_one_ahead(e->k, &instrs[other], &instrs[id], axis)))
      return other;
  return id;
}

void emit_stage(Emitter *e, const bool *needed) {
  const Kernel *k = e->k;
  int *nests = assign_levels(e, needed), count = 0;
  Placed *order = NEW_ARRAY(e->cx, Placed, k->instr_count);
  for (ValueId id = 0; id < k->instr_count; id++) {
    if (!needed[id]) continue;
    ValueState *value = &e->values[id];
    nests[id] = nests[id] * NESTS_PER_LEVEL + (is_bulk(&k->instrs[id]) ? 0 : 1 + (int)value->loops);
    value->twin = find_twin(e, needed, id);
    value->is_array = is_bulk(&k->instrs[id]) || value->outlives_stage || value->is_held;
    ValueId reads[MAX_INSTR_READS];
    for (int i = instr_reads(&k->instrs[id], reads) - 1; i >= 0; i--)
      if (needed[reads[i]] && nests[reads[i]] != nests[id] && e->values[reads[i]].loops)
        e->values[reads[i]].is_array = true;
    order[count++] = (Placed){nests[id], id};
  }
  qsort(order, count, sizeof *order, compare_places);
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && order[end].nest == order[first].nest) end++;
    emit_nest(e, order + first, end - first);
  }
}
