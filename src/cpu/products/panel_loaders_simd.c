#include "cpu/products/panel_loaders.h"

#include "base/numbers.h"
#include "cpu/products/quantized_lanes.h"

SIMD Floats load_byte_values(DType dtype, const void *at) {
  return dtype == DT_INT8 ? as_floats(load_signed_bytes(at)) : load_e4m3(at);
}

SIMD void widen_bytes(DType dtype, const char *from, int64_t stride, Stretch s, float *to, int64_t pitch) {
  for (int64_t row = 0; row < s.rows; row++, from += stride, to += pitch) {
    int64_t x = 0;
    for (; x + LANES <= s.length; x += LANES) {
      prefetch(from + ROWS_AHEAD * stride + x);
      store_floats(to + x, load_byte_values(dtype, from + x));
    }
    if (x == s.length) continue;
    uint8_t last[LANES] = {0};
    store_floats(to + x, load_byte_values(dtype, memcpy(last, from + x, (size_t)(s.length - x))));
  }
}

static void round_floats(DType dtype, float *at, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    Floats x = load_floats(at + i);
    store_floats(at + i, dtype == DT_FLOAT16 ? narrow_to_float16(x) : narrow_to_bfloat16(x));
  }
}

Lines decode_piece(const Operand *operand, Piece piece, float *loaded) {
  bool is_across = lies_across(operand) || (!operand->packed && operand->depth_stride != 1);
  Stretch s = is_across ? (Stretch){piece.first, piece.depth, piece.line, piece.count}
                        : (Stretch){piece.line, piece.count, piece.first, piece.depth};
  int64_t pitch = round_up(s.length, LANES);
  if (operand->packed) {
    ISA_NAME(panel_loops).decode(operand->packed, s, loaded);
  } else if (!dtype_is_float(operand->dtype)) {
    widen_bytes(operand->dtype, stored_lines(operand, piece).at,
                is_across ? operand->depth_stride : operand->line_stride, s, loaded, pitch);
  } else {
    Lines lines = stored_lines(operand, piece);
    (is_across ? pack_across : pack_along)(&lines, loaded, pitch);
    round_floats(operand->rounding, loaded, s.rows * pitch);
  }
  return (Lines){DT_FLOAT32,  (const char *)loaded,  piece.count,
                 piece.depth, is_across ? 1 : pitch, is_across ? pitch : 1};
}
