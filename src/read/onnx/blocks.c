// Small building blocks that the operators share.
#include "read/onnx/operator.h"

Value call_api(Graph *g, const char *name, const Value *arguments, size_t count) {
  uint32_t first = (uint32_t)g->nodes.count;
  Value result = op_call(g, op_find(name), (Arguments){.positional = arguments, .positional_count = count});
  for (uint32_t id = first; id < g->nodes.count; id++) g->nodes.items[id]->op = g->op;
  return result;
}

Value ints_value(Context *cx, const int64_t *items, int count) {
  Value *values = NEW_ARRAY(cx, Value, count);
  for (int i = 0; i < count; i++) values[i] = int_value(items[i]);
  return sequence_value(cx, VALUE_LIST, values, (size_t)count);
}

Node *vector_along(Graph *g, Node *vector, int axis, int rank) {
  int64_t dims[MAX_RANK];
  for (int i = 0; i < rank; i++) dims[i] = i == axis ? node_size(vector) : 1;
  return build_reshape(g, vector, (Shape){rank, dims});
}

Node *entry_at(Graph *g, Node *x, int axis, int64_t index) {
  return build_squeeze(g, build_slice_axis(g, x, axis, index, 1, 1), axis_bit(axis));
}

static Node *integer_matmul(Graph *g, Node *a, Node *b) {
  if (node_dim(a, -1) != node_dim(b, -2))
    graph_fail(g, "%s and %s cannot be multiplied as matrices", node_type_text(g, a), node_type_text(g, b));
  int rank = a->shape.rank > b->shape.rank ? a->shape.rank : b->shape.rank;
  Node *rows = build_expand_dims(g, a, a->shape.rank - 1);
  Node *columns = build_expand_dims(g, build_matrix_transpose(g, b), b->shape.rank - 2);
  return build_squeeze(g, build_dot(g, rows, columns, rank), axis_bit(rank));
}

Node *any_matmul(Graph *g, Node *a, Node *b) {
  if (!a->shape.rank || !b->shape.rank)
    graph_fail(g, "%s and %s cannot be multiplied as matrices", node_type_text(g, a), node_type_text(g, b));
  Node *left = a->shape.rank == 1 ? build_expand_dims(g, a, 0) : a;
  Node *right = b->shape.rank == 1 ? build_expand_dims(g, b, 1) : b;
  Node *product = (dtype_is_inexact(a->dtype) ? build_matmul : integer_matmul)(g, left, right);
  int last = product->shape.rank - 1;
  return build_squeeze(g, product, (left != a ? axis_bit(last - 1) : 0) | (right != b ? axis_bit(last) : 0));
}
