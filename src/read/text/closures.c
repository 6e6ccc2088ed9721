// A def or a lambda as a value, and binding arguments to its parameters.
#include <string.h>

#include "read/text/objects.h"

static void bind_positional(Interpreter *in, const Definition *definition, Frame *frame,
                            Arguments arguments) {
  size_t given = arguments.positional_count,
         named = given < definition->positional ? given : definition->positional;
  for (size_t i = 0; i < named; i++)
    frame->slots[definition->parameters.items[i].slot] = (Variable){arguments.positional[i], .is_set = true};
  if (definition->rest) {
    Value rest = sequence_value(in->cx, VALUE_TUPLE, given > named ? arguments.positional + named : NULL,
                                given - named);
    frame->slots[definition->rest->slot] = (Variable){rest, .is_set = true};
  } else if (given > named) {
    raise_error(in, "TypeError", "%s() takes %zu positional arguments, but got %zu", definition->name, named,
                given);
  }
}

static const Parameter *find_parameter(Interpreter *in, const Definition *definition, const char *keyword) {
  spend(in, definition->parameters.count);
  for (size_t i = definition->positional_only; i < definition->parameters.count; i++)
    if (!strcmp(definition->parameters.items[i].name, keyword)) return &definition->parameters.items[i];
  if (definition->keywords) return NULL;
  Suggestion nearest = {.wrong = keyword};
  for (size_t i = definition->positional_only; i < definition->parameters.count; i++)
    suggestion_offer(&nearest, definition->parameters.items[i].name);
  raise_error(in, "TypeError", "%s() has no keyword '%s'%s", definition->name, keyword,
              suggestion_text(in->cx, &nearest));
}

static void bind_keywords(Interpreter *in, const Definition *definition, Frame *frame, Arguments arguments) {
  Dict *others = definition->keywords ? dict_new(in) : NULL;
  if (others)
    frame->slots[definition->keywords->slot] = (Variable){object_value(&others->base), .is_set = true};
  for (size_t i = 0; i < arguments.keyword_count; i++) {
    Value keyword = string_value(arguments.keywords[i]);
    const Parameter *parameter = find_parameter(in, definition, keyword.string);
    if (parameter ? frame->slots[parameter->slot].is_set : dict_find(in, others, keyword) != NULL)
      raise_error(in, "TypeError", "%s() got two values for '%s'", definition->name, keyword.string);
    if (parameter)
      frame->slots[parameter->slot] = (Variable){arguments.keyword_values[i], .is_set = true};
    else
      dict_put(in, others, keyword, arguments.keyword_values[i]);
  }
}

static void bind_defaults(Interpreter *in, const Closure *closure, Frame *frame) {
  const Definition *definition = closure->definition;
  for (size_t i = 0; i < definition->parameters.count; i++) {
    const Parameter *parameter = &definition->parameters.items[i];
    if (frame->slots[parameter->slot].is_set) continue;
    if (!parameter->default_value)
      raise_error(in, "TypeError", "%s() needs the argument '%s'", definition->name, parameter->name);
    frame->slots[parameter->slot] = (Variable){closure->defaults[i], .is_set = true};
  }
}

static Value call_closure(Interpreter *in, const Function *function, Arguments arguments) {
  const Closure *closure = function->data;
  if (closure->definition->lacking) evaluate_expr(in, NULL, (Expr *)closure->definition->lacking);
  Frame *frame = frame_open(in, &closure->definition->scope, closure->frame);
  bind_positional(in, closure->definition, frame, arguments);
  bind_keywords(in, closure->definition, frame, arguments);
  bind_defaults(in, closure, frame);
  Value result = none_value();
  execute_block(in, frame, closure->definition->body, &result);
  frame_close(frame);
  return result;
}

Value make_closure(Interpreter *in, Frame *frame, Definition *definition) {
  Closure *closure = NEW(in->cx, Closure);
  *closure = (Closure){definition, frame, NEW_ARRAY(in->cx, Value, definition->parameters.count)};
  for (size_t i = 0; i < definition->parameters.count; i++) {
    Expr *default_value = definition->parameters.items[i].default_value;
    if (default_value) closure->defaults[i] = evaluate_expr(in, frame, default_value);
  }
  for (; frame; frame = frame->parent) frame->captured = true;
  return function_value(in, (Function){.name = definition->name, .call = call_closure, .data = closure});
}

const Closure *closure_of(Value v) {
  const Function *function = object_of(v, FUNCTION_TYPE);
  return function && function->call == call_closure ? function->data : NULL;
}
