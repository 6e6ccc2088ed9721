// The Python values that ops take and give.
#pragma once

#include "graph/graph.h"

typedef enum {
  VALUE_NONE,
  VALUE_BOOL,
  VALUE_INT,
  VALUE_FLOAT,
  VALUE_COMPLEX,
  VALUE_STRING,
  VALUE_DTYPE,
  VALUE_ARRAY,
  VALUE_LIST,
  VALUE_TUPLE,
  VALUE_SLICE, // three items: start, stop and step
  VALUE_ELLIPSIS,
  VALUE_OBJECT, // a reader's own, such as a dict or a function
} ValueKind;

typedef struct Value Value;
typedef VEC(Value) ValueList;

// All names of one array share its cell, so that assigning into it shows under each.
typedef struct {
  Node *node;
} ArrayCell;

// A reader's objects start with this.
typedef struct {
  const char *type_name;
  const struct Type *type; // what it can do; NULL for nothing
} Object;

struct Value {
  ValueKind kind;
  union {
    __int128 integer; // also a bool's 0 or 1
    double real;
    struct {
      double re, im;
    } pair;
    const char *string;
    DType dtype;
    ArrayCell *array;
    ValueList *list; // of a list, a tuple or a slice
    Object *object;
  };
};

static inline Value none_value(void) { return (Value){.kind = VALUE_NONE}; }
static inline Value bool_value(bool b) { return (Value){.kind = VALUE_BOOL, .integer = b}; }
static inline Value int_value(__int128 i) { return (Value){.kind = VALUE_INT, .integer = i}; }
static inline Value float_value(double f) { return (Value){.kind = VALUE_FLOAT, .real = f}; }
static inline Value complex_value(double re, double im) {
  return (Value){.kind = VALUE_COMPLEX, .pair = {re, im}};
}
static inline Value string_value(const char *s) { return (Value){.kind = VALUE_STRING, .string = s}; }
static inline Value dtype_value(DType t) { return (Value){.kind = VALUE_DTYPE, .dtype = t}; }
Value array_value(Context *cx, Node *node);
// A list, tuple or slice with a copy of the items.
Value sequence_value(Context *cx, ValueKind kind, const Value *items, size_t count);

static inline bool value_is_number(Value v) { return v.kind >= VALUE_BOOL && v.kind <= VALUE_COMPLEX; }
static inline bool value_is_sequence(Value v) { return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE; }
// Python's name for its type, or an array's type and shape, for messages.
const char *value_type_text(Context *cx, Value value);
