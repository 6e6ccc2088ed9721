// A string as a container of characters.
#include <string.h>

#include "io/unicode.h"
#include "read/builtins/builtin.h"

#define BYTES_PER_STEP 16 // of a pass over memory

size_t string_size(Interpreter *in, const char *string) {
  size_t size = strlen(string);
  spend(in, size / BYTES_PER_STEP);
  return size;
}

static int64_t string_length(Interpreter *in, Value self) {
  return (int64_t)utf8_count(self.string, string_size(in, self.string));
}

static Value item_of_string(Interpreter *in, Value string, Value index) {
  if (index.kind != VALUE_SLICE) {
    const char *at = utf8_skip(string.string, checked_position(in, string, index, value_length(in, string)));
    return string_value(copy_string(in->cx, at, utf8_width(at)));
  }
  Text text = {.cx = in->cx};
  ValueList *characters = slice_of_sequence(in, list_from(in, string), index).list;
  FOR_EACH (character, characters) text_append(&text, character->string);
  return string_value(text_string(&text));
}

static bool next_character(Interpreter *in, Iterator *iterator, Value *character) {
  const char *at = iterator->source.string + iterator->position;
  if (!*at) return false;
  iterator->position += utf8_width(at);
  *character = string_value(copy_string(in->cx, at, utf8_width(at)));
  return true;
}

static Iterator iterate_string(Interpreter *in, Value self) {
  (void)in;
  return (Iterator){next_character, .source = self};
}

static bool string_contains(Interpreter *in, Value self, Value wanted) {
  const char *part = string_from(in, wanted, "what is looked for in a string");
  return memmem(self.string, string_size(in, self.string), part, string_size(in, part));
}

const Type STRING_TYPE = {
    "str",
    "str",
    {string_methods},
    .length = string_length,
    .item = item_of_string,
    .iterate = iterate_string,
    .contains = string_contains,
};
