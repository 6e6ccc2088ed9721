// What the checks of single nodes share.
#pragma once

#include "graph/graph.h"

// Gives the condition that the node breaks, or NULL. Its operands have passed already.
typedef const char *Check(const Node *node);

#define REQUIRE(condition)                                                                                   \
  do {                                                                                                       \
    if (!(condition)) return #condition;                                                                     \
  } while (0)
#define HAS_ATTRS(Type) (node->attrs_size == sizeof(Type))

// basic.c
Check check_map, check_select, check_astype, check_bitcast, check_index, check_constant, check_iota;
Check check_same_order, check_broadcast, check_transpose, check_slice, check_as_strided, check_pad;
Check check_concatenate, check_gather, check_reinterpret, check_result, check_slice_update, check_scatter;
Check check_reduce, check_scan;
// composites.c
Check check_gelu, check_rows, check_norm, check_matmul, check_segmented_matmul, check_block_matmul,
    check_dequantize;
Check check_contraction, check_convolution, check_attention, check_gated_delta, check_sort, check_fft;
Check check_linalg;

static inline bool is_like(const Node *a, const Node *b) {
  return a->dtype == b->dtype && shape_equal(a->shape, b->shape);
}

// Equal ranks, and equal extents but along `axes`.
static inline bool agree_beside(Shape a, Shape b, Axes axes) {
  if (a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; axis++)
    if (!axes_have(axes, axis) && a.dims[axis] != b.dims[axis]) return false;
  return true;
}

static inline Axes last_axes(const Node *node, int count) {
  return node->shape.rank < count ? 0 : axes_below(count) << (node->shape.rank - count);
}

static inline bool is_reduced(Shape result, Shape x, Axes axes) {
  return !(axes >> x.rank) && agree_beside(result, x, axes) && shape_size_of(result, axes) == 1;
}
