// The pointwise and tiled schedules.
#include "cuda/generate/scheduler.h"

static bool is_transposed(const Kernel *k, const Instr *instr, int vector_axis, int axis) {
  ValueId reads[MAX_INSTR_READS];
  return instr->kind == INSTR_LOAD && instr_reads(instr, reads) == 0 && is_contiguous(k, instr, axis) &&
         abs64(instr->index.strides[vector_axis]) > 1;
}

// The axis along which the largest store is contiguous.
static int store_axis(const Kernel *k) {
  int best = k->vector_axis;
  double best_bytes = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    for (int axis = k->axis_count - 1; axis >= 0 && instr->kind == INSTR_STORE; axis--)
      if (is_contiguous(k, instr, axis) && access_bytes(k, instr) > best_bytes)
        best = axis, best_bytes = access_bytes(k, instr);
  return best;
}

// The other side of a tile, or NO_AXIS. Short sides are served as well by repeats and the L1 cache.
static int transposed_axis(const Kernel *k, int vector_axis) {
  if (vector_axis == NO_AXIS || k->extents[vector_axis] < MIN_TILE_SIDE / 2) return NO_AXIS;
  double heavy = heavy_bytes(k);
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    for (int axis = 0; axis < k->axis_count; axis++)
      if (k->extents[axis] >= MIN_TILE_SIDE / 2 && is_transposed(k, instr, vector_axis, axis) &&
          access_bytes(k, instr) >= heavy)
        return axis;
  return NO_AXIS;
}

// Marks the loads whose tiles fit, and says whether all do.
static bool stage_loads(Scheduler *self, bool *staged) {
  Schedule *s = &self->s;
  int64_t bytes = 0, widest = 1;
  for (int i = 0; i < self->k->instr_count; i++) {
    const Instr *instr = &self->k->instrs[i];
    if (!is_transposed(self->k, instr, s->frame.vector_axis, s->staging.vector_axis)) continue;
    bytes += (int64_t)s->tile_side * (s->tile_side + 4) * dtype_size(instr->stored);
    staged[i] = bytes <= TILE_BYTES;
    widest = max64(widest, dtype_size(instr->stored));
  }
  s->staging.width = (int)min64(VECTOR_BYTES / widest, MAX_WIDTH);
  return bytes <= TILE_BYTES;
}

static void fit_to_tile(const Scheduler *self, Frame *frame, const Axes sides) {
  const Schedule *s = &self->s;
  int per_thread = s->tile_side * s->tile_side / s->threads;
  frame->width = (int)min64(frame->width, per_thread);
  frame->steps = per_thread / frame->width;
  frame->stepped = sides;
  for (int axis = 0; axis < self->k->axis_count; axis++)
    if (axes_have(sides, axis) && self->k->extents[axis] % s->tile_side) frame->ragged |= axis_bit(axis);
}

static void schedule_tiles(Scheduler *self, int cross_axis) {
  const Kernel *k = self->k;
  Schedule *s = &self->s;
  int vector_axis = s->frame.vector_axis;
  bool *staged = NEW_ARRAY(self->cx, bool, k->instr_count);
  s->kind = SCHEDULE_TILED;
  s->staging = plain_frame(cross_axis, 0);
  s->staged = staged;
  s->tile_side = TILE_SIDE;
  bool is_small = min64(k->extents[vector_axis], k->extents[cross_axis]) <= MIN_TILE_SIDE ||
                  affordable_copies(self) < TILE_SIDE * TILE_SIDE / BLOCK;
  if (is_small || !stage_loads(self, staged)) {
    s->tile_side = MIN_TILE_SIDE;
    stage_loads(self, staged);
  }
  bool fills_large_block = s->tile_side * s->tile_side / s->staging.width >= 2 * LARGE_BLOCK;
  s->threads = s->thread_group = fills_large_block ? LARGE_BLOCK : BLOCK;
  choose_width(self, false);
  Axes sides = axis_bit(vector_axis) | axis_bit(cross_axis);
  fit_to_tile(self, &s->frame, sides);
  fit_to_tile(self, &s->staging, sides);
  s->blocks = 1;
  for (int axis = 0; axis < k->axis_count; axis++)
    s->blocks *= ceil_div(k->extents[axis], axes_have(sides, axis) ? s->tile_side : 1);
}

static int count_taps(const Kernel *k, int axis) {
  int taps = 0;
  for (const Instr *load = k->instrs; load < k->instrs + k->instr_count; load++)
    for (const Instr *other = k->instrs; other < k->instrs + k->instr_count; other++)
      taps += reads_one_ahead(k, load, other, axis);
  return taps;
}

// The repeats of a stencil share its taps and weights, and so matter more than a full vector. They share taps
// only if they divide their axis.
static bool try_stencil(Scheduler *self) {
  static const int choices[] = {REPEATS, 5, 3, 7, 2};
  const Kernel *k = self->k;
  Frame *frame = &self->s.frame;
  int axis = axis_with_shared_work(k, frame->vector_axis, frame->stepped & ~axis_bit(frame->vector_axis));
  if (axis == NO_AXIS || count_taps(k, axis) < STENCIL_TAPS) return false;
  choose_vectors(k, frame, (int)min64(frame->width, STENCIL_WIDTH), false);
  for (size_t i = 0; i < COUNT_OF(choices); i++) {
    if (k->extents[axis] % choices[i] || code_size(k) * frame->width * choices[i] > 2 * UNROLLED_CODE)
      continue;
    frame->repeat_axis = axis;
    frame->repeats = choices[i];
    return true;
  }
  return false;
}

void schedule_pointwise(Scheduler *self) {
  const Kernel *k = self->k;
  Schedule *s = &self->s;
  Frame *frame = &s->frame;
  *frame = plain_frame(store_axis(k), axes_below(k->axis_count));
  int cross_axis = transposed_axis(k, frame->vector_axis);
  if (cross_axis != NO_AXIS) {
    schedule_tiles(self, cross_axis);
    return;
  }
  s->kind = SCHEDULE_POINTWISE;
  frame->interleaves = true;
  // Small kernels are bound by latency, and spread as thinly as they can.
  if (kernel_rows(k) > TINY_KERNEL) choose_width(self, true);
  int64_t spare = cells_over(k, frame, frame->stepped) / resident_threads(self->gpu);
  // Lines that are each peeled differently share nothing.
  if (spare >= 1 && frame->vector_axis != NO_AXIS && !frame->peeled && !try_stencil(self))
    choose_repeats(self, frame->stepped & ~axis_bit(frame->vector_axis), REPEATS);
  // With all threads resident, one vector each is fastest.
  bool is_light = frame->width > 1 && !frame->peeled && code_size(k) * frame->width <= LIGHT_CODE;
  int steps = steps_to_load(self, is_light ? VECTOR_BYTES : 2 * VECTOR_BYTES);
  frame->steps = (int)clamp64(steps, 1, power_of_two_below(spare / frame->repeats));
  s->share = cells_over(k, frame, frame->stepped);
  s->threads = s->thread_group = (int)clamp64(power_of_two_above(s->share), WARP, BLOCK);
  s->blocks = ceil_div(s->share, s->threads * frame->steps);
  frame->has_idle_steps = s->share % (s->threads * frame->steps) != 0;
}
