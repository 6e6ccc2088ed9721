// The first or last few places of a short row, as a router of experts wants, found by reductions. Fusion then
// makes one kernel of the selection, what it selects from and what is done with its results.
#include "compile/passes/passes.h"

enum { MOST_ROUNDS = 8, SHORTEST_ROW = 9, LONGEST_ROW = 1024 };
#define SIGN_BIT 0x80000000
#define TAKEN UINT32_MAX // above every key

// An unsigned number in the order of the sort. The two zeros are equal, and so are all NaNs, which come last.
static Node *order_key(Graph *g, Node *x) {
  Node *bits = build_view(g, build_astype(g, x, DT_FLOAT32), DT_UINT32);
  Node *size = build_with_number(g, PRIM_BITWISE_AND, bits, SIGN_BIT - 1);
  Node *zero = build_number(g, DT_UINT32, SIGN_BIT);
  Node *key = build_select(g, build_binary(g, PRIM_EQUAL, bits, size), build_add(g, zero, size),
                           build_subtract(g, zero, size));
  return build_select(g, build_with_number(g, PRIM_GREATER, size, 0x7f800000),
                      build_number(g, DT_UINT32, TAKEN - 1), key);
}

// Each round finds the least key that is left, and then the first place that has it. From the end of the row,
// it takes the greatest and the last.
static Node *positions_in_rounds(Graph *g, Node *x, int64_t first, int64_t count) {
  int64_t length = node_dim(x, -1), beyond = length - first - count;
  bool from_end = beyond < first;
  Reducer best = from_end ? REDUCER_MAX : REDUCER_MIN;
  Axes row = axis_bit(x->shape.rank - 1);
  Node *key = order_key(g, x), *worst = build_number(g, DT_UINT32, from_end ? 0 : TAKEN), *found[MOST_ROUNDS];
  Node *place = build_astype(g, build_iota(g, length), DT_UINT32);
  for (int64_t round = -(from_end ? beyond : first); round < count; round++) {
    Node *is_best = build_binary(g, PRIM_EQUAL, key, build_reduce(g, best, key, row));
    Node *chosen = build_reduce(g, best, build_select(g, is_best, place, worst), row);
    key = build_select(g, build_binary(g, PRIM_EQUAL, place, chosen), worst, key);
    if (round >= 0) found[from_end ? count - 1 - round : round] = chosen;
  }
  return build_concatenate(g, found, (size_t)count, x->shape.rank - 1);
}

Node *select_by_reductions(Rewriter *rw, const Node *sort) {
  Graph *g = rw->g;
  Node *x = sort->operands[0];
  int64_t length = node_dim(x, -1), first = ATTRS(SortAttrs, sort)->first, count = node_dim(sort, -1);
  bool is_exact_in_float32 = x->dtype == DT_FLOAT32 || dtype_size(x->dtype) <= 2;
  if (!rw->device->target.compiles_kernels || !pass_enabled(rw->options, PASS_FUSE) || !is_exact_in_float32 ||
      length < SHORTEST_ROW || length > LONGEST_ROW ||
      (first + count > MOST_ROUNDS && length - first > MOST_ROUNDS))
    return NULL;
  Node *positions = positions_in_rounds(g, x, first, count);
  if (sort->prim == PRIM_ARGSORT) return positions;
  int64_t rows = node_size(x) / length;
  Node *index = build_reshape(g, build_astype(g, positions, DT_INT32), SHAPE(rows, count, 1));
  return build_reshape(g, build_gather(g, build_reshape(g, x, SHAPE(rows, length, 1)), index), sort->shape);
}
