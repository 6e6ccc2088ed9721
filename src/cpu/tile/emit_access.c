// Indices, guards, loads and stores. An access whose lanes are evenly spaced moves rows; any other computes
// an index for each lane.
#include "cpu/tile/emit.h"

static Form strides_form(const Emitter *e, const int64_t *strides) {
  Axes moving = 0;
  for (int axis = 0; axis < e->kernel->axis_count; axis++)
    if (strides[axis]) moving |= axis_bit(axis);
  return form_of(e->tiling, moving);
}

static Form terms_form(Emitter *e, const Affine *affine) {
  Form form = FORM_POINT;
  for (int i = 0; i < affine->term_count; i++) form |= slot_at(e, e->values[affine->terms[i].value])->form;
  return form;
}

static Form access_terms_form(Emitter *e, const Instr *instr) {
  Form form = terms_form(e, &instr->index);
  for (int i = 0; i < instr->guard_count; i++) form |= terms_form(e, &instr->guards[i].index);
  return form;
}

static Track strided_track(const Emitter *e, const Affine *affine, Form form) {
  return (Track){.offset = affine->offset,
                 .strides = affine->strides,
                 .lane_stride = lane_stride(e->tiling, form, affine->strides),
                 .row_stride = row_stride(e->tiling, form, affine->strides)};
}

static Track track(Emitter *e, const Affine *affine, Form form) {
  Track result = strided_track(e, affine, form);
  RowTerm *terms = NEW_ARRAY(e->cx, RowTerm, affine->term_count);
  for (int i = 0; i < affine->term_count; i++) {
    SlotId slot = value_slot(e, affine->terms[i].value);
    terms[i] = (RowTerm){slot, affine->terms[i].scale, slot_at(e, slot)->form == FORM_COLUMN};
  }
  result.terms = terms;
  result.term_count = affine->term_count;
  return result;
}

static bool is_zero_but_for_terms(const Emitter *e, const Affine *index) {
  for (int axis = 0; axis < e->kernel->axis_count; axis++)
    if (index->strides[axis]) return false;
  return index->offset == 0;
}

// Whether the guard only repeats a CHECK, whose result is always in range.
static bool always_holds(const Emitter *e, const Guard *guard) {
  const Affine *index = &guard->index;
  if (index->term_count != 1 || index->terms->scale != 1 || !is_zero_but_for_terms(e, index)) return false;
  const Instr *term = &e->kernel->instrs[index->terms->value];
  if (term->kind == INSTR_MAP && term->prim == PRIM_ASTYPE) term = &e->kernel->instrs[term->operands[0]];
  return term->kind == INSTR_CHECK && term->extent > 0 && term->extent <= guard->extent;
}

static Access *row_access(Emitter *e, const Instr *instr, Form form) {
  Track *guards = NEW_ARRAY(e->cx, Track, instr->guard_count);
  Access *access = NEW(e->cx, Access);
  *access = (Access){.argument = instr->argument,
                     .size = dtype_size(instr->stored),
                     .index = track(e, &instr->index, form),
                     .guards = guards,
                     .has_row_terms = access_terms_form(e, instr) != FORM_POINT};
  for (const Guard *guard = instr->guards; guard < instr->guards + instr->guard_count; guard++) {
    if (always_holds(e, guard)) continue;
    Track *own = &guards[access->guard_count++];
    *own = track(e, &guard->index, form);
    own->extent = guard->extent;
    access->has_row_guards |= own->row_stride != 0;
  }
  for (int at = 0; at < BLOCK; at += access->size)
    scalar_store(instr->stored, access->fill + at, instr->constant);
  // An array that is updated in place might change while a value from it is still needed.
  const KernelArgument *argument = &e->kernel->arguments[instr->argument];
  access->is_direct =
      (access->index.lane_stride == 1 || form == FORM_POINT) && !(argument->is_read && argument->is_written);
  return access;
}

static SlotId index_constant(Emitter *e, int64_t value) {
  return emit_constant(e, dtype_size(e->kernel->index_type), (uint64_t)value);
}

static SlotId index_op(Emitter *e, Prim prim, SlotId a, SlotId b) {
  DType type = e->kernel->index_type;
  return emit_loop(e, map_loop(prim, type), dtype_size(type), a, b, NO_SLOT);
}

static SlotId emit_ramp(Emitter *e, const Affine *index) {
  DType type = e->kernel->index_type;
  Form form = strides_form(e, index->strides);
  Access *access = NEW(e->cx, Access);
  access->index = strided_track(e, index, form);
  SlotId out = new_slot(e, form, dtype_size(type));
  append_op(e, (Op){.kind = OP_RAMP,
                    .form = form,
                    .out = out,
                    .in = NO_OPERANDS,
                    .loop = ramp_loop(type),
                    .access = access});
  return out;
}

SlotId emit_index(Emitter *e, const Affine *index) {
  SlotId sum = index->term_count && is_zero_but_for_terms(e, index) ? NO_SLOT : emit_ramp(e, index);
  for (const IndexTerm *term = index->terms; term && term < index->terms + index->term_count; term++) {
    SlotId part = value_slot(e, term->value);
    if (term->scale != 1) part = index_op(e, PRIM_MULTIPLY, part, index_constant(e, term->scale));
    sum = sum == NO_SLOT ? part : index_op(e, PRIM_ADD, sum, part);
  }
  return sum;
}

SlotId emit_inside(Emitter *e, const Instr *instr) {
  // A negative index is large without its sign.
  Loop *below = map_loop(PRIM_LESS, e->kernel->index_type == DT_INT32 ? DT_UINT32 : DT_UINT64);
  int size = lane_size(DT_BOOL);
  SlotId all = instr->guard_count ? NO_SLOT : emit_constant(e, size, true);
  for (int i = 0; i < instr->guard_count; i++) {
    SlotId index = emit_index(e, &instr->guards[i].index);
    SlotId holds = emit_loop(e, below, size, index, index_constant(e, instr->guards[i].extent), NO_SLOT);
    all = i ? emit_loop(e, map_loop(PRIM_LOGICAL_AND, DT_BOOL), size, all, holds, NO_SLOT) : holds;
  }
  return all;
}

static SlotId emit_array(Emitter *e, int argument) {
  int current = e->stage;
  e->stage = 0;
  Access *access = NEW(e->cx, Access);
  access->argument = argument;
  SlotId out = new_slot(e, FORM_POINT, 0);
  append_op(e, (Op){.kind = OP_ARRAY, .out = out, .in = NO_OPERANDS, .access = access});
  e->stage = current;
  return out;
}

static bool needs_guards(const Emitter *e, const Instr *instr) {
  for (int i = 0; i < instr->guard_count; i++)
    if (!always_holds(e, &instr->guards[i])) return true;
  return false;
}

// A loop whose second and third operands are the access's indices and guards.
static Op indexed_op(Emitter *e, const Instr *instr, Form form, Loop *loop) {
  SlotId index = as_operand(e, emit_index(e, &instr->index), form);
  SlotId inside = needs_guards(e, instr) ? as_operand(e, emit_inside(e, instr), form) : NO_SLOT;
  return (Op){.kind = OP_LOOP, .form = form, .in = {NO_SLOT, index, inside}, .loop = loop};
}

SlotId emit_tile_load(Emitter *e, const Instr *load) {
  int size = dtype_size(load->stored);
  Form terms = access_terms_form(e, load), form = terms | strides_form(e, load->index.strides);
  for (int i = 0; i < load->guard_count; i++) form |= strides_form(e, load->guards[i].index.strides);
  Op op = {.kind = OP_LOAD, .form = form, .in = NO_OPERANDS, .loop = copy_loop(size)};
  if (terms & lanes_of(form)) {
    op = indexed_op(e, load, form, gather_loop(size, e->kernel->index_type));
    op.in[0] = emit_array(e, load->argument);
  } else {
    op.access = row_access(e, load, form);
  }
  op.out = new_slot(e, form, size);
  slot_at(e, op.out)->is_computed = op.kind == OP_LOOP;
  append_op(e, op);
  return op.out;
}

static bool has_terms(const Instr *instr) {
  ValueId reads[MAX_INSTR_READS];
  return instr_reads(instr, reads) > instr->operand_count;
}

// A short run that is streamed leaves cache lines half written.
#define MIN_STREAMED_BYTES (4 * CACHE_LINE)

void emit_tile_store(Emitter *e, const Instr *store, SlotId packed) {
  int size = dtype_size(store->stored);
  Form form = form_of(e->tiling, store->varies);
  SlotId from = as_operand(e, packed, form);
  if (access_terms_form(e, store) & lanes_of(form)) {
    Op op = indexed_op(e, store, form, scatter_loop(size, e->kernel->index_type));
    op.in[0] = from;
    op.out = emit_array(e, store->argument);
    append_op(e, op);
    return;
  }
  Access *access = row_access(e, store, form);
  Slot *slot = slot_at(e, from);
  bool fills_every_axis = store->varies == axes_below(e->kernel->axis_count);
  bool streams = e->traffic == TRAFFIC_MEMORY && access->is_direct && from == packed && form & FORM_ROW &&
                 e->tiling->width * size >= MIN_STREAMED_BYTES && fills_every_axis && !store->sums_band;
  access->is_streamed = streams;
  e->program->streams |= streams;
  if (access->is_direct && slot->is_computed && slot->form == form && slot->stage == e->stage &&
      !has_terms(store))
    slot->aim = access;
  append_op(e, (Op){.kind = OP_STORE,
                    .form = form,
                    .out = NO_SLOT,
                    .in = {from, NO_SLOT, NO_SLOT},
                    .loop = streams ? stream_loop(size) : copy_loop(size),
                    .access = access});
}

// Only a chain can stream as it computes, and what it streams is slow to read back.
static bool may_aim(const Op *op, const Slot *slot, int reads) {
  return slot->aim && !slot->is_held &&
         (!slot->aim->is_streamed || (op->link && slot->size >= 2 && slot->size <= 4 && reads == 1));
}

// Puts before the op that computes a slot the one that says where to.
void insert_pointing_ops(Emitter *e) {
  const int *reads = count_reads(e);
  for (int stage = 0; stage < e->program->stage_count; stage++) {
    Stage all = {0};
    FOR_EACH (op, &e->program->stages[stage]) {
      if (op->kind == OP_LOOP) {
        Slot *slot = slot_at(e, op->out);
        if (!may_aim(op, slot, reads[op->out])) slot->aim = NULL;
        // A chain writes whole vectors, but a loop writes and reads whole blocks.
        if (slot->aim)
          slot->aim->aimed_lanes =
              op->link && reads[op->out] == 1 && !slot->aim->is_streamed ? isa_lanes() : BLOCK;
        if (slot->is_held || slot->aim)
          PUSH(e->scratch, &all,
               (Op){.kind = slot->aim ? OP_AIM : OP_PLACE,
                    .form = op->form,
                    .out = op->out,
                    .in = NO_OPERANDS,
                    .access = slot->aim});
      }
      PUSH(e->scratch, &all, *op);
    }
    e->program->stages[stage] = all;
  }
}
