// A few places anywhere in a long row, as for a median. A histogram of the keys over their range shows which
// buckets hold those places, and only their elements are kept. The few that are left in the end are sorted.
#include "cpu/calls/sort.h"

#define BLOCK 1024 // keys are made this many at a time
#define MOST_BUCKET_BITS 11
#define FEW_ELEMENTS 64

typedef struct {
  uint64_t least, greatest; // of its keys
  int64_t kept_from;        // the place that its first kept element goes to
  uint32_t counts[1 << MOST_BUCKET_BITS];
} Part;

typedef struct {
  Order order; // of the elements that are left, which keep the order of the row
  const char *elements;
  const uint32_t *positions; // theirs in the row; NULL at first
  int part_count;
  Part *parts;
  uint64_t least, width; // of the keys that are counted, and then of those that are kept
  int shift;
  char *kept_elements;
  uint32_t *kept_positions;
} Narrowing;

static int bucket_bits(int64_t length) {
  return (int)clamp64(63 - __builtin_clzll((uint64_t)length) - 2, 1, MOST_BUCKET_BITS);
}

// The statements see `keys` of the `count` elements from `at` on.
#define FOR_BLOCKS(Key, n, part, ...)                                                                        \
  for (int64_t at = part_start(n->order.length, n->part_count, part),                                        \
               end = part_start(n->order.length, n->part_count, part + 1);                                   \
       at < end; at += BLOCK) {                                                                              \
    Key keys[BLOCK];                                                                                         \
    int64_t count = min64(BLOCK, end - at);                                                                  \
    encode_keys(&n->order, n->elements + at * n->order.size, count, keys);                                   \
    __VA_ARGS__                                                                                              \
  }

#define NARROWING_TASKS(bits, Key)                                                                           \
  static void find_range_##bits(void *argument, int64_t part, UNUSED int thread) {                           \
    const Narrowing *n = argument;                                                                           \
    Key least = (Key)-1, greatest = 0;                                                                       \
    FOR_BLOCKS(                                                                                              \
        Key, n, part, for (int64_t i = 0; i < count; i++) {                                                  \
          least = keys[i] < least ? keys[i] : least;                                                         \
          greatest = keys[i] > greatest ? keys[i] : greatest;                                                \
        })                                                                                                   \
    n->parts[part].least = least;                                                                            \
    n->parts[part].greatest = greatest;                                                                      \
  }                                                                                                          \
                                                                                                             \
  static void count_keys_##bits(void *argument, int64_t part, UNUSED int thread) {                           \
    const Narrowing *n = argument;                                                                           \
    uint32_t *restrict counts = n->parts[part].counts;                                                       \
    const Key least = (Key)n->least, shift = (Key)n->shift;                                                  \
    memset(counts, 0, ((n->width >> shift) + 1) * sizeof *counts);                                           \
    FOR_BLOCKS(Key, n, part, {                                                                               \
      for (int64_t i = 0; i < count; i++) keys[i] = (keys[i] - least) >> shift;                              \
      for (int64_t i = 0; i < count; i++) counts[keys[i]]++;                                                 \
    })                                                                                                       \
  }                                                                                                          \
                                                                                                             \
  static void keep_elements_##bits(void *argument, int64_t part, UNUSED int thread) {                        \
    const Narrowing *n = argument;                                                                           \
    const Key least = (Key)n->least, width = (Key)n->width;                                                  \
    int64_t to = n->parts[part].kept_from;                                                                   \
    FOR_BLOCKS(Key, n, part, {                                                                               \
      uint16_t found[BLOCK];                                                                                 \
      int64_t total = 0;                                                                                     \
      for (int64_t i = 0; i < count; i++) found[total] = (uint16_t)i, total += keys[i] - least <= width;     \
      to = WITH_ELEMENT_SIZE(n->order.size, keep_found, n, at, found, total, to);                            \
    })                                                                                                       \
  }

SIMD int64_t keep_found(int size, const Narrowing *n, int64_t start, const uint16_t *found, int64_t count,
                        int64_t to) {
  for (int64_t i = 0; i < count; i++, to++) {
    int64_t from = start + found[i];
    put(n->kept_elements, size, to, get(n->elements, size, from));
    if (n->order.gives_positions) n->kept_positions[to] = n->positions ? n->positions[from] : (uint32_t)from;
  }
  return to;
}

NARROWING_TASKS(32, uint32_t)
NARROWING_TASKS(64, uint64_t)

#define RUN_PARTS(n, task)                                                                                   \
  run_tasks((n)->part_count, (n)->part_count, key_size(&(n)->order) == 8 ? task##_64 : task##_32, n)

static void count_in_buckets(Narrowing *n) {
  RUN_PARTS(n, find_range);
  uint64_t greatest = 0;
  n->least = UINT64_MAX;
  for (const Part *part = n->parts; part < n->parts + n->part_count; part++) {
    if (part->least < n->least) n->least = part->least;
    if (part->greatest > greatest) greatest = part->greatest;
  }
  n->width = greatest - n->least;
  n->shift = (int)max64(64 - __builtin_clzll(n->width | 1) - bucket_bits(n->order.length), 0);
  RUN_PARTS(n, count_keys);
}

// Keeps the buckets that hold the wanted places. False if that is all of them.
static bool narrow(Narrowing *n) {
  count_in_buckets(n);
  uint64_t low = 0, high = 0;
  int64_t below = 0, through = 0, kept = 0;
  for (; through < n->order.first + n->order.count; high++) {
    if (through <= n->order.first) low = high, below = through;
    for (int part = 0; part < n->part_count; part++) through += n->parts[part].counts[high];
  }
  if (through - below == n->order.length) return false;
  for (Part *part = n->parts; part < n->parts + n->part_count; part++) {
    part->kept_from = kept;
    for (uint64_t bucket = low; bucket < high; bucket++) kept += part->counts[bucket];
  }
  uint64_t last = high > n->width >> n->shift ? n->width : (high << n->shift) - 1;
  n->least += low << n->shift;
  n->width = last - (low << n->shift);
  RUN_PARTS(n, keep_elements);
  n->order.length = kept;
  n->order.first -= below;
  n->elements = n->kept_elements;
  n->positions = n->kept_positions;
  n->part_count = 1; // from now on it is done in place
  return true;
}

// In the worst case every element is kept.
static int64_t lay_out(const Order *order, int parts, int64_t *elements_at, int64_t *positions_at) {
  int64_t bytes = 0;
  reserve(&bytes, parts, sizeof(Part));
  *elements_at = reserve(&bytes, order->length, order->size);
  *positions_at = reserve(&bytes, order->gives_positions ? order->length : 0, sizeof(uint32_t));
  return bytes;
}

int64_t buckets_bytes(const Order *order, int parts) {
  return lay_out(order, parts, &(int64_t){0}, &(int64_t){0}) + radix_bytes(order, 1);
}

double buckets_cycles(const Order *order) {
  Order left = *order;
  left.length = min64(2 * order->count + FEW_ELEMENTS / 2, order->length);
  return 4.5 * (double)order->length + (2 << bucket_bits(order->length)) + 300 + radix_cycles(&left);
}

void sort_by_buckets(const Order *order, int parts, const char *input, char *result, char *scratch) {
  int64_t elements_at, positions_at, radix_at = lay_out(order, parts, &elements_at, &positions_at);
  Narrowing n = {.order = *order,
                 .elements = input,
                 .part_count = parts,
                 .parts = (Part *)scratch,
                 .kept_elements = scratch + elements_at,
                 .kept_positions = (uint32_t *)(scratch + positions_at)};
  enum { MOST_ROUNDS = 4 };
  for (int round = 0; round < MOST_ROUNDS && n.order.length > 2 * order->count + FEW_ELEMENTS; round++)
    if (!narrow(&n)) break;
  sort_by_radix(&n.order, 1, n.elements, result, scratch + radix_at);
  uint32_t *chosen = (uint32_t *)result;
  for (int64_t i = 0; order->gives_positions && n.positions && i < order->count; i++)
    chosen[i] = n.positions[chosen[i]];
}
