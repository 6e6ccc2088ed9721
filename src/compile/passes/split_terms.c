// Split-K for a product with a tiny result and very many terms, such as a Gram matrix. Libraries leave it to
// a few blocks; as a batch of shorter products and a sum, it fills the device.
#include "base/numbers.h"
#include "compile/passes/loaders.h"
#include "compile/passes/passes.h"

enum {
  TILE_SIDE = 64,
  FUSED_SIDE = 8,   // a smaller result is a fused reduction, which is split as any is
  ALIGNED = 8,      // 16-bit products of such extents have kernels that split their own terms
  LEAST_PARTS = 16, // fewer are not worth the sum
  WAVES = 4,
};

// [batch, parts, rows, length] of the first parts * length terms.
static Node *in_parts(Graph *g, Node *x, int64_t parts, int64_t length) {
  int last = x->shape.rank - 1;
  int64_t rows = node_dim(x, last - 1);
  x = build_slice_axis(g, x, last, 0, parts * length, 1);
  return build_swap_axes(
      g, build_reshape(g, x, SHAPE(node_size(x) / rows / parts / length, rows, parts, length)), 1, 2);
}

// The parts of a batch then lie at two strides, so the library would take a call for each matrix, or a copy.
// The back end's own float32 kernels split such terms faster.
static bool splits_rows_of_batch(const Node *node) {
  bool is_batch = node_size(node) > node_dim(node, -2) * node_dim(node, -1);
  return is_batch && node->dtype == DT_FLOAT32 &&
         (!is_matrix_transpose(node->operands[0]) || is_matrix_transpose(node->operands[1]));
}

Node *split_terms(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  const Target *target = &rw->device->target;
  Node *a = node->operands[0], *b = node->operands[1];
  int last = node->shape.rank - 1;
  int64_t m = node_dim(node, -2), n = node_dim(node, -1), k = node_dim(a, -1);
  bool is_plain =
      node->operand_count == 2 && ATTRS(MatmulAttrs, node)->alpha == 1 && !is_decoded(a) && !is_decoded(b);
  bool is_fused = min64(m, n) <= 1 || max64(m, n) <= FUSED_SIDE;
  if (!target->part_terms || !is_plain || is_fused || splits_rows_of_batch(node) ||
      !pass_enabled(rw->options, PASS_SIMPLIFY) || (dtype_is_half(node->dtype) && (m | n | k) % ALIGNED == 0))
    return NULL;
  int64_t tiles = node_size(node) / m / n * ceil_div(m, TILE_SIDE) * ceil_div(n, TILE_SIDE);
  int64_t parts = min64(k / target->part_terms, WAVES * target->cores / tiles);
  if (parts < LEAST_PARTS) return NULL;
  int64_t length = k / parts / ALIGNED * ALIGNED;
  parts = k / length;
  a = build_widened(g, a);
  b = build_matrix_transpose(g, build_widened(g, b));
  Node *partials = build_matmul(g, in_parts(g, a, parts, length),
                                build_matrix_transpose(g, in_parts(g, b, parts, length)));
  Node *sum = build_reshape(g, build_reduce(g, REDUCER_SUM, partials, axis_bit(1)), node->shape);
  int64_t done = parts * length;
  if (done < k)
    sum = build_add(g, sum,
                    build_matmul(g, build_slice_axis(g, a, last, done, k - done, 1),
                                 build_matrix_transpose(g, build_slice_axis(g, b, last, done, k - done, 1))));
  return build_narrowed(g, sum, node->dtype);
}
