// How the positions of a kernel are shared out among threads.
//
// A cell is the work that a thread indexes at once: `width` neighbouring elements along the vector axis,
// repeated for `repeats` neighbouring positions of another axis. A thread takes `steps` cells in a round,
// with all their loads in flight together. A thread group is the threads that share a row's cells, or for a
// pointwise kernel the block.
#pragma once

#include "cuda/generate.h"

#define NO_AXIS (-1)

typedef struct {
  int vector_axis, repeat_axis;
  int width, repeats, steps;
  Axes stepped; // the axes whose positions change from step to step
  Axes ragged;  // those whose cells may reach past an end
  bool has_idle_steps, reduces_columns;
  bool interleaves; // elements a few apart along the vector axis may move as vectors too
  // Each line along the vector axis starts up to `max_peel` elements early, so that this index is aligned.
  const Affine *peeled;
  int max_peel;
} Frame;

typedef enum {
  SCHEDULE_POINTWISE,
  SCHEDULE_TILED,    // pointwise, with some loads transposed through shared memory
  SCHEDULE_ROWS,     // the vector axis is inner, and a thread group is neighbouring threads
  SCHEDULE_COLUMNS,  // the vector axis is outer, and neighbouring threads are in different thread groups
  SCHEDULE_EPILOGUE, // the kernel of a contraction or a scatter hands out the positions
} ScheduleKind;

typedef struct {
  ScheduleKind kind;
  Frame frame;
  int threads;           // of a block
  int thread_group;      // of those threads
  int resident_blocks;   // that must fit on a multiprocessor together, or 0
  int cluster;           // blocks that share a row; at least 1
  int64_t blocks;        // in all
  int64_t thread_groups; // likewise: one for each cell of the outer axes, or for each band
  int64_t share;         // the stepped cells of one row, or of one part of it
  int64_t rounds;
  // By instruction: whether it stays in registers for later sweeps. NULL if they read everything again.
  const bool *held;
  // The elements before and after the whole cells of a held row have the last step to themselves, one to a
  // thread, so that no other step needs masks.
  bool has_edge_step;
  // Part p has the inner positions p, p + parts and so on, so all of them lie equally far out of line.
  bool interleaves_parts;
  bool loads_next_row; // of a band into registers, and not just into the cache
  bool starts_early;   // it is short enough to gain from loading before the kernels it depends on have ended
  bool runs_backwards; // blocks take their cells from the end
  bool has_scan, calls_heavy_functions;

  // A tile's loads marked `staged` are made in this frame, whose vector axis is the tile's other side.
  Frame staging;
  const bool *staged;
  int tile_side;
} Schedule;

Schedule choose_schedule(Context *cx, const GpuLimits *gpu, const Kernel *k);

// The cells along one axis, and over several.
int64_t cells_along(const Kernel *k, const Frame *frame, int axis);
int64_t cells_over(const Kernel *k, const Frame *frame, Axes axes);
