// Products of plain matrices.
#include "cpu/program.h"
#include "narrow_products.h"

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

// Only a merge of parts may follow the product.
static void check_fused(Context *cx, int cores, EpilogueKind kind, const char *expression) {
  check_call(cx, expression);
  const Plan *plan = evaluate(cx, graph_of(cx, expression)).plan;
  const Step *step = plan->steps.items;
  assert_true(is_contraction(step));
  assert_int_equal(step_cores(step), cores);
  assert_int_equal(epilogue_kind(step), kind);
  assert_int_equal(plan->steps.count, 1 + step->kernel->is_split);
}

TEST(blocks_start_and_end_within_the_axes_of_an_epilogue) {
  static const char *const types[] = {"float32", "bfloat16", "float64"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    check_fused(cx, 1, EPILOGUE_POINTWISE,
                TEXT("(x([2, 5, 11, 9], '%1$s') @ x([9, 1155], '%1$s')).reshape(2, 5, 11, 3, 11, 35)"
                     " * x([5, 1, 3, 1, 35], '%1$s') + x([2, 1, 11, 1, 11, 1], '%1$s')",
                     types[i]));
    check_fused(cx, 1, EPILOGUE_POINTWISE,
                TEXT("(x([14, 90], '%1$s') @ x([350, 90], '%1$s').T).reshape(2, 7, 10, 35).swapaxes(1, 2)"
                     " * x([7, 35], '%1$s')",
                     types[i]));
  }
}

TEST(small_matrices_are_finished_several_at_a_time) {
  static const char *const epilogues[] = {"x([70, 11, 9], '%s')", "x([9], '%s')", "x([11, 9], '%s')",
                                          "x([70, 1, 1], '%s')"};
  for (size_t i = 0; i < 2 * COUNT_OF(epilogues); i++) {
    const char *type = i % 2 ? "float64" : "float32";
    check_fused(
        cx, 1, EPILOGUE_POINTWISE,
        TEXT("x([70, 11, 8], '%1$s') @ x([70, 8, 9], '%1$s') * %2$s", type, TEXT(epilogues[i / 2], type)));
  }
  check_fused(cx, 1, EPILOGUE_REDUCES_N, "(x([3, 300, 8]) @ x([3, 8, 9])).max(2)");
}

TEST(a_gate_and_its_sibling_share_their_panels) {
  static const struct {
    int m, n, k;
    const char *type;
  } cases[] = {{100, 600, 20, "float32"}, {9, 130, 1100, "bfloat16"}, {60, 20, 1100, "float32"},
               {8, 9, 9001, "float32"},   {30, 70, 40, "float64"},    {30, 70, 40, "complex64"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    check_fused(cx, 2, EPILOGUE_POINTWISE,
                TEXT("(lambda h: (h @ x([%2$d, %3$d], '%4$s').T + 1) * (h @ x([%2$d, %3$d], '%4$s').T))"
                     "(x([%1$d, %3$d], '%4$s'))",
                     cases[i].m, cases[i].n, cases[i].k, cases[i].type));
}

TEST(scores_that_are_only_reduced_are_never_stored) {
  static const char *const reductions[] = {"mx.max(%s, %d)", "mx.sum(mx.abs(%s), %d)", "mx.min(%s / 64, %d)"};
  static const char *const products[] = {"x([2, 70, 9]) @ x([2, 9, 1100])", "x([2, 1100, 9]) @ x([2, 9, 70])",
                                         "x([60, 20], 'float64') @ x([20, 50], 'float64')"};
  for (size_t i = 0; i < COUNT_OF(reductions); i++)
    for (size_t j = 0; j < COUNT_OF(products); j++) {
      check_fused(cx, 1, EPILOGUE_REDUCES_N, TEXT(reductions[i], products[j], -1));
      check_fused(cx, 1, EPILOGUE_REDUCES_M, TEXT(reductions[i], products[j], -2));
    }
  check_fused(cx, 1, EPILOGUE_REDUCES_N,
              "((x([50, 9]) @ x([9, 1155])).reshape(50, 33, 35) * x([33, 1]) + x([35])).max([1, 2])");
  check_fused(cx, 1, EPILOGUE_REDUCES_M,
              "((x([1155, 9]) @ x([9, 50])).reshape(33, 35, 50) * x([33, 1, 1]) + x([35, 1])).max([0, 1])");
}

TEST(the_first_of_equal_best_scores_wins_across_panels) {
  Graph *graph = graph_from_text(cx, "table = mx.contiguous(mx.tile(mx.eye(700)[:, 660:], [3, 1]))\n"
                                     "best = (mx.contiguous(mx.eye(40)) @ table.T).argmax(1)\n"
                                     "output('y', (best == 660 + mx.arange(40)).all())");
  Results results = evaluate(cx, graph);
  assert_int_equal(count_calls(results.plan, PRIM_CONTRACTION), 1);
  ASSERT_VALUES(results.outputs[0], 1);
}

TEST(operands_are_converted_as_they_are_packed) {
  static const char *const operands[] = {"x(%s)", "x(%s, 'float16')", "x(%s, 'bfloat16')",
                                         "mx.from_fp8(x(%s, 'uint8', 0, 127), mx.float32)"};
  static const char *const shapes[][3] = {{"[7, 53]", "[150, 53]", ".T"},
                                          {"[150, 53]", "[53, 21]", ""},
                                          {"[110, 64]", "[70, 64]", ".T"},
                                          {"[9, 53]", "[53, 150]", ""}};
  for (size_t i = 1; i < COUNT_OF(operands) * COUNT_OF(operands); i++)
    for (size_t j = 0; j < COUNT_OF(shapes); j++)
      check_fused(cx, 1, EPILOGUE_POINTWISE,
                  TEXT("%s.astype(mx.float32) @ %s.astype(mx.float32)%s", TEXT(operands[i / 4], shapes[j][0]),
                       TEXT(operands[i % 4], shapes[j][1]), shapes[j][2]));
  for (size_t j = 0; j < COUNT_OF(shapes); j++)
    check_fused(cx, 1, EPILOGUE_POINTWISE,
                TEXT("x(%s) @ x(%s).astype(mx.bfloat16)%s", shapes[j][0], shapes[j][1], shapes[j][2]));
}

TEST(panels_skip_the_terms_that_their_blocks_mask) {
  static const char *const types[] = {"float32", "bfloat16", "float64"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    check_call(
        cx,
        TEXT("mx.block_masked_mm(x([400, 330], '%1$s'), x([330, 72], '%1$s'), mask_lhs=mx.tri(7, 6, -3) > 0)",
             types[i]));
    check_call(
        cx,
        TEXT(
            "mx.block_masked_mm(x([2, 40, 203], '%1$s'), x([280, 203], '%1$s').T, 32, x([2, 9], 'int8') > 0, "
            "mask_rhs=mx.stack([mx.eye(7, 9), mx.eye(7, 9, 3)]) > 0)",
            types[i]));
  }
  check_call(cx, "mx.block_masked_mm(x([3, 70, 200]), x([200, 64]), mask_lhs=x([3, 2, 4], 'int8') > 0)");
  // Times a masked zero, an infinity would give NaN.
  Graph *graph = graph_of(
      cx,
      "mx.block_masked_mm(mx.ones([64, 128]), mx.concatenate([x([64, 64], 'float32', 1, 2), mx.full([64, 64], mx.inf)]), "
      "mask_lhs=mx.array([[True, False]])).min()");
  assert_true(*(const float *)evaluate(cx, graph).outputs[0].data >= 64);
}

TEST(segments_may_be_empty_or_overlap) {
  static const char *const types[] = {"float32", "bfloat16", "float64"};
  const char *bounds = "mx.array([[0, 7], [7, 7], [30, 9], [5, 2300], [2299, 2300]], mx.uint32)";
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    check_call(cx,
               TEXT("mx.segmented_mm(x([19, 2300], '%1$s'), x([2300, 32], '%1$s'), %2$s)", types[i], bounds));
    check_call(cx, TEXT("mx.segmented_mm(x([2300, 8], '%1$s').T, x([60, 2300], '%1$s').T, %2$s) + 1",
                        types[i], bounds));
  }
  check_call(cx, "mx.segmented_mm(x([12, 9001]), x([9001, 11]), mx.array([100, 4000], mx.uint32))");
}

TEST(narrow_operands_take_the_dot_products_that_the_processor_has) {
  check_bfloat16_products(cx, check);
  check_bfloat16_attention(cx, check);
  check_int8_products(cx, check_call);
}

static void assert_prepacked_alike(Context *cx, const char *expression) {
  Graph *graph = graph_from_text(cx,
                                 "%sdef fixed(shape, dtype=mx.float32):\n"
                                 "    values = [i * i %% 23 - 11 for i in range(math.prod(shape))]\n"
                                 "    return mx.array(values, dtype).reshape(shape)\n"
                                 "output('y', %s)",
                                 prelude, expression);
  assert_call_matches_reference(cx, PRIM_CONTRACTION, graph);
  FOR_ISAS(cx) {
    Results first = evaluate(cx, graph);
    Results second = evaluate_again(cx, first);
    const Product *product = ((const CpuCode *)first.plan->steps.items[0].code)->product;
    assert_true(isa_lanes() == 4 || product->prepacked_bytes);
    assert_memory_equal(first.outputs[0].data, second.outputs[0].data, tensor_bytes(first.outputs[0]));
  }
}

TEST(constant_weights_are_packed_ahead_and_give_the_same_bits) {
  static const char *const expressions[] = {
      "x([50, 20]) @ fixed([20, 601])",
      "x([2, 30, 1100]) @ fixed([21, 1100]).T + 1",
      "(lambda h: (h @ fixed([20, 140])[:, 1::2]) * (h @ fixed([20, 140])[:, ::2]))(x([60, 20]))",
      "x([3, 40, 30]) @ fixed([3, 30, 20])",
      "x([70, 99], 'bfloat16') @ fixed([99, 90], mx.bfloat16)",
      "mx.conv2d(x([1, 7, 7, 128]), fixed([34, 3, 3, 64]), padding=1, groups=2)",
      "mx.conv2d(x([1, 7, 7, 20]), fixed([20, 3, 3, 1]), padding=1, groups=20)",
      "mx.conv2d(x([1, 7, 7, 20]), fixed([20, 3, 3, 4]), padding=1, groups=5)",
      "mx.conv2d(x([1, 9, 9, 3], 'bfloat16'), fixed([70, 3, 3, 3], mx.bfloat16), padding=1)"};
  for (size_t i = 0; i < COUNT_OF(expressions); i++) assert_prepacked_alike(cx, expressions[i]);
}

TEST(a_few_rows_meet_large_weights_where_they_lie) {
  static const char *const types[] = {"float32", "bfloat16", "float16"};
  static const int rows[] = {2, 7, 10};
  for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(rows); i++)
    check_call(cx, TEXT("nn.relu(x([%2$d, 1056], '%1$s') @ x([67, 1060], '%1$s')[::-1, 3:-1].T)",
                        types[i % 3], rows[i / 3]));
  check_call(cx, "x([2, 5, 256], 'bfloat16') @ x([2, 30, 256], 'bfloat16').swapaxes(1, 2)");
  check_call(cx, "x([3, 256]) @ x([256, 260])");
  check_fused(cx, 2, EPILOGUE_POINTWISE,
              "(lambda h: (h @ x([33, 256]).T) * (h @ x([33, 256]).T))(x([5, 256]))");
}

TEST(batches_of_small_matrices_are_multiplied_where_they_lie) {
  check_call(cx, "x([300, 11, 7]) @ x([300, 7, 16])");
  check_call(cx, "x([5, 60, 7, 11]).swapaxes(2, 3) @ x([5, 60, 7, 40])[..., 3:35] + x([32])");
  check_call(cx, "x([5, 61, 11, 7])[:, 1:] @ x([60, 7, 16])");
  check_call(cx, "(x([3, 300, 8])[::-1] @ x([3, 8, 16])).max(2)");
}

TEST(tiles_of_whole_vectors_are_finished_in_registers) {
  static const char *const activations[] = {"y", "nn.relu(y)", "mx.clip(y, -9, 30)",
                                            "y * mx.clip(y * 0.1 + 0.5, 0, 1)"};
  static const char *const layers[] = {
      "x([101, 20]) @ x([20, 80]) + x([80]) + x([101, 80])", "x([61, 1100]) @ x([1100, 48]) + x([48])",
      "x([3, 50, 9]) @ x([3, 9, 64]) + x([3, 50, 64])",
      "mx.conv2d(x([2, 5, 29, 48]), x([48, 3, 3, 1]), padding=1, groups=48) + x([48]) + x([2, 5, 29, 48])",
      "mx.conv2d(x([1, 7, 7, 320]), x([320, 5, 5, 1]), padding=2, groups=320) + x([320])"};
  for (size_t i = 0; i < COUNT_OF(activations); i++)
    for (size_t j = 0; j < COUNT_OF(layers); j++)
      check(cx, TEXT("(lambda y: %s)(%s)", activations[i], layers[j]));
}

TEST(a_bias_a_residual_and_a_clip_need_no_tile_program) {
  static const struct {
    const char *epilogue;
    bool is_plain;
  } cases[] = {{"nn.relu(y)", true},
               {"x([40])[3:] + y", true},
               {"nn.relu(x([2, 60, 37]) + (y + x([37])))", true},
               {"y + x([60, 37])", false},
               {"y + x([37]) + x([37]) + x([37])", false},
               {"mx.maximum(y + x([37]), 1)", true},
               {"nn.relu6(y + x([37]))", true},
               {"mx.minimum(y, 1)", false},
               {"mx.maximum(y, x([37]))", false}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    const char *expression = TEXT("(lambda y: %s)(x([2, 60, 20]) @ x([20, 37]))", cases[i].epilogue);
    check_fused(cx, 1, EPILOGUE_POINTWISE, expression);
    const CpuCode *code = evaluate(cx, graph_of(cx, expression)).plan->steps.items[0].code;
    assert_int_equal(code->product->epilogue.plain != NULL, cases[i].is_plain);
  }
}
