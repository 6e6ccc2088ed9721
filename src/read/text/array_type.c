// An array as a value of the language, and x.at.
#include <string.h>

#include "read/builtins/builtin.h"

// x.at, and x.at[index].
typedef struct {
  Object base;
  Node *array;
  bool has_index;
  Value index;
} ArrayAt;

Value shape_tuple(Interpreter *in, Shape shape) {
  Value extents[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) extents[axis] = int_value(shape.dims[axis]);
  return sequence_value(in->cx, VALUE_TUPLE, extents, shape.rank);
}

static Value array_at(Interpreter *in, Node *x) {
  ArrayAt *at = NEW(in->cx, ArrayAt);
  *at = (ArrayAt){.base = object_header(&ARRAY_AT_TYPE), .array = x};
  return object_value(&at->base);
}

typedef enum { SHAPE_OF, NDIM, SIZE, DTYPE, ITEMSIZE, NBYTES, AT, THROUGH_OP } Property;

static const struct {
  const char *name;
  Property property;
  const char *op;
} array_properties[] = {
    {"shape", SHAPE_OF, NULL},
    {"ndim", NDIM, NULL},
    {"size", SIZE, NULL},
    {"dtype", DTYPE, NULL},
    {"itemsize", ITEMSIZE, NULL},
    {"nbytes", NBYTES, NULL},
    {"at", AT, NULL},
    {"T", THROUGH_OP, "transpose"},
    {"mT", THROUGH_OP, "matrix_transpose"},
    {"real", THROUGH_OP, "real"},
    {"imag", THROUGH_OP, "imag"},
};

static Value array_property(Interpreter *in, Value array, size_t row) {
  Node *x = array.array->node;
  switch (array_properties[row].property) {
  case SHAPE_OF: return shape_tuple(in, x->shape);
  case NDIM: return int_value(x->shape.rank);
  case SIZE: return int_value(node_size(x));
  case DTYPE: return dtype_value(x->dtype);
  case ITEMSIZE: return int_value(dtype_size(x->dtype));
  case NBYTES: return int_value(node_bytes(x));
  case AT: return array_at(in, x);
  default: return call_op_named(in, array_properties[row].op, POSITIONAL(array));
  }
}

static bool array_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  for (size_t i = 0; i < COUNT_OF(array_properties); i++) {
    if (strcmp(array_properties[i].name, name) != 0) continue;
    *found = array_property(in, self, i);
    return true;
  }
  return false;
}

static void offer_array_attributes(Interpreter *in, Value self, Suggestion *nearest) {
  (void)self;
  for (size_t i = 0; i < COUNT_OF(array_properties); i++) suggestion_offer(nearest, array_properties[i].name);
  for (size_t i = 0; op_method_at(i); i++) suggestion_offer(nearest, op_name(op_method_at(i)));
  if (op_find(nearest->wrong)) nearest->best = format_string(in->cx, "mx.%s", nearest->wrong);
}

static Value array_values(Call *call) {
  fail_lacking(call->in, "%s() needs an array's values, which are not known while the graph is built",
               call->builtin->name);
}

static int64_t array_length(Interpreter *in, Value self) {
  if (!self.array->node->shape.rank) fail_no_items(in, self);
  return node_dim(self.array->node, 0);
}

static void set_array_item(Interpreter *in, Value self, Value index, const Value *value) {
  if (!value) fail_here(in, "cannot delete an item of an array");
  *self.array = *array_updated(in, self, index, "set", *value).array;
}

static const Builtin array_methods[] = {
    {"item", array_values, TAKES_NOTHING}, {"tolist", array_values, TAKES_NOTHING}, {0}};

const Type ARRAY_TYPE = {
    "array",
    "mx.array",
    {array_methods},
    array_attribute,
    .offer_attributes = offer_array_attributes,
    .length = array_length,
    .item = array_subscript,
    .set_item = set_array_item,
    .iterate = iterate_by_index,
};

static Value combine_at(Call *call) {
  const ArrayAt *at = (ArrayAt *)call->self.object;
  if (!at->has_index) fail_here(call->in, "write x.at[index].%s(value)", call->builtin->name);
  return array_updated(call->in, array_value(call->in->cx, at->array), at->index, call->builtin->name,
                       call->args[0]);
}

static const Builtin array_at_methods[] = {
    {"add", combine_at, TAKES(1, "value")},      {"subtract", combine_at, TAKES(1, "value")},
    {"multiply", combine_at, TAKES(1, "value")}, {"divide", combine_at, TAKES(1, "value")},
    {"maximum", combine_at, TAKES(1, "value")},  {"minimum", combine_at, TAKES(1, "value")},
    {"set", combine_at, TAKES(1, "value")},      {0},
};

static Value item_of_array_at(Interpreter *in, Value self, Value index) {
  ArrayAt *indexed = COPY_ARRAY(in->cx, (ArrayAt *)self.object, 1);
  if (indexed->has_index) fail_no_items(in, self);
  indexed->has_index = true;
  indexed->index = index;
  return object_value(&indexed->base);
}

const Type ARRAY_AT_TYPE = {"array.at", .methods = {array_at_methods}, .item = item_of_array_at};
