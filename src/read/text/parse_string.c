// String literals and f-strings, read from the lexer's cursor.
#include <ctype.h>
#include <stdlib.h>

#include "io/unicode.h"
#include "read/text/parser.h"

typedef struct {
  Parser *p;
  Cursor *cursor;
  Quote quote;
  Loc opening;
  Text literal; // since the last field
  ExprList parts;
  const char *lacking; // a construct in it that no string here can hold, or NULL
} StringReader;

static void take(StringReader *r, size_t keep, size_t skip) {
  text_append_bytes(&r->literal, r->cursor->at, keep);
  cursor_advance(r->cursor, keep + skip);
}

// `digits` digits of a character's code, after `skip` bytes.
static void read_code(StringReader *r, size_t skip, size_t digits, int base) {
  char code[9] = {0};
  for (size_t i = 0; i < digits; i++) {
    code[i] = r->cursor->at[skip + i];
    if (!isxdigit((unsigned char)code[i]))
      fail(r->p->cx, r->cursor->loc, "this escape needs %zu hexadecimal digits", digits);
  }
  long long character = strtoll(code, NULL, base);
  if (is_unicode_character(character))
    utf8_append(&r->literal, character);
  else
    r->lacking = format_string(r->p->cx, "a string with the character U+%04llX", character);
  take(r, 0, skip + digits);
}

static void read_escape(StringReader *r) {
  static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
  char kind = r->cursor->at[1];
  const char *letter = kind ? strchr(letters, kind) : NULL;
  size_t octal_digits = strspn(r->cursor->at + 1, "01234567");
  if (r->quote.raw) {
    take(r, letter || kind == '\n' ? 2 : 1, 0);
  } else if (letter) {
    text_append_bytes(&r->literal, &meanings[letter - letters], 1);
    take(r, 0, 2);
  } else if (kind == '\n') {
    take(r, 0, 2);
  } else if (kind == 'x' || kind == 'u' || kind == 'U') {
    read_code(r, 2, kind == 'x' ? 2 : kind == 'u' ? 4 : 8, 16);
  } else if (octal_digits) {
    read_code(r, 1, octal_digits < 3 ? octal_digits : 3, 8);
  } else if (kind == 'N') {
    r->lacking = "the escape \\N{name}";
    take(r, 0, 2);
  } else {
    take(r, 1, 0);
  }
}

static Expr *take_literal(StringReader *r) {
  Expr *literal = new_constant(r->p, r->opening, string_value(text_string(&r->literal)));
  r->literal = (Text){.cx = r->p->cx};
  return literal;
}

static Expr *finish(StringReader *r) {
  if (!r->parts.first) return take_literal(r);
  expr_list_add(&r->parts, take_literal(r));
  return new_expr(r->p, EXPR_FSTRING, r->opening, r->parts.first, NULL);
}

static void read_body(StringReader *r, bool is_specification);

// Leaves the cursor just after the expression.
static Expr *read_field_expression(StringReader *r) {
  Lexer *lexer = &r->p->lexer;
  int brackets = lexer->brackets++;
  lexer_next(lexer);
  Expr *value = parse_items(r->p);
  lexer->cursor = lexer->token.start;
  lexer->brackets = brackets;
  return value;
}

static void read_field(StringReader *r) {
  Parser *p = r->p;
  Cursor *cursor = r->cursor;
  nest(p);
  Expr *field = new_expr(p, EXPR_FIELD, cursor->loc, NULL, NULL);
  take(r, 0, 1);
  const char *source = cursor->at;
  field->first = read_field_expression(r);
  if (*cursor->at == '=') {
    take(r, 0, 1 + strspn(cursor->at + 1, " "));
    text_append_bytes(&r->literal, source, cursor->at - source);
    if (*cursor->at == '}') field->conversion = 'r';
  }
  if (*cursor->at == '!' && cursor->at[1] && strchr("rsa", cursor->at[1])) {
    field->conversion = cursor->at[1];
    take(r, 0, 2);
  }
  if (*cursor->at == ':') {
    take(r, 0, 1);
    StringReader specification = {p, cursor, r->quote, r->opening, .literal = {.cx = p->cx}};
    read_body(&specification, true);
    field->second = finish(&specification);
    if (specification.lacking) r->lacking = specification.lacking;
  }
  if (*cursor->at != '}') fail(p->cx, cursor->loc, "expected the '}' that closes this field of the f-string");
  take(r, 0, 1);
  expr_list_add(&r->parts, take_literal(r));
  expr_list_add(&r->parts, field);
  unnest(p);
}

// Up to the closing quotation mark, or the '}' after a format specification.
static void read_body(StringReader *r, bool is_specification) {
  for (Quote quote = r->quote;;) {
    const char *at = r->cursor->at;
    if (!*at || (*at == '\n' && !quote.triple)) fail(r->p->cx, r->opening, "this string is never closed");
    if (*at == quote.mark && (!quote.triple || (at[1] == *at && at[2] == *at))) return;
    if (*at == '}' && is_specification) return;
    if (*at == '\\')
      read_escape(r);
    else if (!quote.formatted || (*at != '{' && *at != '}'))
      take(r, 1, 0);
    else if (at[1] == *at && !is_specification)
      take(r, 1, 1);
    else if (*at == '{')
      read_field(r);
    else
      fail(r->p->cx, r->cursor->loc, "a '}' in an f-string is written '}}'");
  }
}

Expr *parse_strings(Parser *p) {
  StringReader r = {.p = p, .cursor = &p->lexer.cursor, .literal = {.cx = p->cx}};
  Loc start = token_place(p);
  while (at_kind(p, TOKEN_QUOTE)) {
    r.quote = p->lexer.token.quote;
    r.opening = token_place(p);
    read_body(&r, false);
    if (r.quote.bytes) r.lacking = "a bytes literal";
    take(&r, 0, r.quote.triple ? 3 : 1);
    lexer_next(&p->lexer);
  }
  r.opening = start;
  return r.lacking ? new_named(p, EXPR_LACKING, start, r.lacking) : finish(&r);
}
