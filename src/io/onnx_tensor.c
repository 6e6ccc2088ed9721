#include "io/onnx_tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

enum { DIMS = 1, DATA_TYPE, SEGMENT, FLOATS, INT32S, STRINGS, INT64S, NAME, RAW_DATA, DOUBLES, UINT64S };
enum { EXTERNAL_DATA = 13, DATA_LOCATION };

static const OnnxType types[] = {
    {"an unknown type", DT_COUNT, 0},
    {"float32", DT_FLOAT32, 0},
    {"uint8", DT_UINT8, 0},
    {"int8", DT_INT8, 0},
    {"uint16", DT_UINT16, 0},
    {"int16", DT_INT16, 0},
    {"int32", DT_INT32, 0},
    {"int64", DT_INT64, 0},
    {"string", DT_COUNT, 0},
    {"bool", DT_BOOL, 0},
    {"float16", DT_FLOAT16, 0},
    {"float64", DT_FLOAT64, 0},
    {"uint32", DT_UINT32, 0},
    {"uint64", DT_UINT64, 0},
    {"complex64", DT_COMPLEX64, 0},
    {"complex128", DT_COUNT, 0},
    {"bfloat16", DT_BFLOAT16, 0},
    {"float8e4m3fn", DT_FLOAT32, 8},
    {"float8e4m3fnuz", DT_COUNT, 0},
    {"float8e5m2", DT_COUNT, 0},
    {"float8e5m2fnuz", DT_COUNT, 0},
    {"uint4", DT_UINT8, 4},
    {"int4", DT_INT8, 4},
    {"float4e2m1", DT_COUNT, 0},
    {"float8e8m0", DT_COUNT, 0},
    {"uint2", DT_UINT8, 2},
    {"int2", DT_INT8, 2},
    {"float6e2m3", DT_COUNT, 0},
    {"float6e3m2", DT_COUNT, 0},
};

const OnnxType *onnx_type(int64_t code) { return &types[(uint64_t)code < COUNT_OF(types) ? code : 0]; }

int64_t onnx_tensor_bytes(const OnnxTensor *t) {
  int64_t size = shape_size(t->shape);
  return t->type->narrow_bits ? ceil_div(size * t->type->narrow_bits, 8) : size * dtype_size(t->type->dtype);
}

static int64_t byte_count(const Message *m, const char *key, const char *digits) {
  char *end;
  errno = 0;
  long long count = strtoll(digits, &end, 10);
  if (errno || end == digits || *end || count < 0)
    fail(m->cx, m->at, "the %s of some external data is '%s', not a count of bytes", key, digits);
  return count;
}

static void read_external_entry(Message m, OnnxTensor *t) {
  const char *key = "", *value = "";
  while (message_next(&m)) {
    if (m.number == 1) key = field_string(&m);
    if (m.number == 2) value = field_string(&m);
  }
  if (!strcmp(key, "location")) t->location = value;
  if (!strcmp(key, "offset")) t->offset = byte_count(&m, key, value);
  if (!strcmp(key, "length")) t->length = byte_count(&m, key, value);
}

// One packed run stays where it is in the file.
static void append_fixed(Text *joined, Bytes *data, Bytes more) {
  if (!data->size) {
    *data = more;
    return;
  }
  if (!joined->length) text_append_bytes(joined, data->bytes, data->size);
  text_append_bytes(joined, more.bytes, more.size);
  *data = (Bytes){(const uint8_t *)joined->bytes, joined->length};
}

// Each varint holds the bits of one element, or of one byte of narrow ones.
static Bytes narrowed_in_place(IntegerList list, const OnnxType *type) {
  size_t size = type->narrow_bits ? 1 : (size_t)dtype_size(type->dtype);
  uint8_t *bytes = (uint8_t *)list.items;
  for (size_t i = 0; i < list.count; i++) memmove(bytes + i * size, &list.items[i], size);
  return (Bytes){bytes, list.count * size};
}

OnnxTensor onnx_tensor_parse(Message m) {
  OnnxTensor t = {.name = "", .type = types, .length = -1};
  IntegerList dims = {0}, integers = {0};
  Text joined = {.cx = m.cx};
  bool is_external = false;
  while (message_next(&m)) {
    switch (m.number) {
    case DIMS: field_append_integers(&m, &dims); break;
    case DATA_TYPE: t.type = onnx_type(field_integer(&m)); break;
    case NAME: t.name = field_string(&m); break;
    case RAW_DATA: t.data = field_bytes(&m); break;
    case FLOATS:
    case DOUBLES: append_fixed(&joined, &t.data, field_fixed(&m, m.number == FLOATS ? 4 : 8)); break;
    case INT32S:
    case INT64S:
    case UINT64S: field_append_integers(&m, &integers); break;
    case EXTERNAL_DATA: read_external_entry(field_message(&m), &t); break;
    case DATA_LOCATION: is_external = field_integer(&m); break;
    default: break;
    }
  }
  t.shape = (Shape){(int)min64((int64_t)dims.count, INT32_MAX), dims.items};
  shape_check(m.cx, m.at, t.shape);
  if (is_external && !t.location)
    fail(m.cx, m.at, "the tensor '%s' has external data with no location", t.name);
  if (!is_external) t.location = NULL;
  if (t.type->dtype == DT_COUNT) return t;
  if (integers.count) t.data = narrowed_in_place(integers, t.type);
  int64_t size = is_external ? t.length : (int64_t)t.data.size;
  if (size >= 0 && size != onnx_tensor_bytes(&t))
    fail(m.cx, m.at, "the tensor '%s' is %s%s, which takes %" PRId64 " bytes, but it has %" PRId64, t.name,
         t.type->name, shape_text(m.cx, t.shape), onnx_tensor_bytes(&t), size);
  return t;
}

// Writers put the fields in order, so the type comes after the extents and before the rest.
bool onnx_tensor_recognise(Bytes bytes) {
  Message m = {.rest = bytes};
  for (Bytes field = m.rest; message_try_next(&m); field = m.rest)
    if (m.number != DIMS)
      return m.number == DATA_TYPE && *field.bytes == DATA_TYPE << 3 &&
             onnx_type((int64_t)m.integer) != types;
  return false;
}

TensorList onnx_tensor_read(Context *cx, Loc file, Bytes bytes) {
  OnnxTensor t = onnx_tensor_parse((Message){cx, file, .rest = bytes});
  bool is_fp8 = t.type == onnx_type(ONNX_E4M3);
  if (t.type->dtype == DT_COUNT || (t.type->narrow_bits && !is_fp8))
    fail(cx, file, "the tensor holds %s, which mlxrun lacks", t.type->name);
  if (t.location) fail(cx, file, "the tensor has external data, which only a model's tensors may have");
  TensorList list = {0};
  Tensor tensor = {is_fp8 ? DT_UINT8 : t.type->dtype, t.shape, t.data.size ? t.data.bytes : bytes.bytes};
  PUSH(cx, &list, (NamedTensor){t.name, tensor, .fp8 = is_fp8 ? FP8_E4M3 : FP8_NONE});
  return list;
}
