// Functions as values: those in C, ops, and methods bound to an instance.
#include <string.h>

#include "read/text/classes.h"

Value function_value(Interpreter *in, Function function) {
  Function *copy = COPY_ARRAY(in->cx, &function, 1);
  copy->base = object_header(&FUNCTION_TYPE);
  return object_value(&copy->base);
}

// Ops take a range where they take a list, and a named tuple or an enum's member as the value that it
// extends.
static Value op_argument(Interpreter *in, Value value) {
  return object_of(value, RANGE_TYPE) ? list_from(in, value) : unwrapped(value);
}

// A method takes its array first.
static Value call_op_function(Interpreter *in, const Function *function, Arguments arguments) {
  Value room[FEW_ARGUMENTS], keyword_room[FEW_ARGUMENTS];
  ValueList positional = {room, 0, FEW_ARGUMENTS}, values = {keyword_room, 0, FEW_ARGUMENTS};
  if (function->self.kind == VALUE_ARRAY) PUSH(in->cx, &positional, function->self);
  for (size_t i = 0; i < arguments.positional_count; i++)
    PUSH(in->cx, &positional, op_argument(in, arguments.positional[i]));
  for (size_t i = 0; i < arguments.keyword_count; i++)
    PUSH(in->cx, &values, op_argument(in, arguments.keyword_values[i]));
  return call_op(
      in, function->data,
      (Arguments){positional.items, positional.count, arguments.keywords, values.items, values.count});
}

Function op_function(const Op *op, Value self) {
  return (Function){.name = op_name(op), .call = call_op_function, .data = op, .self = self};
}

Value call_with_self(Interpreter *in, Value function, Value self, Arguments arguments) {
  Value room[2 * FEW_ARGUMENTS] = {self};
  ValueList positional = {room, 1, COUNT_OF(room)};
  list_splice(in, &positional, 1, 0, arguments.positional, arguments.positional_count);
  arguments.positional = positional.items;
  arguments.positional_count = positional.count;
  return call_value(in, function, arguments);
}

static Value call_bound(Interpreter *in, const Function *method, Arguments arguments) {
  return call_with_self(in, object_value((Object *)method->data), method->self, arguments);
}

Value bound_method(Interpreter *in, Value function, Value self) {
  if (function.kind != VALUE_OBJECT) fail_type(in, function, "a method", "a function");
  const Function *inner = object_of(function, FUNCTION_TYPE);
  return function_value(in, (Function){.name = inner ? inner->name : "method",
                                       .call = call_bound,
                                       .data = function.object,
                                       .self = self});
}

bool is_callable(Interpreter *in, Value v) {
  return object_of(v, INSTANCE_TYPE) ? special_method(in, v, "__call__") != NULL : type_of(v)->call != NULL;
}

static Value call_function(Interpreter *in, Value self, Arguments arguments) {
  const Function *function = (Function *)self.object;
  if (function->call == call_bound) return call_bound(in, function, arguments);
  enter_call(in);
  Value result = function->call(in, function, arguments);
  leave_call(in);
  return result;
}

static bool inner_attribute(Interpreter *in, const Function *method, const char *name, Value *found) {
  descend(in);
  bool exists = attribute_find(in, object_value((Object *)method->data), name, found);
  ascend(in);
  return exists;
}

static bool function_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  Function *function = (Function *)self.object;
  const Value *own = dict_find_name(in, function->attributes, name);
  bool is_bound = function->call == call_bound;
  if (own)
    *found = *own;
  else if (!strcmp(name, "__name__") || !strcmp(name, "__qualname__"))
    *found = string_value(function->name);
  else if (!strcmp(name, "__call__"))
    *found = self;
  else if (!strcmp(name, "__doc__"))
    *found = none_value();
  else if (is_bound && !strcmp(name, "__self__"))
    *found = function->self;
  else if (is_bound && !strcmp(name, "__func__"))
    *found = object_value((Object *)function->data);
  else
    return is_bound && inner_attribute(in, function, name, found);
  return true;
}

static void set_function_attribute(Interpreter *in, Value self, const char *name, const Value *value) {
  attribute_store(in, self, &((Function *)self.object)->attributes, name, value);
}

// A method is bound anew each time that it is read.
static bool functions_equal(Interpreter *in, Value self, Value other) {
  const Function *a = (Function *)self.object, *b = (Function *)other.object;
  return a == b || (a->call == call_bound && b->call == call_bound && a->data == b->data &&
                    compare_values(in, OPERATOR_IS, a->self, b->self));
}

static void append_function(Interpreter *in, Text *text, Value self) {
  (void)in;
  text_printf(text, "<function %s>", ((Function *)self.object)->name);
}

const Type FUNCTION_TYPE = {
    "function",
    .attribute = function_attribute,
    .set_attribute = set_function_attribute,
    .equals = functions_equal,
    .append_repr = append_function,
    .call = call_function,
};
