// SCATTER with the same bits on every run: indices are sorted, and one thread combines each run of equal ones
// in order. Only a histogram takes atomics.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls.h"
#include "cuda/calls/sort/sort.h"

enum { OPERAND_BASE, OPERAND_INDEX, OPERAND_UPDATES };
enum { AXIS_BATCH, AXIS_SLOT, AXIS_WIDTH };

#define THREADS 256
#define CHUNK_BITS 5 // long runs are summed in chunks of 32, of 32 * 32, and so on
#define MOST_VECTORS_PER_THREAD 4
#define LANES_FOR_COALESCING 32
#define HISTOGRAM_THREADS 512
#define LARGEST_HISTOGRAM (12 << 10) // words of static shared memory

static int64_t stride_of(const Layout *layout, int axis) {
  return layout->shape.dims[axis] > 1 ? layout->strides[axis] : 0;
}

// 1 along an axis where it only repeats.
static int64_t distinct_along(const Layout *layout, int axis) {
  return stride_of(layout, axis) ? layout->shape.dims[axis] : 1;
}

// In elements.
static int vector_width(const Layout *index, const Layout *updates) {
  if (stride_of(index, AXIS_WIDTH) || stride_of(updates, AXIS_WIDTH) != 1) return 1;
  int64_t width = gcd64(VECTOR_BYTES / dtype_size(updates->dtype), updates->shape.dims[AXIS_WIDTH]);
  width = gcd64(width, gcd64(stride_of(updates, AXIS_BATCH), stride_of(updates, AXIS_SLOT)));
  return (int)gcd64(width, updates->offset);
}

static const char *arithmetic_type(Context *cx, DType dtype, ScatterOp op) {
  static const Prim combiners[] = {[SCATTER_SET] = PRIM_ADD, // never applied
                                   [SCATTER_ADD] = PRIM_ADD,
                                   [SCATTER_MULTIPLY] = PRIM_MULTIPLY,
                                   [SCATTER_MIN] = PRIM_MINIMUM,
                                   [SCATTER_MAX] = PRIM_MAXIMUM};
  const char *name = dtype_name(dtype), *wide = rule_suffix(dtype_widened(dtype));
  return format_string(cx, "Arithmetic<raw_%s, %s, widen_%s, pack_%s, %s_%s>", name, wide, name, name,
                       prim_info[combiners[op]].rule, wide);
}

static const char *strides_type(Context *cx, int64_t batch, int64_t slot, int64_t width) {
  return format_string(cx, "Strides<%" PRId64 ", %" PRId64 ", %" PRId64 ">", batch, slot, width);
}

static const char *strides_of(Context *cx, const Layout *layout) {
  return strides_type(cx, stride_of(layout, AXIS_BATCH), stride_of(layout, AXIS_SLOT),
                      stride_of(layout, AXIS_WIDTH));
}

typedef struct {
  Place keys, positions;
  const char *strides;
} Indices;

static Indices sorted_indices(Lowering *lowering, int64_t slots) {
  const Step *step = lowering->step;
  const Layout *index = &step->operands[OPERAND_INDEX];
  int64_t batch = distinct_along(index, AXIS_BATCH), width = distinct_along(index, AXIS_WIDTH);
  Sort sort = {index->dtype,
               step->results->shape.dims[AXIS_SLOT],
               {batch * width, slots, width, stride_of(index, AXIS_BATCH), stride_of(index, AXIS_WIDTH),
                stride_of(index, AXIS_SLOT)},
               .source = operand_place(OPERAND_INDEX)};
  sort.values = add_workspace(lowering, batch * width * slots * dtype_size(index->dtype));
  sort.positions = add_workspace(lowering, batch * width * slots * (int64_t)sizeof(uint32_t));
  add_sort(lowering, &sort);
  return (Indices){sort.values, sort.positions,
                   strides_type(lowering->cx, batch > 1 ? width * slots : 0, 1, width > 1 ? slots : 0)};
}

// Enough that a thread takes at most two chunks' worth of the largest chunks.
static int chunk_levels(int64_t slots) {
  int levels = 0;
  while (slots >> CHUNK_BITS * levels > 2 << CHUNK_BITS) levels++;
  return levels;
}

static const char *extents_type(Context *cx, const Step *step) {
  const int64_t *dims = step->operands[OPERAND_UPDATES].shape.dims;
  return format_string(cx, "Extents<%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ">", dims[AXIS_BATCH],
                       step->results->shape.dims[AXIS_SLOT], dims[AXIS_SLOT], dims[AXIS_WIDTH]);
}

static bool is_histogram(const Node *call) {
  const ScatterAttrs *attrs = ATTRS(ScatterAttrs, call);
  return attrs->op == SCATTER_ADD && !attrs->unique &&
         (call->dtype == DT_INT32 || call->dtype == DT_UINT32) && node_size(call) <= LARGEST_HISTOGRAM;
}

// Each block has at least as many updates as it has sums to pass on.
static void add_histogram(Lowering *lowering) {
  Context *cx = lowering->cx;
  const Step *step = lowering->step;
  const Layout *index = &step->operands[OPERAND_INDEX], *updates = &step->operands[OPERAND_UPDATES];
  int64_t blocks = shape_size(updates->shape) / max64(node_size(step->call), 8 * HISTOGRAM_THREADS);
  TemplateLaunch launch = {
      "histogram.cuh",
      format_string(cx, "histogram<raw_%s, %s, %s, %s, %d>", dtype_name(index->dtype), strides_of(cx, index),
                    strides_of(cx, updates), extents_type(cx, step), HISTOGRAM_THREADS),
      clamp64(blocks, 1, 4 * lowering->device->limits.multiprocessors), .threads = HISTOGRAM_THREADS};
  add_template_launch(lowering, launch,
                      PLACES(operand_place(OPERAND_INDEX), operand_place(OPERAND_UPDATES), result_place(0)));
}

static void lower(Lowering *lowering) {
  if (is_histogram(lowering->step->call)) return add_histogram(lowering);
  Context *cx = lowering->cx;
  const Step *step = lowering->step;
  const ScatterAttrs *attrs = ATTRS(ScatterAttrs, step->call);
  const Layout *index = &step->operands[OPERAND_INDEX], *updates = &step->operands[OPERAND_UPDATES];
  int64_t batch = updates->shape.dims[AXIS_BATCH], slots = updates->shape.dims[AXIS_SLOT];
  int64_t width = updates->shape.dims[AXIS_WIDTH];

  bool is_unique = attrs->unique, sets = attrs->op == SCATTER_SET;
  Indices indices = is_unique ? (Indices){operand_place(OPERAND_INDEX), NULL_PLACE, strides_of(cx, index)}
                              : sorted_indices(lowering, slots);
  int vector = vector_width(index, updates), levels = is_unique || sets ? 0 : chunk_levels(slots);
  int64_t per_thread = stride_of(index, AXIS_WIDTH)
                           ? 1
                           : clamp64(width / vector / LANES_FOR_COALESCING, 1, MOST_VECTORS_PER_THREAD);
  int64_t lanes = ceil_div(width / vector, per_thread);
  const char *type = format_string(cx, "Scatter<%s, raw_%s, %s, %s, %s, %d, %" PRId64 ", %d, %d, %d>",
                                   arithmetic_type(cx, updates->dtype, attrs->op), dtype_name(index->dtype),
                                   indices.strides, strides_of(cx, updates), extents_type(cx, step), vector,
                                   per_thread, is_unique, CHUNK_BITS, levels);

  int64_t chunks = 0;
  for (int level = 1; level <= levels; level++) chunks += slots >> CHUNK_BITS * level;
  Place sums =
      levels ? add_workspace(lowering, batch * chunks * width * dtype_size(dtype_widened(updates->dtype)))
             : NULL_PLACE;
  TemplateLaunch launch = {"scatter.cuh", format_string(cx, "%s::combine_chunks", type), .threads = THREADS};
  for (int level = 1; level <= levels; level++) {
    launch.blocks = ceil_div(batch * (slots >> CHUNK_BITS * level) * lanes, THREADS);
    add_template_launch(
        lowering, launch,
        PLACES(indices.keys, indices.positions, operand_place(OPERAND_UPDATES), sums, number_place(level)));
  }

  // A gradient starts from zeros, which need not be read.
  Scalar base = {0};
  bool base_is_zero = node_is_uniform(step->call->operands[OPERAND_BASE], &base) && !base.u64;
  launch.function = format_string(cx, "%s::%s", type,
                                  sets           ? "assign"
                                  : base_is_zero ? "accumulate<true>"
                                                 : "accumulate<false>");
  launch.blocks = ceil_div(batch * slots * lanes, THREADS);
  add_template_launch(
      lowering, launch,
      PLACES(indices.keys, indices.positions, operand_place(OPERAND_UPDATES), sums, result_place(0)));
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  (void)device, (void)call, (void)layout;
  return operand != OPERAND_BASE;
}

const CallRule scatter_rule = {.accepts = accepts, .lower = lower};
