// The Hadamard transform. Its matrix is a Kronecker product of small ones, so it takes O(log n) stages, each
// a product with a matrix of bounded size.
#include <math.h>

#include "base/numbers.h"
#include "graph/arithmetic.h"
#include "ops/fft/fft.h"

enum { MOST_STAGE_BITS = 7 };

// The orders that are no power of two, from N. Sloane's library. Bit j of a row is set where column j is -1.
typedef struct {
  int order;
  uint32_t rows[28];
} SignTable;

static const SignTable tables[] = {
    {1, {0}},
    {12, {0x002, 0xaab, 0x3c8, 0x96e, 0xf20, 0x5ba, 0xc8c, 0x6e6, 0x23c, 0xb96, 0x8f0, 0xe5a}},
    {20, {0x933de, 0x2e3bd, 0x5477b, 0xa0ef7, 0x499ef, 0x637c1, 0xc6ba2, 0x8d764, 0x1aee8, 0x359f0,
          0x0fa53, 0x174a7, 0x26d4e, 0x45e9c, 0x83d39, 0xf7a6d, 0xef4fa, 0xdedd5, 0xbdf8b, 0x7bf36}},
    {28, {0xcd69e7e, 0x9ad7c7d, 0x37ab8fb, 0x6d571f7, 0xd8ae3ef, 0xb3587df, 0x66b4f3f,
          0xb467f43, 0x6acbe87, 0xd593d8e, 0xab27b9c, 0x564f7b8, 0xac9aff0, 0x5b31fe1,
          0x87fb325, 0x0ff66ca, 0x1decd95, 0x39ddb2a, 0x71bf654, 0xe17eca9, 0xc2fd9d2,
          0xfcf1299, 0xfbe2532, 0xf7c4ae4, 0xef8d549, 0xdf1ea13, 0xbe3d4a6, 0x7e7a94c}},
};

// The transpose of the table's matrix, or without one Sylvester's.
static Node *sign_matrix(Graph *g, int order, const SignTable *table) {
  float *signs = NEW_ARRAY(g->cx, float, order *order);
  for (int i = 0; i < order; i++)
    for (int j = 0; j < order; j++) {
      bool is_negative = table ? table->rows[i] >> j & 1 : __builtin_parity(i & j);
      signs[j * order + i] = is_negative ? -1 : 1;
    }
  return build_constant(g, (Tensor){DT_FLOAT32, SHAPE(order, order), signs});
}

// Transforms the last digit of each position of x [rows, n] and makes it the first, so that the digits are
// back in their order after all stages.
static Node *stage(Graph *g, Node *x, int order, const SignTable *table) {
  Node *product =
      build_matmul(g, build_reshape(g, x, SHAPE(node_size(x) / order, order)), sign_matrix(g, order, table));
  product = build_reshape(g, product, SHAPE(node_dim(x, 0), node_dim(x, 1) / order, order));
  return build_reshape(g, build_swap_axes(g, product, 1, 2), x->shape);
}

static const SignTable *table_for(Graph *g, const Node *a, int64_t n) {
  for (size_t i = 0; i < COUNT_OF(tables); i++)
    if (n % tables[i].order == 0 && __builtin_popcountll(n / tables[i].order) == 1) return &tables[i];
  graph_fail(g, "the last axis of %s must be a power of two times 1, 12, 20 or 28", node_type_text(g, a));
}

Node *lower_hadamard(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_array(call, "a");
  if (!node_size(a)) graph_fail(g, "cannot transform the empty array %s", node_type_text(g, a));
  int64_t n = a->shape.rank ? node_dim(a, -1) : 1;
  const SignTable *table = table_for(g, a, n);
  DType dtype = dtype_is_float(a->dtype) ? a->dtype : DT_FLOAT32;
  Node *x = build_reshape(g, build_astype(g, a, dtype_widened(dtype)), SHAPE(node_size(a) / n, n));
  for (int left = __builtin_ctzll(n / table->order), bits; left; left -= bits) {
    bits = ceil_div(left, ceil_div(left, MOST_STAGE_BITS));
    x = stage(g, x, 1 << bits, NULL);
  }
  if (table->order > 1) x = stage(g, x, table->order, table);
  double scale = arg_given(call, "scale") ? arg_float(call, "scale") : 1 / sqrt(n);
  return build_astype(g, build_reshape(g, times(g, x, scale), a->shape), dtype);
}
