// MATMUL as strided batches of library products.
#include "base/numbers.h"
#include "cuda/calls.h"
#include "cuda/calls/products/cublas.h"

enum { OPERAND_A, OPERAND_B, OPERAND_C, OPERAND_BIAS };

#define TINY_EXTENT 8                // products no larger than this in every axis unroll into fused kernels
#define BYTES_WORTH_A_CALL (4 << 20) // copying this much costs as much as one more call
#define FIRST_ARCH_WITH_BFLOAT16 80
#define MIN_WORKSPACE_BYTES (1 << 20)
#define MAX_WORKSPACE_BYTES (32 << 20)
#define MOST_SPLITS 64 // of the inner axis, each with its own partial result

static int64_t extent(const Layout *layout, int axis) {
  return layout->shape.dims[layout->shape.rank + axis];
}
static int64_t stride(const Layout *layout, int axis) { return layout->strides[layout->shape.rank + axis]; }
static int batch_rank(const Layout *layout) { return layout->shape.rank - 2; }
static bool has_epilogues(DType dtype) { return dtype_widened(dtype) == DT_FLOAT32; }

static bool claims(const CudaDevice *device, const Node *node) {
  int64_t m = node_dim(node, -2), n = node_dim(node, -1), k = node_dim(node->operands[OPERAND_A], -1);
  int64_t largest = max64(max64(m, n), k);
  if (min64(min64(m, n), k) <= 1 || largest <= TINY_EXTENT || largest > INT32_MAX) return false;
  if (node->dtype == DT_BFLOAT16 && device->limits.arch < FIRST_ARCH_WITH_BFLOAT16) return false;
  if (node->operand_count > OPERAND_BIAS && !has_epilogues(node->dtype)) return false;
  // The library's ReLU turns NaN into 0, and the tanh of its GELU is too rough for float32.
  int64_t activation = ATTRS(MatmulAttrs, node)->activation;
  return activation == ACTIVATION_NONE || (activation == ACTIVATION_GELU_TANH && dtype_is_half(node->dtype));
}

// The first batch axis from which on one stride steps through all the matrices.
static int first_uniform_axis(const Layout *layout) {
  int inner = -1;
  for (int axis = batch_rank(layout) - 1; axis >= 0; axis--) {
    if (layout->shape.dims[axis] == 1) continue;
    if (inner >= 0 && layout->strides[axis] != layout->strides[inner] * layout->shape.dims[inner])
      return axis + 1;
    inner = axis;
  }
  return 0;
}

static int64_t batch_stride(const Layout *layout) {
  for (int axis = batch_rank(layout) - 1; axis >= 0; axis--)
    if (layout->shape.dims[axis] > 1) return layout->strides[axis];
  return 0;
}

// Of the start of every row or column of every matrix.
static int alignment(const Layout *layout) {
  int size = dtype_size(layout->dtype);
  int64_t elements = gcd64(layout->offset, BUFFER_ALIGNMENT / size);
  for (int axis = 0; axis < layout->shape.rank; axis++)
    if (layout->shape.dims[axis] > 1 && (axis < batch_rank(layout) || layout->strides[axis] != 1))
      elements = gcd64(elements, layout->strides[axis]);
  return (int)elements * size;
}

static bool lies_along(const Layout *layout, int along, int across) {
  return stride(layout, along) == 1 && stride(layout, across) >= extent(layout, along) &&
         stride(layout, across) <= INT32_MAX;
}

static MatrixLayout matrix_layout(const Layout *layout) {
  bool is_transposed = !lies_along(layout, -1, -2);
  return (MatrixLayout){stride(layout, is_transposed ? -1 : -2), batch_stride(layout), is_transposed,
                        alignment(layout)};
}

// Whether `c` is one row, repeated, that the bias epilogue can add.
static bool is_bias(const Node *call, const Layout *c) {
  if (call->operand_count > OPERAND_BIAS || !has_epilogues(c->dtype) || ATTRS(MatmulAttrs, call)->beta != 1)
    return false;
  for (int axis = 0; axis < c->shape.rank - 1; axis++)
    if (c->shape.dims[axis] > 1 && c->strides[axis]) return false;
  return stride(c, -1) == 1 && alignment(c) >= VECTOR_BYTES;
}

// Batch axes that no one stride steps through take a call each.
static bool is_better_copied(const Layout *layout) {
  int64_t calls = shape_size_of(layout->shape, axes_below(first_uniform_axis(layout)));
  return calls > 1 && shape_size(layout->shape) / calls * dtype_size(layout->dtype) < BYTES_WORTH_A_CALL;
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  (void)device;
  if (operand == OPERAND_BIAS) return false;
  if (operand == OPERAND_C && is_bias(call, layout)) return true;
  for (int axis = 0; axis < batch_rank(layout); axis++)
    if (layout->shape.dims[axis] > 1 && layout->strides[axis] < 0) return false;
  bool is_matrix = lies_along(layout, -1, -2) || (operand != OPERAND_C && lies_along(layout, -2, -1));
  return is_matrix && !is_better_copied(layout);
}

static bool rows_run_on(MatrixLayout layout, int64_t rows) {
  return !layout.is_transposed && layout.batch_stride == rows * layout.leading_stride;
}

// A batch that shares one `b` is one taller product.
static void fold_batch(ProductShape *shape) {
  if (shape->b.batch_stride || shape->batch * shape->m > INT32_MAX) return;
  if (!rows_run_on(shape->a, shape->m) || !rows_run_on(shape->c, shape->m)) return;
  shape->m *= shape->batch;
  shape->batch = 1;
}

// The place of the matrix with this row-major index in the batch.
static Place matrix_place(Place first, const Layout *layout, int64_t index) {
  int64_t offset = 0;
  for (int axis = batch_rank(layout) - 1; axis >= 0; axis--) {
    offset += index % layout->shape.dims[axis] * layout->strides[axis];
    index /= layout->shape.dims[axis];
  }
  return place_after(first, offset * dtype_size(layout->dtype));
}

static ProductShape product_shape(const Step *step) {
  const Layout *operands = step->operands, *result = step->results;
  bool c_is_bias = step->operand_count > OPERAND_C && is_bias(step->call, &operands[OPERAND_C]);
  bool has_c = step->operand_count > OPERAND_C && !c_is_bias;
  int first_axis = 0;
  for (int i = 0; i <= (has_c ? OPERAND_C : OPERAND_B); i++)
    first_axis = (int)max64(first_axis, first_uniform_axis(&operands[i]));
  ProductShape shape = {
      .batch = shape_size_of(result->shape, axes_below(batch_rank(result)) & ~axes_below(first_axis)),
      .m = extent(result, -2),
      .n = extent(result, -1),
      .k = extent(&operands[OPERAND_A], -1),
      .a = matrix_layout(&operands[OPERAND_A]),
      .b = matrix_layout(&operands[OPERAND_B]),
      .c = matrix_layout(has_c ? &operands[OPERAND_C] : result),
      .result = matrix_layout(result),
      .dtype = result->dtype,
      .has_gelu = ATTRS(MatmulAttrs, step->call)->activation == ACTIVATION_GELU_TANH,
      .has_c = has_c,
      .has_bias = c_is_bias || step->operand_count > OPERAND_BIAS,
  };
  int64_t partial_bytes =
      min64(shape_size(result->shape), MAX_WORKSPACE_BYTES) * dtype_size(dtype_widened(shape.dtype));
  shape.workspace_bytes = clamp64(MOST_SPLITS * partial_bytes, MIN_WORKSPACE_BYTES, MAX_WORKSPACE_BYTES);
  return shape;
}

static void lower(Lowering *lowering) {
  const Step *step = lowering->step;
  const MatmulAttrs *attrs = ATTRS(MatmulAttrs, step->call);
  const ProductShape whole = product_shape(step);
  Product product = {whole, attrs->alpha, attrs->beta,
                     .workspace = add_workspace(lowering, whole.workspace_bytes)};
  if (whole.has_bias) product.bias = operand_place(step->operand_count - 1);
  product.shape.allows_tf32 = lowering->device->base.options.tf32 && whole.dtype == DT_FLOAT32;
  fold_batch(&product.shape);
  int64_t matrices = shape_size(step->results->shape) / (whole.m * whole.n);
  for (int64_t done = 0; done < matrices; done += whole.batch) {
    product.a = matrix_place(operand_place(OPERAND_A), &step->operands[OPERAND_A], done);
    product.b = matrix_place(operand_place(OPERAND_B), &step->operands[OPERAND_B], done);
    if (whole.has_c) product.c = matrix_place(operand_place(OPERAND_C), &step->operands[OPERAND_C], done);
    product.result = matrix_place(result_place(0), step->results, done);
    add_realigned_product(lowering, product);
  }
}

const CallRule matmul_rule = {claims, accepts, lower};
