// How ONNX's operators are written: a table with a row for each, and the lowerings that the rows name. They
// build in ONNX's own layouts, and on constants as on anything else; read/onnx/finish.h then tidies both.
#pragma once

#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "graph/fold.h"
#include "ops/lowering.h"
#include "read/onnx/model.h"

// What a name stands for. An input that is left out, or an empty optional, has neither pointer.
typedef struct {
  Node *node;
  const Nodes *sequence;
  const OnnxType *narrow; // the type that `node` stands in for, or NULL
} Item;

typedef struct OnnxScope {
  const OnnxGraph *graph;
  const struct OnnxScope *outer;
  const AttributeList *arguments; // of the enclosing function's call
  int64_t opset;
  Map items;
} OnnxScope;

typedef struct {
  Context *cx;
  Graph *g;
  const OnnxModel *model;
  Folder constants, with_inputs;
  Bytes (*read_file)(void *argument, const char *location, Loc at);
  void *argument;
  Map files, tensors; // already read, by location and by address
  int depth;
  int64_t steps;
} Importer;

// A node with its inputs.
typedef struct {
  Importer *importer;
  Graph *g;
  const OnnxScope *scope;
  const OnnxNode *node;
  int64_t opset;
  int variant; // the row's
  AttributeList attributes;
  Item *inputs, *outputs;
  int input_count, output_count;
} OpCall;

enum {
  ANY_COUNT = INT32_MAX,
  TAKES_SEQUENCES = 1, // and empty optionals
  TAKES_NARROW = 2,
};

// `lower` gives the first output, or sets it like the others and gives NULL. `attributes` lists, with spaces
// between, all that the lowering follows or may safely ignore; any other is refused.
typedef struct {
  const char *key;
  int least_inputs, most_inputs;
  const char *attributes;
  Node *(*lower)(OpCall *c);
  int variant, flags;
} OperatorRule;

#define OPERATOR(key_, least, most, attributes_, ...)                                                        \
  { .key = key_, .least_inputs = least, .most_inputs = most, .attributes = attributes_, .lower = __VA_ARGS__ }

typedef struct {
  const OperatorRule *rows;
  size_t count;
} OperatorFamily;

// Defines a family that read/onnx/families.def lists.
#define DEFINE_OPERATORS(name, rows) const OperatorFamily onnx_##name = {rows, COUNT_OF(rows)}

const OperatorRule *operator_find(const char *key);

// Graphs. A subgraph sees the names of the call's scope.
Item *run_graph(Importer *importer, OnnxScope *scope, const Item *inputs, size_t count);
Item *run_subgraph(OpCall *c, const OnnxGraph *graph, const Item *inputs, size_t count);
Item initializer_item(Importer *importer, const Initializer *initializer);
// Counts work against the limit on building.
void spend_steps(Importer *importer, int64_t steps);

// Inputs.
Node *required_input(const OpCall *c, int index);
Node *optional_input(const OpCall *c, int index);
Node *input_of_rank(const OpCall *c, int index, int least, int most);
Node *float_input(const OpCall *c, int index, int least_rank, int most_rank);
// NULL if left out. It must have that many elements, and comes back in this shape.
Node *optional_input_as(const OpCall *c, int index, Shape shape);
Node *required_input_as(const OpCall *c, int index, Shape shape);
Nodes all_inputs(const OpCall *c);
void expect_same_type(const OpCall *c, const Node *a, const Node *b);
// Whether no other node reads this input.
bool is_only_reader(const OpCall *c, int index);

// Values needed while building, for which the model's inputs are read if need be.
bool is_constant(const OpCall *c, const Node *node);
Tensor known_value(const OpCall *c, Node *node, DType dtype);
Ints known_ints(const OpCall *c, Node *node);
int64_t known_int(const OpCall *c, Node *node);
double known_real(const OpCall *c, Node *node);
// False unless it is one element that depends on no input.
bool constant_real(const OpCall *c, const Node *node, double *value);
Node *ints_constant(Graph *g, const int64_t *items, int64_t count);

// Attributes.
const OnnxAttribute *find_attribute(const AttributeList *attributes, const char *name);
const OnnxAttribute *attr_of_kind(const OpCall *c, const char *name, AttributeKind kind);
static inline bool has_attr(const OpCall *c, const char *name) {
  return find_attribute(&c->attributes, name);
}
int64_t attr_int(const OpCall *c, const char *name, int64_t otherwise);
// From `least` to 2^31 - 1, which `otherwise` must be too: one below makes it required.
int64_t attr_count(const OpCall *c, const char *name, int64_t least, int64_t otherwise);
// Refuses any other value.
void expect_default(const OpCall *c, const char *name, int64_t value);
double attr_real(const OpCall *c, const char *name, double otherwise);
// Empty if absent. The items are the caller's to change.
Ints attr_ints(const OpCall *c, const char *name);
// The place of the string among `choices`; the first is the default.
int attr_choice(const OpCall *c, const char *name, const char *const *choices);
int attr_axis(const OpCall *c, const char *name, int64_t otherwise, int rank);
DType attr_dtype(const OpCall *c, const char *name, DType otherwise);
const OnnxGraph *attr_graph(const OpCall *c, const char *name);
// A list that later opsets moved from an attribute to an input. Empty if neither is there.
Ints attr_or_input_ints(const OpCall *c, const char *name, int index);

// Outputs.
bool wants_output(const OpCall *c, int index);
void set_output(OpCall *c, int index, Node *node);

// An op of MLX's API, with positional arguments.
Value call_api(Graph *g, const char *name, const Value *arguments, size_t count);
#define API(g, name, ...)                                                                                    \
  call_api(g, name, (Value[]){__VA_ARGS__}, sizeof((Value[]){__VA_ARGS__}) / sizeof(Value)).array->node
Value ints_value(Context *cx, const int64_t *items, int count);

// Shared building blocks.
static inline Node *channels_last(Graph *g, Node *x) { return build_move_axis(g, x, 1, x->shape.rank - 1); }
static inline Node *channels_first(Graph *g, Node *x) { return build_move_axis(g, x, x->shape.rank - 1, 1); }
// A vector along one axis of an array of rank `rank`.
Node *vector_along(Graph *g, Node *vector, int axis, int rank);
// The entry at `index`, without that axis.
Node *entry_at(Graph *g, Node *x, int axis, int64_t index);
// NumPy's matmul, integers included.
Node *any_matmul(Graph *g, Node *a, Node *b);
static inline Node *clamped(Graph *g, Node *x, double low, double high) {
  return build_with_number(g, PRIM_MINIMUM, build_with_number(g, PRIM_MAXIMUM, x, low), high);
}
static inline Node *swish_of(Graph *g, Node *x, double alpha) {
  return build_multiply(g, x, build_unary(g, PRIM_SIGMOID, times(g, x, alpha)));
}
// The axes stay, with extent 1.
Node *mean_over(Graph *g, Node *x, Axes axes);
// In the widened type.
Node *exact_log_softmax(Graph *g, Node *x, Axes axes);
Nodes split_by_sizes(Graph *g, Node *x, int axis, Ints sizes);
// `count` of them, each `size` until the extent runs out.
Ints even_sizes(Graph *g, int64_t extent, int64_t size, int64_t count);
// The cache with `update` written along an axis, from a start for each entry of its first axis.
Node *written_at(Graph *g, Node *cache, Node *update, Node *starts, int axis, bool is_circular);
// The activation of this name on a widened x. It takes its parameters, as far as there are any, from
// the front of the two lists.
typedef struct {
  const float *items;
  size_t count;
} Parameters;
Node *named_activation(Graph *g, const char *name, Node *x, Parameters *alphas, Parameters *betas);
// The result of a Mul or Div as GELU or a norm, if that is what it spells out; otherwise itself.
Node *recognise_composite(const OpCall *c, Node *product);
