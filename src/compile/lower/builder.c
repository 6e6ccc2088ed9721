// Scalar instructions, each written once.
#include "compile/lower/builder.h"

#include <string.h>

typedef struct {
  int32_t kind, type, operands[3], prim, accuracy, reducer, field, argument, stored;
  uint32_t fault;
  uint64_t constant;
  int64_t extent;
  const Index *index;
  const Term *guards;
} InstrKey;

ValueId builder_add(KernelBuilder *kb, PendingInstr pending) {
  const Instr *i = &pending.instr;
  InstrKey key = {i->kind,       i->type,         {i->operands[0], i->operands[1], i->operands[2]},
                  i->prim,       i->accuracy,     i->reducer,
                  i->field,      i->argument,     i->stored,
                  i->fault,      i->constant.u64, i->extent,
                  pending.index, pending.guards};
  void **known = map_slot(kb->f->scratch, &kb->equal_instrs, &key, sizeof key);
  if (*known) return *(ValueId *)*known;
  ValueId id = (ValueId)kb->instrs.count;
  *known = COPY_ARRAY(kb->f->scratch, &id, 1);
  PUSH(kb->f->scratch, &kb->instrs, pending);
  return id;
}

ValueId builder_constant(KernelBuilder *kb, DType dtype, Scalar value) {
  return builder_add(
      kb, (PendingInstr){.instr = {.kind = INSTR_CONSTANT, .type = dtype_widened(dtype), .constant = value}});
}

ValueId builder_integer(KernelBuilder *kb, DType type, int64_t value) {
  return builder_constant(kb, type, scalar_from_int(type, value));
}

bool is_exact_in(const KernelBuilder *kb, ValueId value, DType stored) {
  const PendingInstr *pending = &kb->instrs.items[value];
  if (pending->instr.kind != INSTR_CONSTANT) return pending->exact_in == stored;
  return scalar_convert(pending->instr.type, stored, pending->instr.constant).u64 ==
         pending->instr.constant.u64;
}

// The narrow type that holds the result of an op that gives one of its operands, or changes only a sign.
static DType exactness(const KernelBuilder *kb, Prim prim, DType type, int count, const ValueId *operands) {
  bool chooses = prim == PRIM_SELECT || prim == PRIM_MAXIMUM || prim == PRIM_MINIMUM;
  if (!chooses && !(type == DT_FLOAT32 && (prim == PRIM_NEGATIVE || prim == PRIM_ABS))) return DT_BOOL;
  int first = prim == PRIM_SELECT;
  DType stored = kb->instrs.items[operands[first]].exact_in;
  if (stored == DT_BOOL) stored = kb->instrs.items[operands[count - 1]].exact_in;
  for (int i = first; i < count && stored != DT_BOOL; i++)
    if (!is_exact_in(kb, operands[i], stored)) return DT_BOOL;
  return stored;
}

static bool is_plus_zero(const KernelBuilder *kb, ValueId value) {
  const Instr *instr = &kb->instrs.items[value].instr;
  return instr->kind == INSTR_CONSTANT && instr->constant.u64 == 0;
}

// Only the sum of two negative zeros is one.
static bool avoids_minus_zero(const KernelBuilder *kb, Prim prim, const ValueId *operands) {
  if (prim == PRIM_ASTYPE) return !dtype_is_inexact(value_type(kb, operands[0]));
  for (int i = 0; i < 2 && prim == PRIM_ADD; i++)
    if (is_plus_zero(kb, operands[i]) || kb->instrs.items[operands[i]].avoids_minus_zero) return true;
  return false;
}

ValueId builder_map(KernelBuilder *kb, Prim prim, DType type, Accuracy accuracy, int count,
                    const ValueId *operands) {
  // The gradients of windows add many zeros.
  for (int i = 0; i < 2 && prim == PRIM_ADD; i++)
    if (is_plus_zero(kb, operands[i]) && kb->instrs.items[operands[!i]].avoids_minus_zero)
      return operands[!i];
  PendingInstr map = {.instr = {.kind = INSTR_MAP, .type = type, .prim = prim, .operand_count = count},
                      .exact_in = exactness(kb, prim, type, count, operands),
                      .avoids_minus_zero = avoids_minus_zero(kb, prim, operands)};
  map.instr.accuracy = prim_info[prim].cost > 3 ? accuracy : ACCURACY_FULL;
  memcpy(map.instr.operands, operands, (size_t)count * sizeof *operands);
  return builder_add(kb, map);
}

ValueId builder_binary(KernelBuilder *kb, Prim prim, ValueId a, ValueId b) {
  return builder_map(kb, prim, map_result_type(prim, value_type(kb, a)), ACCURACY_FULL, 2, (ValueId[]){a, b});
}

ValueId builder_select(KernelBuilder *kb, ValueId condition, ValueId a, ValueId b) {
  return a == b ? a
                : builder_map(kb, PRIM_SELECT, value_type(kb, a), ACCURACY_FULL, 3,
                              (ValueId[]){condition, a, b});
}

ValueId builder_convert(KernelBuilder *kb, ValueId value, DType type) {
  return value_type(kb, value) == type ? value : builder_map(kb, PRIM_ASTYPE, type, ACCURACY_FULL, 1, &value);
}

ValueId builder_narrow(KernelBuilder *kb, ValueId value, DType stored) {
  DType type = dtype_widened(stored);
  if (type == stored || is_exact_in(kb, value, stored)) return value;
  return builder_add(kb, (PendingInstr){.instr = {.kind = INSTR_NARROW,
                                                  .type = type,
                                                  .operand_count = 1,
                                                  .operands = {value},
                                                  .stored = stored},
                                        .exact_in = stored});
}

int builder_argument(KernelBuilder *kb, BufferId id) {
  for (size_t i = 0; i < kb->arguments.count; i++)
    if (kb->arguments.items[i].buffer == id) return (int)i;
  PUSH(kb->f->scratch, &kb->arguments, (KernelArgument){.buffer = id});
  return (int)kb->arguments.count - 1;
}
