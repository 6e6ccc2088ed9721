// ATTENTION_VJP, flash attention's backward pass (https://arxiv.org/abs/2307.08691), in two sweeps that each
// work the weights out again. In the first a block holds rows, streams keys and sums dq. In the second it
// holds keys, streams rows and sums dk and dv. So no sum has two writers.
#pragma once

#include "attention_rules.cuh"

// What the first sweep leaves for the second.
struct alignas(16) RowFacts {
  f32 shift, log2_total; // that turn scores into weights
  f32 expected;          // the product of the row's result with its cotangent
};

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
  RowFacts *facts; // of this head's rows

  template <bool KEYS, class AnySide> INLINE void fetch(AnySide &side, int first, Range wanted) const {
    if constexpr (KEYS) {
      head.template fetch_keys<typename F::K, F::KEY_SIZE>(side.scored, k, first, wanted);
      head.template fetch_keys<typename F::V, F::VALUE_SIZE>(side.weighed, v, first, wanted);
    } else {
      head.template fetch_rows<typename F::Q, F::KEY_SIZE>(side.scored, q, first, wanted);
      head.template fetch_rows<typename F::DOut, F::VALUE_SIZE>(side.weighed, d_out, first, wanted);
    }
  }

  // A quad of lanes works these out together.
  INLINE RowFacts find_facts(int row, const Raw *out, const f32 *logarithms) const {
    constexpr int RUN = F::Out::RUN < F::DOut::RUN ? F::Out::RUN : F::DOut::RUN;
    f32 expected = 0;
#pragma unroll 4
    for (int column = threadIdx.x % 4 * RUN; column < F::VALUE_SIZE; column += 4 * RUN) {
      auto a = *(const Run<Raw, RUN> *)(out + head.template row_at<typename F::Out>(row, column));
      auto b = *(const Run<Raw, RUN> *)(d_out + head.template row_at<typename F::DOut>(row, column));
      FOR(e, RUN) expected = fmaf(Type::widen(a[e]), Type::widen(b[e]), expected);
    }
    return {shift_for(logarithms[head.template row_at<typename F::Logarithms>(row)]), 0,
            sum_of_lanes<4>(expected)};
  }

  typedef MmaFragments<Type, F::M_FRAGMENTS, F::STREAMED / 8> Scores;

  // Replaces the saved logsumexp of a warp's rows with their top score and total, by the online softmax.
  INLINE void recount_rows(Shared &shared, const f32 *sinks, int in_tile, int first_row, Range keys,
                           int steps, RowFacts *own) const {
    f32 top[F::M_FRAGMENTS], total[F::M_FRAGMENTS]; // of this lane's keys
    FOR(d, F::M_FRAGMENTS) {
      bool has_sink = F::HAS_SINKS && threadIdx.x % 4 == 0;
      top[d] = has_sink ? sinks[head.query_head(first_row + Scores::row(d))] : HIDDEN;
      total[d] = has_sink;
    }
    auto raise = [&](int d, f32 highest) {
      total[d] *= weight_of<F>(top[d], shift_for(highest));
      top[d] = highest;
    };
    auto fetch_scored = [&](Stage &stage, int step) {
      head.template fetch_keys<typename F::K, F::KEY_SIZE>(stage.scored, k, keys.first + step * F::STREAMED,
                                                           keys);
    };
    run_pipeline(shared.stages, steps, fetch_scored, [&](const Stage &stage, int step) {
      Scores scores;
      f32 highest[F::M_FRAGMENTS];
      FOR(d, F::M_FRAGMENTS) highest[d] = top[d];
      scores.add_row_products(shared.held.scored.rows + in_tile, stage.scored.rows);
      scores.each([&](f32 &x, int d, int column) {
        x = head.masked(head.score(x), first_row + scores.row(d), keys.first + step * F::STREAMED + column);
        highest[d] = fmaxf(highest[d], x);
      });
      FOR(d, F::M_FRAGMENTS) raise(d, highest[d]);
      scores.each([&](f32 x, int d, int) { total[d] += weight_of<F>(x, shift_for(top[d])); });
    });
    FOR(d, F::M_FRAGMENTS) {
      FOR(level, 2) raise(d, fmaxf(top[d], __shfl_xor_sync(ALL_LANES, top[d], 1 << level)));
      f32 whole = sum_of_lanes<4>(total[d]);
      own[d].shift = shift_for(top[d]);
      own[d].log2_total = whole == 0 ? 0 : log2f(whole);
    }
  }

  // Turns the products of the two sides into weights and into the gradients of the scored products.
  template <class Facts>
  INLINE void differentiate(Scores &scores, Scores &gradients, int held, int streamed, Facts facts_at) const {
    FOR(d, F::M_FRAGMENTS) FOR(n, F::STREAMED / 8) FOR(e, 2) {
      f32 &score = scores.sum[d][n][e], &gradient = gradients.sum[d][n][e];
      score = head.score(score);
      gradient = (gradient - facts_at(d, scores.column(n) + e).expected) * head.slope(score);
    }
    const Range own = {held, held + WARP_HELD}, passing = {streamed, streamed + F::STREAMED};
    if (!head.is_plain(HOLDS_KEYS ? passing : own, HOLDS_KEYS ? own : passing))
      scores.each([&](f32 &score, int d, int column) {
        int mine = held + scores.row(d), other = streamed + column;
        score = head.masked(score, HOLDS_KEYS ? other : mine, HOLDS_KEYS ? mine : other);
      });
    FOR(d, F::M_FRAGMENTS) FOR(n, F::STREAMED / 8) FOR(e, 2) {
      f32 &score = scores.sum[d][n][e];
      const RowFacts row = facts_at(d, scores.column(n) + e);
      score = weight_of<F>(score, row.shift, row.log2_total);
      gradients.sum[d][n][e] *= score;
    }
  }

  template <class Array, int SIZE, int SLICE, class Sums>
  INLINE void store(const Sums &sums, Raw *array, int held, int slice) const {
    FOR(d, F::M_FRAGMENTS) {
      int item = held + sums.row(d), column = slice * SLICE;
      i64 at =
          HOLDS_KEYS ? head.template key_at<Array>(item, column) : head.template row_at<Array>(item, column);
      if (item < ITEMS) sums.template store_row<Type, (Array::RUN > 1)>(d, array + at, SIZE - column);
    }
  }
};

template <class F, bool HOLDS_KEYS>
INLINE void sweep_gradients(const typename F::Type::Raw *q, const typename F::Type::Raw *k,
                            const typename F::Type::Raw *v, const void *mask, const f32 *sinks,
                            const int *offsets, const typename F::Type::Raw *out, const f32 *logarithms,
                            const typename F::Type::Raw *d_out, RowFacts *all_facts,
                            typename F::Type::Raw *dq, typename F::Type::Raw *dk, typename F::Type::Raw *dv) {
  typedef GradientSweep<F, HOLDS_KEYS> Sweep;
  auto &shared = *(typename Sweep::Shared *)dynamic_shared();
  // The first keys and the last rows have the most work, so they start first.
  unsigned block = blockIdx.x;
  const int slice = take_digit(block, F::SLICES), turn = take_digit(block, Sweep::TILES);
  const int first = (HOLDS_KEYS ? turn : Sweep::TILES - 1 - turn) * Sweep::HELD;
  const Sweep sweep = {KeyHead<F>(block, mask, offsets),    q, k, v, d_out,
                       all_facts + (i64)block * Sweep::ROWS};
  const Range held = {first, least(first + Sweep::HELD, +Sweep::ITEMS)};
  const Range streamed = HOLDS_KEYS ? sweep.head.rows_that_see(held) : sweep.head.keys_seen_by(held);
  const int in_tile = threadIdx.x / 32 * Sweep::WARP_HELD, own = first + in_tile;
  sweep.template fetch<HOLDS_KEYS>(shared.held, first,
                                   HOLDS_KEYS ? sweep.head.keys_seen_by({0, Sweep::ROWS}) : held);

  const int steps = (most(streamed.end - streamed.first, 0) + F::STREAMED - 1) / F::STREAMED;
  RowFacts own_facts[F::M_FRAGMENTS];
  if constexpr (!HOLDS_KEYS) {
    bool is_rounded = false;
    FOR(d, F::M_FRAGMENTS) {
      own_facts[d] = sweep.find_facts(least(own + Sweep::Scores::row(d), Sweep::ROWS - 1), out, logarithms);
      is_rounded |= fabsf(own_facts[d].shift) > F::LARGEST_EXACT_LOGSUMEXP;
    }
    if (__syncthreads_or(is_rounded))
      sweep.recount_rows(shared, sinks, in_tile, own, streamed, steps, own_facts);
    FOR(d, F::M_FRAGMENTS) {
      int row = own + Sweep::Scores::row(d);
      if (row < Sweep::ROWS && slice == 0 && threadIdx.x % 4 == 0) sweep.facts[row] = own_facts[d];
    }
  }

  MmaFragments<typename F::Type, F::M_FRAGMENTS, F::KEY_SLICE / 8> d_scored;
  MmaFragments<typename F::Type, F::M_FRAGMENTS, F::VALUE_SLICE / 8> d_values;
  auto fetch = [&](typename Sweep::Stage &stage, int step) {
    sweep.template fetch<!HOLDS_KEYS>(stage, streamed.first + step * F::STREAMED, streamed);
  };
  run_pipeline(shared.stages, steps, fetch, [&](const typename Sweep::Stage &stage, int step) {
    const int passing = streamed.first + step * F::STREAMED;
    typename Sweep::Scores weights, gradients;
    weights.add_row_products(shared.held.scored.rows + in_tile, stage.scored.rows);
    gradients.add_row_products(shared.held.weighed.rows + in_tile, stage.weighed.rows);
    sweep.differentiate(weights, gradients, own, passing, [&](int d, int column) {
      return HOLDS_KEYS ? sweep.facts[least(passing + column, streamed.end - 1)] : own_facts[d];
    });
    d_scored.add_weighted_rows(gradients, stage.scored.rows, slice * F::KEY_SLICE);
    if constexpr (HOLDS_KEYS) d_values.add_weighted_rows(weights, stage.weighed.rows, slice * F::VALUE_SLICE);
  });

  if constexpr (HOLDS_KEYS) {
    sweep.template store<typename F::DK, F::KEY_SIZE, F::KEY_SLICE>(d_scored, dk, own, slice);
    sweep.template store<typename F::DV, F::VALUE_SIZE, F::VALUE_SLICE>(d_values, dv, own, slice);
  } else {
    sweep.template store<typename F::DQ, F::KEY_SIZE, F::KEY_SLICE>(d_scored, dq, own, slice);
  }
}
