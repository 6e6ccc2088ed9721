// The loops of the dot products, on any processor: tests/build.mk gives them twins of their instructions.
#include <stdatomic.h>

#define TWIN_INSTRUCTIONS "unit/twin_instructions.h"
#include "cpu/dots/dots.h"
#include "cpu/dots/instructions.h"
#include "narrow_products.h"

static _Thread_local TileShapes shapes;
static _Thread_local uint32_t tiles[8][TILE_ROWS][TILE_BYTES / 4];
static const DotProduct *twin;
static atomic_bool has_run;

// NOLINTNEXTLINE(bugprone-reserved-identifier)
const DotProduct *__wrap_dot_product_for(DType dtype) { return dtype == twin->dtype ? twin : NULL; }

static uint32_t add_word(TwinKind kind, uint32_t sum, uint32_t a, uint32_t b) {
  if (kind == TWIN_BFLOAT16) {
    float total = LOAD_VECTOR(float, &sum);
    for (int shift = 0; shift < 32; shift += 16)
      total += widen_bfloat16(a >> shift) * widen_bfloat16(b >> shift);
    return LOAD_VECTOR(uint32_t, &total);
  }
  for (int shift = 0; shift < 32; shift += 8)
    sum +=
        (uint32_t)((kind == TWIN_INT8 ? (int8_t)(a >> shift) : (uint8_t)(a >> shift)) * (int8_t)(b >> shift));
  return sum;
}

void twin_dot(TwinKind kind, void *sums, const void *a, const void *b, int words) {
  if (!has_run) has_run = true;
  for (int at = 0; at < 4 * words; at += 4) {
    uint32_t sum =
        add_word(kind, LOAD_VECTOR(uint32_t, (char *)sums + at), LOAD_VECTOR(uint32_t, (const char *)a + at),
                 LOAD_VECTOR(uint32_t, (const char *)b + at));
    memcpy((char *)sums + at, &sum, 4);
  }
}

void twin_shape_tiles(const TileShapes *wanted) {
  for (int tile = 0; tile < 8; tile++) assert_in_range(wanted->rows[tile], 1, TILE_ROWS);
  shapes = *wanted;
  memset(tiles, 0, sizeof tiles);
}

void twin_load_tile(int tile, const void *at, int64_t pitch) {
  for (int row = 0; row < shapes.rows[tile]; row++)
    memcpy(tiles[tile][row], (const char *)at + row * pitch, shapes.row_bytes[tile]);
}

void twin_store_tile(int tile, void *at, int64_t pitch) {
  for (int row = 0; row < shapes.rows[tile]; row++)
    memcpy((char *)at + row * pitch, tiles[tile][row], shapes.row_bytes[tile]);
}

void twin_dot_tiles(TwinKind kind, int c, int a, int b) {
  has_run = true;
  assert_true(shapes.rows[c] == shapes.rows[a] && shapes.row_bytes[a] == 4 * shapes.rows[b] &&
              shapes.row_bytes[c] == shapes.row_bytes[b]);
  for (int row = 0; row < shapes.rows[c]; row++)
    for (int k = 0; k < shapes.rows[b]; k++)
      for (int x = 0; x < shapes.row_bytes[c] / 4; x++)
        tiles[c][row][x] = add_word(kind, tiles[c][row][x], tiles[a][row][k], tiles[b][k][x]);
}

static void check_twin(Context *cx, const char *expression) {
  has_run = false;
  check(cx, expression);
  if (!has_run) fail_msg("no dot product in %s", expression);
}

TEST(bfloat16_products_in_vectors_and_tiles) {
  const DotProduct *all[] = {&avx512_bfloat16_dots, &amx_bfloat16_dots};
  for (size_t i = 0; i < COUNT_OF(all); i++) {
    twin = all[i];
    check_bfloat16_products(cx, check_twin);
    check_bfloat16_attention(cx, check_twin);
  }
}

TEST(int8_products_in_vectors_and_tiles) {
  const DotProduct *all[] = {&avx512_int8_dots, &amx_int8_dots, &neon_int8_dots};
  for (size_t i = 0; i < COUNT_OF(all); i++) {
    twin = all[i];
    check_int8_products(cx, check_twin);
  }
}
