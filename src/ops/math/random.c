// mx.random. Every word of MLX's bits is a hash of its own position, so a draw fuses into whatever reads it.
#include <math.h>

#include "base/numbers.h"
#include "ops/linalg/matrix.h"
#include "ops/literal.h"
#include "ops/lowering.h"

static Node *join_words(Graph *g, Node *low, Node *high) {
  Node *wide_low = build_astype(g, low, DT_UINT64);
  return with_bits(g, wide_low, build_astype(g, high, DT_UINT64), 32);
}

static Node *join_key(Graph *g, Node *key) {
  if (key->dtype != DT_UINT32 || !shape_equal(key->shape, SHAPE(2)))
    graph_fail(g, "a key is uint32[2], not %s", node_type_text(g, key));
  Node *first = build_slice_axis(g, key, 0, 0, 1, 1);
  return join_words(g, first, build_slice_axis(g, key, 0, 1, 1, 1));
}

// The argument "key" as a uint64. Each draw without one hashes a key of its own from the run's seed.
static Node *arg_key(const Call *call) {
  Graph *g = call->g;
  Node *key = arg_optional_array(call, "key");
  if (key) return join_key(g, key);
  return build_with_integer(g, PRIM_THREEFRY, join_key(g, graph_seed(g)), g->seed_uses++);
}

// The hash of the counter (i, i + half) gives words i and i + half. Past an odd count, the counter has 0.
static Node *draw_words(const Call *call, Shape shape) {
  Graph *g = call->g;
  shape_check(g->cx, g->here, shape);
  int64_t count = shape_size(shape), half = (count + 1) / 2;
  if (count > UINT32_MAX)
    graph_fail(g, "one key gives fewer than 2^32 numbers, not %s", shape_text(g->cx, shape));
  // As a broadcast, a hash is computed once for both of its words.
  Node *place = build_astype(g, count % 2 ? build_iota(g, count) : build_iota_along(g, 2, 0, 2), DT_UINT32);
  Node *is_second = build_with_integer(g, PRIM_GREATER_EQUAL, place, count % 2 ? half : 1);
  Node *first = count % 2
                    ? build_select(g, is_second, build_with_integer(g, PRIM_SUBTRACT, place, half), place)
                    : build_astype(g, build_iota(g, half), DT_UINT32);
  Node *second = build_with_integer(g, PRIM_ADD, first, half);
  if (count % 2) second = kept_where(g, build_with_integer(g, PRIM_LESS, second, count), second);
  Node *key = arg_key(call), *hash = build_binary(g, PRIM_THREEFRY, key, join_words(g, first, second));
  Node *high = build_astype(g, shifted_down(g, hash, 32), DT_UINT32);
  return build_reshape(g, build_select(g, is_second, high, build_astype(g, hash, DT_UINT32)), shape);
}

static double just_below_one(DType dtype) {
  return 1 - (dtype == DT_FLOAT16 ? 0x1p-11 : dtype == DT_BFLOAT16 ? 0x1p-8 : 0x1p-24);
}

// In [0, 1).
static Node *draw_unit(const Call *call, DType dtype, Shape shape) {
  Graph *g = call->g;
  Node *unit = times(g, build_astype(g, draw_words(call, shape), DT_FLOAT32), 0x1p-32);
  return build_astype(g, build_with_number(g, PRIM_MINIMUM, unit, just_below_one(dtype)), dtype);
}

// float32 in (-1, 1).
static Node *draw_signed_unit(const Call *call, Shape shape) {
  return plus(call->g, times(call->g, draw_unit(call, DT_FLOAT32, shape), 2), -just_below_one(DT_FLOAT32));
}

static DType arg_real_type(const Call *call) {
  DType dtype = arg_dtype(call, "dtype", DT_FLOAT32);
  if (!dtype_is_float(dtype))
    graph_fail(call->g, "draws real floating-point numbers, not %s", dtype_name(dtype));
  return dtype;
}

static Node *arg_parameter(const Call *call, const char *name, DType dtype, Shape shape) {
  Node *parameter = build_astype(call->g, to_array_beside(call->g, arg(call, name), dtype, name), dtype);
  if (!shape_equal(shape_of_both(call->g, parameter->shape, shape), shape))
    graph_fail(call->g, "'%s' is %s, which does not broadcast to the shape %s", name,
               node_type_text(call->g, parameter), shape_text(call->cx, shape));
  return parameter;
}

static Node *lower_key(const Call *call) {
  Value seed = arg(call, "seed");
  if (seed.kind != VALUE_INT || !integer_fits(seed.integer, DT_UINT64))
    graph_fail(call->g, "'seed' must be an int from 0 to 2^64 - 1");
  uint32_t words[] = {(uint32_t)(seed.integer >> 32), (uint32_t)seed.integer};
  return build_constant(call->g, (Tensor){DT_UINT32, SHAPE(2), COPY_ARRAY(call->cx, words, 2)});
}

// Draws without a key follow the run's seed, so this only chooses where their sequence goes on from.
static Value lower_seed(const Call *call) {
  const uint32_t scatter = 0x9E3779B9; // keeps the sequences of near seeds apart
  call->g->seed_uses = (uint32_t)arg_int(call, "seed") * scatter;
  return none_value();
}

static Node *lower_split(const Call *call) {
  if (!arg_given(call, "key")) fail_kind(call->g, none_value(), "key", "an array");
  return draw_words(call, SHAPE(arg_int(call, "num"), 2));
}

// From MLX's C++ API; its exports hold it.
static Node *lower_bits(const Call *call) {
  Graph *g = call->g;
  Shape shape = arg_shape(call, "shape");
  int64_t width = arg_int(call, "width"), count = shape_size(shape);
  if (width == 4) return draw_words(call, shape);
  if (width != 1 && width != 2) graph_fail(g, "'width' must be 1, 2 or 4 bytes");
  Node *pieces =
      build_view(g, draw_words(call, SHAPE(ceil_div(count * width, 4))), width == 1 ? DT_UINT8 : DT_UINT16);
  return build_reshape(g, build_slice_axis(g, pieces, 0, 0, count, 1), shape);
}

static Node *spread_between(Graph *g, Node *unit, Node *low, Node *high) {
  return build_add(g, build_multiply(g, build_subtract(g, high, low), unit), low);
}

static Node *lower_uniform(const Call *call) {
  DType dtype = arg_real_type(call);
  Shape shape = arg_shape(call, "shape");
  Node *low = arg_parameter(call, "low", dtype, shape), *high = arg_parameter(call, "high", dtype, shape);
  return spread_between(call->g, draw_unit(call, dtype, shape), low, high);
}

// A normal of variance 1/2.
static Node *draw_half_normal(const Call *call, Shape shape) {
  return build_unary(call->g, PRIM_ERFINV, draw_signed_unit(call, shape));
}

static Node *draw_complex_normal(const Call *call, Shape shape) {
  Graph *g = call->g;
  Node *parts = draw_half_normal(call, SHAPE(shape_size(shape), 2));
  Node *real = build_slice_axis(g, parts, 1, 0, 1, 1);
  return build_reshape(g, build_binary(g, PRIM_COMPLEX, real, build_slice_axis(g, parts, 1, 1, 1, 1)), shape);
}

static Node *draw_normal(const Call *call, DType dtype, Shape shape) {
  if (dtype == DT_COMPLEX64) return draw_complex_normal(call, shape);
  return times(call->g, build_astype(call->g, draw_half_normal(call, shape), dtype), M_SQRT2);
}

static Node *scale_and_move(const Call *call, Node *x) {
  if (arg_given(call, "scale"))
    x = build_multiply(call->g, x, arg_parameter(call, "scale", x->dtype, x->shape));
  return arg_given(call, "loc") ? build_add(call->g, x, arg_parameter(call, "loc", x->dtype, x->shape)) : x;
}

static Node *lower_normal(const Call *call) {
  DType dtype = arg_dtype(call, "dtype", DT_FLOAT32);
  if (dtype != DT_COMPLEX64) dtype = arg_real_type(call);
  return scale_and_move(call, draw_normal(call, dtype, arg_shape(call, "shape")));
}

static Node *lower_laplace(const Call *call) {
  Graph *g = call->g;
  DType dtype = arg_real_type(call);
  Node *unit = draw_signed_unit(call, arg_shape(call, "shape"));
  Node *tail = build_unary(g, PRIM_LOG1P, negated(g, build_abs(g, unit)));
  return scale_and_move(call,
                        build_astype(g, build_multiply(g, build_unary(g, PRIM_SIGN, unit), tail), dtype));
}

static Node *draw_gumbel(const Call *call, DType dtype, Shape shape) {
  Graph *g = call->g;
  Node *exponential = negated(g, build_unary(g, PRIM_LOG, build_widened(g, draw_unit(call, dtype, shape))));
  return build_astype(g, negated(g, build_unary(g, PRIM_LOG, exponential)), dtype);
}

static Node *lower_gumbel(const Call *call) {
  return draw_gumbel(call, arg_real_type(call), arg_shape(call, "shape"));
}

static Node *normal_erf(Graph *g, Node *x) {
  return build_unary(g, PRIM_ERF, build_with_number(g, PRIM_DIVIDE, x, M_SQRT2));
}

static Node *lower_truncated_normal(const Call *call) {
  Graph *g = call->g;
  DType dtype = arg_real_type(call);
  Shape shape = arg_given(call, "shape")
                    ? arg_shape(call, "shape")
                    : shape_of_both(g, arg_operand(call, "lower")->shape, arg_operand(call, "upper")->shape);
  Node *lower = arg_parameter(call, "lower", dtype, shape),
       *upper = arg_parameter(call, "upper", dtype, shape);
  Node *from = normal_erf(g, lower), *to = normal_erf(g, upper);
  Node *x = times(g, build_unary(g, PRIM_ERFINV, spread_between(g, draw_unit(call, dtype, shape), from, to)),
                  M_SQRT2);
  return build_binary(g, PRIM_MAXIMUM, build_binary(g, PRIM_MINIMUM, upper, x), lower);
}

static Node *lower_randint(const Call *call) {
  Graph *g = call->g;
  DType dtype = arg_dtype(call, "dtype", DT_INT32);
  if (dtype_is_inexact(dtype)) graph_fail(g, "draws integers or bools, not %s", dtype_name(dtype));
  Shape shape = arg_shape(call, "shape");
  Node *low = arg_parameter(call, "low", DT_FLOAT32, shape);
  Node *span = build_subtract(g, arg_parameter(call, "high", DT_FLOAT32, shape), low);
  // The minimum keeps the product from joining the sum in one FMA, which would move a few draws off MLX's.
  Node *above =
      build_binary(g, PRIM_MINIMUM, build_multiply(g, span, draw_unit(call, DT_FLOAT32, shape)), span);
  Node *x = build_astype(g, build_unary(g, PRIM_FLOOR, build_add(g, above, low)), dtype);
  Node *last = build_subtract(g, arg_operand(call, "high"), build_number(g, DT_BOOL, 1));
  x = build_binary(g, PRIM_MINIMUM, x, build_astype(g, last, dtype));
  return build_binary(g, PRIM_MAXIMUM, x, build_astype(g, arg_operand(call, "low"), dtype));
}

static Node *lower_bernoulli(const Call *call) {
  Graph *g = call->g;
  Node *given = arg_operand(call, "p");
  if (!dtype_is_float(given->dtype)) graph_fail(g, "'p' must be a float, not %s", node_type_text(g, given));
  Shape shape = arg_given(call, "shape") ? arg_shape(call, "shape") : given->shape;
  // One float32 above 2^32, so that p = 1 beats every word.
  Node *limit = times(g, arg_parameter(call, "p", dtype_widened(given->dtype), shape), 0x1.000002p32);
  return build_binary(g, PRIM_LESS, build_astype(g, draw_words(call, shape), DT_FLOAT32), limit);
}

// MLX's way with a single distribution: a search of its running sum. Infinite logits share the weight.
static Node *sample_by_search(const Call *call, Node *logits, Shape shape) {
  Graph *g = call->g;
  logits = build_astype(g, build_flatten(g, logits), DT_FLOAT32);
  Node *most = build_reduce(g, REDUCER_MAX, logits, axis_bit(0));
  Node *is_infinite = build_with_number(g, PRIM_EQUAL, build_abs(g, most), INFINITY);
  Node *is_most = build_binary(g, PRIM_EQUAL, logits, most);
  Node *weights =
      build_select(g, is_infinite, is_most, build_unary(g, PRIM_EXP, build_subtract(g, logits, most)));
  Node *total = summed(g, weights, axis_bit(0));
  Node *targets = build_multiply(g, draw_unit(call, DT_FLOAT32, shape), total);
  Node *before = build_scan(g, REDUCER_SUM, weights, 0, false, false);
  return build_astype(g, plus(g, build_search_sorted(g, before, targets, true), -1), DT_UINT32);
}

static Node *lower_categorical(const Call *call) {
  Graph *g = call->g;
  Node *logits = arg_array(call, "logits");
  int axis = arg_axis(call, "axis", logits->shape.rank);
  int64_t classes = node_dim(logits, axis);
  if (classes == 0) graph_fail(g, "%s has no classes to draw from", node_type_text(g, logits));
  if (arg_given(call, "num_samples")) {
    if (arg_given(call, "shape")) graph_fail(g, "takes 'shape' or 'num_samples', not both");
    logits = build_expand_dims(g, logits, logits->shape.rank);
  }
  Shape others = shape_spliced(g, logits->shape, axis, axis + 1, SCALAR_SHAPE), shape = others;
  if (arg_given(call, "shape")) shape = arg_shape(call, "shape");
  if (arg_given(call, "num_samples"))
    shape = shape_with(g->cx, others, others.rank - 1, arg_int(call, "num_samples"));
  if (!shape_equal(shape_of_both(g, others, shape), shape))
    graph_fail(g, "the distributions of %s do not broadcast to %s", node_type_text(g, logits),
               shape_text(g->cx, shape));
  if (shape.rank > 0 && node_size(logits) == classes) return sample_by_search(call, logits, shape);
  axis += shape.rank - others.rank;
  Node *noise = draw_gumbel(call, DT_FLOAT32, shape_spliced(g, shape, axis, axis, SHAPE(classes)));
  return build_reshape(g, build_reduce(g, REDUCER_ARGMAX, build_add(g, noise, logits), axis_bit(axis)),
                       shape);
}

static Node *draw_order(const Call *call, int64_t count) {
  return build_sort(call->g, PRIM_ARGSORT, draw_words(call, SHAPE(count)), 0);
}

static Node *lower_permutation(const Call *call) {
  if (arg(call, "x").kind != VALUE_ARRAY) return draw_order(call, arg_int(call, "x"));
  Node *x = arg_array(call, "x");
  int axis = arg_axis(call, "axis", x->shape.rank);
  return build_take_unchecked(call->g, x, draw_order(call, node_dim(x, axis)), axis);
}

// The symmetric square root, by singular values so that a singular covariance has one too.
static Node *covariance_root(Graph *g, Node *covariance) {
  Factors svd = build_factors(g, PRIM_SVD, covariance, (LinalgAttrs){.vectors = true});
  Node *scaled = build_multiply(g, svd.parts[1], matrix_row(g, build_unary(g, PRIM_SQRT, svd.parts[0])));
  return build_matmul(g, scaled, svd.parts[2]);
}

static Node *lower_multivariate_normal(const Call *call) {
  Graph *g = call->g;
  Node *mean = arg_array(call, "mean"), *covariance = arg_array(call, "cov");
  if (arg_dtype(call, "dtype", DT_FLOAT32) != DT_FLOAT32) graph_fail(g, "draws only float32");
  if (mean->shape.rank < 1 || covariance->shape.rank < 2 || node_dim(covariance, -1) != node_dim(mean, -1) ||
      node_dim(covariance, -2) != node_dim(mean, -1))
    graph_fail(g, "%s is not a covariance for the mean %s", node_type_text(g, covariance),
               node_type_text(g, mean));
  Shape shape = arg_shape(call, "shape");
  shape = shape_spliced(g, shape, shape.rank, shape.rank, SHAPE(node_dim(mean, -1)));
  shape = shape_of_both(g, shape_of_both(g, shape, mean->shape),
                        (Shape){covariance->shape.rank - 1, covariance->shape.dims});
  Node *root = covariance_root(g, build_astype(g, covariance, DT_FLOAT32));
  Node *spread = build_matmul(g, matrix_row(g, draw_normal(call, DT_FLOAT32, shape)), root);
  return build_add(g, mean, build_reshape(g, spread, shape));
}

static const Op rows[] = {
    OP("random.key", "seed", lower_key),
    OP("random.split", "key, num=2", lower_split),
    VALUE_OP("random.seed", "seed", lower_seed),
    OP("random.bits", "shape=(), width=4, key=None", lower_bits),
    OP("random.uniform", "low=0, high=1, shape=(), dtype: Dtype=float32, key=None", lower_uniform),
    OP("random.normal", "shape=(), dtype: Dtype=float32, loc=None, scale=None, key=None", lower_normal),
    OP("random.truncated_normal", "lower, upper, shape=None, dtype: Dtype=float32, key=None",
       lower_truncated_normal),
    OP("random.multivariate_normal", "mean, cov, shape=(), dtype: Dtype=float32, key=None",
       lower_multivariate_normal),
    OP("random.laplace", "shape=(), dtype: Dtype=float32, loc=0.0, scale=1.0, key=None", lower_laplace),
    OP("random.gumbel", "shape=(), dtype: Dtype=float32, key=None", lower_gumbel),
    OP("random.randint", "low, high, shape=(), dtype: Dtype=int32, key=None", lower_randint),
    OP("random.bernoulli", "p=0.5, shape=None, key=None", lower_bernoulli),
    OP("random.categorical", "logits, axis=-1, shape=None, num_samples=None, key=None", lower_categorical),
    OP("random.permutation", "x, axis=0, key=None", lower_permutation),
};

DEFINE_FAMILY(random, rows);
