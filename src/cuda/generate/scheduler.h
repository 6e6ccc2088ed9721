// What the choosers of schedules share.
#pragma once

#include "base/numbers.h"
#include "cuda/generate/access.h"
#include "cuda/generate/costs.h"

// The sizes that decide speed were chosen by timing them on an H200.
enum {
  BLOCK = 256, // threads
  SMALL_BLOCK = 128,
  LARGE_BLOCK = 512,     // the most that leaves a thread 128 registers
  BLOCK_BYTES = 8 << 10, // what memory moves in the time that it takes to start a block, with some to spare

  MAX_WIDTH = 16,
  REPEATS = 4,
  STREAMING_REPEATS = 2, // of rows that each load much of their own
  STENCIL_TAPS = 3,      // loads that others make for the next repeat
  STENCIL_WIDTH = 4,
  MAX_STEPS = 16,
  LINE_CELLS = 8, // in a line of the cache

  FLIGHT_BYTES = 64,    // what a thread loads in a round of a sweep to keep memory busy
  HELD_BYTES = 128,     // of a thread's registers
  MAX_CELL_BYTES = 512, // of registers for the loads of one cell

  LIGHT_CODE = 256,       // instructions for a cell that leave room for all of a multiprocessor's threads
  UNROLLED_CODE = 2000,   // that are worth compiling for one round
  MAX_HELD_CODE = 20000,  // and for all sweeps over a held row
  MAX_INLINE_CODE = 3000, // of heavy functions

  TINY_KERNEL = 2048, // positions
  TILE_SIDE = 64,
  MIN_TILE_SIDE = 32,
  TILE_BYTES = 36 << 10, // of shared memory for all tiles

  ROW_SHARE = 4,         // rows keep the device busy with this fraction of its threads
  ROW_WAVES = 2,         // times that the blocks of split rows fill the device
  PART_BYTES = 32 << 10, // the least that is worth a block of its own
};

typedef struct {
  Context *cx;
  const GpuLimits *gpu;
  const Kernel *k;
  Schedule s;
} Scheduler;

// Both give at least 1.
static inline int64_t power_of_two_above(int64_t n) {
  int64_t power = 1;
  while (power < n) power *= 2;
  return power;
}
static inline int64_t power_of_two_below(int64_t n) { return n <= 1 ? 1 : power_of_two_above(n / 2 + 1); }

static inline int64_t resident_threads(const GpuLimits *gpu) {
  return (int64_t)gpu->multiprocessors * gpu->threads_per_multiprocessor;
}
static inline bool is_hopper_or_later(const GpuLimits *gpu) { return gpu->arch >= 90; }

Frame plain_frame(int vector_axis, Axes stepped);
void choose_width(Scheduler *self, bool may_peel);
// Takes up to about `usual` positions of the candidate axis that has most to share, if any has enough.
void choose_repeats(Scheduler *self, Axes candidates, int usual);
// How many times over a cell's code is worth compiling.
int64_t affordable_copies(const Scheduler *self);
// The steps whose loads come to about this many bytes a thread.
int steps_to_load(const Scheduler *self, int64_t bytes);

void schedule_pointwise(Scheduler *self);
void schedule_sweeps(Scheduler *self);
void schedule_bands(Scheduler *self);
// The parts of schedule_sweeps that bands share.
void choose_share(Scheduler *self);
void consider_edge_step(Scheduler *self);
