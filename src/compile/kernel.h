// The form of a fused kernel, from which both back ends generate code.
//
// A kernel visits every position of its axes. Each position of the outer axes is a row. A row makes one or
// more sweeps over the inner axes, and a sweep may use what the reductions of earlier sweeps found. A
// kernel with no inner axes is pointwise.
//
// Its instructions are scalar, in dependency order, and each names its value by its own index. Values have
// widened types (graph/dtype.h). One that varies with no inner axis is a row value.
#pragma once

#include "graph/graph.h"

typedef int32_t ValueId;
typedef int32_t BufferId;
#define NO_BUFFER (-1)

typedef struct {
  ValueId value; // has the kernel's index type
  int64_t scale;
} IndexTerm;

// offset + the sum of strides[axis] * position[axis] + the sum of the terms. Strides may be negative.
typedef struct {
  int64_t offset;
  const int64_t *strides;
  int term_count;
  const IndexTerm *terms;
} Affine;

// Holds where 0 <= index < extent.
typedef struct {
  Affine index;
  int64_t extent;
} Guard;

typedef enum {
  INSTR_CONSTANT, // `constant`
  INSTR_INDEX,    // `index` as a number of the kernel's index type
  INSTR_INSIDE,   // whether all `guards` hold
  INSTR_LOAD, // element `index` of `argument`, widened from `stored`; where a guard fails, `constant` with no
              // access. That is zero unless the target fills_loads
  INSTR_MAP,  // `prim` of the operands: a MAP row, or SELECT, ASTYPE or BITCAST between widened types
  INSTR_NARROW, // the operand rounded or wrapped as if it were stored as `stored` and loaded again
  INSTR_CHECK,  // the integer operand if it lies in [0, extent); otherwise 0, and `fault` is recorded
  INSTR_REDUCE, // a reducer's state over the inner axes, read only by INSTR_FIELD; `type` is that of operand
                // 0
  INSTR_FIELD,  // `field` of the operand's final state
  INSTR_SCAN,   // the inclusive running `reducer` of the operand, in row-major order of the inner axes
  INSTR_STORE,  // the operand, narrowed to `stored`, to element `index` of `argument` where the guards hold
} InstrKind;

// What will do for a MAP. All treat NaN, infinities and signed zeros alike, and none flushes subnormals.
typedef enum {
  ACCURACY_FULL,
  // A quotient by a broadcast divisor that is only a step on the way. It is correctly rounded unless the
  // dividend is under 2^-100 or the result is not normal, and then within 2 ULP.
  ACCURACY_INNER,
  // The value only goes on to a 16-bit result: a relative error up to 2^-16, but 1 + erf(x) must keep 13 bits
  // where the exact function has them.
  ACCURACY_RELAXED,
  // A relaxed erf that is only added to 1, so that its error near zero need not be relative.
  ACCURACY_OFFSET,
} Accuracy;

typedef struct {
  InstrKind kind;
  DType type;
  int operand_count;
  ValueId operands[3];
  Axes varies; // the axes that it depends on; a STORE varies with all of them or with exactly the outer ones
  int sweep;   // the first sweep that can compute it; a row value is ready before that sweep starts

  Prim prim;
  Accuracy accuracy;

  // A REDUCE steps with operand 0, and for ARGMIN and ARGMAX with its uint32 position in operand 1; positions
  // come in no set order. With `merges`, its operands are instead the fields of a state to merge.
  Reducer reducer;
  bool merges;
  int field;

  int argument;
  DType stored;
  Affine index; // in elements of `stored`
  int guard_count;
  const Guard *guards;
  // A STORE that writes the float32 sum of its operand over each band of rows. In its index, the number of
  // the band stands for the row.
  bool sums_band;
  bool is_exact; // a STORE whose operand needs no narrowing

  Scalar constant;
  int64_t extent;
  uint32_t fault; // an index into Plan.faults
} Instr;

// A buffer that the kernel uses. One that is both read and written is loaded only at the element that the
// same position later stores, and only in a pointwise kernel.
typedef struct {
  BufferId buffer;
  bool is_read, is_written;
  bool is_fixed; // no step ever writes it
} KernelArgument;

typedef struct {
  // The outer axes come first. Within each set, axes go from the largest strides to the smallest. Every
  // extent is at least 2, and a kernel over one element has no axes.
  int axis_count, outer_count;
  const int64_t *extents;
  // The axis along which most bytes lie next to each other: the last outer or the last inner one, or -1 with
  // no axes. When a kernel with inner axes has it among the outer ones, it reduces down columns.
  int vector_axis;
  // Each row is cut in extents[0] parts, and outer axis 0 says which part this is. The back end shares the
  // inner positions out among the parts in any fixed way; a part that gets none stores the initial state.
  bool is_split;
  // If not 0, the kernel has one outer and one inner axis, and the back end deals the rows out among this
  // many bands in any fixed way.
  int64_t bands;
  // A hint for a pointwise kernel: only the end of an array that it reads is still in the cache, so it does
  // well to visit its positions from the last to the first.
  bool prefers_backwards;
  int sweep_count;  // 0 if pointwise; row values after the last sweep have sweep == sweep_count
  DType index_type; // int32 where every index and count of positions is proved to fit, otherwise int64

  int instr_count;
  const Instr *instrs;
  int argument_count;
  KernelArgument *arguments;
} Kernel;

static inline Axes kernel_outer_axes(const Kernel *k) { return axes_below(k->outer_count); }
static inline Axes kernel_inner_axes(const Kernel *k) {
  return axes_below(k->axis_count) & ~kernel_outer_axes(k);
}
static inline bool is_row_value(const Kernel *k, const Instr *instr) {
  return instr->kind != INSTR_REDUCE && !(instr->varies & kernel_inner_axes(k));
}
static inline bool instr_has_index(const Instr *instr) {
  return instr->kind == INSTR_INDEX || instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE;
}
static inline bool instr_has_argument(const Instr *instr) {
  return instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE;
}
int64_t kernel_rows(const Kernel *k);
int64_t kernel_row_length(const Kernel *k);

// Every value that an instruction reads: its operands, and the terms of its index and guards.
#define MAX_INSTR_READS 512
int instr_reads(const Instr *instr, ValueId reads[MAX_INSTR_READS]);

// A copy whose terms have the values `new_ids[value]`.
Affine affine_renumbered(Context *cx, const Affine *affine, const ValueId *new_ids);

// Marks in `needed` (one entry per instruction) the REDUCEs, and the STOREs and CHECKs that vary with an
// inner axis, of sweep `sweep`, and all that they read apart from row values. What an earlier sweep also
// needed is computed again, unless `held` (which may be NULL) says that the back end kept it.
void kernel_sweep_needs(const Kernel *k, int sweep, const bool *held, bool *needed);

bool kernel_has(const Kernel *k, InstrKind kind);
// Whether its rows can be cut in parts: it has one sweep, with reductions and no scan.
bool kernel_can_split(const Kernel *k);

// A listing for people.
const char *kernel_text(Context *cx, const Kernel *k);
