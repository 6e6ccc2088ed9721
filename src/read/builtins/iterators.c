// iter() and next().
#include "read/builtins/builtin.h"

typedef struct {
  Object base;
  Iterator state;
} IteratorObject;

static bool next_of_object(Interpreter *in, Iterator *iterator, Value *item) {
  return iterator_next(in, &((IteratorObject *)iterator->source.object)->state, item);
}

static Iterator iterate_object(Interpreter *in, Value self) {
  (void)in;
  return (Iterator){next_of_object, .source = self};
}

const Type ITERATOR_TYPE = {"iterator", .iterate = iterate_object};

Value iterator_value(Interpreter *in, Value source) {
  if (object_of(source, ITERATOR_TYPE)) return source;
  Iterator state = iterate(in, source);
  if (object_of(state.source, ITERATOR_TYPE) || special_method(in, state.source, "__next__"))
    return state.source;
  IteratorObject *iterator = NEW(in->cx, IteratorObject);
  *iterator = (IteratorObject){object_header(&ITERATOR_TYPE), state};
  return object_value(&iterator->base);
}

static Value builtin_iter(Call *call) { return iterator_value(call->in, call->args[0]); }

static void call_next_method(void *argument) {
  Call *call = argument;
  if (!call_special(call->in, call->args[0], "__next__", (Arguments){0}, &call->args[1]))
    fail_type(call->in, call->args[0], "the argument of next()", "an iterator");
}

// A generator expression, a zip and their kin are lists here, which next() uses up from the front.
static bool take_first(ValueList *list, Value *item) {
  if (!list->count) return false;
  *item = list->items[0];
  *list = (ValueList){list->items + 1, list->count - 1, list->count - 1};
  return true;
}

static Value builtin_next(Call *call) {
  IteratorObject *iterator = object_of(call->args[0], ITERATOR_TYPE);
  bool has_item = iterator ? iterator_next(call->in, &iterator->state, &call->args[1])
                  : call->args[0].kind == VALUE_LIST
                      ? take_first(call->args[0].list, &call->args[1])
                      : !raises(call->in, "StopIteration", call_next_method, call);
  if (!has_item && !call->given[1]) raise_error(call->in, "StopIteration", "next() found no more items");
  return call->args[1];
}

const Builtin iterator_builtins[] = {
    {"iter", builtin_iter, TAKES(1, "iterable")},
    {"next", builtin_next, TAKES(1, "iterator", "default")},
    {0},
};
