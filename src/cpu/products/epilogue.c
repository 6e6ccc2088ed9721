#include "cpu/products/epilogue.h"

#include "cpu/calls/calls.h"
#include "cpu/machine.h"

static int core_of_argument(const Kernel *k, int argument) {
  return core_of_sums(k->arguments[argument].buffer);
}

// The kernel that loads the sums unrounded, and with these strides.
static const Kernel *with_sums_at(Context *cx, const Kernel *whole, const int64_t *strides) {
  Kernel *k = COPY_ARRAY(cx, whole, 1);
  Instr *instrs = COPY_ARRAY(cx, k->instrs, k->instr_count);
  for (Instr *load = instrs; load < instrs + k->instr_count; load++) {
    if (load->kind != INSTR_LOAD || core_of_argument(k, load->argument) < 0) continue;
    load->stored = load->type;
    load->index.strides = strides;
  }
  k->instrs = instrs;
  return k;
}

static Traffic traffic_of(const Node *call) {
  if (node_bytes(call) > cache_bytes()) return TRAFFIC_MEMORY;
  return node_bytes(call) > OWN_CACHE_BYTES / 4 ? TRAFFIC_SHARED_CACHE : TRAFFIC_OWN_CACHE;
}

Epilogue epilogue_lower(Context *cx, Step *step, BlockShape shape, int threads) {
  const Kernel *k = step->kernel;
  const int64_t *places = epilogue_sums(k)->index.strides, n = node_dim(step->call, -1);
  int64_t *row_units = NEW_ARRAY(cx, int64_t, k->axis_count),
          *column_units = NEW_ARRAY(cx, int64_t, k->axis_count);
  int64_t *strides = NEW_ARRAY(cx, int64_t, k->axis_count), extents[MAX_KERNEL_AXES] = {1};
  for (int axis = k->is_split; axis < k->axis_count; axis++) {
    row_units[axis] = places[axis] / n;
    column_units[axis] = places[axis] % n;
    strides[axis] = row_units[axis] * shape.pitch + column_units[axis];
    int64_t usual = row_units[axis] ? shape.rows / row_units[axis] : shape.columns / column_units[axis];
    extents[axis] = clamp64(usual, 1, k->extents[axis]);
  }
  const TileProgram *tiles =
      tile_lower_for_regions(cx, with_sums_at(cx, k, strides), extents, traffic_of(step->call));
  int64_t bytes = round_up(tiles->scratch_bytes, BUFFER_ALIGNMENT);
  return (Epilogue){tiles,        epilogue_kind(step), row_units,
                    column_units, shape.pitch,         reserve(&step->workspace_bytes, threads, bytes),
                    bytes};
}

void epilogue_finish(const Epilogue *epilogue, const Call *call, const Span *arguments,
                     const SumsBlock *block, int thread) {
  const Kernel *k = call->step->kernel;
  int64_t size = dtype_size(dtype_widened(call->step->call->dtype));
  Span spans[k->argument_count];
  for (int i = 0; i < k->argument_count; i++) {
    int core = core_of_argument(k, i);
    spans[i] = arguments[i];
    if (core < 0) continue;
    // The span starts where the first sum of all would lie.
    char *values = (char *)block->values[core];
    spans[i] = (Span){values - (block->row * epilogue->pitch + block->column) * size,
                      values + ((block->rows - 1) * epilogue->pitch + block->columns) * size};
  }
  Range rows = {epilogue->row_units, block->row, block->row + block->rows};
  Range columns = {epilogue->column_units, block->column, block->column + block->columns};
  Region region = epilogue->kind == EPILOGUE_REDUCES_M ? (Region){columns, rows, block->part}
                                                       : (Region){rows, columns, block->part};
  tile_run_region(epilogue->tiles, &region, spans,
                  call->workspace + epilogue->scratch_at + thread * epilogue->scratch_bytes, call->fault);
}

bool epilogue_only_stores(const Step *step, EpilogueMatrix *result) {
  LinearEpilogue linear;
  if (!epilogue_is_linear(step, &linear) || linear.alpha != 1 || linear.addend_count) return false;
  *result = linear.result;
  int64_t n = node_dim(step->call, -1);
  if (node_dim(step->call, -2) == 1) result->row_stride = n;
  return dtype_widened(result->dtype) == dtype_widened(step->call->dtype) && result->column_stride == 1 &&
         result->row_stride >= n && result->row_stride <= INT32_MAX;
}
