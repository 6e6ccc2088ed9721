#include "io/gguf.h"

#include "base/map.h"
#include "base/numbers.h"
#include "base/text.h"
#include "graph/scalar.h"
#include "io/byte_reader.h"
#include "io/formats.h"

#define DEFAULT_ALIGNMENT 32
#define MAX_METADATA_VALUES (MAX_TENSOR_HEADER_BYTES / 25) // each takes far more memory than file

typedef struct {
  const char *name;
  DType dtype;                  // as stored
  int block_length, block_size; // in values, and in elements of `dtype`; 0 if the type is not supported
} GgmlType;

// clang-format off
static const GgmlType ggml_types[] = {
    [0] = {"f32", DT_FLOAT32, 1, 1}, [1] = {"f16", DT_FLOAT16, 1, 1}, [28] = {"f64", DT_FLOAT64, 1, 1},
    [30] = {"bf16", DT_BFLOAT16, 1, 1}, [24] = {"i8", DT_INT8, 1, 1}, [25] = {"i16", DT_INT16, 1, 1},
    [26] = {"i32", DT_INT32, 1, 1}, [27] = {"i64", DT_INT64, 1, 1},
    [2] = {"q4_0", DT_UINT8, 32, 18}, [3] = {"q4_1", DT_UINT8, 32, 20}, [6] = {"q5_0", DT_UINT8, 32, 22},
    [7] = {"q5_1", DT_UINT8, 32, 24}, [8] = {"q8_0", DT_UINT8, 32, 34}, [20] = {"iq4_nl", DT_UINT8, 32, 18},
    [12] = {"q4_k", DT_UINT8, 256, 144}, [13] = {"q5_k", DT_UINT8, 256, 176},
    [14] = {"q6_k", DT_UINT8, 256, 210}, [10] = {"q2_k", DT_UINT8, 256, 84},
    [11] = {"q3_k", DT_UINT8, 256, 110}, [23] = {"iq4_xs", DT_UINT8, 256, 136},
    [39] = {"mxfp4", DT_UINT8, 32, 17},
    [9].name = "q8_1", [15].name = "q8_k", [16].name = "iq2_xxs",
    [17].name = "iq2_xs", [18].name = "iq3_xxs", [19].name = "iq1_s", [21].name = "iq3_s",
    [22].name = "iq2_s", [29].name = "iq1_m", [34].name = "tq1_0",
    [35].name = "tq2_0",
};
// clang-format on

enum { METADATA_STRING = 8, METADATA_ARRAY = 9 };

// By the codes of the other kinds of metadata.
static const DType metadata_types[] = {DT_UINT8,   DT_INT8, DT_UINT16,        DT_INT16, DT_UINT32, DT_INT32,
                                       DT_FLOAT32, DT_BOOL, [10] = DT_UINT64, DT_INT64, DT_FLOAT64};

bool gguf_recognise(Bytes bytes) { return bytes_start_with(bytes, "GGUF"); }

static void read_number(ByteReader *reader, DType dtype, Json *json) {
  const uint8_t *bytes = take_bytes(reader, dtype_size(dtype));
  if (dtype == DT_BOOL) {
    json->kind = JSON_BOOL;
    json->boolean = *bytes != 0;
  } else if (dtype_is_float(dtype)) {
    json->kind = JSON_FLOAT;
    json->real = scalar_to_double(dtype, scalar_load(dtype, bytes));
  } else {
    Scalar wide = scalar_convert(dtype, DT_INT64, scalar_load(dtype, bytes));
    json->kind = JSON_INT;
    json->integer = dtype == DT_UINT64 ? (__int128)wide.u64 : wide.i64;
  }
}

static void read_metadata_value(ByteReader *reader, uint32_t type, Json *json, int depth, int64_t *values) {
  json->at = reader->file;
  if (type >= COUNT_OF(metadata_types)) fail_reading(reader, "unknown type of metadata, %u", type);
  if (type == METADATA_STRING) {
    json->kind = JSON_STRING;
    json->string = take_string(reader);
  } else if (type == METADATA_ARRAY) {
    if (depth == MAX_NESTING) fail_reading(reader, "metadata nests deeper than the limit of %d", MAX_NESTING);
    uint32_t item_type = TAKE(reader, uint32_t);
    json->kind = JSON_LIST;
    json->count = take_count(reader, 1);
    VEC(Json) items = {0}; // grown as read, since the count may be a lie at every depth
    for (size_t i = 0; i < json->count; i++) {
      PUSH(reader->cx, &items, (Json){0});
      read_metadata_value(reader, item_type, &items.items[i], depth + 1, values);
    }
    json->items = items.items;
  } else {
    read_number(reader, metadata_types[type], json);
  }
  if (reader->offset > MAX_TENSOR_HEADER_BYTES || ++*values > MAX_METADATA_VALUES)
    fail_reading(reader, "the header is larger than the limit of %lld bytes or %lld values",
                 MAX_TENSOR_HEADER_BYTES, MAX_METADATA_VALUES);
}

static const char *take_new_name(ByteReader *reader, Map *seen) {
  const char *name = take_string(reader);
  if (map_get_name(seen, name)) fail_reading(reader, "the name '%s' is repeated", name);
  map_put_name(reader->cx, seen, name, seen);
  return name;
}

static Json read_metadata(ByteReader *reader, size_t count) {
  VEC(Json) members = {0};
  int64_t values = 0;
  Map seen = {0};
  for (size_t i = 0; i < count; i++) {
    Json member = {.key = take_new_name(reader, &seen), .key_at = reader->file};
    read_metadata_value(reader, TAKE(reader, uint32_t), &member, 0, &values);
    PUSH(reader->cx, &members, member);
  }
  return (Json){.kind = JSON_OBJECT, .at = reader->file, .items = members.items, .count = count};
}

static Shape read_shape(ByteReader *reader) {
  uint32_t rank = TAKE(reader, uint32_t);
  if (rank > MAX_RANK) fail_reading(reader, "rank %u is above the limit of %d", rank, MAX_RANK);
  int64_t *dims = NEW_ARRAY(reader->cx, int64_t, rank);
  for (uint32_t i = rank; i > 0; i--) dims[i - 1] = TAKE(reader, int64_t);
  shape_check(reader->cx, reader->file, (Shape){(int)rank, dims});
  return (Shape){(int)rank, dims};
}

// All but the place of its data.
static GgufTensor read_description(ByteReader *reader, Map *seen) {
  GgufTensor tensor = {.name = take_new_name(reader, seen), .kind = GGUF_UNSUPPORTED};
  tensor.shape = read_shape(reader);
  uint32_t code = TAKE(reader, uint32_t);
  GgmlType type = code < COUNT_OF(ggml_types) ? ggml_types[code] : (GgmlType){0};
  tensor.type = type.name ? type.name : format_string(reader->cx, "%u", code);
  if (!type.block_length) return tensor;
  tensor.kind = type.block_length == 1 ? GGUF_PLAIN : GGUF_QUANTIZED;
  tensor.stored = (Tensor){.dtype = type.dtype, .shape = tensor.shape};
  if (tensor.kind == GGUF_PLAIN) return tensor;
  int last = tensor.shape.rank - 1;
  if (last < 0 || tensor.shape.dims[last] % type.block_length)
    fail_reading(reader, "the rows of '%s', %s, are not whole %s blocks", tensor.name,
                 shape_text(reader->cx, tensor.shape), type.name);
  tensor.stored.shape = shape_with(reader->cx, tensor.shape, last,
                                   tensor.shape.dims[last] / type.block_length * type.block_size);
  return tensor;
}

static int64_t data_alignment(const ByteReader *reader, const Json *metadata) {
  const Json *given = json_member(metadata, "general.alignment");
  if (!given) return DEFAULT_ALIGNMENT;
  if (given->kind != JSON_INT || given->integer < 1 || given->integer > UINT32_MAX)
    fail(reader->cx, reader->file, "general.alignment is not a positive 32-bit integer");
  return (int64_t)given->integer;
}

static void check_version(ByteReader *reader) {
  refuse_lfs_pointer(reader->cx, reader->file, reader->bytes);
  if (!gguf_recognise(reader->bytes)) fail(reader->cx, reader->file, "not a GGUF file");
  take_bytes(reader, strlen("GGUF"));
  uint32_t version = TAKE(reader, uint32_t);
  if (version && !(version & 0xFFFF)) fail(reader->cx, reader->file, "big-endian GGUF is not supported");
  if (version < 2 || version > 3)
    fail(reader->cx, reader->file, "GGUF version %u is not supported; 2 and 3 are", version);
}

GgufFile gguf_parse(Context *cx, const char *path, Bytes bytes) {
  ByteReader reader = {cx, path_loc(cx, path), bytes, 0};
  check_version(&reader);
  size_t count = take_count(&reader, 1);
  GgufFile file = {.metadata = read_metadata(&reader, take_count(&reader, 1))};
  VEC(uint64_t) offsets = {0};
  Map seen = {0};
  for (size_t i = 0; i < count; i++) {
    PUSH(cx, &file.tensors, read_description(&reader, &seen));
    PUSH(cx, &offsets, TAKE(&reader, uint64_t));
  }
  size_t start =
      min64(round_up((int64_t)reader.offset, data_alignment(&reader, &file.metadata)), (int64_t)bytes.size);
  for (size_t i = 0; i < count; i++) {
    GgufTensor *tensor = &file.tensors.items[i];
    if (tensor->kind == GGUF_UNSUPPORTED) continue;
    reader.offset = start;
    take_bytes(&reader, offsets.items[i]);
    tensor->stored.data = take_bytes(&reader, tensor_bytes(tensor->stored));
  }
  return file;
}

static int split_number(const GgufFile *file, const char *key) {
  const Json *number = json_member(&file->metadata, key);
  return number && number->kind == JSON_INT && number->integer <= UINT16_MAX && number->integer > 0
             ? (int)number->integer
             : 0;
}

// As llama.cpp's gguf-split names the parts.
static const char *part_ending(Context *cx, int index, int count) {
  return format_string(cx, "-%05d-of-%05d.gguf", index + 1, count);
}

GgufFile gguf_read(Context *cx, const char *path, Loc at) {
  GgufFile given = gguf_parse(cx, path, file_read(cx, path, at)), whole = {0};
  int own = split_number(&given, "split.no"), count = split_number(&given, "split.count");
  if (count <= 1) return given;
  const char *ending = part_ending(cx, own, count);
  int stem = (int)strlen(path) - (int)strlen(ending);
  if (stem < 0 || strcmp(path + stem, ending) != 0)
    fail(cx, path_loc(cx, path),
         "this is part %d of %d, so its name must end in '%s' for the others to be found", own + 1, count,
         ending);
  Map seen = {0};
  for (int i = 0; i < count; i++) {
    const char *name = format_string(cx, "%.*s%s", stem, path, part_ending(cx, i, count));
    GgufFile part = i == own ? given : gguf_parse(cx, name, file_read(cx, name, at));
    if (split_number(&part, "split.no") != i || split_number(&part, "split.count") != count)
      fail(cx, path_loc(cx, name), "its header does not make it part %d of %d", i + 1, count);
    if (i == 0) whole.metadata = part.metadata;
    FOR_EACH (tensor, &part.tensors) {
      if (map_get_name(&seen, tensor->name))
        fail(cx, path_loc(cx, name), "an earlier part has '%s' too", tensor->name);
      map_put_name(cx, &seen, tensor->name, tensor);
      PUSH(cx, &whole.tensors, *tensor);
    }
  }
  return whole;
}
