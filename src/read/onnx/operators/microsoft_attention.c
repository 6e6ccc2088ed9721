// The attention operators of onnxruntime's domain.
#include "read/onnx/operators/heads.h"

// From key counts [B], ends and then starts [2 * B], or flags [B, S] or [B, L, S]. Hidden keys get a finite
// penalty.
static Node *padding_mask(OpCall *c, int index, AttentionOperands a) {
  Graph *g = c->g;
  if (!optional_input(c, index)) return NULL;
  Node *given = input_of_rank(c, index, 1, 3), *keys = build_iota(g, node_dim(a.k, 2)), *is_seen;
  int64_t batch = node_dim(a.q, 0);
  if (given->shape.rank == 1) {
    Node *bounds = required_input_as(c, index, SHAPE(node_size(given) == batch ? 1 : 2, batch, 1, 1, 1));
    is_seen = build_binary(g, PRIM_LESS, keys, entry_at(g, bounds, 0, 0));
    if (node_dim(bounds, 0) == 2)
      is_seen = build_and(g, is_seen, build_binary(g, PRIM_GREATER_EQUAL, keys, entry_at(g, bounds, 0, 1)));
  } else {
    is_seen = build_with_number(
        g, PRIM_GREATER, build_regroup(g, given, 1, 1, (Shape){4 - given->shape.rank, (int64_t[]){1, 1}}), 0);
  }
  return replaced_where(g, is_seen, build_number(g, a.q->dtype, attr_real(c, "mask_filter_value", -10000)),
                        0);
}

static Node *attend_with_masks(OpCall *c, AttentionOperands a, int64_t past_length, int mask_index,
                               int bias_index) {
  a.mask = joined_masks(c->g, padding_mask(c, mask_index, a), optional_input(c, bias_index));
  AttentionAttrs attrs = {.scale = attention_scale(c, a.q),
                          .offset = past_length,
                          .causal = (int8_t)(attr_int(c, "unidirectional", 0) && node_dim(a.q, 2) > 1)};
  return join_heads(c->g, attend(c->g, a, attrs));
}

static Node *lower_attention(OpCall *c) {
  enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
  Graph *g = c->g;
  expect_default(c, "do_rotary", 0);
  expect_default(c, "past_present_share_buffer", 0);
  Node *packed = build_matmul(g, float_input(c, INPUT, 3, 3), input_of_rank(c, WEIGHTS, 2, 2));
  Node *bias = optional_input_as(c, BIAS, SHAPE(node_dim(packed, 2))),
       *past = optional_input(c, PAST) ? input_of_rank(c, PAST, 5, 5) : NULL;
  Ints sizes = attr_ints(c, "qkv_hidden_sizes");
  if (sizes.count != 3) sizes = even_sizes(g, node_dim(packed, 2), node_dim(packed, 2) / 3, 3);
  Node **parts = split_by_sizes(g, bias ? build_add(g, packed, bias) : packed, 2, sizes).items;
  for (int i = 0; i < 3; i++)
    parts[i] = after_past(g, past && i ? entry_at(g, past, 0, i - 1) : NULL,
                          split_heads(g, parts[i], attr_count(c, "num_heads", 1, 0)));
  if (wants_output(c, 1)) set_output(c, 1, build_stack(g, (Nodes){(Node *[]){parts[1], parts[2]}, 2}, 0));
  return attend_with_masks(c, (AttentionOperands){parts[0], parts[1], parts[2], .mask = NULL},
                           past ? node_dim(past, 3) : 0, MASK, SCORE_BIAS);
}

// The queries, keys and values may come packed as [B, T, H, 3, D], or the last two as [B, S, H, 2, D].
static Node *unpacked_input(OpCall *c, int index) {
  int holder = index;
  while (!optional_input(c, holder) && holder) holder--;
  Node *x = input_of_rank(c, holder, holder == index ? 3 : 5, 5);
  if (x->shape.rank < 5) return x;
  return build_regroup(c->g, entry_at(c->g, x, 3, index - holder), 2, 4,
                       SHAPE(node_dim(x, 2) * node_dim(x, 4)));
}

static Node *lower_multi_head_attention(OpCall *c) {
  enum { BIAS = 3, MASK, SCORE_BIAS, PAST_K };
  Graph *g = c->g;
  Node *parts[3], *bias = optional_input(c, BIAS) ? input_of_rank(c, BIAS, 1, 1) : NULL,
                  *past = optional_input(c, PAST_K);
  int64_t start = 0;
  for (int i = 0; i < 3; i++) {
    Node *x = unpacked_input(c, i);
    if (bias && x->shape.rank == 3)
      x = build_add(g, x, build_slice_axis(g, bias, 0, start, node_dim(x, 2), 1));
    start += node_dim(x, -1);
    parts[i] = after_past(g, i ? optional_input(c, PAST_K + i - 1) : NULL,
                          split_heads(g, x, attr_count(c, "num_heads", 1, 0)));
    if (i) set_output(c, i, parts[i]);
  }
  return attend_with_masks(c, (AttentionOperands){parts[0], parts[1], parts[2], .mask = NULL},
                           past ? node_dim(past, 2) : 0, MASK, SCORE_BIAS);
}

// By the rows of the two tables, from input `tables` on, at `positions` [B or 1, T].
static Node *rotated_at(OpCall *c, Node *heads, int tables, Node *positions, bool is_interleaved) {
  Graph *g = c->g;
  Node *cosines = input_of_rank(c, tables, 2, 2), *sines = required_input_as(c, tables + 1, cosines->shape);
  int64_t count = attr_count(c, "rotary_embedding_dim", 0, 0) / 2;
  positions = build_check_index(g, positions, node_dim(cosines, 0), false);
  if (!count) count = node_dim(cosines, 1);
  return rotated(
      g, heads, build_slice_axis(g, build_take_unchecked(g, cosines, positions, 0), 2, 0, count, 1),
      build_slice_axis(g, build_take_unchecked(g, sines, positions, 0), 2, 0, count, 1), is_interleaved);
}

// One position stands for the first of a run.
static Node *positions_from(OpCall *c, int index, int64_t length) {
  Node *given = required_input(c, index);
  if (node_size(given) != 1) return input_of_rank(c, index, 2, 2);
  return build_add(c->g, build_reshape(c->g, given, SHAPE(1, 1)), build_iota(c->g, length));
}

static Node *lower_rotary_embedding(OpCall *c) {
  expect_default(c, "is_packed_batching", 0);
  if (attr_real(c, "scale", 1) != 1) graph_fail(c->g, "mlxrun lacks a 'scale' other than 1");
  Node *x = float_input(c, 0, 3, 4);
  int64_t count = attr_int(c, "num_heads", 0);
  if (!count) count = node_dim(x, 2) / max64(2 * node_dim(input_of_rank(c, 2, 2, 2), 1), 1);
  Node *heads = split_heads(c->g, x, count);
  heads = rotated_at(c, heads, 2, positions_from(c, 1, node_dim(heads, 2)), attr_int(c, "interleaved", 0));
  return x->shape.rank == 3 ? join_heads(c->g, heads) : heads;
}

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEY,
  PAST_VALUE,
  LAST_PLACES,
  TOTAL_LENGTH,
  COSINES,
  SINES,
  POSITIONS,
  SCORE_BIAS,
  SINKS
};

static AttentionOperands grouped_heads(OpCall *c) {
  Graph *g = c->g;
  int64_t heads = attr_count(c, "num_heads", 1, 0), key_heads = attr_count(c, "kv_num_heads", 1, 0);
  Node *q = float_input(c, QUERY, 3, 3);
  if (optional_input(c, KEY))
    return (AttentionOperands){split_heads(g, q, heads), split_heads(g, required_input(c, KEY), key_heads),
                               split_heads(g, required_input(c, VALUE), key_heads), .mask = NULL};
  Node **parts = split_by_sizes(g, split_heads(g, q, heads + 2 * key_heads), 1,
                                (Ints){(int64_t[]){heads, key_heads, key_heads}, 3})
                     .items;
  return (AttentionOperands){parts[0], parts[1], parts[2], .mask = NULL};
}

// The cache keeps its length if that holds the total, and otherwise grows to it.
static Node *extended_cache(OpCall *c, int index, Node *fresh, Node *offsets, int64_t total) {
  Graph *g = c->g;
  Node *zero = build_number(g, fresh->dtype, 0);
  Node *past =
      optional_input(c, index) ? input_of_rank(c, index, 4, 4) : build_slice_axis(g, fresh, 2, 0, 0, 1);
  int64_t length = max64(total, node_dim(past, 2));
  if (!offsets) return build_pad_axis(g, fresh, 2, 0, length - node_dim(fresh, 2), zero);
  return written_at(g, build_pad_axis(g, past, 2, 0, length - node_dim(past, 2), zero), fresh, offsets, 2,
                    false);
}

static Node *lower_group_query_attention(OpCall *c) {
  Graph *g = c->g;
  expect_default(c, "causal", 1);
  expect_default(c, "qk_output", 0);
  AttentionOperands a = grouped_heads(c);
  check_heads(g, a);
  int64_t length = node_dim(a.q, 2), total = known_int(c, required_input(c, TOTAL_LENGTH));
  if (total < length)
    graph_fail(g, "the total length %" PRId64 " is less than the %" PRId64 " new tokens", total, length);
  Node *last_places = required_input_as(c, LAST_PLACES, SHAPE(node_dim(a.q, 0), 1));
  // A first prompt starts at 0 in every sequence, and has its padding on the right.
  if (total > length) a.offsets = build_with_integer(g, PRIM_SUBTRACT, last_places, length - 1);
  if (attr_int(c, "do_rotary", 0)) {
    Node *positions = build_iota_along(g, length, 1, 2);
    if (a.offsets) positions = build_add(g, a.offsets, positions);
    if (optional_input(c, POSITIONS)) positions = positions_from(c, POSITIONS, length);
    a.q = rotated_at(c, a.q, COSINES, positions, attr_int(c, "rotary_interleaved", 0));
    a.k = rotated_at(c, a.k, COSINES, positions, attr_int(c, "rotary_interleaved", 0));
  }
  set_output(c, 1, a.k = extended_cache(c, PAST_KEY, a.k, a.offsets, total));
  set_output(c, 2, a.v = extended_cache(c, PAST_VALUE, a.v, a.offsets, total));
  a.k = build_slice_axis(g, a.k, 2, 0, total, 1);
  a.v = build_slice_axis(g, a.v, 2, 0, total, 1);
  if (optional_input(c, SCORE_BIAS))
    a.mask = build_slice_axis(g, input_of_rank(c, SCORE_BIAS, 4, 4), 3, 0, total, 1);
  a.sinks = optional_input_as(c, SINKS, SHAPE(node_dim(a.q, 1)));
  if (!a.sinks && attr_int(c, "smooth_softmax", 0) == 1)
    a.sinks = build_full(g, a.q->dtype, SHAPE(node_dim(a.q, 1)), 0);
  AttentionAttrs attrs = {.scale = attention_scale(c, a.q),
                          .softcap = fmax(attr_real(c, "softcap", 0), 0),
                          .window = max64(attr_count(c, "local_window_size", -1, -1), 0),
                          .causal = true};
  return join_heads(g, attend(g, a, attrs));
}

static const OperatorRule rows[] = {
    OPERATOR(
        "com.microsoft.Attention", 2, 6,
        "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale unidirectional",
        lower_attention),
    OPERATOR("com.microsoft.MultiHeadAttention", 1, 8, "mask_filter_value num_heads scale unidirectional",
             lower_multi_head_attention),
    OPERATOR(
        "com.microsoft.GroupQueryAttention", 7, 12,
        "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax softcap",
        lower_group_query_attention),
    OPERATOR("com.microsoft.RotaryEmbedding", 4, 4,
             "interleaved is_packed_batching num_heads rotary_embedding_dim scale", lower_rotary_embedding),
};
DEFINE_OPERATORS(microsoft_attention, rows);
