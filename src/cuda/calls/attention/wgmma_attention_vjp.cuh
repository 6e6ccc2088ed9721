// A sweep of ATTENTION_VJP on sm_90; see attention_vjp.cuh. It sums the gradient of the held rows that are
// scored, of the values, or of both.
#pragma once

#include "wgmma_sweep.cuh"

// Where items share out a group, `d_scored` has these by key head, part and key.
template <class F> struct alignas(16) KeySums { f32 keys[F::KEY_SIZE], values[F::VALUE_SIZE]; };

template <class F, class... Arrays>
INLINE void wgmma_sweep_gradients(const TensorMap *q, const TensorMap *k, const TensorMap *v,
                                  const TensorMap *bias, const int *offsets, const TileKind *kinds,
                                  unsigned *next_item, const TensorMap *d_out, const FactsOfPair *facts,
                                  void *d_scored, typename F::Type::Raw *d_values, Arrays... arrays) {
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
      if constexpr (F::GROUP_PARTS > 1) {
        KeySums<F> &part =
            ((KeySums<F> *)d_scored)[((i64)row.batch * Sweep::HEADS + row.head) * F::KEYS + row.token];
        if (F::SUMS_SCORED && is_live) scored_sums.store_sums(m, part.keys);
        if (F::SUMS_VALUES && is_live) value_sums.store_sums(m, part.values);
        continue;
      }
      if constexpr (F::SUMS_SCORED)
        scored_sums.template store_row<F::KEY_SIZE>(
            m,
            (typename F::Type::Raw *)d_scored +
                (F::HOLDS_KEYS ? row.in<typename F::DK>() : row.in<typename F::DQ>()),
            is_live, Scoring<F>::scale());
      if constexpr (F::SUMS_VALUES)
        value_sums.template store_row<F::VALUE_SIZE>(m, d_values + row.in<typename F::DV>(), is_live, 1);
    }
  });
}

// A thread for every four sums.
template <class F, int PARTS>
INLINE void sum_group_parts(const KeySums<F> *parts, typename F::Type::Raw *dk, typename F::Type::Raw *dv) {
  u64 index = thread_number();
  const int column = 4 * take_digit(index, (F::KEY_SIZE + F::VALUE_SIZE) / 4),
            key = take_digit(index, F::KEYS);
  if (index >= F::BATCH * F::KEY_HEADS) return;
  f32 sums[4] = {};
#pragma unroll 8
  for (int part = 0; part < PARTS; part++) {
    const auto run = ((const Run<f32, 4> *)&parts[(index * PARTS + part) * F::KEYS + key])[column / 4];
    FOR(e, 4) sums[e] += run[e];
  }
  const bool is_key = column < F::KEY_SIZE;
  FOR(e, 4) sums[e] *= is_key ? Scoring<F>::scale() : 1;
  const Query row = {int(index / F::KEY_HEADS), int(index % F::KEY_HEADS), key};
  *(Run<typename F::Type::Raw, 4> *)(is_key ? dk + row.in<typename F::DK>(column)
                                            : dv + row.in<typename F::DV>(column - F::KEY_SIZE)) =
      packed_run<typename F::Type>(sums);
}
