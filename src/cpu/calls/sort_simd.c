// SORT and ARGSORT: the choice of a method, and how threads share the rows.
#include "cpu/calls/sort.h"

#define TASK_CYCLES 50000  // less is not worth handing to another thread
#define NETWORK_BATCH 4096 // elements that go through each stage together
// The least of a row for one thread. With less, the threads of a radix sort write to the same cache lines.
#define LEAST_PART 32768
#define HUGE_ROW (1 << 22) // always shared, so that there is one copy of the scratch memory

typedef enum { BY_RADIX, BY_NETWORK, BY_SELECTION, BY_BUCKETS } Method;

// Those that take a row at a time.
static const struct {
  int64_t (*bytes)(const Order *order, int parts);
  void (*sort)(const Order *order, int parts, const char *input, char *result, char *scratch);
} row_methods[] = {[BY_RADIX] = {radix_bytes, sort_by_radix},
                   [BY_SELECTION] = {selection_bytes, sort_by_selection},
                   [BY_BUCKETS] = {buckets_bytes, sort_by_buckets}};

typedef struct {
  Order order;
  Method method;
  const Network *network;
  int parts; // of a row; with more than one, rows take turns
  int64_t rows, batch_rows, tasks, scratch_bytes;
} Sort;

static void sort_rows(void *argument, int64_t task, int thread) {
  const Call *call = argument;
  const Sort *sort = call->state;
  const Order *order = &sort->order;
  char *scratch = call->workspace + (sort->tasks <= pool_threads() ? task : thread) * sort->scratch_bytes;
  int64_t batches = ceil_div(sort->rows, sort->batch_rows);
  int64_t end = min64(part_start(batches, sort->tasks, task + 1) * sort->batch_rows, sort->rows);
  for (int64_t row = part_start(batches, sort->tasks, task) * sort->batch_rows; row < end;
       row += sort->batch_rows) {
    const char *input = (const char *)call->operands[0] + row * order->length * order->size;
    char *result = (char *)call->results[0] + row * order->count * result_size(order);
    if (sort->method == BY_NETWORK)
      sort_by_network(order, sort->network, min64(sort->batch_rows, end - row), input, result, scratch);
    else
      row_methods[sort->method].sort(order, sort->parts, input, result, scratch);
  }
}

// Gives the cycles for all rows.
static double choose_method(Sort *sort) {
  const Order *order = &sort->order;
  bool can_select = 4 * selection_depth(order) <= order->length && order->length <= UINT32_MAX;
  double rows = (double)sort->rows, vectors = (double)ceil_div(sort->rows, LANES);
  double cycles[] = {[BY_RADIX] = rows * radix_cycles(order),
                     [BY_NETWORK] =
                         order->length <= LONGEST_NETWORK ? vectors * network_cycles(order) : INFINITY,
                     [BY_SELECTION] = can_select ? rows * selection_cycles(order) : INFINITY,
                     [BY_BUCKETS] = order->length <= UINT32_MAX ? rows * buckets_cycles(order) : INFINITY};
  for (Method method = BY_RADIX; method <= BY_BUCKETS; method++)
    if (cycles[method] < cycles[sort->method]) sort->method = method;
  return cycles[sort->method];
}

// A selection's parts each bring their own candidates, which one thread then sorts.
static int count_parts(const Sort *sort) {
  int64_t length = sort->order.length, parts = min64(pool_threads(), length / LEAST_PART);
  if (sort->method == BY_SELECTION)
    parts = min64(parts, (int64_t)sqrt((double)length / (64.0 * (double)selection_depth(&sort->order))));
  return parts > sort->rows || (sort->method != BY_SELECTION && length >= HUGE_ROW) ? (int)parts : 1;
}

static const void *lower_sort(Context *cx, Step *step) {
  const Layout *x = &step->operands[0];
  Sort *sort = NEW(cx, Sort);
  sort->order = (Order){.dtype = x->dtype,
                        .size = dtype_size(x->dtype),
                        .gives_positions = step->call->prim == PRIM_ARGSORT,
                        .length = layout_dim(x, -1),
                        .first = step->call->attrs_size ? ATTRS(SortAttrs, step->call)->first : 0,
                        .count = layout_dim(&step->results[0], -1)};
  const Order *order = &sort->order;
  sort->rows = shape_size(x->shape) / order->length;
  double cycles = choose_method(sort);
  sort->parts = count_parts(sort);
  sort->batch_rows = 1;
  if (sort->method == BY_NETWORK) {
    sort->network = plan_network(cx, order);
    sort->batch_rows = min64(sort->rows, round_up(ceil_div(NETWORK_BATCH, order->length), LANES));
    sort->scratch_bytes = network_bytes(order, sort->batch_rows);
  } else {
    sort->scratch_bytes = row_methods[sort->method].bytes(order, sort->parts);
  }
  int64_t most_tasks = min64(ceil_div(sort->rows, sort->batch_rows), 8 * pool_threads());
  sort->tasks = sort->parts > 1 ? 1 : (int64_t)fmax(1, fmin(cycles / TASK_CYCLES, (double)most_tasks));
  reserve(&step->workspace_bytes, min64(sort->tasks, pool_threads()), sort->scratch_bytes);
  return sort;
}

static void run_sort(const Call *call) {
  pool_run(((const Sort *)call->state)->tasks, sort_rows, (void *)call);
}

const CallRule ISA_NAME(sort_rule) = {.lower = lower_sort, .run = run_sort};
