// The host's twin of src/cuda/intrinsics.cuh. The simulated device has no clusters.
#pragma once

#define INTRINSIC static inline

INTRINSIC float half_to_float(unsigned short bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float magnitude = exponent == 31  ? (fraction ? __builtin_nanf("") : __builtin_inff())
                    : exponent == 0 ? __builtin_ldexpf(fraction, -24)
                                    : __builtin_ldexpf(fraction + 1024, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

INTRINSIC unsigned short float_to_half(float value) {
  if (value != value) return 0x7fff;
  unsigned sign = __builtin_signbit(value) ? 0x8000 : 0;
  float magnitude = __builtin_fabsf(value);
  if (magnitude >= 65520.0f) return sign | 0x7c00;
  int exponent = magnitude < 0x1p-14f ? -14 : __builtin_ilogbf(magnitude);
  // A significand that rounds up to 2048 carries into the exponent.
  unsigned significand = (unsigned)__builtin_rintf(__builtin_ldexpf(magnitude, 10 - exponent));
  return sign | (((exponent + 14) << 10) + significand);
}

INTRINSIC float bfloat_to_float(unsigned short bits) {
  return __builtin_bit_cast(float, (unsigned)bits << 16);
}

INTRINSIC unsigned short float_to_bfloat(float value) {
  unsigned bits = __builtin_bit_cast(unsigned, value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INTRINSIC unsigned floats_to_halves(float low, float high) {
  return float_to_half(low) | (unsigned)float_to_half(high) << 16;
}

INTRINSIC unsigned floats_to_bfloats(float low, float high) {
  return float_to_bfloat(low) | (unsigned)float_to_bfloat(high) << 16;
}

INTRINSIC unsigned e4m3s_to_halves(unsigned short bytes) {
  return floats_to_halves(sim_e4m3(bytes & 255), sim_e4m3(bytes >> 8));
}

template <bool IS_BFLOAT> INTRINSIC unsigned fma_pairs(unsigned a, unsigned b, unsigned c) {
  auto widen = IS_BFLOAT ? bfloat_to_float : half_to_float;
  return (IS_BFLOAT ? floats_to_bfloats : floats_to_halves)(
      fmaf(widen(a), widen(b), widen(c)), fmaf(widen(a >> 16), widen(b >> 16), widen(c >> 16)));
}

INTRINSIC float flush_subnormal(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0.0f : x; }

INTRINSIC float flushing_exp2(float x) { return flush_subnormal(__builtin_exp2f(x)); }
INTRINSIC float flushing_reciprocal(float x) { return flush_subnormal(1.0f / flush_subnormal(x)); }
INTRINSIC float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }

INTRINSIC unsigned masked_or(unsigned word, unsigned mask, unsigned bits) { return (word & mask) | bits; }
INTRINSIC void forget_origin(unsigned &) {}
INTRINSIC void prefetch_to_l2(const void *) {}

INTRINSIC void load_four_from_l2(float (&to)[4], const float *from) { memcpy(to, from, sizeof to); }
INTRINSIC void *dynamic_shared() { return sim_dynamic_shared(); }
INTRINSIC void let_dependents_launch() {}
INTRINSIC void wait_for_dependencies() {}
