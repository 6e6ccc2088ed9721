// Python's tokens, one at a time.
#pragma once

#include "read/text/syntax.h"

typedef enum {
  TOKEN_END,
  TOKEN_NEWLINE,
  TOKEN_INDENT,
  TOKEN_DEDENT,
  TOKEN_NAME,
  TOKEN_CONSTANT,  // a number, True, False, None or ...
  TOKEN_QUOTE,     // the start of a string; the parser reads the rest, as it may hold expressions
  TOKEN_SYMBOL,    // punctuation, an operator or a keyword
  TOKEN_AUGMENTED, // += and its kin
} TokenKind;

typedef struct {
  const char *at;
  Loc loc;
  const char *spelling; // the same place in a JSON string, or NULL
} Cursor;

typedef struct {
  char mark;
  bool triple, raw, formatted, bytes;
} Quote;

typedef struct {
  TokenKind kind;
  Cursor start;
  const char *text; // of a name or a symbol
  Operator op;      // or OPERATOR_NONE
  Quote quote;
  Value constant;
} Token;

// The width of an indentation with tabs as 8 and as 1: they must order lines alike.
typedef struct {
  size_t wide, narrow;
} Indent;

typedef struct {
  Context *cx;
  Cursor cursor;
  Token token;
  int brackets; // inside any, lines continue
  bool line_has_tokens;
  Indent indent;      // of this line
  VEC(Indent) blocks; // of the open blocks
} Lexer;

void cursor_advance(Cursor *cursor, size_t bytes);
// Replaces `token` by the one at the cursor.
void lexer_next(Lexer *lexer);
// "'x'", "the end of the line", ... for messages.
const char *token_description(const Lexer *lexer);

// Whether it can be a variable's name.
bool is_identifier(const char *name);

// Reads the longest unsigned number at `*at`, in Python's syntax, and moves past it. `*at` is at a digit, or
// at a point before one. Returns what is wrong with it, or NULL.
const char *scan_number(Context *cx, const char **at, Value *value);
