// Making classes: the class statement, the order of their bases, and the classes of the builtin types.
#include <string.h>

#include "read/text/classes.h"

static Class *class_shell(Interpreter *in, const char *name, Dict *attributes, const Value *bases,
                          size_t count) {
  Class *class = NEW(in->cx, Class);
  *class = (Class){object_header(&CLASS_TYPE), name, attributes,
                   .bases = sequence_value(in->cx, VALUE_TUPLE, bases, count)};
  PUSH(in->cx, &class->order, class);
  return class;
}

Class *native_class(Interpreter *in, const Type *type) {
  Class *class = map_get(&in->native_classes, &type, sizeof(Type *));
  if (class) return class;
  Class *base =
      type == &INSTANCE_TYPE ? NULL : native_class(in, type == &BOOL_TYPE ? &INT_TYPE : &INSTANCE_TYPE);
  Value base_value = base ? object_value(&base->base) : none_value();
  class = class_shell(in, type->name, dict_new(in), &base_value, base != NULL);
  class->native = type;
  if (base) {
    class->extends = class;
    FOR_EACH (ancestor, &base->order) PUSH(in->cx, &class->order, *ancestor);
  }
  Function constructor;
  if (type->constructor && find_predefined_function(type->constructor, &constructor))
    class->constructor = function_value(in, constructor);
  *map_slot(in->cx, &in->native_classes, &type, sizeof(Type *)) = class;
  return class;
}

Class *class_of(Interpreter *in, Value v) {
  const Instance *instance = object_of(v, INSTANCE_TYPE);
  const Class *class = object_of(v, CLASS_TYPE);
  return instance ? instance->class : class && class->meta ? class->meta : native_class(in, type_of(v));
}

bool is_subclass(Interpreter *in, const Class *class, const Class *base) {
  spend(in, class->order.count);
  FOR_EACH (ancestor, &class->order)
    if (*ancestor == base) return true;
  return false;
}

// What is left of one list in the merge of C3 linearisation.
typedef struct {
  Class **items;
  size_t count;
} Tail;

static bool waits_in_a_tail(Interpreter *in, const Tail *tails, size_t count, const Class *class) {
  for (const Tail *tail = tails; tail < tails + count; tail++) {
    spend(in, 1 + tail->count);
    for (size_t i = 1; i < tail->count; i++)
      if (tail->items[i] == class) return true;
  }
  return false;
}

// NULL once all are empty.
static Class *next_in_order(Interpreter *in, const Tail *tails, size_t count, const char *name) {
  bool is_empty = true;
  for (const Tail *tail = tails; tail < tails + count; tail++) {
    if (tail->count && !waits_in_a_tail(in, tails, count, *tail->items)) return *tail->items;
    is_empty &= !tail->count;
  }
  if (!is_empty) raise_error(in, "TypeError", "the bases of %s have no consistent order", name);
  return NULL;
}

// https://docs.python.org/3/howto/mro.html
static void order_bases(Interpreter *in, Class *class) {
  size_t count = class->bases.list->count;
  Tail *tails = NEW_ARRAY(in->cx, Tail, count + 1);
  tails[count] = (Tail){NEW_ARRAY(in->cx, Class *, count), count};
  for (size_t i = 0; i < count; i++) {
    Class *base = tails[count].items[i] = (Class *)class->bases.list->items[i].object;
    tails[i] = (Tail){base->order.items, base->order.count};
  }
  for (Class *next; (next = next_in_order(in, tails, count + 1, class->name));) {
    PUSH(in->cx, &class->order, next);
    for (Tail *tail = tails; tail <= tails + count; tail++)
      if (tail->count && *tail->items == next) *tail = (Tail){tail->items + 1, tail->count - 1};
  }
}

static void adopt_metaclass(Interpreter *in, Class *class, Class *meta) {
  if (!meta || meta->native || (class->meta && is_subclass(in, class->meta, meta))) return;
  if (class->meta && !is_subclass(in, meta, class->meta))
    raise_error(in, "TypeError", "the metaclasses of %s conflict", class->name);
  class->meta = meta;
}

static void inherit(Interpreter *in, Class *class, Value base_value) {
  static const Type *const extensible[] = {&DICT_TYPE, &LIST_TYPE,  &TUPLE_TYPE, &STRING_TYPE,
                                           &INT_TYPE,  &FLOAT_TYPE, &CLASS_TYPE};
  const Class *base = object_of(base_value, CLASS_TYPE);
  if (!base) fail_type(in, base_value, "a base", "a class");
  adopt_metaclass(in, class, base->meta);
  if (!base->extends) return;
  if (class->extends && class->extends != base->extends)
    raise_error(in, "TypeError", "%s cannot extend both %s and %s", class->name, class->extends->name,
                base->extends->name);
  class->extends = base->extends;
  for (size_t i = 0; i < COUNT_OF(extensible); i++)
    if (base->extends->native == extensible[i]) return;
  fail_lacking(in, "a class that extends %s is not supported in a graph", base->extends->name);
}

// Takes `metaclass=` out of the keywords.
static Arguments apply_keywords(Interpreter *in, Class *class, Arguments given) {
  const char **keywords = NEW_ARRAY(in->cx, const char *, given.keyword_count);
  Value *values = NEW_ARRAY(in->cx, Value, given.keyword_count);
  size_t count = 0;
  for (size_t i = 0; i < given.keyword_count; i++) {
    keywords[count] = given.keywords[i];
    values[count] = given.keyword_values[i];
    if (strcmp(keywords[count], "metaclass") != 0) {
      count++;
      continue;
    }
    Class *meta = object_of(values[count], CLASS_TYPE);
    if (!meta || !meta->extends || meta->extends->native != &CLASS_TYPE)
      fail_type(in, values[count], "a metaclass", "a subclass of type");
    adopt_metaclass(in, class, meta);
  }
  return (Arguments){.keywords = keywords, .keyword_values = values, .keyword_count = count};
}

// The hooks that Python calls on a new class.
static void announce(Interpreter *in, Class *class, Arguments keywords) {
  Value self = object_value(&class->base), ignored;
  if (special_method(in, self, "__new__"))
    fail_lacking(in, "a metaclass with __new__ is not supported in a graph");
  static const char *const never_called[] = {"__getattribute__", "__instancecheck__", "__prepare__"};
  for (size_t i = 0; i < COUNT_OF(never_called); i++)
    if (dict_find_name(in, class->attributes, never_called[i]))
      fail_lacking(in, "a class with %s is not supported in a graph", never_called[i]);
  size_t position = 0;
  for (const DictEntry *entry; (entry = dict_next(in, class->attributes, &position));)
    call_special(in, entry->value, "__set_name__", POSITIONAL(self, entry->key), &ignored);
  const char *hook = "__init_subclass__";
  call_value(in, bind_attribute(in, *class_lookup(in, class, 1, hook), hook, NULL, class), keywords);
  call_special(in, self, "__init__",
               POSITIONAL(string_value(class->name), class->bases, object_value(&class->attributes->base)),
               &ignored);
}

// `cell`, which may be NULL, gets the class before any of its methods can run.
static Value make_class(Interpreter *in, const char *name, Dict *attributes, Arguments arguments,
                        Variable *cell) {
  Value root = object_value(&native_class(in, &INSTANCE_TYPE)->base);
  size_t count = arguments.positional_count;
  Class *class = class_shell(in, name, attributes, count ? arguments.positional : &root, count ? count : 1);
  FOR_EACH (base, class->bases.list) inherit(in, class, *base);
  order_bases(in, class);
  if (cell) variable_set(cell, NULL, object_value(&class->base));
  announce(in, class, apply_keywords(in, class, arguments));
  return object_value(&class->base);
}

Value class_new(Interpreter *in, const char *name, Dict *attributes, Arguments arguments) {
  return make_class(in, name, attributes, arguments, NULL);
}

static Dict *attributes_of_body(Interpreter *in, const Definition *definition, Frame *frame) {
  Dict *attributes = dict_new(in), *annotations = dict_new(in);
  FOR_EACH (local, &definition->scope.locals) {
    Variable *variable = &frame->slots[(*local)->slot];
    if (variable_force(in, variable, (*local)->name))
      dict_put(in, attributes, string_value((*local)->name), variable->value);
  }
  FOR_EACH (annotation, &definition->annotations)
    dict_put(in, annotations, string_value(annotation->name), string_value(annotation->text));
  dict_put(in, attributes, string_value("__annotations__"), object_value(&annotations->base));
  return attributes;
}

static Value run_class_body(Interpreter *in, const Function *function, Arguments bases) {
  const Closure *body = function->data;
  Loc here = in->g->here;
  Frame *frame = frame_open(in, &body->definition->scope, body->frame);
  execute_block(in, frame, body->definition->body, NULL);
  in->g->here = here;
  return make_class(in, function->name, attributes_of_body(in, body->definition, frame), bases,
                    &frame->slots[0]);
}

Value evaluate_class(Interpreter *in, Frame *frame, const Expr *expr) {
  Closure body = {expr->definition, frame, NULL};
  Function function = {object_header(&FUNCTION_TYPE), expr->name, run_class_body, .data = &body};
  return call_with_expressions(in, frame, object_value(&function.base), expr->definition->bases, expr->at);
}
