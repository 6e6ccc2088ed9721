// SCATTER with the same bits on every run: indices are sorted, and one thread combines each run of equal ones
// in order. Only integers, whose order does not matter, take atomics.
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/calls/sort/sort.h"
#include "cuda/calls/tiles.h"

enum { AXIS_BATCH, AXIS_SLOT, AXIS_WIDTH };

#define THREADS 256
#define CHUNK_BITS 5     // long runs are summed in chunks of 32, of 32 * 32, and so on
#define RUNS_IN_FLIGHT 4 // of a thread's updates
#define LONGEST_RUN 8
#define LANES_FOR_COALESCING 32
// From this many updates to each row of the table, threads go by rows and not by updates.
#define DENSE 4
#define HISTOGRAM_THREADS 1024
#define SHARED_BINS 4093 // a prime, so that strided elements spread over them

static int64_t extent_of(const Step *step, int axis) {
  return node_dim(step->call->operands[SCATTER_UPDATES], axis);
}

static int64_t stride_of(const Layout *layout, int axis) {
  return layout->shape.dims[axis] > 1 ? layout->strides[axis] : 0;
}

// 1 along an axis where it only repeats.
static int64_t distinct_along(const Layout *layout, int axis) {
  return stride_of(layout, axis) ? layout->shape.dims[axis] : 1;
}

ScatterMethod scatter_method(__attribute__((unused)) const Device *device, const Node *scatter) {
  ScatterOp op = ATTRS(ScatterAttrs, scatter)->op;
  bool has_atomics = dtype_is_integer(scatter->dtype) && dtype_size(scatter->dtype) >= 4 &&
                     op != SCATTER_SET && op != SCATTER_MULTIPLY;
  return has_atomics && node_size(scatter) < UINT32_MAX ? SCATTER_STREAMS_ALL : SCATTER_SORTS;
}

static Text start_form(Context *cx, const Step *step) {
  static const Prim combiners[] = {[SCATTER_SET] = PRIM_ADD, // never applied
                                   [SCATTER_ADD] = PRIM_ADD,
                                   [SCATTER_MULTIPLY] = PRIM_MULTIPLY,
                                   [SCATTER_MIN] = PRIM_MINIMUM,
                                   [SCATTER_MAX] = PRIM_MAXIMUM};
  const Node *call = step->call;
  const char *name = dtype_name(call->dtype), *wide = rule_suffix(dtype_widened(call->dtype));
  Text form = {.cx = cx};
  text_printf(&form, "    typedef Arithmetic<raw_%s, %s, widen_%s, pack_%s, %s_%s> Math;\n", name, wide, name,
              name, prim_info[combiners[ATTRS(ScatterAttrs, call)->op]].rule, wide);
  text_printf(&form, "    typedef raw_%s Key;\n", dtype_name(call->operands[SCATTER_INDEX]->dtype));
  form_add_number(&form, "BATCH", extent_of(step, AXIS_BATCH));
  form_add_number(&form, "ROWS", node_dim(call, AXIS_SLOT));
  form_add_number(&form, "SLOTS", extent_of(step, AXIS_SLOT));
  form_add_number(&form, "WIDTH", extent_of(step, AXIS_WIDTH));
  return form;
}

// The launch's function takes the loader, and then `places`.
static void add_loader_launch(Lowering *lowering, TemplateLaunch launch, const Text *form,
                              const GpuLoader *loader, const Place *places, int count) {
  launch.definitions =
      format_string(lowering->cx, "%s\nstruct Form {\n%s};\n\n", loader->source, text_string(form));
  add_template_launch_with_kernel(lowering, launch, loader->skipped_bytes, places, count);
}

static int64_t longest_vector(DType dtype) { return min64(VECTOR_BYTES / dtype_size(dtype), LONGEST_RUN); }

static void add_atomics(Text *form, const Node *call) {
  ScatterOp op = ATTRS(ScatterAttrs, call)->op;
  bool is_signed = op != SCATTER_ADD && dtype_is_signed(call->dtype), is_long = dtype_size(call->dtype) == 8;
  Reducer reducer = op == SCATTER_ADD ? REDUCER_SUM : op == SCATTER_MIN ? REDUCER_MIN : REDUCER_MAX;
  Scalar identity = reducer_identity(reducer, call->dtype);
  text_printf(form,
              "    typedef %s%s Atom;\n    static INLINE Atom identity() { return (Atom)%" PRIu64 "u; }\n"
              "    static INLINE void apply(Atom *at, Atom x) { atomic%s(at, x); }\n",
              is_signed ? "" : "unsigned ", is_long ? "long long" : "int",
              is_long ? identity.u64 : identity.u32,
              op == SCATTER_ADD   ? "Add"
              : op == SCATTER_MIN ? "Min"
                                  : "Max");
}

// Each block has at least as many updates as it has bins to pass on.
static void add_histogram(Lowering *lowering) {
  const Step *step = lowering->step;
  const Node *call = step->call;
  GpuLoader loader = generate_loader(lowering->cx, step->kernel, RUNS_IN_FLIGHT, longest_vector(call->dtype));
  const GpuLimits *gpu = &lowering->device->limits;
  bool has_own_bins = node_bytes(call) <= gpu->shared_bytes_per_block;
  int64_t bins = has_own_bins ? node_size(call) : SHARED_BINS;
  int64_t bytes = bins * (dtype_size(call->dtype) + (has_own_bins ? 0 : (int64_t)sizeof(uint32_t)));
  int64_t blocks = kernel_rows(step->kernel) / max64(bins, RUNS_IN_FLIGHT * loader.width * HISTOGRAM_THREADS);
  Text form = start_form(lowering->cx, step);
  form_add_number(&form, "BINS", bins);
  form_add_number(&form, "THREADS", HISTOGRAM_THREADS);
  add_atomics(&form, call);
  int64_t resident =
      min64(gpu->threads_per_multiprocessor / HISTOGRAM_THREADS, gpu->shared_bytes_per_block / bytes);
  TemplateLaunch launch = {"histogram.cuh", "histogram<Form, Loader>",
                           clamp64(blocks, 1, resident * gpu->multiprocessors), .threads = HISTOGRAM_THREADS,
                           .shared_bytes = (int)bytes};
  add_loader_launch(lowering, launch, &form, &loader, PLACES(result_place(0)));
}

// Each batch and column that has indices of its own has a sorted list.
static Sort sort_indices(Lowering *lowering, Text *form) {
  const Step *step = lowering->step;
  const Layout *index = &step->operands[SCATTER_INDEX];
  int64_t batch = distinct_along(index, AXIS_BATCH), width = distinct_along(index, AXIS_WIDTH);
  int64_t slots = extent_of(step, AXIS_SLOT);
  Sort sort = {index->dtype,
               node_dim(step->call, AXIS_SLOT),
               {batch * width, slots, width, stride_of(index, AXIS_BATCH), stride_of(index, AXIS_WIDTH),
                stride_of(index, AXIS_SLOT)},
               .source = operand_place(SCATTER_INDEX)};
  sort.values = add_workspace(lowering, batch * width * slots * dtype_size(index->dtype));
  sort.positions = add_workspace(lowering, batch * width * slots * (int64_t)sizeof(uint32_t));
  add_sort(lowering, &sort);
  form_add_number(form, "LISTS_PER_BATCH", batch > 1 ? width : 0);
  form_add_number(form, "LISTS_PER_COLUMN", width > 1);
  return sort;
}

static Place find_runs(Lowering *lowering, const Sort *sort) {
  int64_t count = sort->rows.count * (sort->bound + 1);
  Place starts = add_workspace(lowering, count * (int64_t)sizeof(uint32_t));
  const char *function =
      format_string(lowering->cx, "find_runs<raw_%s, %" PRId64 ", %" PRId64 ", %" PRId64 ">",
                    dtype_name(sort->dtype), sort->rows.count, sort->bound, sort->rows.length);
  add_template_launch(lowering, thread_for_each("scatter.cuh", function, count),
                      PLACES(sort->values, starts));
  return starts;
}

// Enough that a thread takes at most two chunks' worth of the largest chunks.
static int chunk_levels(int64_t slots) {
  int levels = 0;
  while (slots >> CHUNK_BITS * levels > 2 << CHUNK_BITS) levels++;
  return levels;
}

static void add_segmented(Lowering *lowering) {
  const Step *step = lowering->step;
  const Node *call = step->call;
  int64_t batch = extent_of(step, AXIS_BATCH), slots = extent_of(step, AXIS_SLOT);
  int64_t width = extent_of(step, AXIS_WIDTH), rows = node_dim(call, AXIS_SLOT);
  bool sets = ATTRS(ScatterAttrs, call)->op == SCATTER_SET;
  bool is_dense = slots >= DENSE * rows && slots <= UINT32_MAX;
  bool shares_keys = !stride_of(&step->operands[SCATTER_INDEX], AXIS_WIDTH);
  GpuLoader loader = generate_loader(lowering->cx, step->kernel, RUNS_IN_FLIGHT,
                                     shares_keys ? gcd64(longest_vector(call->dtype), width) : 1);
  int vectors = 1, levels = sets ? 0 : chunk_levels(slots);
  while (shares_keys && (sets || !is_dense) && vectors < RUNS_IN_FLIGHT &&
         width / loader.width >= 2 * vectors * LANES_FOR_COALESCING)
    vectors *= 2;
  int64_t lanes = ceil_div(width / loader.width, vectors), chunks = 0;
  Scalar first = {0};

  Text form = start_form(lowering->cx, step);
  Sort sort = sort_indices(lowering, &form);
  form_add_number(&form, "VECTORS", vectors);
  form_add_number(&form, "CHUNK_BITS", CHUNK_BITS);
  form_add_number(&form, "LEVELS", levels);
  form_add_number(&form, "HAS_STARTS", is_dense);
  // A gradient starts from zeros, which need not be read.
  form_add_number(&form, "TABLE_IS_ZERO",
                  node_is_uniform(call->operands[SCATTER_TABLE], &first) && !first.u64);
  Place starts = is_dense ? find_runs(lowering, &sort) : NULL_PLACE;

  for (int level = 1; level <= levels; level++) chunks += slots >> CHUNK_BITS * level;
  Place sums = levels
                   ? add_workspace(lowering, batch * chunks * width * dtype_size(dtype_widened(call->dtype)))
                   : NULL_PLACE;
  TemplateLaunch launch = {"scatter.cuh", "Scatter<Form, Loader>::combine_chunks", .threads = THREADS};
  for (int level = 1; level <= levels; level++) {
    launch.blocks = ceil_div(batch * (slots >> CHUNK_BITS * level) * lanes, THREADS);
    add_loader_launch(lowering, launch, &form, &loader,
                      PLACES(sort.values, sort.positions, sums, number_place(level)));
  }
  launch.function = sets ? "Scatter<Form, Loader>::assign" : "Scatter<Form, Loader>::accumulate";
  launch.blocks = ceil_div(batch * (is_dense ? rows : slots) * lanes, THREADS);
  add_loader_launch(lowering, launch, &form, &loader,
                    PLACES(sort.values, sort.positions, sums, starts, result_place(0)));
}

static void lower(Lowering *lowering) {
  bool sorts = scatter_method(&lowering->device->base, lowering->step->call) == SCATTER_SORTS;
  (sorts ? add_segmented : add_histogram)(lowering);
}

static bool accepts(__attribute__((unused)) const CudaDevice *device,
                    __attribute__((unused)) const Node *call, __attribute__((unused)) int operand,
                    __attribute__((unused)) const Layout *layout) {
  return true;
}

const CallRule scatter_rule = {.accepts = accepts, .lower = lower};
