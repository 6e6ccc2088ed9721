// Simple statements.
#include "base/text.h"
#include "read/text/parser.h"

void stmt_list_add(StmtList *list, Stmt *stmt) {
  *(list->last ? &list->last->next : &list->first) = stmt;
  list->last = stmt;
}

Stmt *new_stmt(Parser *p, StmtKind kind, Loc at, Expr *value) {
  Stmt *stmt = NEW(p->cx, Stmt);
  *stmt = (Stmt){.kind = kind, .at = at, .value = value};
  return stmt;
}

// After `global` or `nonlocal`.
static void parse_outer_names(Parser *p, bool is_global) {
  do {
    Loc at = token_place(p);
    const char *name = expect_name(p);
    if (!p->definition && !is_global) fail(p->cx, at, "'nonlocal' is only for use inside a function");
    if (!p->definition) continue;
    const Local *known = map_get_name(&current_scope(p)->by_name, name);
    if (known && known->kind == LOCAL_OWN) fail(p->cx, at, "'%s' is already a local of this function", name);
    scope_declare(p, current_scope(p), name)->kind = is_global ? LOCAL_GLOBAL : LOCAL_NONLOCAL;
  } while (accept_symbol(p, ","));
}

static Stmt *parse_augmented(Parser *p, Expr *target) {
  if (target->kind == EXPR_TUPLE || target->kind == EXPR_LIST)
    fail(p->cx, target->at, "'%s=' takes one name, item or attribute on its left", p->lexer.token.text);
  declare_target(p, current_scope(p), target);
  Stmt *stmt = new_stmt(p, STMT_AUGMENTED, token_place(p), NULL);
  stmt->op = p->lexer.token.op;
  lexer_next(&p->lexer);
  stmt->target = target;
  stmt->value = parse_items(p);
  return stmt;
}

// A class keeps the text, from which a dataclass learns its fields.
static void parse_annotation(Parser *p, const Expr *target) {
  const char *start = p->lexer.token.start.at;
  parse_expression(p);
  if (target->kind != EXPR_NAME || !in_class_body(p)) return;
  size_t length = strcspn(start, "#\n"), parsed = p->lexer.token.start.at - start;
  if (length > parsed) length = parsed;
  while (length && start[length - 1] == ' ') length--;
  PUSH(p->cx, &p->definition->annotations, (Annotation){target->name, copy_string(p->cx, start, length)});
}

static Stmt *parse_assignment_or_expression(Parser *p) {
  Loc at = token_place(p);
  Expr *value = parse_items(p);
  if (at_kind(p, TOKEN_AUGMENTED)) return parse_augmented(p, value);
  if ((value->kind == EXPR_NAME || value->kind == EXPR_ATTRIBUTE || value->kind == EXPR_SUBSCRIPT) &&
      accept_symbol(p, ":")) {
    parse_annotation(p, value);
    if (!at_symbol(p, "=")) return new_stmt(p, STMT_PASS, at, NULL);
  }
  ExprList targets = {0};
  while (accept_symbol(p, "=")) {
    declare_target(p, current_scope(p), value);
    expr_list_add(&targets, value);
    value = parse_items(p);
  }
  Stmt *stmt = new_stmt(p, targets.first ? STMT_ASSIGN : STMT_EXPRESSION, at, value);
  stmt->target = targets.first;
  return stmt;
}

static Stmt *parse_simple_statement(Parser *p) {
  Loc at = token_place(p);
  const char *word = p->lexer.token.text;
  if (accept_symbol(p, "pass")) return new_stmt(p, STMT_PASS, at, NULL);
  if (accept_symbol(p, "break") || accept_symbol(p, "continue")) {
    if (!p->in_loop) fail(p->cx, at, "'%s' is only for use inside a loop", word);
    return new_stmt(p, !strcmp(word, "break") ? STMT_BREAK : STMT_CONTINUE, at, NULL);
  }
  if (accept_symbol(p, "return")) {
    if (!p->definition || in_class_body(p)) fail(p->cx, at, "'return' is only for use inside a function");
    return new_stmt(p, STMT_RETURN, at,
                    at_expression(p) ? parse_items(p) : new_constant(p, at, none_value()));
  }
  if (accept_symbol(p, "assert")) {
    Stmt *stmt = new_stmt(p, STMT_ASSERT, at, parse_expression(p));
    if (accept_symbol(p, ",")) stmt->message = parse_expression(p);
    return stmt;
  }
  if (accept_symbol(p, "global") || accept_symbol(p, "nonlocal")) {
    parse_outer_names(p, !strcmp(word, "global"));
    return new_stmt(p, STMT_PASS, at, NULL);
  }
  if (accept_symbol(p, "raise")) {
    Stmt *stmt = new_stmt(p, STMT_RAISE, at, at_expression(p) ? parse_expression(p) : NULL);
    if (stmt->value && accept_symbol(p, "from")) parse_expression(p);
    return stmt;
  }
  if (accept_symbol(p, "del")) {
    Stmt *stmt = new_stmt(p, STMT_DELETE, at, NULL);
    declare_target(p, current_scope(p), stmt->target = parse_items(p));
    return stmt;
  }
  return parse_assignment_or_expression(p);
}

void parse_line(Parser *p, StmtList *list) {
  do {
    if (accept_symbol(p, "import"))
      parse_import(p, list);
    else if (accept_symbol(p, "from"))
      parse_from_import(p, list);
    else
      stmt_list_add(list, parse_simple_statement(p));
  } while (accept_symbol(p, ";") && !at_kind(p, TOKEN_NEWLINE));
  if (!accept_kind(p, TOKEN_NEWLINE)) fail_expected(p, "the end of the line");
}
