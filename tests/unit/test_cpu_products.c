// Products of plain matrices.
#include "cpu_expressions.h"

static void check_call(Context *cx, const char *expression) {
  assert_call_matches_reference(cx, PRIM_CONTRACTION, graph_of(cx, expression));
}

TEST(products_take_batches_views_and_epilogues_in_every_inexact_type) {
  static const char *const types[] = {"float32", "bfloat16", "float16", "float64", "complex64"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    check(cx,
          format_string(
              cx,
              "mx.addmm(x([45], '%1$s'), x([37, 401], '%1$s'), x([45, 401], '%1$s').T, alpha=0.5, beta=2.0)",
              types[i]));
    check(cx,
          format_string(cx, "x([3, 1, 40, 33], '%1$s').swapaxes(2, 3) @ x([2, 40, 60], '%1$s')[:, ::-1, 5:]",
                        types[i]));
  }
  check(cx, "nn.relu(x([1100, 9]) @ x([9, 70]) + x([70]))");
  check(cx, "nn.gelu_approx(x([20, 30]) @ x([30, 1100]) + x([1100]))");
}

TEST(products_of_few_rows_read_16_bit_weights_as_stored) {
  check(cx, "x([1, 1003], 'bfloat16') @ x([70, 1003], 'bfloat16').T");
  check(cx, "x([3, 203], 'float16') @ x([203, 170], 'float16')");
}

TEST(either_operand_is_packed_from_rows_columns_or_strides) {
  static const char *const views[] = {"x([%1$d, %2$d], '%3$s')", "x([%2$d, %1$d], '%3$s').T",
                                      "x([%1$d, %2$d, 2], '%3$s')[::-1, :, 1]"};
  static const int sizes[][3] = {{7, 53, 150}, {150, 53, 7}, {12, 53, 64}};
  for (size_t i = 0; i < COUNT_OF(sizes) * 9; i++) {
    const int *size = sizes[i / 9];
    const char *type = i % 2 ? "float32" : i % 4 ? "bfloat16" : "float16";
    check_call(cx, TEXT("%s @ %s", TEXT(views[i % 3], size[0], size[1], type),
                        TEXT(views[i / 3 % 3], size[1], size[2], type)));
  }
}

TEST(a_long_depth_is_summed_in_blocks_and_shared_among_threads) {
  check_call(cx, "nn.relu(x([50, 2100]) @ x([2100, 32]) + x([32]))");
  check_call(cx, "mx.addmm(x([1]), x([9001, 13]).T, x([9001, 11]), alpha=0.5, beta=2.0)");
  check_call(cx, "x([12, 9001], 'bfloat16') @ x([21, 9001], 'bfloat16').T + x([21], 'bfloat16')");
}

TEST(staged_operands_span_several_blocks_of_depth_and_width) {
  check_call(cx, "x([601, 61]).T @ x([601, 530])");
  check_call(cx, "x([530, 300], 'float16') @ x([300, 203], 'float16') + x([203], 'float16')");
}

TEST(an_addend_is_read_with_any_strides) {
  static const char *const types[] = {"float32", "float16", "float64", "complex64"};
  static const char *const addends[] = {"x([40, 1], '%s')", "x([48, 40], '%s').T", "x([96], '%s')[::-2]"};
  for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(addends); i++)
    check_call(cx, TEXT("mx.addmm(%2$s, x([40, 30], '%1$s'), x([30, 48], '%1$s'))", types[i / 3],
                        TEXT(addends[i % 3], types[i / 3])));
}
