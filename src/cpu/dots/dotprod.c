// Arm's SDOT.
#include "cpu/calls/block_product.h"
#include "cpu/dots/dots.h"
#include "cpu/dots/instructions.h"

SIMD Floats first_sums(UNUSED const char *row, UNUSED int64_t depth) { return splat(0); }
SIMD Floats load_across(const char *at) { return load_floats(at); }
SIMD Floats add_terms(Floats a, Floats b, Floats sums) {
  return (Floats)dot_int8((Ints)sums, (Words)a, (Words)b);
}
SIMD Floats as_float32(Floats sums) { return __builtin_convertvector((Ints)sums, Floats); }

#include "cpu/calls/block_tiles.h"

static void multiply(const BlockProduct *product) { multiply_tiles(product); }

const DotProduct neon_int8_dots = {DT_INT8, 4, BLOCK_ROWS, 16, 48, .multiply = multiply};
