// The usual end of a layer, in one loop: float32 sums plus a bias or a residual or both, and perhaps a ReLU.
// A tile program takes longer to start, which shows where the depth is short.
#pragma once

#include "compile/contraction.h"
#include "cpu/isa.h"
#include "cpu/tile/program.h"

// An array of float32 whose rows are dense, and counted through the batch.
typedef struct {
  int argument;
  int64_t offset, pitch;
} PlainRows;

typedef struct {
  int addend_count;
  PlainRows addends[2], result; // added in this order
  bool has_relu;
} PlainEpilogue;

// NULL if the step's epilogue is anything else.
const PlainEpilogue *plain_epilogue(Context *cx, const Step *step);

typedef struct SumsBlock SumsBlock;
typedef void FinishPlainly(const PlainEpilogue *epilogue, const Span *arguments, const SumsBlock *block,
                           int64_t pitch);
ISA_DECLARE(FinishPlainly, finish_plainly);
