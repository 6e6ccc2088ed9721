// What each file of loops offers. A NULL entry leaves the choice to a slower file.
#pragma once

#include "cpu/isa.h"
#include "cpu/loops/loops.h"

typedef Loop *const MapLoops[PRIM_COUNT][DT_COUNT];
ISA_DECLARE(MapLoops, arithmetic_loops);
ISA_DECLARE(MapLoops, function_loops);
ISA_DECLARE(MapLoops, complex_loops);
extern MapLoops scalar_loops;

// A loop over the C library's vector function, if it has one.
typedef Loop *LibraryLoop(Prim prim, DType type);
ISA_DECLARE(LibraryLoop, library_loop);

typedef struct {
  Loop *select[2], *ramp[2]; // for lanes of 4 and 8 bytes
  Loop *check[DT_COUNT][2];
  Loop *cast[DT_COUNT][DT_COUNT];
  Loop *widen[DT_COUNT], *pack[DT_COUNT], *narrow[DT_COUNT];
} CastLoops;
ISA_DECLARE(const CastLoops, cast_loops);

// By the base-2 logarithm of the element size, then by whether indices have 64 bits.
typedef struct {
  Loop *spread[4], *stream[4], *gather[4][2], *scatter[4][2];
} MoveLoops;
ISA_DECLARE(const MoveLoops, move_loops);
typedef Loop *const CopyLoops[4];
ISA_DECLARE(CopyLoops, copy_loops);

// Pairs are indexed by `across`.
typedef struct {
  int state_bytes;
  void (*start)(void *states, int count);
  void (*finish)(void *lanes, int field, const void *states, int count);
  Loop *step[2], *merge[2];
} ScalarReduction;
extern const ScalarReduction scalar_reductions[REDUCER_COUNT][DT_COUNT];
extern Loop *const scalar_scans[REDUCER_COUNT][DT_COUNT][2];

// Faster steps for the states of the scalar reductions.
typedef Loop *const FoldLoops[REDUCER_COUNT][DT_COUNT][2];
ISA_DECLARE(FoldLoops, fold_loops);
ISA_DECLARE(FoldLoops, arg_loops);
ISA_DECLARE(FoldLoops, scan_loops);

// For float32. A reduction with nothing but a step keeps the states of the scalar one.
typedef struct {
  Reduction reductions[REDUCER_COUNT][2];
  Loop *dot[DT_COUNT][2], *added[2], *subtracted[2], *distance[2];
} FloatReductions;
ISA_DECLARE(const FloatReductions, float_reductions);
