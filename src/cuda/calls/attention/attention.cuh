// ATTENTION as flash attention (https://arxiv.org/abs/2307.08691). A block holds a tile of rows and streams
// keys past it. Where rows are few, its warps share out each tile of keys, and several blocks may share out
// the keys; their parts are merged. The latter is Flash-Decoding:
// https://crfm.stanford.edu/2023/10/12/flashdecoding.html
#pragma once

#include "caches.cuh"
#include "online_softmax.cuh"

// A row's weights and weighted values, summed over some of its keys and relative to the top score among them.
template <int WIDTH> struct alignas(8) RowPart { f32 values[WIDTH], top, total; };

template <class F>
static INLINE void store_merged(const AttentionResults<F> &results, Query query, int column,
                                RowPart<1> whole) {
  const f32 factor = results.finish_row(query, whole.top, whole.total, column == 0);
  results.out[query.in<typename F::Out>(column)] =
      F::Type::pack(results.is_zeroed(factor) ? 0 : whole.values[0] * factor);
}

template <class F, int COUNT, class Part>
static INLINE RowPart<1> merge_column(const Part *parts, int column) {
  RowPart<1> whole = {{0}, HIDDEN, 0};
#pragma unroll 8
  for (int i = 0; i < COUNT; i++) whole.top = fmaxf(whole.top, parts[i].top);
#pragma unroll 8
  for (int i = 0; i < COUNT; i++) {
    f32 factor = Scoring<F>::weight(parts[i].top, shift_for(whole.top));
    whole.values[0] = fmaf(factor, parts[i].values[column], whole.values[0]);
    whole.total = fmaf(factor, parts[i].total, whole.total);
  }
  return whole;
}

template <class F, class... Arrays>
INLINE void attend(const typename F::Type::Raw *q, const void *k, const void *v, const void *second_k,
                   const void *second_v, const void *third_k, const void *third_v, const f32 *sinks,
                   const int *offsets, typename F::Type::Raw *out, f32 *logarithms, f32 *sink_shares,
                   RowPart<F::VALUE_SIZE> *split_parts, Arrays... arrays) {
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
  const KeyHead<F> head(block, offsets);
  const FunctionArrays<F> mask = {{arrays...}};
  const Range rows = {first_row, least(first_row + TILE_ROWS, ROWS)}, keys = head.keys_seen_by(rows);
  const int all_steps = (most(keys.end - keys.first, 0) + TILE_KEYS - 1) / TILE_KEYS;
  const int first_step = (i64)all_steps * split / F::SPLITS,
            end_step = (i64)all_steps * (split + 1) / F::SPLITS;
  const int warp = threadIdx.x / 32, key_warp = warp % F::KEY_WARPS;
  const int warp_row = warp / F::KEY_WARPS * WARP_ROWS, warp_key = key_warp * F::WARP_KEYS;
  auto first_key = [&](int step) { return keys.first + (first_step + step) * TILE_KEYS; };

  OnlineSoftmax<F, F::M_FRAGMENTS> softmax;
  MmaFragments<Type, F::M_FRAGMENTS, F::VALUE_SLICE / 8> values;
  head.template fetch_rows<typename F::Q, F::KEY_SIZE>(shared.queries, q, first_row, rows);
  const Range own_keys = {keys.first, least(keys.end, first_key(end_step - first_step))};
  CacheReader<F, typename F::Keys, F::KEY_SIZE, TILE_KEYS, F::KEY_WIDTH> key_reader = {
      head, {k, {second_k, third_k}}, own_keys, 0};
  CacheReader<F, typename F::Values, F::VALUE_SIZE, TILE_KEYS, F::VALUE_SLICE> value_reader = {
      head, {v, {second_v, third_v}}, own_keys, first_column};
  key_reader.start(first_key(0)), value_reader.start(first_key(0));
  auto fetch = [&](Stage &stage, int step) {
    key_reader.fetch(stage.keys, first_key(step)), value_reader.fetch(stage.values, first_key(step));
  };
  run_pipeline(shared.stages, end_step - first_step, fetch, [&](const Stage &stage, int step) {
    const int row = first_row + warp_row, key = first_key(step) + warp_key;
    if (F::KEY_WARPS == 1 && head.template mask_hides<WARP_ROWS, F::WARP_KEYS>(mask, row, key)) return;
    MmaFragments<Type, F::M_FRAGMENTS, F::WARP_KEYS / 8> scores;
    scores.add_row_products(shared.queries.rows + warp_row, stage.keys.rows + warp_key);
    Scoring<F>::make_raw(scores);
    head.template score<false>(scores, mask, row, key);
    if (softmax.weigh(scores)) softmax.rescale(values);
    values.add_weighted_rows(scores, stage.values.rows + warp_key, 0);
  });
  softmax.join_totals();

  const AttentionResults<F> results = {sinks, out, logarithms, sink_shares};
  const int columns = least<int>(F::VALUE_SIZE - first_column, F::VALUE_SLICE);
  const bool leads_quad = threadIdx.x % 4 == 0;
  if constexpr (F::KEY_WARPS == 1 && F::SPLITS == 1) {
    FOR(d, F::M_FRAGMENTS) {
      int row = first_row + warp_row + values.row(d);
      if (row >= ROWS) continue;
      f32 factor = results.finish_row(head.query(row), softmax.top[d], softmax.total[d],
                                      leads_quad && first_column == 0);
      results.zero_if_nan(values, d, factor);
      values.template store_row<Type, (F::Out::RUN > 1)>(
          d, out + head.template row_at<typename F::Out>(row, first_column), columns, factor);
    }
  } else {
    auto &parts = *(RowPart<F::VALUE_SLICE>(*)[TILE_ROWS][F::KEY_WARPS])dynamic_shared();
    static_assert(sizeof parts <= F::SHARED_BYTES);
    FOR(d, F::M_FRAGMENTS) {
      auto &part = parts[warp_row + values.row(d)][key_warp];
      values.template store_row<Tiled_float32, true>(d, part.values, F::VALUE_SLICE);
      if (leads_quad) part.top = softmax.top[d], part.total = softmax.total[d];
    }
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < (rows.end - first_row) * columns; i += F::THREADS) {
      int row = first_row + i / columns, column = first_column + i % columns;
      RowPart<1> merged = merge_column<F, F::KEY_WARPS>(parts[i / columns], i % columns);
      if (F::SPLITS == 1) {
        store_merged(results, head.query(row), column, merged);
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
  store_merged<F>({sinks, out, logarithms, sink_shares}, KeyHead<F>(index, offsets).query(row), column,
                  merge_column<F, F::SPLITS>(parts, column));
}
