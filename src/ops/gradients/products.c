// Gradients of matrix products, attention and the Fourier transform.
#include "base/numbers.h"
#include "graph/arithmetic.h"
#include "graph/attention/build.h"
#include "ops/fft/fft.h"
#include "ops/gradients/rules.h"
#include "ops/linalg/matrix.h"

static bool is_stored_transposed(const Node *x) {
  while (x->prim == PRIM_BROADCAST || x->prim == PRIM_COPY) x = x->operands[0];
  int last = x->shape.rank - 1;
  return x->prim == PRIM_TRANSPOSE && ATTRS(TransposeAttrs, x)->order[last - 1] == last;
}

// left @ right, laid out as `operand` is, so that the gradient of x @ w.T reaches w with no copy.
static Node *product_like(Graph *g, const Node *operand, Node *left, Node *right) {
  if (!is_stored_transposed(operand)) return build_matmul(g, left, right);
  return build_matrix_transpose(
      g, build_matmul(g, build_matrix_transpose(g, right), build_matrix_transpose(g, left)));
}

static Node *scaled(Graph *g, Node *x, double factor) {
  return factor == 1 ? x : times(g, build_widened(g, x), factor);
}

void gradient_matmul(const Pullback *p) {
  Graph *g = p->g;
  const MatmulAttrs *attrs = p->node->attrs;
  Node *a = p->operands[0], *b = p->operands[1];
  if (p->wanted[0])
    p->gradients[0] = scaled(g, product_like(g, a, p->cotangent, matrix_adjoint(g, b)), attrs->alpha);
  if (p->wanted[1])
    p->gradients[1] = scaled(g, product_like(g, b, matrix_adjoint(g, a), p->cotangent), attrs->alpha);
  if (p->node->operand_count == 3) p->gradients[2] = scaled(g, p->cotangent, attrs->beta);
}

// a [..., rows, depth] with the batch axes of `folded` moved into its depth.
static Node *fold_into_depth(Graph *g, Node *a, Axes folded) {
  int last = a->shape.rank - 1, order[MAX_RANK], count = 0;
  for (int axis = 0; axis < last; axis++)
    if (!axes_have(folded, axis)) order[count++] = axis;
  for (int axis = 0; axis < last; axis++)
    if (axes_have(folded, axis)) order[count++] = axis;
  order[last] = last;
  int64_t kept = shape_size_of(a->shape, axes_below(last - 1) & ~folded);
  Shape shape = SHAPE(kept, node_dim(a, -2), shape_size_of(a->shape, folded | axis_bit(last)));
  return build_reshape(g, build_transpose(g, a, order), shape);
}

// The sum of a batch of products as one deeper product, or NULL if it is no such sum. This is the gradient of
// weights that a batch shares.
static Node *summed_product(Graph *g, Node *x, Shape shape) {
  int rank = x->shape.rank, added = rank - shape.rank;
  bool is_transposed = x->prim == PRIM_TRANSPOSE;
  for (int axis = 0; is_transposed && axis < rank - 2; axis++)
    is_transposed = ATTRS(TransposeAttrs, x)->order[axis] == axis;
  const Node *product = is_transposed ? x->operands[0] : x;
  if (rank < 2 || product->prim != PRIM_MATMUL || product->operand_count != 2) return NULL;
  Axes folded = 0;
  for (int axis = 0; axis < rank; axis++)
    if (axis < added || shape.dims[axis - added] != node_dim(x, axis)) folded |= axis_bit(axis);
  if (folded & ~axes_below(rank - 2)) return NULL;
  Node *left = fold_into_depth(g, product->operands[0], folded);
  Node *right = fold_into_depth(g, build_matrix_transpose(g, product->operands[1]), folded);
  Node *sum = build_matmul(g, left, build_matrix_transpose(g, right));
  return build_reshape(g, is_transposed ? build_matrix_transpose(g, sum) : sum, shape);
}

void gradient_broadcast(const Pullback *p) {
  Shape shape = p->operands[0]->shape;
  Node *product = summed_product(p->g, p->cotangent, shape);
  p->gradients[0] = product ? product : build_sum_to(p->g, p->cotangent, shape);
}

// A sink takes its share of each row away from the output.
static Node *sink_gradient(Graph *g, Node *sinks, Node *output, Node *share, Node *cotangent) {
  Node *effect = summed(g, build_multiply(g, build_widened(g, output), cotangent), axis_bit(3));
  Node *total = summed(g, build_multiply(g, share, effect), axis_bit(0) | axis_bit(2));
  return negated(g, build_reshape(g, total, sinks->shape));
}

void gradient_attention(const Pullback *p) {
  enum { OWN_OPERANDS = 3 };
  Graph *g = p->g;
  const AttentionAttrs *attrs = p->node->attrs;
  if (p->cotangents[1] || p->cotangents[2]) {
    gradient_by_decomposition(p);
    return;
  }
  if (attrs->has_mask && p->wanted[OWN_OPERANDS]) {
    // A bias's gradient is that of the scores, which only it needs stored.
    const bool only_mask[OWN_OPERANDS + 3] = {[OWN_OPERANDS] = true};
    Pullback of_mask = *p;
    of_mask.wanted = only_mask;
    gradient_by_decomposition(&of_mask);
  }
  int sinks = OWN_OPERANDS + attrs->has_mask;
  Node *output = build_result(g, p->node, 0),
       *vjp = build_attention_vjp(g, p->node, p->operands, p->cotangent);
  for (int i = 0; i < OWN_OPERANDS; i++) p->gradients[i] = build_result(g, vjp, i);
  if (attrs->has_sinks)
    p->gradients[sinks] =
        sink_gradient(g, p->operands[sinks], output, build_result(g, p->node, 2), p->cotangent);
}

// How many bins of the whole spectrum each bin of a real transform stands for.
static Node *bin_counts(Graph *g, int64_t length) {
  Node *bins = build_iota(g, length / 2 + 1);
  Node *mirrored = build_binary(g, PRIM_LOGICAL_AND, build_with_number(g, PRIM_GREATER, bins, 0),
                                build_with_number(g, PRIM_LESS, bins, ceil_div(length, 2)));
  return plus(g, build_astype(g, mirrored, DT_FLOAT32), 1);
}

void gradient_fft(const Pullback *p) {
  Graph *g = p->g;
  FftAttrs forward = *ATTRS(FftAttrs, p->node);
  int64_t length = node_dim(forward.inverse ? p->node : p->operands[0], -1);
  Node *gradient = p->cotangent;
  if (forward.real && !forward.inverse)
    gradient = build_multiply(g, gradient, one_over(g, bin_counts(g, length)));
  gradient = build_fft(g, gradient, length, (FftAttrs){!forward.inverse, forward.real});
  if (forward.real && forward.inverse) gradient = build_multiply(g, gradient, bin_counts(g, length));
  p->gradients[0] = gradient;
}
