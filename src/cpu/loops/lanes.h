// Making loops from the scalar rules.
#pragma once

#include "cpu/loops/tables.h"
#include "graph/scalar_rules.h"
#include "graph/type_lists.h"

// The type that `value` has in a lane, at any address.
#define UNALIGNED __attribute__((aligned(1)))
#define LANE_OF(value) __typeof__(_Generic(value, b8 : 0, default : value))
#define LANE_TYPE(DT, T, unused) typedef LANE_OF((T){0}) lane_##T UNALIGNED;
EACH_ON_ALL(LANE_TYPE, )

// In the bodies below, these are the addresses of the current lanes.
#define AT_OUT (to.at + x * to.step)
#define AT_A (from_a.at + x * from_a.step)
#define AT_B (from_b.at + x * from_b.step)
#define AT_C (from_c.at + x * from_c.step)

// Runs the statement after it for every `stride`th lane x of each row. The views are copied because a store
// through a lane might otherwise change them.
#define FOR_LANES(arity, stride)                                                                             \
  View to = *out, from_a = *a, from_b = arity > 1 ? *b : *a, from_c = arity > 2 ? *c : *a;                   \
  for (int y = 0; y < height; y++, to.at += to.pitch, from_a.at += from_a.pitch, from_b.at += from_b.pitch,  \
           from_c.at += from_c.pitch)                                                                        \
    for (int64_t x = 0; x < width; x += stride)

#define LANE_OPERANDS_1(T) ((const lane_##T *)AT_A)[i]
#define LANE_OPERANDS_2(T) LANE_OPERANDS_1(T), ((const lane_##T *)AT_B)[i]
#define LANE_OPERANDS_3(T) LANE_OPERANDS_2(T), ((const lane_##T *)AT_C)[i]

// A loop that sets lanes to an expression of lane `i` of the current group. A whole block to a group
// becomes straight vector code.
#define LANE_LOOP(name, arity, group, expression)                                                            \
  static void name(LOOP_PARAMETERS) {                                                                        \
    FOR_LANES(arity, group) {                                                                                \
      _Pragma("omp simd") for (int i = 0; i < group; i++) {                                                  \
        typedef LANE_OF(expression) Result UNALIGNED;                                                        \
        ((Result *)AT_OUT)[i] = expression;                                                                  \
      }                                                                                                      \
    }                                                                                                        \
  }

// A loop that runs a statement on each vector; for files that include cpu/simd.h.
#define VECTOR_LOOP(name, arity, statement)                                                                  \
  static void name(LOOP_PARAMETERS) { FOR_LANES(arity, LANES) statement; }

// Whether a MAP row is plain enough for the compiler to vectorise.
#define IS_ARITHMETIC(DT, cost) ((cost) < 10 && DT != DT_COMPLEX64)

// What reductions start from.
#define ZERO(T) i32_to_##T(0)
#define ONE(T) i32_to_##T(1)
#define HIGHEST(T) highest_##T()
#define LOWEST(T) lowest_##T()
