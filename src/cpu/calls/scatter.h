// The loops that apply a scatter's updates.
#pragma once

#include "compile/backend.h"
#include "cpu/calls/calls.h"

// From this width on, a row's work outweighs each task's look at its index.
#define WIDE_ROW 16

// Some updates of one batch, and the region of the table that they are applied to.
typedef struct {
  void *table;
  float *sums;         // as many as the table has elements
  const void *updates; // row-major
  const void *indices;
  bool has_long_indices;
  int64_t count, width;
  int64_t index_strides[2];
  int64_t first_row, end_row, first_column, end_column;
} Patch;

typedef void PatchLoop(Patch patch);

// 16-bit floats add up in float32, and are rounded once. `open` and `close` read no updates.
typedef struct {
  PatchLoop *open, *add, *multiply, *close;
} HalfLoops;

typedef struct {
  PatchLoop *combine[DT_COUNT][SCATTER_MAX + 1];
  HalfLoops float16, bfloat16;
} ScatterLoops;

ISA_DECLARE(const ScatterLoops, scatter_loops);

ScatterMethod cpu_scatter_method(const Device *device, const Node *scatter);
