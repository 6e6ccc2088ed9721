// One pass of a stable radix sort of long rows (https://doi.org/10.1109/IPDPS.2009.5161005). A block takes
// one part of a row, and has a thread for each value of the digit. `count` tallies the part's digits; `move`
// then knows where each element goes. If the parts are many, `scan` sums their tallies in between.
#pragma once

#include "sort_order.cuh"

constexpr int DIGITS = 256, DIGIT_WARPS = DIGITS / 32; // at the most

template <int DIGIT_BITS> static __device__ __forceinline__ unsigned lanes_with_digit(unsigned digit) {
  unsigned lanes = ALL_LANES;
#pragma unroll
  for (int bit = 0; bit < DIGIT_BITS; bit++) {
    bool is_set = digit >> bit & 1;
    lanes &= __ballot_sync(ALL_LANES, is_set) ^ (is_set ? 0 : ALL_LANES);
  }
  return lanes;
}

template <class Order, class Source, int DIGIT_BITS, int ITEMS, i64 TILES_PER_PART, bool HAS_POSITIONS,
          bool SCANS>
struct RadixPass {
  using Bits = typename Order::Bits;
  static constexpr int TILE = DIGITS * ITEMS, LAST_DIGIT = (1 << DIGIT_BITS) - 1;
  static constexpr i64 LENGTH = Source::LENGTH, PART = TILE * TILES_PER_PART;
  static constexpr unsigned PARTS = (LENGTH + PART - 1) / PART;

  static __device__ i64 row() { return blockIdx.x / PARTS; }
  static __device__ i64 part_start() { return blockIdx.x % PARTS * PART; }
  static __device__ i64 part_end() { return part_start() + PART < LENGTH ? part_start() + PART : LENGTH; }
  // The counts of each part, and then those of the whole row.
  template <class T> static __device__ T *of_row(T *counts, i64 row) {
    return counts + row * (PARTS + 1) * DIGITS;
  }
  static __device__ int tile_size(i64 start) { return LENGTH - start < TILE ? (int)(LENGTH - start) : TILE; }
  // A warp's items lie together, so that ranking them one after another keeps their order.
  static __device__ int slot_of(int item) {
    return (threadIdx.x / 32 * ITEMS + item) * 32 + threadIdx.x % 32;
  }
  static __device__ unsigned digit_of(Bits x, int shift) { return Order::key(x) >> shift & LAST_DIGIT; }

  static __device__ __forceinline__ void load(const Bits *source, i64 start, Bits *elements) {
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      elements[i] = slot_of(i) < tile_size(start) ? source[Source::place(row(), start + slot_of(i))] : 0;
  }

  static __device__ void count(const Bits *source, int shift, u32 *counts) {
    __shared__ u32 tally[DIGITS];
    tally[threadIdx.x] = 0;
    __syncthreads();
    for (i64 start = part_start(); start < part_end(); start += TILE) {
      Bits elements[ITEMS];
      load(source, start, elements);
#pragma unroll
      for (int i = 0; i < ITEMS; i++)
        if (slot_of(i) < tile_size(start)) atomicAdd(&tally[digit_of(elements[i], shift)], 1u);
    }
    __syncthreads();
    of_row(counts, row())[blockIdx.x % PARTS * DIGITS + threadIdx.x] = tally[threadIdx.x];
  }

  // Each count gives way to the sum of those in earlier parts. A block takes a sector's worth of digits, and
  // each thread some parts.
  template <int THREADS> static __device__ void scan(u32 *counts) {
    constexpr unsigned SECTOR = 8, BLOCKS = (LAST_DIGIT + SECTOR) / SECTOR,
                       SHARE = (PARTS - 1) / (THREADS / SECTOR) + 1;
    __shared__ u32 warp_sums[THREADS / 32][SECTOR];
    const unsigned first = threadIdx.x / SECTOR * SHARE, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    u32 *mine = of_row(counts, blockIdx.x / BLOCKS) + blockIdx.x % BLOCKS * SECTOR + lane % SECTOR;
    u32 found[SHARE], own = 0;
#pragma unroll
    for (unsigned i = 0; i < SHARE; i++) own += found[i] = first + i < PARTS ? mine[(first + i) * DIGITS] : 0;
    u32 sum = own;
#pragma unroll
    for (unsigned distance = SECTOR; distance < 32; distance *= 2) {
      u32 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
      if (lane >= distance) sum += earlier;
    }
    if (lane >= 32 - SECTOR) warp_sums[warp][lane % SECTOR] = sum;
    __syncthreads();
    for (unsigned i = 0; i < warp; i++) sum += warp_sums[i][lane % SECTOR];
    if (threadIdx.x >= THREADS - SECTOR) mine[PARTS * DIGITS] = sum;
    sum -= own;
#pragma unroll
    for (unsigned i = 0; i < SHARE; sum += found[i++])
      if (first + i < PARTS) mine[(first + i) * DIGITS] = sum;
  }

  // Where the part's first element with this thread's digit goes.
  static __device__ i64 first_destination(const u32 *counts) {
    const u32 *mine = of_row(counts, row()) + threadIdx.x;
    i64 in_row = 0, in_earlier_parts = 0;
    if (SCANS && threadIdx.x <= LAST_DIGIT)
      in_row = mine[PARTS * DIGITS], in_earlier_parts = mine[blockIdx.x % PARTS * DIGITS];
#pragma unroll 16
    for (unsigned part = 0; !SCANS && part < PARTS; part++) {
      if (part == blockIdx.x % PARTS) in_earlier_parts = in_row;
      in_row += mine[part * DIGITS];
    }
    return row() * LENGTH + sum_before<DIGITS>(in_row) + in_earlier_parts;
  }

  // Gives each element's rank in the tile once that is sorted by digit; slots past its end rank last. Sets
  // the first rank and the count of this thread's digit.
  static __device__ __forceinline__ void rank(const Bits *elements, int size, int shift, int *ranks,
                                              int &first, int &count) {
    __shared__ int tallies[DIGIT_WARPS][DIGITS];
    int *tally = tallies[threadIdx.x / 32];
    unsigned lane = threadIdx.x % 32;
    auto digit = [&](int i) { return slot_of(i) < size ? digit_of(elements[i], shift) : LAST_DIGIT; };
#pragma unroll
    for (int i = 0; i < DIGITS; i += 32) tally[i + lane] = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      unsigned peers = lanes_with_digit<DIGIT_BITS>(digit(i));
      __syncwarp();
      ranks[i] = tally[digit(i)] + __popc(peers & ((1u << lane) - 1));
      __syncwarp();
      if (peers >> lane == 1) tally[digit(i)] = ranks[i] + 1;
    }
    __syncthreads();

    int in_earlier_warps[DIGIT_WARPS];
    count = 0;
#pragma unroll
    for (int warp = 0; warp < DIGIT_WARPS; warp++)
      in_earlier_warps[warp] = count, count += tallies[warp][threadIdx.x];
    first = sum_before<DIGITS>(count);
#pragma unroll
    for (int warp = 0; warp < DIGIT_WARPS; warp++)
      tallies[warp][threadIdx.x] = first + in_earlier_warps[warp];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ITEMS; i++) ranks[i] += tally[digit(i)];
  }

  // A tile is sorted in shared memory first, so that neighbouring threads write neighbouring elements. The
  // first pass has no `source_positions`, and the last may have no `values`.
  static __device__ void move(const Bits *source, const u32 *source_positions, int shift, const u32 *counts,
                              Bits *values, u32 *positions) {
    __shared__ Bits sorted[TILE];
    __shared__ u32 sorted_positions[HAS_POSITIONS ? TILE : 1];
    __shared__ i64 rank_to_destination[DIGITS];
    i64 destination = first_destination(counts);
    for (i64 start = part_start(); start < part_end(); start += TILE) {
      Bits elements[ITEMS];
      int ranks[ITEMS], size = tile_size(start), first, count;
      load(source, start, elements);
      if (HAS_POSITIONS && source_positions && threadIdx.x * 32 < size)
        prefetch_to_l2(source_positions + row() * LENGTH + start + threadIdx.x * 32);
      rank(elements, size, shift, ranks, first, count);
      rank_to_destination[threadIdx.x] = destination - first;
      destination += count;
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        i64 position = start + slot_of(i);
        sorted[ranks[i]] = elements[i];
        if (HAS_POSITIONS && slot_of(i) < size)
          sorted_positions[ranks[i]] =
              source_positions ? source_positions[row() * LENGTH + position] : (u32)position;
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        int rank = i * DIGITS + threadIdx.x;
        if (rank >= size) continue;
        i64 to = rank_to_destination[digit_of(sorted[rank], shift)] + rank;
        if (values) values[to] = sorted[rank];
        if (HAS_POSITIONS) positions[to] = sorted_positions[rank];
      }
    }
  }
};
