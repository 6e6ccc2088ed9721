// Attributes and methods, and the nearest to a misspelt one.
#include <string.h>

#include "read/builtins/builtin.h"
#include "read/text/modules.h"

bool find_method(const Type *type, Value self, const char *name, Function *method) {
  const Op *op = type == &ARRAY_TYPE ? op_find_method(name) : NULL;
  if (op) {
    *method = op_function(op, self);
    return true;
  }
  const Builtin *builtin = NULL;
  for (int i = 0; !builtin && i < MAX_METHOD_TABLES && type->methods[i]; i++)
    builtin = builtin_find(type->methods[i], name);
  if (builtin) *method = builtin_function(builtin, self);
  return builtin;
}

void fail_attribute(Interpreter *in, Value owner, const char *name) {
  const Type *type = type_of(owner);
  if (type == &MODULE_TYPE) fail_member(in, (Module *)owner.object, name);
  Suggestion nearest = {.wrong = name};
  for (int i = 0; i < MAX_METHOD_TABLES && type->methods[i]; i++)
    for (const Builtin *row = type->methods[i]; row->name; row++) suggestion_offer(&nearest, row->name);
  if (type->offer_attributes) type->offer_attributes(in, owner, &nearest);
  const char *what = type == &CLASS_TYPE ? value_repr(in, owner) : value_type_text(in->cx, owner);
  raise_error(in, "AttributeError", "%s has no attribute '%s'%s", what, name,
              suggestion_text(in->cx, &nearest));
}

bool attribute_find(Interpreter *in, Value owner, const char *name, Value *found) {
  const Type *type = type_of(owner);
  if (type->attribute && type->attribute(in, owner, name, found)) return true;
  Function method;
  if (find_method(type, owner, name, &method))
    *found = function_value(in, method);
  else if (!strcmp(name, "__class__"))
    *found = object_value(&class_of(in, owner)->base);
  else
    return find_slot_method(in, type, owner, name, found);
  return true;
}

Value attribute_get(Interpreter *in, Value owner, const char *name) {
  Value found;
  if (!attribute_find(in, owner, name, &found)) fail_attribute(in, owner, name);
  return found;
}

void attribute_set(Interpreter *in, Value owner, const char *name, const Value *value) {
  const Type *type = type_of(owner);
  if (!type->set_attribute)
    raise_error(in, "AttributeError", "cannot %s the attribute '%s' of %s", value ? "assign to" : "delete",
                name, value_type_text(in->cx, owner));
  type->set_attribute(in, owner, name, value);
}

void attribute_store(Interpreter *in, Value owner, Dict **attributes, const char *name, const Value *value) {
  if (!*attributes) *attributes = dict_new(in);
  if (value)
    dict_put(in, *attributes, string_value(name), *value);
  else if (dict_find_name(in, *attributes, name))
    dict_remove(in, *attributes, string_value(name));
  else
    fail_attribute(in, owner, name);
}
