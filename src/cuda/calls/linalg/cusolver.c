#include "cuda/calls/linalg/cusolver.h"

#include <cusolverDn.h>
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/calls.h"

#define MAX_ELEMENTS_AT_ONCE (1 << 22) // in a batched routine, whose workspace is many times its matrices
#define MAX_MATRICES_AT_ONCE 16384
#define MAX_BATCH_WORK_BYTES (512 << 20) // each matrix can take a large workspace, however small it is

#define WITH_SIZE(X, name) X(name) X(name##_bufferSize)
// clang-format off
#define CUSOLVER_FUNCTIONS(X)                                                                                \
  X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream) X(cusolverDnCreateParams)                  \
  X(cusolverDnDestroyParams) X(cusolverDnCreateGesvdjInfo) X(cusolverDnDestroyGesvdjInfo)                    \
  X(cusolverDnSetDeterministicMode)                                                                          \
  WITH_SIZE(X, cusolverDnXpotrf) WITH_SIZE(X, cusolverDnXgetrf) WITH_SIZE(X, cusolverDnXgeqrf)               \
  WITH_SIZE(X, cusolverDnSorgqr) WITH_SIZE(X, cusolverDnDorgqr) WITH_SIZE(X, cusolverDnXsyevBatched)         \
  WITH_SIZE(X, cusolverDnXgeev) WITH_SIZE(X, cusolverDnXgesvd) WITH_SIZE(X, cusolverDnSgesvdjBatched)        \
  WITH_SIZE(X, cusolverDnDgesvdjBatched) WITH_SIZE(X, cusolverDnCgesvdjBatched)
// clang-format on

static struct { CUSOLVER_FUNCTIONS(FUNCTION_POINTER) } cusolver;
CudaLibrary cusolver_library = CUDA_LIBRARY("cusolver", CUSOLVER_VER_MAJOR, cusolver, CUSOLVER_FUNCTIONS);

static const char *meaning_of(cusolverStatus_t status) {
  switch (status) {
  case CUSOLVER_STATUS_ALLOC_FAILED: return " (out of memory)";
  // Even its 64-bit routines count some workspaces in 32 bits.
  case CUSOLVER_STATUS_INVALID_VALUE: return " (an invalid value: the matrix may be too large for it)";
  case CUSOLVER_STATUS_ARCH_MISMATCH: return " (it does not support this GPU)";
  default: return "";
  }
}

static void check(Context *cx, cusolverStatus_t status, const char *function) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    fail_machine(cx, "cuSOLVER failed in %s with error %d%s", function, status, meaning_of(status));
}
#define SOLVER(cx, function, ...) check(cx, cusolver.function(__VA_ARGS__), #function)

typedef struct {
  cusolverDnHandle_t handle;
  cusolverDnParams_t params;
  gesvdjInfo_t jacobi;
} Session;

// One call of a routine, or with no `work` yet, the question of how much of it the call needs.
typedef struct {
  Context *cx;
  const Session *session;
  DType dtype;
  cudaDataType type, real_type;
  int64_t count, m, n;
  bool vectors;
  void *a, *values, *left, *right, *info;
  void *work, *host_work;
  size_t work_bytes, host_bytes;
} Job;

// The arguments that a routine of the 64-bit interface shares with its question.
#define GENERIC(job, name, ...)                                                                              \
  (job->work ? SOLVER(job->cx, name, job->session->handle, job->session->params, __VA_ARGS__, job->work,     \
                      job->work_bytes, job->host_work, job->host_bytes, job->info)                           \
             : SOLVER(job->cx, name##_bufferSize, job->session->handle, job->session->params, __VA_ARGS__,   \
                      &job->work_bytes, &job->host_bytes))

static cusolverEigMode_t mode_of(const Job *job) {
  return job->vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

static void cholesky(Job *j) {
  GENERIC(j, cusolverDnXpotrf, CUBLAS_FILL_MODE_LOWER, j->n, j->type, j->a, j->n, j->type);
}

static void lu(Job *j) {
  const Session *s = j->session;
  if (j->work)
    SOLVER(j->cx, cusolverDnXgetrf, s->handle, s->params, j->m, j->n, j->type, j->a, j->m, j->values, j->type,
           j->work, j->work_bytes, j->host_work, j->host_bytes, j->info);
  else
    SOLVER(j->cx, cusolverDnXgetrf_bufferSize, s->handle, s->params, j->m, j->n, j->type, j->a, j->m, j->type,
           &j->work_bytes, &j->host_bytes);
}

static void reflectors(Job *j) {
  GENERIC(j, cusolverDnXgeqrf, j->m, j->n, j->type, j->a, j->m, j->type, j->values, j->type);
}

// The older interface has a function for each type, and counts its workspace in elements.
static void form_q(Job *j) {
  int m = (int)j->m, k = (int)min64(j->m, j->n), elements = (int)(j->work_bytes / dtype_size(j->dtype));
#define FORM_Q(name)                                                                                         \
  (j->work                                                                                                   \
       ? SOLVER(j->cx, name, j->session->handle, m, k, k, j->a, m, j->values, j->work, elements, j->info)    \
       : SOLVER(j->cx, name##_bufferSize, j->session->handle, m, k, k, j->a, m, j->values, &elements))
  j->dtype == DT_FLOAT32 ? FORM_Q(cusolverDnSorgqr) : FORM_Q(cusolverDnDorgqr);
  j->work_bytes = (size_t)elements * dtype_size(j->dtype);
}

static void small_svd(Job *j) {
  const Session *s = j->session;
  int m = (int)j->m, n = (int)j->n, count = (int)j->count,
      elements = (int)(j->work_bytes / dtype_size(j->dtype));
#define SMALL_SVD(name)                                                                                      \
  (j->work ? SOLVER(j->cx, name, s->handle, mode_of(j), m, n, j->a, m, j->values, j->left, m, j->right, n,   \
                    j->work, elements, j->info, s->jacobi, count)                                            \
           : SOLVER(j->cx, name##_bufferSize, s->handle, mode_of(j), m, n, j->a, m, j->values, j->left, m,   \
                    j->right, n, &elements, s->jacobi, count))
  switch (j->dtype) {
  case DT_FLOAT32: SMALL_SVD(cusolverDnSgesvdjBatched); break;
  case DT_FLOAT64: SMALL_SVD(cusolverDnDgesvdjBatched); break;
  default: SMALL_SVD(cusolverDnCgesvdjBatched);
  }
  j->work_bytes = (size_t)elements * dtype_size(j->dtype);
}

static void svd(Job *j) {
  signed char wanted = j->vectors ? 'A' : 'N';
  GENERIC(j, cusolverDnXgesvd, wanted, wanted, j->m, j->n, j->type, j->a, j->m, j->real_type, j->values,
          j->type, j->left, j->m, j->type, j->right, j->n, j->type);
}

static void eigh(Job *j) {
  const Session *s = j->session;
  if (j->work)
    SOLVER(j->cx, cusolverDnXsyevBatched, s->handle, s->params, mode_of(j), CUBLAS_FILL_MODE_LOWER, j->n,
           j->type, j->a, j->n, j->real_type, j->values, j->type, j->work, j->work_bytes, j->host_work,
           j->host_bytes, j->info, j->count);
  else
    SOLVER(j->cx, cusolverDnXsyevBatched_bufferSize, s->handle, s->params, mode_of(j), CUBLAS_FILL_MODE_LOWER,
           j->n, j->type, j->a, j->n, j->real_type, j->values, j->type, &j->work_bytes, &j->host_bytes,
           j->count);
}

static void eig(Job *j) {
  GENERIC(j, cusolverDnXgeev, CUSOLVER_EIG_MODE_NOVECTOR, mode_of(j), j->n, j->type, j->a, j->n,
          j->dtype == DT_FLOAT64 ? CUDA_C_64F : CUDA_C_32F, j->values, j->type, NULL, j->n, j->type, j->right,
          j->n, j->type);
}

static const struct {
  void (*run)(Job *job);
  bool takes_batches;
  int64_t most_captured; // a larger side makes it wait for the host, which a CUDA graph cannot do
} routines[] = {
    [ROUTINE_CHOLESKY] = {cholesky, .most_captured = INT64_MAX},
    [ROUTINE_LU] = {lu, .most_captured = INT64_MAX},
    [ROUTINE_REFLECTORS] = {reflectors, .most_captured = INT64_MAX},
    [ROUTINE_FORM_Q] = {form_q, .most_captured = INT64_MAX},
    [ROUTINE_EIGH] = {eigh, .takes_batches = true, .most_captured = 32},
    [ROUTINE_EIG] = {eig, .most_captured = 0},
    [ROUTINE_SVD] = {svd, .most_captured = 0},
    [ROUTINE_SMALL_SVD] = {small_svd, .takes_batches = true, .most_captured = INT64_MAX},
};

static void close_session(void *resource) {
  Session *session = resource;
  if (session->jacobi) cusolver.cusolverDnDestroyGesvdjInfo(session->jacobi);
  if (session->params) cusolver.cusolverDnDestroyParams(session->params);
  cusolver.cusolverDnDestroy(session->handle);
}

static const Session *session_of(Context *cx, CudaDevice *device) {
  Session *session = device_shared(device, "cuSOLVER", sizeof *session);
  if (session->handle) return session;
  cuda_library_require(cx, &cusolver_library, "linear algebra on the GPU");
  cudaStream_t stream = device_stream(cx, device);
  SOLVER(cx, cusolverDnCreate, &session->handle);
  context_defer(device->cx, close_session, session);
  SOLVER(cx, cusolverDnSetStream, session->handle, stream);
  SOLVER(cx, cusolverDnSetDeterministicMode, session->handle, CUSOLVER_DETERMINISTIC_RESULTS);
  SOLVER(cx, cusolverDnCreateParams, &session->params);
  SOLVER(cx, cusolverDnCreateGesvdjInfo, &session->jacobi);
  return session;
}

typedef struct {
  Routine routine;
  Matrices matrices;
  Job job; // with the sizes of the workspaces
  Place work;
} RoutineCall;

static void *nth(const Running *running, Batched array, int64_t index) {
  return place_address(running, place_after(array.first, index * array.bytes));
}

static void record(const Running *running, void *state) {
  const RoutineCall *call = state;
  const Matrices *matrices = &call->matrices;
  Job job = call->job;
  job.cx = running->cx;
  job.work = place_address(running, call->work);
  for (int64_t done = 0; done < matrices->count; done += job.count) {
    job.count = min64(job.count, matrices->count - done);
    job.a = nth(running, matrices->a, done);
    job.values = nth(running, matrices->values, done);
    job.left = nth(running, matrices->left, done);
    job.right = nth(running, matrices->right, done);
    job.info = nth(running, matrices->info, done);
    routines[call->routine].run(&job);
  }
}

// The last batch may be smaller than the others, and yet need more.
static void measure_work(Routine routine, Job *job, int64_t total) {
  Job last = *job;
  last.count = (total - 1) % job->count + 1;
  routines[routine].run(job);
  routines[routine].run(&last);
  job->work_bytes = (size_t)max64((int64_t)job->work_bytes, (int64_t)last.work_bytes);
  job->host_bytes = (size_t)max64((int64_t)job->host_bytes, (int64_t)last.host_bytes);
}

void add_routine(Lowering *lowering, Routine routine, const Matrices *matrices) {
  Context *cx = lowering->cx;
  Step *step = lowering->step;
  DType dtype = matrices->dtype;
  int64_t elements = matrices->m * matrices->n;
  if (elements > INT32_MAX)
    fail(cx, step->call->at,
         "%s on CUDA takes matrices of fewer than 2^31 elements, not %" PRId64 " by %" PRId64,
         node_label(step->call), matrices->m, matrices->n);
  int64_t at_once =
      routines[routine].takes_batches ? clamp64(MAX_ELEMENTS_AT_ONCE / elements, 1, MAX_MATRICES_AT_ONCE) : 1;
  Job job = {cx,
             .dtype = dtype,
             library_type(dtype),
             library_type(dtype == DT_COMPLEX64 ? DT_FLOAT32 : dtype),
             min64(at_once, matrices->count),
             matrices->m,
             matrices->n,
             matrices->vectors};
  if (lowering->device->is_present) {
    job.session = session_of(cx, lowering->device);
    measure_work(routine, &job, matrices->count);
    while (job.count > 1 && job.work_bytes > MAX_BATCH_WORK_BYTES) {
      job.count = ceil_div(job.count, 2);
      measure_work(routine, &job, matrices->count);
    }
    job.host_work = allocate(cx, job.host_bytes, 1);
  }
  RoutineCall *call = NEW(cx, RoutineCall);
  *call = (RoutineCall){routine, *matrices, job, add_workspace(lowering, (int64_t)job.work_bytes)};
  add_library_call(lowering, (LibraryCall){.record = record, .state = call, .is_exclusive = true});
  step->launches += (int)ceil_div(matrices->count, job.count) - 1;
  step->visits_host |= matrices->n > routines[routine].most_captured;
}
