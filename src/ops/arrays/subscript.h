// What subscripts select from an array, and reading and replacing that.
#pragma once

#include "ops/table.h"

// Along one axis: start + i * step for i below `count`, moved by `index` where there is one.
typedef struct {
  int64_t start, step, count;
  Node *index; // checked; it broadcasts to the selection's `indices`
} AxisChoice;

// The selected elements are [before, N, after], where N runs over `indices` and stands before the first axis
// that has an index. `shape` is how the user sees them.
typedef struct {
  AxisChoice axes[MAX_RANK];
  Shape indices;
  bool indices_lead; // N comes first in `shape`
  Shape shape;
} Selection;

// An int as a position along an axis of x; a negative one counts from the end.
int64_t to_position(Graph *g, Value index, const Node *x, int axis);

// In placing the axes of index arrays, MLX counts an int as one of them when it reads, but not when it
// writes.
typedef enum { FOR_READING, FOR_WRITING } Access;
Selection select_subscripts(Graph *g, const Node *x, Value subscripts, Access access);

Node *build_selected(Graph *g, Node *x, const Selection *selection);
// `values` has the type of x, and broadcasts to the selection's shape.
Node *build_selection_update(Graph *g, Node *x, const Selection *selection, Node *values, ScatterOp op);
