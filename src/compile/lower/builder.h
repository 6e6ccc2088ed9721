// A kernel being written. Its axes are not known yet: each digit that an index mentions cuts the position
// further, and indices become strides when all cuts are made.
#pragma once

#include "compile/lower/lower.h"

#define MAX_CUTS 64

typedef struct {
  Instr instr;
  const Index *index; // of digits and values only, as are the guards'
  const Term *guards; // BOUNDED atoms
  DType exact_in;     // a narrower stored type that already holds the value exactly, or DT_BOOL
  bool avoids_minus_zero;
  bool is_per_row; // a store
} PendingInstr;

typedef struct {
  Fusion *f;
  const Group *group;
  const Index *inner; // the group's, or NULL
  DType index_type;
  bool overflows; // some index does not fit the index type
  int cut_count;
  int64_t cuts[MAX_CUTS]; // ascending from 1 to the group's size, each dividing the next
  VEC(PendingInstr) instrs;
  VEC(KernelArgument) arguments;
  Map equal_instrs, values, affines;
  NodeList members;
} KernelBuilder;

static inline DType value_type(const KernelBuilder *kb, ValueId value) {
  return kb->instrs.items[value].instr.type;
}

// builder.c
ValueId builder_add(KernelBuilder *kb, PendingInstr pending);
ValueId builder_constant(KernelBuilder *kb, DType dtype, Scalar value);
ValueId builder_integer(KernelBuilder *kb, DType type, int64_t value);
ValueId builder_map(KernelBuilder *kb, Prim prim, DType type, Accuracy accuracy, int count,
                    const ValueId *operands);
ValueId builder_binary(KernelBuilder *kb, Prim prim, ValueId a, ValueId b);
ValueId builder_select(KernelBuilder *kb, ValueId condition, ValueId a, ValueId b);
ValueId builder_convert(KernelBuilder *kb, ValueId value, DType type);
bool is_exact_in(const KernelBuilder *kb, ValueId value, DType stored);
ValueId builder_narrow(KernelBuilder *kb, ValueId value, DType stored);
int builder_argument(KernelBuilder *kb, BufferId id);

// addresses.c
// Makes the digits of the index axes of their own where earlier cuts allow it.
void builder_cut(KernelBuilder *kb, const Index *index);
ValueId builder_index(KernelBuilder *kb, const Index *index, DType type);
ValueId builder_inside(KernelBuilder *kb, const Term *bounds, int count);
// A LOAD or STORE at `index`, guarded by the bounds in it.
ValueId builder_access(KernelBuilder *kb, PendingInstr access, const Index *index);

// values.c
ValueId builder_value(KernelBuilder *kb, const Node *node, const Index *index);
// The same index with no trace of the inner digits, for one known not to change along a row.
const Index *per_row(KernelBuilder *kb, const Index *index);

// axes.c
// `lows` gets the digit of each axis. The digits in `without` are no axis.
Kernel *builder_finish(KernelBuilder *kb, const Index *without, int64_t lows[MAX_CUTS]);
