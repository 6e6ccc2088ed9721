#include "cuda/calls/products/library.h"

#include "base/numbers.h"
#include "cuda/calls/products/cublas.h"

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

bool library_takes(const CudaDevice *device, const Node *contraction) {
  Contraction c = contraction_of(contraction);
  DType dtype = c.attrs->operand_type;
  return c.attrs->grouping == GROUPING_NONE && contraction->operands[CONTRACTION_X]->dtype == dtype &&
         contraction->operands[CONTRACTION_WEIGHTS]->dtype == dtype && c.attrs->rounding == DT_BOOL &&
         max64(max64(c.m, c.n), c.k) <= INT32_MAX &&
         (dtype != DT_BFLOAT16 || device->limits.arch >= FIRST_ARCH_WITH_BFLOAT16);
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

int64_t library_calls(const Layout *a, const Layout *b) {
  return shape_size_of(a->shape, axes_below((int)max64(first_uniform_axis(a), first_uniform_axis(b))));
}

static bool is_better_copied(const Layout *layout) {
  int64_t calls = library_calls(layout, layout);
  return calls > 1 && shape_size(layout->shape) / calls * dtype_size(layout->dtype) < BYTES_WORTH_A_CALL;
}

bool library_accepts(const Layout *layout) {
  for (int axis = 0; axis < batch_rank(layout); axis++)
    if (layout->shape.dims[axis] > 1 && layout->strides[axis] < 0) return false;
  return (lies_along(layout, -1, -2) || lies_along(layout, -2, -1)) && !is_better_copied(layout);
}

static bool rows_run_on(MatrixLayout layout, int64_t rows) {
  return !layout.is_transposed && layout.batch_stride == rows * layout.leading_stride;
}

// A batch that shares one `b` is one taller product.
static void fold_batch(ProductShape *shape) {
  if (shape->b.batch_stride || shape->batch * shape->m > INT32_MAX) return;
  if (!rows_run_on(shape->a, shape->m) || !rows_run_on(shape->c, shape->m) ||
      !rows_run_on(shape->result, shape->m))
    return;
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

// Arrays [batch, M, N] beside the product.
typedef struct {
  Layout layout;
  Place place;
} Beside;

typedef struct {
  double alpha, beta;
  Beside result, c;
  Place bias;
} Finish;

static Beside beside(const Step *step, const EpilogueMatrix *matrix, int64_t dims[3], int64_t strides[3]) {
  Contraction c = contraction_of(step->call);
  dims[0] = c.batch, dims[1] = c.m, dims[2] = c.n;
  strides[0] = matrix->batch_stride, strides[1] = matrix->row_stride, strides[2] = matrix->column_stride;
  return (Beside){{NO_BUFFER, matrix->dtype, {3, dims}, matrix->offset, .strides = strides},
                  argument_place(matrix->argument, matrix->offset * dtype_size(matrix->dtype))};
}

static bool is_row_major(const EpilogueMatrix *matrix, int64_t columns) {
  return matrix->column_stride == 1 && matrix->row_stride >= columns && matrix->row_stride <= INT32_MAX &&
         matrix->batch_stride >= 0;
}

static bool is_bias(const EpilogueMatrix *matrix) {
  return matrix->factor == 1 && matrix->column_stride == 1 && !matrix->row_stride && !matrix->batch_stride &&
         dtype_widens_to_float32(matrix->dtype) &&
         matrix->offset * dtype_size(matrix->dtype) % VECTOR_BYTES == 0;
}

// Sorts the addends into a bias and a matrix, either of which may be NULL.
static bool match_epilogue(const Step *step, LinearEpilogue *linear, const EpilogueMatrix **bias,
                           const EpilogueMatrix **c) {
  DType dtype = step->operands->dtype;
  int64_t columns = node_dim(step->call, -1);
  *bias = *c = NULL;
  if (!epilogue_is_linear(step, linear) || !is_row_major(&linear->result, columns)) return false;
  if (linear->result.dtype != dtype)
    return dtype_is_half(dtype) && linear->result.dtype == DT_FLOAT32 && !linear->addend_count;
  for (const EpilogueMatrix *addend = linear->addends; addend < linear->addends + linear->addend_count;
       addend++) {
    const EpilogueMatrix **role = is_bias(addend) ? bias : c;
    if (*role || addend->dtype != dtype || (role == c && !is_row_major(addend, columns))) return false;
    *role = addend;
  }
  return true;
}

bool library_finishes(const Step *step) {
  LinearEpilogue linear;
  const EpilogueMatrix *bias, *c;
  return match_epilogue(step, &linear, &bias, &c);
}

static ProductShape product_shape(const Layout *a, const Layout *b, const Finish *finish) {
  const Layout *result = &finish->result.layout;
  bool has_c = finish->c.place.kind != PLACE_NULL;
  ProductShape shape = {
      .batch = shape_size_of(a->shape, axes_below(batch_rank(a))) / library_calls(a, b),
      .m = extent(result, -2),
      .n = extent(result, -1),
      .k = extent(a, -1),
      .a = matrix_layout(a),
      .b = matrix_layout(b),
      .c = matrix_layout(has_c ? &finish->c.layout : result),
      .result = matrix_layout(result),
      .dtype = a->dtype,
      .is_widened = result->dtype != a->dtype,
      .has_c = has_c,
      .has_bias = finish->bias.kind != PLACE_NULL,
  };
  int64_t partial_bytes =
      min64(shape_size(result->shape), MAX_WORKSPACE_BYTES) * dtype_size(dtype_widened(shape.dtype));
  shape.workspace_bytes = clamp64(MOST_SPLITS * partial_bytes, MIN_WORKSPACE_BYTES, MAX_WORKSPACE_BYTES);
  return shape;
}

static void add_core(Lowering *lowering, int core, const Finish *finish) {
  int first = core * lowering->step->call->operand_count;
  const Layout *a = &lowering->step->operands[first + CONTRACTION_X],
               *b = &lowering->step->operands[first + CONTRACTION_WEIGHTS];
  const ProductShape whole = product_shape(a, b, finish);
  Product product = {whole, finish->alpha, finish->beta, .bias = finish->bias,
                     .workspace = add_workspace(lowering, whole.workspace_bytes)};
  product.shape.allows_tf32 = lowering->device->base.options.tf32 && whole.dtype == DT_FLOAT32;
  fold_batch(&product.shape);
  for (int64_t done = 0; done < finish->result.layout.shape.dims[0]; done += whole.batch) {
    product.a = matrix_place(operand_place(first + CONTRACTION_X), a, done);
    product.b = matrix_place(operand_place(first + CONTRACTION_WEIGHTS), b, done);
    if (whole.has_c) product.c = matrix_place(finish->c.place, &finish->c.layout, done);
    product.result = matrix_place(finish->result.place, &finish->result.layout, done);
    add_realigned_product(lowering, product);
  }
}

static void add_through_workspace(Lowering *lowering) {
  const Step *step = lowering->step;
  Contraction c = contraction_of(step->call);
  Layout layout = layout_row_major(lowering->cx, NO_BUFFER, step->call->dtype, SHAPE(c.batch, c.m, c.n));
  Place sums[MAX_CORES];
  for (int core = 0; core < step_cores(step); core++) {
    sums[core] = add_workspace(lowering, node_bytes(step->call));
    add_core(lowering, core, &(Finish){.alpha = 1, .result = {layout, sums[core]}});
  }
  add_kernel_launch(lowering, sums);
}

void add_library_contraction(Lowering *lowering) {
  LinearEpilogue linear;
  const EpilogueMatrix *bias, *c;
  if (!match_epilogue(lowering->step, &linear, &bias, &c)) return add_through_workspace(lowering);
  int64_t dims[3], strides[3][3];
  Finish finish = {linear.alpha, c ? c->factor : 0,
                   .result = beside(lowering->step, &linear.result, dims, strides[0])};
  if (c) finish.c = beside(lowering->step, c, dims, strides[1]);
  if (bias) finish.bias = beside(lowering->step, bias, dims, strides[2]).place;
  add_core(lowering, 0, &finish);
}
