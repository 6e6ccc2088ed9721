// Undoing a repeat along an axis, through the views and elementwise ops that came after it.
#include <string.h>

#include "base/numbers.h"
#include "graph/attention/written.h"
#include "graph/build.h"

enum { MOST_VISITS = 128 };

// The part (index / inner) % count of the index along an axis.
typedef struct {
  int axis;
  int64_t inner, count;
} Digit;

typedef struct {
  Graph *g;
  int visits;
} Search;

static Node *without_digit(Search *s, Node *x, Digit d);

static int64_t size_after(const Node *x, int axis) { return shape_size_of(x->shape, ~axes_below(axis + 1)); }

// In the operand the digit may lie across several axes.
static Node *before_reshape(Search *s, const Node *x, Digit d) {
  Node *source = x->operands[0];
  int64_t low = size_after(x, d.axis) * d.inner, high = low * d.count;
  for (int axis = 0; source && axis < source->shape.rank; axis++) {
    int64_t first = size_after(source, axis), end = first * node_dim(source, axis);
    int64_t from = max64(first, low), to = min64(end, high);
    if (from >= to) continue;
    if (from % first || to % from || end % to || from % low || high % to) return NULL;
    source = without_digit(s, source, (Digit){axis, from / first, to / from});
  }
  return source;
}

static Node *of_constant(Graph *g, Node *x, Digit d) {
  size_t run = (size_t)(size_after(x, d.axis) * d.inner * dtype_size(x->dtype)),
         period = run * (size_t)d.count;
  const char *data = constant_data(x);
  for (size_t at = 0; at < (size_t)node_bytes(x); at += period)
    if (memcmp(data + at, data + at + run, period - run) != 0) return NULL;
  int64_t inner = size_after(x, d.axis) * d.inner;
  return build_slice_axis(g, build_reshape(g, x, SHAPE(node_size(x) / inner / d.count, d.count, inner)), 1, 0,
                          1, 1);
}

static Node *without_digit(Search *s, Node *x, Digit d) {
  Graph *g = s->g;
  if (++s->visits > MOST_VISITS) return NULL;
  Node smaller = *x, *operands[3] = {0};
  smaller.shape = shape_with(g->cx, x->shape, d.axis, node_dim(x, d.axis) / d.count);
  smaller.operands = operands;
  if (x->prim == PRIM_RESHAPE || x->prim == PRIM_CONSTANT) {
    Node *source = x->prim == PRIM_RESHAPE ? before_reshape(s, x, d) : of_constant(g, x, d);
    return source ? build_reshape(g, source, smaller.shape) : NULL;
  }
  if (x->prim == PRIM_BROADCAST) {
    d.axis -= x->shape.rank - x->operands[0]->shape.rank;
    Node *source = d.axis < 0 || node_dim(x->operands[0], d.axis) == 1 ? x->operands[0]
                                                                       : without_digit(s, x->operands[0], d);
    return source ? build_broadcast(g, source, smaller.shape) : NULL;
  }
  if (x->prim == PRIM_SLICE) {
    if (node_dim(x, d.axis) != node_dim(x->operands[0], d.axis) || ATTRS(SliceAxis, x)[d.axis].step != 1)
      return NULL;
  } else if (x->prim == PRIM_TRANSPOSE) {
    d.axis = (uint8_t)ATTRS(TransposeAttrs, x)->order[d.axis];
  } else if (node_kind(x) != KIND_MAP) {
    return NULL;
  }
  for (int i = 0; i < x->operand_count; i++)
    if (!(operands[i] = without_digit(s, x->operands[i], d))) return NULL;
  return graph_add(g, smaller);
}

Node *without_repeats(Graph *g, Node *x, int axis, int64_t count) {
  return count == 1 ? x : without_digit(&(Search){g, 0}, x, (Digit){axis, 1, count});
}
