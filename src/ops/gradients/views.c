// Gradients of the primitives that move elements: views, picks and updates.
#include "base/numbers.h"
#include "graph/arithmetic.h"
#include "graph/overlap_add.h"
#include "ops/gradients/rules.h"

void gradient_reshape(const Pullback *p) {
  p->gradients[0] = build_reshape(p->g, p->cotangent, p->operands[0]->shape);
}

void gradient_transpose(const Pullback *p) {
  int inverse[MAX_RANK];
  for (int i = 0; i < p->node->shape.rank; i++) inverse[ATTRS(TransposeAttrs, p->node)->order[i]] = i;
  p->gradients[0] = build_transpose(p->g, p->cotangent, inverse);
}

void gradient_slice(const Pullback *p) {
  Node *gradient = p->cotangent;
  for (int axis = 0; axis < gradient->shape.rank; axis++) {
    SliceAxis at = ATTRS(SliceAxis, p->node)[axis];
    int64_t count = node_dim(gradient, axis);
    if (count == 1) at.step = 1;
    if (at.step < 0) {
      gradient = build_flip(p->g, gradient, axis);
      at = (SliceAxis){at.start + (count - 1) * at.step, -at.step};
    }
    gradient = build_place_along(p->g, gradient, axis, at, node_dim(p->operands[0], axis));
  }
  p->gradients[0] = gradient;
}

void gradient_pad(const Pullback *p) {
  Graph *g = p->g;
  Shape inner = p->operands[0]->shape;
  const int64_t *low = p->node->attrs;
  SliceAxis axes[MAX_RANK];
  int64_t high[MAX_RANK];
  for (int axis = 0; axis < inner.rank; axis++) {
    axes[axis] = (SliceAxis){low[axis], 1};
    high[axis] = node_dim(p->node, axis) - low[axis] - inner.dims[axis];
  }
  if (p->wanted[0]) p->gradients[0] = build_slice(g, p->cotangent, axes, inner);
  if (p->wanted[1]) {
    Node *is_border = build_pad(g, build_full(g, DT_BOOL, inner, 0), low, high, build_number(g, DT_BOOL, 1));
    Node *total = summed(g, kept_where(g, is_border, p->cotangent), axes_below(inner.rank));
    p->gradients[1] = build_reshape(g, total, p->operands[1]->shape);
  }
}

void gradient_concatenate(const Pullback *p) {
  int axis = ATTRS(ConcatenateAttrs, p->node)->axis;
  int64_t start = 0;
  for (int i = 0; i < p->node->operand_count; i++) {
    int64_t count = node_dim(p->operands[i], axis);
    if (p->wanted[i]) p->gradients[i] = build_slice_axis(p->g, p->cotangent, axis, start, count, 1);
    start += count;
  }
}

Node *build_scatter_sum(Graph *g, int64_t extent, Node *index, Node *updates, bool unique) {
  // Updates that meet form a sum, which accumulates in the widened type.
  if (!unique && node_dim(updates, 1) > 1) updates = build_widened(g, updates);
  Node *zeros = build_full(g, updates->dtype, shape_with(g->cx, updates->shape, 1, extent), 0);
  return build_scatter(g, zeros, index, updates, (ScatterAttrs){SCATTER_ADD, unique});
}

void gradient_gather(const Pullback *p) {
  p->gradients[0] = build_scatter_sum(p->g, node_dim(p->operands[0], 1), p->operands[1], p->cotangent, false);
}

void gradient_slice_update(const Pullback *p) {
  Graph *g = p->g;
  Shape part = p->operands[1]->shape;
  if (p->wanted[0])
    p->gradients[0] =
        build_slice_update(g, p->cotangent, build_full(g, p->node->dtype, part, 0), p->node->attrs);
  if (p->wanted[1]) p->gradients[1] = build_slice(g, p->cotangent, p->node->attrs, part);
}

// For each update, the sum of the others that meet it.
static Node *sum_of_others(Graph *g, int64_t extent, Node *index, Node *terms, bool unique) {
  return build_subtract(g, build_gather(g, build_scatter_sum(g, extent, index, terms, unique), index), terms);
}

// For each update of a multiplying SCATTER, the product of all else that meets it. A lone zero among those
// stays a factor, for the second derivative.
static Node *other_factors(Graph *g, Node *x, Node *index, Node *updates, ScatterAttrs attrs) {
  Node *zero = is_zero(g, updates), *nonzero = replaced_where(g, zero, updates, 1);
  Node *rest = build_divide(g, build_gather(g, build_scatter(g, x, index, nonzero, attrs), index), nonzero);
  Node *zeros = sum_of_others(g, node_dim(x, 1), index, build_astype(g, zero, DT_INT32), attrs.unique);
  Node *lone = sum_of_others(g, node_dim(x, 1), index, kept_where(g, zero, updates), attrs.unique);
  lone = kept_where(g, build_with_number(g, PRIM_EQUAL, zeros, 1), build_multiply(g, rest, lone));
  return build_select(g, is_zero(g, zeros), rest, lone);
}

// As in MLX, each of the updates that are assigned to one place or tie there gets its whole cotangent.
void gradient_scatter(const Pullback *p) {
  Graph *g = p->g;
  ScatterAttrs attrs = *ATTRS(ScatterAttrs, p->node);
  Node *x = p->operands[0], *index = p->operands[1], *updates = p->operands[2];
  Node *of_x = p->cotangent, *of_updates = build_gather(g, p->cotangent, index);
  switch (attrs.op) {
  case SCATTER_ADD: break;
  case SCATTER_SET:
    of_x = build_scatter(g, of_x, index, build_full(g, x->dtype, updates->shape, 0), attrs);
    break;
  case SCATTER_MULTIPLY:
    of_x = build_scatter(g, of_x, index, conjugated(g, updates), attrs);
    of_updates = build_multiply(g, of_updates, conjugated(g, other_factors(g, x, index, updates, attrs)));
    break;
  case SCATTER_MIN:
  case SCATTER_MAX:
    of_x = kept_where(g, build_binary(g, PRIM_EQUAL, x, p->node), of_x);
    of_updates =
        kept_where(g, build_binary(g, PRIM_EQUAL, updates, build_gather(g, p->node, index)), of_updates);
    break;
  }
  p->gradients[0] = of_x;
  p->gradients[2] = of_updates;
}
