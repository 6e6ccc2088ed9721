// Declaring inputs, alike in JSON and in text.
#pragma once

#include "base/json.h"
#include "read/text/interpreter.h"

// One part of a declaration and its place. It is None if left out.
typedef struct {
  Value value;
  Loc at;
} Given;

typedef struct {
  Given name, dtype, shape, data, file, normal, uniform;
} InputDeclaration;

Node *declare_input(Interpreter *in, const InputDeclaration *input);
// Of a number or nested lists, going by their first items.
Shape shape_of_data(Context *cx, Value data);
// A type, or its name.
DType dtype_from_value(Context *cx, Given given);
// Of bool or an integer type.
typedef struct {
  __int128 least, greatest;
} IntegerRange;
IntegerRange integer_range(DType dtype);

// JSON as a Python value. `read_other` reads its strings and objects.
typedef Value JsonHook(void *argument, const Json *json);
Value value_from_json(Context *cx, const Json *json, JsonHook *read_other, void *argument);
// {"re": ..., "im": ...}
Value complex_from_json(Context *cx, const Json *object);
// An input's `data`, in which "nan", "inf" and "-inf" are numbers.
Value data_from_json(Context *cx, const Json *json);
// Fails on a key that is neither "comment" nor one of the NULL-terminated `known`.
void check_json_keys(Context *cx, const Json *object, const char *const *known);
