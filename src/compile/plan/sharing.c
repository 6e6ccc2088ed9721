// Steps that differ only in constants or offsets, as the turns of an unrolled loop do, load those from a
// table. Their kernels are then equal, and compiled once.
#include <string.h>

#include "base/numbers.h"
#include "compile/plan/planner.h"

enum { FEW_VARIANTS = 3, MOST_LOADED = 128, SHORT_LAUNCHES = 2 };

typedef VEC(int64_t) Numbers;

// What a kernel is, apart from its numbers: the bits of its constants, and its offsets.
typedef struct {
  Context *cx;
  const Kernel *k;
  Numbers form, numbers;
  int64_t *starts; // by argument: the aligned byte that its offsets count from
} Outline;

typedef struct {
  Step *step;
  const int64_t *numbers;
} Member;

typedef struct {
  VEC(Member) members;
  Map variants;
  size_t number_count;
} Family;

// How one of the numbers varies: it is `least` and a multiple of `unit`, which is 0 if it does not.
typedef struct {
  int64_t least, unit;
} Spread;

static void add_form(Outline *o, const int64_t *words, size_t count) {
  for (size_t i = 0; i < count; i++) PUSH(o->cx, &o->form, words[i]);
}
#define ADD_FORM(o, ...) add_form(o, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

// An offset that is loaded may cost a long kernel its aligned accesses.
static void outline_index(Outline *o, const Affine *index, int64_t start, bool is_short) {
  add_form(o, index->strides, (size_t)o->k->axis_count);
  ADD_FORM(o, index->term_count, is_short ? 0 : index->offset - start);
  for (int i = 0; i < index->term_count; i++) ADD_FORM(o, index->terms[i].value, index->terms[i].scale);
  PUSH(o->cx, &o->numbers, index->offset - start);
}

// A back end passes an argument from its first aligned byte that is used, so this much is shared already.
static void find_starts(Outline *o) {
  const Kernel *k = o->k;
  o->starts = NEW_ARRAY(o->cx, int64_t, k->argument_count);
  for (int i = 0; i < k->argument_count; i++) o->starts[i] = INT64_MAX;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (instr_has_argument(instr))
      o->starts[instr->argument] =
          min64(o->starts[instr->argument],
                max64(instr->index.offset, 0) * dtype_size(instr->stored) & -BUFFER_ALIGNMENT);
}

static Outline outline_of(Context *cx, const Target *target, const Step *step) {
  const Kernel *k = step->kernel;
  Outline o = {.cx = cx, .k = k};
  bool is_short = (double)step->bytes * target->operations_per_byte + step->operations <
                  SHORT_LAUNCHES * target->launch_operations;
  find_starts(&o);
  ADD_FORM(&o, step->call ? step->call->prim : PRIM_COUNT, k->axis_count, k->outer_count, k->index_type);
  add_form(&o, k->extents, (size_t)k->axis_count);
  for (const Instr *i = k->instrs; i < k->instrs + k->instr_count; i++) {
    ADD_FORM(&o, i->kind, i->type, i->prim, i->reducer, i->field, i->stored, i->extent, i->guard_count);
    for (int at = 0; at < i->operand_count; at++) ADD_FORM(&o, i->operands[at]);
    if (i->kind == INSTR_CONSTANT) PUSH(cx, &o.numbers, i->constant.i64);
    if (instr_has_argument(i)) ADD_FORM(&o, i->argument);
    if (instr_has_index(i))
      outline_index(&o, &i->index, instr_has_argument(i) ? o.starts[i->argument] / dtype_size(i->stored) : 0,
                    is_short);
    for (const Guard *guard = i->guards; guard < i->guards + i->guard_count; guard++) {
      ADD_FORM(&o, guard->extent);
      outline_index(&o, &guard->index, 0, is_short);
    }
  }
  return o;
}

// A step's kernel as it is rewritten. Each loaded number has 8 bytes of the step's row of the table.
typedef struct {
  Context *cx;
  const Kernel *k;
  const Spread *spread;  // of the next number
  const int64_t *number; // and its value
  int64_t *table, place;
  VEC(Instr) instrs;
  ValueId *new_ids;
} Rewriting;

static Instr load_from_table(Rewriting *r, DType type, int64_t bits) {
  r->table[r->place] = bits;
  return (Instr){.kind = INSTR_LOAD,
                 .type = type,
                 .stored = type,
                 .argument = r->k->argument_count,
                 .index = {r->place++ * (int64_t)sizeof bits / dtype_size(type),
                           NEW_ARRAY(r->cx, int64_t, r->k->axis_count)}};
}

static Affine with_loaded_offset(void *state, const Affine *affine) {
  Rewriting *r = state;
  Affine index = affine_renumbered(r->cx, affine, r->new_ids);
  Spread spread = *r->spread++;
  int64_t beyond = *r->number++ - spread.least;
  if (!spread.unit) return index;
  IndexTerm *terms = NEW_ARRAY(r->cx, IndexTerm, index.term_count + 1);
  for (int i = 0; i < index.term_count; i++) terms[i] = index.terms[i];
  terms[index.term_count] = (IndexTerm){(ValueId)r->instrs.count, spread.unit};
  Instr load =
      load_from_table(r, r->k->index_type, scalar_from_int(r->k->index_type, beyond / spread.unit).i64);
  PUSH(r->cx, &r->instrs, load);
  return (Affine){index.offset - beyond, index.strides, index.term_count + 1, terms};
}

static void load_numbers(Rewriting r, Plan *plan, Step *step, BufferId table) {
  Kernel *k = step->kernel;
  r.new_ids = NEW_ARRAY(r.cx, ValueId, k->instr_count);
  for (ValueId id = 0; id < k->instr_count; id++) {
    Instr instr = k->instrs[id];
    for (int i = 0; i < instr.operand_count; i++) instr.operands[i] = r.new_ids[instr.operands[i]];
    if (instr.kind != INSTR_CONSTANT)
      instr_change_affines(r.cx, &instr, with_loaded_offset, &r);
    else if (r.number++, (r.spread++)->unit)
      instr = load_from_table(&r, instr.type, instr.constant.i64);
    r.new_ids[id] = (ValueId)r.instrs.count;
    PUSH(r.cx, &r.instrs, instr);
  }
  KernelArgument *arguments = NEW_ARRAY(r.cx, KernelArgument, k->argument_count + 1);
  memcpy(arguments, k->arguments, (size_t)k->argument_count * sizeof *arguments);
  arguments[k->argument_count++].buffer = table;
  k->arguments = arguments;
  k->instr_count = (int)r.instrs.count;
  kernel_remove_dead_code(r.cx, k, r.instrs.items);
  mark_fixed_arguments(plan, k);
  PUSH(r.cx, &step->reads, table);
}

// Gives how many vary. The bits of a constant are only told apart.
static int64_t find_spreads(const Family *family, Spread *spreads) {
  int64_t varying = 0;
  for (size_t i = 0; i < family->number_count; i++) {
    Spread *spread = &spreads[i];
    int64_t first = spread->least = family->members.items[0].numbers[i];
    FOR_EACH (member, &family->members) {
      spread->least = min64(spread->least, member->numbers[i]);
      int64_t apart;
      bool is_far = __builtin_sub_overflow(member->numbers[i], first, &apart) || apart == INT64_MIN;
      spread->unit = gcd64(spread->unit, is_far ? 1 : apart);
    }
    varying += spread->unit != 0;
  }
  return varying;
}

// Rows are aligned, so that each step's starts at the same offset.
static void share_kernel(Context *cx, Plan *plan, const Family *family) {
  Spread *spreads = NEW_ARRAY(cx, Spread, family->number_count);
  int64_t varying = find_spreads(family, spreads),
          row = round_up(varying, BUFFER_ALIGNMENT / sizeof(int64_t));
  if (varying > MOST_LOADED) return;
  int64_t count = row * (int64_t)family->members.count, *table = NEW_ARRAY(cx, int64_t, count), place = 0;
  PUSH(cx, &plan->buffers,
       (Buffer){.kind = BUFFER_CONSTANT, .bytes = count * (int64_t)sizeof *table, .data = table});
  FOR_EACH (member, &family->members) {
    Rewriting r = {cx, member->step->kernel, spreads, member->numbers, table, .place = place};
    load_numbers(r, plan, member->step, (BufferId)plan->buffers.count - 1);
    place += row;
  }
}

// A library takes the factors of a linear epilogue as arguments.
static bool may_share(const Step *step) {
  return step->kernel && !step->sibling && !step->kernel->bands &&
         !(is_contraction(step) && epilogue_is_linear(step, &(LinearEpilogue){0}));
}

void share_kernels(Context *cx, const Target *target, Plan *plan) {
  Context *scratch = context_scratch(cx);
  Map by_form = {0};
  VEC(Family *) families = {0};
  FOR_EACH (step, &plan->steps) {
    if (!may_share(step)) continue;
    context_release(scratch);
    Outline o = outline_of(scratch, target, step);
    void **slot = map_slot(cx, &by_form, o.form.items, o.form.count * sizeof(int64_t));
    if (!*slot) PUSH(cx, &families, *slot = NEW(cx, Family));
    Family *family = *slot;
    void **numbers = map_slot(cx, &family->variants, o.numbers.items, o.numbers.count * sizeof(int64_t));
    if (!*numbers) *numbers = COPY_ARRAY(cx, o.numbers.items, o.numbers.count);
    family->number_count = o.numbers.count;
    PUSH(cx, &family->members, (Member){step, *numbers});
  }
  FOR_EACH (family, &families)
    if ((*family)->variants.count > FEW_VARIANTS) share_kernel(cx, plan, *family);
}
