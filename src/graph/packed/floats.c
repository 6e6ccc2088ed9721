#include "graph/packed/floats.h"

#include <math.h>

#include "graph/arithmetic.h"

enum { FLOAT_FRACTION_BITS = 23, FLOAT_BIAS = 127, FLOAT_SIGN_BIT = 31, NAN_POWER = 255 };

const SmallFloat e2m1 = {.exponent_bits = 2, .fraction_bits = 1, .largest = 6};
const SmallFloat e4m3 = {.exponent_bits = 4, .fraction_bits = 3, .largest = 448};

// It has primitives of its own, which GPUs have instructions for.
static bool is_e4m3(SmallFloat format) { return format.exponent_bits == 4; }
static int bias_of(SmallFloat format) { return (1 << (format.exponent_bits - 1)) - 1; }
static int sign_bit_of(SmallFloat format) { return format.exponent_bits + format.fraction_bits; }
static int magnitude_mask(SmallFloat format) { return (1 << sign_bit_of(format)) - 1; }
// What turns its exponent field into that of a float32, at the field's place in a code.
static int rebias(SmallFloat format) { return (FLOAT_BIAS - bias_of(format)) << format.fraction_bits; }
static double least_subnormal(SmallFloat format) {
  return ldexp(1, 1 - bias_of(format) - format.fraction_bits);
}

Node *build_decode_float(Graph *g, SmallFloat format, Node *codes) {
  codes = build_astype(g, codes, DT_UINT32);
  if (is_e4m3(format)) return build_unary(g, PRIM_FROM_FP8, codes);
  Node *magnitude = masked(g, codes, magnitude_mask(format));
  Node *normal =
      shifted_up(g, plus(g, magnitude, rebias(format)), FLOAT_FRACTION_BITS - format.fraction_bits);
  Node *subnormal = times(g, build_astype(g, magnitude, DT_FLOAT32), least_subnormal(format));
  Node *is_subnormal = build_with_number(g, PRIM_LESS, magnitude, 1 << format.fraction_bits);
  Node *x = build_select(g, is_subnormal, subnormal, build_view(g, normal, DT_FLOAT32));
  return build_select(g, build_binary(g, PRIM_EQUAL, codes, magnitude), x, negated(g, x));
}

Node *build_encode_float(Graph *g, SmallFloat format, Node *x) {
  x = build_astype(g, build_stop_gradient(g, x), DT_FLOAT32);
  if (is_e4m3(format)) return build_unary(g, PRIM_TO_FP8, x);
  Node *size = build_with_number(g, PRIM_MINIMUM, build_unary(g, PRIM_ABS, x), format.largest);
  int dropped = FLOAT_FRACTION_BITS - format.fraction_bits;
  Node *bits = build_view(g, size, DT_UINT32);
  Node *to_even = plus(g, masked(g, shifted_down(g, bits, dropped), 1), (1 << (dropped - 1)) - 1);
  Node *normal = build_with_number(g, PRIM_SUBTRACT, shifted_down(g, build_add(g, bits, to_even), dropped),
                                   rebias(format));
  Node *steps = times(g, size, 1 / least_subnormal(format));
  Node *is_subnormal = build_with_number(g, PRIM_LESS, steps, 1 << format.fraction_bits);
  Node *codes =
      build_select(g, is_subnormal, build_astype(g, build_unary(g, PRIM_ROUND, steps), DT_UINT32), normal);
  codes = replaced_where(g, build_binary(g, PRIM_NOT_EQUAL, x, x), codes, magnitude_mask(format));
  Node *sign = shifted_down(g, build_view(g, x, DT_UINT32), FLOAT_SIGN_BIT);
  sign = kept_where(g, build_with_number(g, PRIM_GREATER, size, 0), sign); // as in MLX
  return with_bits(g, codes, sign, sign_bit_of(format));
}

Node *build_decode_power(Graph *g, Node *codes) {
  codes = build_astype(g, codes, DT_UINT32);
  Node *power = build_view(g, shifted_up(g, codes, FLOAT_FRACTION_BITS), DT_FLOAT32);
  power = replaced_where(g, is_zero(g, codes), power, ldexp(1, -FLOAT_BIAS));
  return replaced_where(g, build_with_number(g, PRIM_EQUAL, codes, NAN_POWER), power, NAN);
}

Node *build_encode_power(Graph *g, Node *x) {
  x = build_unary(g, PRIM_ABS, build_stop_gradient(g, x));
  Node *carried = plus(g, build_view(g, x, DT_UINT32), (1 << FLOAT_FRACTION_BITS) - 1);
  Node *codes = build_with_number(g, PRIM_MINIMUM, shifted_down(g, carried, FLOAT_FRACTION_BITS), NAN_POWER);
  return replaced_where(g, build_with_number(g, PRIM_LESS_EQUAL, x, ldexp(1, -FLOAT_BIAS)), codes, 0);
}
