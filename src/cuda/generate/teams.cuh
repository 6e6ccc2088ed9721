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
// are a crew.
template <int SIZE, int STRIDE> struct Team {
  static constexpr int CREW = STRIDE >= 32 ? 1 : SIZE * STRIDE < 32 ? SIZE : 32 / STRIDE, CREWS = SIZE / CREW;

  static INLINE unsigned member() { return threadIdx.x / STRIDE % SIZE; }
  static INLINE unsigned in_crew() { return member() % CREW; }
  // A board in shared memory has a place for each crew of each team.
  static INLINE unsigned place(unsigned crew) {
    return (threadIdx.x / (SIZE * STRIDE) * CREWS + crew) * STRIDE + threadIdx.x % STRIDE;
  }

  template <class State> static INLINE State from_crew(State state, unsigned from) {
    if (CREW == 1) return state;
    int lane = (threadIdx.x + (from - in_crew()) * STRIDE) % 32;
    return shuffled(state, [=](unsigned word) { return __shfl_sync(WHOLE_WARP, word, lane); });
  }

  // Merges the states of each COUNT neighbours of a crew.
  template <class R, int COUNT> static INLINE typename R::State butterfly(typename R::State state) {
    FOR(level, 5) {
      if (1 << level >= COUNT) break;
      auto swap = [=](unsigned word) { return __shfl_xor_sync(WHOLE_WARP, word, STRIDE << level); };
      state = R::merge(state, shuffled(state, swap));
    }
    return state;
  }

  template <class R> static INLINE typename R::State agreed(typename R::State state) {
    return R::COMMUTES ? state : from_crew(state, 0);
  }

  // A team within a warp reduces in one call, and every member gets the same bits.
  template <class R> static INLINE typename R::State reduce(typename R::State state) {
    return agreed<R>(butterfly<R, CREW>(state));
  }

  // A larger team merges within its crews, posts, passes a barrier and collects.
  template <class R> static INLINE typename R::State of_crew(typename R::State state) {
    return butterfly<R, CREW>(state);
  }

  template <class State> static INLINE void post(State state, char *board) {
    ((State *)board)[place(member() / CREW)] = state;
  }

  template <class R> static INLINE typename R::State collect(const char *board) {
    constexpr int ROUNDED = power_of_two_above(CREWS);
    constexpr int READERS = CREW < ROUNDED ? CREW : ROUNDED;
    const typename R::State *posted = (const typename R::State *)board;
    typename R::State state = in_crew() % READERS < CREWS ? posted[place(in_crew() % READERS)] : R::start();
    FOR(i, ROUNDED / READERS - 1)
    state = R::merge(state, posted[place((i + 1) * READERS + in_crew() % READERS)]);
    return agreed<R>(butterfly<R, READERS>(state));
  }

  // Turns items into running states. They are in the order of run, member and place in the run, and follow
  // those that `carry` stands for. There is a board of BOARD places for each run.
  template <class R, int BOARD, int RUNS, int N>
  static INLINE void scan(typename R::State (&items)[RUNS][N], typename R::State &carry, char *boards) {
    typedef typename R::State State;
    State before[RUNS], totals[RUNS], *posted = (State *)boards;
    FOR(run, RUNS) {
      FOR(i, N - 1) items[run][i + 1] = R::merge(items[run][i], items[run][i + 1]);
      State through = items[run][N - 1];
      FOR(level, 5) {
        if (1 << level >= CREW) break;
        State earlier = from_crew(through, in_crew() - (1 << level));
        if (in_crew() >= 1u << level) through = R::merge(earlier, through);
      }
      before[run] = from_crew(through, in_crew() - 1);
      if (CREWS == 1)
        totals[run] = from_crew(through, CREW - 1);
      else if (in_crew() == CREW - 1)
        posted[run * BOARD + place(member() / CREW)] = through;
    }
    if (CREWS > 1) __syncthreads();
    FOR(run, RUNS) {
      State prefix = carry;
      if (CREWS > 1) totals[run] = posted[run * BOARD + place(0)];
      FOR(crew, CREWS - 1) {
        if (member() / CREW == crew + 1u) prefix = R::merge(carry, totals[run]);
        totals[run] = R::merge(totals[run], posted[run * BOARD + place(crew + 1)]);
      }
      if (in_crew() > 0) prefix = R::merge(prefix, before[run]);
      FOR(i, N) items[run][i] = R::merge(prefix, items[run][i]);
      carry = R::merge(carry, totals[run]);
    }
    if (CREWS > 1) __syncthreads();
  }
};

#ifdef HAS_CLUSTERS
// The blocks of a cluster each post their state to all, pass the cluster's barrier and collect.

template <class State, int BLOCKS> static INLINE void post_to_cluster(State state, State (&board)[BLOCKS]) {
  if (threadIdx.x < BLOCKS) *in_cluster_block(&board[blockIdx.x % BLOCKS], threadIdx.x) = state;
}

template <class R, int BLOCKS>
static INLINE typename R::State collect_from_cluster(const typename R::State (&board)[BLOCKS]) {
  return Team<BLOCKS, 1>::template reduce<R>(board[threadIdx.x % BLOCKS]);
}
#endif
