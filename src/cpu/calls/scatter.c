// SCATTER. The loader fills a block of updates at a time, which stays in the cache. Each task then owns a
// region of the table and applies, in order, those that fall in it, so the result does not depend on the
// number of threads. Integers add up in any order, so there each thread may count in a table of its own.
#include "cpu/calls/scatter.h"

#include <string.h>

#include "cpu/machine.h"
#include "cpu/tile/program.h"

#define LEAST_COLUMNS 64        // tasks that share rows by columns keep at least a cache line each
#define UPDATES_PER_COPY 2      // for each element of the threads' own tables, which bounds their memory
#define SHARE_BYTES (128 << 10) // of a block, for each thread

enum { AXIS_BATCH, AXIS_SLOT, AXIS_WIDTH };

typedef struct {
  const TileProgram *loader;
  const Instr *copied; // the loader's one load, if it only copies the updates from where they lie in order
  PatchLoop *open, *combine, *close;
  int threads;
  bool has_own_tables; // then a block is for one thread
  int64_t batch_parts, row_parts, column_parts;
  int64_t block_lines; // a line is one slot of one batch
  int64_t updates_at, indices_at, sums_at, scratch_at, scratch_bytes, tables_at;
} Scatter;

typedef struct {
  const Call *call;
  PatchLoop *loop;
  int64_t first, end;  // lines
  const char *updates; // of the first
  int owner;           // the thread whose own table it goes to; the first has the result
} Block;

static int64_t extent_of(const Step *step, int axis) {
  return node_dim(step->call->operands[SCATTER_UPDATES], axis);
}

static int64_t stride_of(const Layout *layout, int axis) {
  return layout_dim(layout, axis) == 1 ? 0 : layout->strides[axis];
}

static bool has_stored_indices(const Step *step) { return step->operand_count > SCATTER_INDEX; }

static bool sums_in_float32(const Node *scatter) {
  ScatterOp op = ATTRS(ScatterAttrs, scatter)->op;
  return dtype_is_half(scatter->dtype) && (op == SCATTER_ADD || op == SCATTER_MULTIPLY);
}

ScatterMethod cpu_scatter_method(UNUSED const Device *device, const Node *scatter) {
  bool has_index_for_each =
      shape_equal(scatter->operands[SCATTER_INDEX]->shape, scatter->operands[SCATTER_UPDATES]->shape);
  return has_index_for_each && !sums_in_float32(scatter) ? SCATTER_STREAMS_ALL : SCATTER_STREAMS_UPDATES;
}

static const Instr *only_copied(const Kernel *k) {
  const Instr *load = k->instrs, *store = load + 1;
  bool is_copy = k->instr_count == 2 && load->kind == INSTR_LOAD && load->stored == store->stored &&
                 !load->guard_count && !load->index.term_count &&
                 !memcmp(load->index.strides, store->index.strides, (size_t)k->axis_count * sizeof(int64_t));
  return is_copy ? load : NULL;
}

// NULL unless the updates can be read where they lie.
static const char *stored_updates(const Call *call) {
  const Instr *load = ((const Scatter *)call->state)->copied;
  if (!load) return NULL;
  const char *at = call->arguments[load->argument].start + load->index.offset * dtype_size(load->stored);
  return (uintptr_t)at % (unsigned)dtype_size(load->stored) ? NULL : at;
}

static int64_t table_bytes(const Step *step) { return round_up(node_bytes(step->call), BUFFER_ALIGNMENT); }

static char *table_of(const Call *call, int owner) {
  const Scatter *scatter = call->state;
  return owner ? call->workspace + scatter->tables_at + (owner - 1) * table_bytes(call->step)
               : call->results[0];
}

// Where the loader puts a block's updates or indices.
static char *loaded_values(const Call *call, int owner, int operand) {
  const Scatter *scatter = call->state;
  int64_t count = scatter->block_lines * extent_of(call->step, AXIS_WIDTH);
  return call->workspace + (operand == SCATTER_INDEX ? scatter->indices_at : scatter->updates_at) +
         owner * count * dtype_size(call->step->call->operands[operand]->dtype);
}

static void load_task(void *argument, int64_t task, int thread) {
  const Block *block = argument;
  const Call *call = block->call;
  const Scatter *scatter = call->state;
  const Kernel *k = call->step->kernel;
  int64_t width = extent_of(call->step, AXIS_WIDTH), first = block->first * width;
  int64_t count = block->end * width - first, parts = scatter->has_own_tables ? 1 : scatter->threads;
  Span spans[k->argument_count];
  for (int i = 0; i < k->argument_count; i++) {
    spans[i] = call->arguments[i];
    if (core_of_sums(k->arguments[i].buffer) < 0) continue;
    // The span starts where the first update of all would lie.
    int operand = k->arguments[i].buffer == LOADED_INDICES ? SCATTER_INDEX : SCATTER_UPDATES;
    int size = dtype_size(call->step->call->operands[operand]->dtype);
    char *values = loaded_values(call, block->owner, operand);
    spans[i] = (Span){values - first * size, values + count * size};
  }
  const int64_t no_digits[MAX_KERNEL_AXES] = {0};
  Region region = {.kept = {loader_places(k), first + part_start(count, parts, task),
                            first + part_start(count, parts, task + 1)},
                   .swept = {no_digits, 0, 1}};
  tile_run_region(scatter->loader, &region, spans,
                  call->workspace + scatter->scratch_at + thread * scatter->scratch_bytes, call->fault);
}

// Points the patch at the lines of the block that are in this batch.
static void aim_patch(Patch *patch, const Block *block, int64_t batch) {
  const Call *call = block->call;
  const Scatter *scatter = call->state;
  const Node *node = call->step->call;
  int64_t slots = extent_of(call->step, AXIS_SLOT), first = max64(block->first, batch * slots);
  int64_t in_block = (first - block->first) * patch->width;
  int64_t in_table = batch * node_dim(node, AXIS_SLOT) * patch->width;
  int index_size = patch->has_long_indices ? 8 : 4;
  patch->count = min64(block->end, (batch + 1) * slots) - first;
  patch->table = table_of(call, block->owner) + in_table * dtype_size(node->dtype);
  patch->sums = scatter->open ? (float *)(call->workspace + scatter->sums_at) + in_table : NULL;
  patch->updates = block->updates ? block->updates + in_block * dtype_size(node->dtype) : NULL;
  if (has_stored_indices(call->step)) {
    const Layout *index = &call->step->operands[SCATTER_INDEX];
    int64_t at = batch * stride_of(index, AXIS_BATCH) + (first - batch * slots) * stride_of(index, AXIS_SLOT);
    patch->indices = (const char *)call->operands[SCATTER_INDEX] + at * index_size;
  } else {
    patch->indices = loaded_values(call, block->owner, SCATTER_INDEX) + in_block * index_size;
  }
}

static void apply_task(void *argument, int64_t task, UNUSED int thread) {
  const Block *block = argument;
  const Step *step = block->call->step;
  const Scatter *scatter = block->call->state;
  int64_t rows = node_dim(step->call, AXIS_SLOT), width = extent_of(step, AXIS_WIDTH);
  int64_t column_part = task % scatter->column_parts,
          row_part = task / scatter->column_parts % scatter->row_parts;
  int64_t batch_part = task / scatter->column_parts / scatter->row_parts, slots = extent_of(step, AXIS_SLOT);
  Patch patch = {.has_long_indices = step->call->operands[SCATTER_INDEX]->dtype == DT_INT64,
                 .width = width,
                 .index_strides = {width, 1},
                 .first_row = part_start(rows, scatter->row_parts, row_part),
                 .end_row = part_start(rows, scatter->row_parts, row_part + 1),
                 .first_column = part_start(width, scatter->column_parts, column_part),
                 .end_column = part_start(width, scatter->column_parts, column_part + 1)};
  for (int axis = AXIS_SLOT; has_stored_indices(step) && axis <= AXIS_WIDTH; axis++)
    patch.index_strides[axis - AXIS_SLOT] = stride_of(&step->operands[SCATTER_INDEX], axis);
  int64_t first = block->first / slots, batches = ceil_div(block->end, slots) - first;
  int64_t end = first + part_start(batches, scatter->batch_parts, batch_part + 1);
  for (int64_t batch = first + part_start(batches, scatter->batch_parts, batch_part); batch < end; batch++) {
    aim_patch(&patch, block, batch);
    block->loop(patch);
  }
}

static void apply(Block block) {
  const Scatter *scatter = block.call->state;
  run_tasks(scatter->threads, scatter->batch_parts * scatter->row_parts * scatter->column_parts, apply_task,
            &block);
}

static void count_task(void *argument, int64_t task, int thread) {
  Block block = *(const Block *)argument;
  const Scatter *scatter = block.call->state;
  block.first = task * scatter->block_lines;
  block.end = min64(block.first + scatter->block_lines, block.end);
  block.owner = thread;
  block.updates = loaded_values(block.call, thread, SCATTER_UPDATES);
  load_task(&block, 0, thread);
  apply_task(&block, 0, thread);
}

static void count_apart(const Call *call, int64_t lines) {
  const Scatter *scatter = call->state;
  int64_t size = node_size(call->step->call);
  memset(table_of(call, 1), 0, (size_t)((scatter->threads - 1) * table_bytes(call->step)));
  pool_run(ceil_div(lines, scatter->block_lines), count_task, &(Block){call, scatter->combine, .end = lines});
  for (int owner = 1; owner < scatter->threads; owner++)
    scatter->combine((Patch){call->results[0], .updates = table_of(call, owner), .indices = &(int32_t){0},
                             .count = 1, .width = size, .end_row = 1, .end_column = size});
}

static void run_scatter(const Call *call) {
  const Scatter *scatter = call->state;
  int64_t lines = extent_of(call->step, AXIS_BATCH) * extent_of(call->step, AXIS_SLOT);
  if (scatter->has_own_tables) return count_apart(call, lines);
  if (scatter->open) apply((Block){call, scatter->open, .end = lines});
  const char *stored = stored_updates(call);
  if (stored) apply((Block){call, scatter->combine, .end = lines, .updates = stored});
  for (int64_t first = 0; first < lines && !stored; first += scatter->block_lines) {
    Block block = {call, scatter->combine, first, min64(first + scatter->block_lines, lines),
                   .updates = loaded_values(call, 0, SCATTER_UPDATES)};
    run_tasks(scatter->threads, scatter->threads, load_task, &block);
    apply(block);
  }
  if (scatter->close) apply((Block){call, scatter->close, .end = lines});
}

static void choose_loops(Scatter *scatter, Step *step) {
  const ScatterLoops *loops = ISA_PICK(scatter_loops);
  const Node *call = step->call;
  ScatterOp op = ATTRS(ScatterAttrs, call)->op;
  scatter->combine = loops->combine[call->dtype][op];
  if (!sums_in_float32(call)) return;
  const HalfLoops *half = call->dtype == DT_FLOAT16 ? &loops->float16 : &loops->bfloat16;
  scatter->open = half->open;
  scatter->combine = op == SCATTER_ADD ? half->add : half->multiply;
  scatter->close = half->close;
  scatter->sums_at = reserve(&step->workspace_bytes, node_size(call), sizeof(float));
}

// Spare tasks even out indices that crowd into a few rows.
static void share_table(Scatter *scatter, const Step *step) {
  int64_t wanted = scatter->threads == 1 || scatter->has_own_tables ? 1 : 2 * scatter->threads,
          width = extent_of(step, AXIS_WIDTH);
  bool has_row_indices =
      has_stored_indices(step) && !stride_of(&step->operands[SCATTER_INDEX], AXIS_WIDTH) && width >= WIDE_ROW;
  scatter->batch_parts = clamp64(scatter->block_lines / extent_of(step, AXIS_SLOT), 1, wanted);
  wanted /= scatter->batch_parts;
  scatter->row_parts =
      has_row_indices ? min64(min64(node_dim(step->call, AXIS_SLOT), width / WIDE_ROW * 2), wanted) : 1;
  scatter->column_parts = clamp64(width / LEAST_COLUMNS, 1, wanted / scatter->row_parts);
}

static void lower_loader(Context *cx, Scatter *scatter, Step *step) {
  const Kernel *k = step->kernel;
  int64_t width = extent_of(step, AXIS_WIDTH), extents[MAX_KERNEL_AXES];
  int size = dtype_size(step->call->dtype),
      index_size = has_stored_indices(step) ? 0 : dtype_size(step->call->operands[SCATTER_INDEX]->dtype);
  int blocks = scatter->has_own_tables ? scatter->threads : 1, sharers = scatter->threads / blocks;
  scatter->block_lines =
      clamp64(SHARE_BYTES * sharers / (size + index_size) / width, 1, kernel_rows(k) / width);
  int64_t count = scatter->block_lines * width;
  for (int axis = 0; axis < k->axis_count; axis++)
    extents[axis] = clamp64(count / sharers / loader_places(k)[axis], 1, k->extents[axis]);
  Traffic traffic = step->bytes > OWN_CACHE_BYTES ? TRAFFIC_SHARED_CACHE : TRAFFIC_OWN_CACHE;
  scatter->loader = tile_lower_for_regions(cx, k, extents, traffic);
  scatter->scratch_bytes = round_up(scatter->loader->scratch_bytes, BUFFER_ALIGNMENT);
  scatter->scratch_at = reserve(&step->workspace_bytes, scatter->threads, scatter->scratch_bytes);
  scatter->updates_at = reserve(&step->workspace_bytes, blocks * count, size);
  scatter->indices_at = reserve(&step->workspace_bytes, blocks * count, index_size);
}

static const void *lower_scatter(Context *cx, Step *step) {
  Scatter *scatter = NEW(cx, Scatter);
  scatter->threads = threads_for((double)kernel_rows(step->kernel));
  const Node *node = step->call;
  scatter->has_own_tables =
      scatter->threads > 1 && dtype_is_integer(node->dtype) && ATTRS(ScatterAttrs, node)->op == SCATTER_ADD &&
      kernel_rows(step->kernel) / UPDATES_PER_COPY / scatter->threads >= node_size(node);
  if (scatter->has_own_tables)
    scatter->tables_at = reserve(&step->workspace_bytes, scatter->threads - 1, table_bytes(step));
  lower_loader(cx, scatter, step);
  const Instr *load = only_copied(step->kernel);
  if (load && step->kernel->arguments[load->argument].buffer != step->operands[SCATTER_TABLE].buffer)
    scatter->copied = load;
  choose_loops(scatter, step);
  share_table(scatter, step);
  return scatter;
}

static bool accepts_indices(UNUSED const Node *node, UNUSED int operand, const Layout *layout) {
  return stride_of(layout, AXIS_WIDTH) == 0 || stride_of(layout, AXIS_WIDTH) == 1;
}

const CallRule cpu_scatter_rule = {.accepts = accepts_indices, .lower = lower_scatter, .run = run_scatter};
