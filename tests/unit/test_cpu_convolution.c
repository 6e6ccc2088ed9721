#include <math.h>

#include "support/test.h"

static void assert_convolves(Context *cx, const char *dtype, const char *x, const char *w,
                             const char *options) {
  assert_call_matches_reference(
      cx, PRIM_CONTRACTION,
      graph_from_text(cx,
                      "x, w = input('x', mx.%s, %s, normal=1.0), input('w', mx.%s, %s, normal=1.0)\n"
                      "output('y', mx.conv_general(x, w, %s))",
                      dtype, x, dtype, w, options));
}

TEST(one_two_and_three_spatial_axes) {
  assert_convolves(cx, "float32", "[2, 37, 3]", "[5, 4, 3]", "padding=2");
  assert_convolves(cx, "float32", "[2, 9, 11, 5]", "[17, 3, 2, 5]", "padding=1");
  assert_convolves(cx, "float32", "[1, 4, 5, 6, 2]", "[3, 2, 3, 2, 2]", "padding=[0, 1, 2]");
}

TEST(strides_dilations_and_flips) {
  assert_convolves(cx, "float32", "[2, 11, 10, 4]", "[6, 3, 3, 4]",
                   "stride=[2, 3], padding=2, kernel_dilation=[2, 1]");
  assert_convolves(cx, "float32", "[1, 5, 6, 32]", "[16, 3, 3, 32]",
                   "padding=2, input_dilation=[2, 3], flip=True");
}

TEST(a_dilated_input_is_taken_by_phase) {
  assert_convolves(cx, "float32", "[2, 5, 6, 33]", "[17, 4, 3, 33]", "padding=3, input_dilation=2");
  assert_convolves(cx, "float32", "[3, 70, 32]", "[16, 5, 32]", "stride=4, padding=7, input_dilation=6");
  assert_convolves(cx, "float32", "[3, 2, 5]", "[5, 2, 1]",
                   "stride=3, padding=1, input_dilation=7, groups=5");
}

TEST(the_phases_of_a_few_filters_become_filters) {
  assert_convolves(cx, "float32", "[2, 170, 5]", "[1, 12, 5]", "padding=11, input_dilation=4, flip=True");
  assert_convolves(cx, "float32", "[2, 25, 6, 4]", "[6, 4, 3, 2]",
                   "padding=([2, 9], [0, 4]), input_dilation=[2, 3], groups=2");
  assert_convolves(cx, "bfloat16", "[1, 3, 4, 9, 3]", "[2, 2, 3, 6, 3]",
                   "padding=[0, 1, 5], input_dilation=[2, 1, 3]");
  Graph *g = graph_from_text(
      cx, "x, w = input('x', mx.float32, [1, 90, 8], data=1), input('w', mx.float32, [1, 64, 8], data=1)\n"
          "output('y', mx.conv_transpose1d(x, w, 32))");
  const Plan *plan = evaluate(cx, g).plan;
  int64_t filters = 0;
  FOR_EACH (step, &plan->steps)
    if (step->call) filters = node_dim(step->call, -1);
  assert_int_equal(filters, 32);
}

TEST(an_infinite_input_reaches_only_the_outputs_under_its_taps) {
  Graph *g = graph_from_text(
      cx,
      "x = input('x', mx.float32, [1, 2, 1], data=[1, mx.inf])\n"
      "for taps in [3, 4]: output(f'y{taps}', mx.conv_transpose1d(x, mx.ones([1, taps, 1]), 2, output_padding=1))");
  Results results = evaluate(cx, g);
  ASSERT_VALUES(results.outputs[0], 1, 1, INFINITY, INFINITY, INFINITY, 0);
  ASSERT_VALUES(results.outputs[1], 1, 1, INFINITY, INFINITY, INFINITY, INFINITY, 0);
}

TEST(an_infinite_weight_reaches_only_the_outputs_of_its_tap) {
  Graph *g = graph_from_text(cx, "w = input('w', mx.float32, [1, 4, 1], data=[1, mx.inf, 1, 1])\n"
                                 "output('y', mx.conv_transpose1d(mx.ones([1, 2, 1]), w, 2))");
  ASSERT_VALUES(evaluate(cx, g).outputs[0], 1, INFINITY, 2, INFINITY, 1, 1);
}

TEST(a_transposed_one_does_little_more_than_its_products) {
  static const struct {
    const char *call;
    double products;
  } cases[] = {{"1d(draw(1, 50, 200), draw(1, 100, 200), 24)", 50 * 200 * 100},
               {"2d(draw(1, 4, 4, 16), draw(16, 32, 32, 16))", 16 * 16 * 16 * 1024},
               {"2d(draw(1, 20, 20, 64), draw(32, 3, 3, 64), 2)", 400 * 64 * 32 * 9}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    Graph *g = graph_from_text(cx,
                               "def draw(*shape): return input(str(shape), mx.float32, shape, normal=1.0)\n"
                               "output('y', mx.conv_transpose%s)",
                               cases[i].call);
    double operations = 0;
    const Plan *plan = compile(cx, g, open_cpu(cx), (CompileOptions){0});
    FOR_EACH (step, &plan->steps) operations += step->operations;
    assert_true(operations >= 2 * cases[i].products && operations < 3 * cases[i].products);
  }
}

TEST(large_ones_that_would_leave_lanes_idle_are_decomposed) {
  static const char *const convolutions[] = {
      "mx.conv2d(draw(1, 210, 210, 1), draw(1, 5, 5, 1), padding=2)",
      "mx.conv2d(draw(1, 130, 130, 3), draw(3, 5, 5, 1), groups=3)",
      "mx.conv2d(draw(1, 130, 130, 1), draw(7, 3, 3, 1), padding=1)",
      "mx.conv2d(draw(1, 5, 5, 70), draw(70, 3, 3, 70), padding=1)",
      "mx.grad(lambda w: (mx.conv1d(draw(9, 403, 80), w, groups=80) * draw(9, 400, 80)).sum())(draw(80, 4, 1))"};
  for (size_t i = 0; i < COUNT_OF(convolutions); i++) {
    Graph *g = graph_from_text(cx,
                               "def draw(*shape): return input(str(shape), mx.float32, shape, normal=1.0)\n"
                               "output('y', %s)",
                               convolutions[i]);
    assert_matches_reference(cx, g);
    const Plan *plan = compile(cx, g, open_cpu(cx), (CompileOptions){0});
    FOR_EACH (step, &plan->steps)
      assert_true(!is_contraction(step) || !contraction_of(step->call).attrs->windows.axes);
  }
}

TEST(deep_filters_go_a_slice_at_a_time) {
  assert_convolves(cx, "float32", "[1, 6, 6, 70]", "[9, 3, 3, 70]", "padding=1");
  assert_convolves(cx, "float32", "[1, 8, 300]", "[20, 2, 300]", "padding=1");
}

TEST(many_filters_and_pixels_are_shared_out) {
  assert_convolves(cx, "float32", "[1, 5, 8]", "[601, 2, 8]", "stride=1");
  assert_convolves(cx, "float32", "[2, 15, 14, 4]", "[83, 2, 2, 4]", "stride=1");
}

TEST(groups_and_depthwise_filters) {
  assert_convolves(cx, "float32", "[2, 7, 7, 12]", "[18, 3, 3, 4]", "groups=3");
  assert_convolves(cx, "float32", "[2, 9, 4]", "[8, 3, 1]", "groups=4");
  assert_convolves(cx, "float32", "[2, 12, 12, 80]", "[80, 3, 3, 1]", "padding=1, groups=80");
  assert_convolves(cx, "float32", "[1, 9, 531]", "[531, 4, 1]", "padding=3, groups=531");
  assert_convolves(cx, "bfloat16", "[1, 9, 8, 75]", "[75, 5, 4, 1]", "padding=2, stride=2, groups=75");
  assert_convolves(cx, "float32", "[1, 5, 4, 19]", "[19, 7, 7, 1]", "padding=4, input_dilation=2, groups=19");
}

TEST(small_groups_run_as_depthwise_filters) {
  assert_convolves(cx, "float32", "[2, 7, 21, 44]", "[44, 3, 3, 4]", "padding=1, groups=11");
  assert_convolves(cx, "bfloat16", "[1, 9, 8, 26]", "[26, 2, 3, 2]", "stride=2, groups=13");
  assert_convolves(cx, "float32", "[1, 11, 11, 24]", "[24, 9, 9, 8]", "padding=4, groups=3");
}

TEST(sixteen_bit_floats_accumulate_in_float32) {
  assert_convolves(cx, "bfloat16", "[1, 6, 6, 40]", "[18, 3, 3, 40]", "padding=1");
  assert_convolves(cx, "float16", "[1, 20, 21]", "[21, 3, 1]", "padding=1, groups=21");
}

TEST(a_sliced_and_flipped_input_is_read_in_place) {
  Graph *g =
      graph_from_text(cx, "x = input('x', mx.float32, [2, 9, 9, 8], normal=1.0)[:, ::-1, 1::2, 2:]\n"
                          "output('y', mx.conv2d(x, input('w', mx.float32, [4, 2, 2, 6], normal=1.0)))");
  assert_call_matches_reference(cx, PRIM_CONTRACTION, g);
  assert_int_equal(evaluate(cx, g).plan->launches, 1);
}

TEST(taps_with_many_channels_are_multiplied_where_they_lie) {
  assert_convolves(cx, "float32", "[2, 7, 7, 40]", "[70, 3, 3, 40]", "padding=1");
  assert_convolves(cx, "float16", "[1, 13, 12, 130]", "[18, 3, 3, 130]", "padding=9, kernel_dilation=9");
  assert_convolves(cx, "float32", "[3, 9, 9, 33]", "[16, 1, 1, 33]", "stride=2");
}

TEST(depthwise_filters_list_their_taps_in_turns) {
  assert_convolves(cx, "float32", "[1, 12, 13, 9]", "[9, 9, 9, 1]", "padding=4, groups=9");
  assert_convolves(cx, "float16", "[2, 500, 20]", "[20, 3, 1]", "padding=2, input_dilation=3, groups=20");
  assert_convolves(cx, "float32", "[1, 9, 1100]", "[1100, 2, 1]", "groups=1100");
  assert_convolves(cx, "float32", "[2, 3, 4, 5, 8]", "[8, 2, 3, 2, 1]",
                   "padding=1, stride=[1, 2, 1], groups=8");
}

TEST(padding_before_and_any_activation_after_join_the_step) {
  static const char *const convolutions[] = {
      "mx.conv2d(x, draw(24, 3, 3, 24), padding=1)", "mx.conv2d(x, draw(24, 1, 1, 24))",
      "mx.conv2d(x, draw(24, 3, 3, 8), padding=1, groups=3)",
      "mx.conv2d(mx.pad(x, [(0, 0), (2, 0), (1, 0), (0, 0)]), draw(24, 3, 4, 1), padding=[0, 1], groups=24)"};
  for (size_t i = 0; i < COUNT_OF(convolutions); i++) {
    Graph *g = graph_from_text(cx,
                               "def draw(*shape): return input(str(shape), mx.float32, shape, normal=1.0)\n"
                               "x = draw(2, 9, 10, 24)\n"
                               "output('y', nn.silu(%s + draw(24)) + x)",
                               convolutions[i]);
    assert_call_matches_reference(cx, PRIM_CONTRACTION, g);
    assert_int_equal(evaluate(cx, g).plan->launches, 1);
  }
}

// Unrolled, each of its 16 terms would be gathered from another filter's products.
TEST(a_long_overlap_add_stays_a_sweep) {
  Graph *g = graph_from_text(
      cx, "x, w = input('x', mx.float32, [1, 4, 4, 16]), input('w', mx.float32, [16, 32, 32, 16])\n"
          "output('y', mx.conv_transpose2d(x, w))");
  const Plan *plan = compile(cx, g, open_cpu(cx), (CompileOptions){0});
  assert_int_equal(plan->steps.items[plan->steps.count - 1].kernel->sweep_count, 1);
}
