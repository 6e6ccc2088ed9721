// A node's inputs, attributes and outputs, as the lowerings ask for them.
#include <string.h>

#include "base/text.h"
#include "read/onnx/operator.h"

Node *optional_input(const OpCall *c, int index) {
  return index < c->input_count ? c->inputs[index].node : NULL;
}

Node *required_input(const OpCall *c, int index) {
  Node *x = optional_input(c, index);
  if (!x) graph_fail(c->g, "needs a tensor as input %d", index + 1);
  return x;
}

static _Noreturn void fail_input(const OpCall *c, int index, const char *wanted) {
  graph_fail(c->g, "'%s' must have %s, but it is %s", c->node->inputs.items[index], wanted,
             node_type_text(c->g, c->inputs[index].node));
}

Node *input_of_rank(const OpCall *c, int index, int least, int most) {
  Node *x = required_input(c, index);
  if (x->shape.rank >= least && x->shape.rank <= most) return x;
  bool is_low = x->shape.rank < least;
  const char *bound = least == most ? "" : is_low ? "at least " : "at most ";
  fail_input(c, index, format_string(c->g->cx, "%s%d dimensions", bound, is_low ? least : most));
}

Node *float_input(const OpCall *c, int index, int least_rank, int most_rank) {
  Node *x = input_of_rank(c, index, least_rank, most_rank);
  if (!dtype_is_float(x->dtype)) fail_input(c, index, "a floating-point type");
  return x;
}

Node *required_input_as(const OpCall *c, int index, Shape shape) {
  Node *x = required_input(c, index);
  shape_check(c->g->cx, c->g->here, shape);
  if (node_size(x) != shape_size(shape))
    fail_input(c, index, format_string(c->g->cx, "the shape %s", shape_text(c->g->cx, shape)));
  return build_reshape(c->g, x, shape);
}

Node *optional_input_as(const OpCall *c, int index, Shape shape) {
  return optional_input(c, index) ? required_input_as(c, index, shape) : NULL;
}

Nodes all_inputs(const OpCall *c) {
  Nodes nodes = {NEW_ARRAY(c->g->cx, Node *, c->input_count), (size_t)c->input_count};
  for (int i = 0; i < c->input_count; i++) {
    nodes.items[i] = required_input(c, i);
    expect_same_type(c, nodes.items[0], nodes.items[i]);
  }
  return nodes;
}

void expect_same_type(const OpCall *c, const Node *a, const Node *b) {
  if (a->dtype != b->dtype)
    graph_fail(c->g, "%s and %s must have one type", node_type_text(c->g, a), node_type_text(c->g, b));
}

bool is_only_reader(const OpCall *c, int index) {
  const char *name = c->node->inputs.items[index];
  const size_t *count = map_get_name(&c->scope->graph->uses, name);
  return *count == 1 && map_get_name(&c->scope->items, name);
}

bool is_constant(const OpCall *c, const Node *node) {
  return fold_is_possible(&c->importer->constants, c->g, node);
}

static _Noreturn void fail_unknown(const OpCall *c, const Node *node, const Node *obstacle) {
  const char *name = node->name ? format_string(c->g->cx, "'%s'", node->name) : "a value";
  if (obstacle->prim == PRIM_CHECK_INDEX)
    fail(c->g->cx, obstacle->at, "%s: an index is out of range", obstacle->op);
  if (obstacle->prim == PRIM_INPUT)
    graph_fail(c->g,
               "the input '%s' decides a size or a count here, so it needs a value; give one with --input",
               obstacle->name);
  graph_fail(c->g, "needs %s while the graph is built, but only the data decides it (through %s)", name,
             obstacle->op ? obstacle->op : node_label(obstacle));
}

Tensor known_value(const OpCall *c, Node *node, DType dtype) {
  Node *converted = build_astype(c->g, node, dtype);
  Folder *folder = is_constant(c, converted) ? &c->importer->constants : &c->importer->with_inputs;
  Tensor value;
  if (!fold_whole(folder, c->g, converted, &value)) fail_unknown(c, node, folder->obstacle);
  value.data = duplicate(c->g->cx, value.data, tensor_bytes(value), 1); // aligned, and the caller's
  return value;
}

Ints known_ints(const OpCall *c, Node *node) {
  if (!dtype_is_integer(node->dtype) || node_size(node) > INT32_MAX)
    graph_fail(c->g, "needs a list of integers, not %s", node_type_text(c->g, node));
  return (Ints){(int64_t *)known_value(c, node, DT_INT64).data, (int)node_size(node)};
}

static const void *known_element(const OpCall *c, Node *node, DType dtype) {
  if (node_size(node) != 1) graph_fail(c->g, "needs a single number, not %s", node_type_text(c->g, node));
  return known_value(c, node, dtype).data;
}

int64_t known_int(const OpCall *c, Node *node) { return *(const int64_t *)known_element(c, node, DT_INT64); }

double known_real(const OpCall *c, Node *node) { return *(const double *)known_element(c, node, DT_FLOAT64); }

bool constant_real(const OpCall *c, const Node *node, double *value) {
  Tensor t;
  while (node->prim == PRIM_BROADCAST) node = node->operands[0];
  if (node_size(node) != 1 || !fold_whole(&c->importer->constants, c->g, node, &t)) return false;
  *value = scalar_to_double(t.dtype, scalar_load(t.dtype, t.data));
  return true;
}

Node *ints_constant(Graph *g, const int64_t *items, int64_t count) {
  return build_constant(g, (Tensor){DT_INT64, SHAPE(count), COPY_ARRAY(g->cx, items, count)});
}

const OnnxAttribute *find_attribute(const AttributeList *attributes, const char *name) {
  FOR_EACH (attribute, attributes)
    if (!strcmp(attribute->name, name)) return attribute;
  return NULL;
}

const OnnxAttribute *attr_of_kind(const OpCall *c, const char *name, AttributeKind kind) {
  static const char *const kinds[] = {"",
                                      "a float",
                                      "an integer",
                                      "a string",
                                      "a tensor",
                                      "a graph",
                                      "a list of floats",
                                      "a list of integers",
                                      "a list of strings",
                                      [ATTRIBUTE_SPARSE_TENSOR] = "a sparse tensor"};
  const OnnxAttribute *a = find_attribute(&c->attributes, name);
  bool holds_tensor = kind == ATTRIBUTE_TENSOR || kind == ATTRIBUTE_SPARSE_TENSOR;
  if (a && (a->kind != kind || (holds_tensor && !a->tensor) || (kind == ATTRIBUTE_GRAPH && !a->graph)))
    graph_fail(c->g, "the attribute '%s' must be %s", name, kinds[kind]);
  return a;
}

// A writer may leave out a value that is zero.
int64_t attr_int(const OpCall *c, const char *name, int64_t otherwise) {
  const OnnxAttribute *a = attr_of_kind(c, name, ATTRIBUTE_INT);
  return !a ? otherwise : a->integers.count ? a->integers.items[0] : 0;
}

int64_t attr_count(const OpCall *c, const char *name, int64_t least, int64_t otherwise) {
  int64_t count = attr_int(c, name, otherwise);
  if (count < least && !has_attr(c, name)) graph_fail(c->g, "needs the attribute '%s'", name);
  if (count < least || count > INT32_MAX)
    graph_fail(c->g, "'%s' must be from %" PRId64 " to %d, not %" PRId64, name, least, INT32_MAX, count);
  return count;
}

void expect_default(const OpCall *c, const char *name, int64_t value) {
  if (attr_int(c, name, value) != value)
    graph_fail(c->g, "mlxrun lacks a '%s' other than %" PRId64, name, value);
}

double attr_real(const OpCall *c, const char *name, double otherwise) {
  const OnnxAttribute *a = attr_of_kind(c, name, ATTRIBUTE_FLOAT);
  return !a ? otherwise : a->floats.count ? a->floats.items[0] : 0;
}

Ints attr_ints(const OpCall *c, const char *name) {
  const OnnxAttribute *a = attr_of_kind(c, name, ATTRIBUTE_INTS);
  return a ? (Ints){COPY_ARRAY(c->g->cx, a->integers.items, a->integers.count), (int)a->integers.count}
           : (Ints){0};
}

int attr_choice(const OpCall *c, const char *name, const char *const *choices) {
  const OnnxAttribute *a = attr_of_kind(c, name, ATTRIBUTE_STRING);
  if (!a || !a->strings.count || !*a->strings.items[0]) return 0;
  Text all = {.cx = c->g->cx};
  for (int i = 0; choices[i]; i++) {
    if (!strcmp(a->strings.items[0], choices[i])) return i;
    text_printf(&all, "%s%s", i ? ", " : "", choices[i]);
  }
  graph_fail(c->g, "'%s' is '%s', but must be one of %s", name, a->strings.items[0], text_string(&all));
}

int attr_axis(const OpCall *c, const char *name, int64_t otherwise, int rank) {
  return to_axis(c->g, attr_int(c, name, otherwise), rank);
}

DType attr_dtype(const OpCall *c, const char *name, DType otherwise) {
  int64_t code = attr_int(c, name, 0);
  if (!code && otherwise != DT_COUNT) return otherwise;
  const OnnxType *type = onnx_type(code);
  if (type->dtype == DT_COUNT || type->narrow_bits)
    graph_fail(c->g, "'%s' is %s, which mlxrun lacks", name, type->name);
  return type->dtype;
}

const OnnxGraph *attr_graph(const OpCall *c, const char *name) {
  const OnnxAttribute *a = attr_of_kind(c, name, ATTRIBUTE_GRAPH);
  if (!a) graph_fail(c->g, "needs the attribute '%s'", name);
  return a->graph;
}

Ints attr_or_input_ints(const OpCall *c, const char *name, int index) {
  return optional_input(c, index) ? known_ints(c, required_input(c, index)) : attr_ints(c, name);
}

bool wants_output(const OpCall *c, int index) {
  return index < c->output_count && *c->node->outputs.items[index];
}

void set_output(OpCall *c, int index, Node *node) {
  if (index < c->output_count) c->outputs[index].node = node;
}
