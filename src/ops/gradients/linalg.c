// Gradients of the factorisations. Where a call reads one triangle, only that triangle gets a gradient.
// In the comments, ' is the adjoint and dX the cotangent of X.
#include "base/numbers.h"
#include "ops/arithmetic.h"
#include "ops/gradients/rules.h"
#include "ops/linalg/matrix.h"

// a' @ b and a @ b'.
static Node *adjoint_times(Graph *g, Node *a, Node *b) { return build_matmul(g, matrix_adjoint(g, a), b); }
static Node *times_adjoint(Graph *g, Node *a, Node *b) { return build_matmul(g, a, matrix_adjoint(g, b)); }

// x with x @ triangle' = b.
static Node *over_adjoint(Graph *g, Node *b, Node *triangle, MatrixPart part) {
  return matrix_adjoint(g, build_triangular_solve(g, triangle, matrix_adjoint(g, b), part));
}

static Node *lower_with_half_diagonal(Graph *g, Node *a) {
  return build_add(g, matrix_part(g, a, STRICTLY_LOWER), times(g, matrix_part(g, a, DIAGONAL), 0.5));
}

static Node *plus_adjoint(Graph *g, Node *a) { return build_add(g, a, matrix_adjoint(g, a)); }

// From the gradient of a Hermitian matrix to that of the lower triangle which stands for it.
static Node *fold_to_lower(Graph *g, Node *gradient) {
  return lower_with_half_diagonal(g, plus_adjoint(g, gradient));
}

static Node *cotangent_or_zeros(const Pullback *p, int index) {
  ArrayType type = p->node->results[index];
  return p->cotangents[index] ? p->cotangents[index] : build_full(p->g, type.dtype, type.shape, 0);
}

// Along an axis that counts from the end.
static Node *past(Graph *g, Node *a, int axis, int64_t start) {
  return build_slice_axis(g, a, a->shape.rank + axis, start, node_dim(a, axis) - start, 1);
}

static Node *joined(Graph *g, Node *a, Node *b, int axis) {
  return build_concatenate(g, (Node *[]){a, b}, 2, a->shape.rank + axis);
}

void gradient_triangular_solve(const Pullback *p) {
  static const MatrixPart parts[2][2] = {{LOWER, STRICTLY_LOWER}, {UPPER, STRICTLY_UPPER}};
  Graph *g = p->g;
  const LinalgAttrs *attrs = p->node->attrs;
  MatrixPart read = parts[attrs->upper][attrs->unit_diagonal],
             mirrored = parts[!attrs->upper][attrs->unit_diagonal];
  p->gradients[1] = build_triangular_solve(g, matrix_adjoint(g, p->operands[0]), p->cotangent, mirrored);
  p->gradients[0] = matrix_part(g, negated(g, times_adjoint(g, p->gradients[1], p->node)), read);
}

void gradient_cholesky(const Pullback *p) {
  Graph *g = p->g;
  Node *upper = matrix_adjoint(g, p->node);
  Node *inner = lower_with_half_diagonal(g, build_matmul(g, upper, p->cotangent));
  p->gradients[0] =
      fold_to_lower(g, over_adjoint(g, build_triangular_solve(g, upper, inner, UPPER), upper, UPPER));
}

// The leading square is factored, and what lies beside or below it comes from a triangular solve.
void gradient_lu(const Pullback *p) {
  if (!p->cotangent) return;
  Graph *g = p->g;
  Node *packed = build_result(g, p->node, 0);
  int64_t m = node_dim(packed, -2), n = node_dim(packed, -1), k = min64(m, n);
  Factors square = unpack_lu(g, matrix_corner(g, packed, k, k));
  Node *l_adjoint = matrix_adjoint(g, square.parts[0]), *u = square.parts[1];
  Node *dl = matrix_corner(g, p->cotangent, k, k), *du = dl, *rest = NULL;
  if (n > k) {
    rest = build_triangular_solve(g, l_adjoint, past(g, p->cotangent, -1, k), STRICTLY_UPPER);
    dl = build_subtract(g, dl, times_adjoint(g, rest, past(g, packed, -1, k)));
  } else if (m > k) {
    rest = over_adjoint(g, past(g, p->cotangent, -2, k), u, UPPER);
    du = build_subtract(g, du, adjoint_times(g, past(g, packed, -2, k), rest));
  }
  Node *inner = build_add(g, matrix_part(g, build_matmul(g, l_adjoint, dl), STRICTLY_LOWER),
                          matrix_part(g, times_adjoint(g, du, u), UPPER));
  Node *gradient = over_adjoint(g, build_triangular_solve(g, l_adjoint, inner, STRICTLY_UPPER), u, UPPER);
  if (rest) gradient = joined(g, gradient, rest, n > k ? -1 : -2);
  p->gradients[0] = matrix_rows_in_order(g, gradient, inverse_permutation(g, build_result(g, p->node, 2)));
}

// For a wide matrix, the columns of R past the square are Q' times those of the operand.
void gradient_qr(const Pullback *p) {
  Graph *g = p->g;
  Node *a = p->operands[0], *q = build_result(g, p->node, 0);
  Node *dq = cotangent_or_zeros(p, 0), *dr = cotangent_or_zeros(p, 1), *rest = NULL;
  int64_t k = node_dim(q, -1);
  if (node_dim(a, -1) > k) {
    rest = build_matmul(g, q, past(g, dr, -1, k));
    dq = build_add(g, dq, times_adjoint(g, past(g, a, -1, k), past(g, dr, -1, k)));
  }
  Node *r = matrix_corner(g, build_result(g, p->node, 1), k, k);
  Node *inner = build_subtract(g, times_adjoint(g, r, matrix_corner(g, dr, k, k)), adjoint_times(g, dq, q));
  inner = plus_adjoint(g, lower_with_half_diagonal(g, inner));
  Node *gradient = over_adjoint(g, build_add(g, dq, build_matmul(g, q, inner)), r, UPPER);
  p->gradients[0] = rest ? joined(g, gradient, rest, -1) : gradient;
}

// The node's results, from a second call if it left the vectors out.
static Factors with_vectors(const Pullback *p) {
  if (!ATTRS(LinalgAttrs, p->node)->vectors)
    return build_factors(p->g, p->node->prim, p->operands[0], (LinalgAttrs){.vectors = true});
  Node *third = p->node->prim == PRIM_SVD ? build_result(p->g, p->node, 2) : NULL;
  return (Factors){{build_result(p->g, p->node, 0), build_result(p->g, p->node, 1), third}};
}

static Node *quotient_or_zero(Graph *g, Node *a, Node *b) {
  Node *zero = is_zero(g, b);
  return replaced_where(g, zero, build_divide(g, a, replaced_where(g, zero, b, 1)), 0);
}

// a[i, j] / (values[j] - values[i]). Vectors with equal values may turn freely among themselves, so such a
// pair adds nothing.
static Node *over_gaps(Graph *g, Node *a, Node *values) {
  return quotient_or_zero(g, a, build_subtract(g, matrix_row(g, values), matrix_column(g, values)));
}

void gradient_eigh(const Pullback *p) {
  Graph *g = p->g;
  Factors factors = with_vectors(p);
  Node *v = factors.parts[1], *left = build_multiply(g, v, matrix_row(g, cotangent_or_zeros(p, 0)));
  if (p->cotangents[1]) {
    Node *turns = over_gaps(g, adjoint_times(g, v, p->cotangents[1]), factors.parts[0]);
    left = build_add(g, left, build_matmul(g, v, turns));
  }
  p->gradients[0] = fold_to_lower(g, times_adjoint(g, left, v));
}

// What the cotangent of the square basis U adds to the gradient, before that is multiplied by the k vectors
// of the other side.
static Node *basis_share(Graph *g, Node *u, Node *du, Node *values) {
  int64_t m = node_dim(u, -1), k = node_dim(values, -1);
  Node *turns = adjoint_times(g, u, du), *zero = build_number(g, values->dtype, 0);
  turns = build_subtract(g, turns, matrix_adjoint(g, turns));
  Node *squares = build_pad_axis(g, squared(g, values), values->shape.rank - 1, 0, m - k, zero);
  Node *inner =
      build_multiply(g, matrix_corner(g, over_gaps(g, turns, squares), m, k), matrix_row(g, values));
  if (u->dtype == DT_COMPLEX64) { // each side answers for half of a pair's change of phase
    Node *phases = matrix_part(g, matrix_corner(g, turns, m, k), DIAGONAL);
    inner = build_add(g, inner, quotient_or_zero(g, phases, times(g, matrix_row(g, values), 4)));
  }
  return build_matmul(g, u, inner);
}

void gradient_svd(const Pullback *p) {
  Graph *g = p->g;
  Factors factors = with_vectors(p);
  Node *values = factors.parts[0], *u = factors.parts[1], *v = matrix_adjoint(g, factors.parts[2]);
  int64_t k = node_dim(values, -1);
  Node *thin_u = matrix_corner(g, u, node_dim(u, -1), k), *thin_v = matrix_corner(g, v, node_dim(v, -1), k);
  Node *left = build_multiply(g, thin_u, matrix_row(g, cotangent_or_zeros(p, 0)));
  if (p->cotangents[1]) left = build_add(g, left, basis_share(g, u, p->cotangents[1], values));
  p->gradients[0] = times_adjoint(g, left, thin_v);
  if (p->cotangents[2]) {
    Node *right = basis_share(g, v, matrix_adjoint(g, p->cotangents[2]), values);
    p->gradients[0] = build_add(g, p->gradients[0], times_adjoint(g, thin_u, right));
  }
}
