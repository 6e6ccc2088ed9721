// How a dense product is cut in panels.
#pragma once

#include "cpu/products/panel.h"

// Starting an epilogue takes as long as finishing several hundred sums, so smaller blocks are gathered.
#define LEAST_BLOCK_SUMS 2048

typedef struct {
  int64_t m, n, k, batches;
  int cores;
  EpilogueKind kind;
  bool uses_blas, skips_blocks;
  bool can_prepack; // the weights are constant, and worth packing ahead unless they are streamed
  int64_t depth_unit, column_unit; // that the weights' blocks allow cuts at
  Packing packing;
  int threads;
  int64_t panel_rows, panel_columns;
  int64_t row_panels, column_panels;
  int64_t parts, part_depth; // a result too small for the threads is summed in parts of the depth (split-K)
  int64_t panels, panels_per_task;
  int64_t thread_floats; // of a packed product's workspace
} PanelGrid;

bool uses_blas(const Node *node);
// Whether it is worth packing the operand along the reduced axis, so that each group of lines sees all of a
// part.
bool grid_reduces(const Node *node, EpilogueKind kind);
PanelGrid choose_grid(const Step *step);
