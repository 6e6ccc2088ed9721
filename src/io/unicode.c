#include "io/unicode.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/bounds.h"
#include "io/byte_reader.h"
#include "io/formats.h"

size_t utf8_width(const char *at) {
  size_t width = 1;
  while (utf8_continues(at[width])) width++;
  return width;
}

size_t utf8_count(const char *string, size_t size) {
  size_t count = 0;
  for (size_t i = 0; i < size; i++) count += !utf8_continues(string[i]);
  return count;
}

const char *utf8_skip(const char *string, size_t index) {
  for (; index && *string; index--) string += utf8_width(string);
  return string;
}

bool is_unicode_character(int64_t code) {
  return code > 0 && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
}

static size_t encoded_width(uint32_t character) {
  return 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

// The bits that mark the first byte of a character of each width.
static const uint8_t lead_marks[] = {0, 0, 0xC0, 0xE0, 0xF0, 0xF8};

int32_t utf8_decode(const char *at) {
  uint8_t lead = *at;
  if (lead < 0x80) return lead;
  size_t width = utf8_width(at);
  if (width < 2 || width > 4 || (lead & lead_marks[width + 1]) != lead_marks[width]) return -1;
  int32_t character = lead & ~lead_marks[width + 1];
  for (size_t i = 1; i < width; i++) character = character << 6 | (at[i] & 0x3F);
  return is_unicode_character(character) && encoded_width(character) == width ? character : -1;
}

void utf8_append(Text *text, uint32_t character) {
  uint8_t bytes[4];
  size_t width = encoded_width(character);
  for (size_t i = width - 1; i > 0; i--, character >>= 6) bytes[i] = 0x80 | (character & 0x3F);
  bytes[0] = lead_marks[width] | character;
  text_append_bytes(text, bytes, width);
}

static Bytes from_utf16(Context *cx, Loc at, Bytes file) {
  size_t left = file.size, room = file.size / 2 * 3;
  char *from = (char *)file.bytes, *text = NEW_ARRAY(cx, char, room), *end = text;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) fail_machine(cx, "cannot convert from UTF-16: %s", strerror(errno));
  iconv(converter, &from, &left, &end, &room);
  iconv_close(converter);
  if (left) fail(cx, at, "the file starts like UTF-16 text, but is not, at byte %zu", file.size - left);
  return (Bytes){(const uint8_t *)text, (size_t)(end - text)};
}

static Bytes as_utf8(Context *cx, Loc at, Bytes file) {
  if (bytes_start_with(file, "\xFF\xFE") || bytes_start_with(file, "\xFE\xFF"))
    return from_utf16(cx, at, file);
  return bytes_start_with(file, "\xEF\xBB\xBF") ? (Bytes){file.bytes + 3, file.size - 3} : file;
}

static void check_utf8(Context *cx, const Source *source) {
  Loc at = {source, 1, 1};
  for (const char *c = source->text; *c; c += *c & 0x80 ? utf8_width(c) : 1) {
    if (*c & 0x80 && utf8_decode(c) < 0)
      fail(cx, at, "the byte 0x%02x is not UTF-8; save the file as UTF-8", (uint8_t)*c);
    at = *c == '\n' ? (Loc){source, at.line + 1, 1} : (Loc){source, at.line, at.column + 1};
  }
}

const Source *source_decode(Context *cx, const char *path, Bytes file) {
  Source *source = NEW(cx, Source);
  source->path = path;
  Loc whole = {.source = source};
  if (file.size > MAX_GRAPH_FILE_BYTES)
    fail(cx, whole, "the file is larger than the limit of %lld bytes for text", MAX_GRAPH_FILE_BYTES);
  file = as_utf8(cx, whole, file);
  const uint8_t *zero = file.size ? memchr(file.bytes, 0, file.size) : NULL;
  if (zero)
    fail(
        cx, whole,
        "expected JSON or text, but this is a binary file, or UTF-16 with no byte-order mark: byte %td is zero",
        zero - file.bytes);
  refuse_lfs_pointer(cx, whole, file);
  char *text = NEW_ARRAY(cx, char, file.size + 1);
  for (size_t i = 0; i < file.size; i++) {
    bool is_return = file.bytes[i] == '\r';
    text[source->size++] = is_return ? '\n' : file.bytes[i];
    i += is_return && i + 1 < file.size && file.bytes[i + 1] == '\n';
  }
  source->text = text;
  check_utf8(cx, source);
  return source;
}
