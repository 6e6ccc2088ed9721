// The schedules of rows and columns, and when to split them.
#include "cuda/generate/scheduler.h"

static int64_t row_cells(const Scheduler *self) {
  return self->k->bands ? self->k->bands : cells_over(self->k, &self->s.frame, kernel_outer_axes(self->k));
}

void choose_share(Scheduler *self) {
  int64_t cells = cells_over(self->k, &self->s.frame, self->s.frame.stepped);
  self->s.share = ceil_div(cells, self->k->is_split ? self->k->extents[0] : 1);
}

// The thread group that would give work to this many threads.
static int64_t threads_to_employ(const Scheduler *self, int64_t threads) {
  return power_of_two_above(ceil_div(threads, row_cells(self)));
}

// Rows that share a small operand each stream their own large one, and go furthest in one round.
static int steps_in_flight(const Scheduler *self) {
  return steps_to_load(self, FLIGHT_BYTES * (self->s.frame.repeats == STREAMING_REPEATS ? 2 : 1));
}

// Keeps the row in the registers of the smallest thread group from `least` to `most` threads that has room
// for it.
static bool try_holding(Scheduler *self, HoldPolicy policy, int64_t least, int64_t most) {
  Schedule *s = &self->s;
  Holding holding = plan_holding(self->cx, self->k, &s->frame, policy);
  int64_t cell_code = code_size(self->k) * s->frame.width * s->frame.repeats;
  int64_t cell_bytes = max64(holding.cell_bytes, 1), steps = HELD_BYTES / cell_bytes;
  steps = min64(steps, MAX_HELD_CODE / cell_code);
  steps = clamp64(steps, 1, MAX_STEPS);
  // One step more, so that a few cells past a round number do not double the thread group.
  int64_t thread_group = power_of_two_above(ceil_div(s->share - s->share / 16, steps));
  if (thread_group > most || holding.cell_bytes > MAX_CELL_BYTES / 2) return false;
  s->thread_group = (int)max64(thread_group, least);
  s->frame.steps = (int)ceil_div(s->share, s->thread_group);
  s->held = holding.held;
  return true;
}

static bool try_holding_in_block(Scheduler *self, int64_t least, int64_t most) {
  return self->k->sweep_count > 1 &&
         (try_holding(self, HOLD_VALUES, least, most) || try_holding(self, HOLD_LOADS, least, most));
}

static bool try_holding_in_cluster(Scheduler *self) {
  Schedule *s = &self->s;
  if (self->k->sweep_count < 2 || self->gpu->max_cluster == 1 || s->has_scan ||
      !try_holding(self, HOLD_LOADS, 2 * BLOCK, (int64_t)self->gpu->max_cluster * LARGE_BLOCK))
    return false;
  s->cluster = (int)min64(s->thread_group / BLOCK, self->gpu->max_cluster);
  s->thread_group /= s->cluster;
  return true;
}

static void choose_looping_steps(Scheduler *self) {
  Schedule *s = &self->s;
  int64_t per_thread = ceil_div(s->share, s->thread_group), steps = steps_in_flight(self);
  // With few threads, each must keep more loads in flight.
  if (s->kind == SCHEDULE_COLUMNS && row_cells(self) * s->thread_group <= resident_threads(self->gpu) / 4)
    steps = steps_to_load(self, 4 * FLIGHT_BYTES);
  // As many rounds as full ones would take, or one fewer, and evenly filled.
  s->frame.steps = (int)ceil_div(per_thread, max64((per_thread + steps / 2) / steps, 1));
}

// Outer axes along which a thread may take several rows. Rows that wait for their own reductions are better
// off in small thread groups, unless they are short.
static Axes repeatable_axes(const Scheduler *self) {
  const Kernel *k = self->k;
  const Frame *frame = &self->s.frame;
  if (frame->peeled || self->s.has_scan || kernel_rows(k) < REPEATS * self->gpu->multiprocessors) return 0;
  Axes axes = kernel_outer_axes(k) & ~(k->is_split ? axis_bit(0) : 0);
  if (cells_over(k, frame, frame->stepped) <= WARP) return axes;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (instr->kind == INSTR_REDUCE && instr->sweep < k->sweep_count - 1) axes &= ~instr->varies;
  return axes;
}

static bool streams_memory(const Kernel *k) {
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (instr->kind == INSTR_LOAD && instr->varies == axes_below(k->axis_count)) return true;
  return false;
}

void consider_edge_step(Scheduler *self) {
  Schedule *s = &self->s;
  int axis = s->frame.vector_axis;
  int64_t extent = self->k->extents[axis];
  s->has_edge_step = s->held && !s->has_scan && s->thread_group >= WARP &&
                     s->frame.stepped == axis_bit(axis) && (s->frame.peeled || extent % s->frame.width) &&
                     extent >= s->frame.width;
  if (s->has_edge_step)
    s->frame.steps = (int)ceil_div(extent / s->frame.width, (int64_t)s->thread_group * s->cluster) + 1;
}

static void schedule_rows(Scheduler *self) {
  const Kernel *k = self->k;
  Schedule *s = &self->s;
  s->kind = SCHEDULE_ROWS;
  s->frame = plain_frame(k->axis_count - 1, kernel_inner_axes(k));
  choose_width(self, true);
  choose_repeats(self, repeatable_axes(self), streams_memory(k) ? STREAMING_REPEATS : REPEATS);
  choose_share(self);

  // A thread group reads whole lines of the cache. Many reductions of a row are cheapest within a warp.
  int64_t least = min64(power_of_two_below(s->share / (s->frame.width > 1 ? 1 : 4)), LINE_CELLS);
  int64_t busy =
      min64(threads_to_employ(self, resident_threads(self->gpu) / ROW_SHARE), power_of_two_above(s->share));
  if (k->sweep_count > 8) busy = min64(busy, WARP);
  int64_t most = busy > BLOCK || k->sweep_count > 1 ? LARGE_BLOCK : BLOCK;
  least = min64(max64(least, busy), most);
  int64_t flying = power_of_two_below(s->share / steps_in_flight(self));
  if (!try_holding_in_block(self, least, LARGE_BLOCK) && !try_holding_in_cluster(self)) {
    s->thread_group = (int)clamp64(flying, least, most);
    choose_looping_steps(self);
  }
  consider_edge_step(self);
  s->threads = s->thread_group > WARP ? s->thread_group : SMALL_BLOCK;
}

static bool has_one_inner_axis(const Kernel *k) { return k->axis_count == k->outer_count + 1; }

// A warp that spans several short rows wants them next to each other.
static bool interleaves_parts(const Kernel *k) { return k->is_split && k->extents[k->vector_axis] >= WARP; }

static void schedule_columns(Scheduler *self) {
  const Kernel *k = self->k;
  Schedule *s = &self->s;
  s->kind = SCHEDULE_COLUMNS;
  s->frame = plain_frame(k->vector_axis, kernel_inner_axes(k));
  s->frame.reduces_columns = true;
  choose_width(self, interleaves_parts(k) && has_one_inner_axis(k));
  if (s->frame.peeled && k->extents[0] % s->frame.width) choose_width(self, false);
  s->interleaves_parts = interleaves_parts(k);
  choose_share(self);

  // A warp reads one stretch of memory, unless that would leave multiprocessors idle.
  bool has_few_columns = row_cells(self) < (int64_t)WARP * self->gpu->multiprocessors;
  int64_t side_by_side = power_of_two_above(cells_along(k, &s->frame, k->vector_axis));
  side_by_side = min64(side_by_side, has_few_columns ? WARP / 4 : WARP);
  int64_t most = (has_few_columns ? LARGE_BLOCK : BLOCK) / side_by_side;
  int64_t least = min64(
      min64(threads_to_employ(self, resident_threads(self->gpu)), power_of_two_below(s->share / 2)), most);
  if (!try_holding_in_block(self, least, LARGE_BLOCK / min64(side_by_side, WARP / 4))) {
    s->thread_group = (int)least;
    choose_looping_steps(self);
  }
  s->threads = (int)clamp64(s->thread_group * side_by_side, SMALL_BLOCK, LARGE_BLOCK);
}

// Puts more thread groups in a block where blocks would end faster than the device can start them.
static void enlarge_blocks(Scheduler *self) {
  Schedule *s = &self->s;
  double bytes = 0, threads = (double)row_cells(self) * s->thread_group;
  for (int i = 0; i < self->k->instr_count; i++) bytes += access_bytes(self->k, &self->k->instrs[i]);
  bool is_brief = s->share <= (int64_t)s->thread_group * s->frame.steps && s->cluster == 1 && !self->k->bands;
  if (!is_brief || threads <= (double)resident_threads(self->gpu)) return;
  while (s->threads < LARGE_BLOCK && bytes / threads * s->threads < BLOCK_BYTES) s->threads *= 2;
}

static void count_rounds_and_blocks(Scheduler *self) {
  const Kernel *k = self->k;
  Schedule *s = &self->s;
  int64_t per_round = (int64_t)s->thread_group * s->cluster * s->frame.steps;
  s->rounds = ceil_div(s->share, per_round);
  // Parts of whole rounds leave the last ones short, which costs less than a short round in every part.
  if (k->is_split && s->rounds >= 16) s->share = s->rounds * per_round;
  int64_t covered = s->rounds * per_round * (k->is_split ? k->extents[0] : 1);
  s->frame.has_idle_steps = s->has_edge_step || covered != cells_over(k, &s->frame, s->frame.stepped);
  s->thread_groups = row_cells(self);
  s->blocks = ceil_div(s->thread_groups, s->threads / s->thread_group) * s->cluster;
}

static bool sweeps_columns(const Kernel *k) { return k->vector_axis < k->outer_count; }

void schedule_sweeps(Scheduler *self) {
  if (self->k->bands)
    schedule_bands(self);
  else if (sweeps_columns(self->k))
    schedule_columns(self);
  else
    schedule_rows(self);
  enlarge_blocks(self);
  count_rounds_and_blocks(self);
}

// Splitting rows

// The blocks of columns run in one wave. States of more than two words leave room for half as many.
static int64_t blocks_for_parts(const GpuLimits *gpu, const Kernel *k) {
  int64_t blocks = resident_threads(gpu) / BLOCK, bytes = 0;
  if (!sweeps_columns(k)) return blocks * ROW_WAVES;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (instr->kind == INSTR_REDUCE) bytes += state_bytes(instr);
  return bytes > 8 ? blocks / 2 : blocks;
}

int64_t generate_parts(const GpuLimits *gpu, const Kernel *k) {
  Frame frame = plain_frame(k->vector_axis, kernel_inner_axes(k));
  choose_vectors(k, &frame, MAX_WIDTH, !sweeps_columns(k) || has_one_inner_axis(k));
  int64_t rows = cells_over(k, &frame, kernel_outer_axes(k)), length = cells_over(k, &frame, frame.stepped);
  int64_t rows_per_block = sweeps_columns(k) ? min64(rows, WARP) : 1;
  int64_t parts = blocks_for_parts(gpu, k) * rows_per_block / rows;
  parts = max64(min64(parts, length / (PART_BYTES / VECTOR_BYTES / rows_per_block)), 1);
  return sweeps_columns(k) && frame.peeled && parts > frame.width ? parts - parts % frame.width : parts;
}

void generate_describe_target(const GpuLimits *gpu, Target *target) {
  int64_t float_width = VECTOR_BYTES / sizeof(float), resident_blocks = resident_threads(gpu) / BLOCK;
  target->busy_rows = resident_blocks / 2;
  target->busy_columns = resident_blocks / 2 * WARP * float_width;
  target->short_row = 2 * PART_BYTES / sizeof(float);
  target->short_column = 2 * PART_BYTES / VECTOR_BYTES / WARP;
  target->held_row = (int64_t)gpu->max_cluster * LARGE_BLOCK * HELD_BYTES / (int64_t)sizeof(float);
}
