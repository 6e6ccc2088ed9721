// Gradients of scans.
#include <float.h>

#include "graph/arithmetic.h"
#include "ops/gradients/rules.h"
#include "ops/lowering.h"

// Along axis 1.
static Node *every_other(Graph *g, Node *x, int64_t first, int64_t count) {
  return build_slice_axis(g, x, 1, first, count, 2);
}

// r[i] = a[i] * r[i - 1] + b[i] along axis 1 of three, from r[0] = b[0]. Neighbours combine and the problem
// halves, so the work is linear (Blelloch's scan).
static Node *linear_recurrence(Graph *g, Node *a, Node *b) {
  int64_t length = node_dim(b, 1), pairs = length / 2, later = (length - 1) / 2;
  if (length == 1) return b;
  Node *odd_a = every_other(g, a, 1, pairs);
  Node *odd_b =
      build_add(g, build_multiply(g, odd_a, every_other(g, b, 0, pairs)), every_other(g, b, 1, pairs));
  Node *odd = linear_recurrence(g, build_multiply(g, odd_a, every_other(g, a, 0, pairs)), odd_b);
  Node *even = every_other(g, b, 0, 1);
  if (later) {
    Node *carried = build_multiply(g, every_other(g, a, 2, later), build_slice_axis(g, odd, 1, 0, later, 1));
    even = build_concatenate(g, (Node *[]){even, build_add(g, carried, every_other(g, b, 2, later))}, 2, 1);
  }
  odd = build_pad_axis(g, odd, 1, 0, length % 2, build_number(g, odd->dtype, 0));
  Node *both = build_concatenate(g, (Node *[]){even, odd}, 2, 2);
  both = build_reshape(g, both, shape_with(g->cx, b->shape, 1, length + length % 2));
  return build_slice_axis(g, both, 1, 0, length, 1);
}

// r[i] = a[i + 1] * r[i + 1] + b[i], from the end.
static Node *backward_recurrence(Graph *g, Node *a, Node *b) {
  Node *next = build_pad_axis(g, build_flip(g, a, 1), 1, 1, 0, build_number(g, a->dtype, 0));
  next = build_slice_axis(g, next, 1, 0, node_dim(a, 1), 1);
  return build_flip(g, linear_recurrence(g, next, build_flip(g, b, 1)), 1);
}

// It takes no quotient, so it holds at zeros, to every order.
static Node *running_product_gradient(Graph *g, Node *x, Node *cotangent) {
  x = conjugated(g, x);
  return build_multiply(g, build_scan(g, REDUCER_PRODUCT, x, 1, false, false),
                        backward_recurrence(g, x, cotangent));
}

// Each prefix keeps its maximum and its sum of exponentials apart: their logsumexp would round the sum away
// beside a mask of -1e9.
static Node *running_logsumexp_gradient(Graph *g, Node *x, Node *cotangent) {
  double lowest = x->dtype == DT_FLOAT64 ? -DBL_MAX : -FLT_MAX;
  Node *real = build_stop_gradient(g, build_astype(g, x, x->dtype == DT_COMPLEX64 ? DT_FLOAT32 : x->dtype));
  Node *tops = build_with_number(g, PRIM_MAXIMUM, build_scan(g, REDUCER_MAX, real, 1, false, true), lowest);
  Node *earlier = build_pad_axis(g, tops, 1, 1, 0, build_number(g, tops->dtype, lowest));
  Node *rise = build_subtract(g, build_slice_axis(g, earlier, 1, 0, node_dim(x, 1), 1), tops);
  Node *decays = build_unary(g, PRIM_EXP, rise);
  Node *terms = conjugated(g, build_unary(g, PRIM_EXP, build_subtract(g, x, tops)));
  Node *totals = linear_recurrence(g, decays, terms);
  Node *shares = build_divide(g, cotangent, replaced_where(g, is_zero(g, totals), totals, 1));
  return build_multiply(g, terms, backward_recurrence(g, decays, shares));
}

// `rule` sees a forward scan along axis 1 of three, in the widened type.
static Node *in_scan_order(const Pullback *p, Node *(*rule)(Graph *g, Node *x, Node *cotangent)) {
  Graph *g = p->g;
  const ScanAttrs *attrs = p->node->attrs;
  Node *both[] = {p->operands[0], p->cotangent};
  for (int i = 0; i < 2; i++) {
    both[i] = build_three_axes(g, build_widened(g, both[i]), attrs->axis, attrs->axis + 1);
    if (attrs->reverse) both[i] = build_flip(g, both[i], 1);
  }
  Node *gradient = rule(g, both[0], both[1]);
  return build_reshape(g, attrs->reverse ? build_flip(g, gradient, 1) : gradient, p->node->shape);
}

// Each cotangent goes to the latest element that equals its extreme.
static Node *running_extreme_gradient(const Pullback *p) {
  Graph *g = p->g;
  const ScanAttrs *attrs = p->node->attrs;
  int64_t extent = node_dim(p->node, attrs->axis);
  Node *places = build_iota_along(g, extent, attrs->axis, p->node->shape.rank);
  Node *start = build_integer(g, places->dtype, attrs->reverse ? extent - 1 : 0);
  Node *leaders = build_select(g, build_binary(g, PRIM_EQUAL, p->operands[0], p->node), places, start);
  Node *sources =
      build_scan(g, attrs->reverse ? REDUCER_MIN : REDUCER_MAX, leaders, attrs->axis, attrs->reverse, true);
  return build_scatter_along(g, p->cotangent, sources, attrs->axis);
}

void gradient_scan(const Pullback *p) {
  const ScanAttrs *attrs = p->node->attrs;
  switch (attrs->reducer) {
  case REDUCER_SUM:
    p->gradients[0] = build_scan(p->g, REDUCER_SUM, p->cotangent, attrs->axis, !attrs->reverse, true);
    break;
  case REDUCER_PRODUCT: p->gradients[0] = in_scan_order(p, running_product_gradient); break;
  case REDUCER_LOGADDEXP: p->gradients[0] = in_scan_order(p, running_logsumexp_gradient); break;
  default: p->gradients[0] = running_extreme_gradient(p);
  }
}
