// GGUF checkpoints, versions 2 and 3.
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/vec.h"
#include "graph/shape.h"

typedef struct {
  const char *name;
  const char *type; // ggml's name: "f16", "q4_k"
  Shape shape;      // row-major, unlike ggml's order
  enum { GGUF_PLAIN, GGUF_QUANTIZED, GGUF_UNSUPPORTED } kind;
  Tensor stored; // the numbers, or if quantised each row's blocks as uint8
} GgufTensor;

typedef struct {
  Json metadata; // an object
  VEC(GgufTensor) tensors;
} GgufFile;

bool gguf_recognise(Bytes bytes);
// The tensors point into `bytes`; `path` is for messages.
GgufFile gguf_parse(Context *cx, const char *path, Bytes bytes);
// The same from a file. From any part of a split checkpoint it gives the tensors of all parts, and the
// metadata of the first. A file that cannot be opened is reported at `at`.
GgufFile gguf_read(Context *cx, const char *path, Loc at);
