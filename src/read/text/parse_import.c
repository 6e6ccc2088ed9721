// import and from: a statement for each name that they bind.
#include "base/text.h"
#include "read/text/parser.h"

static const char *parse_dotted_name(Parser *p) {
  Text name = {.cx = p->cx};
  text_append(&name, expect_name(p));
  while (accept_symbol(p, ".")) text_printf(&name, ".%s", expect_name(p));
  return text_string(&name);
}

// `name` is NULL for `*`.
static void add_import(Parser *p, StmtList *list, Loc at, Import import, const char *name) {
  Stmt *stmt = new_stmt(p, STMT_IMPORT, at, NULL);
  import.is_tried = p->in_try;
  stmt->import = COPY_ARRAY(p->cx, &import, 1);
  if (name) declare_target(p, current_scope(p), stmt->target = new_named(p, EXPR_NAME, at, name));
  stmt_list_add(list, stmt);
}

void parse_import(Parser *p, StmtList *list) {
  do {
    Loc at = token_place(p);
    const char *module = parse_dotted_name(p);
    Import import = {module, .gives_root = !accept_symbol(p, "as")};
    add_import(p, list, at, import,
               import.gives_root ? copy_string(p->cx, module, strcspn(module, ".")) : expect_name(p));
  } while (accept_symbol(p, ","));
}

static int parse_dots(Parser *p) {
  for (int dots = 0;; lexer_next(&p->lexer)) {
    bool is_three = at_kind(p, TOKEN_CONSTANT) && p->lexer.token.constant.kind == VALUE_ELLIPSIS;
    if (!is_three && !at_symbol(p, ".")) return dots;
    dots += is_three ? 3 : 1;
  }
}

void parse_from_import(Parser *p, StmtList *list) {
  Import import = {.level = parse_dots(p)};
  import.module = import.level && at_symbol(p, "import") ? "" : parse_dotted_name(p);
  expect_symbol(p, "import");
  Loc opening = token_place(p);
  if (accept_symbol(p, "*")) {
    if (p->definition) fail(p->cx, opening, "'import *' is only for use at the top level");
    add_import(p, list, opening, import, NULL);
    return;
  }
  bool is_bracketed = accept_symbol(p, "(");
  do {
    Loc at = token_place(p);
    import.member = expect_name(p);
    add_import(p, list, at, import, accept_symbol(p, "as") ? expect_name(p) : import.member);
  } while (accept_symbol(p, ",") && !(is_bracketed && at_symbol(p, ")")));
  if (is_bracketed) expect_closing(p, ")", opening);
}
