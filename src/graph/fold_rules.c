#include "graph/fold_rules.h"

#include <string.h>

#include "base/file.h"
#include "base/numbers.h"

enum { SMALL_BYTES = 4096, MOST_PRODUCT_TERMS = 1 << 22 };

static Strided new_array_in(Folding *f, Context *memory, DType dtype, Shape shape) {
  Tensor t = {dtype, shape, NULL};
  bool is_small = tensor_bytes(t) <= SMALL_BYTES;
  t.data = is_small ? allocate(f->cx, tensor_bytes(t) + 1, 1) : allocate_pages(memory, tensor_bytes(t));
  f->took_scratch |= !is_small && f->memory == f->scratch;
  return strided_from(f->cx, t);
}

static Strided new_result(Folding *f, Shape shape) {
  return new_array_in(f, f->memory, f->node->dtype, shape);
}

static Strided copy_in(Folding *f, Context *memory, Strided x, DType dtype) {
  Strided copy = new_array_in(f, memory, dtype, x.shape);
  strided_copy(copy, x);
  return copy;
}

Strided fold_row_major(Folding *f, Strided x, bool must_copy) {
  if (!shape_size(x.shape) || (strided_is_row_major(x) && !must_copy)) return x;
  return shape_size(x.shape) > f->most ? (Strided){0} : copy_in(f, f->memory, x, x.dtype);
}

static Strided windowed(Folding *f, Strided x, const SliceAxis *axes, Shape shape) {
  Strided window = strided_view(f->cx, x, shape);
  for (int axis = 0; axis < shape.rank; axis++) {
    window.data += axes[axis].start * x.strides[axis];
    window.strides[axis] *= axes[axis].step;
  }
  return window;
}

// Axes of extent 1 come and go without a copy, and so a broadcast survives them.
static Strided reshaped(Folding *f, Strided x) {
  Shape shape = f->node->shape;
  Strided y = {x.dtype, shape, x.data, NEW_ARRAY(f->cx, int64_t, shape.rank)};
  for (int axis = 0, from = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] == 1) continue;
    while (x.shape.dims[from] == 1) from++;
    if (x.shape.dims[from] != shape.dims[axis])
      return strided_from(f->cx, (Tensor){x.dtype, shape, fold_row_major(f, x, false).data});
    y.strides[axis] = x.strides[from++];
  }
  return y;
}

static Strided fold_view(Folding *f) {
  const Node *node = f->node;
  Strided x = f->operands[0];
  switch (node->prim) {
  case PRIM_RESHAPE: return reshaped(f, x);
  case PRIM_BROADCAST: return strided_broadcast(f->cx, x, node->shape);
  case PRIM_SLICE: return windowed(f, x, node->attrs, node->shape);
  case PRIM_TRANSPOSE: {
    Strided y = strided_view(f->cx, x, node->shape);
    for (int axis = 0; axis < y.shape.rank; axis++)
      y.strides[axis] = x.strides[ATTRS(TransposeAttrs, node)->order[axis]];
    return y;
  }
  case PRIM_AS_STRIDED: {
    const AsStridedAttrs *attrs = node->attrs;
    Strided y = strided_from(f->cx, (Tensor){x.dtype, node->shape, fold_row_major(f, x, false).data});
    if (y.data) y.data += attrs->offset * dtype_size(x.dtype);
    for (int axis = 0; axis < y.shape.rank; axis++)
      y.strides[axis] = attrs->strides[axis] * dtype_size(x.dtype);
    return y;
  }
  default: return x;
  }
}

static bool check_indices(Folding *f, Strided to, Strided from) {
  const CheckIndexAttrs *attrs = f->node->attrs;
  Strided wide = copy_in(f, f->scratch, from, DT_INT64);
  int64_t *indices = (int64_t *)wide.data;
  for (int64_t i = 0, count = shape_size(wide.shape); i < count; i++) {
    if (indices[i] < 0 && attrs->wraps && dtype_is_signed(from.dtype)) indices[i] += attrs->extent;
    if (indices[i] < 0 || indices[i] >= attrs->extent) return false;
  }
  strided_copy(to, wide);
  return true;
}

// Only the elements that differ are computed.
static Strided fold_map(Folding *f) {
  const Node *node = f->node;
  Shape shape = SCALAR_SHAPE;
  Strided operands[3] = {0};
  for (int i = 0; i < node->operand_count; i++)
    shape_broadcast(f->cx, shape, strided_distinct(f->cx, f->operands[i]).shape, &shape);
  if (shape_size(shape) > f->most) return (Strided){0};
  for (int i = 0; i < node->operand_count; i++) operands[i] = strided_view(f->cx, f->operands[i], shape);
  Strided y = new_result(f, shape);
  if (node->prim == PRIM_BITCAST) operands[0].dtype = y.dtype;
  if (node->prim == PRIM_BITCAST || node->prim == PRIM_ASTYPE)
    strided_copy(y, operands[0]);
  else if (node->prim != PRIM_CHECK_INDEX)
    strided_map(node->prim, y, operands, node->operand_count, false);
  else if (!check_indices(f, y, operands[0]))
    return (Strided){0};
  return strided_broadcast(f->cx, y, node->shape);
}

static Strided fold_iota(Folding *f) {
  Strided y = new_result(f, f->node->shape);
  for (int64_t i = 0; i < y.shape.dims[0]; i++) memcpy(y.data + i * y.strides[0], &i, (size_t)y.strides[0]);
  return y;
}

static Strided fold_pieces(Folding *f) {
  const Node *node = f->node;
  Strided y = new_result(f, node->shape);
  SliceAxis place[MAX_RANK] = {0};
  for (int axis = 0; axis < y.shape.rank; axis++)
    place[axis] = (SliceAxis){node->prim == PRIM_PAD ? ATTRS(int64_t, node)[axis] : 0, 1};
  if (node->prim == PRIM_PAD) strided_copy(y, strided_broadcast(f->cx, f->operands[1], y.shape));
  strided_copy(windowed(f, y, place, f->operands[0].shape), f->operands[0]);
  if (node->prim == PRIM_SLICE_UPDATE)
    strided_copy(windowed(f, y, node->attrs, f->operands[1].shape), f->operands[1]);
  for (int i = 1; node->prim == PRIM_CONCATENATE && i < node->operand_count; i++) {
    int64_t axis = ATTRS(ConcatenateAttrs, node)->axis;
    place[axis].start += f->operands[i - 1].shape.dims[axis];
    strided_copy(windowed(f, y, place, f->operands[i].shape), f->operands[i]);
  }
  return y;
}

static char *element_at(Strided x, int64_t a, int64_t b, int64_t c) {
  return x.data + a * x.strides[0] + b * x.strides[1] + c * x.strides[2];
}

static Strided fold_indexing(Folding *f) {
  bool gathers = f->node->prim == PRIM_GATHER;
  Strided x = f->operands[0];
  Strided y = gathers ? new_result(f, f->node->shape) : copy_in(f, f->memory, x, x.dtype);
  Strided listed = gathers ? y : f->operands[2],
          index = strided_broadcast(f->cx, f->operands[1], listed.shape);
  size_t size = (size_t)dtype_size(x.dtype), index_size = (size_t)dtype_size(index.dtype);
  if (shape_size(listed.shape) > f->most) return (Strided){0};
  for (int64_t b = 0; b < listed.shape.dims[0]; b++)
    for (int64_t n = 0; n < listed.shape.dims[1]; n++)
      for (int64_t w = 0; w < listed.shape.dims[2]; w++) {
        int64_t at = 0;
        memcpy(&at, element_at(index, b, n, w), index_size);
        memcpy(element_at(y, b, gathers ? n : at, w),
               gathers ? element_at(x, b, at, w) : element_at(listed, b, n, w), size);
      }
  return y;
}

// Floats add up in float64, so that the order does not show.
static DType total_type(DType dtype) { return dtype_is_float(dtype) ? DT_FLOAT64 : dtype; }

static Strided as_terms(Folding *f, Strided x) {
  if (x.dtype == total_type(x.dtype)) return x;
  return strided_broadcast(f->cx, copy_in(f, f->scratch, strided_distinct(f->cx, x), total_type(x.dtype)),
                           x.shape);
}

static Strided fold_reduce(Folding *f) {
  Reducer reducer = ATTRS(ReduceAttrs, f->node)->reducer;
  if (shape_size(f->operands[0].shape) > f->most) return (Strided){0};
  Strided x = as_terms(f, f->operands[0]), total = new_array_in(f, f->scratch, x.dtype, f->node->shape);
  uint64_t identity = 0;
  scalar_store(x.dtype, &identity, reducer_identity(reducer, x.dtype));
  Strided first = {x.dtype, SCALAR_SHAPE, (char *)&identity, NULL};
  strided_copy(total, strided_broadcast(f->cx, first, total.shape));
  Strided repeated = strided_broadcast(f->cx, total, x.shape);
  strided_map(reducer_info[reducer].combine, repeated, (Strided[]){repeated, x}, 2, true);
  return copy_in(f, f->memory, total, f->node->dtype);
}

static Strided fold_scan(Folding *f) {
  const ScanAttrs *attrs = f->node->attrs;
  Strided total = copy_in(f, f->scratch, f->operands[0], total_type(f->node->dtype));
  int64_t length = total.shape.dims[attrs->axis];
  Strided before = strided_view(f->cx, total, shape_with(f->cx, total.shape, attrs->axis, length - 1));
  if (attrs->reverse) {
    before.data += (length - 1) * before.strides[attrs->axis];
    before.strides[attrs->axis] *= -1;
  }
  Strided after = before;
  after.data += after.strides[attrs->axis];
  strided_map(reducer_info[attrs->reducer].combine, after, (Strided[]){before, after}, 2, true);
  return copy_in(f, f->memory, total, f->node->dtype);
}

// Meant for outer products and the like, as in a table of rotary angles.
static Strided fold_matmul(Folding *f) {
  Shape shape = f->node->shape;
  int last = shape.rank - 1;
  int64_t depth = f->operands[0].shape.dims[last];
  if (depth > MOST_PRODUCT_TERMS / shape_size(shape)) return (Strided){0};
  Strided a = as_terms(f, f->operands[0]), b = as_terms(f, f->operands[1]);
  Strided total = new_array_in(f, f->scratch, a.dtype, shape);
  Strided terms[] = {strided_view(f->cx, a, shape), strided_view(f->cx, b, shape), total};
  terms[0].strides[last] = terms[1].strides[last - 1] = 0;
  for (int64_t k = 0; k < depth; k++) {
    terms[0].data = a.data + k * a.strides[last];
    terms[1].data = b.data + k * b.strides[last - 1];
    strided_map(PRIM_FMA, total, terms, 3, false);
  }
  return copy_in(f, f->memory, total, f->node->dtype);
}

bool has_fold_rule(const Node *node) {
  switch (node->prim) {
  case PRIM_INPUT:
  case PRIM_RESULT: return false;
  case PRIM_SCATTER: return ATTRS(ScatterAttrs, node)->op == SCATTER_SET;
  case PRIM_REDUCE: return reducer_info[ATTRS(ReduceAttrs, node)->reducer].field_count == 1;
  case PRIM_MATMUL:
    return dtype_is_float(node->dtype) && node->operand_count == 2 && ATTRS(MatmulAttrs, node)->alpha == 1;
  default: return node_kind(node) != KIND_COMPOSITE && node_kind(node) != KIND_CALL;
  }
}

Strided fold_node(Folding *f) {
  const Node *node = f->node;
  if (!node_size(node)) return new_result(f, node->shape);
  if (node->prim == PRIM_CONSTANT)
    return strided_from(f->cx, (Tensor){node->dtype, node->shape, constant_data(node)});
  if (node_kind(node) == KIND_VIEW) return fold_view(f);
  if (node_kind(node) == KIND_MAP) return fold_map(f);
  if (node->prim == PRIM_REINTERPRET)
    return strided_from(f->cx,
                        (Tensor){node->dtype, node->shape, fold_row_major(f, f->operands[0], false).data});
  if (node_size(node) > f->most) return (Strided){0};
  switch (node->prim) {
  case PRIM_IOTA: return fold_iota(f);
  case PRIM_GATHER:
  case PRIM_SCATTER: return fold_indexing(f);
  case PRIM_REDUCE: return fold_reduce(f);
  case PRIM_SCAN: return fold_scan(f);
  case PRIM_MATMUL: return fold_matmul(f);
  default: return fold_pieces(f);
  }
}
