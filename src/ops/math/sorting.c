// Sorts, and the ops built on them. A partition is a full sort, which is one of its valid answers; the
// compiler then works out only the places that are read.
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/lowering.h"

static Node *lower_sort(const Call *call) {
  Node *x = arg_array(call, "a");
  int axis = arg_axis_or_flatten(call, "axis", &x);
  return build_sort(call->g, call->variant, x, axis);
}

static Node *lower_partition(const Call *call) {
  Node *x = arg_array(call, "a");
  int axis = arg_axis_or_flatten(call, "axis", &x);
  int64_t kth = arg_int(call, "kth");
  if (kth < -node_dim(x, axis) || kth >= node_dim(x, axis))
    graph_fail(call->g, "axis %d of %s has no position %" PRId64, axis, node_type_text(call->g, x), kth);
  return build_sort(call->g, call->variant, x, axis);
}

static Node *lower_topk(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int axis = arg_axis_or_flatten(call, "axis", &x);
  int64_t k = arg_int(call, "k"), extent = node_dim(x, axis);
  if (k < 0 || k > extent)
    graph_fail(g, "axis %d of %s has no %" PRId64 " largest", axis, node_type_text(g, x), k);
  return build_slice_axis(g, build_sort(g, PRIM_SORT, x, axis), axis, extent - k, k, 1);
}

static Node *lower_median(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  Axes axes = arg_axes(call, "axis", x->shape.rank);
  int64_t count = shape_size_of(x->shape, axes), dims[MAX_RANK];
  if (count == 0) graph_fail(g, "%s has no elements to reduce", node_type_text(g, x));
  int last = x->shape.rank - __builtin_popcountll(axes);
  Node *rows = build_regroup(g, build_axes_last(g, x, axes), last, x->shape.rank, SHAPE(count));
  Node *sorted = build_sort(g, PRIM_SORT, rows, last);
  Node *middle =
      build_mean(g, build_slice_axis(g, sorted, last, (count - 1) / 2, 2 - count % 2, 1), axis_bit(last));
  if (dtype_is_inexact(x->dtype)) {
    Node *greatest = build_reduce(g, REDUCER_MAX, rows, axis_bit(last));
    middle = build_select(g, build_is_nan(g, greatest), greatest, middle);
  }
  if (!arg_bool(call, "keepdims")) return build_squeeze(g, middle, axis_bit(last));
  for (int axis = 0; axis < x->shape.rank; axis++) dims[axis] = axes_have(axes, axis) ? 1 : node_dim(x, axis);
  return build_reshape(g, middle, (Shape){x->shape.rank, dims});
}

// In the order of a sort, where NaN is last.
static Node *sorts_before(Graph *g, Node *a, Node *b) {
  Node *is_less = build_binary(g, PRIM_LESS, a, b);
  if (!dtype_is_inexact(a->dtype)) return is_less;
  Node *a_is_number = build_not(g, build_is_nan(g, a));
  return build_or(g, is_less, build_and(g, a_is_number, build_is_nan(g, b)));
}

// A binary search without branches: the answer lies from `low` to `low + span`, and every round halves the
// span.
Node *build_search_sorted(Graph *g, Node *sorted, Node *values, bool past_equals) {
  Node *low = build_full(g, index_type(node_size(sorted)), values->shape, 0);
  for (int64_t span = node_size(sorted); span > 0; span /= 2) {
    int64_t step = span - span / 2;
    Node *probe = build_take_unchecked(g, sorted, build_with_integer(g, PRIM_ADD, low, step - 1), 0);
    Node *is_passed =
        past_equals ? build_not(g, sorts_before(g, values, probe)) : sorts_before(g, probe, values);
    low = build_select(g, is_passed, build_with_integer(g, PRIM_ADD, low, step), low);
  }
  return low;
}

static Node *lower_searchsorted(const Call *call) {
  Graph *g = call->g;
  Pair in = arg_array_pair(call, "sorted_sequence", "values");
  if (in.a->shape.rank != 1 || node_size(in.a) > UINT32_MAX)
    graph_fail(g, "needs a vector whose positions fit in uint32, not %s", node_type_text(g, in.a));
  bool past_equals = arg_choice(call, "side", CHOICES("left", "right")) == 1;
  return build_astype(g, build_search_sorted(g, in.a, in.b, past_equals), DT_UINT32);
}

enum { UNIQUE_VALUES, UNIQUE_INDEX, UNIQUE_INVERSE, UNIQUE_COUNTS, UNIQUE_RESULT_COUNT };

// For each element of a sorted vector, the number of its run of equals.
static Node *number_runs(Graph *g, Node *sorted) {
  int64_t count = node_size(sorted);
  Node *later = build_slice_axis(g, sorted, 0, 1, count - 1, 1);
  Node *changes = build_binary(g, PRIM_NOT_EQUAL, later, build_slice_axis(g, sorted, 0, 0, count - 1, 1));
  changes = build_pad_axis(g, changes, 0, 1, 0, build_number(g, DT_BOOL, 0));
  return build_scan(g, REDUCER_SUM, build_astype(g, changes, index_type(count)), 0, false, true);
}

static void find_unique(Graph *g, Node *x, int64_t size, Node *fill, Node **results) {
  int64_t count = node_size(x);
  Node *flat = build_flatten(g, x), *order = build_sort(g, PRIM_ARGSORT, flat, 0);
  Node *sorted = build_take_unchecked(g, flat, order, 0), *runs = number_runs(g, sorted);
  Node *bounds = build_search_sorted(g, runs, build_iota(g, size + 1), false);
  Node *starts = build_slice_axis(g, bounds, 0, 0, size, 1);
  Node *exists = build_with_integer(g, PRIM_LESS, starts, count);
  Node *firsts = kept_where(g, exists, starts);
  Node *values = build_take_unchecked(g, sorted, firsts, 0);
  results[UNIQUE_VALUES] = fill ? build_select(g, exists, values, fill) : values;
  results[UNIQUE_INDEX] = build_take_unchecked(g, order, firsts, 0);
  results[UNIQUE_COUNTS] =
      build_astype(g, build_subtract(g, build_slice_axis(g, bounds, 0, 1, size, 1), starts), DT_INT32);
  Shape column = SHAPE(1, count, 1);
  Node *kept_runs =
      build_reshape(g, build_with_integer(g, PRIM_MINIMUM, runs, clamp64(size - 1, 0, count)), column);
  Node *blank = build_full(g, DT_UINT32, column, 0);
  Node *inverse =
      build_scatter(g, blank, build_reshape(g, order, column), kept_runs, (ScatterAttrs){SCATTER_SET, true});
  results[UNIQUE_INVERSE] = build_reshape(g, inverse, x->shape);
}

static void fill_unique(Graph *g, Node *empty, int64_t size, Node *fill, Node **results) {
  if (!fill && size > 0) graph_fail(g, "an empty array needs a 'fill_value'");
  results[UNIQUE_VALUES] = fill ? build_broadcast(g, fill, SHAPE(size)) : build_flatten(g, empty);
  results[UNIQUE_INDEX] = build_full(g, DT_UINT32, SHAPE(size), 0);
  results[UNIQUE_INVERSE] = build_full(g, DT_UINT32, empty->shape, 0);
  results[UNIQUE_COUNTS] = build_full(g, DT_INT32, SHAPE(size), 0);
}

static Value lower_unique(const Call *call) {
  static const char *const switches[UNIQUE_RESULT_COUNT] = {[UNIQUE_INDEX] = "return_index",
                                                            [UNIQUE_INVERSE] = "return_inverse",
                                                            [UNIQUE_COUNTS] = "return_counts"};
  Graph *g = call->g;
  Node *x = arg_array(call, "a"), *fill = NULL, *results[UNIQUE_RESULT_COUNT];
  int64_t size = arg_int(call, "size");
  if (size < 0) graph_fail(g, "'size' cannot be negative");
  if (arg_given(call, "fill_value"))
    fill = build_reshape(g, to_array_as(g, arg(call, "fill_value"), x->dtype, "fill_value"), SCALAR_SHAPE);
  (node_size(x) ? find_unique : fill_unique)(g, x, size, fill, results);
  size_t count = 1;
  for (int i = UNIQUE_INDEX; i < UNIQUE_RESULT_COUNT; i++)
    if (arg_bool(call, switches[i])) results[count++] = results[i];
  return count == 1 ? array_value(call->cx, results[0]) : arrays_value(call->cx, VALUE_TUPLE, results, count);
}

static const Op rows[] = {
    OP("sort", "a, /, axis=-1", lower_sort, .variant = PRIM_SORT),
    OP("argsort", "a, /, axis=-1", lower_sort, .variant = PRIM_ARGSORT),
    OP("partition", "a, /, kth, axis=-1", lower_partition, .variant = PRIM_SORT),
    OP("argpartition", "a, /, kth, axis=-1", lower_partition, .variant = PRIM_ARGSORT),
    OP("topk", "a, /, k, axis=-1", lower_topk),
    OP("median", "a, /, axis=None, keepdims=False", lower_median),
    OP("searchsorted", "sorted_sequence, values, /, side: str='left'", lower_searchsorted),
    VALUE_OP("unique",
             "a, /, size, return_index=False, return_inverse=False, return_counts=False, fill_value=None",
             lower_unique),
};

DEFINE_FAMILY(sorting, rows);
