// A sweep of ATTENTION_VJP on sm_90; see attention_vjp.cuh. It sums the gradient of the held rows that are
// scored, of the values, or of both.
#pragma once

#include "wgmma_sweep.cuh"

template <class F, class... Arrays>
INLINE void wgmma_sweep_gradients(const TensorMap *q, const TensorMap *k, const TensorMap *v,
                                  const TensorMap *bias, const int *offsets, const TileKind *kinds,
                                  unsigned *next_item, const TensorMap *d_out, const FactsOfPair *facts,
                                  typename F::Type::Raw *d_scored, typename F::Type::Raw *d_values,
                                  Arrays... arrays) {
  typedef WgmmaSweep<F> Sweep;
  const SweepOperands<F> in = {{q, k}, {d_out, v}, bias, offsets, kinds, facts, next_item, {{arrays...}}};
  Sweep::run(in, [&](Sweep &sweep, const typename Sweep::Item &item) {
    auto &shared = sweep.shared;
    const Band<F> band(item.batch, offsets);
    WgmmaFragments<typename F::Type, Sweep::KEY_WIDTH> scored_sums = {};
    WgmmaFragments<typename F::Type, Sweep::VALUE_WIDTH> value_sums = {};
    auto own = [&](int m) {
      return Query{item.batch, item.head, item.first + sweep.own_place() + scored_sums.row(m)};
    };
    auto pin_sums = [&] {
      if constexpr (F::SUMS_SCORED) scored_sums.pin();
      if constexpr (F::SUMS_VALUES) value_sums.pin();
    };
    RowFacts own_facts[2];
    if constexpr (!F::HOLDS_KEYS) FOR(m, 2)
    own_facts[m] = load_facts<F>(facts, {item.batch, item.head, least<int>(own(m).token, F::TOKENS - 1)});

    pin_sums();
#pragma unroll 1
    for (int left = item.steps; left > 0; left--, sweep.count++) {
      const auto step = sweep.await_step();
      const auto scored = sweep.scored(sweep.count);
      const auto weighed = sweep.weighed(sweep.count);
      typename Sweep::Scores weights, gradients;
      shared.weighed_ring.await_full(sweep.count);
      sweep.in_turn([&] {
        weights.start_row_products(sweep.held_scored(), 64 * sweep.consumer, scored);
        if constexpr (F::SUMS_SCORED)
          gradients.start_row_products(sweep.held_weighed(), 64 * sweep.consumer, weighed);
        wgmma_commit();
      });
      wgmma_wait<0>();
      weights.pin();
      if constexpr (F::SUMS_SCORED)
        gradients.pin();
      else
        gradients = {};
      if (!F::SUMS_VALUES) shared.weighed_ring.release(sweep.count);
      if (left == 1) shared.held_ring.release(sweep.item_count);

      const FactsOfPair *streamed_facts = shared.facts[sweep.count % F::SCORED_STAGES] + threadIdx.x % 4;
      differentiate_softmax<F>(
          weights, gradients, [&](auto &raw) { sweep.score(raw, item, band, step); },
          [&](int m, int n, int e) {
            return F::HOLDS_KEYS ? facts_in(streamed_facts[4 * n], e) : own_facts[m];
          });
      PackedFragments<F::STREAMED> packed_weights, packed_gradients;
      if constexpr (F::SUMS_VALUES) weights.pack(packed_weights);
      if constexpr (F::SUMS_SCORED) gradients.pack(packed_gradients);
      wgmma_fence();
      if constexpr (F::SUMS_VALUES) value_sums.start_weighted_rows(packed_weights, weighed);
      if constexpr (F::SUMS_SCORED) scored_sums.start_weighted_rows(packed_gradients, scored);
      wgmma_commit();
      wgmma_wait<0>();
      pin_sums();
      shared.scored_ring.release(sweep.count);
      if (F::SUMS_VALUES) shared.weighed_ring.release(sweep.count);
    }

    FOR(m, 2) {
      const Query row = own(m);
      const bool is_live = row.token < Sweep::ALL_HELD;
      if constexpr (F::SUMS_SCORED)
        scored_sums.template store_row<F::KEY_SIZE>(
            m, d_scored + (F::HOLDS_KEYS ? row.in<typename F::DK>() : row.in<typename F::DQ>()), is_live,
            Scoring<F>::scale());
      if constexpr (F::SUMS_VALUES)
        value_sums.template store_row<F::VALUE_SIZE>(m, d_values + row.in<typename F::DV>(), is_live, 1);
    }
  });
}
