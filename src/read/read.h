// Graph files, recognised by content.
#pragma once

#include "base/access.h"
#include "base/json.h"
#include "base/map.h"
#include "graph/graph.h"
#include "io/tensors.h"

typedef struct {
  const char *name, *value; // as given to --set
} Setting;

typedef struct {
  const char *name;
  const Json *json;
} NamedLiteral;

// The files of arrays that graphs have loaded, so that one that is read many times shares their memory.
typedef struct {
  Context *cx;
  Map by_path;
} FileCache;

typedef struct {
  const Setting *settings;
  size_t setting_count;
  // Inputs given on the command line, which decide open extents and choose an export's trace.
  const NamedTensor *given;
  size_t given_count;
  const NamedLiteral *literals;
  size_t literal_count;
  const char *const *paths, *const *readable; // --path and --allow-read
  size_t path_count, readable_count;
  FileCache *files;   // or NULL
  bool keeps_journal; // for export_json_graph
} ReadOptions;

typedef struct {
  const char *name;
  const char *value, *default_value; // as Python shows them
} GraphParam;

typedef struct {
  Graph *graph;
  const char *format; // "json", "text", "mlxfn" or "onnx"
  VEC(GraphParam) params;
  struct Journal *journal; // or NULL
  Access access;
  VEC(const char *) set_paths; // the strings that --set gave
  VEC(struct OpenExtent *) extents;
  Map extents_by_name;
  VEC(const char *) built_in_inputs; // those whose given values shaped the graph
} GraphFile;

// "-" is standard input. A setting that no param takes is an error.
GraphFile read_graph(Context *cx, const char *path, ReadOptions options);
// The same from memory; `path` is for messages and for finding other files.
GraphFile read_graph_bytes(Context *cx, const char *path, const void *bytes, size_t size,
                           ReadOptions options);

// The JSON of `--input NAME=LITERAL`, which may use Python's spellings.
const Json *parse_literal(Context *cx, const char *name, const char *literal);
// Read like an input's `data`: a scalar stays one.
Tensor read_literal(Context *cx, const Json *literal, DType dtype, Shape shape);
