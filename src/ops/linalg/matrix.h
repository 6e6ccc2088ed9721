// Matrices in the last two axes, and the calls of linear algebra on them.
#pragma once

#include "graph/build.h"
#include "graph/decompose.h"

typedef enum { LOWER, STRICTLY_LOWER, UPPER, STRICTLY_UPPER, DIAGONAL } MatrixPart;

Node *matrix_adjoint(Graph *g, Node *a);
// Zeros outside the part.
Node *matrix_part(Graph *g, Node *a, MatrixPart part);
Node *matrix_identity(Graph *g, DType dtype, int64_t rows, int64_t columns);
// The first rows and columns.
Node *matrix_corner(Graph *g, Node *a, int64_t rows, int64_t columns);
// A vector in the last axis as a matrix of one row, or of one column.
Node *matrix_row(Graph *g, Node *vector);
Node *matrix_column(Graph *g, Node *vector);
// `a` broadcast to the batch axes that it has together with `other`.
Node *matrix_batched_with(Graph *g, Node *a, const Node *other);
// Of each permutation in the last axis.
Node *inverse_permutation(Graph *g, Node *order);
// Row i of the result is row order[i] of `a`.
Node *matrix_rows_in_order(Graph *g, Node *a, Node *order);

// TRIANGULAR_SOLVE; it broadcasts the batch axes. A strict part stands for a triangle with a unit diagonal.
Node *build_triangular_solve(Graph *g, Node *a, Node *b, MatrixPart part);
Node *build_cholesky(Graph *g, Node *a);

typedef struct {
  Node *parts[MAX_RESULTS];
} Factors;

// LU, QR, SVD, EIGH or EIG, with the results of graph/attrs.h. The attributes need no `op`.
Factors build_factors(Graph *g, Prim prim, Node *a, LinalgAttrs attrs);
// L [m, k] and U [k, n] from the packed factors of LU.
Factors unpack_lu(Graph *g, Node *packed);
// These take the results of LU for square matrices.
Node *solve_by_lu(Graph *g, Factors lu, Node *b);
// The sign of the determinant and the logarithm of its size, both in float64.
Factors log_determinant_by_lu(Graph *g, Factors lu);
