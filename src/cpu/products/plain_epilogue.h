// The usual end of a layer, in one loop: float32 sums plus a bias or a residual or both, and perhaps a
// clipping activation. A tile program takes another pass, which shows where the depth is short.
#pragma once

#include "compile/contraction.h"
#include "cpu/calls/block_finish.h"
#include "cpu/isa.h"
#include "cpu/tile/program.h"

// An array of float32 whose rows are dense, and counted through the batch.
typedef struct {
  int argument;
  int64_t offset, pitch;
} PlainRows;

typedef struct {
  int addend_count;
  PlainRows addends[MOST_ADDENDS], result; // added in this order
  Activation activation;
} PlainEpilogue;

// NULL if the step's epilogue is anything else.
const PlainEpilogue *plain_epilogue(Context *cx, const Step *step);

// For the block that starts at this place in the result.
BlockFinish plain_finish(const PlainEpilogue *epilogue, const Span *arguments, int64_t row, int64_t column);

// For sums that have been stored.
typedef void FinishPlainly(const BlockFinish *finish, FloatRows sums, int64_t rows, int64_t columns);
ISA_DECLARE(FinishPlainly, finish_plainly);
