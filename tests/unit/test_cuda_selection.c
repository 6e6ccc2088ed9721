// Sorts on a GPU that give only some places of each row.
#include "support/test.h"

// The values have many ties, both zeros, infinities and NaNs.
static const char prelude[] =
    "names = []\n"
    "def fresh():\n"
    "    names.append(f'x{len(names)}')\n"
    "    return names[-1]\n"
    "def draw(t, rows, length, spread):\n"
    "    n = input(fresh(), mx.int32, [rows, length], uniform=[-spread, spread])\n"
    "    return (n * (n % 7) / (n % 61) if mx.issubdtype(t, mx.inexact) else n).astype(t)\n"
    "def select(t, rows, length, places, spread=1000):\n"
    "    output(fresh(), mx.argsort(draw(t, rows, length, spread))[:, places])\n"
    "def top(t, rows, length, k): output(fresh(), mx.topk(draw(t, rows, length, 1000), k))\n";

// Each of the sorts must be a selection. Gives the most launches that one takes.
static int64_t check_selections(Context *cx, int count, const char *lines) {
  Device *gpu = require_gpu(cx);
  Graph *g = graph_from_text(cx, "%s%s", prelude, lines);
  const Plan *plan = compile(cx, g, gpu, (CompileOptions){0});
  int64_t launches = 0;
  FOR_EACH (step, &plan->steps) {
    count -= step->call && step->call->attrs_size;
    if (step->launches > launches) launches = step->launches;
  }
  assert_int_equal(count, 0);
  Results got = evaluate_on(cx, g, graph_input_values(cx, g), gpu, (CompileOptions){0});
  Results sorted =
      evaluate_on(cx, g, graph_input_values(cx, g), open_cpu(cx), (CompileOptions){.disabled = ALL_PASSES});
  for (size_t i = 0; i < got.count; i++) assert_close(got.outputs[i], sorted.outputs[i], 0);
  return launches;
}

TEST(values_follow_from_an_order_that_is_wanted_anyway) {
  Device *gpu = require_gpu(cx);
  Graph *g = graph_from_text(cx, "%s%s", prelude,
                             "x = draw(mx.float32, 5, 700, 50)\n"
                             "output('values', mx.sort(x))\n"
                             "output('order', mx.argsort(x))\n");
  assert_int_equal(count_calls(compile(cx, g, gpu, (CompileOptions){0}), PRIM_SORT), 0);
  assert_matches_reference_on(cx, g, gpu);
}

TEST(the_gradient_of_a_top_k_selects_too) {
  check_selections(
      cx, 2,
      "x, y = [input(fresh(), mx.float32, shape, normal=1.0) for shape in [[3, 1900], [1700, 5]]]\n"
      "output('dx', mx.grad(lambda x: (mx.topk(x, 7) * mx.arange(7)).sum())(x))\n"
      "output('dy', mx.grad(lambda y: (mx.sort(y, 0)[3:6] * mx.arange(3)[:, None]).sum())(y))\n");
}

TEST(reductions_find_a_few_places_at_the_ends_of_a_short_row) {
  int64_t launches = check_selections(cx, 0,
                                      "select(mx.float32, 9, 256, slice(8))\n"
                                      "select(mx.float32, 40, 9, slice(-8, None), 3)\n"
                                      "select(mx.bfloat16, 5, 77, slice(-7, -2), 9)\n"
                                      "select(mx.int16, 3, 1024, slice(2, 5), 2)\n"
                                      "select(mx.bool_, 3, 65, slice(1))\n"
                                      "top(mx.float16, 5, 333, 4)\n");
  assert_int_equal(launches, 1);
}

TEST(a_router_is_one_kernel) {
  Graph *g = graph_from_text(cx, "p = mx.softmax(input('x', mx.float32, [300, 64], normal=1.0), axis=-1)\n"
                                 "weights = mx.take_along_axis(p, mx.argpartition(-p, 3)[:, :4], -1)\n"
                                 "output('y', (weights / weights.sum(-1, keepdims=True)).max(-1))");
  assert_int_equal(compile(cx, g, require_gpu(cx), (CompileOptions){0})->launches, 1);
}

TEST(a_warp_takes_the_ends_of_a_short_row) {
  check_selections(cx, 7,
                   "select(mx.float32, 9, 256, slice(9))\n"
                   "select(mx.bfloat16, 5, 77, slice(-9, -2), 9)\n"
                   "select(mx.uint8, 3, 64, slice(-32, None), 2)\n"
                   "select(mx.bool_, 3, 65, slice(3, 30))\n"
                   "select(mx.int64, 2, 1024, slice(-3, None))\n"
                   "select(mx.complex64, 2, 100, slice(1))\n"
                   "top(mx.float64, 5, 333, 4)\n");
}

TEST(a_block_takes_any_places_of_a_longer_row) {
  assert_int_equal(
      check_selections(cx, 8,
                       "select(mx.float32, 3, 9001, slice(50))\n"
                       "select(mx.float32, 3, 2000, slice(900, 1100))\n"
                       "select(mx.float16, 2, 8192, slice(-1024, None))\n"
                       "select(mx.int8, 2, 9000, slice(4000, 4002), 3)\n"
                       "select(mx.int64, 2, 513, slice(-100, -60), 1)\n"
                       "select(mx.complex64, 1, 8200, slice(-1, None))\n"
                       "top(mx.float64, 2, 3000, 17)\n"
                       "output(fresh(), mx.median(input(fresh(), mx.float32, [3, 1000], normal=1.0), 1))\n"),
      1);
}

TEST(blocks_share_a_very_long_row) {
  assert_true(check_selections(cx, 2,
                               "select(mx.float32, 2, 270001, slice(-40, None), 10**6)\n"
                               "select(mx.int16, 1, 270001, slice(100000, 100003), 2)\n") > 1);
}

TEST(most_of_a_row_is_sorted) { check_selections(cx, 0, "select(mx.float32, 2, 5000, slice(3000))\n"); }

TEST(the_argsort_of_an_argsort_is_a_scatter) {
  Graph *g = graph_from_text(cx, "%soutput('ranks', mx.argsort(mx.argsort(draw(mx.int32, 3, 700, 1000))))\n",
                             prelude);
  Device *gpu = require_gpu(cx);
  assert_int_equal(count_calls(compile(cx, g, gpu, (CompileOptions){0}), PRIM_ARGSORT), 1);
  assert_matches_reference_on(cx, g, gpu);
  assert_matches_reference_on(cx, g, open_cpu(cx));
}
