// mx.linalg.
#include <float.h>

#include "base/numbers.h"
#include "graph/arithmetic.h"
#include "ops/gradients/rules.h"
#include "ops/linalg/matrix.h"
#include "ops/linalg/norm.h"

// What an op asks of its matrices, beyond float32 or float64.
enum { ANY_SHAPE = 0, SQUARE = 1, OR_COMPLEX = 2, OR_ANY_REAL = 4 };

static Node *arg_matrix(const Call *call, int needs) {
  Graph *g = call->g;
  Node *a = arg_array(call, "a");
  bool is_allowed = a->dtype == DT_COMPLEX64 ? needs & OR_COMPLEX : needs & OR_ANY_REAL;
  if (a->dtype != DT_FLOAT32 && a->dtype != DT_FLOAT64 && !is_allowed)
    graph_fail(g, "needs float32%s, not %s", needs & OR_COMPLEX ? ", float64 or complex64" : " or float64",
               node_type_text(g, a));
  if (a->shape.rank < 2) graph_fail(g, "needs at least 2 dimensions, not %s", node_type_text(g, a));
  if (needs & SQUARE && node_dim(a, -1) != node_dim(a, -2))
    graph_fail(g, "needs square matrices, not %s", node_type_text(g, a));
  return a;
}

static Value tuple_of(const Call *call, Factors factors) {
  return arrays_value(call->cx, VALUE_TUPLE, factors.parts, factors.parts[2] ? 3 : 2);
}

static MatrixPart arg_triangle(const Call *call) { return arg_bool(call, "upper") ? UPPER : LOWER; }

static Node *identity_like(Graph *g, const Node *a) {
  return matrix_identity(g, a->dtype, node_dim(a, -1), node_dim(a, -1));
}

static Node *lower_cholesky(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_matrix(call, SQUARE);
  if (arg_triangle(call) == LOWER) return build_cholesky(g, a);
  return build_matrix_transpose(g, build_cholesky(g, build_matrix_transpose(g, a)));
}

static Node *lower_tri_inv(const Call *call) {
  Node *a = arg_matrix(call, SQUARE);
  MatrixPart part = arg_triangle(call);
  return matrix_part(call->g, build_triangular_solve(call->g, a, identity_like(call->g, a), part), part);
}

static Node *lower_cholesky_inv(const Call *call) {
  Node *inverse = lower_tri_inv(call), *transposed = build_matrix_transpose(call->g, inverse);
  return arg_triangle(call) == UPPER ? build_matmul(call->g, inverse, transposed)
                                     : build_matmul(call->g, transposed, inverse);
}

static Node *solve(Graph *g, Node *a, Node *b) {
  return solve_by_lu(g, build_factors(g, PRIM_LU, a, (LinalgAttrs){.must_be_regular = true}), b);
}

static Node *lower_inv(const Call *call) {
  Node *a = arg_matrix(call, SQUARE);
  return solve(call->g, a, identity_like(call->g, a));
}

enum { GENERAL, TRIANGULAR };

static Node *lower_solve(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_matrix(call, SQUARE), *b = arg_array(call, "b");
  bool is_vector = b->shape.rank == 1;
  if (b->dtype == DT_COMPLEX64) graph_fail(g, "needs real numbers, not %s", node_type_text(g, b));
  if (!b->shape.rank || node_dim(b, is_vector ? -1 : -2) != node_dim(a, -1))
    graph_fail(g, "the right side %s must have as many rows as %s", node_type_text(g, b),
               node_type_text(g, a));
  a = build_astype(g, a, dtype_promote(a->dtype, b->dtype));
  if (is_vector) b = matrix_column(g, b);
  Node *x = call->variant == GENERAL ? solve(g, a, b) : build_triangular_solve(g, a, b, arg_triangle(call));
  return is_vector ? build_squeeze(g, x, axis_bit(x->shape.rank - 1)) : x;
}

static Value lower_lu(const Call *call) {
  Factors lu = build_factors(call->g, PRIM_LU, arg_matrix(call, ANY_SHAPE), (LinalgAttrs){0});
  Factors triangles = unpack_lu(call->g, lu.parts[0]);
  return tuple_of(
      call, (Factors){{inverse_permutation(call->g, lu.parts[2]), triangles.parts[0], triangles.parts[1]}});
}

// The first two results of LU or QR.
static Value lower_factor_pair(const Call *call) {
  Factors factors = build_factors(call->g, call->variant, arg_matrix(call, ANY_SHAPE), (LinalgAttrs){0});
  return arrays_value(call->cx, VALUE_TUPLE, factors.parts, 2);
}

static Value lower_svd(const Call *call) {
  LinalgAttrs attrs = {.vectors = arg_bool(call, "compute_uv")};
  Factors svd = build_factors(call->g, PRIM_SVD, arg_matrix(call, OR_COMPLEX), attrs);
  if (!attrs.vectors) return array_value(call->cx, svd.parts[0]);
  return tuple_of(call, (Factors){{svd.parts[1], svd.parts[0], svd.parts[2]}});
}

// Of matrices with no more columns than rows. Singular values below `tolerance` times the largest count as
// zero.
static Node *pseudoinverse(Graph *g, Node *a, double tolerance) {
  int64_t m = node_dim(a, -2), n = node_dim(a, -1);
  // The SVD of a tall matrix would hold all m by m left vectors.
  if (m > n) {
    Factors qr = build_factors(g, PRIM_QR, a, (LinalgAttrs){0});
    return build_matmul(g, pseudoinverse(g, qr.parts[1], tolerance), build_matrix_transpose(g, qr.parts[0]));
  }
  Factors svd = build_factors(g, PRIM_SVD, a, (LinalgAttrs){.vectors = true});
  Node *values = matrix_row(g, svd.parts[0]);
  Node *negligible =
      build_binary(g, PRIM_LESS_EQUAL, values, times(g, matrix_corner(g, values, 1, 1), tolerance));
  Node *inverses = replaced_where(g, negligible, one_over(g, replaced_where(g, negligible, values, 1)), 0);
  return build_matmul(g, build_matrix_transpose(g, svd.parts[2]),
                      build_matrix_transpose(g, build_multiply(g, svd.parts[1], inverses)));
}

static Node *lower_pinv(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_matrix(call, ANY_SHAPE);
  if (!node_size(a)) return build_matrix_transpose(g, a);
  int64_t m = node_dim(a, -2), n = node_dim(a, -1);
  double tolerance = 10.0 * max64(m, n) * (a->dtype == DT_FLOAT64 ? DBL_EPSILON : FLT_EPSILON);
  if (m < n) a = build_matrix_transpose(g, a);
  Node *inverse = build_with_gradient(g, pseudoinverse(g, a, tolerance), a, gradient_pseudoinverse);
  return m < n ? build_matrix_transpose(g, inverse) : inverse;
}

static Value eigen_results(const Call *call, Prim prim, Node *a) {
  Factors factors = build_factors(call->g, prim, a, (LinalgAttrs){.vectors = call->variant});
  return call->variant ? tuple_of(call, factors) : array_value(call->cx, factors.parts[0]);
}

static Value lower_eig(const Call *call) {
  return eigen_results(call, PRIM_EIG, arg_matrix(call, SQUARE | OR_COMPLEX));
}

static Value lower_eigh(const Call *call) {
  Node *a = arg_matrix(call, SQUARE | OR_COMPLEX);
  bool reads_upper = arg_choice(call, "UPLO", CHOICES("L", "U", "l", "u")) % 2;
  return eigen_results(call, PRIM_EIGH, reads_upper ? matrix_adjoint(call->g, a) : a);
}

static Node *widened_float(Graph *g, Node *a) {
  return build_astype(g, a, dtype_widened(at_least_float(a->dtype)));
}

static Factors log_determinant(Graph *g, Node *a) {
  return log_determinant_by_lu(g, build_factors(g, PRIM_LU, widened_float(g, a), (LinalgAttrs){0}));
}

static Value lower_slogdet(const Call *call) {
  Node *a = arg_matrix(call, SQUARE | OR_ANY_REAL);
  Factors both = log_determinant(call->g, a);
  for (int i = 0; i < 2; i++) both.parts[i] = build_astype(call->g, both.parts[i], at_least_float(a->dtype));
  return tuple_of(call, both);
}

// Of the last rows and the given columns, by cofactors.
static Node *minor_determinant(Graph *g, Node *a, Axes columns) {
  int last = a->shape.rank - 1, count = __builtin_popcountll(columns), taken = 0;
  Node *row = build_slice_axis(g, a, last - 1, node_dim(a, last) - count, 1, 1), *sum = NULL;
  for (int column = 0; column < node_dim(a, last); column++) {
    if (!axes_have(columns, column)) continue;
    Node *term = build_slice_axis(g, row, last, column, 1, 1);
    if (count > 1) term = build_multiply(g, term, minor_determinant(g, a, columns ^ axis_bit(column)));
    sum = sum ? build_binary(g, taken % 2 ? PRIM_SUBTRACT : PRIM_ADD, sum, term) : term;
    taken++;
  }
  return sum;
}

static Node *lower_det(const Call *call) {
  enum { MOST_BY_COFACTORS = 3 };
  Graph *g = call->g;
  Node *a = arg_matrix(call, SQUARE | OR_ANY_REAL), *determinant;
  DType dtype = at_least_float(a->dtype);
  int64_t n = node_dim(a, -1);
  if (n && n <= MOST_BY_COFACTORS) {
    determinant = minor_determinant(g, widened_float(g, a), axes_below(n));
  } else {
    Factors both = log_determinant(g, a);
    determinant = build_multiply(g, both.parts[0], build_unary(g, PRIM_EXP, both.parts[1]));
    determinant = build_with_gradient(g, determinant, widened_float(g, a), gradient_determinant);
  }
  return build_astype(g, build_reshape(g, determinant, matrix_batch(a)), dtype);
}

// A missing third component is NULL.
static void read_components(const Call *call, const char *name, Node **components) {
  Node *x = arg_array(call, name);
  int axis = arg_axis(call, "axis", x->shape.rank);
  if (node_dim(x, axis) != 2 && node_dim(x, axis) != 3)
    graph_fail(call->g, "'%s' must have 2 or 3 entries on axis %d, not be %s", name, axis,
               node_type_text(call->g, x));
  for (int i = 0; i < node_dim(x, axis); i++) components[i] = build_slice_axis(call->g, x, axis, i, 1, 1);
}

static Node *lower_cross(const Call *call) {
  Graph *g = call->g;
  Node *a[3] = {0}, *b[3] = {0}, *components[3];
  read_components(call, "a", a);
  read_components(call, "b", b);
  const Node *like = build_multiply(g, a[0], b[0]);
  Node *zero = build_full(g, like->dtype, like->shape, 0);
  for (int i = 0; i < 3; i++) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    components[i] = build_subtract(g, a[j] && b[k] ? build_multiply(g, a[j], b[k]) : zero,
                                   a[k] && b[j] ? build_multiply(g, a[k], b[j]) : zero);
  }
  return build_concatenate(g, components, 3, arg_axis(call, "axis", like->shape.rank));
}

#define NORM "a, /, ord: str=None, axis=None, keepdims=False"

static const Op rows[] = {
    OP("linalg.cholesky", "a, upper=False", lower_cholesky),
    OP("linalg.cholesky_inv", "a, upper=False", lower_cholesky_inv),
    OP("linalg.cross", "a, b, axis=-1", lower_cross),
    OP("linalg.det", "a", lower_det),
    VALUE_OP("linalg.eig", "a", lower_eig, .variant = true),
    VALUE_OP("linalg.eigh", "a, UPLO: str='L'", lower_eigh, .variant = true),
    VALUE_OP("linalg.eigvals", "a", lower_eig, .variant = false),
    VALUE_OP("linalg.eigvalsh", "a, UPLO: str='L'", lower_eigh, .variant = false),
    OP("linalg.inv", "a", lower_inv),
    VALUE_OP("linalg.lu", "a", lower_lu),
    VALUE_OP("linalg.lu_factor", "a", lower_factor_pair, .variant = PRIM_LU),
    OP("linalg.norm", NORM, lower_linalg_norm),
    OP("linalg.pinv", "a", lower_pinv),
    VALUE_OP("linalg.qr", "a", lower_factor_pair, .variant = PRIM_QR),
    VALUE_OP("linalg.slogdet", "a", lower_slogdet),
    OP("linalg.solve", "a, b", lower_solve, .variant = GENERAL),
    OP("linalg.solve_triangular", "a, b, *, upper=False", lower_solve, .variant = TRIANGULAR),
    VALUE_OP("linalg.svd", "a, compute_uv=True", lower_svd),
    OP("linalg.tri_inv", "a, upper=False", lower_tri_inv),
    OP("matrix_norm", NORM, lower_linalg_norm),
};
DEFINE_FAMILY(linalg, rows);
