// Batcher's sorting network (https://doi.org/10.1145/1468075.1468121), on a row in each lane. An item is one
// to three 32-bit words, the least significant first: a position below the key makes all items differ, and so
// the sort stable.
#include "cpu/calls/sort.h"

#define CACHED_PLACES 128 // a run of this many is sorted whole before the next, as it fits in the first cache

typedef struct {
  uint16_t low, high;
} Exchange;

struct Network {
  VEC(Exchange) exchanges;
};

// Merges neighbouring sorted runs of `run` places. Places from `end` on count as larger than all.
static void add_merges(Context *cx, Network *network, int first, int end, int run) {
  for (int distance = run; distance; distance /= 2)
    for (int start = first + distance % run; start + distance < end; start += 2 * distance)
      for (int low = start; low < start + distance && low + distance < end; low++)
        if ((low ^ (low + distance)) < 2 * run)
          PUSH(cx, &network->exchanges, (Exchange){low, low + distance});
}

const Network *plan_network(Context *cx, const Order *order) {
  Network *network = NEW(cx, Network);
  int length = (int)order->length;
  for (int end = CACHED_PLACES; end < 2 * length + CACHED_PLACES; end += CACHED_PLACES)
    for (int run = 1; run < length && end % (2 * run) == 0; run *= 2) {
      int first = end - (int)max64(2 * run, CACHED_PLACES);
      add_merges(cx, network, first, (int)min64(end, length), run);
    }
  return network;
}

// A short key leaves room for the position in its own word.
static bool packs_positions(const Order *order) { return order->gives_positions && order->size <= 2; }

static int item_words(const Order *order) {
  return key_size(order) / 4 + (carries_positions(order) && !packs_positions(order));
}

double network_cycles(const Order *order) {
  double length = (double)order->length, levels = log2(length);
  double spill = length * item_words(order) * VECTOR_BYTES > 65536 ? 1.3 : 1;
  return item_words(order) * length * (spill * levels * (levels - 1) / 2 + 12) + 100;
}

typedef struct {
  int64_t keys_at, sorted_at, items_at, bytes;
} Scratch;

// The transpositions read whole squares and write whole vectors, past the ends of rows.
static Scratch lay_out(const Order *order, int64_t rows) {
  Scratch s = {0};
  s.keys_at = reserve(&s.bytes, round_up(rows, LANES) * order->length + LANES, key_size(order));
  s.sorted_at = reserve(&s.bytes, round_up(rows, LANES) * order->count + LANES, key_size(order));
  s.items_at = reserve(&s.bytes, (order->length + LANES) * item_words(order), VECTOR_BYTES);
  return s;
}

int64_t network_bytes(const Order *order, int64_t rows) { return lay_out(order, rows).bytes; }

SIMD void exchange_all(int words, const Network *network, Ints *items) {
  const Exchange *end = network->exchanges.items + network->exchanges.count;
#pragma GCC unroll 2
  for (const Exchange *exchange = network->exchanges.items; exchange < end; exchange++) {
    Ints *low = items + (size_t)words * exchange->low, *high = items + (size_t)words * exchange->high, a[3],
         b[3];
    Mask swaps = {0};
    for (int i = 0; i < words; i++) {
      a[i] = low[i];
      b[i] = high[i];
      swaps = i ? is_less_int(b[i], a[i]) | (swaps & ~is_less_int(a[i], b[i])) : is_less_int(b[i], a[i]);
    }
    for (int i = 0; i < words; i++) {
#if LANES == 16
      low[i] = (Ints)choose(swaps, (Floats)b[i], (Floats)a[i]);
      high[i] = (Ints)choose(swaps, (Floats)a[i], (Floats)b[i]);
#else
      Ints difference = (a[i] ^ b[i]) & swaps;
      low[i] = a[i] ^ difference;
      high[i] = b[i] ^ difference;
#endif
    }
  }
}

// Words compare as signed numbers, so their top bits are flipped.
SIMD void load_items(int words, int key_words, bool packs, int length, const uint32_t *keys, Ints *items) {
  int width = length * key_words;
  for (int column = 0; column < width; column += LANES) {
    Floats square[LANES];
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++)
      square[lane] = load_floats(keys + lane * width + column);
    transpose_square(square);
    FOR_UNROLLED (int i = 0; i < LANES; i++) {
      int position = column / key_words + i / key_words;
      Words word = packs ? (Words)square[i] << 16 | position : (Words)square[i];
      items[position * words + words - key_words + i % key_words] = (Ints)word ^ INT32_MIN;
      if (words > key_words) items[position * words] = (position ^ INT32_MIN) + (Ints){0};
    }
  }
}

// Rows of `width` words, taken `step` vectors apart. The last square goes first, since what it writes past a
// row's end falls on the start of the next.
static void store_words(const Ints *items, int step, int width, uint32_t mask, uint32_t *sorted) {
  for (int column = (width - 1) / LANES * LANES; column >= 0; column -= LANES) {
    Floats square[LANES];
    FOR_UNROLLED (int i = 0; i < LANES; i++)
      square[i] = (Floats)((Words)(items[(column + i) * step] ^ INT32_MIN) & mask);
    transpose_square(square);
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++)
      store_floats(sorted + lane * width + column, square[lane]);
  }
}

static void sort_lanes(const Order *order, const Network *network, const uint32_t *keys, Ints *items) {
  int words = item_words(order), length = (int)order->length;
  if (words == 1) {
    load_items(1, 1, packs_positions(order), length, keys, items);
    exchange_all(1, network, items);
  } else if (words == 2) {
    if (order->size == 8)
      load_items(2, 2, false, length, keys, items);
    else
      load_items(2, 1, false, length, keys, items);
    exchange_all(2, network, items);
  } else {
    load_items(3, 2, false, length, keys, items);
    exchange_all(3, network, items);
  }
}

void sort_by_network(const Order *order, const Network *network, int64_t rows, const char *input,
                     char *result, char *scratch) {
  Scratch at = lay_out(order, rows);
  uint32_t *keys = (uint32_t *)(scratch + at.keys_at), *sorted = (uint32_t *)(scratch + at.sorted_at);
  Ints *items = (Ints *)(scratch + at.items_at);
  int64_t length = order->length, count = order->count;
  int words = item_words(order), kept = carries_positions(order) ? 1 : words;
  bool has_lost_bits = encode_keys(order, input, rows * length, keys);
  for (int64_t row = 0; row < rows; row += LANES) {
    sort_lanes(order, network, keys + row * length * (key_size(order) / 4), items);
    store_words(items + order->first * words, words / kept, (int)count * kept,
                packs_positions(order) ? UINT16_MAX : UINT32_MAX, sorted + row * count * kept);
  }
  if (order->gives_positions) {
    memcpy(result, sorted, (size_t)(rows * count) * sizeof *sorted);
  } else if (carries_positions(order)) {
    for (int64_t row = 0; row < rows; row++)
      for (int64_t i = row * count; i < (row + 1) * count; i++)
        put(result, 8, i, get(input, 8, row * length + sorted[i]));
  } else {
    decode_keys(order, sorted, rows * count, result);
    for (int64_t row = 0; has_lost_bits && row < rows; row++)
      restore_ties(order, input + row * length * order->size, result + row * count * order->size);
  }
}
