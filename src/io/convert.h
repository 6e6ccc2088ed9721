// The elements of arrays on the host, and conversions between their types.
#pragma once

#include "graph/scalar.h"
#include "io/tensors.h"

static inline Scalar tensor_element(Tensor t, int64_t index) {
  return scalar_load(t.dtype, (const char *)t.data + index * dtype_size(t.dtype));
}
// The exact value of a bool or an integer.
__int128 scalar_to_integer(DType dtype, Scalar value);

// Rounds `count` floats to a float type.
void floats_store(DType dtype, const float *values, int64_t count, void *to);

// As astype, on all threads.
Tensor tensor_convert(Context *cx, Tensor t, DType dtype);
// With this shape. A single element is repeated.
Tensor tensor_filled(Context *cx, Tensor t, Shape shape);
// The first element of a bool or integer array that `dtype` cannot hold exactly, or -1.
int64_t tensor_first_misfit(Tensor t, DType dtype);
// Bytes of 8-bit floats as float32.
Tensor tensor_from_fp8(Context *cx, Tensor t, Fp8Format format);
// Kernels count on a bool being 0 or 1, while a file may hold any byte for true.
Tensor tensor_with_plain_bools(Context *cx, Tensor t);
