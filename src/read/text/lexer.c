#include "read/text/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/unicode.h"

const OperatorInfo operator_info[OPERATOR_COUNT] = {
#define OPERATOR(ID, ...) [OPERATOR_##ID] = {__VA_ARGS__},
#include "read/text/operators.def"
};

static const char *const punctuation[] = {":=", "->", "(", ")", "[", "]", "{",
                                          "}",  ",",  ":", ";", ".", "=", "!"};
static const char *const keywords[] = {"as",    "assert", "async", "await",  "break",  "class",    "continue",
                                       "def",   "del",    "elif",  "else",   "except", "finally",  "for",
                                       "from",  "global", "if",    "import", "lambda", "nonlocal", "pass",
                                       "raise", "return", "try",   "while",  "with",   "yield"};
static const char *const constant_words[] = {"False", "None", "True"};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Moves past one character as JSON spells it.
static void advance_spelling(Cursor *cursor) {
  const char *at = cursor->spelling;
  size_t columns = 1;
  if (*at == '\\') columns = at[1] != 'u' ? 2 : utf8_width(cursor->at) == 4 ? 12 : 6;
  cursor->spelling = utf8_skip(at, columns);
  cursor->loc.column += columns;
}

void cursor_advance(Cursor *cursor, size_t bytes) {
  for (; bytes; bytes--, cursor->at++) {
    if (utf8_continues(*cursor->at)) continue;
    if (cursor->spelling)
      advance_spelling(cursor);
    else if (*cursor->at == '\n')
      cursor->loc = (Loc){cursor->loc.source, cursor->loc.line + 1, 1};
    else
      cursor->loc.column++;
  }
}

static int digit_value(char c) {
  return is_digit(c) ? c - '0' : isxdigit((unsigned char)c) ? (c | 0x20) - 'a' + 10 : 16;
}

// Digits with single underscores between them.
static const char *skip_digits(const char *at, int base) {
  while (digit_value(*at) < base) at += at[1] == '_' && digit_value(at[2]) < base ? 2 : 1;
  return at;
}

static const char *integer_from_digits(const char *at, const char *end, int base, Value *value) {
  if (at == end) return "this number has no digits";
  __int128 total = 0;
  for (; at < end; at++)
    if (*at != '_' && (__builtin_mul_overflow(total, base, &total) ||
                       __builtin_add_overflow(total, digit_value(*at), &total)))
      return "this integer needs more than 128 bits";
  *value = int_value(total);
  return NULL;
}

static double float_from_digits(Context *cx, const char *at, const char *end) {
  char *digits = NEW_ARRAY(cx, char, end - at + 1), *next = digits;
  for (; at < end; at++)
    if (*at != '_') *next++ = *at;
  return strtod(digits, NULL);
}

const char *scan_number(Context *cx, const char **at, Value *value) {
  const char *start = *at;
  char radix = *start == '0' ? start[1] | 0x20 : 0;
  int base = radix == 'x' ? 16 : radix == 'o' ? 8 : radix == 'b' ? 2 : 10;
  if (base != 10) {
    start += 2 + (start[2] == '_');
    *at = skip_digits(start, base);
    return integer_from_digits(start, *at, base, value);
  }
  const char *whole_end = skip_digits(start, 10), *end = whole_end;
  if (*end == '.') end = skip_digits(end + 1, 10);
  if (*end == 'e' || *end == 'E') {
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    if (is_digit(*exponent)) end = skip_digits(exponent, 10);
  }
  bool imaginary = *end == 'j' || *end == 'J';
  *at = end + imaginary;
  if (*at == whole_end) return integer_from_digits(start, end, 10, value);
  double real = float_from_digits(cx, start, end);
  *value = imaginary ? complex_value(0, real) : float_value(real);
  return NULL;
}

// Letters of any script; not the spaces, quotes and signs that come with text pasted from a document.
static bool is_name_character(const char *at) {
  int32_t c = utf8_decode(at);
  if (c < 0x80) return c >= 0 && (isalnum(c) || c == '_');
  if (c < 0xC0) return c == 0xAA || c == 0xB5 || c == 0xBA;
  bool letterlike = (c >= 0x2090 && c <= 0x209C) || (c >= 0x2100 && c <= 0x214F);
  bool sign = c == 0xD7 || c == 0xF7 || (c >= 0x2000 && c <= 0x2BFF) || (c >= 0x3000 && c <= 0x3003) ||
              (c >= 0xFEFF && c <= 0xFF0F) || (c >= 0xFF1A && c <= 0xFF20);
  return letterlike || !sign;
}

static void read_number(Lexer *lexer) {
  Token *token = &lexer->token;
  const char *start = lexer->cursor.at, *end = start;
  const char *fault = scan_number(lexer->cx, &end, &token->constant);
  if (!fault && token->constant.kind == VALUE_INT && token->constant.integer && *start == '0' &&
      !isalpha((unsigned char)start[1]))
    fault = "an integer cannot start with 0; octal is written 0o17";
  if (fault) fail(lexer->cx, lexer->cursor.loc, "%s", fault);
  token->kind = TOKEN_CONSTANT;
  cursor_advance(&lexer->cursor, end - start);
}

static bool word_is(const char *word, size_t length, const char *known) {
  return *word == *known && !strncmp(word, known, length) && !known[length];
}

static const char *find_word(const char *word, size_t length, const char *const *known, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (word_is(word, length, known[i])) return known[i];
  return NULL;
}

#define FIND_WORD(word, length, known) find_word(word, length, known, COUNT_OF(known))

static Operator find_operator(const char *word, size_t length) {
  for (Operator op = OPERATOR_NONE + 1; op < OPERATOR_COUNT; op++)
    if (word_is(word, length, operator_info[op].symbol)) return op;
  return OPERATOR_NONE;
}

// `prefix` is the count of letters before the quotation mark. False if they are no prefix.
static bool read_quote(Lexer *lexer, size_t prefix) {
  const char *at = lexer->cursor.at;
  if (prefix > 2 || strspn(at, "rRfFuUbB") != prefix) return false;
  Quote quote = {.mark = at[prefix]};
  for (size_t i = 0; i < prefix; i++) {
    char letter = at[i] | 0x20;
    quote.bytes |= letter == 'b';
    quote.raw |= letter == 'r';
    quote.formatted |= letter == 'f';
  }
  quote.triple = at[prefix + 1] == quote.mark && at[prefix + 2] == quote.mark;
  lexer->token.kind = TOKEN_QUOTE;
  lexer->token.quote = quote;
  cursor_advance(&lexer->cursor, prefix + (quote.triple ? 3 : 1));
  return true;
}

static size_t word_length(const char *word) {
  size_t length = 0;
  while (is_name_character(word + length)) length += utf8_width(word + length);
  return length;
}

bool is_identifier(const char *name) {
  size_t length = word_length(name);
  return length && !name[length] && !is_digit(*name) && !find_operator(name, length) &&
         !FIND_WORD(name, length, keywords) && !FIND_WORD(name, length, constant_words);
}

static void read_word(Lexer *lexer) {
  Token *token = &lexer->token;
  const char *word = lexer->cursor.at;
  size_t length = word_length(word);
  if ((word[length] == '"' || word[length] == '\'') && read_quote(lexer, length)) return;
  token->op = find_operator(word, length);
  token->text = token->op ? operator_info[token->op].symbol : FIND_WORD(word, length, keywords);
  if (token->text) {
    token->kind = TOKEN_SYMBOL;
  } else if (FIND_WORD(word, length, constant_words)) {
    token->kind = TOKEN_CONSTANT;
    token->constant = *word == 'N' ? none_value() : bool_value(*word == 'T');
  } else {
    token->kind = TOKEN_NAME;
    token->text = copy_string(lexer->cx, word, length);
  }
  cursor_advance(&lexer->cursor, length);
}

static bool match_symbol(Token *token, const char *at, size_t length) {
  token->text = FIND_WORD(at, length, punctuation);
  if (!token->text && (token->op = find_operator(at, length))) token->text = operator_info[token->op].symbol;
  return token->text;
}

static void read_symbol(Lexer *lexer) {
  Token *token = &lexer->token;
  const char *at = lexer->cursor.at;
  if (!(at[1] && match_symbol(token, at, 2)) && !match_symbol(token, at, 1)) {
    if (isgraph((unsigned char)*at)) fail(lexer->cx, lexer->cursor.loc, "unexpected '%c'", *at);
    fail(lexer->cx, lexer->cursor.loc, "unexpected character U+%04X", utf8_decode(at));
  }
  size_t length = strlen(token->text);
  Precedence precedence = operator_info[token->op].precedence;
  bool augments = at[length] == '=' && precedence > BINDS_COMPARISON && precedence != BINDS_SIGN;
  token->kind = augments ? TOKEN_AUGMENTED : TOKEN_SYMBOL;
  if (strchr("([{", *at)) lexer->brackets++;
  if (strchr(")]}", *at) && lexer->brackets) lexer->brackets--;
  cursor_advance(&lexer->cursor, length + augments);
}

static Indent measure_indent(const char *at) {
  Indent indent = {0};
  for (; *at == ' ' || *at == '\t'; at++, indent.narrow++)
    indent.wide = *at == '\t' ? (indent.wide / 8 + 1) * 8 : indent.wide + 1;
  return indent;
}

// Stops at a token, or at a line's end that counts as one.
static void skip_space(Lexer *lexer) {
  Cursor *cursor = &lexer->cursor;
  for (;;) {
    const char *at = cursor->at;
    if (cursor->loc.column == 1 && !lexer->line_has_tokens) lexer->indent = measure_indent(at);
    if (*at == '#')
      cursor_advance(cursor, strcspn(at, "\n"));
    else if (*at == '\\' && at[1] == '\n')
      cursor_advance(cursor, 2);
    else if (*at == ' ' || *at == '\t' || *at == '\f' || *at == '\r')
      cursor_advance(cursor, 1);
    else if (*at == '\n' && (lexer->brackets || !lexer->line_has_tokens))
      cursor_advance(cursor, 1);
    else
      return;
  }
}

// Before a line's first token: opens or closes one block, if its indentation asks for that.
static bool read_indentation(Lexer *lexer) {
  size_t depth = lexer->blocks.count;
  Indent line = *lexer->cursor.at ? lexer->indent : (Indent){0};
  Indent block = depth ? lexer->blocks.items[depth - 1] : (Indent){0};
  if ((line.wide > block.wide) != (line.narrow > block.narrow) ||
      (line.wide == block.wide) != (line.narrow == block.narrow))
    fail(lexer->cx, lexer->cursor.loc, "this indentation mixes tabs and spaces unlike the lines before it");
  if (line.wide == block.wide) return false;
  lexer->token.kind = line.wide > block.wide ? TOKEN_INDENT : TOKEN_DEDENT;
  if (line.wide > block.wide) {
    PUSH(lexer->cx, &lexer->blocks, line);
    return true;
  }
  if (line.wide > (depth > 1 ? lexer->blocks.items[depth - 2].wide : 0))
    fail(lexer->cx, lexer->cursor.loc, "this indentation matches no enclosing block");
  lexer->blocks.count--;
  return true;
}

void lexer_next(Lexer *lexer) {
  skip_space(lexer);
  lexer->token = (Token){.kind = TOKEN_END, .start = lexer->cursor};
  if (!lexer->line_has_tokens && read_indentation(lexer)) return;
  const char *at = lexer->cursor.at;
  if (!*at || *at == '\n') {
    if (!lexer->line_has_tokens || lexer->brackets) return;
    lexer->token.kind = TOKEN_NEWLINE;
    lexer->line_has_tokens = false;
    return;
  }
  lexer->line_has_tokens = true;
  if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) {
    read_number(lexer);
  } else if (*at == '"' || *at == '\'') {
    read_quote(lexer, 0);
  } else if (!strncmp(at, "...", 3)) {
    lexer->token.kind = TOKEN_CONSTANT;
    lexer->token.constant.kind = VALUE_ELLIPSIS;
    cursor_advance(&lexer->cursor, 3);
  } else if (is_name_character(at)) {
    read_word(lexer);
  } else {
    read_symbol(lexer);
  }
}

const char *token_description(const Lexer *lexer) {
  const char *start = lexer->token.start.at;
  switch (lexer->token.kind) {
  case TOKEN_END: return lexer->cursor.spelling ? "the end of the expression" : "the end of the file";
  case TOKEN_NEWLINE: return "the end of the line";
  case TOKEN_INDENT: return "an indented line";
  case TOKEN_DEDENT: return "the end of the block";
  case TOKEN_QUOTE: return "a string";
  default: return format_string(lexer->cx, "'%.*s'", (int)(lexer->cursor.at - start), start);
  }
}
