// Python's builtins over classes and attributes, and what the embedded library needs of the interpreter.
#include "read/builtins/builtin.h"

static bool class_matches(Interpreter *in, const Class *class, Value classes) {
  const Class *base = object_of(classes, CLASS_TYPE);
  Value answer;
  descend(in);
  bool matches = base && is_subclass(in, class, base);
  if (classes.kind == VALUE_TUPLE) {
    FOR_EACH (item, classes.list) matches = matches || class_matches(in, class, *item);
  } else if (call_special(in, classes, "__subclasscheck__", POSITIONAL(object_value((Object *)class)),
                          &answer)) {
    matches = matches || is_true(in, answer);
  } else if (!base) {
    fail_type(in, classes, "the second argument of isinstance()", "a type such as int, list or mx.array");
  }
  ascend(in);
  return matches;
}

bool is_instance(Interpreter *in, Value v, Value classes) {
  return class_matches(in, class_of(in, v), classes);
}

static Value builtin_isinstance(Call *call) {
  return bool_value(is_instance(call->in, call->args[0], call->args[1]));
}

static Value builtin_issubclass(Call *call) {
  const Class *class = object_of(call->args[0], CLASS_TYPE);
  if (!class) fail_type(call->in, call->args[0], "the first argument of issubclass()", "a class");
  return bool_value(class_matches(call->in, class, call->args[1]));
}

static Value builtin_type(Call *call) {
  Interpreter *in = call->in;
  if (!call->given[1]) return object_value(&class_of(in, call->args[0])->base);
  const ValueList *bases = list_from(in, call->args[1]).list;
  Dict *attributes = dict_new(in);
  dict_update(in, attributes, call->args[2]);
  return class_new(in, string_argument(call, 0), attributes,
                   (Arguments){.positional = bases->items, .positional_count = bases->count});
}

static Value builtin_super(Call *call) { return super_value(call->in, call->args[0], call->args[1]); }
static Value builtin_callable(Call *call) { return bool_value(is_callable(call->in, call->args[0])); }
static Value builtin_hash(Call *call) { return int_value(value_hash(call->in, call->args[0])); }
static Value builtin_vars(Call *call) { return attribute_get(call->in, call->args[0], "__dict__"); }

static Value builtin_id(Call *call) {
  Value v = call->args[0];
  if (v.kind == VALUE_ARRAY) return int_value((uintptr_t)v.array);
  if (v.kind == VALUE_OBJECT) return int_value((uintptr_t)v.object);
  return value_is_sequence(v) || v.kind == VALUE_SLICE ? int_value((uintptr_t)v.list) : builtin_hash(call);
}

typedef struct {
  const Call *call;
  Value found;
  bool exists;
} Probe;

static void probe_attribute(void *argument) {
  Probe *p = argument;
  p->exists = attribute_find(p->call->in, p->call->args[0], string_argument(p->call, 1), &p->found);
}

static bool has_attribute(const Call *call, Value *found) {
  Probe probe = {.call = call};
  if (raises(call->in, "AttributeError", probe_attribute, &probe) || !probe.exists) return false;
  *found = probe.found;
  return true;
}

static Value builtin_hasattr(Call *call) { return bool_value(has_attribute(call, &(Value){0})); }

static Value builtin_getattr(Call *call) {
  if (!call->given[2]) return attribute_get(call->in, call->args[0], string_argument(call, 1));
  has_attribute(call, &call->args[2]);
  return call->args[2];
}

static Value builtin_setattr(Call *call) {
  attribute_set(call->in, call->args[0], string_argument(call, 1), call->given[2] ? &call->args[2] : NULL);
  return none_value();
}

static Value builtin_bind(Call *call) { return bound_method(call->in, call->args[0], call->args[1]); }

static Value builtin_lack(Call *call) { fail_lacking(call->in, "%s", string_argument(call, 0)); }

static Value builtin_at_end(Call *call) {
  PUSH(call->in->cx, &call->in->finishers, call->args[0]);
  return none_value();
}

// In the order of inspect.Parameter's kinds.
enum { POSITIONAL_ONLY, POSITIONAL_OR_KEYWORD, VAR_POSITIONAL, KEYWORD_ONLY, VAR_KEYWORD };

static void add_parameter(Interpreter *in, Value list, const char *name, int kind,
                          const Value *default_value) {
  Value row[] = {string_value(name), int_value(kind), default_value ? *default_value : none_value()};
  PUSH(in->cx, list.list, sequence_value(in->cx, VALUE_TUPLE, row, default_value ? 3 : 2));
}

// The name, the kind and any default of each parameter of a def or a lambda. None for anything else.
static Value builtin_parameters(Call *call) {
  Interpreter *in = call->in;
  const Closure *closure = closure_of(call->args[0]);
  if (!closure) return none_value();
  const Definition *definition = closure->definition;
  Value list = empty_list(in);
  for (size_t i = 0; i <= definition->parameters.count; i++) {
    if (i == definition->positional && definition->rest)
      add_parameter(in, list, definition->rest->name, VAR_POSITIONAL, NULL);
    if (i == definition->parameters.count) break;
    const Parameter *parameter = &definition->parameters.items[i];
    int kind = i < definition->positional_only ? POSITIONAL_ONLY
               : i < definition->positional    ? POSITIONAL_OR_KEYWORD
                                               : KEYWORD_ONLY;
    add_parameter(in, list, parameter->name, kind, parameter->default_value ? &closure->defaults[i] : NULL);
  }
  if (definition->keywords) add_parameter(in, list, definition->keywords->name, VAR_KEYWORD, NULL);
  return list;
}

const Builtin object_builtins[] = {
    {"callable", builtin_callable, TAKES(1, "value")},
    {"delattr", builtin_setattr, TAKES(2, "object", "name")},
    {"getattr", builtin_getattr, TAKES(2, "object", "name", "default")},
    {"hasattr", builtin_hasattr, TAKES(2, "object", "name")},
    {"hash", builtin_hash, TAKES(1, "value")},
    {"id", builtin_id, TAKES(1, "value")},
    {"isinstance", builtin_isinstance, TAKES(2, "value", "type")},
    {"issubclass", builtin_issubclass, TAKES(2, "class", "base")},
    {"setattr", builtin_setattr, TAKES(3, "object", "name", "value")},
    {"super", builtin_super, TAKES(2, "class", "self")},
    {"type", builtin_type, TAKES(1, "name", "bases", "attributes")},
    {"vars", builtin_vars, TAKES(1, "object")},
    // For the embedded library.
    {"_at_end", builtin_at_end, TAKES(1, "function")},
    {"_bind", builtin_bind, TAKES(2, "function", "self")},
    {"_import", builtin_import, TAKES(1, "name")},
    {"_lack", builtin_lack, TAKES(1, "message")},
    {"_parameters", builtin_parameters, TAKES(1, "function")},
    {0},
};
