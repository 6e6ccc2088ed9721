// Classes, their instances, and special methods.
#pragma once

#include "read/text/objects.h"

typedef struct Class {
  Object base;
  const char *name;
  Dict *attributes;
  Value bases;                 // a tuple
  VEC(struct Class *) order;   // in which names are looked up: itself first, `object` last
  struct Class *meta;          // or NULL for `type`
  const Type *native;          // of a class that is written in C, or NULL
  const struct Class *extends; // the builtin, other than `object`, that it is or derives from; or NULL
  Value constructor;           // of a class in C, or None
} Class;

typedef struct {
  Object base;
  Class *class;
  Dict *attributes; // or NULL
  Value extended;   // the dict, tuple or the like, if its class extends a builtin
} Instance;

// The builtin value that an instance extends. Any other value stays as it is.
static inline Value unwrapped(Value v) {
  const Instance *instance = object_of(v, INSTANCE_TYPE);
  return instance && instance->class->extends ? instance->extended : v;
}

extern const Object NOT_IMPLEMENTED;
static inline bool is_not_implemented(Value v) {
  return v.kind == VALUE_OBJECT && v.object == &NOT_IMPLEMENTED;
}

// classes.c
Value evaluate_class(Interpreter *in, Frame *frame, const Expr *expr);
// `arguments` are the bases, then `metaclass=` and the keywords of __init_subclass__.
Value class_new(Interpreter *in, const char *name, Dict *attributes, Arguments arguments);
Class *native_class(Interpreter *in, const Type *type);
Class *class_of(Interpreter *in, Value v);
bool is_subclass(Interpreter *in, const Class *class, const Class *base);

// lookup.c
// In the order of `class`, from place `first` on. NULL if absent.
const Value *class_lookup(Interpreter *in, const Class *class, size_t first, const char *name);
// What a class's attribute gives through `instance`, or through the class itself if that is NULL.
Value bind_attribute(Interpreter *in, Value attribute, const char *name, const Value *instance, Class *class);
// Of an instance's class or a class's metaclass, unless that has it from C. Otherwise NULL.
const Value *special_method(Interpreter *in, Value self, const char *name);
// False if `self` has no such method.
bool call_special(Interpreter *in, Value self, const char *name, Arguments arguments, Value *result);
// False if neither operand's class has the operator for the other.
bool apply_special(Interpreter *in, Operator op, Value a, Value b, Value *result);
// The attribute of an instance, but for __getattr__.
bool instance_find(Interpreter *in, Value self, const char *name, Value *found);
// The same, but for __setattr__ and __delattr__.
void instance_store(Interpreter *in, Value self, const char *name, const Value *value);
Value super_value(Interpreter *in, Value after, Value self);

// instances.c
Value instance_new(Interpreter *in, Class *class, Value extended);
// Calls __new__ and then __init__.
Value instantiate(Interpreter *in, Class *class, Arguments arguments);

// builtins/objects.c
// As isinstance().
bool is_instance(Interpreter *in, Value v, Value classes);

// builtins/slots.c
// A slot of a type in C as a special method, such as __len__, bound to `self`.
bool find_slot_method(Interpreter *in, const Type *type, Value self, const char *name, Value *found);
// A method of a class in C, as a function that takes the instance first.
bool find_native_method(Interpreter *in, const Class *class, const char *name, Value *found);
bool is_native_method(Value v);
