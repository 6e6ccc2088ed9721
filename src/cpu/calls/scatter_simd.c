#include "cpu/calls/scatter.h"
#include "graph/scalar_rules.h"

static inline int64_t index_at(Patch r, int64_t n, int64_t column) {
  int64_t at = n * r.index_strides[0] + column * r.index_strides[1];
  return r.has_long_indices ? ((const int64_t *)r.indices)[at] : ((const int32_t *)r.indices)[at];
}

// The processor cannot guess which row of the table comes next.
static inline __attribute__((always_inline)) void prefetch_table_row(Patch r, int64_t n, int64_t size) {
  enum { ROWS_AHEAD = 8, MOST_BYTES = 512, LINE_BYTES = 64 };
  int64_t row = n + ROWS_AHEAD < r.count ? index_at(r, n + ROWS_AHEAD, 0) : -1;
  if (row < r.first_row || row >= r.end_row) return;
  const char *at = (const char *)r.table + (row * r.width + r.first_column) * size;
  for (int64_t done = 0; done < min64((r.end_column - r.first_column) * size, MOST_BYTES); done += LINE_BYTES)
    __builtin_prefetch(at + done);
}

// `statement` uses table[to] and updates[from].
#define PATCH_LOOP(name, Raw, statement)                                                                     \
  static void name(Patch r) {                                                                                \
    Raw *restrict table = r.table;                                                                           \
    __attribute__((unused)) const Raw *restrict updates = r.updates;                                         \
    __attribute__((unused)) float *restrict sums = r.sums;                                                   \
    (void)table;                                                                                             \
    bool moves_rows = r.width >= WIDE_ROW && r.index_strides[1] == 0;                                        \
    for (int64_t n = 0; moves_rows && n < r.count; n++) {                                                    \
      int64_t row = index_at(r, n, 0), from = n * r.width + r.first_column;                                  \
      prefetch_table_row(r, n, sizeof(Raw));                                                                 \
      if (row < r.first_row || row >= r.end_row) continue;                                                   \
      for (int64_t to = row * r.width + r.first_column; to < row * r.width + r.end_column; to++, from++)     \
        statement;                                                                                           \
    }                                                                                                        \
    for (int64_t n = 0; r.width == 1 && n < r.count; n++) {                                                  \
      __attribute__((unused)) int64_t to = index_at(r, n, 0), from = n;                                      \
      statement;                                                                                             \
    }                                                                                                        \
    for (int64_t n = 0; !moves_rows && r.width > 1 && n < r.count; n++)                                      \
      for (int64_t column = r.first_column; column < r.end_column; column++) {                               \
        int64_t row = index_at(r, n, column), to = row * r.width + column;                                   \
        __attribute__((unused)) int64_t from = n * r.width + column;                                         \
        if (row < r.first_row || row >= r.end_row) break;                                                    \
        statement;                                                                                           \
      }                                                                                                      \
  }

#define COMBINE_LOOP(rule, type, wide)                                                                       \
  PATCH_LOOP(rule##_into_##type, raw_##type,                                                                 \
             table[to] = pack_##type(rule##_##wide(widen_##type(table[to]), widen_##type(updates[from]))))
#define ORDER_LOOPS(type, wide) COMBINE_LOOP(minimum, type, wide) COMBINE_LOOP(maximum, type, wide)
#define ALL_LOOPS(type, wide)                                                                                \
  ORDER_LOOPS(type, wide) COMBINE_LOOP(add, type, wide) COMBINE_LOOP(multiply, type, wide)
#define UNSIGNED_LOOPS(type, wide)                                                                           \
  ALL_LOOPS(type, wide) PATCH_LOOP(set_##type, raw_##type, table[to] = updates[from])
#define HALF_LOOPS(type)                                                                                     \
  ALL_LOOPS(type, f32)                                                                                       \
  PATCH_LOOP(open_sums_##type, raw_##type, sums[to] = widen_##type(table[to]))                               \
  PATCH_LOOP(add_to_sums_##type, raw_##type, sums[to] += widen_##type(updates[from]))                        \
  PATCH_LOOP(scale_sums_##type, raw_##type, sums[to] *= widen_##type(updates[from]))                         \
  PATCH_LOOP(close_sums_##type, raw_##type, table[to] = pack_##type(sums[to]))

// clang-format off
UNSIGNED_LOOPS(uint8, u32) UNSIGNED_LOOPS(uint16, u32) UNSIGNED_LOOPS(uint32, u32) UNSIGNED_LOOPS(uint64, u64)
ORDER_LOOPS(int8, i32) ORDER_LOOPS(int16, i32) ORDER_LOOPS(int32, i32) ORDER_LOOPS(int64, i64)
ALL_LOOPS(float32, f32) ALL_LOOPS(float64, f64) ALL_LOOPS(complex64, c64)
HALF_LOOPS(float16) HALF_LOOPS(bfloat16)

// Types of one size share their assignment, and integers their sums and products.
#define LOOPS(bits, arithmetic, order) \
  {set_uint##bits, add_into_##arithmetic, multiply_into_##arithmetic, minimum_into_##order, maximum_into_##order}
#define SUM_LOOPS(type) .type = {open_sums_##type, add_to_sums_##type, scale_sums_##type, close_sums_##type}
const ScatterLoops ISA_NAME(scatter_loops) = {.combine = {
    [DT_BOOL] = {set_uint8, maximum_into_uint8, minimum_into_uint8, minimum_into_uint8, maximum_into_uint8},
    [DT_UINT8] = LOOPS(8, uint8, uint8),        [DT_INT8] = LOOPS(8, uint8, int8),
    [DT_UINT16] = LOOPS(16, uint16, uint16),    [DT_INT16] = LOOPS(16, uint16, int16),
    [DT_UINT32] = LOOPS(32, uint32, uint32),    [DT_INT32] = LOOPS(32, uint32, int32),
    [DT_UINT64] = LOOPS(64, uint64, uint64),    [DT_INT64] = LOOPS(64, uint64, int64),
    [DT_FLOAT16] = LOOPS(16, float16, float16), [DT_BFLOAT16] = LOOPS(16, bfloat16, bfloat16),
    [DT_FLOAT32] = LOOPS(32, float32, float32), [DT_FLOAT64] = LOOPS(64, float64, float64),
    [DT_COMPLEX64] = LOOPS(64, complex64, complex64),
}, SUM_LOOPS(float16), SUM_LOOPS(bfloat16)};
// clang-format on
