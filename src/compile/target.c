#include "compile/target.h"

bool rows_need_no_split(const Target *target, int64_t rows, int64_t length, bool is_column) {
  return is_column ? rows >= target->busy_columns || length <= target->short_column
                   : rows >= target->busy_rows || length <= target->short_row;
}

bool reduces_columns(Shape shape, Axes axes) {
  int last = shape.rank - 1;
  while (last >= 0 && shape.dims[last] == 1) last--;
  return last >= 0 && !axes_have(axes, last);
}
