#include "report/name_families.h"

#include <string.h>

#include "base/text.h"

#define NUMERALS "0123456789*"

// With a star for each number, but for those that `other`, which may be NULL, has too.
static const char *name_pattern(Context *cx, const char *name, const char *other) {
  Text text = {.cx = cx};
  while (*name) {
    size_t length = strspn(name, NUMERALS), other_length = other ? strspn(other, NUMERALS) : 0;
    if (!length) length = other_length = 1;
    bool is_kept =
        !strchr(NUMERALS, *name) || (other && length == other_length && !strncmp(name, other, length));
    text_append_bytes(&text, is_kept ? name : "*", is_kept ? length : 1);
    name += length;
    if (other) other += other_length;
  }
  return text_string(&text);
}

// Without a number at its end, which PyTorch gives to all of a name but the first.
static const char *stem_of(Context *cx, const char *name) {
  size_t length = strlen(name);
  while (length && strchr(NUMERALS "_", name[length - 1])) length--;
  return copy_string(cx, name, length);
}

const char *name_family(Context *cx, const char *name) { return name_pattern(cx, stem_of(cx, name), NULL); }

const char *name_covering(Context *cx, const char *name, const char *other) {
  const char *stem = stem_of(cx, name), *other_stem = stem_of(cx, other), *end = name + strlen(stem);
  return format_string(cx, "%s%s", name_pattern(cx, stem, other_stem),
                       strcmp(end, other + strlen(other_stem)) ? "*" : end);
}
