// What is in a file, and what mlxrun offers.
#pragma once

#include "io/gguf.h"
#include "read/onnx/onnx.h"
#include "read/read.h"

// Params, inputs, outputs, and how often each primitive occurs.
const char *inspect_graph(Context *cx, const char *path, const GraphFile *file);
// The same as a model declares them, which needs no sizes. NULL unless its inputs have open extents.
const char *inspect_open_model(Context *cx, const char *path, const OnnxModel *model);
const char *inspect_tensors(Context *cx, const char *path, TensorFile file);
const char *inspect_gguf(Context *cx, const char *path, GgufFile file);
// Each op with its parameters, a line each.
const char *list_ops(Context *cx);
