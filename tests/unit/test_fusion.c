// What the compiler fuses and stores. Each graph is also checked against the reference.
#include "base/pool.h"
#include "support/test.h"

#define INPUTS                                                                                               \
  "x = input('x', mx.float32, [96, 200], normal=1.0)\n"                                                      \
  "y = input('y', mx.float32, [96, 200], normal=1.0)\n"                                                      \
  "w = input('w', mx.float32, [200], normal=1.0)\n"                                                          \
  "ids = input('ids', mx.int32, [50], uniform=[-96, 96])\n"

__attribute__((constructor)) static void split_rows_alike_on_any_machine(void) { pool_set_threads(1); }

static const Plan *plan_of(Context *cx, const char *body) {
  Graph *g = graph_from_text(cx, INPUTS "%s", body);
  assert_matches_reference(cx, g);
  return compile(cx, g, open_cpu(cx), (CompileOptions){0});
}

static void assert_nothing_else_stored(const Plan *plan) {
  assert_in_range(plan->peak_bytes - plan->io_bytes, 0, BUFFER_ALIGNMENT * plan->outputs.count);
}

static void assert_one_kernel(Context *cx, const char *body) {
  const Plan *plan = plan_of(cx, body);
  assert_int_equal(plan->steps.count, 1);
  assert_nothing_else_stored(plan);
}

static int count_instrs(const Plan *plan, InstrKind kind, Prim prim) {
  int count = 0;
  FOR_EACH (step, &plan->steps)
    for (int i = 0; step->kernel && i < step->kernel->instr_count; i++)
      count +=
          step->kernel->instrs[i].kind == kind && (kind != INSTR_MAP || step->kernel->instrs[i].prim == prim);
  return count;
}

TEST(views_of_every_kind_fuse) {
  assert_one_kernel(cx, "output('z', mx.pad(x.T[::-2].reshape(48, 200), ((24, 24), (0, 0))) + y)");
  assert_one_kernel(cx, "output('z', mx.exp(x)[ids] * w)");
}

TEST(a_reduction_returns_to_its_rows) {
  assert_one_kernel(cx, "e = mx.exp(x - x.max(1, keepdims=True))\noutput('z', e / e.sum(1, keepdims=True))");
  assert_one_kernel(cx, "h = x + y\noutput('h', h)\noutput('z', mx.fast.layer_norm(h, w, w, 1e-5))");
  assert_one_kernel(cx,
                    "g = x.reshape(96, 4, 50)\noutput('z', (g - g.mean(2, keepdims=True)).reshape(96, 200))");
}

TEST(a_chain_of_row_reductions_is_one_kernel) {
  assert_one_kernel(
      cx,
      "z = x.sum(1, keepdims=True)\nfor i in range(20):\n  z = (z + y).mean(1, keepdims=True)\noutput('z', z)");
}

TEST(reductions_of_several_large_shared_values_are_one_kernel) {
  Graph *g =
      graph_from_text(cx, "ps = [mx.exp(mx.sin(input(name, mx.float32, [4096, 512]))) for name in 'abc']\n"
                          "output('z', sum([p.max(1) / p.sum(1) for p in ps]))");
  assert_int_equal(compile(cx, g, open_cpu(cx), (CompileOptions){0})->steps.count, 1);
}

TEST(a_scan_takes_work_before_and_after_it) {
  assert_one_kernel(cx, "output('z', mx.sqrt(mx.cumsum(x * x, 1, reverse=True)) + y)");
}

TEST(siblings_share_a_pass) {
  assert_one_kernel(cx, "output('a', x.max(1))\noutput('b', x.argmin(1))\noutput('c', x * 2)");
  assert_one_kernel(cx, "s = x.sum(1, keepdims=True)\noutput('a', x - s)\noutput('b', s * 2)");
}

TEST(siblings_with_a_path_between_them_stay_apart) {
  assert_int_equal(plan_of(cx, "a = x + 1\noutput('a', a)\noutput('b', x + mx.sort(a))")->steps.count, 3);
}

TEST(nested_reductions_read_their_array_once) {
  const Plan *plan = plan_of(
      cx,
      "b = input('b', mx.float32, [600, 512], normal=1.0)\noutput('c', b.T.sum(1))\noutput('t', (b * b).sum())");
  int readers = 0;
  FOR_EACH (step, &plan->steps)
    FOR_EACH (buffer, &step->reads) readers += plan->buffers.items[*buffer].kind == BUFFER_INPUT;
  assert_int_equal(readers, 1);
}

TEST(a_tiny_axis_shares_its_work) {
  const Plan *plan = plan_of(
      cx,
      "d = x[:, None, :3] - y[None, :, :3]\noutput('z', (d * mx.rsqrt((d * d).sum(2, keepdims=True))).sum(1))");
  assert_int_equal(plan->steps.count, 1);
  assert_int_equal(count_instrs(plan, INSTR_MAP, PRIM_RSQRT), 1);
  assert_int_equal(count_instrs(plan, INSTR_REDUCE, 0), 3);
}

TEST(a_costly_value_under_a_broadcast_is_stored_and_a_cheap_one_is_not) {
  assert_int_equal(plan_of(cx, "output('z', x * mx.sin(w))")->steps.count, 2);
  assert_one_kernel(cx, "output('z', x * (w + 1))");
}

TEST(packed_weights_are_decoded_inside_a_product) {
  assert_one_kernel(
      cx,
      "q = input('q', mx.int8, [64, 200], uniform=[-8, 8])\noutput('z', x[:4] @ (q.astype(mx.float32) * w).T)");
}

TEST(only_a_product_with_one_use_is_contracted) {
  assert_int_equal(count_instrs(plan_of(cx, "output('z', x * y + w)"), INSTR_MAP, PRIM_FMA),
                   open_cpu(cx)->target.has_fma);
  assert_int_equal(
      count_instrs(plan_of(cx, "p = x * y\noutput('z', p - p.max(1, keepdims=True))"), INSTR_MAP, PRIM_FMA),
      0);
}

TEST(a_shared_16_bit_value_has_the_same_bits_in_each_use) {
  Graph *g = graph_from_text(cx, INPUTS "h = x.astype(mx.bfloat16) * y.astype(mx.bfloat16)\n"
                                        "output('found', (h == h.max(0)).any(0).all())");
  ASSERT_VALUES(evaluate(cx, g).outputs[0], 1);
}

TEST(a_product_of_one_term_starts_from_positive_zero) {
  Graph *g = graph_from_text(cx, "a = input('a', mx.float64, [1, 1, 1], data=-0.0)\n"
                                 "output('m', 1 / (a @ (a + 1)))\noutput('c', 1 / mx.conv1d(a, a + 1))");
  Results results = evaluate(cx, g);
  assert_true(tensor_at(results.outputs[0], 0) > 0 && tensor_at(results.outputs[1], 0) > 0);
}

TEST(a_loop_over_slices_multiplies_them_all_at_once) {
  const Plan *plan =
      plan_of(cx, "a, b = x.reshape(4, 24, 200), y[:80]\n"
                  "output('z', mx.stack([mx.addmm(w[:80], a[:, t], b.T, 0.5, 2.0) for t in range(23)]))");
  assert_int_equal(count_calls(plan, PRIM_CONTRACTION), 1);
  plan = plan_of(cx, "output('z', mx.stack([x.reshape(8, 12, 200)[t] @ y.T for t in range(5)]))");
  assert_int_equal(count_calls(plan, PRIM_CONTRACTION), 5);
}

TEST(a_long_chain_is_cut_and_its_memory_reused) {
  const Plan *plan = plan_of(cx, "for i in range(3000):\n  x = mx.abs(x) - y\noutput('z', x)");
  assert_in_range(plan->steps.count, 6, 20);
  assert_int_equal(plan->arena_bytes, 2 * 96 * 200 * 4);
}

TEST(a_wide_sum_stores_none_of_its_terms) {
  const Plan *plan = plan_of(cx, "output('z', sum([x * float(i) for i in range(1000)]))");
  assert_in_range(plan->arena_bytes, 0, 8 * 96 * 200 * 4);
}

TEST(many_small_pieces_share_kernels) {
  assert_in_range(
      plan_of(cx, "output('z', mx.stack([x[i % 96, i % 199] for i in range(1000)]))")->steps.count, 1, 100);
}

TEST(updates_work_in_place_but_never_on_an_input) {
  const Plan *plan = plan_of(cx, "for i in range(5):\n  x[i] = y[i]\noutput('z', x)");
  assert_int_equal(plan->steps.count, 6);
  assert_nothing_else_stored(plan);
}

TEST(with_feedback_a_cache_is_not_copied_and_fixed_work_is_done_once) {
  Graph *g =
      graph_from_text(cx, INPUTS "at = input('at', mx.int32, [], data=0)\n"
                                 "output('next.x', mx.slice_update(x, mx.softmax(w)[None] * at, at, [0]))\n"
                                 "output('next.at', at + 1)");
  const Plan *plan = compile(cx, g, open_cpu(cx), (CompileOptions){.feedback = true});
  assert_int_equal(plan->outputs.items[0].buffer, plan->input_buffers[0]);
  assert_true(plan->hoisted_count > 0);
  for (size_t i = (size_t)plan->hoisted_count; i < plan->steps.count; i++)
    assert_in_range(plan->steps.items[i].bytes, 0, 3 * 200 * 4);
}

TEST(a_second_node_for_one_result_reads_the_same_buffer) {
  Graph *g = graph_from_text(cx, INPUTS
                             "f = lambda q: mx.fast.scaled_dot_product_attention(q, q, q, scale=1.0).sum()\n"
                             "output('z', mx.grad(f)(x[:8, :16].reshape(1, 1, 8, 16)))");
  Results unfused =
      evaluate_on(cx, g, graph_input_values(cx, g), open_cpu(cx), (CompileOptions){.disabled = ALL_PASSES});
  assert_close(unfused.outputs[0], evaluate(cx, g).outputs[0], 1e-3);
}

TEST(a_gather_by_a_constant_range_is_a_slice) {
  for (int last = 5; last <= 6; last++) {
    Graph *g = graph_from_text(
        cx, "output('y', -input('x', mx.float32, [9, 7], normal=1.0)[mx.array([[2, 3], [4, %d]])])", last);
    assert_matches_reference(cx, g);
    bool gathers = false;
    const Plan *plan = evaluate(cx, g).plan;
    FOR_EACH (member, &plan->steps.items->members) gathers |= (*member)->prim == PRIM_GATHER;
    assert_int_equal(gathers, last == 6);
  }
}

TEST(small_whole_powers_are_products_as_accurate_as_a_power) {
  Graph *g = graph_from_text(
      cx, "edges = mx.array([0.0, -0.0, mx.inf, -mx.inf, mx.nan, 1e20, -1e-20, 1e-40, -3e12])\n"
          "x = mx.concatenate([input('x', mx.float32, [3000], normal=3.0), edges])\n"
          "for t in [mx.float32, mx.bfloat16, mx.float16, mx.int8, mx.int64]:\n"
          "    for n in [0, 2, 3, 5, 6, 13, 32] + [-2, -3, -7] * mx.issubdtype(t, mx.floating):\n"
          "        output(f'{t} {n}', x.astype(t) ** n)");
  assert_matches_reference(cx, g);
  const Plan *plan = evaluate(cx, g).plan;
  FOR_EACH (step, &plan->steps)
    for (int i = 0; i < step->kernel->instr_count; i++)
      assert_int_not_equal(step->kernel->instrs[i].prim, PRIM_POWER);
}
