// How each primitive takes a batch. Most only need a first axis more. A composite without a rule goes through
// its decomposition, and any other primitive is repeated for each item, so a new one is right without a rule.
#include <string.h>

#include "graph/build.h"
#include "graph/decompose.h"
#include "ops/transforms/batch.h"

Shape batched_shape(Graph *g, int64_t size, Shape shape) {
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, shape.rank + 1);
  dims[0] = size;
  for (int axis = 0; axis < shape.rank; axis++) dims[axis + 1] = shape.dims[axis];
  Shape batched = {shape.rank + 1, dims};
  shape_check(g->cx, g->here, batched);
  return batched;
}

static Shape batched(const Batching *b, Shape shape) { return batched_shape(b->g, b->size, shape); }
static Shape folded(const Batching *b, Shape shape) {
  return shape_with(b->g->cx, shape, 0, b->size * shape.dims[0]);
}
static int result_count(const Node *node) { return node->result_count ? node->result_count : 1; }
static Shape result_shape(const Node *node, int i) {
  return node->result_count ? node->results[i].shape : node->shape;
}

// The operand with the batch axis, whether it varies along that or not.
static Node *spread(const Batching *b, int i) {
  Node *operand = b->node->operands[i];
  return b->batches[i] ? b->batches[i] : build_broadcast(b->g, operand, batched(b, operand->shape));
}

// The same with the batch merged into its first axis.
static Node *merged(const Batching *b, int i) {
  return build_reshape(b->g, spread(b, i), folded(b, b->node->operands[i]->shape));
}

static Node **each_operand(const Batching *b, Node *(*form)(const Batching *b, int i)) {
  Node **operands = NEW_ARRAY(b->g->cx, Node *, b->node->operand_count);
  for (int i = 0; i < b->node->operand_count; i++) operands[i] = form(b, i);
  return operands;
}

// Adds `model` with the shapes of its results passed through `reshaped`, and gives them the batch axis.
static void rebuild(const Batching *b, Node model, Shape (*reshaped)(const Batching *b, Shape shape)) {
  ArrayType types[MAX_RESULTS];
  for (int i = 0; i < model.result_count; i++)
    types[i] = (ArrayType){model.results[i].dtype, reshaped(b, model.results[i].shape)};
  model.results = types;
  if (!model.result_count || model.shape.rank) model.shape = reshaped(b, model.shape);
  Node *node = graph_add(b->g, model);
  for (int i = 0; i < result_count(node); i++)
    b->results[i] = build_reshape(b->g, node->result_count ? build_result(b->g, node, i) : node,
                                  batched(b, result_shape(b->node, i)));
}

static void with_first_axis(const Batching *b, const void *attrs, size_t attrs_size) {
  Node model = *b->node;
  model.operands = each_operand(b, spread);
  model.attrs = attrs;
  model.attrs_size = (uint32_t)attrs_size;
  rebuild(b, model, batched);
}

// For a primitive that is elementwise, or that counts its axes from the last.
static void batch_leading(const Batching *b) { with_first_axis(b, b->node->attrs, b->node->attrs_size); }

// For one whose operands and results all start with a batch axis already.
static void batch_folding(const Batching *b) {
  Node model = *b->node;
  model.operands = each_operand(b, merged);
  rebuild(b, model, folded);
}

static void batch_by_decomposition(const Batching *b) {
  int count = b->node->operand_count;
  Node **operands = COPY_ARRAY(b->g->cx, b->node->operands, count);
  Node **examples = NEW_ARRAY(b->g->cx, Node *, count), **batches = NEW_ARRAY(b->g->cx, Node *, count);
  size_t varying = 0;
  for (int i = 0; i < count; i++) {
    if (!b->batches[i]) continue;
    examples[varying] = operands[i] = build_copy(b->g, operands[i]);
    batches[varying++] = b->batches[i];
  }
  decompose(b->g, b->node, operands, b->results);
  build_batched(b->g, examples, batches, varying, b->results, result_count(b->node));
}

static void batch_by_repeating(const Batching *b) {
  Graph *g = b->g;
  Node model = *b->node;
  model.operands = COPY_ARRAY(g->cx, model.operands, model.operand_count);
  Node **items = NEW_ARRAY(g->cx, Node *, MAX_RESULTS * b->size);
  for (int64_t n = 0; n < b->size; n++) {
    for (int i = 0; i < model.operand_count; i++)
      if (b->batches[i])
        model.operands[i] = build_squeeze(g, build_slice_axis(g, b->batches[i], 0, n, 1, 1), axis_bit(0));
    Node *node = graph_add(g, model);
    for (int i = 0; i < result_count(node); i++)
      items[i * b->size + n] = build_expand_dims(g, node->result_count ? build_result(g, node, i) : node, 0);
  }
  for (int i = 0; i < result_count(&model); i++)
    b->results[i] = build_concatenate(g, items + i * b->size, b->size, 0);
}

static void batch_broadcast(const Batching *b) {
  Node *x = b->batches[0];
  while (x->shape.rank <= b->node->shape.rank) x = build_expand_dims(b->g, x, 1);
  b->results[0] = build_broadcast(b->g, x, batched(b, b->node->shape));
}

static void batch_transpose(const Batching *b) {
  int order[MAX_RANK + 1] = {0};
  for (int axis = 0; axis < b->node->shape.rank; axis++)
    order[axis + 1] = ATTRS(TransposeAttrs, b->node)->order[axis] + 1;
  b->results[0] = build_transpose(b->g, b->batches[0], order);
}

static void batch_slice(const Batching *b) {
  SliceAxis axes[MAX_RANK + 1] = {{0, 1}};
  memcpy(axes + 1, b->node->attrs, b->node->attrs_size);
  b->results[0] = b->node->prim == PRIM_SLICE
                      ? build_slice(b->g, b->batches[0], axes, batched(b, b->node->shape))
                      : build_slice_update(b->g, spread(b, 0), spread(b, 1), axes);
}

static void batch_as_strided(const Batching *b) {
  const AsStridedAttrs *attrs = b->node->attrs;
  int64_t strides[MAX_RANK + 1] = {node_size(b->node->operands[0])};
  memcpy(strides + 1, attrs->strides, sizeof attrs->strides);
  b->results[0] = build_as_strided(b->g, b->batches[0], batched(b, b->node->shape), strides, attrs->offset);
}

static void batch_pad(const Batching *b) {
  Graph *g = b->g;
  Node *x = spread(b, 0), *value = b->batches[1];
  int64_t low[MAX_RANK + 1] = {0}, high[MAX_RANK + 1] = {0};
  memcpy(low + 1, b->node->attrs, b->node->attrs_size);
  for (int axis = 1; axis < x->shape.rank; axis++)
    high[axis] = node_dim(b->node, axis - 1) - node_dim(x, axis) - low[axis];
  b->results[0] = build_pad(g, x, low, high, value ? build_number(g, x->dtype, 0) : b->node->operands[1]);
  if (!value) return;
  Node *is_inside = build_pad(g, build_full(g, DT_BOOL, x->shape, 1), low, high, build_number(g, DT_BOOL, 0));
  value = build_reshape(g, value, SHAPE(b->size));
  while (value->shape.rank < x->shape.rank) value = build_expand_dims(g, value, 1);
  b->results[0] = build_select(g, is_inside, b->results[0], value);
}

static void batch_concatenate(const Batching *b) {
  ConcatenateAttrs attrs = {.axis = ATTRS(ConcatenateAttrs, b->node)->axis + 1};
  with_first_axis(b, &attrs, sizeof attrs);
}

// The index of a gather or a scatter whose first axis takes in the batch.
static Node *merged_index(const Batching *b) {
  Node *index = b->node->operands[1];
  if (!b->batches[1] && node_dim(index, 0) == 1) return index;
  Shape whole = shape_with(b->g->cx, index->shape, 0, node_dim(b->node, 0));
  return build_reshape(b->g, build_broadcast(b->g, spread(b, 1), batched(b, whole)), folded(b, whole));
}

static void batch_gather(const Batching *b) {
  Graph *g = b->g;
  const int64_t *dims = b->node->shape.dims;
  if (b->batches[0]) {
    b->results[0] =
        build_reshape(g, build_gather(g, merged(b, 0), merged_index(b)), batched(b, b->node->shape));
    return;
  }
  // One table serves the whole batch, whose indices join the others.
  Node *index = build_swap_axes(g, b->batches[1], 0, 1);
  index = build_reshape(g, index, SHAPE(node_dim(index, 0), b->size * dims[1], node_dim(index, 3)));
  Node *rows = build_reshape(g, build_gather(g, b->node->operands[0], index),
                             SHAPE(dims[0], b->size, dims[1], dims[2]));
  b->results[0] = build_swap_axes(g, rows, 0, 1);
}

static void batch_scatter(const Batching *b) {
  Node *updated =
      build_scatter(b->g, merged(b, 0), merged_index(b), merged(b, 2), *ATTRS(ScatterAttrs, b->node));
  b->results[0] = build_reshape(b->g, updated, batched(b, b->node->shape));
}

static void batch_reduce(const Batching *b) {
  ReduceAttrs attrs = *ATTRS(ReduceAttrs, b->node);
  attrs.axes <<= 1;
  with_first_axis(b, &attrs, sizeof attrs);
}

static void batch_scan(const Batching *b) {
  ScanAttrs attrs = *ATTRS(ScanAttrs, b->node);
  attrs.axis++;
  with_first_axis(b, &attrs, sizeof attrs);
}

static void batch_rows(const Batching *b) {
  RowAttrs attrs = *ATTRS(RowAttrs, b->node);
  attrs.axes <<= 1;
  with_first_axis(b, &attrs, sizeof attrs);
}

// The builder makes one tall product of a batch that shares its weights.
static void batch_matmul(const Batching *b) {
  const MatmulAttrs *attrs = b->node->attrs;
  Node *right = b->batches[1] ? b->batches[1] : b->node->operands[1];
  b->results[0] = build_addmm(b->g, b->node->operand_count > 2 ? spread(b, 2) : NULL, spread(b, 0), right,
                              attrs->alpha, attrs->beta);
}

static void batch_convolution(const Batching *b) {
  if (b->batches[1]) {
    batch_by_decomposition(b);
    return;
  }
  Node model = *b->node;
  model.operands = (Node *[]){merged(b, 0), model.operands[1]};
  rebuild(b, model, folded);
}

// Sinks belong to heads, and have no batch axis to join.
static void batch_attention(const Batching *b) {
  (ATTRS(AttentionAttrs, b->node)->has_sinks ? batch_by_decomposition : batch_folding)(b);
}

static void (*const rules[PRIM_COUNT])(const Batching *b) = {
    [PRIM_COPY] = batch_leading,
    [PRIM_STOP_GRADIENT] = batch_leading,
    [PRIM_RESHAPE] = batch_leading,
    [PRIM_REINTERPRET] = batch_leading,
    [PRIM_BROADCAST] = batch_broadcast,
    [PRIM_TRANSPOSE] = batch_transpose,
    [PRIM_SLICE] = batch_slice,
    [PRIM_SLICE_UPDATE] = batch_slice,
    [PRIM_AS_STRIDED] = batch_as_strided,
    [PRIM_PAD] = batch_pad,
    [PRIM_CONCATENATE] = batch_concatenate,
    [PRIM_GATHER] = batch_gather,
    [PRIM_SCATTER] = batch_scatter,
    [PRIM_REDUCE] = batch_reduce,
    [PRIM_SCAN] = batch_scan,
    [PRIM_SOFTMAX] = batch_rows,
    [PRIM_LOGSUMEXP] = batch_rows,
    [PRIM_VARIANCE] = batch_rows,
    [PRIM_GELU] = batch_leading,
    [PRIM_RMS_NORM] = batch_leading,
    [PRIM_LAYER_NORM] = batch_leading,
    [PRIM_DEQUANTIZE] = batch_leading,
    [PRIM_MATMUL] = batch_matmul,
    [PRIM_CONVOLUTION] = batch_convolution,
    [PRIM_ATTENTION] = batch_attention,
    [PRIM_ATTENTION_VJP] = batch_attention,
    [PRIM_GATED_DELTA] = batch_folding,
    [PRIM_SORT] = batch_leading,
    [PRIM_ARGSORT] = batch_leading,
    [PRIM_FFT] = batch_leading,
    [PRIM_CHOLESKY] = batch_leading,
    [PRIM_LU] = batch_leading,
    [PRIM_TRIANGULAR_SOLVE] = batch_leading,
    [PRIM_QR] = batch_leading,
    [PRIM_SVD] = batch_leading,
    [PRIM_EIGH] = batch_leading,
    [PRIM_EIG] = batch_leading,
};

void batch_node(const Batching *b) {
  const Node *node = b->node;
  if (!b->size)
    for (int i = 0; i < result_count(node); i++)
      b->results[i] = build_full(b->g, node->result_count ? node->results[i].dtype : node->dtype,
                                 batched(b, result_shape(node, i)), 0);
  else if (rules[node->prim])
    rules[node->prim](b);
  else if (node_kind(node) == KIND_MAP)
    batch_leading(b);
  else
    (node_kind(node) == KIND_COMPOSITE ? batch_by_decomposition : batch_by_repeating)(b);
}
