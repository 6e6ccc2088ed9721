// What attention and its gradient share, for *_simd.c files. Both work on tiles of scores: a block of keys by
// a block of queries. The queries of all heads that share a key head are numbered together, position by
// position, and lie along the vectors, so a softmax needs no sums across lanes and keys are read in place.
#pragma once

#include "cpu/calls/block_product.h"
#include "cpu/calls/calls.h"
#include "cpu/calls/score_function.h"
#include "cpu/products/quantized.h"
#include "graph/attention/operands.h"

#define TILE_QUERIES (LANES >= 8 ? 64 : 32)
#define TILE_KEYS MOST_SCORE_KEYS // a multiple of BLOCK_ROWS and of LANES

typedef struct {
  AttentionAttrs attrs;
  DType dtype;
  AttentionParts parts;
  int64_t padded_size, padded_value_size; // of a head, in whole vectors
  int64_t queries;                        // group * tokens
  const ScoreLoops *mask_loops, *score_loops;
  ContractionAttrs packing; // of a packed cache
  const Decoder *decoder;
  int threads;
} Attention;

// A block of queries. Scores are laid out [key, width]. A width below LANES is a power of two, and then a
// vector holds several keys.
typedef struct {
  const Call *call;
  const Attention *attention;
  int64_t batch, key_head;
  int count, width;
  int64_t heads[TILE_QUERIES], places[TILE_QUERIES];
  int64_t first_keys[TILE_QUERIES], end_keys[TILE_QUERIES]; // what the causal rule and the window leave
  int64_t first_key, end_key;                               // to any of them
} Queries;

// A block of keys, and what the mask adds to its scores.
typedef struct {
  int64_t first, count;
  bool has_bias;
  float bias[TILE_QUERIES][TILE_KEYS];
} Keys;

// Rows of float32.
typedef struct {
  const float *data;
  int64_t pitch;
} Rows;

#define describe_attention ISA_NAME(describe_attention)
#define claims_attention ISA_NAME(claims_attention)
#define attention_accepts ISA_NAME(attention_accepts)
#define find_queries ISA_NAME(find_queries)
#define load_queries ISA_NAME(load_queries)
#define find_keys ISA_NAME(find_keys)
#define load_keys ISA_NAME(load_keys)
#define hide_scores ISA_NAME(hide_scores)

Attention describe_attention(Context *cx, const Step *step);
bool claims_attention(const Node *node);
bool attention_accepts(const Node *node, int operand, const Layout *layout);

// `pair` numbers the batches and key heads together. With `packs`, few queries get a width below LANES.
void find_queries(const Call *call, const Attention *a, int64_t pair, int64_t block, bool packs,
                  Queries *queries);
// The queries' rows of an operand, times `scale`, as [width, padded] and, unless NULL, as [size, width].
void load_queries(const Queries *queries, int operand, float scale, float *rows, float *columns);
// Up to TILE_KEYS keys from `first` and before `end`. False if the mask hides them all.
bool find_keys(const Queries *queries, int64_t first, int64_t end, Keys *keys);
// The keys' rows of an operand, in place where they can be. With `is_padded` they are whole vectors long.
Rows load_keys(const Queries *queries, const Keys *keys, int operand, bool is_padded, float *spare);
// Applies the score function, the mask, the causal rule and the window, and hides the rest of the last
// vector.
void hide_scores(const Queries *queries, const Keys *keys, float *scores);

// A key's or a value's row, in any cache.
static inline const char *key_row(const Queries *queries, int operand, int64_t key) {
  const Attention *a = queries->attention;
  const Layout *layouts = queries->call->step->operands;
  int64_t batch = queries->batch, stored = layout_dim(&layouts[operand], 2);
  int more = a->parts.rest + operand - KEYS;
  if (a->attrs.cache == CACHE_PAGED) {
    batch =
        ((const int32_t *)queries->call
             ->operands[more])[batch * layouts[more].strides[0] + key / stored * layouts[more].strides[1]];
    key %= stored;
  } else if (a->attrs.cache == CACHE_APPENDED && key >= stored) {
    operand = more;
    key -= stored;
  }
  const int64_t *strides = layouts[operand].strides;
  return (const char *)queries->call->operands[operand] +
         (batch * strides[0] + queries->key_head * strides[1] + key * strides[2]) *
             dtype_size(layouts[operand].dtype);
}

static inline const char *operand_row(const Queries *queries, int operand, int64_t head, int64_t place) {
  const Layout *layout = &queries->call->step->operands[operand];
  int64_t at = queries->batch * layout->strides[0] + head * layout->strides[1] + place * layout->strides[2];
  return (const char *)queries->call->operands[operand] + at * dtype_size(layout->dtype);
}

static inline float sink_of(const Call *call, const Attention *a, int64_t head) {
  return (
      (const float *)call->operands[a->parts.sinks])[head * call->step->operands[a->parts.sinks].strides[0]];
}

// Where a query's row is in an array of [B, H, L, ...], in rows.
static inline int64_t query_row(const Queries *queries, int i) {
  const Attention *a = queries->attention;
  return (queries->batch * a->parts.key_heads * a->parts.group + queries->heads[i]) * a->parts.tokens +
         queries->places[i];
}

// The rows of up to TILE_KEYS keys from `first`, to prefetch; none unless the cache is one array.
static inline ByteRows stored_key_rows(const Queries *queries, int operand, int64_t first) {
  const Layout *layout = &queries->call->step->operands[operand];
  int64_t size = dtype_size(layout->dtype), count = min64(TILE_KEYS, queries->end_key - first);
  if (count <= 0 || queries->attention->attrs.cache != CACHE_WHOLE) return (ByteRows){0};
  return (ByteRows){key_row(queries, operand, first), count, layout_dim(layout, 3) * size,
                    layout->strides[2] * size};
}

// tile [keys, width] = rows [keys, size] @ columns [size, width]
static inline void multiply_into_tile(const Queries *queries, const Keys *keys, Rows rows,
                                      const float *columns, int64_t size, float *tile) {
  multiply_blocks(&(BlockProduct){.rows = keys->count,
                                  .columns = queries->width,
                                  .depth = size,
                                  .a = rows.data,
                                  .a_row_stride = rows.pitch,
                                  .a_column_stride = 1,
                                  .b = columns,
                                  .b_pitch = queries->width,
                                  .c = tile,
                                  .c_pitch = queries->width,
                                  .ahead = stored_key_rows(queries, VALUES, keys->first)});
}

// columns [size, width] += the transpose of rows [keys, size] @ tile [keys, width]
static inline void add_weighted_keys(const Queries *queries, const Keys *keys, Rows rows, const float *tile,
                                     int64_t size, float *columns) {
  multiply_blocks(&(BlockProduct){.rows = size,
                                  .columns = queries->width,
                                  .depth = keys->count,
                                  .a = rows.data,
                                  .a_row_stride = 1,
                                  .a_column_stride = rows.pitch,
                                  .b = tile,
                                  .b_pitch = queries->width,
                                  .c = columns,
                                  .c_pitch = queries->width,
                                  .adds = true,
                                  .ahead = stored_key_rows(queries, KEYS, keys->first + keys->count)});
}
