// The fields of a protobuf message in turn, decoded by nanopb and never copied.
#pragma once

#include "base/file.h"
#include "base/vec.h"

typedef struct {
  Context *cx;
  Loc at;     // of errors
  Bytes rest; // what is still to be read

  // The current field.
  uint32_t number;
  int wire_type;
  uint64_t integer; // unless it has a length
  Bytes bytes;      // of anything but a varint
} Message;

typedef VEC(int64_t) IntegerList;

// False at the end, and also at a field that is malformed or cut short, which then starts `rest`.
bool message_try_next(Message *m);
// The same, but such a field is an error.
bool message_next(Message *m);

// The current field as one of these. Another wire type is an error.
int64_t field_integer(const Message *m);
Bytes field_bytes(const Message *m);
const char *field_string(const Message *m);
Message field_message(const Message *m);
// Repeated numbers, packed or not: varints are appended, and those of `size` bytes come as they are stored.
void field_append_integers(const Message *m, IntegerList *list);
Bytes field_fixed(const Message *m, size_t size);
