// The formats behind io/tensors.h. A reader reports faults at `file`, and its tensors may point into `bytes`.
#pragma once

#include <string.h>

#include "base/sink.h"
#include "base/text.h"
#include "io/tensors.h"

static inline bool bytes_start_with(Bytes bytes, const char *prefix) {
  return bytes.size >= strlen(prefix) && !memcmp(bytes.bytes, prefix, strlen(prefix));
}

static inline uint64_t load_little_endian(const uint8_t *at, int size) {
  uint64_t value = 0;
  for (int i = size - 1; i >= 0; i--) value = value << 8 | at[i];
  return value;
}

static inline void append_little_endian(Text *text, uint64_t value, int size) {
  for (int i = 0; i < size; i++) text_append_bytes(text, &(uint8_t){(uint8_t)(value >> 8 * i)}, 1);
}

NamedTensor unreadable_tensor(const char *name, const char *why);

bool npy_recognise(Bytes bytes);
NamedTensor npy_read_array(Context *cx, Loc file, const char *name, Bytes bytes);
TensorList npy_read(Context *cx, Loc file, Bytes bytes);
// The header and the data of a .npy file. bfloat16 becomes float32, with a note.
void npy_encode(Context *cx, const NamedTensor *array, Bytes parts[2]);
void npy_write(Context *cx, Sink *sink, const TensorList *tensors);

bool npz_recognise(Bytes bytes);
TensorList npz_read(Context *cx, Loc file, Bytes bytes);
void npz_write(Context *cx, Sink *sink, const TensorList *tensors);

bool safetensors_recognise(Bytes bytes);
TensorList safetensors_read(Context *cx, Loc file, Bytes bytes);
// NULL if there is none.
const struct Json *safetensors_metadata(Context *cx, Loc file, Bytes bytes);
void safetensors_write(Context *cx, Sink *sink, const TensorList *tensors);

// {"outputs": {NAME: {"dtype": ..., "shape": ..., "data": ...}}} on one line.
// Results as mlxrun writes them, which a JSON graph is not.
bool json_tensors_recognise(Bytes bytes);
bool may_be_json(Bytes bytes);
TensorList json_tensors_read(Context *cx, Loc file, Bytes bytes);
void json_tensors_write(Context *cx, Sink *sink, const TensorList *tensors);

// The shape in a JSON list of extents, checked.
struct Json;
Shape shape_from_json(Context *cx, Loc at, const char *name, const struct Json *list);
