// Factorisations. Each copies its matrices to column-major order, works on them there as LAPACK would, and
// copies the factors out. Small matrices get a block of threads each, and the others go to cuSOLVER.
#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls.h"
#include "cuda/calls/linalg/cusolver.h"

#define SMALL_SIDE 64
#define SIDE_PER_MATRIX 32 // of a batch, which cuSOLVER takes one matrix at a time
#define CHOLESKY_SIDE_PER_MATRIX 12
#define SMALL_SIDE_IN_BATCHES 256
#define TINY_THREADS 128
#define MOST_THREADS 256

static Batched batched_workspace(Lowering *lowering, const Matrices *matrices, int64_t bytes) {
  return (Batched){add_workspace(lowering, matrices->count * bytes), bytes};
}

static Batched batched_result(const Lowering *lowering, const Matrices *matrices, int index) {
  const Layout *result = &lowering->step->results[index];
  return (Batched){result_place(index),
                   shape_size(result->shape) / matrices->count * dtype_size(result->dtype)};
}

static Batched square_workspace(Lowering *lowering, const Matrices *matrices, int64_t side) {
  return batched_workspace(lowering, matrices, side * side * dtype_size(matrices->dtype));
}

// Writes dense row-major matrices [rows, columns] from ones whose rows and columns lie these strides apart.
// `rule` is a struct of matrices.cuh.
typedef struct {
  const char *rule;
  int64_t rows, columns, row_stride, column_stride;
} Copy;

static Copy transposing(const char *rule, int64_t rows, int64_t columns, int64_t column_stride) {
  return (Copy){rule, rows, columns, 1, column_stride};
}

static void add_copy(Lowering *lowering, const Matrices *matrices, Place to, Batched from, Copy copy) {
  int64_t size = matrices->count * copy.rows * copy.columns;
  const char *function =
      format_string(lowering->cx, "copy_matrices<raw_%s, %s>", dtype_name(matrices->dtype), copy.rule);
  add_template_launch(
      lowering, thread_for_each("matrices.cuh", function, size),
      PLACES(to, from.first, number_place(size), number_place(copy.rows), number_place(copy.columns),
             number_place(from.bytes / dtype_size(matrices->dtype)), number_place(copy.row_stride),
             number_place(copy.column_stride), FAULT_PLACE, number_place(lowering->step->fault)));
}

// With `transposed`, the matrices are the operand's transposes, which its memory already holds by columns.
static Matrices load_matrices(Lowering *lowering, const char *rule, bool transposed) {
  const Node *call = lowering->step->call, *a = call->operands[0];
  int64_t rows = node_dim(a, -2), columns = node_dim(a, -1), bytes = rows * columns * dtype_size(a->dtype);
  Matrices matrices = {a->dtype, node_size(a) / (rows * columns), transposed ? columns : rows,
                       transposed ? rows : columns, .vectors = ATTRS(LinalgAttrs, call)->vectors};
  matrices.a = batched_workspace(lowering, &matrices, bytes);
  matrices.info = batched_workspace(lowering, &matrices, sizeof(int));
  add_copy(lowering, &matrices, matrices.a.first, (Batched){operand_place(0), bytes},
           transposed ? (Copy){rule, rows, columns, columns, 1} : transposing(rule, columns, rows, columns));
  return matrices;
}

static void add_info_check(Lowering *lowering, const Matrices *matrices) {
  add_template_launch(lowering, thread_for_each("matrices.cuh", "check_info", matrices->count),
                      PLACES(matrices->info.first, number_place(matrices->count), FAULT_PLACE,
                             number_place(lowering->step->fault)));
}

static DType part_type(const Matrices *matrices) {
  return matrices->dtype == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32;
}

static const char *instance(const Lowering *lowering, const char *function, DType dtype) {
  return format_string(lowering->cx, "%s<raw_%s>", function, dtype_name(dtype));
}

static TemplateLaunch block_for_each(const char *header, const char *function, const Matrices *matrices) {
  int threads = (int)min64(round_up(matrices->m * matrices->n / 4 + 1, WARP), MOST_THREADS);
  return (TemplateLaunch){header, function, matrices->count, .threads = threads};
}

// Unlike LAPACK, cuSOLVER gives wrong singular values, eigenvalues or vectors for some matrices of very large
// or very small numbers, and reports nothing. Returns the powers of two that the matrices were multiplied by.
static Place add_scaling(Lowering *lowering, const Matrices *matrices) {
  DType part = part_type(matrices);
  Place shifts = batched_workspace(lowering, matrices, sizeof(int)).first;
  add_template_launch(lowering,
                      block_for_each("matrices.cuh", instance(lowering, "scale_matrices", part), matrices),
                      PLACES(matrices->a.first, number_place(matrices->a.bytes / dtype_size(part)), shifts));
  return shifts;
}

// Gives the values that a routine found for scaled matrices their own size, as numbers of the type `part`.
static void add_unscaling(Lowering *lowering, const Matrices *matrices, Place shifts, Place to, DType part) {
  int64_t each = matrices->values.bytes / dtype_size(part_type(matrices)), size = matrices->count * each;
  const char *function = format_string(lowering->cx, "undo_scaling<raw_%s, raw_%s>", dtype_name(part),
                                       dtype_name(part_type(matrices)));
  add_template_launch(lowering, thread_for_each("matrices.cuh", function, size),
                      PLACES(to, matrices->values.first, number_place(size), number_place(each), shifts));
}

// `function` is the routine's twin in small_factors.cuh.
static void add_direct_routine(Lowering *lowering, Routine routine, const char *function,
                               const Matrices *matrices) {
  require_real(lowering);
  int64_t side = matrices->count * (routine == ROUTINE_CHOLESKY ? CHOLESKY_SIDE_PER_MATRIX : SIDE_PER_MATRIX);
  if (max64(matrices->m, matrices->n) > clamp64(side, SMALL_SIDE, SMALL_SIDE_IN_BATCHES)) {
    add_routine(lowering, routine, matrices);
    return;
  }
  add_template_launch(
      lowering, block_for_each("small_factors.cuh", instance(lowering, function, matrices->dtype), matrices),
      PLACES(matrices->a.first, number_place(matrices->m), number_place(matrices->n), matrices->values.first,
             matrices->info.first));
}

static void lower_cholesky(Lowering *lowering) {
  Matrices matrices = load_matrices(lowering, "Finite<Upper>", false); // the lower triangle, transposed
  add_direct_routine(lowering, ROUTINE_CHOLESKY, "factor_cholesky", &matrices);
  add_info_check(lowering, &matrices);
  add_copy(lowering, &matrices, result_place(0), matrices.a,
           transposing("Lower", matrices.n, matrices.n, matrices.n));
}

static void lower_tiny_lu(Lowering *lowering, int m, int n) {
  const Node *call = lowering->step->call, *a = call->operands[0];
  require_real(lowering);
  int thread_group = 1;
  while (thread_group < m) thread_group *= 2;
  int64_t count = node_size(a) / m / n;
  const char *function = format_string(lowering->cx, "factor_tiny_lu<raw_%s, %d, %d, %d, %d>",
                                       dtype_name(a->dtype), m, n, thread_group, TINY_THREADS);
  add_template_launch(lowering,
                      (TemplateLaunch){"tiny_lu.cuh", function, ceil_div(count * thread_group, TINY_THREADS),
                                       .threads = TINY_THREADS},
                      PLACES(operand_place(0), number_place(count), result_place(0), result_place(1),
                             result_place(2), number_place(ATTRS(LinalgAttrs, call)->must_be_regular),
                             FAULT_PLACE, number_place(lowering->step->fault)));
}

static void lower_lu(Lowering *lowering) {
  const Node *a = lowering->step->call->operands[0];
  if (max64(node_dim(a, -2), node_dim(a, -1)) <= WARP)
    return lower_tiny_lu(lowering, (int)node_dim(a, -2), (int)node_dim(a, -1));
  Matrices matrices = load_matrices(lowering, "Whole", false);
  int64_t m = matrices.m, n = matrices.n, k = min64(m, n);
  matrices.values = batched_workspace(lowering, &matrices, k * (int64_t)sizeof(int64_t));
  add_direct_routine(lowering, ROUTINE_LU, "factor_lu", &matrices);
  if (ATTRS(LinalgAttrs, lowering->step->call)->must_be_regular) add_info_check(lowering, &matrices);
  add_copy(lowering, &matrices, result_place(0), matrices.a, transposing("Whole", m, n, m));
  add_template_launch(lowering, thread_for_each("matrices.cuh", "order_rows", matrices.count * m),
                      PLACES(matrices.values.first, number_place(matrices.count), number_place(m),
                             number_place(k), result_place(1), result_place(2)));
}

static void lower_qr(Lowering *lowering) {
  Matrices matrices = load_matrices(lowering, "Whole", false);
  int64_t m = matrices.m, n = matrices.n, k = min64(m, n);
  matrices.values = batched_workspace(lowering, &matrices, k * dtype_size(matrices.dtype));
  add_direct_routine(lowering, ROUTINE_REFLECTORS, "find_reflectors", &matrices);
  add_copy(lowering, &matrices, result_place(1), matrices.a, transposing("Upper", k, n, m));
  add_direct_routine(lowering, ROUTINE_FORM_Q, "form_q", &matrices);
  add_copy(lowering, &matrices, result_place(0), matrices.a, transposing("Whole", m, k, m));
}

// If a's transpose is U S V^H, then a's own factors are (V^H)^T and U^T: the same memory, read by rows.
static void lower_svd(Lowering *lowering) {
  const Node *a = lowering->step->call->operands[0];
  bool is_small = max64(node_dim(a, -2), node_dim(a, -1)) <= MAX_SMALL_SVD;
  bool transposed = !is_small && node_dim(a, -2) < node_dim(a, -1);
  Matrices matrices = load_matrices(lowering, "Finite<Whole>", transposed);
  int64_t m = matrices.m, n = matrices.n;
  matrices.values = batched_result(lowering, &matrices, 0);
  if (matrices.vectors && transposed) {
    matrices.left = batched_result(lowering, &matrices, 2);
    matrices.right = batched_result(lowering, &matrices, 1);
  } else if (matrices.vectors || is_small) { // the small routine needs them either way
    matrices.left = square_workspace(lowering, &matrices, m);
    matrices.right = square_workspace(lowering, &matrices, n);
  }
  Place shifts = add_scaling(lowering, &matrices);
  add_routine(lowering, is_small ? ROUTINE_SMALL_SVD : ROUTINE_SVD, &matrices);
  add_info_check(lowering, &matrices);
  add_unscaling(lowering, &matrices, shifts, result_place(0), part_type(&matrices));
  if (!matrices.vectors || transposed) return;
  add_copy(lowering, &matrices, result_place(1), matrices.left, transposing("Whole", m, m, m));
  add_copy(lowering, &matrices, result_place(2), matrices.right,
           is_small ? (Copy){"Conjugated", n, n, n, 1} : transposing("Whole", n, n, n));
}

static TemplateLaunch tridiagonal_launch(const Lowering *lowering, const char *function, DType dtype,
                                         int64_t threads) {
  return thread_for_each("tridiagonal.cuh", instance(lowering, function, dtype), threads);
}

// Leaves the reflections in the matrices.
static Matrices add_tridiagonal_form(Lowering *lowering, const Matrices *matrices) {
  DType dtype = matrices->dtype;
  int64_t n = matrices->n, count = matrices->count;
  Matrices result = *matrices;
  result.dtype = DT_FLOAT64;
  result.a = square_workspace(lowering, &result, n);
  result.values = batched_workspace(lowering, &result, n * dtype_size(result.dtype));
  Place a = matrices->a.first, p = batched_workspace(lowering, matrices, n * dtype_size(dtype)).first;
  Place w = batched_workspace(lowering, matrices, n * dtype_size(dtype)).first;
  add_template_launch(lowering, tridiagonal_launch(lowering, "start_tridiagonal", dtype, count * n * n),
                      PLACES(a, result.a.first, number_place(count * n * n), number_place(n)));
  TemplateLaunch reduction =
      block_for_each("tridiagonal.cuh", instance(lowering, "reduce_column", dtype), matrices);
  for (int64_t k = 0; k < n; k++) {
    add_template_launch(lowering, reduction,
                        PLACES(a, result.a.first, p, w, number_place(n), number_place(k)));
    if (k + 1 < n)
      add_template_launch(lowering,
                          tridiagonal_launch(lowering, "update_columns", dtype, count * (n - k - 1) * WARP),
                          PLACES(a, p, w, number_place(count), number_place(n), number_place(k)));
  }
  return result;
}

// What is left of a matrix of low rank shrinks with each step of a reduction until it underflows, and
// cuSOLVER's eigenvectors are then far from orthogonal. So it only gets tridiagonal matrices that have no
// such numbers.
static void lower_eigh(Lowering *lowering) {
  Matrices matrices =
      load_matrices(lowering, "Finite<HermitianUpper>", false); // the lower triangle, transposed
  int64_t n = matrices.n;
  Place shifts = add_scaling(lowering, &matrices);
  Matrices reduced = add_tridiagonal_form(lowering, &matrices);
  add_routine(lowering, ROUTINE_EIGH, &reduced);
  add_info_check(lowering, &reduced);
  add_unscaling(lowering, &reduced, shifts, result_place(0), part_type(&matrices));
  if (!matrices.vectors) return;
  Batched vectors = square_workspace(lowering, &matrices, n);
  add_template_launch(
      lowering, tridiagonal_launch(lowering, "undo_reflections", matrices.dtype, matrices.count * n * WARP),
      PLACES(vectors.first, reduced.a.first, matrices.a.first, number_place(matrices.count),
             number_place(n)));
  add_copy(lowering, &matrices, result_place(1), vectors, transposing("Whole", n, n, n));
}

static void lower_eig(Lowering *lowering) {
  Matrices matrices = load_matrices(lowering, "Finite<Whole>", false);
  int64_t n = matrices.n, size = matrices.count * n * (matrices.vectors ? n : 1);
  DType part = part_type(&matrices);
  matrices.values = batched_workspace(lowering, &matrices, n * 2 * dtype_size(part));
  if (matrices.vectors) matrices.right = square_workspace(lowering, &matrices, n);
  add_routine(lowering, ROUTINE_EIG, &matrices);
  add_info_check(lowering, &matrices);
  const char *function = format_string(lowering->cx, "unpack_eigenpairs<raw_%s, raw_%s>",
                                       dtype_name(matrices.dtype), dtype_name(part));
  add_template_launch(lowering, thread_for_each("matrices.cuh", function, size),
                      PLACES(matrices.values.first, matrices.right.first, number_place(matrices.count),
                             number_place(n), result_place(0),
                             matrices.vectors ? result_place(1) : NULL_PLACE, FAULT_PLACE,
                             number_place(lowering->step->fault)));
}

const CallRule cholesky_rule = {.lower = lower_cholesky}, lu_rule = {.lower = lower_lu},
               qr_rule = {.lower = lower_qr}, svd_rule = {.lower = lower_svd},
               eigh_rule = {.lower = lower_eigh}, eig_rule = {.lower = lower_eig};
