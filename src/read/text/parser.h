// What the files of the parser share.
#pragma once

#include <string.h>

#include "read/text/lexer.h"

typedef struct {
  Lexer lexer;
  Context *cx;
  Definition *definition; // the function or class being read; NULL at the top level
  const char *class_name; // of the nearest class, or NULL
  int nesting;
  bool in_loop, in_try;
  Expression *embedded; // collects the names in use, or NULL
} Parser;

// A linked list of expressions being built. It starts as {0}.
typedef struct {
  Expr *first, *last;
} ExprList;

typedef struct {
  Stmt *first, *last;
} StmtList;

static inline Scope *current_scope(const Parser *p) { return p->definition ? &p->definition->scope : NULL; }
static inline bool in_class_body(const Parser *p) { return p->definition && p->definition->scope.is_class; }
static inline Loc token_place(const Parser *p) { return p->lexer.token.start.loc; }
static inline bool at_kind(const Parser *p, TokenKind kind) { return p->lexer.token.kind == kind; }
static inline bool at_symbol(const Parser *p, const char *symbol) {
  return at_kind(p, TOKEN_SYMBOL) && *p->lexer.token.text == *symbol && !strcmp(p->lexer.token.text, symbol);
}

// parser.c
bool accept_kind(Parser *p, TokenKind kind);
bool accept_symbol(Parser *p, const char *symbol);
void expect_symbol(Parser *p, const char *symbol);
// The bracket `symbol`, which closes the one at `opening`.
void expect_closing(Parser *p, const char *symbol, Loc opening);
// Inside a class, `__name` is private: it is `_Class__name`.
const char *expect_name(Parser *p);
_Noreturn void fail_expected(Parser *p, const char *what);
void skip_token(Parser *p);
// Around whatever recurses.
void nest(Parser *p);
void unnest(Parser *p);
Expr *new_expr(Parser *p, ExprKind kind, Loc at, Expr *first, Expr *second);
Expr *new_named(Parser *p, ExprKind kind, Loc at, const char *name);
Expr *new_constant(Parser *p, Loc at, Value constant);
void expr_list_add(ExprList *list, Expr *item);
Local *scope_declare(Parser *p, Scope *scope, const char *name);
// Fails unless `target` can be assigned to, and gives its names to `scope`, which may be NULL.
void declare_target(Parser *p, Scope *scope, const Expr *target);
// The names used between two marks are not free if `scope` has them.
size_t mark_names(const Parser *p);
void bind_names(Parser *p, const Scope *scope, size_t from, size_t to);

// parse_expression.c
Expr *parse_operators(Parser *p, Precedence loosest);
Expr *parse_expression(Parser *p);
// Also `name := value`.
Expr *parse_named_expression(Parser *p);
// Also `*items`.
Expr *parse_item(Parser *p);
// One item, or several with commas as a tuple.
Expr *parse_items(Parser *p);
// The same, up to the `in` of a `for`.
Expr *parse_loop_target(Parser *p);
bool at_expression(const Parser *p);

// parse_brackets.c
// A name, a literal or brackets, with any attributes, subscripts and calls after it.
Expr *parse_primary(Parser *p);
// After the bracket at `opening`.
Expr *parse_arguments(Parser *p, Loc opening);

// parse_string.c
Expr *parse_strings(Parser *p);

// parse_function.c
Expr *parse_lambda(Parser *p);
// From the name after `def`, or after `class`.
Expr *parse_definition(Parser *p);
Expr *parse_class(Parser *p);
// Gives `super()` the arguments that it implies.
void complete_super(Parser *p, Expr *call);

// parse_import.c
// After `import`, and after `from`.
void parse_import(Parser *p, StmtList *list);
void parse_from_import(Parser *p, StmtList *list);

// parse_statement.c
Stmt *new_stmt(Parser *p, StmtKind kind, Loc at, Expr *value);
void stmt_list_add(StmtList *list, Stmt *stmt);
// Simple statements up to the end of the line.
void parse_line(Parser *p, StmtList *list);

// parse_block.c
// From the colon.
Stmt *parse_block(Parser *p);
