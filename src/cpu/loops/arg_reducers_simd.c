// argmin and argmax of 32-bit lanes. Each value becomes a rank, a signed integer that is largest for the
// winner. One pass finds the top rank, and a second the first position that has it.
#include "cpu/loops/lanes.h"
#include "cpu/simd.h"

typedef struct {
  DType type;
  bool wants_least;
} Order;

// NaN ranks highest either way, and the two zeros alike.
SIMD Ints rank_of(Order order, Floats x) {
  Ints rank = (Ints)x;
  if (order.type == DT_UINT32) rank ^= INT32_MIN;
  if (order.type == DT_FLOAT32) rank = ((rank & INT32_MAX) ^ rank >> 31) - (rank >> 31);
  if (order.wants_least) rank = ~rank;
  return order.type == DT_FLOAT32 ? (Ints)choose(is_nan(x), (Floats)(INT32_MAX + (Ints){0}), (Floats)rank)
                                  : rank;
}

// A value that has the rank.
SIMD Floats value_of(Order order, Ints rank) {
  Ints bits = order.wants_least ? ~rank : rank;
  if (order.type == DT_UINT32) bits ^= INT32_MIN;
  if (order.type != DT_FLOAT32) return (Floats)bits;
  Words sign = (Words)(bits >> 31), size = ((Words)bits ^ sign) - sign;
  return choose(is_less_int(rank, INT32_MAX + (Ints){0}), (Floats)(size | sign << 31), splat(NAN));
}

SIMD Ints choose_ints(Mask mask, Ints yes, Ints no) { return (Ints)choose(mask, (Floats)yes, (Floats)no); }

SIMD Ints higher(Ints a, Ints b) {
#ifdef INTRINSIC
  return (Ints)INTRINSIC(max_epi32)((Longs)a, (Longs)b);
#else
  return choose_ints(is_less_int(a, b), b, a);
#endif
}

SIMD Ints highest_lane(Ints x) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) x = higher(x, (Ints)permute((Floats)x, lane_numbers() ^ half));
  return x;
}

// Positions are ranked as well, the first highest.
#define POSITIONS ((Order){DT_UINT32, true})
#define NO_RANK (INT32_MIN + (Ints){0})

typedef struct {
  Ints rank, place;
} Winners;

SIMD Ints place_if_top(Winners some, Ints top) {
  return choose_ints(is_less_int(some.rank, top), NO_RANK, some.place);
}

SIMD Winners join(Winners a, Winners b) {
  Ints top = higher(a.rank, b.rank);
  return (Winners){top, higher(place_if_top(a, top), place_if_top(b, top))};
}

// Lanes past the width lose.
SIMD Winners candidates(Order order, const View *a, const View *b, int x, int y, int width) {
  Winners all = {rank_of(order, load_floats(view_at(a, x, y))),
                 rank_of(POSITIONS, load_floats(view_at(b, x, y)))};
  if (x + LANES <= width) return all;
  Mask is_inside = first_lanes(width - x);
  return (Winners){choose_ints(is_inside, all.rank, NO_RANK), choose_ints(is_inside, all.place, NO_RANK)};
}

// For whole vectors of floats, which need no ranks unless one is NaN. False if that is so.
SIMD bool find_best_float(Order order, View a, View b, int y, int width, int least, Winners *found) {
  const char *row = view_at(&a, 0, y);
  Floats best[2] = {load_floats(row), load_floats(row)};
  Mask has_nan = first_lanes(0);
  for (int64_t x = 0; x < width; x += 2 * LANES)
    FOR_UNROLLED (int i = 0; i < 2; i++) {
      Floats next = load_floats(row + (x + i * LANES) * a.step);
      best[i] = order.wants_least ? smaller(best[i], next) : larger(best[i], next);
      has_nan |= is_nan(next);
    }
  if (any_lane(has_nan)) return false;
  found->rank = highest_lane(higher(rank_of(order, best[0]), rank_of(order, best[1])));
  if (found->rank[0] < least) return true;
  Floats top = value_of(order, found->rank);
  for (int64_t x = 0; x < width; x += LANES)
    found->place =
        higher(found->place, choose_ints(is_equal(load_floats(row + x * a.step), top),
                                         rank_of(POSITIONS, load_floats(view_at(&b, x, y))), NO_RANK));
  return true;
}

// Gives no places if the rank is below `least`.
SIMD void find_best(Order order, View a, View b, int y, int rows, int width, int least, Winners *found) {
  if (order.type == DT_FLOAT32 && rows == 1 && width % (2 * LANES) == 0 &&
      find_best_float(order, a, b, y, width, least, found))
    return;
  for (int row = y; row < y + rows; row++)
    for (int x = 0; x < width; x += LANES)
      found->rank = higher(found->rank, candidates(order, &a, &b, x, row, width).rank);
  found->rank = highest_lane(found->rank);
  for (int row = y; row < y + rows && found->rank[0] >= least; row++)
    for (int x = 0; x < width; x += LANES)
      found->place =
          higher(found->place, place_if_top(candidates(order, &a, &b, x, row, width), found->rank));
}

// A state is a value and a position. Rows share theirs if the pitch of the states is 0.
SIMD void across(Order order, View out, View a, View b, int width, int height) {
  for (int y = 0, rows = out.pitch ? 1 : height; y < height; y += rows) {
    char *state = view_at(&out, 0, y);
    Winners best = {rank_of(order, repeat_element(4, state)),
                    rank_of(POSITIONS, repeat_element(4, state + 4))};
    Winners found = {NO_RANK, NO_RANK};
    find_best(order, a, b, y, rows, width, best.rank[0], &found);
    if (found.rank[0] < best.rank[0]) continue;
    found.place = highest_lane(found.place);
    best = join(best, found);
    Ints fields = {((Ints)value_of(order, best.rank))[0], ((Ints)value_of(POSITIONS, best.place))[0]};
    memcpy(state, &fields, 8);
  }
}

SIMD void down_columns(Order order, View out, View a, View b, int width, int height) {
  Ints evens = 2 * lane_numbers(), low = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
  for (int y = 0, rows = out.pitch ? 1 : height; y < height; y += rows)
    for (int x = 0; x < width; x += LANES) {
      char *states = view_at(&out, x, y);
      Floats first = load_floats(states), second = load_floats(states + VECTOR_BYTES);
      Winners best = {rank_of(order, permute_pair(first, second, evens)),
                      rank_of(POSITIONS, permute_pair(first, second, evens + 1))};
      for (int row = y; row < y + rows; row++)
        best = join(best, candidates(order, &a, &b, x, row, x + LANES));
      Floats values = value_of(order, best.rank), positions = value_of(POSITIONS, best.place);
      store_floats(states, permute_pair(values, positions, low));
      store_floats(states + VECTOR_BYTES, permute_pair(values, positions, low + LANES / 2));
    }
}

#define DEFINE(DT, ID, wants_least)                                                                          \
  static void ID##_##DT##_each(LOOP_PARAMETERS) {                                                            \
    down_columns((Order){DT, wants_least}, *out, *a, *b, width, height);                                     \
  }                                                                                                          \
  static void ID##_##DT##_across(LOOP_PARAMETERS) {                                                          \
    across((Order){DT, wants_least}, *out, *a, *b, width, height);                                           \
  }
#define EACH_TYPE(X, ...) X(DT_INT32, __VA_ARGS__) X(DT_UINT32, __VA_ARGS__) X(DT_FLOAT32, __VA_ARGS__)
#define EACH_LOOP(X) EACH_TYPE(X, ARGMIN, true) EACH_TYPE(X, ARGMAX, false)
EACH_LOOP(DEFINE)

#define ENTRY(DT, ID, wants_least) [REDUCER_##ID][DT] = {ID##_##DT##_each, ID##_##DT##_across},
FoldLoops ISA_NAME(arg_loops) = {EACH_LOOP(ENTRY)};
