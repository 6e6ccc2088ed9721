// An ONNX model as parsed. Tensors point into the file.
#pragma once

#include "base/map.h"
#include "io/onnx_tensor.h"

enum { FIRST_OPSET = 7, LAST_OPSET = 29 };

typedef VEC(const char *) NameList;

typedef enum {
  ATTRIBUTE_FLOAT = 1,
  ATTRIBUTE_INT,
  ATTRIBUTE_STRING,
  ATTRIBUTE_TENSOR,
  ATTRIBUTE_GRAPH,
  ATTRIBUTE_FLOATS,
  ATTRIBUTE_INTS,
  ATTRIBUTE_STRINGS,
  ATTRIBUTE_SPARSE_TENSOR = 11,
} AttributeKind;

// `indices` is set for a sparse one, whose values are in `tensor`.
typedef struct {
  OnnxTensor tensor;
  const OnnxTensor *indices;
  Shape dense_shape;
} Initializer;

// A single number or string is a list of one.
typedef struct {
  const char *name;
  const char *reference; // to an attribute of the enclosing function, or NULL
  int64_t kind;
  IntegerList integers;
  VEC(float) floats;
  NameList strings;
  const Initializer *tensor;
  const struct OnnxGraph *graph;
} OnnxAttribute;

typedef VEC(OnnxAttribute) AttributeList;

typedef struct {
  const char *name;
  const char *type;         // "Conv"
  const char *key;          // with any domain and overload: "com.microsoft.Attention"
  NameList inputs, outputs; // "" for one that is left out
  AttributeList attributes;
  uint32_t place; // in the model's Source
} OnnxNode;

typedef struct {
  int64_t extent;   // negative if open
  const char *name; // or NULL
} OnnxExtent;

typedef struct {
  const char *name;
  const OnnxType *type; // NULL unless it is declared as a tensor
  bool has_shape;
  VEC(OnnxExtent) extents;
} ValueInfo;

typedef struct OnnxGraph {
  VEC(OnnxNode) nodes; // in dependency order
  VEC(Initializer) initializers;
  VEC(ValueInfo) inputs, outputs;
  NameList captures; // names of outer graphs that it uses
  Map defaults;      // the initializers by name
  Map uses;          // by name: how many nodes and outputs read it
} OnnxGraph;

typedef struct {
  OnnxGraph body;
  AttributeList defaults;
  int64_t opset; // 0 if it imports none
} OnnxFunction;

typedef struct OnnxModel {
  const Source *source;
  OnnxGraph graph;
  int64_t opset;
  Map functions; // by the key of the nodes that call them
} OnnxModel;

// Sorts the nodes, since not every tool that edits models does, and finds the captures and uses.
void order_nodes(Context *cx, const Source *source, OnnxGraph *graph);
// Fails with one message for all the operators and attributes that mlxrun lacks.
void check_support(Context *cx, const OnnxModel *model);
