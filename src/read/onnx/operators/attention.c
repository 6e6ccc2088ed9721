// ONNX's own attention and rotary embedding.
#include "read/onnx/operators/heads.h"

enum { Q, K, V, MASK, PAST_K, PAST_V, KEY_COUNTS };

static Node *repeated_heads(Graph *g, Node *x, const Node *q) {
  return build_repeat(g, x, 1, node_dim(q, 1) / node_dim(x, 1));
}

static Node *scaled_products(Graph *g, AttentionOperands a, double scale, DType dtype) {
  Node *keys = build_matrix_transpose(g, build_astype(g, repeated_heads(g, a.k, a.q), dtype));
  return times(g, build_matmul(g, build_astype(g, a.q, dtype), keys), scale);
}

// A query's position less the key's.
static Node *key_ages(Graph *g, AttentionOperands a, int64_t offset) {
  Node *first = a.offsets ? vector_along(g, a.offsets, 0, 4) : build_integer(g, DT_INT64, offset);
  return build_subtract(g, build_add(g, first, build_iota_along(g, node_dim(a.q, 2), 2, 4)),
                        build_iota(g, node_dim(a.k, 2)));
}

// The scores at the stage that the node asks for.
static Node *score_output(OpCall *c, AttentionOperands a, AttentionAttrs attrs) {
  enum { PRODUCTS, CAPPED, MASKED, WEIGHTS };
  Graph *g = c->g;
  int64_t stage = attr_count(c, "qk_matmul_output_mode", 0, PRODUCTS);
  Node *scores = scaled_products(g, a, attrs.scale, dtype_widened(a.q->dtype));
  if (stage >= CAPPED && attrs.softcap)
    scores = times(g, build_unary(g, PRIM_TANH, build_with_number(g, PRIM_DIVIDE, scores, attrs.softcap)),
                   attrs.softcap);
  if (stage < MASKED) return scores;
  Node *ages = key_ages(g, a, attrs.offset);
  scores = joined_masks(g, scores, a.mask);
  if (attrs.causal) scores = joined_masks(g, scores, build_with_integer(g, PRIM_GREATER_EQUAL, ages, 0));
  if (attrs.window) scores = joined_masks(g, scores, build_with_integer(g, PRIM_LESS, ages, attrs.window));
  if (stage == MASKED) return scores;
  Node *sees_nothing =
      build_with_number(g, PRIM_EQUAL, build_reduce(g, REDUCER_MAX, scores, axis_bit(3)), -INFINITY);
  return replaced_where(g, sees_nothing, build_softmax(g, scores, axis_bit(3)), 0);
}

// A mask that is shorter than the keys hides the rest.
static Node *given_mask(OpCall *c, AttentionOperands a) {
  if (!optional_input(c, MASK)) return NULL;
  Node *mask = input_of_rank(c, MASK, 1, 4);
  if (mask->dtype != DT_BOOL) mask = build_astype(c->g, mask, a.q->dtype);
  int64_t missing =
      c->opset < 24 && node_dim(mask, -1) == 1 ? 0 : max64(node_dim(a.k, 2) - node_dim(mask, -1), 0);
  return build_pad_axis(c->g, mask, mask->shape.rank - 1, 0, missing,
                        build_number(c->g, mask->dtype, mask->dtype == DT_BOOL ? 0 : -INFINITY));
}

static Node *lower_attention(OpCall *c) {
  Graph *g = c->g;
  Node *q = float_input(c, Q, 3, 4), *past = optional_input(c, PAST_K);
  int64_t key_heads = attr_int(c, "kv_num_heads", 0);
  AttentionOperands a = {
      split_heads(g, q, attr_int(c, "q_num_heads", 0)),
      after_past(g, past, split_heads(g, required_input(c, K), key_heads)),
      after_past(g, optional_input(c, PAST_V), split_heads(g, required_input(c, V), key_heads)),
      .mask = NULL};
  check_heads(g, a);
  set_output(c, 1, a.k);
  set_output(c, 2, a.v);
  int64_t ahead = attr_count(c, "right_window_size", -1, -1);
  AttentionAttrs attrs = {.scale = attr_real(c, "scale", attention_scale(c, a.q)),
                          .softcap = fmax(attr_real(c, "softcap", 0), 0),
                          .offset = past ? node_dim(past, 2) : 0,
                          .window = attr_count(c, "left_window_size", -1, -1) + 1,
                          .causal = (int8_t)(attr_int(c, "is_causal", 0) || !ahead)};
  a.mask = given_mask(c, a);
  Node *counts = optional_input_as(c, KEY_COUNTS, SHAPE(node_dim(q, 0), 1, 1, 1));
  if (counts && !past) a.offsets = build_with_integer(g, PRIM_SUBTRACT, counts, node_dim(a.q, 2));
  if (counts && (past || !attrs.causal))
    a.mask = joined_masks(g, a.mask, build_binary(g, PRIM_LESS, build_iota(g, node_dim(a.k, 2)), counts));
  if (ahead > 0 && !attrs.causal)
    a.mask = joined_masks(g, a.mask,
                          build_with_integer(g, PRIM_GREATER_EQUAL, key_ages(g, a, attrs.offset), -ahead));
  Node *y = attend(g, a, attrs);
  if (wants_output(c, 3)) set_output(c, 3, build_astype(g, score_output(c, a, attrs), q->dtype));
  return q->shape.rank == 3 ? join_heads(g, y) : y;
}

static Node *modified(OpCall *c, const char *name, Node *x) {
  if (!has_attr(c, name)) return x;
  const OnnxGraph *graph = attr_graph(c, name);
  Node *y = graph->outputs.count == 1 ? run_subgraph(c, graph, &(Item){.node = x}, 1)->node : NULL;
  if (!y || !shape_equal(y->shape, x->shape) || y->dtype != x->dtype)
    graph_fail(c->g, "'%s' must give one %s", name, node_type_text(c->g, x));
  return y;
}

static Node *lower_flex_attention(OpCall *c) {
  Graph *g = c->g;
  AttentionOperands a = {float_input(c, Q, 4, 4), input_of_rank(c, K, 4, 4), input_of_rank(c, V, 4, 4),
                         .mask = NULL};
  check_heads(g, a);
  DType dtype = attr_dtype(c, "softmax_precision", dtype_widened(a.q->dtype));
  Node *scores =
      modified(c, "score_mod", scaled_products(g, a, attr_real(c, "scale", attention_scale(c, a.q)), dtype));
  Node *weights = modified(c, "prob_mod", build_softmax(g, scores, axis_bit(3)));
  return build_astype(g, build_matmul(g, weights, build_astype(g, repeated_heads(g, a.v, a.q), dtype)),
                      a.q->dtype);
}

static Node *angles_at(OpCall *c, int index, int64_t count) {
  Node *positions = optional_input(c, 3) ? input_of_rank(c, 3, 2, 2) : NULL;
  Node *table = positions ? build_take(c->g, input_of_rank(c, index, 2, 2), positions, 0)
                          : input_of_rank(c, index, 3, 3);
  return build_slice_axis(c->g, table, 2, 0, count, 1);
}

static Node *lower_rotary_embedding(OpCall *c) {
  Node *x = float_input(c, 0, 3, 4), *heads = split_heads(c->g, x, attr_int(c, "num_heads", 0));
  int64_t turned = attr_count(c, "rotary_embedding_dim", 0, 0),
          count = (turned ? turned : node_dim(heads, 3)) / 2;
  heads = rotated(c->g, heads, angles_at(c, 1, count), angles_at(c, 2, count), attr_int(c, "interleaved", 0));
  return x->shape.rank == 3 ? join_heads(c->g, heads) : heads;
}

static const OperatorRule rows[] = {
    OPERATOR(
        "Attention", 3, 7,
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap softmax_precision",
        lower_attention),
    OPERATOR("ai.onnx.preview.FlexAttention", 3, 3, "prob_mod scale score_mod softmax_precision",
             lower_flex_attention),
    OPERATOR("RotaryEmbedding", 3, 4, "interleaved num_heads rotary_embedding_dim", lower_rotary_embedding),
};
DEFINE_OPERATORS(attention, rows);
