// Results in JSON. Values that JSON lacks are the strings "nan", "inf" and "-inf".
#include <math.h>

#include "base/json.h"
#include "base/quote.h"
#include "io/convert.h"
#include "io/formats.h"
#include "io/number_text.h"
#include "io/unicode.h"

#define FLUSH_BYTES (1 << 16)

// Byte-order marks, blanks and the zero halves of UTF-16.
static Bytes without_padding(Bytes bytes) {
  while (bytes.size && (*bytes.bytes <= ' ' || strchr("\xef\xbb\xbf\xfe\xff", *bytes.bytes)))
    bytes = (Bytes){bytes.bytes + 1, bytes.size - 1};
  return bytes;
}

bool may_be_json(Bytes bytes) {
  bytes = without_padding(bytes);
  return bytes_start_with(bytes, "{") || bytes_start_with(bytes, "/");
}

bool json_tensors_recognise(Bytes bytes) {
  for (const char *next = "{\"outputs\":{"; *next; next++) {
    bytes = without_padding(bytes);
    if (!bytes.size || *bytes.bytes != (uint8_t)*next) return false;
    bytes = (Bytes){bytes.bytes + 1, bytes.size - 1};
  }
  return true;
}

static double read_real(Context *cx, const Json *value) {
  if (value->kind == JSON_FLOAT) return value->real;
  if (value->kind == JSON_INT) return (double)value->integer;
  if (value->kind == JSON_STRING && !strcmp(value->string, "nan")) return NAN;
  if (value->kind == JSON_STRING && !strcmp(value->string, "inf")) return INFINITY;
  if (value->kind == JSON_STRING && !strcmp(value->string, "-inf")) return -INFINITY;
  fail(cx, value->at, "expected a number, not %s", json_kind_name(value->kind));
}

static Scalar read_element(Context *cx, const Json *value, DType dtype) {
  if (dtype == DT_COMPLEX64 && value->kind == JSON_OBJECT) {
    const Json *re = json_member(value, "re"), *im = json_member(value, "im");
    if (!re || !im) fail(cx, value->at, "a complex number has \"re\" and \"im\"");
    return (Scalar){.c64 = {(float)read_real(cx, re), (float)read_real(cx, im)}};
  }
  if (dtype_is_inexact(dtype)) return scalar_from_double(dtype, read_real(cx, value));
  if (value->kind == JSON_BOOL) return scalar_from_int(dtype, value->boolean);
  if (value->kind == JSON_INT) {
    Scalar element = scalar_from_int(dtype, (int64_t)value->integer);
    if (scalar_to_integer(dtype, element) == value->integer) return element;
  }
  fail(cx, value->at, "expected a value that %s can hold", dtype_name(dtype));
}

static void read_nested(Context *cx, const Json *value, Tensor t, int axis, Text *bytes) {
  if (axis == t.shape.rank) {
    char element[sizeof(Scalar)];
    scalar_store(t.dtype, element, read_element(cx, value, t.dtype));
    text_append_bytes(bytes, element, (size_t)dtype_size(t.dtype));
    return;
  }
  if (value->kind != JSON_LIST || (int64_t)value->count != t.shape.dims[axis])
    fail(cx, value->at, "the data is not nested as the shape %s is", shape_text(cx, t.shape));
  for (size_t i = 0; i < value->count; i++) read_nested(cx, &value->items[i], t, axis + 1, bytes);
}

static Tensor read_entry(Context *cx, const Json *entry) {
  const Json *dtype = entry->kind == JSON_OBJECT ? json_member(entry, "dtype") : NULL;
  const Json *data = dtype ? json_member(entry, "data") : NULL;
  if (!data) fail(cx, entry->at, "expected an object with \"dtype\", \"shape\" and \"data\"");
  Tensor t = {.shape = shape_from_json(cx, entry->at, entry->key, json_member(entry, "shape"))};
  if (dtype->kind != JSON_STRING || !dtype_parse(dtype->string, &t.dtype))
    fail(cx, dtype->at, "expected the name of a type");
  Text bytes = {.cx = cx};
  read_nested(cx, data, t, 0, &bytes);
  t.data = text_string(&bytes);
  return t;
}

TensorList json_tensors_read(Context *cx, Loc file, Bytes bytes) {
  const Json *outputs = json_member(json_parse(cx, source_decode(cx, file.source->path, bytes)), "outputs");
  if (!outputs || outputs->kind != JSON_OBJECT)
    fail(cx, file, "arrays in JSON have the form {\"outputs\": {NAME: {\"dtype\", \"shape\", \"data\"}}}");
  TensorList tensors = {0};
  for (size_t i = 0; i < outputs->count; i++)
    PUSH(cx, &tensors,
         (NamedTensor){.name = outputs->items[i].key, .tensor = read_entry(cx, &outputs->items[i])});
  return tensors;
}

static void append_real(Text *text, DType dtype, double value) {
  if (isfinite(value))
    text_append(text, float_digits(dtype, value).text);
  else
    text_printf(text, "\"%s\"", float_digits(dtype, value).text);
}

static void append_element(Text *text, DType dtype, Scalar value) {
  if (dtype == DT_COMPLEX64) {
    text_append(text, "{\"re\": ");
    append_real(text, DT_FLOAT32, value.c64.re);
    text_append(text, ", \"im\": ");
    append_real(text, DT_FLOAT32, value.c64.im);
    text_append(text, "}");
  } else if (dtype_is_float(dtype)) {
    append_real(text, dtype, scalar_to_double(dtype, value));
  } else {
    text_append(text, scalar_digits(dtype, value).text);
  }
}

static void flush(Sink *sink, Text *text) {
  sink_write(sink, text->bytes, text->length);
  text->length = 0;
}

static void write_nested(Sink *sink, Text *text, Tensor t, int axis, int64_t index) {
  if (text->length >= FLUSH_BYTES) flush(sink, text);
  if (axis == t.shape.rank) {
    append_element(text, t.dtype, tensor_element(t, index));
    return;
  }
  text_append(text, "[");
  for (int64_t i = 0; i < t.shape.dims[axis]; i++) {
    if (i) text_append(text, ", ");
    write_nested(sink, text, t, axis + 1, index * t.shape.dims[axis] + i);
  }
  text_append(text, "]");
}

void json_tensors_write(Context *cx, Sink *sink, const TensorList *tensors) {
  Text text = {.cx = cx};
  text_append(&text, "{\"outputs\": {");
  FOR_EACH (array, tensors) {
    if (array != tensors->items) text_append(&text, ", ");
    quote_json(&text, array->name);
    text_printf(&text, ": {\"dtype\": \"%s\", \"shape\": %s, \"data\": ", dtype_name(array->tensor.dtype),
                shape_text(cx, array->tensor.shape));
    write_nested(sink, &text, array->tensor, 0, 0);
    text_append(&text, "}");
  }
  text_append(&text, "}}\n");
  flush(sink, &text);
}
