// Intel's Advanced Matrix Extensions. Tiles 0 to 3 hold a square of 32 by 32 sums, 4 and 5 the upper and
// lower rows of `a`, and 6 and 7 the left and right columns of `b`. The bfloat16 product flushes subnormals.
#include "cpu/calls/block_product.h"
#include "cpu/dots/dots.h"
#include "cpu/dots/instructions.h"

#define TILE_WORDS (TILE_BYTES / 4)
#define SIDE (2 * TILE_ROWS)

// Shaping the tiles is slow, and nothing else in the process uses them.
static void shape_tiles(int rows) {
  static _Thread_local int shaped_rows;
  if (rows == shaped_rows) return;
  shaped_rows = rows;
  uint8_t upper = (uint8_t)min64(rows, TILE_ROWS), lower = rows > TILE_ROWS ? rows - TILE_ROWS : TILE_ROWS;
  TileShapes shapes = {1, .rows = {upper, upper, lower, lower, upper, lower, TILE_ROWS, TILE_ROWS}};
  for (int tile = 0; tile < 8; tile++) shapes.row_bytes[tile] = TILE_BYTES;
  SHAPE_TILES(shapes);
}

typedef struct {
  bool is_int8, has_lower, has_right;
} Square;

#define FOR_SUMS(s, MOVE, at, pitch)                                                                         \
  do {                                                                                                       \
    MOVE(0, at, 4 * (pitch));                                                                                \
    if ((s).has_right) MOVE(1, (at) + TILE_WORDS, 4 * (pitch));                                              \
    if ((s).has_lower) MOVE(2, (at) + TILE_ROWS * (pitch), 4 * (pitch));                                     \
    if ((s).has_lower && (s).has_right) MOVE(3, (at) + TILE_ROWS * (pitch) + TILE_WORDS, 4 * (pitch));       \
  } while (0)
#define CLEAR_TILE(tile, at, pitch) ZERO_TILE(tile)
#define ADD_TERMS(s, c, a, b)                                                                                \
  do {                                                                                                       \
    if ((s).is_int8)                                                                                         \
      DOT_INT8_TILES(c, a, b);                                                                               \
    else                                                                                                     \
      DOT_BFLOAT16_TILES(c, a, b);                                                                           \
  } while (0)

SIMD void add_depth(Square s, const BlockProduct *p, int64_t row, int64_t column, Prefetcher *ahead) {
  int64_t a_pitch = 4 * p->a_row_stride, b_pitch = 4 * p->b_pitch;
  const char *a = (const char *)p->a + row * a_pitch, *b = (const char *)p->b + 4 * column;
  for (int64_t left = p->depth; left > 0; left -= TILE_WORDS, a += TILE_BYTES, b += TILE_ROWS * b_pitch) {
    LOAD_TILE(4, a, a_pitch);
    STREAM_TILE(6, b, b_pitch);
    ADD_TERMS(s, 0, 4, 6);
    if (s.has_right) STREAM_TILE(7, b + TILE_BYTES, b_pitch);
    if (s.has_right) ADD_TERMS(s, 1, 4, 7);
    if (s.has_lower) LOAD_TILE(5, a + TILE_ROWS * a_pitch, a_pitch);
    if (s.has_lower) ADD_TERMS(s, 2, 5, 6);
    if (s.has_lower && s.has_right) ADD_TERMS(s, 3, 5, 7);
    prefetch_turn(ahead);
  }
}

SIMD void store_integers(Square s, const BlockProduct *p, int rows, float *c) {
  _Alignas(64) int32_t sums[SIDE * SIDE];
  FOR_SUMS(s, STORE_TILE, sums, (int64_t)SIDE);
  for (int i = 0; i < rows; i++, c += p->c_pitch)
    for (int j = 0; j < (s.has_right ? SIDE : TILE_WORDS); j += LANES) {
      Floats sum = __builtin_convertvector(LOAD_VECTOR(Ints, sums + i * SIDE + j), Floats);
      store_floats(c + j, p->adds ? load_floats(c + j) + sum : sum);
    }
}

SIMD void multiply_square(Square s, const BlockProduct *p, int64_t row, int rows, int64_t column,
                          Prefetcher *ahead) {
  int64_t pitch = p->c_pitch;
  float *c = p->c + row * pitch + column;
  if (p->adds && !s.is_int8)
    FOR_SUMS(s, LOAD_TILE, c, pitch);
  else
    FOR_SUMS(s, CLEAR_TILE, c, pitch);
  add_depth(s, p, row, column, ahead);
  if (s.is_int8)
    store_integers(s, p, rows, c);
  else
    FOR_SUMS(s, STORE_TILE, c, pitch);
}

SIMD void multiply_squares(bool is_int8, const BlockProduct *p) {
  Prefetcher ahead = prefetcher_for(p->ahead, ceil_div(p->rows, SIDE) * ceil_div(p->columns, SIDE) *
                                                  (p->depth / TILE_WORDS));
  for (int64_t row = 0; row < p->rows; row += SIDE) {
    int rows = (int)min64(p->rows - row, SIDE);
    shape_tiles(rows);
    for (int64_t column = 0; column < p->columns; column += SIDE) {
      Square s = {is_int8, rows > TILE_ROWS, p->columns - column > TILE_WORDS};
      if (s.has_lower && s.has_right)
        multiply_square((Square){is_int8, true, true}, p, row, rows, column, &ahead);
      else
        multiply_square(s, p, row, rows, column, &ahead);
    }
  }
}

static void multiply_bfloat16(const BlockProduct *product) { multiply_squares(false, product); }
static void multiply_int8(const BlockProduct *product) { multiply_squares(true, product); }

const DotProduct amx_bfloat16_dots = {DT_BFLOAT16, 2, SIDE, SIDE, SIDE, true, multiply_bfloat16};
const DotProduct amx_int8_dots = {DT_INT8, 4, SIDE, SIDE, SIDE, true, multiply_int8};
