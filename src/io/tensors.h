// Files of named arrays.
#pragma once

#include "base/file.h"
#include "base/vec.h"
#include "graph/shape.h"

// 8-bit floats have no type of their own: as in MLX, they are read as their uint8 bytes.
typedef enum { FP8_NONE, FP8_E4M3, FP8_E5M2, FP8_E8M0 } Fp8Format;

typedef struct {
  const char *name;
  Tensor tensor;
  Fp8Format fp8;
  // Why not, for an array of a type that mlxrun lacks. `tensor` is then empty, and only its use is an error.
  const char *unreadable;
} NamedTensor;

// Fails, at the file `path`, if the array is unreadable.
void tensor_check_readable(Context *cx, const NamedTensor *array, const char *path);

typedef VEC(NamedTensor) TensorList;

typedef struct {
  TensorList tensors;
  bool is_single;     // one tensor with no name, as in a .npy
  const char *format; // "npy", "npz", "safetensors", "json" or "pb"
} TensorFile;

// Reads a .npy, .npz, .safetensors or ONNX .pb file or results in JSON, recognised by content, or a folder of
// safetensors shards. Data is mapped and not touched where the format allows. A file that cannot be opened is
// reported at `at`.
TensorFile tensors_read(Context *cx, const char *path, Loc at);
// The same from memory, which must outlive the tensors; `path` is for messages.
TensorFile tensors_read_bytes(Context *cx, const char *path, Bytes bytes);
// Whether tensors_read_bytes knows these bytes as one of its formats.
bool tensors_recognise(Bytes bytes);

// NULL if absent. Linear in the list's size.
const NamedTensor *tensors_find(const TensorList *tensors, const char *name);

// Fails unless the path's extension names a format and the file could be written.
void tensors_check_writable(Context *cx, const char *path);
// In the format that the extension names, whole or not at all.
void tensors_write(Context *cx, const char *path, const TensorList *tensors);
