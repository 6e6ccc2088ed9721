// A tile program would wait for memory in one loop and leave it idle in the others. So each chain
// and reduction takes a share of the prefetches for the next tile.
#include <string.h>

#include "base/numbers.h"
#include "compile/contraction.h"
#include "cpu/tile/emit.h"

// A smaller array stays in the cache by itself.
#define MIN_ARRAY_BYTES (256 << 10)
// While a row is this small, all its sweeps share the fetching of the next row.
#define MAX_ROW_LANES (16 << 10)

#define FEW_ROWS 4

// With less arithmetic than this, the processor follows long runs better by itself.
#define MIN_CYCLES_PER_LINE 2

static int64_t array_bytes(const Kernel *k, const Access *access) {
  if (core_of_sums(k->arguments[access->argument].buffer) >= 0) return 0; // they have just been written
  int64_t elements = 1;
  for (int axis = 0; axis < k->axis_count; axis++)
    elements += abs64(access->index.strides[axis]) * (k->extents[axis] - 1);
  return elements * access->size;
}

// Whether the other access's prefetches take in this one's lines. Where whole rows are fetched ahead, the
// direction within a row does not matter.
static bool covers(const Emitter *e, const Track *other, const Track *own) {
  int64_t apart = other->offset - own->offset;
  for (int axis = 0; axis < e->kernel->axis_count; axis++) {
    int64_t stride = other->strides[axis];
    if (stride == own->strides[axis]) continue;
    if (axis < e->program->lookahead_axes || stride != -own->strides[axis]) return false;
    apart += stride * (e->kernel->extents[axis] - 1);
  }
  return abs64(apart) < BLOCK;
}

static bool have_same_strides(const Kernel *k, const Track *a, const Track *b) {
  return !memcmp(a->strides, b->strides, (size_t)k->axis_count * sizeof *a->strides);
}

// Whether one reads the rows that the other has just read, as in a stencil.
static bool are_few_rows_apart(const Kernel *k, const Track *a, const Track *b) {
  if (k->axis_count < 2 || !have_same_strides(k, a, b)) return false;
  int64_t apart = abs64(a->offset - b->offset) + BLOCK, row = a->strides[k->axis_count - 2];
  return row > 2 * BLOCK && apart / row <= FEW_ROWS && apart % row < 2 * BLOCK;
}

// Of accesses that are a few rows apart, the stream follows the foremost.
static bool joins_stream(const Emitter *e, Prefetches *streams, const Access *access) {
  FOR_EACH (stream, streams) {
    const Access *other = stream->access;
    if (other->argument != access->argument) continue;
    if (covers(e, &other->index, &access->index)) return true;
    if (!are_few_rows_apart(e->kernel, &other->index, &access->index)) continue;
    if (access->index.offset > other->index.offset) stream->access = access;
    return true;
  }
  return false;
}

// Runs that lie between those of a stream, as a window's elements do, lengthen them.
static bool interleaves_with_stream(const Kernel *k, Prefetches *streams, const Prefetch *own) {
  FOR_EACH (stream, streams) {
    const Access *a = stream->access, *b = own->access;
    int64_t apart = (b->index.offset - a->index.offset) * a->size;
    if (a->argument != b->argument || !have_same_strides(k, &a->index, &b->index) ||
        stream->count == stream->run_lines || abs64(apart) >= stream->run_pitch)
      continue;
    int64_t lines = apart < 0 ? stream->run_lines - apart / CACHE_LINE : own->run_lines + apart / CACHE_LINE;
    if (lines * CACHE_LINE > stream->run_pitch) continue;
    int runs = stream->count / stream->run_lines;
    if (apart < 0) stream->access = b;
    stream->run_lines = (int)max64(stream->run_lines, lines);
    stream->count = runs * stream->run_lines;
    return true;
  }
  return false;
}

// Adds the op's access if its tile is made of runs of neighbouring elements.
static void add_stream(Emitter *e, Prefetches *streams, const Op *op) {
  if ((op->kind != OP_LOAD && op->kind != OP_STORE) || !(op->form & FORM_ROW)) return;
  const Access *access = op->access;
  if (access->is_streamed || access->index.term_count || array_bytes(e->kernel, access) < MIN_ARRAY_BYTES ||
      joins_stream(e, streams, access))
    return;
  int64_t strides[] = {access->index.lane_stride, access->index.row_stride};
  int64_t counts[] = {e->tiling->width, form_rows(op->form, e->tiling->height)};
  int along = strides[0] == 1 ? 0 : 1;
  if (strides[along] != 1) return;
  int64_t runs = strides[!along] ? counts[!along] : 1, length = counts[along];
  if (strides[!along] == length) length *= runs, runs = 1;
  int lines = (int)ceil_div(length * access->size, CACHE_LINE);
  Prefetch own = {.access = access,
                  .run_pitch = strides[!along] * access->size,
                  .run_lines = lines,
                  .count = lines * (int)runs};
  if (!interleaves_with_stream(e->kernel, streams, &own)) PUSH(e->scratch, streams, own);
}

// Moves `lines` lines from the front of the streams to the op.
static void take_lines(Emitter *e, Prefetch **stream, int64_t lines, Op *op) {
  if (lines > 0 && op->kind == OP_LOOP) op->kind = OP_LOOKING_LOOP;
  while (lines > 0) {
    Prefetch part = **stream;
    part.count = (int)min64(lines, part.count);
    if (op->prefetches->count < MAX_LOOKAHEADS) PUSH(e->cx, op->prefetches, part);
    lines -= part.count;
    (*stream)->first_run += (part.first_line + part.count) / part.run_lines;
    (*stream)->first_line = (part.first_line + part.count) % part.run_lines;
    (*stream)->count -= part.count;
    if (!(*stream)->count) ++*stream;
  }
}

// Shares the accesses of every second stage from `first` to `last` among those stages' ops.
static void share_prefetches(Emitter *e, int first, int last) {
  Prefetches streams = {0};
  int64_t work = 0, lines = 0, work_done = 0, lines_done = 0;
  bool has_chain = false;
  for (int stage = first; stage <= last; stage += 2) {
    FOR_EACH (op, &e->program->stages[stage]) {
      add_stream(e, &streams, op);
      if (op->prefetches) work += op->cost;
      has_chain |= op->kind == OP_CHAIN;
    }
  }
  FOR_EACH (stream, &streams) lines += stream->count;
  bool is_sequential = true;
  FOR_EACH (stream, &streams) is_sequential &= stream->count == stream->run_lines;
  int64_t blocks = ceil_div(e->tiling->width, BLOCK) * e->tiling->height;
  // A lone sum, such as a matrix times a vector, reads evenly as it is.
  bool is_lone_loop = work <= BLOCK_CYCLES && !has_chain;
  if (is_lone_loop || !lines || (is_sequential && work * blocks < MIN_CYCLES_PER_LINE * lines)) return;
  Prefetch *next = streams.items;
  for (int stage = first; stage <= last; stage += 2) {
    FOR_EACH (op, &e->program->stages[stage]) {
      if (!op->prefetches) continue;
      work_done += op->cost;
      int64_t due = lines * work_done / work - lines_done;
      take_lines(e, &next, due, op);
      lines_done += due;
    }
  }
}

void insert_prefetches(Emitter *e) {
  const Kernel *k = e->kernel;
  const Tiling *tiling = e->tiling;
  bool by_rows =
      k->sweep_count != 1 && tiling->inner_tiles <= MAX_ROW_LANES / (tiling->width * tiling->height);
  e->program->lookahead_axes = by_rows ? k->outer_count : k->axis_count;
  if (k->sweep_count == 0)
    share_prefetches(e, row_stage(0), row_stage(0));
  else if (by_rows)
    share_prefetches(e, sweep_stage(0), sweep_stage(k->sweep_count - 1));
  else
    for (int sweep = 0; sweep < k->sweep_count; sweep++)
      share_prefetches(e, sweep_stage(sweep), sweep_stage(sweep));
}
