// cuBLASLt is column-major, so it is asked for the transposed result: b^T @ a^T.
#include "cuda/calls/products/cublas.h"

#include <cublasLt.h>

#include "base/numbers.h"
#include "cuda/calls.h"
#include "cuda/tune.h"

#define CANDIDATES_TO_TUNE 12
#define MAX_BATCH 65535 // more overflow the launch grids of some of the library's kernels

// clang-format off
#define CUBLAS_LT_FUNCTIONS(X)                                                                               \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetVersion) X(cublasLtGetStatusString)                      \
  X(cublasLtMatmulDescInit_internal) X(cublasLtMatmulDescSetAttribute) X(cublasLtMatrixLayoutInit_internal)  \
  X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulPreferenceInit_internal)                               \
  X(cublasLtMatmulPreferenceSetAttribute) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)
// clang-format on

static struct { CUBLAS_LT_FUNCTIONS(FUNCTION_POINTER) } lt;
CudaLibrary cublas_lt_library = CUDA_LIBRARY("cublasLt", CUBLAS_VER_MAJOR, lt, CUBLAS_LT_FUNCTIONS);

static void check(Context *cx, cublasStatus_t status, const char *function) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail_machine(cx, "cuBLASLt failed in %s: %s", function, lt.cublasLtGetStatusString(status));
}
#define LT(cx, function, ...) check(cx, lt.function(__VA_ARGS__), #function)
#define SET(cx, function, object, attribute, Type, value)                                                    \
  LT(cx, function, object, attribute, &(Type){value}, sizeof(Type))

typedef struct {
  cublasLtHandle_t handle;
  Map algorithms; // by ProductShape
} Session;

typedef struct {
  Product product;
  cublasLtHandle_t handle;
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a, b, c, result;
  const cublasLtMatmulAlgo_t *algorithm;
  const Action *fallback; // in its place, if the library has none
} ProductCall;

static void destroy_handle(void *handle) { lt.cublasLtDestroy(handle); }

static Session *session_of(const Running *running) {
  Session *session = device_shared(running->device, "cuBLASLt", sizeof(Session));
  if (!session->handle) {
    cuda_library_require(running->cx, &cublas_lt_library, "a matrix product on the GPU");
    LT(running->cx, cublasLtCreate, &session->handle);
    context_defer(running->device->cx, destroy_handle, session->handle);
  }
  return session;
}

static void describe_operation(const Running *running, ProductCall *call) {
  Context *cx = running->cx;
  const ProductShape *shape = &call->product.shape;
  cublasLtMatmulDesc_t operation = &call->operation;
  cublasComputeType_t compute = shape->dtype == DT_FLOAT64 ? CUBLAS_COMPUTE_64F
                                : shape->allows_tf32       ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                           : CUBLAS_COMPUTE_32F;
  LT(cx, cublasLtMatmulDescInit_internal, operation, sizeof *operation, compute,
     library_type(dtype_widened(shape->dtype)));
  SET(cx, cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
      shape->b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  SET(cx, cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
      shape->a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  SET(cx, cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
      shape->has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);
  if (shape->has_bias)
    SET(cx, cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *,
        place_address(running, call->product.bias));
}

static void describe_matrix(Context *cx, cublasLtMatrixLayout_t matrix, const ProductShape *shape,
                            DType dtype, MatrixLayout layout, int64_t rows, int64_t columns) {
  LT(cx, cublasLtMatrixLayoutInit_internal, matrix, sizeof *matrix, library_type(dtype),
     (uint64_t)(layout.is_transposed ? rows : columns), (uint64_t)(layout.is_transposed ? columns : rows),
     layout.leading_stride);
  if (shape->batch == 1) return;
  SET(cx, cublasLtMatrixLayoutSetAttribute, matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
      (int32_t)shape->batch);
  SET(cx, cublasLtMatrixLayoutSetAttribute, matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
      layout.batch_stride);
}

// The library's suggestions, best first.
static int find_algorithms(Context *cx, ProductCall *call, cublasLtMatmulHeuristicResult_t *found, int most) {
  const ProductShape *shape = &call->product.shape;
  cublasLtMatmulPreferenceOpaque_t limits;
  LT(cx, cublasLtMatmulPreferenceInit_internal, &limits, sizeof limits);
#define LIMIT(name, Type, value)                                                                             \
  SET(cx, cublasLtMatmulPreferenceSetAttribute, &limits, CUBLASLT_MATMUL_PREF_##name, Type, (Type)(value))
  LIMIT(MAX_WORKSPACE_BYTES, uint64_t, shape->workspace_bytes);
  // The other schemes add up the parts of a split sum in the result's type. Where the library's favourite is
  // ruled out, it tends not to split at all.
  LIMIT(REDUCTION_SCHEME_MASK, uint32_t,
        dtype_is_half(product_result_type(shape)) ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                  : CUBLASLT_REDUCTION_SCHEME_MASK);
  LIMIT(MIN_ALIGNMENT_A_BYTES, uint32_t, shape->b.alignment);
  LIMIT(MIN_ALIGNMENT_B_BYTES, uint32_t, shape->a.alignment);
  LIMIT(MIN_ALIGNMENT_C_BYTES, uint32_t, shape->c.alignment);
  LIMIT(MIN_ALIGNMENT_D_BYTES, uint32_t, shape->result.alignment);
#undef LIMIT
  int count = 0;
  cublasStatus_t status =
      lt.cublasLtMatmulAlgoGetHeuristic(call->handle, &call->operation, &call->b, &call->a, &call->c,
                                        &call->result, &limits, most, found, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return 0;
  check(cx, status, "cublasLtMatmulAlgoGetHeuristic");
  return count && found[0].state == CUBLAS_STATUS_SUCCESS ? count : 0;
}

static cublasStatus_t multiply(const Running *running, ProductCall *call,
                               const cublasLtMatmulAlgo_t *algorithm) {
  const Product *product = &call->product;
  DType scale_type = dtype_widened(product->shape.dtype);
  _Alignas(16) Scalar alpha = scalar_from_double(scale_type, product->alpha);
  _Alignas(16) Scalar beta = scalar_from_double(scale_type, product->shape.has_c ? product->beta : 0);
  void *result = place_address(running, product->result);
  return lt.cublasLtMatmul(call->handle, &call->operation, &alpha, place_address(running, product->b),
                           &call->b, place_address(running, product->a), &call->a, &beta,
                           product->shape.has_c ? place_address(running, product->c) : result, &call->c,
                           result, &call->result, algorithm, place_address(running, product->workspace),
                           (size_t)product->shape.workspace_bytes, running->stream);
}

typedef struct {
  ProductCall *call;
  cublasLtMatmulHeuristicResult_t found[CANDIDATES_TO_TUNE];
} Candidates;

static bool try_candidate(const Running *running, void *state, int index) {
  Candidates *candidates = state;
  return candidates->found[index].state == CUBLAS_STATUS_SUCCESS &&
         multiply(running, candidates->call, &candidates->found[index].algo) == CUBLAS_STATUS_SUCCESS;
}

static cublasLtMatmulAlgo_t *choose_algorithm(const Running *running, ProductCall *call) {
  const ProductShape *shape = &call->product.shape;
  bool tunes = running->device->base.options.tune;
  Candidates candidates = {.call = call};
  int count = find_algorithms(running->cx, call, candidates.found, tunes ? CANDIDATES_TO_TUNE : 1);
  if (!count) return NULL;
  size_t version = lt.cublasLtGetVersion();
  CacheKey key = cache_key(cache_key((CacheKey){0}, shape, sizeof *shape), &version, sizeof version);
  int best = tunes ? tune(running, key, count, try_candidate, &candidates) : 0;
  return COPY_ARRAY(running->device->cx, &candidates.found[best].algo, 1);
}

static void set_up(const Running *running, void *state) {
  Context *cx = running->cx, *device_cx = running->device->cx;
  ProductCall *call = state;
  const ProductShape *shape = &call->product.shape;
  Session *session = session_of(running);
  call->handle = session->handle;
  describe_operation(running, call);
  describe_matrix(cx, &call->a, shape, shape->dtype, shape->a, shape->m, shape->k);
  describe_matrix(cx, &call->b, shape, shape->dtype, shape->b, shape->k, shape->n);
  describe_matrix(cx, &call->c, shape, product_result_type(shape), shape->c, shape->m, shape->n);
  describe_matrix(cx, &call->result, shape, product_result_type(shape), shape->result, shape->m, shape->n);

  void **known = map_slot(device_cx, &session->algorithms, shape, sizeof *shape);
  if (!*known) *known = choose_algorithm(running, call);
  call->algorithm = *known;
  if (!call->algorithm) call->fallback = prepare_fallback(running, &call->product);
}

static void record(const Running *running, void *state) {
  ProductCall *call = state;
  if (call->fallback)
    record_launch(running, call->fallback);
  else
    check(running->cx, multiply(running, call, call->algorithm), "cublasLtMatmul");
}

void add_product(Lowering *lowering, const Product *product) {
  if (lowering->device->is_present) cuda_library_prefetch(lowering->device->cx, &cublas_lt_library);
  const ProductShape *shape = &product->shape;
  for (int64_t done = 0; done < shape->batch; done += MAX_BATCH) {
    ProductCall *call = NEW(lowering->cx, ProductCall);
    int64_t skipped = done * dtype_size(shape->dtype);
    call->product = *product;
    call->product.shape.batch = min64(shape->batch - done, MAX_BATCH);
    call->product.a.value += skipped * shape->a.batch_stride;
    call->product.b.value += skipped * shape->b.batch_stride;
    call->product.c.value += skipped * shape->c.batch_stride;
    call->product.result.value += done * dtype_size(product_result_type(shape)) * shape->result.batch_stride;
    add_library_call(lowering, (LibraryCall){set_up, record, .state = call});
  }
}
