// The instructions of the dot products. The tests build the same loops with portable twins of these.
#pragma once

#include "cpu/simd.h"

#define TILE_ROWS 16
#define TILE_BYTES 64 // of a row

// As LDTILECFG reads it.
typedef struct {
  _Alignas(64) uint8_t palette;
  uint8_t reserved[15];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} TileShapes;

#if defined TWIN_INSTRUCTIONS
#include TWIN_INSTRUCTIONS
#elif defined __x86_64__

// Assembly, because GCC's intrinsics move the sums between registers, and hide the tiles' use of memory.
SIMD Floats dot_bfloat16(Floats sums, Floats a, Floats b) {
  __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
SIMD Ints dot_uint8_int8(Ints sums, Words a, Words b) {
  __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

// Tiles are numbered by literals.
#define SHAPE_TILES(shapes) __asm__ volatile("ldtilecfg %0" : : "m"(shapes))
#define ZERO_TILE(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define LOAD_TILE(tile, at, pitch)                                                                           \
  __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile : : "r"(at), "r"(pitch) : "memory")
// For what is read once, so that it evicts little from the first-level cache.
#define STREAM_TILE(tile, at, pitch)                                                                         \
  __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #tile : : "r"(at), "r"(pitch) : "memory")
#define STORE_TILE(tile, at, pitch)                                                                          \
  __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"(at), "r"(pitch) : "memory")
#define DOT_BFLOAT16_TILES(c, a, b) __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #c : :)
#define DOT_INT8_TILES(c, a, b) __asm__ volatile("tdpbssd %%tmm" #b ", %%tmm" #a ", %%tmm" #c : :)

#elif defined __aarch64__

SIMD Ints dot_int8(Ints sums, Words a, Words b) { return vdotq_s32(sums, (int8x16_t)a, (int8x16_t)b); }

#endif
