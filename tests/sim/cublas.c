// A naive cuBLASLt, in double precision, that holds its caller to the library's documented rules.
#include <complex.h>
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "graph/scalar_rules.h"
#include "sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter" // the signatures are the library's

#define ALGORITHM_COUNT 3

typedef struct {
  cudaDataType type;
  int32_t batch;
  int64_t rows, columns, leading_stride, batch_stride;
} Matrix;

typedef struct {
  cudaDataType scale_type;
  int32_t transposes_a, transposes_b;
  uint32_t epilogue;
  const void *bias;
} Operation;

// A preference holds these, and an algorithm keeps them.
typedef struct {
  uint32_t alignments[4]; // of A, B, C and D
  uint32_t reductions;
  uint64_t workspace_bytes;
} Promises;

typedef struct {
  Operation operation;
  Matrix a, b, c, d;
  const void *a_data, *b_data, *c_data;
  void *d_data;
  double complex alpha, beta;
} Product;

size_t cublasLtGetVersion(void) { return 1; }
const char *cublasLtGetStatusString(cublasStatus_t status) { return "not supported"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  *handle = sim_zeroed(1);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  free(handle);
  return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void *field, size_t field_size, const void *value, size_t size) {
  REQUIRE(size == field_size);
  memcpy(field, value, size);
  return CUBLAS_STATUS_SUCCESS;
}
#define SET(Type, object, field) set(&((Type *)(object))->field, sizeof((Type *)(object))->field, value, size)

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size,
                                               cublasComputeType_t compute, cudaDataType scale_type) {
  REQUIRE((compute == CUBLAS_COMPUTE_64F) == (scale_type == CUDA_R_64F));
  *(Operation *)operation = (Operation){scale_type, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name, const void *value,
                                              size_t size) {
  switch (name) {
  case CUBLASLT_MATMUL_DESC_TRANSA: return SET(Operation, operation, transposes_a);
  case CUBLASLT_MATMUL_DESC_TRANSB: return SET(Operation, operation, transposes_b);
  case CUBLASLT_MATMUL_DESC_EPILOGUE: return SET(Operation, operation, epilogue);
  case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return SET(Operation, operation, bias);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matrix, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading_stride) {
  REQUIRE(leading_stride >= (int64_t)rows);
  *(Matrix *)matrix = (Matrix){type, 1, (int64_t)rows, (int64_t)columns, leading_stride, 0};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matrix,
                                                cublasLtMatrixLayoutAttribute_t name, const void *value,
                                                size_t size) {
  switch (name) {
  case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return SET(Matrix, matrix, batch);
  case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return SET(Matrix, matrix, batch_stride);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t size) {
  *(Promises *)preference = (Promises){{256, 256, 256, 256}, CUBLASLT_REDUCTION_SCHEME_MASK, 0};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t size) {
  switch (name) {
  case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return SET(Promises, preference, workspace_bytes);
  case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return SET(Promises, preference, reductions);
  case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES ... CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
    return SET(Promises, preference, alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
  default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t found[], int *count) {
  if (getenv("MLXRUN_SIM_NO_ALGORITHM")) return CUBLAS_STATUS_NOT_SUPPORTED;
  for (*count = 0; *count < most && *count < ALGORITHM_COUNT; ++*count) {
    found[*count] = (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_SUCCESS};
    memcpy(&found[*count].algo, preference, sizeof(Promises));
  }
  return CUBLAS_STATUS_SUCCESS;
}

static double complex load(cudaDataType type, const void *data, int64_t at) {
  switch (type) {
  case CUDA_R_16F: return widen_float16(((const raw_float16 *)data)[at]);
  case CUDA_R_16BF: return widen_bfloat16(((const raw_bfloat16 *)data)[at]);
  case CUDA_R_32F: return ((const float *)data)[at];
  case CUDA_R_64F: return ((const double *)data)[at];
  default: return ((const float complex *)data)[at];
  }
}

static void store(cudaDataType type, void *data, int64_t at, double complex value) {
  switch (type) {
  case CUDA_R_16F: ((raw_float16 *)data)[at] = pack_float16((float)creal(value)); break;
  case CUDA_R_16BF: ((raw_bfloat16 *)data)[at] = pack_bfloat16((float)creal(value)); break;
  case CUDA_R_32F: ((float *)data)[at] = (float)creal(value); break;
  case CUDA_R_64F: ((double *)data)[at] = creal(value); break;
  default: ((float complex *)data)[at] = (float complex)value;
  }
}

static int64_t place(const Matrix *matrix, int64_t batch, int64_t row, int64_t column, bool transposed) {
  return batch * matrix->batch_stride +
         (transposed ? column + row * matrix->leading_stride : row + column * matrix->leading_stride);
}

// A real infinity must not meet the zero imaginary part of the other factor.
static double complex times(cudaDataType type, double complex a, double complex b) {
  return type == CUDA_C_32F ? a * b : creal(a) * creal(b);
}

static double complex finish(const Product *p, double complex sum, int64_t batch, int64_t row,
                             int64_t column) {
  cudaDataType type = p->a.type;
  uint32_t epilogue = p->operation.epilogue;
  double complex value = times(type, p->alpha, sum);
  if (p->beta != 0)
    value += times(type, p->beta, load(type, p->c_data, place(&p->c, batch, row, column, false)));
  if (epilogue & CUBLASLT_EPILOGUE_BIAS) value += load(type, p->operation.bias, row);
  double x = creal(value);
  if (epilogue & CUBLASLT_EPILOGUE_RELU) return fmax(x, 0); // as in the library, a NaN is lost
  if (epilogue & CUBLASLT_EPILOGUE_GELU)
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
  return value;
}

static void multiply(void *state) {
  const Product *p = state;
  bool transposes_a = p->operation.transposes_a, transposes_b = p->operation.transposes_b;
  cudaDataType type = p->a.type;
  int64_t depth = transposes_a ? p->a.rows : p->a.columns;
  for (int64_t batch = 0; batch < p->d.batch; batch++)
    for (int64_t column = 0; column < p->d.columns; column++)
      for (int64_t row = 0; row < p->d.rows; row++) {
        double complex sum = 0;
        for (int64_t i = 0; i < depth; i++)
          sum += times(type, load(type, p->a_data, place(&p->a, batch, row, i, transposes_a)),
                       load(type, p->b_data, place(&p->b, batch, i, column, transposes_b)));
        store(p->d.type, p->d_data, place(&p->d, batch, row, column, false),
              finish(p, sum, batch, row, column));
      }
}

static void check_matrix(const Matrix *matrix, const void *data, uint32_t alignment, int64_t batch,
                         int64_t rows, int64_t columns, bool transposed) {
  int64_t size = matrix->type == CUDA_R_16F || matrix->type == CUDA_R_16BF ? 2
                 : matrix->type == CUDA_R_32F                              ? 4
                                                                           : 8;
  REQUIRE(matrix->batch == batch && matrix->batch_stride >= 0);
  REQUIRE(matrix->rows == (transposed ? columns : rows) && matrix->columns == (transposed ? rows : columns));
  REQUIRE(is_device_memory(
      data, (size_t)((place(matrix, batch - 1, rows - 1, columns - 1, transposed) + 1) * size)));
  REQUIRE((uintptr_t)data % (alignment < 16 ? alignment : 16) == 0 &&
          matrix->batch_stride * size % alignment == 0);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha,
                              const void *a_data, cublasLtMatrixLayout_t a, const void *b_data,
                              cublasLtMatrixLayout_t b, const void *beta, const void *c_data,
                              cublasLtMatrixLayout_t c, void *d_data, cublasLtMatrixLayout_t d,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  cudaDataType scale_type = ((Operation *)operation)->scale_type;
  Product p = {*(Operation *)operation,
               *(Matrix *)a,
               *(Matrix *)b,
               *(Matrix *)c,
               *(Matrix *)d,
               a_data,
               b_data,
               c_data,
               d_data,
               load(scale_type, alpha, 0),
               load(scale_type, beta, 0)};
  Promises promises;
  memcpy(&promises, algorithm, sizeof promises);
  int64_t m = p.d.rows, n = p.d.columns, k = p.operation.transposes_a ? p.a.rows : p.a.columns;
  check_matrix(&p.a, a_data, promises.alignments[0], p.d.batch, m, k, p.operation.transposes_a);
  check_matrix(&p.b, b_data, promises.alignments[1], p.d.batch, k, n, p.operation.transposes_b);
  check_matrix(&p.c, c_data, promises.alignments[2], p.d.batch, m, n, false);
  check_matrix(&p.d, d_data, promises.alignments[3], p.d.batch, m, n, false);
  REQUIRE(stream && workspace_bytes >= promises.workspace_bytes &&
          (!workspace_bytes || is_device_memory(workspace, workspace_bytes)));
  REQUIRE(scale_type == CUDA_R_32F || p.operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT);
  stream_submit(multiply, &p, sizeof p);
  return CUBLAS_STATUS_SUCCESS;
}
