// Arrays made from nothing: literals, fills, ranges, masks and windows. All but literals are index
// expressions.
#include <math.h>

#include "base/numbers.h"
#include "ops/literal.h"
#include "ops/lowering.h"

static Node *lower_array(const Call *call) {
  return build_literal(call->g, arg(call, "val"), arg_dtype(call, "dtype", DT_COUNT));
}

static Node *lower_asarray(const Call *call) {
  if (arg_given(call, "copy") && !arg_bool(call, "copy")) graph_fail(call->g, "a copy cannot be avoided");
  return build_literal(call->g, arg(call, "a"), arg_dtype(call, "dtype", DT_COUNT));
}

// Here an int will do for one dimension.
static Shape arg_extents(const Call *call) { return to_shape(call->g, arg_ints(call, "shape")); }

static Node *lower_filled(const Call *call) {
  return build_full(call->g, arg_dtype(call, "dtype", DT_FLOAT32), arg_extents(call), call->variant);
}

static Node *lower_filled_like(const Call *call) {
  Node *model = arg_array(call, "a");
  return build_full(call->g, arg_dtype(call, "dtype", model->dtype), model->shape, call->variant);
}

static Node *fill_with_vals(const Call *call, DType dtype, Shape shape) {
  return build_broadcast(call->g, to_array_as(call->g, arg(call, "vals"), dtype, "vals"), shape);
}

static Node *lower_full(const Call *call) {
  DType dtype =
      arg_given(call, "dtype") ? arg_dtype(call, "dtype", DT_COUNT) : arg_operand(call, "vals")->dtype;
  return fill_with_vals(call, dtype, arg_extents(call));
}

static Node *lower_full_like(const Call *call) {
  Node *model = arg_array(call, "a");
  return fill_with_vals(call, arg_dtype(call, "dtype", model->dtype), model->shape);
}

static Node *iota_as(Graph *g, int64_t count, DType dtype) {
  return build_astype(g, build_iota(g, count), dtype);
}

// start + i * step, in the widened type.
static Node *build_progression(Graph *g, DType dtype, int64_t count, Scalar start, Scalar step) {
  DType wide = dtype_widened(dtype);
  Node *x = iota_as(g, count, wide);
  if (count > 1 && scalar_to_double(wide, step) != 1) x = build_multiply(g, x, build_scalar(g, wide, step));
  if (scalar_to_double(wide, start) != 0) x = build_add(g, x, build_scalar(g, wide, start));
  return build_astype(g, x, dtype);
}

typedef struct {
  Value start, stop, step;
} Range;

static int64_t whole_range_length(Range range) {
  __int128 span = range.stop.integer - range.start.integer, step = range.step.integer;
  if (step < 0) span = -span, step = -step;
  __int128 length = span > 0 ? (span + step - 1) / step : 0;
  return length > MAX_ELEMENTS ? MAX_ELEMENTS + 1 : (int64_t)length;
}

static int64_t real_range_length(Graph *g, double start, double stop, double step) {
  if (!isfinite(start) || !isfinite(stop) || isnan(step))
    graph_fail(g, "the range from %g to %g in steps of %g has no length", start, stop, step);
  if (isinf(step)) return step > 0 ? start < stop : start > stop;
  return (int64_t)fmin(fmax(ceil((stop - start) / step), 0), 2.0 * MAX_ELEMENTS);
}

static Range read_range(const Call *call) {
  Range range = {arg(call, "start"), arg(call, "stop"), arg(call, "step")};
  if (range.stop.kind == VALUE_NONE) range.stop = range.start, range.start = none_value();
  // As bools, the defaults have no say in the type.
  if (range.start.kind == VALUE_NONE) range.start = bool_value(false);
  if (range.step.kind == VALUE_NONE) range.step = bool_value(true);
  return range;
}

static DType range_number_type(Graph *g, Value number) {
  if (number.kind == VALUE_INT && !integer_fits(number.integer, DT_INT64))
    graph_fail(g, "%s does not fit in int64", number_text(g->cx, number));
  return number_type(number);
}

static Node *lower_arange(const Call *call) {
  Graph *g = call->g;
  Range range = read_range(call);
  double start = to_float(g, range.start, "start"), stop = to_float(g, range.stop, "stop");
  double step = to_float(g, range.step, "step");
  if (step == 0) graph_fail(g, "the step cannot be zero");
  DType given = dtype_promote(range_number_type(g, range.start), range_number_type(g, range.stop));
  given = dtype_promote(given, range_number_type(g, range.step));
  DType dtype = arg_dtype(call, "dtype", given);
  if (dtype == DT_BOOL) graph_fail(g, "a range cannot be bool");
  bool is_whole = given != DT_FLOAT32;
  int64_t count = is_whole ? whole_range_length(range) : real_range_length(g, start, stop, step);
  // As in MLX, the step is the distance between the first two elements once they have the result's type.
  Value second = is_whole ? int_value(range.start.integer + range.step.integer) : float_value(start + step);
  Scalar ends[] = {number_scalar(second, dtype), number_scalar(range.start, dtype)};
  return build_progression(g, dtype, count, ends[1], scalar_apply(PRIM_SUBTRACT, dtype_widened(dtype), ends));
}

// Weighing the two ends reaches both exactly. For integers the division comes last, in float64, so that a
// whole point cannot fall just short and be truncated.
static Node *weigh_ends(Graph *g, double start, double stop, int64_t count, double intervals, DType dtype) {
  bool is_whole = !dtype_is_inexact(dtype);
  Node *along = iota_as(g, count, is_whole || dtype == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32);
  if (!is_whole) along = build_with_number(g, PRIM_DIVIDE, along, intervals);
  Node *remaining = build_subtract(g, build_number(g, along->dtype, is_whole ? intervals : 1), along);
  Node *from_start = times(g, remaining, start), *sum = build_add(g, from_start, times(g, along, stop));
  return is_whole ? build_with_number(g, PRIM_DIVIDE, sum, intervals) : sum;
}

static Node *lower_linspace(const Call *call) {
  Graph *g = call->g;
  double start = arg_float(call, "start"), stop = arg_float(call, "stop");
  int64_t count = arg_given(call, "num") ? arg_int(call, "num") : 50;
  // Before MLX 0.32 there was no `endpoint`, and the type came in its place.
  ValueKind fourth = arg(call, "endpoint").kind;
  bool is_old_form = fourth == VALUE_DTYPE || fourth == VALUE_STRING;
  DType dtype = arg_dtype(call, is_old_form ? "endpoint" : "dtype", DT_FLOAT32);
  if (count < 0) graph_fail(g, "'num' cannot be negative");
  int64_t intervals = count - (is_old_form || arg_bool(call, "endpoint"));
  if (count == 1) return build_full(g, dtype, SHAPE(1), start);
  return build_astype(g, weigh_ends(g, start, stop, count, (double)intervals, dtype), dtype);
}

// Compares column - row with k, as bool [rows, columns].
static Node *build_band(Graph *g, Prim comparison, int64_t rows, int64_t columns, int64_t k) {
  shape_check(g->cx, g->here, SHAPE(rows, columns));
  Node *column = build_iota_along(g, columns, 1, 2);
  Node *distance = build_subtract(g, column, build_iota_along(g, rows, 0, 2));
  return build_with_integer(g, comparison, distance, clamp64(k, -rows, columns));
}

// eye and tri.
static Node *lower_band(const Call *call) {
  int64_t rows = arg_int(call, "n"), columns = arg_given(call, "m") ? arg_int(call, "m") : rows;
  Node *band = build_band(call->g, call->variant, rows, columns, arg_int(call, "k"));
  return build_astype(call->g, band, arg_dtype(call, "dtype", DT_FLOAT32));
}

static Node *lower_identity(const Call *call) {
  int64_t n = arg_int(call, "n");
  return build_astype(call->g, build_band(call->g, PRIM_EQUAL, n, n, 0),
                      arg_dtype(call, "dtype", DT_FLOAT32));
}

static Node *keep_band(Graph *g, Node *x, Prim comparison, int64_t k) {
  Node *band = build_band(g, comparison, node_dim(x, -2), node_dim(x, -1), k);
  return kept_where(g, band, x);
}

static Node *lower_triangle(const Call *call) {
  Node *x = arg_array(call, "x");
  if (x->shape.rank < 2) graph_fail(call->g, "needs a matrix, not %s", node_type_text(call->g, x));
  return keep_band(call->g, x, call->variant, arg_int(call, "k"));
}

static Node *lower_diag(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  int64_t k = arg_int(call, "k");
  if (x->shape.rank == 2) return build_diagonal(g, x, 0, 1, k);
  if (x->shape.rank != 1) graph_fail(g, "needs a vector or a matrix, not %s", node_type_text(g, x));
  Node *by_column = build_pad_axis(g, x, 0, max64(k, 0), max64(-k, 0), build_number(g, x->dtype, 0));
  int64_t side = node_size(by_column);
  return keep_band(g, build_broadcast(g, by_column, SHAPE(side, side)), PRIM_EQUAL, k);
}

enum { BARTLETT, HANNING, HAMMING, BLACKMAN };

static Node *lower_window(const Call *call) {
  static const double cosine_weights[][3] = {
      [HANNING] = {0.5, -0.5}, [HAMMING] = {0.54, -0.46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
  Graph *g = call->g;
  int64_t count = max64(arg_int(call, "M"), 0);
  if (count <= 1) return build_full(g, DT_FLOAT32, SHAPE(count), 1);
  Node *along = build_with_number(g, PRIM_DIVIDE, iota_as(g, count, DT_FLOAT32), (double)(count - 1));
  if (call->variant == BARTLETT) {
    Node *from_middle = build_abs(g, build_with_number(g, PRIM_SUBTRACT, times(g, along, 2), 1));
    return one_minus(g, from_middle);
  }
  const double *weights = cosine_weights[call->variant];
  Node *window = build_number(g, DT_FLOAT32, weights[0]);
  for (int k = 1; k < 3 && weights[k] != 0; k++) {
    Node *wave = build_unary(g, PRIM_COS, times(g, along, 2 * M_PI * k));
    window = build_add(g, window, times(g, wave, weights[k]));
  }
  return window;
}

static Value lower_meshgrid(const Call *call) {
  Graph *g = call->g;
  Nodes grids = arg_arrays(call, "arrays");
  bool swaps = arg_choice(call, "indexing", CHOICES("xy", "ij")) == 0 && grids.count > 1;
  Shape whole = SCALAR_SHAPE;
  for (size_t i = 0; i < grids.count; i++) {
    int axis = (int)(swaps && i < 2 ? 1 - i : i);
    Node *line = build_at_rank(g, build_flatten(g, grids.items[i]), (int)grids.count);
    grids.items[i] = build_move_axis(g, line, line->shape.rank - 1, axis);
    whole = shape_of_both(g, whole, grids.items[i]->shape);
  }
  if (!arg_bool(call, "sparse"))
    for (size_t i = 0; i < grids.count; i++) grids.items[i] = build_broadcast(g, grids.items[i], whole);
  return arrays_value(call->cx, VALUE_TUPLE, grids.items, grids.count);
}

static const Op rows[] = {
    OP("array", "val, dtype: Dtype=None", lower_array),
    OP("asarray", "a, dtype: Dtype=None, *, copy=None", lower_asarray),
    OP("zeros", "shape, dtype: Dtype=float32", lower_filled, .variant = 0),
    OP("empty", "shape, dtype: Dtype=float32", lower_filled, .variant = 0),
    OP("ones", "shape, dtype: Dtype=float32", lower_filled, .variant = 1),
    OP("full", "shape, vals, dtype: Dtype=None", lower_full),
    OP("zeros_like", "a, /, dtype: Dtype=None", lower_filled_like, .variant = 0),
    OP("empty_like", "a, /, dtype: Dtype=None", lower_filled_like, .variant = 0),
    OP("ones_like", "a, /, dtype: Dtype=None", lower_filled_like, .variant = 1),
    OP("full_like", "a, vals, dtype: Dtype=None", lower_full_like),
    OP("arange", "start=None, stop=None, step=None, dtype: Dtype=None", lower_arange),
    OP("linspace", "start, stop, num=50, endpoint: bool=True, dtype: Dtype=float32", lower_linspace),
    OP("eye", "n, m=None, k=0, dtype: Dtype=float32", lower_band, .variant = PRIM_EQUAL),
    OP("identity", "n, dtype: Dtype=float32", lower_identity),
    OP("tri", "n, m=None, k=0, dtype: Dtype=float32", lower_band, .variant = PRIM_LESS_EQUAL),
    OP("tril", "x, k=0", lower_triangle, .variant = PRIM_LESS_EQUAL),
    OP("triu", "x, k=0", lower_triangle, .variant = PRIM_GREATER_EQUAL),
    OP("diag", "a, /, k=0", lower_diag, .use = ALSO_METHOD),
    OP("bartlett", "M", lower_window, .variant = BARTLETT),
    OP("hanning", "M", lower_window, .variant = HANNING),
    OP("hamming", "M", lower_window, .variant = HAMMING),
    OP("blackman", "M", lower_window, .variant = BLACKMAN),
    VALUE_OP("meshgrid", "*arrays, sparse=False, indexing: str='xy'", lower_meshgrid),
};

DEFINE_FAMILY(creation, rows);
