// A panel's product, tile by tile. One row of x meets the weights in registers; several share a decoded tile
// that stays in the first-level cache.
#include "base/numbers.h"
#include "cpu/calls/block_product.h"
#include "cpu/products/quantized.h"
#include "cpu/products/quantized_lanes.h"
#include "cpu/products/row_sums.h"

// Tiles for one row of x, for several, and for weights that are not transposed.
enum { LONE_ROWS = 16, LONE_LENGTH = 4096 };
enum { SHARED_LENGTH = 1024 };
enum { UPRIGHT_ROWS = 32, UPRIGHT_LENGTH = 256 };
enum { LEAST_GROUP = 16, MAX_TILE_GROUPS = LONE_ROWS * LONE_LENGTH / LEAST_GROUP };

// So many floats of x stay in the second-level cache while the panel's columns go by.
#define CACHED_FLOATS (MAX_PANEL_ROWS * SHARED_LENGTH)
#define PREFETCH_BYTES 2048

typedef struct {
  _Alignas(VECTOR_BYTES) float scales[MAX_TILE_GROUPS], biases[MAX_TILE_GROUPS];
  float weights[UPRIGHT_ROWS * UPRIGHT_LENGTH];
} Scratch;

SIMD Floats load_factors(PackedFormat format, DType dtype, const uint8_t *at) {
  if (dtype == DT_UINT8) return format == PACKED_NVFP4 ? load_e4m3(at) : load_e8m0(at);
  return dtype == DT_FLOAT32 ? load_floats(at) : dtype == DT_FLOAT16 ? load_float16(at) : load_bfloat16(at);
}

static void widen_factors(PackedFormat format, StoredRows from, const WeightTile *tile, int64_t first_row,
                          int64_t start, float *to) {
  int64_t size = dtype_size(from.dtype), count = tile->length >> tile->group_shift;
  for (int64_t row = 0; row < tile->rows; row++) {
    const uint8_t *at = from.at + (first_row + row) * from.stride + (start >> tile->group_shift) * size;
    for (int64_t i = 0; i < count; i += LANES, at += LANES * size) {
      uint8_t last[VECTOR_BYTES];
      __builtin_prefetch(at + tile->rows * from.stride);
      bool is_short = from.end - at < LANES * size;
      if (is_short) memcpy(memset(last, 0, sizeof last), at, (size_t)(from.end - at));
      store_floats(to + row * tile->group_pitch + i, load_factors(format, from.dtype, is_short ? last : at));
    }
  }
}

static WeightTile tile_at(const PackedMatrix *p, Scratch *scratch, int64_t first_row, int64_t rows,
                          int64_t start, int64_t length) {
  WeightTile tile = {.rows = rows,
                     .length = length,
                     .codes = p->codes.at + first_row * p->codes.stride +
                              (start >> __builtin_ctz((unsigned)p->decoder->block_length)) *
                                  p->decoder->block_bytes,
                     .stride = p->codes.stride,
                     .ahead = rows * p->codes.stride,
                     .scales = scratch->scales,
                     .biases = scratch->biases,
                     .rounding = p->attrs->rounding == DT_BOOL ? DT_FLOAT32 : p->attrs->rounding};
  if (!p->scales.at) return tile;
  tile.group_shift = __builtin_ctz((unsigned)p->attrs->weights.group_size);
  tile.group_pitch = round_up(length >> tile.group_shift, LANES);
  widen_factors(p->attrs->weights.format, p->scales, &tile, first_row, start, scratch->scales);
  if (p->biases.at)
    widen_factors(p->attrs->weights.format, p->biases, &tile, first_row, start, scratch->biases);
  return tile;
}

static void multiply_one_row(const WeightPanel *p, Scratch *scratch, float *sums) {
  int64_t ahead = p->weights.codes.stride * ceil_div(PREFETCH_BYTES, max64(p->weights.codes.stride, 1));
  for (int64_t column = 0; column < p->columns; column += LONE_ROWS)
    for (int64_t k = 0; k < p->depth; k += LONE_LENGTH) {
      WeightTile tile = tile_at(&p->weights, scratch, p->first_column + column,
                                min64(LONE_ROWS, p->columns - column), k, min64(LONE_LENGTH, p->depth - k));
      tile.ahead = ahead;
      p->weights.decoder->multiply(&tile, p->x + k, sums + column);
    }
}

// Plain weights are multiplied where they lie, and the next rows prefetched meanwhile.
static WeightRows weight_rows(const WeightPanel *p, Scratch *scratch, int64_t column, int64_t k) {
  const PackedMatrix *w = &p->weights;
  int64_t count = min64(SHARED_ROWS, p->columns - column), length = min64(SHARED_LENGTH, p->depth - k);
  if (!w->decoder) {
    int64_t size = dtype_size(w->codes.dtype), pitch = w->codes.stride;
    const char *at = (const char *)w->codes.at + (p->first_column + column) * pitch + k * size;
    return (WeightRows){w->codes.dtype, at,     pitch,
                        count,          length, {at + count * pitch, SHARED_ROWS, length * size, pitch}};
  }
  WeightTile tile = tile_at(w, scratch, p->first_column + column, count, k, length);
  w->decoder->decode(&tile, scratch->weights, SHARED_LENGTH);
  return (WeightRows){DT_FLOAT32, (const char *)scratch->weights, SHARED_LENGTH * sizeof(float), count,
                      .length = length};
}

static void multiply_several_rows(const WeightPanel *p, Scratch *scratch, float *sums, int64_t pitch) {
  int64_t slab = CACHED_FLOATS / SHARED_LENGTH / p->rows * SHARED_LENGTH;
  for (int64_t start = 0; start < p->depth; start += slab)
    for (int64_t column = 0; column < p->columns; column += SHARED_ROWS)
      for (int64_t k = start; k < min64(start + slab, p->depth); k += SHARED_LENGTH) {
        WeightRows weights = weight_rows(p, scratch, column, k);
        add_row_sums(&weights, p->x + k, p->x_pitch, p->rows, sums + column, pitch);
      }
}

// Each two vectors become their lanes `first`, and then those `step` further on.
SIMD void reorder(float *row, int64_t length, Ints first, int step) {
  for (int64_t i = 0; i < length; i += 2 * LANES) {
    Floats a = load_floats(row + i), b = load_floats(row + i + LANES);
    store_floats(row + i, permute_pair(a, b, first));
    store_floats(row + i + LANES, permute_pair(a, b, first + step));
  }
}

static void split_pairs(float *row, int64_t length) { reorder(row, length, 2 * lane_numbers(), 1); }

static void join_pairs(float *row, int64_t length) {
  reorder(row, length, (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES, LANES / 2);
}

static void multiply_upright(const WeightPanel *p, Scratch *scratch, float *sums, int64_t pitch) {
  for (int64_t k = 0; k < p->depth; k += UPRIGHT_ROWS)
    for (int64_t column = 0; column < p->columns; column += UPRIGHT_LENGTH) {
      WeightTile tile = tile_at(&p->weights, scratch, k, min64(UPRIGHT_ROWS, p->depth - k),
                                p->first_column + column, min64(UPRIGHT_LENGTH, p->columns - column));
      p->weights.decoder->decode(&tile, scratch->weights, tile.length);
      multiply_blocks(&(BlockProduct){.rows = p->rows,
                                      .columns = tile.length,
                                      .depth = tile.rows,
                                      .a = p->x + k,
                                      .a_row_stride = p->x_pitch,
                                      .a_column_stride = 1,
                                      .b = scratch->weights,
                                      .b_pitch = tile.length,
                                      .c = sums + column,
                                      .c_pitch = pitch,
                                      .adds = true});
    }
  for (int64_t row = 0; row < p->rows && p->weights.decoder->splits_pairs; row++)
    join_pairs(sums + row * pitch, p->columns);
}

static void multiply(const WeightPanel *p, float *sums, int64_t pitch) {
  Scratch scratch;
  if (p->weights.decoder && !p->weights.attrs->is_transposed)
    multiply_upright(p, &scratch, sums, pitch);
  else if (p->weights.decoder && p->rows == 1)
    multiply_one_row(p, &scratch, sums);
  else
    multiply_several_rows(p, &scratch, sums, pitch);
}

static void decode(const PackedMatrix *weights, Stretch s, float *to) {
  Scratch scratch;
  WeightTile tile = tile_at(weights, &scratch, s.first_row, s.rows, s.start, s.length);
  weights->decoder->decode(&tile, to, s.length);
  if (weights->decoder->splits_pairs) join_pairs(to, s.rows * s.length);
}

const PanelLoops ISA_NAME(panel_loops) = {multiply, split_pairs, decode};
