// Unrolled loops that assign to rows or look them up cost what their rows do, forward and backward.
#include "support/test.h"

static const Plan *plan_of(Context *cx, const char *graph, int steps) {
  return compile(cx, graph_from_text(cx, "L = %d\n%s", steps, graph), open_cpu(cx), (CompileOptions){0});
}

static double bytes_moved(const Plan *plan) {
  double bytes = 0;
  FOR_EACH (step, &plan->steps) bytes += (double)step->bytes;
  return bytes;
}

static void assert_linear(Context *cx, const char *graph) {
  assert_matches_reference(cx, graph_from_text(cx, "L = 6\n%s", graph));
  const Plan *small = plan_of(cx, graph, 50), *large = plan_of(cx, graph, 400);
  assert_true(bytes_moved(large) < 10 * bytes_moved(small));
  assert_true(large->peak_bytes < 10 * small->peak_bytes);
}

#define GRADIENT_OF_F                                                                                        \
  "output('y', mx.grad(lambda x: mx.square(f(x)).sum())(input('x', mx.float32, [4, L, 64], normal=1.0)))"

TEST(the_gradient_through_assigned_rows) {
  assert_linear(cx, "def f(x):\n"
                    "    y, h = mx.zeros(x.shape), x[:, 0]\n"
                    "    for t in range(L): y[:, t] = h = mx.tanh(0.9 * h + x[:, t])\n"
                    "    return y\n" GRADIENT_OF_F);
}

TEST(the_gradient_through_rows_that_are_read_back) {
  assert_linear(cx, "def f(x):\n"
                    "    y = x * 2\n"
                    "    for t in range(2, L): y[:, t] = mx.tanh(0.5 * y[:, t - 1] - y[:, t - 2] + y[:, t])\n"
                    "    return y\n" GRADIENT_OF_F);
}

TEST(lookups_share_one_gradient_table) {
  for (int is_single = 0; is_single < 2; is_single++)
    assert_linear(cx, format_string(cx,
                                    "ids = input('ids', mx.int32, [L, %s], uniform=[0, L])\n"
                                    "def f(x):\n"
                                    "    h = 0\n"
                                    "    for t in range(L): h = mx.tanh(h + x[:, ids[t]])\n"
                                    "    return h\n" GRADIENT_OF_F,
                                    is_single ? "" : "2"));
}

TEST(a_slice_reads_the_version_that_it_was_taken_of) {
  Graph *g = graph_from_text(
      cx, "y = input('x', mx.float32, [6, 4], normal=1.0) + 1\n"
          "versions = []\n"
          "for i, rows in enumerate([1, 3, 1, slice(2, 4), slice(3, 5), slice(0, 6, 2), 1]):\n"
          "    y[rows] = y[rows] * y[5 - i %% 6, ::-1] + i\n"
          "    versions.append(y[...])\n"
          "fork = versions[1][...]\n"
          "fork[1] = 7\n"
          "for i, v in enumerate(versions + [fork]):\n"
          "    output(str(i), mx.concatenate([v[t, 1:] for t in range(6)] + [v[2:4, 0]]))");
  assert_matches_reference(cx, g);
}
