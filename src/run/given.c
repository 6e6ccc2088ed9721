#include "run/given.h"

#include <string.h>

#include "base/text.h"
#include "io/delimited.h"
#include "io/formats.h"
#include "io/unicode.h"
#include "run/outputs.h"

const char *split_name(Context *cx, const char *word, const char **name) {
  const char *equals = strchr(word, '=');
  *name = equals ? copy_string(cx, word, (size_t)(equals - word)) : NULL;
  return equals ? equals + 1 : word;
}

const char *split_destination(Context *cx, const char *word, const char **name) {
  *name = NULL;
  bool is_path = strchr(word, '/') && path_is_folder(path_beside(cx, word, "."));
  return is_path ? word : split_name(cx, word, name);
}

static bool is_literal(const char *value) {
  static const char *const words[] = {"true",     "false",     "True", "False", "NaN",
                                      "Infinity", "-Infinity", "nan",  "inf",   "-inf"};
  for (size_t i = 0; i < COUNT_OF(words); i++)
    if (!strcmp(value, words[i])) return true;
  if (path_is_standard(value) || path_exists(value)) return false;
  value += strspn(value, " \t\r\n");
  return strspn(value, "[{") || !value[strspn(value, "0123456789+-.eE, ")];
}

static NamedTensor pick_tensor(Context *cx, const Given *given) {
  const TensorList *tensors = &given->file.tensors;
  const NamedTensor *array = tensors->count == 1 ? tensors->items : tensors_find(tensors, given->name);
  if (!array) array = tensors_find(tensors, format_string(cx, STATE_PREFIX "%s", given->name));
  if (!array)
    fail(cx, path_loc(cx, given->path), "none of its %zu arrays is named '%s'", tensors->count, given->name);
  tensor_check_readable(cx, array, given->path);
  return (NamedTensor){.name = given->name, .tensor = array->tensor, .fp8 = array->fp8};
}

static bool has_table_name(const char *path) {
  return path_has_extension(path, ".csv") || path_has_extension(path, ".tsv");
}

// What no other reader would know, or have a better message for.
static bool is_plain_text(const char *path, Bytes bytes) {
  bool has_binary_name = path_has_extension(path, ".npy") || path_has_extension(path, ".npz") ||
                         path_has_extension(path, ".safetensors");
  bool is_utf16 = bytes_start_with(bytes, "\xff\xfe") || bytes_start_with(bytes, "\xfe\xff");
  if (!bytes.size || has_binary_name || tensors_recognise(bytes)) return false;
  return has_table_name(path) || (!may_be_json(bytes) && !bytes_start_with(bytes, "<") &&
                                  (is_utf16 || !memchr(bytes.bytes, 0, bytes.size)));
}

static void read_plain_text(Context *cx, Given *given, Bytes bytes) {
  const Source *source = source_decode(cx, path_loc(cx, given->path).source->path, bytes);
  const char *start = source->text + strspn(source->text, " \t\n");
  given->file = (TensorFile){.is_single = true, .format = "text"};
  given->is_table = *start != '[' || has_table_name(given->path);
  if (given->is_table)
    PUSH(cx, &given->file.tensors, (NamedTensor){.name = "", .tensor = delimited_read(cx, source)});
  else
    given->json = json_parse(cx, source);
}

static void read_file(Context *cx, Given *given) {
  if (path_is_folder(given->path)) {
    given->file = tensors_read(cx, given->path, NOWHERE);
    return;
  }
  Bytes bytes = file_read(cx, given->path, NOWHERE);
  if (is_plain_text(given->path, bytes))
    read_plain_text(cx, given, bytes);
  else
    given->file = tensors_read_bytes(cx, given->path, bytes);
}

Given given_read(Context *cx, const char *word) {
  Given given = {0};
  const char *value = path_exists(word) ? word : split_name(cx, word, &given.name);
  if (given.name && is_literal(value)) {
    given.literal = value;
    given.json = parse_literal(cx, given.name, value);
    return given;
  }
  given.path = value;
  read_file(cx, &given);
  if (given.name && !given.json) {
    given.has_other_arrays = given.file.tensors.count > 1;
    NamedTensor array = pick_tensor(cx, &given);
    given.file.tensors.count = 0;
    PUSH(cx, &given.file.tensors, array);
  }
  return given;
}

// A name on the command line wins over a file that happens to hold it.
void given_offer(Context *cx, const GivenList *list, ReadOptions *options) {
  TensorList tensors = {0};
  VEC(NamedLiteral) literals = {0};
  Map named = {0};
  FOR_EACH (given, list) {
    if (given->name) map_put_name(cx, &named, given->name, (void *)given);
    if (given->name && given->json) PUSH(cx, &literals, (NamedLiteral){given->name, given->json});
  }
  FOR_EACH (given, list)
    FOR_EACH (array, &given->file.tensors)
      if (given->name || !map_get_name(&named, array->name)) PUSH(cx, &tensors, *array);
  // A saved `next.X` stands for X.
  FOR_EACH (array, &tensors) map_put_name(cx, &named, array->name, cx);
  for (size_t i = 0, count = tensors.count; i < count; i++) {
    NamedTensor next = tensors.items[i];
    next.name = state_fed_by(next.name);
    if (next.name && !map_get_name(&named, next.name)) PUSH(cx, &tensors, next);
  }
  options->given = tensors.items;
  options->given_count = tensors.count;
  options->literals = literals.items;
  options->literal_count = literals.count;
}
