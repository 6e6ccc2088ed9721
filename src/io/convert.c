#include "io/convert.h"

#include <string.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "graph/scalar_rules.h"

enum { BLOCK_ELEMENTS = 256, TASK_ELEMENTS = 1 << 16 };

__int128 scalar_to_integer(DType dtype, Scalar value) {
  if (dtype == DT_UINT64) return value.u64;
  return scalar_convert(dtype, DT_INT64, value).i64;
}

// These loops always cover a whole block, which lets them vectorise.
static void pack_block(DType dtype, const float *restrict values, uint16_t *restrict halves) {
  if (dtype == DT_FLOAT16)
    for (int i = 0; i < BLOCK_ELEMENTS; i++) halves[i] = pack_float16(values[i]);
  else
    for (int i = 0; i < BLOCK_ELEMENTS; i++) halves[i] = pack_bfloat16(values[i]);
}

static void widen_block(DType dtype, const uint16_t *restrict halves, float *restrict values) {
  if (dtype == DT_FLOAT16)
    for (int i = 0; i < BLOCK_ELEMENTS; i++) values[i] = widen_float16(halves[i]);
  else
    for (int i = 0; i < BLOCK_ELEMENTS; i++) values[i] = widen_bfloat16(halves[i]);
}

void floats_store(DType dtype, const float *values, int64_t count, void *to) {
  if (dtype == DT_FLOAT32) {
    memcpy(to, values, (size_t)count * sizeof *values);
  } else if (dtype == DT_FLOAT64) {
    for (int64_t i = 0; i < count; i++) ((double *)to)[i] = values[i];
  } else {
    float block[BLOCK_ELEMENTS] = {0};
    uint16_t halves[BLOCK_ELEMENTS];
    for (int64_t first = 0; first < count; first += BLOCK_ELEMENTS) {
      size_t length = (size_t)min64(BLOCK_ELEMENTS, count - first);
      memcpy(block, values + first, length * sizeof *block);
      pack_block(dtype, block, halves);
      memcpy((uint16_t *)to + first, halves, length * sizeof *halves);
    }
  }
}

typedef struct {
  Tensor from;
  DType dtype;
  char *to;
} Conversion;

static void convert_block(const Conversion *c, int64_t first, int64_t count) {
  DType source = c->from.dtype;
  int size = dtype_size(c->dtype);
  if (source == DT_FLOAT64 && c->dtype == DT_FLOAT32) {
    for (int64_t i = first; i < first + count; i++) {
      double value;
      memcpy(&value, (const char *)c->from.data + i * (int64_t)sizeof value, sizeof value);
      ((float *)c->to)[i] = (float)value;
    }
    return;
  }
  if (dtype_widened(source) != DT_FLOAT32 || !dtype_is_float(c->dtype)) {
    for (int64_t i = first; i < first + count; i++)
      scalar_store(c->dtype, c->to + i * size, scalar_convert(source, c->dtype, tensor_element(c->from, i)));
    return;
  }
  float values[BLOCK_ELEMENTS];
  uint16_t halves[BLOCK_ELEMENTS] = {0};
  memcpy(dtype_is_half(source) ? (void *)halves : values,
         (const char *)c->from.data + first * dtype_size(source), (size_t)(count * dtype_size(source)));
  if (dtype_is_half(source)) widen_block(source, halves, values);
  floats_store(c->dtype, values, count, c->to + first * size);
}

static void convert_task(void *argument, int64_t task, int thread) {
  (void)thread;
  const Conversion *c = argument;
  int64_t end = min64(shape_size(c->from.shape), (task + 1) * TASK_ELEMENTS);
  for (int64_t first = task * TASK_ELEMENTS; first < end; first += BLOCK_ELEMENTS)
    convert_block(c, first, min64(BLOCK_ELEMENTS, end - first));
}

Tensor tensor_convert(Context *cx, Tensor t, DType dtype) {
  if (t.dtype == dtype) return t;
  Tensor result = {dtype, t.shape, NULL};
  Conversion c = {t, dtype, allocate_pages(cx, tensor_bytes(result))};
  pool_run(ceil_div(shape_size(t.shape), TASK_ELEMENTS), convert_task, &c);
  result.data = c.to;
  return result;
}

static bool fits(DType from, DType to, Scalar value) {
  Scalar converted = scalar_convert(from, to, value);
  if (!dtype_is_inexact(to)) return scalar_to_integer(to, converted) == scalar_to_integer(from, value);
  double real = scalar_to_double(to, converted);
  return isfinite(real) && (__int128)real == scalar_to_integer(from, value);
}

int64_t tensor_first_misfit(Tensor t, DType dtype) {
  for (int64_t i = 0, count = shape_size(t.shape); i < count; i++)
    if (!fits(t.dtype, dtype, tensor_element(t, i))) return i;
  return -1;
}

static float fp8_value(Fp8Format format, int byte) {
  if (format == FP8_E5M2) return widen_float16((uint16_t)(byte << 8));
  if (format == FP8_E8M0) return byte == 0xff ? NAN : ldexpf(1, byte - 127);
  if ((byte & 0x7f) == 0x7f) return NAN;
  // E4M3's bits, set into a float16's, differ only by the bias of the exponent.
  return 256 * widen_float16((uint16_t)((byte & 0x80) << 8 | (byte & 0x7f) << 7));
}

Tensor tensor_from_fp8(Context *cx, Tensor t, Fp8Format format) {
  float table[256];
  for (int byte = 0; byte < 256; byte++) table[byte] = fp8_value(format, byte);
  size_t count = tensor_bytes(t);
  float *values = allocate_pages(cx, count * sizeof *values);
  for (size_t i = 0; i < count; i++) values[i] = table[((const uint8_t *)t.data)[i]];
  return (Tensor){DT_FLOAT32, t.shape, values};
}

Tensor tensor_with_plain_bools(Context *cx, Tensor t) {
  if (t.dtype != DT_BOOL) return t;
  uint8_t bits = 0;
  for (size_t i = 0, count = tensor_bytes(t); i < count; i++) bits |= ((const uint8_t *)t.data)[i];
  return bits <= 1 ? t : tensor_convert(cx, (Tensor){DT_UINT8, t.shape, t.data}, DT_BOOL);
}

Tensor tensor_filled(Context *cx, Tensor t, Shape shape) {
  Tensor whole = {t.dtype, shape, t.data};
  size_t size = tensor_bytes(whole), done = tensor_bytes(t);
  if (size <= done) return whole;
  char *bytes = allocate_pages(cx, size);
  memcpy(bytes, t.data, done);
  for (; done < size; done *= 2)
    memcpy(bytes + done, bytes, (size_t)min64((int64_t)done, (int64_t)(size - done)));
  whole.data = bytes;
  return whole;
}
