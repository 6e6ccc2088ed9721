// What each type of value can do, as a table. An empty slot is an operation that the type lacks.
#pragma once

#include "read/text/interpreter.h"

typedef struct Iterator {
  bool (*next)(Interpreter *in, struct Iterator *iterator, Value *item);
  Value source;
  size_t position, length;
} Iterator;

#define MAX_METHOD_TABLES 2

// Where a slot takes the address of a value, NULL stands for `del`.
typedef struct Type {
  const char *name;
  const char *constructor; // the predefined name of its class, or NULL
  const struct Builtin *methods[MAX_METHOD_TABLES];
  bool (*attribute)(Interpreter *in, Value self, const char *name, Value *found);
  void (*set_attribute)(Interpreter *in, Value self, const char *name, const Value *value);
  void (*offer_attributes)(Interpreter *in, Value self, Suggestion *nearest);
  int64_t (*length)(Interpreter *in, Value self);
  Value (*item)(Interpreter *in, Value self, Value index);
  void (*set_item)(Interpreter *in, Value self, Value index, const Value *value);
  Iterator (*iterate)(Interpreter *in, Value self);
  bool (*contains)(Interpreter *in, Value self, Value wanted); // without it, by iterating
  bool (*equals)(Interpreter *in, Value self, Value other); // for two of this type; without it, by identity
  bool (*is_true)(Interpreter *in, Value self);             // without it, by length
  void (*append_repr)(Interpreter *in, Text *text, Value self);
  Value (*call)(Interpreter *in, Value self, Arguments arguments);
} Type;

extern const Type NONE_TYPE, ELLIPSIS_TYPE, BOOL_TYPE, INT_TYPE, FLOAT_TYPE, COMPLEX_TYPE, STRING_TYPE,
    LIST_TYPE, TUPLE_TYPE, SLICE_TYPE, RANGE_TYPE, DICT_TYPE, ITERATOR_TYPE, DTYPE_TYPE, ARRAY_TYPE,
    ARRAY_AT_TYPE, FUNCTION_TYPE, MODULE_TYPE, CLASS_TYPE, INSTANCE_TYPE, SUPER_TYPE, OPAQUE_TYPE;

const Type *type_of(Value v);
// The type whose class has this predefined name, or NULL.
const Type *type_constructed_by(const char *name);

static inline Value object_value(Object *object) { return (Value){.kind = VALUE_OBJECT, .object = object}; }
static inline Object object_header(const Type *type) { return (Object){type->name, type}; }
// The object, or NULL if `v` is of another type.
#define object_of(v, TYPE) object_of_type(v, &(TYPE))
static inline void *object_of_type(Value v, const Type *type) {
  return v.kind == VALUE_OBJECT && v.object->type == type ? v.object : NULL;
}

// These go through the table, and fail where the slot is empty.
int64_t value_length(Interpreter *in, Value container);
Value item_get(Interpreter *in, Value container, Value index);
void item_set(Interpreter *in, Value container, Value index, const Value *value);
Iterator iterate(Interpreter *in, Value source);
bool iterator_next(Interpreter *in, Iterator *iterator, Value *item);
bool value_contains(Interpreter *in, Value container, Value wanted);

// attributes.c
Value attribute_get(Interpreter *in, Value owner, const char *name);
// False if there is none. A property may still raise an AttributeError.
bool attribute_find(Interpreter *in, Value owner, const char *name, Value *found);
void attribute_set(Interpreter *in, Value owner, const char *name, const Value *value);
_Noreturn void fail_attribute(Interpreter *in, Value owner, const char *name);
