// Refusals and edge cases of convolution, attention, quantisation, linear algebra and transforms.
#include <math.h>

#include "base/text.h"
#include "graph/decompose.h"
#include "support/test.h"

static Tensor value_of(Context *cx, const char *expression) {
  return evaluate(cx, graph_from_text(cx, "o = mx.ones\noutput('y', %s)", expression)).outputs[0];
}

TEST(bad_arguments_are_refused_with_their_cause) {
  static const struct {
    const char *call, *cause;
  } refusals[] = {
      {"mx.conv1d(o([1, 4, 2], mx.int32), o([1, 2, 2]))", "needs real floats"},
      {"mx.conv2d(o([1, 4, 2]), o([1, 2, 2]))", "4 dimensions"},
      {"mx.conv1d(o([1, 4, 3]), o([1, 2, 2]))", "channels"},
      {"mx.conv1d(o([1, 4, 2]), o([3, 1, 1]), groups=2)", "2 groups"},
      {"mx.conv1d(o([1, 4, 2]), o([1, 5, 2]))", "spans 5 positions"},
      {"mx.conv1d(o([1, 4, 2]), o([1, 2, 2]), stride=0)", "'stride' must be positive"},
      {"mx.conv1d(o([1, 4, 2]), o([1, 2, 2]), padding=2 ** 40)", "32 bits"},
      {"ext.attention(o([1, 3, 2, 4]), o([1, 2, 2, 4]), o([1, 2, 2, 4]), scale=1)", "multiple"},
      {"ext.attention(q, q, q, scale=1, mask=o([5]))", "does not broadcast"},
      {"ext.attention(q, q, q, scale=1, offset=o([1]))", "one integer"},
      {"ext.attention(q, q, q, scale=1, window=0)", "'window' must be from 1"},
      {"ext.gated_delta(q, q, q, o([1, 2, 3]), o([1, 2, 4]))[0]", "'beta' must have the shape"},
      {"ext.gated_delta(q, q, q, o([1, 2, 3]) * 1j, o([1, 2, 3]))[0]", "'g' must be real"},
      {"mx.quantize(o([2, 48]))[0]", "multiple of the group size"},
      {"mx.quantize(o([2, 64]), bits=7)[0]", "7 bits"},
      {"mx.quantize(o([2, 64]), 64, mode='mxfp4')[0]", "must be 32"},
      {"mx.dequantize(o([2, 8], mx.uint32), o([2, 1]))", "needs 'biases'"},
      {"mx.dequantize(o([2, 8], mx.uint32), o([2, 2]), o([2, 2]))", "do not fit"},
      {"mx.quantized_matmul(o([1, 32]), *mx.quantize(o([2, 64])))", "must be 64"},
      {"ext.ggml_dequantize(o([19], mx.uint8), 'q4_0')", "18 bytes each"},
      {"mx.linalg.inv(o([2, 3]))", "square"},
      {"mx.linalg.inv(o([2, 2]))", "singular"},
      {"mx.linalg.cholesky(-o([2, 2]))", "definite"},
      {"mx.linalg.norm(o([2, 2]), 3)", "not 3"},
      {"mx.fft.irfft(o([1]))", "length 0"},
      {"mx.fft.fftn(o([2, 2]), s=[2, 2])", "needs 'axes'"},
      {"mx.hadamard_transform(o([6]))", "12, 20 or 28"},
  };
  for (size_t i = 0; i < COUNT_OF(refusals); i++) {
    const char *text =
        format_string(cx, "o = mx.ones\nq = o([1, 2, 3, 4])\noutput('y', %s)", refusals[i].call);
    assert_text_fails(cx, text, refusals[i].cause);
  }
}

TEST(empty_operands_give_the_value_of_an_empty_sum_or_product) {
  ASSERT_VALUES(value_of(cx, "mx.conv1d(o([1, 0, 2]), o([1, 1, 2]), padding=1)"), 0, 0);
  ASSERT_VALUES(value_of(cx, "ext.attention(o([1, 1, 1, 2]), o([1, 1, 0, 2]), o([1, 1, 0, 2]), scale=1)"), 0,
                0);
  ASSERT_VALUES(value_of(cx, "mx.linalg.det(o([0, 0]))"), 1);
  ASSERT_VALUES(value_of(cx, "mx.linalg.svd(o([0, 2]))[2]"), 1, 0, 0, 1);
}

TEST(a_singular_matrix_has_a_determinant) {
  ASSERT_VALUES(value_of(cx, "mx.stack(list(mx.linalg.slogdet(o([4, 4]))))"), 0, -INFINITY);
}

TEST(a_pseudoinverse_takes_memory_in_proportion_to_its_matrix) {
  Graph *g = graph_from_text(
      cx,
      "tall = input('a', mx.float64, [100000, 2], data=2)\n"
      "output('y', mx.stack([mx.linalg.pinv(tall).sum(), mx.linalg.pinv(tall.T).sum()]).astype(mx.float32))");
  Results results = evaluate(cx, g);
  ASSERT_VALUES(results.outputs[0], 0.5, 0.5);
  assert_in_range(results.plan->peak_bytes, 1, 20 << 20);
}

TEST(a_matrix_that_a_batch_shares_is_masked_once) {
  Graph *g = graph_from_text(
      cx, "x, w = input('x', mx.float32, [64, 9, 256], data=1), input('w', mx.float32, [256, 256], data=1)\n"
          "output('y', mx.block_masked_mm(x, w, mask_rhs=mx.eye(4) > 0).mean())");
  Results results = evaluate(cx, g);
  ASSERT_VALUES(results.outputs[0], 64);
  assert_in_range(results.plan->peak_bytes, 1, 8 << 20);
}

TEST(the_delta_rule_keeps_the_digits_of_float64) {
#define DELTA_ARGUMENTS                                                                                      \
  "(o([1] * 4, mx.float64), o([1] * 4), o([1] * 4, mx.float64) + 2**-40, o([1] * 3), o([1] * 3))"
  ASSERT_VALUES(value_of(cx, "(ext.gated_delta" DELTA_ARGUMENTS "[1] - 1) * 2.0**40"), 1);
  ASSERT_VALUES(value_of(cx, "(mx.fast.gated_delta_update" DELTA_ARGUMENTS "[1] - 1) * 2.0**40"), 1);
}

TEST(mlx_gives_the_delta_rule_the_type_of_its_queries_and_keys) {
  const char *read =
      "mx.fast.gated_delta_update(*[o([1] * 4, mx.float16)] * 2, o([1] * 4), o([1] * 3), o([1] * 3))[0]";
  assert_int_equal(value_of(cx, read).dtype, DT_FLOAT16);
}

TEST(scales_of_the_mx_modes_round_up) {
  const char *scales =
      "mx.quantize(6 * mx.array([[0.0], [2.0**-127], [2.0**-126], [1.0], [1.000001], [2.0]]) * "
      "o([32]), mode='mxfp4')[1]";
  ASSERT_VALUES(value_of(cx, scales), 0, 0, 1, 127, 128, 128);
}

TEST(a_negative_number_keeps_its_sign_as_a_4_bit_zero) {
  const char *words = "mx.quantize(mx.array([[-1e-9, 1, -0.0] + [0] * 29]), mode='mxfp4')[0]";
  ASSERT_VALUES(value_of(cx, words), 0x68, 0, 0, 0);
}

TEST(fp8_rounds_to_the_nearest_and_ties_to_even) {
  const char *misses =
      "(lambda c: (lambda tie: mx.sum((mx.to_fp8(tie) != c + c % 2) | (mx.to_fp8(tie * 0.99999) != c) | "
      "(mx.to_fp8(tie * -1.00001) != c + 129)))"
      "((mx.from_fp8(c, mx.float32) + mx.from_fp8(c + 1, mx.float32)) / 2))(mx.arange(126, dtype=mx.uint8))";
  ASSERT_VALUES(value_of(cx, misses), 0);
}

TEST(every_fp8_code_survives_a_round_trip) {
  const char *same = "mx.all(mx.to_fp8(mx.from_fp8(mx.arange(255, dtype=mx.uint8))) == mx.arange(255))";
  ASSERT_VALUES(value_of(cx, same), 1);
}

TEST(a_convolution_by_blocks_of_taps_is_right_and_never_holds_all_its_windows) {
  Graph *g = graph_from_text(cx, "x = input('x', mx.float32, [1, 64, 64, 8], normal=1.0)\n"
                                 "w = input('w', mx.float32, [2, 9, 11, 8], normal=0.05)\n"
                                 "output('y', mx.conv2d(x, w, padding=(4, 5), dilation=(1, 2)))");
  Node *convolution = g->outputs.items[0].node, *by_blocks;
  size_t first = g->nodes.count;
  decompose(g, convolution, convolution->operands, &by_blocks);
  for (size_t id = first; id < g->nodes.count; id++)
    assert_true(node_size(g->nodes.items[id]) <= 8 * node_size(convolution->operands[0]));
  graph_output(g, "by_blocks", by_blocks);
  Results results = evaluate(cx, g);
  assert_close(results.outputs[1], results.outputs[0], 1e-4);
}

TEST(a_product_of_one_row_leaves_packed_weights_packed) {
  static const char *const products[] = {
      "mx.quantized_matmul(x, words(4), groups, groups)",
      "mx.quantized_matmul(x, words(3), groups, groups, bits=3)",
      "mx.quantized_matmul(x, words(4), raw(32), mode='mxfp4')",
      "mx.gather_qmm(x, words(5).reshape(4, 512, -1), groups.reshape(4, 512, -1), groups.reshape(4, 512, -1), rhs_indices=mx.array([3, 1]), bits=5)",
      "x @ ext.ggml_dequantize(raw(32 * 22), 'q5_0').T",
      "x @ ext.ggml_dequantize(raw(4 * 144), 'q4_k').T",
      "x @ ext.ggml_dequantize(raw(4 * 210), 'q6_k').T",
  };
  for (size_t i = 0; i < COUNT_OF(products); i++) {
    Graph *g =
        graph_from_text(cx,
                        "x = input('x', mx.float32, [1, 1024], normal=1.0)\n"
                        "groups = input('groups', mx.float32, [2048, 16], normal=1.0)\n"
                        "words = lambda bits: input('w', mx.uint32, [2048, 32 * bits], uniform=[0, 99])\n"
                        "raw = lambda size: input('raw', mx.uint8, [2048, size], uniform=[0, 99])\n"
                        "output('y', %s)",
                        products[i]);
    const Plan *plan = evaluate(cx, g).plan;
    if (plan->peak_bytes > plan->io_bytes * 11 / 10)
      fail_msg("%s takes %ld bytes", products[i], (long)plan->peak_bytes);
  }
}
