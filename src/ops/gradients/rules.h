// The gradient rule of each primitive. For complex values a rule multiplies by the conjugate of the
// derivative, as MLX does.
#pragma once

#include "graph/build.h"

// One step of the backward pass. The node is not empty, and at least one of its operands is wanted.
typedef struct {
  Graph *g;
  Node *node;
  Node *const *operands;
  Node *cotangent;         // of its value, or of its first result
  Node *const *cotangents; // of each result; NULL stands for zeros
  const bool *wanted;      // for each operand
  // Where the rule puts them, in any type. One left NULL is zero, and one that is not wanted is ignored.
  Node **gradients;
} Pullback;

typedef void GradientRule(const Pullback *p);
extern GradientRule *const gradient_rules[PRIM_COUNT];

// `value`, a function of `argument`, with a rule of its own where that of its steps would fail. The rule
// finds the argument as operand 1.
Node *build_with_gradient(Graph *g, Node *value, Node *argument, GradientRule *rule);

// For a primitive that is piecewise constant, or has no operands.
GradientRule gradient_none;
// For one that has no usable derivative.
GradientRule gradient_refused;
// Differentiates a composite's decomposition.
GradientRule gradient_by_decomposition;

GradientRule gradient_identity, gradient_negative, gradient_abs, gradient_complex_parts, gradient_function;
GradientRule gradient_add, gradient_subtract, gradient_multiply, gradient_divide, gradient_remainder;
GradientRule gradient_power, gradient_choice, gradient_logaddexp, gradient_arctan2, gradient_select;
GradientRule gradient_gelu, gradient_sign, gradient_copy, gradient_reinterpret;

GradientRule gradient_reshape, gradient_transpose, gradient_slice, gradient_as_strided;
GradientRule gradient_pad, gradient_concatenate, gradient_gather, gradient_slice_update, gradient_scatter;

GradientRule gradient_reduce, gradient_scan, gradient_sort;
GradientRule gradient_softmax, gradient_logsumexp, gradient_variance, gradient_norm;

GradientRule gradient_matmul, gradient_broadcast, gradient_convolution, gradient_attention, gradient_fft;
GradientRule gradient_triangular_solve, gradient_cholesky, gradient_lu, gradient_qr, gradient_svd;
GradientRule gradient_eigh, gradient_pseudoinverse, gradient_determinant;

// Whether it is a view of the constant +0.
bool is_zeros(const Node *x);
// The sum of a value's cotangents. Reorders `terms`.
Node *build_cotangent_sum(Graph *g, Node **terms, size_t count);
// Zeros [B, extent, W] with the updates added, in the form of SCATTER.
Node *build_scatter_sum(Graph *g, int64_t extent, Node *index, Node *updates, bool unique);
// Adds each element of `updates` to the place along the axis that `index` gives for it.
Node *build_scatter_along(Graph *g, Node *updates, Node *index, int axis);
// x if the node is the square of abs(x), and otherwise NULL. `magnitudes` gets the nodes of the absolute
// value, and NULL for the rest.
enum { MOST_MAGNITUDES = 4 };
Node *squared_magnitude_of(const Node *node, const Node *magnitudes[MOST_MAGNITUDES]);
