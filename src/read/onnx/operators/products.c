// Matrix products.
#include "read/onnx/operator.h"

// a @ b + bias, for a vector `bias` or NULL. PyTorch's own attention layer puts the sequence before the
// batch, so where the rows of `a` come from such a swap, the result's rows are swapped instead, and the swaps
// then cancel.
static Node *linear(Graph *g, Node *a, Node *b, Node *bias) {
  Node *rows = a->prim == PRIM_RESHAPE ? a->operands[0] : a;
  const TransposeAttrs *swap = rows->prim == PRIM_TRANSPOSE ? rows->attrs : NULL;
  bool is_swapped = swap && b->shape.rank == 2 && a->shape.rank >= 2 && rows->shape.rank >= 3 &&
                    swap->order[1] == 0 && swap->order[rows->shape.rank - 1] == rows->shape.rank - 1 &&
                    shape_size_of(rows->shape, ~axes_below(2)) == node_dim(a, -1);
  if (is_swapped)
    rows = build_regroup(g, build_swap_axes(g, rows, 0, 1), 2, rows->shape.rank, SHAPE(node_dim(a, -1)));
  Node *y = any_matmul(g, is_swapped ? rows : a, b);
  if (bias) y = build_add(g, y, build_broadcast(g, bias, y->shape));
  return is_swapped ? build_reshape(g, build_swap_axes(g, y, 0, 1),
                                    shape_with(g->cx, a->shape, a->shape.rank - 1, node_dim(b, 1)))
                    : y;
}

static Node *lower_matmul(OpCall *c) {
  Node **x = all_inputs(c).items;
  return linear(c->g, x[0], x[1], NULL);
}

static Node *operand_as_used(OpCall *c, int index, int least_rank, int most_rank, const char *flag) {
  Node *x = input_of_rank(c, index, least_rank, most_rank);
  expect_same_type(c, required_input(c, 0), x);
  return attr_int(c, flag, 0) && x->shape.rank > 1 ? build_matrix_transpose(c->g, x) : x;
}

// Written as a product and a sum, like the MatMul and Add that exporters use for more dimensions.
static Node *lower_gemm(OpCall *c) {
  Graph *g = c->g;
  Node *a = operand_as_used(c, 0, 1, MAX_RANK, "transA"), *b = operand_as_used(c, 1, 2, 2, "transB"),
       *addend = optional_input(c, 2);
  double alpha = attr_real(c, "alpha", 1), beta = attr_real(c, "beta", 1);
  if (addend) expect_same_type(c, a, addend);
  if (alpha == 1 && beta == 1 && (!addend || addend->shape.rank <= 1)) return linear(g, a, b, addend);
  Node *y = any_matmul(g, a, b);
  addend = addend && beta ? build_broadcast(g, addend, y->shape) : NULL;
  if (alpha == 1 && beta == 1) return addend ? build_add(g, y, addend) : y;
  if (dtype_is_inexact(a->dtype))
    return build_reshape(g, build_addmm(g, addend, build_at_rank(g, a, 2), b, alpha, addend ? beta : 0),
                         y->shape);
  y = times(g, build_astype(g, y, DT_FLOAT64), alpha);
  return build_astype(g, addend ? build_add(g, y, times(g, build_astype(g, addend, DT_FLOAT64), beta)) : y,
                      a->dtype);
}

static Node *lower_fused_matmul(OpCall *c) {
  expect_default(c, "transBatchA", 0);
  expect_default(c, "transBatchB", 0);
  Node *a = operand_as_used(c, 0, 2, MAX_RANK, "transA"), *b = operand_as_used(c, 1, 2, MAX_RANK, "transB");
  return times(c->g, build_matmul(c->g, a, b), attr_real(c, "alpha", 1));
}

static Node *lower_grouped_matmul(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 2, 2), *weights = input_of_rank(c, 1, 3, 3),
       *groups = input_of_rank(c, 2, 2, 2);
  expect_same_type(c, x, weights);
  groups = build_check_index(g, groups, node_dim(weights, 0), false);
  Node *chosen = build_take_unchecked(g, weights, groups, 0);
  if (attr_int(c, "transB", 0)) chosen = build_matrix_transpose(g, chosen);
  Node *y = entry_at(g, build_matmul(g, build_regroup(g, x, 1, 1, SHAPE(1, 1)), chosen), 2, 0);
  Node *bias = optional_input_as(c, 3, SHAPE(node_dim(weights, 0), node_dim(y, 2)));
  return bias ? build_add(g, y, build_take_unchecked(g, bias, groups, 0)) : y;
}

static Node *lower_einsum(OpCall *c) {
  const OnnxAttribute *equation = attr_of_kind(c, "equation", ATTRIBUTE_STRING);
  if (!equation || !equation->strings.count) graph_fail(c->g, "needs the attribute 'equation'");
  Nodes operands = all_inputs(c);
  DType dtype = operands.items[0]->dtype;
  return build_astype(c->g, build_einsum(c->g, equation->strings.items[0], operands), dtype);
}

static Node *lower_det(OpCall *c) {
  Node *x = float_input(c, 0, 2, MAX_RANK);
  return build_astype(c->g, API(c->g, "linalg.det", array_value(c->g->cx, build_widened(c->g, x))), x->dtype);
}

static const OperatorRule rows[] = {
    OPERATOR("MatMul", 2, 2, "", lower_matmul),
    OPERATOR("Gemm", 2, 3, "alpha beta transA transB", lower_gemm),
    OPERATOR("GroupedMatMul", 3, 4, "transB", lower_grouped_matmul),
    OPERATOR("Einsum", 1, ANY_COUNT, "equation", lower_einsum),
    OPERATOR("Det", 1, 1, "", lower_det),
    OPERATOR("com.microsoft.FusedMatMul", 2, 2, "alpha transA transB transBatchA transBatchB",
             lower_fused_matmul),
};
DEFINE_OPERATORS(products, rows);
