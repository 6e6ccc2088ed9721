// LU and TRIANGULAR_SOLVE of real matrices so small that a call of LAPACK would cost more than the work. They
// stay row-major, and a task takes many.
#include <math.h>
#include <string.h>

#include "cpu/calls/calls.h"

#define MATRICES_PER_TASK 64

// Both give false if a pivot is zero. Rows are padded to the full side, so that each update is whole vectors.
#define TINY_ROUTINES(T)                                                                                     \
  static bool factor_##T(int m, int n, const T *a, T *packed, uint32_t *pivots, uint32_t *order) {           \
    T rows[TINY_SIDE][TINY_SIDE];                                                                            \
    bool is_regular = true;                                                                                  \
    for (int i = 0; i < m; i++) {                                                                            \
      for (int j = 0; j < TINY_SIDE; j++) rows[i][j] = j < n ? a[i * n + j] : 0;                             \
      order[i] = (uint32_t)i;                                                                                \
    }                                                                                                        \
    for (int j = 0; j < m && j < n; j++) {                                                                   \
      int best = j;                                                                                          \
      double largest = fabs((double)rows[order[j]][j]);                                                      \
      for (int i = j + 1; i < m; i++) {                                                                      \
        double size = fabs((double)rows[order[i]][j]);                                                       \
        best = size > largest ? i : best;                                                                    \
        largest = size > largest ? size : largest;                                                           \
      }                                                                                                      \
      uint32_t chosen = order[best];                                                                         \
      order[best] = order[j];                                                                                \
      order[j] = chosen;                                                                                     \
      pivots[j] = (uint32_t)best;                                                                            \
      T above[TINY_SIDE], pivot = rows[chosen][j];                                                           \
      memcpy(above, rows[chosen], sizeof above);                                                             \
      is_regular &= pivot != 0;                                                                              \
      for (int i = j + 1; i < m; i++) {                                                                      \
        T *row = rows[order[i]], factor = pivot != 0 ? row[j] / pivot : row[j];                              \
        _Pragma("GCC unroll 1") for (int c = 0; c < TINY_SIDE; c++) {                                        \
          T updated = row[c] - factor * above[c];                                                            \
          row[c] = c > j ? updated : c == j ? factor : row[c];                                               \
        }                                                                                                    \
      }                                                                                                      \
    }                                                                                                        \
    for (int i = 0; i < m; i++)                                                                              \
      for (int j = 0; j < n; j++) packed[i * n + j] = rows[order[i]][j];                                     \
    return is_regular;                                                                                       \
  }                                                                                                          \
                                                                                                             \
  static bool substitute_##T(const LinalgAttrs *attrs, int n, int k, const T *a, const T *b,                 \
                             T *restrict x) {                                                                \
    bool is_regular = true;                                                                                  \
    for (int turn = 0; turn < n; turn++) {                                                                   \
      int i = attrs->upper ? n - 1 - turn : turn, first = attrs->upper ? i + 1 : 0;                          \
      T diagonal = attrs->unit_diagonal ? 1 : a[i * n + i];                                                  \
      is_regular &= diagonal != 0;                                                                           \
      for (int c = 0; c < k; c++) {                                                                          \
        T rest = b[i * k + c];                                                                               \
        for (int j = first; j < first + turn; j++) rest -= a[i * n + j] * x[j * k + c];                      \
        x[i * k + c] = rest / diagonal;                                                                      \
      }                                                                                                      \
    }                                                                                                        \
    return is_regular;                                                                                       \
  }
TINY_ROUTINES(float)
TINY_ROUTINES(double)

static int64_t count_matrices(const Layout *layout) {
  return shape_size_of(layout->shape, axes_below(layout->shape.rank - 2));
}

// Of one matrix of the batch.
static bool factor(const Call *call, int64_t at) {
  const Layout *a = call->step->operands;
  int m = (int)layout_dim(a, -2), n = (int)layout_dim(a, -1);
  int64_t offset = at * m * n * dtype_size(a->dtype);
  const void *from = (const char *)call->operands[0] + offset;
  void *to = (char *)call->results[0] + offset;
  uint32_t *pivots = (uint32_t *)call->results[1] + at * min64(m, n),
           *order = (uint32_t *)call->results[2] + at * m;
  bool is_regular = a->dtype == DT_FLOAT32 ? factor_float(m, n, from, to, pivots, order)
                                           : factor_double(m, n, from, to, pivots, order);
  return is_regular || !ATTRS(LinalgAttrs, call->step->call)->must_be_regular;
}

static bool substitute(const Call *call, int64_t at) {
  const Layout *sides = &call->step->operands[1];
  const LinalgAttrs *attrs = call->step->call->attrs;
  int n = (int)layout_dim(sides, -2), k = (int)layout_dim(sides, -1);
  int64_t offset = at * n * dtype_size(sides->dtype);
  const void *a = (const char *)call->operands[0] + offset * n,
             *b = (const char *)call->operands[1] + offset * k;
  void *x = (char *)call->results[0] + offset * k;
  return sides->dtype == DT_FLOAT32 ? substitute_float(attrs, n, k, a, b, x)
                                    : substitute_double(attrs, n, k, a, b, x);
}

static void solve_some(void *argument, int64_t task, __attribute__((unused)) int thread) {
  const Call *call = argument;
  int64_t end = min64((task + 1) * MATRICES_PER_TASK, count_matrices(call->step->operands));
  for (int64_t at = task * MATRICES_PER_TASK; at < end; at++)
    if (!(call->step->call->prim == PRIM_LU ? factor : substitute)(call, at))
      record_fault(call->fault, call->step->fault);
}

static void run_tiny(const Call *call) {
  const Layout *a = call->step->operands;
  run_tasks(threads_for((double)shape_size(a->shape) * TINY_SIDE),
            ceil_div(count_matrices(a), MATRICES_PER_TASK), solve_some, (void *)call);
}

const CallRule ISA_NAME(tiny_linalg_rule) = {.run = run_tiny};
