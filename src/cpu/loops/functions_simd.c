// Loops over our own vector functions.
#include "cpu/loops/lanes.h"
#include "cpu/simd_math.h"

#define UNARY(name) VECTOR_LOOP(name##_loop, 1, store_floats(AT_OUT, name##_floats(load_floats(AT_A))))
UNARY(exp)
UNARY(log)
UNARY(log1p)
UNARY(arcsin)
UNARY(arccos)
UNARY(tanh)
UNARY(sigmoid)
UNARY(erf)
UNARY(erfinv)
UNARY(rsqrt)
VECTOR_LOOP(logaddexp_loop, 2, store_floats(AT_OUT, logaddexp_floats(load_floats(AT_A), load_floats(AT_B))))

// Processors divide integers one at a time. In float64, no quotient of 32-bit integers rounds to a whole
// number that it is not. Index maps divide often.
#define QUOTIENT(a, b) ((f64)(a) / ((b) == 0 ? highest_f64() : (f64)(b)))
static inline i32 wrapped(f64 whole) { return (i32)(whole < 0x1p31 ? whole : -0x1p31); }
static inline i32 truncated_quotient(i32 a, i32 b) { return wrapped(QUOTIENT(a, b)); }
static inline i32 floored_quotient(i32 a, i32 b) { return wrapped(floor(QUOTIENT(a, b))); }
static inline i32 floored_remainder(i32 a, i32 b) {
  return subtract_i32(b == 0 ? 0 : a, multiply_i32(floored_quotient(a, b), b));
}
LANE_LOOP(divide_loop, 2, BLOCK, truncated_quotient(LANE_OPERANDS_2(i32)))
LANE_LOOP(floor_divide_loop, 2, BLOCK, floored_quotient(LANE_OPERANDS_2(i32)))
LANE_LOOP(remainder_loop, 2, BLOCK, floored_remainder(LANE_OPERANDS_2(i32)))

// While the quotient is small, float64 finds the exact remainder. NaN marks the lanes that are left.
static inline f32 small_remainder(f32 a, f32 b) {
  f64 whole = floor((f64)a / b), rest = a - whole * b;
  return fabs(whole) < 0x1p24 ? copysignf((f32)rest, b) : NAN;
}

#define REMAINDER_LOOP(T, quick)                                                                             \
  static void remainder_##T##_loop(LOOP_PARAMETERS) {                                                        \
    FOR_LANES(2, BLOCK) {                                                                                    \
      T rests[BLOCK];                                                                                        \
      _Pragma("omp simd") for (int i = 0; i < BLOCK; i++) rests[i] = quick(LANE_OPERANDS_2(T));              \
      for (int i = 0; i < BLOCK && x + i < width; i++)                                                       \
        if (isnan(rests[i])) rests[i] = remainder_##T(LANE_OPERANDS_2(T));                                   \
      memcpy(AT_OUT, rests, sizeof rests);                                                                   \
    }                                                                                                        \
  }
REMAINDER_LOOP(f32, small_remainder)

#ifdef __FP_FAST_FMA
// An FMA rounds the remainder once, as the scalar rule does. It shows a wrong quotient by its sign or size.
static inline f64 fused_remainder(f64 a, f64 b) {
  f64 whole = floor(a / b), rest = fma(-whole, b, a);
  return ((rest == 0) | ((rest < 0) == (b < 0))) & (fabs(rest) < fabs(b)) ? copysign(rest, b) : NAN;
}
REMAINDER_LOOP(f64, fused_remainder)
#endif

SIMD Words half_of_lanes(const char *at, int64_t step, int is_high) {
  return (Words)permute_pair(load_floats(at), load_floats(at + step * (LANES / 2)),
                             2 * lane_numbers() + is_high);
}

// The scalar rule's rounds, on vectors of the low and the high words. Each round waits for the last, so
// several vectors take it together.
SIMD void threefry_vectors(int count, char *to, View keys, View counters) {
  static const int turns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  Words k[GROUP][3], p[GROUP], q[GROUP];
  EACH_OF_GROUP {
    for (int word = 0; word < 2; word++)
      k[i][word] = half_of_lanes(view_at(&keys, i * LANES, 0), keys.step, word);
    k[i][2] = k[i][0] ^ k[i][1] ^ 0x1BD11BDAU;
    p[i] = half_of_lanes(view_at(&counters, i * LANES, 0), counters.step, 0) + k[i][0];
    q[i] = half_of_lanes(view_at(&counters, i * LANES, 0), counters.step, 1) + k[i][1];
  }
  FOR_UNROLLED (int block = 1; block <= 5; block++) {
    FOR_UNROLLED (int round = 0; round < 4; round++) EACH_OF_GROUP {
        int bits = turns[(block - 1) % 2][round];
        p[i] += q[i];
        q[i] = (q[i] << bits | q[i] >> (32 - bits)) ^ p[i];
      }
    EACH_OF_GROUP p[i] += k[i][block % 3], q[i] += k[i][(block + 1) % 3] + block;
  }
  Ints low = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
  EACH_OF_GROUP for (int half = 0; half < 2; half++) store_floats(
      to + (2 * i + half) * VECTOR_BYTES, permute_pair((Floats)p[i], (Floats)q[i], low + half * LANES / 2));
}

SIMD View view_from(const View *view, int x, int y) { return (View){view_at(view, x, y), view->step, 0}; }

static void threefry_loop(LOOP_PARAMETERS) {
  enum { VECTORS = 4 };
  for (int y = 0; y < height; y++) {
    int x = 0;
    for (; x + VECTORS * LANES <= width; x += VECTORS * LANES)
      threefry_vectors(VECTORS, view_at(out, x, y), view_from(a, x, y), view_from(b, x, y));
    for (; x < width; x += LANES)
      threefry_vectors(1, view_at(out, x, y), view_from(a, x, y), view_from(b, x, y));
  }
}

MapLoops ISA_NAME(function_loops) = {
    [PRIM_EXP][DT_FLOAT32] = exp_loop,
    [PRIM_LOG][DT_FLOAT32] = log_loop,
    [PRIM_LOG1P][DT_FLOAT32] = log1p_loop,
    [PRIM_ARCSIN][DT_FLOAT32] = arcsin_loop,
    [PRIM_ARCCOS][DT_FLOAT32] = arccos_loop,
    [PRIM_TANH][DT_FLOAT32] = tanh_loop,
    [PRIM_SIGMOID][DT_FLOAT32] = sigmoid_loop,
    [PRIM_ERF][DT_FLOAT32] = erf_loop,
    [PRIM_ERFINV][DT_FLOAT32] = erfinv_loop,
    [PRIM_RSQRT][DT_FLOAT32] = rsqrt_loop,
    [PRIM_LOGADDEXP][DT_FLOAT32] = logaddexp_loop,
    [PRIM_REMAINDER][DT_FLOAT32] = remainder_f32_loop,
#ifdef __FP_FAST_FMA
    [PRIM_REMAINDER][DT_FLOAT64] = remainder_f64_loop,
#endif
    [PRIM_THREEFRY][DT_UINT64] = threefry_loop,
    [PRIM_DIVIDE][DT_INT32] = divide_loop,
    [PRIM_FLOOR_DIVIDE][DT_INT32] = floor_divide_loop,
    [PRIM_REMAINDER][DT_INT32] = remainder_loop,
};
