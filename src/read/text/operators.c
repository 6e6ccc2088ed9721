// Operators, by the types of their operands.
#include <string.h>

#include "read/text/modules.h"

void fail_operands(Interpreter *in, Operator op, Value a, Value b) {
  raise_error(in, "TypeError", "cannot apply '%s' to %s and %s", operator_info[op].symbol,
              value_type_text(in->cx, a), value_type_text(in->cx, b));
}

static Value apply_to_arrays(Interpreter *in, Operator op, Arguments operands) {
  if (!in->operator_ops[op]) in->operator_ops[op] = op_find(operator_info[op].array_op);
  return call_op(in, in->operator_ops[op], operands);
}

Value apply_unary(Interpreter *in, Operator op, Value x) {
  if (op == OPERATOR_NOT) return bool_value(!is_true(in, x));
  if (call_special(in, x, operator_info[op].special.plain, (Arguments){0}, &x)) return x;
  if (x.kind != VALUE_ARRAY) return number_unary(in, op, unwrapped(x));
  if (op == OPERATOR_POSITIVE) return array_value(in->cx, x.array->node);
  if (op == OPERATOR_INVERT && x.array->node->dtype == DT_BOOL)
    return call_op_named(in, "logical_not", POSITIONAL(x));
  return apply_to_arrays(in, op, POSITIONAL(x));
}

static Value concatenate(Interpreter *in, Value a, Value b) {
  if (a.kind == VALUE_STRING) {
    size_t first = strlen(a.string), second = strlen(b.string);
    char *joined = NEW_ARRAY(in->cx, char, first + second + 1);
    memcpy(mempcpy(joined, a.string, first), b.string, second);
    return string_value(joined);
  }
  Value joined = sequence_value(in->cx, a.kind, a.list->items, a.list->count);
  list_splice(in, joined.list, a.list->count, 0, b.list->items, b.list->count);
  return joined;
}

// `times` copies of `size` bytes, and a zero byte.
static void *repeat_bytes(Interpreter *in, const void *bytes, size_t size, size_t times) {
  if (!size) times = 0;
  char *copies = allocate(in->cx, times + 1, size ? size : 1);
  for (size_t i = 0; i < times; i++) memcpy(copies + i * size, bytes, size);
  return copies;
}

static Value repeat(Interpreter *in, Value sequence, Value count) {
  size_t times = count.integer < 0 ? 0 : index_from(in, count, "a repeat count");
  if (sequence.kind == VALUE_STRING)
    return string_value(repeat_bytes(in, sequence.string, strlen(sequence.string), times));
  const ValueList *once = sequence.list;
  Value repeated = sequence_value(in->cx, sequence.kind, NULL, 0);
  repeated.list->items = repeat_bytes(in, once->items, once->count * sizeof(Value), times);
  repeated.list->count = repeated.list->capacity = once->count * times;
  return repeated;
}

static bool is_repeatable(Value v) { return v.kind == VALUE_STRING || value_is_sequence(v); }
static bool is_array_operand(Value v) { return v.kind == VALUE_ARRAY || value_is_number(v); }

static Value apply_to_builtins(Interpreter *in, Operator op, Value a, Value b) {
  const OperatorInfo *info = &operator_info[op];
  bool has_array = a.kind == VALUE_ARRAY || b.kind == VALUE_ARRAY;
  if (has_array && info->array_op && is_array_operand(a) && is_array_operand(b))
    return apply_to_arrays(in, op, POSITIONAL(a, b));
  if (info->precedence == BINDS_COMPARISON) return bool_value(compare_values(in, op, a, b));
  if (value_is_number(a) && value_is_number(b)) return number_binary(in, op, a, b);
  if (op == OPERATOR_ADD && a.kind == b.kind && is_repeatable(a)) return concatenate(in, a, b);
  if (op == OPERATOR_MULTIPLY && is_repeatable(a) && is_integer(b)) return repeat(in, a, b);
  if (op == OPERATOR_MULTIPLY && is_integer(a) && is_repeatable(b)) return repeat(in, b, a);
  if (op == OPERATOR_MODULO && a.kind == VALUE_STRING) return string_value(format_percent(in, a.string, b));
  if (op != OPERATOR_BIT_OR || !object_of(a, DICT_TYPE) || !object_of(b, DICT_TYPE))
    fail_operands(in, op, a, b);
  Dict *both = dict_new(in);
  dict_update(in, both, a);
  dict_update(in, both, b);
  return object_value(&both->base);
}

Value apply_binary(Interpreter *in, Operator op, Value a, Value b) {
  if ((a.kind != VALUE_OBJECT && b.kind != VALUE_OBJECT) || !operator_info[op].special.plain)
    return apply_to_builtins(in, op, a, b);
  Value result;
  if (apply_special(in, op, a, b, &result)) return result;
  if (op == OPERATOR_BIT_OR && (object_of(a, CLASS_TYPE) || object_of(b, CLASS_TYPE)))
    return call_value(in, library_member(in, "typing", "_union"), POSITIONAL(a, b));
  return apply_to_builtins(in, op, unwrapped(a), unwrapped(b));
}

Value apply_in_place(Interpreter *in, Operator op, Value a, Value b) {
  Value result;
  if (call_special(in, a, operator_info[op].special.in_place, POSITIONAL(b), &result) &&
      !is_not_implemented(result))
    return result;
  if (a.kind == VALUE_ARRAY) {
    if (op == OPERATOR_DIVIDE && !dtype_is_inexact(a.array->node->dtype))
      fail_here(in, "'/=' cannot divide %s in place, as the quotient is a float", value_type_text(in->cx, a));
    result = apply_binary(in, op, a, b);
    if (result.kind != VALUE_ARRAY) return result;
    a.array->node = result.array->node;
  } else if (unwrapped(a).kind == VALUE_LIST && op == OPERATOR_ADD) {
    list_extend(in, unwrapped(a).list, b);
  } else if (a.kind == VALUE_LIST && op == OPERATOR_MULTIPLY) {
    *a.list = *apply_to_builtins(in, op, a, b).list;
  } else if (dict_of(a) && op == OPERATOR_BIT_OR) {
    dict_update(in, dict_of(a), b);
  } else {
    return apply_binary(in, op, a, b);
  }
  return a;
}
