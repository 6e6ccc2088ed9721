// A BlockProduct in tiles of registers. The file that includes this first defines what a word means:
//
//   Floats first_sums(const char *row, int64_t depth)   for a row of `a`
//   Floats load_across(const char *at)                  a vector of `b`
//   Floats add_terms(Floats a, Floats b, Floats sums)
//   Floats as_float32(Floats sums)
#pragma once

#include "cpu/calls/finish_tile.h"

#define TURN_STEPS 8

SIMD void add_step(int rows, int vectors, Sums sums, const char *const *a, int64_t k, const char *b) {
  Floats across[BLOCK_VECTORS];
  FOR_UNROLLED (int j = 0; j < vectors; j++) across[j] = load_across(b + j * VECTOR_BYTES);
  FOR_UNROLLED (int i = 0; i < rows; i++) {
    Floats factor = repeat_element(4, a[i] + k);
    FOR_UNROLLED (int j = 0; j < vectors; j++) sums[i][j] = add_terms(factor, across[j], sums[i][j]);
  }
}

SIMD float *sums_row(const BlockProduct *p, int64_t row) {
  return p->c + (p->listed ? p->listed[row].c_row : row) * p->c_pitch;
}

SIMD void multiply_tile(int rows, int vectors, const BlockProduct *p, int64_t row, int64_t column,
                        Prefetcher *ahead) {
  Sums sums;
  const char *a[BLOCK_ROWS], *b = (const char *)p->b + 4 * column;
  FOR_UNROLLED (int i = 0; i < rows; i++) {
    a[i] = (const char *)p->a + 4 * (p->listed ? p->listed[row + i].a_offset : (row + i) * p->a_row_stride);
    Floats first = first_sums(a[i], p->depth);
    FOR_UNROLLED (int j = 0; j < vectors; j++) sums[i][j] = first;
  }
  if (p->finish) prefetch_finish(rows, vectors, p->finish, row, p->first_column + column);
  if (!p->finish || p->adds)
    EACH_SUM if (j * VECTOR_BYTES % CACHE_LINE == 0) prefetch(sums_row(p, row + i) + column + j * LANES);
  int64_t a_step = 4 * p->a_column_stride, b_step = 4 * p->b_pitch, k = 0, left = p->depth;
  for (; left >= TURN_STEPS; left -= TURN_STEPS) {
    prefetch_turn(ahead);
    FOR_UNROLLED (int i = 0; i < TURN_STEPS; i++, k += a_step, b += b_step) {
      FORGET(k);
      FORGET(b);
      add_step(rows, vectors, sums, a, k, b);
    }
  }
  _Pragma("GCC unroll 1") for (; left > 0; left--, k += a_step, b += b_step)
      add_step(rows, vectors, sums, a, k, b);
  EACH_SUM sums[i][j] = as_float32(sums[i][j]);
  if (p->adds) EACH_SUM sums[i][j] = load_floats(sums_row(p, row + i) + column + j * LANES) + sums[i][j];
  if (p->finish) return finish_tile(rows, vectors, sums, p->finish, row, p->first_column + column);
  float *c[BLOCK_ROWS];
  FOR_UNROLLED (int i = 0; i < rows; i++) c[i] = sums_row(p, row + i) + column;
  EACH_SUM store_floats(c[i] + j * LANES, sums[i][j]);
}

// Under four rows would wait on their own additions, so the last tiles share what is left evenly.
SIMD int tile_rows(int64_t left) {
  return left >= BLOCK_ROWS + 4 ? BLOCK_ROWS : left > BLOCK_ROWS ? (int)(left + 1) / 2 : (int)left;
}

// Each is a function of its own, as an inner loop that is inlined beside the others is left a register short.
#define DEFINE_TILE(rows, name, vectors)                                                                     \
  __attribute__((noinline)) static void name##_##rows(const BlockProduct *p, int64_t row, int64_t column,    \
                                                      Prefetcher *ahead) {                                   \
    multiply_tile(rows, vectors, p, row, column, ahead);                                                     \
  }
#define NAME_TILE(rows, name, vectors) name##_##rows,
#define EACH_HEIGHT(X, ...)                                                                                  \
  X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)

EACH_HEIGHT(DEFINE_TILE, single, 1)
EACH_HEIGHT(DEFINE_TILE, pair, 2)
#if BLOCK_VECTORS == 4
EACH_HEIGHT(DEFINE_TILE, quad, 4)
#endif

SIMD void multiply_tiles(const BlockProduct *p) {
  static void (*const tiles[][BLOCK_ROWS])(const BlockProduct *, int64_t, int64_t, Prefetcher *) = {
    {EACH_HEIGHT(NAME_TILE, single, 1)},
    {EACH_HEIGHT(NAME_TILE, pair, 2)},
#if BLOCK_VECTORS == 4
    {EACH_HEIGHT(NAME_TILE, quad, 4)},
#endif
  };
  Prefetcher ahead =
      prefetcher_for(p->ahead, ceil_div(p->rows, BLOCK_ROWS) * ceil_div(p->columns, BLOCK_COLUMNS) *
                                   (p->depth / TURN_STEPS));
  for (int64_t column = 0, shift; column < p->columns; column += LANES << shift) {
    shift = 63 - __builtin_clzll((uint64_t)min64(p->columns - column, BLOCK_COLUMNS) / LANES);
    for (int64_t row = 0, rows; row < p->rows; row += rows) {
      rows = tile_rows(p->rows - row);
      tiles[shift][rows - 1](p, row, column, &ahead);
    }
  }
}
