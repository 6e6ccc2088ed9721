#include "graph/attention/operands.h"

#include "base/numbers.h"
#include "graph/packed/formats.h"

static int take_places(int *next, int count) {
  *next += count;
  return count ? *next - count : -1;
}

AttentionParts attention_parts(const Node *call) {
  const AttentionAttrs *attrs = call->attrs;
  const Node *q = call->operands[QUERIES], *v = call->operands[VALUES];
  AttentionParts a = {.rest = VALUES + 1,
                      .batch = node_dim(q, 0),
                      .key_heads = node_dim(v, 1),
                      .group = node_dim(q, 1) / max64(node_dim(v, 1), 1),
                      .tokens = node_dim(q, 2),
                      .keys = node_dim(v, 2),
                      .key_size = node_dim(q, 3),
                      .value_size = node_dim(v, 3)};
  a.mask = take_places(&a.rest, attrs->mask_function ? attrs->mask_function->array_count : attrs->has_mask);
  a.score_arrays = take_places(&a.rest, attrs->score_function ? attrs->score_function->array_count : 0);
  a.array_count = a.rest - (VALUES + 1);
  a.sinks = take_places(&a.rest, attrs->has_sinks);
  a.offsets = take_places(&a.rest, attrs->has_offsets);
  if (attrs->cache == CACHE_APPENDED) a.keys += node_dim(call->operands[a.rest], 2);
  if (attrs->cache == CACHE_PAGED) a.keys *= node_dim(call->operands[a.rest], 1);
  if (attrs->cache == CACHE_PACKED) a.value_size = unpacked_length(attrs->packed, v);
  return a;
}

AsStridedAttrs joined_gradient_view(const AttentionParts *a, int operand) {
  const int64_t starts[] = {0, a->key_heads * a->group * a->key_size,
                            a->key_heads * (a->group + 1) * a->key_size};
  int64_t row = starts[VALUES] + a->key_heads * a->value_size;
  return (AsStridedAttrs){starts[operand],
                          {a->tokens * row, operand == VALUES ? a->value_size : a->key_size, row, 1}};
}
