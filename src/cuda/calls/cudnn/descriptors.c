#include "cuda/calls/cudnn/descriptors.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cuda/calls.h"
#include "cuda/calls/cudnn/cudnn.h"

Cudnn cudnn;
static CudaLibrary library = CUDA_LIBRARY("cudnn", CUDNN_MAJOR, cudnn, CUDNN_FUNCTIONS);

// The part that `library` passes every call on to.
#define GRAPH_FUNCTIONS(X) X(cudnnGetCudartVersion)
static struct { GRAPH_FUNCTIONS(FUNCTION_POINTER) } graph;
static CudaLibrary graph_library = CUDA_LIBRARY("cudnn_graph", CUDNN_MAJOR, graph, GRAPH_FUNCTIONS);

CudaLibrary *cudnn_library(void) { return &library; }

// cuDNN opens others by name, which finds those in its own folder and those that are loaded.
static bool bring_within_reach(Context *cx, CudaLibrary *other) {
  const char *path = cuda_library_path(cx, &graph_library), *slash = path ? strrchr(path, '/') : NULL;
  return (slash && !access(format_string(cx, "%.*s/%s", (int)(slash - path), path, other->file), R_OK)) ||
         cuda_library_load(other);
}

// It aborts the process on missing a library, and its builds for each CUDA version share one file name.
bool cudnn_load(Context *cx) {
  return cuda_library_load(&library) && cuda_library_load(&graph_library) &&
         graph.cudnnGetCudartVersion() / 1000 == CUDA_MAJOR && bring_within_reach(cx, &cublas_lt_library) &&
         bring_within_reach(cx, &nvrtc_library);
}

static void destroy(void *descriptor) { cudnn.cudnnBackendDestroyDescriptor(descriptor); }

Descriptor descriptor_blank(Context *cx, cudnnBackendDescriptorType_t kind) {
  Descriptor descriptor;
  if (cudnn.cudnnBackendCreateDescriptor(kind, &descriptor) != CUDNN_STATUS_SUCCESS) return NULL;
  context_defer(cx, destroy, descriptor);
  return descriptor;
}

static bool set(Descriptor descriptor, Attribute a) {
  for (int64_t i = 0; a.type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < a.count; i++)
    if (!((const Descriptor *)a.values)[i]) return false;
  return !a.count || cudnn.cudnnBackendSetAttribute(descriptor, a.name, a.type, a.count, a.values) ==
                         CUDNN_STATUS_SUCCESS;
}

Descriptor descriptor_new(Context *cx, cudnnBackendDescriptorType_t kind, const Attribute *attributes,
                          size_t count) {
  Descriptor descriptor = descriptor_blank(cx, kind);
  if (!descriptor) return NULL;
  for (size_t i = 0; i < count; i++)
    if (!set(descriptor, attributes[i])) return NULL;
  return cudnn.cudnnBackendFinalize(descriptor) == CUDNN_STATUS_SUCCESS ? descriptor : NULL;
}

int64_t descriptor_get(Descriptor descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t most, void *values) {
  int64_t count = 0;
  if (!descriptor) return -1;
  cudnnStatus_t status = cudnn.cudnnBackendGetAttribute(descriptor, name, type, most, &count, values);
  return status == CUDNN_STATUS_SUCCESS ? count : -1;
}

static Descriptor describe_tensor(Context *cx, const PatternTensor *tensor, TensorId id) {
  return DESCRIPTOR(cx, TENSOR, ONE(TENSOR_UNIQUE_ID, INT64, int64_t, id),
                    MANY(TENSOR_DATA_TYPE, DATA_TYPE, 1, &tensor->type),
                    MANY(TENSOR_DIMENSIONS, INT64, tensor->rank, tensor->dims),
                    MANY(TENSOR_STRIDES, INT64, tensor->rank, tensor->strides),
                    ONE(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, VECTOR_BYTES),
                    ONE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, tensor->storage == TENSOR_VIRTUAL),
                    ONE(TENSOR_IS_BY_VALUE, BOOLEAN, bool, tensor->storage == TENSOR_NUMBER));
}

static Descriptor describe_pointwise(Context *cx, const PatternOperation *op, const Descriptor *tensors) {
  int inputs = op->tensors[3] ? 3 : op->tensors[2] ? 2 : 1;
  Descriptor function =
      DESCRIPTOR(cx, POINTWISE, MANY(POINTWISE_MODE, POINTWISE_MODE, 1, &op->mode),
                 MANY(POINTWISE_MATH_PREC, DATA_TYPE, 1, &op->precision),
                 MANY(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, op->mode == CUDNN_POINTWISE_RELU_FWD,
                      &(cudnnNanPropagation_t){CUDNN_PROPAGATE_NAN}),
                 MANY(POINTWISE_AXIS, INT64, op->mode == CUDNN_POINTWISE_GEN_INDEX, &(int64_t){op->axis}));
  return DESCRIPTOR(cx, OPERATION_POINTWISE, PART(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
                    PART(OPERATION_POINTWISE_XDESC, tensors[0]),
                    MANY(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, inputs > 1, &tensors[1]),
                    MANY(OPERATION_POINTWISE_TDESC, BACKEND_DESCRIPTOR, inputs > 2, &tensors[2]),
                    PART(OPERATION_POINTWISE_YDESC, tensors[inputs]));
}

static Descriptor describe_matmul(Context *cx, const PatternOperation *op, const Descriptor *tensors) {
  Descriptor product = DESCRIPTOR(cx, MATMUL, MANY(MATMUL_COMP_TYPE, DATA_TYPE, 1, &op->precision));
  return DESCRIPTOR(cx, OPERATION_MATMUL, PART(OPERATION_MATMUL_DESC, product),
                    PART(OPERATION_MATMUL_ADESC, tensors[0]), PART(OPERATION_MATMUL_BDESC, tensors[1]),
                    PART(OPERATION_MATMUL_CDESC, tensors[2]));
}

static Descriptor describe_reduction(Context *cx, const PatternOperation *op, const Descriptor *tensors) {
  Descriptor reducer = DESCRIPTOR(cx, REDUCTION, MANY(REDUCTION_COMP_TYPE, DATA_TYPE, 1, &op->precision),
                                  MANY(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, &op->mode));
  return DESCRIPTOR(cx, OPERATION_REDUCTION, PART(OPERATION_REDUCTION_DESC, reducer),
                    PART(OPERATION_REDUCTION_XDESC, tensors[0]), PART(OPERATION_REDUCTION_YDESC, tensors[1]));
}

static Descriptor describe_convolution(Context *cx, const PatternOperation *op, const Descriptor *tensors) {
  const ConvolutionGeometry *g = &op->geometry;
  Descriptor geometry = DESCRIPTOR(
      cx, CONVOLUTION, MANY(CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &op->precision),
      ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t, CUDNN_CROSS_CORRELATION),
      MANY(CONVOLUTION_SPATIAL_DIMS, INT64, 1, &g->axes),
      MANY(CONVOLUTION_PRE_PADDINGS, INT64, g->axes, g->pad_low),
      MANY(CONVOLUTION_POST_PADDINGS, INT64, g->axes, g->pad_high),
      MANY(CONVOLUTION_DILATIONS, INT64, g->axes, g->dilation),
      MANY(CONVOLUTION_FILTER_STRIDES, INT64, g->axes, g->stride));
#define PASS(kind, prefix, x, w, y)                                                                          \
  DESCRIPTOR(cx, OPERATION_CONVOLUTION_##kind, PART(OPERATION_CONVOLUTION_##prefix##_CONV_DESC, geometry),   \
             PART(OPERATION_CONVOLUTION_##prefix##_##x, tensors[0]),                                         \
             PART(OPERATION_CONVOLUTION_##prefix##_##w, tensors[1]),                                         \
             PART(OPERATION_CONVOLUTION_##prefix##_##y, tensors[2]),                                         \
             ONE(OPERATION_CONVOLUTION_##prefix##_ALPHA, FLOAT, float, 1),                                   \
             ONE(OPERATION_CONVOLUTION_##prefix##_BETA, FLOAT, float, 0))
  switch (op->kind) {
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
    return PASS(BACKWARD_DATA, BWD_DATA, DX, W, DY);
  case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
    return PASS(BACKWARD_FILTER, BWD_FILTER, X, DW, DY);
  default: return PASS(FORWARD, FORWARD, X, W, Y);
  }
#undef PASS
}

static Descriptor describe_operation(Context *cx, const PatternOperation *op, const Descriptor *by_id) {
  Descriptor tensors[COUNT_OF(op->tensors)];
  for (size_t i = 0; i < COUNT_OF(tensors); i++) tensors[i] = by_id[op->tensors[i]];
  switch (op->kind) {
  case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return describe_pointwise(cx, op, tensors);
  case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return describe_matmul(cx, op, tensors);
  case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return describe_reduction(cx, op, tensors);
  default: return describe_convolution(cx, op, tensors);
  }
}

Descriptor describe_pattern(Context *cx, cudnnHandle_t handle, const Pattern *pattern) {
  Descriptor *by_id = NEW_ARRAY(cx, Descriptor, pattern->tensors.count + 1);
  for (TensorId id = 1; id <= (TensorId)pattern->tensors.count; id++)
    by_id[id] = describe_tensor(cx, pattern_tensor(pattern, id), id);
  Descriptor *operations = NEW_ARRAY(cx, Descriptor, pattern->operations.count);
  for (size_t i = 0; i < pattern->operations.count; i++)
    operations[i] = describe_operation(cx, &pattern->operations.items[i], by_id);
  return DESCRIPTOR(cx, OPERATIONGRAPH, MANY(OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle),
                    MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, pattern->operations.count, operations));
}
