// Composites, contractions and calls.
#include "base/numbers.h"
#include "graph/attention/operands.h"
#include "graph/packed/formats.h"
#include "graph/verify/checks.h"

static Shape batch_of(const Node *matrices) {
  return (Shape){matrices->shape.rank - 2, matrices->shape.dims};
}

static bool is_array(const Node *node, DType dtype, Shape shape) {
  return node->dtype == dtype && shape_equal(node->shape, shape);
}

static bool keeps_floats(const Node *node) {
  return node->operand_count == 1 && dtype_is_float(node->dtype) && is_like(node, node->operands[0]);
}

const char *check_gelu(const Node *node) {
  REQUIRE(keeps_floats(node) && HAS_ATTRS(GeluAttrs) && ATTRS(GeluAttrs, node)->form <= GELU_SIGMOID);
  return NULL;
}

const char *check_rows(const Node *node) {
  REQUIRE(node->operand_count == 1 && HAS_ATTRS(RowAttrs));
  const Node *x = node->operands[0];
  Axes axes = ATTRS(RowAttrs, node)->axes;
  REQUIRE(dtype_is_float(x->dtype) && node->dtype == x->dtype && !(axes >> x->shape.rank));
  REQUIRE(is_reduced(node->shape, x->shape, node->prim == PRIM_SOFTMAX ? 0 : axes));
  return NULL;
}

const char *check_norm(const Node *node) {
  REQUIRE(keeps_floats(node) && node->shape.rank >= 1 && HAS_ATTRS(NormAttrs));
  return NULL;
}

static const char *check_factors(const Node *node) {
  const Node *a = node->operands[0], *b = node->operands[1];
  REQUIRE(dtype_is_inexact(node->dtype) && a->dtype == node->dtype && b->dtype == node->dtype);
  REQUIRE(node->shape.rank >= 2 && a->shape.rank >= 2 && b->shape.rank >= 2);
  REQUIRE(node_dim(a, -2) == node_dim(node, -2) && node_dim(b, -1) == node_dim(node, -1));
  REQUIRE(node_dim(a, -1) == node_dim(b, -2));
  Shape batch = node->prim == PRIM_SEGMENTED_MATMUL ? SCALAR_SHAPE : batch_of(node);
  REQUIRE(shape_equal(batch_of(a), batch) && shape_equal(batch_of(b), batch));
  return NULL;
}

const char *check_matmul(const Node *node) {
  REQUIRE(HAS_ATTRS(MatmulAttrs));
  REQUIRE(node->operand_count == 2 || (node->operand_count == 3 && is_like(node->operands[2], node)));
  return check_factors(node);
}

static bool are_bounds(const Node *bounds, const Node *product) {
  return bounds->dtype == DT_INT32 && bounds->shape.rank >= 1 && node_dim(bounds, -1) == 2 &&
         shape_equal((Shape){bounds->shape.rank - 1, bounds->shape.dims}, batch_of(product));
}

const char *check_segmented_matmul(const Node *node) {
  REQUIRE(node->operand_count == 3 && are_bounds(node->operands[2], node));
  return check_factors(node);
}

static bool are_block_bounds(const Node *bounds, const Node *product, int64_t block) {
  return block > 0 && bounds->dtype == DT_INT32 && bounds->shape.rank == product->shape.rank + 1 &&
         shape_equal((Shape){bounds->shape.rank - 3, bounds->shape.dims}, batch_of(product)) &&
         node_dim(bounds, -3) == ceil_div(node_dim(product, -2), block) &&
         node_dim(bounds, -2) == ceil_div(node_dim(product, -1), block) && node_dim(bounds, -1) == 2;
}

const char *check_block_matmul(const Node *node) {
  REQUIRE(HAS_ATTRS(BlockMatmulAttrs) && node->operand_count == 3);
  REQUIRE(are_block_bounds(node->operands[2], node, ATTRS(BlockMatmulAttrs, node)->block));
  return check_factors(node);
}

static const char *check_parts(PackedForm form, Node *const *parts, int64_t length) {
  const PackedInfo *info = &packed_info[form.format];
  const Node *codes = parts[0];
  REQUIRE(codes->shape.rank >= 1 && unpacked_length(form, codes) == length);
  if (form.format == PACKED_PLAIN) REQUIRE(dtype_is_inexact(codes->dtype) || codes->dtype == DT_INT8);
  if (info->block_length) REQUIRE(codes->dtype == DT_UINT8 && node_dim(codes, -1) % info->block_bytes == 0);
  for (int i = 1; i < info->part_count; i++) {
    const Node *scales = parts[i];
    REQUIRE(form.format == PACKED_AFFINE ? dtype_is_float(scales->dtype) : scales->dtype == DT_UINT8);
    REQUIRE(agree_beside(scales->shape, codes->shape, last_axes(codes, 1)));
    REQUIRE(node_dim(scales, -1) * form.group_size == length);
  }
  return NULL;
}

const char *check_dequantize(const Node *node) {
  REQUIRE(HAS_ATTRS(PackedForm));
  PackedForm form = *ATTRS(PackedForm, node);
  REQUIRE(form.format > PACKED_PLAIN && form.format < PACKED_FORMAT_COUNT);
  REQUIRE(node->operand_count == packed_info[form.format].part_count);
  REQUIRE(node->dtype == DT_FLOAT32 || node->dtype == DT_FLOAT64);
  REQUIRE(agree_beside(node->shape, node->operands[0]->shape, last_axes(node, 1)));
  return node->shape.rank ? check_parts(form, node->operands, node_dim(node, -1)) : NULL;
}

static const char *check_grouping(const Node *node, Node *const *indices) {
  const ContractionAttrs *attrs = node->attrs;
  Shape x = batch_of(node->operands[0]), weights = batch_of(node->operands[1]), batch = batch_of(node);
  REQUIRE(!attrs->gathers_x || attrs->grouping == GROUPING_EXPERTS);
  if (attrs->grouping == GROUPING_BLOCKS) REQUIRE(are_block_bounds(indices[0], node, attrs->block));
  if (attrs->grouping == GROUPING_NONE || attrs->grouping == GROUPING_BLOCKS)
    REQUIRE(shape_equal(x, batch) && shape_equal(weights, batch));
  if (attrs->grouping == GROUPING_SEGMENTS) REQUIRE(!x.rank && !weights.rank && are_bounds(indices[0], node));
  if (attrs->grouping != GROUPING_EXPERTS) return NULL;
  REQUIRE(weights.rank == 1 && is_array(indices[0], DT_INT32, batch));
  REQUIRE(attrs->gathers_x ? x.rank == 1 && is_array(indices[1], DT_INT32, batch) : shape_equal(x, batch));
  return NULL;
}

static const char *check_windows(const Node *node) {
  const WindowAttrs *windows = &ATTRS(ContractionAttrs, node)->windows;
  const Node *x = node->operands[0], *weights = node->operands[1];
  REQUIRE(node->operand_count == 2 && node->shape.rank == 3 && x->shape.rank == windows->axes + 2);
  Shape taps = {(int)windows->axes, windows->taps}, outputs = {(int)windows->axes, windows->outputs};
  int64_t groups = windows->filter.groups, depth = shape_size(taps) * node_dim(x, -1) / groups;
  REQUIRE(node_dim(node, 0) == groups || (node_dim(node, 0) == 1 && node_dim(node, 2) % groups == 0));
  REQUIRE(node_dim(node, 1) == node_dim(x, 0) * shape_size(outputs));
  REQUIRE(shape_equal(weights->shape, SHAPE(node_dim(node, 0), depth, node_dim(node, 2))));
  return NULL;
}

const char *check_contraction(const Node *node) {
  REQUIRE(HAS_ATTRS(ContractionAttrs));
  const ContractionAttrs *attrs = node->attrs;
  REQUIRE(attrs->weights.format < PACKED_FORMAT_COUNT && attrs->grouping <= GROUPING_BLOCKS);
  int first_index = 1 + packed_info[attrs->weights.format].part_count;
  REQUIRE(node->operand_count == first_index + (attrs->grouping != GROUPING_NONE) + attrs->gathers_x);
  const Node *x = node->operands[0], *weights = node->operands[1];
  REQUIRE(node->shape.rank >= 2 && x->shape.rank >= 2 && weights->shape.rank >= 2);
  REQUIRE(dtype_is_inexact(node->dtype) && dtype_is_inexact(attrs->operand_type));
  REQUIRE(attrs->rounding == DT_BOOL || dtype_is_float(attrs->rounding));
  REQUIRE(attrs->x_format == (x->dtype == DT_UINT8 ? PACKED_FP8 : PACKED_PLAIN));
  if (attrs->windows.axes) return check_windows(node);
  int64_t n = node_dim(node, -1), k = node_dim(x, -1);
  REQUIRE(node_dim(x, -2) == node_dim(node, -2) && node_dim(weights, -2) == (attrs->is_transposed ? n : k));
  const char *broken = check_parts(attrs->weights, node->operands + 1, attrs->is_transposed ? k : n);
  return broken ? broken : check_grouping(node, node->operands + first_index);
}

const char *check_convolution(const Node *node) {
  REQUIRE(HAS_ATTRS(ConvolutionAttrs));
  const ConvolutionAttrs *attrs = node->attrs;
  REQUIRE(node->operand_count == 2 + __builtin_popcountll((uint64_t)(attrs->epilogue & ~STAGE_RELU)));
  const Node *x = node->operands[0], *w = node->operands[1];
  int rank = node->shape.rank;
  REQUIRE(rank > 2 && rank <= 2 + MAX_SPATIAL_AXES && x->shape.rank == rank && w->shape.rank == rank);
  REQUIRE(x->dtype == node->dtype && w->dtype == node->dtype);
  REQUIRE(node_dim(node, 0) == node_dim(x, 0) && node_dim(node, -1) == node_dim(w, 0));
  REQUIRE(attrs->groups > 0 && node_dim(w, 0) % attrs->groups == 0);
  REQUIRE(node_dim(w, -1) * attrs->groups == node_dim(x, -1));
  for (int axis = 0; axis < rank - 2; axis++) {
    REQUIRE(attrs->stride[axis] > 0 && attrs->pad_low[axis] >= 0);
    REQUIRE(attrs->tap_dilation[axis] > 0 && attrs->input_dilation[axis] > 0);
  }
  for (int i = 2; i < node->operand_count; i++) {
    bool is_residual = attrs->epilogue & STAGE_RESIDUAL && i + 1 == node->operand_count;
    REQUIRE(shape_equal(node->operands[i]->shape, is_residual ? node->shape : SHAPE(node_dim(w, 0))));
  }
  return NULL;
}

static bool has_result(const Node *node, int index, DType dtype, Shape shape) {
  return node->results[index].dtype == dtype && shape_equal(node->results[index].shape, shape);
}

static bool has_heads_result(const Node *node, int index, Shape shape) {
  const int64_t *d = shape.dims;
  return has_result(node, index, node->operands[0]->dtype,
                    ATTRS(AttentionAttrs, node)->tokens_first ? SHAPE(d[0], d[2], d[1], d[3]) : shape);
}

// `side` is KEYS or VALUES.
static const char *check_cache(const Node *node, const AttentionParts *a, int side, int64_t size) {
  const AttentionAttrs *attrs = node->attrs;
  const Node *first = node->operands[side];
  Node *const *more = node->operands + a->rest + (side == VALUES);
  DType dtype = node->operands[QUERIES]->dtype;
  int64_t stored = node_dim(node->operands[VALUES], 2);
  if (attrs->cache == CACHE_PACKED) {
    REQUIRE(
        is_array(first, DT_UINT32, SHAPE(a->batch, a->key_heads, stored, size * attrs->packed.bits / 32)));
    REQUIRE(is_array(more[0], dtype, SHAPE(a->batch, a->key_heads, stored, size / attrs->packed.group_size)));
    REQUIRE(attrs->packed.format == PACKED_AFFINE && is_like(more[2], more[0]));
    return NULL;
  }
  REQUIRE(is_array(
      first, dtype,
      SHAPE(attrs->cache == CACHE_PAGED ? node_dim(first, 0) : a->batch, a->key_heads, stored, size)));
  if (attrs->cache == CACHE_PAGED) REQUIRE(is_array(*more, DT_INT32, SHAPE(a->batch, a->keys / stored)));
  if (attrs->cache == CACHE_APPENDED)
    REQUIRE(is_array(*more, dtype, SHAPE(a->batch, a->key_heads, a->keys - stored, size)));
  return NULL;
}

const char *check_attention(const Node *node) {
  REQUIRE(HAS_ATTRS(AttentionAttrs) && node->operand_count > VALUES);
  const AttentionAttrs *attrs = node->attrs;
  bool is_gradient = node->prim == PRIM_ATTENTION_VJP;
  for (int i = QUERIES; i <= VALUES; i++) REQUIRE(node->operands[i]->shape.rank == 4);
  const Node *q = node->operands[QUERIES];
  AttentionParts a = attention_parts(node);
  int cache_operands = attrs->cache == CACHE_PACKED ? 4 : attrs->cache ? 2 : 0;
  REQUIRE(node->operand_count == a.rest + (is_gradient ? 3 : cache_operands) &&
          !(is_gradient && attrs->cache));
  int64_t heads = node_dim(q, 1);
  REQUIRE(dtype_is_float(q->dtype) && heads == a.key_heads * a.group);
  const char *fault = check_cache(node, &a, KEYS, a.key_size);
  if (fault || (fault = check_cache(node, &a, VALUES, a.value_size))) return fault;
  DType widened = dtype_widened(q->dtype);
  Shape scores = SHAPE(a.batch, heads, a.tokens, a.keys), rows = SHAPE(a.batch, heads, a.tokens, 1);
  Shape result = SHAPE(a.batch, heads, a.tokens, a.value_size);
  for (int i = 1; i <= a.array_count; i++) REQUIRE(shape_equal(node->operands[VALUES + i]->shape, scores));
  DType mask = attrs->has_mask ? node->operands[a.mask]->dtype : DT_BOOL;
  REQUIRE(mask == DT_BOOL || mask == q->dtype || mask == widened);
  if (attrs->has_sinks) REQUIRE(is_array(node->operands[a.sinks], widened, SHAPE(heads)));
  if (attrs->has_offsets) REQUIRE(is_array(node->operands[a.offsets], DT_INT32, SHAPE(a.batch)));
  REQUIRE(node->result_count == (attrs->joins_gradients ? 1 : is_gradient ? 3 : 2 + attrs->has_sinks));
  if (is_gradient) {
    Node *const *own = node->operands + a.rest;
    REQUIRE(is_array(own[OUT], q->dtype, result) && is_like(own[D_OUT], own[OUT]));
    REQUIRE(is_array(own[LOGARITHMS], widened, rows));
    if (attrs->joins_gradients)
      REQUIRE(a.keys == a.tokens &&
              has_result(node, 0, q->dtype,
                         SHAPE(a.batch, a.tokens, joined_gradient_view(&a, QUERIES).strides[2])));
    for (int i = 0; i < 3 && !attrs->joins_gradients; i++)
      REQUIRE(has_heads_result(node, i, node->operands[i]->shape));
    return NULL;
  }
  REQUIRE(has_heads_result(node, 0, result));
  for (int i = 1; i < node->result_count; i++) REQUIRE(has_result(node, i, widened, rows));
  return NULL;
}

const char *check_gated_delta(const Node *node) {
  REQUIRE(node->operand_count == 6 && node->result_count == 2);
  const Node *q = node->operands[0], *v = node->operands[2], *state = node->operands[5];
  REQUIRE(q->dtype == DT_FLOAT32 && q->shape.rank == 4 && is_like(node->operands[1], q));
  REQUIRE(v->dtype == DT_FLOAT32 && agree_beside(v->shape, q->shape, last_axes(q, 2)));
  for (int i = 3; i < 5; i++) REQUIRE(is_array(node->operands[i], DT_FLOAT32, (Shape){3, v->shape.dims}));
  REQUIRE(is_array(state, DT_FLOAT32, SHAPE(node_dim(v, 0), node_dim(v, 2), node_dim(v, 3), node_dim(q, 3))));
  REQUIRE(has_result(node, 0, DT_FLOAT32, v->shape) && has_result(node, 1, DT_FLOAT32, state->shape));
  return NULL;
}

static bool maps_rows(const Node *node) {
  return node->operand_count == 1 && node->shape.rank >= 1 &&
         agree_beside(node->shape, node->operands[0]->shape, last_axes(node, 1));
}

const char *check_sort(const Node *node) {
  REQUIRE(maps_rows(node));
  const Node *x = node->operands[0];
  REQUIRE(node->dtype == (node->prim == PRIM_SORT ? x->dtype : DT_UINT32));
  REQUIRE(node->attrs_size ? HAS_ATTRS(SortAttrs) : node_dim(node, -1) == node_dim(x, -1));
  int64_t first = node->attrs_size ? ATTRS(SortAttrs, node)->first : 0;
  REQUIRE(first >= 0 && first + node_dim(node, -1) <= node_dim(x, -1));
  return NULL;
}

const char *check_fft(const Node *node) {
  REQUIRE(maps_rows(node) && HAS_ATTRS(FftAttrs));
  const FftAttrs *attrs = node->attrs;
  const Node *signal = attrs->inverse ? node : node->operands[0],
             *spectrum = attrs->inverse ? node->operands[0] : node;
  REQUIRE(signal->dtype == (attrs->real ? DT_FLOAT32 : DT_COMPLEX64) && spectrum->dtype == DT_COMPLEX64);
  REQUIRE(node_dim(spectrum, -1) == (attrs->real ? node_dim(signal, -1) / 2 + 1 : node_dim(signal, -1)));
  return NULL;
}

const char *check_linalg(const Node *node) {
  bool is_solve = node->prim == PRIM_TRIANGULAR_SOLVE;
  REQUIRE(node->operand_count == 1 + is_solve && HAS_ATTRS(LinalgAttrs));
  const Node *a = node->operands[0];
  REQUIRE(a->shape.rank >= 2 && dtype_is_inexact(a->dtype) && !dtype_is_half(a->dtype));
  bool takes_any_shape = node->prim == PRIM_LU || node->prim == PRIM_QR || node->prim == PRIM_SVD;
  REQUIRE(takes_any_shape || node_dim(a, -1) == node_dim(a, -2));
  if (is_solve || node->prim == PRIM_CHOLESKY) {
    REQUIRE(node->dtype == a->dtype && is_like(node, node->operands[is_solve]));
    REQUIRE(agree_beside(node->shape, a->shape, last_axes(a, 1)));
    return NULL;
  }
  int more = node->prim == PRIM_LU || node->prim == PRIM_SVD ? 2 : 1;
  bool has_more = node->prim == PRIM_LU || node->prim == PRIM_QR || ATTRS(LinalgAttrs, node)->vectors;
  REQUIRE(node->result_count == 1 + more * has_more);
  for (int i = 0; i < node->result_count; i++) {
    Shape result = node->results[i].shape, batch = batch_of(a);
    REQUIRE(result.rank > batch.rank && shape_equal((Shape){batch.rank, result.dims}, batch));
  }
  return NULL;
}
