// Operators, by precedence climbing.
#include "read/text/parser.h"

static Operator prefix_at(const Parser *p) {
  switch (at_kind(p, TOKEN_SYMBOL) ? p->lexer.token.op : OPERATOR_NONE) {
  case OPERATOR_ADD: return OPERATOR_POSITIVE;
  case OPERATOR_SUBTRACT: return OPERATOR_NEGATIVE;
  case OPERATOR_INVERT: return OPERATOR_INVERT;
  case OPERATOR_NOT: return OPERATOR_NOT;
  default: return OPERATOR_NONE;
  }
}

static Operator infix_at(const Parser *p) {
  Operator op = at_kind(p, TOKEN_SYMBOL) ? p->lexer.token.op : OPERATOR_NONE;
  return op == OPERATOR_NOT ? OPERATOR_NOT_IN : op == OPERATOR_INVERT ? OPERATOR_NONE : op;
}

bool at_expression(const Parser *p) {
  return at_kind(p, TOKEN_NAME) || at_kind(p, TOKEN_CONSTANT) || at_kind(p, TOKEN_QUOTE) || prefix_at(p) ||
         at_symbol(p, "(") || at_symbol(p, "[") || at_symbol(p, "{") || at_symbol(p, "*") ||
         at_symbol(p, "lambda") || at_symbol(p, "await") || at_symbol(p, "yield");
}

static Expr *parse_nested_operators(Parser *p, Precedence loosest) {
  nest(p);
  Expr *expr = parse_operators(p, loosest);
  unnest(p);
  return expr;
}

static Expr *parse_prefixed(Parser *p, Precedence loosest) {
  Operator op = prefix_at(p);
  if (!op || operator_info[op].precedence < loosest) return parse_primary(p);
  Expr *unary = new_expr(p, EXPR_UNARY, token_place(p), NULL, NULL);
  lexer_next(&p->lexer);
  unary->op = op;
  unary->first = parse_nested_operators(p, operator_info[op].precedence);
  return unary;
}

static Expr *parse_link(Parser *p) {
  Expr *link = new_expr(p, EXPR_LINK, token_place(p), NULL, NULL);
  link->op = infix_at(p);
  lexer_next(&p->lexer);
  if (link->op == OPERATOR_NOT_IN) expect_symbol(p, "in");
  if (link->op == OPERATOR_IS && accept_symbol(p, "not")) link->op = OPERATOR_IS_NOT;
  // A power groups to the right, and its exponent may have a sign.
  link->first = link->op == OPERATOR_POWER ? parse_nested_operators(p, BINDS_SIGN)
                                           : parse_operators(p, operator_info[link->op].precedence + 1);
  return link;
}

Expr *parse_operators(Parser *p, Precedence loosest) {
  Expr *left = parse_prefixed(p, loosest);
  for (Precedence level; (level = operator_info[infix_at(p)].precedence) >= loosest;) {
    ExprList links = {0};
    while (operator_info[infix_at(p)].precedence == level) expr_list_add(&links, parse_link(p));
    left = new_expr(p, EXPR_CHAIN, left->at, left, links.first);
  }
  return left;
}

static Expr *parse_conditional(Parser *p) {
  Expr *value = parse_operators(p, BINDS_OR);
  if (!accept_symbol(p, "if")) return value;
  Expr *conditional = new_expr(p, EXPR_CONDITIONAL, value->at, parse_operators(p, BINDS_OR), value);
  expect_symbol(p, "else");
  conditional->third = parse_expression(p);
  return conditional;
}

// Its mere presence makes a function a generator, so no part of that may run.
static Expr *parse_yield(Parser *p) {
  Expr *yield = new_named(p, EXPR_LACKING, token_place(p), "'yield'");
  expect_symbol(p, "yield");
  if (accept_symbol(p, "from") || at_expression(p)) parse_items(p);
  if (p->definition) p->definition->lacking = yield;
  return yield;
}

Expr *parse_expression(Parser *p) {
  nest(p);
  Expr *expr = at_symbol(p, "lambda")  ? parse_lambda(p)
               : at_symbol(p, "yield") ? parse_yield(p)
                                       : parse_conditional(p);
  unnest(p);
  return expr;
}

Expr *parse_named_expression(Parser *p) {
  Expr *target = parse_expression(p);
  if (target->kind != EXPR_NAME || !accept_symbol(p, ":=")) return target;
  if (p->embedded) fail(p->cx, target->at, "an 'expr' cannot assign with ':='; give the value a node");
  declare_target(p, current_scope(p), target);
  return new_expr(p, EXPR_WALRUS, target->at, target, parse_expression(p));
}

static Expr *parse_starred_or(Parser *p, Expr *(*parse_plain)(Parser *)) {
  Loc at = token_place(p);
  if (!accept_symbol(p, "*")) return parse_plain(p);
  return new_expr(p, EXPR_STARRED, at, parse_nested_operators(p, BINDS_BIT_OR), NULL);
}

Expr *parse_item(Parser *p) { return parse_starred_or(p, parse_named_expression); }

static Expr *parse_bare_tuple(Parser *p, Expr *(*parse_plain)(Parser *)) {
  Expr *first = parse_starred_or(p, parse_plain);
  if (!at_symbol(p, ",")) return first;
  ExprList items = {first, first};
  while (accept_symbol(p, ",") && at_expression(p)) expr_list_add(&items, parse_starred_or(p, parse_plain));
  return new_expr(p, EXPR_TUPLE, first->at, first, NULL);
}

Expr *parse_items(Parser *p) { return parse_bare_tuple(p, parse_expression); }

Expr *parse_loop_target(Parser *p) {
  nest(p);
  Expr *target = parse_bare_tuple(p, parse_primary);
  unnest(p);
  expect_symbol(p, "in");
  return target;
}
