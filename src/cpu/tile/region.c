// A tile program over part of its kernel's positions. A range of them is cut in boxes, as a range of numbers
// is by their digits.
#include "base/numbers.h"
#include "cpu/tile/tile.h"

typedef struct {
  Tile tile;
  int64_t first[MAX_KERNEL_AXES], end[MAX_KERNEL_AXES];
} Walk;

// Sets the bounds of the range's axes to the largest box that starts at `at`, and gives where that ends.
static int64_t take_box(Walk *walk, const Range *range, int64_t at) {
  const Kernel *k = walk->tile.program->kernel;
  int64_t left = range->end - at, step = 1, steps = 1;
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t unit = range->units[axis];
    if (unit > step && unit <= left && at % unit == 0) step = unit;
  }
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t unit = range->units[axis], extent = k->extents[axis];
    if (!unit) continue;
    int64_t digit = at / unit % extent;
    if (unit == step) steps = min64(left / unit, extent - digit);
    walk->first[axis] = digit;
    walk->end[axis] = unit < step ? extent : digit + (unit == step ? steps : 1);
  }
  return at + steps * step;
}

static void go_to_corner(Tile *tile, int first_axis) {
  for (int axis = first_axis; axis < tile->program->kernel->axis_count; axis++)
    tile->position[axis] = tile->first[axis];
  measure_tile(tile);
}

static void run_sweep(Walk *walk, const Range *swept) {
  Tile *tile = &walk->tile;
  const Kernel *k = tile->program->kernel;
  for (int64_t at = swept->first; at < swept->end;) {
    at = take_box(walk, swept, at);
    go_to_corner(tile, k->outer_count);
    do run_stage(tile, sweep_stage(0));
    while (advance_tile(tile, k->outer_count, k->axis_count));
  }
}

static void run_box(Walk *walk, const Range *swept) {
  Tile *tile = &walk->tile;
  const Kernel *k = tile->program->kernel;
  go_to_corner(tile, 0);
  do {
    run_stage(tile, row_stage(0));
    if (!k->sweep_count) continue;
    run_sweep(walk, swept);
    run_stage(tile, row_stage(1));
  } while (advance_tile(tile, 0, k->outer_count));
}

void tile_run_region(const TileProgram *program, const Region *region, const Span *arguments, char *scratch,
                     uint32_t *fault) {
  Walk walk;
  walk.tile = (Tile){program,
                     arguments,
                     scratch,
                     .fault = fault,
                     .first = walk.first,
                     .end = walk.end,
                     .lanes[FORM_POINT] = 1,
                     .rows[FORM_POINT] = 1};
  for (int axis = 0; axis < program->kernel->axis_count; axis++) {
    walk.first[axis] = axis == 0 && program->kernel->is_split ? region->part : 0;
    walk.end[axis] = walk.first[axis] + 1;
  }
  start_views(&walk.tile);
  run_stage(&walk.tile, 0);
  const Range *kept = &region->kept, *swept = &region->swept;
  for (int64_t at = kept->first; at < kept->end;) {
    at = take_box(&walk, kept, at);
    for (int64_t other = swept->first; other < swept->end;) {
      other = take_box(&walk, swept, other);
      run_box(&walk, swept);
      if (program->kernel->sweep_count) break;
    }
  }
  if (program->streams) streaming_fence();
}
