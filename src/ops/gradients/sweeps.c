// Gradients of reductions, sorting and the composites that work on rows.
#include "graph/arithmetic.h"
#include "ops/gradients/rules.h"

static Node *mean_of(Graph *g, Node *x, Axes axes) {
  return build_with_number(g, PRIM_DIVIDE, summed(g, x, axes), shape_size_of(x->shape, axes));
}

// For each element, the product of the others. It takes no quotient, so zeros need no care.
static Node *product_of_others(Graph *g, Node *x, Axes axes) {
  Node *others = build_full(g, x->dtype, x->shape, 1);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (!axes_have(axes, axis)) continue;
    others = build_multiply(g, others, build_scan(g, REDUCER_PRODUCT, x, axis, false, false));
    others = build_multiply(g, others, build_scan(g, REDUCER_PRODUCT, x, axis, true, false));
    x = build_reduce(g, REDUCER_PRODUCT, x, axis_bit(axis));
  }
  return others;
}

// Equal extremes share the cotangent.
static Node *extreme_gradient(const Pullback *p, Axes axes) {
  Graph *g = p->g;
  Node *cotangent = build_widened(g, p->cotangent);
  Node *is_extreme = build_astype(g, build_binary(g, PRIM_EQUAL, p->operands[0], p->node), cotangent->dtype);
  return build_multiply(g, build_divide(g, cotangent, summed(g, is_extreme, axes)), is_extreme);
}

void gradient_reduce(const Pullback *p) {
  Graph *g = p->g;
  const ReduceAttrs *attrs = p->node->attrs;
  Node *x = p->operands[0];
  switch (attrs->reducer) {
  case REDUCER_SUM: p->gradients[0] = build_broadcast(g, p->cotangent, x->shape); break;
  case REDUCER_PRODUCT:
    p->gradients[0] = build_multiply(g, p->cotangent,
                                     conjugated(g, product_of_others(g, build_widened(g, x), attrs->axes)));
    break;
  case REDUCER_MIN:
  case REDUCER_MAX:
  case REDUCER_ARGMIN:
  case REDUCER_ARGMAX:
    if (attrs->field == 0) p->gradients[0] = extreme_gradient(p, attrs->axes);
    break;
  default: gradient_refused(p); // the others appear only in the decompositions of composites with own rules
  }
}

Node *build_scatter_along(Graph *g, Node *updates, Node *index, int axis) {
  Shape shape = updates->shape;
  int64_t outer = shape_size_of(shape, axes_below(axis)), extent = shape.dims[axis];
  Shape rows = SHAPE(outer, extent, shape_size(shape) / outer / extent);
  index = build_reshape(g, build_astype(g, index, index_type(extent)), rows);
  return build_reshape(g, build_scatter_sum(g, extent, index, build_reshape(g, updates, rows), false), shape);
}

// The places of the last axis outside which a cotangent is a padding of zeros, as that of a slice is.
static int64_t nonzero_places(const Node *cotangent, int64_t *first) {
  int axis = cotangent->shape.rank - 1;
  for (; cotangent->prim == PRIM_TRANSPOSE; cotangent = cotangent->operands[0])
    axis = (uint8_t)ATTRS(TransposeAttrs, cotangent)->order[axis];
  Scalar fill;
  bool is_padded = cotangent->prim == PRIM_PAD && node_is_uniform(cotangent->operands[1], &fill) && !fill.u64;
  *first = is_padded ? ATTRS(int64_t, cotangent)[axis] : 0;
  return node_dim(is_padded ? cotangent->operands[0] : cotangent, axis);
}

// A top-k needs only its own places of the order.
void gradient_sort(const Pullback *p) {
  Graph *g = p->g;
  int last = p->node->shape.rank - 1;
  int64_t first, count = nonzero_places(p->cotangent, &first), extent = node_dim(p->node, last);
  Shape rows = SHAPE(node_size(p->node) / extent, count, 1);
  Node *order = build_slice_axis(g, build_sort(g, PRIM_ARGSORT, p->operands[0], last), last, first, count, 1);
  Node *updates = build_reshape(g, build_slice_axis(g, p->cotangent, last, first, count, 1), rows);
  order = build_reshape(g, build_astype(g, order, index_type(extent)), rows);
  p->gradients[0] = build_reshape(g, build_scatter_sum(g, extent, order, updates, true), p->node->shape);
}

void gradient_softmax(const Pullback *p) {
  Graph *g = p->g;
  Node *y = build_widened(g, p->node), *cotangent = build_widened(g, p->cotangent);
  Node *expected = summed(g, build_multiply(g, cotangent, y), ATTRS(RowAttrs, p->node)->axes);
  p->gradients[0] = build_multiply(g, y, build_subtract(g, cotangent, expected));
}

void gradient_logsumexp(const Pullback *p) {
  Node *shares = build_softmax(p->g, build_widened(p->g, p->operands[0]), ATTRS(RowAttrs, p->node)->axes);
  p->gradients[0] = build_multiply(p->g, p->cotangent, shares);
}

void gradient_variance(const Pullback *p) {
  Graph *g = p->g;
  const RowAttrs *attrs = p->node->attrs;
  Node *x = build_widened(g, p->operands[0]);
  Node *factor = times(g, build_widened(g, p->cotangent), 2 / attrs->divisor);
  p->gradients[0] = build_multiply(g, factor, build_subtract(g, x, mean_of(g, x, attrs->axes)));
}

// Two rounds of row sums, both over the operand and the cotangent alone.
void gradient_norm(const Pullback *p) {
  Graph *g = p->g;
  Axes row = axis_bit(p->node->shape.rank - 1);
  Node *x = build_widened(g, p->operands[0]), *cotangent = build_widened(g, p->cotangent);
  if (p->node->prim == PRIM_LAYER_NORM) {
    x = build_subtract(g, x, mean_of(g, x, row));
    cotangent = build_subtract(g, cotangent, mean_of(g, cotangent, row));
  }
  Node *scale =
      build_unary(g, PRIM_RSQRT, plus(g, mean_of(g, squared(g, x), row), ATTRS(NormAttrs, p->node)->eps));
  Node *along = build_multiply(g, mean_of(g, build_multiply(g, cotangent, x), row), squared(g, scale));
  p->gradients[0] = build_multiply(g, scale, build_subtract(g, cotangent, build_multiply(g, x, along)));
}
