// What plans keep alive, and what they copy. Each graph is checked against the reference at a small size, and
// its plan at a large one.
#include "base/pool.h"
#include "support/test.h"

#define MB 1000000

__attribute__((constructor)) static void split_rows_alike_on_any_machine(void) { pool_set_threads(1); }

static const Plan *plan_at(Context *cx, int n, const char *body, CompileOptions options) {
  const char *format =
      "N = %d\ndef draw(name, *shape): return input(name, mx.float32, list(shape), normal=0.3)\n%s";
  assert_matches_reference(cx, graph_from_text(cx, format, 12, body));
  return compile(cx, graph_from_text(cx, format, n, body), open_cpu(cx), options);
}

static int64_t working_bytes(Context *cx, int n, const char *body) {
  const Plan *plan = plan_at(cx, n, body, (CompileOptions){0});
  return plan->peak_bytes - plan->io_bytes;
}

static int64_t moved_bytes(const Plan *plan) {
  int64_t bytes = 0;
  FOR_EACH (step, &plan->steps) bytes += step->bytes;
  return bytes;
}

TEST(a_scatter_stores_neither_its_updates_nor_an_index_for_each) {
  assert_in_range(working_bytes(cx, 1000000,
                                "at, of = [input(name, mx.int32, [N], uniform=[0, 9]) for name in 'ij']\n"
                                "u = draw('x', 9, 32)[of] * draw('w', N, 1)\n"
                                "output('y', mx.zeros([9, 32]).at[at].add(u))"),
                  0, 5 * MB);
  assert_in_range(working_bytes(cx, 1000000,
                                "bins = mx.clip(draw('x', N) * 8 + 4, 0, 7).astype(mx.int32)\n"
                                "output('y', mx.zeros([8]).at[bins].add(0.5))"),
                  0, MB);
}

TEST(a_stack_of_probes_does_not_hold_what_they_read) {
  assert_in_range(working_bytes(cx, 1000,
                                "u, probes = draw('u', N, N), []\n"
                                "for i in range(40):\n"
                                "  u = mx.sort(u.T)\n"
                                "  probes.append(u[3, 5])\n"
                                "output('y', mx.stack(probes))"),
                  0, 20 * MB);
}

TEST(large_arrays_are_made_when_they_are_needed) {
  assert_in_range(working_bytes(cx, 1000,
                                "x = draw('x', N, N)\n"
                                "sorted = [mx.sort(x * i) for i in range(30)]\n"
                                "again = [mx.sort(s.T) for s in sorted]\n"
                                "output('first', mx.stack([s[0] for s in sorted]))\n"
                                "output('last', mx.stack([s[-1] for s in again]))"),
                  0, 40 * MB);
}

TEST(a_long_sum_of_products_keeps_a_running_total) {
  assert_in_range(working_bytes(cx, 1000,
                                "a, b = draw('a', 40, N, 16), draw('b', 40, 16, N)\n"
                                "output('y', sum([a[i] @ b[i] for i in range(40)]))"),
                  0, 32 * MB);
}

static int64_t peak_of_gradient(Context *cx, const char *wrap) {
  Graph *g = graph_from_text(cx,
                             "w = input('w', mx.float32, [8, 2000])\n"
                             "def layer(x): return x + mx.tanh(x @ w) @ w.T\n"
                             "def loss(x):\n"
                             "  for i in range(6): x = %s(layer)(x)\n"
                             "  return (x * x).sum()\n"
                             "output('y', mx.grad(loss)(input('x', mx.float32, [2000, 8])))",
                             wrap);
  return compile(cx, g, open_cpu(cx), (CompileOptions){0})->peak_bytes;
}

TEST(a_checkpoint_computes_its_values_again) {
  assert_in_range(peak_of_gradient(cx, ""), 6 * 16 * MB, 200 * MB);
  assert_in_range(peak_of_gradient(cx, "mx.checkpoint"), 0, 3 * 16 * MB);
}

TEST(an_update_that_reads_a_little_of_its_array_does_not_copy_it) {
  static const char *const updates[] = {"b[t] = mx.sin(b[t - 1])", "b[2:5] = b[1:4] * 2", "b[3] += 1",
                                        "b[mx.stack([t, t])] = b[:2]", "b = b.at[t].add(3)"};
  for (size_t i = 0; i < COUNT_OF(updates); i++) {
    const char *body = format_string(cx,
                                     "b, t = draw('b', N), input('t', mx.int32, [], data=1)\n%s\n"
                                     "output('next.b', b)\noutput('next.t', t + 1)",
                                     updates[i]);
    assert_in_range(moved_bytes(plan_at(cx, 1000000, body, (CompileOptions){.feedback = true})), 0, 1000);
  }
}

TEST(an_update_of_the_part_that_it_reads_is_one_kernel) {
  const Plan *plan =
      plan_at(cx, 1000, "b = mx.sort(draw('b', 8, N))\nb[2:4] += 1\nb[1:4] *= 2\noutput('y', b)",
              (CompileOptions){0});
  assert_int_equal(plan->steps.count, 3);
}

TEST(the_edges_of_a_plan_are_linear_in_the_turns_of_its_loops) {
  const Plan *plan =
      plan_at(cx, 600,
              "x = draw('x', N, 2000)\n"
              "for layer in range(4): x = mx.stack([mx.sort(x[N - 1 - t] * 2) for t in range(N)])\n"
              "output('y', x)",
              (CompileOptions){0});
  size_t edges = 0;
  FOR_EACH (step, &plan->steps) edges += step->after.count;
  assert_in_range(edges, plan->steps.count / 2, 8 * plan->steps.count);
}
