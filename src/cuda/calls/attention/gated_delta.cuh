// GATED_DELTA, the recurrence of Gated DeltaNet (https://arxiv.org/abs/2412.06464). Each row of a head's
// state evolves on its own, so a thread group of lanes keeps a few rows in registers while tiles of tokens
// stream past. F is the form that gated_delta.c describes.
#pragma once

#include "tiles.cuh"

// A lane's share of a vector of the key's size: runs of four, dealt out to the thread group in turn.
template <class F> struct KeyShare {
  static constexpr int COUNT = F::KEY_WIDTH / F::THREAD_GROUP;
  f32 element[COUNT];

  static INLINE int column(int i) {
    return (i / 4 * F::THREAD_GROUP + threadIdx.x % F::THREAD_GROUP) * 4 + i % 4;
  }

  INLINE void load(const f32 *tile_row) {
    FOR(i, COUNT / 4) {
      Run<f32, 4> run = *(const Run<f32, 4> *)&tile_row[column(4 * i)];
      FOR(e, 4) element[4 * i + e] = run[e];
    }
  }

  INLINE f32 dot(const KeyShare &other) const {
    f32 sums[2] = {};
    FOR(i, COUNT) sums[i % 2] = fmaf(element[i], other.element[i], sums[i % 2]);
    return sum_of_lanes<F::THREAD_GROUP>(sums[0] + sums[1]);
  }
};

template <class F>
INLINE void gated_delta(const f32 *q, const f32 *k, const f32 *v, const f32 *decays, const f32 *rates,
                        const f32 *state, f32 *y, f32 *new_state) {
  typedef KeyShare<F> Share;
  constexpr int BLOCK_ROWS = F::THREADS / F::THREAD_GROUP * F::GROUP_ROWS;
  struct Stage {
    Tile<Tiled_float32, F::TILE_TOKENS, F::KEY_WIDTH> queries, keys;
    Tile<Tiled_float32, F::TILE_TOKENS, BLOCK_ROWS> values;
    Tile<Tiled_float32, F::TILE_TOKENS, 2> gates; // the decay and the rate
  };
  auto &stages = *(Stage(*)[F::STAGES])dynamic_shared();
  static_assert(sizeof stages <= F::SHARED_BYTES);

  unsigned batch = blockIdx.x;
  const int first_row = take_digit(batch, (F::VALUE_SIZE + BLOCK_ROWS - 1) / BLOCK_ROWS) * BLOCK_ROWS;
  const int head = take_digit(batch, F::HEADS), key_head = head / F::GROUP;
  const int in_block = threadIdx.x / F::THREAD_GROUP * F::GROUP_ROWS, row = first_row + in_block;
  auto is_in_state = [&](int r, int i) { return row + r < F::VALUE_SIZE && Share::column(i) < F::KEY_SIZE; };

  Share rows[F::GROUP_ROWS];
  FOR(r, F::GROUP_ROWS) FOR(i, Share::COUNT) {
    rows[r].element[i] = is_in_state(r, i) ? state[F::State::at(batch, head, row + r, Share::column(i))] : 0;
  }

  auto fetch = [&](Stage &stage, int step) {
    const int first = step * F::TILE_TOKENS;
    auto fetch_tokens = [&](auto &tile, auto strides, const f32 *array, int head, int start, int end) {
      tile.template fetch<F::THREADS, decltype(strides)::RUN>([&](int i, int column) {
        return Source<f32>{array + strides.at(batch, first + i, head, start + column),
                           first + i < F::TOKENS && start + column < end};
      });
    };
    fetch_tokens(stage.queries, typename F::Q(), q, key_head, 0, F::KEY_SIZE);
    fetch_tokens(stage.keys, typename F::K(), k, key_head, 0, F::KEY_SIZE);
    fetch_tokens(stage.values, typename F::V(), v, head, first_row, F::VALUE_SIZE);
    stage.gates.template fetch<F::THREADS, 1>([&](int i, int is_rate) {
      return Source<f32>{is_rate ? rates + F::Rates::at(batch, first + i, head)
                                 : decays + F::Decays::at(batch, first + i, head),
                         first + i < F::TOKENS};
    });
  };
  run_pipeline(
      stages, (F::TOKENS + F::TILE_TOKENS - 1) / F::TILE_TOKENS, fetch, [&](const Stage &stage, int step) {
        const int first = step * F::TILE_TOKENS, count = least<int>(F::TOKENS - first, F::TILE_TOKENS);
#pragma unroll 4
        for (int t = 0; t < count; t++) {
          Share query, key;
          query.load(stage.queries.rows[t]), key.load(stage.keys.rows[t]);
          f32 decay = stage.gates.rows[t][0], rate = stage.gates.rows[t][1], reads[F::GROUP_ROWS];
          FOR(r, F::GROUP_ROWS) {
            FOR(i, Share::COUNT) rows[r].element[i] *= decay;
            f32 change = rate * (stage.values.rows[t][in_block + r] - rows[r].dot(key));
            FOR(i, Share::COUNT) {
              // The padding must stay 0 even if the change is infinite.
              if (F::KEY_SIZE == F::KEY_WIDTH || Share::column(i) < F::KEY_SIZE)
                rows[r].element[i] = fmaf(change, key.element[i], rows[r].element[i]);
            }
            reads[r] = rows[r].dot(query);
          }
          FOR(r, F::GROUP_ROWS) {
            if (threadIdx.x % F::THREAD_GROUP == 0 && row + r < F::VALUE_SIZE)
              y[F::Y::at(batch, first + t, head, row + r)] = reads[r];
          }
        }
      });

  FOR(r, F::GROUP_ROWS) FOR(i, Share::COUNT) {
    if (is_in_state(r, i))
      new_state[F::NewState::at(batch, head, row + r, Share::column(i))] = rows[r].element[i];
  }
}
