// The reference interpreter has no linear algebra, so each factorisation is multiplied out again.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "cpu/blas.h"
#include "support/test.h"

// `body` sets `got` and `want`. It has a [M, N], the square s, and the positive definite p.
static void assert_identity(Context *cx, uint32_t types, const char *body) {
  static const char *const sizes[] = {"[], 1, 1", "[2], 5, 3", "[], 3, 70", "[130], 16, 4", "[2, 3], 35, 35"};
  pool_set_threads(3);
  for (DType type = 0; type < DT_COUNT; type++)
    for (size_t size = 0; types >> type & 1 && size < COUNT_OF(sizes); size++) {
      Graph *g = graph_from_text(cx,
                                 "T, (batch, M, N) = mx.%s, (%s)\n"
                                 "def adjoint(x): return mx.conjugate(x).swapaxes(-1, -2)\n"
                                 "a = input('a', T, batch + [M, N], normal=1.0)\n"
                                 "s = input('s', T, batch + [M, M], normal=1.0)\n"
                                 "p = a @ adjoint(a) / N + mx.eye(M, dtype=T)\n"
                                 "%s\noutput('got', got.astype(want.dtype))\noutput('want', want)",
                                 dtype_name(type), sizes[size], body);
      Results results = evaluate(cx, g);
      assert_close(results.outputs[0], results.outputs[1],
                   results.outputs[1].dtype == DT_FLOAT64 ? 1e-12 : 1e-4);
    }
}

TEST(cholesky_factors_multiply_back) {
  assert_identity(cx, ON_FLOATS, "l = mx.linalg.cholesky(p)\ngot, want = l @ adjoint(l), p");
}

TEST(lu_factors_multiply_back_in_their_order) {
  assert_identity(
      cx, ON_FLOATS,
      "order, l, u = mx.linalg.lu(a)\ngot, want = mx.take_along_axis(l @ u, order[..., None], -2), a");
}

TEST(solutions_satisfy_their_systems) {
  assert_identity(cx, ON_FLOATS, "got, want = p @ mx.linalg.solve(p, a), a");
}

TEST(a_triangular_solve_reads_one_triangle) {
  assert_identity(cx, ON_FLOATS, "got, want = mx.triu(p) @ mx.linalg.solve_triangular(p, a, upper=True), a");
}

TEST(qr_factors_multiply_back) {
  assert_identity(cx, ON_FLOATS, "q, r = mx.linalg.qr(a)\ngot, want = q @ r, a");
}

TEST(singular_vectors_and_values_multiply_back) {
  assert_identity(cx, ON_INEXACT,
                  "u, d, vt = mx.linalg.svd(a)\nK = min(M, N)\n"
                  "got, want = u[..., :K] * d[..., None, :] @ vt[..., :K, :], a");
}

TEST(eigenvectors_are_scaled_by_their_values) {
  assert_identity(cx, ON_INEXACT,
                  "w, v = mx.linalg.eigh(p)\ngot, want = v * w[..., None, :] @ adjoint(v), p");
  assert_identity(
      cx, ON_INEXACT,
      "w, v = mx.linalg.eig(s)\n"
      "got, want = s.astype(mx.complex64) @ v, v * w[..., None, :] * mx.linalg.norm(v, axis=-2, keepdims=True)");
}

TEST(a_bad_matrix_anywhere_in_a_batch_is_an_error_that_names_the_op) {
#define BATCH "a = input('a', mx.float32, [2, 2, 2], data=[[[1, 0], [0, 1]], [[1, 1], [1, 1]]])\n"
  assert_text_fails(cx, BATCH "output('y', mx.linalg.inv(a))", "linalg.inv");
  assert_text_fails(cx, BATCH "output('y', mx.linalg.cholesky(a))", "linalg.cholesky");
  assert_text_fails(cx, BATCH "output('y', mx.linalg.cholesky(a * mx.nan))", "linalg.cholesky");
  assert_text_fails(cx, BATCH "output('y', mx.linalg.svd(a / 0)[1])", "linalg.svd");
}

TEST(a_qr_of_more_columns_than_the_workspace_query_can_count_still_has_its_workspace) {
  enum { COLUMNS = 70000000 }; // times LAPACK's block size of 32, this wraps round
  Graph *g =
      graph_from_text(cx, "output('q', mx.linalg.qr(input('a', mx.float32, [1, %d], data=1))[0])", COLUMNS);
  const Plan *plan = compile(cx, g, open_cpu(cx), (CompileOptions){0});
  assert_int_equal(plan->steps.count, 1);
  int64_t rows = plan->steps.items[0].workspace_bytes / COLUMNS / (int64_t)sizeof(float);
  assert_int_equal(rows, 2); // the matrix, and LAPACK's one row
}

typedef struct {
  int buffers;
  atomic_int inside;
  atomic_bool overflowed;
} Visitors;

static void linger_in_blas(void *argument, int64_t task, int thread) {
  (void)task, (void)thread;
  Visitors *visitors = argument;
  blas_enter();
  if (++visitors->inside > visitors->buffers) visitors->overflowed = true;
  usleep(200000);
  visitors->inside--;
  blas_leave();
}

TEST(no_more_threads_enter_openblas_than_it_has_buffers) {
  blas_load(cx);
  const char *setting = strstr(blas_description(), "MAX_THREADS=");
  Visitors visitors = {.buffers =
                           (int)max64(setting ? 2 * strtol(strchr(setting, '=') + 1, NULL, 10) : 0, 50)};
  pool_set_threads(visitors.buffers + 20);
  pool_run(pool_threads(), linger_in_blas, &visitors);
  assert_false(visitors.overflowed);
  Graph *g = graph_from_text(cx, "a = input('a', mx.float64, [600, 16, 16], data=1) + mx.eye(16)\n"
                                 "output('y', (mx.linalg.inv(a) @ a).sum().astype(mx.float32))");
  ASSERT_VALUES(evaluate(cx, g).outputs[0], 600 * 16);
  pool_set_threads(3);
}

TEST(a_long_matrix_gets_only_the_vectors_that_are_read) {
  static const char *const sides[] = {"a", "a.swapaxes(1, 2)"};
  for (size_t i = 0; i < COUNT_OF(sides); i++) {
    Graph *g = graph_from_text(cx,
                               "a = input('a', mx.float32, [2, 2000, 5], normal=1.0)\n"
                               "a = %s\n"
                               "u, s, vt = mx.linalg.svd(a)\n"
                               "u = u.swapaxes(1, 2)[:, :5].swapaxes(1, 2)\n"
                               "output('is_right', mx.abs(u * s[:, None] @ vt[:, :5] - a).max() < 1e-3)",
                               sides[i]);
    Results results = evaluate(cx, g);
    ASSERT_VALUES(results.outputs[0], 1);
    assert_true(results.plan->peak_bytes < 30 * results.plan->io_bytes);
  }
  Graph *g = graph_from_text(cx, "u = mx.linalg.svd(input('a', mx.float32, [100, 5], normal=1.0))[0]\n"
                                 "output('length', mx.square(u[:, 5]).sum())");
  ASSERT_VALUES(evaluate(cx, g).outputs[0], 1);
}
