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
  bool is_per_row;    // a store
} DraftInstr;

typedef struct {
  Fusion *f;
  const Group *group;
  const Index *inner; // the group's, or NULL
  DType index_type;
  bool overflows; // some index does not fit the index type
  int cut_count;
  int64_t cuts[MAX_CUTS]; // ascending from 1 to the group's size, each dividing the next
  VEC(DraftInstr) instrs;
  VEC(KernelArgument) arguments;
  Map equal_instrs, values, affines;
  NodeList members;
} Draft;

static inline DType value_type(const Draft *d, ValueId value) { return d->instrs.items[value].instr.type; }

// draft.c
ValueId draft_add(Draft *d, DraftInstr draft);
ValueId draft_constant(Draft *d, DType dtype, Scalar value);
ValueId draft_integer(Draft *d, DType type, int64_t value);
ValueId draft_map(Draft *d, Prim prim, DType type, bool relaxed, int count, const ValueId *operands);
ValueId draft_binary(Draft *d, Prim prim, ValueId a, ValueId b);
ValueId draft_select(Draft *d, ValueId condition, ValueId a, ValueId b);
ValueId draft_convert(Draft *d, ValueId value, DType type);
ValueId draft_narrow(Draft *d, ValueId value, DType stored);
int draft_argument(Draft *d, BufferId id);

// addresses.c
// Makes the digits of the index axes of their own where earlier cuts allow it.
void draft_cut(Draft *d, const Index *index);
ValueId draft_index(Draft *d, const Index *index, DType type);
ValueId draft_inside(Draft *d, const Term *bounds, int count);
// A LOAD or STORE at `index`, guarded by the bounds in it.
ValueId draft_access(Draft *d, DraftInstr access, const Index *index);

// values.c
ValueId draft_value(Draft *d, const Node *node, const Index *index);
// The same index with no trace of the inner digits, for one known not to change along a row.
const Index *per_row(Draft *d, const Index *index);

// axes.c
// `lows` gets the digit of each axis. The digits in `without` are no axis.
Kernel *draft_finish(Draft *d, const Index *without, int64_t lows[MAX_CUTS]);
