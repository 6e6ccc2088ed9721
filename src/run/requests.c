#include "run/requests.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/formats.h"
#include "io/unicode.h"
#include "run/plain_request.h"

enum { READ_BYTES = 64 << 10, STOP_CHECK_MS = 200, LENGTH_SIZE = 8 };
#define SOURCE_NAME "<stdin>"

static Bytes waiting(const RequestReader *r) {
  return (Bytes){(const uint8_t *)text_string(&r->buffer) + r->start, r->buffer.length - r->start};
}

// False at the end.
static bool read_more(RequestReader *r) {
  if (r->start) memmove(r->buffer.bytes, r->buffer.bytes + r->start, r->buffer.length -= r->start);
  r->start = 0;
  while (!r->has_ended) {
    char bytes[READ_BYTES];
    // A signal may go to another thread, and then does not end the wait.
    if (r->is_stopped()) return false;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, STOP_CHECK_MS) <= 0) continue;
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got < 0 && errno != EINTR && errno != EAGAIN)
      fail(r->buffer.cx, NOWHERE, "cannot read standard input: %s", strerror(errno));
    r->has_ended = got == 0;
    if (got <= 0) continue;
    text_append_bytes(&r->buffer, bytes, (size_t)got);
    return true;
  }
  return false;
}

static bool wait_for(RequestReader *r, size_t size) {
  while (waiting(r).size < size)
    if (!read_more(r)) return false;
  return true;
}

static size_t line_size(RequestReader *r) {
  for (size_t searched = 0;;) {
    Bytes bytes = waiting(r);
    const uint8_t *end = memchr(bytes.bytes + searched, '\n', bytes.size - searched);
    if (end) return (size_t)(end - bytes.bytes) + 1;
    searched = bytes.size;
    if (searched > MAX_GRAPH_FILE_BYTES)
      fail(r->buffer.cx, NOWHERE, "the line is above the limit of %lld bytes", MAX_GRAPH_FILE_BYTES);
    if (!read_more(r)) return searched;
  }
}

// Whatever is wrong with a header is left for the format's reader to say.
static size_t safetensors_size(RequestReader *r, Context *cx) {
  if (!wait_for(r, LENGTH_SIZE + 1) || !safetensors_recognise(waiting(r))) return waiting(r).size;
  size_t length = load_little_endian(waiting(r).bytes, LENGTH_SIZE), data_size = 0;
  if (length > MAX_TENSOR_HEADER_BYTES || !wait_for(r, LENGTH_SIZE + length)) return waiting(r).size;
  const Json *header =
      json_parse(cx, source_from_bytes(cx, SOURCE_NAME, (Bytes){waiting(r).bytes + LENGTH_SIZE, length}));
  for (const Json *entry = header->items; entry < header->items + header->count; entry++) {
    const Json *range = entry->kind == JSON_OBJECT ? json_member(entry, "data_offsets") : NULL;
    const Json *end = range && range->kind == JSON_LIST && range->count == 2 ? &range->items[1] : NULL;
    if (end && end->kind == JSON_INT && end->integer > data_size && end->integer < INT64_MAX)
      data_size = (size_t)end->integer;
  }
  return wait_for(r, LENGTH_SIZE + length + data_size) ? LENGTH_SIZE + length + data_size : waiting(r).size;
}

// The length of a header has zeros, which text lacks.
static bool starts_binary(RequestReader *r) {
  while (waiting(r).size < LENGTH_SIZE && !memchr(waiting(r).bytes, '\n', waiting(r).size) && read_more(r)) {
  }
  return waiting(r).size >= LENGTH_SIZE &&
         !load_little_endian(waiting(r).bytes + LENGTH_SIZE / 2, LENGTH_SIZE / 2);
}

static bool is_blank(Bytes line) {
  while (line.size && strchr(" \t\r\n", line.bytes[line.size - 1]) && line.bytes[line.size - 1]) line.size--;
  return !line.size;
}

Bytes request_next(RequestReader *r, Context *cx) {
  if (!r->number) r->is_binary = starts_binary(r);
  for (;;) {
    r->number++;
    size_t size = r->is_binary ? safetensors_size(r, cx) : line_size(r);
    if (!size || r->is_stopped()) return (Bytes){0};
    Bytes bytes = {waiting(r).bytes, size};
    r->start += size;
    if (r->is_binary || !is_blank(bytes))
      return (Bytes){(const uint8_t *)copy_string(cx, (const char *)bytes.bytes, size), size};
  }
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const Given *)a)->name, ((const Given *)b)->name);
}

static GivenList arrays_in(Context *cx, Bytes bytes) {
  GivenList list = {0};
  TensorFile file = tensors_read_bytes(cx, SOURCE_NAME, bytes);
  FOR_EACH (array, &file.tensors) {
    Given given = {.name = array->name, .path = SOURCE_NAME, .is_fleeting = true};
    PUSH(cx, &given.file.tensors, *array);
    PUSH(cx, &list, given);
  }
  return list;
}

static GivenList literals_in(Context *cx, Bytes bytes) {
  GivenList list = {0};
  const Json *object = json_parse(cx, source_decode(cx, SOURCE_NAME, bytes));
  if (object->kind != JSON_OBJECT)
    fail(cx, object->at, "a request is an object of inputs, as in {\"x\": [1, 2]}, not %s",
         json_kind_name(object->kind));
  for (const Json *member = object->items; member < object->items + object->count; member++)
    PUSH(cx, &list,
         (Given){.name = member->key, .literal = SOURCE_NAME, .json = member, .is_fleeting = true});
  return list;
}

GivenList request_parse(Context *cx, Bytes bytes, bool is_hurried) {
  GivenList list = {0};
  if (tensors_recognise(bytes))
    list = arrays_in(cx, bytes);
  else if (!is_hurried || !plain_request_parse(cx, (const char *)bytes.bytes, bytes.size, &list))
    list = literals_in(cx, bytes);
  if (list.count > 1) qsort(list.items, list.count, sizeof *list.items, by_name);
  return list;
}
