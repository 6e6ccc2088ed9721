// Scatters that need no sort, as counts, selects or plain stores.
#include "base/numbers.h"
#include "compile/passes/passes.h"

static bool may_update_in_place(const Node *base) {
  while (base->prim == PRIM_RESHAPE) base = base->operands[0];
  return base->prim == PRIM_INPUT || node_kind(base) == KIND_UPDATE;
}

// Adding one number many times is counting, which needs no order and does not round.
static Node *scatter_by_counting(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  Node *x = node->operands[0], *index = node->operands[1];
  Scalar value;
  if (ATTRS(ScatterAttrs, node)->op != SCATTER_ADD || !dtype_is_float(x->dtype) ||
      !node_is_uniform(node->operands[2], &value) || node_dim(index, 1) < node_dim(x, 1) ||
      node_dim(index, 1) > INT32_MAX || !pass_enabled(rw->options, PASS_SIMPLIFY))
    return NULL;
  Shape table = shape_with(g->cx, index->shape, 1, node_dim(x, 1));
  Node *counts = build_scatter(g, build_full(g, DT_INT32, table, 0), index,
                               build_full(g, DT_INT32, index->shape, 1), (ScatterAttrs){SCATTER_ADD, false});
  Node *each = build_widened(g, build_scalar(g, x->dtype, value));
  Node *sum =
      build_add(g, build_widened(g, x), build_multiply(g, build_astype(g, counts, each->dtype), each));
  return build_select(g, build_with_number(g, PRIM_GREATER, counts, 0), build_astype(g, sum, x->dtype), x);
}

// The last update of each element has the greatest number, which integer atomics find without a sort.
static Node *assign_last_updates(Rewriter *rw, const Node *node) {
  enum { ELEMENTS_PER_UPDATE = 4 }; // at most, or the passes over the table would cost more
  Graph *g = rw->g;
  Node *x = node->operands[0], *index = node->operands[1], *updates = node->operands[2];
  int64_t count = node_dim(index, 1);
  if (rw->device->backend->scatter_method(rw->device, node) != SCATTER_SORTS ||
      node_size(index) < node_size(updates) || node_dim(x, 1) > ELEMENTS_PER_UPDATE * count ||
      node_size(x) > INT32_MAX || count > INT32_MAX || !pass_enabled(rw->options, PASS_SIMPLIFY))
    return NULL;
  Node *last = build_scatter(g, build_full(g, DT_INT32, x->shape, -1), index,
                             build_iota_along(g, count, 1, 3), (ScatterAttrs){SCATTER_MAX, false});
  return build_select(g, build_with_number(g, PRIM_LESS, last, 0), x,
                      build_gather(g, updates, build_with_number(g, PRIM_MAXIMUM, last, 0)));
}

static const Prim scatter_combiners[] = {[SCATTER_ADD] = PRIM_ADD,
                                         [SCATTER_MULTIPLY] = PRIM_MULTIPLY,
                                         [SCATTER_MIN] = PRIM_MINIMUM,
                                         [SCATTER_MAX] = PRIM_MAXIMUM};

// Each element looks at each of the few updates of its row in turn.
static Node *scatter_by_selecting(Graph *g, const Node *node) {
  ScatterOp op = ATTRS(ScatterAttrs, node)->op;
  Node *x = node->operands[0], *index = node->operands[1];
  if (op != SCATTER_SET && dtype_is_half(x->dtype) && node_dim(index, 1) > 1) x = build_widened(g, x);
  for (int64_t n = 0; n < node_dim(index, 1); n++) {
    Node *is_hit = build_binary(g, PRIM_EQUAL, build_iota_along(g, node_dim(x, 1), 1, 3),
                                build_slice_axis(g, index, 1, n, 1, 1));
    Node *update = build_slice_axis(g, node->operands[2], 1, n, 1, 1);
    x = build_select(g, is_hit,
                     op == SCATTER_SET ? update : build_binary(g, scatter_combiners[op], x, update), x);
  }
  return build_astype(g, x, node->dtype);
}

// Few updates to a row need no sorting, nor do those that never meet: they are selects, and plain stores.
Node *expand_scatter(Rewriter *rw, const Node *node) {
  int64_t short_row = rw->device->backend->scatter_method(rw->device, node) == SCATTER_SORTS ? 8 : 4;
  Graph *g = rw->g;
  ScatterAttrs attrs = *ATTRS(ScatterAttrs, node);
  Node *x = node->operands[0], *index = node->operands[1], *updates = node->operands[2];
  bool is_short =
      max64(node_dim(index, 1), node_dim(x, 1)) <= short_row && node_dim(index, 2) == node_dim(updates, 2);
  if (node_dim(index, 1) == 1 ? !may_update_in_place(x)
                              : is_short && pass_enabled(rw->options, PASS_SIMPLIFY))
    return scatter_by_selecting(g, node);
  if (!attrs.unique)
    return attrs.op == SCATTER_SET ? assign_last_updates(rw, node) : scatter_by_counting(rw, node);
  if (attrs.op == SCATTER_SET) return NULL;
  updates = build_binary(g, scatter_combiners[attrs.op], build_gather(g, x, index), updates);
  return build_scatter(g, x, index, updates, (ScatterAttrs){SCATTER_SET, true});
}
