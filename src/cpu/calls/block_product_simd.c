#include "cpu/calls/packing.h"

SIMD Floats first_sums(UNUSED const char *row, UNUSED int64_t depth) { return splat(0); }
SIMD Floats load_across(const char *at) { return load_floats(at); }
SIMD Floats add_terms(Floats a, Floats b, Floats sums) { return accumulate(a, b, sums); }
SIMD Floats as_float32(Floats sums) { return sums; }

#include "cpu/calls/block_tiles.h"

void multiply_blocks(const BlockProduct *product) { multiply_tiles(product); }

void transpose_block(float *to, int64_t to_pitch, const float *from, int64_t from_pitch, int64_t rows,
                     int64_t columns) {
  pack_across(&(Lines){DT_FLOAT32, (const char *)from, rows, columns, from_pitch, 1}, to, to_pitch);
}
