// A sort that gives only some places of each row: the choice between warp_select.cuh and radix_select.cuh.
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/calls/sort/sort.h"
#include "cuda/calls/tiles.h"

#define SHORTEST_ROW 64 // of a selection; shorter ones are sorted by a few threads each
#define LONGEST_WARP_ROW (32 * WARP)
#define MOST_WARP_WORK 256 // rounds times items
#define WARP_BLOCK 128

#define SHORTEST_RADIX_ROW 512
#define MOST_CAPACITY 2048 // elements that a block sorts
#define MOST_THREADS 1024
#define LONGEST_BLOCK_ROW (1 << 18) // unless the rows fill the device
#define LEAST_PART (1 << 14)
#define ELEMENT_BYTES 16 // at most
#define STATE_BYTES 64

typedef struct {
  int64_t rows, length, first, count;
} Window;

static Window window_of(const Node *call) {
  int64_t count = node_dim(call, -1);
  return (Window){node_size(call) / count, node_dim(call->operands[0], -1), ATTRS(SortAttrs, call)->first,
                  count};
}

static bool is_nearer_the_end(Window w) { return w.length - w.first < w.first + w.count; }

static bool suits_warp(Window w) {
  int64_t rounds = min64(w.length - w.first, w.first + w.count);
  return w.length >= SHORTEST_ROW && w.length <= LONGEST_WARP_ROW && rounds <= WARP &&
         rounds * ceil_div(w.length, WARP) <= MOST_WARP_WORK;
}

static int64_t power_of_two_from(int64_t least) {
  return least > 1 ? 2LL << (63 - __builtin_clzll(least - 1)) : 1;
}

// Sorting this many costs about as much as a pass over the row.
static int64_t capacity_of(Window w) {
  return power_of_two_from(max64(2 * w.count, clamp64(w.length / 64, 64, MOST_CAPACITY / 2)));
}

bool selection_suits(const Node *call) {
  Window w = window_of(call);
  return suits_warp(w) || (w.length >= SHORTEST_RADIX_ROW && w.length <= INT32_MAX &&
                           capacity_of(w) <= min64(MOST_CAPACITY, w.length / 2));
}

static void add_warp_selection(Lowering *lowering, const Sort *sort, Window w) {
  const char *function = format_string(lowering->cx, "warp_select<%s, %" PRId64 ", %d, %d, %d, %d>",
                                       sort_order(lowering->cx, sort), w.rows, (int)w.length, (int)w.first,
                                       (int)w.count, is_nearer_the_end(w));
  add_template_launch(lowering,
                      (TemplateLaunch){"warp_select.cuh", function, ceil_div(w.rows * WARP, WARP_BLOCK),
                                       .threads = WARP_BLOCK},
                      PLACES(sort->source, sort->values, sort->positions));
}

static void add_radix_selection(Lowering *lowering, const Sort *sort, Window w) {
  int64_t key_bits = 8 * dtype_size(sort->dtype), position_bits = 64 - __builtin_clzll(w.length - 1);
  int64_t digit_bits = w.length >= 8192 && key_bits > 8 ? 11 : 8;
  int64_t passes = ceil_div(key_bits, digit_bits) + ceil_div(position_bits, digit_bits);
  int64_t progress_bytes = passes * 2 * ((int64_t)sizeof(uint32_t) << digit_bits) +
                           (passes + 2) * STATE_BYTES + capacity_of(w) * ELEMENT_BYTES;
  int64_t blocks_to_fill = 2 * lowering->device->limits.multiprocessors;
  int64_t parts =
      w.length <= LONGEST_BLOCK_ROW ? 1 : clamp64(blocks_to_fill / w.rows, 1, w.length / LEAST_PART);
  TemplateLaunch launch = {.header = "radix_select.cuh",
                           .blocks = w.rows,
                           .threads =
                               (int)clamp64(power_of_two_from(w.length / 32), 2 * WARP,
                                            w.rows > 2 * blocks_to_fill ? MOST_THREADS / 2 : MOST_THREADS)};
  Text form = {.cx = lowering->cx};
  text_printf(&form, "    typedef %s Order;\n", sort_order(lowering->cx, sort));
  form_add_number(&form, "LENGTH", w.length);
  form_add_number(&form, "FIRST", w.first);
  form_add_number(&form, "COUNT", w.count);
  form_add_number(&form, "CAPACITY", capacity_of(w));
  form_add_number(&form, "DIGIT_BITS", digit_bits);
  form_add_number(&form, "POSITION_BITS", position_bits);
  form_add_number(&form, "PASSES", passes);
  form_add_number(&form, "PARTS", parts);
  form_add_number(&form, "PROGRESS_BYTES", progress_bytes);
  form_add_number(&form, "THREADS", launch.threads);
  if (parts == 1) {
    launch.function = form_function(&form, "RadixSelection<Form>::select");
    add_template_launch(lowering, launch, PLACES(sort->source, sort->values, sort->positions));
    return;
  }
  Place progress = add_workspace(lowering, w.rows * progress_bytes);
  launch.function = form_function(&form, "RadixSelection<Form>::begin");
  add_template_launch(lowering, launch, PLACES(progress));
  TemplateLaunch by_part = launch;
  by_part.function = form_function(&form, "RadixSelection<Form>::advance");
  by_part.blocks *= parts;
  for (int64_t pass = 0; pass <= passes; pass++)
    add_template_launch(lowering, by_part, PLACES(sort->source, number_place(pass), progress));
  launch.function = form_function(&form, "RadixSelection<Form>::conclude");
  add_template_launch(lowering, launch, PLACES(sort->source, progress, sort->values, sort->positions));
}

void add_selection(Lowering *lowering, const Sort *sort) {
  Window w = window_of(lowering->step->call);
  (suits_warp(w) ? add_warp_selection : add_radix_selection)(lowering, sort, w);
}
