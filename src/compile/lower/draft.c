// Scalar instructions, each written once.
#include "compile/lower/draft.h"

#include <string.h>

typedef struct {
  int32_t kind, type, operands[3], prim, relaxed, reducer, field, argument, stored;
  uint32_t fault;
  uint64_t constant;
  int64_t extent;
  const Index *index;
  const Term *guards;
} InstrKey;

ValueId draft_add(Draft *d, DraftInstr draft) {
  const Instr *i = &draft.instr;
  InstrKey key = {i->kind,     i->type,         {i->operands[0], i->operands[1], i->operands[2]},
                  i->prim,     i->relaxed,      i->reducer,
                  i->field,    i->argument,     i->stored,
                  i->fault,    i->constant.u64, i->extent,
                  draft.index, draft.guards};
  void **known = map_slot(d->f->scratch, &d->equal_instrs, &key, sizeof key);
  if (*known) return *(ValueId *)*known;
  ValueId id = (ValueId)d->instrs.count;
  *known = COPY_ARRAY(d->f->scratch, &id, 1);
  PUSH(d->f->scratch, &d->instrs, draft);
  return id;
}

ValueId draft_constant(Draft *d, DType dtype, Scalar value) {
  return draft_add(
      d, (DraftInstr){.instr = {.kind = INSTR_CONSTANT, .type = dtype_widened(dtype), .constant = value}});
}

ValueId draft_integer(Draft *d, DType type, int64_t value) {
  return draft_constant(d, type, scalar_from_int(type, value));
}

static bool is_exact_in(const Draft *d, ValueId value, DType stored) {
  const DraftInstr *draft = &d->instrs.items[value];
  if (draft->instr.kind != INSTR_CONSTANT) return draft->exact_in == stored;
  return scalar_convert(draft->instr.type, stored, draft->instr.constant).u64 == draft->instr.constant.u64;
}

// The narrow type that holds the result of an op that gives one of its operands, or changes only a sign.
static DType exactness(const Draft *d, Prim prim, DType type, int count, const ValueId *operands) {
  bool chooses = prim == PRIM_SELECT || prim == PRIM_MAXIMUM || prim == PRIM_MINIMUM;
  if (!chooses && !(type == DT_FLOAT32 && (prim == PRIM_NEGATIVE || prim == PRIM_ABS))) return DT_BOOL;
  int first = prim == PRIM_SELECT;
  DType stored = d->instrs.items[operands[first]].exact_in;
  if (stored == DT_BOOL) stored = d->instrs.items[operands[count - 1]].exact_in;
  for (int i = first; i < count && stored != DT_BOOL; i++)
    if (!is_exact_in(d, operands[i], stored)) return DT_BOOL;
  return stored;
}

ValueId draft_map(Draft *d, Prim prim, DType type, bool relaxed, int count, const ValueId *operands) {
  DraftInstr map = {.instr = {.kind = INSTR_MAP, .type = type, .prim = prim, .operand_count = count},
                    .exact_in = exactness(d, prim, type, count, operands)};
  map.instr.relaxed = relaxed && prim_info[prim].cost > 3;
  memcpy(map.instr.operands, operands, (size_t)count * sizeof *operands);
  return draft_add(d, map);
}

ValueId draft_binary(Draft *d, Prim prim, ValueId a, ValueId b) {
  return draft_map(d, prim, map_result_type(prim, value_type(d, a)), false, 2, (ValueId[]){a, b});
}

ValueId draft_select(Draft *d, ValueId condition, ValueId a, ValueId b) {
  return a == b ? a : draft_map(d, PRIM_SELECT, value_type(d, a), false, 3, (ValueId[]){condition, a, b});
}

ValueId draft_convert(Draft *d, ValueId value, DType type) {
  return value_type(d, value) == type ? value : draft_map(d, PRIM_ASTYPE, type, false, 1, &value);
}

ValueId draft_narrow(Draft *d, ValueId value, DType stored) {
  DType type = dtype_widened(stored);
  if (type == stored || is_exact_in(d, value, stored)) return value;
  return draft_add(d, (DraftInstr){.instr = {.kind = INSTR_NARROW,
                                             .type = type,
                                             .operand_count = 1,
                                             .operands = {value},
                                             .stored = stored},
                                   .exact_in = stored});
}

int draft_argument(Draft *d, BufferId id) {
  for (size_t i = 0; i < d->arguments.count; i++)
    if (d->arguments.items[i].buffer == id) return (int)i;
  PUSH(d->f->scratch, &d->arguments, (KernelArgument){.buffer = id});
  return (int)d->arguments.count - 1;
}
