// Dispatch on a value's type, and the types that are only numbers or names.
#include <string.h>

#include "read/builtins/builtin.h"

static bool complex_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  (void)in;
  *found = float_value(*name == 'r' ? self.pair.re : self.pair.im);
  return !strcmp(name, "real") || !strcmp(name, "imag");
}

static bool dtype_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  (void)in;
  *found = int_value(dtype_size(self.dtype));
  return !strcmp(name, "size");
}

const Type NONE_TYPE = {.name = "NoneType"}, ELLIPSIS_TYPE = {.name = "ellipsis"},
           OPAQUE_TYPE = {.name = "object"};
const Type BOOL_TYPE = {"bool", "bool", .methods = {integer_methods}};
const Type INT_TYPE = {"int", "int", .methods = {integer_methods}};
const Type FLOAT_TYPE = {"float", "float", .methods = {float_methods}};
const Type COMPLEX_TYPE = {"complex", "complex", .attribute = complex_attribute};
const Type DTYPE_TYPE = {"Dtype", "mx.Dtype", .attribute = dtype_attribute};

static const Type *const types_by_kind[] = {
    [VALUE_NONE] = &NONE_TYPE,   [VALUE_BOOL] = &BOOL_TYPE,       [VALUE_INT] = &INT_TYPE,
    [VALUE_FLOAT] = &FLOAT_TYPE, [VALUE_COMPLEX] = &COMPLEX_TYPE, [VALUE_STRING] = &STRING_TYPE,
    [VALUE_DTYPE] = &DTYPE_TYPE, [VALUE_ARRAY] = &ARRAY_TYPE,     [VALUE_LIST] = &LIST_TYPE,
    [VALUE_TUPLE] = &TUPLE_TYPE, [VALUE_SLICE] = &SLICE_TYPE,     [VALUE_ELLIPSIS] = &ELLIPSIS_TYPE,
};

const Type *type_of(Value v) {
  if (v.kind != VALUE_OBJECT) return types_by_kind[v.kind];
  return v.object->type ? v.object->type : &OPAQUE_TYPE;
}

static const Type *constructed_among(const Type *const *types, size_t count, const char *name) {
  for (size_t i = 0; i < count; i++)
    if (types[i]->constructor && !strcmp(types[i]->constructor, name)) return types[i];
  return NULL;
}

const Type *type_constructed_by(const char *name) {
  static const Type *const objects[] = {&DICT_TYPE, &RANGE_TYPE, &CLASS_TYPE, &INSTANCE_TYPE};
  const Type *type = constructed_among(types_by_kind, COUNT_OF(types_by_kind), name);
  return type ? type : constructed_among(objects, COUNT_OF(objects), name);
}

void fail_no_items(Interpreter *in, Value v) {
  raise_error(in, "TypeError", "%s has no items", value_type_text(in->cx, v));
}

int64_t value_length(Interpreter *in, Value container) {
  const Type *type = type_of(container);
  if (!type->length) fail_no_items(in, container);
  return type->length(in, container);
}

Value item_get(Interpreter *in, Value container, Value index) {
  const Type *type = type_of(container);
  if (!type->item) fail_no_items(in, container);
  return type->item(in, container, index);
}

void item_set(Interpreter *in, Value container, Value index, const Value *value) {
  const Type *type = type_of(container);
  if (!type->set_item)
    raise_error(in, "TypeError", "cannot %s an item of %s", value ? "assign to" : "delete",
                value_type_text(in->cx, container));
  type->set_item(in, container, index, value);
}

Iterator iterate(Interpreter *in, Value source) {
  const Type *type = type_of(source);
  if (!type->iterate) fail_no_items(in, source);
  return type->iterate(in, source);
}

bool iterator_next(Interpreter *in, Iterator *iterator, Value *item) {
  spend(in, 1);
  return iterator->next(in, iterator, item);
}

bool iteration_contains(Interpreter *in, Value container, Value wanted) {
  Value item;
  for (Iterator items = iterate(in, container); iterator_next(in, &items, &item);)
    if (values_equal(in, item, wanted)) return true;
  return false;
}

bool value_contains(Interpreter *in, Value container, Value wanted) {
  const Type *type = type_of(container);
  return (type->contains ? type->contains : iteration_contains)(in, container, wanted);
}

static bool next_by_index(Interpreter *in, Iterator *iterator, Value *item) {
  if (iterator->position >= (size_t)value_length(in, iterator->source)) return false;
  *item = item_get(in, iterator->source, int_value(iterator->position++));
  return true;
}

Iterator iterate_by_index(Interpreter *in, Value source) {
  value_length(in, source);
  return (Iterator){next_by_index, .source = source};
}
