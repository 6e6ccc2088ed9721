// ONNX models.
#pragma once

#include "read/text/interpreter.h"

bool is_onnx(Bytes bytes);
// The whole graph of `in`, with the model's inputs and outputs.
void read_onnx(Interpreter *in, Bytes bytes);

// A model as a function, which can be built into any graph any number of times.
typedef struct OnnxModel OnnxModel;
// `bytes` must outlive the graphs. Fails, naming them all, on operators that mlxrun lacks.
const OnnxModel *onnx_parse(Context *cx, const char *path, Bytes bytes);

// The inputs that need an argument, in their order and with no nodes.
NamedNodes onnx_parameters(Context *cx, const OnnxModel *model);
// Likewise its outputs.
NamedNodes onnx_results(Context *cx, const OnnxModel *model);
// Builds the model into in->g on arguments that are matched by name, and gives its outputs. Where an
// argument's value decides a shape, it must be computed from constants and from inputs that the command line
// gives.
NamedNodes onnx_apply(Interpreter *in, const OnnxModel *model, NamedNodes arguments);
