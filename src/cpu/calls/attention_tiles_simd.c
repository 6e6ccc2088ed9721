#include "cpu/calls/attention_tiles.h"

#include "cpu/convert.h"

Attention describe_attention(Context *cx, const Step *step) {
  const Layout *q = &step->operands[QUERIES];
  Attention a = {*ATTRS(AttentionAttrs, step->call), q->dtype, attention_parts(step->call), .threads = 1};
  a.mask_loops = score_loops(cx, a.attrs.mask_function, a.parts.mask);
  a.score_loops = score_loops(cx, a.attrs.score_function, a.parts.score_arrays);
  if (a.attrs.cache == CACHE_PACKED) {
    a.packing = (ContractionAttrs){.weights = a.attrs.packed,
                                   .is_transposed = true,
                                   .rounding = dtype_is_half(a.dtype) ? a.dtype : DT_BOOL};
    a.decoder = ISA_NAME(find_decoder)(a.attrs.packed, DT_UINT32);
  }
  a.queries = a.parts.group * a.parts.tokens;
  a.padded_size = round_up(a.parts.key_size, LANES);
  a.padded_value_size = round_up(a.parts.value_size, LANES);
  a.threads = threads_for((double)shape_size(q->shape) * (double)a.parts.keys / 2);
  return a;
}

bool claims_attention(const Node *node) {
  for (int i = QUERIES; i <= VALUES; i++)
    if (!node_size(node->operands[i])) return false;
  return dtype_widens_to_float32(node->operands[QUERIES]->dtype);
}

// Keys and values are read many times, so they are worth a copy unless each row lies together.
bool attention_accepts(const Node *node, int operand, const Layout *layout) {
  bool is_cached =
      node->prim == PRIM_ATTENTION && operand >= attention_parts(node).rest && layout->shape.rank == 4;
  return (operand != KEYS && operand != VALUES && !is_cached) || layout_dim(layout, 3) == 1 ||
         layout->strides[3] == 1;
}

void find_queries(const Call *call, const Attention *a, int64_t pair, int64_t block, bool packs,
                  Queries *queries) {
  *queries = (Queries){.call = call,
                       .attention = a,
                       .batch = pair / a->parts.key_heads,
                       .key_head = pair % a->parts.key_heads};
  queries->count = (int)min64(TILE_QUERIES, a->queries - block * TILE_QUERIES);
  queries->width = packs ? 1 : LANES;
  while (queries->width < queries->count) queries->width += (int)min64(queries->width, LANES);

  __int128 offset = a->attrs.offset;
  if (a->attrs.has_offsets)
    offset = ((const int32_t *)
                  call->operands[a->parts.offsets])[queries->batch *
                                                    call->step->operands[a->parts.offsets].strides[0]];
  for (int i = 0; i < queries->count; i++) {
    int64_t number = block * TILE_QUERIES + i;
    queries->heads[i] = queries->key_head * a->parts.group + number % a->parts.group;
    queries->places[i] = number / a->parts.group;
    __int128 end = offset + queries->places[i] + 1, first = a->attrs.window ? end - a->attrs.window : 0;
    queries->first_keys[i] = first < 0 ? 0 : first > a->parts.keys ? a->parts.keys : (int64_t)first;
    queries->end_keys[i] = !a->attrs.causal || end > a->parts.keys ? a->parts.keys
                           : end < 0                               ? 0
                                                                   : (int64_t)end;
  }
  queries->first_key = queries->first_keys[0];
  queries->end_key = max64(queries->end_keys[queries->count - 1], queries->first_key);
}

void load_queries(const Queries *queries, int operand, float scale, float *rows, float *columns) {
  const Layout *layout = &queries->call->step->operands[operand];
  int64_t size = layout_dim(layout, 3), padded = round_up(size, LANES), width = queries->width;
  memset(rows, 0, (size_t)(width * padded) * sizeof *rows);
  for (int i = 0; i < queries->count; i++)
    widen_row(layout->dtype, rows + i * padded,
              operand_row(queries, operand, queries->heads[i], queries->places[i]), layout->strides[3], size);
  for (int i = 0; scale != 1 && i < queries->count; i++)
    for (int64_t j = 0; j < size; j++) rows[i * padded + j] *= scale;
  if (columns) transpose_block(columns, width, rows, padded, width, size);
}

static void run_function(const ScoreLoops *loops, const Queries *queries, const Keys *keys,
                         float (*rows)[TILE_KEYS]) {
  ScoreTile tile = {queries->batch,   keys->first,    queries->count,
                    (int)keys->count, queries->heads, queries->places};
  run_score_function(loops, queries->call, &tile, rows);
}

bool find_keys(const Queries *queries, int64_t first, int64_t end, Keys *keys) {
  keys->first = first;
  keys->count = min64(TILE_KEYS, end - first);
  keys->has_bias = false;
  if (!queries->attention->mask_loops) return true;
  run_function(queries->attention->mask_loops, queries, keys, keys->bias);
  Mask shown = first_lanes(0), changed = shown;
  for (int i = 0; i < queries->count && !(any_lane(shown) && any_lane(changed)); i++) {
    for (int j = 0; j < keys->count; j += LANES) {
      Floats bias = load_floats(keys->bias[i] + j);
      shown |= first_lanes((int)keys->count - j) & ~is_equal(bias, splat(-INFINITY));
      changed |= first_lanes((int)keys->count - j) & ~is_equal(bias, splat(0));
    }
  }
  keys->has_bias = any_lane(changed);
  return any_lane(shown);
}

static StoredRows stored_keys(const Queries *queries, int operand) {
  const Layout *layout = &queries->call->step->operands[operand];
  const uint8_t *at = (const uint8_t *)operand_row(queries, operand, queries->key_head, 0);
  int64_t size = dtype_size(layout->dtype), stride = layout->strides[2] * size;
  return (StoredRows){at, at + (layout_dim(layout, 2) - 1) * stride + layout_dim(layout, 3) * size, stride,
                      layout->dtype};
}

static void decode_keys(const Queries *queries, const Keys *keys, int operand, int64_t size, float *to) {
  enum { MOST_ROWS = 32 };
  const Attention *a = queries->attention;
  int scales = a->parts.rest + operand - KEYS;
  PackedMatrix matrix = {&a->packing, a->decoder, stored_keys(queries, operand), stored_keys(queries, scales),
                         stored_keys(queries, scales + 2)};
  for (int64_t j = 0; j < keys->count; j += MOST_ROWS)
    ISA_NAME(panel_loops)
        .decode(&matrix, (Stretch){keys->first + j, min64(MOST_ROWS, keys->count - j), 0, size},
                to + j * size);
}

// Whether the keys' rows are all one stride apart.
static bool lie_evenly(const Attention *a, const Layout *layout, const Keys *keys) {
  int64_t stored = layout_dim(layout, 2), last = keys->first + keys->count - 1;
  return a->attrs.cache == CACHE_PAGED ? keys->first / stored == last / stored : last < stored;
}

// Rows that lie a round number apart compete for a few of the first-level cache's sets.
static bool crowds_cache(int64_t stride, int64_t size) { return stride > size && stride % 128 == 0; }

Rows load_keys(const Queries *queries, const Keys *keys, int operand, bool is_padded, float *spare) {
  const Attention *a = queries->attention;
  const Layout *layout = &queries->call->step->operands[operand];
  int64_t size = operand == KEYS ? a->parts.key_size : a->parts.value_size, padded = round_up(size, LANES),
          stride = layout->strides[2];
  if (a->decoder) {
    decode_keys(queries, keys, operand, size, spare);
    return (Rows){spare, size};
  }
  const char *first = key_row(queries, operand, keys->first);
  bool is_even = lie_evenly(a, layout, keys);
  if (is_even && layout->dtype == DT_FLOAT32 && (!is_padded || size == padded)) {
    if (queries->width < TILE_QUERIES || size < padded || !crowds_cache(stride, size))
      return (Rows){(const float *)first, stride};
    for (int64_t j = 0; j < keys->count; j++)
      for (int64_t x = 0; x < size; x += LANES)
        store_floats(spare + j * size + x, load_floats((const float *)first + j * stride + x));
    return (Rows){spare, size};
  }
  if (is_even && size == padded && stride == size) {
    widen_row(layout->dtype, spare, first, 1, keys->count * size);
    return (Rows){spare, padded};
  }
  for (int64_t j = 0; j < keys->count; j++) {
    store_floats(spare + (j + 1) * padded - LANES, splat(0));
    widen_row(layout->dtype, spare + j * padded,
              is_even ? first + j * stride * dtype_size(layout->dtype)
                      : key_row(queries, operand, keys->first + j),
              1, size);
  }
  return (Rows){spare, padded};
}

// The query and the key of each lane of the vector that starts at `at` in a tile.
SIMD Ints lane_queries(int width, int at) {
  return width < LANES ? lane_numbers() & (width - 1) : lane_numbers() + at;
}
SIMD Ints lane_keys(int width) {
  return width < LANES ? lane_numbers() >> __builtin_ctz((unsigned)width) : (Ints){0};
}

// A hidden key's score may be NaN, which adding would keep.
static void add_bias(const Queries *queries, const Keys *keys, float *scores) {
  int width = queries->width;
  _Alignas(64) float bias[TILE_KEYS * TILE_QUERIES];
  // With a width below LANES, each key's vector overwrites the spare lanes of the one before.
  transpose_block(bias, width, keys->bias[0], TILE_KEYS, queries->count, keys->count);
  for (int64_t at = 0; at < keys->count * width; at += LANES) {
    Floats added = load_floats(bias + at);
    store_floats(scores + at,
                 choose(is_equal(added, splat(-INFINITY)), added, load_floats(scores + at) + added));
  }
}

static void rescore(const Queries *queries, const Keys *keys, float *scores) {
  _Alignas(64) float rows[TILE_QUERIES][TILE_KEYS];
  int width = queries->width;
  transpose_block(rows[0], TILE_KEYS, scores, width, keys->count, queries->count);
  run_function(queries->attention->score_loops, queries, keys, rows);
  transpose_block(scores, width, rows[0], TILE_KEYS, queries->count, keys->count);
}

void hide_scores(const Queries *queries, const Keys *keys, float *scores) {
  if (queries->attention->score_loops) rescore(queries, keys, scores);
  if (keys->has_bias) add_bias(queries, keys, scores);
  int width = queries->width, step = (int)max64(width, LANES), last = queries->count - 1;
  int64_t total = keys->count * width;
  if (queries->first_keys[last] <= keys->first && queries->end_keys[0] >= keys->first + keys->count &&
      total % LANES == 0)
    return;
  for (int column = 0; column < width; column += LANES) {
    Ints query = lane_queries(width, column), key = lane_keys(width);
    Ints firsts =
        FROM_LANES(Ints, (int)clamp64(queries->first_keys[query[lane]] - keys->first, 0, keys->count));
    Ints ends = FROM_LANES(Ints, (int)clamp64(queries->end_keys[query[lane]] - keys->first, 0, keys->count));
    for (int64_t at = column; at < total; at += step, key += step / width) {
      Mask is_shown = ~is_less_int(key, firsts) & is_less_int(key, ends);
      store_floats(scores + at, choose(is_shown, load_floats(scores + at), splat(-INFINITY)));
    }
  }
}
