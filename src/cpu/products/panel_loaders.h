// Pieces of a dense product's operands as floats, for *_simd.c files.
#pragma once

#include "cpu/calls/packing.h"
#include "cpu/products/operands.h"

typedef struct {
  int64_t line, count, first, depth;
} Piece;

// Whether each step of the depth has its lines side by side in memory.
static inline bool lies_across(const Operand *operand) {
  return operand->packed ? !operand->packed->attrs->is_transposed : operand->line_stride == 1;
}
// Whether its elements are not yet their values.
static inline bool needs_decoding(const Operand *operand) {
  return operand->packed || operand->dtype == DT_UINT8 || operand->rounding != DT_BOOL;
}

// The piece where it lies, or else decoded as float32 in `staged`, with rows of whole vectors.
#define load_piece ISA_NAME(load_piece)
Lines load_piece(const Operand *operand, Piece piece, float *staged);
