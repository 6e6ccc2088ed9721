// Rewrites that keep every value, or change it only as a reordered sum does.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "compile/passes/passes.h"

#define MOST_WHOLE_POWER 32

// A call that reads a small part of a padding would otherwise have all of it stored.
static Node *slice_before_pad(Graph *g, const Node *slice, const Node *pad) {
  int depth = 0; // to which this would recurse
  for (const Node *x = pad; depth < MOST_VIEWS && (x->prim == PRIM_PAD || x->prim == PRIM_SLICE); depth++)
    x = x->operands[0];
  if (depth == MOST_VIEWS || node_size(slice) > node_size(pad) / 2) return NULL;
  SliceAxis window[MAX_RANK];
  int64_t low[MAX_RANK], high[MAX_RANK], dims[MAX_RANK];
  for (int axis = 0; axis < slice->shape.rank; axis++) {
    SliceAxis at = ATTRS(SliceAxis, slice)[axis];
    if (at.step < 1) return NULL;
    int64_t lead = ATTRS(int64_t, pad)[axis] - at.start, count = node_dim(slice, axis);
    low[axis] = ceil_div(max64(lead, 0), at.step);
    dims[axis] =
        min64(ceil_div(max64(lead + node_dim(pad->operands[0], axis), 0), at.step), count) - low[axis];
    if (dims[axis] <= 0) return build_broadcast(g, pad->operands[1], slice->shape);
    high[axis] = count - low[axis] - dims[axis];
    window[axis] = (SliceAxis){low[axis] * at.step - lead, at.step};
  }
  Node *inside = build_slice(g, pad->operands[0], window, (Shape){slice->shape.rank, dims});
  return build_pad(g, inside, low, high, pad->operands[1]);
}

static Node *join_views(Graph *g, const Node *node) {
  Node *x = node->operands[0];
  Scalar value;
  bool is_plain_fill = node->prim == PRIM_BROADCAST && x->prim == PRIM_CONSTANT;
  if (!is_plain_fill && node_is_uniform(x, &value))
    return build_broadcast(g, build_scalar(g, node->dtype, value), node->shape);
  if (node->prim == PRIM_SLICE && x->prim == PRIM_PAD) return slice_before_pad(g, node, x);
  if (x->prim != node->prim) return NULL;
  switch (node->prim) {
  case PRIM_RESHAPE: return build_reshape(g, x->operands[0], node->shape);
  case PRIM_BROADCAST: return build_broadcast(g, x->operands[0], node->shape);
  case PRIM_TRANSPOSE: {
    int order[MAX_RANK];
    for (int axis = 0; axis < node->shape.rank; axis++)
      order[axis] = (uint8_t)ATTRS(TransposeAttrs, x)->order[ATTRS(TransposeAttrs, node)->order[axis]];
    return build_transpose(g, x->operands[0], order);
  }
  case PRIM_SLICE: {
    const SliceAxis *first = x->attrs, *second = node->attrs;
    SliceAxis window[MAX_RANK];
    for (int axis = 0; axis < node->shape.rank; axis++)
      window[axis] = (SliceAxis){first[axis].start + second[axis].start * first[axis].step,
                                 first[axis].step * second[axis].step};
    return build_slice(g, x->operands[0], window, node->shape);
  }
  default: return NULL;
  }
}

// An elementwise op on nothing but broadcasts works on the elements that differ, and is broadcast itself.
static Node *compute_before_broadcast(Graph *g, const Node *node) {
  Shape shape = SCALAR_SHAPE;
  for (int i = 0; i < node->operand_count; i++) {
    if (node->operands[i]->prim != PRIM_BROADCAST) return NULL;
    shape_broadcast(g->cx, shape, node->operands[i]->operands[0]->shape, &shape);
  }
  if (shape_size(shape) == node_size(node)) return NULL;
  Node smaller = *node, *operands[3];
  for (int i = 0; i < node->operand_count; i++)
    operands[i] = build_broadcast(g, node->operands[i]->operands[0], shape);
  smaller.shape = shape;
  smaller.operands = operands;
  return build_broadcast(g, graph_add(g, smaller), node->shape);
}

static bool is_reduction(const Node *node, Reducer reducer) {
  return node->prim == PRIM_REDUCE && ATTRS(ReduceAttrs, node)->reducer == reducer;
}

// sum(exp(x - max(x))) over the same axes is between 1 and the row's length, or NaN.
static bool is_softmax_sum(const Node *sum) {
  if (!is_reduction(sum, REDUCER_SUM) || sum->operands[0]->prim != PRIM_EXP) return false;
  const Node *shifted = sum->operands[0]->operands[0];
  if (shifted->prim != PRIM_SUBTRACT || shifted->operands[1]->prim != PRIM_BROADCAST) return false;
  const Node *max = shifted->operands[1]->operands[0];
  return is_reduction(max, REDUCER_MAX) && max->operands[0] == shifted->operands[0] &&
         shape_equal(max->shape, sum->shape);
}

static Node *cheaper_division(Graph *g, Node *x, Node *divisor) {
  Scalar value;
  if (node_is_uniform(divisor, &value)) {
    int exponent;
    double number = scalar_to_double(x->dtype, value);
    bool has_exact_reciprocal = fabs(frexp(number, &exponent)) == 0.5 && exponent > -14 && exponent < 15;
    return has_exact_reciprocal ? build_with_number(g, PRIM_MULTIPLY, x, 1 / number) : NULL;
  }
  if (dtype_is_half(x->dtype) || divisor->prim != PRIM_BROADCAST || !is_softmax_sum(divisor->operands[0]))
    return NULL;
  return build_multiply(g, x, build_divide(g, build_number(g, x->dtype, 1), divisor->operands[0]));
}

static Node *by_squaring(Graph *g, Node *x, int power) {
  if (power == 1) return x;
  Node *even = build_unary(g, PRIM_SQUARE, by_squaring(g, x, power / 2));
  return power % 2 ? build_multiply(g, even, x) : even;
}

// Up to 4 roundings stay within the 4 ULP of a power. More need a wider type. A reciprocal comes first, as a
// power may overflow where its reciprocal is not zero.
static Node *whole_power(Graph *g, const Target *target, Node *x, int power) {
  if (power == 0) return build_full(g, x->dtype, x->shape, 1);
  Node *wide = build_widened(g, x);
  int roundings = power > 0 ? power - 1 : -2 * power - 1;
  if (roundings > 4 && dtype_is_float(x->dtype) && !dtype_is_half(x->dtype)) {
    if (x->dtype == DT_FLOAT64 || !target->has_fast_float64) return NULL;
    wide = build_astype(g, x, DT_FLOAT64);
  }
  if (power < 0) wide = build_divide(g, build_number(g, wide->dtype, 1), wide);
  return build_astype(g, by_squaring(g, wide, abs(power)), x->dtype);
}

static Node *cheaper_power(Rewriter *rw, Node *x, const Node *exponent) {
  Graph *g = rw->g;
  Scalar value;
  if (!node_is_uniform(exponent, &value)) return NULL;
  double power = scalar_to_double(x->dtype, value);
  if (power < 0 && !dtype_is_float(x->dtype)) return NULL;
  if (power == 1 || power == 2) return power == 1 ? x : build_unary(g, PRIM_SQUARE, x);
  if (power == -1) return build_divide(g, build_number(g, x->dtype, 1), x);
  if (power == floor(power) && fabs(power) <= MOST_WHOLE_POWER)
    return whole_power(g, &rw->device->target, x, (int)power);
  if (fabs(power) != 0.5) return NULL;
  // Unlike a root, a power takes -0 for +0 and -inf for +inf.
  Node *wide = build_widened(g, x), *is_lowest = build_with_number(g, PRIM_EQUAL, wide, -INFINITY);
  wide = build_select(g, is_lowest, build_number(g, wide->dtype, INFINITY),
                      build_with_number(g, PRIM_ADD, wide, 0));
  return build_astype(g, build_unary(g, power > 0 ? PRIM_SQRT : PRIM_RSQRT, wide), x->dtype);
}

// The places that a sort gives lie within its rows.
static bool is_surely_in_range(const Node *check) {
  const Node *source = beneath_views(check->operands[0]);
  return source->prim == PRIM_ARGSORT && source->shape.rank &&
         node_dim(source->operands[0], -1) <= ATTRS(CheckIndexAttrs, check)->extent;
}

static Node *simplify_map(Rewriter *rw, const Node *node) {
  Node *smaller = compute_before_broadcast(rw->g, node);
  if (smaller) return smaller;
  if (node->prim == PRIM_CHECK_INDEX && is_surely_in_range(node))
    return build_astype(rw->g, node->operands[0], node->dtype);
  if (node->prim == PRIM_DIVIDE && dtype_is_float(node->dtype))
    return cheaper_division(rw->g, node->operands[0], node->operands[1]);
  bool is_real = dtype_is_float(node->dtype) || dtype_is_integer(node->dtype);
  return node->prim == PRIM_POWER && is_real ? cheaper_power(rw, node->operands[0], node->operands[1]) : NULL;
}

// Along an axis that a broadcast repeats, one element stands for all: a sum is a multiple of it.
static Node *skip_repeats(Graph *g, const Node *node) {
  const ReduceAttrs *attrs = node->attrs;
  Node *x = node->operands[0];
  bool is_sum = attrs->reducer == REDUCER_SUM;
  if (!is_sum && attrs->reducer != REDUCER_MIN && attrs->reducer != REDUCER_MAX) return NULL;
  if (is_sum && x->dtype == DT_COMPLEX64) return NULL; // a complex product would turn an infinity into NaN
  const Node *source = x->operands[0];
  int64_t dims[MAX_RANK];
  SliceAxis window[MAX_RANK];
  for (int axis = 0, at = source->shape.rank - x->shape.rank; axis < x->shape.rank; axis++, at++) {
    bool repeats = axes_have(attrs->axes, axis) && (at < 0 || source->shape.dims[at] == 1);
    dims[axis] = repeats ? 1 : x->shape.dims[axis];
    window[axis] = (SliceAxis){0, 1};
  }
  Shape once = {x->shape.rank, dims};
  int64_t repeats = node_size(x) / shape_size(once);
  if (repeats == 1) return NULL;
  Node *result =
      build_reduce(g, attrs->reducer, build_widened(g, build_slice(g, x, window, once)), attrs->axes);
  if (is_sum)
    result = build_multiply(g, build_with_number(g, PRIM_ADD, result, 0),
                            build_integer(g, result->dtype, repeats));
  return build_astype(g, result, node->dtype);
}

// With reductions on the array itself, two that share it can be seen to.
static Node *reduce_before_transpose(Graph *g, const Node *node) {
  const ReduceAttrs *attrs = node->attrs;
  const Node *x = node->operands[0];
  if (x->prim != PRIM_TRANSPOSE || reducer_takes_position(attrs->reducer)) return NULL;
  int order[MAX_RANK];
  Axes axes = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    order[axis] = (uint8_t)ATTRS(TransposeAttrs, x)->order[axis];
    if (axes_have(attrs->axes, axis)) axes |= axis_bit(order[axis]);
  }
  return build_transpose(g, build_reduce_field(g, attrs->reducer, attrs->field, x->operands[0], axes), order);
}

// Exporters write a slice as a gather by a constant range.
static Node *slice_for_range(Graph *g, const Node *gather) {
  const Node *index = gather->operands[1];
  int64_t count = node_dim(index, 1), extent = node_dim(gather->operands[0], 1);
  for (; index->prim == PRIM_RESHAPE || index->prim == PRIM_CHECK_INDEX; index = index->operands[0])
    if (index->prim == PRIM_CHECK_INDEX) extent = min64(extent, ATTRS(CheckIndexAttrs, index)->extent);
  if (index->prim != PRIM_CONSTANT || index->dtype != DT_INT32 || node_size(index) != count) return NULL;
  int32_t first = scalar_load(DT_INT32, constant_data(index)).i32;
  if (first < 0 || first + count > extent) return NULL;
  for (int64_t i = 1; i < count; i++)
    if (scalar_load(DT_INT32, (const int32_t *)constant_data(index) + i).i32 != first + i) return NULL;
  return build_slice_axis(g, gather->operands[0], 1, first, count, 1);
}

Node *simplify(Rewriter *rw, const Node *node) {
  if (!pass_enabled(rw->options, PASS_SIMPLIFY)) return NULL;
  if (node_kind(node) == KIND_VIEW) return join_views(rw->g, node);
  if (node_kind(node) == KIND_MAP) return simplify_map(rw, node);
  if (node->prim == PRIM_GATHER) return slice_for_range(rw->g, node);
  if (node->prim != PRIM_REDUCE) return NULL;
  return node->operands[0]->prim == PRIM_BROADCAST ? skip_repeats(rw->g, node)
                                                   : reduce_before_transpose(rw->g, node);
}
