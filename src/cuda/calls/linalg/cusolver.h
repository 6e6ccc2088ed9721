// cuSOLVER's routines, on batches of dense column-major matrices.
#pragma once

#include "cuda/actions.h"

// As in LAPACK, each overwrites `a`, and reads only the lower triangle of a Hermitian one.
typedef enum {
  ROUTINE_CHOLESKY,
  ROUTINE_LU,         // `values` are int64 pivots, counted from 1
  ROUTINE_REFLECTORS, // of a QR factorisation, with their scales in `values`
  ROUTINE_FORM_Q,     // from the first min(m, n) reflectors, in their columns
  ROUTINE_EIGH,       // `values` are the eigenvalues, and `a` their vectors
  ROUTINE_EIG, // `values` are complex; the vectors in `right` of a real matrix hold pairs as two columns
  ROUTINE_SVD, // m >= n; `left` is U and `right` the adjoint of V
  ROUTINE_SMALL_SVD, // up to MAX_SMALL_SVD a side, all at once; `right` is V itself
} Routine;

#define MAX_SMALL_SVD 32

// An array for each matrix of the batch.
typedef struct {
  Place first;
  int64_t bytes;
} Batched;

typedef struct {
  DType dtype;
  int64_t count, m, n;
  bool vectors;
  Batched a, values, left, right;
  Batched info; // an int: not 0 where the routine failed
} Matrices;

void add_routine(Lowering *lowering, Routine routine, const Matrices *matrices);
