// One strided batch of matrix products through cuBLASLt.
#pragma once

#include "cuda/actions.h"

// Row-major, unless it is transposed. Strides count elements.
typedef struct {
  int64_t leading_stride, batch_stride;
  int32_t is_transposed;
  int32_t alignment; // in bytes, of every matrix of the batch
} MatrixLayout;

// result [m, n] = alpha * a [m, k] @ b [k, n] + beta * c [m, n] + bias [n]. Only `a` and `b` may
// be transposed. It has no padding, as its bytes are the key of the choice of algorithm.
typedef struct {
  int64_t batch, m, n, k;
  MatrixLayout a, b, c, result;
  DType dtype;
  int32_t is_widened; // the result of 16-bit operands is float32, and has nothing added
  int16_t has_c, has_bias;
  int32_t allows_tf32;
  int64_t workspace_bytes;
} ProductShape;

typedef struct {
  ProductShape shape;
  double alpha, beta;
  Place a, b, c, bias, result, workspace;
} Product;

static inline DType product_result_type(const ProductShape *shape) {
  return shape->is_widened ? DT_FLOAT32 : shape->dtype;
}

void add_product(Lowering *lowering, const Product *product);
// The same, through padded copies where those are faster.
void add_realigned_product(Lowering *lowering, Product product);
// Copies the 16-bit array at `place` to a workspace, in its realigned_layout.
Place add_realigned_lines(Lowering *lowering, Place place, const Layout *layout, int along);
// fallback.c
const Action *prepare_fallback(const Running *running, const Product *product);
