// A kernel as a short program of precompiled loops over tiles.
#pragma once

#include "compile/plan.h"
#include "cpu/loops/chain.h"
#include "cpu/tile/tiling.h"

// A slot names one value of the current tile. It has a register in the thread's scratch memory, though its
// view may point at an array instead.
typedef int32_t SlotId;
#define NO_SLOT (-1)

typedef struct {
  int64_t offset; // of its register
  int64_t bytes;  // for one tile
  int64_t step, pitch;
} Register;

// A term that is the same for all lanes of a row.
typedef struct {
  SlotId slot;
  int64_t scale;
  bool is_per_row;
} RowTerm;

// An Affine as it moves through a tile.
typedef struct {
  int64_t offset, lane_stride, row_stride;
  const int64_t *strides;
  int term_count;
  const RowTerm *terms;
  int64_t extent; // of a guard
} Track;

typedef struct {
  int argument, size;
  Track index;
  int guard_count;
  const Track *guards;
  char fill[BLOCK];    // what a load gives where a guard fails, repeated
  bool has_row_terms;  // whether rows must be found one by one
  bool has_row_guards; // whether they may differ in which lanes they have
  int aimed_lanes;     // unless 0, a store has an OP_AIM, for rows that are multiples of this
  bool is_direct;      // whether a load may be read where it lies
  bool is_streamed;    // whether a store goes past the caches
} Access;

// Some of the cache lines of an access in the next tile, where they lie in runs of equal length.
typedef struct {
  const Access *access;
  int64_t run_pitch;
  int run_lines, first_run, first_line, count;
} Prefetch;

typedef VEC(Prefetch) Prefetches;

typedef enum {
  OP_LOOP,         // `loop`
  OP_LOOKING_LOOP, // the same, with a Lookahead for its third operand
  OP_RAMP,         // `loop` over `access->index`, which has no terms

  OP_CONSTANT, // `constant`
  OP_CHECK,    // `loop` does `check`, an INSTR_CHECK
  OP_LOAD,     // `loop` copies from `access`, unless the slot can point there
  OP_STORE,    // `loop` copies the operand to `access`, unless OP_AIM has put it there
  OP_AIM,      // points the slot at `access` if it can, so that the next op stores as it computes
  OP_ARRAY,    // points the slot at the start of `access->argument`
  OP_PLACE,    // points a slot that is held between sweeps at the current tile's part of its register
  OP_START,    // the states of `reduction`
  OP_FINISH,   // `field` of the operand's states
  OP_CHAIN,    // `chain`
} OpKind;

typedef struct {
  OpKind kind;
  Form form;
  SlotId out, in[3];
  Loop *loop;
  LinkKind link;          // what a chain could do in place of `loop`
  int cost;               // in cycles for a block
  Prefetches *prefetches; // NULL unless it can look ahead, as chains and float32 reductions do
  union {
    int links_left; // in its chain, itself included
    ChainCode *chain;
    const Access *access;
    const Instr *check;
    uint64_t constant;
    struct {
      const Reduction *reduction;
      int state_count, field;
    };
  };
} Op;

typedef VEC(Op) Stage;

// Stage 0 runs once per task. For each tile of the outer axes the others follow: row values, a sweep that
// runs for each tile of the inner axes, more row values, and so on.
static inline int row_stage(int sweep) { return 1 + 2 * sweep; }
static inline int sweep_stage(int sweep) { return 2 + 2 * sweep; }
static inline bool is_sweep_stage(int stage) { return stage && stage % 2 == 0; }

typedef struct {
  const Kernel *kernel;
  Tiling tiling;
  int64_t tasks;
  int stage_count;
  Stage *stages;
  int slot_count;
  Register *registers;
  int64_t scratch_bytes; // for each thread: the registers, then the slots' views
  int64_t views_offset;
  int lookahead_axes; // the tile that is prefetched is the next along this many axes
  const ChainRunner *chain_runner;
  bool streams; // whether any store goes past the caches
} TileProgram;

// A value is held between sweeps while it fits in part of the second-level cache, and otherwise recomputed.
#define MAX_HELD_LANES (48 << 10)

// The nearest place that can hold what a kernel reads and writes.
typedef enum { TRAFFIC_OWN_CACHE, TRAFFIC_SHARED_CACHE, TRAFFIC_MEMORY } Traffic;

TileProgram *tile_lower(Context *cx, const Kernel *kernel, int threads, Traffic traffic);
// For tile_run_region, whose regions usually have these extents. The kernel has at most one sweep, and no
// scan.
TileProgram *tile_lower_for_regions(Context *cx, const Kernel *kernel, const int64_t *extents,
                                    Traffic traffic);
const char *tile_text(Context *cx, const TileProgram *program);

// The bytes of a kernel's argument that may be read.
typedef struct Span {
  char *start, *end;
} Span;

// Thread t's scratch memory is at `scratch + t * scratch_pitch`, aligned to a cache line.
void tile_run(const TileProgram *program, const Span *arguments, char *scratch, int64_t scratch_pitch,
              uint32_t *fault);

// Some axes as the digits of a number, and the positions where that lies from `first` up to `end`.
typedef struct {
  const int64_t *units; // by axis; 0 for one that is no digit
  int64_t first, end;
} Range;

// Every axis is a digit of one range, unless it has one position or counts a split kernel's parts. All inner
// axes are digits of `swept`, and any outer ones among its digits stay the same throughout it.
typedef struct {
  Range kept, swept;
  int64_t part;
} Region;

// On the calling thread.
void tile_run_region(const TileProgram *program, const Region *region, const Span *arguments, char *scratch,
                     uint32_t *fault);
