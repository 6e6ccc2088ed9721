#include "run/given.h"

#include <string.h>

#include "base/text.h"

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
  if (!array)
    fail(cx, path_loc(cx, given->path), "none of its %zu arrays is named '%s'", tensors->count, given->name);
  tensor_check_readable(cx, array, given->path);
  return (NamedTensor){.name = given->name, .tensor = array->tensor, .fp8 = array->fp8};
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
  given.file = tensors_read(cx, value, NOWHERE);
  if (given.name) {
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
    if (given->json) PUSH(cx, &literals, (NamedLiteral){given->name, given->json});
  }
  FOR_EACH (given, list)
    FOR_EACH (array, &given->file.tensors)
      if (given->name || !map_get_name(&named, array->name)) PUSH(cx, &tensors, *array);
  options->given = tensors.items;
  options->given_count = tensors.count;
  options->literals = literals.items;
  options->literal_count = literals.count;
}
