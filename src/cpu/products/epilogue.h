// A contraction's kernel, run on one block of the sums at a time.
#pragma once

#include "compile/contraction.h"
#include "cpu/call.h"
#include "cpu/products/plain_epilogue.h"

// The size that most blocks have and none exceeds, and the elements from one row of any block to the next.
typedef struct {
  int64_t rows, columns, pitch;
} BlockShape;

typedef struct {
  const PlainEpilogue *plain; // unless NULL, it takes the place of the tiles
  const TileProgram *tiles;
  EpilogueKind kind;
  const int64_t *row_units, *column_units; // as in a Range
  int64_t
      row_step; // N where blocks are whole rows with no gaps, so that one range has every axis; otherwise 1
  int64_t pitch;
  int64_t scratch_at, scratch_bytes; // in the workspace, for each thread
} Epilogue;

// Sums in the widened type. Rows are counted through the batch. Where the epilogue reduces, a block holds all
// of one part of that axis, within one matrix.
typedef struct SumsBlock {
  int64_t row, column, rows, columns, part;
  const void *values[MAX_CORES];
} SumsBlock;

// What blocks of so many columns will have, or NULL.
const PlainEpilogue *choose_plain_epilogue(Context *cx, const Step *step, int64_t columns);
// Adds to the step's workspace.
Epilogue epilogue_lower(Context *cx, Step *step, BlockShape shape, int threads);
void epilogue_finish(const Epilogue *epilogue, const Call *call, const Span *arguments,
                     const SumsBlock *block, int thread);

// Whether all that it does is to store the sums in rows, which a product may then do itself.
bool epilogue_only_stores(const Step *step, EpilogueMatrix *result);
