// Strided arrays on the host, and loops over their elements by the scalar rules.
#pragma once

#include "graph/scalar.h"
#include "graph/shape.h"

typedef struct {
  DType dtype;
  Shape shape;
  char *data;
  int64_t *strides; // in bytes; 0 along an axis that repeats one element
} Strided;

Strided strided_from(Context *cx, Tensor tensor);
// A copy of the description, whose strides may then be changed.
Strided strided_view(Context *cx, Strided x, Shape shape);
Strided strided_broadcast(Context *cx, Strided x, Shape shape);
// With extent 1 along the axes that repeat.
Strided strided_distinct(Context *cx, Strided x);
bool strided_is_row_major(Strided x);

// The arrays have one shape. This converts as astype does.
void strided_copy(Strided to, Strided from);
// to = prim(operands), for a MAP row or SELECT. `in_order` visits the elements in row-major order, so that
// `to` may repeat them or overlap an operand.
void strided_map(Prim prim, Strided to, const Strided *operands, int count, bool in_order);
