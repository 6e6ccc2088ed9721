// Lists, tuples and slices.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "read/builtins/builtin.h"

static void list_reserve(Interpreter *in, ValueList *list, size_t count) {
  if (count <= list->capacity) return;
  size_t capacity = count > 2 * list->capacity ? count : 2 * list->capacity;
  Value *items = NEW_ARRAY(in->cx, Value, capacity);
  if (list->count) memcpy(items, list->items, list->count * sizeof *items);
  *list = (ValueList){items, list->count, capacity};
}

void list_splice(Interpreter *in, ValueList *list, size_t start, size_t removed, const Value *items,
                 size_t added) {
  size_t after = list->count - start - removed;
  spend(in, after + added);
  list_reserve(in, list, start + added + after);
  if (after) memmove(&list->items[start + added], &list->items[start + removed], after * sizeof *items);
  if (added) memmove(&list->items[start], items, added * sizeof *items);
  list->count = start + added + after;
}

void list_extend(Interpreter *in, ValueList *list, Value source) {
  if (value_is_sequence(source)) {
    list_splice(in, list, list->count, 0, source.list->items, source.list->count);
    return;
  }
  if (object_of(source, RANGE_TYPE)) list_reserve(in, list, list->count + value_length(in, source));
  Value item;
  for (Iterator items = iterate(in, source); iterator_next(in, &items, &item);) PUSH(in->cx, list, item);
}

Value list_from(Interpreter *in, Value source) {
  Value list = empty_list(in);
  list_extend(in, list.list, source);
  return list;
}

int64_t checked_position(Interpreter *in, Value container, Value index, int64_t length) {
  int64_t position = index_from(in, index, "an index");
  if (position < -length || position >= length)
    raise_error(in, "IndexError", "index %" PRId64 " is out of range for a %s of length %" PRId64, position,
                value_type_text(in->cx, container), length);
  return position < 0 ? position + length : position;
}

static int64_t slice_bound(Interpreter *in, Value bound, int64_t length, bool backwards, int64_t absent) {
  if (bound.kind == VALUE_NONE) return absent;
  int64_t position = index_from(in, bound, "the bound of a slice");
  return clamp64(position < 0 ? position + length : position, -backwards, length - backwards);
}

static const Range *slice_positions(Interpreter *in, Value slice, int64_t length) {
  const Value *parts = slice.list->items;
  int64_t step = parts[2].kind == VALUE_NONE ? 1 : index_from(in, parts[2], "the step of a slice");
  bool backwards = step < 0;
  int64_t start = slice_bound(in, parts[0], length, backwards, backwards ? length - 1 : 0);
  int64_t stop = slice_bound(in, parts[1], length, backwards, backwards ? -1 : length);
  return (Range *)range_value(in, start, stop, step).object;
}

Value slice_of_sequence(Interpreter *in, Value sequence, Value slice) {
  const Range *at = slice_positions(in, slice, value_length(in, sequence));
  Value part = sequence_value(in->cx, sequence.kind == VALUE_TUPLE ? VALUE_TUPLE : VALUE_LIST, NULL, 0);
  *part.list = (ValueList){NEW_ARRAY(in->cx, Value, at->count), at->count, at->count};
  for (int64_t i = 0; i < at->count; i++)
    part.list->items[i] = item_get(in, sequence, int_value(at->start + i * at->step));
  return part;
}

static int64_t sequence_length(Interpreter *in, Value self) {
  (void)in;
  return (int64_t)self.list->count;
}

static Value sequence_item(Interpreter *in, Value self, Value index) {
  if (index.kind == VALUE_SLICE) return slice_of_sequence(in, self, index);
  return self.list->items[checked_position(in, self, index, (int64_t)self.list->count)];
}

static void set_slice(Interpreter *in, ValueList *list, Value slice, Value source) {
  const ValueList *values = list_from(in, source).list;
  const Range *at = slice_positions(in, slice, (int64_t)list->count);
  if (at->step == 1) {
    list_splice(in, list, at->start, at->count, values->items, values->count);
    return;
  }
  if (values->count != (size_t)at->count)
    fail_here(in, "cannot assign %zu values to a stepped slice of %" PRId64, values->count, at->count);
  for (int64_t i = 0; i < at->count; i++) list->items[at->start + i * at->step] = values->items[i];
}

static void delete_slice(Interpreter *in, ValueList *list, Value slice) {
  Value gone = object_value((Object *)slice_positions(in, slice, (int64_t)list->count));
  size_t kept = 0;
  spend(in, list->count);
  for (size_t i = 0; i < list->count; i++)
    if (!value_contains(in, gone, int_value(i))) list->items[kept++] = list->items[i];
  list->count = kept;
}

static void set_list_item(Interpreter *in, Value self, Value index, const Value *value) {
  if (index.kind != VALUE_SLICE) {
    int64_t position = checked_position(in, self, index, (int64_t)self.list->count);
    if (value)
      self.list->items[position] = *value;
    else
      list_splice(in, self.list, position, 1, NULL, 0);
  } else if (value) {
    set_slice(in, self.list, index, *value);
  } else {
    delete_slice(in, self.list, index);
  }
}

static bool next_in_sequence(Interpreter *in, Iterator *iterator, Value *item) {
  (void)in;
  if (iterator->position >= iterator->source.list->count) return false;
  *item = iterator->source.list->items[iterator->position++];
  return true;
}

static Iterator iterate_sequence(Interpreter *in, Value self) {
  (void)in;
  return (Iterator){next_in_sequence, .source = self};
}

size_t common_items(Interpreter *in, const ValueList *a, const ValueList *b) {
  size_t count = 0;
  while (count < a->count && count < b->count && values_equal(in, a->items[count], b->items[count])) count++;
  return count;
}

static bool sequences_equal(Interpreter *in, Value a, Value b) {
  return a.list->count == b.list->count && common_items(in, a.list, b.list) == a.list->count;
}

static void append_items(Interpreter *in, Text *text, Value v) {
  text_append(text, v.kind == VALUE_LIST ? "[" : v.kind == VALUE_TUPLE ? "(" : "slice(");
  for (size_t i = 0; i < v.list->count; i++) {
    if (i) text_append(text, ", ");
    append_repr(in, text, v.list->items[i]);
  }
  text_append(text, v.kind == VALUE_LIST ? "]" : v.list->count == 1 ? ",)" : ")");
}

static bool slice_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  (void)in;
  static const char *const parts[] = {"start", "stop", "step"};
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    *found = self.list->items[i];
    if (!strcmp(name, parts[i])) return true;
  }
  return false;
}

#define SEQUENCE_SLOTS                                                                                       \
  .length = sequence_length, .item = sequence_item, .iterate = iterate_sequence, .equals = sequences_equal,  \
  .append_repr = append_items

const Type LIST_TYPE = {
    "list", "list", {sequence_methods, list_methods}, SEQUENCE_SLOTS, .set_item = set_list_item};
const Type TUPLE_TYPE = {"tuple", "tuple", {sequence_methods}, SEQUENCE_SLOTS};
const Type SLICE_TYPE = {"slice", "slice", .attribute = slice_attribute, .equals = sequences_equal,
                         .append_repr = append_items};
