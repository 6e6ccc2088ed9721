// From a kernel's instructions to the stages of a tile program.
#include <assert.h>
#include <math.h>

#include "base/numbers.h"
#include "cpu/tile/emit.h"

// Enough for threads that are held up to be helped by the others.
#define TASKS_PER_THREAD 16

typedef struct {
  Emitter e;
  bool *is_absorbed; // an op that a sum or a check does itself, or a load that is used as it is stored
  const Reduction **reductions; // by instruction
  ValueId *rounded;             // likewise: its latest NARROW to bfloat16, or 0
} Lowering;

static bool is_across(const Emitter *e) { return e->tiling->lane_axis >= e->kernel->outer_count; }
static Form outer_form(const Emitter *e) { return form_of(e->tiling, kernel_outer_axes(e->kernel)); }

static bool only_moves(const Kernel *k, const Instr *store) {
  if (store->kind != INSTR_STORE || k->sweep_count) return false;
  const Instr *load = &k->instrs[store->operands[0]];
  return load->kind == INSTR_LOAD && load->stored == store->stored && load->stored != DT_BOOL &&
         load->varies == store->varies;
}

static bool is_map_with(const Kernel *k, ValueId value, Prim prim, ValueId operand, int64_t number) {
  const Instr *map = &k->instrs[value], *constant = &k->instrs[map->operands[1]];
  return map->kind == INSTR_MAP && map->prim == prim && map->operands[0] == operand &&
         constant->kind == INSTR_CONSTANT && constant->constant.u64 == (uint64_t)number;
}

// A CHECK does `i < 0 ? i + extent : i` itself.
static void absorb_wrapping(Lowering *l, const Instr *check, const int *uses) {
  const Kernel *k = l->e.kernel;
  const Instr *select = &k->instrs[check->operands[0]];
  const ValueId *in = select->operands, parts[] = {check->operands[0], in[0], in[1]};
  if (select->kind != INSTR_MAP || select->prim != PRIM_SELECT || uses[parts[0]] > 1 ||
      !dtype_is_signed(select->type) || !is_map_with(k, in[0], PRIM_LESS, in[2], 0) ||
      !is_map_with(k, in[1], PRIM_ADD, in[2], check->extent))
    return;
  for (size_t i = 0; i < COUNT_OF(parts); i++) l->is_absorbed[parts[i]] = uses[parts[i]] == 1;
}

static void find_absorbed(Lowering *l) {
  const Kernel *k = l->e.kernel;
  int *uses = NEW_ARRAY(l->e.scratch, int, k->instr_count);
  ValueId reads[MAX_INSTR_READS];
  for (int i = 0; i < k->instr_count; i++)
    for (int n = instr_reads(&k->instrs[i], reads); n--;) uses[reads[n]]++;
  for (const Instr *store = k->instrs; store < k->instrs + k->instr_count; store++)
    if (only_moves(k, store) && uses[store->operands[0]] == 1) l->is_absorbed[store->operands[0]] = true;
  for (const Instr *check = k->instrs; check < k->instrs + k->instr_count; check++)
    if (check->kind == INSTR_CHECK) absorb_wrapping(l, check, uses);
  for (const Instr *sum = k->instrs; sum < k->instrs + k->instr_count; sum++) {
    if (!sum_does_last_op(k, sum) || uses[sum->operands[0]] > 1) continue;
    const Instr *term = &k->instrs[sum->operands[0]];
    l->is_absorbed[sum->operands[0]] = true;
    const Instr *base = &k->instrs[term->operands[0]];
    bool is_difference = base->kind == INSTR_MAP && base->prim == PRIM_SUBTRACT;
    if (term->prim == PRIM_SQUARE && is_difference && uses[term->operands[0]] == 1)
      l->is_absorbed[term->operands[0]] = true;
    for (int i = 0; i < 2 && term->prim == PRIM_MULTIPLY; i++) {
      ValueId factor = term->operands[i];
      const Instr *load = &k->instrs[factor];
      bool is_largest = form_of(l->e.tiling, load->varies) == form_of(l->e.tiling, term->varies);
      if (load->kind != INSTR_LOAD || !dtype_is_half(load->stored) || uses[factor] > 1 || !is_largest)
        continue;
      l->is_absorbed[factor] = true;
      break;
    }
  }
}

static int state_count(const Emitter *e) {
  int rows = outer_form(e) & FORM_COLUMN ? e->tiling->height : 1;
  return is_across(e) ? rows : rows * (int)round_up(e->tiling->width, BLOCK);
}

// The states of a REDUCE or a SCAN, which start just before the current sweep.
static SlotId emit_states(Lowering *l, ValueId value) {
  Emitter *e = &l->e;
  const Instr *instr = &e->kernel->instrs[value];
  Reduction found = reduction_for(instr->reducer, instr->type, instr->merges, is_across(e));
  const Reduction *reduction = l->reductions[value] = COPY_ARRAY(e->cx, &found, 1);
  e->stage--;
  SlotId states = new_slot(e, outer_form(e), found.state_bytes);
  int64_t bytes = (int64_t)state_count(e) * found.state_bytes;
  slot_at(e, states)->place =
      (Register){.bytes = bytes,
                 .step = is_across(e) ? 0 : found.state_bytes,
                 .pitch = outer_form(e) & FORM_COLUMN ? bytes / e->tiling->height : 0};
  append_op(e, (Op){.kind = OP_START,
                    .out = states,
                    .in = NO_OPERANDS,
                    .reduction = reduction,
                    .state_count = state_count(e)});
  e->stage++;
  return states;
}

static SlotId whole_operand(Emitter *e, ValueId value) {
  return as_operand(e, value_slot(e, value), whole_form(e));
}

// `term` is the last op of the operand, if the reduction does that too.
static LinkKind reduction_link(const Lowering *l, const Instr *reduce, const Instr *term) {
  const Emitter *e = &l->e;
  if (!is_across(e) || e->tiling->width < MIN_CHAIN_REDUCTION || reduce->type != DT_FLOAT32 || reduce->merges)
    return LINK_NONE;
  if (!term)
    return reduce->reducer == REDUCER_SUM   ? LINK_SUM
           : reduce->reducer == REDUCER_MAX ? LINK_ROW_MAXIMUM
                                            : LINK_NONE;
  ValueId a = term->operands[0], b = term->operands[term->operand_count - 1];
  if (l->is_absorbed[a] || l->is_absorbed[b] || (term->prim != PRIM_MULTIPLY && term->prim != PRIM_SQUARE))
    return LINK_NONE;
  return a == b ? LINK_SUM_SQUARES : LINK_SUM_PRODUCTS;
}

static SlotId emit_reduce(Lowering *l, ValueId value) {
  Emitter *e = &l->e;
  const Instr *instrs = e->kernel->instrs, *reduce = &instrs[value];
  Op op = {.kind = OP_LOOP, .form = whole_form(e), .out = emit_states(l, value), .in = NO_OPERANDS};
  const Instr *term = l->is_absorbed[reduce->operands[0]] ? &instrs[reduce->operands[0]] : NULL;
  if (term && term->prim == PRIM_SQUARE && l->is_absorbed[term->operands[0]]) {
    for (int i = 0; i < 2; i++) op.in[i] = whole_operand(e, instrs[term->operands[0]].operands[i]);
    op.loop = distance_loop(is_across(e));
  } else if (term) {
    ValueId operands[] = {term->operands[0], term->operands[term->operand_count - 1]};
    bool swaps = l->is_absorbed[operands[1]];
    for (int i = 0; i < 2; i++) op.in[i] = whole_operand(e, operands[i ^ swaps]);
    DType stored = l->is_absorbed[operands[swaps]] ? instrs[operands[swaps]].stored : DT_FLOAT32;
    bool multiplies = term->prim == PRIM_MULTIPLY || term->prim == PRIM_SQUARE;
    op.loop = multiplies ? dot_loop(stored, is_across(e)) : sum_of_loop(term->prim, is_across(e));
  } else {
    for (int i = 0; i < reduce->operand_count; i++) op.in[i] = whole_operand(e, reduce->operands[i]);
    op.loop = l->reductions[value]->step;
  }
  if (reduction_looks_ahead(reduce->reducer, reduce->type, reduce->merges))
    op.prefetches = NEW(e->cx, Prefetches);
  append_op(e, op);
  bool is_heavy = reducer_info[reduce->reducer].field_count > 1;
  describe_loop(e, is_heavy ? prim_info[PRIM_EXP].cost : BLOCK_CYCLES, reduction_link(l, reduce, term));
  return op.out;
}

static SlotId emit_scan(Lowering *l, ValueId value) {
  Emitter *e = &l->e;
  const Instr *scan = &e->kernel->instrs[value];
  Op op = {
      .kind = OP_LOOP, .form = whole_form(e), .loop = scan_loop(scan->reducer, scan->type, is_across(e))};
  op.in[0] = whole_operand(e, scan->operands[0]);
  op.in[1] = emit_states(l, value);
  op.in[2] = NO_SLOT;
  op.out = new_slot(e, op.form, lane_size(scan->type));
  slot_at(e, op.out)->is_computed = true;
  append_op(e, op);
  return op.out;
}

static SlotId emit_field(Lowering *l, const Instr *field) {
  Emitter *e = &l->e;
  SlotId out = new_slot(e, outer_form(e), lane_size(field->type));
  append_op(e, (Op){.kind = OP_FINISH,
                    .out = out,
                    .in = {e->values[field->operands[0]], NO_SLOT, NO_SLOT},
                    .reduction = l->reductions[field->operands[0]],
                    .state_count = state_count(e),
                    .field = field->field});
  return out;
}

// The loop is NULL where there is nothing to convert.
static SlotId emit_conversion(Emitter *e, Loop *loop, LinkKind link, int size, SlotId operand) {
  if (!loop) return operand;
  SlotId out = emit_loop(e, loop, size, operand, NO_SLOT, NO_SLOT);
  describe_loop(e, BLOCK_CYCLES, link);
  return out;
}

static SlotId emit_cast(Emitter *e, SlotId operand, DType from, DType to) {
  bool keeps_bits =
      from == to || (dtype_is_integer(to) && !dtype_is_inexact(from) && lane_size(from) == lane_size(to));
  return emit_conversion(e, keeps_bits ? NULL : cast_loop(from, to), cast_link(from, to), lane_size(to),
                         operand);
}

static SlotId emit_check(Lowering *l, const Instr *check) {
  Emitter *e = &l->e;
  const Instr *given = &e->kernel->instrs[check->operands[0]];
  DType type = given->type;
  bool wraps = l->is_absorbed[check->operands[0]];
  SlotId index = value_slot(e, wraps ? given->operands[2] : check->operands[0]);
  Form form = slot_at(e, index)->form;
  SlotId out = new_slot(e, form, lane_size(type));
  append_op(e, (Op){.kind = OP_CHECK,
                    .form = form,
                    .out = out,
                    .in = {index, NO_SLOT, NO_SLOT},
                    .loop = check_loop(type, wraps),
                    .check = check});
  return emit_cast(e, out, type, check->type);
}

static SlotId emit_map(Emitter *e, const Instr *map) {
  SlotId in[] = NO_OPERANDS;
  for (int i = 0; i < map->operand_count; i++) in[i] = value_slot(e, map->operands[i]);
  DType from = e->kernel->instrs[map->operands[map->operand_count - 1]].type; // never SELECT's condition
  int size = lane_size(map->type);
  if (map->prim == PRIM_BITCAST) return in[0];
  if (map->prim == PRIM_ASTYPE) return emit_cast(e, in[0], from, map->type);
  Loop *loop = map->prim == PRIM_SELECT ? select_loop(size) : map_loop(map->prim, from);
  SlotId out = emit_loop(e, loop, size, in[0], in[1], in[2]);
  describe_loop(e, prim_info[map->prim].cost, map_link(map->prim, from));
  return out;
}

// Each task has the arrays of its band's sums to itself, so the row does not move the index.
static void emit_band_addition(Emitter *e, const Instr *store) {
  Instr own = *store;
  own.index.strides = COPY_ARRAY(e->cx, ((int64_t[]){0, store->index.strides[1]}), 2);
  SlotId term = value_slot(e, store->operands[0]), before = emit_tile_load(e, &own);
  SlotId sum = emit_loop(e, map_loop(PRIM_ADD, DT_FLOAT32), sizeof(float), term, before, NO_SLOT);
  describe_loop(e, BLOCK_CYCLES, LINK_ADD);
  emit_tile_store(e, &own, sum);
}

// A value that this stage has rounded already is not rounded again.
static SlotId emit_packing(Lowering *l, const Instr *store) {
  Emitter *e = &l->e;
  if (l->is_absorbed[store->operands[0]]) return value_slot(e, store->operands[0]);
  ValueId rounded = store->stored == DT_BFLOAT16 ? l->rounded[store->operands[0]] : 0;
  bool is_rounded_here = rounded && slot_at(e, e->values[rounded])->stage == e->stage;
  if (is_rounded_here || (store->is_exact && store->stored == DT_BFLOAT16))
    return emit_conversion(e, pack_loop(DT_BFLOAT16), LINK_STORE_NARROWED_BFLOAT16, dtype_size(DT_BFLOAT16),
                           is_rounded_here ? e->values[rounded] : value_slot(e, store->operands[0]));
  return emit_conversion(e, pack_loop(store->stored), stored_links[store->stored].pack,
                         dtype_size(store->stored), value_slot(e, store->operands[0]));
}

static SlotId emit_instr(Lowering *l, ValueId value) {
  Emitter *e = &l->e;
  const Instr *instr = &e->kernel->instrs[value];
  int size = lane_size(instr->type);
  switch (instr->kind) {
  case INSTR_CONSTANT: return emit_constant(e, size, instr->constant.u64);
  case INSTR_INDEX: return emit_index(e, &instr->index);
  case INSTR_INSIDE: return emit_inside(e, instr);
  case INSTR_LOAD:
    return emit_conversion(e, l->is_absorbed[value] ? NULL : widen_loop(instr->stored),
                           stored_links[instr->stored].widen, size, emit_tile_load(e, instr));
  case INSTR_MAP: return l->is_absorbed[value] ? NO_SLOT : emit_map(e, instr);
  case INSTR_NARROW:
    if (instr->stored == DT_BFLOAT16) l->rounded[instr->operands[0]] = value;
    return emit_conversion(e, narrow_loop(instr->stored), stored_links[instr->stored].narrow, size,
                           value_slot(e, instr->operands[0]));
  case INSTR_CHECK: return emit_check(l, instr);
  case INSTR_REDUCE: return emit_reduce(l, value);
  case INSTR_FIELD: return emit_field(l, instr);
  case INSTR_SCAN: return emit_scan(l, value);
  case INSTR_STORE: break;
  }
  if (instr->sums_band)
    emit_band_addition(e, instr);
  else
    emit_tile_store(e, instr, emit_packing(l, instr));
  return NO_SLOT;
}

static void emit_row_values(Lowering *l, int sweep) {
  const Kernel *k = l->e.kernel;
  for (ValueId value = 0; value < k->instr_count; value++) {
    const Instr *instr = &k->instrs[value];
    if (!is_row_value(k, instr) || instr->sweep != sweep) continue;
    bool is_invariant = !instr->varies && sweep == 0 && instr->kind != INSTR_STORE;
    l->e.stage = is_invariant ? 0 : row_stage(sweep);
    l->e.values[value] = emit_instr(l, value);
  }
}

static bool rows_fit_in_cache(const Emitter *e) {
  return e->tiling->inner_tiles <= MAX_HELD_LANES / (round_up(e->tiling->width, BLOCK) * e->tiling->height);
}

// Adds what this sweep computes to `held`.
static void emit_sweep(Lowering *l, int sweep, bool *held, bool *needed) {
  Emitter *e = &l->e;
  const Kernel *k = e->kernel;
  kernel_sweep_needs(k, sweep, held, needed);
  e->stage = sweep_stage(sweep);
  for (ValueId value = 0; value < k->instr_count; value++) {
    if (!needed[value]) continue;
    SlotId slot = e->values[value] = emit_instr(l, value);
    // In a sweep of one tile, a load too stays where it is.
    held[value] = slot != NO_SLOT &&
                  (e->tiling->inner_tiles == 1 || (slot_at(e, slot)->is_computed && rows_fit_in_cache(e)));
  }
}

static void emit_program(Context *scratch, void *lowering) {
  Lowering *l = lowering;
  Emitter *e = &l->e;
  const Kernel *k = e->kernel;
  e->scratch = scratch;
  e->values = NEW_ARRAY(scratch, SlotId, k->instr_count);
  l->is_absorbed = NEW_ARRAY(scratch, bool, k->instr_count);
  l->reductions = NEW_ARRAY(scratch, const Reduction *, k->instr_count);
  l->rounded = NEW_ARRAY(scratch, ValueId, k->instr_count);
  find_absorbed(l);
  bool *held = NEW_ARRAY(scratch, bool, k->instr_count), *needed = NEW_ARRAY(scratch, bool, k->instr_count);
  for (int sweep = 0; sweep <= k->sweep_count; sweep++) {
    emit_row_values(l, sweep);
    if (sweep < k->sweep_count) emit_sweep(l, sweep, held, needed);
  }
  insert_pointing_ops(e);
  order_chains(e);
  assign_registers(e);
  link_chains(e);
  if (e->traffic >= TRAFFIC_SHARED_CACHE) insert_prefetches(e);
  complete_chains(e);
  for (Stage *ops = e->program->stages; ops < e->program->stages + e->program->stage_count; ops++)
    *ops = (Stage){COPY_ARRAY(e->cx, ops->items, ops->count), ops->count, ops->count};
}

static TileProgram *lower_tiled(Context *cx, const Kernel *k, Tiling tiling, Traffic traffic) {
  TileProgram *program = NEW(cx, TileProgram);
  *program = (TileProgram){k, tiling, .tasks = 1, .stage_count = row_stage(k->sweep_count) + 1};
  program->stages = NEW_ARRAY(cx, Stage, program->stage_count);
  Lowering l = {
      .e = {.cx = cx, .kernel = k, .program = program, .tiling = &program->tiling, .traffic = traffic}};
  with_scratch(cx, emit_program, &l);
  return program;
}

TileProgram *tile_lower(Context *cx, const Kernel *k, int threads, Traffic traffic) {
  assert(k->axis_count <= MAX_KERNEL_AXES);
  TileProgram *program = lower_tiled(cx, k, choose_tiling(k, threads, true), traffic);
  double worthy = fmin(program->tiling.cycles / TASK_CYCLES, threads == 1 ? 1 : threads * TASKS_PER_THREAD);
  program->tasks = k->bands ? k->bands : clamp64((int64_t)worthy, 1, program->tiling.outer_tiles);
  return program;
}

TileProgram *tile_lower_for_regions(Context *cx, const Kernel *k, const int64_t *extents, Traffic traffic) {
  assert(k->axis_count <= MAX_KERNEL_AXES && k->sweep_count <= 1);
  Kernel usual = *k;
  usual.extents = extents;
  return lower_tiled(cx, k, choose_tiling(&usual, 1, false), traffic);
}
