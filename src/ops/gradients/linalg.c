// Gradients of the factorisations. Where a call reads one triangle, only that triangle gets a gradient.
// In the comments, ' is the adjoint and dX the cotangent of X.
#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "graph/arithmetic.h"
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
  Node *last = build_result(p->g, p->node, p->node->result_count - 1);
  return (Factors){{build_result(p->g, p->node, 0), build_result(p->g, p->node, 1), last}};
}

static Node *quotient_or_zero(Graph *g, Node *a, Node *b) {
  Node *zero = is_zero(g, b);
  return replaced_where(g, zero, build_divide(g, a, replaced_where(g, zero, b, 1)), 0);
}

// a[i, j] / (values[j] - values[i]), with zeros on the diagonal.
static Node *over_gaps(Graph *g, Node *a, Node *values) {
  return quotient_or_zero(g, a, build_subtract(g, matrix_row(g, values), matrix_column(g, values)));
}

static Node *either(Graph *g, Node *a, Node *b) {
  return build_binary(g, PRIM_LOGICAL_OR, build_astype(g, a, DT_BOOL), build_astype(g, b, DT_BOOL));
}

// What a pair of vectors with equal values adds depends on how the result would treat them apart, which their
// cotangents do not tell. So `share` is NaN there, unless the result uses neither. `turns` is V' dV.
static Node *undefined_at_ties(Graph *g, Node *share, Node *turns, Node *values, Node *d_values) {
  int64_t n = node_dim(values, -1);
  Node *is_used = either(g, turns, matrix_row(g, d_values));
  is_used = either(g, is_used, build_matrix_transpose(g, is_used));
  Node *is_tie = build_binary(g, PRIM_EQUAL, matrix_row(g, values), matrix_column(g, values));
  is_tie = replaced_where(g, matrix_identity(g, DT_BOOL, n, n), is_tie, false);
  return replaced_where(g, build_binary(g, PRIM_LOGICAL_AND, is_tie, is_used), share, NAN);
}

void gradient_eigh(const Pullback *p) {
  Graph *g = p->g;
  Factors factors = with_vectors(p);
  Node *v = factors.parts[1], *left = build_multiply(g, v, matrix_row(g, cotangent_or_zeros(p, 0)));
  if (p->cotangents[1]) {
    Node *values = factors.parts[0], *turns = adjoint_times(g, v, p->cotangents[1]);
    turns = undefined_at_ties(g, over_gaps(g, turns, values), turns, values, cotangent_or_zeros(p, 0));
    left = build_add(g, left, build_matmul(g, v, turns));
  }
  p->gradients[0] = fold_to_lower(g, times_adjoint(g, left, v));
}

// Whether a cotangent was built with zeros from place `k` of an axis on, as that of a slice is.
static bool ends_in_zeros(const Node *x, int axis, int64_t k, int depth) {
  if (k >= node_dim(x, axis)) return true;
  if (!depth || !x->operand_count) return false;
  const Node *last = x->operands[x->operand_count - 1];
  switch (x->prim) {
  case PRIM_PAD: {
    int64_t low = ATTRS(int64_t, x)[axis];
    return is_zeros(last) && k >= low && ends_in_zeros(x->operands[0], axis, k - low, depth - 1);
  }
  case PRIM_ADD:
    return ends_in_zeros(x->operands[0], axis, k, depth - 1) && ends_in_zeros(last, axis, k, depth - 1);
  case PRIM_CONCATENATE:
    return is_zeros(last) && node_dim(x, axis) - node_dim(last, axis) <= k &&
           ATTRS(ConcatenateAttrs, x)->axis == axis;
  default: return false;
  }
}

// The first k vectors of one side of an SVD, as columns, and the others if their cotangent may not be zero.
typedef struct {
  Node *u, *du, *others, *d_others;
} Basis;

static Node *vectors_of(Graph *g, Node *square, bool are_rows, int64_t first, int64_t end) {
  Node *vectors = build_slice_axis(g, square, square->shape.rank - 1 - are_rows, first, end - first, 1);
  return are_rows ? matrix_adjoint(g, vectors) : vectors;
}

static Basis basis_of(Graph *g, Node *square, Node *cotangent, bool are_rows, int64_t k) {
  enum { DEPTH = 6 };
  Basis basis = {.u = vectors_of(g, square, are_rows, 0, k)};
  if (!cotangent) return basis;
  basis.du = vectors_of(g, cotangent, are_rows, 0, k);
  if (ends_in_zeros(cotangent, square->shape.rank - 1 - are_rows, k, DEPTH)) return basis;
  basis.others = vectors_of(g, square, are_rows, k, node_dim(square, -1));
  basis.d_others = vectors_of(g, cotangent, are_rows, k, node_dim(square, -1));
  return basis;
}

// What the cotangent of a basis adds to the gradient, before that is multiplied by the vectors of the other
// side.
static Node *basis_share(Graph *g, Basis b, Node *values, Node *d_values) {
  Node *turns = adjoint_times(g, b.u, b.du), *skew = build_subtract(g, turns, matrix_adjoint(g, turns));
  Node *row = matrix_row(g, values), *inner = build_multiply(g, over_gaps(g, skew, squared(g, values)), row);
  if (b.u->dtype == DT_COMPLEX64) // each side answers for half of a pair's change of phase
    inner = build_add(g, inner, quotient_or_zero(g, matrix_part(g, skew, DIAGONAL), times(g, row, 4)));
  Node *share = build_matmul(g, b.u, undefined_at_ties(g, inner, turns, values, d_values));
  if (node_dim(b.u, -2) == node_dim(b.u, -1)) return share;
  // The other vectors have the value 0.
  Node *outside = build_subtract(g, b.du, build_matmul(g, b.u, turns));
  if (b.others)
    outside = build_subtract(g, outside, build_matmul(g, b.others, adjoint_times(g, b.d_others, b.u)));
  Node *is_undefined =
      build_binary(g, PRIM_LOGICAL_AND, is_zero(g, row), either(g, outside, matrix_row(g, d_values)));
  return build_add(g, share, replaced_where(g, is_undefined, quotient_or_zero(g, outside, row), NAN));
}

void gradient_svd(const Pullback *p) {
  Graph *g = p->g;
  Factors factors = with_vectors(p);
  Node *values = factors.parts[0], *d_values = cotangent_or_zeros(p, 0);
  Basis left = basis_of(g, factors.parts[1], p->cotangents[1], false, node_dim(values, -1));
  Basis right = basis_of(g, factors.parts[2], p->cotangents[2], true, node_dim(values, -1));
  Node *of_left = build_multiply(g, left.u, matrix_row(g, d_values));
  if (left.du) of_left = build_add(g, of_left, basis_share(g, left, values, d_values));
  p->gradients[0] = times_adjoint(g, of_left, right.u);
  if (right.du)
    p->gradients[0] =
        build_add(g, p->gradients[0], times_adjoint(g, left.u, basis_share(g, right, values, d_values)));
}

// With P the pseudoinverse of a tall A: -P' dP P' + (I - A P) dP' P P' + P' P dP' (I - P A). Unlike the
// gradient of an SVD, it holds where singular values are equal.
void gradient_pseudoinverse(const Pullback *p) {
  Graph *g = p->g;
  Node *inverse = p->node, *a = p->operands[1];
  Node *inner = times_adjoint(g, p->cotangent, inverse);
  Node *tall = adjoint_times(g, p->cotangent, times_adjoint(g, inverse, inverse));
  tall = build_subtract(g, tall, build_matmul(g, a, build_matmul(g, inverse, tall)));
  Node *wide = matrix_adjoint(g, inner);
  wide = build_subtract(g, wide, build_matmul(g, wide, build_matmul(g, inverse, a)));
  p->gradients[1] = build_add(g, tall, adjoint_times(g, inverse, build_subtract(g, wide, inner)));
}

// The determinant times the inverse's transpose. That is the matrix of cofactors, which a singular matrix has
// too: a zero pivot moves by one rounding error.
void gradient_determinant(const Pullback *p) {
  Graph *g = p->g;
  Node *a = p->operands[1];
  int64_t n = node_dim(a, -1);
  Factors lu = build_factors(g, PRIM_LU, a, (LinalgAttrs){0});
  Axes matrix = axes_below(a->shape.rank) & ~axes_below(a->shape.rank - 2);
  Node *largest = build_stop_gradient(g, build_reduce(g, REDUCER_MAX, build_unary(g, PRIM_ABS, a), matrix));
  Node *nudge = times(g, replaced_where(g, is_zero(g, largest), largest, 1),
                      a->dtype == DT_FLOAT64 ? DBL_EPSILON : FLT_EPSILON);
  Node *is_lost =
      build_binary(g, PRIM_LOGICAL_AND, is_zero(g, lu.parts[0]), matrix_identity(g, DT_BOOL, n, n));
  lu.parts[0] = build_add(g, lu.parts[0], kept_where(g, is_lost, nudge));
  Factors both = log_determinant_by_lu(g, lu);
  Node *scale = build_multiply(g, build_multiply(g, p->cotangent, both.parts[0]),
                               build_unary(g, PRIM_EXP, both.parts[1]));
  Node *inverse = solve_by_lu(g, lu, matrix_identity(g, a->dtype, n, n));
  scale = replaced_where(g, is_zero(g, largest), matrix_column(g, matrix_column(g, scale)), 0);
  p->gradients[1] = build_multiply(g, scale, build_matrix_transpose(g, inverse));
}
