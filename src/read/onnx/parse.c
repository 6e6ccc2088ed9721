// ONNX's messages. The field numbers are those of onnx.proto.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "read/onnx/model.h"
#include "read/onnx/onnx.h"

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25 };

typedef struct {
  ModelSource *file;
  NameList places;
  int depth;
} Parser;

static void parse_graph(Parser *p, Message m, OnnxGraph *graph);

static Initializer parse_sparse(Message m) {
  Initializer sparse = {0};
  IntegerList dims = {0};
  while (message_next(&m)) {
    if (m.number == 1) sparse.tensor = onnx_tensor_parse(field_message(&m));
    if (m.number == 3) field_append_integers(&m, &dims);
    if (m.number != 2) continue;
    OnnxTensor indices = onnx_tensor_parse(field_message(&m));
    sparse.indices = COPY_ARRAY(m.cx, &indices, 1);
  }
  if (!sparse.tensor.type || !sparse.indices) fail(m.cx, m.at, "a sparse tensor lacks its values or indices");
  sparse.dense_shape = (Shape){(int)min64((int64_t)dims.count, INT32_MAX), dims.items};
  shape_check(m.cx, m.at, sparse.dense_shape);
  return sparse;
}

static void append_floats(const Message *m, OnnxAttribute *attribute) {
  Bytes bytes = field_fixed(m, sizeof(float));
  for (size_t at = 0; at < bytes.size; at += sizeof(float)) {
    float value;
    memcpy(&value, bytes.bytes + at, sizeof value);
    PUSH(m->cx, &attribute->floats, value);
  }
}

static OnnxAttribute parse_attribute(Parser *p, Message m) {
  OnnxAttribute a = {.name = ""};
  while (message_next(&m)) {
    switch (m.number) {
    case 1: a.name = field_string(&m); break;
    case 2:
    case 7: append_floats(&m, &a); break;
    case 3:
    case 8: field_append_integers(&m, &a.integers); break;
    case 4:
    case 9:
      PUSH(m.cx, &a.strings, copy_string(m.cx, (const char *)field_bytes(&m).bytes, m.bytes.size));
      break;
    case 5:
      a.tensor = COPY_ARRAY(m.cx, &(Initializer){.tensor = onnx_tensor_parse(field_message(&m))}, 1);
      break;
    case 6: {
      OnnxGraph *graph = NEW(m.cx, OnnxGraph);
      parse_graph(p, field_message(&m), graph);
      a.graph = graph;
      break;
    }
    case 20: a.kind = field_integer(&m); break;
    case 21: a.reference = field_string(&m); break;
    case 22: a.tensor = COPY_ARRAY(m.cx, (Initializer[]){parse_sparse(field_message(&m))}, 1); break;
    default: break;
    }
  }
  if (a.reference && !*a.reference) a.reference = NULL;
  return a;
}

static bool is_default_domain(const char *domain) { return !*domain || !strcmp(domain, "ai.onnx"); }

static const char *key_of(Context *cx, const char *domain, const char *name, const char *overload) {
  if (!is_default_domain(domain)) name = format_string(cx, "%s.%s", domain, name);
  return *overload ? format_string(cx, "%s:%s", name, overload) : name;
}

static OnnxNode parse_node(Parser *p, Message m) {
  OnnxNode node = {.name = "", .type = ""};
  const char *domain = "", *overload = "";
  while (message_next(&m)) {
    switch (m.number) {
    case 1: PUSH(m.cx, &node.inputs, field_string(&m)); break;
    case 2: PUSH(m.cx, &node.outputs, field_string(&m)); break;
    case 3: node.name = field_string(&m); break;
    case 4: node.type = field_string(&m); break;
    case 5: PUSH(m.cx, &node.attributes, parse_attribute(p, field_message(&m))); break;
    case 7: domain = field_string(&m); break;
    case 8: overload = field_string(&m); break;
    default: break;
    }
  }
  node.key = key_of(m.cx, domain, node.type, overload);
  FOR_EACH (output, &node.outputs)
    if (!*node.name) node.name = *output;
  PUSH(m.cx, &p->places, node.name);
  p->file->nodes = p->places.items;
  node.place = (uint32_t)p->places.count;
  return node;
}

static OnnxExtent parse_extent(Message m) {
  OnnxExtent extent = {.extent = -1};
  while (message_next(&m)) {
    if (m.number == 1) extent.extent = field_integer(&m);
    if (m.number == 2 && field_bytes(&m).size) extent.name = field_string(&m);
  }
  return extent;
}

static void parse_tensor_type(Message m, ValueInfo *info) {
  while (message_next(&m)) {
    if (m.number == 1 && field_integer(&m)) info->type = onnx_type(field_integer(&m));
    if (m.number != 2) continue;
    info->has_shape = true;
    for (Message shape = field_message(&m); message_next(&shape);)
      if (shape.number == 1) PUSH(m.cx, &info->extents, parse_extent(field_message(&shape)));
  }
}

static ValueInfo parse_value_info(Message m) {
  ValueInfo info = {.name = ""};
  while (message_next(&m)) {
    if (m.number == 1) info.name = field_string(&m);
    if (m.number != 2) continue;
    for (Message type = field_message(&m); message_next(&type);)
      if (type.number == 1) parse_tensor_type(field_message(&type), &info);
  }
  return info;
}

static void parse_graph(Parser *p, Message m, OnnxGraph *graph) {
  if (++p->depth > MAX_NESTING) fail(m.cx, m.at, "graphs are nested beyond the limit of %d", MAX_NESTING);
  while (message_next(&m)) {
    switch (m.number) {
    case 1: PUSH(m.cx, &graph->nodes, parse_node(p, field_message(&m))); break;
    case 5:
      PUSH(m.cx, &graph->initializers, (Initializer){.tensor = onnx_tensor_parse(field_message(&m))});
      break;
    case 11: PUSH(m.cx, &graph->inputs, parse_value_info(field_message(&m))); break;
    case 12: PUSH(m.cx, &graph->outputs, parse_value_info(field_message(&m))); break;
    case 15: PUSH(m.cx, &graph->initializers, parse_sparse(field_message(&m))); break;
    default: break;
    }
  }
  FOR_EACH (initializer, &graph->initializers)
    map_put_name(m.cx, &graph->defaults, initializer->tensor.name, initializer);
  order_nodes(m.cx, &p->file->source, graph);
  p->depth--;
}

// Only the default domain's version changes what an operator means here.
static void parse_opset(Message m, int64_t *opset) {
  const char *domain = "";
  int64_t version = 0;
  while (message_next(&m)) {
    if (m.number == 1) domain = field_string(&m);
    if (m.number == 2) version = field_integer(&m);
  }
  if (is_default_domain(domain)) *opset = version;
}

static void parse_function(Parser *p, Message m, OnnxModel *model) {
  OnnxFunction *function = NEW(m.cx, OnnxFunction);
  OnnxGraph *body = &function->body;
  const char *name = "", *domain = "", *overload = "";
  while (message_next(&m)) {
    switch (m.number) {
    case 1: name = field_string(&m); break;
    case 4: PUSH(m.cx, &body->inputs, (ValueInfo){.name = field_string(&m)}); break;
    case 5: PUSH(m.cx, &body->outputs, (ValueInfo){.name = field_string(&m)}); break;
    case 7: PUSH(m.cx, &body->nodes, parse_node(p, field_message(&m))); break;
    case 9: parse_opset(field_message(&m), &function->opset); break;
    case 10: domain = field_string(&m); break;
    case 11: PUSH(m.cx, &function->defaults, parse_attribute(p, field_message(&m))); break;
    case 13: overload = field_string(&m); break;
    default: break;
    }
  }
  order_nodes(m.cx, &p->file->source, body);
  map_put_name(m.cx, &model->functions, key_of(m.cx, domain, name, overload), function);
}

// A model opens with its IR version, which as a byte is a control character that starts no text.
bool is_onnx(Bytes bytes) {
  return bytes.size >= 2 && bytes.bytes[0] == MODEL_IR_VERSION << 3 && bytes.bytes[1] &&
         bytes.bytes[1] < 64 && !onnx_tensor_recognise(bytes);
}

const OnnxModel *onnx_parse(Context *cx, const char *path, Bytes bytes) {
  Parser p = {.file = NEW(cx, ModelSource)};
  p.file->source = *path_loc(cx, path).source;
  OnnxModel *model = NEW(cx, OnnxModel);
  model->source = &p.file->source;
  Message m = {cx, {.source = model->source}, .rest = bytes};
  int graphs = 0, opsets = 0;
  while (message_next(&m)) {
    if (m.number == MODEL_GRAPH && !graphs++) parse_graph(&p, field_message(&m), &model->graph);
    if (m.number == MODEL_FUNCTION) parse_function(&p, field_message(&m), model);
    if (m.number == MODEL_OPSET) parse_opset(field_message(&m), &model->opset);
    opsets += m.number == MODEL_OPSET;
  }
  if (graphs > 1) fail(cx, m.at, "the file is damaged: the model has %d graphs", graphs);
  if (!graphs || !opsets)
    fail(cx, m.at, "the file is truncated: the model has no %s", graphs ? "opset" : "graph");
  check_support(cx, model);
  return model;
}
