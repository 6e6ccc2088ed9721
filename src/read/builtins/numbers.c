// Python's builtins over numbers.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "read/builtins/builtin.h"
#include "read/text/lexer.h"

#define MAX_USEFUL_DIGITS 330 // rounding a double to more decimals changes nothing

// A number as int() and float() read one: with spaces around it and a sign. None if it is not one.
static Value number_from_string(Interpreter *in, const char *at) {
  static const char spaces[] = " \t\n\r";
  spend(in, strlen(at));
  at += strspn(at, spaces);
  bool negative = *at == '-';
  at += negative || *at == '+';
  Value number = none_value();
  if (isalpha((unsigned char)*at)) { // inf or nan
    char *end;
    double real = strtod(at, &end);
    if (end != at) number = float_value(real);
    at = end;
  } else if (strpbrk(at, "xXoObB") ||
             (isdigit((unsigned char)at[*at == '.']) && scan_number(in->cx, &at, &number))) {
    return none_value();
  }
  if (!is_real(number) || at[strspn(at, spaces)]) return none_value();
  return negative ? number_unary(in, OPERATOR_NEGATIVE, number) : number;
}

static Value builtin_int(Call *call) {
  Value x = call->given[0] ? unwrapped(call->args[0]) : int_value(0);
  if (call_special(call->in, call->args[0], "__int__", (Arguments){0}, &x))
    return int_value(integer_from(call->in, x, "the result of __int__"));
  if (x.kind == VALUE_STRING) {
    Value number = number_from_string(call->in, x.string);
    if (number.kind != VALUE_INT)
      raise_error(call->in, "ValueError", "%s is no integer", value_repr(call->in, x));
    return number;
  }
  return is_integer(x) ? int_value(x.integer) : integer_from_real(call->in, trunc(real_argument(call, 0)));
}

static Value builtin_float(Call *call) {
  call_special(call->in, call->args[0], "__float__", (Arguments){0}, &call->args[0]);
  Value x = call->args[0];
  if (x.kind == VALUE_STRING && (call->args[0] = number_from_string(call->in, x.string)).kind == VALUE_NONE)
    raise_error(call->in, "ValueError", "%s is no number", value_repr(call->in, x));
  return float_value(call->given[0] ? real_argument(call, 0) : 0);
}

static Value builtin_complex(Call *call) {
  if (call->args[0].kind == VALUE_COMPLEX && !call->given[1]) return call->args[0];
  double re = call->given[0] ? real_argument(call, 0) : 0;
  return complex_value(re, call->given[1] ? real_argument(call, 1) : 0);
}

static Value builtin_abs(Call *call) {
  Value x = unwrapped(call->args[0]);
  if (call_special(call->in, call->args[0], "__abs__", (Arguments){0}, &x)) return x;
  if (x.kind == VALUE_ARRAY) return call_op_named(call->in, "abs", POSITIONAL(x));
  if (x.kind == VALUE_COMPLEX) return float_value(hypot(x.pair.re, x.pair.im));
  if (!is_integer(x)) return float_value(fabs(real_argument(call, 0)));
  return number_unary(call->in, x.integer < 0 ? OPERATOR_NEGATIVE : OPERATOR_POSITIVE, x);
}

// To a multiple of 10 ** zeros, halves to even.
static Value round_to_tens(Interpreter *in, Value x, int64_t zeros) {
  Value unit = number_binary(in, OPERATOR_POWER, int_value(10), int_value(zeros));
  Value below = number_binary(in, OPERATOR_FLOOR_DIVIDE, x, unit),
        rest = number_binary(in, OPERATOR_MODULO, x, unit);
  Value half = int_value(unit.integer / 2);
  bool is_odd = is_true(in, number_binary(in, OPERATOR_MODULO, below, int_value(2)));
  bool goes_up = compare_values(in, is_odd ? OPERATOR_GREATER_EQUAL : OPERATOR_GREATER, rest, half);
  return number_binary(in, OPERATOR_MULTIPLY, number_binary(in, OPERATOR_ADD, below, int_value(goes_up)),
                       unit);
}

static Value builtin_round(Call *call) {
  Interpreter *in = call->in;
  Value x = unwrapped(call->args[0]);
  double real = real_argument(call, 0);
  if (call->args[1].kind == VALUE_NONE)
    return is_integer(x) ? int_value(x.integer) : integer_from_real(in, nearbyint(real));
  int64_t digits = index_argument(call, 1);
  if (!isfinite(real)) return x;
  if (is_integer(x)) return digits < 0 ? round_to_tens(in, x, -digits) : int_value(x.integer);
  if (digits < 0) return float_value(copysign(round_to_tens(in, x, -digits).real, real));
  if (digits > MAX_USEFUL_DIGITS) return x;
  Text text = {.cx = in->cx}; // in decimal, where the halves are exact
  append_formatted(in, &text, x, 0, format_string(in->cx, ".%df", (int)digits));
  return float_value(strtod(text_string(&text), NULL));
}

static Value builtin_divmod(Call *call) {
  for (int i = 0; i < 2; i++) {
    real_argument(call, i);
    call->args[i] = unwrapped(call->args[i]);
  }
  Value quotient = number_binary(call->in, OPERATOR_FLOOR_DIVIDE, call->args[0], call->args[1]);
  return pair_value(call->in, quotient,
                    number_binary(call->in, OPERATOR_MODULO, call->args[0], call->args[1]));
}

static Value builtin_pow(Call *call) {
  return apply_binary(call->in, OPERATOR_POWER, call->args[0], call->args[1]);
}

static Value integer_bit_length(Call *call) {
  int bits = 0;
  for (__int128 rest = call->self.integer; rest; rest /= 2) bits++;
  return int_value(bits);
}

const Builtin integer_methods[] = {
    {"bit_length", integer_bit_length, TAKES_NOTHING},
    {0},
};

static Value float_is_integer(Call *call) {
  return bool_value(isfinite(call->self.real) && call->self.real == floor(call->self.real));
}

const Builtin float_methods[] = {
    {"is_integer", float_is_integer, TAKES_NOTHING},
    {0},
};

const Builtin number_builtins[] = {
    {"abs", builtin_abs, TAKES(1, "x")},
    {"complex", builtin_complex, TAKES(0, "real", "imag")},
    {"divmod", builtin_divmod, TAKES(2, "a", "b")},
    {"float", builtin_float, TAKES(0, "x")},
    {"int", builtin_int, TAKES(0, "x")},
    {"pow", builtin_pow, TAKES(2, "base", "exp")},
    {"round", builtin_round, TAKES(1, "number", "ndigits")},
    {0},
};
