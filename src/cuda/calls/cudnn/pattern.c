#include "cuda/calls/cudnn/pattern.h"

#include <string.h>

#define RANK 4

cudnnDataType_t pattern_type(DType dtype) {
  return dtype == DT_FLOAT16    ? CUDNN_DATA_HALF
         : dtype == DT_BFLOAT16 ? CUDNN_DATA_BFLOAT16
                                : CUDNN_DATA_FLOAT;
}

PatternTensor last_axes_swapped(PatternTensor tensor) {
  PatternTensor swapped = tensor;
  for (int i = 1; i <= 2; i++) {
    swapped.dims[RANK - i] = tensor.dims[RANK - 3 + i];
    swapped.strides[RANK - i] = tensor.strides[RANK - 3 + i];
  }
  return swapped;
}

static TensorId add_tensor(Pattern *p, PatternTensor tensor) {
  PUSH(p->cx, &p->tensors, tensor);
  return (TensorId)p->tensors.count;
}

static PatternTensor row_major(cudnnDataType_t type, const int64_t *dims) {
  PatternTensor tensor = {.rank = RANK, .type = type};
  memcpy(tensor.dims, dims, RANK * sizeof *dims);
  shape_row_major_strides((Shape){RANK, dims}, tensor.strides);
  return tensor;
}

bool pattern_can_hold(const Layout *layout) {
  int64_t last = 0;
  for (int axis = 0; axis < layout->shape.rank; axis++) {
    if (layout->shape.dims[axis] > 1 && layout->strides[axis] <= 0) return false;
    last += (layout->shape.dims[axis] - 1) * layout->strides[axis];
  }
  return last < INT32_MAX && layout->offset * dtype_size(layout->dtype) % VECTOR_BYTES == 0;
}

bool pattern_holds_packed(const Layout *layout) {
  Layout from_start = *layout;
  from_start.offset = 0;
  return pattern_can_hold(layout) && layout_is_row_major(&from_start);
}

static PatternTensor laid_out(const Layout *layout, DType dtype) {
  PatternTensor tensor = {layout->shape.rank, .type = pattern_type(dtype)};
  memcpy(tensor.dims, layout->shape.dims, (size_t)tensor.rank * sizeof *tensor.dims);
  memcpy(tensor.strides, layout->strides, (size_t)tensor.rank * sizeof *tensor.strides);
  return tensor;
}

TensorId pattern_virtual(Pattern *p, const Layout *layout) {
  return add_tensor(p, laid_out(layout, DT_FLOAT32));
}

void pattern_store(Pattern *p, TensorId id, const Layout *layout, Place place) {
  *pattern_tensor(p, id) = laid_out(layout, layout->dtype);
  pattern_tensor(p, id)->storage = TENSOR_IN_MEMORY;
  PUSH(p->cx, &p->bindings, (Binding){.tensor = id, .place = place});
}

TensorId pattern_array(Pattern *p, const Layout *layout, Place place) {
  TensorId id = pattern_virtual(p, layout);
  pattern_store(p, id, layout, place);
  return id;
}

static TensorId add_number(Pattern *p, cudnnDataType_t type, Binding binding) {
  PatternTensor tensor = row_major(type, (int64_t[RANK]){1, 1, 1, 1});
  tensor.storage = TENSOR_NUMBER;
  binding.tensor = add_tensor(p, tensor);
  PUSH(p->cx, &p->bindings, binding);
  return binding.tensor;
}

TensorId pattern_real(Pattern *p, float value) {
  return add_number(p, CUDNN_DATA_FLOAT, (Binding){.number.real = value});
}

TensorId pattern_integer(Pattern *p, int32_t value) {
  return add_number(p, CUDNN_DATA_INT32, (Binding){.number.integer = value});
}

static TensorId add_operation(Pattern *p, PatternOperation operation, PatternTensor output) {
  TensorId *after_inputs = operation.tensors;
  while (*after_inputs) after_inputs++;
  *after_inputs = add_tensor(p, output);
  PUSH(p->cx, &p->operations, operation);
  return *after_inputs;
}

static PatternTensor resized(const Pattern *p, TensorId like, int axis, int64_t extent) {
  PatternTensor tensor = *pattern_tensor(p, like);
  tensor.dims[axis] = extent;
  return row_major(CUDNN_DATA_FLOAT, tensor.dims);
}

TensorId pattern_matmul(Pattern *p, TensorId a, TensorId b) {
  PatternOperation product = {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, .precision = CUDNN_DATA_FLOAT,
                              .tensors = {a, b}};
  return add_operation(p, product, resized(p, a, RANK - 1, pattern_tensor(p, b)->dims[RANK - 1]));
}

static TensorId add_pointwise(Pattern *p, PatternOperation operation, cudnnDataType_t type) {
  operation.kind = CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;
  PatternTensor output = *pattern_tensor(p, operation.tensors[0]);
  if (output.storage != TENSOR_VIRTUAL) output = row_major(type, output.dims);
  output.type = type;
  return add_operation(p, operation, output);
}

TensorId pattern_unary(Pattern *p, cudnnPointwiseMode_t mode, TensorId x) {
  return pattern_binary(p, mode, x, 0);
}

TensorId pattern_binary(Pattern *p, cudnnPointwiseMode_t mode, TensorId x, TensorId y) {
  cudnnDataType_t type = mode == CUDNN_POINTWISE_CMP_GE || mode == CUDNN_POINTWISE_CMP_GT ? CUDNN_DATA_BOOLEAN
                         : pattern_tensor(p, x)->type == CUDNN_DATA_INT32                 ? CUDNN_DATA_INT32
                                                                                          : CUDNN_DATA_FLOAT;
  return add_pointwise(p, (PatternOperation){.mode = mode, .precision = type, .tensors = {x, y}}, type);
}

TensorId pattern_select(Pattern *p, TensorId condition, TensorId x, TensorId otherwise) {
  PatternOperation select = {.mode = CUDNN_POINTWISE_BINARY_SELECT,
                             .precision = CUDNN_DATA_FLOAT,
                             .tensors = {x, otherwise, condition}};
  return add_pointwise(p, select, CUDNN_DATA_FLOAT);
}

TensorId pattern_index(Pattern *p, TensorId like, int axis, cudnnDataType_t type) {
  PatternOperation index = {
      .mode = CUDNN_POINTWISE_GEN_INDEX, .precision = CUDNN_DATA_FLOAT, .axis = axis, .tensors = {like}};
  return add_pointwise(p, index, type);
}

TensorId pattern_reduce(Pattern *p, cudnnReduceTensorOp_t mode, TensorId x, int axis, int64_t extent_left) {
  PatternOperation reduction = {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, mode, CUDNN_DATA_FLOAT,
                                .tensors = {x}};
  return add_operation(p, reduction, resized(p, x, axis, extent_left));
}
