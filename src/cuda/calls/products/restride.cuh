#pragma once

#include "launch.cuh"

// Fills dense matrices of 16-bit elements with the corners of others, and with zeros beyond those. A warp
// takes 32 * ITEMS elements of one row.
template <i64 MATRICES, i64 ROWS, i64 COLUMNS, i64 FROM_ROWS, i64 FROM_COLUMNS, int ITEMS>
static __device__ void restride(unsigned short *to, const unsigned short *from, i64 from_matrix,
                                i64 from_row) {
  constexpr i64 PIECES = (COLUMNS + 32 * ITEMS - 1) / (32 * ITEMS);
  i64 warp = thread_number() / 32, matrix = warp / PIECES / ROWS, row = warp / PIECES % ROWS;
  i64 column = warp % PIECES * 32 * ITEMS + threadIdx.x % 32;
  if (matrix >= MATRICES) return;
  from += matrix * from_matrix + row * from_row + column;
  to += (matrix * ROWS + row) * COLUMNS + column;
  unsigned short items[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    items[i] = row < FROM_ROWS && column + 32 * i < FROM_COLUMNS ? from[32 * i] : 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    if (column + 32 * i < COLUMNS) to[32 * i] = items[i];
}
