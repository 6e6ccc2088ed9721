// From a group to a kernel.
#pragma once

#include "compile/fusion/groups.h"

typedef VEC(const Node *) NodeList;

// The kernel's arguments are storage ids. `members` gets the primitives that it computes, in order.
Kernel *lower_group(Fusion *f, const Group *group, NodeList *members);

// Copies `count` elements from one buffer to another.
Kernel *kernel_copying(Context *cx, BufferId from, BufferId to, DType dtype, int64_t count);

// A kernel whose rows are cut in parts, and the one that merges what the parts found.
typedef struct {
  Kernel *partial, *finish;
} SplitKernel;
// `temporary` gives a buffer of that many bytes.
SplitKernel kernel_split(Context *cx, const Kernel *whole, int64_t parts,
                         BufferId (*temporary)(void *owner, int64_t bytes), void *owner);

// The bytes that need not be read again if a kernel over rows also does the sums of one over the same
// columns; 0 if it cannot.
int64_t column_sums_saving(const Kernel *rows, const Kernel *columns);
// The kernel that does both. `partial` is the first half of `columns`, with a part for each band.
Kernel *kernel_with_column_sums(Context *cx, const Kernel *rows, const Kernel *partial);

// Drops the instructions and arguments that nothing needs, and works out each instruction's `varies` and
// `sweep`. A STORE's `varies` must be set already.
void kernel_remove_dead_code(Context *cx, Kernel *k, Instr *instrs);

// Rewrites each Affine of the instruction.
typedef Affine AffineChange(void *state, const Affine *affine);
void instr_change_affines(Context *cx, Instr *instr, AffineChange *change, void *state);
