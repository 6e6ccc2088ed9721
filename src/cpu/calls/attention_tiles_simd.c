#include "cpu/calls/attention_tiles.h"

#include "cpu/convert.h"

Attention describe_attention(const Step *step) {
  const Layout *q = &step->operands[QUERIES], *v = &step->operands[VALUES];
  Attention a = {.attrs = *ATTRS(AttentionAttrs, step->call),
                 .dtype = q->dtype,
                 .batches = layout_dim(q, 0),
                 .key_heads = layout_dim(v, 1),
                 .length = layout_dim(q, 2),
                 .keys = layout_dim(v, 2),
                 .size = layout_dim(q, 3),
                 .value_size = layout_dim(v, 3)};
  a.mask = VALUES + 1;
  a.sinks = a.mask + a.attrs.has_mask;
  a.offsets = a.sinks + a.attrs.has_sinks;
  a.extras_end = a.offsets + a.attrs.has_offsets;
  a.group = layout_dim(q, 1) / a.key_heads;
  a.queries = a.group * a.length;
  a.padded_size = round_up(a.size, LANES);
  a.padded_value_size = round_up(a.value_size, LANES);
  a.threads = threads_for((double)shape_size(q->shape) * (double)a.keys / 2);
  return a;
}

bool claims_attention(const Node *node) {
  for (int i = QUERIES; i <= VALUES; i++)
    if (!node_size(node->operands[i])) return false;
  return dtype_widens_to_float32(node->operands[QUERIES]->dtype);
}

// Keys and values are read many times, so they are worth a copy unless each row lies together.
bool attention_accepts(__attribute__((unused)) const Node *node, int operand, const Layout *layout) {
  return (operand != KEYS && operand != VALUES) || layout_dim(layout, 3) == 1 || layout->strides[3] == 1;
}

void find_queries(const Call *call, const Attention *a, int64_t pair, int64_t block, bool packs,
                  Queries *queries) {
  *queries =
      (Queries){.call = call, .attention = a, .batch = pair / a->key_heads, .key_head = pair % a->key_heads};
  queries->count = (int)min64(TILE_QUERIES, a->queries - block * TILE_QUERIES);
  queries->width = packs ? 1 : LANES;
  while (queries->width < queries->count) queries->width += (int)min64(queries->width, LANES);

  __int128 offset = a->attrs.offset;
  if (a->attrs.has_offsets)
    offset = ((const int32_t *)
                  call->operands[a->offsets])[queries->batch * call->step->operands[a->offsets].strides[0]];
  for (int i = 0; i < queries->count; i++) {
    int64_t number = block * TILE_QUERIES + i;
    queries->heads[i] = queries->key_head * a->group + number % a->group;
    queries->places[i] = number / a->group;
    __int128 end = offset + queries->places[i] + 1, first = a->attrs.window ? end - a->attrs.window : 0;
    queries->first_keys[i] = first < 0 ? 0 : first > a->keys ? a->keys : (int64_t)first;
    queries->end_keys[i] = !a->attrs.causal || end > a->keys ? a->keys : end < 0 ? 0 : (int64_t)end;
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

static void load_bias(const Queries *queries, int i, const Keys *keys, float *restrict bias) {
  const Layout *mask = &queries->call->step->operands[queries->attention->mask];
  const char *row = operand_row(queries, queries->attention->mask, queries->heads[i], queries->places[i]);
  int64_t stride = mask->strides[3], count = keys->count;
  row += keys->first * stride * dtype_size(mask->dtype);
  if (mask->dtype != DT_BOOL) return widen_row(mask->dtype, bias, row, stride, count);
  int64_t j = 0;
  for (; stride == 1 && j + LANES <= count; j += LANES)
    store_floats(bias + j,
                 choose(is_less_int((Ints){0}, (Ints)load_bytes(row + j)), splat(0), splat(-INFINITY)));
  for (; j < count; j++) bias[j] = row[j * stride] ? 0 : -INFINITY;
}

bool find_keys(const Queries *queries, int64_t first, int64_t end, Keys *keys) {
  keys->first = first;
  keys->count = min64(TILE_KEYS, end - first);
  keys->has_bias = false;
  if (!queries->attention->attrs.has_mask) return true;
  Mask shown = first_lanes(0), changed = shown;
  for (int i = 0; i < queries->count; i++) {
    load_bias(queries, i, keys, keys->bias[i]);
    for (int j = 0; j < keys->count; j += LANES) {
      Floats bias = load_floats(keys->bias[i] + j);
      shown |= first_lanes((int)keys->count - j) & ~is_equal(bias, splat(-INFINITY));
      changed |= first_lanes((int)keys->count - j) & ~is_equal(bias, splat(0));
    }
  }
  keys->has_bias = any_lane(changed);
  return any_lane(shown);
}

Rows load_keys(const Queries *queries, const Keys *keys, int operand, bool is_padded, float *spare) {
  const Layout *layout = &queries->call->step->operands[operand];
  const char *first = operand_row(queries, operand, queries->key_head, keys->first);
  int64_t size = layout_dim(layout, 3), padded = round_up(size, LANES), stride = layout->strides[2];
  if (layout->dtype == DT_FLOAT32 && (!is_padded || size == padded))
    return (Rows){(const float *)first, stride};
  if (size == padded && stride == size) {
    widen_row(layout->dtype, spare, first, 1, keys->count * size);
    return (Rows){spare, padded};
  }
  for (int64_t j = 0; j < keys->count; j++) {
    store_floats(spare + (j + 1) * padded - LANES, splat(0));
    widen_row(layout->dtype, spare + j * padded, first + j * stride * dtype_size(layout->dtype), 1, size);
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

void hide_scores(const Queries *queries, const Keys *keys, float *scores) {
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
