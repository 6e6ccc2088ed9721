// safetensors: the length of a JSON header in 8 bytes, the header, then the data that it describes.
#include "base/json.h"
#include "base/numbers.h"
#include "base/quote.h"
#include "io/convert.h"
#include "io/formats.h"

#define METADATA_KEY "__metadata__"
#define LENGTH_SIZE 8
#define DATA_ALIGNMENT 64

static const char *const type_codes[DT_COUNT] = {
    [DT_BOOL] = "BOOL",     [DT_UINT8] = "U8",     [DT_UINT16] = "U16",  [DT_UINT32] = "U32",
    [DT_UINT64] = "U64",    [DT_INT8] = "I8",      [DT_INT16] = "I16",   [DT_INT32] = "I32",
    [DT_INT64] = "I64",     [DT_FLOAT16] = "F16",  [DT_FLOAT32] = "F32", [DT_FLOAT64] = "F64",
    [DT_BFLOAT16] = "BF16", [DT_COMPLEX64] = "C64"};
static const char *const fp8_codes[] = {
    [FP8_E4M3] = "F8_E4M3", [FP8_E5M2] = "F8_E5M2", [FP8_E8M0] = "F8_E8M0"};

bool safetensors_recognise(Bytes bytes) {
  return bytes.size > LENGTH_SIZE && load_little_endian(bytes.bytes, LENGTH_SIZE) <= UINT32_MAX &&
         bytes.bytes[LENGTH_SIZE] == '{';
}

static bool is_count(const Json *value) {
  return value->kind == JSON_INT && value->integer >= 0 && value->integer <= INT64_MAX;
}

Shape shape_from_json(Context *cx, Loc at, const char *name, const Json *list) {
  if (!list || list->kind != JSON_LIST) fail(cx, at, "'%s' has no \"shape\" list", name);
  int64_t *dims = NEW_ARRAY(cx, int64_t, list->count);
  for (size_t i = 0; i < list->count; i++) {
    if (!is_count(&list->items[i]))
      fail(cx, at, "the shape of '%s' holds something other than extents", name);
    dims[i] = (int64_t)list->items[i].integer;
  }
  Shape shape = {(int)list->count, dims};
  shape_check(cx, at, shape);
  return shape;
}

// False for a type that mlxrun lacks.
static bool read_type(Context *cx, Loc file, const Json *code, NamedTensor *array) {
  if (!code || code->kind != JSON_STRING) fail(cx, file, "'%s' has no \"dtype\"", array->name);
  for (Fp8Format format = FP8_E4M3; format < COUNT_OF(fp8_codes); format++)
    if (!strcmp(code->string, fp8_codes[format])) array->fp8 = format;
  const char *stored = array->fp8 ? type_codes[DT_UINT8] : code->string;
  for (array->tensor.dtype = 0; array->tensor.dtype < DT_COUNT; array->tensor.dtype++)
    if (!strcmp(stored, type_codes[array->tensor.dtype])) return true;
  return false;
}

static NamedTensor read_entry(Context *cx, Loc file, const Json *entry, Bytes data) {
  NamedTensor array = {.name = entry->key};
  if (entry->kind != JSON_OBJECT) fail(cx, file, "the entry of '%s' is not an object", array.name);
  const Json *code = json_member(entry, "dtype");
  if (!read_type(cx, file, code, &array))
    return unreadable_tensor(array.name, format_string(cx, "the type %s is not supported", code->string));
  Tensor t = {array.tensor.dtype, shape_from_json(cx, file, array.name, json_member(entry, "shape")), NULL};

  const Json *range = json_member(entry, "data_offsets");
  if (!range || range->kind != JSON_LIST || range->count != 2 || !is_count(&range->items[0]) ||
      !is_count(&range->items[1]))
    fail(cx, file, "'%s' has no \"data_offsets\" pair", array.name);
  size_t begin = (size_t)range->items[0].integer, end = (size_t)range->items[1].integer;
  if (end < begin || end - begin != tensor_bytes(t))
    fail(cx, file, "'%s' is %s, which takes %zu bytes, but its offsets are %zu to %zu", array.name,
         type_text(cx, t.dtype, t.shape), tensor_bytes(t), begin, end);
  if (end > data.size)
    fail(cx, file, "the file is truncated: '%s' ends at byte %zu of the data, which has %zu", array.name, end,
         data.size);
  t.data = data.bytes + begin;
  array.tensor = tensor_with_plain_bools(cx, t);
  return array;
}

static const Json *read_header(Context *cx, Loc file, Bytes bytes) {
  size_t length = load_little_endian(bytes.bytes, LENGTH_SIZE);
  if (length > MAX_TENSOR_HEADER_BYTES)
    fail(cx, file, "the header is above the limit of %lld bytes", MAX_TENSOR_HEADER_BYTES);
  if (length > bytes.size - LENGTH_SIZE) fail(cx, file, "the file is truncated inside its header");
  Bytes text = {bytes.bytes + LENGTH_SIZE, strnlen((const char *)bytes.bytes + LENGTH_SIZE, length)};
  return json_parse(cx, source_from_bytes(cx, file.source->path, text));
}

const Json *safetensors_metadata(Context *cx, Loc file, Bytes bytes) {
  const Json *metadata = json_member(read_header(cx, file, bytes), METADATA_KEY);
  return metadata && metadata->kind == JSON_OBJECT ? metadata : NULL;
}

TensorList safetensors_read(Context *cx, Loc file, Bytes bytes) {
  const Json *header = read_header(cx, file, bytes);
  size_t length = load_little_endian(bytes.bytes, LENGTH_SIZE);
  Bytes data = {bytes.bytes + LENGTH_SIZE + length, bytes.size - LENGTH_SIZE - length};
  TensorList tensors = {0};
  size_t total = 0;
  for (size_t i = 0; i < header->count; i++) {
    if (!strcmp(header->items[i].key, METADATA_KEY)) continue;
    NamedTensor array = read_entry(cx, file, &header->items[i], data);
    total += tensor_bytes(array.tensor);
    if (total > data.size) fail(cx, file, "the data of '%s' overlaps another tensor's", array.name);
    PUSH(cx, &tensors, array);
  }
  return tensors;
}

// Data goes from the widest type to the narrowest, which aligns every tensor with no gap between any two.
static size_t *place_data(Context *cx, const TensorList *tensors, size_t *order) {
  size_t *offsets = NEW_ARRAY(cx, size_t, tensors->count), end = 0;
  for (int size = 8; size; size /= 2)
    for (size_t i = 0; i < tensors->count; i++) {
      if (dtype_size(tensors->items[i].tensor.dtype) != size) continue;
      *order++ = i;
      offsets[i] = end;
      end += tensor_bytes(tensors->items[i].tensor);
    }
  return offsets;
}

void safetensors_write(Context *cx, Sink *sink, const TensorList *tensors) {
  size_t *order = NEW_ARRAY(cx, size_t, tensors->count), *offsets = place_data(cx, tensors, order);
  Text json = {.cx = cx}, header = {.cx = cx};
  text_append(&json, "{");
  for (size_t i = 0; i < tensors->count; i++) {
    const NamedTensor *array = &tensors->items[i];
    if (!strcmp(array->name, METADATA_KEY)) fail(cx, NOWHERE, "safetensors reserves the name " METADATA_KEY);
    if (i) text_append(&json, ",");
    quote_json(&json, array->name);
    text_printf(&json, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}",
                type_codes[array->tensor.dtype], shape_text(cx, array->tensor.shape), offsets[i],
                offsets[i] + tensor_bytes(array->tensor));
  }
  text_append(&json, "}");

  int64_t length = round_up(LENGTH_SIZE + (int64_t)json.length, DATA_ALIGNMENT) - LENGTH_SIZE;
  append_little_endian(&header, (uint64_t)length, LENGTH_SIZE);
  text_printf(&header, "%-*s", (int)length, text_string(&json));
  sink_write(sink, header.bytes, header.length);
  for (size_t i = 0; i < tensors->count; i++) {
    Tensor t = tensors->items[order[i]].tensor;
    sink_write(sink, t.data, tensor_bytes(t));
  }
}
