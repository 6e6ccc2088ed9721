// How a family of ops is written: a table with a row for each op, and the lowerings that the rows name.
#pragma once

#include "graph/build.h"
#include "ops/ops.h"

#define MAX_PARAMETERS 16

// A piece of a row's `parameters`, with no terminator.
typedef struct {
  const char *start;
  size_t length;
} Word;

// An op applied to arguments. Every parameter has a value, given or default.
typedef struct {
  Graph *g;
  Context *cx;
  int variant; // the row's
  int count;
  Word names[MAX_PARAMETERS];
  Value values[MAX_PARAMETERS];
} Call;

// `parameters` is a Python parameter list, with `/`, `*` and `*rest` (a tuple):
//   "a, /, axis=None, keepdims=False, *, mode: str='constant', dtype: Dtype=float32"
// A default is None, True, False, a number, a 'string', a type's name or a (tuple, of, ints). Annotate the
// parameters that take a string or a type: for any other, a string in a JSON graph names an array. Every op
// also accepts MLX's `stream`, and ignores it.
struct Op {
  const char *name, *parameters;
  Node *(*lower)(const Call *call);
  Value (*lower_to_value)(const Call *call);       // instead, when the result is not one array
  int variant;                                     // tells apart the rows that share a lowering
  enum { FUNCTION, ALSO_METHOD, ONLY_METHOD } use; // a method takes its array first
};

// OP("exp", "a, /", lower_unary, .variant = PRIM_EXP)
#define OP(name_, parameters_, ...)                                                                          \
  { .name = name_, .parameters = parameters_, .lower = __VA_ARGS__ }
#define VALUE_OP(name_, parameters_, ...)                                                                    \
  { .name = name_, .parameters = parameters_, .lower_to_value = __VA_ARGS__ }

typedef struct {
  const Op *rows;
  size_t count;
} OpFamily;

// Defines a family that ops/families.def lists.
#define DEFINE_FAMILY(name, rows) const OpFamily name##_ops = {rows, COUNT_OF(rows)}

// Arguments, by the name of their parameter. One of the wrong kind is an error that names the parameter.
Value arg(const Call *call, const char *name);
static inline bool arg_given(const Call *call, const char *name) {
  return arg(call, name).kind != VALUE_NONE;
}
Node *arg_array(const Call *call, const char *name);
// NULL for None.
Node *arg_optional_array(const Call *call, const char *name);
// An array, or a number in its default type.
Node *arg_operand(const Call *call, const char *name);
bool arg_bool(const Call *call, const char *name);
int64_t arg_int(const Call *call, const char *name);
double arg_float(const Call *call, const char *name);
const char *arg_string(const Call *call, const char *name);
// The place of the string among `choices`, which end with NULL.
int arg_choice(const Call *call, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
// `otherwise` for None.
DType arg_dtype(const Call *call, const char *name, DType otherwise);

typedef struct {
  int64_t *items;
  int count;
} Ints;

// A list or tuple of ints, or a single one. The items are the caller's to change.
Ints arg_ints(const Call *call, const char *name);
// The same, where a single one will not do.
Ints arg_int_list(const Call *call, const char *name);
// Such a list, within the limits on shapes.
Shape arg_shape(const Call *call, const char *name);
// Of an array of rank `rank`. A negative axis counts from the end.
int arg_axis(const Call *call, const char *name, int rank);
// The same of `*x`, which for None is flattened first.
int arg_axis_or_flatten(const Call *call, const char *name, Node **x);
// One axis, several different ones, or None for all.
Axes arg_axes(const Call *call, const char *name, int rank);

typedef struct {
  Node *a, *b;
} Pair;

// Two operands in their common type. A number takes the type of the array beside it.
Pair arg_pair(const Call *call, const char *first, const char *second);
// The same, where a number will not do.
Pair arg_array_pair(const Call *call, const char *first, const char *second);

typedef struct {
  Node **items;
  size_t count;
} Nodes;

// A list or tuple of arrays.
Nodes arg_arrays(const Call *call, const char *name);

// The same for values that are not whole arguments. `what` names the value in errors.
Node *to_array(Graph *g, Value value, const char *what);
// A number takes `dtype`, unless it is of a higher kind: a float beside integers gives float32.
Node *to_array_beside(Graph *g, Value value, DType dtype, const char *what);
// Converted to `dtype`, which must hold it if it is an int.
Node *to_array_as(Graph *g, Value value, DType dtype, const char *what);
int64_t to_int(Graph *g, Value value, const char *what);
double to_float(Graph *g, Value value, const char *what);
Ints to_ints(Graph *g, Value value, const char *what);
Ints to_int_list(Graph *g, Value value, const char *what);
Shape to_shape(Graph *g, Ints dims);
DType to_dtype(Graph *g, Value value, const char *what);
int to_axis(Graph *g, int64_t axis, int rank);
Axes to_axes(Graph *g, Ints list, int rank);
// "'axis' must be an int, not float".
_Noreturn void fail_kind(Graph *g, Value value, const char *what, const char *wanted);

// A list or tuple of arrays, for ops with several results.
Value arrays_value(Context *cx, ValueKind kind, Node *const *nodes, size_t count);
// The type itself if it is inexact, otherwise float32.
static inline DType at_least_float(DType dtype) { return dtype_is_inexact(dtype) ? dtype : DT_FLOAT32; }
// x[..., indices, ...] along `axis`, with the indices checked; negative ones count from the end.
Node *build_take(Graph *g, Node *x, Node *indices, int axis);
// mx.take_along_axis, checked in the same way.
Node *build_take_along_axis(Graph *g, Node *x, Node *indices, int axis);
