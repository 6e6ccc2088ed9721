// A stable counting sort of a contraction's rows by their experts, for the grouped GEMM of a mixture of
// experts (MoE), cut in tiles. Each block sees all the indices, and writes what belongs to one expert, so
// none waits for another.
#pragma once

#include "work.cuh"

template <class F> static INLINE void sort_by_expert(const Operands<F::CORES> &in) {
  constexpr int TILE = F::IS_SWAPPED ? F::TILE_B : F::TILE_A, THREADS = F::SORT_THREADS, WARPS = THREADS / 32;
  constexpr int ROUNDS = (F::BATCH + THREADS - 1) / THREADS;
  __shared__ int counts[F::EXPERTS], found_by_warp[WARPS], rows_before, tiles_before;
  const int expert = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32,
            first = warp * ROUNDS * 32 + lane;
  auto expert_of = [&](int batch) { return batch < F::BATCH ? in.groups[F::group_at(batch)] : F::EXPERTS; };
  auto tiles_of = [](int count) { return (count * F::M + TILE - 1) / TILE; };

  for (int i = threadIdx.x; i <= expert; i += THREADS) counts[i] = 0;
  if (threadIdx.x == 0) rows_before = tiles_before = 0;
  __syncthreads();
  wait_for_dependencies();
  int found = 0;
#pragma unroll 8
  for (int round = 0; round < ROUNDS; round++) {
    const int other = expert_of(first + 32 * round);
    if (other <= expert) atomicAdd(&counts[other], 1);
    found += __popc(__ballot_sync(ALL_LANES, other == expert));
  }
  if (lane == 0) found_by_warp[warp] = found;
  __syncthreads();
  for (int i = threadIdx.x; i < expert; i += THREADS)
    atomicAdd(&rows_before, counts[i] * F::M), atomicAdd(&tiles_before, tiles_of(counts[i]));
  __syncthreads();

  const int tiles = tiles_of(counts[expert]), end = rows_before + counts[expert] * F::M;
  for (int i = threadIdx.x; i < tiles; i += THREADS)
    in.sorted.tiles[tiles_before + i] = {expert, rows_before + i * TILE,
                                         least(rows_before + (i + 1) * TILE, end)};
  if (expert == F::EXPERTS - 1 && threadIdx.x == 0) *in.sorted.tile_count = tiles_before + tiles;
  if (!found) return;

  int place = rows_before;
  for (int earlier = 0; earlier < warp; earlier++) place += found_by_warp[earlier] * F::M;
#pragma unroll 4
  for (int round = 0; round < ROUNDS; round++) {
    const int batch = first + 32 * round;
    const unsigned matches = __ballot_sync(ALL_LANES, expert_of(batch) == expert);
    if (matches >> lane & 1) {
      const int own = place + __popc(matches & ((1u << lane) - 1)) * F::M;
      const i64 matrix = F::X::matrix_bytes(0, F::GATHERS_X ? in.x_places[F::x_place_at(batch)] : batch);
      for (int m = 0; m < F::M; m++) {
        in.sorted.rows[own + m] = batch * F::M + m;
        in.sorted.x_offsets[own + m] =
            (matrix + m * F::X::line_bytes(0)) / sizeof(typename F::X::Format::Raw);
      }
    }
    place += __popc(matches) * F::M;
  }
}
