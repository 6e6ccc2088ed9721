// What attention's gradient needs to know of each row before it sweeps the scores.
#pragma once

#include "key_head.cuh"

// Of two neighbouring tokens, as a lane's fragments have them. Each head's are padded with zeros to
// F::FACT_TOKENS.
struct alignas(16) FactsOfPair {
  f32 shift[2], log2_total[2]; // that turn scores into weights
  f32 expected[2];             // the product of the row's result with its cotangent
};

struct RowFacts {
  f32 shift, log2_total, expected;
};

template <class F> static INLINE i64 facts_index(Query query) {
  return ((i64)query.batch * F::KEY_HEADS * F::GROUP + query.head) * (F::FACT_TOKENS / 2) +
         (unsigned)query.token / 2;
}

static INLINE RowFacts facts_in(const FactsOfPair &pair, int which) {
  return {pair.shift[which], pair.log2_total[which], pair.expected[which]};
}

template <class F> static INLINE RowFacts load_facts(const FactsOfPair *facts, Query query) {
  return facts_in(facts[facts_index<F>(query)], query.token & 1);
}

// Turns a warp's products of queries and keys into weights, and those of cotangents and values into the
// gradients of the former, over the scale. score(raw) makes scores, and facts(m, n, e) gives an element's.
template <class F, class Fragments, class Score, class Facts>
static INLINE void differentiate_softmax(Fragments &weights, Fragments &gradients, Score score, Facts facts) {
  typedef Scoring<F> Rule;
  auto each = [](auto visit) { FOR(n, Fragments::ACROSS) FOR(m, Fragments::DOWN) FOR(e, 2) visit(m, n, e); };
  auto less_expected = [&](int m, int n, int e) { return gradients.at(m, n, e) - facts(m, n, e).expected; };
  Rule::make_raw(weights);
  if constexpr (Rule::IS_CAPPED)
    each([&](int m, int n, int e) {
      gradients.at(m, n, e) = less_expected(m, n, e) * Rule::slope(weights.at(m, n, e));
    });
  score(weights);
  each([&](int m, int n, int e) {
    f32 &weight = weights.at(m, n, e), &gradient = gradients.at(m, n, e);
    weight = Rule::weight(weight, facts(m, n, e).shift, facts(m, n, e).log2_total);
    gradient = (Rule::IS_CAPPED ? gradient : less_expected(m, n, e)) * weight;
  });
}

// A warp has 16 rows, and a quad of lanes two of them.
template <class F> struct FactFinder {
  typedef typename F::Type Type;
  typedef typename Type::Raw Raw;
  typedef MmaFragments<Type, 2, 2> Scores;
  static constexpr int ROWS = KeyHead<F>::ROWS, HELD = F::THREADS / 2, STREAMED = 16;
  static constexpr int WIDTH = (F::KEY_SIZE + 15) / 16 * 16;

  KeyHead<F> head;
  int first, own; // rows of the block and of the warp
  RowFacts facts[2];

  INLINE void find(int m, const Raw *out, const Raw *d_out, const f32 *logarithms) {
    constexpr int RUN = F::Out::RUN < F::DOut::RUN ? F::Out::RUN : F::DOut::RUN;
    const int row = least(own + Scores::row(m), ROWS - 1);
    f32 expected = 0;
#pragma unroll 4
    for (int start = 0; start < F::VALUE_SIZE; start += 4 * RUN) {
      const int column = start + threadIdx.x % 4 * RUN;
      const bool is_live = F::VALUE_SIZE % (4 * RUN) == 0 || column < F::VALUE_SIZE;
      auto a = read_run<RUN, Raw>({out + head.template row_at<typename F::Out>(row, column), is_live});
      auto b = read_run<RUN, Raw>({d_out + head.template row_at<typename F::DOut>(row, column), is_live});
      FOR(e, RUN) expected = fmaf(Type::widen(a[e]), Type::widen(b[e]), expected);
    }
    facts[m] = {shift_for(logarithms[head.template row_at<typename F::Logarithms>(row)]), 0, expected};
  }

  // Replaces the saved logsumexp with the top score and the total, by the online softmax.
  INLINE void recount(const Raw *q, const Raw *k, const f32 *sinks, const FunctionArrays<F> &arrays) {
    typedef Tile<Type, STREAMED, WIDTH> Stage;
    struct Shared {
      Tile<Type, HELD, WIDTH> queries;
      Stage stages[2];
    } &shared = *(Shared *)dynamic_shared();
    static_assert(sizeof shared <= F::SHARED_BYTES);

    f32 top[2], total[2]; // of this lane's keys
    FOR(m, 2) {
      const bool has_sink = F::HAS_SINKS && threadIdx.x % 4 == 0;
      top[m] = has_sink ? sinks[head.query(own + Scores::row(m)).head] / Scoring<F>::unit() : HIDDEN;
      total[m] = has_sink;
    }
    auto raise = [&](int m, f32 score) {
      const f32 highest = fmaxf(top[m], score);
      total[m] *= Scoring<F>::weight(top[m], shift_for(highest));
      top[m] = highest;
    };
    const Range rows = {first, least(first + HELD, +ROWS)}, keys = head.keys_seen_by(rows);
    head.template fetch_rows<typename F::Q, F::KEY_SIZE>(shared.queries, q, first, rows);
    auto fetch = [&](Stage &stage, int step) {
      head.template fetch_keys<typename F::K, F::KEY_SIZE>(stage, k, keys.first + step * STREAMED, keys);
    };
    const int steps = (most(keys.end - keys.first, 0) + STREAMED - 1) / STREAMED;
    run_pipeline(shared.stages, steps, fetch, [&](const Stage &stage, int step) {
      Scores scores;
      scores.add_row_products(shared.queries.rows + (own - first), stage.rows);
      Scoring<F>::make_raw(scores);
      head.template score<false>(scores, arrays, own, keys.first + step * STREAMED);
      scores.each([&](f32 score, int m, int) {
        raise(m, score);
        total[m] += Scoring<F>::weight(score, shift_for(top[m]));
      });
    });
    FOR(m, 2) {
      FOR(level, 2) raise(m, __shfl_xor_sync(ALL_LANES, top[m], 1 << level));
      const f32 whole = sum_of_lanes<4>(total[m]);
      facts[m].shift = shift_for(top[m]);
      facts[m].log2_total = whole == 0 ? 0 : log2f(whole);
    }
  }

  INLINE void store(FactsOfPair *all, int row, RowFacts found) const {
    FactsOfPair &pair = all[facts_index<F>(head.query(row))];
    const int which = head.token(row) & 1;
    pair.shift[which] = found.shift, pair.log2_total[which] = found.log2_total;
    pair.expected[which] = found.expected;
  }
};

template <class F, class... Arrays>
INLINE void find_row_facts(const typename F::Type::Raw *q, const typename F::Type::Raw *k, const f32 *sinks,
                           const int *offsets, const typename F::Type::Raw *out, const f32 *logarithms,
                           const typename F::Type::Raw *d_out, FactsOfPair *all, Arrays... arrays) {
  typedef FactFinder<F> Finder;
  unsigned block = blockIdx.x;
  const int first = take_digit(block, (Finder::ROWS + Finder::HELD - 1) / Finder::HELD) * Finder::HELD;
  Finder finder = {KeyHead<F>(block, offsets), first, first + int(threadIdx.x / 32 * 16)};
  bool is_rounded = false;
  FOR(m, 2) finder.find(m, out, d_out, logarithms);
  FOR(m, 2) {
    is_rounded |= fabsf(finder.facts[m].shift) > F::LARGEST_EXACT_LOGSUMEXP;
    finder.facts[m].shift *= 1 / Scoring<F>::unit();
    finder.facts[m].expected = sum_of_lanes<4>(finder.facts[m].expected);
  }
  if (__syncthreads_or(is_rounded)) finder.recount(q, k, sinks, {{arrays...}});
  FOR(m, 2) {
    const int row = finder.own + Finder::Scores::row(m);
    if (row < Finder::ROWS && threadIdx.x % 4 == 0) finder.store(all, row, finder.facts[m]);
  }
  if (first == 0)
    for (int row = Finder::ROWS + threadIdx.x; row < F::FACT_TOKENS * F::GROUP; row += F::THREADS)
      finder.store(all, row, {0, 0, 0});
}
