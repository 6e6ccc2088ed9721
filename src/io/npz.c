// NumPy's .npz: a zip archive of .npy files, stored or deflated, with or without the zip64 extensions.
#define ZLIB_CONST
#include <zlib.h>

#include "base/numbers.h"
#include "io/formats.h"

#define LOCAL_MAGIC "PK\3\4"
#define ENTRY_MAGIC "PK\1\2"
#define END_MAGIC "PK\5\6"
#define END64_MAGIC "PK\6\6"
#define LOCATOR_MAGIC "PK\6\7"

enum { LOCAL_SIZE = 30, ENTRY_SIZE = 46, END_SIZE = 22, END64_SIZE = 56, LOCATOR_SIZE = 20 };
enum { METHOD_STORED = 0, METHOD_DEFLATED = 8, FLAG_ENCRYPTED = 1, FLAG_UTF8 = 0x800 };
enum { ZIP64_TAG = 1, ZIP64_VERSION = 45, FIRST_DOS_DATE = 0x21, BEST_DEFLATE_RATIO = 1032 };

typedef struct {
  Context *cx;
  Loc file;
  Bytes bytes;
} Archive;

typedef struct {
  const char *name;
  uint64_t flags, method, checksum;
  uint64_t size, packed_size, offset;
} Entry;

_Noreturn static void fail_damaged(const Archive *a) {
  fail(a->cx, a->file, "the .npz archive is truncated or damaged");
}

static const uint8_t *span(const Archive *a, uint64_t offset, uint64_t size) {
  if (offset > a->bytes.size || size > a->bytes.size - offset) fail_damaged(a);
  return a->bytes.bytes + offset;
}

static const uint8_t *record(const Archive *a, uint64_t offset, uint64_t size, const char *magic) {
  const uint8_t *at = span(a, offset, size);
  if (memcmp(at, magic, 4) != 0) fail_damaged(a);
  return at;
}

// Gives the directory's offset.
static uint64_t find_directory(const Archive *a, uint64_t *count) {
  int64_t end = (int64_t)a->bytes.size - END_SIZE, earliest = max64(0, end - UINT16_MAX);
  while (end >= earliest && memcmp(a->bytes.bytes + end, END_MAGIC, 4) != 0) end--;
  if (end < earliest) fail_damaged(a);
  const uint8_t *at = a->bytes.bytes + end;
  if (end < LOCATOR_SIZE || memcmp(at - LOCATOR_SIZE, LOCATOR_MAGIC, 4) != 0) {
    *count = load_little_endian(at + 10, 2);
    return load_little_endian(at + 16, 4);
  }
  at = record(a, load_little_endian(at - LOCATOR_SIZE + 8, 8), END64_SIZE, END64_MAGIC);
  *count = load_little_endian(at + 32, 8);
  return load_little_endian(at + 48, 8);
}

// Fields too large for 32 bits are all ones, and follow in this order among the extras.
static void read_wide_fields(const Archive *a, Entry *entry, uint64_t offset, uint64_t end) {
  while (offset + 4 <= end && load_little_endian(span(a, offset, 4), 2) != ZIP64_TAG)
    offset += 4 + load_little_endian(span(a, offset, 4) + 2, 2);
  offset += 4;
  uint64_t *fields[] = {&entry->size, &entry->packed_size, &entry->offset};
  for (size_t i = 0; i < COUNT_OF(fields); i++) {
    if (*fields[i] != UINT32_MAX) continue;
    if (offset + 8 > end) fail_damaged(a);
    *fields[i] = load_little_endian(span(a, offset, 8), 8);
    offset += 8;
  }
}

static Entry read_entry(const Archive *a, uint64_t *offset) {
  const uint8_t *at = record(a, *offset, ENTRY_SIZE, ENTRY_MAGIC);
  uint64_t name_size = load_little_endian(at + 28, 2), extras = *offset + ENTRY_SIZE + name_size;
  uint64_t extras_end = extras + load_little_endian(at + 30, 2);
  Entry entry = {.name =
                     copy_string(a->cx, (const char *)span(a, *offset + ENTRY_SIZE, name_size), name_size),
                 .flags = load_little_endian(at + 8, 2),
                 .method = load_little_endian(at + 10, 2),
                 .checksum = load_little_endian(at + 16, 4),
                 .packed_size = load_little_endian(at + 20, 4),
                 .size = load_little_endian(at + 24, 4),
                 .offset = load_little_endian(at + 42, 4)};
  read_wide_fields(a, &entry, extras, extras_end);
  *offset = extras_end + load_little_endian(at + 32, 2);
  return entry;
}

// zlib counts in 32 bits.
static uInt take_piece(uint64_t *left) {
  uInt piece = (uInt)min64((int64_t)*left, 1 << 30);
  *left -= piece;
  return piece;
}

static Bytes inflated(const Archive *a, const Entry *entry, const uint8_t *packed) {
  if (entry->size / BEST_DEFLATE_RATIO > entry->packed_size) fail_damaged(a);
  uint8_t *bytes = allocate_pages(a->cx, entry->size);
  z_stream stream = {.next_in = packed, .next_out = bytes};
  uint64_t input_left = entry->packed_size, output_left = entry->size;
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    if (!stream.avail_in) stream.avail_in = take_piece(&input_left);
    if (!stream.avail_out) stream.avail_out = take_piece(&output_left);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status == Z_MEM_ERROR) fail_machine(a->cx, "out of memory while inflating '%s'", entry->name);
  if (status != Z_STREAM_END || stream.total_out != entry->size) fail_damaged(a);
  return (Bytes){bytes, entry->size};
}

static Bytes entry_bytes(const Archive *a, const Entry *entry) {
  if (entry->flags & FLAG_ENCRYPTED) fail(a->cx, a->file, "'%s' is encrypted", entry->name);
  if (entry->method != METHOD_STORED && entry->method != METHOD_DEFLATED)
    fail(a->cx, a->file, "'%s' is compressed by another method than deflate", entry->name);
  const uint8_t *local = record(a, entry->offset, LOCAL_SIZE, LOCAL_MAGIC);
  uint64_t start =
      entry->offset + LOCAL_SIZE + load_little_endian(local + 26, 2) + load_little_endian(local + 28, 2);
  Bytes bytes = {span(a, start, entry->packed_size), entry->packed_size};
  if (entry->method == METHOD_DEFLATED) bytes = inflated(a, entry, bytes.bytes);
  if (crc32_z(0, bytes.bytes, bytes.size) != entry->checksum)
    fail(a->cx, a->file, "'%s' is damaged: its checksum differs", entry->name);
  return bytes;
}

bool npz_recognise(Bytes bytes) {
  return bytes_start_with(bytes, LOCAL_MAGIC) || bytes_start_with(bytes, END_MAGIC) ||
         bytes_start_with(bytes, END64_MAGIC);
}

TensorList npz_read(Context *cx, Loc file, Bytes bytes) {
  Archive a = {cx, file, bytes};
  TensorList tensors = {0};
  uint64_t count, offset = find_directory(&a, &count), packed_total = 0;
  for (uint64_t i = 0; i < count; i++) {
    Entry entry = read_entry(&a, &offset);
    if (path_has_extension(entry.name, ".pkl"))
      fail(cx, file, "this is a PyTorch pickle, which is never read; save as safetensors");
    if (!*path_base_name(entry.name) || !strncmp(entry.name, "__MACOSX/", 9)) continue; // an archiver's own
    // Entries that overlap could inflate a small file without bound.
    span(&a, packed_total, entry.packed_size);
    packed_total += entry.packed_size;

    Bytes member = entry_bytes(&a, &entry);
    Loc inside = path_loc(cx, format_string(cx, "%s(%s)", file.source->path, entry.name));
    size_t length = strlen(entry.name) - (path_has_extension(entry.name, ".npy") ? 4 : 0);
    const char *name = copy_string(cx, entry.name, length);
    PUSH(cx, &tensors,
         npy_recognise(member) ? npy_read_array(cx, inside, name, member)
                               : unreadable_tensor(name, "it is not a .npy array"));
  }
  return tensors;
}

// What a local header and a directory entry share. Sizes are always given in the zip64 form.
static void append_description(Text *text, const Entry *entry, int wide_fields) {
  append_little_endian(text, ZIP64_VERSION, 2);
  append_little_endian(text, FLAG_UTF8, 2);
  append_little_endian(text, METHOD_STORED, 2);
  append_little_endian(text, 0, 2); // the time of day
  append_little_endian(text, FIRST_DOS_DATE, 2);
  append_little_endian(text, entry->checksum, 4);
  append_little_endian(text, UINT64_MAX, 8); // both sizes
  append_little_endian(text, strlen(entry->name), 2);
  append_little_endian(text, 4 + 8 * (uint64_t)wide_fields, 2);
}

static void append_name_and_extras(Text *text, const Entry *entry, int wide_fields) {
  const uint64_t fields[] = {entry->size, entry->size, entry->offset};
  text_append(text, entry->name);
  append_little_endian(text, ZIP64_TAG, 2);
  append_little_endian(text, 8 * (uint64_t)wide_fields, 2);
  for (int i = 0; i < wide_fields; i++) append_little_endian(text, fields[i], 8);
}

static void append_entry(Text *directory, const Entry *entry) {
  text_append(directory, ENTRY_MAGIC);
  append_little_endian(directory, ZIP64_VERSION, 2);
  append_description(directory, entry, 3);
  text_append_bytes(directory, (char[10]){0}, 10); // no comment, the first disk, no attributes
  append_little_endian(directory, UINT32_MAX, 4);  // the offset
  append_name_and_extras(directory, entry, 3);
}

static void append_end(Text *directory, uint64_t count, uint64_t offset) {
  uint64_t size = directory->length;
  text_append(directory, END64_MAGIC);
  append_little_endian(directory, END64_SIZE - 12, 8);
  for (int i = 0; i < 2; i++) append_little_endian(directory, ZIP64_VERSION, 2);
  append_little_endian(directory, 0, 8); // disk numbers
  for (int i = 0; i < 2; i++) append_little_endian(directory, count, 8);
  append_little_endian(directory, size, 8);
  append_little_endian(directory, offset, 8);

  text_append(directory, LOCATOR_MAGIC);
  append_little_endian(directory, 0, 4);
  append_little_endian(directory, offset + size, 8);
  append_little_endian(directory, 1, 4); // disks

  text_append(directory, END_MAGIC);
  append_little_endian(directory, 0, 4);
  for (int i = 0; i < 2; i++) append_little_endian(directory, (uint64_t)min64((int64_t)count, UINT16_MAX), 2);
  append_little_endian(directory, (uint64_t)min64((int64_t)size, UINT32_MAX), 4);
  append_little_endian(directory, (uint64_t)min64((int64_t)offset, UINT32_MAX), 4);
  append_little_endian(directory, 0, 2); // no comment
}

static const char *member_name(Context *cx, const char *name) {
  const char *member = format_string(cx, "%s.npy", name);
  if (*name == '/' || strchr(name, '\\') || strstr(name, "../") || strlen(member) > UINT16_MAX)
    fail(cx, NOWHERE, "the name '%s' cannot be a path inside a .npz archive; use .safetensors", name);
  return member;
}

static Entry write_member(Context *cx, Sink *sink, const NamedTensor *array) {
  Entry entry = {.name = member_name(cx, array->name), .offset = sink_position(sink)};
  Bytes parts[2];
  npy_encode(cx, array, parts);
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    if (parts[i].size) entry.checksum = crc32_z(entry.checksum, parts[i].bytes, parts[i].size);
    entry.size += parts[i].size;
  }
  Text header = {.cx = cx};
  text_append(&header, LOCAL_MAGIC);
  append_description(&header, &entry, 2);
  append_name_and_extras(&header, &entry, 2);
  sink_write(sink, header.bytes, header.length);
  for (size_t i = 0; i < COUNT_OF(parts); i++) sink_write(sink, parts[i].bytes, parts[i].size);
  return entry;
}

void npz_write(Context *cx, Sink *sink, const TensorList *tensors) {
  Text directory = {.cx = cx};
  FOR_EACH (array, tensors) {
    Entry entry = write_member(cx, sink, array);
    append_entry(&directory, &entry);
  }
  append_end(&directory, tensors->count, sink_position(sink));
  sink_write(sink, directory.bytes, directory.length);
}
