// The interpreter of tile programs.
#include <string.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "cpu/call.h"
#include "cpu/tile/tile.h"

static void run_check(const Tile *tile, const Op *op) {
  bool all_valid = true;
  op->loop(&tile->views[op->out], &tile->views[op->in[0]], &(View){.at = (char *)&op->check->extent},
           &(View){.at = (char *)&all_valid}, tile->lanes[op->form], tile->rows[op->form]);
  if (!all_valid) record_fault(tile->fault, op->check->fault);
}

static void run_ramp(const Tile *tile, const Op *op) {
  const Track *track = &op->access->index;
  int64_t first = track_at(tile, track, 0);
  op->loop(&tile->views[op->out], &(View){.at = (char *)&first},
           &(View){NULL, track->lane_stride, track->row_stride}, NULL, tile->lanes[op->form],
           tile->rows[op->form]);
}

static void run_chain(const Tile *tile, const Op *op) {
  LineRuns runs[MAX_LOOKAHEADS];
  Lookahead ahead = start_lookahead(tile, op->prefetches, runs);
  Chain chain = {op->chain, tile->views, tile->scratch, &ahead};
  tile->program->chain_runner->run(&chain, tile->lanes[op->form], tile->rows[op->form]);
}

static void run_looking_loop(const Tile *tile, const Op *op) {
  const View *views = tile->views;
  LineRuns runs[MAX_LOOKAHEADS];
  Lookahead ahead = start_lookahead(tile, op->prefetches, runs);
  op->loop(&views[op->out], &views[op->in[0]], op->in[1] == NO_SLOT ? NULL : &views[op->in[1]],
           &(View){.at = (char *)&ahead}, tile->lanes[op->form], tile->rows[op->form]);
}

// Stale bits in the rest of the block may be subnormal floats, which are very slow to compute with.
static void run_finish(const Tile *tile, const Op *op) {
  char *lanes = tile->views[op->out].at;
  memset(lanes, 0, BLOCK * sizeof(float));
  op->reduction->finish(lanes, op->field, tile->views[op->in[0]].at, op->state_count);
}

void run_stage(Tile *tile, int stage) {
  View *views = tile->views;
  FOR_EACH (op, &tile->program->stages[stage]) {
    switch (op->kind) {
    case OP_LOOP:
      op->loop(&views[op->out], &views[op->in[0]], op->in[1] == NO_SLOT ? NULL : &views[op->in[1]],
               op->in[2] == NO_SLOT ? NULL : &views[op->in[2]], tile->lanes[op->form], tile->rows[op->form]);
      break;
    case OP_LOOKING_LOOP: run_looking_loop(tile, op); break;
    case OP_RAMP: run_ramp(tile, op); break;

    case OP_CONSTANT: memcpy(views[op->out].at, &op->constant, sizeof op->constant); break;
    case OP_CHECK: run_check(tile, op); break;
    case OP_LOAD: run_load(tile, op); break;
    case OP_STORE: run_store(tile, op); break;
    case OP_CHAIN: run_chain(tile, op); break;
    case OP_AIM: run_aim(tile, op); break;
    case OP_ARRAY: views[op->out].at = tile->arguments[op->access->argument].start; break;
    case OP_PLACE:
      views[op->out].at =
          register_view(tile, op->out).at + tile->inner_tile * tile->program->registers[op->out].bytes;
      break;
    case OP_START: op->reduction->start(views[op->out].at, op->state_count); break;
    case OP_FINISH: run_finish(tile, op); break;
    }
  }
}

static int size_here(const Tile *tile, int axis, int most) {
  return axis == NO_AXIS ? 1 : (int)min64(most, tile->end[axis] - tile->position[axis]);
}

static bool step_position(const Tile *tile, int64_t *position, int first, int end) {
  for (int place = end - 1; place >= first; place--) {
    int axis = tile->program->tiling.order[place];
    position[axis] += tile_extent(&tile->program->tiling, axis);
    if (position[axis] < tile->end[axis]) return true;
    position[axis] = tile->first[axis];
  }
  return false;
}

void measure_tile(Tile *tile) {
  if (tile->program->lookahead_axes) {
    for (int axis = tile->program->kernel->axis_count; axis--;) tile->ahead[axis] = tile->position[axis];
    step_position(tile, tile->ahead, 0, tile->program->lookahead_axes);
  }
  const Tiling *tiling = &tile->program->tiling;
  int width = size_here(tile, tiling->lane_axis, tiling->width),
      height = tile->rows_end ? (int)(tile->rows_end - tile->position[tiling->row_axis])
                              : size_here(tile, tiling->row_axis, tiling->height);
#pragma GCC unroll 4
  for (Form form = 0; form < FORM_COUNT; form++) {
    tile->lanes[form] = form_lanes(form, width, height);
    tile->rows[form] = form_rows(form, height);
  }
}

// Goes to the tile with this number among those of the axes from `first` up to `end`.
static void seek(Tile *tile, int first, int end, int64_t number) {
  for (int place = end - 1; place >= first; place--) {
    int axis = tile->program->tiling.order[place];
    tile->position[axis] = 0;
    if (!number) continue;
    int64_t size = tile_extent(&tile->program->tiling, axis),
            count = ceil_div(tile->program->kernel->extents[axis], size);
    tile->position[axis] = number % count * size;
    number /= count;
  }
  measure_tile(tile);
}

bool advance_tile(Tile *tile, int first, int end) {
  bool goes_on = step_position(tile, tile->position, first, end);
  measure_tile(tile);
  return goes_on;
}

void start_views(Tile *tile) {
  tile->views = (View *)(tile->scratch + tile->program->views_offset);
  for (SlotId slot = 0; slot < tile->program->slot_count; slot++)
    tile->views[slot] = register_view(tile, slot);
}

// Where part `part` of `parts` nearly equal ones starts.
static int64_t share_start(int64_t count, int64_t part, int64_t parts) {
  return count / parts * part + min64(part, count % parts);
}

static void run_sweep(Tile *tile, int sweep) {
  const Kernel *k = tile->program->kernel;
  int64_t first = 0, end = tile->program->tiling.inner_tiles;
  if (end == 1 && !k->is_split) {
    run_stage(tile, sweep_stage(sweep));
    return;
  }
  if (k->is_split) {
    first = share_start(end, tile->position[0], k->extents[0]);
    end = share_start(end, tile->position[0] + 1, k->extents[0]);
  }
  seek(tile, k->outer_count, k->axis_count, first);
  for (tile->inner_tile = first; tile->inner_tile < end; tile->inner_tile++) {
    run_stage(tile, sweep_stage(sweep));
    advance_tile(tile, k->outer_count, k->axis_count);
  }
}

static void run_outer_tile(Tile *tile) {
  int sweeps = tile->program->kernel->sweep_count;
  for (int sweep = 0; sweep < sweeps; sweep++) {
    run_stage(tile, row_stage(sweep));
    run_sweep(tile, sweep);
  }
  run_stage(tile, row_stage(sweeps));
}

static void run_in_pieces(Tile *tile) {
  const Tiling *tiling = &tile->program->tiling;
  int64_t *row = &tile->position[tiling->row_axis], first = *row, end = first + tile->rows[FORM_TILE];
  for (int piece = 0; piece < 3; piece++) {
    tile->rows_end = piece < 2 ? min64(tiling->interior[piece], end) : end;
    if (tile->rows_end <= *row) continue;
    measure_tile(tile);
    run_outer_tile(tile);
    *row = tile->rows_end;
  }
  *row = first;
  tile->rows_end = 0;
}

typedef struct {
  Tile start; // with the first thread's scratch memory
  int64_t scratch_pitch;
} Job;

// A task is a band. Its sums start at zero, in its own part of their arrays.
static void start_band(Tile *tile, int64_t band, Span *arguments) {
  const Kernel *k = tile->program->kernel;
  memcpy(arguments, tile->arguments, (size_t)k->argument_count * sizeof *arguments);
  for (const Instr *store = k->instrs; store < k->instrs + k->instr_count; store++) {
    if (!store->sums_band) continue;
    Span *sums = &arguments[store->argument];
    sums->start += band * store->index.strides[0] * (int64_t)sizeof(float);
    sums->end = sums->start + kernel_row_length(k) * (int64_t)sizeof(float);
    memset(sums->start, 0, (size_t)(sums->end - sums->start));
  }
  tile->arguments = arguments;
}

static void run_task(void *argument, int64_t task, int thread) {
  const Job *job = argument;
  Tile tile = job->start;
  const TileProgram *program = tile.program;
  const Kernel *k = program->kernel;
  tile.scratch += thread * job->scratch_pitch;
  start_views(&tile);

  Span band_arguments[k->bands ? k->argument_count : 1];
  if (k->bands) start_band(&tile, task, band_arguments);

  int64_t first = share_start(program->tiling.outer_tiles, task, program->tasks);
  int64_t end = share_start(program->tiling.outer_tiles, task + 1, program->tasks);
  seek(&tile, 0, k->outer_count, first);
  run_stage(&tile, 0);
  for (int64_t number = first; number < end; number++) {
    (program->tiling.interior[1] ? run_in_pieces : run_outer_tile)(&tile);
    advance_tile(&tile, 0, k->outer_count);
  }
  if (program->streams) streaming_fence();
}

void tile_run(const TileProgram *program, const Span *arguments, char *scratch, int64_t scratch_pitch,
              uint32_t *fault) {
  static const int64_t origin[MAX_KERNEL_AXES];
  Job job = {{program, arguments, scratch, .fault = fault, .first = origin, .end = program->kernel->extents},
             scratch_pitch};
  pool_run(program->tasks, run_task, &job);
}
