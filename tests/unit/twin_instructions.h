// What Intel's and Arm's manuals say that the instructions of cpu/dots/instructions.h do, in plain C.
#pragma once

typedef enum { TWIN_BFLOAT16, TWIN_INT8, TWIN_UINT8_INT8 } TwinKind;

// test_cpu_twins.c defines these.
void twin_dot(TwinKind kind, void *sums, const void *a, const void *b, int words);
void twin_shape_tiles(const TileShapes *wanted);
void twin_load_tile(int tile, const void *at, int64_t pitch);
void twin_store_tile(int tile, void *at, int64_t pitch);
void twin_dot_tiles(TwinKind kind, int c, int a, int b);

#define TWIN_DOT(name, kind, Sums, Terms)                                                                    \
  __attribute__((noinline, unused)) static Sums name(Sums sums, Terms a, Terms b) {                          \
    twin_dot(kind, &sums, &a, &b, LANES);                                                                    \
    return sums;                                                                                             \
  }
TWIN_DOT(dot_bfloat16, TWIN_BFLOAT16, Floats, Floats)
TWIN_DOT(dot_uint8_int8, TWIN_UINT8_INT8, Ints, Words)
TWIN_DOT(dot_int8, TWIN_INT8, Ints, Words)

#define SHAPE_TILES(shapes) twin_shape_tiles(&(shapes))
#define ZERO_TILE(tile) twin_load_tile(tile, (const char[TILE_BYTES]){0}, 0)
#define LOAD_TILE twin_load_tile
#define STREAM_TILE twin_load_tile
#define STORE_TILE twin_store_tile
#define DOT_BFLOAT16_TILES(c, a, b) twin_dot_tiles(TWIN_BFLOAT16, c, a, b)
#define DOT_INT8_TILES(c, a, b) twin_dot_tiles(TWIN_INT8, c, a, b)
