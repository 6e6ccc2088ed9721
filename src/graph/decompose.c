// The light composites. Each computes in the widened type and rounds once.
#include "graph/decompose.h"

#include <math.h>

#include "graph/arithmetic.h"

void decompose(Graph *g, const Node *node, Node *const *operands, Node **results) {
  static Decomposition *const rules[PRIM_COUNT] = {
      [PRIM_GELU] = decompose_gelu,
      [PRIM_SOFTMAX] = decompose_softmax,
      [PRIM_LOGSUMEXP] = decompose_logsumexp,
      [PRIM_VARIANCE] = decompose_variance,
      [PRIM_RMS_NORM] = decompose_norm,
      [PRIM_LAYER_NORM] = decompose_norm,
      [PRIM_MATMUL] = decompose_matmul,
      [PRIM_SEGMENTED_MATMUL] = decompose_segmented_matmul,
      [PRIM_BLOCK_MATMUL] = decompose_block_matmul,
      [PRIM_DEQUANTIZE] = decompose_dequantize,
      [PRIM_CONVOLUTION] = decompose_convolution,
      [PRIM_ATTENTION] = decompose_attention,
      [PRIM_ATTENTION_VJP] = decompose_attention_vjp,
      [PRIM_GATED_DELTA] = decompose_gated_delta,
  };
  rules[node->prim](g, node, operands, results);
}

// The factor between 0 and 1 that GELU applies. (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
static Node *gelu_gate(Graph *g, Node *x, GeluForm form) {
  if (form == GELU_SIGMOID) return build_unary(g, PRIM_SIGMOID, times(g, x, 1.702));
  if (form == GELU_EXACT)
    return build_with_number(g, PRIM_ADD, times(g, build_unary(g, PRIM_ERF, times(g, x, M_SQRT1_2)), 0.5),
                             0.5);
  double slope = 2 * sqrt(2 / M_PI);
  Node *curve =
      build_with_number(g, PRIM_ADD, times(g, build_unary(g, PRIM_SQUARE, x), slope * 0.044715), slope);
  return build_unary(g, PRIM_SIGMOID, build_multiply(g, x, curve));
}

void decompose_gelu(Graph *g, const Node *node, Node *const *operands, Node **results) {
  Node *x = build_widened(g, operands[0]);
  results[0] =
      build_astype(g, build_multiply(g, x, gelu_gate(g, x, ATTRS(GeluAttrs, node)->form)), node->dtype);
}

void decompose_softmax(Graph *g, const Node *node, Node *const *operands, Node **results) {
  Axes axes = ATTRS(RowAttrs, node)->axes;
  Node *x = build_widened(g, operands[0]);
  Node *weights = build_unary(g, PRIM_EXP, build_subtract(g, x, build_reduce(g, REDUCER_MAX, x, axes)));
  // The sum is at least 1 and at most the row's length, so its reciprocal is a normal number.
  Node *sum = build_reduce(g, REDUCER_SUM, weights, axes);
  Node *share = build_divide(g, build_number(g, x->dtype, 1), sum);
  results[0] = build_astype(g, build_multiply(g, weights, share), node->dtype);
}

void decompose_logsumexp(Graph *g, const Node *node, Node *const *operands, Node **results) {
  Axes axes = ATTRS(RowAttrs, node)->axes;
  Node *x = build_widened(g, operands[0]);
  Node *max = build_reduce(g, REDUCER_MAX, x, axes);
  Node *sum = build_reduce(g, REDUCER_SUM, build_unary(g, PRIM_EXP, build_subtract(g, x, max)), axes);
  Node *is_infinite = build_with_number(g, PRIM_EQUAL, build_unary(g, PRIM_ABS, max), INFINITY);
  Node *finite = build_add(g, max, build_unary(g, PRIM_LOG, sum));
  results[0] = build_astype(g, build_select(g, is_infinite, max, finite), node->dtype);
}

static Node *sum_over(Graph *g, Node *x, Axes axes, double divisor) {
  return build_with_number(g, PRIM_DIVIDE, build_reduce(g, REDUCER_SUM, x, axes), divisor);
}

static Node *centred(Graph *g, Node *x, Axes axes) {
  return build_subtract(g, x, sum_over(g, x, axes, (double)shape_size_of(x->shape, axes)));
}

void decompose_variance(Graph *g, const Node *node, Node *const *operands, Node **results) {
  const RowAttrs *attrs = ATTRS(RowAttrs, node);
  Node *squares = build_unary(g, PRIM_SQUARE, centred(g, build_widened(g, operands[0]), attrs->axes));
  results[0] = build_astype(g, sum_over(g, squares, attrs->axes, attrs->divisor), node->dtype);
}

void decompose_norm(Graph *g, const Node *node, Node *const *operands, Node **results) {
  Axes last = axis_bit(node->shape.rank - 1);
  Node *x = build_widened(g, operands[0]);
  if (node->prim == PRIM_LAYER_NORM) x = centred(g, x, last);
  Node *mean_square = sum_over(g, build_unary(g, PRIM_SQUARE, x), last, (double)node_dim(x, -1));
  Node *scale =
      build_unary(g, PRIM_RSQRT, build_with_number(g, PRIM_ADD, mean_square, ATTRS(NormAttrs, node)->eps));
  results[0] = build_astype(g, build_multiply(g, x, scale), node->dtype);
}

// A multiply and a sum over [..., M, N, K], which suits a product of few rows.
void decompose_matmul(Graph *g, const Node *node, Node *const *operands, Node **results) {
  const MatmulAttrs *attrs = ATTRS(MatmulAttrs, node);
  int rank = node->shape.rank;
  Node *a = build_expand_dims(g, build_widened(g, operands[0]), rank - 1);
  Node *b =
      build_expand_dims(g, build_swap_axes(g, build_widened(g, operands[1]), rank - 2, rank - 1), rank - 2);
  Node *y = times(g, build_reshape(g, build_dot(g, a, b, rank), node->shape), attrs->alpha);
  if (node->operand_count > 2) y = build_add(g, y, times(g, build_widened(g, operands[2]), attrs->beta));
  results[0] = build_narrowed(g, y, node->dtype);
}

// Both operands are masked, so that a NaN outside a segment stays out of its product.
void decompose_segmented_matmul(Graph *g, const Node *node, Node *const *operands, Node **results) {
  Node *a = operands[0], *b = operands[1], *bounds = operands[2], *k = build_iota(g, node_dim(a, -1));
  int last = node->shape.rank - 2;
  Node *has_started = build_binary(g, PRIM_GREATER_EQUAL, k, build_slice_axis(g, bounds, last, 0, 1, 1));
  Node *has_ended = build_binary(g, PRIM_GREATER_EQUAL, k, build_slice_axis(g, bounds, last, 1, 1, 1));
  Node *is_inside = build_binary(g, PRIM_GREATER, has_started, has_ended);
  results[0] = build_matmul(g, kept_where(g, build_expand_dims(g, is_inside, last), a),
                            kept_where(g, build_expand_dims(g, is_inside, last + 1), b));
}

void decompose_block_matmul(Graph *g, __attribute__((unused)) const Node *node, Node *const *operands,
                            Node **results) {
  results[0] = build_matmul(g, operands[0], operands[1]);
}
