// Products and transposes of float32 blocks that lie in cache, for *_simd.c files.
#pragma once

#include "cpu/isa.h"
#include "cpu/prefetcher.h"
#include "cpu/simd.h"

// What the registers hold: rows by vectors. Other sizes work, a little more slowly.
#define BLOCK_ROWS 6
#define BLOCK_VECTORS (REGISTERS / 8)
#define BLOCK_COLUMNS (BLOCK_VECTORS * LANES)

// sums + a * b, in the register that has the sums. Left to choose, GCC moves them about and spills some.
SIMD Floats accumulate(Floats a, Floats b, Floats sums) {
#ifdef INTRINSIC
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#else
  return multiply_add(a, b, sums);
#endif
}

// Hides a variable's value, so that each step of an unrolled loop does not get a register for its own copy.
#define FORGET(variable) __asm__ volatile("" : "+r"(variable))

// Where a row of `a` starts, and the row of `c` that it is for.
typedef struct ListedRow {
  int64_t a_offset, c_row;
} ListedRow;

// c [rows, columns] = a [rows, depth] @ b [depth, columns], or with `adds` c plus that. `a` may have any
// strides; `columns` is a multiple of LANES. The operands may be unaligned. They are counted in words of 32
// bits.
typedef struct BlockProduct {
  int64_t rows, columns, depth;
  const void *a;
  int64_t a_row_stride, a_column_stride;
  const void *b;
  int64_t b_pitch;
  float *c;
  int64_t c_pitch;
  bool adds;
  const ListedRow *listed;          // unless NULL, it places the rows
  const struct BlockFinish *finish; // unless NULL, it takes the sums, and `c` is only read
  int64_t first_column;             // in the finish's block
  ByteRows ahead;                   // to prefetch meanwhile
} BlockProduct;

#define multiply_blocks ISA_NAME(multiply_blocks)
void multiply_blocks(const BlockProduct *product);

// to [columns, rows] is the transpose of from [rows, columns]; zeros fill each of its rows to a whole vector.
#define transpose_block ISA_NAME(transpose_block)
void transpose_block(float *to, int64_t to_pitch, const float *from, int64_t from_pitch, int64_t rows,
                     int64_t columns);
