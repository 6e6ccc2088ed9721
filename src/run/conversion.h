// A given array on its way to an input's declared type.
#pragma once

#include "graph/graph.h"
#include "io/tensors.h"

typedef struct {
  NamedTensor array;
  const char *path;
  bool is_table; // it has no type or rank of its own
} Offer;

// Whether a table can be an array of this shape: one row or column may be laid out in any way.
bool table_fits(Shape table, Shape shape);
// The first of a table's numbers that the type cannot hold even rounded, or -1.
int64_t plain_first_misfit(Tensor t, DType dtype);

// Fails unless the array can be the input's value. Gives how it will be converted, or NULL if there is
// nothing to say.
const char *offer_check(Context *cx, const GraphInput *input, const Offer *offer);
// Fails if a finite value would become infinite, or if a table's does not fit the type.
Tensor offer_convert(Context *cx, const GraphInput *input, const Offer *offer);
