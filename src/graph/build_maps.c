// Constants and elementwise primitives.
#include <string.h>

#include "graph/build.h"

Node *build_constant(Graph *g, Tensor tensor) {
  shape_check(g->cx, g->here, tensor.shape);
  ConstantAttrs attrs = {0};
  if (shape_size(tensor.shape) == 1)
    memcpy(&attrs.bits, tensor.data, tensor_bytes(tensor));
  else
    attrs.data = tensor.data;
  return graph_add(
      g, (Node){.prim = PRIM_CONSTANT, .dtype = tensor.dtype, .shape = tensor.shape, WITH_ATTRS(attrs)});
}

Node *build_scalar(Graph *g, DType dtype, Scalar value) {
  uint64_t stored = 0;
  scalar_store(dtype, &stored, value);
  return build_constant(g, (Tensor){dtype, SCALAR_SHAPE, &stored});
}

Node *build_number(Graph *g, DType dtype, double value) {
  return build_scalar(g, dtype, scalar_from_double(dtype, value));
}

Node *build_integer(Graph *g, DType dtype, int64_t value) {
  return build_scalar(g, dtype, scalar_from_int(dtype, value));
}

Node *build_full(Graph *g, DType dtype, Shape shape, double value) {
  return build_broadcast(g, build_number(g, dtype, value), shape);
}

DType index_type(int64_t extent) { return extent <= INT32_MAX ? DT_INT32 : DT_INT64; }

Node *build_iota(Graph *g, int64_t count) {
  return graph_add(g, (Node){.prim = PRIM_IOTA, .dtype = index_type(count), .shape = SHAPE(count)});
}

Node *build_iota_along(Graph *g, int64_t count, int axis, int rank) {
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, rank);
  for (int i = 0; i < rank; i++) dims[i] = i == axis ? count : 1;
  return build_reshape(g, build_iota(g, count), (Shape){rank, dims});
}

static DType checked_result_type(Graph *g, Prim prim, DType operand) {
  if (!(prim_info[prim].types >> dtype_widened(operand) & 1))
    graph_fail(g, "%s is not defined for %s", prim_info[prim].name, dtype_name(operand));
  return map_result_type(prim, operand);
}

Node *build_unary(Graph *g, Prim prim, Node *x) {
  DType dtype = checked_result_type(g, prim, x->dtype);
  return graph_add(g, (Node){.prim = prim, .dtype = dtype, .shape = x->shape, OPERANDS(x)});
}

static Shape common_shape(Graph *g, const Node *a, const Node *b) {
  Shape both;
  if (!shape_broadcast(g->cx, a->shape, b->shape, &both))
    graph_fail(g, "%s and %s do not broadcast together", node_type_text(g, a), node_type_text(g, b));
  return both;
}

static Node *conform(Graph *g, Node *x, DType dtype, Shape shape) {
  return build_broadcast(g, build_astype(g, x, dtype), shape);
}

Node *build_binary(Graph *g, Prim prim, Node *a, Node *b) {
  DType operand = prim == PRIM_COMPLEX ? DT_FLOAT32 : dtype_promote(a->dtype, b->dtype);
  DType dtype = checked_result_type(g, prim, operand);
  Shape shape = common_shape(g, a, b);
  a = conform(g, a, operand, shape);
  b = conform(g, b, operand, shape);
  return graph_add(g, (Node){.prim = prim, .dtype = dtype, .shape = shape, OPERANDS(a, b)});
}

Node *build_with_number(Graph *g, Prim prim, Node *a, double number) {
  return build_binary(g, prim, a, build_number(g, a->dtype, number));
}

Node *build_select(Graph *g, Node *condition, Node *a, Node *b) {
  DType dtype = dtype_promote(a->dtype, b->dtype);
  Node choices = {.dtype = dtype, .shape = common_shape(g, a, b)};
  Shape shape = common_shape(g, condition, &choices);
  condition = conform(g, condition, DT_BOOL, shape);
  a = conform(g, a, dtype, shape);
  b = conform(g, b, dtype, shape);
  return graph_add(g, (Node){.prim = PRIM_SELECT, .dtype = dtype, .shape = shape, OPERANDS(condition, a, b)});
}

Node *build_astype(Graph *g, Node *x, DType dtype) {
  if (x->dtype == dtype) return x;
  return graph_add(g, (Node){.prim = PRIM_ASTYPE, .dtype = dtype, .shape = x->shape, OPERANDS(x)});
}

Node *build_widened(Graph *g, Node *x) { return build_astype(g, x, dtype_widened(x->dtype)); }

Node *build_narrowed(Graph *g, Node *x, DType dtype) {
  if (!dtype_is_half(dtype) || x->dtype != DT_FLOAT32) return build_astype(g, x, dtype);
  CastAttrs attrs = {.is_implicit = true};
  return graph_add(
      g, (Node){.prim = PRIM_ASTYPE, .dtype = dtype, .shape = x->shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

Node *build_view(Graph *g, Node *x, DType dtype) {
  if (x->dtype == dtype) return x;
  int from = dtype_size(x->dtype), to = dtype_size(dtype);
  Shape shape = x->shape;
  if (from == to && dtype_is_integer(x->dtype) && dtype_is_integer(dtype)) return build_astype(g, x, dtype);
  if (from != to) {
    if (shape.rank == 0 || node_dim(x, -1) * from % to)
      graph_fail(g, "the last axis of %s is not a whole number of %s", node_type_text(g, x),
                 dtype_name(dtype));
    shape = shape_with(g->cx, shape, shape.rank - 1, node_dim(x, -1) * from / to);
  }
  // Narrower floats live widened inside a kernel, where a NaN may not keep its bits.
  Prim prim = from == to && to >= 4 ? PRIM_BITCAST : PRIM_REINTERPRET;
  return graph_add(g, (Node){.prim = prim, .dtype = dtype, .shape = shape, OPERANDS(x)});
}

Node *build_check_index(Graph *g, Node *index, int64_t extent, bool wraps) {
  if (!dtype_is_integer(index->dtype))
    graph_fail(g, "indices must be integers, not %s", node_type_text(g, index));
  if (extent == 0 && node_size(index) > 0) graph_fail(g, "an empty axis cannot be indexed");
  CheckIndexAttrs attrs = {extent, wraps, g->op ? g->op : "indexing"};
  return graph_add(g, (Node){.prim = PRIM_CHECK_INDEX,
                             .dtype = index_type(extent),
                             .shape = index->shape,
                             OPERANDS(index),
                             WITH_ATTRS(attrs)});
}
