// def, lambda and class. The annotations of functions are read and dropped.
#include "read/text/parser.h"

static const Local *parse_parameter_name(Parser *p, Definition *definition, bool annotated) {
  Loc at = token_place(p);
  const char *name = expect_name(p);
  if (map_get_name(&definition->scope.by_name, name)) fail(p->cx, at, "the parameter '%s' is repeated", name);
  if (annotated && accept_symbol(p, ":")) parse_expression(p);
  return scope_declare(p, &definition->scope, name);
}

static void parse_parameter(Parser *p, Definition *definition, bool annotated, bool keyword_only) {
  Loc at = token_place(p);
  const Local *local = parse_parameter_name(p, definition, annotated);
  Parameter parameter = {local->name, accept_symbol(p, "=") ? parse_expression(p) : NULL, local->slot};
  size_t count = definition->parameters.count;
  if (!keyword_only && !parameter.default_value && count &&
      definition->parameters.items[count - 1].default_value)
    fail(p->cx, at, "'%s' needs a default, as the parameter before it has one", local->name);
  PUSH(p->cx, &definition->parameters, parameter);
  definition->positional += !keyword_only;
}

// Up to `end`: the ')' of a def or the ':' of a lambda.
static Expr *parse_signature(Parser *p, Loc at, const char *name, const char *end) {
  Definition *definition = NEW(p->cx, Definition);
  definition->name = name;
  bool annotated = *end == ')', keyword_only = false;
  while (!at_symbol(p, end) && !definition->keywords) {
    if (accept_symbol(p, "**")) {
      definition->keywords = parse_parameter_name(p, definition, annotated);
    } else if (!keyword_only && accept_symbol(p, "*")) {
      keyword_only = true;
      if (at_kind(p, TOKEN_NAME)) definition->rest = parse_parameter_name(p, definition, annotated);
    } else if (!keyword_only && accept_symbol(p, "/")) {
      definition->positional_only = definition->positional;
    } else {
      parse_parameter(p, definition, annotated, keyword_only);
    }
    if (!accept_symbol(p, ",")) break;
  }
  expect_symbol(p, end);
  Expr *function = new_named(p, EXPR_FUNCTION, at, name);
  function->definition = definition;
  return function;
}

Expr *parse_lambda(Parser *p) {
  Loc at = token_place(p);
  expect_symbol(p, "lambda");
  Expr *function = parse_signature(p, at, "lambda", ":");
  Definition *outer = p->definition;
  p->definition = function->definition;
  size_t mark = mark_names(p);
  function->definition->body = new_stmt(p, STMT_RETURN, at, parse_expression(p));
  bind_names(p, current_scope(p), mark, mark_names(p));
  p->definition = outer;
  return function;
}

// The [T] of a generic.
static void skip_type_parameters(Parser *p) {
  if (!at_symbol(p, "[")) return;
  while (p->lexer.brackets && !at_kind(p, TOKEN_END)) skip_token(p);
  skip_token(p);
}

static void parse_body(Parser *p, Definition *definition) {
  Parser outer = *p;
  p->definition = definition;
  p->in_loop = p->in_try = false;
  if (definition->scope.is_class) p->class_name = definition->name;
  definition->body = parse_block(p);
  p->definition = outer.definition;
  p->class_name = outer.class_name;
  p->in_loop = outer.in_loop;
  p->in_try = outer.in_try;
}

Expr *parse_definition(Parser *p) {
  Loc at = token_place(p);
  const char *name = expect_name(p);
  skip_type_parameters(p);
  expect_symbol(p, "(");
  Expr *function = parse_signature(p, at, name, ")");
  if (accept_symbol(p, "->")) parse_expression(p);
  parse_body(p, function->definition);
  return function;
}

Expr *parse_class(Parser *p) {
  Loc at = token_place(p);
  Expr *class = new_named(p, EXPR_CLASS, at, expect_name(p));
  Definition *definition = class->definition = NEW(p->cx, Definition);
  definition->name = class->name;
  definition->scope.is_class = true;
  scope_declare(p, &definition->scope, "__class__"); // in the first slot
  skip_type_parameters(p);
  at = token_place(p);
  if (accept_symbol(p, "(")) definition->bases = parse_arguments(p, at);
  parse_body(p, definition);
  return class;
}

void complete_super(Parser *p, Expr *call) {
  if (call->second || call->first->kind != EXPR_NAME || strcmp(call->first->name, "super") != 0) return;
  if (!p->class_name || !p->definition->positional) return;
  call->second = new_named(p, EXPR_NAME, call->at, "__class__");
  call->second->next = new_named(p, EXPR_NAME, call->at, p->definition->parameters.items[0].name);
}
