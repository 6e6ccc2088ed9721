// Python values as the arrays, numbers, axes and shapes that lowerings work with.
#include <inttypes.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"
#include "ops/literal.h"
#include "ops/lowering.h"

void fail_kind(Graph *g, Value value, const char *what, const char *wanted) {
  graph_fail(g, "'%s' must be %s, not %s", what, wanted, value_type_text(g->cx, value));
}

// A number in a type that must hold it. As in MLX, uint64 takes negative numbers by wrapping them.
static Node *number_as(Graph *g, Value number, DType dtype) {
  DType range = dtype == DT_UINT64 && number.kind == VALUE_INT && number.integer < 0 ? DT_INT64 : dtype;
  if (number.kind == VALUE_INT && dtype_is_integer(dtype) && !integer_fits(number.integer, range))
    graph_fail(g, "%s does not fit in %s", number_text(g->cx, number), dtype_name(dtype));
  return build_scalar(g, dtype, number_scalar(number, dtype));
}

Node *to_array(Graph *g, Value value, const char *what) {
  if (value.kind == VALUE_ARRAY) return value.array->node;
  if (!value_is_number(value)) fail_kind(g, value, what, "an array or a number");
  return number_as(g, value, number_type(value));
}

Node *to_array_beside(Graph *g, Value value, DType dtype, const char *what) {
  bool adapts = value.kind == VALUE_BOOL || (value.kind == VALUE_INT && dtype != DT_BOOL) ||
                (value.kind == VALUE_FLOAT && dtype_is_inexact(dtype));
  return adapts ? number_as(g, value, dtype) : to_array(g, value, what);
}

Node *to_array_as(Graph *g, Value value, DType dtype, const char *what) {
  return value_is_number(value) ? number_as(g, value, dtype)
                                : build_astype(g, to_array(g, value, what), dtype);
}

int64_t to_int(Graph *g, Value value, const char *what) {
  if (value.kind != VALUE_INT && value.kind != VALUE_BOOL) fail_kind(g, value, what, "an int");
  // The margin lets lowerings add, subtract and negate a few of these without overflow.
  if (value.integer > INT64_MAX / 16 || value.integer < -(INT64_MAX / 16))
    graph_fail(g, "%s is too large for '%s'", number_text(g->cx, value), what);
  return (int64_t)value.integer;
}

double to_float(Graph *g, Value value, const char *what) {
  if (value.kind == VALUE_FLOAT) return value.real;
  if (value.kind != VALUE_INT && value.kind != VALUE_BOOL) fail_kind(g, value, what, "a real number");
  return (double)value.integer;
}

Ints to_int_list(Graph *g, Value value, const char *what) {
  if (!value_is_sequence(value)) fail_kind(g, value, what, "a list of ints");
  size_t count = value.list->count;
  if (count > MAX_NODES) graph_fail(g, "'%s' has more than the limit of %d items", what, MAX_NODES);
  Ints ints = {NEW_ARRAY(g->cx, int64_t, count), (int)count};
  for (size_t i = 0; i < count; i++) {
    Value item = value.list->items[i];
    if (item.kind != VALUE_INT && item.kind != VALUE_BOOL)
      graph_fail(g, "'%s' must hold ints, not %s", what, value_type_text(g->cx, item));
    ints.items[i] = to_int(g, item, what);
  }
  return ints;
}

Ints to_ints(Graph *g, Value value, const char *what) {
  if (value_is_sequence(value)) return to_int_list(g, value, what);
  if (value.kind != VALUE_INT && value.kind != VALUE_BOOL)
    fail_kind(g, value, what, "an int or a list of ints");
  int64_t only = to_int(g, value, what);
  return (Ints){COPY_ARRAY(g->cx, &only, 1), 1};
}

int to_axis(Graph *g, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    graph_fail(g, "axis %" PRId64 " is out of range for %d dimension%s", axis, rank, rank == 1 ? "" : "s");
  return (int)(axis < 0 ? axis + rank : axis);
}

Axes to_axes(Graph *g, Ints list, int rank) {
  Axes axes = 0;
  for (int i = 0; i < list.count; i++) {
    int axis = to_axis(g, list.items[i], rank);
    if (axes_have(axes, axis)) graph_fail(g, "axis %d is given twice", axis);
    axes |= axis_bit(axis);
  }
  return axes;
}

Node *arg_array(const Call *call, const char *name) {
  Value value = arg(call, name);
  if (value.kind != VALUE_ARRAY) fail_kind(call->g, value, name, "an array");
  return value.array->node;
}

Node *arg_operand(const Call *call, const char *name) { return to_array(call->g, arg(call, name), name); }
int64_t arg_int(const Call *call, const char *name) { return to_int(call->g, arg(call, name), name); }
double arg_float(const Call *call, const char *name) { return to_float(call->g, arg(call, name), name); }
Ints arg_ints(const Call *call, const char *name) { return to_ints(call->g, arg(call, name), name); }
Ints arg_int_list(const Call *call, const char *name) { return to_int_list(call->g, arg(call, name), name); }

Node *arg_optional_array(const Call *call, const char *name) {
  return arg_given(call, name) ? arg_array(call, name) : NULL;
}

static Pair promoted(Graph *g, Node *a, Node *b) {
  DType dtype = dtype_promote(a->dtype, b->dtype);
  a = build_astype(g, a, dtype);
  return (Pair){a, build_astype(g, b, dtype)};
}

Pair arg_pair(const Call *call, const char *first, const char *second) {
  Graph *g = call->g;
  Value left = arg(call, first), right = arg(call, second);
  Node *a = left.kind != VALUE_ARRAY && right.kind == VALUE_ARRAY
                ? to_array_beside(g, left, right.array->node->dtype, first)
                : to_array(g, left, first);
  Node *b =
      left.kind == VALUE_ARRAY ? to_array_beside(g, right, a->dtype, second) : to_array(g, right, second);
  return promoted(g, a, b);
}

Pair arg_array_pair(const Call *call, const char *first, const char *second) {
  Node *a = arg_array(call, first);
  return promoted(call->g, a, arg_array(call, second));
}

Nodes arg_arrays(const Call *call, const char *name) {
  Value list = arg(call, name);
  if (!value_is_sequence(list)) fail_kind(call->g, list, name, "a list of arrays");
  Nodes nodes = {NEW_ARRAY(call->cx, Node *, list.list->count), 0};
  FOR_EACH (item, list.list) {
    if (item->kind != VALUE_ARRAY)
      graph_fail(call->g, "'%s' must hold arrays, not %s", name, value_type_text(call->cx, *item));
    nodes.items[nodes.count++] = item->array->node;
  }
  return nodes;
}

bool arg_bool(const Call *call, const char *name) {
  Value value = arg(call, name);
  if (value.kind != VALUE_BOOL) fail_kind(call->g, value, name, "True or False");
  return value.integer != 0;
}

const char *arg_string(const Call *call, const char *name) {
  Value value = arg(call, name);
  if (value.kind != VALUE_STRING) fail_kind(call->g, value, name, "a string");
  return value.string;
}

int arg_choice(const Call *call, const char *name, const char *const *choices) {
  const char *given = arg_string(call, name);
  for (int i = 0; choices[i]; i++)
    if (strcmp(choices[i], given) == 0) return i;
  Text list = {.cx = call->cx};
  for (int i = 0; choices[i]; i++)
    text_printf(&list, "%s'%s'", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
  graph_fail(call->g, "'%s' must be %s, not '%s'", name, text_string(&list), given);
}

DType to_dtype(Graph *g, Value value, const char *what) {
  if (value.kind == VALUE_DTYPE) return value.dtype;
  if (value.kind != VALUE_STRING) fail_kind(g, value, what, "a type");
  DType dtype;
  if (dtype_parse(value.string, &dtype)) return dtype;
  Suggestion nearest = {.wrong = value.string};
  for (DType known = 0; known < DT_COUNT; known++) suggestion_offer(&nearest, dtype_name(known));
  graph_fail(g, "unknown type '%s'%s", value.string, suggestion_text(g->cx, &nearest));
}

DType arg_dtype(const Call *call, const char *name, DType otherwise) {
  return arg_given(call, name) ? to_dtype(call->g, arg(call, name), name) : otherwise;
}

Shape to_shape(Graph *g, Ints dims) {
  Shape shape = {dims.count, dims.items};
  shape_check(g->cx, g->here, shape);
  return shape;
}

Shape arg_shape(const Call *call, const char *name) { return to_shape(call->g, arg_int_list(call, name)); }

int arg_axis(const Call *call, const char *name, int rank) {
  return to_axis(call->g, arg_int(call, name), rank);
}

int arg_axis_or_flatten(const Call *call, const char *name, Node **x) {
  if (arg_given(call, name)) return arg_axis(call, name, (*x)->shape.rank);
  *x = build_flatten(call->g, *x);
  return 0;
}

Axes arg_axes(const Call *call, const char *name, int rank) {
  return arg_given(call, name) ? to_axes(call->g, arg_ints(call, name), rank) : axes_below(rank);
}
