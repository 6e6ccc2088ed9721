// A small graph of cuDNN's operations, as plain data: its bytes are the key of its execution plans.
#pragma once

#include <cudnn_graph.h>

#include "cuda/actions.h"

#define PATTERN_RANK (MAX_SPATIAL_AXES + 2)

typedef int32_t TensorId; // counted from 1, so that 0 is none

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

typedef struct {
  int64_t rank, dims[PATTERN_RANK], strides[PATTERN_RANK];
  cudnnDataType_t type;
  enum { TENSOR_VIRTUAL, TENSOR_IN_MEMORY, TENSOR_NUMBER } storage;
} PatternTensor;

typedef struct {
  int64_t axes, stride[MAX_SPATIAL_AXES], dilation[MAX_SPATIAL_AXES];
  int64_t pad_low[MAX_SPATIAL_AXES], pad_high[MAX_SPATIAL_AXES];
} ConvolutionGeometry;

typedef struct {
  cudnnBackendDescriptorType_t kind;
  int32_t mode; // of a pointwise operation or a reduction
  cudnnDataType_t precision;
  int32_t axis; // that an index runs along
  // The inputs, then the output; but x, w and y of the forward pass for all three kinds of convolution.
  TensorId tensors[4];
  ConvolutionGeometry geometry;
} PatternOperation;

#pragma GCC diagnostic pop

// Where a tensor that is not virtual gets its value.
typedef struct {
  TensorId tensor;
  Place place;
  _Alignas(VECTOR_BYTES) union { // as every tensor is declared to be
    float real;
    int32_t integer;
  } number;
} Binding;

typedef struct {
  Context *cx;
  VEC(PatternTensor) tensors;
  VEC(PatternOperation) operations;
  VEC(Binding) bindings;
} Pattern;

cudnnDataType_t pattern_type(DType dtype);
// The pointer holds until the next tensor is added.
static inline PatternTensor *pattern_tensor(const Pattern *p, TensorId id) {
  return &p->tensors.items[id - 1];
}
PatternTensor last_axes_swapped(PatternTensor tensor);

// Whether a layout is aligned, runs forwards without repeating, and is within reach of 32-bit indices.
bool pattern_can_hold(const Layout *layout);
// The same, and row-major.
bool pattern_holds_packed(const Layout *layout);
TensorId pattern_virtual(Pattern *p, const Layout *layout); // float32
// Puts a virtual tensor in memory.
void pattern_store(Pattern *p, TensorId id, const Layout *layout, Place place);
TensorId pattern_array(Pattern *p, const Layout *layout, Place place);
TensorId pattern_real(Pattern *p, float value);
TensorId pattern_integer(Pattern *p, int32_t value);

// These give virtual tensors of rank 4: float32, but for indices, their sums and comparisons.
TensorId pattern_matmul(Pattern *p, TensorId a, TensorId b);
TensorId pattern_unary(Pattern *p, cudnnPointwiseMode_t mode, TensorId x);
TensorId pattern_binary(Pattern *p, cudnnPointwiseMode_t mode, TensorId x, TensorId y);
TensorId pattern_select(Pattern *p, TensorId condition, TensorId x, TensorId otherwise);
TensorId pattern_index(Pattern *p, TensorId like, int axis, cudnnDataType_t type);
TensorId pattern_reduce(Pattern *p, cudnnReduceTensorOp_t mode, TensorId x, int axis, int64_t extent_left);
