// Attention for cuDNN. Its fused engines recognise the graph by its exact operations, their order and their
// types, so an equivalent formula finds no engine, or a slow one. Gradients stay with the tiled kernels,
// because its one deterministic engine for them stores the score matrix.
#include <math.h>

#include "base/numbers.h"
#include "cuda/calls/attention/attention.h"
#include "cuda/calls/cudnn/cudnn.h"
#include "cuda/calls/cudnn/plans.h"

enum { BATCH, HEADS, ROWS, COLUMNS };

// Fewer are bound by memory. Its engine for one token is about 5% faster than ours, but gives other bits from
// run to run although it is not noted as nondeterministic.
#define LEAST_TOKENS 32
#define MOST_IN_GRID 65535    // batches or heads
#define MOST_TOKENS (1 << 24) // the window is tested in float32
#define MOST_FEATURES 256

typedef struct {
  Lowering *lowering;
  Attention form;
  Pattern *p;
  TensorId q, k_transposed, scale;
  cudnnDataType_t type;
} Builder;

static bool has_vector_rows(const Layout *layout) {
  int64_t vector = VECTOR_BYTES / dtype_size(layout->dtype), features = layout->shape.dims[COLUMNS];
  for (int axis = BATCH; axis <= ROWS; axis++)
    if (layout->shape.dims[axis] > 1 && layout->strides[axis] % vector) return false;
  return pattern_can_hold(layout) && layout->strides[COLUMNS] == 1 && features % vector == 0 &&
         features <= MOST_FEATURES;
}

// cuDNN's diagonals start at the first key or end at the last, and every query must see some key.
static bool has_known_mask(const Attention *a) {
  const AttentionAttrs *attrs = a->attrs;
  int64_t surplus = a->parts.keys - a->parts.tokens;
  if (attrs->mask_function || attrs->score_function || attrs->has_offsets) return false;
  if (!attrs->causal) return !attrs->window;
  return surplus >= 0 && (attrs->offset == 0 || attrs->offset == surplus) && attrs->window <= MOST_TOKENS;
}

static double count_scores(const Attention *a) {
  return (double)(a->parts.batch * a->parts.key_heads * a->rows) * (double)a->parts.keys;
}

static bool is_suitable(const Lowering *lowering) {
  const Step *step = lowering->step;
  const Attention a = attention_of(lowering->device, step->call);
  if (!dtype_is_half(a.dtype) ||
      !cudnn_is_worth_trying(lowering->device,
                             2 * count_scores(&a) * (double)(a.parts.key_size + a.parts.value_size)))
    return false;
  for (int i = QUERIES; i <= VALUES; i++)
    if (!has_vector_rows(&step->operands[i])) return false;
  bool fits = min64(a.parts.tokens, a.parts.keys) >= LEAST_TOKENS &&
              max64(a.parts.tokens, a.parts.keys) <= MOST_TOKENS &&
              max64(a.parts.batch, a.parts.key_heads * a.parts.group) <= MOST_IN_GRID &&
              pattern_can_hold(step->results);
  // Its manual lists only one pair of unequal head sizes for Hopper.
  bool has_listed_sizes =
      a.parts.key_size == a.parts.value_size || (a.parts.key_size == 192 && a.parts.value_size == 128);
  // Its kernels take each row's maximum before they scale it.
  bool keeps_order = a.attrs->scale > 0 && isnormal((float)a.attrs->scale);
  return fits && keeps_order && !a.attrs->softcap && !a.attrs->zeroes_nan_rows && has_known_mask(&a) &&
         has_listed_sizes;
}

// An axis of one element may have any stride here, but cuDNN checks it like the others.
static Layout with_regular_strides(Context *cx, Layout layout) {
  int64_t *strides = NEW_ARRAY(cx, int64_t, layout.shape.rank);
  for (int axis = COLUMNS; axis >= BATCH; axis--) {
    int64_t packed = axis == COLUMNS ? 1 : strides[axis + 1] * layout.shape.dims[axis + 1];
    strides[axis] = layout.shape.dims[axis] > 1 ? layout.strides[axis] : packed;
  }
  layout.strides = strides;
  return layout;
}

static TensorId operand(const Builder *b, int index) {
  Layout layout = with_regular_strides(b->p->cx, b->lowering->step->operands[index]);
  return pattern_array(b->p, &layout, operand_place(index));
}

static TensorId transposed_operand(const Builder *b, int index) {
  TensorId id = operand(b, index);
  *pattern_tensor(b->p, id) = last_axes_swapped(*pattern_tensor(b->p, id));
  return id;
}

static void store_result(const Builder *b, TensorId id, int index) {
  Layout layout = with_regular_strides(b->p->cx, b->lowering->step->results[index]);
  pattern_store(b->p, id, &layout, result_place(index));
}

static Builder begin(Lowering *lowering) {
  Builder b = {lowering, attention_of(lowering->device, lowering->step->call), NEW(lowering->cx, Pattern),
               .type = pattern_type(lowering->step->operands[QUERIES].dtype)};
  b.p->cx = lowering->cx;
  b.q = operand(&b, QUERIES);
  b.k_transposed = transposed_operand(&b, KEYS);
  b.scale = pattern_real(b.p, (float)b.form.attrs->scale);
  return b;
}

static TensorId scaled_scores(const Builder *b) {
  return pattern_binary(b->p, CUDNN_POINTWISE_MUL, pattern_matmul(b->p, b->q, b->k_transposed), b->scale);
}

static TensorId hidden_unless(Pattern *p, TensorId is_seen, TensorId scores) {
  return pattern_select(p, is_seen, scores, pattern_real(p, -INFINITY));
}

static TensorId without_future(const Builder *b, TensorId scores) {
  Pattern *p = b->p;
  TensorId position = pattern_index(p, scores, ROWS, CUDNN_DATA_INT32);
  TensorId key = pattern_index(p, scores, COLUMNS, CUDNN_DATA_INT32);
  if (b->form.attrs->offset) {
    position =
        pattern_binary(p, CUDNN_POINTWISE_ADD, position, pattern_integer(p, (int32_t)b->form.parts.keys));
    position =
        pattern_binary(p, CUDNN_POINTWISE_SUB, position, pattern_integer(p, (int32_t)b->form.parts.tokens));
  }
  return hidden_unless(p, pattern_binary(p, CUDNN_POINTWISE_CMP_GE, position, key), scores);
}

static TensorId within_window(const Builder *b, TensorId scores) {
  Pattern *p = b->p;
  TensorId query = pattern_index(p, scores, ROWS, CUDNN_DATA_FLOAT);
  TensorId key = pattern_index(p, scores, COLUMNS, CUDNN_DATA_FLOAT);
  TensorId reach = pattern_real(p, (float)(b->form.attrs->window - b->form.attrs->offset));
  TensorId first_blind = pattern_binary(p, CUDNN_POINTWISE_ADD, key, reach);
  return hidden_unless(p, pattern_binary(p, CUDNN_POINTWISE_CMP_GT, first_blind, query), scores);
}

static TensorId masked(const Builder *b, TensorId scores) {
  if (b->form.attrs->causal) scores = without_future(b, scores);
  return b->form.attrs->window ? within_window(b, scores) : scores;
}

static TensorId exp_of_difference(Pattern *p, TensorId x, TensorId y) {
  return pattern_unary(p, CUDNN_POINTWISE_EXP, pattern_binary(p, CUDNN_POINTWISE_SUB, x, y));
}

static bool finish(const Builder *b) {
  Plans *plans = cudnn_find_plans(b->lowering, b->p);
  if (plans) cudnn_add_call(b->lowering, plans, b->p);
  return plans;
}

bool cudnn_lower_attention(Lowering *lowering) {
  if (!is_suitable(lowering) || ATTRS(AttentionAttrs, lowering->step->call)->has_sinks) return false;
  Builder b = begin(lowering);
  Pattern *p = b.p;
  TensorId scores = masked(&b, scaled_scores(&b));
  TensorId largest = pattern_reduce(p, CUDNN_REDUCE_TENSOR_MAX, scores, COLUMNS, 1);
  TensorId terms = exp_of_difference(p, scores, largest);
  TensorId total = pattern_reduce(p, CUDNN_REDUCE_TENSOR_ADD, terms, COLUMNS, 1);
  TensorId log_total = pattern_unary(p, CUDNN_POINTWISE_LOG, total);
  store_result(&b, pattern_binary(p, CUDNN_POINTWISE_ADD, largest, log_total), 1);
  TensorId weights = pattern_binary(p, CUDNN_POINTWISE_DIV, terms, total);
  pattern_tensor(p, weights)->type = b.type;
  store_result(&b, pattern_matmul(p, weights, operand(&b, VALUES)), 0);
  return finish(&b);
}
