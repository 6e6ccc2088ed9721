// Which elements of its operands a primitive reads for one element of its own.
#pragma once

#include "compile/fusion/index.h"
#include "compile/target.h"

#define MAX_UNROLLED 8 // elements of a reduction that becomes scalar ops
#define MAX_ACCESSES MAX_FUSED_PIECES

typedef struct {
  const Node *node;
  const Index *index;
  // For a pad or a concatenation: the access gives the element where all these BOUNDED atoms are in range.
  int bound_count;
  const Term *bounds;
} Access;

// A reduction reads at `inner`, the position in its row, or without one at every position. Operands that
// `index` can never reach are left out. Gives the count.
int node_accesses(Indexes *all, const Node *node, const Index *index, const Index *inner, Access *out);

// The offset in the first operand of a view, and of a SLICE or SLICE_UPDATE whose window has `shape`.
const Index *view_index(Indexes *all, const Node *view, const Index *index);
const Index *window_index(Indexes *all, const Node *node, Shape shape, const Index *index);
// For a GATHER or SCATTER at `index` of [B, N, W]: the offsets in its index array and in [B, E, W].
const Index *selector_index(Indexes *all, const Node *node, const Index *index);
const Index *selected_index(Indexes *all, const Node *node, const Index *index);
// The coordinate along one axis, and the offset with that coordinate at zero.
const Index *index_coordinate(Indexes *all, const Index *index, Shape shape, int axis, const Index **others);

static inline int64_t reduction_length(const Node *reduce) {
  return shape_size_of(reduce->operands[0]->shape, ATTRS(ReduceAttrs, reduce)->axes);
}
