// Truth, equality, order and membership.
#include <math.h>
#include <string.h>

#include "read/text/classes.h"

static _Noreturn void fail_unknown_values(Interpreter *in, Value array) {
  fail_here(in, "the values of %s are not known while the graph is built; choose with mx.where",
            value_type_text(in->cx, array));
}

bool is_true(Interpreter *in, Value v) {
  switch (v.kind) {
  case VALUE_NONE: return false;
  case VALUE_BOOL:
  case VALUE_INT: return v.integer != 0;
  case VALUE_FLOAT: return v.real != 0;
  case VALUE_COMPLEX: return v.pair.re != 0 || v.pair.im != 0;
  case VALUE_STRING: return *v.string;
  case VALUE_ARRAY: fail_unknown_values(in, v);
  default:
    return type_of(v)->is_true ? type_of(v)->is_true(in, v) : !type_of(v)->length || value_length(in, v) > 0;
  }
}

// Negative, zero or positive; NaN where there is no order. Exact between an integer and a float.
static double real_order(Value a, Value b) {
  if (is_integer(a) && is_integer(b)) return (a.integer > b.integer) - (a.integer < b.integer);
  if (!is_integer(a) && !is_integer(b)) return a.real == b.real ? 0 : a.real - b.real;
  Value integer = is_integer(a) ? a : b, real = is_integer(a) ? b : a;
  double order = (double)integer.integer - real.real;
  if (order == 0) order = real.real == 0x1p127 ? -1 : (double)(integer.integer - (__int128)real.real);
  return is_integer(a) ? order : -order;
}

static Value real_part(Value v) { return v.kind == VALUE_COMPLEX ? float_value(v.pair.re) : v; }
static double imaginary_part(Value v) { return v.kind == VALUE_COMPLEX ? v.pair.im : 0; }

static bool numbers_equal(Value a, Value b) {
  return real_order(real_part(a), real_part(b)) == 0 && imaginary_part(a) == imaginary_part(b);
}

static int string_order(Interpreter *in, const char *a, const char *b) {
  string_size(in, a);
  return strcmp(a, b);
}

static bool are_identical(Interpreter *in, Value a, Value b) {
  if (a.kind != b.kind) return false;
  if (value_is_number(a)) return numbers_equal(a, b);
  switch (a.kind) {
  case VALUE_NONE:
  case VALUE_ELLIPSIS: return true;
  case VALUE_STRING: return !string_order(in, a.string, b.string);
  case VALUE_DTYPE: return a.dtype == b.dtype;
  case VALUE_ARRAY: return a.array == b.array;
  case VALUE_OBJECT: return a.object == b.object;
  default: return a.list == b.list;
  }
}

static bool contents_equal(Interpreter *in, Value a, Value b) {
  Value answer;
  if (apply_special(in, OPERATOR_EQUAL, a, b, &answer)) return is_true(in, answer);
  a = unwrapped(a);
  b = unwrapped(b);
  if (a.kind == VALUE_ARRAY && b.kind != VALUE_NONE && b.kind != VALUE_STRING) fail_unknown_values(in, a);
  if (b.kind == VALUE_ARRAY && a.kind != VALUE_NONE && a.kind != VALUE_STRING) fail_unknown_values(in, b);
  if (value_is_number(a) && value_is_number(b)) return numbers_equal(a, b);
  const Type *type = type_of(a);
  return type == type_of(b) && (type->equals ? type->equals : are_identical)(in, a, b);
}

bool values_equal(Interpreter *in, Value a, Value b) {
  descend(in);
  bool equal = are_identical(in, a, b) || contents_equal(in, a, b);
  ascend(in);
  return equal;
}

static bool order_holds(Operator op, double order) {
  return op == OPERATOR_LESS         ? order < 0
         : op == OPERATOR_LESS_EQUAL ? order <= 0
         : op == OPERATOR_GREATER    ? order > 0
                                     : order >= 0;
}

static bool are_ordered(Interpreter *in, Operator op, Value a, Value b) {
  for (Value answer;;) {
    spend(in, 1);
    if (apply_special(in, op, a, b, &answer)) return is_true(in, answer);
    a = unwrapped(a);
    b = unwrapped(b);
    if (a.kind != b.kind || !value_is_sequence(a)) break;
    size_t common = common_items(in, a.list, b.list);
    if (common >= a.list->count || common >= b.list->count)
      return order_holds(op, (double)a.list->count - (double)b.list->count);
    a = a.list->items[common];
    b = b.list->items[common];
  }
  if (is_real(a) && is_real(b)) return order_holds(op, real_order(a, b));
  if (a.kind == VALUE_STRING && b.kind == VALUE_STRING)
    return order_holds(op, string_order(in, a.string, b.string));
  if (a.kind == VALUE_ARRAY || b.kind == VALUE_ARRAY) fail_unknown_values(in, a.kind == VALUE_ARRAY ? a : b);
  fail_operands(in, op, a, b);
}

bool compare_values(Interpreter *in, Operator op, Value a, Value b) {
  switch (op) {
  case OPERATOR_EQUAL: return values_equal(in, a, b);
  case OPERATOR_NOT_EQUAL: return !values_equal(in, a, b);
  case OPERATOR_IS: return are_identical(in, a, b);
  case OPERATOR_IS_NOT: return !are_identical(in, a, b);
  case OPERATOR_IN: return value_contains(in, b, a);
  case OPERATOR_NOT_IN: return !value_contains(in, b, a);
  default: return are_ordered(in, op, a, b);
  }
}
