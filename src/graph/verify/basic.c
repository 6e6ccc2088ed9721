// The primitives that kernels are made of.
#include "graph/verify/checks.h"

static bool is_index_type(DType dtype) { return dtype == DT_INT32 || dtype == DT_INT64; }

static bool keeps_type(const Node *node, int operand_count) {
  return node->operand_count == operand_count && node->dtype == node->operands[0]->dtype;
}

static bool maps_one(const Node *node) {
  return node->operand_count == 1 && shape_equal(node->shape, node->operands[0]->shape);
}

const char *check_map(const Node *node) {
  const PrimInfo *info = &prim_info[node->prim];
  REQUIRE(node->operand_count == info->arity && node->attrs_size == 0);
  const Node *x = node->operands[0];
  for (int i = 1; i < node->operand_count; i++) REQUIRE(is_like(node->operands[i], x));
  REQUIRE(shape_equal(node->shape, x->shape));
  REQUIRE(info->types >> dtype_widened(x->dtype) & 1);
  REQUIRE(node->dtype == map_result_type(node->prim, x->dtype));
  return NULL;
}

const char *check_select(const Node *node) {
  REQUIRE(node->operand_count == 3);
  const Node *condition = node->operands[0];
  REQUIRE(condition->dtype == DT_BOOL && shape_equal(condition->shape, node->shape));
  REQUIRE(is_like(node->operands[1], node) && is_like(node->operands[2], node));
  return NULL;
}

const char *check_astype(const Node *node) {
  REQUIRE(maps_one(node));
  REQUIRE(node->attrs_size == 0 || HAS_ATTRS(CastAttrs));
  return NULL;
}

const char *check_bitcast(const Node *node) {
  REQUIRE(maps_one(node));
  REQUIRE(dtype_size(node->dtype) >= 4 && dtype_size(node->dtype) == dtype_size(node->operands[0]->dtype));
  return NULL;
}

const char *check_index(const Node *node) {
  REQUIRE(maps_one(node) && HAS_ATTRS(CheckIndexAttrs));
  REQUIRE(is_index_type(node->dtype) && !dtype_is_inexact(node->operands[0]->dtype));
  const CheckIndexAttrs *attrs = node->attrs;
  REQUIRE(attrs->op && attrs->extent >= 0 && (node->dtype == DT_INT64 || attrs->extent - 1 <= INT32_MAX));
  return NULL;
}

const char *check_constant(const Node *node) {
  REQUIRE(node->operand_count == 0 && HAS_ATTRS(ConstantAttrs));
  REQUIRE(node_size(node) <= 1 || ATTRS(ConstantAttrs, node)->data);
  return NULL;
}

const char *check_iota(const Node *node) {
  REQUIRE(node->operand_count == 0 && node->shape.rank == 1 && is_index_type(node->dtype));
  return NULL;
}

const char *check_same_order(const Node *node) {
  REQUIRE(keeps_type(node, node->prim == PRIM_COPY && node->operand_count ? node->operand_count : 1));
  const Node *x = node->operands[0];
  REQUIRE(node->prim == PRIM_RESHAPE ? node_size(node) == node_size(x) : shape_equal(node->shape, x->shape));
  return NULL;
}

const char *check_broadcast(const Node *node) {
  REQUIRE(keeps_type(node, 1));
  const Node *x = node->operands[0];
  REQUIRE(x->shape.rank <= node->shape.rank);
  for (int axis = -x->shape.rank; axis < 0; axis++)
    REQUIRE(node_dim(x, axis) == 1 || node_dim(x, axis) == node_dim(node, axis));
  return NULL;
}

const char *check_transpose(const Node *node) {
  REQUIRE(keeps_type(node, 1) && HAS_ATTRS(TransposeAttrs));
  const Node *x = node->operands[0];
  const int8_t *order = ATTRS(TransposeAttrs, node)->order;
  REQUIRE(x->shape.rank == node->shape.rank);
  Axes seen = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    REQUIRE(order[axis] >= 0 && order[axis] < x->shape.rank && !axes_have(seen, order[axis]));
    REQUIRE(node_dim(node, axis) == node_dim(x, order[axis]));
    seen |= axis_bit(order[axis]);
  }
  for (int axis = x->shape.rank; axis < MAX_RANK; axis++) REQUIRE(order[axis] == 0);
  return NULL;
}

static const char *check_window(const Node *node, const Node *x, const Node *window) {
  REQUIRE(window->shape.rank == x->shape.rank &&
          node->attrs_size == (size_t)x->shape.rank * sizeof(SliceAxis));
  const SliceAxis *axes = node->attrs;
  for (int axis = 0; axis < x->shape.rank && node_size(window); axis++) {
    int64_t first = axes[axis].start, last = first + (node_dim(window, axis) - 1) * axes[axis].step;
    REQUIRE(first >= 0 && first < node_dim(x, axis) && last >= 0 && last < node_dim(x, axis));
  }
  return NULL;
}

const char *check_slice(const Node *node) {
  REQUIRE(keeps_type(node, 1));
  return check_window(node, node->operands[0], node);
}

const char *check_slice_update(const Node *node) {
  REQUIRE(node->operand_count == 2 && is_like(node, node->operands[0]));
  REQUIRE(node->operands[1]->dtype == node->dtype);
  return check_window(node, node, node->operands[1]);
}

const char *check_as_strided(const Node *node) {
  REQUIRE(keeps_type(node, 1) && HAS_ATTRS(AsStridedAttrs));
  if (!node_size(node)) return NULL;
  const AsStridedAttrs *attrs = node->attrs;
  int64_t lowest = attrs->offset, highest = attrs->offset;
  for (int axis = 0; axis < node->shape.rank; axis++)
    *(attrs->strides[axis] < 0 ? &lowest : &highest) += (node_dim(node, axis) - 1) * attrs->strides[axis];
  REQUIRE(lowest >= 0 && highest < node_size(node->operands[0]));
  return NULL;
}

const char *check_pad(const Node *node) {
  REQUIRE(keeps_type(node, 2));
  const Node *x = node->operands[0], *fill = node->operands[1];
  REQUIRE(fill->dtype == node->dtype && node_size(fill) == 1);
  REQUIRE(x->shape.rank == node->shape.rank && node->attrs_size == (size_t)x->shape.rank * sizeof(int64_t));
  const int64_t *before = node->attrs;
  for (int axis = 0; axis < x->shape.rank; axis++)
    REQUIRE(before[axis] >= 0 && before[axis] + node_dim(x, axis) <= node_dim(node, axis));
  return NULL;
}

const char *check_concatenate(const Node *node) {
  REQUIRE(node->operand_count > 0 && HAS_ATTRS(ConcatenateAttrs));
  int axis = (int)ATTRS(ConcatenateAttrs, node)->axis;
  REQUIRE(axis >= 0 && axis < node->shape.rank);
  int64_t total = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Node *piece = node->operands[i];
    REQUIRE(piece->dtype == node->dtype && agree_beside(piece->shape, node->shape, axis_bit(axis)));
    total += node_dim(piece, axis);
  }
  REQUIRE(total == node_dim(node, axis));
  return NULL;
}

static const char *check_indexing(const Node *x, const Node *index, const Node *rows) {
  REQUIRE(x->shape.rank == 3 && rows->dtype == x->dtype && agree_beside(x->shape, rows->shape, axis_bit(1)));
  REQUIRE(index->shape.rank == 3 && is_index_type(index->dtype) && node_dim(index, 1) == node_dim(rows, 1));
  for (int axis = 0; axis < 3; axis += 2)
    REQUIRE(node_dim(index, axis) == 1 || node_dim(index, axis) == node_dim(x, axis));
  return NULL;
}

const char *check_gather(const Node *node) {
  REQUIRE(node->operand_count == 2);
  return check_indexing(node->operands[0], node->operands[1], node);
}

const char *check_scatter(const Node *node) {
  REQUIRE(node->operand_count == 3 && is_like(node, node->operands[0]));
  REQUIRE(HAS_ATTRS(ScatterAttrs) && ATTRS(ScatterAttrs, node)->op <= SCATTER_MAX);
  return check_indexing(node, node->operands[1], node->operands[2]);
}

const char *check_reinterpret(const Node *node) {
  REQUIRE(node->operand_count == 1 && node_bytes(node) == node_bytes(node->operands[0]));
  return NULL;
}

const char *check_result(const Node *node) {
  REQUIRE(node->operand_count == 1 && HAS_ATTRS(ResultAttrs));
  int64_t index = ATTRS(ResultAttrs, node)->index;
  REQUIRE(index >= 0 && index < node->operands[0]->result_count);
  const ArrayType *result = &node->operands[0]->results[index];
  REQUIRE(node->dtype == result->dtype && shape_equal(node->shape, result->shape));
  return NULL;
}

const char *check_reduce(const Node *node) {
  REQUIRE(node->operand_count == 1 && HAS_ATTRS(ReduceAttrs));
  const ReduceAttrs *attrs = node->attrs;
  const Node *x = node->operands[0];
  REQUIRE(attrs->reducer < REDUCER_COUNT);
  REQUIRE(attrs->field >= 0 && attrs->field < reducer_info[attrs->reducer].field_count);
  REQUIRE(attrs->reducer < REDUCER_MOMENTS || dtype_is_float(x->dtype));
  REQUIRE(node->dtype == reducer_field_type(attrs->reducer, attrs->field, x->dtype));
  REQUIRE(is_reduced(node->shape, x->shape, attrs->axes));
  return NULL;
}

const char *check_scan(const Node *node) {
  REQUIRE(node->operand_count == 1 && is_like(node, node->operands[0]) && HAS_ATTRS(ScanAttrs));
  const ScanAttrs *attrs = node->attrs;
  REQUIRE(attrs->reducer < REDUCER_COUNT && reducer_info[attrs->reducer].field_count == 1);
  REQUIRE(attrs->axis >= 0 && attrs->axis < node->shape.rank);
  return NULL;
}
