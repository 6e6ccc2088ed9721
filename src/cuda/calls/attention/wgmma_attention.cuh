// ATTENTION on sm_90. A consumer works out the softmax of one tile while the tensor cores weigh the values of
// the tile before.
#pragma once

#include "online_softmax.cuh"
#include "wgmma_sweep.cuh"

template <class F, class... Arrays>
INLINE void wgmma_attend(const TensorMap *q, const TensorMap *k, const TensorMap *v, const TensorMap *bias,
                         const int *offsets, const TileKind *kinds, unsigned *next_item, const f32 *sinks,
                         typename F::Type::Raw *out, f32 *logarithms, f32 *sink_shares, Arrays... arrays) {
  typedef WgmmaSweep<F> Sweep;
  const SweepOperands<F> in = {{q, k}, {nullptr, v}, bias, offsets, kinds, nullptr, next_item, {{arrays...}}};
  Sweep::run(in, [&](Sweep &sweep, const typename Sweep::Item &item) {
    auto &shared = sweep.shared;
    const Band<F> band(item.batch, offsets);
    OnlineSoftmax<F, 2> softmax;
    WgmmaFragments<typename F::Type, Sweep::VALUE_WIDTH> values = {};
    typename Sweep::Scores scores;
    PackedFragments<F::STREAMED> weights;

    auto start_scores = [&] {
      scores.start_row_products(sweep.held_scored(), 64 * sweep.consumer, sweep.scored(sweep.count));
      wgmma_commit();
    };
    auto weigh = [&](typename Sweep::Step step, bool is_last) {
      scores.pin();
      shared.scored_ring.release(sweep.count);
      if (is_last) shared.held_ring.release(sweep.item_count);
      Scoring<F>::make_raw(scores);
      sweep.score(scores, item, band, step);
      const bool has_risen = softmax.weigh(scores);
      scores.pin();
      return has_risen;
    };
    auto start_values = [&] {
      shared.weighed_ring.await_full(sweep.count - 1);
      wgmma_fence();
      values.start_weighted_rows(weights, sweep.weighed(sweep.count - 1));
      wgmma_commit();
    };
    auto await_values = [&] {
      wgmma_wait<0>();
      values.pin();
      shared.weighed_ring.release(sweep.count - 1);
    };

    if (item.steps) {
      const auto first = sweep.await_step();
      sweep.in_turn(start_scores);
      wgmma_wait<0>();
      weigh(first, item.steps == 1);
      scores.pack(weights);
      values.pin();
      sweep.count++;
#pragma unroll 1
      for (int left = item.steps - 1; left > 0; left--, sweep.count++) {
        const auto step = sweep.await_step();
        sweep.in_turn([&] { start_scores(), start_values(); });
        wgmma_wait<1>();
        const bool has_risen = weigh(step, left == 1);
        await_values();
        if (has_risen) softmax.rescale(values);
        values.pin();
        scores.pack(weights);
      }
      start_values();
      await_values();
    }

    const AttentionResults<F> results = {sinks, out, logarithms, sink_shares};
    softmax.join_totals();
    FOR(m, 2) {
      const Query query = {item.batch, item.head, item.first + sweep.own_place() + values.row(m)};
      const bool is_live = query.token < F::TOKENS;
      f32 factor =
          results.finish_row(query, softmax.top[m], softmax.total[m], is_live && threadIdx.x % 4 == 0);
      results.zero_if_nan(values, m, factor);
      values.template store_row<F::VALUE_SIZE>(m, out + query.in<typename F::Out>(), is_live, factor);
    }
  });
}
