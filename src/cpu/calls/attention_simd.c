// ATTENTION as flash attention (https://arxiv.org/abs/2205.14135), which never stores more than a tile of
// scores. When there are too few blocks of queries for the threads, as in decoding, the keys are split too
// and the parts merged in a fixed order.
#include "cpu/calls/attention_dots.h"
#include "cpu/convert.h"
#include "cpu/simd_math.h"

#define LEAST_KEYS_PER_PART (2 * TILE_KEYS)

typedef struct {
  Attention a;
  const DotProduct *dots;
  int64_t blocks, parts;
  int64_t rows_at, columns_at, sums_at, spare_at, scratch_bytes;
  int64_t partials_at; // of a RowPart for each row and part
} Forward;

// A row's weights and weighted values, summed over some of its keys and relative to the top score among them.
typedef struct {
  float top, total, values[];
} RowPart;

static int64_t part_bytes(const Attention *a) {
  return (int64_t)sizeof(RowPart) + a->parts.value_size * (int64_t)sizeof(float);
}

// The softmax so far. With a width below LANES, `tops` and `totals` repeat to fill a vector, and `sums` is
// [width, padded value size]; otherwise it is [value size, width].
typedef struct {
  Queries queries;
  bool is_packed;
  const DotProduct *dots; // unless NULL, `columns` holds their words
  float *rows, *columns, *sums, *spare;
  _Alignas(64) float tops[TILE_QUERIES], totals[TILE_QUERIES], scores[TILE_KEYS * TILE_QUERIES];
} Softmax;

// Lane i of the result is the sum of the lanes of vectors[i].
SIMD Floats sum_each(Floats *vectors) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) {
    Mask is_low = is_less_int(lane_numbers() & half, (Ints){0} + 1);
#pragma GCC unroll 8
    for (int i = 0; i < half; i++) {
      Floats low = vectors[i], high = vectors[i + half];
      vectors[i] = choose(is_low, low, high) + permute(choose(is_low, high, low), lane_numbers() ^ half);
    }
  }
  return vectors[0];
}

// With few queries memory is the limit, and the processor does not foresee the jumps between keys and values.
typedef struct {
  const char *row;
  int64_t pitch, bytes;
} Stream;

static Stream stream_from(const Queries *queries, int operand, int64_t key) {
  const Layout *layout = &queries->call->step->operands[operand];
  int64_t size = dtype_size(layout->dtype);
  return (Stream){key_row(queries, operand, key), layout->strides[2] * size, layout_dim(layout, 3) * size};
}

SIMD void prefetch_row(Stream stream, int64_t row) {
  for (int64_t at = 0; at < stream.bytes; at += 64) prefetch(stream.row + row * stream.pitch + at);
}

// Few queries: dot products along the head, LANES of them at a time.
SIMD void score_packed(int width, Softmax *s, Rows keys, const Keys *tile) {
  int64_t size = s->queries.attention->padded_size, count = tile->count;
  Stream values = stream_from(&s->queries, VALUES, tile->first),
         later_keys = stream_from(&s->queries, KEYS, tile->first);
  for (int64_t first = 0; first < count; first += LANES / width) {
    for (int64_t key = first; key < first + LANES / width; key++) {
      prefetch_row(values, key);
      prefetch_row(later_keys, key + TILE_KEYS);
    }
    Floats sums[LANES];
    const float *rows[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
      sums[i] = splat(0);
      rows[i] = keys.data + min64(first + i / width, count - 1) * keys.pitch;
    }
    for (int64_t j = 0; j < size; j += LANES)
#pragma GCC unroll 16
      for (int i = 0; i < LANES; i++)
        sums[i] =
            multiply_add(load_floats(rows[i] + j), load_floats(s->rows + i % width * size + j), sums[i]);
    store_floats(s->scores + first * width, sum_each(sums));
  }
}

static void score_in_floats(Softmax *s, const Keys *keys) {
  const Attention *a = s->queries.attention;
  Rows rows = load_keys(&s->queries, keys, KEYS, s->is_packed, s->spare);
  int width = s->queries.width;
  if (!s->is_packed)
    multiply_into_tile(&s->queries, keys, rows, s->columns, a->parts.key_size, s->scores);
  else if (width == 1)
    score_packed(1, s, rows, keys);
  else if (width == 2)
    score_packed(2, s, rows, keys);
  else if (width == 4)
    score_packed(4, s, rows, keys);
  else
    score_packed(LANES / 2, s, rows, keys);
}

static void score(Softmax *s, const Keys *keys) {
  if (s->dots)
    score_with_dots(s->dots, &s->queries, keys, s->columns, s->spare, s->scores);
  else
    score_in_floats(s, keys);
  float cap = (float)s->queries.attention->attrs.softcap;
  for (int64_t at = 0; cap != 0 && at < keys->count * s->queries.width; at += LANES)
    store_floats(s->scores + at, tanh_floats(load_floats(s->scores + at) / cap) * cap);
  hide_scores(&s->queries, keys, s->scores);
}

static void rescale_sums(Softmax *s, int column, Floats factors) {
  const Attention *a = s->queries.attention;
  int width = s->queries.width;
  for (int i = 0; s->is_packed && i < width; i++)
    for (int64_t j = 0; j < a->padded_value_size; j++) s->sums[i * a->padded_value_size + j] *= factors[i];
  for (int64_t at = column; !s->is_packed && at < a->parts.value_size * width; at += width)
    store_floats(s->sums + at, load_floats(s->sums + at) * factors);
}

// `count` vectors, `step` floats apart. Gives their sum.
SIMD Floats exponentiate(int count, float *scores, int64_t step, Floats shift) {
  Floats weights[GROUP];
  EACH_OF_GROUP weights[i] = load_floats(scores + i * step) - shift;
  exp_each(weights, count);
  EACH_OF_GROUP store_floats(scores + i * step, weights[i]);
  FOR_UNROLLED (int half = count / 2; half; half /= 2)
    FOR_UNROLLED (int i = 0; i < half; i++) weights[i] += weights[i + half];
  return weights[0];
}

// A NaN may hide its neighbours, but spoils the row anyway.
SIMD Floats top_score(const float *at, const float *end, int64_t step, Floats top) {
  for (; end - at > 3 * step; at += 4 * step)
    top = larger(larger(larger(load_floats(at), load_floats(at + step)),
                        larger(load_floats(at + 2 * step), load_floats(at + 3 * step))),
                 top);
  for (; at < end; at += step) top = larger(load_floats(at), top);
  return top;
}

// Turns the scores of one vector of queries into weights.
static void weigh(Softmax *s, int column, int64_t count) {
  int width = s->queries.width;
  int64_t step = max64(width, LANES);
  float *at = s->scores + column, *end = s->scores + count * width;
  Floats before = load_floats(s->tops + column), top = top_score(at, end, step, before), total = splat(0);
  for (int apart = width; apart < LANES; apart *= 2) top = larger(top, permute(top, lane_numbers() ^ apart));
  Floats shift = choose(is_equal(top, splat(-INFINITY)), splat(0), top);
  for (; end - at > (GROUP - 1) * step; at += GROUP * step) total += exponentiate(GROUP, at, step, shift);
  for (; at < end; at += step) total += exponentiate(1, at, step, shift);
  for (int apart = width; apart < LANES; apart *= 2) total += permute(total, lane_numbers() ^ apart);
  Floats factors = exp_floats(before - shift);
  store_floats(s->totals + column, multiply_add(load_floats(s->totals + column), factors, total));
  store_floats(s->tops + column, top);
  if (any_lane(is_less(before, top))) rescale_sums(s, column, factors);
}

static void add_values(Softmax *s, const Keys *keys) {
  const Attention *a = s->queries.attention;
  if (s->dots) return add_values_with_dots(s->dots, &s->queries, keys, s->scores, s->spare, s->sums);
  Rows values = load_keys(&s->queries, keys, VALUES, s->is_packed, s->spare);
  if (!s->is_packed)
    return add_weighted_keys(&s->queries, keys, values, s->scores, a->parts.value_size, s->sums);
  multiply_blocks(&(BlockProduct){.rows = s->queries.count,
                                  .columns = a->padded_value_size,
                                  .depth = keys->count,
                                  .a = s->scores,
                                  .a_row_stride = 1,
                                  .a_column_stride = s->queries.width,
                                  .b = values.data,
                                  .b_pitch = values.pitch,
                                  .c = s->sums,
                                  .c_pitch = a->padded_value_size,
                                  .adds = true});
}

// A sink is a key with no value.
static void begin_softmax(Softmax *s, bool takes_sinks) {
  const Queries *queries = &s->queries;
  const Attention *a = queries->attention;
  load_queries(queries, QUERIES, s->dots ? 1 : (float)a->attrs.scale, s->rows,
               s->is_packed || s->dots ? NULL : s->columns);
  if (s->dots) pack_queries(queries, s->rows, s->columns);
  memset(s->sums, 0, (size_t)(queries->width * a->padded_value_size) * sizeof(float));
  for (int i = 0; i < max64(queries->width, LANES); i++) {
    s->tops[i] = takes_sinks ? sink_of(queries->call, a, queries->heads[i % queries->width]) : -INFINITY;
    s->totals[i] = s->tops[i] != -INFINITY;
  }
}

// Divides `sums` by the total.
static void store_row(const Call *call, int64_t row, float top, float total, float *sums) {
  const Attention *a = call->state;
  float factor = 1 / total;
  bool is_zero = (total == 0 && !a->attrs.hidden_rows_are_nan) || (isnan(total) && a->attrs.zeroes_nan_rows);
  for (int64_t j = 0; j < a->parts.value_size; j++) sums[j] = is_zero ? 0 : sums[j] * factor;
  narrow_row(a->dtype, (char *)call->results[0] + row * a->parts.value_size * dtype_size(a->dtype), 1, sums,
             a->parts.value_size);
  ((float *)call->results[1])[row] = top + logf(total);
  if (!a->attrs.has_sinks) return;
  float sink = sink_of(call, a, row / a->parts.tokens % (a->parts.key_heads * a->parts.group));
  ((float *)call->results[2])[row] = total == 0 ? 0 : expf(sink - top) * factor;
}

static RowPart *part_at(const Call *call, int64_t row, int64_t part) {
  const Forward *f = call->state;
  return (RowPart *)(call->workspace + f->partials_at + (row * f->parts + part) * part_bytes(&f->a));
}

static void finish_softmax(Softmax *s, int64_t part) {
  const Queries *queries = &s->queries;
  const Forward *f = queries->call->state;
  int64_t size = f->a.parts.value_size, pitch = f->a.padded_value_size;
  if (!s->is_packed) transpose_block(s->spare, pitch, s->sums, queries->width, size, queries->count);
  for (int i = 0; i < queries->count; i++) {
    float *sums = (s->is_packed ? s->sums : s->spare) + i * pitch;
    if (f->parts == 1) {
      store_row(queries->call, query_row(queries, i), s->tops[i], s->totals[i], sums);
      continue;
    }
    RowPart *kept = part_at(queries->call, query_row(queries, i), part);
    *kept = (RowPart){.top = s->tops[i], .total = s->totals[i]};
    memcpy(kept->values, sums, (size_t)size * sizeof *sums);
  }
}

static void attend(void *argument, int64_t task, int thread) {
  const Call *call = argument;
  const Forward *f = call->state;
  char *scratch = call->workspace + thread * f->scratch_bytes;
  // Under the causal rule late blocks take longest, so they go first.
  int64_t part = task % f->parts, block = f->blocks - 1 - task / f->parts % f->blocks;
  Softmax s;
  find_queries(call, &f->a, task / f->parts / f->blocks, block, true, &s.queries);
  s.is_packed = s.queries.width < LANES;
  s.dots = s.queries.width % WORD_UNIT ? NULL : f->dots;
  s.rows = (float *)(scratch + f->rows_at);
  s.columns = (float *)(scratch + f->columns_at);
  s.sums = (float *)(scratch + f->sums_at);
  s.spare = (float *)(scratch + f->spare_at);
  begin_softmax(&s, f->a.attrs.has_sinks && part == 0);

  Keys keys;
  int64_t first = s.queries.first_key, count = s.queries.end_key - first,
          end = first + part_start(count, f->parts, part + 1);
  for (first += part_start(count, f->parts, part); first < end; first += TILE_KEYS) {
    if (!find_keys(&s.queries, first, end, &keys)) continue;
    score(&s, &keys);
    for (int column = 0; column < s.queries.width; column += LANES) weigh(&s, column, keys.count);
    add_values(&s, &keys);
  }
  finish_softmax(&s, part);
}

static void merge_parts(void *argument, int64_t row, int thread) {
  const Call *call = argument;
  const Forward *f = call->state;
  float *values = (float *)(call->workspace + thread * f->scratch_bytes + f->spare_at), top = -INFINITY,
        total = 0;
  memset(values, 0, (size_t)f->a.parts.value_size * sizeof *values);
  for (int64_t part = 0; part < f->parts; part++) top = maximum_f32(top, part_at(call, row, part)->top);
  for (int64_t part = 0; part < f->parts; part++) {
    const RowPart *kept = part_at(call, row, part);
    if (kept->total == 0) continue;
    float weight = kept->top == top ? 1 : expf(kept->top - top);
    total += weight * kept->total;
    for (int64_t j = 0; j < f->a.parts.value_size; j++) values[j] += weight * kept->values[j];
  }
  store_row(call, row, top, total, values);
}

static const void *lower_attention(Context *cx, Step *step) {
  Forward *f = NEW(cx, Forward);
  const Attention *a = &f->a;
  f->a = describe_attention(cx, step);
  f->dots = attention_dots(a);
  f->blocks = ceil_div(a->queries, TILE_QUERIES);
  int64_t pairs = a->parts.batch * a->parts.key_heads, wanted = a->threads == 1 ? 1 : 4 * a->threads;
  f->parts = clamp64(a->parts.keys / LEAST_KEYS_PER_PART, 1, ceil_div(wanted, pairs * f->blocks));
  f->rows_at = reserve(&f->scratch_bytes, TILE_QUERIES * a->padded_size, sizeof(float));
  f->columns_at = reserve(&f->scratch_bytes, TILE_QUERIES * a->parts.key_size, sizeof(float));
  f->sums_at = reserve(&f->scratch_bytes, TILE_QUERIES * a->padded_value_size, sizeof(float));
  int64_t spare = TILE_KEYS * max64(a->padded_size, a->padded_value_size);
  f->spare_at =
      reserve(&f->scratch_bytes, f->dots ? max64(spare, dots_spare_words(a)) : spare, sizeof(float));
  reserve(&step->workspace_bytes, a->threads, f->scratch_bytes);
  if (f->parts > 1)
    f->partials_at = reserve(&step->workspace_bytes, pairs * a->queries * f->parts, part_bytes(a));
  return f;
}

static void run_attention(const Call *call) {
  const Forward *f = call->state;
  int64_t pairs = f->a.parts.batch * f->a.parts.key_heads, rows = pairs * f->a.queries;
  run_tasks(f->a.threads, pairs * f->blocks * f->parts, attend, (void *)call);
  if (f->parts > 1)
    run_tasks(threads_for((double)(rows * f->parts * f->a.parts.value_size)), rows, merge_parts,
              (void *)call);
}

const CallRule ISA_NAME(attention_rule) = {
    .claims = claims_attention, .accepts = attention_accepts, .lower = lower_attention, .run = run_attention};
