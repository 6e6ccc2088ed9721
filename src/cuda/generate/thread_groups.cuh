// Reductions and scans across the threads that share a row. Every order of merging is fixed.
#pragma once

#include "reducers.cuh"

#define FOR_ROUNDS(count) _Pragma("unroll 1") for (Count round = 0; round < (count); round++)

constexpr unsigned WHOLE_WARP = 0xffffffff;

constexpr int power_of_two_above(int n) { return n <= 1 ? 1 : 2 * power_of_two_above((n + 1) / 2); }

template <class State, class Move> static INLINE State shuffled(State state, Move move) {
  if constexpr (sizeof(State) < 4) {
    return move(state);
  } else {
    struct Bits {
      unsigned word[sizeof(State) / 4];
    } bits = __builtin_bit_cast(Bits, state);
    FOR(i, (int)sizeof(State) / 4) bits.word[i] = move(bits.word[i]);
    return __builtin_bit_cast(State, bits);
  }
}

// SIZE threads of a block, STRIDE apart; both are powers of two, or SIZE is whole warps. Those in one warp
// are a warp part.
template <int SIZE, int STRIDE> struct ThreadGroup {
  static constexpr int WARP_PART = STRIDE >= 32         ? 1
                                   : SIZE * STRIDE < 32 ? SIZE
                                                        : 32 / STRIDE,
                       WARP_PARTS = SIZE / WARP_PART;

  static INLINE unsigned member() { return threadIdx.x / STRIDE % SIZE; }
  static INLINE unsigned in_warp_part() { return member() % WARP_PART; }
  // Scratch in shared memory has a place for each warp part of each thread group.
  static INLINE unsigned place(unsigned warp_part) {
    return (threadIdx.x / (SIZE * STRIDE) * WARP_PARTS + warp_part) * STRIDE + threadIdx.x % STRIDE;
  }

  template <class State> static INLINE State from_warp_part(State state, unsigned from) {
    if (WARP_PART == 1) return state;
    int lane = (threadIdx.x + (from - in_warp_part()) * STRIDE) % 32;
    return shuffled(state, [=](unsigned word) { return __shfl_sync(WHOLE_WARP, word, lane); });
  }

  // A butterfly of warp shuffles merges the states of each COUNT neighbours of a warp part.
  template <class R, int COUNT> static INLINE typename R::State butterfly(typename R::State state) {
    FOR(level, 5) {
      if (1 << level >= COUNT) break;
      auto swap = [=](unsigned word) { return __shfl_xor_sync(WHOLE_WARP, word, STRIDE << level); };
      state = R::merge(state, shuffled(state, swap));
    }
    return state;
  }

  template <class R> static INLINE typename R::State agreed(typename R::State state) {
    return R::COMMUTES ? state : from_warp_part(state, 0);
  }

  // A thread group within a warp reduces in one call, and every member gets the same bits.
  template <class R> static INLINE typename R::State reduce(typename R::State state) {
    return agreed<R>(butterfly<R, WARP_PART>(state));
  }

  // A larger thread group merges within its warp parts, posts, passes a barrier and collects.
  template <class R> static INLINE typename R::State of_warp_part(typename R::State state) {
    return butterfly<R, WARP_PART>(state);
  }

  template <class State> static INLINE void post(State state, char *scratch) {
    ((State *)scratch)[place(member() / WARP_PART)] = state;
  }

  template <class R> static INLINE typename R::State collect(const char *scratch) {
    constexpr int ROUNDED = power_of_two_above(WARP_PARTS);
    constexpr int READERS = WARP_PART < ROUNDED ? WARP_PART : ROUNDED;
    const typename R::State *posted = (const typename R::State *)scratch;
    typename R::State state =
        in_warp_part() % READERS < WARP_PARTS ? posted[place(in_warp_part() % READERS)] : R::start();
    FOR(i, ROUNDED / READERS - 1)
    state = R::merge(state, posted[place((i + 1) * READERS + in_warp_part() % READERS)]);
    return agreed<R>(butterfly<R, READERS>(state));
  }

  // Turns items into running states. They are in the order of run, member and place in the run, and follow
  // those that `carry` stands for. There is scratch of SCRATCH places for each run.
  template <class R, int SCRATCH, int RUNS, int N>
  static INLINE void scan(typename R::State (&items)[RUNS][N], typename R::State &carry,
                          char *shared_scratch) {
    typedef typename R::State State;
    State before[RUNS], totals[RUNS], *posted = (State *)shared_scratch;
    FOR(run, RUNS) {
      FOR(i, N - 1) items[run][i + 1] = R::merge(items[run][i], items[run][i + 1]);
      State through = items[run][N - 1];
      FOR(level, 5) {
        if (1 << level >= WARP_PART) break;
        State earlier = from_warp_part(through, in_warp_part() - (1 << level));
        if (in_warp_part() >= 1u << level) through = R::merge(earlier, through);
      }
      before[run] = from_warp_part(through, in_warp_part() - 1);
      if (WARP_PARTS == 1)
        totals[run] = from_warp_part(through, WARP_PART - 1);
      else if (in_warp_part() == WARP_PART - 1)
        posted[run * SCRATCH + place(member() / WARP_PART)] = through;
    }
    if (WARP_PARTS > 1) __syncthreads();
    FOR(run, RUNS) {
      State prefix = carry;
      if (WARP_PARTS > 1) totals[run] = posted[run * SCRATCH + place(0)];
      FOR(warp_part, WARP_PARTS - 1) {
        if (member() / WARP_PART == warp_part + 1u) prefix = R::merge(carry, totals[run]);
        totals[run] = R::merge(totals[run], posted[run * SCRATCH + place(warp_part + 1)]);
      }
      if (in_warp_part() > 0) prefix = R::merge(prefix, before[run]);
      FOR(i, N) items[run][i] = R::merge(prefix, items[run][i]);
      carry = R::merge(carry, totals[run]);
    }
    if (WARP_PARTS > 1) __syncthreads();
  }
};

#ifdef HAS_CLUSTERS
// The blocks of a cluster each post their state to all, pass the cluster's barrier and collect.

template <class State, int BLOCKS> static INLINE void post_to_cluster(State state, State (&scratch)[BLOCKS]) {
  if (threadIdx.x < BLOCKS) *in_cluster_block(&scratch[blockIdx.x % BLOCKS], threadIdx.x) = state;
}

template <class R, int BLOCKS>
static INLINE typename R::State collect_from_cluster(const typename R::State (&scratch)[BLOCKS]) {
  return ThreadGroup<BLOCKS, 1>::template reduce<R>(scratch[threadIdx.x % BLOCKS]);
}
#endif
