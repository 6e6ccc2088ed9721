// The CUDA back end's tiled kernels: convolution and the gated delta rule.
#include <stdlib.h>

#include "tile_cases.h"

TEST(neither_scores_nor_windows_are_stored) {
  static const char *const large[] = {"differentiate(qkv(f32, 1, 1, 1, 16384, 16384, 64, 64))",
                                      "convolve(f32, [8, 64, 64, 32], [32, 7, 7, 32], padding=3)"};
  for (size_t i = 0; i < COUNT_OF(large); i++) {
    Device *gpu = require_gpu(cx);
    setenv("MLXRUN_CUDNN", "0", true); // its workspace has a bound of its own
    const Plan *plan = compile(cx, cases(cx, large[i]), gpu, (CompileOptions){0});
    unsetenv("MLXRUN_CUDNN");
    assert_true(plan->peak_bytes < 2 * plan->io_bytes);
  }
}

TEST(convolutions_of_one_two_and_three_axes) {
  check_calls(cx, PRIM_CONVOLUTION, 6,
              "for t in [f32, bf16]:\n"
              "    convolve(t, [2, 37, 3], [5, 4, 3], padding=2)\n"
              "    convolve(t, [2, 9, 11, 8], [17, 3, 2, 8], padding=1)\n"
              "    convolve(t, [1, 4, 5, 6, 2], [4, 2, 3, 2, 2], padding=[0, 1, 2])\n");
}

TEST(convolutions_with_strides_dilations_flips_and_groups) {
  check_calls(
      cx, PRIM_CONVOLUTION, 3,
      "convolve(f32, [2, 11, 10, 4], [6, 3, 3, 4], stride=[2, 3], padding=2, kernel_dilation=[2, 1])\n"
      "convolve(f16, [2, 7, 7, 12], [18, 3, 3, 4], groups=3, flip=True)\n"
      "convolve(f32, [2, 9, 4], [24, 3, 1], groups=4)\n");
}

TEST(a_spread_input_is_taken_by_phase) {
  check_calls(cx, PRIM_CONVOLUTION, 4,
              "convolve(bf16, [1, 5, 6, 8], [9, 3, 3, 8], padding=2, input_dilation=[2, 3], flip=True)\n"
              "convolve(f32, [3, 70, 9], [8, 5, 9], stride=4, padding=7, input_dilation=6)\n"
              "convolve(f32, [2, 9, 8], [8, 4, 8], padding=3, kernel_dilation=2, input_dilation=4)\n"
              "convolve(f32, [3, 2, 40], [40, 2, 8], stride=3, padding=1, input_dilation=7, groups=5)\n");
}

TEST(depthwise_filters_go_in_runs_of_groups) {
  check_calls(cx, PRIM_CONTRACTION, 6,
              "convolve(bf16, [2, 12, 11, 200], [200, 7, 7, 1], padding=3, groups=200)\n"
              "convolve(f32, [1, 40, 19], [19, 31, 1], padding=13, groups=19)\n"
              "convolve(f16, [2, 5, 13, 6], [6, 9, 9, 1], padding=5, input_dilation=2, flip=True, groups=6)\n"
              "convolve(f32, [1, 5, 6, 27, 8], [8, 3, 3, 3, 1], stride=2, groups=8)\n"
              "convolve(f32, [2, 300, 4], [4, 27, 1], stride=11, groups=4)\n"
              "convolve(f16, [1, 30, 30, 1], [1, 6, 6, 1], kernel_dilation=2)\n");
}

TEST(depthwise_filters_take_any_epilogue) {
  const Plan *plan =
      check_calls(cx, PRIM_CONTRACTION, 3,
                  "x = normal(bf16, 2, 9, 9, 24)\n"
                  "def filtered(x): return mx.conv2d(x, normal(bf16, 24, 7, 7, 1), padding=3, groups=24)\n"
                  "show(nn.relu(filtered(x) * normal(bf16, 24) + normal(bf16, 24) + x))\n"
                  "show(nn.silu(filtered(x)) * normal(bf16, 2, 1, 1, 24))\n"
                  "show(filtered(x).reshape(2, 81, 4, 6) + normal(bf16, 81, 1, 6))\n");
  assert_int_equal(plan->steps.count, 3);
}

TEST(small_groups_go_in_runs_of_filters) {
  check_calls(cx, PRIM_CONTRACTION, 5,
              "convolve(bf16, [2, 12, 11, 72], [72, 3, 3, 4], padding=1, groups=18)\n"
              "convolve(f16, [1, 9, 20, 24], [24, 3, 3, 8], stride=2, groups=3)\n"
              "convolve(f32, [2, 30, 6], [6, 7, 2], padding=3, groups=3)\n"
              "convolve(f32, [2, 8, 9, 5], [10, 5, 5, 1], padding=2, groups=5)\n"
              "convolve(bf16, [2, 6, 7, 8], [16, 3, 3, 4], padding=2, input_dilation=2, groups=2)\n");
}

TEST(small_filters_over_few_channels_are_no_calls) {
  check_calls(
      cx, PRIM_CONTRACTION, 0,
      "convolve(bf16, [2, 12, 11, 200], [200, 3, 3, 1], padding=1, groups=200)\n"
      "convolve(f32, [2, 9, 4], [8, 3, 1], groups=4)\n"
      "convolve(f32, [2, 19, 12], [12, 3, 2], groups=6, kernel_dilation=2)\n"
      "convolve(f16, [2, 5, 6, 6], [6, 4, 3, 1], padding=2, input_dilation=2, flip=True, groups=6)\n"
      "convolve(f32, [1, 5, 6, 7, 8], [8, 2, 2, 2, 1], stride=2, groups=8)\n"
      "w = normal(bf16, 16, 3, 3, 1)\n"
      "pull_back(lambda x: mx.conv2d(x, w, stride=2, padding=1, groups=16), [normal(bf16, 3, 10, 10, 16)])\n");
}

TEST(gradients_of_depthwise_filters_read_their_operands_in_place) {
  const Plan *plan = check_calls(
      cx, PRIM_CONVOLUTION, 5,
      "def learn(t, x, w, **options):\n"
      "    x = normal(t, *x)\n"
      "    pull_back(lambda w: mx.conv_general(x, w, groups=w.shape[0], **options), [normal(t, *w)])\n"
      "learn(bf16, [9, 23, 22, 72], [72, 3, 3, 1], stride=2, padding=1)\n"
      "learn(f32, [7, 14, 13, 6], [6, 7, 7, 1], padding=3)\n"
      "learn(f16, [3, 401, 5], [5, 31, 1], padding=15)\n"
      "learn(f32, [5, 40, 41, 8], [8, 3, 2, 1], stride=2, kernel_dilation=3)\n"
      "convolve(f32, [2, 1200, 8], [8, 1190, 1], groups=8)\n");
  FOR_EACH (step, &plan->steps)
    if (step->kernel) assert_true(kernel_rows(step->kernel) <= 72 * 9);
}

TEST(a_padding_before_large_filters_is_not_stored) {
  const Plan *plan = check_calls(
      cx, PRIM_CONVOLUTION, 1,
      "show(mx.conv1d(mx.pad(normal(f32, 2, 50, 8), [(0, 0), (30, 0), (0, 0)]), normal(f32, 8, 31, 1), groups=8))\n"
      "show(mx.conv2d(mx.pad(normal(f32, 2, 9, 9, 8), [(0, 0), (1, 1), (2, 2), (0, 0)]), normal(f32, 8, 3, 3, 8)))\n");
  assert_int_equal(plan->steps.count, 2);
}

TEST(gradients_of_weights_whose_windows_lie_apart_are_products) {
  check_calls(cx, PRIM_CONTRACTION, 4,
              "def learn(t, x, w, **options):\n"
              "    x = normal(t, *x)\n"
              "    pull_back(lambda w: mx.conv_general(x, w, **options), [normal(t, *w)])\n"
              "learn(bf16, [3, 17, 16, 3], [32, 3, 3, 3], stride=4, padding=1)\n"
              "learn(f16, [2, 16, 25, 3], [24, 8, 8, 3], stride=8)\n"
              "learn(f16, [5, 9, 8, 24], [16, 1, 1, 24], stride=2)\n"
              "learn(bf16, [4, 200, 2], [16, 10, 2], stride=21, kernel_dilation=2)\n");
}

TEST(convolutions_that_see_each_input_once_are_products) {
  check_calls(cx, PRIM_CONTRACTION, 4,
              "show(nn.gelu(mx.conv2d(normal(f16, 2, 9, 7, 24), normal(f16, 40, 1, 1, 24))))\n"
              "convolve(f16, [20, 4, 3, 8], [16, 4, 3, 8])\n"
              "pull_back(mx.conv2d, [normal(bf16, 3, 5, 6, 32), normal(bf16, 24, 1, 1, 32)])\n");
}

TEST(patches_that_tile_an_image_are_a_product) {
  check_calls(cx, PRIM_CONTRACTION, 3,
              "convolve(f16, [2, 12, 15, 3], [24, 4, 5, 3], stride=[4, 5])\n"
              "convolve(f16, [3, 4, 14, 5], [16, 4, 2, 5], stride=[1, 2], flip=True)\n"
              "convolve(bf16, [2, 4, 3, 6, 4], [16, 2, 1, 3, 4], stride=[2, 1, 3])\n");
}

TEST(many_filters_and_places_are_shared_out) {
  check_calls(cx, PRIM_CONVOLUTION, 2,
              "convolve(f32, [1, 5, 8], [301, 2, 8])\n"
              "convolve(bf16, [2, 17, 18, 16], [120, 2, 2, 16])\n");
}

TEST(the_gradient_of_weights_splits_its_terms) {
  check_calls(
      cx, PRIM_CONVOLUTION, 2,
      "for t in [f32, f16]:\n"
      "    pull_back(lambda x, w: mx.conv2d(x, w, stride=2, padding=1), [normal(t, 8, 24, 24, 3), normal(t, 4, 3, 3, 3)])\n");
}

TEST(the_gated_delta_rule_with_shared_key_heads_and_odd_sizes) {
  check_calls(
      cx, PRIM_GATED_DELTA, 4,
      "def small(*shape): return input(fresh(), f32, shape, normal=shape[-1] ** -0.5 / 2)\n"
      "for T, D, Dv in [(19, 37, 35), (1, 128, 20), (3, 3, 2), (9, 300, 8)]:\n"
      "    g, beta = [input(fresh(), f32, [2, T, 4], uniform=[0.5, 1.0]) for i in range(2)]\n"
      "    show(*ext.gated_delta(small(2, T, 2, D), small(2, T, 2, D), small(2, T, 4, Dv), g, beta, small(2, 4, Dv, D)))\n");
}
