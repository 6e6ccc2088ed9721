// ATTENTION as flash attention (https://arxiv.org/abs/2307.08691). A block holds a tile of rows and streams
// keys past it. Where rows are few, its warps share out each tile of keys, and several blocks may share out
// the keys; their parts are merged. The latter is Flash-Decoding:
// https://crfm.stanford.edu/2023/10/12/flashdecoding.html
#pragma once

#include "attention_rules.cuh"

// A row's weights and weighted values, summed over some of its keys and relative to the top score among them.
template <int WIDTH> struct alignas(8) RowPart { f32 values[WIDTH], top, total; };

template <class F> struct AttentionResults {
  typedef typename F::Type Type;
  KeyHead<F> head;
  const f32 *sinks;
  typename Type::Raw *out;
  f32 *logarithms, *sink_shares;

  // Adds the sink. Gives the factor that turns the row's weighted values into results.
  INLINE f32 finish_row(int row, f32 top, f32 total, bool stores_logarithm) const {
    const i64 at = head.template row_at<typename F::Logarithms>(row);
    f32 factor = 1;
    if (F::HAS_SINKS) {
      f32 sink = sinks[head.query_head(row)], both = fmaxf(top, sink);
      factor = weight_of<F>(top, shift_for(both));
      f32 weight = weight_of<F>(sink, shift_for(both));
      total = total * factor + weight;
      top = both;
      if (stores_logarithm) sink_shares[at] = total == 0 ? 0 : weight / total;
    }
    if (stores_logarithm) logarithms[at] = top + logf(total);
    return total == 0 ? 0 : factor / total;
  }

  INLINE void store(int row, int column, RowPart<1> whole) const {
    f32 factor = finish_row(row, whole.top, whole.total, column == 0);
    out[head.template row_at<typename F::Out>(row, column)] = Type::pack(whole.values[0] * factor);
  }
};

template <class F, int COUNT, class Part>
static INLINE RowPart<1> merge_column(const Part *parts, int column) {
  RowPart<1> whole = {{0}, HIDDEN, 0};
#pragma unroll 8
  for (int i = 0; i < COUNT; i++) whole.top = fmaxf(whole.top, parts[i].top);
#pragma unroll 8
  for (int i = 0; i < COUNT; i++) {
    f32 factor = weight_of<F>(parts[i].top, shift_for(whole.top));
    whole.values[0] = fmaf(factor, parts[i].values[column], whole.values[0]);
    whole.total = fmaf(factor, parts[i].total, whole.total);
  }
  return whole;
}

// A warp's rows. Each lane has its own share of their totals until the end.
template <class F> struct RunningSoftmax {
  MmaFragments<typename F::Type, F::M_FRAGMENTS, F::VALUE_SLICE / 8> values;
  f32 top[F::M_FRAGMENTS], total[F::M_FRAGMENTS] = {};

  INLINE RunningSoftmax() { FOR(d, F::M_FRAGMENTS) top[d] = HIDDEN; }

  // Turns scores into weights, and rescales what has been summed so far to match.
  template <class Scores> INLINE void weigh(Scores &scores) {
    f32 highest[F::M_FRAGMENTS], factor[F::M_FRAGMENTS];
    bool has_risen = false;
    FOR(d, F::M_FRAGMENTS) highest[d] = top[d];
    scores.each([&](f32 score, int d, int) { highest[d] = fmaxf(highest[d], score); });
    FOR(d, F::M_FRAGMENTS) {
      FOR(level, 2) highest[d] = fmaxf(highest[d], __shfl_xor_sync(ALL_LANES, highest[d], 1 << level));
      factor[d] = weight_of<F>(top[d], shift_for(highest[d]));
      has_risen |= highest[d] != top[d];
      top[d] = highest[d];
      total[d] *= factor[d];
    }
    if (__any_sync(ALL_LANES, has_risen)) values.each([&](f32 &value, int d, int) { value *= factor[d]; });
    scores.each([&](f32 &score, int d, int) { total[d] += score = weight_of<F>(score, shift_for(top[d])); });
  }
};

template <class F>
INLINE void attend(const typename F::Type::Raw *q, const typename F::Type::Raw *k,
                   const typename F::Type::Raw *v, const typename F::Type::Raw *new_k,
                   const typename F::Type::Raw *new_v, const void *mask, const f32 *sinks, const int *offsets,
                   typename F::Type::Raw *out, f32 *logarithms, f32 *sink_shares,
                   RowPart<F::VALUE_SIZE> *split_parts) {
  typedef typename F::Type Type;
  constexpr int ROWS = KeyHead<F>::ROWS, WARP_ROWS = F::M_FRAGMENTS * 8, TILE_ROWS = WARP_ROWS * F::ROW_WARPS;
  constexpr int TILE_KEYS = F::WARP_KEYS * F::KEY_WARPS, ROW_TILES = (ROWS + TILE_ROWS - 1) / TILE_ROWS;
  struct Stage {
    Tile<Type, TILE_KEYS, F::KEY_WIDTH> keys;
    Tile<Type, TILE_KEYS, F::VALUE_SLICE> values;
  };
  struct Shared {
    Tile<Type, TILE_ROWS, F::KEY_WIDTH> queries;
    Stage stages[F::STAGES];
  } &shared = *(Shared *)dynamic_shared();
  static_assert(sizeof shared <= F::SHARED_BYTES);

  // The last rows see the most keys, so they start first.
  unsigned block = blockIdx.x;
  const int first_column = take_digit(block, F::SLICES) * F::VALUE_SLICE,
            split = take_digit(block, F::SPLITS);
  const int first_row = (ROW_TILES - 1 - take_digit(block, ROW_TILES)) * TILE_ROWS;
  const KeyHead<F> head(block, mask, offsets);
  const Range rows = {first_row, least(first_row + TILE_ROWS, ROWS)}, keys = head.keys_seen_by(rows);
  const int all_steps = (most(keys.end - keys.first, 0) + TILE_KEYS - 1) / TILE_KEYS;
  const int first_step = (i64)all_steps * split / F::SPLITS,
            end_step = (i64)all_steps * (split + 1) / F::SPLITS;
  const int warp = threadIdx.x / 32, key_warp = warp % F::KEY_WARPS;
  const int warp_row = warp / F::KEY_WARPS * WARP_ROWS, warp_key = key_warp * F::WARP_KEYS;
  auto first_key = [&](int step) { return keys.first + (first_step + step) * TILE_KEYS; };

  RunningSoftmax<F> softmax;
  head.template fetch_rows<typename F::Q, F::KEY_SIZE>(shared.queries, q, first_row, rows);
  auto fetch = [&](Stage &stage, int step) {
    if constexpr (F::CACHED < F::KEYS)
      if (first_key(step) + TILE_KEYS > F::CACHED) {
        head.template fetch_across<typename F::K, typename F::NewK, F::KEY_SIZE>(
            stage.keys, k, new_k, first_key(step), keys.end, 0);
        head.template fetch_across<typename F::V, typename F::NewV, F::VALUE_SIZE>(
            stage.values, v, new_v, first_key(step), keys.end, first_column);
        return;
      }
    head.template fetch_keys<typename F::K, F::KEY_SIZE>(stage.keys, k, first_key(step), keys);
    head.template fetch_keys<typename F::V, F::VALUE_SIZE>(stage.values, v, first_key(step), keys,
                                                           first_column);
  };
  run_pipeline(shared.stages, end_step - first_step, fetch, [&](const Stage &stage, int step) {
    const int row = first_row + warp_row, key = first_key(step) + warp_key;
    MmaFragments<Type, F::M_FRAGMENTS, F::WARP_KEYS / 8> scores;
    scores.add_row_products(shared.queries.rows + warp_row, stage.keys.rows + warp_key);
    scores.each([&](f32 &x, int, int) { x = head.score(x); });
    if (!head.is_plain({row, row + WARP_ROWS}, {key, key + F::WARP_KEYS}))
      scores.each([&](f32 &x, int d, int column) { x = head.masked(x, row + scores.row(d), key + column); });
    softmax.weigh(scores);
    softmax.values.add_weighted_rows(scores, stage.values.rows + warp_key, 0);
  });
  FOR(d, F::M_FRAGMENTS) softmax.total[d] = sum_of_lanes<4>(softmax.total[d]);

  const AttentionResults<F> results = {head, sinks, out, logarithms, sink_shares};
  const int columns = least<int>(F::VALUE_SIZE - first_column, F::VALUE_SLICE);
  const bool leads_quad = threadIdx.x % 4 == 0;
  if constexpr (F::KEY_WARPS == 1 && F::SPLITS == 1) {
    FOR(d, F::M_FRAGMENTS) {
      int row = first_row + warp_row + softmax.values.row(d);
      if (row >= ROWS) continue;
      f32 factor = results.finish_row(row, softmax.top[d], softmax.total[d], leads_quad && first_column == 0);
      softmax.values.template store_row<Type, (F::Out::RUN > 1)>(
          d, out + head.template row_at<typename F::Out>(row, first_column), columns, factor);
    }
  } else {
    auto &parts = *(RowPart<F::VALUE_SLICE>(*)[TILE_ROWS][F::KEY_WARPS])dynamic_shared();
    static_assert(sizeof parts <= F::SHARED_BYTES);
    FOR(d, F::M_FRAGMENTS) {
      auto &part = parts[warp_row + softmax.values.row(d)][key_warp];
      softmax.values.template store_row<Tiled_float32, true>(d, part.values, F::VALUE_SLICE);
      if (leads_quad) part.top = softmax.top[d], part.total = softmax.total[d];
    }
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < (rows.end - first_row) * columns; i += F::THREADS) {
      int row = first_row + i / columns, column = first_column + i % columns;
      RowPart<1> merged = merge_column<F, F::KEY_WARPS>(parts[i / columns], i % columns);
      if (F::SPLITS == 1) {
        results.store(row, column, merged);
        continue;
      }
      auto &part = split_parts[((i64)block * ROWS + row) * F::SPLITS + split];
      part.values[column] = merged.values[0];
      if (column == 0) part.top = merged.top, part.total = merged.total;
    }
  }
}

// A thread for each element of the result.
template <class F>
INLINE void merge_splits(const RowPart<F::VALUE_SIZE> *parts, const f32 *sinks, const int *offsets,
                         typename F::Type::Raw *out, f32 *logarithms, f32 *sink_shares) {
  u64 index = thread_number();
  const int column = take_digit(index, F::VALUE_SIZE);
  parts += index * F::SPLITS;
  const int row = take_digit(index, KeyHead<F>::ROWS);
  if (index >= F::BATCH * F::KEY_HEADS) return;
  const AttentionResults<F> results = {KeyHead<F>(index, nullptr, offsets), sinks, out, logarithms,
                                       sink_shares};
  results.store(row, column, merge_column<F, F::SPLITS>(parts, column));
}
