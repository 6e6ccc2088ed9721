// Products that read quantised or gathered weights as they are stored.
#include "packed_weights.h"

static Graph *product_of(Context *cx, const char *expression) {
  return graph_from_text(cx, "%s%soutput('y', %s)", prelude, weights, expression);
}

static void check_packed(Context *cx, const char *expression) {
  assert_call_matches_reference(cx, PRIM_CONTRACTION, product_of(cx, expression));
}

TEST(affine_weights_of_every_width_meet_one_row_or_several_either_way_up) {
  static const int widths[] = {1, 2, 3, 4, 5, 6, 8};
  for (size_t i = 0; i < COUNT_OF(widths); i++)
    for (int group = 32; group <= 128; group *= 2) {
      const char *form = TEXT("%1$d, %2$d), group_size=%1$d, bits=%2$d", group, widths[i]);
      int rows = group == 64 ? 7 : 1;
      assert_call_matches_reference(
          cx, PRIM_CONTRACTION,
          product_of(cx, TEXT("mx.quantized_matmul(x([%1$d, %2$d]), *affine([21, %2$d], %3$s)", rows,
                              11 * group, form)));
      check_packed(
          cx, TEXT("mx.quantized_matmul(x([%d, 37]), *affine([37, 384], %s, transpose=False)", rows, form));
    }
}

TEST(small_floats_are_decoded_in_the_product) {
  static const char *const modes[] = {"mxfp4", "mxfp8", "nvfp4"};
  for (size_t i = 0; i < COUNT_OF(modes); i++) {
    check_packed(
        cx, TEXT("mx.quantized_matmul(x([1, 4192]), *floats([19, 4192], '%1$s'), mode='%1$s')", modes[i]));
    check_packed(cx,
                 TEXT("mx.quantized_matmul(x([9, 96], 'bfloat16'), *floats([19, 96], '%1$s'), mode='%1$s')",
                      modes[i]));
    check_packed(
        cx, TEXT("x([2, 35], 'bfloat16') @ mx.dequantize(*floats([35, 96], '%1$s'), mode='%1$s')", modes[i]));
  }
}

TEST(ggml_blocks_are_decoded_in_the_product) {
  static const char *const formats[] = {
      "'q4_0', 32, 18, [1]",       "'q4_1', 32, 20, [1, 3]",   "'q5_0', 32, 22, [1]",
      "'q5_1', 32, 24, [1, 3]",    "'q8_0', 32, 34, [1]",      "'iq4_nl', 32, 18, [1]",
      "'q4_k', 256, 144, [1, 3]",  "'q5_k', 256, 176, [1, 3]", "'q6_k', 256, 210, [209]",
      "'q2_k', 256, 84, [81, 83]", "'q3_k', 256, 110, [109]",  "'iq4_xs', 256, 136, [1]",
      "'mxfp4', 32, 17, [0]"};
  for (size_t i = 0; i < COUNT_OF(formats); i++) {
    check_packed(cx, TEXT("x([1, 512]) @ ggml([18, 512], %s).T", formats[i]));
    check_packed(cx, TEXT("ggml([5, 1280], %s) @ x([1280, 3])", formats[i]));
    check_packed(cx, TEXT("x([2, 9], 'float16') @ (ggml([9, 256], %s, 'float16'))", formats[i]));
    check_packed(cx, TEXT("x([97, 256]) @ ggml([5, 256], %s).T", formats[i]));
  }
}

TEST(rows_take_their_experts) {
  check_packed(
      cx, "mx.gather_qmm(x([9, 1, 1, 128]), *affine([5, 40, 128], 64, 4), rhs_indices=indices([9, 2], 5))");
  check_packed(cx, "mx.gather_qmm(x([3, 2, 64], 'bfloat16'), *affine([2, 3, 40, 64], 32, 3, 'bfloat16'), "
                   "indices([7], 3), indices([7], 6), group_size=32, bits=3)");
  check_packed(cx, "mx.gather_qmm(x([4, 1, 40]), *floats([3, 40, 64], 'mxfp4'), rhs_indices=indices([4], 3), "
                   "transpose=False, mode='mxfp4')");
  check_packed(cx,
               "mx.gather_mm(x([210, 1, 64]), x([2, 20, 64]).swapaxes(1, 2), rhs_indices=indices([210], 2))");
  check_packed(
      cx, "mx.gather_mm(x([3, 11, 37], 'float16'), x([4, 37, 64], 'float16'), rhs_indices=indices([3], 4))");
  check_packed(
      cx, "x([6, 1, 256]) @ ggml([4, 8, 256], 'q4_k', 256, 144, [1, 3])[indices([6], 4)].swapaxes(1, 2)");
}

TEST(batches_of_weights_broadcast) {
  check_packed(cx, "x([2, 3, 2, 64]) @ mx.dequantize(*affine([2, 1, 33, 64], 64, 8), bits=8).swapaxes(2, 3)");
  check_packed(cx, "mx.addmm(x([24]), x([3, 5, 64]), mx.dequantize(*affine([24, 64], 64, 4)).T, 0.5, 2.0)");
}

TEST(many_rows_and_columns_take_several_bands_and_panels) {
  check_packed(cx, "mx.quantized_matmul(x([96, 64]), *affine([300, 64], 64, 4))");
  check_packed(cx, "mx.quantized_matmul(x([101, 64]), *affine([300, 64], 64, 4))");
  check_packed(cx, "mx.quantized_matmul(x([97, 1056]), *floats([6, 1056], 'mxfp4'), mode='mxfp4')");
  check_packed(
      cx, "mx.quantized_matmul(x([101, 9]), *affine([9, 640], 128, 4), transpose=False, group_size=128)");
}

// The product must be the only step, so nothing is decoded to memory.
static void check_as_stored(Context *cx, int cores, const char *expression) {
  check_packed(cx, expression);
  const Plan *plan = evaluate(cx, product_of(cx, expression)).plan;
  assert_int_equal(plan->steps.count, 1);
  assert_int_equal(step_cores(plan->steps.items), cores);
}

TEST(weights_stay_packed_at_any_number_of_rows_and_in_batches) {
  static const int rows[] = {1, 5, 96, 97, 530};
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    check_as_stored(
        cx, 1,
        TEXT("mx.quantized_matmul(x([%d, 384]), *affine([50, 384], 128, 4), group_size=128)", rows[i]));
    check_as_stored(
        cx, 1,
        TEXT("mx.quantized_matmul(x([%d, 9]), *affine([9, 576], 64, 3), transpose=False, bits=3)", rows[i]));
    check_as_stored(
        cx, 1, TEXT("x([2, %d, 64]) @ mx.dequantize(*affine([2, 9, 64], 64, 4)).swapaxes(1, 2)", rows[i]));
    check_as_stored(cx, 1,
                    TEXT("x([%d, 64]) @ mx.from_fp8(x([40, 64], 'uint8', 0, 127), mx.float32).T", rows[i]));
    check_as_stored(
        cx, 2,
        TEXT("(lambda f: f() * f())(lambda h=x([%d, 64]): mx.quantized_matmul(h, *affine([50, 64], 64, 4)))",
             rows[i]));
  }
}

TEST(experts_take_epilogues_and_any_depth) {
  check_packed(cx, "(lambda f: f() * f() + x([40]))(lambda h=x([30, 2, 64]), i=indices([30], 3): "
                   "mx.gather_mm(h, x([3, 40, 64]).swapaxes(1, 2), rhs_indices=i))");
  check_packed(
      cx, "mx.gather_mm(x([3, 20, 37]), x([4, 41, 37]).swapaxes(1, 2), indices([5], 3), indices([5], 4))");
  check_packed(
      cx,
      "mx.gather_qmm(x([3, 100, 64]), *affine([4, 20, 64], 64, 4), rhs_indices=indices([3], 4)) * x([3, 1, 1])");
}

// Each keeps the shape of a matrix but not its meaning.
TEST(views_of_decoded_weights_keep_their_meaning) {
  static const char *const views[] = {".reshape(2, 64, 64)",
                                      ".reshape(64, 2, 64).swapaxes(0, 1)",
                                      ".T.reshape(2, 64, 64)",
                                      ".reshape(128, 64)[::-1].reshape(2, 64, 64)",
                                      ".reshape(128, 64).T.reshape(2, 64, 64)",
                                      ".reshape(2, 64, 64).astype(mx.float16).astype(mx.bfloat16)"};
  for (size_t i = 0; i < COUNT_OF(views) * 2; i++)
    assert_matches_reference(cx, product_of(cx, TEXT("x([2, 3, 64]) @ mx.dequantize(*affine(%s, 64, 4))%s",
                                                     i % 2 ? "[64, 128]" : "[128, 64]", views[i / 2])));
}

TEST(an_expert_out_of_range_is_an_error) {
  assert_text_fails(
      cx,
      TEXT(
          "%s%soutput('y', mx.gather_qmm(x([2, 1, 64]), *affine([3, 40, 64], 64, 4), rhs_indices=indices([2], 1) + 3))",
          prelude, weights),
      "out of range");
}
