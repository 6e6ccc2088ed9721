// The methods of the classes that are written in C, for their subclasses and for super().
#include <string.h>

#include "read/builtins/builtin.h"

static Value slot_length(Call *call) { return int_value(value_length(call->in, call->self)); }
static Value slot_item(Call *call) { return item_get(call->in, call->self, call->args[0]); }
static Value slot_contains(Call *call) {
  return bool_value(value_contains(call->in, call->self, call->args[0]));
}
static Value slot_iterate(Call *call) { return iterator_value(call->in, call->self); }

static Value slot_set_item(Call *call) {
  item_set(call->in, call->self, call->args[0], call->given[1] ? &call->args[1] : NULL);
  return none_value();
}

static const Builtin *slot_method(const Type *type, const char *name) {
  static const Builtin rows[] = {
      {"__len__", slot_length, TAKES_NOTHING},
      {"__getitem__", slot_item, TAKES(1, "key")},
      {"__setitem__", slot_set_item, TAKES(2, "key", "value")},
      {"__delitem__", slot_set_item, TAKES(1, "key")},
      {"__iter__", slot_iterate, TAKES_NOTHING},
      {"__contains__", slot_contains, TAKES(1, "value")},
      {0},
  };
  if (*name != '_' || type == &INSTANCE_TYPE || type == &CLASS_TYPE) return NULL;
  const bool has[] = {type->length, type->item, type->set_item, type->set_item, type->iterate, type->length};
  const Builtin *row = builtin_find(rows, name);
  return row && has[row - rows] ? row : NULL;
}

bool find_slot_method(Interpreter *in, const Type *type, Value self, const char *name, Value *found) {
  const Builtin *row = slot_method(type, name);
  if (row) *found = function_value(in, builtin_function(row, self));
  return row;
}

static Class *own_class(const Call *call) {
  Class *class = object_of(call->self, CLASS_TYPE);
  if (!class)
    fail_type(call->in, call->self,
              format_string(call->in->cx, "the first argument of %s", call->builtin->name), "a class");
  return class;
}

static bool is_mutable(const Class *builtin) {
  return builtin->native == &DICT_TYPE || builtin->native == &LIST_TYPE;
}

// A dict or a list is filled by __init__, and the other builtins here.
static Value object_new(Call *call) {
  Class *class = own_class(call);
  const Class *builtin = class->extends;
  if (builtin && (class->native || builtin->native == &CLASS_TYPE))
    raise_error(call->in, "TypeError", "cannot make a new %s this way", class->name);
  Value extended =
      builtin ? call_value(call->in, builtin->constructor, is_mutable(builtin) ? (Arguments){0} : call->extra)
              : none_value();
  return instance_new(call->in, class, extended);
}

static Value object_init(Call *call) {
  Interpreter *in = call->in;
  const Class *class = class_of(in, call->self), *builtin = class->extends;
  if (!call->extra.positional_count && !call->extra.keyword_count) return none_value();
  if (!builtin) raise_error(in, "TypeError", "%s() takes no arguments", class->name);
  if (!is_mutable(builtin)) return none_value();
  Value filling = call_value(in, builtin->constructor, call->extra);
  if (filling.kind == VALUE_LIST)
    *unwrapped(call->self).list = *filling.list;
  else
    dict_update(in, dict_of(call->self), filling);
  return none_value();
}

static Value object_init_subclass(Call *call) {
  (void)call;
  return none_value();
}

static Value own_instance(const Call *call) {
  if (!object_of(call->self, INSTANCE_TYPE))
    fail_type(call->in, call->self, "the owner of the attribute", "an instance");
  return call->self;
}

static Value object_get(Call *call) {
  const char *name = string_argument(call, 0);
  Value found;
  if (!instance_find(call->in, own_instance(call), name, &found)) fail_attribute(call->in, call->self, name);
  return found;
}

static Value object_set(Call *call) {
  instance_store(call->in, own_instance(call), string_argument(call, 0),
                 call->given[1] ? &call->args[1] : NULL);
  return none_value();
}

static Value type_call(Call *call) { return instantiate(call->in, own_class(call), call->extra); }

static Value dict_from_keys(Call *call) {
  Dict *dict = dict_new(call->in);
  Value key;
  for (Iterator keys = iterate(call->in, call->self); iterator_next(call->in, &keys, &key);)
    dict_put(call->in, dict, key, call->args[0]);
  return object_value(&dict->base);
}

// These take their first argument as it comes.
static const Builtin *class_method(const Type *type, const char *name) {
  static const Builtin of_object[] = {
      {"__delattr__", object_set, TAKES(1, "name")},
      {"__getattribute__", object_get, TAKES(1, "name")},
      {"__init__", object_init, TAKES(0, "*", "**")},
      {"__init_subclass__", object_init_subclass, TAKES_NOTHING},
      {"__new__", object_new, TAKES(0, "*", "**")},
      {"__setattr__", object_set, TAKES(2, "name", "value")},
      {0},
  };
  static const Builtin of_type[] = {{"__call__", type_call, TAKES(0, "*", "**")}, {0}};
  static const Builtin of_dict[] = {{"fromkeys", dict_from_keys, TAKES(0, "value")}, {0}};
  const Builtin *table = type == &INSTANCE_TYPE ? of_object
                         : type == &CLASS_TYPE  ? of_type
                         : type == &DICT_TYPE   ? of_dict
                                                : NULL;
  return table ? builtin_find(table, name) : NULL;
}

static bool bind_native(const Type *type, Value self, const char *name, Function *method) {
  const Builtin *row = class_method(type, name);
  if (!row) self = unwrapped(self);
  if (!row) row = slot_method(type, name);
  if (row) *method = builtin_function(row, self);
  return row || find_method(type, self, name, method);
}

static Value call_native_method(Interpreter *in, const Function *function, Arguments arguments) {
  const Class *class = function->data;
  if (!arguments.positional_count)
    raise_error(in, "TypeError", "%s.%s() needs an argument", class->name, function->name);
  Value self = *arguments.positional++;
  arguments.positional_count--;
  if (!class_method(class->native, function->name) && !is_subclass(in, class_of(in, self), class))
    fail_type(in, self, format_string(in->cx, "the first argument of %s.%s()", class->name, function->name),
              class->name);
  Function method;
  bind_native(class->native, self, function->name, &method);
  return method.call(in, &method, arguments);
}

bool find_native_method(Interpreter *in, const Class *class, const char *name, Value *found) {
  Function method;
  if (!bind_native(class->native, none_value(), name, &method)) return false;
  *found = function_value(in, (Function){.name = name, .call = call_native_method, .data = class});
  return true;
}

bool is_native_method(Value v) {
  const Function *function = object_of(v, FUNCTION_TYPE);
  return function && function->call == call_native_method;
}
