// Tile programs, on every instruction set and on one thread and several.
#include "support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/text.h"
#include "cpu/program.h"
#include "cpu_expressions.h"

static const TileProgram *first_program(Context *cx, const char *expression) {
  pool_set_threads(4);
  const Plan *plan = compile(cx, graph_of(cx, expression), open_cpu(cx), (CompileOptions){0});
  return ((const CpuCode *)plan->steps.items[0].code)->tiles;
}

static int count_ops(const TileProgram *program, OpKind kind) {
  int count = 0;
  for (int stage = 0; stage < program->stage_count; stage++)
    FOR_EACH (op, &program->stages[stage]) count += op->kind == kind;
  return count;
}

TEST(rows_end_anywhere_in_a_block_or_a_tile) {
  static const int widths[] = {2, 15, 16, 17, 100, 1024, 4099};
  for (size_t i = 0; i < COUNT_OF(widths); i++) {
    check(cx, format_string(cx, "x([19, %1$d]) * x([%1$d], 'bfloat16') + x([19, 1])", widths[i]));
    check(cx, format_string(cx, "mx.softmax(x([19, %d]), axis=1)", widths[i]));
    check(cx, format_string(cx, "mx.softmax(x([19, %d]), axis=0)", widths[i]));
  }
}

TEST(operands_are_read_transposed_reversed_and_strided) {
  static const char *const types[] = {"int8", "float16", "float32", "int64"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    check(cx, format_string(cx, "x([70, 133], '%1$s') + x([133, 70], '%1$s').T", types[i]));
    check(cx, format_string(cx, "x([5, 99], '%1$s')[::-1, ::-1] + x([5, 197], '%1$s')[:, ::2]", types[i]));
  }
}

TEST(small_last_axes_are_read_and_written_interleaved) {
  for (int channels = 2; channels <= 9; channels++) {
    check(cx, format_string(cx, "x([701, %1$d]) * x([%1$d]) + x([%1$d, 701], 'uint8', 0, 9).T", channels));
    check(cx, format_string(cx, "mx.softmax(x([701, %d], 'bfloat16'), axis=1)", channels));
  }
}

TEST(guards_cut_tiles_on_every_side) {
  check(cx, "mx.pad(x([40, 700]), [(3, 2), (17, 5)], constant_values=7) * 2");
  check(cx, "mx.pad(x([40, 70]), 9)[::-2, ::-3].T * 2");
  check(cx, "mx.concatenate([x([9, 33]), -x([9, 1]), x([50, 9]).T], axis=1).sum(1)");
}

TEST(indices_pick_rows_or_single_lanes) {
  check(cx, "x([50, 70])[x([31], 'int32', -50, 50)] + 1");
  check(cx, "x([50, 70], 'bfloat16')[:, x([45], 'int64', 0, 70)].sum(1)");
  check(cx, "mx.pad(x([50])[x([45], 'uint8', 0, 50)], 3)");
}

TEST(every_reducer_runs_across_rows_down_columns_and_in_parts) {
  static const char *const ops[] = {"sum", "max", "argmin", "var", "logsumexp"};
  static const char *const shapes[] = {"[37, 301]), axis=1", "[301, 37]), axis=0", "[2, 150001]), axis=1",
                                       "[9001, 35]), axis=0", "[20, 21, 22]), axis=1"};
  for (size_t op = 0; op < COUNT_OF(ops); op++)
    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++)
      check(cx, format_string(cx, "mx.%s(x(%s)", ops[op], shapes[shape]));
}

TEST(reductions_of_other_types_take_ragged_rows_and_columns) {
  for (int axis = 0; axis < 2; axis++) {
    check(cx, format_string(cx, "x([37, 301], 'int64', -9, 9).sum(%d)", axis));
    check(cx, format_string(cx, "x([37, 301], 'uint8', 1, 200).min(%d)", axis));
    check(cx, format_string(cx, "(x([37, 301]) > 3.95).any(%d)", axis));
    check(cx, format_string(cx, "x([37, 301], 'float64').max(%d)", axis));
    check(cx, format_string(cx, "x([37, 301], 'float32', 0.9, 1.1).prod(%d)", axis));
  }
}

TEST(the_first_of_equals_and_of_nans_wins_an_arg_reduction) {
  static const char *const values[] = {"x(%s, 'int32', -3, 3)",
                                       "x(%s, 'uint32', 2 ** 31 - 2, 2 ** 31 + 2)",
                                       "x(%s, 'int32', -1, 2).astype(mx.float32) * 0",
                                       "mx.sqrt(x(%s, low=-0.02))",
                                       "1 / x(%s, 'int32', -1, 2) * -1",
                                       "x(%s, 'uint32', 0, 1)"};
  static const char *const shapes[] = {"[37, 301]", "[301, 10]", "[2, 70001]"};
  for (size_t i = 0; i < COUNT_OF(values) * COUNT_OF(shapes); i++)
    for (int axis = 0; axis < 2; axis++)
      check(cx, format_string(cx, "(lambda v: mx.stack([v.argmin(%1$d), v.argmax(%1$d)]))(%2$s)", axis,
                              format_string(cx, values[i % COUNT_OF(values)], shapes[i / COUNT_OF(values)])));
}

TEST(results_of_reductions_may_fill_a_whole_tile) {
  check(cx, "mx.argmax(x([6, 300, 2], 'uint32', 0, 20)[:, x([255], 'int32', 0, 300)], 2)");
}

TEST(chains_reduce_rows_that_end_anywhere) {
  static const int widths[] = {512, 513, 639, 1000, 1023, 4500};
  for (size_t i = 0; i < COUNT_OF(widths); i++) {
    check(cx,
          format_string(
              cx, "(lambda a: (a - a.max(1, keepdims=True)) * (a * a).sum(1, keepdims=True))(x([7, %d]) - 9)",
              widths[i]));
    check(cx,
          format_string(cx, "(mx.exp(x([5, %1$d])) * x([5, 1])).sum() + (-x([3, %1$d]) * x([%1$d])).sum(1)",
                        widths[i]));
    check(cx,
          format_string(
              cx, "mx.where(mx.arange(%1$d) == mx.arange(9)[:, None] * 127, math.nan, x([9, %1$d])).max(1)",
              widths[i]));
  }
  assert_int_equal(count_ops(first_program(cx, "mx.exp(x([64, 2048])).sum(1)"), OP_LOOP), 0);
}

TEST(chains_compare_integers_either_way_round) {
  static const char *const signs[] = {"<", ">", "<=", ">=", "=="};
  for (size_t i = 0; i < COUNT_OF(signs); i++)
    check(cx, format_string(cx,
                            "(lambda a, b: mx.where((a %1$s (a & b)) | ((a | b) %1$s b), x([300]), 2))"
                            "(x([9, 300], 'int32', -4, 4), x([300], 'int32', -4, 4))",
                            signs[i]));
}

TEST(chains_keep_many_values_of_their_own) {
  for (int width = 32; width <= 256; width *= 2)
    check(cx, format_string(cx,
                            "(lambda v: sum([a * b for a, b in zip(v, v[::-1])]))"
                            "((lambda a: [a + i for i in range(12)])(x([37, %d])[:, 1:] * x([37, 1])))",
                            width));
}

TEST(columns_are_summed_in_the_pass_over_their_rows) {
  static const char *const texts[] = {
      "primals = [x([530, 1003]), x([1003]), x([1003])]\n"
      "ys = mx.vjp(lambda a, w, b: mx.fast.layer_norm(a, w, b, 1e-5), primals, [x([530, 1003])])[1]\n",
      "a = x([400, 5000], 'bfloat16').astype(mx.float32)\n"
      "ys = [a.max(1), a.sum(0), (a * a).mean(0)]\n"};
  for (size_t i = 0; i < COUNT_OF(texts); i++) {
    Graph *graph =
        graph_from_text(cx, "%s%sfor i, y in enumerate(ys): output(f'y{i}', y)", prelude, texts[i]);
    FOR_ISAS(cx) {
      pool_set_threads(isa % 2 ? 1 : 3);
      assert_true(compile(cx, graph, open_cpu(cx), (CompileOptions){0})->steps.items[0].kernel->bands > 0);
      assert_matches_reference(cx, graph);
    }
  }
}

TEST(chains_give_the_bits_that_single_ops_give) {
  static const char *const shapes[] = {"[5, 1000]", "[301, 33]", "[64, 64]"};
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    Graph *graph = graph_from_text(cx,
                                   "%sa, b, c = x(%s), x(%s[1:]), x([%s[0], 1])\n"
                                   "t = mx.tanh(c - a) / mx.exp(b)\n"
                                   "u = mx.where(b < t, mx.maximum(c, -t), (2 / t).astype(mx.bfloat16))\n"
                                   "output('t', t.astype(mx.float16))\n"
                                   "output('u', mx.sigmoid(u) - mx.sqrt(mx.abs(t)) + mx.erf(mx.log(t * t)))",
                                   prelude, shapes[i], shapes[i], shapes[i]);
    const Tensor *inputs = graph_input_values(cx, graph);
    FOR_ISAS(cx) {
      Results fused = evaluate_on(cx, graph, inputs, open_cpu(cx), (CompileOptions){0});
      Results single = evaluate_on(cx, graph, inputs, open_cpu(cx), (CompileOptions){.disabled = ALL_PASSES});
      assert_true(fused.plan->launches < single.plan->launches);
      for (size_t n = 0; n < fused.count; n++)
        assert_memory_equal(fused.outputs[n].data, single.outputs[n].data, tensor_bytes(fused.outputs[n]));
    }
  }
}

// A cache of no size makes every kernel stream its stores and prefetch.
TEST(stores_that_bypass_the_caches_land_on_aligned_and_ragged_rows) {
  static const char *const graphs[] = {"x([70, 1024]) * x([1024]) + 1",
                                       "x([70, 1021]) * x([1021]) + 1",
                                       "mx.softmax(x([70, 1000], 'bfloat16'), axis=1)",
                                       "x([300, 256]).T * 2",
                                       "x([70, 1056], 'bfloat16') * 3 + 1",
                                       "x([70, 1056], 'float16') * x([1056], 'float16')"};
  for (size_t i = 0; i < COUNT_OF(graphs); i++) {
    FOR_ISAS(cx) {
      Device *device = open_cpu(cx);
      device->target.cache_bytes = 1;
      assert_matches_reference_on(cx, graph_of(cx, graphs[i]), device);
    }
  }
}

TEST(scans_carry_from_tile_to_tile) {
  check(cx, "mx.cumsum(x([3, 20011]), axis=1, reverse=True)");
  check(cx, "mx.cumsum(x([700, 45]), axis=0)");
  check(cx, "mx.cummax(x([3, 20011], 'int16', -9000, 9000), axis=1)");
  static const char *const scans[] = {"cumsum(x([%s], 'int32', -9, 9)", "cummax(mx.sqrt(x([%s], low=-0.001))",
                                      "cummin(x([%s])", "cumprod(x([%s], 'int64', -2, 3)",
                                      "logcumsumexp(mx.log(mx.maximum(x([%s]), 0))"};
  for (size_t i = 0; i < COUNT_OF(scans); i++) {
    check(cx, format_string(cx, "mx.%s, axis=1)", format_string(cx, scans[i], "3, 9001")));
    check(cx, format_string(cx, "mx.%s, axis=0)", format_string(cx, scans[i], "300, 45")));
  }
}

TEST(padded_pooling_windows_match_the_reference) {
  static const char *const reductions[] = {"max", "min", "sum"};
  for (size_t i = 0; i < COUNT_OF(reductions); i++)
    check(cx,
          format_string(
              cx,
              "mx.%s(mx.as_strided(mx.pad(x([29, 29, 40]), [(1, 1), (1, 1), (0, 0)]), [15, 15, 3, 3, 40], "
              "[2480, 80, 1240, 40, 1]), axis=[2, 3])",
              reductions[i]));
}

TEST(tiles_are_cut_where_padding_ends) {
  const char *pool = "nn.MaxPool2d(%d, %d, %d)(x([2, 9, 57, 64], '%s'))";
  Tiling tiling = first_program(cx, TEXT(pool, 5, 1, 2, "float32"))->tiling;
  assert_true(tiling.interior[0] == 2 && tiling.interior[1] == 55);
  check(cx, TEXT(pool, 5, 1, 2, "bfloat16"));
  check(cx, TEXT(pool, 3, 2, 1, "float32"));
  check(cx, TEXT(pool, 7, 2, 3, "float16"));
  check(cx, "mx.pad(x([3, 50, 64]), [(0, 0), (1, 4), (0, 0)], constant_values=5)[:, ::-1] * x([3, 55, 64])");
  check(cx,
        "mx.grad(lambda a: nn.MaxPool2d(3, 2, 1)(a).sum())(x([1, 9, 57, 64], 'int8').astype(mx.float32))");
}

TEST(a_padded_load_gives_its_own_constant) {
  static const char *const types[] = {"bool",     "int8",    "uint16", "float16",
                                      "bfloat16", "float32", "int64",  "float64"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    check(cx,
          TEXT("mx.pad(x([300, 5, 5], '%s', 0, 2), [(0, 0), (1, 2), (3, 1)], constant_values=1)", types[i]));
    check(cx,
          TEXT("mx.pad(mx.pad(x([7, 70], '%s', 0, 2), 2, constant_values=3), [(0, 1), (20, 0)])", types[i]));
  }
  check(
      cx,
      "(lambda a: mx.pad(a, 1, constant_values=2) * mx.pad(a, 1, constant_values=3) + mx.pad(a, 1))(x([9, 70]))");
  check(cx, "mx.pad(x([50])[x([45], 'int32', 0, 50)], 3, constant_values=9)");
}

TEST(chains_take_narrow_integers) {
  static const char *const types[] = {"uint8", "int8", "uint16", "int16", "uint32", "int32"};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    const char *arrays = TEXT("(x([9, 300], '%1$s', 0, 127), x([300], '%1$s', 0, 127))", types[i]);
    check(cx, TEXT("(lambda a, b: mx.maximum(b, a * b - a) + mx.minimum(b * b, a - b))%s", arrays));
    check(cx, TEXT("(lambda a, b: (a - b < b) | (b > a * a))%s", arrays));
    check(
        cx,
        TEXT(
            "mx.tile(mx.array([mx.nan, mx.inf, -mx.inf, 2147483648, -3e9, 2147483520, -1.9, 300.5]) * x([8], 'bool', 1, 2), 99).astype(mx.%s)",
            types[i]));
  }
}

TEST(long_float32_sums_do_not_drift) {
  Results results = evaluate(
      cx,
      graph_from_text(
          cx, "x = mx.broadcast_to(input('x', mx.float32, [1 << 12, 20], data=0.1), [1 << 10, 1 << 12, 20])\n"
              "output('all', (x + mx.arange(1 << 10)[:, None, None] // 4096).sum())\n"
              "output('columns', (x + mx.arange(1 << 10)[:, None, None] // 2048).sum([0, 1]))"));
  // One tile has this error in the narrowest vectors.
  assert_true(fabs(tensor_at(results.outputs[0], 0) / (2 << 22) - 1) < 3e-6);
  assert_true(fabs(tensor_at(results.outputs[1], 19) / (0.1 * (1 << 22)) - 1) < 1e-6);
}

TEST(inputs_at_odd_addresses_give_the_same_bits) {
  Graph *graph = graph_of(
      cx, "mx.sort(x([40, 90])) @ x([300, 90]).T + x([1, 70]) @ x([70, 300]) * x([40, 300], 'float64')");
  const Tensor *inputs = graph_input_values(cx, graph);
  Tensor *shifted = COPY_ARRAY(cx, inputs, graph->inputs.count);
  for (size_t i = 0; i < graph->inputs.count; i++)
    shifted[i].data =
        memcpy(NEW_ARRAY(cx, char, tensor_bytes(inputs[i]) + 3) + 3, inputs[i].data, tensor_bytes(inputs[i]));
  FOR_ISAS(cx) {
    Tensor want = evaluate_on(cx, graph, inputs, open_cpu(cx), (CompileOptions){0}).outputs[0];
    Tensor got = evaluate_on(cx, graph, shifted, open_cpu(cx), (CompileOptions){0}).outputs[0];
    assert_memory_equal(got.data, want.data, tensor_bytes(want));
  }
}

TEST(a_small_kernel_is_one_task) {
  assert_int_equal(first_program(cx, "mx.exp(x([32, 32])) + x([32])")->tasks, 1);
  assert_true(first_program(cx, "mx.exp(x([1024, 1024])) + x([1024])")->tasks >= 4);
}

TEST(a_tile_takes_many_short_rows_and_squares_of_a_transposition) {
  Tiling rows = first_program(cx, "mx.softmax(x([100000, 12]), axis=1)")->tiling;
  assert_true(rows.width * rows.height >= 256);
  Tiling squares = first_program(cx, "x([2000, 2000]) + x([2000, 2000]).T")->tiling;
  assert_true(squares.width >= BLOCK && squares.height >= BLOCK);
}

TEST(values_are_held_between_sweeps_only_while_a_row_fits_in_the_cache) {
  const char *softmax = "(lambda e: e / e.sum(1, keepdims=True))(mx.exp(x([64, %d])))";
  assert_true(count_ops(first_program(cx, format_string(cx, softmax, 5000)), OP_PLACE) > 0);
  assert_int_equal(count_ops(first_program(cx, format_string(cx, softmax, 500000)), OP_PLACE), 0);
}

static void open_device(void *cx) { open_cpu(cx); }

TEST(an_unknown_instruction_set_is_refused) {
  setenv("MLXRUN_CPU_ISA", "mmx", true);
  assert_fails(cx, open_device, cx, STATUS_BAD_INPUT, "must be baseline");
  unsetenv("MLXRUN_CPU_ISA");
}

TEST(sums_add_and_subtract_as_they_go) {
  assert_matches_reference(cx, graph_from_text(cx, "x = input('x', mx.float32, [19, 203], normal=1.0)\n"
                                                   "y = input('y', mx.float32, [19, 1], normal=1.0)\n"
                                                   "output('rows', (x + y).sum(1))\n"
                                                   "output('columns', (y - x).sum(0))\n"
                                                   "output('distances', ((x[:, None] - x) ** 2).sum(2))\n"
                                                   "output('spread', ((x - y * 2) ** 2).sum(0))\n"
                                                   "output('all', (x - x[::-1] * 2).sum() + (x - y).sum())"));
}
