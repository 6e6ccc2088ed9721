#include "cpu/products/epilogue.h"

#include "cpu/calls/calls.h"
#include "cpu/machine.h"

static int core_of_argument(const Kernel *k, int argument) {
  return core_of_sums(k->arguments[argument].buffer);
}

// The kernel that loads the sums unrounded, and with these strides.
static Kernel *with_sums_at(Context *cx, const Kernel *whole, const int64_t *strides) {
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

// Whether every index steps along `outer` as if `inner` went on.
static bool continues(const Kernel *k, int outer, int inner) {
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    for (int i = -instr_has_index(instr); i < instr->guard_count; i++) {
      const int64_t *strides = i < 0 ? instr->index.strides : instr->guards[i].index.strides;
      if (strides[outer] != strides[inner] * k->extents[inner]) return false;
    }
  return true;
}

// The compiler keeps the batch, M and N apart, but small matrices make better tiles together. An axis that
// joins the next is left with one position, and is no digit.
static void join_axes(Context *cx, Kernel *k, int64_t *units) {
  int64_t *extents = COPY_ARRAY(cx, k->extents, k->axis_count);
  k->extents = extents;
  for (int inner = k->outer_count - 1, outer = inner - 1; outer >= 0; outer--) {
    if (!units[inner] || units[outer] != units[inner] * extents[inner] || !continues(k, outer, inner)) {
      inner = outer;
      continue;
    }
    extents[inner] *= extents[outer];
    extents[outer] = 1;
    units[outer] = 0;
  }
}

static Traffic traffic_of(const Node *call) {
  if (node_bytes(call) > cache_bytes()) return TRAFFIC_MEMORY;
  return node_bytes(call) > OWN_CACHE_BYTES / 4 ? TRAFFIC_SHARED_CACHE : TRAFFIC_OWN_CACHE;
}

// A tile program is the better where it streams its stores, or runs its lanes down the rows.
const PlainEpilogue *choose_plain_epilogue(Context *cx, const Step *step, int64_t columns) {
  return traffic_of(step->call) != TRAFFIC_MEMORY && columns >= BLOCK ? plain_epilogue(cx, step) : NULL;
}

Epilogue epilogue_lower(Context *cx, Step *step, BlockShape shape, int threads) {
  const int64_t *places = epilogue_sums(step->kernel)->index.strides, n = node_dim(step->call, -1);
  int axis_count = step->kernel->axis_count;
  Epilogue e = {.kind = epilogue_kind(step), .pitch = shape.pitch, .row_step = 1};
  if ((e.plain = choose_plain_epilogue(cx, step, shape.columns))) return e;
  if (e.kind == EPILOGUE_POINTWISE && shape.columns == n && shape.pitch == n) e.row_step = n;
  int64_t *row_units = NEW_ARRAY(cx, int64_t, axis_count), *column_units = NEW_ARRAY(cx, int64_t, axis_count);
  int64_t *strides = NEW_ARRAY(cx, int64_t, axis_count), extents[MAX_KERNEL_AXES];
  for (int axis = 0; axis < axis_count; axis++) {
    strides[axis] = places[axis] / n * shape.pitch + places[axis] % n;
    row_units[axis] = places[axis] / (n / e.row_step);
    column_units[axis] = places[axis] % (n / e.row_step);
  }
  Kernel *k = with_sums_at(cx, step->kernel, strides);
  join_axes(cx, k, row_units);
  for (int axis = 0; axis < axis_count; axis++) {
    int64_t usual = row_units[axis]      ? shape.rows * e.row_step / row_units[axis]
                    : column_units[axis] ? shape.columns / column_units[axis]
                                         : 1;
    extents[axis] = clamp64(usual, 1, k->extents[axis]);
  }
  e.row_units = row_units;
  e.column_units = column_units;
  e.tiles = tile_lower_for_regions(cx, k, extents, traffic_of(step->call));
  e.scratch_bytes = round_up(e.tiles->scratch_bytes, BUFFER_ALIGNMENT);
  e.scratch_at = reserve(&step->workspace_bytes, threads, e.scratch_bytes);
  return e;
}

void epilogue_finish(const Epilogue *epilogue, const Call *call, const Span *arguments,
                     const SumsBlock *block, int thread) {
  if (epilogue->plain) {
    BlockFinish finish = plain_finish(epilogue->plain, arguments, block->row, block->column);
    return ISA_PICK(finish_plainly)(&finish, (FloatRows){(float *)block->values[0], epilogue->pitch},
                                    block->rows, block->columns);
  }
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
  int64_t step = epilogue->row_step;
  Range rows = {epilogue->row_units, block->row * step, (block->row + block->rows) * step};
  Range columns = {epilogue->column_units, block->column, block->column + block->columns / step};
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
