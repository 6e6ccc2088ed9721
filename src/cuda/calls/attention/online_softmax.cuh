// The softmax of rows whose scores come a tile at a time (https://arxiv.org/abs/1805.02867), and its end.
#pragma once

#include "key_head.cuh"

// A lane has a share of ROWS rows, with the other lanes of its quad. Weights are relative to a score that
// follows the top one only when that is well ahead, so that sums are seldom rescaled.
template <class F, int ROWS> struct OnlineSoftmax {
  typedef Scoring<F> Rule;
  static constexpr f32 SLACK = 5; // weights stay below its exponential
  f32 top[ROWS], total[ROWS] = {}, factor[ROWS];
  bool is_large = false; // of the warp: some top is too large to be scaled before it is subtracted

  INLINE OnlineSoftmax() { FOR(m, ROWS) top[m] = HIDDEN; }

  // Turns scores into weights. If it gives true, what was summed before must be multiplied by `factor`.
  template <class Scores> INLINE bool weigh(Scores &scores) {
    f32 highest[ROWS];
    bool has_risen = false;
    FOR(m, ROWS) highest[m] = HIDDEN;
    scores.each([&](f32 score, int m, int) { highest[m] = fmaxf(highest[m], score); });
    FOR(m, ROWS) has_risen |= highest[m] > top[m] + SLACK / Rule::unit();
    has_risen = __any_sync(ALL_LANES, has_risen);
    if (has_risen) raise(highest);

    f32 shift[ROWS];
    FOR(m, ROWS) shift[m] = shift_for(top[m]);
    if (!Rule::IS_HALF || is_large) {
      scores.each([&](f32 &score, int m, int) { score -= shift[m]; });
      FOR(m, ROWS) shift[m] = 0;
    }
    const f32 to_log2 = LOG2_E * Rule::unit();
    scores.each([&](f32 &score, int m, int) {
      total[m] += score = Rule::exp2_of(fmaf(score, to_log2, -shift[m] * to_log2));
    });
    return has_risen;
  }

  template <class Sums> INLINE void rescale(Sums &sums) const {
    sums.each([&](f32 &sum, int m, int) { sum *= factor[m]; });
  }

  INLINE void join_totals() { FOR(m, ROWS) total[m] = sum_of_lanes<4>(total[m]); }

private:
  INLINE void raise(f32 (&highest)[ROWS]) {
    constexpr f32 LARGEST_SCALED_FIRST = 256; // its rounding then changes weights by 2^-16
    is_large = false;
    FOR(m, ROWS) {
      FOR(level, 2) highest[m] = fmaxf(highest[m], __shfl_xor_sync(ALL_LANES, highest[m], 1 << level));
      highest[m] = fmaxf(highest[m], top[m]);
      factor[m] = Rule::weight(top[m], shift_for(highest[m]));
      top[m] = highest[m];
      total[m] *= factor[m];
      is_large |= fabsf(shift_for(top[m])) > LARGEST_SCALED_FIRST / Rule::unit();
    }
    is_large = __any_sync(ALL_LANES, is_large);
  }
};

template <class F> struct AttentionResults {
  const f32 *sinks;
  typename F::Type::Raw *out;
  f32 *logarithms, *sink_shares;

  // Adds the sink. Gives the factor that turns the row's weighted values into results.
  INLINE f32 finish_row(Query query, f32 top, f32 total, bool stores_logarithm) const {
    const i64 at = query.in<typename F::Logarithms>();
    f32 factor = 1, sink_weight = 0;
    top *= Scoring<F>::unit();
    if (F::HAS_SINKS) {
      const f32 sink = sinks[query.head], both = fmaxf(top, sink);
      sink_weight = expf(sink - shift_for(both));
      factor = expf(top - shift_for(both));
      total = total * factor + sink_weight;
      top = both;
    }
    // A total is at least 1, or else 0 and so are the sums.
    const f32 share = total == 0 && !F::HIDDEN_ROWS_ARE_NAN ? 0 : flushing_reciprocal(total);
    if (F::HAS_SINKS && stores_logarithm) sink_shares[at] = sink_weight * share;
    if (stores_logarithm) logarithms[at] = top + logf(total);
    return share * factor;
  }

  static INLINE bool is_zeroed(f32 factor) { return F::ZEROES_NAN_ROWS && factor != factor; }
  template <class Sums> static INLINE void zero_if_nan(Sums &sums, int row, f32 &factor) {
    if (!is_zeroed(factor)) return;
    sums.each([&](f32 &sum, int m, int) { sum = m == row ? 0 : sum; });
    factor = 0;
  }
};
