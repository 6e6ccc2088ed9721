#include "cpu/calls/attention_dots.h"

#include "cpu/dots/words.h"

static int64_t words_of(int64_t terms) { return round_up(ceil_div(terms, 2), WORD_UNIT); }

const DotProduct *attention_dots(const Attention *a) {
  bool is_suited = a->dtype == DT_BFLOAT16 && a->attrs.cache == CACHE_WHOLE && a->parts.key_size >= WORD_UNIT;
  return is_suited ? dot_product_for(DT_BFLOAT16) : NULL;
}

int64_t dots_spare_words(const Attention *a) {
  return max64(TILE_KEYS * words_of(a->parts.key_size),
               words_of(TILE_KEYS) * (TILE_QUERIES + round_up(a->parts.value_size, WORD_UNIT)));
}

void pack_queries(const Queries *queries, const float *rows, float *columns) {
  const Attention *a = queries->attention;
  pack_words_across(
      &(Lines){DT_FLOAT32, (const char *)rows, queries->width, a->parts.key_size, a->padded_size, 1}, columns,
      queries->width);
}

static int64_t key_stride(const Queries *queries, int operand) {
  return queries->call->step->operands[operand].strides[2];
}

void score_with_dots(const DotProduct *dots, const Queries *queries, const Keys *keys, const float *columns,
                     float *spare, float *scores) {
  const Attention *a = queries->attention;
  Lines rows = {DT_BFLOAT16,       key_row(queries, KEYS, keys->first), keys->count,
                a->parts.key_size, key_stride(queries, KEYS),           1};
  int64_t words = words_of(rows.depth), width = queries->width;
  bool is_whole = 2 * words == rows.depth && rows.line_stride % 2 == 0;
  if (!is_whole) pack_words_along(&rows, spare, words);
  dots->multiply(&(BlockProduct){.rows = keys->count,
                                 .columns = width,
                                 .depth = words,
                                 .a = is_whole ? (const void *)rows.at : spare,
                                 .a_row_stride = is_whole ? rows.line_stride / 2 : words,
                                 .a_column_stride = 1,
                                 .b = columns,
                                 .b_pitch = width,
                                 .c = scores,
                                 .c_pitch = width});
  float scale = (float)a->attrs.scale;
  for (int64_t at = 0, end = keys->count * width; at < end; at += LANES)
    store_floats(scores + at, load_floats(scores + at) * scale);
}

void add_values_with_dots(const DotProduct *dots, const Queries *queries, const Keys *keys,
                          const float *weights, float *spare, float *sums) {
  int64_t words = words_of(keys->count), width = queries->width, size = queries->attention->parts.value_size;
  float *values = spare + words * width;
  pack_words_across(&(Lines){DT_FLOAT32, (const char *)weights, width, keys->count, 1, width}, spare, width);
  pack_words_along(&(Lines){DT_BFLOAT16, key_row(queries, VALUES, keys->first), size, keys->count, 1,
                            key_stride(queries, VALUES)},
                   values, words);
  dots->multiply(&(BlockProduct){.rows = size,
                                 .columns = width,
                                 .depth = words,
                                 .a = values,
                                 .a_row_stride = words,
                                 .a_column_stride = 1,
                                 .b = spare,
                                 .b_pitch = width,
                                 .c = sums,
                                 .c_pitch = width,
                                 .adds = true});
}
