// The reference interpreter judges everything else, so here it is judged itself.
#include <glob.h>
#include <math.h>
#include <string.h>

#include "read/read.h"
#include "reference/reference.h"
#include "support/test.h"

static Expected expect(Context *cx, const char *expression) {
  Graph *g =
      graph_from_text(cx, "x = input('x', mx.float32, [3], data=[0.1, 1, 3])\noutput('y', %s)", expression);
  return reference_evaluate(cx, g, graph_input_values(cx, g))[0];
}

static bool allows(Context *cx, const char *expression, float value) {
  return !reference_mismatch(cx, (Tensor){DT_FLOAT32, SCALAR_SHAPE, &value}, expect(cx, expression));
}

TEST(a_lone_addition_must_be_exact) {
  assert_true(allows(cx, "x[0] + x[2]", 0.1F + 3));
  assert_false(allows(cx, "x[0] + x[2]", nextafterf(0.1F + 3, 4)));
}

TEST(a_zero_must_have_its_sign) {
  assert_true(allows(cx, "-(x[1] - 1)", -0.0F));
  assert_false(allows(cx, "-(x[1] - 1)", 0.0F));
}

TEST(a_function_may_be_a_few_units_off_and_no_more) {
  assert_true(allows(cx, "mx.exp(x[1])", (float)(M_E + 3 * 0x1p-22)));
  assert_false(allows(cx, "mx.exp(x[1])", (float)(M_E + 8 * 0x1p-22)));
  assert_false(allows(cx, "mx.exp(x[1])", NAN));
}

TEST(a_product_may_be_rounded_or_fused) {
  assert_true(allows(cx, "x[0] * x[2] - 0.3", 0.1F * 3 - 0.3F));
  assert_true(allows(cx, "x[0] * x[2] - 0.3", fmaf(0.1F, 3, -0.3F)));
}

TEST(a_long_sum_may_not_lose_a_term) {
  assert_true(allows(cx, "mx.broadcast_to(x[0], [50000]).sum()", 5000));
  assert_false(allows(cx, "mx.broadcast_to(x[0], [50000]).sum()", 4999.9F));
}

TEST(only_an_element_at_a_jump_is_left_open) {
  Expected floors = expect(cx, "mx.floor(mx.log(mx.exp(x)))");
  assert_true(floors.elements[0].slack < 1e-30 && floors.elements[1].slack >= 1);
  assert_int_equal(reference_checked(expect(cx, "mx.log(mx.exp(x)) < 1")), 2);
}

TEST(an_angle_near_the_branch_cut_may_lie_on_either_side) {
  assert_true(allows(cx, "mx.arctan2(mx.exp(x[1] * 14) - mx.exp(x[1] + 13) + 0.5, -1)", -3.14F));
  assert_false(allows(cx, "mx.arctan2(mx.exp(x[1] * 14) - mx.exp(x[1] + 13) + 0.5, 1)", -3.14F));
}

TEST(a_16_bit_gelu_may_vanish_only_far_down_its_tail) {
  assert_true(allows(cx, "nn.gelu_approx((x[2] * -2).astype(mx.bfloat16)).astype(mx.float32)", -0.0F));
  assert_false(allows(cx, "nn.gelu_approx((-x[2] - 1).astype(mx.bfloat16)).astype(mx.float32)", -0.0F));
}

// MLX's functions may be further off than the reference allows ours to be.
static void assert_near_golden(Context *cx, const char *path) {
  const char *stem = copy_string(cx, path, strlen(path) - strlen(".mlxg"));
  const Graph *g = read_graph(cx, path, (ReadOptions){0}).graph;
  FOR_EACH (node, &g->nodes)
    if ((*node)->prim >= PRIM_CHOLESKY) return; // linear algebra
  const Expected *outputs = reference_evaluate(cx, g, graph_input_values(cx, g));
  TensorFile golden = tensors_read(cx, format_string(cx, "%s.expected.json", stem), NOWHERE);
  assert_int_equal(golden.tensors.count, g->outputs.count);
  FOR_EACH (named, &golden.tensors) {
    size_t i = 0;
    while (strcmp(g->outputs.items[i].name, named->name) != 0) assert_true(++i < g->outputs.count);
    for (int64_t j = 0; dtype_is_inexact(outputs[i].dtype) && j < shape_size(outputs[i].shape); j++)
      outputs[i].elements[j].slack = 1e-5 + 4 * outputs[i].elements[j].slack;
    const char *mismatch = reference_mismatch(cx, named->tensor, outputs[i]);
    if (mismatch) fail_msg("%s, %s: %s", path, named->name, mismatch);
  }
}

TEST(it_gives_the_values_of_the_golden_graphs) {
  glob_t found;
  assert_int_equal(glob("tests/golden/*.mlxg", 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) assert_near_golden(cx, found.gl_pathv[i]);
  globfree(&found);
}
