// Finding a name along a class's bases: methods, descriptors, special methods and super().
#include <string.h>

#include "read/text/classes.h"

const Object NOT_IMPLEMENTED = {.type_name = "NotImplemented"};

static const Value *own_attribute(Interpreter *in, const Class *class, const char *name) {
  const Value *known = dict_find_name(in, class->attributes, name);
  Value method;
  if (known || !class->native || !find_native_method(in, class, name, &method)) return known;
  dict_put(in, class->attributes, string_value(name), method);
  return dict_find_name(in, class->attributes, name);
}

const Value *class_lookup(Interpreter *in, const Class *class, size_t first, const char *name) {
  const Value *found = NULL;
  for (size_t i = first; !found && i < class->order.count; i++)
    found = own_attribute(in, class->order.items[i], name);
  return found;
}

static bool is_method(Value v) { return closure_of(v) || is_native_method(v); }

Value bind_attribute(Interpreter *in, Value attribute, const char *name, const Value *instance,
                     Class *class) {
  Value owner = object_value(&class->base);
  if (!is_method(attribute)) {
    if (object_of(attribute, INSTANCE_TYPE))
      call_special(in, attribute, "__get__", POSITIONAL(instance ? *instance : none_value(), owner),
                   &attribute);
    return attribute;
  }
  if (!strcmp(name, "__init_subclass__") || !strcmp(name, "__class_getitem__"))
    return bound_method(in, attribute, owner);
  return instance && strcmp(name, "__new__") != 0 ? bound_method(in, attribute, *instance) : attribute;
}

const Value *special_method(Interpreter *in, Value self, const char *name) {
  const Instance *instance = object_of(self, INSTANCE_TYPE);
  const Class *class = instance                      ? instance->class
                       : object_of(self, CLASS_TYPE) ? ((Class *)self.object)->meta
                                                     : NULL;
  const Value *found = NULL;
  for (size_t i = 0; class && !found && i < class->order.count; i++)
    if (!class->order.items[i]->native) found = dict_find_name(in, class->order.items[i]->attributes, name);
  return found;
}

bool call_special(Interpreter *in, Value self, const char *name, Arguments arguments, Value *result) {
  const Value *method = special_method(in, self, name);
  if (!method) return false;
  descend(in);
  *result = is_method(*method)
                ? call_with_self(in, *method, self, arguments)
                : call_value(in, bind_attribute(in, *method, name, &self, class_of(in, self)), arguments);
  ascend(in);
  return true;
}

static bool answers(Interpreter *in, Value self, const char *name, Value other, Value *result) {
  return call_special(in, self, name, POSITIONAL(other), result) && !is_not_implemented(*result);
}

bool apply_special(Interpreter *in, Operator op, Value a, Value b, Value *result) {
  if (a.kind != VALUE_OBJECT && b.kind != VALUE_OBJECT) return false;
  const OperatorInfo *info = &operator_info[op];
  if (answers(in, a, info->special.plain, b, result) || answers(in, b, info->special.reflected, a, result))
    return true;
  if (op != OPERATOR_NOT_EQUAL || !apply_special(in, OPERATOR_EQUAL, a, b, result)) return false;
  *result = bool_value(!is_true(in, *result));
  return true;
}

// A property is one: it comes before what the instance holds.
static bool is_data_descriptor(Interpreter *in, const Value *attribute) {
  return attribute && object_of(*attribute, INSTANCE_TYPE) && special_method(in, *attribute, "__set__");
}

bool instance_find(Interpreter *in, Value self, const char *name, Value *found) {
  Instance *instance = (Instance *)self.object;
  const Value *shared = class_lookup(in, instance->class, 0, name);
  const Value *own = is_data_descriptor(in, shared) ? NULL : dict_find_name(in, instance->attributes, name);
  if (own) {
    *found = *own;
  } else if (shared) {
    *found = bind_attribute(in, *shared, name, &self, instance->class);
  } else if (!strcmp(name, "__dict__")) {
    if (!instance->attributes) instance->attributes = dict_new(in);
    *found = object_value(&instance->attributes->base);
  } else {
    *found = object_value(&instance->class->base);
    return !strcmp(name, "__class__");
  }
  return true;
}

void instance_store(Interpreter *in, Value self, const char *name, const Value *value) {
  Instance *instance = (Instance *)self.object;
  const Value *shared = class_lookup(in, instance->class, 0, name);
  Value ignored;
  if (!strcmp(name, "__dict__") || !strcmp(name, "__class__"))
    fail_lacking(in, "assigning to %s is not supported in a graph", name);
  if (!is_data_descriptor(in, shared))
    attribute_store(in, self, &instance->attributes, name, value);
  else if (value)
    call_special(in, *shared, "__set__", POSITIONAL(self, *value), &ignored);
  else if (!call_special(in, *shared, "__delete__", POSITIONAL(self), &ignored))
    raise_error(in, "AttributeError", "cannot delete the attribute '%s' of %s", name, instance->class->name);
}

typedef struct {
  Object base;
  Class *class; // whose order is searched
  size_t first;
  Value self;
} Super;

Value super_value(Interpreter *in, Value after, Value self) {
  Class *own = object_of(self, CLASS_TYPE), *passed = object_of(after, CLASS_TYPE);
  if (!passed) fail_type(in, after, "the first argument of super()", "a class");
  Class *class = own && is_subclass(in, own, passed) ? own : class_of(in, self);
  if (!is_subclass(in, class, passed))
    raise_error(in, "TypeError", "super() got %s, which is no %s", class->name, passed->name);
  Super *super = NEW(in->cx, Super);
  *super = (Super){object_header(&SUPER_TYPE), class, .self = self};
  while (class->order.items[super->first++] != passed) continue;
  return object_value(&super->base);
}

static bool super_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  const Super *super = (Super *)self.object;
  const Value *attribute = class_lookup(in, super->class, super->first, name);
  bool is_of_class = object_of(super->self, CLASS_TYPE) == super->class;
  if (attribute)
    *found = bind_attribute(in, *attribute, name, is_of_class ? NULL : &super->self, super->class);
  return attribute;
}

const Type SUPER_TYPE = {"super", .attribute = super_attribute};
