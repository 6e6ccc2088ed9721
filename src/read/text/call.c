// Calls: gathering the arguments.
#include "read/text/objects.h"

typedef struct {
  ValueList positional, values;
  VEC(const char *) keywords;
} Gathered;

Value call_value(Interpreter *in, Value callee, Arguments arguments) {
  const Type *type = type_of(callee);
  if (!type->call) raise_error(in, "TypeError", "cannot call %s", value_type_text(in->cx, callee));
  Loc here = in->g->here;
  descend(in);
  Value result = type->call(in, callee, arguments);
  ascend(in);
  in->g->here = here;
  return result;
}

static void gather_keyword(Interpreter *in, Gathered *gathered, const char *keyword, Value value) {
  PUSH(in->cx, &gathered->keywords, keyword);
  PUSH(in->cx, &gathered->values, value);
}

static void gather_dict(Interpreter *in, Gathered *gathered, Value value) {
  const Dict *dict = dict_of(value);
  if (!dict) fail_type(in, value, "the value after **", "a dict");
  size_t position = 0;
  for (const DictEntry *entry; (entry = dict_next(in, dict, &position));)
    gather_keyword(in, gathered, string_from(in, entry->key, "a keyword"), entry->value);
}

Value call_with_expressions(Interpreter *in, Frame *frame, Value function, Expr *first, Loc at) {
  Value positional[FEW_ARGUMENTS], values[FEW_ARGUMENTS];
  const char *keywords[FEW_ARGUMENTS];
  Gathered gathered = {
      {positional, 0, FEW_ARGUMENTS}, {values, 0, FEW_ARGUMENTS}, {keywords, 0, FEW_ARGUMENTS}};
  for (Expr *item = first; item; item = item->next) {
    if (item->kind == EXPR_KEYWORD)
      gather_keyword(in, &gathered, item->name, evaluate_expr(in, frame, item->first));
    else if (item->kind == EXPR_DOUBLE_STARRED)
      gather_dict(in, &gathered, evaluate_expr(in, frame, item->first));
    else
      evaluate_item(in, frame, item, &gathered.positional);
  }
  in->g->here = at;
  Arguments arguments = {gathered.positional.items, gathered.positional.count, gathered.keywords.items,
                         gathered.values.items, gathered.values.count};
  return call_value(in, function, arguments);
}

// A builtin method that is called at once lives in `method`, and takes no memory of the context.
static Value evaluate_callee(Interpreter *in, Frame *frame, Expr *callee, Function *method) {
  if (callee->kind != EXPR_ATTRIBUTE) return evaluate_expr(in, frame, callee);
  Value owner = evaluate_expr(in, frame, callee->first);
  in->g->here = callee->at;
  if (!find_method(type_of(owner), owner, callee->name, method))
    return attribute_get(in, owner, callee->name);
  method->base = object_header(&FUNCTION_TYPE);
  return object_value(&method->base);
}

Value evaluate_call(Interpreter *in, Frame *frame, const Expr *call) {
  Function method;
  return call_with_expressions(in, frame, evaluate_callee(in, frame, call->first, &method), call->second,
                               call->at);
}
