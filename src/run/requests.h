// The requests of a stream on standard input: lines of JSON, or a series of safetensors.
#pragma once

#include "base/text.h"
#include "run/given.h"

typedef struct {
  Text buffer;
  size_t start; // of what has not been taken
  bool has_ended, is_binary;
  int64_t number;           // of the last line or file taken, from 1
  bool (*is_stopped)(void); // asked while waiting
} RequestReader;            // starts with the buffer's context and `is_stopped`

// Waits for the next one, and copies it into `cx`, with a NUL after it. It has no bytes at the end, or once
// stopped.
Bytes request_next(RequestReader *reader, Context *cx);
// Its arrays, each with a name, in the order of those. They may point into `bytes`. With `is_hurried`, plain
// lists come as tables, which will do for a graph that has been built for their shapes.
GivenList request_parse(Context *cx, Bytes bytes, bool is_hurried);
