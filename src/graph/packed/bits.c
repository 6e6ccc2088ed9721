#include "graph/packed/bits.h"

#include "base/numbers.h"
#include "graph/build.h"

static Node *merge_last_two(Graph *g, Node *x) {
  Shape outer = {x->shape.rank - 1, x->shape.dims};
  return build_reshape(g, x, shape_with(g->cx, outer, outer.rank - 1, node_dim(x, -2) * node_dim(x, -1)));
}

static Node *split_last(Graph *g, Node *x, int64_t inner) {
  int last = x->shape.rank - 1;
  Shape shape = shape_with(g->cx, build_expand_dims(g, x, last + 1)->shape, last + 1, inner);
  return build_reshape(g, x, shape_with(g->cx, shape, last, node_dim(x, last) / inner));
}

// Each run of `count` bytes as one integer, on a new last axis of extent 1.
static Node *join_bytes(Graph *g, Node *bytes, int count) {
  Node *runs = split_last(g, bytes, count), *joined = NULL;
  for (int i = 0; i < count; i++) {
    Node *byte = build_slice_axis(g, runs, runs->shape.rank - 1, i, 1, 1);
    byte = build_astype(g, byte, count > 4 ? DT_UINT64 : DT_UINT32);
    joined = i ? build_binary(g, PRIM_BITWISE_OR, joined, build_with_number(g, PRIM_LEFT_SHIFT, byte, 8 * i))
               : byte;
  }
  return joined;
}

Node *build_packed_units(Graph *g, Node *words, int bits) {
  return 8 % bits && words->dtype != DT_UINT8 ? build_view(g, words, DT_UINT8) : words;
}

Node *build_unpack(Graph *g, Node *packed, int bits) {
  Node *units = build_packed_units(g, packed, bits);
  int run_bytes = 8 % bits ? bits / gcd64(bits, 8) : dtype_size(units->dtype);
  Node *runs = 8 % bits ? join_bytes(g, units, run_bytes)
                        : build_expand_dims(g, build_astype(g, units, DT_UINT32), units->shape.rank);
  Node *places = build_astype(g, build_iota(g, 8 * run_bytes / bits), runs->dtype);
  Node *shifted = build_binary(g, PRIM_RIGHT_SHIFT, runs, build_with_number(g, PRIM_MULTIPLY, places, bits));
  Node *codes = build_with_number(g, PRIM_BITWISE_AND, build_astype(g, shifted, DT_UINT32), (1 << bits) - 1);
  return merge_last_two(g, codes);
}

Node *build_repeat_last(Graph *g, Node *x, int64_t count) {
  Node *column = build_expand_dims(g, x, x->shape.rank);
  Shape repeated = shape_with(g->cx, column->shape, x->shape.rank, count);
  return merge_last_two(g, build_broadcast(g, column, repeated));
}
