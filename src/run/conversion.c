#include "run/conversion.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "io/convert.h"
#include "io/delimited.h"
#include "io/number_text.h"
#include "ops/literal.h"

bool table_fits(Shape table, Shape shape) {
  bool is_flat = table.dims[0] == 1 || table.dims[1] == 1;
  return is_flat ? shape_size(table) == shape_size(shape) : shape_equal(table, shape);
}

int64_t plain_first_misfit(Tensor t, DType dtype) {
  for (int64_t i = 0, count = shape_size(t.shape); i < count; i++) {
    Scalar x = tensor_element(t, i);
    double real = scalar_to_double(t.dtype, x);
    bool is_whole = t.dtype != DT_FLOAT64 || (real == trunc(real) && fabs(real) < 0x1p64);
    bool fits =
        dtype_is_inexact(dtype)
            ? !isfinite(real) || isfinite(scalar_to_double(dtype, scalar_convert(t.dtype, dtype, x)))
            : is_whole &&
                  integer_fits(t.dtype == DT_FLOAT64 ? (__int128)real : scalar_to_integer(t.dtype, x), dtype);
    if (!fits) return i;
  }
  return -1;
}

static bool holds_fp8_for(const NamedTensor *array, DType dtype) { return array->fp8 && dtype != DT_UINT8; }

static _Noreturn void fail_misfit(Context *cx, const GraphInput *input, const Offer *offer, Tensor t,
                                  int64_t index) {
  fail(cx, input->node->at, "input '%s' is %s, which cannot hold the %s that '%s' gives as element %lld",
       input->name, dtype_name(input->node->dtype), scalar_digits(t.dtype, tensor_element(t, index)).text,
       offer->path, (long long)index);
}

static void check_table(Context *cx, const GraphInput *input, const Offer *offer) {
  const Node *node = input->node;
  Tensor t = offer->array.tensor;
  if (!table_fits(t.shape, node->shape))
    fail(cx, node->at, "input '%s' is %s, but '%s' has %lld rows of %lld numbers%s", input->name,
         type_text(cx, node->dtype, node->shape), offer->path, (long long)t.shape.dims[0],
         (long long)t.shape.dims[1],
         t.shape.dims[1] == 2 && t.dtype == DT_INT64 && t.shape.dims[0] == node_size(node)
             ? DECIMAL_COMMA_ADVICE
             : "");
}

const char *offer_check(Context *cx, const GraphInput *input, const Offer *offer) {
  if (offer->is_table) {
    check_table(cx, input, offer);
    return NULL;
  }
  const Node *node = input->node;
  const NamedTensor *array = &offer->array;
  tensor_check_readable(cx, array, offer->path);
  Tensor t = array->tensor;
  bool is_float = dtype_is_float(t.dtype) || holds_fp8_for(array, node->dtype);
  bool converts = is_float ? dtype_is_float(node->dtype) : dtype_is_integer(t.dtype);
  if (!shape_equal(t.shape, node->shape) || (t.dtype != node->dtype && !converts))
    fail(cx, node->at, "input '%s' is %s, but '%s' gives %s%s", input->name,
         type_text(cx, node->dtype, node->shape), offer->path, type_text(cx, t.dtype, t.shape),
         array->fp8 ? " of 8-bit floats" : "");
  if (t.dtype == node->dtype) return NULL;
  int64_t misfit = is_float ? -1 : tensor_first_misfit(t, node->dtype);
  if (misfit >= 0) fail_misfit(cx, input, offer, t, misfit);
  return format_string(cx, "from %s to %s", array->fp8 ? "8-bit floats" : dtype_name(t.dtype),
                       dtype_name(node->dtype));
}

// The first finite element that the conversion made infinite, or -1.
static int64_t first_overflow(Tensor from, Tensor to) {
  bool may_overflow = to.dtype == DT_FLOAT16 || dtype_size(to.dtype) < dtype_size(from.dtype);
  if (from.dtype == to.dtype || !dtype_is_float(from.dtype) || !dtype_is_float(to.dtype) || !may_overflow)
    return -1;
  const uint16_t *halves = to.data, infinity = to.dtype == DT_FLOAT16 ? 0x7c00 : 0x7f80;
  const float *singles = to.data;
  for (int64_t i = 0, count = shape_size(to.shape); i < count; i++) {
    bool is_infinite = to.dtype == DT_FLOAT32 ? isinf(singles[i]) : (halves[i] & 0x7fff) == infinity;
    if (is_infinite && isfinite(scalar_to_double(from.dtype, tensor_element(from, i)))) return i;
  }
  return -1;
}

Tensor offer_convert(Context *cx, const GraphInput *input, const Offer *offer) {
  const NamedTensor *array = &offer->array;
  DType dtype = input->node->dtype;
  Tensor from = holds_fp8_for(array, dtype) ? tensor_from_fp8(cx, array->tensor, array->fp8) : array->tensor;
  bool is_rounded = dtype_is_float(from.dtype) && dtype_is_float(dtype);
  int64_t misfit = offer->is_table && !is_rounded ? plain_first_misfit(from, dtype) : -1;
  if (misfit >= 0) fail_misfit(cx, input, offer, from, misfit);
  Tensor to = tensor_convert(cx, from, dtype);
  int64_t overflow = first_overflow(from, to);
  if (overflow >= 0) fail_misfit(cx, input, offer, from, overflow);
  return tensor_filled(cx, to, input->node->shape);
}
