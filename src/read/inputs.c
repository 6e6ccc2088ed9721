#include "read/inputs.h"

#include <math.h>
#include <string.h>

#include "base/ledger.h"
#include "base/suggest.h"
#include "read/extents.h"
#include "read/files.h"

static bool is_given(Given given) { return given.value.kind != VALUE_NONE; }

static _Noreturn void fail_kind(Context *cx, Given given, const char *part, const char *wanted) {
  fail(cx, given.at, "%s must be %s, not %s", part, wanted, value_type_text(cx, given.value));
}

static const char *string_of(Context *cx, Given given, const char *part) {
  if (given.value.kind != VALUE_STRING) fail_kind(cx, given, part, "a string");
  if (!*given.value.string) fail(cx, given.at, "%s is empty", part);
  return given.value.string;
}

static double real_of(Context *cx, Given given, const char *part) {
  if (given.value.kind != VALUE_INT && given.value.kind != VALUE_FLOAT)
    fail_kind(cx, given, part, "a number");
  double real = given.value.kind == VALUE_INT ? (double)given.value.integer : given.value.real;
  if (!isfinite(real)) fail(cx, given.at, "%s must be finite", part);
  return real;
}

DType dtype_from_value(Context *cx, Given given) {
  if (given.value.kind == VALUE_DTYPE) return given.value.dtype;
  if (given.value.kind != VALUE_STRING) fail_kind(cx, given, "dtype", "a type or its name");
  DType dtype;
  if (dtype_parse(given.value.string, &dtype)) return dtype;
  Suggestion nearest = {.wrong = given.value.string};
  for (dtype = 0; dtype < DT_COUNT; dtype++) suggestion_offer(&nearest, dtype_name(dtype));
  fail(cx, given.at, "unknown type '%s'%s", nearest.wrong, suggestion_text(cx, &nearest));
}

static Extent extent_of(Context *cx, Given given) {
  if (given.value.kind == VALUE_NONE) return (Extent){.size = OPEN_EXTENT};
  if (given.value.kind == VALUE_STRING)
    return (Extent){OPEN_EXTENT, string_of(cx, given, "an extent's name")};
  if (given.value.kind != VALUE_INT) fail_kind(cx, given, "an extent", "an integer, a name or None");
  int64_t size = (int64_t)given.value.integer;
  if (size != given.value.integer) fail(cx, given.at, "an extent of the shape does not fit 64 bits");
  if (size < 0) fail(cx, given.at, "an extent cannot be negative; None leaves it open");
  return (Extent){.size = size};
}

Shape shape_of_data(Context *cx, Value data) {
  int64_t *dims = NEW_ARRAY(cx, int64_t, MAX_RANK);
  int rank = 0;
  for (; value_is_sequence(data) && rank < MAX_RANK;
       data = data.list->count ? *data.list->items : none_value())
    dims[rank++] = (int64_t)data.list->count;
  return (Shape){rank, dims};
}

static const char *file_of(Interpreter *in, const InputDeclaration *input) {
  return graph_file_path(in, in->path, string_of(in->cx, input->file, "'file'"));
}

// The shape of the declared data or file, or NULL.
static const Shape *own_shape(Interpreter *in, const InputDeclaration *input) {
  Shape shape = shape_of_data(in->cx, input->data.value);
  if (!is_given(input->file)) return shape.rank ? COPY_ARRAY(in->cx, &shape, 1) : NULL;
  if (!path_exists(file_of(in, input))) return NULL;
  TensorFile file = tensors_read(in->cx, file_of(in, input), input->file.at);
  const NamedTensor *array =
      file.is_single ? file.tensors.items : tensors_find(&file.tensors, input->name.value.string);
  if (array) tensor_check_readable(in->cx, array, file_of(in, input));
  return array ? &array->tensor.shape : NULL;
}

static Shape shape_of(Interpreter *in, const InputDeclaration *input, bool *is_open) {
  Context *cx = in->cx;
  Given given = input->shape;
  bool is_lone = given.value.kind == VALUE_INT;
  if (!is_lone && !value_is_sequence(given.value)) fail_kind(cx, given, "shape", "a list of integers");
  const Value *items = is_lone ? &given.value : given.value.list->items;
  size_t rank = is_lone ? 1 : given.value.list->count;
  if (rank > MAX_RANK) fail(cx, given.at, "rank %zu is above the limit of %d", rank, MAX_RANK);
  Extent extents[MAX_RANK];
  for (size_t i = 0; i < rank; i++) {
    extents[i] = extent_of(cx, (Given){items[i], given.at});
    *is_open |= extents[i].size == OPEN_EXTENT;
  }
  Loc here = in->g->here;
  in->g->here = given.at;
  Shape shape =
      input_shape(in, input->name.value.string, extents, (int)rank, *is_open ? own_shape(in, input) : NULL);
  in->g->here = here;
  return shape;
}

IntegerRange integer_range(DType dtype) {
  __int128 span = dtype == DT_BOOL ? 2 : (__int128)1 << 8 * dtype_size(dtype);
  __int128 least = dtype_is_signed(dtype) ? -span / 2 : 0;
  return (IntegerRange){least, least + span - 1};
}

static __int128 whole_bound(Context *cx, Given bound, DType dtype) {
  if (bound.value.kind == VALUE_INT) return bound.value.integer;
  double real = real_of(cx, bound, "a bound of 'uniform'");
  if (real != floor(real) || fabs(real) > 0x1p64)
    fail(cx, bound.at, "the bounds of 'uniform' must be whole numbers within %s", dtype_name(dtype));
  return (__int128)real;
}

static InputSource uniform_source(Context *cx, Given given, DType dtype) {
  if (!value_is_sequence(given.value) || given.value.list->count != 2)
    fail(cx, given.at, "'uniform' must be [low, high]");
  Given low = {given.value.list->items[0], given.at}, high = {given.value.list->items[1], given.at};
  InputSource source = {.kind = FROM_UNIFORM};
  source.low = real_of(cx, low, "a bound of 'uniform'");
  source.high = real_of(cx, high, "a bound of 'uniform'");
  if (dtype_is_inexact(dtype)) {
    if (source.low > source.high) fail(cx, given.at, "'uniform' needs low <= high");
    return source;
  }
  __int128 first = whole_bound(cx, low, dtype), end = whole_bound(cx, high, dtype);
  if (first >= end) fail(cx, given.at, "'uniform' needs low < high, as high is excluded");
  if (first < integer_range(dtype).least || end - 1 > integer_range(dtype).greatest)
    fail(cx, given.at, "the bounds of 'uniform' must be whole numbers within %s", dtype_name(dtype));
  source.first = first;
  source.last = end - 1;
  return source;
}

static InputSource normal_source(Context *cx, Given given, DType dtype) {
  double deviation = real_of(cx, given, "'normal'");
  if (deviation < 0) fail(cx, given.at, "'normal' is a standard deviation, and cannot be negative");
  if (!dtype_is_inexact(dtype))
    fail(cx, given.at, "'normal' cannot draw %s; use 'uniform'", dtype_name(dtype));
  return (InputSource){.kind = FROM_NORMAL, .deviation = deviation};
}

// A file is read only if nothing else binds the input. A folder's shards must be checked while the graph is.
static InputSource file_source(Interpreter *in, const InputDeclaration *input) {
  const char *path = file_of(in, input);
  if (path_is_folder(path)) tensors_read(in->cx, path, input->file.at);
  ledger_add_path(in->cx, path);
  return (InputSource){.kind = FROM_FILE, .path = path};
}

static InputSource source_of(Interpreter *in, const InputDeclaration *input, ArrayType type) {
  Context *cx = in->cx;
  if (is_given(input->data) + is_given(input->file) + is_given(input->normal) + is_given(input->uniform) > 1)
    fail(cx, input->name.at, "an input takes only one of 'data', 'file', 'normal' and 'uniform'");
  if (is_given(input->normal)) return normal_source(cx, input->normal, type.dtype);
  if (is_given(input->uniform)) return uniform_source(cx, input->uniform, type.dtype);
  if (is_given(input->file)) return file_source(in, input);
  if (!is_given(input->data)) return (InputSource){.kind = FROM_NOWHERE};
  Tensor tensor = tensor_from_data(cx, input->data.at, input->data.value, type.dtype, type.shape);
  return (InputSource){.kind = FROM_TENSOR, .tensor = tensor};
}

Node *declare_input(Interpreter *in, const InputDeclaration *input) {
  const char *name = string_of(in->cx, input->name, "an input's name");
  ArrayType type = {.dtype = dtype_from_value(in->cx, input->dtype)};
  bool is_open = false;
  type.shape = shape_of(in, input, &is_open);
  // The declared data need not have the shape that the given data decided.
  bool is_replaced = is_open && is_given(input->data) && input_is_given(in, name);
  return graph_input(in->g, name, type.dtype, type.shape,
                     is_replaced ? (InputSource){.kind = FROM_NOWHERE} : source_of(in, input, type));
}

Value value_from_json(Context *cx, const Json *json, JsonHook *read_other, void *argument) {
  switch (json->kind) {
  case JSON_NULL: return none_value();
  case JSON_BOOL: return bool_value(json->boolean);
  case JSON_INT: return int_value(json->integer);
  case JSON_FLOAT: return float_value(json->real);
  case JSON_LIST: break;
  default: return read_other(argument, json);
  }
  ValueList *list = NEW(cx, ValueList);
  *list = (ValueList){NEW_ARRAY(cx, Value, json->count), json->count, json->count};
  for (size_t i = 0; i < json->count; i++)
    list->items[i] = value_from_json(cx, &json->items[i], read_other, argument);
  return (Value){.kind = VALUE_LIST, .list = list};
}

static double real_from_json(Context *cx, const Json *json) {
  if (json->kind == JSON_INT) return (double)json->integer;
  if (json->kind == JSON_FLOAT) return json->real;
  const char *word = json->kind == JSON_STRING ? json->string : "";
  if (!strcmp(word, "nan")) return NAN;
  if (!strcmp(word, "inf")) return INFINITY;
  if (!strcmp(word, "-inf")) return -INFINITY;
  fail(cx, json->at, "expected a number, not %s", json_kind_name(json->kind));
}

Value complex_from_json(Context *cx, const Json *object) {
  check_json_keys(cx, object, (const char *const[]){"re", "im", NULL});
  const Json *re = json_member(object, "re"), *im = json_member(object, "im");
  if (!re || !im) fail(cx, object->at, "a complex number needs both \"re\" and \"im\"");
  return complex_value(real_from_json(cx, re), real_from_json(cx, im));
}

static Value read_spelt_number(void *cx, const Json *json) {
  return json->kind == JSON_OBJECT ? complex_from_json(cx, json) : float_value(real_from_json(cx, json));
}

Value data_from_json(Context *cx, const Json *json) {
  return value_from_json(cx, json, read_spelt_number, cx);
}

void check_json_keys(Context *cx, const Json *object, const char *const *known) {
  for (const Json *member = object->items; member < object->items + object->count; member++) {
    const char *const *key = known;
    while (*key && strcmp(*key, member->key) != 0) key++;
    if (*key || !strcmp(member->key, "comment")) continue;
    Suggestion nearest = {.wrong = member->key};
    for (key = known; *key; key++) suggestion_offer(&nearest, *key);
    suggestion_offer(&nearest, "comment");
    fail(cx, member->key_at, "unknown key '%s'%s", member->key, suggestion_text(cx, &nearest));
  }
}
