// The methods of strings. Case, letters and digits are those of ASCII.
#include <ctype.h>
#include <string.h>

#include "io/unicode.h"
#include "read/builtins/builtin.h"

enum { AT_START = 1, AT_END = 2 };

static const char SPACES[] = " \t\n\r\f\v";

static size_t own_size(const Call *call) { return string_size(call->in, call->self.string); }

static Value substring(const Call *call, const char *start, const char *end) {
  return string_value(copy_string(call->in->cx, start, end - start));
}

static bool has_affix(const Call *call, Value affix) {
  const char *text = string_from(call->in, affix, "a prefix or suffix");
  size_t size = own_size(call), part = string_size(call->in, text);
  return part <= size &&
         !memcmp(call->self.string + (call->builtin->variant == AT_END ? size - part : 0), text, part);
}

static Value string_has_affix(Call *call) {
  if (call->args[0].kind != VALUE_TUPLE) return bool_value(has_affix(call, call->args[0]));
  spend(call->in, call->args[0].list->count);
  FOR_EACH (affix, call->args[0].list)
    if (has_affix(call, *affix)) return bool_value(true);
  return bool_value(false);
}

static Value string_remove_affix(Call *call) {
  if (!has_affix(call, call->args[0])) return call->self;
  const char *self = call->self.string;
  size_t part = strlen(string_argument(call, 0));
  return call->builtin->variant == AT_END ? substring(call, self, self + strlen(self) - part)
                                          : string_value(self + part);
}

static bool is_among(const Call *call, const char *character, const char *set) {
  spend(call->in, 1);
  return memmem(set, string_size(call->in, set), character, utf8_width(character));
}

static Value string_strip(Call *call) {
  const char *set = call->args[0].kind == VALUE_NONE ? SPACES : string_argument(call, 0);
  const char *start = call->self.string, *end = start + own_size(call);
  while (call->builtin->variant & AT_START && start < end && is_among(call, start, set))
    start += utf8_width(start);
  while (call->builtin->variant & AT_END && start < end) {
    const char *last = end - 1;
    while (last > start && utf8_continues(*last)) last--;
    if (!is_among(call, last, set)) break;
    end = last;
  }
  return substring(call, start, end);
}

static Value reversed_string(const Call *call, const char *string) {
  size_t size = strlen(string);
  char *reversed = NEW_ARRAY(call->in->cx, char, size + 1);
  for (size_t i = 0; i < size; i++) reversed[i] = string[size - 1 - i];
  return string_value(reversed);
}

// With no separator, at runs of spaces. A negative limit is none.
static Value split(const Call *call, const char *at, const char *separator, int64_t limit) {
  Value parts = empty_list(call->in);
  const char *end = at + string_size(call->in, at);
  size_t skip = separator ? string_size(call->in, separator) : 0;
  if (separator && !skip) fail_here(call->in, "%s() cannot take an empty string", call->builtin->name);
  for (;; limit -= limit > 0) {
    if (!separator && !*(at += strspn(at, SPACES))) return parts;
    const char *stop = !limit      ? NULL
                       : separator ? memmem(at, end - at, separator, skip)
                                   : strpbrk(at, SPACES);
    PUSH(call->in->cx, parts.list, substring(call, at, stop ? stop : end));
    if (!stop) return parts;
    at = stop + skip;
  }
}

// From the end, it is a split of the reversed bytes.
static Value split_own(const Call *call, const char *separator, int64_t limit) {
  if (call->builtin->variant != AT_END) return split(call, call->self.string, separator, limit);
  Value parts = split(call, reversed_string(call, call->self.string).string,
                      separator ? reversed_string(call, separator).string : NULL, limit);
  FOR_EACH (part, parts.list) *part = reversed_string(call, part->string);
  list_reverse(call->in, parts.list);
  return parts;
}

static Value string_split(Call *call) {
  const char *separator = call->args[0].kind == VALUE_NONE ? NULL : string_argument(call, 0);
  return split_own(call, separator, call->given[1] ? index_argument(call, 1) : -1);
}

static Value string_partition(Call *call) {
  const ValueList *halves = split_own(call, string_argument(call, 0), 1).list;
  Value empty = string_value(""), parts[] = {empty, empty, empty};
  if (halves->count == 2) {
    parts[0] = halves->items[0];
    parts[1] = call->args[0];
    parts[2] = halves->items[1];
  } else {
    parts[call->builtin->variant == AT_END ? 2 : 0] = call->self;
  }
  return sequence_value(call->in->cx, VALUE_TUPLE, parts, 3);
}

static Value string_find(Call *call) {
  const ValueList *halves = split_own(call, string_argument(call, 0), 1).list;
  return int_value(halves->count == 2 ? value_length(call->in, halves->items[0]) : -1);
}

static Value string_index(Call *call) {
  Value position = string_find(call);
  if (position.integer < 0)
    raise_error(call->in, "ValueError", "%s is not in the string", value_repr(call->in, call->args[0]));
  return position;
}

static Value string_count(Call *call) {
  return int_value(split_own(call, string_argument(call, 0), -1).list->count - 1);
}

static Value join(Interpreter *in, const char *separator, Value source) {
  Text text = {.cx = in->cx};
  Value item;
  const char *before = "";
  for (Iterator items = iterate(in, source); iterator_next(in, &items, &item); before = separator) {
    text_append(&text, before);
    text_append(&text, string_from(in, item, "an item of join()"));
  }
  return string_value(text_string(&text));
}

static Value string_join(Call *call) { return join(call->in, call->self.string, call->args[0]); }

static Value string_replace(Call *call) {
  const char *old = string_argument(call, 0), *replacement = string_argument(call, 1);
  return join(call->in, replacement, split_own(call, old, call->given[2] ? index_argument(call, 2) : -1));
}

enum { LOWER, UPPER, CAPITALIZED, TITLE };

static Value string_change_case(Call *call) {
  int style = call->builtin->variant;
  char *changed = copy_string(call->in->cx, call->self.string, own_size(call));
  for (char *c = changed; *c; c++) {
    bool starts = c == changed || (style == TITLE && isascii(c[-1]) && !isalpha((unsigned char)c[-1]));
    *c = (char)(style == UPPER || (style != LOWER && starts) ? toupper((unsigned char)*c)
                                                             : tolower((unsigned char)*c));
  }
  return string_value(changed);
}

enum { DIGITS = 1, LETTERS = 2 };

static Value string_consists_of(Call *call) {
  const char *c = call->self.string, *end = c + own_size(call);
  int classes = call->builtin->variant;
  while ((classes & DIGITS && isdigit((unsigned char)*c)) ||
         (classes & LETTERS && isalpha((unsigned char)*c)))
    c++;
  return bool_value(c == end && *call->self.string);
}

static Value string_splitlines(Call *call) {
  Value lines = split(call, call->self.string, "\n", -1);
  if (!*lines.list->items[lines.list->count - 1].string) lines.list->count--;
  return lines;
}

// The variant is the alignment of a format.
static Value string_pad(Call *call) {
  Text text = {.cx = call->in->cx};
  const char *fill = call->given[1] ? string_argument(call, 1) : " ";
  int64_t width = index_argument(call, 0);
  append_formatted(call->in, &text, call->self, 0,
                   format_string(text.cx, "%s%c%lld", fill, call->builtin->variant, width < 0 ? 0LL : width));
  return string_value(text_string(&text));
}

static Value string_zfill(Call *call) {
  const char *self = call->self.string;
  int sign = *self == '-' || *self == '+';
  int64_t missing = index_argument(call, 0);
  missing = missing < 0 ? 0 : missing - value_length(call->in, call->self);
  Value zeros = apply_binary(call->in, OPERATOR_MULTIPLY, string_value("0"), int_value(missing));
  return string_value(format_string(call->in->cx, "%.*s%s%s", sign, self, zeros.string, self + sign));
}

static Value string_format(Call *call) {
  return string_value(format_braces(call->in, call->self.string, call->extra));
}

const Builtin string_methods[] = {
    {"capitalize", string_change_case, TAKES_NOTHING, .variant = CAPITALIZED},
    {"count", string_count, TAKES(1, "sub")},
    {"endswith", string_has_affix, TAKES(1, "suffix"), .variant = AT_END},
    {"find", string_find, TAKES(1, "sub")},
    {"format", string_format, TAKES(0, "*", "**")},
    {"index", string_index, TAKES(1, "sub")},
    {"isalnum", string_consists_of, TAKES_NOTHING, .variant = DIGITS | LETTERS},
    {"isalpha", string_consists_of, TAKES_NOTHING, .variant = LETTERS},
    {"isdigit", string_consists_of, TAKES_NOTHING, .variant = DIGITS},
    {"join", string_join, TAKES(1, "iterable")},
    {"ljust", string_pad, TAKES(1, "width", "fillchar"), .variant = '<'},
    {"lower", string_change_case, TAKES_NOTHING, .variant = LOWER},
    {"lstrip", string_strip, TAKES(0, "chars"), .variant = AT_START},
    {"partition", string_partition, TAKES(1, "sep")},
    {"removeprefix", string_remove_affix, TAKES(1, "prefix")},
    {"removesuffix", string_remove_affix, TAKES(1, "suffix"), .variant = AT_END},
    {"replace", string_replace, TAKES(2, "old", "new", "count")},
    {"rfind", string_find, TAKES(1, "sub"), .variant = AT_END},
    {"rjust", string_pad, TAKES(1, "width", "fillchar"), .variant = '>'},
    {"rpartition", string_partition, TAKES(1, "sep"), .variant = AT_END},
    {"rsplit", string_split, TAKES(0, "sep", "maxsplit"), .variant = AT_END},
    {"rstrip", string_strip, TAKES(0, "chars"), .variant = AT_END},
    {"split", string_split, TAKES(0, "sep", "maxsplit")},
    {"splitlines", string_splitlines, TAKES_NOTHING},
    {"startswith", string_has_affix, TAKES(1, "prefix")},
    {"strip", string_strip, TAKES(0, "chars"), .variant = AT_START | AT_END},
    {"title", string_change_case, TAKES_NOTHING, .variant = TITLE},
    {"upper", string_change_case, TAKES_NOTHING, .variant = UPPER},
    {"zfill", string_zfill, TAKES(1, "width")},
    {0},
};
