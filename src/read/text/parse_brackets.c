// Atoms, displays, comprehensions, calls and subscripts.
#include "read/text/parser.h"

// From the first `for`. The element's names start at `mark`.
static Expr *parse_comprehension(Parser *p, Expr *element, size_t mark) {
  if (element->kind == EXPR_STARRED || element->kind == EXPR_DOUBLE_STARRED)
    fail(p->cx, element->at, "a comprehension cannot unpack its element");
  Scope *scope = NEW(p->cx, Scope);
  ExprList clauses = {0};
  size_t outside_from = 0, outside_to = 0; // the first iterable does not see the comprehension's names
  int nesting = p->nesting;
  for (;;) {
    Loc at = token_place(p);
    if (accept_symbol(p, "for")) {
      Expr *target = parse_loop_target(p);
      declare_target(p, scope, target);
      if (!clauses.first) outside_from = mark_names(p);
      nest(p);
      Expr *iterable = parse_operators(p, BINDS_OR);
      if (!clauses.first) outside_to = mark_names(p);
      expr_list_add(&clauses, new_expr(p, EXPR_FOR, at, target, iterable));
    } else if (accept_symbol(p, "if")) {
      nest(p);
      expr_list_add(&clauses, new_expr(p, EXPR_IF, at, parse_operators(p, BINDS_OR), NULL));
    } else {
      break;
    }
  }
  p->nesting = nesting;
  bind_names(p, scope, mark, outside_from);
  bind_names(p, scope, outside_to, mark_names(p));
  Expr *comprehension = new_expr(p, EXPR_COMPREHENSION, element->at, element, clauses.first);
  comprehension->scope = scope;
  return comprehension;
}

static Expr *parse_dict_item(Parser *p) {
  Loc at = token_place(p);
  if (accept_symbol(p, "**")) return new_expr(p, EXPR_DOUBLE_STARRED, at, parse_expression(p), NULL);
  Expr *key = parse_item(p);
  return accept_symbol(p, ":") ? new_expr(p, EXPR_PAIR, at, key, parse_expression(p)) : key;
}

static bool is_dict_item(const Expr *item) {
  return item->kind == EXPR_PAIR || item->kind == EXPR_DOUBLE_STARRED;
}

// Braces whose first item has no colon make a set.
static Expr *as_dict_or_set(Parser *p, Expr *display) {
  bool is_dict = !display->first || is_dict_item(display->first);
  for (const Expr *item = display->first; item; item = item->next)
    if (is_dict_item(item) != is_dict)
      fail(p->cx, item->at, "either all items between braces have a ':', or none");
  if (is_dict) return display;
  if (display->kind == EXPR_DICT) display->kind = EXPR_LIST;
  return new_expr(p, EXPR_SET, display->at, display, NULL);
}

// After the opening bracket at `at`.
static Expr *parse_display(Parser *p, ExprKind kind, Loc at, const char *closing) {
  ExprList items = {0};
  Expr *lone = NULL;
  size_t mark = mark_names(p);
  while (!at_symbol(p, closing) && !at_kind(p, TOKEN_END)) {
    Expr *item = kind == EXPR_DICT ? parse_dict_item(p) : parse_item(p);
    if (!items.first && at_symbol(p, "for"))
      lone = parse_comprehension(p, item, mark);
    else if (!items.first && kind == EXPR_TUPLE && !at_symbol(p, ","))
      lone = item;
    expr_list_add(&items, item);
    if (lone || !accept_symbol(p, ",")) break;
  }
  expect_closing(p, closing, at);
  return lone ? lone : new_expr(p, kind, at, items.first, NULL);
}

static Expr *parse_atom(Parser *p) {
  Loc at = token_place(p);
  if (at_kind(p, TOKEN_NAME)) {
    Expr *name = new_named(p, EXPR_NAME, at, expect_name(p));
    if (p->embedded && !at_symbol(p, "=")) PUSH(p->cx, &p->embedded->free_names, name);
    return name;
  }
  if (at_kind(p, TOKEN_CONSTANT)) {
    Expr *constant = new_constant(p, at, p->lexer.token.constant);
    lexer_next(&p->lexer);
    return constant;
  }
  if (at_kind(p, TOKEN_QUOTE)) return parse_strings(p);
  if (accept_symbol(p, "(")) return parse_display(p, EXPR_TUPLE, at, ")");
  if (accept_symbol(p, "[")) return parse_display(p, EXPR_LIST, at, "]");
  if (accept_symbol(p, "{")) return as_dict_or_set(p, parse_display(p, EXPR_DICT, at, "}"));
  if (accept_symbol(p, "await")) {
    parse_expression(p);
    return new_named(p, EXPR_LACKING, at, "'await'");
  }
  fail_expected(p, "an expression");
}

static Expr *parse_argument(Parser *p) {
  Loc at = token_place(p);
  if (accept_symbol(p, "**")) return new_expr(p, EXPR_DOUBLE_STARRED, at, parse_expression(p), NULL);
  if (accept_symbol(p, "*")) return new_expr(p, EXPR_STARRED, at, parse_expression(p), NULL);
  size_t mark = mark_names(p);
  Expr *value = parse_named_expression(p);
  if (at_symbol(p, "for")) return parse_comprehension(p, value, mark);
  if (value->kind != EXPR_NAME || !accept_symbol(p, "=")) return value;
  Expr *keyword = new_named(p, EXPR_KEYWORD, at, value->name);
  keyword->first = parse_expression(p);
  return keyword;
}

Expr *parse_arguments(Parser *p, Loc opening) {
  ExprList arguments = {0};
  bool after_keyword = false;
  while (!at_symbol(p, ")") && !at_kind(p, TOKEN_END)) {
    Expr *argument = parse_argument(p);
    bool is_keyword = argument->kind == EXPR_KEYWORD || argument->kind == EXPR_DOUBLE_STARRED;
    if (after_keyword && !is_keyword && argument->kind != EXPR_STARRED)
      fail(p->cx, argument->at, "a positional argument cannot follow a keyword argument");
    after_keyword |= is_keyword;
    expr_list_add(&arguments, argument);
    if (!accept_symbol(p, ",")) break;
  }
  expect_closing(p, ")", opening);
  return arguments.first;
}

static Expr *parse_optional(Parser *p) { return at_expression(p) ? parse_expression(p) : NULL; }

static Expr *parse_slice_or_item(Parser *p) {
  Loc at = token_place(p);
  Expr *start = at_symbol(p, ":") ? NULL : parse_item(p);
  if (!accept_symbol(p, ":")) return start;
  Expr *slice = new_expr(p, EXPR_SLICE, at, start, parse_optional(p));
  if (accept_symbol(p, ":")) slice->third = parse_optional(p);
  return slice;
}

static Expr *parse_subscript(Parser *p, Expr *container, Loc opening) {
  Expr *index = parse_slice_or_item(p);
  if (at_symbol(p, ",") || index->kind == EXPR_STARRED) {
    ExprList items = {index, index};
    while (accept_symbol(p, ",") && !at_symbol(p, "]")) expr_list_add(&items, parse_slice_or_item(p));
    index = new_expr(p, EXPR_TUPLE, index->at, index, NULL);
  }
  expect_closing(p, "]", opening);
  return new_expr(p, EXPR_SUBSCRIPT, opening, container, index);
}

Expr *parse_primary(Parser *p) {
  Expr *expr = parse_atom(p);
  for (;;) {
    Loc at = token_place(p);
    if (accept_symbol(p, "(")) {
      expr = new_expr(p, EXPR_CALL, expr->at, expr, parse_arguments(p, at));
      complete_super(p, expr);
    } else if (accept_symbol(p, "[")) {
      expr = parse_subscript(p, expr, at);
    } else if (accept_symbol(p, ".")) {
      expr = new_expr(p, EXPR_ATTRIBUTE, token_place(p), expr, NULL);
      expr->name = expect_name(p);
    } else {
      return expr;
    }
  }
}
