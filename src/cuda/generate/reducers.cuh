// What one thread does towards a reduction.
#pragma once

#include "functions.cuh"

// COMMUTES promises that merge(a, b) and merge(b, a) have the same bits.
#define REDUCER(Name, StateType, first, merged, commutes)                                                    \
  struct Name {                                                                                              \
    typedef StateType State;                                                                                 \
    static constexpr bool COMMUTES = commutes;                                                               \
    static INLINE State start() { return first; }                                                            \
    static INLINE State merge(State a, State b) { return merged(a, b); }                                     \
  }

// The ways in which a short run of items becomes a state. Items that are not live may hold anything.

template <class R> struct StateRun : R {
  typedef typename R::State Item;
  template <int N> static INLINE Item of(const Item (&items)[N], const bool (&live)[N]) {
    Item state = live[0] ? items[0] : R::start();
    FOR(i, N - 1) state = live[i + 1] ? R::merge(state, items[i + 1]) : state;
    return state;
  }
};

// For argmin and argmax of float32: the extreme first, and then its least position, at a third of the cost.
template <class R> struct ArgRun : R {
  typedef typename R::State Item;
  template <int N> static INLINE Item of(const Item (&items)[N], const bool (&live)[N]) {
    if (N < 4) return StateRun<R>::of(items, live);
    Item best = R::start();
    const bool is_min = best.value > 0;
    FOR(i, N)
    if (live[i])
      best.value = is_min ? min_or_nan(best.value, items[i].value) : max_or_nan(best.value, items[i].value);
    FOR(i, N)
    if (live[i] & ((items[i].value == best.value) | (items[i].value != items[i].value)))
      best.position = minimum_u32(best.position, items[i].position);
    return best;
  }
};

// Two passes around one of the items, with one division for the run.
template <class R> struct MomentsRun : R {
  typedef decltype(R::State::mean) Item;
  template <int N> static INLINE typename R::State of(const Item (&items)[N], const bool (&live)[N]) {
    Item pivot = 0, count = 0, sum = 0, squares = 0;
    FOR(i, N) pivot = live[i] ? items[i] : pivot;
    FOR(i, N) if (live[i]) count += 1, sum += items[i] - pivot;
    Item offset = sum * (1 / count);
    FOR(i, N) {
      Item away = items[i] - pivot - offset;
      if (live[i]) squares += away * away;
    }
    return {count, pivot + offset, squares};
  }
};

// The sum is at least 1, so a term needs no more than a small absolute error.
static INLINE f32 exp_term(f32 x) { return flushing_exp2(x * LOG2_E); }
static INLINE f64 exp_term(f64 x) { return exp_f64(x); }
static INLINE f32 largest(f32 a, f32 b) { return max_or_nan(a, b); }
static INLINE f64 largest(f64 a, f64 b) { return maximum_f64(a, b); }

// The maximum first, so that the sum is rescaled once for the run.
template <class R> struct ExpSumRun : R {
  typedef decltype(R::State::sum) Item;
  template <int N> static INLINE typename R::State of(const Item (&items)[N], const bool (&live)[N]) {
    Item lowest = R::start().max, max = lowest, sum = 0, x[N];
    FOR(i, N) x[i] = live[i] ? items[i] : lowest;
    FOR(i, N) max = largest(max, x[i]);
    FOR(i, N) sum += exp_term(x[i] - max);
    return {max, max == lowest || max == -lowest ? 1 : sum};
  }
};

// Takes items in runs of N. Rounding errors grow with the number of runs between calls of `flush`.
template <class Run, int N> struct Accumulator {
  typename Run::State flushed = Run::start(), recent = Run::start();
  typename Run::Item items[N];
  bool live[N];

  INLINE void add(int place, typename Run::Item item, bool is_live) {
    items[place] = item;
    live[place] = is_live;
    if (place == N - 1) recent = Run::merge(recent, Run::of(items, live));
  }

  INLINE void flush() {
    flushed = Run::merge(flushed, recent);
    recent = Run::start();
  }
};
