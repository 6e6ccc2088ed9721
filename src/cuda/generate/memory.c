// Loads and stores, a cell or an element at a time, and the loads that go through a tile.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "cuda/generate/access.h"
#include "cuda/generate/emitter.h"

static const char *raw_type(Emitter *e, const Instr *access) {
  return TEXT("raw_%s", dtype_name(access->stored));
}

static const char *address_text(Emitter *e, const Instr *access, Scope scope) {
  const Affine index = scope == AT_CELL ? vector_index(e->k, e->frame, access) : access->index;
  return TEXT("at<%s>(a%d, %s)", raw_type(e, access), access->argument, affine_text(e, &index, scope));
}

// Of a packed access: the elements of its vector, and the place there of element e.
static int vector_length(const Emitter *e, const Instr *access) {
  return e->frame->width * spacing_of(e->k, e->frame, access);
}

static const char *place_in_vector(Emitter *e, const Instr *access) {
  int spacing = spacing_of(e->k, e->frame, access);
  return spacing == 1 ? "e" : TEXT("e * %d + %d", spacing, phase_of(access, spacing));
}

static const char *guard_text(Emitter *e, const Guard *guard, Scope scope) {
  return inside_text(e, affine_text(e, &guard->index, scope), guard->extent);
}

const char *guards_text(Emitter *e, const Instr *instr) {
  const char *holds = "true";
  for (int i = 0; i < instr->guard_count; i++)
    holds = both(e, holds, guard_text(e, &instr->guards[i], AT_ELEMENT));
  return holds;
}

// Whether this thread should make the access, as far as that does not depend on the position.
static const char *duty_text(const Emitter *e, const Instr *access) {
  if (access->kind == INSTR_LOAD || !e->k->sweep_count) return "true";
  return is_row_value(e->k, access) ? "has_row & (member == 0)" : "has_row";
}

static const char *element_condition(Emitter *e, const Instr *access) {
  return both(e, both(e, duty_text(e, access), exists_text(e, access->varies, AT_ELEMENT)),
              guards_text(e, access));
}

// Which elements of a cell are accessed: those of the span, if the cell is wanted at all.
typedef struct {
  const char *wanted, *span;
  bool is_cut_by_guard;
} CellCondition;

static bool cuts_cells(const Emitter *e, const Guard *guard) {
  int width = e->frame->width;
  return guard->index.strides[e->frame->vector_axis] &&
         (guard->extent % width || cell_alignment(e->k, e->frame, &guard->index, width) < width);
}

static CellCondition cell_condition(Emitter *e, const Instr *access) {
  CellCondition cell = {.wanted = both(e, duty_text(e, access), exists_text(e, access->varies, AT_CELL)),
                        .span = existing_span(e)};
  for (const Guard *guard = access->guards; guard < access->guards + access->guard_count; guard++) {
    if (cuts_cells(e, guard)) {
      cell.span = span_within(e, cell.span, affine_text(e, &guard->index, AT_CELL), guard->extent);
      cell.is_cut_by_guard = true;
    } else {
      cell.wanted = both(e, cell.wanted, guard_text(e, guard, AT_CELL));
    }
  }
  int spacing = spacing_of(e->k, e->frame, access), phase = phase_of(access, spacing);
  if (spacing > 1)
    cell.span = TEXT("%s.spaced(%d, %d, %d)", cell.span, spacing, phase,
                     access->kind == INSTR_LOAD ? phase : spacing - 1);
  return cell;
}

// The edge step moves a cell's first element alone.
static const char *or_edge_call(Emitter *e, const char *call, const char *function, const char *address,
                                CellCondition cell) {
  if (!e->s->has_edge_step) return call;
  return TEXT("u < %d ? %s : %s(%s, %s & %s.has(0))", e->frame->steps - 1, call, function, address,
              cell.wanted, cell.span);
}

// Loads. A load's variable holds raw elements, which are widened where they are used.

static bool is_staged(const Emitter *e, ValueId id) {
  return e->s->staged && e->s->staged[id] && e->frame != &e->s->staging;
}

// Which of a contraction's cores it gives the sums of, or -1. Those arrive in registers.
static int core_of(const Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  return e->s->kind == SCHEDULE_EPILOGUE ? core_of_sums(e->k->arguments[load->argument].buffer) : -1;
}

void declare_load(Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  Loops loops = e->values[id].loops;
  if (is_staged(e, id) || core_of(e, id) >= 0) return;
  if (is_packed(e->k, e->frame, load))
    emit(e, "Pack<%s, %d> v%d%s;", raw_type(e, load), vector_length(e, load), id,
         array_extents(e, loops & ~LOOP_ELEMENT));
  else
    emit(e, "%s v%d%s;", raw_type(e, load), id, array_extents(e, loops));
}

// How far a cell lies past an aligned piece, with the bits that are known as constants.
static const char *shift_text(Emitter *e, const Instr *load) {
  int piece = piece_elements(e->k, e->frame, load);
  const Affine index = vector_index(e->k, e->frame, load);
  Residue residue = cell_residue(e->k, e->frame, &index, piece);
  if (residue.modulus == piece) return TEXT("%d", residue.rest);
  return TEXT("((%s) & %d) + %d", affine_text(e, &index, AT_CELL), piece - residue.modulus, residue.rest);
}

static const char *unless_twin_has_it(Emitter *e, ValueId id, const char *pack) {
  ValueId twin = e->values[id].twin;
  if (twin == id) return "";
  const char *twins = TEXT("v%d%s", twin, subscripts(e, e->values[id].loops & LOOP_STEP));
  return e->k->instrs[id].index.offset - e->k->instrs[twin].index.offset ==
                 e->k->instrs[id].index.strides[e->frame->repeat_axis]
             ? TEXT("if (r < %d) %s = %s[r + 1]; else ", e->frame->repeats - 1, pack, twins)
             : TEXT("if (r > 0) %s = %s[r - 1]; else ", pack, twins);
}

static void emit_packed_load(Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  Loops loops = e->values[id].loops & ~LOOP_ELEMENT;
  const char *heads = loop_heads(e, loops), *pack = TEXT("v%d%s", id, subscripts(e, loops));
  CellCondition cell = cell_condition(e, load);
  const char *address = address_text(e, load, AT_CELL);
  const char *call =
      TEXT("%s.load(%s, %s, %s, %s)", pack, address, shift_text(e, load), cell.wanted, cell.span);
  emit(e, "%s%s%s;", heads, unless_twin_has_it(e, id, pack),
       or_edge_call(e, call, TEXT("%s.load_first", pack), address, cell));
  if (cell.is_cut_by_guard) emit(e, "%s%s.clear_outside(%s);", heads, pack, cell.span);
}

void emit_load(Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  if (is_staged(e, id) || core_of(e, id) >= 0) return;
  if (is_packed(e->k, e->frame, load)) {
    emit_packed_load(e, id);
    return;
  }
  Loops loops = e->values[id].loops;
  const char *condition = element_condition(e, load),
             *element = TEXT("*%s", address_text(e, load, AT_ELEMENT));
  if (strcmp(condition, "true") != 0) element = TEXT("%s ? %s : %s{}", condition, element, raw_type(e, load));
  emit(e, "%sv%d%s = %s;", loop_heads(e, loops), id, subscripts(e, loops), element);
}

void emit_prefetch(Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  emit(e, "%sif (%s) prefetch_to_l2(%s);", loop_heads(e, e->values[id].loops & ~LOOP_ELEMENT),
       exists_text(e, load->varies, AT_CELL), address_text(e, load, AT_CELL));
}

static const char *tile_element(Emitter *e, ValueId id) {
  return TEXT("tile%d[%s][%s]", id, position_in_tile(e, e->s->frame.vector_axis),
              position_in_tile(e, e->s->staging.vector_axis));
}

static const char *raw_text(Emitter *e, ValueId id) {
  const Instr *load = &e->k->instrs[id];
  Loops loops = e->values[id].loops;
  if (is_staged(e, id)) return tile_element(e, id);
  if (!is_packed(e->k, e->frame, load)) return TEXT("v%d%s", id, subscripts(e, loops));
  return TEXT("v%d%s[%s]", id, subscripts(e, loops & ~LOOP_ELEMENT), place_in_vector(e, load));
}

const char *widened_text(Emitter *e, DType stored, const char *raw) {
  if (stored == dtype_widened(stored) && stored != DT_BOOL) return raw;
  return stored == DT_FLOAT16 ? TEXT("half_to_float(%s)", raw)
                              : TEXT("widen_%s(%s)", dtype_name(stored), raw);
}

const char *loaded_text(Emitter *e, ValueId id) {
  if (core_of(e, id) >= 0)
    return TEXT("sums[%d][%s][%s]", core_of(e, id), e->values[id].loops & LOOP_STEP ? "u" : "0",
                e->values[id].loops & LOOP_ELEMENT ? "e" : "0");
  return widened_text(e, e->k->instrs[id].stored, raw_text(e, id));
}

void emit_staging(Emitter *e) {
  const Schedule *s = e->s;
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    if (!s->staged[id]) continue;
    // Rows one word apart in the banks let a column be read without conflicts.
    int64_t padding = max64(4 / dtype_size(e->k->instrs[id].stored), 1);
    emit(e, "__shared__ %s tile%d[%d][%" PRId64 "];", raw_type(e, &e->k->instrs[id]), id, s->tile_side,
         s->tile_side + padding);
  }
  e->frame = &s->staging;
  open_block(e, "%s", "");
  emit_tile_positions(e);
  for (ValueId id = 0; id < e->k->instr_count; id++) {
    if (!s->staged[id]) continue;
    e->values[id].loops = loops_of_axes(e, e->k->instrs[id].varies);
    e->values[id].twin = id;
    declare_load(e, id);
    emit_load(e, id);
  }
  for (ValueId id = 0; id < e->k->instr_count; id++)
    if (s->staged[id]) emit(e, "%s%s = %s;", loop_heads(e, ALL_LOOPS), tile_element(e, id), raw_text(e, id));
  close_block(e);
  e->frame = &s->frame;
  emit(e, "__syncthreads();");
}

// Stores

// A copy keeps every bit, those of a NaN too.
static bool is_copy(const Emitter *e, const Instr *store) {
  const Instr *source = &e->k->instrs[store->operands[0]];
  return source->kind == INSTR_LOAD && source->stored == store->stored && !store->sums_band &&
         core_of(e, store->operands[0]) < 0;
}

// The one of a packed store's set that holds their vector.
static const Instr *first_phase(const Emitter *e, const Instr *store) {
  return store_in_phase(e->k, store, spacing_of(e->k, e->frame, store), 0);
}

static bool rounds_in_pairs(const Emitter *e, const Instr *store) {
  if (!dtype_is_half(store->stored) || !is_packed(e->k, e->frame, store)) return false;
  int spacing = spacing_of(e->k, e->frame, store);
  for (int phase = 0; phase < spacing; phase++)
    if (is_copy(e, store_in_phase(e->k, store, spacing, phase))) return false;
  return true;
}

static const char *stored_text(Emitter *e, const Instr *store) {
  if (is_copy(e, store)) return raw_text(e, store->operands[0]);
  const char *value = store->sums_band ? band_sum_text(e, (ValueId)(store - e->k->instrs))
                                       : value_text(e, store->operands[0]);
  if (rounds_in_pairs(e, store)) return value;
  if (store->stored == DT_FLOAT16) return TEXT("float_to_half(%s)", value);
  if (store->stored == DT_BFLOAT16) return TEXT("float_to_bfloat(%s)", value);
  return TEXT("pack_%s(%s)", dtype_name(store->stored), value);
}

void begin_store(Emitter *e, ValueId id) {
  const Instr *store = &e->k->instrs[id];
  if (is_packed(e->k, e->frame, store) && first_phase(e, store) == store)
    emit(e, "%s v%d[%d];", rounds_in_pairs(e, store) ? "f32" : raw_type(e, store), id,
         vector_length(e, store));
}

void emit_store(Emitter *e, ValueId id) {
  const Instr *store = &e->k->instrs[id];
  if (is_packed(e->k, e->frame, store))
    emit(e, "v%d[%s] = %s;", (int)(first_phase(e, store) - e->k->instrs), place_in_vector(e, store),
         stored_text(e, store));
  else if (is_loader_result(e->k, store))
    emit(e, "runs.%s[%s][%s] = %s;",
         e->k->arguments[store->argument].buffer == LOADED_UPDATES ? "updates" : "indices",
         loop_variable(e, e->values[id].loops & LOOP_STEP), loop_variable(e, LOOP_ELEMENT),
         stored_text(e, store));
  else
    emit(e, "if (%s) *%s = %s;", element_condition(e, store), address_text(e, store, AT_ELEMENT),
         stored_text(e, store));
}

void end_store(Emitter *e, ValueId id) {
  const Instr *store = &e->k->instrs[id];
  if (!is_packed(e->k, e->frame, store) || first_phase(e, store) != store) return;
  const char *rounding = !rounds_in_pairs(e, store)    ? ""
                         : store->stored == DT_FLOAT16 ? "<floats_to_halves>"
                                                       : "<floats_to_bfloats>";
  int aligned = cell_alignment(e->k, e->frame, &store->index, piece_elements(e->k, e->frame, store));
  CellCondition cell = cell_condition(e, store);
  const char *pack = TEXT("pack_of%s(v%d)", rounding, id), *address = address_text(e, store, AT_CELL);
  const char *call = TEXT("%s.store<%d>(%s, %s, %s)", pack, aligned * dtype_size(store->stored) / 4, address,
                          cell.wanted, cell.span);
  emit(e, "%s;", or_edge_call(e, call, TEXT("%s.store_first", pack), address, cell));
}
