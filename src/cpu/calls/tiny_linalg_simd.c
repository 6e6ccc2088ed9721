// LU and TRIANGULAR_SOLVE of real matrices so small that a call of LAPACK would cost more than the work. Each
// lane of a vector has a matrix of its own.
#include "cpu/calls/calls.h"
#include "cpu/loops/loops.h"
#include "cpu/simd.h"

#define MATRICES_PER_TASK 64

// Both give false if a pivot of the first `count` lanes is zero.
#define TINY_ROUTINES(Vector, Bits)                                                                          \
  SIMD void swap_##Vector(Bits where, Vector *a, Vector *b) {                                                \
    Bits difference = ((Bits)*a ^ (Bits)*b) & where;                                                         \
    *a = (Vector)((Bits)*a ^ difference);                                                                    \
    *b = (Vector)((Bits)*b ^ difference);                                                                    \
  }                                                                                                          \
                                                                                                             \
  SIMD bool none_##Vector(Bits is_zero, int count) {                                                         \
    for (int lane = 0; lane < count; lane++)                                                                 \
      if (is_zero[lane]) return false;                                                                       \
    return true;                                                                                             \
  }                                                                                                          \
                                                                                                             \
  /* The first of the largest in column j, from row j on. */                                                 \
  SIMD Bits find_pivot_##Vector(const Vector *a, int m, int n, int j) {                                      \
    Bits sign = (Bits) - (Vector){0}, best = (Bits){0} + j;                                                  \
    Vector largest = (Vector)((Bits)a[j * n + j] & ~sign);                                                   \
    for (int i = j + 1; i < m; i++) {                                                                        \
      Vector size = (Vector)((Bits)a[i * n + j] & ~sign);                                                    \
      Bits is_larger = size > largest;                                                                       \
      best = (best & ~is_larger) | (i & is_larger);                                                          \
      swap_##Vector(is_larger, &largest, &size);                                                             \
    }                                                                                                        \
    return best;                                                                                             \
  }                                                                                                          \
                                                                                                             \
  static bool factor_##Vector(int m, int n, int count, Vector *a, uint32_t *pivots, uint32_t *order) {       \
    Bits is_zero = {0};                                                                                      \
    Vector rows[TINY_SIDE];                                                                                  \
    int steps = m < n ? m : n;                                                                               \
    for (int i = 0; i < m; i++) rows[i] = (Vector)((Bits){0} + i);                                           \
    for (int j = 0; j < steps; j++) {                                                                        \
      Bits best = find_pivot_##Vector(a, m, n, j);                                                           \
      for (int lane = 0; lane < count; lane++) pivots[lane * steps + j] = (uint32_t)best[lane];              \
      for (int i = j + 1; i < m; i++) {                                                                      \
        Bits is_best = best == i;                                                                            \
        if (!any_lane(is_less_int((Ints)is_best, (Ints){0}))) continue;                                      \
        for (int c = 0; c < n; c++) swap_##Vector(is_best, &a[j * n + c], &a[i * n + c]);                    \
        swap_##Vector(is_best, &rows[j], &rows[i]);                                                          \
      }                                                                                                      \
      Vector pivot = a[j * n + j], one = (Vector){0} + 1;                                                    \
      is_zero |= pivot == 0;                                                                                 \
      swap_##Vector(pivot == 0, &pivot, &one);                                                               \
      for (int i = j + 1; i < m; i++) {                                                                      \
        Vector factor = a[i * n + j] /= pivot;                                                               \
        for (int c = j + 1; c < n; c++) a[i * n + c] -= factor * a[j * n + c];                               \
      }                                                                                                      \
    }                                                                                                        \
    for (int lane = 0; lane < count; lane++)                                                                 \
      for (int i = 0; i < m; i++) order[lane * m + i] = (uint32_t)((Bits)rows[i])[lane];                     \
    return none_##Vector(is_zero, count);                                                                    \
  }                                                                                                          \
                                                                                                             \
  static bool substitute_##Vector(const LinalgAttrs *attrs, int n, int k, int count, const Vector *a,        \
                                  Vector *x) {                                                               \
    Bits is_zero = {0};                                                                                      \
    for (int turn = 0; turn < n; turn++) {                                                                   \
      int i = attrs->upper ? n - 1 - turn : turn, first = attrs->upper ? i + 1 : 0;                          \
      Vector diagonal = attrs->unit_diagonal ? (Vector){0} + 1 : a[i * n + i];                               \
      is_zero |= diagonal == 0;                                                                              \
      for (int c = 0; c < k; c++) {                                                                          \
        Vector rest = x[i * k + c];                                                                          \
        for (int j = first; j < first + turn; j++) rest -= a[i * n + j] * x[j * k + c];                      \
        x[i * k + c] = rest / diagonal;                                                                      \
      }                                                                                                      \
    }                                                                                                        \
    return none_##Vector(is_zero, count);                                                                    \
  }
TINY_ROUTINES(Floats, Ints)
TINY_ROUTINES(Doubles, Longs)

// An element of each matrix in each vector.
typedef union {
  Floats floats[TINY_SIDE * TINY_SIDE];
  Doubles doubles[TINY_SIDE * TINY_SIDE];
} Matrices;

// Some neighbours in the batch.
typedef struct {
  const Call *call;
  int64_t first;
  int count, size;
} Batch;

static View stored_view(const Batch *b, const void *matrices, int elements) {
  return (View){(char *)matrices + b->first * elements * b->size, (int64_t)elements * b->size, b->size};
}

static void load_matrices(const Batch *b, int operand, int elements, Matrices *to) {
  View from = stored_view(b, b->call->operands[operand], elements);
  if (b->count * b->size < VECTOR_BYTES) memset(to, 0, (size_t)elements * VECTOR_BYTES);
  copy_loop(b->size)(&(View){(char *)to, b->size, VECTOR_BYTES}, &from, NULL, NULL, b->count, elements);
}

static void store_matrices(const Batch *b, int elements, Matrices *from) {
  View to = stored_view(b, b->call->results[0], elements);
  copy_loop(b->size)(&to, &(View){(char *)from, b->size, VECTOR_BYTES}, NULL, NULL, b->count, elements);
}

static bool factor(const Batch *b) {
  const Call *call = b->call;
  int m = (int)layout_dim(call->step->operands, -2), n = (int)layout_dim(call->step->operands, -1);
  uint32_t *pivots = (uint32_t *)call->results[1] + b->first * min64(m, n),
           *order = (uint32_t *)call->results[2] + b->first * m;
  Matrices a;
  load_matrices(b, 0, m * n, &a);
  bool is_regular = b->size == sizeof(float) ? factor_Floats(m, n, b->count, a.floats, pivots, order)
                                             : factor_Doubles(m, n, b->count, a.doubles, pivots, order);
  store_matrices(b, m * n, &a);
  return is_regular || !ATTRS(LinalgAttrs, call->step->call)->must_be_regular;
}

static bool substitute(const Batch *b) {
  const Step *step = b->call->step;
  int n = (int)layout_dim(&step->operands[1], -2), k = (int)layout_dim(&step->operands[1], -1);
  Matrices a, x;
  load_matrices(b, 0, n * n, &a);
  load_matrices(b, 1, n * k, &x);
  bool is_regular = b->size == sizeof(float)
                        ? substitute_Floats(step->call->attrs, n, k, b->count, a.floats, x.floats)
                        : substitute_Doubles(step->call->attrs, n, k, b->count, a.doubles, x.doubles);
  store_matrices(b, n * k, &x);
  return is_regular;
}

static int64_t count_matrices(const Layout *layout) {
  return shape_size_of(layout->shape, axes_below(layout->shape.rank - 2));
}

static void solve_some(void *argument, int64_t task, UNUSED int thread) {
  const Call *call = argument;
  int64_t end = min64((task + 1) * MATRICES_PER_TASK, count_matrices(call->step->operands));
  Batch b = {call, task * MATRICES_PER_TASK, .size = dtype_size(call->step->operands->dtype)};
  for (; b.first < end; b.first += b.count) {
    b.count = (int)min64(end - b.first, VECTOR_BYTES / b.size);
    if (!(call->step->call->prim == PRIM_LU ? factor : substitute)(&b))
      record_fault(call->fault, call->step->fault);
  }
}

static void run_tiny(const Call *call) {
  const Layout *a = call->step->operands;
  run_tasks(threads_for((double)shape_size(a->shape) * TINY_SIDE / 4),
            ceil_div(count_matrices(a), MATRICES_PER_TASK), solve_some, (void *)call);
}

const CallRule ISA_NAME(tiny_linalg_rule) = {.run = run_tiny};
