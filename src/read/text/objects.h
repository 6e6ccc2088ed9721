// The values that only the interpreter has, and containers of every kind.
#pragma once

#include "read/text/types.h"

typedef struct DictEntry {
  Value key, value;
  bool is_removed, is_inexact;
  struct DictEntry *rival; // an earlier one whose key has the same __hash__
} DictEntry;

typedef struct {
  Object base;
  Map by_key;
  VEC(DictEntry *) entries; // in the order of insertion
  size_t count;
} Dict;

typedef struct {
  Object base;
  int64_t start, stop, step, count;
} Range;

typedef struct Function {
  Object base;
  const char *name;
  Value (*call)(Interpreter *in, const struct Function *function, Arguments arguments);
  const void *data;
  Value self;       // of a method; otherwise None
  Dict *attributes; // those assigned to it, or NULL
} Function;

// types.c
_Noreturn void fail_no_items(Interpreter *in, Value v);
// Slots for a type that has nothing faster.
Iterator iterate_by_index(Interpreter *in, Value source);
bool iteration_contains(Interpreter *in, Value container, Value wanted);

// dict.c
Dict *dict_new(Interpreter *in);
// NULL if the key is absent.
Value *dict_find(Interpreter *in, Dict *dict, Value key);
Value dict_get(Interpreter *in, Dict *dict, Value key);
void dict_put(Interpreter *in, Dict *dict, Value key, Value value);
void dict_remove(Interpreter *in, Dict *dict, Value key);
// From a dict, or from pairs.
void dict_update(Interpreter *in, Dict *dict, Value source);
// The next entry from `*position`, which starts at 0. NULL at the end.
DictEntry *dict_next(Interpreter *in, const Dict *dict, size_t *position);

Value *dict_find_name(Interpreter *in, Dict *dict, const char *name);
void dict_offer_keys(Interpreter *in, const Dict *dict, Suggestion *nearest);
// The dict that a value is, or that an instance extends. NULL if none.
Dict *dict_of(Value v);
// Equal for equal keys, and distinct for others.
__int128 value_hash(Interpreter *in, Value key);

// sequences.c
// The items as a new list.
Value list_from(Interpreter *in, Value source);
void list_extend(Interpreter *in, ValueList *list, Value source);
static inline Value empty_list(Interpreter *in) { return sequence_value(in->cx, VALUE_LIST, NULL, 0); }
static inline Value pair_value(Interpreter *in, Value first, Value second) {
  return sequence_value(in->cx, VALUE_TUPLE, (Value[]){first, second}, 2);
}
// Replaces `removed` items from `start` by `added` others.
void list_splice(Interpreter *in, ValueList *list, size_t start, size_t removed, const Value *items,
                 size_t added);
// The position of an index into a sequence of `length` items; a negative one counts from the end.
int64_t checked_position(Interpreter *in, Value container, Value index, int64_t length);
// The items of any container that a slice picks: a tuple of a tuple, otherwise a list.
Value slice_of_sequence(Interpreter *in, Value sequence, Value slice);
// How many items are equal from the start.
size_t common_items(Interpreter *in, const ValueList *a, const ValueList *b);

// range.c
Value range_value(Interpreter *in, int64_t start, int64_t stop, int64_t step);

// string.c
// strlen, with the steps that a pass over the string costs.
size_t string_size(Interpreter *in, const char *string);

// array_type.c
Value shape_tuple(Interpreter *in, Shape shape);

// functions.c
#define FEW_ARGUMENTS 4 // as many are gathered on the stack
Value function_value(Interpreter *in, Function function);
Function op_function(const Op *op, Value self);
// Calls `function` with `self` before the other arguments.
Value call_with_self(Interpreter *in, Value function, Value self, Arguments arguments);
Value bound_method(Interpreter *in, Value function, Value self);
bool is_callable(Interpreter *in, Value v);

// closures.c
typedef struct {
  Definition *definition;
  Frame *frame;
  Value *defaults; // by parameter
} Closure;

// NULL unless `v` came from a def or a lambda.
const Closure *closure_of(Value v);

// attributes.c
// Among those that `type` has in C.
bool find_method(const Type *type, Value self, const char *name, Function *method);
// Assigns or deletes in the attributes that `owner` keeps, which start as NULL.
void attribute_store(Interpreter *in, Value owner, Dict **attributes, const char *name, const Value *value);

// predefined.c
// Also for the name of a class, whose constructor it gives.
bool find_predefined_function(const char *name, Function *function);
