#include "graph/attention/matcher.h"

bool is_constant_number(Folder *constants, const Graph *g, const Node *node, double *value) {
  Tensor t;
  node = beneath_views(node);
  if (!fold_is_possible(constants, g, node) || (node_size(node) > 1 && node_kind(node) != KIND_MAP))
    return false;
  for (int i = 0; node_size(node) > 1 && i < node->operand_count; i++)
    if (node_size(beneath_views(node->operands[i])) > 1) return false;
  if (!fold_distinct(constants, g, node, &t) || shape_size(t.shape) != 1) return false;
  *value = scalar_to_double(t.dtype, scalar_load(t.dtype, t.data));
  return true;
}

bool take_node(Match *m, const Node *node) {
  for (int i = 0; i < m->found.inner_count; i++)
    if (m->found.inner[i] == node) return true;
  if (m->found.inner_count == MOST_INNER_NODES) return false;
  m->found.inner[m->found.inner_count++] = node;
  return true;
}

bool only_reshapes_rows(const Node *x) {
  return x->prim == PRIM_COPY || x->prim == PRIM_STOP_GRADIENT ||
         (x->prim == PRIM_RESHAPE && row_length(x) == row_length(x->operands[0]));
}

bool keeps_rows(const Node *x) {
  return x->prim == PRIM_ASTYPE ? dtype_is_float(x->operands[0]->dtype) : only_reshapes_rows(x);
}

const Node *past_casts(Match *m, const Node *x) {
  while (keeps_rows(x) && take_node(m, x)) x = x->operands[0];
  return x;
}

const Node *past_row_spread(Match *m, const Node *x) {
  if (x->prim != PRIM_BROADCAST || row_length(x->operands[0]) != 1 ||
      node_size(x->operands[0]) * row_length(x) != node_size(x) || !take_node(m, x))
    return NULL;
  for (x = x->operands[0]; (keeps_rows(x) || x->prim == PRIM_RESHAPE) && take_node(m, x);) x = x->operands[0];
  return x;
}

bool is_over_rows(Axes axes, const Node *x) {
  return x->shape.rank >= 2 && axes == axis_bit(x->shape.rank - 1);
}

bool reduces_rows_of(Match *m, const Node *node, Reducer reducer, const Node *x) {
  return node && node->prim == PRIM_REDUCE && ATTRS(ReduceAttrs, node)->reducer == reducer &&
         take_node(m, node) && is_over_rows(ATTRS(ReduceAttrs, node)->axes, node->operands[0]) &&
         past_casts(m, node->operands[0]) == past_casts(m, x);
}
