#include "io/protobuf.h"

#include <pb_decode.h>
#include <string.h>

#include "base/text.h"

static Bytes unread(Bytes whole, const pb_istream_t *stream) {
  return (Bytes){whole.bytes + whole.size - stream->bytes_left, stream->bytes_left};
}

// Lengths are read as 64-bit varints, since nanopb's own substreams stop at 4 GB.
bool message_try_next(Message *m) {
  pb_istream_t stream = pb_istream_from_buffer(m->rest.bytes, m->rest.size);
  pb_wire_type_t type;
  bool is_at_end;
  if (!pb_decode_tag(&stream, &type, &m->number, &is_at_end) || !m->number) return false;
  m->wire_type = (int)type;
  uint64_t size = type == PB_WT_32BIT ? 4 : type == PB_WT_64BIT ? 8 : 0;
  if (type == PB_WT_VARINT || type == PB_WT_STRING) {
    if (!pb_decode_varint(&stream, type == PB_WT_VARINT ? &m->integer : &size)) return false;
  } else if (!size) {
    return false;
  }
  Bytes rest = unread(m->rest, &stream);
  if (size > rest.size) return false;
  m->bytes = (Bytes){rest.bytes, size};
  m->rest = (Bytes){rest.bytes + size, rest.size - size};
  return true;
}

bool message_next(Message *m) {
  if (message_try_next(m)) return true;
  if (m->rest.size)
    fail(m->cx, m->at, "the file is truncated or damaged: a field does not fit in the %zu bytes left for it",
         m->rest.size);
  return false;
}

static void expect_wire_type(const Message *m, pb_wire_type_t type) {
  if (m->wire_type != (int)type)
    fail(m->cx, m->at, "the file is damaged: field %u has wire type %d, not %d", m->number, m->wire_type,
         type);
}

int64_t field_integer(const Message *m) {
  expect_wire_type(m, PB_WT_VARINT);
  return (int64_t)m->integer;
}

Bytes field_bytes(const Message *m) {
  expect_wire_type(m, PB_WT_STRING);
  return m->bytes;
}

const char *field_string(const Message *m) {
  Bytes bytes = field_bytes(m);
  if (memchr(bytes.bytes, 0, bytes.size)) fail(m->cx, m->at, "the file is damaged: a name holds a zero byte");
  return copy_string(m->cx, (const char *)bytes.bytes, bytes.size);
}

Message field_message(const Message *m) { return (Message){m->cx, m->at, .rest = field_bytes(m)}; }

void field_append_integers(const Message *m, IntegerList *list) {
  if (m->wire_type != PB_WT_STRING) {
    PUSH(m->cx, list, field_integer(m));
    return;
  }
  pb_istream_t stream = pb_istream_from_buffer(m->bytes.bytes, m->bytes.size);
  for (uint64_t value; stream.bytes_left;) {
    if (!pb_decode_varint(&stream, &value)) fail(m->cx, m->at, "the file is damaged: a number is cut short");
    PUSH(m->cx, list, (int64_t)value);
  }
}

Bytes field_fixed(const Message *m, size_t size) {
  if (m->wire_type != PB_WT_STRING) expect_wire_type(m, size == 4 ? PB_WT_32BIT : PB_WT_64BIT);
  if (m->bytes.size % size) fail(m->cx, m->at, "the file is damaged: a number is cut short");
  return m->bytes;
}
