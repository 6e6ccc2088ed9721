// The launch of fallback.cuh.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls/products/cublas.h"

enum { SIDE = 16 };

static void add_layout(Text *form, const char *name, MatrixLayout layout) {
  text_printf(form,
              "  static __device__ i64 %s_at(i64 matrix, i64 %s) { return matrix * %" PRId64
              " + line * %" PRId64 " + along; }\n",
              name, layout.is_transposed ? "along, i64 line" : "line, i64 along", layout.batch_stride,
              layout.leading_stride);
}

static void add_bits(Text *form, const char *name, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  text_printf(form, "  enum : u64 { %s_BITS = %#" PRIx64 " };\n", name, bits);
}

const Action *prepare_fallback(const Running *running, const Product *product) {
  const ProductShape *shape = &product->shape;
  const char *stored = dtype_name(shape->dtype), *result = dtype_name(product_result_type(shape));
  const char *wide = shape->dtype == DT_COMPLEX64 ? "c64" : shape->dtype == DT_FLOAT64 ? "f64" : "f32";
  Text form = {.cx = running->cx};
  text_printf(&form,
              "struct Form {\n  typedef raw_%s Raw;\n  typedef raw_%s Result;\n  typedef %s Wide;\n"
              "  static __device__ Wide widen(Raw x) { return widen_%s(x); }\n"
              "  static __device__ Result pack(Wide x) { return pack_%s(x); }\n"
              "  static __device__ Wide add(Wide a, Wide b) { return add_%s(a, b); }\n"
              "  static __device__ Wide multiply(Wide a, Wide b) { return multiply_%s(a, b); }\n"
              "  enum : i64 { M = %" PRId64 ", N = %" PRId64 ", K = %" PRId64 " };\n",
              stored, result, wide, stored, result, wide, wide, shape->m, shape->n, shape->k);
  add_layout(&form, "a", shape->a);
  add_layout(&form, "b", shape->b);
  add_layout(&form, "c", shape->c);
  add_layout(&form, "result", shape->result);
  add_bits(&form, "ALPHA", product->alpha);
  add_bits(&form, "BETA", product->beta);
  text_printf(&form, "};\n  fallback_product<Form, %d>", SIDE);
  TemplateLaunch launch = {"fallback.cuh", text_string(&form),
                           shape->batch * ceil_div(shape->m, SIDE) * ceil_div(shape->n, SIDE),
                           .threads = SIDE * SIDE};
  return prepare_late_launch(running, launch,
                             PLACES(product->a, product->b,
                                    shape->has_c && product->beta != 0 ? product->c : NULL_PLACE,
                                    shape->has_bias ? product->bias : NULL_PLACE, product->result));
}
