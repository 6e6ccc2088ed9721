// The MAP rows that are a few instructions each, vectorised by the compiler.
#include "cpu/loops/lanes.h"

#define PRIM(...)
#define DEFINE(DT, T, rule, arity)                                                                           \
  LANE_LOOP(rule##_##T##_loop, arity, BLOCK, rule##_##T(LANE_OPERANDS_##arity(T)))
#define MAP(ID, Name, rule, arity, types, cost) EACH_##types(DEFINE, rule, arity)
#include "graph/primitives.def"

MapLoops ISA_NAME(arithmetic_loops) = {
#define PRIM(...)
#define ENTRY(DT, T, ID, rule, cost) [PRIM_##ID][DT] = IS_ARITHMETIC(DT, cost) ? rule##_##T##_loop : NULL,
#define MAP(ID, Name, rule, arity, types, cost) EACH_##types(ENTRY, ID, rule, cost)
#include "graph/primitives.def"
};
