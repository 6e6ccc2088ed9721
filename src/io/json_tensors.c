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

// Elements gather here, so that one costs no call to the sink.
typedef struct {
  Sink *sink;
  size_t length;
  char bytes[FLUSH_BYTES + sizeof(Digits)];
} Writer;

static void flush(Writer *w) {
  sink_write(w->sink, w->bytes, w->length);
  w->length = 0;
}

static inline void put(Writer *w, const char *word) {
  size_t length = strlen(word);
  if (w->length + length > FLUSH_BYTES) flush(w);
  if (length > FLUSH_BYTES) {
    sink_write(w->sink, word, length);
    return;
  }
  memcpy(w->bytes + w->length, word, length);
  w->length += length;
}

// Always follows a put, which leaves room for it.
static void put_real(Writer *w, DType dtype, double value) {
  if (!isfinite(value)) put(w, "\"");
  w->length += spell_float(w->bytes + w->length, dtype, value);
  if (!isfinite(value)) put(w, "\"");
}

static void put_element(Writer *w, DType dtype, Scalar value) {
  if (dtype == DT_COMPLEX64) {
    put(w, "{\"re\": ");
    put_real(w, DT_FLOAT32, value.c64.re);
    put(w, ", \"im\": ");
    put_real(w, DT_FLOAT32, value.c64.im);
    put(w, "}");
  } else if (dtype_is_float(dtype)) {
    put_real(w, dtype, scalar_to_double(dtype, value));
  } else {
    put(w, scalar_digits(dtype, value).text);
  }
}

static void put_nested(Writer *w, const Tensor *t, int axis, int64_t index) {
  if (axis == t->shape.rank) {
    put_element(w, t->dtype, tensor_element(*t, index));
    return;
  }
  put(w, "[");
  for (int64_t i = 0; i < t->shape.dims[axis]; i++) {
    if (i) put(w, ", ");
    put_nested(w, t, axis + 1, index * t->shape.dims[axis] + i);
  }
  put(w, "]");
}

void json_tensors_write(Context *cx, Sink *sink, const TensorList *tensors) {
  Writer w;
  w.sink = sink;
  w.length = 0;
  put(&w, "{\"outputs\": {");
  FOR_EACH (array, tensors) {
    if (array != tensors->items) put(&w, ", ");
    Text head = {.cx = cx};
    quote_json(&head, array->name);
    text_printf(&head, ": {\"dtype\": \"%s\", \"shape\": %s, \"data\": ", dtype_name(array->tensor.dtype),
                shape_text(cx, array->tensor.shape));
    put(&w, text_string(&head));
    put_nested(&w, &array->tensor, 0, 0);
    put(&w, "}");
  }
  put(&w, "}}\n");
  flush(&w);
}
