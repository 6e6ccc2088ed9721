// The precompiled loops that tile programs are made of. Each works on `height` rows of `width` lanes.
#pragma once

#include "cpu/isa.h"
#include "graph/primitive.h"

// Unless it is called exact, a loop reads and writes whole blocks of lanes, past the end of the width.
#define BLOCK 16
#define CACHE_LINE 64

// Lane x of row y is at `at + x * step + y * pitch`. For a loop that is not exact, the step is the size of a
// lane, or 0 where `at` holds a block of equal lanes. Addresses may be unaligned.
typedef struct {
  char *at;
  int64_t step, pitch;
} View;

static inline char *view_at(const View *view, int64_t x, int64_t y) {
  return view->at + x * view->step + y * view->pitch;
}

// Lanes hold widened types, and a bool as 0 or 1 in 32 bits so that it lines up with float32.
static inline int lane_size(DType widened) { return widened == DT_BOOL ? 4 : dtype_size(widened); }

// `out` may be one of the operands if their lanes have the same size. Operands that it lacks may be NULL.
#define LOOP_PARAMETERS                                                                                      \
  UNUSED const View *out, UNUSED const View *a, UNUSED const View *b, UNUSED const View *c, int width,       \
      UNUSED int height
typedef void Loop(LOOP_PARAMETERS);

// These choose by isa_chosen().
Loop *map_loop(Prim prim, DType type);
Loop *select_loop(int size);
Loop *cast_loop(DType from, DType to);
// From and to elements of a type that is not its own lane, and there and back.
Loop *widen_loop(DType stored);
Loop *pack_loop(DType stored);
Loop *narrow_loop(DType stored);
static inline bool needs_widening(DType stored) { return dtype_size(stored) < 4; }

// Lane (x, y) becomes `a->at[0] + x * b->step + y * b->pitch`, where a holds one int64_t.
Loop *ramp_loop(DType index_type);

// Exact. Keeps the indices a that lie below the int64_t at b->at. Any other becomes 0, and clears the bool at
// c->at. If it wraps, negative ones first count from the end.
Loop *check_loop(DType type, bool wraps);

// Exact. Makes each of the `width` lanes of a into a block of equal lanes, a row of `out`.
Loop *spread_loop(int size);
// Exact, with any steps. The views must not overlap.
Loop *copy_loop(int size);
// Up to this stride, and this many interleaved rows, vectors of `lanes` copy by permutations.
static inline int longest_short_stride(int lanes) { return lanes / 2; }
// From this side on, they transpose in registers. Only the widest have cheap partial loads and stores.
static inline int shortest_transposed_side(int size, int lanes) {
  return size == 8 ? lanes / 2 : size == 4 && lanes == 16 ? 6 : lanes;
}
// Exact. Writes dense lanes past the caches; streaming_fence() orders that before later stores.
Loop *stream_loop(int size);
void streaming_fence(void);
// Exact. The array is at a->at for a gather and at out->at for a scatter, b holds indices, and where the
// bools c (which may be NULL) are false, a gather gives zero and a scatter does nothing.
Loop *gather_loop(int size, DType index_type);
Loop *scatter_loop(int size, DType index_type);

// A reducer with one state for each result. With `across`, the lanes of a row share one state; otherwise
// each has its own, in whole blocks. Rows share theirs if the pitch of the states is 0.
typedef struct {
  int state_bytes;
  void (*start)(void *states, int count);
  Loop *step; // from the operands into the states, `out`
  void (*finish)(void *lanes, int field, const void *states, int count);
} Reduction;

// Float32 sums and extremes across this many rows share the joining of their lanes.
#define ROWS_FOLDED_AT_ONCE 8

Reduction reduction_for(Reducer reducer, DType type, bool merges, bool across);
// Whether its step, and those below, take a Lookahead at c->at unless c is NULL.
static inline bool reduction_looks_ahead(Reducer reducer, DType type, bool merges) {
  return type == DT_FLOAT32 && !merges &&
         (reducer == REDUCER_SUM || reducer == REDUCER_MIN || reducer == REDUCER_MAX ||
          reducer == REDUCER_MOMENTS || reducer == REDUCER_EXP_SUM);
}
// The step of a float32 sum of a * b, where a holds elements of `stored`: float32 or a 16-bit float.
Loop *dot_loop(DType stored, bool across);
// The same for a + b or a - b.
Loop *sum_of_loop(Prim add_or_subtract, bool across);
// And for the square of a - b.
Loop *distance_loop(bool across);

// Runs along each row with one state per row, or down the rows with one per lane. The states are b, of the
// reduction that `reducer` names, which also starts them.
Loop *scan_loop(Reducer reducer, DType type, bool across);
