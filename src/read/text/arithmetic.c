// Python's arithmetic on plain numbers. Integers have 128 bits, and never wrap.
#include <complex.h>
#include <math.h>

#include "read/text/classes.h"

void fail_type(Interpreter *in, Value v, const char *what, const char *wanted) {
  const char *message =
      format_string(in->cx, "%s must be %s, not %s", what, wanted, value_type_text(in->cx, v));
  if (v.kind == VALUE_ARRAY)
    fail_lacking(in, "%s; an array's values are not known while the graph is built", message);
  raise_error(in, "TypeError", "%s", message);
}

double real_from(Interpreter *in, Value v, const char *what) {
  v = unwrapped(v);
  if (!is_real(v)) fail_type(in, v, what, "a real number");
  return v.kind == VALUE_FLOAT ? v.real : (double)v.integer;
}

__int128 integer_from(Interpreter *in, Value v, const char *what) {
  v = unwrapped(v);
  if (!is_integer(v)) fail_type(in, v, what, "an integer");
  return v.integer;
}

int64_t index_from(Interpreter *in, Value v, const char *what) {
  __int128 integer = integer_from(in, v, what);
  if (integer > INT64_MAX || integer < -INT64_MAX) fail_here(in, "%s does not fit 64 bits", what);
  return (int64_t)integer;
}

const char *string_from(Interpreter *in, Value v, const char *what) {
  v = unwrapped(v);
  if (v.kind != VALUE_STRING) fail_type(in, v, what, "a string");
  return v.string;
}

static _Noreturn void fail_overflow(Interpreter *in) {
  fail_here(in, "this integer needs more than 128 bits");
}
static _Noreturn void fail_zero(Interpreter *in) { raise_error(in, "ZeroDivisionError", "division by zero"); }

Value integer_from_real(Interpreter *in, double whole) {
  if (!isfinite(whole)) fail_here(in, "%s is no integer", value_repr(in, float_value(whole)));
  if (fabs(whole) >= 0x1p127) fail_overflow(in);
  return int_value((__int128)whole);
}

static __int128 product(Interpreter *in, __int128 a, __int128 b) {
  if (__builtin_mul_overflow(a, b, &a)) fail_overflow(in);
  return a;
}

static __int128 integer_power(Interpreter *in, __int128 base, __int128 exponent) {
  __int128 result = 1;
  for (; exponent; exponent >>= 1) {
    spend(in, 1);
    if (exponent & 1) result = product(in, result, base);
    if (exponent > 1) base = product(in, base, base);
  }
  return result;
}

static __int128 integer_division(Interpreter *in, Operator op, __int128 a, __int128 b) {
  if (!b) fail_zero(in);
  if (b == -1) return op == OPERATOR_MODULO ? 0 : product(in, a, b);
  __int128 rest = a % b;
  bool rounds_down = rest && (rest < 0) != (b < 0);
  return op == OPERATOR_MODULO ? rest + (rounds_down ? b : 0) : a / b - rounds_down;
}

static __int128 shift(Interpreter *in, Operator op, __int128 a, __int128 count) {
  if (count < 0) fail_here(in, "a shift count cannot be negative");
  if (op == OPERATOR_SHIFT_RIGHT) return a >> (count < 127 ? count : 127);
  return a ? product(in, a, integer_power(in, 2, count)) : 0;
}

static __int128 integer_binary(Interpreter *in, Operator op, __int128 a, __int128 b) {
  switch (op) {
  case OPERATOR_ADD:
  case OPERATOR_SUBTRACT:
    if (op == OPERATOR_ADD ? __builtin_add_overflow(a, b, &a) : __builtin_sub_overflow(a, b, &a))
      fail_overflow(in);
    return a;
  case OPERATOR_MULTIPLY: return product(in, a, b);
  case OPERATOR_POWER: return integer_power(in, a, b);
  case OPERATOR_FLOOR_DIVIDE:
  case OPERATOR_MODULO: return integer_division(in, op, a, b);
  case OPERATOR_BIT_AND: return a & b;
  case OPERATOR_BIT_OR: return a | b;
  case OPERATOR_BIT_XOR: return a ^ b;
  default: return shift(in, op, a, b);
  }
}

static double real_division(Interpreter *in, Operator op, double a, double b) {
  if (b == 0) fail_zero(in);
  if (op == OPERATOR_DIVIDE) return a / b;
  spend(in, 8); // fmod is slow on distant exponents
  Prim prim = op == OPERATOR_MODULO ? PRIM_REMAINDER : PRIM_FLOOR_DIVIDE;
  return scalar_apply(prim, DT_FLOAT64, (Scalar[]){{.f64 = a}, {.f64 = b}}).f64;
}

static Value from_complex(double complex z) { return complex_value(creal(z), cimag(z)); }

static double complex to_complex(Interpreter *in, Value v) {
  return v.kind == VALUE_COMPLEX ? __builtin_complex(v.pair.re, v.pair.im) : real_from(in, v, "an operand");
}

// Small whole exponents multiply, so that 1j ** 2 is exactly -1.
static double complex complex_power(Interpreter *in, double complex base, double complex exponent) {
  double count = fabs(creal(exponent));
  if (base == 0 && (creal(exponent) < 0 || cimag(exponent) != 0)) fail_zero(in);
  spend(in, 32);
  if (cimag(exponent) != 0 || count != floor(count) || count > 100) return cpow(base, exponent);
  double complex result = 1;
  for (int bits = (int)count; bits; bits >>= 1, base *= base)
    if (bits & 1) result *= base;
  return creal(exponent) < 0 ? 1 / result : result;
}

static Value real_power(Interpreter *in, double a, double b) {
  bool finite = isfinite(a) && isfinite(b);
  if (finite && a == 0 && b < 0) fail_zero(in);
  if (finite && a < 0 && b != floor(b)) return from_complex(complex_power(in, a, b));
  double power = pow(a, b);
  if (finite && isinf(power)) fail_here(in, "this power is too large for a float");
  return float_value(power);
}

static Value real_binary(Interpreter *in, Operator op, double a, double b) {
  switch (op) {
  case OPERATOR_ADD: return float_value(a + b);
  case OPERATOR_SUBTRACT: return float_value(a - b);
  case OPERATOR_MULTIPLY: return float_value(a * b);
  case OPERATOR_POWER: return real_power(in, a, b);
  default: return float_value(real_division(in, op, a, b));
  }
}

static Value complex_binary(Interpreter *in, Operator op, Value a, Value b) {
  double complex x = to_complex(in, a), y = to_complex(in, b);
  switch (op) {
  case OPERATOR_ADD: return from_complex(x + y);
  case OPERATOR_SUBTRACT: return from_complex(x - y);
  case OPERATOR_MULTIPLY: return from_complex(x * y);
  case OPERATOR_POWER: return from_complex(complex_power(in, x, y));
  case OPERATOR_DIVIDE:
    if (y == 0) fail_zero(in);
    return from_complex(x / y);
  default: fail_operands(in, op, a, b);
  }
}

Value number_binary(Interpreter *in, Operator op, Value a, Value b) {
  Precedence level = operator_info[op].precedence;
  bool integers = is_integer(a) && is_integer(b);
  if (op == OPERATOR_MATMUL || (level <= BINDS_SHIFT && !integers)) fail_operands(in, op, a, b);
  if (a.kind == VALUE_COMPLEX || b.kind == VALUE_COMPLEX) return complex_binary(in, op, a, b);
  if (!integers || op == OPERATOR_DIVIDE || (op == OPERATOR_POWER && b.integer < 0))
    return real_binary(in, op, real_from(in, a, "an operand"), real_from(in, b, "an operand"));
  __int128 result = integer_binary(in, op, a.integer, b.integer);
  return level < BINDS_SHIFT && a.kind == VALUE_BOOL && b.kind == VALUE_BOOL ? bool_value(result)
                                                                             : int_value(result);
}

Value number_unary(Interpreter *in, Operator op, Value x) {
  if (op == OPERATOR_INVERT ? !is_integer(x) : !value_is_number(x))
    fail_here(in, "cannot apply '%s' to %s", operator_info[op].symbol, value_type_text(in->cx, x));
  if (op == OPERATOR_INVERT) return int_value(~x.integer);
  if (is_integer(x)) return int_value(product(in, x.integer, op == OPERATOR_NEGATIVE ? -1 : 1));
  if (op == OPERATOR_POSITIVE) return x;
  return x.kind == VALUE_FLOAT ? float_value(-x.real) : complex_value(-x.pair.re, -x.pair.im);
}
