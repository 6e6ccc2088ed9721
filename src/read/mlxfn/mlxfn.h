// What mx.export_function and mx.exporter write.
#pragma once

#include "base/file.h"
#include "read/text/interpreter.h"

bool is_mlxfn(Bytes bytes);
void read_mlxfn(Interpreter *in, Bytes bytes);

// An export as a function, which can be built into any graph any number of times. `bytes` must outlive those.
const struct Export *mlxfn_parse(Context *cx, const char *path, Bytes bytes);
// Builds the trace that takes these arguments, by name, into the caller's graph, and gives its outputs.
NamedNodes mlxfn_apply(Interpreter *caller, const struct Export *export, NamedNodes arguments);
