// The parser's tools: tokens, new nodes and scopes.
#include "read/text/parser.h"

#include "base/text.h"

bool accept_kind(Parser *p, TokenKind kind) {
  if (!at_kind(p, kind)) return false;
  lexer_next(&p->lexer);
  return true;
}

bool accept_symbol(Parser *p, const char *symbol) {
  return at_symbol(p, symbol) && accept_kind(p, TOKEN_SYMBOL);
}

void fail_expected(Parser *p, const char *what) {
  fail(p->cx, token_place(p), "expected %s, found %s", what, token_description(&p->lexer));
}

void expect_symbol(Parser *p, const char *symbol) {
  if (!accept_symbol(p, symbol)) fail_expected(p, format_string(p->cx, "'%s'", symbol));
}

void expect_closing(Parser *p, const char *symbol, Loc opening) {
  if (accept_symbol(p, symbol)) return;
  if (at_kind(p, TOKEN_END)) fail(p->cx, opening, "this bracket is never closed");
  if (opening.line == token_place(p).line) fail_expected(p, format_string(p->cx, "',' or '%s'", symbol));
  fail_expected(
      p, format_string(p->cx, "',' or the '%s' that closes the bracket on line %u", symbol, opening.line));
}

const char *expect_name(Parser *p) {
  const char *name = p->lexer.token.text;
  if (!accept_kind(p, TOKEN_NAME)) fail_expected(p, "a name");
  bool is_private = p->class_name && !strncmp(name, "__", 2) && strcmp(name + strlen(name) - 2, "__") != 0;
  return is_private ? format_string(p->cx, "_%s%s", p->class_name + strspn(p->class_name, "_"), name) : name;
}

// A string can only be passed by reading it.
void skip_token(Parser *p) {
  if (at_kind(p, TOKEN_QUOTE))
    parse_strings(p);
  else
    lexer_next(&p->lexer);
}

void nest(Parser *p) {
  if (++p->nesting > MAX_NESTING)
    fail(p->cx, token_place(p), "brackets, operators and blocks nest deeper than the limit of %d",
         MAX_NESTING);
}

void unnest(Parser *p) { p->nesting--; }

Expr *new_expr(Parser *p, ExprKind kind, Loc at, Expr *first, Expr *second) {
  Expr *expr = NEW(p->cx, Expr);
  expr->kind = kind;
  expr->at = at;
  expr->first = first;
  expr->second = second;
  return expr;
}

Expr *new_named(Parser *p, ExprKind kind, Loc at, const char *name) {
  Expr *expr = new_expr(p, kind, at, NULL, NULL);
  expr->name = name;
  return expr;
}

Expr *new_constant(Parser *p, Loc at, Value constant) {
  Expr *expr = new_expr(p, EXPR_CONSTANT, at, NULL, NULL);
  expr->constant = constant;
  return expr;
}

void expr_list_add(ExprList *list, Expr *item) {
  *(list->last ? &list->last->next : &list->first) = item;
  list->last = item;
}

Local *scope_declare(Parser *p, Scope *scope, const char *name) {
  Local *local = map_get_name(&scope->by_name, name);
  if (local) return local;
  local = NEW(p->cx, Local);
  *local = (Local){.name = name, .slot = (int)scope->locals.count};
  map_put_name(p->cx, &scope->by_name, name, local);
  PUSH(p->cx, &scope->locals, local);
  return local;
}

void declare_target(Parser *p, Scope *scope, const Expr *target) {
  if (target->kind == EXPR_SUBSCRIPT || target->kind == EXPR_ATTRIBUTE) return;
  if (target->kind == EXPR_NAME) {
    if (scope) scope_declare(p, scope, target->name);
    return;
  }
  if (target->kind != EXPR_TUPLE && target->kind != EXPR_LIST)
    fail(p->cx, target->at, "only a name, an item, an attribute, or a tuple of them can be assigned to");
  int stars = 0;
  for (const Expr *item = target->first; item; item = item->next) {
    bool starred = item->kind == EXPR_STARRED;
    if (starred && stars++) fail(p->cx, item->at, "only one target can be starred");
    declare_target(p, scope, starred ? item->first : item);
  }
}

size_t mark_names(const Parser *p) { return p->embedded ? p->embedded->free_names.count : 0; }

void bind_names(Parser *p, const Scope *scope, size_t from, size_t to) {
  for (size_t i = from; i < to; i++) {
    const Expr **use = &p->embedded->free_names.items[i];
    if (*use && map_get_name(&scope->by_name, (*use)->name)) *use = NULL;
  }
}

Expression parse_embedded_expression(Context *cx, const char *text, const char *spelling, Loc at) {
  Expression expression = {0};
  Lexer lexer = {.cx = cx, .cursor = {text, at, spelling}, .brackets = 1, .line_has_tokens = true};
  Parser p = {.lexer = lexer, .cx = cx, .embedded = &expression};
  lexer_next(&p.lexer);
  expression.root = parse_items(&p);
  if (!at_kind(&p, TOKEN_END)) fail_expected(&p, "the end of the expression");
  size_t count = 0;
  FOR_EACH (use, &expression.free_names)
    if (*use) expression.free_names.items[count++] = *use;
  expression.free_names.count = count;
  return expression;
}
