// Python's builtins over containers.
#include <stdio.h>
#include <string.h>

#include "base/console.h"
#include "base/quote.h"
#include "io/unicode.h"
#include "read/builtins/builtin.h"

#define PRINT_STEPS 200

static Value builtin_range(Call *call) {
  int64_t first = index_argument(call, 0);
  if (!call->given[1]) return range_value(call->in, 0, first, 1);
  int64_t stop = index_argument(call, 1);
  return range_value(call->in, first, stop, call->given[2] ? index_argument(call, 2) : 1);
}

static Value builtin_slice(Call *call) {
  if (call->given[1]) return sequence_value(call->in->cx, VALUE_SLICE, call->args, 3);
  return sequence_value(call->in->cx, VALUE_SLICE, (Value[]){none_value(), call->args[0], none_value()}, 3);
}

static Value builtin_len(Call *call) { return int_value(value_length(call->in, call->args[0])); }
static Value builtin_bool(Call *call) { return bool_value(is_true(call->in, call->args[0])); }
static Value builtin_repr(Call *call) { return string_value(value_repr(call->in, call->args[0])); }
static Value builtin_format(Call *call) {
  Text text = {.cx = call->in->cx};
  append_formatted(call->in, &text, call->args[0], 0, call->given[1] ? string_argument(call, 1) : "");
  return string_value(text_string(&text));
}
static Value builtin_str(Call *call) {
  return string_value(call->given[0] ? value_str(call->in, call->args[0]) : "");
}

static Value builtin_sequence(Call *call) {
  Value sequence = call->given[0] ? list_from(call->in, call->args[0]) : empty_list(call->in);
  sequence.kind = call->builtin->variant;
  return sequence;
}

static Value builtin_dict(Call *call) {
  call->self = object_value(&dict_new(call->in)->base);
  builtin_find(dict_methods, "update")->run(call);
  return call->self;
}

// Tuples of the next item of each source, up to the end of the shortest.
static Value zip(Interpreter *in, const Value *sources, size_t count) {
  Value rows = empty_list(in), *row = NEW_ARRAY(in->cx, Value, count);
  Iterator *iterators = NEW_ARRAY(in->cx, Iterator, count);
  for (size_t i = 0; i < count; i++) iterators[i] = iterate(in, sources[i]);
  while (count) {
    for (size_t i = 0; i < count; i++)
      if (!iterator_next(in, &iterators[i], &row[i])) return rows;
    PUSH(in->cx, rows.list, sequence_value(in->cx, VALUE_TUPLE, row, count));
  }
  return rows;
}

static Value builtin_zip(Call *call) {
  const Value *sources = call->extra.positional;
  for (size_t i = 1; is_true(call->in, call->args[1]) && i < call->extra.positional_count; i++)
    if (value_length(call->in, sources[i]) != value_length(call->in, sources[0]))
      raise_error(call->in, "ValueError", "argument %zu of zip() differs in length from the first", i + 1);
  return zip(call->in, sources, call->extra.positional_count);
}

static Value builtin_enumerate(Call *call) {
  Value counter = range_value(call->in, 0, INT64_MAX, 1);
  ((Range *)counter.object)->start = call->given[1] ? index_argument(call, 1) : 0;
  return zip(call->in, (Value[]){counter, call->args[0]}, 2);
}

static Value builtin_map(Call *call) {
  Value rows = zip(call->in, call->extra.positional, call->extra.positional_count);
  FOR_EACH (row, rows.list)
    *row = call_value(call->in, call->args[0],
                      (Arguments){.positional = row->list->items, .positional_count = row->list->count});
  return rows;
}

static Value apply_key(Interpreter *in, Value key, Value item) {
  return key.kind == VALUE_NONE ? item : call_value(in, key, POSITIONAL(item));
}

static Value builtin_filter(Call *call) {
  Interpreter *in = call->in;
  Value kept = empty_list(in), item;
  for (Iterator items = iterate(in, call->args[1]); iterator_next(in, &items, &item);)
    if (is_true(in, apply_key(in, call->args[0], item))) PUSH(in->cx, kept.list, item);
  return kept;
}

void list_reverse(Interpreter *in, ValueList *list) {
  spend(in, list->count);
  for (size_t i = 0; i < list->count / 2; i++) {
    Value first = list->items[i];
    list->items[i] = list->items[list->count - 1 - i];
    list->items[list->count - 1 - i] = first;
  }
}

static Value builtin_reversed(Call *call) {
  Value list;
  if (call_special(call->in, call->args[0], "__reversed__", (Arguments){0}, &list)) return list;
  list = list_from(call->in, call->args[0]);
  list_reverse(call->in, list.list);
  return list;
}

typedef struct {
  Value key, item;
} Keyed;

// A merge sort of our own, since a comparison may fail and must not unwind through qsort.
static void sort_keyed(Interpreter *in, Keyed *items, Keyed *spare, size_t count, Operator before) {
  if (count < 2) return;
  size_t half = count / 2, left = 0, right = half;
  sort_keyed(in, items, spare, half, before);
  sort_keyed(in, items + half, spare, count - half, before);
  memcpy(spare, items, half * sizeof *items);
  for (Keyed *next = items; left < half; next++)
    *next = right < count && compare_values(in, before, items[right].key, spare[left].key) ? items[right++]
                                                                                           : spare[left++];
}

Value list_sorted(Interpreter *in, Value source, Value key, Value reverse) {
  Value sorted = list_from(in, source);
  size_t count = sorted.list->count;
  Value *items = sorted.list->items;
  Keyed *keyed = NEW_ARRAY(in->cx, Keyed, count + count / 2);
  for (size_t i = 0; i < count; i++) keyed[i] = (Keyed){apply_key(in, key, items[i]), items[i]};
  sort_keyed(in, keyed, keyed + count, count, is_true(in, reverse) ? OPERATOR_GREATER : OPERATOR_LESS);
  for (size_t i = 0; i < count; i++) items[i] = keyed[i].item;
  return sorted;
}

static Value builtin_sorted(Call *call) {
  return list_sorted(call->in, call->args[0], call->args[1], call->args[2]);
}

static Value builtin_extreme(Call *call) {
  Interpreter *in = call->in;
  ValueList given = {(Value *)call->extra.positional, call->extra.positional_count, 0};
  Value source = given.count == 1 ? given.items[0] : (Value){.kind = VALUE_TUPLE, .list = &given};
  Value best = call->args[2], best_key = none_value(), item;
  bool found = false;
  for (Iterator items = iterate(in, source); iterator_next(in, &items, &item); found = true) {
    Value key = apply_key(in, call->args[1], item);
    if (found && !compare_values(in, call->builtin->variant, key, best_key)) continue;
    best = item;
    best_key = key;
  }
  if (!found && !call->given[2]) raise_error(in, "ValueError", "%s() got no items", call->builtin->name);
  return best;
}

Value builtin_fold(Call *call) {
  Operator op = call->builtin->variant;
  Value total = call->given[1] ? call->args[1] : int_value(op == OPERATOR_MULTIPLY), item;
  for (Iterator items = iterate(call->in, call->args[0]); iterator_next(call->in, &items, &item);)
    total = apply_binary(call->in, op, total, item);
  return total;
}

// The variant is the truth that ends the search.
static Value builtin_any_or_all(Call *call) {
  bool decisive = call->builtin->variant;
  Value item;
  for (Iterator items = iterate(call->in, call->args[0]); iterator_next(call->in, &items, &item);)
    if (is_true(call->in, item) == decisive) return bool_value(decisive);
  return bool_value(!decisive);
}

static Value builtin_chr(Call *call) {
  int64_t code = index_argument(call, 0);
  if (!is_unicode_character(code))
    fail_here(call->in, "a string cannot hold the character %lld", (long long)code);
  Text text = {.cx = call->in->cx};
  utf8_append(&text, code);
  return string_value(text_string(&text));
}

static Value builtin_ord(Call *call) {
  const char *character = string_argument(call, 0);
  if (!*character || character[utf8_width(character)])
    raise_error(call->in, "TypeError", "ord() takes one character");
  return int_value(utf8_decode(character));
}

static Value builtin_print(Call *call) {
  Text line = {.cx = call->in->cx};
  for (size_t i = 0; i < call->extra.positional_count; i++) {
    if (i) text_append(&line, call->args[1].kind == VALUE_NONE ? " " : string_argument(call, 1));
    text_append(&line, value_str(call->in, call->extra.positional[i]));
  }
  text_append(&line, call->args[2].kind == VALUE_NONE ? "\n" : string_argument(call, 2));
  spend(call->in, PRINT_STEPS + line.length);
  Text shown = {.cx = call->in->cx};
  quote_printable_lines(&shown, text_string(&line));
  console_printf("%s", text_string(&shown));
  return none_value();
}

const Builtin python_builtins[] = {
    {"all", builtin_any_or_all, TAKES(1, "iterable"), .variant = false},
    {"any", builtin_any_or_all, TAKES(1, "iterable"), .variant = true},
    {"bool", builtin_bool, TAKES(0, "value")},
    {"chr", builtin_chr, TAKES(1, "code")},
    {"dict", builtin_dict, TAKES(0, "items", "**")},
    {"enumerate", builtin_enumerate, TAKES(1, "iterable", "start")},
    {"filter", builtin_filter, TAKES(2, "function", "iterable")},
    {"format", builtin_format, TAKES(1, "value", "format_spec")},
    {"len", builtin_len, TAKES(1, "container")},
    {"list", builtin_sequence, TAKES(0, "iterable"), .variant = VALUE_LIST},
    {"map", builtin_map, TAKES(2, "function", "*")},
    {"max", builtin_extreme, TAKES(1, "*", "key", "default"), .variant = OPERATOR_GREATER},
    {"min", builtin_extreme, TAKES(1, "*", "key", "default"), .variant = OPERATOR_LESS},
    {"ord", builtin_ord, TAKES(1, "character")},
    {"print", builtin_print, TAKES(0, "*", "sep", "end", "flush")},
    {"range", builtin_range, TAKES(1, "start", "stop", "step")},
    {"repr", builtin_repr, TAKES(1, "value")},
    {"reversed", builtin_reversed, TAKES(1, "sequence")},
    {"slice", builtin_slice, TAKES(1, "start", "stop", "step")},
    {"sorted", builtin_sorted, TAKES(1, "iterable", "key", "reverse")},
    {"str", builtin_str, TAKES(0, "value")},
    {"sum", builtin_fold, TAKES(1, "iterable", "start"), .variant = OPERATOR_ADD},
    {"tuple", builtin_sequence, TAKES(0, "iterable"), .variant = VALUE_TUPLE},
    {"zip", builtin_zip, TAKES(0, "*", "strict")},
    {0},
};
