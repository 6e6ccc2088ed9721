// Every loop of every instruction set against the scalar rules.
#include "support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/convert.h"
#include "cpu/loops/loops.h"
#include "cpu_isas.h"
#include "graph/scalar.h"

#define COUNT 4096
#define MAX_ULP 4

static uint64_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return state ^ state >> 29;
}

static const double edges[] = {0,      -0.0,   1,       -1,       0.5,       2,      -2,         3,
                               31,     32,     64,      88.7,     -87.4,     -103.9, 1e-45,      -1e-40,
                               1e-20,  1e20,   3.4e38,  INFINITY, -INFINITY, NAN,    0x1p31,     -0x1p31,
                               0x1p32, 0x1p63, -0x1p63, 65504,    65520,     6e-8,   0.99999994, 1.0000001};

// The first lanes pair every edge with every other; then come moderate numbers, and any bits.
static Scalar sample(DType type, int operand, int lane) {
  int edge_count = COUNT_OF(edges);
  if (lane < edge_count * edge_count)
    return scalar_from_double(type, edges[(operand == 1 ? lane / edge_count : lane + operand) % edge_count]);
  uint64_t bits = next_random();
  if (lane % 2 == 0) return scalar_from_double(type, ldexp((double)(int64_t)bits, -63 + lane / 2 % 8));
  if (type == DT_BOOL) bits &= 1;
  return scalar_load(type, &bits);
}

typedef struct {
  uint64_t lanes[COUNT];
  DType type;
} Row;

static View row_view(Row *row) { return (View){(char *)row->lanes, lane_size(row->type), 0}; }

static Scalar lane_of(const Row *row, int lane) {
  Scalar value = {0};
  memcpy(&value, (const char *)row->lanes + lane * lane_size(row->type), (size_t)lane_size(row->type));
  return value;
}

static void fill(Row *row, DType type, int operand) {
  row->type = type;
  for (int lane = 0; lane < COUNT; lane++) {
    Scalar value = sample(type, operand, lane);
    memcpy((char *)row->lanes + lane * lane_size(type), &value, (size_t)lane_size(type));
  }
}

static void apply(Loop *loop, Row *out, Row in[3]) {
  View to = row_view(out), a = row_view(&in[0]), b = row_view(&in[1]), c = row_view(&in[2]);
  loop(&to, &a, &b, &c, COUNT, 1);
}

// NaN, infinities and the signs of zeros must be the same.
static double ulp_error(DType type, double got, double want) {
  double rounded = type == DT_FLOAT32 ? (float)want : want;
  if (isnan(want) || isnan(got)) return isnan(want) && isnan(got) ? 0 : INFINITY;
  if (isinf(rounded) || want == 0) return got == rounded && !signbit(got) == !signbit(want) ? 0 : INFINITY;
  double last_bit = type == DT_FLOAT32 ? fmax(ilogb(want), -126) - 23 : fmax(ilogb(want), -1022) - 52;
  return fabs(got - want) / ldexp(1, (int)last_bit);
}

static bool agrees(DType type, Scalar got, Scalar want, double ulps) {
  // The sign of a part that underflows depends on how the rule was compiled.
  if (type == DT_COMPLEX64)
    return ulp_error(DT_FLOAT32, got.c64.re + 0.0, want.c64.re + 0.0) <= ulps &&
           ulp_error(DT_FLOAT32, got.c64.im + 0.0, want.c64.im + 0.0) <= ulps;
  if (!dtype_is_float(type)) return got.u64 == want.u64;
  return ulp_error(type, scalar_to_double(type, got), scalar_to_double(type, want)) <= ulps;
}

static void check_map(Prim prim, DType type) {
  static Row in[3], out;
  for (int i = 0; i < 3; i++) fill(&in[i], type, i);
  out.type = map_result_type(prim, type);
  apply(map_loop(prim, type), &out, in);
  bool is_approximate =
      prim_info[prim].cost >= 10 || prim == PRIM_RSQRT || (prim == PRIM_ABS && type == DT_COMPLEX64);
  for (int lane = 0; lane < COUNT; lane++) {
    Scalar operands[] = {lane_of(&in[0], lane), lane_of(&in[1], lane), lane_of(&in[2], lane)};
    Scalar got = lane_of(&out, lane), want = scalar_apply(prim, type, operands);
    // Its result may be far smaller than the terms that it adds.
    if (prim == PRIM_LOGADDEXP && type == DT_FLOAT32 && fabsf(got.f32 - want.f32) < 2e-7) continue;
    if (prim == PRIM_LOGADDEXP && type == DT_FLOAT64 && fabs(got.f64 - want.f64) < 4e-16) continue;
    if (!agrees(out.type, got, want, is_approximate ? MAX_ULP : 0))
      fail_msg("%s on %s, %s: (%a, %a) gives %a, not %a", prim_info[prim].name, dtype_name(type),
               isa_names[isa_chosen()], scalar_to_double(type, operands[0]),
               scalar_to_double(type, operands[1]), scalar_to_double(out.type, got),
               scalar_to_double(out.type, want));
  }
}

TEST(map_loops_follow_the_scalar_rules) {
  FOR_ISAS(cx) {
    for (Prim prim = 0; prim < PRIM_COUNT; prim++)
      for (DType type = 0; type < DT_COUNT; type++)
        if (prim_info[prim].types >> type & 1) check_map(prim, type);
  }
}

static void check_conversion(Loop *loop, DType from, DType to) {
  static Row in[3], out;
  fill(&in[0], from, 0);
  out.type = dtype_widened(to);
  apply(loop, &out, in);
  for (int lane = 0; lane < COUNT; lane++)
    if (!agrees(out.type, lane_of(&out, lane), scalar_convert(from, to, lane_of(&in[0], lane)), 0))
      fail_msg("%s to %s, %s: lane %d", dtype_name(from), dtype_name(to), isa_names[isa_chosen()], lane);
}

TEST(casts_and_narrowing_follow_the_scalar_rules) {
  FOR_ISAS(cx) {
    for (DType to = 0; to < DT_COUNT; to++) {
      if (narrow_loop(to)) check_conversion(narrow_loop(to), dtype_widened(to), to);
      for (DType from = 0; from < DT_COUNT; from++)
        if (from == dtype_widened(from) && to == dtype_widened(to))
          check_conversion(cast_loop(from, to), from, to);
    }
  }
}

static void check_round_trip(DType type, int stride) {
  static Row wide, back;
  static uint64_t stored[3 * COUNT];
  int count = COUNT - 5, size = dtype_size(type);
  char *first = (char *)stored + 1 + (stride < 0 ? count * size : 0);
  back.type = dtype_widened(type);
  fill(&wide, back.type, 0);
  narrow_row(type, first, stride, wide.lanes, count);
  widen_row(type, back.lanes, first, stride, count);
  for (int lane = 0; lane < count; lane++) {
    Scalar want = scalar_convert(wide.type, type, lane_of(&wide, lane));
    assert_true(agrees(wide.type, scalar_load(type, first + lane * stride * size), want, 0));
    assert_true(agrees(wide.type, lane_of(&back, lane), want, 0));
  }
}

TEST(rows_of_every_stored_type_narrow_and_widen_at_any_stride) {
  static const int strides[] = {1, -1, 2, 3};
  FOR_ISAS(cx) {
    for (DType type = 0; type < DT_COUNT; type++)
      for (size_t i = 0; i < COUNT_OF(strides); i++) check_round_trip(type, strides[i]);
  }
}

// Every `stride`th float32, against libm in float64.
static void sweep(Prim prim, uint32_t stride) {
  static Row in[3] = {{.type = DT_FLOAT32}}, out = {.type = DT_FLOAT32};
  Loop *loop = map_loop(prim, DT_FLOAT32);
  for (uint64_t bits = 0; bits >> 32 == 0;) {
    for (int lane = 0; lane < COUNT; lane++, bits += stride) memcpy((char *)in[0].lanes + 4 * lane, &bits, 4);
    apply(loop, &out, in);
    for (int lane = 0; lane < COUNT; lane++) {
      Scalar x = {.f64 = lane_of(&in[0], lane).f32};
      double got = lane_of(&out, lane).f32, want = scalar_apply(prim, DT_FLOAT64, &x).f64,
             error = ulp_error(DT_FLOAT32, got, want);
      if (error > MAX_ULP)
        fail_msg("%s(%a), %s: %a is %g ULP from %a", prim_info[prim].name, x.f64, isa_names[isa_chosen()],
                 got, error, want);
    }
  }
}

// SWEEP_STRIDE=1 tries every float32.
TEST(float32_functions_are_within_4_ulp_over_their_range) {
  const char *stride = getenv("SWEEP_STRIDE");
  FOR_ISAS(cx) {
    for (Prim prim = 0; prim < PRIM_COUNT; prim++)
      if (prim_info[prim].arity == 1 && (prim_info[prim].types & ON_FLOATS) == ON_FLOATS &&
          prim_info[prim].cost > 3)
        sweep(prim, stride ? (uint32_t)strtoul(stride, NULL, 10) : 30011);
  }
}

// A vector with one extreme lane takes a longer way.
TEST(a_function_gives_the_same_bits_beside_extreme_values) {
  static const Prim prims[] = {PRIM_EXP, PRIM_SIGMOID, PRIM_LOG};
  static Row in[3] = {{.type = DT_FLOAT32}}, plain = {.type = DT_FLOAT32}, mixed = {.type = DT_FLOAT32};
  FOR_ISAS(cx) {
    for (size_t i = 0; i < COUNT_OF(prims); i++) {
      for (int round = 0; round < 2; round++) {
        for (int lane = 0; lane < COUNT; lane++) {
          float x = round && lane % 4 == 0 ? -95 : 230.0F * (float)lane / COUNT - 120;
          memcpy((char *)in[0].lanes + 4 * lane, &x, 4);
        }
        apply(map_loop(prims[i], DT_FLOAT32), round ? &mixed : &plain, in);
      }
      for (int lane = 0; lane < COUNT; lane++)
        assert_true(lane % 4 == 0 || agrees(DT_FLOAT32, lane_of(&mixed, lane), lane_of(&plain, lane), 0));
    }
  }
}

enum { COPY_BYTES = 8 * 40 * 60 };

// The source is a block of exactly its size, so that a sanitizer sees any read past it.
static void check_copy(int size, View target, View source, int width, int height) {
  static unsigned char to[COPY_BYTES], want[COPY_BYTES];
  size_t bytes = (size_t)((width - 1) * source.step + (height - 1) * source.pitch + size);
  source.at = malloc(bytes);
  for (size_t i = 0; i < bytes; i++) source.at[i] = (char)(next_random() >> 32);
  memset(to, 0, sizeof to);
  memset(want, 0, sizeof want);
  target.at = (char *)want;
  for (int i = 0; i < width * height; i++)
    memcpy(view_at(&target, i % width, i / width), view_at(&source, i % width, i / width), (size_t)size);
  target.at = (char *)to;
  copy_loop(size)(&target, &source, NULL, NULL, width, height);
  free(source.at);
  assert_memory_equal(to, want, sizeof to);
}

static void check_copies(int size, int width, int height) {
  enum { PITCH = 40 };
  View rows = {NULL, size, PITCH * size}, columns = {NULL, PITCH * size, size};
  View interleaved = {NULL, height * size, size}, packed = {NULL, size, width * size};
  View views[] = {rows, columns, interleaved, packed};
  for (size_t to = 0; to < COUNT_OF(views); to++)
    for (size_t from = 0; from < COUNT_OF(views); from++)
      check_copy(size, views[to], views[from], width, height);
  for (int stride = 0; stride <= 9; stride++)
    check_copy(size, rows, (View){NULL, stride * size, 7 * size}, width, height);
}

TEST(copies_transpose_interleave_and_stride_and_touch_nothing_else) {
  static const int sides[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 37};
  FOR_ISAS(cx) {
    for (int size = 1; size <= 8; size *= 2)
      for (size_t i = 0; i < COUNT_OF(sides) * COUNT_OF(sides); i++)
        check_copies(size, sides[i % COUNT_OF(sides)], sides[i / COUNT_OF(sides)]);
  }
}

TEST(softplus_is_within_4_ulp) {
  static Row in[3] = {{.type = DT_FLOAT32}, {.type = DT_FLOAT32}}, out = {.type = DT_FLOAT32};
  for (int lane = 0; lane < COUNT; lane++) {
    float x = ((float)lane - 0.5F * COUNT) / (lane % 2 ? 701.0F : 23.0F);
    memcpy((char *)in[0].lanes + 4 * lane, &x, 4);
  }
  FOR_ISAS(cx) {
    apply(map_loop(PRIM_LOGADDEXP, DT_FLOAT32), &out, in);
    for (int lane = 0; lane < COUNT; lane++)
      assert_true(ulp_error(DT_FLOAT32, lane_of(&out, lane).f32,
                            log1p(exp((double)lane_of(&in[0], lane).f32))) <= MAX_ULP);
  }
}
