// Short rows are merged on chip. Long ones take a radix sort, a byte of the key at a time.
#include "cuda/calls/sort/sort.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls.h"

#define MERGE_ITEMS 9 // at most, per thread
#define MERGE_MIN_THREADS 128
#define MERGE_MAX_THREADS 512
#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS) // and threads in a block of the radix sort
#define RADIX_BLOCKS_PER_MULTIPROCESSOR 4
#define FEW_PARTS 16 // whose counts each block adds up for itself
#define SCAN_THREADS 1024
#define SCANNED_DIGITS 8 // by one block
#define WAVES 6          // of blocks, so that the last one is a small share of the time

const char *sort_order(Context *cx, const Sort *sort) {
  static const char *const orders[DT_COUNT] = {[DT_FLOAT16] = "FloatOrder<unsigned short, 0x7c00>",
                                               [DT_BFLOAT16] = "FloatOrder<unsigned short, 0x7f80>",
                                               [DT_FLOAT32] = "FloatOrder<u32, 0x7f800000>",
                                               [DT_FLOAT64] = "FloatOrder<u64, 0x7ff0000000000000>",
                                               [DT_COMPLEX64] = "ComplexOrder"};
  if (orders[sort->dtype]) return orders[sort->dtype];
  return format_string(cx, "IntegerOrder<raw_uint%d, %d>", 8 * dtype_size(sort->dtype),
                       dtype_is_signed(sort->dtype) && !sort->bound);
}

static SortRows dense_rows(int64_t count, int64_t length) {
  return (SortRows){count, length, 1, length, 0, 1};
}

static const char *rows_type(Context *cx, SortRows rows) {
  return format_string(cx,
                       "Rows<%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ">",
                       rows.count, rows.length, rows.inner, rows.outer_stride, rows.inner_stride, rows.step);
}

static void add_merge_sort(Lowering *lowering, const Sort *sort) {
  Context *cx = lowering->cx;
  int thread_group = 1; // the threads of one row
  while (thread_group * MERGE_ITEMS < sort->rows.length) thread_group *= 2;
  int threads = (int)max64(thread_group, MERGE_MIN_THREADS);
  int items = (int)ceil_div(sort->rows.length, thread_group) | 1; // odd, so that threads use different banks
  const char *function = format_string(cx, "merge_sort<%s, %s, %d, %d, %d>", sort_order(cx, sort),
                                       rows_type(cx, sort->rows), threads, thread_group, items);
  add_template_launch(lowering,
                      (TemplateLaunch){"merge_sort.cuh", function,
                                       ceil_div(sort->rows.count, threads / thread_group),
                                       .threads = threads},
                      PLACES(sort->source, sort->values, sort->positions));
}

// A row is cut into parts, each of which one block works through a tile at a time.
typedef struct {
  int items; // of a tile, per thread
  int64_t parts, tiles_per_part;
} RadixShape;

static RadixShape radix_shape(const GpuLimits *gpu, const Sort *sort) {
  int64_t count = sort->rows.count, length = sort->rows.length;
  int64_t resident = (int64_t)gpu->multiprocessors * RADIX_BLOCKS_PER_MULTIPROCESSOR;
  int items = count * length < resident * DIGITS * 8 ? 4 : dtype_size(sort->dtype) > 4 ? 8 : 12;
  int64_t tiles = ceil_div(length, items * DIGITS);
  int64_t tiles_per_part = ceil_div(tiles, ceil_div(resident * WAVES, count));
  return (RadixShape){items, ceil_div(tiles, tiles_per_part), tiles_per_part};
}

static int key_bits(const Sort *sort) {
  return sort->bound ? 64 - __builtin_clzll((sort->bound - 1) | 1) : 8 * dtype_size(sort->dtype);
}

// Passes write to two arrays in turn, so that the last writes to `result`, or nowhere if that is NULL_PLACE.
typedef struct {
  Place result, arrays[2];
  int passes;
} Alternation;

static Alternation alternate(Lowering *lowering, Place result, int passes, int64_t bytes) {
  bool needs_own = result.kind == PLACE_NULL && passes > 2;
  return (Alternation){result,
                       {needs_own ? add_workspace(lowering, bytes) : result,
                        passes > 1 ? add_workspace(lowering, bytes) : NULL_PLACE},
                       passes};
}

static Place written_by(const Alternation *alternation, int pass) {
  int later_passes = alternation->passes - 1 - pass;
  return later_passes ? alternation->arrays[later_passes % 2] : alternation->result;
}

static void add_radix_sort(Lowering *lowering, const Sort *sort) {
  Context *cx = lowering->cx;
  RadixShape shape = radix_shape(&lowering->device->limits, sort);
  int passes = (int)ceil_div(key_bits(sort), DIGIT_BITS), bits = (int)ceil_div(key_bits(sort), passes);
  int threads = (int)min64(round_up(shape.parts * SCANNED_DIGITS / 4 + 1, WARP), SCAN_THREADS);
  bool scans = shape.parts > FEW_PARTS && sort->rows.length <= UINT32_MAX;
  int64_t size = sort->rows.count * sort->rows.length, blocks = sort->rows.count * shape.parts;
  bool has_positions = sort->positions.kind != PLACE_NULL;
  Place counts = add_workspace(lowering, (blocks + sort->rows.count) * DIGITS * (int64_t)sizeof(uint32_t));
  Alternation values = alternate(lowering, sort->values, passes, size * dtype_size(sort->dtype));
  Alternation positions =
      alternate(lowering, sort->positions, has_positions ? passes : 0, size * (int64_t)sizeof(uint32_t));

  for (int pass = 0; pass < passes; pass++) {
    SortRows rows = pass ? dense_rows(sort->rows.count, sort->rows.length) : sort->rows;
    const char *type =
        format_string(cx, "RadixPass<%s, %s, %d, %d, %" PRId64 ", %d, %d>", sort_order(cx, sort),
                      rows_type(cx, rows), bits, shape.items, shape.tiles_per_part, has_positions, scans);
    TemplateLaunch launch = {"radix_sort.cuh", format_string(cx, "%s::count", type), blocks, DIGITS,
                             .blocks_per_multiprocessor = RADIX_BLOCKS_PER_MULTIPROCESSOR};
    Place source = pass ? written_by(&values, pass - 1) : sort->source, shift = number_place(pass * bits);
    add_template_launch(lowering, launch, PLACES(source, shift, counts));
    TemplateLaunch scan = {launch.header, format_string(cx, "%s::scan<%d>", type, threads),
                           sort->rows.count * ceil_div(1 << bits, SCANNED_DIGITS), .threads = threads};
    if (scans) add_template_launch(lowering, scan, PLACES(counts));
    launch.function = format_string(cx, "%s::move", type);
    add_template_launch(lowering, launch,
                        PLACES(source, pass && has_positions ? written_by(&positions, pass - 1) : NULL_PLACE,
                               shift, counts, written_by(&values, pass),
                               has_positions ? written_by(&positions, pass) : NULL_PLACE));
  }
}

void add_sort(Lowering *lowering, const Sort *sort) {
  const Node *call = lowering->step->call;
  if (sort->positions.kind != PLACE_NULL && sort->rows.length - 1 > UINT32_MAX)
    fail(lowering->cx, call->at, "%s on CUDA takes at most 2^32 indices to a row, not %" PRId64,
         node_label(call), sort->rows.length);
  if (sort->rows.length <= MERGE_MAX_THREADS * MERGE_ITEMS)
    add_merge_sort(lowering, sort);
  else
    add_radix_sort(lowering, sort);
}

static void lower(Lowering *lowering) {
  const Node *call = lowering->step->call;
  int64_t length = call->shape.rank ? node_dim(call, -1) : 1;
  Sort sort = {call->operands[0]->dtype, .rows = dense_rows(node_size(call) / length, length),
               .source = operand_place(0)};
  *(call->prim == PRIM_SORT ? &sort.values : &sort.positions) = result_place(0);
  (call->attrs_size ? add_selection : add_sort)(lowering, &sort);
}

static bool claims(__attribute__((unused)) const CudaDevice *device, const Node *node) {
  return !node->attrs_size || selection_suits(node);
}

const CallRule sort_rule = {.claims = claims, .lower = lower};
