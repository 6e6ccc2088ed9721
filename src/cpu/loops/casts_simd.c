// Conversions, selection, and ramps and checks of indices.
#include "cpu/loops/lanes.h"
#include "cpu/simd.h"

// The preprocessor will not expand a list of types inside itself, so the sources are spelt out.
#define EACH_CAST(X)                                                                                         \
  EACH_ON_ALL(X, DT_BOOL, b8)                                                                                \
  EACH_ON_ALL(X, DT_INT32, i32)                                                                              \
  EACH_ON_ALL(X, DT_UINT32, u32)                                                                             \
  EACH_ON_ALL(X, DT_INT64, i64)                                                                              \
  EACH_ON_ALL(X, DT_UINT64, u64)                                                                             \
  EACH_ON_ALL(X, DT_FLOAT32, f32) EACH_ON_ALL(X, DT_FLOAT64, f64) EACH_ON_ALL(X, DT_COMPLEX64, c64)
#define DEFINE_CAST(DT_TO, To, DT_FROM, From)                                                                \
  LANE_LOOP(From##_to_##To##_loop, 1, BLOCK, From##_to_##To(LANE_OPERANDS_1(From)))
EACH_CAST(DEFINE_CAST)

SIMD Words load_words(const void *at) { return LOAD_VECTOR(Words, at); }
SIMD void store_words(void *at, Words x) { store_floats(at, (Floats)x); }
#define STORED_LOOPS(name, widened, pack)                                                                    \
  VECTOR_LOOP(widen_##name##_loop, 1, store_words(AT_OUT, (Words)(widened)))                                 \
  VECTOR_LOOP(pack_##name##_loop, 1, pack)
STORED_LOOPS(bool, (Words)(load_bytes(AT_A) != 0) & 1, store_bytes(AT_OUT, load_words(AT_A)))
STORED_LOOPS(uint8, load_bytes(AT_A), store_bytes(AT_OUT, load_words(AT_A)))
STORED_LOOPS(uint16, load_halves(AT_A), store_halves(AT_OUT, load_words(AT_A)))
STORED_LOOPS(int8, sign_extended(load_bytes(AT_A), 8), store_bytes(AT_OUT, load_words(AT_A)))
STORED_LOOPS(int16, sign_extended(load_halves(AT_A), 16), store_halves(AT_OUT, load_words(AT_A)))
STORED_LOOPS(float16, load_float16(AT_A), store_float16(AT_OUT, load_floats(AT_A)))
STORED_LOOPS(bfloat16, load_bfloat16(AT_A), store_bfloat16(AT_OUT, load_floats(AT_A)))

LANE_LOOP(narrow_bool_loop, 1, BLOCK, narrow_bool(LANE_OPERANDS_1(b8)))
LANE_LOOP(narrow_uint8_loop, 1, BLOCK, LANE_OPERANDS_1(u32) & 0xff)
LANE_LOOP(narrow_uint16_loop, 1, BLOCK, LANE_OPERANDS_1(u32) & 0xffff)
VECTOR_LOOP(narrow_int8_loop, 1, store_words(AT_OUT, sign_extended(load_words(AT_A), 8)))
VECTOR_LOOP(narrow_int16_loop, 1, store_words(AT_OUT, sign_extended(load_words(AT_A), 16)))
VECTOR_LOOP(narrow_float16_loop, 1, store_floats(AT_OUT, narrow_to_float16(load_floats(AT_A))))
VECTOR_LOOP(narrow_bfloat16_loop, 1, store_floats(AT_OUT, narrow_to_bfloat16(load_floats(AT_A))))

VECTOR_LOOP(select_32_loop, 3,
            store_floats(AT_OUT, choose(is_true(load_floats(AT_A)), load_floats(AT_B), load_floats(AT_C))))
static inline u64 select_64(b8 condition, u64 yes, u64 no) { return condition ? yes : no; }
LANE_LOOP(select_64_loop, 3, BLOCK,
          select_64(LANE_OPERANDS_1(b8), ((const lane_u64 *)AT_B)[i], ((const lane_u64 *)AT_C)[i]))

// Lanes past the width may wrap.
#define RAMP_LOOP(T, Vector)                                                                                 \
  static void ramp_##T##_loop(LOOP_PARAMETERS) {                                                             \
    enum { COUNT = sizeof(Vector) / sizeof(T) };                                                             \
    T first = (T)LOAD_VECTOR(u64, a->at), step = (T)b->step, pitch = (T)b->pitch;                            \
    Vector start = FROM_LANES(Vector, (T)lane) * step + first;                                               \
    for (int y = 0; y < height; y++, start += pitch) {                                                       \
      Vector *row = (Vector *)view_at(out, 0, y), next = start;                                              \
      for (int x = 0; x < width; x += COUNT, next += COUNT * step) *row++ = next;                            \
    }                                                                                                        \
  }
typedef u32 Ramp32 __attribute__((vector_size(4 * LANES))) UNALIGNED;
typedef u64 Ramp64 __attribute__((vector_size(4 * LANES))) UNALIGNED;
RAMP_LOOP(u32, Ramp32)
RAMP_LOOP(u64, Ramp64)

// An extent that the type cannot hold lets every index through that is not negative.
#define CHECK_LOOP(DT, T, wraps)                                                                             \
  static void check_##T##_##wraps(LOOP_PARAMETERS) {                                                         \
    u64 extent = LOAD_VECTOR(u64, b->at);                                                                    \
    lane_##T last = extent > (u64)HIGHEST(T) ? HIGHEST(T) : (lane_##T)(extent - 1), strays = extent == 0;    \
    for (int y = 0; y < height; y++) {                                                                       \
      const lane_##T *from = (const lane_##T *)view_at(a, 0, y);                                             \
      lane_##T *to = (lane_##T *)view_at(out, 0, y), first = 0;                                              \
      _Pragma("omp simd reduction(|:strays)") for (int x = 0; x < width; x++) {                              \
        lane_##T index = from[x] + (wraps && from[x] < first ? (lane_##T)extent : 0);                        \
        lane_##T is_stray = (index < first) | (index > last) | (extent == 0);                                \
        strays |= is_stray;                                                                                  \
        to[x] = is_stray ? 0 : index;                                                                        \
      }                                                                                                      \
    }                                                                                                        \
    if (strays) *(bool *)c->at = false;                                                                      \
  }
EACH_ON_BITS(CHECK_LOOP, 0)
EACH_ON_BITS(CHECK_LOOP, 1)

#define CHECK_ENTRY(DT, T, unused) [DT] = {check_##T##_0, check_##T##_1},
#define CAST_ENTRY(DT_TO, To, DT_FROM, From) [DT_FROM][DT_TO] = From##_to_##To##_loop,
#define STORED_ENTRIES(DT, name)                                                                             \
  .widen[DT] = widen_##name##_loop, .pack[DT] = pack_##name##_loop, .narrow[DT] = narrow_##name##_loop

const CastLoops ISA_NAME(cast_loops) = {
    .select = {select_32_loop, select_64_loop},
    .ramp = {ramp_u32_loop, ramp_u64_loop},
    .check = {EACH_ON_BITS(CHECK_ENTRY, )},
    .cast = {EACH_CAST(CAST_ENTRY)},
    STORED_ENTRIES(DT_BOOL, bool),
    STORED_ENTRIES(DT_UINT8, uint8),
    STORED_ENTRIES(DT_UINT16, uint16),
    STORED_ENTRIES(DT_INT8, int8),
    STORED_ENTRIES(DT_INT16, int16),
    STORED_ENTRIES(DT_FLOAT16, float16),
    STORED_ENTRIES(DT_BFLOAT16, bfloat16),
};
