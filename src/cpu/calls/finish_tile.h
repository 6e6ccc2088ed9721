// A BlockFinish on vectors, for *_simd.c files.
#pragma once

#include "cpu/calls/block_finish.h"
#include "cpu/calls/block_product.h"

typedef Floats Sums[BLOCK_ROWS][BLOCK_VECTORS];

#define EACH_SUM                                                                                             \
  FOR_UNROLLED (int i = 0; i < rows; i++)                                                                    \
    FOR_UNROLLED (int j = 0; j < vectors; j++)

SIMD Floats activate(ActivationKind kind, const Activation *a, Floats y) {
  if (kind == ACTIVATION_NONE) return y;
  Floats z = kind == ACTIVATION_GATE ? multiply_add(y, splat(a->slope), splat(a->offset)) : y;
  z = maximum_floats(z, splat(a->low));
  if (kind == ACTIVATION_FLOOR) return z;
  z = minimum_floats(z, splat(a->high));
  return kind == ACTIVATION_GATE ? y * z : z;
}

// What finish_tile will touch, which then arrives while the tile is multiplied.
SIMD void prefetch_finish(int rows, int vectors, const BlockFinish *f, int64_t row, int64_t column) {
  FloatRows last = f->addend_count ? f->addends[f->addend_count - 1] : (FloatRows){0};
  EACH_SUM if (j * VECTOR_BYTES % CACHE_LINE == 0) prefetch(float_at(f->result, row + i, column) + j * LANES);
  if (last.pitch)
    EACH_SUM if (j * VECTOR_BYTES % CACHE_LINE == 0) prefetch(float_at(last, row + i, column) + j * LANES);
}

SIMD void finish_tile(int rows, int vectors, Sums sums, const BlockFinish *f, int64_t row, int64_t column) {
  for (const FloatRows *addend = f->addends; addend < f->addends + f->addend_count; addend++) {
    const float *from = float_at(*addend, row, column);
    EACH_SUM sums[i][j] += load_floats(from + i * addend->pitch + j * LANES);
  }
  float *to = float_at(f->result, row, column);
  int64_t pitch = f->result.pitch;
  const Activation activation = f->activation;
  FOR_UNROLLED (ActivationKind kind = 0; kind < ACTIVATION_KINDS; kind++)
    if (kind == activation.kind) {
      EACH_SUM store_floats(to + i * pitch + j * LANES, activate(kind, &activation, sums[i][j]));
      return;
    }
}
