// The slots of instances and of classes. Each asks for a special method, and then the value that is extended.
#include <string.h>

#include "read/text/modules.h"

Value instance_new(Interpreter *in, Class *class, Value extended) {
  Instance *instance = NEW(in->cx, Instance);
  *instance = (Instance){{class->name, &INSTANCE_TYPE}, class, .extended = extended};
  return object_value(&instance->base);
}

static bool is_extension(Value self) {
  return unwrapped(self).kind != VALUE_OBJECT || unwrapped(self).object != self.object;
}

static Value extended(Interpreter *in, Value self) {
  if (!is_extension(self)) fail_no_items(in, self);
  return unwrapped(self);
}

static int64_t special_length(Interpreter *in, Value self) {
  Value length;
  if (!call_special(in, self, "__len__", (Arguments){0}, &length))
    return value_length(in, extended(in, self));
  int64_t count = index_from(in, length, "the result of __len__");
  if (count < 0) raise_error(in, "ValueError", "__len__ gave a negative number");
  return count;
}

static bool special_truth(Interpreter *in, Value self) {
  Value truth;
  if (call_special(in, self, "__bool__", (Arguments){0}, &truth)) {
    if (truth.kind != VALUE_BOOL) fail_type(in, truth, "the result of __bool__", "a bool");
    return truth.integer;
  }
  if (special_method(in, self, "__len__")) return special_length(in, self);
  return !is_extension(self) || is_true(in, unwrapped(self));
}

static Value instance_item(Interpreter *in, Value self, Value index) {
  Value item;
  if (call_special(in, self, "__getitem__", POSITIONAL(index), &item)) return item;
  if (dict_of(self) && !dict_find(in, dict_of(self), index) &&
      call_special(in, self, "__missing__", POSITIONAL(index), &item))
    return item;
  return item_get(in, extended(in, self), index);
}

static void set_special_item(Interpreter *in, Value self, Value index, const Value *value) {
  Value ignored;
  if (value ? !call_special(in, self, "__setitem__", POSITIONAL(index, *value), &ignored)
            : !call_special(in, self, "__delitem__", POSITIONAL(index), &ignored))
    item_set(in, extended(in, self), index, value);
}

typedef struct {
  Interpreter *in;
  Iterator *iterator;
  Value item;
} Advance;

static void call_next(void *argument) {
  Advance *a = argument;
  a->item = call_value(a->in, attribute_get(a->in, a->iterator->source, "__next__"), (Arguments){0});
}

static void get_next_item(void *argument) {
  Advance *a = argument;
  a->item = item_get(a->in, a->iterator->source, int_value(a->iterator->position++));
}

static bool next_by_method(Interpreter *in, Iterator *iterator, Value *item) {
  Advance advance = {in, .iterator = iterator};
  if (raises(in, "StopIteration", call_next, &advance)) return false;
  *item = advance.item;
  return true;
}

static bool next_by_item(Interpreter *in, Iterator *iterator, Value *item) {
  Advance advance = {in, .iterator = iterator};
  if (raises(in, "IndexError", get_next_item, &advance)) return false;
  *item = advance.item;
  return true;
}

static Iterator special_iterate(Interpreter *in, Value self) {
  Value source;
  if (!call_special(in, self, "__iter__", (Arguments){0}, &source)) {
    if (!is_extension(self) && special_method(in, self, "__getitem__"))
      return (Iterator){next_by_item, .source = self};
    return iterate(in, extended(in, self));
  }
  if (special_method(in, source, "__next__")) return (Iterator){next_by_method, .source = source};
  if (object_of(source, INSTANCE_TYPE) || object_of(source, CLASS_TYPE))
    fail_type(in, source, "the result of __iter__", "an iterator");
  return iterate(in, source);
}

static bool special_contains(Interpreter *in, Value self, Value wanted) {
  Value answer;
  if (call_special(in, self, "__contains__", POSITIONAL(wanted), &answer)) return is_true(in, answer);
  return is_extension(self) ? value_contains(in, unwrapped(self), wanted)
                            : iteration_contains(in, self, wanted);
}

static void append_special_repr(Interpreter *in, Text *text, Value self) {
  Value repr;
  if (call_special(in, self, "__repr__", (Arguments){0}, &repr))
    text_append(text, string_from(in, repr, "the result of __repr__"));
  else if (object_of(self, CLASS_TYPE))
    text_printf(text, "<class '%s'>", ((Class *)self.object)->name);
  else if (is_extension(self))
    append_repr(in, text, unwrapped(self));
  else
    text_printf(text, "<%s object>", self.object->type_name);
}

static bool instance_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  return instance_find(in, self, name, found) ||
         call_special(in, self, "__getattr__", POSITIONAL(string_value(name)), found);
}

static void set_instance_attribute(Interpreter *in, Value self, const char *name, const Value *value) {
  Value key = string_value(name), ignored;
  if (value ? !call_special(in, self, "__setattr__", POSITIONAL(key, *value), &ignored)
            : !call_special(in, self, "__delattr__", POSITIONAL(key), &ignored))
    instance_store(in, self, name, value);
}

static void offer_attributes(Interpreter *in, Value self, Suggestion *nearest) {
  const Instance *instance = object_of(self, INSTANCE_TYPE);
  if (in->catchers) return; // most likely hasattr, which shows no message
  if (instance) dict_offer_keys(in, instance->attributes, nearest);
  dict_offer_keys(in, dict_of(self), nearest);
  const Class *class = instance ? instance->class : (Class *)self.object;
  FOR_EACH (ancestor, &class->order) dict_offer_keys(in, (*ancestor)->attributes, nearest);
}

static Value call_instance(Interpreter *in, Value self, Arguments arguments) {
  Value result;
  if (!call_special(in, self, "__call__", arguments, &result))
    raise_error(in, "TypeError", "cannot call %s", self.object->type_name);
  return result;
}

#define SPECIAL_SLOTS                                                                                        \
  .offer_attributes = offer_attributes, .length = special_length, .set_item = set_special_item,              \
  .iterate = special_iterate, .contains = special_contains, .is_true = special_truth,                        \
  .append_repr = append_special_repr

const Type INSTANCE_TYPE = {
    "object",
    "object",
    .attribute = instance_attribute,
    .set_attribute = set_instance_attribute,
    .item = instance_item,
    .call = call_instance,
    SPECIAL_SLOTS,
};

static Value order_tuple(Interpreter *in, const Class *class) {
  Value tuple = sequence_value(in->cx, VALUE_TUPLE, NULL, 0);
  FOR_EACH (ancestor, &class->order) PUSH(in->cx, tuple.list, object_value(&(*ancestor)->base));
  return tuple;
}

static bool class_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  Class *class = (Class *)self.object;
  const Value *shared;
  if (!strcmp(name, "__name__") || !strcmp(name, "__qualname__"))
    *found = string_value(class->name);
  else if (!strcmp(name, "__dict__"))
    *found = object_value(&class->attributes->base);
  else if (!strcmp(name, "__bases__"))
    *found = class->bases;
  else if (!strcmp(name, "__mro__"))
    *found = order_tuple(in, class);
  else if ((shared = class_lookup(in, class, 0, name)))
    *found = bind_attribute(in, *shared, name, NULL, class);
  else if ((shared = special_method(in, self, name)))
    *found = bind_attribute(in, *shared, name, &self, class->meta);
  else
    return false;
  return true;
}

static void set_class_attribute(Interpreter *in, Value self, const char *name, const Value *value) {
  Class *class = (Class *)self.object;
  if (class->native) raise_error(in, "TypeError", "the class %s cannot be changed", class->name);
  attribute_store(in, self, &class->attributes, name, value);
}

// list[int] is list: nothing here looks at the parameters of a type.
static Value class_item(Interpreter *in, Value self, Value index) {
  Value found;
  if (call_special(in, self, "__getitem__", POSITIONAL(index), &found)) return found;
  if (class_attribute(in, self, "__class_getitem__", &found)) return call_value(in, found, POSITIONAL(index));
  if (!((Class *)self.object)->extends) fail_no_items(in, self);
  return self;
}

Value instantiate(Interpreter *in, Class *class, Arguments arguments) {
  Value self = object_value(&class->base);
  Value instance = call_with_self(in, attribute_get(in, self, "__new__"), self, arguments);
  if (!object_of(instance, INSTANCE_TYPE) || !is_subclass(in, class_of(in, instance), class)) return instance;
  bool has_own_new = !is_native_method(*class_lookup(in, class, 0, "__new__"));
  if (!has_own_new || special_method(in, instance, "__init__"))
    call_value(in, attribute_get(in, instance, "__init__"), arguments);
  return instance;
}

static Value call_class(Interpreter *in, Value self, Arguments arguments) {
  Class *class = (Class *)self.object;
  Value result;
  if (class->constructor.kind != VALUE_NONE) return call_value(in, class->constructor, arguments);
  if (class->native && class->extends) raise_error(in, "TypeError", "cannot make a new %s", class->name);
  return call_special(in, self, "__call__", arguments, &result) ? result : instantiate(in, class, arguments);
}

const Type CLASS_TYPE = {
    "type",
    "type",
    .attribute = class_attribute,
    .set_attribute = set_class_attribute,
    .item = class_item,
    .call = call_class,
    SPECIAL_SLOTS,
};
