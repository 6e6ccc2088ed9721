// What both back ends need to know of a step whose call is a SCATTER.
//
// Its kernel, the loader, is pointwise over the updates [B, N, W]. It stores them, row-major, to an argument
// that is no buffer, and the indices to another if the method takes those too. The back end runs it wherever
// it wants them. The step's operands are the table, which is also its result, and the indices if stored.
#pragma once

#include "compile/contraction.h"

typedef enum {
  SCATTER_SORTS,           // indices are stored, and rows of updates are wanted in no set order
  SCATTER_STREAMS_UPDATES, // indices are stored, and updates are wanted in their order
  SCATTER_STREAMS_ALL,     // the loader gives both, in their order
} ScatterMethod;

enum { SCATTER_TABLE, SCATTER_INDEX, SCATTER_UPDATES };

// The arguments, which are numbered as those between a contraction and its epilogue.
#define LOADED_UPDATES sums_of_core(0)
#define LOADED_INDICES sums_of_core(1)

static inline bool is_loader_result(const Kernel *k, const Instr *instr) {
  return instr->kind == INSTR_STORE && core_of_sums(k->arguments[instr->argument].buffer) >= 0;
}

// By axis: its stride in the updates. The loader's stores come last.
static inline const int64_t *loader_places(const Kernel *k) {
  return k->instrs[k->instr_count - 1].index.strides;
}
