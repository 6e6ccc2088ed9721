// mx.vmap against a loop and mx.jvp against finite differences, for every primitive; and mx.custom_function.
#include <math.h>

#include "primitive_cases.h"
#include "reading.h"

#define ON_INTEGERS(expression)                                                                              \
  { "2, 5", "(lambda i, j: " expression ")(*(x * 20).astype(mx.int32))" }

// Primitives without a derivative, and the forms of others in which only some operands are batched.
static const Case further_cases[] = {
    {"2, 5",
     "mx.sign(x - 0.5) + mx.ceil(4 * x) + mx.floor(5 * x) + mx.round(6 * x) + (7 * x) // 1 + mx.stop_gradient(x)"},
    {"2, 5", "mx.from_fp8(mx.to_fp8(9 * x), mx.float32)"},
    {"2, 16", "mx.dequantize(*mx.quantize(x, mode='nvfp4'), mode='nvfp4', dtype=mx.float32)"},
    ON_INTEGERS("(i == j) + 2 * (i != 9) + 4 * (i < j) + 8 * (i <= 9) + 16 * (i > 7) + 32 * (j >= i)"),
    ON_INTEGERS("mx.logical_or(mx.logical_and(i > 9, j > 9), ~(i > 6)) * i"),
    ON_INTEGERS("(i & j) + (i | j) + (i ^ ~j) + (i << 2) + (j >> 1)"),
    ON_INTEGERS("mx.random.uniform(shape=[3], key=i[:2].astype(mx.uint32))"),
    ON_INTEGERS("mx.view(i, mx.uint8)[:5] + mx.view(i + 2 ** 30, mx.float32)"),
    ON_INTEGERS("centre.T[i % 5].sum(1) + mx.take_along_axis(centre, mx.stack([i, j]) % 5, 1)"),
    ON_INTEGERS("centre.T.at[i % 5].add(1.0) + mx.slice(centre, i[:1] % 3, [1], [2, 2])[0]"),
    ON_INTEGERS(
        "mx.quantized_matmul(mx.arange(32.0)[None], i[None, :4].astype(mx.uint32), centre[:1, :1], centre[1:, :1], group_size=32)"),
    {"3, 4", "mx.argsort(x, axis=0) + mx.argmax(x, axis=0) + mx.argmin(x)"},
    {"3, 3", "mx.sort(mx.abs(mx.linalg.eigvals(x)))"},
    {"3, 3", "x @ centre + centre @ x + mx.addmm(x[0], centre, centre) + mx.pad(x[1:], [(1, 0), (0, 0)])"},
    {"2, 5, 2", "mx.conv1d(x, centre[:, :2]) + mx.conv1d(centre, x[:, :2])"},
    {"2, 2, 3, 2", "ext.attention(x, centre, x, scale=1.0, mask='causal', offset=mx.array([0, 1]))"},
};

// The outputs `got` and `want` agree, and are not zero.
static bool agrees(Context *cx, Case c, DType dtype, int order, const char *ending, double tolerance) {
  Results results = evaluate(cx, graph_of(cx, c, dtype, order, ending));
  Tensor got = results.outputs[0], want = results.outputs[1];
  assert_true(shape_equal(got.shape, want.shape) && got.dtype == want.dtype);
  double size = 0, error = 0;
  for (int64_t i = 0; i < shape_size(want.shape); i++) {
    size += fabs(tensor_at(want, i));
    error += fabs(tensor_at(got, i) - tensor_at(want, i));
  }
  if (error < tolerance * size) return true;
  print_error("%s: values of size %g are off by %g\n", c.expression, size, error);
  return false;
}

static void check_differentiable(Context *cx, int order, const char *ending, double of_doubles,
                                 double of_singles) {
  int wrong = 0;
  for (size_t i = 0; i < COUNT_OF(double_cases); i++)
    wrong += !agrees(cx, double_cases[i], DT_FLOAT64, order, ending, of_doubles);
  for (size_t i = 0; i < COUNT_OF(single_cases); i++)
    wrong += !agrees(cx, single_cases[i], DT_FLOAT32, order, ending, of_singles);
  assert_int_equal(wrong, 0);
}

#define BATCH "xs = mx.stack([x, 1.1 - x, x * x + 0.1])\nparts = lambda y: mx.stack([y.real, y.imag])\n"
#define AGAINST_LOOP                                                                                         \
  BATCH "output('got', parts(mx.vmap(f)(xs)))\noutput('want', parts(mx.stack([f(item) for item in xs])))"

TEST(vmap_matches_a_loop) {
  check_differentiable(cx, 1, AGAINST_LOOP, 1e-10, 1e-4);
  for (size_t i = 0; i < COUNT_OF(further_cases); i++)
    assert_true(agrees(cx, further_cases[i], DT_FLOAT32, 1, AGAINST_LOOP, 1e-5));
}

TEST(vmap_of_a_gradient_matches_a_loop) { check_differentiable(cx, 2, AGAINST_LOOP, 1e-9, 1e-3); }

TEST(the_gradient_of_vmap_matches_that_of_a_loop) {
  check_differentiable(cx, 1,
                       BATCH
                       "output('got', mx.grad(loss_of(mx.vmap(f)))(xs))\n"
                       "output('want', mx.grad(loss_of(lambda xs: mx.stack([f(item) for item in xs])))(xs))",
                       1e-9, 1e-3);
}

#define DIRECTION                                                                                            \
  "h = 1e-6 if x.dtype == mx.float64 else 2e-3\nv = input('v', x.dtype, x.shape, uniform=[-1, 1])\n"
#define AGAINST_DIFFERENCES                                                                                  \
  BATCH DIRECTION "output('got', parts(mx.jvp(f, [x], [v])[1][0]))\n"                                        \
                  "output('want', parts((f(x + h * v) - f(x - h * v)) / (2 * h)))"

TEST(jvp_matches_finite_differences) { check_differentiable(cx, 1, AGAINST_DIFFERENCES, 1e-5, 1e-2); }

TEST(jvp_of_a_gradient_matches_finite_differences) {
  check_differentiable(cx, 2, AGAINST_DIFFERENCES, 1e-5, 1e-2);
}

// Both are the Hessian times v.
TEST(the_gradient_of_jvp_is_the_jvp_of_the_gradient) {
  check_differentiable(cx, 1,
                       DIRECTION "output('got', mx.grad(lambda x: mx.jvp(loss_of(f), [x], [v])[1][0])(x))\n"
                                 "output('want', mx.jvp(mx.grad(loss_of(f)), [x], [v])[1][0])",
                       1e-9, 1e-3);
}

static void mark_varying(Context *cx, const Case *cases, size_t count, DType dtype, int order,
                         bool *covered) {
  for (const Case *c = cases; c < cases + count; c++) {
    const Graph *g = graph_of(cx, *c, dtype, order, "output('y', f(x))");
    bool *varies = NEW_ARRAY(cx, bool, g->nodes.count);
    FOR_EACH (item, &g->nodes) {
      const Node *node = *item;
      varies[node->id] = node->prim == PRIM_INPUT;
      for (int i = 0; i < node->operand_count; i++) varies[node->id] |= varies[node->operands[i]->id];
      covered[node->prim] |= varies[node->id];
    }
  }
}

TEST(every_primitive_that_a_graph_can_hold_is_batched_in_a_case) {
  bool covered[PRIM_COUNT] = {
      [PRIM_CONSTANT] = true, [PRIM_IOTA] = true, [PRIM_FMA] = true, [PRIM_CONTRACTION] = true};
  for (int order = 1; order <= 2; order++) {
    mark_varying(cx, double_cases, COUNT_OF(double_cases), DT_FLOAT64, order, covered);
    mark_varying(cx, single_cases, COUNT_OF(single_cases), DT_FLOAT32, order, covered);
  }
  mark_varying(cx, further_cases, COUNT_OF(further_cases), DT_FLOAT32, 1, covered);
  for (Prim prim = 0; prim < PRIM_COUNT; prim++)
    if (!covered[prim]) fail_msg("%s has no case", prim_info[prim].name);
}

TEST(vmap_adds_no_nodes_for_a_larger_batch) {
  static const char text[] = "layer = nn.TransformerEncoderLayer(8, 2)\n"
                             "step = nn.value_and_grad(layer, lambda x: layer(x, None).sum())\n"
                             "mx.vmap(step)(input('x', 'f32', [%d, 1, 3, 8]))";
  assert_int_equal(graph_from_text(cx, text, 2)->nodes.count, graph_from_text(cx, text, 500)->nodes.count);
}

TEST(an_empty_batch_gives_empty_results) {
  graph_from_text(cx, "assert mx.vmap(lambda x: (x @ x.T).max(0))(mx.zeros([0, 2, 3])).shape == (0, 2)");
}

#define X "x = mx.ones([2, 3])\n"

TEST(misfits_are_refused) {
  ASSERT_REFUSALS(cx, {X "mx.vmap(mx.outer)(x, x.T)", "2:4: vmap takes float32[3, 2] as a batch of 2"},
                  {X "mx.vmap(mx.exp, 2)(x)", "along the axis 2"},
                  {X "mx.vmap(mx.add, (0, 0, 0))(x, x)", "do not fit"},
                  {X "mx.vmap(mx.add)(x, 1)", "cannot map the argument 1"},
                  {X "mx.vmap(mx.exp, None)(x)", "at least one array"},
                  {X "mx.jvp(mx.exp, [x], [x.T])", "its tangent is float32[3, 2]"},
                  {X "f = mx.custom_function(mx.sum).vjp(lambda x, c, y: c)\nmx.grad(f)(x)",
                   "gave float32[] for float32[2, 3]"},
                  {X "f = mx.custom_function(mx.sum).vjp(lambda x, c, y: (x, x))\nmx.grad(f)(x)",
                   "gave 2 arrays, not 1"});
}

TEST(a_checkpoint_changes_no_derivative) {
  static const char *const uses[] = {"mx.grad(f)(x)", "mx.grad(lambda x: mx.grad(f)(x).square().sum())(x)",
                                     "mx.vmap(mx.grad(f))(mx.stack([x, -x]))", "mx.jvp(f, [x], [x])[1][0]",
                                     "mx.grad(wrap(f))(x)"};
  for (size_t i = 0; i < COUNT_OF(uses); i++) {
    Graph *g = graph_from_text(cx,
                               "x = input('x', mx.float32, [4, 4], normal=0.5)\n"
                               "clipped = mx.custom_function(lambda x: x * 1)\n"
                               "clipped.vjp(lambda x, c, y: c * 0.5)\n"
                               "def f(x):\n"
                               "  w = mx.sin(x)\n"
                               "  def layer(h):\n"
                               "    kept = mx.random.bernoulli(0.8, [4, 4], key=mx.random.key(1))\n"
                               "    z = mx.tanh(%s(h) @ w) * kept\n"
                               "    return mx.softmax(z, axis=1), z.max(0), h\n"
                               "  a, b, c = wrap(layer)(x)\n"
                               "  return (wrap(layer)(a + c)[0] * b).sum()\n"
                               "for name, wrap in [('kept', lambda f: f), ('again', mx.checkpoint)]:\n"
                               "  output(name, %s)\n",
                               i ? "" : "clipped", uses[i]);
    Results results = evaluate(cx, g);
    assert_close(results.outputs[1], results.outputs[0], 1e-5);
  }
}

TEST(the_weights_of_a_loop_get_their_gradient_from_one_product) {
  static const char *const uses[] = {"w", "w.T"};
  for (size_t i = 0; i < COUNT_OF(uses); i++) {
    Graph *g = graph_from_text(cx,
                               "x, w = [input(n, mx.float32, [36, 36], normal=0.2) for n in 'xw']\n"
                               "def loss(ws):\n"
                               "  h = x[:3]\n"
                               "  for t, w in enumerate(ws): h = mx.tanh(h @ %s + x[3 * t : 3 * t + 3])\n"
                               "  return (h * h).sum() + ws[0][2, 5]\n"
                               "output('shared', mx.grad(lambda w: loss([w] * 12))(w))\n"
                               "output('apart', sum(mx.grad(loss)([w + 0 for t in range(12)])))\n",
                               uses[i]);
    Results results = evaluate(cx, g);
    assert_close(results.outputs[0], results.outputs[1], 1e-5);
    int joined = 0;
    FOR_EACH (node, &g->nodes)
      joined +=
          (*node)->prim == PRIM_MATMUL && node_dim((*node)->operands[0], 1) == 36 && node_dim(*node, 0) == 36;
    assert_int_equal(joined, 1);
  }
}
