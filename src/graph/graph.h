// A graph of primitives with every shape and type fixed. Nodes never change once built, apart from their
// name, and stand in dependency order.
#pragma once

#include "base/vec.h"
#include "graph/attrs.h"
#include "graph/scalar.h"

typedef struct {
  DType dtype;
  Shape shape;
} ArrayType;

// A call that was in progress when a node was made. One with no place stands for taking a gradient.
typedef struct Caller {
  Loc at;
  const struct Caller *outer;
} Caller;

typedef struct Node {
  Prim prim;
  DType dtype;
  Shape shape;
  uint32_t id; // its place in Graph.nodes
  int operand_count;
  struct Node **operands;
  const void *attrs; // see graph/attrs.h
  uint32_t attrs_size;
  int result_count; // 0 for a plain value; otherwise the node is only read through RESULT nodes
  const ArrayType *results;
  Loc at;
  const char *op;            // the API op that made it, or NULL
  const Caller *caller;      // of the function that `at` is in, or NULL
  const char *name;          // the user's name for it, or NULL
  const struct Node *origin; // after a pass: the node with this value in the graph as written, or NULL
} Node;

#define ATTRS(Type, node) ((const Type *)(node)->attrs)

// Where an input's value comes from when nothing binds it.
typedef enum {
  FROM_NOWHERE,
  FROM_TENSOR,  // `tensor` has the input's type, and its shape or a single element to fill with
  FROM_FILE,    // a .npy at `path`
  FROM_NORMAL,  // `deviation`
  FROM_UNIFORM, // [low, high) for inexact types, [first, last] for the others
  FROM_NODE,    // `initial`, computed once; NULL after the input has been given another value
  FROM_SEED,    // uint32[2]: the key of random ops that were given none, new at each step; not the user's
} InputKind;

typedef struct {
  InputKind kind;
  Tensor tensor;
  const char *path;
  Node *initial;
  double deviation, low, high;
  __int128 first, last;
  bool only_if_used; // from mx.load: no input at all unless an output needs it
} InputSource;

typedef struct {
  const char *name;
  Node *node;
  InputSource source;
} GraphInput;

typedef struct {
  const char *name;
  Node *node;
} NamedNode;

typedef VEC(NamedNode) NamedNodes;

// The nodes from `first` up to `end`.
typedef struct {
  uint32_t first, end;
} NodeRange;

typedef struct Graph {
  Context *cx;
  VEC(Node *) nodes;
  VEC(GraphInput) inputs;
  VEC(NamedNode) outputs;
  VEC(NamedNode) variables; // JSON nodes and top-level variables, which --only may choose
  Loc here;                 // new nodes and errors take this place
  const char *op;           // and this API op's name
  const Caller *caller;     // and these calls
  Node *seed;               // the FROM_SEED input, once needed
  uint32_t seed_uses;
  VEC(NodeRange) checkpoints; // what a gradient computes again; in order, and apart
  struct Folder *folder;      // see graph/fold.h
  // While a pass builds the graph, each node to be added goes to it instead.
  Node *(*intercept)(struct Graph *g, const Node *model);
  void *pass;
  bool is_rewritten; // by a pass, so that its nodes have origins
} Graph;

Graph *graph_new(Context *cx);

// Adds a copy of `model`, of which the fields from prim to results count, but for id. The shape is checked.
// Prefer the builders of graph/build.h.
Node *graph_add(Graph *g, Node model);
// The same, never intercepted.
Node *graph_append(Graph *g, const Node *model);
#define OPERANDS(...)                                                                                        \
  .operand_count = sizeof((Node *[]){__VA_ARGS__}) / sizeof(Node *), .operands = (Node *[]) { __VA_ARGS__ }
#define WITH_ATTRS(value) .attrs = &(value), .attrs_size = sizeof(value)

Node *graph_input(Graph *g, const char *name, DType dtype, Shape shape, InputSource source);
Node *graph_seed(Graph *g);
void graph_output(Graph *g, const char *name, Node *node);

bool has_primitive(const Graph *g, Prim prim);
// For each node, how many operands of live nodes, and outputs, it is. Zero means dead.
uint32_t *count_consumers(Context *cx, const Graph *g);

// Fails at the current place, with the current op's name in front.
PRINTF_LIKE(2, 3) _Noreturn void graph_fail(const Graph *g, const char *format, ...);

static inline PrimKind node_kind(const Node *node) { return prim_info[node->prim].kind; }
static inline int64_t node_size(const Node *node) { return shape_size(node->shape); }
static inline int64_t node_bytes(const Node *node) { return node_size(node) * dtype_size(node->dtype); }
// A negative axis counts from the end.
static inline int64_t node_dim(const Node *node, int axis) {
  return node->shape.dims[axis < 0 ? axis + node->shape.rank : axis];
}
// MLX's name for it: "Add", "Sum", "CumMax".
const char *node_label(const Node *node);
// "float32[2, 3]".
const char *node_type_text(const Graph *g, const Node *node);

#define MOST_VIEWS 16 // that are looked through at once, so that a long chain costs no quadratic time
const Node *beneath_views(const Node *node);

bool is_matrix_transpose(const Node *node);

const void *constant_data(const Node *constant);
// True if the node is one constant element, seen through any views.
bool node_is_uniform(const Node *node, Scalar *value);
