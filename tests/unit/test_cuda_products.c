// Our own kernels for contractions. A simulated device plays each generation of GPU in turn; a real one is
// made to take each kernel that it can.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

#if HAVE_CUDA
#include "cuda/actions.h"
#include "packed_weights.h"
#include "reference/reference.h"

static const char helpers[] =
    "def h(*shape): return x(list(shape), 'bfloat16')\n"
    "def fp8(*shape): return mx.from_fp8(x(list(shape), 'uint8', 0, 256) & 0xbf)\n"
    "def whole(*shape): return mx.from_fp8(mx.to_fp8(x(list(shape), 'int8').astype(mx.float32)))\n"
    "def t(w): return w.swapaxes(-1, -2)\n";

#define IN_REGISTERS "registers=1"

// Each expression is an output of one graph, so that the simulator compiles once.
static Graph *graph_of_all(Context *cx, const char *const *expressions, size_t count) {
  Text text = {.cx = cx};
  for (size_t i = 0; i < count; i++) text_printf(&text, "output('y%zu', %s)\n", i, expressions[i]);
  return graph_from_text(cx, "%s%s%s%s", prelude, weights, helpers, text_string(&text));
}

static int count_kernels(const Plan *plan, const char *kind, size_t length, const char *word) {
  int count = 0;
  FOR_EACH (step, &plan->steps) {
    const Actions *actions = step->code;
    const char *source = actions->items[actions->count - 1].kernel.source;
    count += is_contraction(step) && source && !strncmp(source + strlen("// "), kind, length) &&
             strstr(source, word);
  }
  return count;
}

// The one that each kernel must follow, as the others are only wishes.
static const char *binding_word(const char *tactic) {
  const char *last = strstr(tactic, "realigns=");
  return last ? last : strstr(tactic, IN_REGISTERS) ? IN_REGISTERS : "";
}

// A tactic starts with its kind of kernel. Those that say no more get their tiles by chance, from $TEST_SEED.
static void check_all(Context *cx, const char *const *tactics, const char *const *expressions, size_t count) {
  const Graph *graph = graph_of_all(cx, expressions, count);
  const Tensor *inputs = graph_input_values(cx, graph);
  const Expected *expected = reference_evaluate(cx, graph, inputs);
  const char *seed = getenv("TEST_SEED");
  for (const char *const *tactic = tactics; *tactic; tactic++) {
    size_t kind_length = strcspn(*tactic, " ");
    bool is_hopper = !strncmp(*tactic, "wgmma", kind_length);
    bool has_tma = is_hopper || (!strncmp(*tactic, "gemv", kind_length) && tactic == tactics);
    setenv("MLXRUN_SIM_ARCH", has_tma ? "90" : "86", true);
    setenv("MLXRUN_CUDA_TACTIC", format_string(cx, "%s seed=%s", *tactic, seed ? seed : "0"), true);
    Device *gpu = require_gpu(cx);
    if (is_hopper && ((CudaDevice *)gpu)->limits.arch != 90) continue;
    Results results = evaluate_on(cx, graph, inputs, gpu, (CompileOptions){0});
    for (size_t i = 0; i < count; i++) {
      const char *mismatch = reference_mismatch(cx, results.outputs[i], expected[i]);
      if (mismatch) fail_msg("%s, by %s: %s", expressions[i], *tactic, mismatch);
      assert_true(reference_checked(expected[i]) > shape_size(expected[i].shape) / 2);
    }
    size_t kernels = count_kernels(results.plan, *tactic, kind_length, binding_word(*tactic));
    if (kernels != count) fail_msg("%zu of %zu products ran by %s", kernels, count, *tactic);
  }
}
#define TACTICS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CHECK(tactics, ...)                                                                                  \
  check_all(cx, tactics, (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))
#define TILED TACTICS("wgmma swapped=0", "wgmma swapped=1", "mma")

TEST(a_reducing_epilogue_may_store_what_its_rows_read) {
  Graph *g =
      graph_from_text(cx, "b = input('b', mx.int8, [128], uniform=[-9, 10]).astype(mx.float32)\n"
                          "x, w = [input(f'x{n}', mx.float16, [n, 256], normal=1.0) for n in [15, 128]]\n"
                          "output('bias', b)\noutput('y', mx.max(x @ w.T + b, axis=0))\n");
  setenv("MLXRUN_CUDA_TACTIC", "mma", true);
  Device *gpu = require_gpu(cx);
  assert_int_equal(compile(cx, g, gpu, (CompileOptions){0})->steps.count, 1);
  assert_matches_reference_on(cx, g, gpu);
  unsetenv("MLXRUN_CUDA_TACTIC");
}

TEST(operands_lie_either_way_at_any_alignment) {
  CHECK(TILED, "h(70, 136) @ h(40, 136).T", "h(72, 130).T @ h(72, 88)", "h(33, 77) @ h(77, 41)",
        "h(40, 81)[:, 1:] @ h(43, 80).T", "x([3, 20, 72], 'float16') @ x([3, 72, 24], 'float16')",
        "h(24, 64) @ h(2, 64, 16)", "h(2, 20, 3, 64).transpose(0, 2, 1, 3) @ t(h(2, 3, 24, 64))");
}

TEST(either_misaligned_operand_may_be_copied_first) {
  CHECK(TACTICS("wgmma realigns=0", "wgmma realigns=1", "wgmma realigns=2", "wgmma realigns=3"),
        "h(33, 77) @ h(40, 77).T", "h(77, 35).T @ h(77, 41)", "h(3, 20, 67) @ h(3, 67, 25)",
        "h(20, 65) @ t(h(3, 24, 65))", "h(40, 81)[:, 1:] @ h(44, 88)[:, 3:83].T",
        "(lambda v: nn.silu(v @ h(72, 131).T) * (v @ h(72, 131).T))(h(19, 131))",
        "(h(150, 70) @ h(70, 43)).max(1)");
}

TEST(many_tiles_go_round_the_stages_in_turns_and_in_parts) {
  CHECK(TACTICS("wgmma ping_pong=1 a=64 b=32 resident=1", "wgmma k_parts=3", "wgmma a=256", "mma k_parts=2"),
        "h(330, 200) @ h(96, 200).T", "h(20, 1100) @ h(70, 1100).T");
}

TEST(convolutions_load_their_windows_and_take_any_epilogue) {
  CHECK(
      TACTICS("wgmma swapped=0 cluster=1", "wgmma swapped=1", "wgmma cluster=2", "wgmma k_parts=2"),
      "nn.silu(mx.conv2d(h(3, 7, 9, 64), h(32, 3, 3, 64), padding=1) / 20 + h(3, 1, 1, 32)) + h(3, 7, 9, 32)",
      "mx.conv2d(h(2, 11, 12, 40), h(24, 2, 3, 40), stride=[3, 2], padding=[0, 2], dilation=[2, 1])",
      "mx.conv_general(h(2, 6, 9, 72)[:, 1:, ::2], h(16, 2, 2, 72), padding=([1, 0], [0, 1]), flip=True)",
      "mx.conv1d(h(2, 45, 32), h(40, 3, 32), stride=2, padding=9, dilation=9)",
      "mx.conv2d(h(2, 9, 9, 96), h(8, 1, 1, 96), stride=2)",
      "mx.conv2d(h(1, 8, 8, 48), h(2, 2, 48, 64).transpose(3, 0, 1, 2))",
      "mx.conv3d(h(2, 4, 5, 3, 32), h(16, 3, 2, 1, 32), stride=[1, 2, 1], padding=[1, 1, 0])");
}

TEST(a_transposed_convolution_with_even_phases_is_one_product) {
  CHECK(
      TACTICS("wgmma swapped=0", "wgmma swapped=1"),
      "nn.relu(mx.conv_transpose2d(h(2, 5, 7, 64), h(16, 2, 2, 64), stride=2) + h(16))",
      "mx.conv_transpose2d(h(2, 5, 7, 40), h(3, 2, 4, 40), stride=[2, 4])",
      "mx.conv_transpose2d(h(2, 6, 7, 64), h(8, 4, 4, 64), stride=2, padding=1)",
      "mx.conv_transpose2d(h(1, 9, 8, 32), h(4, 2, 6, 32), stride=[2, 3], padding=[3, 0], output_padding=[1, 2])",
      "mx.conv_transpose1d(h(3, 21, 64), h(6, 8, 64), stride=4, padding=2)",
      "mx.vjp(lambda v: mx.conv2d(v, h(64, 2, 2, 24), stride=2), [h(2, 9, 10, 24)], [h(2, 4, 5, 64)])[1][0]");
}

TEST(an_image_with_few_colours_is_read_as_one_deep_tap) {
  CHECK(TACTICS("wgmma swapped=0", "wgmma swapped=1"),
        "nn.relu(mx.conv2d(h(2, 19, 22, 3), h(64, 7, 7, 3), stride=2, padding=3) + h(64))",
        "mx.conv2d(h(3, 12, 14, 3), h(16, 3, 3, 3), stride=[1, 3], padding=[0, 1], dilation=[2, 1])",
        "mx.conv2d(h(2, 9, 11, 4), h(24, 2, 5, 4))", "mx.conv2d(h(2, 7, 9, 35), h(16, 3, 2, 35), padding=1)",
        "mx.conv2d(h(1, 13, 13, 1), h(32, 5, 5, 1), padding=2)",
        "nn.gelu(mx.conv1d(h(2, 203, 1), h(64, 10, 1), stride=5))",
        "mx.conv1d(h(3, 50, 13), h(24, 3, 13), padding=2)");
}

TEST(an_epilogue_stores_into_misaligned_rows) {
  CHECK(TILED, "h(70, 131).at[:, 8:72].add(h(70, 64) @ h(64, 64).T)",
        "h(70, 136).at[:, 3:99].add(h(70, 64) @ h(96, 64).T)");
}

TEST(an_epilogue_of_odd_width_stays_within_aligned_rows) {
  CHECK(TILED, "h(70, 136).at[:, 8:85].add(h(70, 64) @ h(77, 64).T)",
        "h(70, 5, 8).at[:, :, :4].add((h(70, 64) @ h(20, 64).T).reshape(70, 5, 4))",
        "h(70, 3, 16).at[:, :, :9].add((h(70, 64) @ h(27, 64).T).reshape(70, 3, 9))");
}

TEST(what_only_products_read_is_stored_with_aligned_rows) {
  const Graph *graph = graph_from_text(
      cx, "%s%s%s%s", prelude, weights, helpers,
      "hidden = nn.relu(h(2, 70, 64) @ h(131, 64).T + h(2, 70, 131))\n"
      "output('forward', hidden @ h(131, 24))\n"
      "output('backward', t(hidden) @ h(2, 70, 16))\n"
      "output('joined', mx.concatenate([mx.softmax(h(40, 515)), h(40, 64) @ h(8, 64).T], 1) @ h(523, 16))\n"
      "shown = mx.abs(h(130, 133))\n"
      "output('shown', shown)\noutput('also', shown @ h(133, 16))\n");
  setenv("MLXRUN_SIM_ARCH", "90", true);
  setenv("MLXRUN_CUDA_TACTIC", "wgmma", true);
  Device *gpu = require_gpu(cx);
  if (((CudaDevice *)gpu)->limits.arch != 90) skip();
  int padded = 0;
  const Plan *plan = compile(cx, graph, gpu, (CompileOptions){0});
  FOR_EACH (step, &plan->steps) {
    if (!is_contraction(step)) continue;
    const Layout *x = step->operands;
    int last = x->shape.rank - 1, along = x->strides[last] == 1 ? last : last - 1;
    padded += x->shape.dims[along] % 8 && x->strides[2 * last - 1 - along] % 8 == 0;
  }
  assert_int_equal(padded, 3);
  assert_matches_reference_on(cx, graph, gpu);
}

TEST(long_float32_heads_do_not_take_a_library_call_for_each_sequence) {
  const Graph *graph = graph_from_text(
      cx, "k, v = [input(name, mx.float32, [8, 4096, 8, 64], normal=1.0).swapaxes(1, 2) for name in 'kv']\n"
          "output('y', k.swapaxes(2, 3) @ v)\n");
  unsetenv("MLXRUN_CUDA_TACTIC");
  Device *hopper = cuda_backend.open(cx, (DeviceOptions){.arch = "sm_90"});
  assert_int_equal(compile(cx, graph, hopper, (CompileOptions){0})->launches, 1);
}

// Two blocks queue for the tensor cores, so wgmma reads its registers late. Small whole numbers add up
// exactly.
TEST(weights_stay_in_their_registers_until_they_are_read) {
  require_real_gpu();
  const Graph *graph =
      graph_from_text(cx, "a, b = [input(name, mx.int32, [rows, 319], uniform=[-2, 3]).astype(mx.float16)\n"
                          "        for name, rows in [('a', 100000), ('b', 256)]]\n"
                          "output('y', a @ b.T)\n");
  const Tensor *inputs = graph_input_values(cx, graph);
  setenv("MLXRUN_CUDA_TACTIC", "wgmma registers=1 a=64 b=160 warps=4 resident=2", true);
  Tensor got = evaluate_on(cx, graph, inputs, require_gpu(cx), (CompileOptions){0}).outputs[0];
  Tensor want = evaluate_on(cx, graph, inputs, open_cpu(cx), (CompileOptions){0}).outputs[0];
  for (int64_t i = 0; i < shape_size(want.shape); i++) assert_true(tensor_at(got, i) == tensor_at(want, i));
}

TEST(an_epilogue_starts_loads_for_as_many_chunks_as_fit_before_its_products) {
  CHECK(TACTICS("wgmma swapped=0 a=128 b=128 ping_pong=1 k_parts=1",
                "wgmma swapped=1 a=128 b=96 resident=1 k_parts=1"),
        "h(256, 64) @ h(128, 64).T + h(256, 128)",
        "h(200, 64) @ h(136, 64).T * h(200, 136) + h(200, 136) + h(136)",
        "mx.sin(h(128, 64) @ h(64, 128) / 64) * h(128, 128)");
}

TEST(an_epilogue_loads_ahead_what_it_has_room_for) {
  CHECK(TILED, "h(70, 64) @ h(72, 64).T * x([70, 72]) + h(70, 72) * h(72) + x([70, 72]) * h(70, 1)",
        "(h(40, 64) @ h(48, 64).T).reshape(40, 12, 4) + h(40, 1, 4) * h(40, 12, 4)");
}

TEST(a_product_that_is_split_into_gates_is_finished_by_one_kernel) {
  CHECK(
      TACTICS("gemv b=8", "wgmma swapped=0", "wgmma swapped=1", "mma"),
      "(lambda i, f, g, o: i * f + mx.tanh(g / 9) * o)(*mx.split(h(20, 72) @ h(160, 72).T + h(20, 160), 4, -1))",
      "(lambda r, z, n: r * n + z)(*mx.split(h(2, 9, 64) @ h(72, 64).T, 3, -1))");
}

TEST(float32_and_mixed_types_multiply_in_the_wider_one) {
  CHECK(TACTICS("mma swapped=0", "mma swapped=1"), "x([50, 70]) @ x([70, 36])",
        "x([70, 50]).T @ x([36, 70]).T");
  CHECK(TACTICS("gemv"), "x([3, 200]) @ h(50, 200).T", "h(2, 200) @ x([50, 200]).astype(mx.bfloat16).T",
        "x([5, 96]) @ x([41, 96]).T");
}

TEST(epilogues_are_any_pointwise_kernel) {
  CHECK(TACTICS("wgmma swapped=0", "wgmma swapped=1", "mma", "gemv"),
        "nn.gelu(mx.addmm(h(43), h(21, 64), h(43, 64).T)) + h(21, 43)",
        "(h(2, 11, 64) @ h(48, 64).T).reshape(2, 11, 4, 12).transpose(0, 2, 1, 3) * h(11, 12)",
        "((h(20, 64) @ h(40, 64).T) * x([20, 1]))[::-1] + x([9, 40])[indices([20], 9)]",
        "(lambda v: nn.silu(v @ h(48, 72).T) * (v @ h(48, 72).T))(h(19, 72))");
}

TEST(reductions_along_either_axis_store_no_sums) {
  CHECK(
      TACTICS("wgmma", "mma"), "(h(40, 64) @ h(700, 64).T).max(1)", "(h(300, 64) @ h(40, 64).T).sum(0)",
      "mx.square(h(2, 30, 64) @ h(2, 64, 72) - h(72)).sum(2) + 1", "(h(2, 90, 64) @ h(2, 64, 24)).min(1)",
      "(x([30, 64], 'int8', -9, 9).astype(mx.bfloat16).astype(mx.float32) @ h(150, 64).astype(mx.float32).T).argmax(1)");
}

TEST(what_is_reduced_can_be_an_output_too) {
  Graph *graph =
      graph_from_text(cx,
                      "%s%s%s"
                      "y = mx.gather_mm(h(1, 9, 128), h(3, 128, 48), rhs_indices=mx.array([2]))\n"
                      "output('top', (y + h(48)).max(1))\noutput('y', y.flatten(0, 1))\n"
                      "bias = mx.exp(h(40, 200))\n"
                      "output('bias', bias)\noutput('least', (h(40, 64) @ h(200, 64).T + bias).min(1))",
                      prelude, weights, helpers);
  setenv("MLXRUN_CUDA_TACTIC", "mma", true);
  assert_matches_reference_on(cx, graph, require_gpu(cx));
}

#define EVERY_KERNEL TACTICS("gemv", "gemv k_parts=2", "wgmma registers=0", ("wgmma " IN_REGISTERS), "mma")

TEST(affine_weights_of_every_width_are_decoded_on_the_way) {
  CHECK(
      EVERY_KERNEL, "mx.quantized_matmul(h(1, 1152), *affine([24, 1152], 64, 4, 'bfloat16'))",
      "mx.quantized_matmul(x([9, 1024], 'float16'), *affine([40, 1024], 64, 4, 'float16'))",
      "mx.quantized_matmul(h(11, 96), *affine([37, 96], 32, 3, 'bfloat16'), group_size=32, bits=3)",
      "mx.quantized_matmul(x([3, 128], 'float16'), *affine([20, 128], 128, 8, 'float16'), group_size=128, bits=8)",
      "mx.quantized_matmul(h(3, 128), *affine([20, 128], 64, 8, 'bfloat16'), bits=8)",
      "mx.quantized_matmul(x([2, 128], 'float16'), *affine([20, 128], 64, 5, 'float16'), bits=5)",
      "mx.quantized_matmul(h(2, 128), *affine([20, 128], 64, 6, 'bfloat16'), bits=6)",
      "mx.quantized_matmul(h(2, 2, 128), *affine([2, 20, 128], 64, 2, 'bfloat16'), bits=2)");
  CHECK(
      TILED,
      "mx.quantized_matmul(h(11, 70), *affine([70, 96], 32, 4, 'bfloat16'), transpose=False, group_size=32)");
  CHECK(TACTICS("gemv"), "mx.quantized_matmul(x([2, 192]), *affine([20, 192], 64, 4))",
        "mx.quantized_matmul(x([2, 320], 'float16'), *affine([20, 320], 32, 4, 'float16'), group_size=32)",
        "mx.quantized_matmul(h(2, 385)[:, 1:], *affine([40, 384], 128, 4, 'bfloat16'), group_size=128)",
        "x([1, 128]) @ mx.dequantize(*affine([20, 128], 64, 4, 'bfloat16')).T");
}

TEST(an_infinite_token_gives_infinite_sums_of_4_bit_weights) {
  Graph *graph = graph_from_text(cx,
                                 "%s%s%s"
                                 "v = mx.where(mx.arange(512).reshape(2, 256) == 37, math.inf, h(2, 256))\n"
                                 "codes = words([16, 256], 4) | 0x11111111\n"
                                 "scales = mx.abs(h(16, 4)) + 1\n"
                                 "output('y', mx.quantized_matmul(v, codes, scales, -scales / 2))",
                                 prelude, weights, helpers);
  setenv("MLXRUN_CUDA_TACTIC", "gemv", true);
  Tensor y =
      evaluate_on(cx, graph, graph_input_values(cx, graph), require_gpu(cx), (CompileOptions){0}).outputs[0];
  for (int i = 0; i < 16; i++) assert_true(tensor_at(y, i) == INFINITY && isfinite(tensor_at(y, 16 + i)));
}

TEST(small_floats_are_decoded_on_the_way) {
  CHECK(
      EVERY_KERNEL, "mx.quantized_matmul(h(3, 160), *floats([20, 160], 'mxfp4'), mode='mxfp4')",
      "mx.quantized_matmul(x([3, 96], 'float16'), *floats([20, 96], 'mxfp4'), mode='mxfp4')",
      "mx.quantized_matmul(h(3, 96), *floats([20, 96], 'nvfp4'), mode='nvfp4')",
      "mx.quantized_matmul(h(3, 96), *floats([20, 96], 'mxfp8'), mode='mxfp8')",
      "mx.gather_qmm(x([5, 1, 96], 'float16'), *floats([3, 20, 96], 'nvfp4'), rhs_indices=indices([5], 3), mode='nvfp4', global_scale=x([3]))");
  CHECK(TACTICS("gemv"), "h(3, 200) @ fp8(30, 200).T", "fp8(2, 100) @ fp8(30, 100).T");
  CHECK(TACTICS("wgmma swapped=0", "wgmma swapped=1"), "whole(70, 400) @ whole(64, 400).T");
}

TEST(ggml_blocks_are_decoded_on_the_way) {
#define GGML(name, length, size, exponents)                                                                  \
  "h(2, 512) @ ggml([11, 512], '" name "', " #length ", " #size ", " exponents ", 'bfloat16').T"
  CHECK(TACTICS("gemv", "wgmma registers=0", ("wgmma " IN_REGISTERS)), GGML("q4_0", 32, 18, "[1]"),
        GGML("q4_1", 32, 20, "[1, 3]"), GGML("q5_0", 32, 22, "[1]"), GGML("q5_1", 32, 24, "[1, 3]"),
        GGML("q8_0", 32, 34, "[1]"), GGML("iq4_nl", 32, 18, "[1]"), GGML("mxfp4", 32, 17, "[0]"),
        GGML("q2_k", 256, 84, "[81, 83]"), GGML("q3_k", 256, 110, "[109]"), GGML("q4_k", 256, 144, "[1, 3]"),
        GGML("q5_k", 256, 176, "[1, 3]"), GGML("q6_k", 256, 210, "[209]"), GGML("iq4_xs", 256, 136, "[1]"));
}

TEST(weights_in_registers_go_round_their_ring) {
  CHECK(TACTICS("wgmma " IN_REGISTERS " ahead=1 a=256", "wgmma " IN_REGISTERS " k_parts=2 b=48"),
        "mx.quantized_matmul(h(70, 1536), *affine([300, 1536], 64, 4, 'bfloat16'))",
        "mx.quantized_matmul(h(576, 64).T, *affine([70, 576], 64, 4, 'bfloat16'))",
        "(lambda v: nn.silu(v @ h(72, 321).T) * (v @ h(72, 321).T))(h(19, 321))",
        "h(20, 400) @ fp8(70, 400).T", "h(20, 136) @ x([70, 136]).astype(mx.bfloat16).T",
        "(h(300, 130) @ h(40, 130).T).max(0)",
        "mx.gather_mm(h(30, 1, 1, 131), t(h(3, 67, 131)), rhs_indices=indices([30, 2], 3))");
}

TEST(what_lies_beyond_a_misaligned_row_does_not_count) {
  CHECK(
      TACTICS(("wgmma " IN_REGISTERS), "wgmma registers=0 realigns=0", "wgmma registers=0 realigns=1",
              "wgmma realigns=3", "gemv", "mma"),
      "mx.concatenate([h(9, 77), h(9, 2) / 0], 1)[:, :77] @ mx.concatenate([h(40, 77), h(40, 2) / 0], 1)[:, :77].T");
}

TEST(experts_are_read_where_they_lie_sorted_or_not) {
  CHECK(
      TACTICS("gemv sorts=0", "gemv sorts=1", "wgmma sorts=1 swapped=0", "wgmma sorts=1 swapped=1",
              "wgmma sorts=0", "mma sorts=1"),
      "mx.gather_mm(h(70, 1, 72), t(h(5, 24, 72)), rhs_indices=indices([70], 4))",
      "mx.gather_mm(h(9, 3, 64), t(h(4, 16, 64)), indices([2, 6], 9), indices([2, 6], 4))",
      "(lambda v, i: nn.relu(mx.gather_qmm(v, *affine([3, 16, 64], 64, 4, 'bfloat16'), rhs_indices=i)) * "
      "mx.gather_qmm(v, *affine([3, 16, 64], 64, 4, 'bfloat16'), rhs_indices=i))(h(5, 1, 1, 64), indices([5, 2], 3))");
  CHECK(TACTICS("wgmma sorts=1", "mma sorts=1"),
        "mx.gather_mm(h(40, 1, 70), h(3, 70, 24), rhs_indices=indices([40], 3))");
}

TEST(segments_and_the_gradients_of_experts_sum_over_their_own_depth) {
  CHECK(
      TILED,
      "mx.segmented_mm(h(20, 200), h(200, 24), mx.array([[0, 200], [13, 150], [70, 70], [90, 20], [199, 200]]))",
      "mx.vjp(lambda w: mx.gather_mm(h(50, 2, 24), w, rhs_indices=indices([50], 3)), [h(4, 24, 16)], [h(50, 2, 16)])[1][0]");
}

TEST(tiles_skip_the_terms_that_their_blocks_mask) {
  CHECK(
      TILED, "mx.block_masked_mm(h(300, 330), h(330, 72), 64, mask_lhs=mx.tri(5, 6, -2) > 0)",
      "mx.block_masked_mm(h(2, 70, 203), t(h(280, 203)), 32, mask_rhs=mx.stack([mx.eye(7, 9), mx.eye(7, 9, 3)]) > 0)",
      "mx.block_masked_mm(h(260, 64), h(64, 264), 64, mask_out=mx.eye(5) > 0, mask_lhs=mx.array(0.5))");
}

TEST(products_of_one_input_share_a_launch) {
  static const char *const heads[] = {
      "mx.quantized_matmul(v, *affine([48, 512], 64, 4, 'bfloat16')) + h(48)",
      "mx.quantized_matmul(v, *affine([16, 512], 32, 8, 'bfloat16'), group_size=32, bits=8)",
      "nn.relu(v @ h(16, 512).T)"};
  Graph *graph = graph_from_text(cx, "%s%s%sv = h(2, 512)\noutput('q', %s)\noutput('k', %s)\noutput('v', %s)",
                                 prelude, weights, helpers, heads[0], heads[1], heads[2]);
  setenv("MLXRUN_CUDA_TACTIC", "gemv warps=8", true);
  Device *gpu = require_gpu(cx);
  assert_int_equal(compile(cx, graph, gpu, (CompileOptions){0})->launches, 1);
  assert_matches_reference_on(cx, graph, gpu);
}

TEST(a_product_that_the_library_refuses_still_runs) {
  static const char *const products[] = {
      "h(3, 20, 40) @ t(h(3, 33, 40))",
      "mx.addmm(h(24), h(17, 40), h(40, 24))",
      "mx.addmm(x([17, 24], 'float32'), t(x([40, 17], 'float32')), x([40, 24], 'float32'), 0.5, -2.0)",
      "x([18, 19], 'float64') @ x([19, 20], 'float64')",
      "x([18, 19], 'complex64') @ x([19, 20], 'complex64')",
      "nn.silu(h(20, 64) @ h(64, 32))"};
  setenv("MLXRUN_SIM_NO_ALGORITHM", "1", true);
  setenv("MLXRUN_CUDA_TACTIC", "library", true);
  assert_matches_reference_on(cx, graph_of_all(cx, products, COUNT_OF(products)), require_gpu(cx));
  unsetenv("MLXRUN_SIM_NO_ALGORITHM");
}

// Rows of three scales, and slices, are not aligned, and their slabs take more shared memory.
TEST(a_gate_of_misaligned_operands_runs_on_a_gpu_with_little_shared_memory) {
  static const char *const gates[] = {
      "(lambda v: nn.silu(mx.quantized_matmul(v, *affine([32, 192], 64, 3, 'bfloat16'), bits=3)) * "
      "mx.quantized_matmul(v, *affine([32, 192], 64, 3, 'bfloat16'), bits=3))(h(2, 192))",
      "(lambda v, s: mx.segmented_mm(v, x([128, 66], 'float32')[:, 2:], s) * "
      "mx.segmented_mm(v, x([128, 66], 'float32')[:, 2:], s))(x([4, 128], 'float32'), mx.array([[0, 50], [50, 128]]))"};
  setenv("MLXRUN_SIM_ARCH", "75", true);
  unsetenv("MLXRUN_CUDA_TACTIC");
  assert_matches_reference_on(cx, graph_of_all(cx, gates, COUNT_OF(gates)), require_gpu(cx));
}
#endif
