// VDPBF16PS, which flushes subnormals.
#include "cpu/calls/block_product.h"
#include "cpu/dots/dots.h"
#include "cpu/dots/instructions.h"

SIMD Floats first_sums(UNUSED const char *row, UNUSED int64_t depth) { return splat(0); }
SIMD Floats load_across(const char *at) { return load_floats(at); }
SIMD Floats add_terms(Floats a, Floats b, Floats sums) { return dot_bfloat16(sums, a, b); }
SIMD Floats as_float32(Floats sums) { return sums; }

#include "cpu/calls/block_tiles.h"

static void multiply(const BlockProduct *product) { multiply_tiles(product); }

const DotProduct avx512_bfloat16_dots = {DT_BFLOAT16, 2, BLOCK_ROWS, 64, 48, .multiply = multiply};
