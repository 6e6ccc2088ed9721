#include "support/test.h"

#define TEXT(...) format_string(cx, __VA_ARGS__)

// `places` is a slice of the last axis.
static void assert_sorts(Context *cx, const char *x, const char *places) {
  assert_call_matches_reference(cx, PRIM_SORT,
                                graph_from_text(cx, "%s\noutput('y', mx.sort(x)[..., %s])", x, places));
  assert_call_matches_reference(cx, PRIM_ARGSORT,
                                graph_from_text(cx, "%s\noutput('y', mx.argsort(x)[..., %s])", x, places));
}

static const char *drawn(Context *cx, DType dtype, int rows, int length) {
  const char *name = dtype_name(dtype);
  const char *values = dtype_is_inexact(dtype) ? "normal=100.0"
                       : dtype == DT_BOOL
                           ? "uniform=[0, 2]"
                           : TEXT("uniform=[mx.iinfo(mx.%s).min, mx.iinfo(mx.%s).max]", name, name);
  return TEXT("x = input('x', mx.%s, [%d, %d], %s)", name, rows, length, values);
}

TEST(every_type_sorts_by_rank_and_by_digits_of_both_widths) {
  static const int lengths[] = {2, 31, 65, 257, 2049};
  for (DType dtype = 0; dtype < DT_COUNT; dtype++)
    for (size_t i = 0; i < COUNT_OF(lengths); i++) assert_sorts(cx, drawn(cx, dtype, 1, lengths[i]), ":");
}

TEST(every_type_sorts_in_a_network) {
  for (DType dtype = 0; dtype < DT_COUNT; dtype++) {
    assert_sorts(cx, drawn(cx, dtype, 47, 19), ":");
    assert_sorts(cx, drawn(cx, dtype, 31, 37), "17:22");
  }
}

TEST(networks_of_any_length_sort) {
  static const int lengths[] = {127, 128, 129, 257, 385, 700, 1025};
  for (int length = 2; length <= 34; length++) assert_sorts(cx, drawn(cx, DT_FLOAT32, 33, length), ":");
  for (size_t i = 0; i < COUNT_OF(lengths); i++) assert_sorts(cx, drawn(cx, DT_INT32, 16, lengths[i]), ":");
}

TEST(a_few_places_of_short_rows_are_selected) {
  for (DType dtype = 0; dtype < DT_COUNT; dtype++) {
    assert_sorts(cx, drawn(cx, dtype, 3, 259), ":8");
    assert_sorts(cx, drawn(cx, dtype, 3, 1000), "-16:");
  }
}

TEST(every_type_selects_from_both_ends) {
  for (DType dtype = 0; dtype < DT_COUNT; dtype++) {
    assert_sorts(cx, drawn(cx, dtype, 2, 5003), "3:41");
    assert_sorts(cx, drawn(cx, dtype, 2, 5003), "-2:-9:-1");
  }
}

TEST(zeros_of_both_signs_and_nans_keep_their_order) {
  static const char *const types[] = {"float16", "bfloat16", "float32", "float64", "complex64"};
  static const char *const cases[][2] = {{"1, 20", ":"},     {"33, 20", ":"},         {"33, 20", "7:18"},
                                         {"2, 2000", ":"},   {"2, 2000", "900:1900"}, {"2, 2000", ":30"},
                                         {"2, 2000", "-30:"}};
  for (size_t i = 0; i < COUNT_OF(types); i++)
    for (size_t j = 0; j < COUNT_OF(cases); j++)
      assert_sorts(cx,
                   TEXT("values = mx.array([0.0, -0.0, mx.nan, -mx.nan, mx.inf, -mx.inf, 1.0, -1.0], mx.%s)\n"
                        "x = values[input('i', mx.int32, [%s], uniform=[0, 8])]",
                        types[i], cases[j][0]),
                   cases[j][1]);
}

// The periodic rows put all their extremes in a few groups, which makes the most candidates.
TEST(a_selection_survives_ties_order_and_periods) {
  static const char *const rows[] = {"i * 0",
                                     "i",
                                     "-i",
                                     "i % 64",
                                     "mx.where(i % 64 < 31, -i, 0)",
                                     "mx.where(i % 64 < 31, i, 0)",
                                     "mx.where(i % 999 == 0, 1.0, -0.0)"};
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    const char *x = TEXT("i = mx.arange(9001)\nx = %s", rows[i]);
    assert_sorts(cx, x, ":32");
    assert_sorts(cx, x, "-32:");
  }
}

TEST(digits_cover_only_the_bits_that_vary) {
  assert_sorts(cx, "x = input('x', mx.int64, [3001], uniform=[0, 5000]) * 1024 + 7", ":");
  assert_sorts(cx, "i = input('i', mx.uint64, [3001], uniform=[0, 64])\nx = i << 58 | i % 5", ":");
  assert_sorts(cx, "x = input('x', mx.int32, [3001], data=5)", ":");
}

TEST(threads_share_a_long_row_and_keep_ties_in_order) {
  static const char *const places[] = {":", ":5", "-1:", "-600:", "40000:40002"};
  for (size_t i = 0; i < COUNT_OF(places); i++)
    assert_sorts(cx, "x = input('x', mx.int32, [100003], uniform=[-3000, 3000]).astype(mx.float32)",
                 places[i]);
}

TEST(middle_places_are_selected_whatever_the_spread) {
  for (DType dtype = 0; dtype < DT_COUNT; dtype++) assert_sorts(cx, drawn(cx, dtype, 2, 5003), "2500:2502");
  static const char *const rows[] = {
      "x = input('x', mx.float32, [9001], uniform=[1000, 1001])",
      "x = input('x', mx.uint32, [9001], uniform=[0, 0x7f000000]).view(mx.float32)",
      "x = input('x', mx.float32, [9001], data=[0.0, -0.0, mx.inf, 1e-40, -3.0, 0.0, mx.nan] * 1285 + [1.0] * 6)",
      "x = input('x', mx.int64, [9001], data=[2 ** (i % 63) + i for i in range(9001)])"};
  for (size_t i = 0; i < COUNT_OF(rows); i++) assert_sorts(cx, rows[i], "4490:4510");
}

TEST(threads_share_out_many_rows) {
  assert_sorts(cx, drawn(cx, DT_FLOAT32, 20001, 5), ":");
  assert_sorts(cx, drawn(cx, DT_FLOAT32, 41, 4201), "-3:");
  assert_sorts(cx, drawn(cx, DT_FLOAT32, 5, 9001), ":");
}

static int64_t places_sorted(Context *cx, const char *outputs) {
  Graph *g = graph_from_text(cx, "x = input('x', mx.float32, [30, 40], normal=1.0)\n%s", outputs);
  assert_matches_reference(cx, g);
  int64_t places = 0;
  const Plan *plan = evaluate(cx, g).plan;
  FOR_EACH (step, &plan->steps)
    if (step->call) places += node_dim(step->call, -1);
  return places;
}

TEST(a_sort_gives_only_the_places_that_slices_span) {
  assert_int_equal(places_sorted(cx, "output('y', mx.topk(x, 3))"), 3);
  assert_int_equal(places_sorted(cx, "output('y', mx.argsort(x, 0)[::-1][1:6:2, 5:])"), 5);
  assert_int_equal(places_sorted(cx, "s = mx.sort(x)\noutput('y', s[:, 2] + s[:, 8])"), 7);
  assert_int_equal(places_sorted(cx, "output('y', mx.sort(x)[:3])"), 40);
  assert_int_equal(places_sorted(cx, "s = mx.sort(x, 0)\noutput('y', s[:3])\noutput('s', s)"), 30);
  assert_int_equal(places_sorted(cx, "s = mx.sort(x)\noutput('y', s[:, :1] + s)"), 40);
}
