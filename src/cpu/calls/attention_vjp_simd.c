// ATTENTION_VJP, which computes each tile of weights again. A task owns the gradients of one key head; with
// too few of those for the threads, tasks take turns at its blocks of queries, and their sums are added in
// order.
#include "cpu/calls/attention_tiles.h"
#include "cpu/convert.h"
#include "cpu/simd_math.h"

enum {
  QUERY_ROWS,
  QUERY_COLUMNS,
  COTANGENT_ROWS,
  COTANGENT_COLUMNS,
  QUERY_SUMS,
  SPARE_KEYS,
  SPARE_VALUES,
  ARRAY_COUNT
};

typedef struct {
  Attention a;
  int64_t parts;
  int64_t array_bytes;         // of each of a thread's arrays
  int64_t sums_at, sums_count; // the floats of [keys, padded size + padded value size], by thread or by task
} Backward;

typedef struct {
  Queries queries;
  float *arrays[ARRAY_COUNT], *key_sums;
  // A weight is exp(score - shift - log_total).
  _Alignas(64) float shifts[TILE_QUERIES], log_totals[TILE_QUERIES], expected[TILE_QUERIES];
  _Alignas(64) float weights[TILE_KEYS * TILE_QUERIES], changes[TILE_KEYS * TILE_QUERIES],
      slopes[TILE_KEYS * TILE_QUERIES];
} Tile;

static int64_t sums_pitch(const Attention *a) { return a->padded_size + a->padded_value_size; }

static void begin_block(Tile *t) {
  const Queries *queries = &t->queries;
  const Attention *a = queries->attention;
  float *outputs = t->arrays[SPARE_VALUES], *cotangents = t->arrays[COTANGENT_ROWS];
  load_queries(queries, QUERIES, (float)a->attrs.scale, t->arrays[QUERY_ROWS], t->arrays[QUERY_COLUMNS]);
  load_queries(queries, a->parts.rest + D_OUT, 1, cotangents, t->arrays[COTANGENT_COLUMNS]);
  load_queries(queries, a->parts.rest + LOGARITHMS, 1, outputs, t->shifts);
  load_queries(queries, a->parts.rest + OUT, 1, outputs, NULL);
  for (int i = 0; i < queries->width; i++) {
    Floats sum = splat(0);
    for (int64_t at = i * a->padded_value_size; at < (i + 1) * a->padded_value_size; at += LANES)
      sum = multiply_add(load_floats(outputs + at), load_floats(cotangents + at), sum);
    t->expected[i] = lane_sum(sum);
    if (t->shifts[i] == -INFINITY) t->shifts[i] = 0;
    t->log_totals[i] = 0;
  }
  memset(t->arrays[QUERY_SUMS], 0, (size_t)(a->parts.key_size * queries->width) * sizeof(float));
}

// Puts the scores in `weights`, and gives the keys' rows.
static Rows score(Tile *t, const Keys *keys) {
  const Queries *queries = &t->queries;
  const Attention *a = queries->attention;
  Rows k = load_keys(queries, keys, KEYS, false, t->arrays[SPARE_KEYS]);
  multiply_into_tile(queries, keys, k, t->arrays[QUERY_COLUMNS], a->parts.key_size, t->weights);
  float cap = (float)a->attrs.softcap;
  for (int64_t at = 0; cap != 0 && at < keys->count * queries->width; at += LANES) {
    Floats capped = tanh_floats(load_floats(t->weights + at) / cap);
    store_floats(t->weights + at, capped * cap);
    store_floats(t->slopes + at, 1 - capped * capped);
  }
  hide_scores(queries, keys, t->weights);
  return k;
}

static bool has_rounded_logsumexp(const Tile *t) {
  for (int i = 0; i < t->queries.count; i++)
    if (fabsf(t->shifts[i]) > LARGEST_EXACT_LOGSUMEXP) return true;
  return false;
}

// One step of the online softmax, for one vector of queries.
static void add_to_totals(const float *scores, int64_t count, int width, float *tops, float *totals) {
  Floats before = load_floats(tops), top = before, total = splat(0);
  for (int64_t key = 0; key < count; key++) top = larger(load_floats(scores + key * width), top);
  Floats shift = choose(is_equal(top, splat(-INFINITY)), splat(0), top);
  for (int64_t key = 0; key < count; key++) total += exp_floats(load_floats(scores + key * width) - shift);
  store_floats(totals, multiply_add(load_floats(totals), exp_floats(before - shift), total));
  store_floats(tops, top);
}

// Replaces each saved logsumexp with the row's top score and the logarithm of its total.
static void recount_rows(Tile *t, Keys *keys) {
  const Queries *queries = &t->queries;
  const Attention *a = queries->attention;
  float *tops = t->shifts, *totals = t->log_totals;
  for (int i = 0; i < queries->width; i++) {
    tops[i] = a->attrs.has_sinks ? sink_of(queries->call, a, queries->heads[i]) : -INFINITY;
    totals[i] = tops[i] != -INFINITY;
  }
  for (int64_t first = queries->first_key; first < queries->end_key; first += TILE_KEYS) {
    if (!find_keys(queries, first, queries->end_key, keys)) continue;
    score(t, keys);
    for (int column = 0; column < queries->width; column += LANES)
      add_to_totals(t->weights + column, keys->count, queries->width, tops + column, totals + column);
  }
  for (int i = 0; i < queries->width; i++) {
    bool is_idle = totals[i] == 0 || i >= queries->count;
    t->shifts[i] = is_idle ? 0 : tops[i];
    t->log_totals[i] = is_idle ? 0 : logf(totals[i]);
  }
}

// From the scores in `weights` and the weights' gradient in `changes`, to the weights and the scores'
// gradient.
static void differentiate_softmax(Tile *t, const Keys *keys) {
  int width = t->queries.width;
  float cap = (float)t->queries.attention->attrs.softcap;
  for (int column = 0; column < width; column += LANES) {
    Floats shift = load_floats(t->shifts + column), log_total = load_floats(t->log_totals + column);
    Floats expected = load_floats(t->expected + column);
    for (int64_t at = column; at < keys->count * width; at += width) {
      Floats weight = exp_floats(load_floats(t->weights + at) - shift - log_total);
      Floats change = weight * (load_floats(t->changes + at) - expected);
      store_floats(t->weights + at, weight);
      store_floats(t->changes + at, cap != 0 ? change * load_floats(t->slopes + at) : change);
    }
  }
}

// sums [keys, size] += tile [keys, queries] @ rows [queries, size]
static void add_weighted_queries(const Tile *t, const Keys *keys, const float *tile, const float *rows,
                                 int64_t size, float *sums) {
  int64_t pitch = sums_pitch(t->queries.attention);
  multiply_blocks(&(BlockProduct){.rows = keys->count,
                                  .columns = size,
                                  .depth = t->queries.count,
                                  .a = tile,
                                  .a_row_stride = t->queries.width,
                                  .a_column_stride = 1,
                                  .b = rows,
                                  .b_pitch = size,
                                  .c = sums + keys->first * pitch,
                                  .c_pitch = pitch,
                                  .adds = true});
}

static void add_tile(Tile *t, const Keys *keys) {
  const Queries *queries = &t->queries;
  const Attention *a = queries->attention;
  Rows k = score(t, keys), v = load_keys(queries, keys, VALUES, false, t->arrays[SPARE_VALUES]);
  multiply_into_tile(queries, keys, v, t->arrays[COTANGENT_COLUMNS], a->parts.value_size, t->changes);
  differentiate_softmax(t, keys);
  add_weighted_keys(queries, keys, k, t->changes, a->parts.key_size, t->arrays[QUERY_SUMS]);
  add_weighted_queries(t, keys, t->changes, t->arrays[QUERY_ROWS], a->padded_size, t->key_sums);
  add_weighted_queries(t, keys, t->weights, t->arrays[COTANGENT_ROWS], a->padded_value_size,
                       t->key_sums + a->padded_size);
}

static void store_row(const Call *call, int result, int64_t row, const float *values) {
  const Layout *layout = &call->step->results[result];
  int64_t size = layout_dim(layout, 3);
  narrow_row(layout->dtype, (char *)call->results[result] + row * size * dtype_size(layout->dtype), 1, values,
             size);
}

static void finish_block(const Tile *t) {
  const Queries *queries = &t->queries;
  const Attention *a = queries->attention;
  float *rows = t->arrays[SPARE_KEYS], scale = (float)a->attrs.scale;
  transpose_block(rows, a->padded_size, t->arrays[QUERY_SUMS], queries->width, a->parts.key_size,
                  queries->count);
  for (int64_t at = 0; at < queries->count * a->padded_size; at++) rows[at] *= scale;
  for (int i = 0; i < queries->count; i++)
    store_row(queries->call, QUERIES, query_row(queries, i), rows + i * a->padded_size);
}

static float *sums_of(const Call *call, int64_t slot) {
  const Backward *b = call->state;
  return (float *)(call->workspace + b->sums_at) + slot * b->sums_count;
}

// Adds up the parts that start at `sums`, for some keys.
static void store_keys(const Call *call, int64_t pair, float *sums, int64_t first, int64_t end) {
  const Backward *b = call->state;
  int64_t pitch = sums_pitch(&b->a);
  for (int64_t key = first; key < end; key++) {
    float *row = sums + key * pitch;
    for (int64_t part = 1; part < b->parts; part++)
      for (int64_t j = 0; j < pitch; j++) row[j] += row[part * b->sums_count + j];
    store_row(call, KEYS, pair * b->a.parts.keys + key, row);
    store_row(call, VALUES, pair * b->a.parts.keys + key, row + b->a.padded_size);
  }
}

static void differentiate(void *argument, int64_t task, int thread) {
  const Call *call = argument;
  const Backward *b = call->state;
  int64_t pair = task / b->parts;
  Tile t;
  Keys keys;
  for (int i = 0; i < ARRAY_COUNT; i++)
    t.arrays[i] = (float *)(call->workspace + (thread * ARRAY_COUNT + i) * b->array_bytes);
  t.key_sums = sums_of(call, b->parts > 1 ? task : thread);
  memset(t.key_sums, 0, (size_t)b->sums_count * sizeof(float));
  for (int64_t block = task % b->parts; block * TILE_QUERIES < b->a.queries; block += b->parts) {
    find_queries(call, &b->a, pair, block, false, &t.queries);
    begin_block(&t);
    if (has_rounded_logsumexp(&t)) recount_rows(&t, &keys);
    for (int64_t first = t.queries.first_key; first < t.queries.end_key; first += TILE_KEYS)
      if (find_keys(&t.queries, first, t.queries.end_key, &keys)) add_tile(&t, &keys);
    finish_block(&t);
  }
  if (b->parts == 1) store_keys(call, pair, t.key_sums, 0, b->a.parts.keys);
}

static void merge_parts(void *argument, int64_t task, __attribute__((unused)) int thread) {
  const Call *call = argument;
  const Backward *b = call->state;
  int64_t pair = task / b->parts, part = task % b->parts;
  store_keys(call, pair, sums_of(call, pair * b->parts), part_start(b->a.parts.keys, b->parts, part),
             part_start(b->a.parts.keys, b->parts, part + 1));
}

static const void *lower_attention_vjp(Context *cx, Step *step) {
  Backward *b = NEW(cx, Backward);
  const Attention *a = &b->a;
  b->a = describe_attention(cx, step);
  int64_t pairs = a->parts.batch * a->parts.key_heads;
  b->parts = min64(ceil_div(a->threads, pairs), ceil_div(a->queries, TILE_QUERIES));
  b->sums_count = a->parts.keys * sums_pitch(a);
  reserve(&b->array_bytes, max64(TILE_KEYS, TILE_QUERIES) * max64(a->padded_size, a->padded_value_size),
          sizeof(float));
  reserve(&step->workspace_bytes, a->threads * ARRAY_COUNT, b->array_bytes);
  b->sums_at = reserve(&step->workspace_bytes, b->sums_count,
                       (b->parts > 1 ? pairs * b->parts : a->threads) * (int64_t)sizeof(float));
  return b;
}

static void run_attention_vjp(const Call *call) {
  const Backward *b = call->state;
  int64_t tasks = b->a.parts.batch * b->a.parts.key_heads * b->parts;
  run_tasks(b->a.threads, tasks, differentiate, (void *)call);
  if (b->parts > 1) run_tasks(b->a.threads, tasks, merge_parts, (void *)call);
}

const CallRule ISA_NAME(attention_vjp_rule) = {.claims = claims_attention,
                                               .accepts = attention_accepts,
                                               .lower = lower_attention_vjp,
                                               .run = run_attention_vjp};
