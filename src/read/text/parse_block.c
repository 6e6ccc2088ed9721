// Statements with blocks. A def and a class become assignments.
#include "read/text/parser.h"

static Stmt *new_binding(Parser *p, Loc at, const char *name, Expr *value) {
  Stmt *stmt = new_stmt(p, STMT_ASSIGN, at, value);
  stmt->target = new_named(p, EXPR_NAME, at, name);
  declare_target(p, current_scope(p), stmt->target);
  return stmt;
}

static Stmt *parse_if(Parser *p, Loc at) {
  Stmt *first = NULL, **next = &first;
  do {
    *next = new_stmt(p, STMT_IF, at, parse_named_expression(p));
    (*next)->body = parse_block(p);
    next = &(*next)->otherwise;
    at = token_place(p);
  } while (accept_symbol(p, "elif"));
  if (accept_symbol(p, "else")) *next = parse_block(p);
  return first;
}

static Stmt *parse_loop_blocks(Parser *p, Stmt *loop) {
  bool in_loop = p->in_loop;
  p->in_loop = true;
  loop->body = parse_block(p);
  p->in_loop = in_loop;
  if (accept_symbol(p, "else")) loop->otherwise = parse_block(p);
  return loop;
}

static Stmt *parse_for(Parser *p, Loc at) {
  Expr *target = parse_loop_target(p);
  declare_target(p, current_scope(p), target);
  Stmt *stmt = new_stmt(p, STMT_FOR, at, parse_items(p));
  stmt->target = target;
  return parse_loop_blocks(p, stmt);
}

static Stmt *parse_while(Parser *p, Loc at) {
  return parse_loop_blocks(p, new_stmt(p, STMT_WHILE, at, parse_named_expression(p)));
}

// `VALUE as TARGET`, where the target is optional.
static Stmt *parse_as(Parser *p, StmtKind kind, Loc at) {
  Stmt *stmt = new_stmt(p, kind, at, parse_expression(p));
  if (accept_symbol(p, "as")) declare_target(p, current_scope(p), stmt->target = parse_primary(p));
  return stmt;
}

static Stmt *parse_try(Parser *p, Loc at) {
  Stmt *stmt = new_stmt(p, STMT_TRY, at, NULL);
  bool in_try = p->in_try;
  p->in_try = true;
  stmt->body = parse_block(p);
  p->in_try = in_try;
  StmtList handlers = {0};
  for (at = token_place(p); accept_symbol(p, "except"); at = token_place(p)) {
    stmt_list_add(&handlers,
                  at_symbol(p, ":") ? new_stmt(p, STMT_EXCEPT, at, NULL) : parse_as(p, STMT_EXCEPT, at));
    handlers.last->body = parse_block(p);
  }
  stmt->handlers = handlers.first;
  if (stmt->handlers && accept_symbol(p, "else")) stmt->otherwise = parse_block(p);
  if (!accept_symbol(p, "finally")) {
    if (!stmt->handlers) fail_expected(p, "'except' or 'finally'");
    return stmt;
  }
  Stmt *finally = new_stmt(p, STMT_FINALLY, stmt->at, NULL);
  finally->body = stmt;
  finally->otherwise = parse_block(p);
  return finally;
}

static Stmt *parse_with_items(Parser *p, Loc at, bool is_bracketed) {
  Stmt *stmt = parse_as(p, STMT_WITH, at);
  bool has_more = accept_symbol(p, ",") && !at_symbol(p, ")");
  if (!has_more && is_bracketed) expect_symbol(p, ")");
  nest(p);
  stmt->body = has_more ? parse_with_items(p, at, is_bracketed) : parse_block(p);
  unnest(p);
  return stmt;
}

// `match` is a keyword only in a line that ends with a colon.
static bool at_match(const Parser *p) {
  if (!at_kind(p, TOKEN_NAME) || strcmp(p->lexer.token.text, "match") != 0) return false;
  bool at_colon = false;
  for (Parser ahead = *p; !at_kind(&ahead, TOKEN_NEWLINE) && !at_kind(&ahead, TOKEN_END); skip_token(&ahead))
    at_colon = at_symbol(&ahead, ":");
  return at_colon;
}

// Whether the bracket here closes just before the colon, so that it holds the items of a `with`.
static bool at_bracketed_items(const Parser *p) {
  if (!at_symbol(p, "(")) return false;
  Parser ahead = *p;
  while (ahead.lexer.brackets && !at_kind(&ahead, TOKEN_END)) skip_token(&ahead);
  skip_token(&ahead);
  return at_symbol(&ahead, ":");
}

static Stmt *parse_with(Parser *p, Loc at) {
  return parse_with_items(p, at, at_bracketed_items(p) && accept_symbol(p, "("));
}

// Passes the rest of the line, and the block after it. It is an error to run a `construct`; NULL does
// nothing.
static Stmt *skip_statement(Parser *p, Loc at, const char *construct) {
  while (!at_kind(p, TOKEN_END) && !accept_kind(p, TOKEN_NEWLINE)) skip_token(p);
  for (int depth = 0; (depth || at_kind(p, TOKEN_INDENT)) && !at_kind(p, TOKEN_END);) {
    depth += at_kind(p, TOKEN_INDENT) - at_kind(p, TOKEN_DEDENT);
    skip_token(p);
  }
  return construct ? new_stmt(p, STMT_EXPRESSION, at, new_named(p, EXPR_LACKING, at, construct))
                   : new_stmt(p, STMT_PASS, at, NULL);
}

// A def or a class as the argument of each of its decorators in turn.
static Expr *parse_decorated(Parser *p, const char **name) {
  if (!accept_symbol(p, "@")) {
    Loc at = token_place(p);
    bool is_async = accept_symbol(p, "async"), is_class = !is_async && accept_symbol(p, "class");
    if (!is_class) expect_symbol(p, "def");
    Expr *defined = is_class ? parse_class(p) : parse_definition(p);
    if (is_async) defined->definition->lacking = new_named(p, EXPR_LACKING, at, "'async'");
    *name = defined->name;
    return defined;
  }
  Expr *decorator = parse_named_expression(p);
  if (!accept_kind(p, TOKEN_NEWLINE)) fail_expected(p, "the end of the line");
  nest(p);
  Expr *call = new_expr(p, EXPR_CALL, decorator->at, decorator, parse_decorated(p, name));
  unnest(p);
  return call;
}

static Token next_token(const Parser *p) {
  Parser ahead = *p;
  skip_token(&ahead);
  return ahead.lexer.token;
}

static bool at_async_block(const Parser *p) {
  return at_symbol(p, "async") &&
         (next_token(p).kind != TOKEN_SYMBOL || strcmp(next_token(p).text, "def") != 0);
}

static bool at_type_alias(const Parser *p) {
  return at_kind(p, TOKEN_NAME) && !strcmp(p->lexer.token.text, "type") && next_token(p).kind == TOKEN_NAME;
}

static void parse_statement(Parser *p, StmtList *list) {
  static const struct {
    const char *keyword;
    Stmt *(*parse)(Parser *p, Loc at); // from after the keyword
  } compound[] = {
      {"if", parse_if}, {"for", parse_for}, {"while", parse_while}, {"try", parse_try}, {"with", parse_with}};
  Loc at = token_place(p);
  if (at_kind(p, TOKEN_INDENT)) fail(p->cx, at, "unexpected indentation");
  for (size_t i = 0; i < COUNT_OF(compound); i++) {
    if (!accept_symbol(p, compound[i].keyword)) continue;
    stmt_list_add(list, compound[i].parse(p, at));
    return;
  }
  if (at_async_block(p)) {
    stmt_list_add(list, skip_statement(p, at, "'async'"));
  } else if (at_type_alias(p)) {
    stmt_list_add(list, skip_statement(p, at, NULL));
  } else if (at_match(p)) {
    stmt_list_add(list, skip_statement(p, at, "'match'"));
  } else if (at_symbol(p, "def") || at_symbol(p, "class") || at_symbol(p, "@") || at_symbol(p, "async")) {
    const char *name;
    Expr *defined = parse_decorated(p, &name);
    stmt_list_add(list, new_binding(p, at, name, defined));
  } else {
    parse_line(p, list);
  }
}

Stmt *parse_block(Parser *p) {
  StmtList list = {0};
  expect_symbol(p, ":");
  nest(p);
  if (accept_kind(p, TOKEN_NEWLINE)) {
    if (!accept_kind(p, TOKEN_INDENT)) fail_expected(p, "an indented block");
    while (!accept_kind(p, TOKEN_DEDENT)) parse_statement(p, &list);
  } else {
    parse_line(p, &list);
  }
  unnest(p);
  return list.first;
}

Stmt *parse_file(Context *cx, const Source *source) {
  Parser p = {.lexer = {.cx = cx, .cursor = {.at = source->text, .loc = {source, 1, 1}}}, .cx = cx};
  StmtList list = {0};
  lexer_next(&p.lexer);
  while (!at_kind(&p, TOKEN_END)) parse_statement(&p, &list);
  return list.first;
}
