#include "support/test.h"

static const char *const methods[] = {"add", "multiply", "minimum", "maximum"};

// Whole numbers from 1 to 3, repeated a few times to a row, stay finite and exact enough in every type.
static const char *arrays(Context *cx, DType dtype, const char *table, const char *indices,
                          const char *updates) {
  return format_string(
      cx,
      "def numbers(name, shape): return input(name, mx.int8, shape, uniform=[-1, 3]).astype(mx.%s)\n"
      "x, u = numbers('x', %s), numbers('u', %s)\n"
      "def indices(extent): return input('i', mx.int32, %s, uniform=[-extent, extent])\n",
      dtype_name(dtype), table, updates, indices);
}

TEST(every_type_combines_repeated_indices_in_every_way) {
  for (DType dtype = 0; dtype < DT_COUNT; dtype++) {
    const char *text = arrays(cx, dtype, "[9, 19]", "[20]", "[20, 19]");
    assert_call_matches_reference(cx, PRIM_SCATTER,
                                  graph_from_text(cx, "%sx[indices(9)] = u\noutput('y', x)", text));
    for (size_t i = 0; i < COUNT_OF(methods); i++)
      assert_call_matches_reference(
          cx, PRIM_SCATTER, graph_from_text(cx, "%soutput('y', x.at[indices(9)].%s(u))", text, methods[i]));
  }
}

TEST(threads_share_rows_columns_and_batches) {
  static const char *const cases[][4] = {
      {"[50, 130]", "[900]", "[900, 130]", "x.at[indices(50)].add(u)"},
      {"[2, 700]", "[200]", "[200, 700]", "x.at[indices(2)].add(u)"},
      {"[30, 200]", "[600, 200]", "[600, 200]", "mx.put_along_axis(x, indices(30), u, 0)"},
      {"[200, 30]", "[200, 600]", "[200, 600]", "mx.put_along_axis(x, indices(30), u, 1)"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    const char *text = arrays(cx, DT_FLOAT32, cases[i][0], cases[i][1], cases[i][2]);
    assert_call_matches_reference(cx, PRIM_SCATTER,
                                  graph_from_text(cx, "%soutput('y', %s)", text, cases[i][3]));
  }
}

TEST(threads_count_in_tables_of_their_own) {
  static const char *const cases[][4] = {
      {"[7]", "[200000]", "[200000]", "x.at[indices(7)].add(u)"},
      {"[50, 19]", "[9000]", "[9000, 19]", "x.at[indices(50)].add(u)"},
      {"[3, 40]", "[70000]", "[3, 70000]", "x.at[:, indices(40)].add(u)"},
  };
  static const DType types[] = {DT_INT8, DT_UINT32, DT_INT64};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    const char *text = arrays(cx, types[i], cases[i][0], cases[i][1], cases[i][2]);
    assert_call_matches_reference(cx, PRIM_SCATTER,
                                  graph_from_text(cx, "%soutput('y', %s)", text, cases[i][3]));
  }
}

TEST(a_thousand_bfloat16_ones_add_up_to_a_thousand) {
  Graph *g = graph_from_text(cx, "i = input('i', mx.int32, [1000], data=1)\n"
                                 "output('y', mx.zeros([3], mx.bfloat16).at[i].add(1))");
  ASSERT_VALUES(evaluate(cx, g).outputs[0], 0, 1000, 0);
}
