// Short forms for writing formulas with nodes. A number takes the type of the node beside it.
#pragma once

#include "graph/build.h"

static inline Node *times(Graph *g, Node *x, double factor) {
  return factor == 1 ? x : build_with_number(g, PRIM_MULTIPLY, x, factor);
}
static inline Node *plus(Graph *g, Node *x, double term) { return build_with_number(g, PRIM_ADD, x, term); }
static inline Node *one_minus(Graph *g, Node *x) {
  if (x->dtype == DT_BOOL) x = build_astype(g, x, DT_INT32); // as beside Python's 1
  return build_subtract(g, build_number(g, x->dtype, 1), x);
}
static inline Node *one_over(Graph *g, Node *x) { return build_divide(g, build_number(g, x->dtype, 1), x); }
static inline Node *negated(Graph *g, Node *x) { return build_unary(g, PRIM_NEGATIVE, x); }
static inline Node *squared(Graph *g, Node *x) {
  return x->dtype == DT_BOOL ? x : build_unary(g, PRIM_SQUARE, x);
}
static inline Node *sign_of(Graph *g, Node *x) {
  return x->dtype == DT_BOOL ? x : build_unary(g, PRIM_SIGN, x);
}
static inline Node *is_zero(Graph *g, Node *x) { return build_with_number(g, PRIM_EQUAL, x, 0); }
static inline Node *conjugated(Graph *g, Node *x) {
  return x->dtype == DT_COMPLEX64 ? build_unary(g, PRIM_CONJUGATE, x) : x;
}
static inline Node *summed(Graph *g, Node *x, Axes axes) { return build_reduce(g, REDUCER_SUM, x, axes); }

// x where the condition holds, and zero elsewhere.
static inline Node *kept_where(Graph *g, Node *condition, Node *x) {
  return build_select(g, condition, x, build_number(g, x->dtype, 0));
}
// `number` where the condition holds, and x elsewhere.
static inline Node *replaced_where(Graph *g, Node *condition, Node *x, double number) {
  return build_select(g, condition, build_number(g, x->dtype, number), x);
}

static inline Node *masked(Graph *g, Node *x, int mask) {
  return build_with_number(g, PRIM_BITWISE_AND, x, mask);
}
static inline Node *shifted_up(Graph *g, Node *x, int bits) {
  return build_with_number(g, PRIM_LEFT_SHIFT, x, bits);
}
static inline Node *shifted_down(Graph *g, Node *x, int bits) {
  return build_with_number(g, PRIM_RIGHT_SHIFT, x, bits);
}
// x with `field` set from bit `place` on.
static inline Node *with_bits(Graph *g, Node *x, Node *field, int place) {
  return build_binary(g, PRIM_BITWISE_OR, x, shifted_up(g, field, place));
}
