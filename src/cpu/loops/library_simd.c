// Loops over libmvec, the vector functions that come with glibc.
#include <stdio.h>

#include "base/library.h"
#include "cpu/loops/lanes.h"
#include "cpu/simd_math.h"

// X(primitive, its name in libm, arity)
// clang-format off
#define FUNCTIONS(X) \
  X(EXP, exp, 1) X(EXPM1, expm1, 1) X(LOG, log, 1) X(LOG2, log2, 1) X(LOG10, log10, 1) X(LOG1P, log1p, 1) \
  X(SIN, sin, 1) X(COS, cos, 1) X(TAN, tan, 1) X(ARCSIN, asin, 1) X(ARCCOS, acos, 1) X(ARCTAN, atan, 1) \
  X(SINH, sinh, 1) X(COSH, cosh, 1) X(TANH, tanh, 1) X(ARCSINH, asinh, 1) X(ARCCOSH, acosh, 1) \
  X(ARCTANH, atanh, 1) X(ERF, erf, 1) X(POWER, pow, 2) X(ARCTAN2, atan2, 2)
// clang-format on

// Vectors of either type travel in the same registers, and a function of one ignores the second.
typedef Floats VectorFunction(Floats a, Floats b);
static VectorFunction *loaded[PRIM_COUNT][2];

__attribute__((noinline)) static void apply(VectorFunction *function, int lanes, const View *out,
                                            const View *a, const View *b, int width, int height) {
  const View *c = NULL;
  FOR_LANES(2, lanes) store_floats(AT_OUT, function(load_floats(AT_A), load_floats(AT_B)));
}

#define DEFINE_FOR(ID, arity, is_double)                                                                     \
  static void ID##_##is_double##_loop(LOOP_PARAMETERS) {                                                     \
    apply(loaded[PRIM_##ID][is_double], LANES >> is_double, out, a, arity == 2 ? b : a, width, height);      \
  }
#define DEFINE(ID, name, arity) DEFINE_FOR(ID, arity, 0) DEFINE_FOR(ID, arity, 1)
FUNCTIONS(DEFINE)

static const struct {
  const char *name;
  Loop *loops[2];
} functions[PRIM_COUNT] = {
#define ENTRY(ID, name, arity) [PRIM_##ID] = {#name, {ID##_0_loop, ID##_1_loop}},
    FUNCTIONS(ENTRY)};

// The float64 functions that libmvec lacks, made of its others as their scalar rules are.
SIMD Doubles call(Prim prim, Doubles x) { return (Doubles)loaded[prim][true]((Floats)x, (Floats)x); }
SIMD Doubles pick(Longs mask, Doubles yes, Doubles no) {
  return (Doubles)((mask & (Longs)yes) | (~mask & (Longs)no));
}
SIMD Doubles magnitude(Doubles x) { return (Doubles)((Longs)x & INT64_MAX); }

SIMD Doubles sigmoid_doubles(Doubles x) {
  Doubles small = call(PRIM_EXP, -magnitude(x));
  return pick(x < 0, small, 1 + (Doubles){0}) / (1 + small);
}

SIMD Doubles logaddexp_doubles(Doubles a, Doubles b) {
  Doubles high = pick(a > b, a, b), low = pick(a > b, b, a);
  Longs is_infinite = ((low == -INFINITY) | (high == INFINITY)) & (magnitude(low) >= 0);
  return pick(is_infinite, high, high + call(PRIM_LOG1P, call(PRIM_EXP, low - high)));
}

static void sigmoid_loop(LOOP_PARAMETERS) {
  FOR_LANES(1, LANES / 2) store_floats(AT_OUT, (Floats)sigmoid_doubles(LOAD_VECTOR(Doubles, AT_A)));
}

static void logaddexp_loop(LOOP_PARAMETERS) {
  FOR_LANES(2, LANES / 2)
  store_floats(AT_OUT, (Floats)logaddexp_doubles(LOAD_VECTOR(Doubles, AT_A), LOAD_VECTOR(Doubles, AT_B)));
}

// One step of Halley's method from float32's result. The tails, which need erfc, go a lane at a time.
static void erfinv_loop(LOOP_PARAMETERS) {
  FOR_LANES(1, LANES / 2) {
    Doubles given = LOAD_VECTOR(Doubles, AT_A);
    Floats rough = erfinv_floats(FROM_LANES(Floats, (float)given[lane % (LANES / 2)]));
    Doubles near = load_as_doubles(&rough);
    Doubles step = (call(PRIM_ERF, near) - given) / M_2_SQRTPI * call(PRIM_EXP, near * near);
    near -= step / (1 + near * step);
    for (int i = 0; i < LANES / 2; i++)
      if (!(fabs(given[i]) > 1e-30 && fabs(given[i]) < 0.95)) near[i] = erfinv_f64(given[i]);
    store_floats(AT_OUT, (Floats)near);
  }
}

static Loop *load_loop(Prim prim, DType type) {
  if (!functions[prim].name || !dtype_is_float(type)) return NULL;
  bool is_double = type == DT_FLOAT64;
  VectorFunction **function = &loaded[prim][is_double];
  if (!*function) {
    // The name under x86-64's vector function ABI. Older releases have only some of them.
    char symbol[32], why[256];
    snprintf(symbol, sizeof symbol, "_ZGV%cN%d%s_%s%s", "bde"[LANES / 8], LANES >> is_double,
             prim_info[prim].arity == 2 ? "vv" : "v", functions[prim].name, is_double ? "" : "f");
    library_load((const char *[]){"libmvec.so.1", NULL}, &(LibrarySymbol){symbol, function}, 1, why,
                 sizeof why);
  }
  return *function ? functions[prim].loops[is_double] : NULL;
}

Loop *ISA_NAME(library_loop)(Prim prim, DType type) {
  bool is_made =
      type == DT_FLOAT64 && (prim == PRIM_SIGMOID || prim == PRIM_LOGADDEXP || prim == PRIM_ERFINV);
  if (!is_made) return load_loop(prim, type);
  if (!load_loop(PRIM_EXP, type) || !load_loop(PRIM_LOG1P, type) || !load_loop(PRIM_ERF, type)) return NULL;
  return prim == PRIM_SIGMOID ? sigmoid_loop : prim == PRIM_LOGADDEXP ? logaddexp_loop : erfinv_loop;
}
