#include "compile/plan.h"

Layout layout_row_major(Context *cx, BufferId buffer, DType dtype, Shape shape) {
  int64_t *strides = NEW_ARRAY(cx, int64_t, shape.rank);
  shape_row_major_strides(shape, strides);
  return (Layout){buffer, dtype, shape, .strides = strides};
}

bool layout_is_row_major(const Layout *layout) {
  int64_t stride = 1;
  for (int axis = layout->shape.rank - 1; axis >= 0; stride *= layout->shape.dims[axis--])
    if (layout->shape.dims[axis] > 1 && layout->strides[axis] != stride) return false;
  return true;
}
