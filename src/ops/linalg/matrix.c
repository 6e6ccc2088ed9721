#include "ops/linalg/matrix.h"

#include "base/numbers.h"
#include "graph/arithmetic.h"

Node *matrix_adjoint(Graph *g, Node *a) { return build_matrix_transpose(g, conjugated(g, a)); }

static Node *part_mask(Graph *g, int64_t rows, int64_t columns, MatrixPart part) {
  static const Prim row_against_column[] = {
      [LOWER] = PRIM_GREATER_EQUAL, [STRICTLY_LOWER] = PRIM_GREATER, [UPPER] = PRIM_LESS_EQUAL,
      [STRICTLY_UPPER] = PRIM_LESS, [DIAGONAL] = PRIM_EQUAL,
  };
  return build_binary(g, row_against_column[part], build_iota_along(g, rows, 0, 2), build_iota(g, columns));
}

Node *matrix_part(Graph *g, Node *a, MatrixPart part) {
  return kept_where(g, part_mask(g, node_dim(a, -2), node_dim(a, -1), part), a);
}

Node *matrix_identity(Graph *g, DType dtype, int64_t rows, int64_t columns) {
  return build_astype(g, part_mask(g, rows, columns, DIAGONAL), dtype);
}

Node *matrix_corner(Graph *g, Node *a, int64_t rows, int64_t columns) {
  int last = a->shape.rank - 1;
  return build_slice_axis(g, build_slice_axis(g, a, last - 1, 0, rows, 1), last, 0, columns, 1);
}

Node *matrix_row(Graph *g, Node *vector) { return build_expand_dims(g, vector, vector->shape.rank - 1); }

Node *matrix_column(Graph *g, Node *vector) { return build_expand_dims(g, vector, vector->shape.rank); }

Node *inverse_permutation(Graph *g, Node *order) {
  return build_sort(g, PRIM_ARGSORT, order, order->shape.rank - 1);
}

Node *matrix_rows_in_order(Graph *g, Node *a, Node *order) {
  int64_t count = shape_size(matrix_batch(a)), rows = node_dim(a, -2);
  order = build_broadcast(g, order, (Shape){a->shape.rank - 1, a->shape.dims});
  Node *index = build_reshape(g, build_astype(g, order, index_type(rows)), SHAPE(count, rows, 1));
  Node *matrices = build_reshape(g, a, SHAPE(count, rows, node_dim(a, -1)));
  return build_reshape(g, build_gather(g, matrices, index), a->shape);
}

static Shape batched(Graph *g, Shape batch, Shape inner) {
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, batch.rank + inner.rank);
  for (int i = 0; i < batch.rank + inner.rank; i++)
    dims[i] = i < batch.rank ? batch.dims[i] : inner.dims[i - batch.rank];
  return (Shape){batch.rank + inner.rank, dims};
}

static const char *op_for_errors(const Graph *g) { return g->op ? g->op : "linalg"; }

Node *matrix_batched_with(Graph *g, Node *a, const Node *other) {
  Shape batch;
  if (!shape_broadcast(g->cx, matrix_batch(a), matrix_batch(other), &batch))
    graph_fail(g, "the batch axes of %s and %s do not broadcast together", node_type_text(g, a),
               node_type_text(g, other));
  return build_broadcast(g, a, batched(g, batch, SHAPE(node_dim(a, -2), node_dim(a, -1))));
}

Node *build_triangular_solve(Graph *g, Node *a, Node *b, MatrixPart part) {
  DType dtype = dtype_promote(a->dtype, b->dtype);
  a = matrix_batched_with(g, build_astype(g, a, dtype), b);
  b = matrix_batched_with(g, build_astype(g, b, dtype), a);
  if (!node_size(b)) return b;
  LinalgAttrs attrs = {.op = op_for_errors(g),
                       .upper = part == UPPER || part == STRICTLY_UPPER,
                       .unit_diagonal = part == STRICTLY_LOWER || part == STRICTLY_UPPER};
  return graph_add(g, (Node){.prim = PRIM_TRIANGULAR_SOLVE,
                             .dtype = dtype,
                             .shape = b->shape,
                             OPERANDS(a, b),
                             WITH_ATTRS(attrs)});
}

Node *build_cholesky(Graph *g, Node *a) {
  if (!node_size(a)) return a;
  LinalgAttrs attrs = {.op = op_for_errors(g)};
  return graph_add(
      g, (Node){.prim = PRIM_CHOLESKY, .dtype = a->dtype, .shape = a->shape, OPERANDS(a), WITH_ATTRS(attrs)});
}

// Gives the number of results.
static int factor_types(Graph *g, Prim prim, const Node *a, bool vectors, ArrayType *types) {
  int64_t m = node_dim(a, -2), n = node_dim(a, -1), k = min64(m, n);
  DType dtype = prim == PRIM_EIG ? DT_COMPLEX64 : a->dtype;
  DType of_values = prim != PRIM_EIG && dtype == DT_COMPLEX64 ? DT_FLOAT32 : dtype;
  Shape batch = matrix_batch(a);
  switch (prim) {
  case PRIM_LU:
    types[0] = (ArrayType){dtype, a->shape};
    types[1] = (ArrayType){DT_UINT32, batched(g, batch, SHAPE(k))};
    types[2] = (ArrayType){DT_UINT32, batched(g, batch, SHAPE(m))};
    return 3;
  case PRIM_QR:
    types[0] = (ArrayType){dtype, batched(g, batch, SHAPE(m, k))};
    types[1] = (ArrayType){dtype, batched(g, batch, SHAPE(k, n))};
    return 2;
  default:
    types[0] = (ArrayType){of_values, batched(g, batch, SHAPE(k))};
    if (!vectors) return 1;
    types[1] = (ArrayType){dtype, batched(g, batch, SHAPE(m, m))};
    types[2] = (ArrayType){dtype, batched(g, batch, SHAPE(n, n))};
    return prim == PRIM_SVD ? 3 : 2;
  }
}

// An empty matrix may still have a basis or an order of rows: the plain one.
static Node *factor_of_empty(Graph *g, const Node *a, ArrayType type) {
  const int64_t *end = type.shape.dims + type.shape.rank;
  Node *plain = type.shape.rank == a->shape.rank ? matrix_identity(g, type.dtype, end[-2], end[-1])
                                                 : build_astype(g, build_iota(g, end[-1]), type.dtype);
  return build_broadcast(g, plain, type.shape);
}

Factors build_factors(Graph *g, Prim prim, Node *a, LinalgAttrs attrs) {
  ArrayType types[MAX_RESULTS];
  int count = factor_types(g, prim, a, attrs.vectors, types);
  attrs.op = op_for_errors(g);
  Node *call =
      node_size(a)
          ? graph_add(
                g,
                (Node){.prim = prim, OPERANDS(a), WITH_ATTRS(attrs), .result_count = count, .results = types})
          : NULL;
  Factors factors = {0};
  for (int i = 0; i < count; i++)
    factors.parts[i] = call ? build_result(g, call, i) : factor_of_empty(g, a, types[i]);
  return factors;
}

Factors unpack_lu(Graph *g, Node *packed) {
  int64_t m = node_dim(packed, -2), n = node_dim(packed, -1), k = min64(m, n);
  Node *below = matrix_corner(g, packed, m, k);
  Node *lower =
      build_select(g, part_mask(g, m, k, STRICTLY_LOWER), below, matrix_identity(g, packed->dtype, m, k));
  return (Factors){{lower, matrix_part(g, matrix_corner(g, packed, k, n), UPPER)}};
}

Node *solve_by_lu(Graph *g, Factors lu, Node *b) {
  b = matrix_rows_in_order(g, matrix_batched_with(g, b, lu.parts[0]), lu.parts[2]);
  return build_triangular_solve(g, lu.parts[0], build_triangular_solve(g, lu.parts[0], b, STRICTLY_LOWER),
                                UPPER);
}

Factors log_determinant_by_lu(Graph *g, Factors lu) {
  const Node *a = lu.parts[0];
  Axes columns = axis_bit(a->shape.rank - 1), rows = columns >> 1;
  Node *diagonal = build_squeeze(g, summed(g, matrix_part(g, lu.parts[0], DIAGONAL), columns), columns);
  diagonal = build_astype(g, diagonal, DT_FLOAT64);
  Node *signs = build_unary(g, PRIM_SIGN, diagonal);
  Node *swapped = build_binary(g, PRIM_NOT_EQUAL, lu.parts[1], build_iota(g, node_dim(a, -1)));
  Node *sign = build_reduce(g, REDUCER_PRODUCT, build_select(g, swapped, negated(g, signs), signs), rows);
  Node *logarithm = summed(g, build_unary(g, PRIM_LOG, build_unary(g, PRIM_ABS, diagonal)), rows);
  return (Factors){{build_squeeze(g, plus(g, sign, 0), rows), build_squeeze(g, logarithm, rows)}}; // never -0
}
