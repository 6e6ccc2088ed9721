#include "cuda/calls/tiles.h"

#include <inttypes.h>

#include "base/numbers.h"

#define FIRST_ARCH_WITH_TENSOR_CORES 80

bool has_tensor_cores(const CudaDevice *device, DType dtype) {
  return dtype_is_half(dtype) && device->limits.arch >= FIRST_ARCH_WITH_TENSOR_CORES;
}

int64_t tile_bytes(DType dtype, int64_t rows, int64_t width) {
  return rows * (width * dtype_size(dtype) + VECTOR_BYTES);
}

int64_t longest_run(DType dtype, int64_t row_length) {
  return gcd64(VECTOR_BYTES / dtype_size(dtype), row_length);
}

static int64_t aligned_run(const Layout *layout, int64_t row_length) {
  int last = layout->shape.rank - 1;
  if (layout->strides[last] != 1) return 1;
  int64_t run = gcd64(longest_run(layout->dtype, row_length), layout->offset);
  for (int axis = 0; axis < last; axis++)
    if (layout->shape.dims[axis] > 1) run = gcd64(run, layout->strides[axis]);
  return run;
}

bool suits_tiles(const Layout *layout) {
  int last = layout->shape.rank - 1;
  int64_t length = layout->shape.dims[last];
  return (length == 1 || layout->strides[last] == 1) &&
         aligned_run(layout, length) == longest_run(layout->dtype, length);
}

Text form_begin(Context *cx, DType dtype) {
  Text form = {.cx = cx};
  text_printf(&form, "    typedef Tiled_%s Type;\n", dtype_name(dtype));
  return form;
}

Text form_copy(const Text *form) {
  Text copy = {.cx = form->cx};
  text_printf(&copy, "%s", text_string(form));
  return copy;
}

// A local type can have enumerators, but no static members.
void form_add_number(Text *form, const char *name, int64_t value) {
  text_printf(form, "    enum : %s { %s = %" PRId64 " };\n", abs64(value) <= INT32_MAX ? "int" : "i64", name,
              value);
}

void form_add_array(Text *form, const char *name, const Layout *layout, int64_t row_length) {
  text_printf(form, "    typedef Strided<%" PRId64, aligned_run(layout, row_length));
  for (int axis = 0; axis < layout->shape.rank; axis++)
    text_printf(form, ", %" PRId64, layout->strides[axis]);
  text_printf(form, "> %s;\n", name);
}

const char *form_function(const Text *form, const char *function) {
  return format_string(form->cx, "struct Form {\n%s  };\n  %s", text_string(form), function);
}
