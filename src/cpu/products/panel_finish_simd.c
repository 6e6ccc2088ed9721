// The epilogue of a MATMUL, from float32 sums to the stored result.
#include "cpu/calls/packing.h"
#include "cpu/calls/stored_floats.h"
#include "cpu/products/panel.h"
#include "cpu/simd_math.h"

// Room for a row of a complex panel, which is finished as twice as many floats.
typedef float Row[2 * MAX_PANEL];

// A row of the addend or the bias with its elements together, or NULL if there is none.
SIMD const char *dense_row(DType dtype, BlasMatrix matrix, const PanelSums *sums, int64_t row, int64_t size,
                           Row spare) {
  if (!matrix.data) return NULL;
  const char *from = (const char *)matrix.data +
                     ((sums->row + row) * matrix.row_stride + sums->column * matrix.column_stride) * size;
  if (matrix.column_stride == 1) return from;
  for (int64_t x = 0; (row == 0 || matrix.row_stride) && x < sums->columns; x++)
    if (size == 8)
      memcpy(spare + 2 * x, from + x * matrix.column_stride * 8, 8);
    else
      memcpy((char *)spare + x * stored_size(dtype), from + x * matrix.column_stride * size,
             (size_t)stored_size(dtype));
  return (const char *)spare;
}

SIMD void finish_rows(DType dtype, const Panel *panel, const PanelSums *sums) {
  Floats alpha = splat((float)panel->attrs->alpha), beta = splat((float)panel->attrs->beta);
  int64_t size = stored_size(dtype);
  int64_t parts = panel->result_dtype == DT_COMPLEX64 ? 2 : 1, count = sums->columns * parts;
  Row spare_bias, spare_addend;
  const char *bias = dense_row(dtype, panel->bias, sums, 0, size * parts, spare_bias);
  for (int64_t row = 0; row < sums->rows; row++) {
    const char *addend = dense_row(dtype, panel->addend, sums, row, size * parts, spare_addend);
    const float *values = sums->values + row * sums->pitch * parts;
    char *to = panel->result + ((sums->row + row) * panel->result_pitch + sums->column) * size * parts;
    for (int64_t x = 0; x < count; x += LANES) {
      prefetch(to + (ROWS_AHEAD * panel->result_pitch + x) * size);
      Floats y = load_stored(DT_FLOAT32, values + x, count - x) * alpha;
      if (addend) y = multiply_add(load_stored(dtype, addend + x * size, count - x), beta, y);
      if (bias) y += load_stored(dtype, bias + x * size, count - x);
      store_stored(dtype, to + x * size, y, count - x);
    }
  }
}

void ISA_NAME(finish_sums)(const Panel *panel, const PanelSums *sums) {
  DType dtype = panel->result_dtype == DT_COMPLEX64 ? DT_FLOAT32 : panel->result_dtype;
  bool is_plain = !panel->addend.data && panel->attrs->alpha == 1;
  if (is_plain && sums->are_in_result) return;
  FOR_STORED_TYPE(dtype, finish_rows, panel, sums);
}
