// ONNX's element types and its TensorProto, in a model or as a .pb file.
#pragma once

#include "io/protobuf.h"
#include "io/tensors.h"

enum { ONNX_FLOAT = 1, ONNX_UINT8 = 2, ONNX_INT32 = 6, ONNX_E4M3 = 17 };

typedef struct {
  const char *name;
  DType dtype;     // that holds its values; DT_COUNT if none does
  int narrow_bits; // if it is stored in fewer bits than that type; otherwise 0
} OnnxType;

const OnnxType *onnx_type(int64_t code);

typedef struct {
  const char *name;
  const OnnxType *type;
  Shape shape;
  Bytes data;           // as stored: narrow elements are packed from the low bits on
  const char *location; // of external data, or NULL
  int64_t offset;
  int64_t length; // -1 if not given
} OnnxTensor;

OnnxTensor onnx_tensor_parse(Message m);
// That the data must have.
int64_t onnx_tensor_bytes(const OnnxTensor *t);

bool onnx_tensor_recognise(Bytes bytes);
TensorList onnx_tensor_read(Context *cx, Loc file, Bytes bytes);
