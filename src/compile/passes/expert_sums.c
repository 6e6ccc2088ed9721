// The gradient of gathered matrices is a batch of products, scattered and summed by expert. Sorted by expert,
// the rows of each sum lie together, and it is one segment of a deeper product.
#include "compile/passes/passes.h"

enum { LEAST_ELEMENTS = 256 }; // of a matrix; smaller ones are summed in a fused kernel sooner than sorted

// The product whose matrices the updates are, perhaps transposed and widened; or NULL.
static const Node *product_of(const Node *updates, bool *is_transposed) {
  for (int depth = 0; depth < MOST_VIEWS; depth++, updates = updates->operands[0])
    if (updates->prim != PRIM_RESHAPE &&
        !(updates->prim == PRIM_ASTYPE && updates->dtype == dtype_widened(updates->operands[0]->dtype)))
      break;
  *is_transposed = updates->prim == PRIM_TRANSPOSE;
  for (int axis = 0; *is_transposed && axis < updates->shape.rank - 2; axis++)
    if (ATTRS(TransposeAttrs, updates)->order[axis] != axis) return NULL;
  if (*is_transposed) updates = updates->operands[0];
  bool is_plain =
      updates->prim == PRIM_MATMUL && updates->operand_count == 2 && ATTRS(MatmulAttrs, updates)->alpha == 1;
  return is_plain && node_size(updates->operands[0]) ? updates : NULL;
}

// Matrices [..., depth, width], in this order, as the rows of one.
static Node *stacked(Graph *g, Node *matrices, Node *order) {
  int64_t count = node_size(order), width = node_dim(matrices, -1);
  Node *pieces = build_reshape(g, matrices, SHAPE(1, count, node_size(matrices) / count));
  return build_reshape(g, build_gather(g, pieces, order), SHAPE(node_size(matrices) / width, width));
}

// [experts, 2]: how many rows come before each expert's, and before the next one's.
static Node *segment_bounds(Graph *g, Node *index, int64_t experts, int64_t depth) {
  Node *limits = build_add(g, build_iota_along(g, experts, 0, 3), build_iota_along(g, 2, 1, 3));
  Node *is_before = build_binary(g, PRIM_LESS, build_reshape(g, index, SHAPE(node_size(index))), limits);
  Node *counts = build_reduce(g, REDUCER_SUM, build_astype(g, is_before, DT_INT32), axis_bit(2));
  return build_reshape(g, build_with_number(g, PRIM_MULTIPLY, counts, (double)depth), SHAPE(experts, 2));
}

Node *sum_by_expert(Rewriter *rw, const Node *node) {
  if (node->prim != PRIM_SCATTER || !pass_enabled(rw->options, PASS_PACKED_WEIGHTS)) return NULL;
  Graph *g = rw->g;
  Node *base = node->operands[0], *index = node->operands[1];
  bool is_transposed;
  const Node *product = product_of(node->operands[2], &is_transposed);
  int64_t experts = node_dim(node, 1), size = node_dim(node, 2), count = node_size(index);
  if (!product || ATTRS(ScatterAttrs, node)->op != SCATTER_ADD || node_dim(node, 0) != 1 ||
      node_dim(index, 2) != 1 || size != node_dim(product, -2) * node_dim(product, -1) ||
      size < LEAST_ELEMENTS || experts > size)
    return NULL;
  Node *factors[] = {build_matrix_transpose(g, product->operands[0]), product->operands[1]};
  Node *left = factors[is_transposed], *right = factors[!is_transposed];
  int64_t depth = node_dim(right, -2);
  if (count * depth > INT32_MAX || !dtype_widens_to_float32(node->dtype)) return NULL;
  Node *order = build_sort(g, PRIM_ARGSORT, build_reshape(g, index, SHAPE(count)), 0);
  order = build_reshape(g, build_astype(g, order, DT_INT32), SHAPE(1, count, 1));
  Node *sums = build_segmented_matmul(g, build_matrix_transpose(g, stacked(g, left, order)),
                                      stacked(g, right, order), segment_bounds(g, index, experts, depth));
  sums = build_astype(g, build_reshape(g, sums, node->shape), node->dtype);
  Scalar value;
  return node_is_uniform(base, &value) && value.u64 == 0 ? sums : build_add(g, base, sums);
}
