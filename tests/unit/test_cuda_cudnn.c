// Attention and convolution through cuDNN. The problems are too large for the reference interpreter, so the
// CPU back end gives the values.
#include "support/test.h"

#if HAVE_CUDA
#include <stdlib.h>
#include <string.h>

#include "cuda/calls/cudnn/cudnn.h"

#define FLOAT16_TOLERANCE 6e-3

static Device *require_cudnn(Context *cx) {
  Device *gpu = require_gpu(cx);
  if (!cudnn_library() || !cuda_library_load(cudnn_library())) skip_for_gpu();
  setenv("MLXRUN_CUDNN", "first", true);
  return gpu;
}

static int count_library_calls(const Plan *plan, Prim prim) {
  int count = 0;
  FOR_EACH (step, &plan->steps) {
    if (!step->call || step->call->prim != prim) continue;
    FOR_EACH (action, (Actions *)step->code) count += action->call.record != NULL;
  }
  return count;
}

// The GPU gives the CPU's values, and the same bits twice.
static const Plan *checked_plan(Context *cx, Device *gpu, const Graph *g, double tolerance) {
  const Tensor *inputs = graph_input_values(cx, g);
  Results want = evaluate_on(cx, g, inputs, open_cpu(cx), (CompileOptions){0});
  Results got = evaluate_on(cx, g, inputs, gpu, (CompileOptions){0});
  Results again = evaluate_on(cx, g, inputs, gpu, (CompileOptions){0});
  for (size_t i = 0; i < want.count; i++) {
    assert_close(got.outputs[i], want.outputs[i], tolerance);
    assert_true(!memcmp(got.outputs[i].data, again.outputs[i].data, tensor_bytes(got.outputs[i])));
  }
  return got.plan;
}

// Heads are split off each token's features, so operands and results are strided.
static Graph *attention_graph(Context *cx, const char *sizes, const char *options) {
  return graph_from_text(cx,
                         "H, Hk, L, S, D, Dv = %s\n"
                         "def draw(name, *shape): return input(name, mx.float16, shape, normal=1.0)\n"
                         "def swap(x): return mx.swapaxes(x, 1, 2)\n"
                         "def f(q, k, v): return swap(ext.attention(swap(q), swap(k), swap(v), %s))\n"
                         "xs = [draw('q', 2, L, H, D), draw('k', 2, S, Hk, D), draw('v', 2, S, Hk, Dv)]\n"
                         "ys, gradients = mx.vjp(f, xs, [draw('c', 2, L, H, Dv)])\n"
                         "for i, y in enumerate(ys + gradients): output(f'y{i}', y)\n",
                         sizes, options);
}

static void check_attention(Context *cx, const char *sizes, const char *options, int calls) {
  const Plan *plan =
      checked_plan(cx, require_cudnn(cx), attention_graph(cx, sizes, options), FLOAT16_TOLERANCE);
  assert_int_equal(count_library_calls(plan, PRIM_ATTENTION), calls);
  assert_int_equal(count_library_calls(plan, PRIM_ATTENTION_VJP), 0); // which would store the scores
}

#define SQUARE "8, 8, 768, 768, 64, 64"
#define GROUPED "8, 2, 333, 768, 128, 128"

TEST(plain_attention_goes_to_cudnn) { check_attention(cx, GROUPED, "scale=0.1", 1); }

TEST(causal_attention_goes_to_cudnn_with_either_diagonal) {
  check_attention(cx, SQUARE, "scale=0.1, mask='causal'", 1);
  check_attention(cx, GROUPED, "scale=0.1, mask='causal'", 1);
  check_attention(cx, GROUPED, "scale=0.1, mask='causal', offset=0", 1);
}

TEST(large_attention_without_cudnn_repeats_its_bits) {
  Device *gpu = require_cudnn(cx);
  setenv("MLXRUN_CUDNN", "0", true);
  checked_plan(cx, gpu, attention_graph(cx, GROUPED, "scale=0.1, mask='causal'"), FLOAT16_TOLERANCE);
  checked_plan(cx, gpu, attention_graph(cx, "8, 8, 1500, 1500, 64, 64", "scale=0.1, softcap=20.0"),
               FLOAT16_TOLERANCE);
}

TEST(decoding_stays_with_the_tiled_kernels_and_repeats_its_bits) {
  check_attention(cx, "64, 4, 1, 32771, 128, 128", "scale=0.1, mask='causal'", 0);
  check_attention(cx, "64, 4, 4, 8200, 128, 128", "scale=0.1", 0);
}

TEST(attention_takes_any_number_of_keys) {
  Graph *g = attention_graph(cx, "8, 2, 333, 777, 128, 128", "scale=0.1, mask='causal'");
  assert_int_equal(
      count_library_calls(checked_plan(cx, require_cudnn(cx), g, FLOAT16_TOLERANCE), PRIM_ATTENTION), 1);
}

// Every score is 2^24, beside which cuDNN's one saved number cannot hold the logarithm of the sum.
TEST(gradients_survive_a_rounded_logsumexp) {
  Graph *g = graph_from_text(
      cx,
      "def draw(name): return input(name, mx.float16, [2, 8, 768, 64], normal=1.0)\n"
      "q, k = [(draw(name) * 0 + (mx.arange(64) == 0)) * size for name, size in [('q', 2**13), ('k', 2**14)]]\n"
      "output('dv', mx.vjp(lambda v: ext.attention(q, k, v, scale=0.125), [draw('v')], [draw('c') + 1])[1][0])");
  assert_int_equal(
      count_library_calls(checked_plan(cx, require_cudnn(cx), g, FLOAT16_TOLERANCE), PRIM_ATTENTION), 1);
}

TEST(windowed_attention_goes_to_cudnn) {
  check_attention(cx, GROUPED, "scale=0.1, mask='causal', window=100", 1);
}

TEST(unequal_head_sizes_go_to_cudnn_only_where_its_manual_lists_them) {
  check_attention(cx, "8, 8, 768, 768, 192, 128", "scale=0.1, mask='causal'", 1);
  check_attention(cx, "8, 8, 768, 768, 64, 128", "scale=0.1", 0);
}

TEST(attention_that_cudnn_would_get_wrong_stays_with_the_tiled_kernels) {
  check_attention(cx, SQUARE, "scale=-0.1", 0);
  check_attention(cx, SQUARE, "scale=0.1, mask='causal', offset=5", 0);
}

TEST(small_problems_and_the_switch_keep_cudnn_out) {
  Device *gpu = require_cudnn(cx);
  Graph *small = attention_graph(cx, "2, 2, 64, 64, 64, 64", "scale=0.1");
  assert_int_equal(count_library_calls(compile(cx, small, gpu, (CompileOptions){0}), PRIM_ATTENTION), 0);
  setenv("MLXRUN_CUDNN", "0", true);
  const Plan *plan = compile(cx, attention_graph(cx, SQUARE, "scale=0.1"), gpu, (CompileOptions){0});
  unsetenv("MLXRUN_CUDNN");
  assert_int_equal(count_library_calls(plan, PRIM_ATTENTION), 0);
}

// The convolution and the gradient of its input both go to cuDNN.
static void check_convolution(Context *cx, Device *gpu, const char *arrays, const char *call,
                              double tolerance) {
  Graph *g =
      graph_from_text(cx,
                      "dtype, x_shape, w_shape = %s\n"
                      "x = input('x', dtype, x_shape, normal=1.0)\n"
                      "w = input('w', dtype, w_shape, normal=0.05)\n"
                      "def f(x): return mx.%s\n"
                      "output('y', f(x))\n"
                      "output('dx', mx.vjp(f, [x], [input('c', dtype, f(x).shape, normal=1.0)])[1][0])\n",
                      arrays, call);
  assert_int_equal(count_library_calls(checked_plan(cx, gpu, g, tolerance), PRIM_CONVOLUTION), 2);
}

#define IMAGES "[16, 32, 30, 64], [128, 3, 3, 64]"

TEST(convolutions_of_one_to_three_axes_go_to_cudnn) {
  Device *gpu = require_cudnn(cx);
  check_convolution(cx, gpu, "mx.float16, [8, 4001, 96], [160, 5, 96]",
                    "conv1d(x, w, stride=2, dilation=2, padding=3)", FLOAT16_TOLERANCE);
  check_convolution(cx, gpu, "mx.float16, " IMAGES, "conv2d(x, w, padding=1)", FLOAT16_TOLERANCE);
  check_convolution(cx, gpu, "mx.float16, [4, 16, 20, 20, 32], [64, 3, 3, 3, 32]", "conv3d(x, w, padding=1)",
                    FLOAT16_TOLERANCE);
}

TEST(transposed_and_grouped_convolutions_go_to_cudnn) {
  Device *gpu = require_cudnn(cx);
  check_convolution(cx, gpu, "mx.float16, [16, 24, 24, 128], [64, 4, 4, 128]",
                    "conv_transpose2d(x, w, stride=2, padding=1)", FLOAT16_TOLERANCE);
  check_convolution(cx, gpu, "mx.float16, [32, 64, 61, 64], [128, 3, 5, 32]",
                    "conv2d(x, w, stride=2, padding=[1, 2], groups=2)", FLOAT16_TOLERANCE);
}

TEST(a_float32_convolution_keeps_more_bits_than_tf32) {
  check_convolution(cx, require_cudnn(cx), "mx.float32, [4, 32, 30, 256], [256, 3, 3, 256]",
                    "conv2d(x, w, padding=1)", 3e-5);
}

TEST(the_gradient_of_weights_reads_its_operands_in_place) {
  Graph *g =
      graph_from_text(cx, "x = input('x', mx.float16, [16, 64, 61, 64], normal=0.1)\n"
                          "c = input('c', mx.float16, [16, 32, 31, 128], normal=0.1)\n"
                          "def f(w): return mx.conv2d(x, w, stride=2, padding=1)\n"
                          "output('dw', mx.vjp(f, [mx.zeros([128, 3, 3, 64], mx.float16)], [c])[1][0])\n");
  const Plan *plan = checked_plan(cx, require_cudnn(cx), g, FLOAT16_TOLERANCE);
  assert_int_equal(count_library_calls(plan, PRIM_CONVOLUTION), 1);
  assert_int_equal(plan->steps.items[0].call->prim, PRIM_CONVOLUTION);
}

static const Plan *epilogue_plan(Context *cx, Device *gpu, const char *formula) {
  Graph *g = graph_from_text(
      cx,
      "def draw(name, shape, k=1.0): return input(name, mx.float16, shape, normal=k)\n"
      "y = mx.conv2d(draw('x', [16, 32, 30, 64]), draw('w', [128, 3, 3, 64], 0.03), padding=1)\n"
      "s, b, r = draw('s', [128]), draw('b', [128]), draw('r', y.shape)\n"
      "output('y', %s)\n",
      formula);
  return checked_plan(cx, gpu, g, FLOAT16_TOLERANCE);
}

TEST(a_convolution_takes_in_its_epilogue) {
  Device *gpu = require_cudnn(cx);
  assert_int_equal(epilogue_plan(cx, gpu, "nn.relu(r + (y * s + b))")->steps.count, 1);
  assert_int_equal(epilogue_plan(cx, gpu, "y + b")->steps.count, 1);
}

TEST(stages_out_of_order_stay_out_of_an_epilogue) {
  assert_int_equal(epilogue_plan(cx, require_cudnn(cx), "nn.relu(y) * s")->steps.count, 2);
}

TEST(the_relu_of_an_epilogue_keeps_nans) {
  epilogue_plan(cx, require_cudnn(cx), "nn.relu(y + mx.where(mx.arange(128) == 5, float('nan'), b))");
}
#endif
