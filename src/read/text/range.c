#include <inttypes.h>

#include "read/text/objects.h"

Value range_value(Interpreter *in, int64_t start, int64_t stop, int64_t step) {
  if (!step) fail_here(in, "a step cannot be zero");
  __int128 count = ((__int128)stop - start + step - (step > 0 ? 1 : -1)) / step;
  if (count > INT64_MAX) fail_here(in, "the length of this range does not fit 64 bits");
  Range *range = NEW(in->cx, Range);
  *range = (Range){object_header(&RANGE_TYPE), start, stop, step, count > 0 ? (int64_t)count : 0};
  return object_value(&range->base);
}

static int64_t range_length(Interpreter *in, Value self) {
  (void)in;
  return ((Range *)self.object)->count;
}

static Value range_item(Interpreter *in, Value self, Value index) {
  const Range *range = (Range *)self.object;
  if (index.kind == VALUE_SLICE) return slice_of_sequence(in, self, index);
  return int_value(range->start + (__int128)checked_position(in, self, index, range->count) * range->step);
}

static bool range_contains(Interpreter *in, Value self, Value wanted) {
  const Range *range = (Range *)self.object;
  if (!is_integer(wanted)) return iteration_contains(in, self, wanted);
  if (wanted.integer != (int64_t)wanted.integer) return false;
  __int128 offset = wanted.integer - range->start, position = offset / range->step;
  return offset % range->step == 0 && position >= 0 && position < range->count;
}

static bool ranges_equal(Interpreter *in, Value self, Value other) {
  (void)in;
  const Range *a = (Range *)self.object, *b = (Range *)other.object;
  return a->count == b->count && (a->count < 1 || a->start == b->start) &&
         (a->count < 2 || a->step == b->step);
}

static void append_range(Interpreter *in, Text *text, Value self) {
  (void)in;
  const Range *range = (Range *)self.object;
  text_printf(text, "range(%" PRId64 ", %" PRId64, range->start, range->stop);
  if (range->step != 1) text_printf(text, ", %" PRId64, range->step);
  text_append(text, ")");
}

const Type RANGE_TYPE = {
    "range",
    "range",
    .length = range_length,
    .item = range_item,
    .iterate = iterate_by_index,
    .contains = range_contains,
    .equals = ranges_equal,
    .append_repr = append_range,
};
