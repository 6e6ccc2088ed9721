// The bytes of an export. Records carry no length, so every primitive's state must be known.
#include <ctype.h>
#include <stdlib.h>

#include "io/byte_reader.h"
#include "read/mlxfn/export.h"

#define OLDEST_RELEASE RELEASE(0, 26, 2)
#define NEWEST_RELEASE RELEASE(0, 32, 5)
#define GPU_DEVICE 1

typedef struct {
  ByteReader reader;
  int release;
  Export export;
  Map slots;     // of the current trace, by id
  Map constants; // of the whole file, by id
} Parser;

typedef VEC(uint64_t) Ids;

// A file starts with the length and the text of a version.
bool is_mlxfn(Bytes bytes) {
  uint64_t length;
  if (bytes.size < sizeof length) return false;
  memcpy(&length, bytes.bytes, sizeof length);
  return length >= 5 && length <= 100 && (bytes.size == sizeof length || isdigit(bytes.bytes[sizeof length]));
}

static bool take_bool(ByteReader *reader) {
  uint8_t byte = TAKE(reader, uint8_t);
  if (byte > 1) fail_reading(reader, "the file is corrupt: a flag is %u", byte);
  return byte;
}

static DType take_dtype(ByteReader *reader) {
  uint32_t code = TAKE(reader, uint32_t);
  if (TAKE(reader, uint8_t) != (code < DT_COUNT ? dtype_size(code) : -1))
    fail_reading(reader, "unknown type code %u", code);
  return code;
}

static Shape take_shape(ByteReader *reader) {
  size_t rank = take_count(reader, sizeof(int32_t));
  if (rank > MAX_RANK) fail_reading(reader, "rank %zu is above the limit of %d", rank, MAX_RANK);
  int64_t *dims = NEW_ARRAY(reader->cx, int64_t, rank);
  for (size_t i = 0; i < rank; i++) dims[i] = TAKE(reader, int32_t);
  shape_check(reader->cx, reader->file, (Shape){(int)rank, dims});
  return (Shape){(int)rank, dims};
}

static ArrayType take_type(ByteReader *reader) {
  Shape shape = take_shape(reader);
  return (ArrayType){take_dtype(reader), shape};
}

static Ids take_ids(ByteReader *reader) {
  size_t count = take_count(reader, sizeof(uint64_t));
  return (Ids){duplicate(reader->cx, take_bytes(reader, count * sizeof(uint64_t)), count, sizeof(uint64_t)),
               count, count};
}

static void expect_count(ByteReader *reader, size_t wanted) {
  if (TAKE(reader, uint64_t) != wanted)
    fail_reading(reader, "the file is corrupt: expected a list of %zu", wanted);
}

static void skip_launch(ByteReader *reader) {
  enum { GRID_BYTES = 24, SHAPE_INFO_BYTES = 3, BOOL_VARIANT = 2 };
  take_bytes(reader, GRID_BYTES);
  take_bytes(reader, take_count(reader, SHAPE_INFO_BYTES) * SHAPE_INFO_BYTES);
  take_bool(reader);
  if (take_bool(reader)) take_bytes(reader, sizeof(float));
  for (size_t scalars = take_count(reader, 1); scalars; scalars--)
    take_bytes(reader, TAKE(reader, int32_t) == BOOL_VARIANT ? 1 : 4);
  take_bool(reader);
  take_bytes(reader, sizeof(int32_t));
}

static Value take_field(ByteReader *reader, FieldType type) {
  switch (type) {
  case FIELD_BOOL: return bool_value(take_bool(reader));
  case FIELD_I32: return int_value(TAKE(reader, int32_t));
  case FIELD_I64: return int_value(TAKE(reader, int64_t));
  case FIELD_F32: return float_value(TAKE(reader, float));
  case FIELD_F64: return float_value(TAKE(reader, double));
  case FIELD_STRING: return string_value(take_string(reader));
  case FIELD_DTYPE: return dtype_value(take_dtype(reader));
  case FIELD_LAUNCH: skip_launch(reader); return none_value();
  default: break;
  }
  Value list = sequence_value(reader->cx, VALUE_LIST, NULL, 0);
  for (size_t count = take_count(reader, sizeof(int32_t)); count; count--)
    PUSH(reader->cx, list.list, take_field(reader, type == FIELD_I32_LIST ? FIELD_I32 : FIELD_I64));
  return list;
}

static Value *take_state(Parser *p, const MlxPrimitive *primitive) {
  int count = state_field_count(primitive);
  Value *state = NEW_ARRAY(p->reader.cx, Value, count);
  for (int i = 0; i < count; i++) {
    const StateField *field = &primitive->state[i];
    state[i] = p->release >= field->since ? take_field(&p->reader, field->type) : int_value(field->otherwise);
  }
  return state;
}

static Slot *define_slot(Parser *p, uint64_t id, Slots *list) {
  Slot **slot = (Slot **)map_slot(p->reader.cx, &p->slots, &id, sizeof id);
  if (*slot) fail_reading(&p->reader, "the file is corrupt: an array is defined twice");
  *slot = NEW(p->reader.cx, Slot);
  PUSH(p->reader.cx, list, *slot);
  return *slot;
}

static Slot *find_slot(Parser *p, uint64_t id) {
  Slot *slot = map_get(&p->slots, &id, sizeof id);
  if (!slot) fail_reading(&p->reader, "the file is corrupt: an array is used before it is defined");
  return slot;
}

static void take_results(Parser *p, uint64_t id, Slots *results) {
  ByteReader *reader = &p->reader;
  size_t siblings = take_count(reader, sizeof id);
  if (!siblings) {
    define_slot(p, id, results)->recorded = take_type(reader);
    return;
  }
  expect_count(reader, siblings + 1);
  while (results->count <= siblings) define_slot(p, TAKE(reader, uint64_t), results);
  expect_count(reader, results->count);
  FOR_EACH (slot, results) (*slot)->recorded.shape = take_shape(reader);
  expect_count(reader, results->count);
  FOR_EACH (slot, results) (*slot)->recorded.dtype = take_dtype(reader);
}

// A stream is its index, the kind of its device, and that device's index.
static int32_t take_stream_device(ByteReader *reader) {
  take_bytes(reader, sizeof(int32_t));
  int32_t kind = TAKE(reader, int32_t);
  take_bytes(reader, sizeof(int32_t));
  return kind;
}

static Application take_application(Parser *p, uint64_t id) {
  ByteReader *reader = &p->reader;
  Application application = {0};
  for (size_t count = take_count(reader, sizeof id); count; count--)
    PUSH(reader->cx, &application.operands, find_slot(p, TAKE(reader, uint64_t)));
  application.on_gpu = take_stream_device(reader) == GPU_DEVICE;
  const char *name = take_string(reader);
  application.primitive = find_mlx_primitive(name, p->release);
  if (!application.primitive) fail_reading(reader, "unknown primitive '%.60s'", name);
  application.state = take_state(p, application.primitive);
  take_results(p, id, &application.results);
  return application;
}

// Its data is in the file once, where the first trace needs it.
static void take_constant(Parser *p, uint64_t id, Trace *trace) {
  Slot *slot = define_slot(p, id, &trace->constants);
  Slot **earlier = (Slot **)map_slot(p->reader.cx, &p->constants, &id, sizeof id);
  if (*earlier) {
    *slot = **earlier;
    return;
  }
  *earlier = slot;
  slot->recorded = take_type(&p->reader);
  size_t size = shape_size(slot->recorded.shape) * dtype_size(slot->recorded.dtype);
  slot->data = take_bytes(&p->reader, size);
  for (size_t i = 0; slot->recorded.dtype == DT_BOOL && i < size; i++)
    if (((const uint8_t *)slot->data)[i] > 1)
      fail_reading(&p->reader, "the file is corrupt: a bool is neither 0 nor 1");
}

static void take_inputs(Parser *p, Trace *trace) {
  ByteReader *reader = &p->reader;
  Value keywords = sequence_value(reader->cx, VALUE_LIST, NULL, 0);
  for (size_t count = take_count(reader, sizeof(uint64_t)); count; count--)
    PUSH(reader->cx, keywords.list, take_field(reader, FIELD_STRING));
  Ids ids = take_ids(reader);
  if (keywords.list->count > ids.count)
    fail_reading(reader, "the file is corrupt: more keywords than inputs");
  expect_count(reader, ids.count);
  for (size_t i = 0, positional = ids.count - keywords.list->count; i < ids.count; i++) {
    define_slot(p, ids.items[i], &trace->inputs)->recorded = take_type(reader);
    PUSH(reader->cx, &trace->input_names,
         i < positional ? format_string(reader->cx, "arg%zu", i)
                        : keywords.list->items[i - positional].string);
  }
}

static Trace take_trace(Parser *p) {
  ByteReader *reader = &p->reader;
  Trace trace = {0};
  p->slots = (Map){0};
  take_inputs(p, &trace);
  Ids outputs = take_ids(reader);
  for (size_t entries = take_count(reader, sizeof(uint64_t)); entries; entries--) {
    uint64_t id = TAKE(reader, uint64_t);
    if (take_bool(reader))
      PUSH(reader->cx, &trace.tape, take_application(p, id));
    else if (take_bool(reader))
      take_constant(p, id, &trace);
    else
      find_slot(p, id);
  }
  FOR_EACH (id, &outputs) PUSH(reader->cx, &trace.outputs, find_slot(p, *id));
  return trace;
}

static void take_traces(void *argument) {
  Parser *p = argument;
  ByteReader *reader = &p->reader;
  int32_t count = TAKE(reader, int32_t);
  if (count < 1) fail_reading(reader, "the file has no traces");
  p->export.is_shapeless = take_bool(reader);
  if (p->release >= RELEASE(0, 32, 1)) take_string(reader); // metadata
  while (count--) PUSH(reader->cx, &p->export.traces, take_trace(p));
  if (reader->offset != reader->bytes.size) fail_reading(reader, "the file goes on after its last trace");
}

// -1 unless it starts with three numbers.
static int release_of(const char *version) {
  int release = 0;
  for (int part = 0; part < 3; part++) {
    char *end;
    unsigned long number = strtoul(version, &end, 10);
    if (!isdigit((unsigned char)*version) || number > 999 || (part < 2 && *end != '.')) return -1;
    release = release * 1000 + (int)number;
    version = end + 1;
  }
  return release;
}

Export parse_export(Context *cx, Loc file, Bytes bytes) {
  Parser start = {.reader = {cx, file, bytes, 0}};
  const char *version = start.export.version = take_string(&start.reader);
  start.release = release_of(version);
  if (start.release < OLDEST_RELEASE)
    fail(cx, file, "this export is from MLX %s; export it again with 0.26.2 or later", version);
  Parser parser = start;
  if (attempt(cx, take_traces, &parser)) return parser.export;
  Error error = cx->error;
  if (error.status != STATUS_BAD_INPUT) fail_with(cx, &error);
  // A development build has the next release's number, and may still have the layout of the one before.
  parser = start;
  parser.release--;
  if (strstr(version, ".dev") && attempt(cx, take_traces, &parser)) return parser.export;
  fail(cx, file, "%s (exported by MLX %s%s)", error.message, version,
       start.release > NEWEST_RELEASE ? ", which is newer than this mlxrun" : "");
}
