// Stable sorting of rows, for SORT, ARGSORT and SCATTER.
#pragma once

#include "cuda/actions.h"

// Element i of row r is at r / inner * outer_stride + r % inner * inner_stride + i * step.
typedef struct {
  int64_t count, length;
  int64_t inner, outer_stride, inner_stride, step;
} SortRows;

typedef struct {
  DType dtype;
  int64_t bound; // if not 0, the elements are integers in [0, bound)
  SortRows rows;
  Place source;
  Place values, positions; // row-major results, either of which may be NULL_PLACE; positions are uint32
} Sort;

void add_sort(Lowering *lowering, const Sort *sort);
// The struct of sort_order.cuh that makes its keys.
const char *sort_order(Context *cx, const Sort *sort);

// select.c, for a call with SortAttrs.
bool selection_suits(const Node *call);
void add_selection(Lowering *lowering, const Sort *sort);
