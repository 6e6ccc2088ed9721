// VPDPBUSD takes one operand unsigned. So `b` gets 128 added, and each sum starts at -128 times its row of
// `a`.
#include "cpu/calls/block_product.h"
#include "cpu/dots/dots.h"
#include "cpu/dots/instructions.h"

#define OFFSETS 0x80808080U

SIMD Floats first_sums(const char *row, int64_t depth) {
  Ints sums = {0};
  for (int64_t k = 0; k < depth; k += LANES)
    sums = dot_uint8_int8(sums, (Words){0} + OFFSETS, LOAD_VECTOR(Words, row + 4 * k));
  FOR_UNROLLED (int half = LANES / 2; half; half /= 2)
    sums += (Ints)permute((Floats)sums, lane_numbers() ^ half);
  return (Floats)-sums;
}
SIMD Floats load_across(const char *at) { return (Floats)(LOAD_VECTOR(Words, at) ^ OFFSETS); }
SIMD Floats add_terms(Floats a, Floats b, Floats sums) {
  return (Floats)dot_uint8_int8((Ints)sums, (Words)b, (Words)a);
}
SIMD Floats as_float32(Floats sums) { return __builtin_convertvector((Ints)sums, Floats); }

#include "cpu/calls/block_tiles.h"

static void multiply(const BlockProduct *product) { multiply_tiles(product); }

const DotProduct avx512_int8_dots = {DT_INT8, 4, BLOCK_ROWS, 64, 48, .multiply = multiply};
