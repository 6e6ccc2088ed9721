// Pieces of a dense product's operands as floats, for *_simd.c files.
#pragma once

#include "cpu/dots/words.h"
#include "cpu/products/panel.h"

// Whether each step of the depth has its lines side by side in memory.
static inline bool lies_across(const Operand *operand) {
  return operand->packed ? !operand->packed->attrs->is_transposed : operand->line_stride == 1;
}
// Whether it is anything but floats at strides.
static inline bool needs_loading(const Operand *operand) {
  return operand->packed || operand->windows || !dtype_is_float(operand->dtype) ||
         operand->rounding != DT_BOOL;
}

static inline Lines stored_lines(const Operand *operand, Piece piece) {
  int64_t offset = piece.line * operand->line_stride + piece.first * operand->depth_stride;
  return (Lines){operand->dtype,       operand->at + offset * dtype_size(operand->dtype),
                 piece.count,          piece.depth,
                 operand->line_stride, operand->depth_stride};
}

// As float32 in `loaded`, with rows of whole vectors.
#define decode_piece ISA_NAME(decode_piece)
Lines decode_piece(const Operand *operand, Piece piece, float *loaded);
// In their own type.
#define gather_windows ISA_NAME(gather_windows)
Lines gather_windows(const Operand *x, Piece piece, float *loaded);

static inline Lines load_piece(const Packing *packing, const Operand *operand, Piece piece, float *loaded) {
  if (!needs_loading(operand) || (packing->dots && operand->dtype == DT_INT8))
    return stored_lines(operand, piece);
  return (operand->windows ? gather_windows : decode_piece)(operand, piece, loaded);
}
