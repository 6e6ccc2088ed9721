// The conventions of the backward pass, and the forms that it emits.
#include <math.h>

#include "graph/build.h"
#include "ops/gradients/gradient.h"
#include "support/test.h"

// Of the sum of the expression, at x = values.
static Tensor gradient_of(Context *cx, const char *expression, const char *values) {
  Graph *g =
      graph_from_text(cx, "output('d', mx.grad(lambda x: mx.sum(%s))(mx.array(%s)))", expression, values);
  return evaluate(cx, g).outputs[0];
}

// Among the nodes that the outputs need.
static int count_of(Context *cx, const Graph *g, Prim prim, int64_t *largest) {
  bool *is_used = NEW_ARRAY(cx, bool, g->nodes.count);
  FOR_EACH (output, &g->outputs) is_used[output->node->id] = true;
  int count = 0;
  for (size_t id = g->nodes.count; id-- > 0;) {
    const Node *node = g->nodes.items[id];
    if (!is_used[id]) continue;
    for (int i = 0; i < node->operand_count; i++) is_used[node->operands[i]->id] = true;
    count += node->prim == prim;
    if (largest && node->prim == prim && node_size(node) > *largest) *largest = node_size(node);
  }
  return count;
}

TEST(a_tie_of_two_operands_goes_to_the_second) {
  ASSERT_VALUES(gradient_of(cx, "mx.maximum(x[0], x[1])", "[1.0, 1.0]"), 0, 1);
  ASSERT_VALUES(gradient_of(cx, "mx.minimum(x[0], x[1])", "[1.0, 1.0]"), 0, 1);
}

TEST(equal_extremes_of_a_reduction_share) {
  ASSERT_VALUES(gradient_of(cx, "x.max()", "[1.0, 2.0, 2.0]"), 0, 0.5, 0.5);
}

TEST(the_latest_of_equal_extremes_wins_a_scan) {
  ASSERT_VALUES(gradient_of(cx, "mx.cummax(x)", "[2.0, 2.0, 3.0, 0.0, 3.0]"), 1, 1, 2, 0, 1);
  ASSERT_VALUES(gradient_of(cx, "mx.cummax(x, reverse=True)", "[3.0, 2.0, 3.0, 0.0, 3.0]"), 1, 0, 2, 0, 2);
}

TEST(kinks_at_zero_have_no_slope) {
  ASSERT_VALUES(gradient_of(cx, "mx.abs(x) + nn.relu(x)", "[0.0, -0.0]"), 0, 0);
}

TEST(zeros_in_products_give_exact_gradients) {
  ASSERT_VALUES(gradient_of(cx, "x.prod()", "[0.0, 2.0, 3.0]"), 6, 0, 0);
  ASSERT_VALUES(gradient_of(cx, "mx.cumprod(x)", "[2.0, 0.0, 3.0, 0.0, 5.0]"), 1, 8, 0, 0, 0);
  ASSERT_VALUES(gradient_of(cx, "x[:1].at[mx.array([0, 0])].multiply(x[1:])", "[2.0, 0.0, 3.0]"), 0, 6, 0);
}

TEST(a_singular_matrix_has_cofactors) {
  const char *determinant = "mx.linalg.det(x.reshape(4, 4))";
  ASSERT_VALUES(gradient_of(cx, determinant, "[0.0] * 16"), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
  Tensor want = {DT_FLOAT32, SHAPE(16), (float[16]){[10] = -6}};
  assert_close(gradient_of(cx, determinant, "[0.0, 1, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3]"), want,
               1e-5);
}

TEST(vectors_of_equal_eigenvalues_give_nan_only_if_they_are_used) {
  const char *tied = "[[1.0, 0, 0], [0, 1, 0], [0, 0, 3]]";
  Tensor root = gradient_of(cx, "(lambda w, v: v * mx.sqrt(w) @ v.T)(*mx.linalg.eigh(x))", tied);
  assert_true(isnan(tensor_at(root, 3)));
  ASSERT_VALUES(gradient_of(cx, "mx.linalg.eigh(x)[1][:, 2].sum() ** 2", tied), 0, 0, 0, 0, 0, 0, 1, 1, 0);
}

TEST(a_running_logsumexp_shares_out_masked_and_hidden_prefixes) {
  ASSERT_VALUES(gradient_of(cx, "mx.logcumsumexp(x)", "[-1e9, -1e9, -1e9, 0.0]"), 11 / 6.0, 5 / 6.0, 1 / 3.0,
                1);
  ASSERT_VALUES(gradient_of(cx, "mx.logcumsumexp(x)[1:]", "[-mx.inf, 0.0, 0.0]"), 0, 1.5, 0.5);
}

TEST(celu_is_smooth_at_zero) { ASSERT_VALUES(gradient_of(cx, "nn.celu(x, 2.0)", "[0.0]"), 1); }

TEST(a_zero_base_gives_its_exponent_no_gradient) {
  ASSERT_VALUES(gradient_of(cx, "x[0] ** x[1]", "[0.0, 2.0]"), 0, 0);
}

TEST(what_is_stopped_or_piecewise_constant_gives_zeros) {
  ASSERT_VALUES(gradient_of(cx, "mx.stop_gradient(x) + mx.floor(x) + (x > 1) + mx.argmax(x)", "[1.5, 2.5]"),
                0, 0);
}

TEST(empty_arrays_pass_through) {
  ASSERT_VALUES(gradient_of(cx, "mx.concatenate([x[:0], x]) + (x[:0, None].T @ x[:0, None])", "[1.0, 2.0]"),
                1, 1);
}

TEST(a_row_of_attention_that_sees_nothing_has_no_gradient) {
  const char *expression = "ext.attention(x, x, x, scale=1.0, mask=mx.array([False]))";
  ASSERT_VALUES(gradient_of(cx, expression, "[[[[1.0, 2.0]]]]"), 0, 0);
}

TEST(repeated_rows_of_16_bit_floats_add_up_in_float32) {
  ASSERT_VALUES(gradient_of(cx, "x.astype(mx.bfloat16)[mx.zeros([1024], mx.int32)]", "[1.0, 1.0]"), 1024, 0);
}

TEST(a_view_of_the_bits_is_refused) {
  assert_text_fails(cx, "output('d', mx.grad(lambda x: x.view(mx.int32).view(mx.float32))(mx.array(1.0)))",
                    "has no gradient");
}

TEST(the_gradient_of_a_split_is_one_concatenation) {
  Graph *g = graph_from_text(cx, "def f(x):\n"
                                 "    a, b, c = mx.split(x, 3, axis=1)\n"
                                 "    return mx.sum(a * b * c)\n"
                                 "output('d', mx.grad(f)(input('x', mx.float32, [4, 6], normal=1.0)))");
  assert_int_equal(count_of(cx, g, PRIM_CONCATENATE, NULL), 1);
  assert_int_equal(count_of(cx, g, PRIM_PAD, NULL), 0);
}

TEST(weights_that_a_batch_shares_get_one_product) {
  Graph *g = graph_from_text(cx, "x = input('x', mx.float32, [8, 3, 5], normal=1.0)\n"
                                 "output('d', mx.grad(lambda w: mx.sum(x @ w.T))(mx.ones([7, 5])))");
  int64_t largest = 0;
  assert_int_equal(count_of(cx, g, PRIM_MATMUL, &largest), 1);
  assert_int_equal(largest, 7 * 5);
}

TEST(a_primal_hides_what_it_was_computed_from) {
  Graph *g = graph_new(cx);
  Node *x = build_number(g, DT_FLOAT32, 3), *y = build_multiply(g, x, x), *z = build_multiply(g, x, y);
  Node *one = build_number(g, DT_FLOAT32, 1), *gradients[2];
  build_vjp(g, &z, &one, 1, (Node *[]){x, y}, gradients, 2);
  graph_output(g, "dx", gradients[0]);
  graph_output(g, "dy", gradients[1]);
  Results results = evaluate(cx, g);
  ASSERT_VALUES(results.outputs[0], 9);
  ASSERT_VALUES(results.outputs[1], 3);
}

TEST(a_long_chain_needs_no_deep_stack_and_a_later_call_does_not_revisit_it) {
  Graph *g = graph_new(cx);
  Node *x = build_number(g, DT_FLOAT32, 1), *y = x, *gradient;
  for (int i = 0; i < 200000; i++) y = build_unary(g, PRIM_NEGATIVE, y);
  build_vjp(g, &y, &x, 1, &x, &gradient, 1);
  assert_int_equal(g->nodes.count, 400001);

  Node *late = build_copy(g, x), *product = build_multiply(g, late, y);
  size_t before = cx->allocated;
  build_vjp(g, &product, &x, 1, &late, &gradient, 1);
  assert_true(cx->allocated - before < before / 10);
}

TEST(the_gradient_of_a_pooling_is_one_gather) {
  for (int side = 12; side <= 13; side++) {
    Graph *g = graph_from_text(
        cx,
        "n = %d\n"
        "def pool(x):\n"
        "    x = mx.pad(x, [(1, 1), (1, 1), (0, 0)])\n"
        "    return mx.as_strided(x, [6, 6, 3, 3, 4], [8 * n + 16, 8, 4 * n + 8, 4, 1]).sum([2, 3])\n"
        "dy = input('dy', mx.float32, [6, 6, 4], normal=1.0)\n"
        "output('dx', mx.vjp(pool, [mx.zeros([n, n, 4])], [dy])[1][0])",
        side);
    assert_matches_reference(cx, g);
    assert_int_equal(evaluate(cx, g).plan->launches, 1);
  }
}

TEST(a_backward_stride_has_its_gradient) {
  ASSERT_VALUES(
      gradient_of(cx, "mx.as_strided(x, [2, 2], [-1, 1], 2) * mx.array([[1, 2], [4, 8]])", "[0.0] * 4"), 0, 4,
      9, 2);
}
