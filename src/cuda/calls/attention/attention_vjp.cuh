// ATTENTION_VJP, flash attention's backward pass (https://arxiv.org/abs/2307.08691), in two sweeps that each
// work the weights out again. In the first a block holds rows, streams keys and sums dq. In the second it
// holds keys, streams rows and sums dk and dv. So no sum has two writers.
#pragma once

#include "row_facts.cuh"

template <class F, bool HOLDS_KEYS> struct GradientSweep {
  typedef typename F::Type Type;
  typedef typename Type::Raw Raw;
  static constexpr int ROWS = KeyHead<F>::ROWS, WARP_HELD = F::M_FRAGMENTS * 8,
                       HELD = WARP_HELD * F::THREADS / 32;
  static constexpr int ITEMS = HOLDS_KEYS ? F::KEYS : ROWS, TILES = (ITEMS + HELD - 1) / HELD;

  // Queries and cotangents, or keys and values.
  template <int COUNT> struct Side {
    Tile<Type, COUNT, F::KEY_SLICE * F::SLICES> scored;
    Tile<Type, COUNT, F::VALUE_SLICE * F::SLICES> weighed;
  };
  typedef Side<F::STREAMED> Stage;
  struct Shared {
    Side<HELD> held;
    Stage stages[2];
  };
  static_assert(sizeof(Shared) <= F::SHARED_BYTES);

  KeyHead<F> head;
  const Raw *q, *k, *v, *d_out;

  template <bool KEYS, class AnySide> INLINE void fetch(AnySide &side, int first, Range wanted) const {
    if constexpr (KEYS) {
      head.template fetch_keys<typename F::K, F::KEY_SIZE>(side.scored, k, first, wanted);
      head.template fetch_keys<typename F::V, F::VALUE_SIZE>(side.weighed, v, first, wanted);
    } else {
      head.template fetch_rows<typename F::Q, F::KEY_SIZE>(side.scored, q, first, wanted);
      head.template fetch_rows<typename F::DOut, F::VALUE_SIZE>(side.weighed, d_out, first, wanted);
    }
  }

  template <class Array, int SIZE, int SLICE, class Sums>
  INLINE void store(const Sums &sums, Raw *array, int held, int slice, f32 factor) const {
    FOR(d, F::M_FRAGMENTS) {
      int item = held + sums.row(d), column = slice * SLICE;
      i64 at =
          HOLDS_KEYS ? head.template key_at<Array>(item, column) : head.template row_at<Array>(item, column);
      if (item < ITEMS) sums.template store_row<Type, (Array::RUN > 1)>(d, array + at, SIZE - column, factor);
    }
  }
};

template <class F, bool HOLDS_KEYS, class... Arrays>
INLINE void sweep_gradients(const typename F::Type::Raw *q, const typename F::Type::Raw *k,
                            const typename F::Type::Raw *v, const int *offsets,
                            const typename F::Type::Raw *d_out, const FactsOfPair *facts,
                            typename F::Type::Raw *dq, typename F::Type::Raw *dk, typename F::Type::Raw *dv,
                            Arrays... arrays) {
  typedef MmaFragments<typename F::Type, F::M_FRAGMENTS, F::STREAMED / 8> Scores;
  typedef GradientSweep<F, HOLDS_KEYS> Sweep;
  auto &shared = *(typename Sweep::Shared *)dynamic_shared();
  // The first keys and the last rows have the most work, so they start first.
  unsigned block = blockIdx.x;
  const int slice = take_digit(block, F::SLICES), turn = take_digit(block, Sweep::TILES);
  const int first = (HOLDS_KEYS ? turn : Sweep::TILES - 1 - turn) * Sweep::HELD;
  const Sweep sweep = {KeyHead<F>(block, offsets), q, k, v, d_out};
  const FunctionArrays<F> mask = {{arrays...}};
  const Range held = {first, least(first + Sweep::HELD, +Sweep::ITEMS)};
  const Range streamed = HOLDS_KEYS ? sweep.head.rows_that_see(held) : sweep.head.keys_seen_by(held);
  const int in_tile = threadIdx.x / 32 * Sweep::WARP_HELD, own = first + in_tile;
  sweep.template fetch<HOLDS_KEYS>(shared.held, first,
                                   HOLDS_KEYS ? sweep.head.keys_seen_by({0, Sweep::ROWS}) : held);

  const int steps = (most(streamed.end - streamed.first, 0) + F::STREAMED - 1) / F::STREAMED;
  auto facts_of = [&](int row) {
    return load_facts<F>(facts, sweep.head.query(least(row, Sweep::ROWS - 1)));
  };
  RowFacts own_facts[F::M_FRAGMENTS];
  if constexpr (!HOLDS_KEYS) FOR(m, F::M_FRAGMENTS) own_facts[m] = facts_of(own + Scores::row(m));

  MmaFragments<typename F::Type, F::M_FRAGMENTS, F::KEY_SLICE / 8> d_scored;
  MmaFragments<typename F::Type, F::M_FRAGMENTS, F::VALUE_SLICE / 8> d_values;
  auto fetch = [&](typename Sweep::Stage &stage, int step) {
    sweep.template fetch<!HOLDS_KEYS>(stage, streamed.first + step * F::STREAMED, streamed);
  };
  run_pipeline(shared.stages, steps, fetch, [&](const typename Sweep::Stage &stage, int step) {
    const int passing = streamed.first + step * F::STREAMED;
    const int row = HOLDS_KEYS ? passing : own, key = HOLDS_KEYS ? own : passing;
    constexpr int TILE_ROWS = HOLDS_KEYS ? F::STREAMED : Sweep::WARP_HELD,
                  TILE_KEYS = HOLDS_KEYS ? Sweep::WARP_HELD : F::STREAMED;
    if (sweep.head.template mask_hides<TILE_ROWS, TILE_KEYS>(mask, row, key)) return;
    Scores weights, gradients;
    weights.add_row_products(shared.held.scored.rows + in_tile, stage.scored.rows);
    gradients.add_row_products(shared.held.weighed.rows + in_tile, stage.weighed.rows);
    differentiate_softmax<F>(
        weights, gradients, [&](Scores &raw) { sweep.head.template score<HOLDS_KEYS>(raw, mask, row, key); },
        [&](int m, int n, int e) {
          return HOLDS_KEYS ? facts_of(passing + Scores::column(n) + e) : own_facts[m];
        });
    d_scored.add_weighted_rows(gradients, stage.scored.rows, slice * F::KEY_SLICE);
    if constexpr (HOLDS_KEYS) d_values.add_weighted_rows(weights, stage.weighed.rows, slice * F::VALUE_SLICE);
  });

  if constexpr (HOLDS_KEYS) {
    sweep.template store<typename F::DK, F::KEY_SIZE, F::KEY_SLICE>(d_scored, dk, own, slice,
                                                                    Scoring<F>::scale());
    sweep.template store<typename F::DV, F::VALUE_SIZE, F::VALUE_SLICE>(d_values, dv, own, slice, 1);
  } else {
    sweep.template store<typename F::DQ, F::KEY_SIZE, F::KEY_SLICE>(d_scored, dq, own, slice,
                                                                    Scoring<F>::scale());
  }
}
