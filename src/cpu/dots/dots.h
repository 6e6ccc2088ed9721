// Instructions that multiply several narrow terms in each 32-bit word: two bfloat16, or four int8.
#pragma once

#include "graph/dtype.h"

// A product's depth and columns are multiples of this many words. Zeros fill them up.
#define WORD_UNIT 16

typedef struct BlockProduct BlockProduct;

typedef struct {
  DType dtype;
  int terms;                    // in a word
  int row_unit;                 // the rows that it takes at once
  int strip_lines, group_lines; // the columns and rows that it is best given in one call
  bool has_tiles;               // so it is many times as fast as vectors, even with most of a tile empty
  // Takes rows of `a` whose words lie together. They are not listed.
  void (*multiply)(const BlockProduct *product);
} DotProduct;

// The best for this type in the chosen instruction set, or NULL.
const DotProduct *dot_product_for(DType dtype);

extern const DotProduct avx512_bfloat16_dots, avx512_int8_dots, amx_bfloat16_dots, amx_int8_dots,
    neon_int8_dots;
