// The k first or last places of a long row. The elements are dealt into groups, and the kth of the groups'
// minima bounds the kth element. Few elements pass that bound, and only they are sorted. For the last places
// the keys are inverted and the row is read backwards.
#include "cpu/calls/sort.h"

#define BLOCK 1024    // keys are made this many at a time
#define SPAN 64       // and compared with the bound this many
#define FEW_GROUPS 32 // whose minima are ranked by counting

typedef struct {
  Order order;
  int parts;
  bool from_end;
  int64_t depth, groups, capacity; // the last is the most candidates that one part can have
  int64_t minima_at, found_at, part_bytes, elements_at, positions_at, radix_at, bytes;
  const char *input;
  char *scratch;
} Selection;

// A part's scratch starts with its count of candidates.
static int64_t *count_of_part(const Selection *s, int64_t part) {
  return (int64_t *)(s->scratch + part * s->part_bytes);
}

static Selection lay_out(const Order *order, int parts) {
  Selection s = {.order = *order,
                 .parts = parts,
                 .depth = selection_depth(order),
                 .groups = order->length <= BLOCK ? FEW_GROUPS : 2 * FEW_GROUPS};
  s.from_end = s.depth < order->first + order->count;
  while (s.groups < 2 * s.depth) s.groups *= 2;
  // Keys below the bound lie in fewer than k groups, and keys equal to it stop counting after k candidates.
  int64_t length = ceil_div(order->length, parts);
  s.capacity = min64(length, (s.depth - 1) * ceil_div(length, s.groups) + s.depth + SPAN);
  reserve(&s.part_bytes, 1, sizeof(int64_t));
  s.minima_at = reserve(&s.part_bytes, s.groups, key_size(order));
  s.found_at = reserve(&s.part_bytes, s.capacity + 1, sizeof(uint32_t));
  reserve(&s.bytes, parts, s.part_bytes);
  Order candidates = *order;
  candidates.length = parts * s.capacity;
  s.elements_at = reserve(&s.bytes, candidates.length, order->size);
  s.positions_at = reserve(&s.bytes, candidates.length, sizeof(uint32_t));
  s.radix_at = reserve(&s.bytes, 1, radix_bytes(&candidates, 1));
  return s;
}

int64_t selection_bytes(const Order *order, int parts) { return lay_out(order, parts).bytes; }

double selection_cycles(const Order *order) {
  Order candidates = *order;
  candidates.length = selection_depth(order) * 3 / 2;
  return 3.0 * (double)order->length * key_size(order) / LANES + 150 * order->size +
         50 * (double)candidates.length + radix_cycles(&candidates);
}

#define SELECTION_FUNCTIONS(bits, Key)                                                                       \
  static Key bisect_minima_##bits(const Selection *s, const Key *minima) {                                   \
    Key bound = 0;                                                                                           \
    for (Key bit = (Key)1 << (8 * s->order.size - 1); bit; bit >>= 1) {                                      \
      Key below = 0;                                                                                         \
      for (int64_t i = 0; i < s->groups; i++) below += minima[i] < (bound | bit);                            \
      bound |= (int64_t)below < s->depth ? bit : 0;                                                          \
    }                                                                                                        \
    return bound;                                                                                            \
  }                                                                                                          \
                                                                                                             \
  static Key rank_minima_##bits(const Selection *s, const Key *minima) {                                     \
    typedef Key Keys __attribute__((vector_size(VECTOR_BYTES)));                                             \
    enum { WIDTH = sizeof(Keys) / sizeof(Key), VECTORS = FEW_GROUPS / WIDTH };                               \
    Keys below[VECTORS] = {0};                                                                               \
    for (int other = 0; other < FEW_GROUPS; other++)                                                         \
      FOR_UNROLLED (int i = 0; i < VECTORS; i++)                                                             \
        below[i] -= (Keys)(minima[other] < LOAD_VECTOR(Keys, minima + i * WIDTH));                           \
    Key counts[FEW_GROUPS], bound = 0, depth = (Key)s->depth;                                                \
    memcpy(counts, below, sizeof counts);                                                                    \
    _Pragma("GCC unroll 1") for (int i = 0; i < FEW_GROUPS; i++) {                                           \
      Key candidate = minima[i] & -(Key)(counts[i] < depth);                                                 \
      bound = candidate > bound ? candidate : bound;                                                         \
    }                                                                                                        \
    return bound;                                                                                            \
  }                                                                                                          \
                                                                                                             \
  static Key find_bound_##bits(const Selection *s, int64_t first, int64_t end, Key flip,                     \
                               Key *restrict minima) {                                                       \
    Key keys[BLOCK];                                                                                         \
    int64_t groups = s->groups;                                                                              \
    memset(minima, 0xFF, (size_t)groups * sizeof *minima);                                                   \
    for (int64_t at = first; at < end; at += BLOCK) {                                                        \
      int64_t count = min64(BLOCK, end - at);                                                                \
      encode_keys(&s->order, s->input + at * s->order.size, count, keys);                                    \
      for (int64_t done = 0; done < count; done += groups) {                                                 \
        Key *least = minima + ((at - first) & (groups - 1));                                                 \
        for (int64_t i = 0; i < min64(groups, count - done); i++) {                                          \
          Key key = keys[done + i] ^ flip;                                                                   \
          least[i] = key < least[i] ? key : least[i];                                                        \
        }                                                                                                    \
      }                                                                                                      \
    }                                                                                                        \
    return groups == FEW_GROUPS ? rank_minima_##bits(s, minima) : bisect_minima_##bits(s, minima);           \
  }                                                                                                          \
                                                                                                             \
  SIMD uint64_t places_within_##bits(const Key *keys, int64_t count, Key flip, Key limit) {                  \
    typedef Key Keys __attribute__((vector_size(VECTOR_BYTES)));                                             \
    enum { WIDTH = sizeof(Keys) / sizeof(Key) };                                                             \
    uint64_t places = 0;                                                                                     \
    int64_t i = 0;                                                                                           \
    for (; i + WIDTH <= count; i += WIDTH) {                                                                 \
      uint64_t lanes =                                                                                       \
          lane_bits(is_less_int((Ints)((LOAD_VECTOR(Keys, keys + i) ^ flip) <= limit), (Ints){0}));          \
      if (bits == 32) places |= lanes << i;                                                                  \
      for (int j = 0; bits == 64 && lanes && j < WIDTH; j++) places |= (lanes >> 2 * j & 1) << (i + j);      \
    }                                                                                                        \
    for (; i < count; i++) places |= (uint64_t)((keys[i] ^ flip) <= limit) << i;                             \
    return places;                                                                                           \
  }                                                                                                          \
                                                                                                             \
  static int64_t find_candidates_##bits(const Selection *s, int64_t first, int64_t end, void *minima,        \
                                        uint32_t *restrict found) {                                          \
    Key keys[BLOCK], flip = s->from_end ? (Key)-1 >> (bits - 8 * s->order.size) : 0;                         \
    Key bound = find_bound_##bits(s, first, end, flip, minima), limit = bound;                               \
    int64_t total = 0, step = s->from_end ? -1 : 1;                                                          \
    for (int64_t done = 0; done < end - first; done += BLOCK) {                                              \
      int64_t count = min64(BLOCK, end - first - done), at = step < 0 ? end - done - count : first + done;   \
      encode_keys(&s->order, s->input + at * s->order.size, count, keys);                                    \
      for (int64_t left = count; left > 0; left -= SPAN) {                                                   \
        int64_t start = step < 0 ? max64(left - SPAN, 0) : count - left;                                     \
        for (uint64_t places = places_within_##bits(keys + start, min64(left, SPAN), flip, limit);           \
             places;) {                                                                                      \
          int i = step < 0 ? SPAN - 1 - __builtin_clzll(places) : __builtin_ctzll(places);                   \
          places ^= 1ULL << i;                                                                               \
          found[total++] = (uint32_t)(at + start + i);                                                       \
        }                                                                                                    \
        if (total < s->depth) continue;                                                                      \
        if (!bound) return total;                                                                            \
        limit = bound - 1;                                                                                   \
      }                                                                                                      \
    }                                                                                                        \
    return total;                                                                                            \
  }
SELECTION_FUNCTIONS(32, uint32_t)
SELECTION_FUNCTIONS(64, uint64_t)

static void select_part(void *argument, int64_t part, __attribute__((unused)) int thread) {
  const Selection *s = argument;
  char *scratch = s->scratch + part * s->part_bytes;
  *count_of_part(s, part) = (s->order.size == 8 ? find_candidates_64 : find_candidates_32)(
      s, part_start(s->order.length, s->parts, part), part_start(s->order.length, s->parts, part + 1),
      scratch + s->minima_at, (uint32_t *)(scratch + s->found_at));
}

// In the order of the row. Gives their number.
SIMD int64_t join_candidates(int size, const Selection *s, char *elements, uint32_t *positions) {
  int64_t total = 0;
  for (int part = 0; part < s->parts; part++) {
    const uint32_t *found = (const uint32_t *)(s->scratch + part * s->part_bytes + s->found_at);
    for (int64_t i = 0, count = *count_of_part(s, part); i < count; i++, total++) {
      positions[total] = found[s->from_end ? count - 1 - i : i];
      put(elements, size, total, get(s->input, size, positions[total]));
    }
  }
  return total;
}

void sort_by_selection(const Order *order, int parts, const char *input, char *result, char *scratch) {
  Selection s = lay_out(order, parts);
  s.input = input;
  s.scratch = scratch;
  run_tasks(parts, parts, select_part, &s);
  uint32_t *positions = (uint32_t *)(scratch + s.positions_at), *chosen = (uint32_t *)result;
  Order candidates = *order;
  candidates.length = WITH_ELEMENT_SIZE(order->size, join_candidates, &s, scratch + s.elements_at, positions);
  if (s.from_end) candidates.first = candidates.length - s.depth;
  sort_by_radix(&candidates, 1, scratch + s.elements_at, result, scratch + s.radix_at);
  for (int64_t i = 0; order->gives_positions && i < order->count; i++) chosen[i] = positions[chosen[i]];
}
