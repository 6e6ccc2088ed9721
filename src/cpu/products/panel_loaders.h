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

static inline Lines stored_lines(const Operand *operand, Piece piece) {
  int64_t offset = piece.line * operand->line_stride + piece.first * operand->depth_stride;
  return (Lines){operand->dtype,       operand->at + offset * dtype_size(operand->dtype),
                 piece.count,          piece.depth,
                 operand->line_stride, operand->depth_stride};
}

// As float32 in `staged`, with rows of whole vectors.
#define decode_piece ISA_NAME(decode_piece)
Lines decode_piece(const Operand *operand, Piece piece, float *staged);

static inline Lines load_piece(const Operand *operand, Piece piece, float *staged) {
  return needs_decoding(operand) ? decode_piece(operand, piece, staged) : stored_lines(operand, piece);
}
