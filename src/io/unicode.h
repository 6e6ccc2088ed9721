// UTF-8, and text files in the encodings that editors save.
#pragma once

#include "base/file.h"
#include "base/text.h"

static inline bool utf8_continues(char byte) { return (byte & 0xC0) == 0x80; }
// The bytes of the character at `at`, in a string that ends with a NUL.
size_t utf8_width(const char *at);
// The characters in the first `size` bytes.
size_t utf8_count(const char *string, size_t size);
// Where character `index` starts, or the string's end.
const char *utf8_skip(const char *string, size_t index);
// The character at `at`, or -1 if the bytes are not UTF-8.
int32_t utf8_decode(const char *at);
void utf8_append(Text *text, uint32_t character);
bool is_unicode_character(int64_t code);

// UTF-8, or UTF-16 with a byte-order mark, with any line endings, as UTF-8 with LF and a NUL at
// the end. Anything else is an error.
const Source *source_decode(Context *cx, const char *path, Bytes file);
