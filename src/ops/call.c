// Binding a call's arguments to the parameter list in an op's row.
#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"
#include "ops/table.h"

typedef struct {
  Word name, annotation, fallback; // the last two may be empty
} Parameter;

typedef struct {
  Parameter items[MAX_PARAMETERS];
  int count;
  int first_named;      // those before it come before the `/`
  int positional_count; // those from it on come after the `*`
  bool has_rest;        // the parameter at `positional_count` is `*rest`
} Signature;

static bool word_is(Word word, const char *text) {
  return strncmp(text, word.start, word.length) == 0 && !text[word.length];
}

static bool is_bool_word(Word word) { return word_is(word, "True") || word_is(word, "False"); }
static char *word_text(Context *cx, Word word) { return copy_string(cx, word.start, word.length); }

// Up to the next separator, or the whole of a tuple.
static Word read_word(const char **cursor) {
  while (**cursor == ' ') ++*cursor;
  const char *start = *cursor, *end = *start == '(' ? strchr(start, ')') : start;
  while (*end && *end != ',' && *end != ':' && *end != '=') end++;
  *cursor = end;
  return (Word){start, (size_t)(end - start)};
}

static Word read_word_after(const char **cursor, char separator) {
  if (**cursor != separator) return (Word){*cursor, 0};
  ++*cursor;
  return read_word(cursor);
}

static void parse_signature(const char *cursor, Signature *signature) {
  signature->count = signature->first_named = 0;
  signature->positional_count = -1;
  signature->has_rest = false;
  for (; *cursor; cursor += *cursor == ',') {
    Word name = read_word(&cursor);
    if (*name.start == '/') {
      signature->first_named = signature->count;
      continue;
    }
    if (*name.start == '*') {
      signature->positional_count = signature->count;
      if (name.length == 1) continue;
      signature->has_rest = true;
      name = (Word){name.start + 1, name.length - 1};
    }
    assert(signature->count < MAX_PARAMETERS);
    Parameter *parameter = &signature->items[signature->count++];
    parameter->name = name;
    parameter->annotation = read_word_after(&cursor, ':');
    parameter->fallback = read_word_after(&cursor, '=');
  }
  if (signature->positional_count < 0) signature->positional_count = signature->count;
}

static Value default_tuple(Context *cx, const char *digits) {
  Value tuple = sequence_value(cx, VALUE_TUPLE, NULL, 0);
  for (char *end; *digits != ')'; digits = end + (*end == ','))
    PUSH(cx, tuple.list, int_value(strtoll(digits, &end, 10)));
  return tuple;
}

static Value default_value(Context *cx, Word word) {
  if (word_is(word, "None")) return none_value();
  if (is_bool_word(word)) return bool_value(*word.start == 'T');
  if (*word.start == '\'') return string_value(copy_string(cx, word.start + 1, word.length - 2));
  if (*word.start == '(') return default_tuple(cx, word.start + 1);
  if (islower((unsigned char)*word.start)) return string_value(word_text(cx, word)); // a type's name will do
  char *end;
  long long integer = strtoll(word.start, &end, 10);
  return end == word.start + word.length ? int_value(integer) : float_value(strtod(word.start, NULL));
}

// -1 if no parameter can be given by this keyword.
static int keyword_place(const Signature *signature, const char *keyword) {
  for (int i = signature->first_named; i < signature->count; i++)
    if (word_is(signature->items[i].name, keyword))
      return signature->has_rest && i == signature->positional_count ? -1 : i;
  return -1;
}

const char *op_signature(Context *cx, const Op *op) {
  Text text = {.cx = cx};
  text_append(&text, "(");
  for (const char *c = op->parameters; *c;) {
    size_t kept = strcspn(c, ":");
    text_append_bytes(&text, c, kept);
    c += kept;
    c += strcspn(c, "=,");
  }
  text_append(&text, ")");
  return text_string(&text);
}

bool op_takes_array(const Op *op, size_t position, const char *keyword) {
  Signature signature;
  parse_signature(op->parameters, &signature);
  int place = signature.has_rest ? signature.positional_count : -1;
  if (keyword)
    place = keyword_place(&signature, keyword);
  else if (position < (size_t)signature.positional_count)
    place = (int)position;
  return place >= 0 && signature.items[place].annotation.length == 0;
}

static _Noreturn void fail_keyword(Graph *g, const Op *op, const Signature *signature, const char *keyword) {
  Suggestion nearest = {.wrong = keyword};
  for (int i = 0; i < signature->count; i++) {
    if (word_is(signature->items[i].name, keyword))
      graph_fail(g, "'%s' is given by position, not by keyword", keyword);
    suggestion_offer(&nearest, word_text(g->cx, signature->items[i].name));
  }
  graph_fail(g, "there is no parameter '%s' in %s%s", keyword, op_signature(g->cx, op),
             suggestion_text(g->cx, &nearest));
}

// These give the parameters that are bound so far, a bit for each.
static uint32_t bind_positional(Call *call, const Op *op, const Signature *signature, Arguments arguments) {
  size_t most = (size_t)signature->positional_count, given = arguments.positional_count;
  size_t taken = given < most ? given : most;
  for (size_t i = 0; i < taken; i++) call->values[i] = arguments.positional[i];
  if (signature->has_rest)
    call->values[most] =
        sequence_value(call->cx, VALUE_TUPLE, given ? arguments.positional + taken : NULL, given - taken);
  else if (given > most)
    graph_fail(call->g, "%zu positional arguments are too many for %s", given, op_signature(call->cx, op));
  return ((1U << taken) - 1) | (uint32_t)signature->has_rest << most;
}

static uint32_t bind_given(Call *call, const Op *op, const Signature *signature, Arguments arguments) {
  uint32_t bound = bind_positional(call, op, signature, arguments);
  for (size_t i = 0; i < arguments.keyword_count; i++) {
    const char *keyword = arguments.keywords[i];
    if (strcmp(keyword, "stream") == 0) continue;
    int place = keyword_place(signature, keyword);
    if (place < 0) fail_keyword(call->g, op, signature, keyword);
    if (bound >> place & 1) graph_fail(call->g, "'%s' is given twice", keyword);
    call->values[place] = arguments.keyword_values[i];
    bound |= 1U << place;
  }
  return bound;
}

// Checked here, because some flags are only hints, which no lowering reads.
static void check_flag(Graph *g, const Parameter *parameter, Value value) {
  if (value.kind == VALUE_BOOL || parameter->annotation.length || !is_bool_word(parameter->fallback)) return;
  fail_kind(g, value, word_text(g->cx, parameter->name), "True or False");
}

static void bind(Call *call, const Op *op, Arguments arguments) {
  Signature signature;
  parse_signature(op->parameters, &signature);
  uint32_t bound = bind_given(call, op, &signature, arguments);
  call->count = signature.count;
  for (int i = 0; i < signature.count; i++) {
    const Parameter *parameter = &signature.items[i];
    call->names[i] = parameter->name;
    if (bound >> i & 1) {
      check_flag(call->g, parameter, call->values[i]);
      continue;
    }
    if (!parameter->fallback.length)
      graph_fail(call->g, "'%s' is missing from %s", word_text(call->cx, parameter->name),
                 op_signature(call->cx, op));
    call->values[i] = default_value(call->cx, parameter->fallback);
  }
}

Value op_call(Graph *g, const Op *op, Arguments arguments) {
  const char *outer = g->op;
  g->op = op->name;
  Call call; // not cleared: it is large, and bind() fills what is read
  call.g = g;
  call.cx = g->cx;
  call.variant = op->variant;
  bind(&call, op, arguments);
  Value result = op->lower ? array_value(g->cx, op->lower(&call)) : op->lower_to_value(&call);
  g->op = outer;
  return result;
}

Value arg(const Call *call, const char *name) {
  int place = 0;
  while (place < call->count && !word_is(call->names[place], name)) place++;
  assert(place < call->count);
  return call->values[place];
}
