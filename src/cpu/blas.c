#include "cpu/blas.h"

#include <assert.h>
#include <cblas.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "cpu/isa.h"

#define LEAST_BUFFERS 50
#define OWN_BUFFERS 2 // left for OpenBLAS itself

static struct {
  __typeof__(cblas_sgemm) *sgemm;
  __typeof__(cblas_dgemm) *dgemm;
  __typeof__(cblas_cgemm) *cgemm;
  void (*set_threads)(int threads);
  char *(*config)(void);
  int (*threading)(void);
  int buffers;
  sem_t free_buffers; // counted only where the pool has more threads
  bool is_loaded;
} blas;

// OpenBLAS reads these as it loads. It would start a pool of its own, and older releases use SSE3 on any
// processor that they do not know.
static void configure(void) {
  setenv("OPENBLAS_NUM_THREADS", "1", true);
  setenv("OMP_NUM_THREADS", "1", true); // all that its OpenMP builds heed on the pool's threads
  if (isa_lanes() > 4) setenv("OPENBLAS_CORETYPE", isa_lanes() == 16 ? "SkylakeX" : "Haswell", false);
}

// Each call in progress takes a buffer from a table whose size is fixed when OpenBLAS is built. Past its end,
// the library warns or ends the process. A serial build has no lock on the table, and would give two threads
// one buffer.
static int count_buffers(void) {
  if (blas.threading() == OPENBLAS_SEQUENTIAL) return 1;
  const char *setting = strstr(blas.config(), "MAX_THREADS=");
  int64_t threads = setting ? strtol(strchr(setting, '=') + 1, NULL, 10) : 1;
  return (int)max64(2 * threads, LEAST_BUFFERS) - OWN_BUFFERS;
}

void blas_enter(void) {
  if (pool_threads() <= blas.buffers) return;
  while (sem_wait(&blas.free_buffers)) continue; // a signal came
}

void blas_leave(void) {
  if (pool_threads() > blas.buffers) sem_post(&blas.free_buffers);
}

bool blas_try_load(char *why, size_t why_size) {
  if (blas.is_loaded) return true;
  static const char *const files[] = {"libopenblas.so.0", "libopenblas.so", NULL};
  const LibrarySymbol symbols[] = {
      {"cblas_sgemm", &blas.sgemm},          {"cblas_dgemm", &blas.dgemm},
      {"cblas_cgemm", &blas.cgemm},          {"openblas_set_num_threads", &blas.set_threads},
      {"openblas_get_config", &blas.config}, {"openblas_get_parallel", &blas.threading}};
  configure();
  blas.is_loaded = library_load(files, symbols, COUNT_OF(symbols), why, why_size);
  if (!blas.is_loaded) return false;
  blas.set_threads(1);
  blas.buffers = count_buffers();
  sem_init(&blas.free_buffers, false, (unsigned)blas.buffers);
  return true;
}

void blas_load(Context *cx) {
  char why[512];
  if (!blas_try_load(why, sizeof why))
    fail_machine(cx, "this graph needs OpenBLAS (Debian's libopenblas0), which did not load: %s", why);
}

const char *blas_description(void) { return blas.config(); }

static bool lies_in_rows(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  return (columns == 1 || column_stride == 1) &&
         (rows == 1 || (row_stride >= columns && row_stride <= INT32_MAX));
}

bool blas_takes(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  return lies_in_rows(rows, columns, row_stride, column_stride) ||
         lies_in_rows(columns, rows, column_stride, row_stride);
}

typedef struct {
  CBLAS_TRANSPOSE order;
  int leading;
} Storage;

static Storage storage_of(BlasMatrix matrix, int64_t rows, int64_t columns) {
  assert(blas_takes(rows, columns, matrix.row_stride, matrix.column_stride));
  if (lies_in_rows(rows, columns, matrix.row_stride, matrix.column_stride))
    return (Storage){CblasNoTrans, (int)(rows == 1 ? columns : matrix.row_stride)};
  return (Storage){CblasTrans, (int)(columns == 1 ? rows : matrix.column_stride)};
}

void blas_gemm(DType dtype, int64_t m, int64_t n, int64_t k, double alpha, BlasMatrix a, BlasMatrix b,
               double beta, void *c, int64_t c_row_stride) {
  Storage left = storage_of(a, m, k), right = storage_of(b, k, n);
  int c_leading = (int)(m == 1 ? n : c_row_stride);
#define GEMM(function, alpha, beta)                                                                          \
  function(CblasRowMajor, left.order, right.order, (int)m, (int)n, (int)k, alpha, a.data, left.leading,      \
           b.data, right.leading, beta, c, c_leading)
  blas_enter();
  if (dtype == DT_FLOAT32)
    GEMM(blas.sgemm, (float)alpha, (float)beta);
  else if (dtype == DT_FLOAT64)
    GEMM(blas.dgemm, alpha, beta);
  else
    GEMM(blas.cgemm, (float[2]){(float)alpha}, (float[2]){(float)beta});
  blas_leave();
}
