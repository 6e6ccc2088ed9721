// The CUDA back end's library calls and hand-written kernels.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/test.h"

static Results evaluate_gpu(Context *cx, const Graph *g) {
  return evaluate_on(cx, g, graph_input_values(cx, g), require_gpu(cx), (CompileOptions){0});
}

// The graph has this many calls of `prim`, and gives the reference's values. Returns its launches.
static int64_t check_calls(Context *cx, Prim prim, int calls, const char *text) {
  Graph *g = graph_from_text(cx, "%s", text);
  Device *gpu = require_gpu(cx);
  const Plan *plan = compile(cx, g, gpu, (CompileOptions){0});
  assert_int_equal(count_calls(plan, prim), calls);
  assert_matches_reference_on(cx, g, gpu);
  return plan->launches;
}

// Our own kernels have tests of their own.
__attribute__((constructor)) static void prefer_the_library(void) {
  setenv("MLXRUN_CUDA_TACTIC", "library", true);
}

#define DRAW "def draw(name, shape, dtype=mx.float32): return input(name, dtype, shape, normal=1.0)\n"

TEST(products_of_every_inexact_type_go_to_the_library) {
  check_calls(cx, PRIM_CONTRACTION, 5,
              DRAW "for i, t in enumerate([mx.float16, mx.bfloat16, mx.float32, mx.float64, mx.complex64]):\n"
                   "    output(f'y{i}', draw(f'a{i}', [17, 9], t) @ draw(f'b{i}', [9, 23], t))\n");
}

TEST(products_read_transposed_sliced_and_broadcast_operands_in_place) {
  const char *text = DRAW "a = draw('a', [3, 20, 24])\n"
                          "b = draw('b', [24, 24])\n"
                          "output('transposed', mx.swapaxes(a, 1, 2) @ a)\n"
                          "output('sliced', a[0, 1:, 1:12] @ b[3:14, 5:])\n"
                          "output('shared_left', b[:, :20] @ a)\n"
                          "output('shared_right', a @ b.T)\n";
  assert_int_equal(check_calls(cx, PRIM_CONTRACTION, 4, text), 4);
}

TEST(products_copy_operands_that_the_library_cannot_read) {
  check_calls(cx, PRIM_CONTRACTION, 3,
              DRAW "a = draw('a', [2, 24, 3, 24])\n"
                   "heads = mx.transpose(a, [0, 2, 1, 3])\n"
                   "output('heads', heads @ mx.swapaxes(heads, 2, 3))\n"
                   "output('flipped', a[::-1, :, 0] @ a[:, ::-1, 1])\n"
                   "output('spaced', a[0, ::2, 0, ::2] @ a[1, :12, 1])\n");
}

TEST(products_add_a_row_a_column_or_a_matrix) {
  check_calls(cx, PRIM_CONTRACTION, 4,
              DRAW "a, b = draw('a', [2, 10, 12], mx.float16), draw('b', [4, 2, 12, 16], mx.float16)\n"
                   "output('row', mx.addmm(draw('r', [16], mx.float16), a, b[0]))\n"
                   "output('scaled_row', mx.addmm(draw('s', [16], mx.float16), a, b[1], alpha=0.5, beta=3))\n"
                   "output('column', mx.addmm(draw('c', [10, 1], mx.float16), a, b[2]))\n"
                   "output('matrix', mx.addmm(draw('m', [10, 16], mx.float16), a, b[3], beta=-1))\n");
}

TEST(large_16_bit_products_of_odd_sizes_go_through_padded_copies) {
  static const struct {
    const char *operands;
    int copies;
  } cases[] = {
      {"half('c', [203, 555]), half('a', [2, 203, 301]), mx.swapaxes(half('b', [2, 555, 301]), 1, 2)", 4},
      {"half('bias', [555]), half('a', [405, 304]), half('b', [304, 555])", 3},
      {"half('bias', [560]), half('a', [301, 405]).T, half('b', [301, 560])", 2},
      {"half('bias', [560]), half('a', [405, 305])[:, 1:], half('b', [304, 560])", 1},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    Graph *g = graph_from_text(cx,
                               DRAW "def half(name, shape): return draw(name, shape, mx.float16)\n"
                                    "output('y', mx.addmm(%s))\n",
                               cases[i].operands);
    Results results = evaluate_gpu(cx, g);
    assert_int_equal(results.plan->launches, cases[i].copies + 1);
    assert_close(results.outputs[0], evaluate(cx, g).outputs[0], 0.002);
  }
}

TEST(a_bias_and_a_residual_join_the_library_and_an_activation_follows_it) {
#define PRODUCT                                                                                              \
  DRAW                                                                                                       \
      "def half(name, *shape): return draw(name, shape, mx.bfloat16)\ny = mx.addmm(half('b', 24), half('x', 16, 32), half('w', 24, 32).T)\n"
  assert_int_equal(check_calls(cx, PRIM_CONTRACTION, 1, PRODUCT "output('y', y + half('r', 16, 24))"), 1);
  assert_int_equal(check_calls(cx, PRIM_CONTRACTION, 1, PRODUCT "output('y', nn.gelu_approx(y))"), 2);
}

TEST(a_nan_survives_relu_after_a_product) {
  Graph *g = graph_from_text(
      cx, DRAW "for i, t in enumerate([mx.float32, mx.float16, mx.bfloat16]):\n"
               "    for n in [17, 64, 256]:\n"
               "        x = input(f'x{i}_{n}', t, [n, n], data=mx.nan)\n"
               "        output(f'y{i}_{n}', mx.isnan(nn.relu(x @ draw(f'w{i}_{n}', [n, n], t))).all())\n");
  Results results = evaluate_gpu(cx, g);
  for (size_t i = 0; i < results.count; i++) ASSERT_VALUES(results.outputs[i], 1);
}

TEST(a_product_of_one_row_is_left_to_fusion) {
  check_calls(cx, PRIM_CONTRACTION, 0, DRAW "output('y', draw('x', [1, 40]) @ draw('w', [40, 50]))\n");
}

TEST(sorts_are_stable_in_every_type_on_chip_and_off) {
  static const char *const types[] = {"bool_",   "uint8",    "int16",   "uint32",  "int64",
                                      "float16", "bfloat16", "float32", "float64", "complex64"};
  Text text = {.cx = cx};
  text_append(&text, "x = input('x', mx.int32, [2, 4700], uniform=[-200, 200])\n");
  for (size_t i = 0; i < COUNT_OF(types); i++)
    text_printf(&text,
                "y = x.astype(mx.%s)\n"
                "output('long%zu', mx.argsort(y[0]))\n"
                "output('short%zu', mx.sort(y[:, :70], axis=1))\n",
                types[i], i, i);
  check_calls(cx, PRIM_ARGSORT, COUNT_OF(types), text_string(&text));
}

TEST(sorts_work_either_side_of_each_change_of_shape) {
  check_calls(cx, PRIM_SORT, 9,
              DRAW "on_chip = [(300, 2), (70, 9), (70, 10), (5, 288), (5, 289), (2, 4608)]\n"
                   "for rows, n in on_chip + [(2, 4609), (1, 200000), (8, 5000)]:\n"
                   "    output(f'y{n}', mx.sort(draw(f'x{n}', [rows, n], mx.float16), axis=1))\n");
}

TEST(zeros_keep_their_order_and_nans_sort_last) {
  check_calls(cx, PRIM_ARGSORT, 2,
              "values = [0.0, mx.nan, -0.0, mx.inf, -mx.nan, -mx.inf, 1e-45, -1e-45]\n"
              "odd = input('odd', mx.float32, [8], data=values)\n"
              "for n in [3, 600]:\n"
              "    output(f'order{n}', mx.argsort(mx.tile(odd, n)))\n"
              "    output(f'bits{n}', mx.sort(mx.tile(odd, n))[:n * 6].view(mx.uint32))\n");
}

TEST(a_tiny_result_of_many_terms_is_a_batch_and_a_sum) {
  Graph *g = graph_from_text(
      cx,
      DRAW "output('gram', draw('x', [20011, 17]).T @ draw('y', [20011, 9]))\n"
           "output('half', draw('a', [2, 20, 20480], mx.bfloat16) @ draw('b', [20480, 5], mx.bfloat16))\n");
  Device *gpu = require_gpu(cx);
  gpu->target.cores = 132;
  const Plan *plan = compile(cx, g, gpu, (CompileOptions){0});
  int batches = 0;
  FOR_EACH (step, &plan->steps) batches += is_contraction(step) && contraction_of(step->call).batch >= 32;
  assert_int_equal(batches, 2);
  assert_matches_reference_on(cx, g, gpu);
}

TEST(so_is_one_with_two_tiny_extents) {
  check_calls(cx, PRIM_CONTRACTION, 0,
              DRAW "x = draw('x', [5000, 3])\n"
                   "output('moved', x @ draw('w', [3, 4]))\n"
                   "output('gram', x.T @ x)\n");
}

TEST(a_float32_batch_whose_rows_hold_many_terms_is_left_whole) {
  Graph *g = graph_from_text(cx, DRAW "x = draw('x', [2, 20, 9000])\noutput('gram', x @ x.swapaxes(1, 2))\n");
  Device *gpu = require_gpu(cx);
  gpu->target.cores = 132;
  assert_int_equal(compile(cx, g, gpu, (CompileOptions){0})->steps.count, 1);
  assert_matches_reference_on(cx, g, gpu);
}

TEST(scatters_combine_repeated_indices) {
  check_calls(cx, PRIM_SCATTER, 6,
              DRAW "i = input('i', mx.int32, [50], uniform=[-7, 7])\n"
                   "x, u = draw('x', [7, 268]), draw('u', [50, 268])\n"
                   "output('add', x.at[i].add(u))\n"
                   "output('from_zero', mx.zeros([7, 267]).at[i].add(u[:, 1:]))\n"
                   "output('scalar', x.at[i].multiply(1.5))\n"
                   "output('min', x.astype(mx.bfloat16).at[i].minimum(u.astype(mx.bfloat16)))\n"
                   "output('max', x.astype(mx.int8).at[i].maximum((u * 8).astype(mx.int8)))\n"
                   "y = x * 2\n"
                   "y[i] = u\n"
                   "output('set', y)\n");
}

TEST(the_last_of_many_assignments_wins_without_a_sort) {
  int64_t launches = check_calls(
      cx, PRIM_SCATTER, 1,
      DRAW
      "i = input('i', mx.int32, [2, 9000], uniform=[-7000, 7000])\n"
      "output('y', mx.put_along_axis(draw('x', [2, 7000], mx.float16), i, draw('u', [2, 9000], mx.float16), 1))\n");
  assert_true(launches <= 3);
}

TEST(a_scatter_along_a_short_axis_is_elementwise) {
  check_calls(cx, PRIM_SCATTER, 0,
              DRAW "i, x = input('i', mx.int32, [900, 4], uniform=[-3, 3]), draw('x', [900, 3], mx.float16)\n"
                   "u = draw('u', [900, 4], mx.float16)\n"
                   "output('set', mx.put_along_axis(x, i, u, 1))\n"
                   "output('add', mx.vjp(lambda x: mx.take_along_axis(x, i, 1), [x], [u])[1][0])\n");
}

TEST(scatters_take_an_index_for_each_column) {
  check_calls(cx, PRIM_SCATTER, 1,
              DRAW
              "i = input('i', mx.int32, [2, 20, 5], uniform=[0, 6])\n"
              "output('y', mx.put_along_axis(draw('x', [2, 6, 5]), i, draw('u', [2, 20, 5]), axis=1))\n");
}

TEST(long_runs_of_one_index_are_summed_in_chunks) {
  check_calls(
      cx, PRIM_SCATTER, 3,
      DRAW
      "i = input('i', mx.int32, [9000], uniform=[0, 1000])\n"
      "i = mx.where(i < 800, i % 3 * 300, i)\n"
      "output('counts', mx.zeros([1000], mx.int16).at[i].add(1))\n"
      "output('sparse', mx.zeros([5000, 8]).at[i].add(draw('x8', [9, 8])[i % 9] * draw('w', [9000, 1])))\n"
      "output('sums', draw('x', [1000, 2]).at[i].add(draw('u', [9000, 2])))\n");
}

TEST(integers_are_added_to_a_small_table_without_a_sort) {
  check_calls(
      cx, PRIM_SCATTER, 3,
      "def whole(name, shape, low, high): return input(name, mx.int32, shape, uniform=[low, high])\n"
      "i = whole('i', [9001], -50, 50)\n"
      "output('counts', mx.zeros([50], mx.uint32).at[i].add(1))\n"
      "output('rows', whole('x', [50, 3], -9, 9).at[i].add(whole('u', [9001, 3], -1000, 1000)))\n"
      "add = mx.vmap(lambda table, at, u: table.at[at].add(u))\n"
      "output('each', add(whole('y', [4, 7], 0, 9), whole('j', [4, 300], 0, 7), whole('v', [4, 300], -9, 9)))\n");
}

TEST(integers_reach_a_large_table_without_a_sort) {
  int64_t launches = check_calls(
      cx, PRIM_SCATTER, 4,
      "i = input('i', mx.int32, [20000], uniform=[0, 30000])\n"
      "u = input('u', mx.int32, [20000], uniform=[-99, 99])\n"
      "output('sums', mx.zeros([30000], mx.int64).at[mx.maximum(i, 9000)].add(u.astype(mx.int64) << 31))\n"
      "output('least', mx.zeros([30000], mx.int32).at[i // 3].minimum(u))\n"
      "output('most', mx.ones([30000], mx.uint64).at[i // 3 * 3].maximum(u.astype(mx.uint64)))\n"
      "output('counts', mx.zeros([15000]).at[i // 2].add(0.5))\n");
  assert_in_range(launches, 1, 9);
}

TEST(scattered_halves_accumulate_in_float32) {
  Graph *g = graph_from_text(cx, "i = input('i', mx.int32, [1024], data=0)\n"
                                 "output('y', mx.zeros([2], mx.bfloat16).at[i].add(1))\n");
  ASSERT_VALUES(evaluate_gpu(cx, g).outputs[0], 1024, 0);
}

// Runs `body` for a matrix `a` of each type and shape. It calls same(x, y) on what must agree.
static void check_identities(Context *cx, const char *types, const char *shapes, const char *body) {
  Graph *g =
      graph_from_text(cx,
                      DRAW "la, names = mx.linalg, []\n"
                           "def adjoint(x): return mx.conj(mx.swapaxes(x, -1, -2))\n"
                           "def same(x, y):\n"
                           "    names.append(f'{len(names)} of {x.shape}')\n"
                           "    error = mx.abs(x - y).max() / mx.abs(y).max()\n"
                           "    output(names[-1], error / (1e-11 if x.dtype == mx.float64 else 2e-4))\n"
                           "def check(i, a, m, n, k):\n%s"
                           "for i, (t, s) in enumerate([(t, s) for t in [%s] for s in [%s]]):\n"
                           "    check(i, draw(f'a{i}', s, t), s[-2], s[-1], min(s[-2:]))\n",
                      body, types, shapes);
  Results results = evaluate_gpu(cx, g);
  assert_true(results.count > 0);
  for (size_t i = 0; i < results.count; i++)
    if (!(tensor_at(results.outputs[i], 0) <= 1))
      fail_msg("identity %s is off by %g tolerances", g->outputs.items[i].name,
               tensor_at(results.outputs[i], 0));
}

#define REALS "mx.float32, mx.float64"
#define INEXACT REALS ", mx.complex64"

static const char cholesky[] = "    s = a @ adjoint(a) + mx.eye(n)\n"
                               "    low = la.cholesky(mx.tril(s))\n"
                               "    same(low @ adjoint(low), s)\n"
                               "    same(mx.tril(low), low)\n";
static const char lu[] = "    p, low, up = la.lu(a)\n"
                         "    same(mx.take_along_axis(low @ up, p[..., None], axis=-2), a)\n";
static const char qr[] = "    q, r = la.qr(a)\n"
                         "    same(q @ r, a)\n"
                         "    same(adjoint(q) @ q, mx.eye(k))\n"
                         "    same(mx.triu(r), r)\n";

static const char svd[] = "    u, s, vt = la.svd(a)\n"
                          "    same(u[..., :k] * s[..., None, :] @ vt[..., :k, :], a)\n"
                          "    same(adjoint(u) @ u, mx.eye(m))\n"
                          "    same(vt @ adjoint(vt), mx.eye(n))\n"
                          "    same(la.svd(a, compute_uv=False), -mx.sort(-s, axis=-1))\n";
static const char eigh[] = "    h = a + adjoint(a)\n"
                           "    w, v = la.eigh(mx.tril(h))\n"
                           "    same(h @ v, v * w[..., None, :])\n"
                           "    same(adjoint(v) @ v, mx.eye(n))\n"
                           "    same(la.eigvalsh(h), mx.sort(w, axis=-1))\n";

// The identities, for each matrix of a list of expressions in a, its rows r and its columns c.
static const char *for_each_matrix(Context *cx, const char *matrices, const char *identities) {
  return format_string(cx,
                       "    r, c = mx.arange(m)[:, None], mx.arange(n)\n"
                       "    for x in [%s]: check_one(x.astype(a.dtype), m, n, k)\n"
                       "def check_one(a, m, n, k):\n%s",
                       matrices, identities);
}

// What is left of these after a few steps of a factorisation shrinks until it underflows.
#define LOW_RANK "r + c >= 0, (r + c >= 0) * 0.1, r % 2 == c % 2, (r + 1) * (c + 1), (r == 0) | (c == 0)"
#define EXTREME                                                                                              \
  "a * 2.0**(-1010 if a.dtype == mx.float64 else -118), a * 2.0**(1015 if a.dtype == mx.float64 else 119)"

TEST(small_matrices_factorise) {
  check_identities(cx, REALS, "[1, 1], [3, 9, 9], [40, 40]", cholesky);
  check_identities(cx, REALS, "[1, 1], [3, 9, 5], [12, 40]", lu);
  check_identities(cx, REALS, "[1, 1], [3, 40, 5], [12, 40]", qr);
  check_identities(cx, REALS, "[32, 32]", for_each_matrix(cx, LOW_RANK, qr));
}

TEST(tiny_matrices_take_the_pivots_that_the_cpu_does) {
  Graph *g = graph_from_text(
      cx, DRAW "for i, shape in enumerate([[70, 3, 3], [9, 16, 16], [5, 32, 7], [5, 2, 32], [200, 1, 1]]):\n"
               "    a = draw(f'a{i}', shape, mx.float64)\n"
               "    a = mx.concatenate([a, mx.ones_like(a[:1]), mx.zeros_like(a[:1])])\n"
               "    for j, part in enumerate(mx.linalg.lu_factor(a) + mx.linalg.lu(a)[:1]):\n"
               "        output(f'y{i}.{j}', part)\n");
  Results got = evaluate_gpu(cx, g), want = evaluate(cx, g);
  for (size_t i = 0; i < want.count; i++) assert_close(got.outputs[i], want.outputs[i], 1e-11);
  FOR_EACH (step, &got.plan->steps) assert_int_equal(step->launches, 1);
}

TEST(triangular_systems_are_solved_in_blocks) {
  check_identities(cx, REALS, "[2, 7, 3], [2, 97, 1], [70, 20]",
                   "    t = draw(f't{i}', list(a.shape[:-1]) + [m], a.dtype) / m + mx.eye(m)\n"
                   "    same(mx.tril(t) @ la.solve_triangular(t, a), a)\n"
                   "    same(mx.triu(t) @ la.solve_triangular(t, a, upper=True), a)\n");
}

TEST(large_matrices_factorise) {
  require_real_gpu();
  check_identities(cx, REALS, "[2, 65, 65], [9, 100, 100], [700, 700]", cholesky);
  check_identities(cx, REALS, "[2, 90, 65], [9, 100, 100], [300, 700]", lu);
  check_identities(cx, REALS, "[2, 90, 65], [9, 100, 100], [300, 700]", qr);
}

TEST(singular_values_and_vectors_rebuild_the_matrix) {
  require_real_gpu();
  check_identities(cx, INEXACT, "[1, 1], [50, 7, 4], [3, 32], [2, 50, 33], [33, 50]", svd);
  check_identities(cx, INEXACT, "[13, 13], [50, 50]", for_each_matrix(cx, LOW_RANK ", " EXTREME, svd));
}

TEST(hermitian_eigenvectors_are_only_scaled_by_their_matrix) {
  require_real_gpu();
  check_identities(cx, INEXACT, "[1, 1], [20000, 3, 3], [32, 32], [2, 70, 70], [600, 600]", eigh);
}

TEST(many_small_matrices_take_a_bounded_workspace) {
  require_real_gpu();
  Graph *g = graph_from_text(cx, DRAW "output('v', mx.linalg.eigh(draw('a', [20000, 3, 3]))[1])");
  assert_in_range(evaluate_gpu(cx, g).plan->peak_bytes, 1, 600 << 20);
}

TEST(hermitian_matrices_may_have_low_ranks_and_extreme_numbers) {
  require_real_gpu();
  check_identities(cx, INEXACT, "[4, 4], [13, 13], [16, 16], [80, 80], [129, 129]",
                   for_each_matrix(cx, LOW_RANK ", " EXTREME, eigh));
  check_identities(cx, "mx.float32", "[4, 4]", for_each_matrix(cx, "a + 5e37 * (r * c == 3)", eigh));
}

static const char eig[] = "    w, v = la.eig(a)\n"
                          "    same(a.astype(mx.complex64) @ v, v * w[..., None, :])\n"
                          "    same(mx.square(mx.abs(v)).sum(-2), mx.ones([n]))\n"
                          "    same(mx.sort(mx.abs(la.eigvals(a)), axis=-1), mx.sort(mx.abs(w), axis=-1))\n";

TEST(eigenvectors_are_only_scaled_by_their_matrix) {
  require_real_gpu();
  check_identities(cx, INEXACT, "[1, 1], [3, 6, 6], [70, 70]", eig);
}

static void check_steep_matrices(void *cx) {
  check_identities(cx, "mx.float32", "[24, 24], [100, 100]",
                   for_each_matrix(cx, "mx.exp(-((r**1.5 - c**1.5)**2) * 0.5) * 2.0**20", eig));
}

TEST(eigenvectors_that_the_library_gets_wrong_are_refused) {
  require_real_gpu();
  if (!attempt(cx, check_steep_matrices, cx)) assert_non_null(strstr(cx->error.message, "did not converge"));
}

TEST(factorisations_give_the_same_bits_every_time) {
  require_real_gpu();
  Graph *g = graph_from_text(
      cx,
      DRAW "la = mx.linalg\n"
           "for n in [20, 300, 1100]:\n"
           "    tall, a = draw(f't{n}', [2 * n, n]), draw(f'a{n}', [n, n])\n"
           "    for i, y in enumerate([*la.qr(tall), *la.svd(tall), *la.eigh(a), *la.eig(a), *la.lu(a)]):\n"
           "        output(f'y{n}_{i}', y)\n");
  Results first = evaluate_gpu(cx, g), again = evaluate_gpu(cx, g);
  for (size_t i = 0; i < first.count; i++)
    assert_true(!memcmp(first.outputs[i].data, again.outputs[i].data, tensor_bytes(first.outputs[i])));
}

typedef struct {
  Context *cx;
  const char *expression;
} Refused;

static void evaluate_refused(void *argument) {
  const Refused *refused = argument;
  evaluate_gpu(refused->cx, graph_from_text(refused->cx,
                                            "def ones(n): return input('a', mx.float32, [n, n], data=1)\n"
                                            "output('y', %s)\n",
                                            refused->expression));
}

static void check_refused(Context *cx, const char *expression, const char *op) {
  require_gpu(cx);
  assert_fails(cx, evaluate_refused, &(Refused){cx, expression}, STATUS_BAD_INPUT, op);
}

TEST(singular_and_indefinite_matrices_are_errors) {
  check_refused(cx, "mx.linalg.inv(ones(4))", "inv");
  check_refused(cx, "mx.linalg.cholesky(-ones(4))", "cholesky");
  check_refused(cx, "mx.linalg.cholesky(mx.where(mx.eye(4), mx.inf, ones(4)))", "cholesky");
  check_refused(cx, "mx.linalg.tri_inv(ones(4) * 0)", "tri_inv");
}

TEST(the_solver_library_reports_its_failures) {
  require_real_gpu();
  check_refused(cx, "mx.linalg.inv(ones(100))", "inv");
  check_refused(cx, "mx.linalg.cholesky(-ones(100))", "cholesky");
  check_refused(cx, "mx.linalg.eigvalsh(ones(100) * mx.nan)", "eigvalsh");
  check_refused(cx, "mx.linalg.cholesky(ones(100) * mx.nan)", "cholesky");
}

TEST(transforms_of_any_length_match_the_definition) {
  require_real_gpu();
  check_calls(cx, PRIM_FFT, 20,
              DRAW "for n in [2, 3, 16, 131, 262]:\n"
                   "    z = draw(f'z{n}', [3, n], mx.complex64)\n"
                   "    output(f'forward{n}', mx.fft.fft(z))\n"
                   "    output(f'inverse{n}', mx.fft.ifft(z))\n"
                   "    output(f'from_real{n}', mx.fft.rfft(mx.real(z)))\n"
                   "    output(f'to_real{n}', mx.fft.irfft(z, n))\n");
}

TEST(transforms_of_over_2_to_the_31_elements_go_in_several_calls) {
  require_gpu(cx);
  Device *gpu = cuda_backend.open(cx, (DeviceOptions){.arch = "sm_90"});
  static const int rows[] = {16000000, 17000000, 40000000};
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    Graph *g = graph_from_text(cx, DRAW "output('y', mx.fft.rfft(draw('x', [%d, 131])))\n", rows[i]);
    assert_int_equal(compile(cx, g, gpu, (CompileOptions){0})->launches, i + 1);
  }
}
