// The schedule of rows in bands. A thread group takes a band's rows one after another, and each thread keeps
// the sums of its columns, so a multiprocessor is as fast as the number of rows that its registers hold.
#include "cuda/generate/scheduler.h"

enum {
  MOST_SUMS = 4,
  MOST_LOADS = 8,   // that vary along a row, in the two kernels that are joined
  MOST_CODE = 160,  // of both, for one position
  SHORT_BAND = 16,  // rows: with fewer, the sums of the bands are as much traffic as they save
  LONG_BAND = 1024, // with more, their rounding errors would show
  SHORTEST_ROW = 256,
  CELL = 8, // elements at most
};

typedef struct {
  int threads;
  int resident; // such thread groups on a multiprocessor; 0 if a row does not fit
} BandGroup;

static BandGroup choose_thread_group(int64_t row_length, int sums) {
  // A thread that holds this many cells, with two sums for each element, needs 128, 168 and 255 registers.
  static const struct { int cells, resident_threads; } loads[] = {{2, 512}, {3, 384}, {4, 256}};
  BandGroup best = {.threads = WARP};
  for (size_t i = 0; i < COUNT_OF(loads); i++) {
    int64_t cells = max64(loads[i].cells * 2 / max64(sums, 2), 1);
    int64_t threads = round_up(ceil_div(row_length / CELL, cells), WARP);
    int resident = (int)(loads[i].resident_threads / threads);
    if (resident > best.resident) best = (BandGroup){(int)threads, resident};
  }
  return best;
}

void schedule_bands(Scheduler *self) {
  const Kernel *k = self->k;
  Schedule *s = &self->s;
  int sums = 0;
  for (int i = 0; i < k->instr_count; i++) sums += k->instrs[i].sums_band;
  BandGroup thread_group = choose_thread_group(kernel_row_length(k), sums);
  s->kind = SCHEDULE_ROWS;
  s->frame = plain_frame(k->vector_axis, kernel_inner_axes(k));
  choose_vectors(k, &s->frame, CELL, true);
  choose_share(self);
  s->thread_group = thread_group.threads;
  s->frame.steps = (int)ceil_div(s->share, s->thread_group);
  Holding holding = plan_holding(self->cx, k, &s->frame, HOLD_VALUES);
  if (holding.cell_bytes * CELL > (int64_t)HELD_BYTES * s->frame.width)
    holding = plan_holding(self->cx, k, &s->frame, HOLD_LOADS);
  s->held = holding.held;
  consider_edge_step(self);
  s->loads_next_row =
      loaded_bytes(self->cx, k, &s->frame) * (s->frame.steps - s->has_edge_step) <= FLIGHT_BYTES;
  s->threads = s->thread_group > WARP ? s->thread_group : SMALL_BLOCK;
  s->resident_blocks = thread_group.resident * s->thread_group / s->threads;
}

static int count_loads_along(const Kernel *k, int axis) {
  int loads = 0;
  for (int i = 0; i < k->instr_count; i++)
    loads += k->instrs[i].kind == INSTR_LOAD && varies_with(&k->instrs[i], axis);
  return loads;
}

// As many bands as run at once. Their number is a multiple of the width, so all the rows of one lie equally
// far out of line.
int64_t generate_bands(const GpuLimits *gpu, const Kernel *rows, const Kernel *columns) {
  int sums = 0;
  for (int i = 0; i < columns->instr_count; i++) sums += columns->instrs[i].kind == INSTR_REDUCE;
  int loads = count_loads_along(rows, rows->vector_axis) + count_loads_along(columns, columns->vector_axis);
  if (sums > MOST_SUMS || loads > MOST_LOADS || code_size(rows) + code_size(columns) > MOST_CODE ||
      kernel_row_length(rows) < SHORTEST_ROW)
    return 0;
  int64_t resident =
      (int64_t)gpu->multiprocessors * choose_thread_group(kernel_row_length(rows), sums).resident;
  int64_t wave = max64(resident - resident % CELL, CELL);
  if (!resident || kernel_rows(rows) < wave * SHORT_BAND) return 0;
  return wave * ceil_div(kernel_rows(rows), wave * LONG_BAND);
}
