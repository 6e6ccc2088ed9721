// A stable merge sort of short rows in shared memory. A thread group of threads takes each row: every thread
// sorts its own items in registers, and then sorted runs are merged in pairs.
#pragma once

#include "sort_order.cuh"

template <class Key, int ITEMS> struct SortItems {
  Key keys[ITEMS];
  unsigned short positions[ITEMS];

  // Only neighbours trade places, so equal keys keep their order.
  __device__ __forceinline__ void sort() {
#pragma unroll
    for (int round = 0; round < ITEMS; round++)
#pragma unroll
      for (int i = round % 2; i + 1 < ITEMS; i += 2)
        if (keys[i + 1] < keys[i]) {
          Key key = keys[i];
          unsigned short position = positions[i];
          keys[i] = keys[i + 1], positions[i] = positions[i + 1];
          keys[i + 1] = key, positions[i + 1] = position;
        }
  }

  // Takes the items from `skipped` on of the merger of the two runs of length `run` that start at `from`.
  __device__ __forceinline__ void merge(const Key *from, const unsigned short *from_positions, int run,
                                        int skipped) {
    int low = skipped > run ? skipped - run : 0, high = skipped < run ? skipped : run;
    while (low < high) {
      int middle = (low + high) / 2;
      if (from[run + skipped - 1 - middle] < from[middle])
        high = middle;
      else
        low = middle + 1;
    }
    int left = low, right = run + skipped - low;
    auto key_at = [&](int at) { return from[at < 2 * run ? at : 0]; };
    Key left_key = key_at(left), right_key = key_at(right);
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      bool takes_right = right < 2 * run && (left >= run || right_key < left_key);
      int taken = takes_right ? right++ : left++;
      keys[i] = takes_right ? right_key : left_key;
      positions[i] = from_positions[taken];
      Key next = key_at(taken + 1);
      left_key = takes_right ? left_key : next;
      right_key = takes_right ? next : right_key;
    }
  }

  __device__ __forceinline__ void store(Key *to, unsigned short *to_positions) const {
#pragma unroll
    for (int i = 0; i < ITEMS; i++) to[i] = keys[i], to_positions[i] = positions[i];
  }
};

template <class Order, class Source, int THREADS, int THREAD_GROUP, int ITEMS>
static __device__ void merge_sort(const typename Order::Bits *source, typename Order::Bits *values,
                                  u32 *positions) {
  using Bits = typename Order::Bits;
  constexpr int SLOTS =
      THREAD_GROUP * ITEMS; // of a row; those past its end hold the last key, and so stay there
  __shared__ Bits keys[THREADS * ITEMS];
  __shared__ unsigned short origins[THREADS * ITEMS];
  const i64 first_row = (i64)blockIdx.x * (THREADS / THREAD_GROUP);
  const int mine = threadIdx.x * ITEMS;
  auto synchronize = [](int threads) { threads <= 32 ? __syncwarp() : __syncthreads(); };

#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    int slot = i * THREADS + threadIdx.x, position = slot % SLOTS;
    i64 row = first_row + slot / SLOTS;
    keys[slot] = row < Source::COUNT && position < Source::LENGTH
                     ? Order::key(source[Source::place(row, position)])
                     : LAST_KEY<Bits>;
  }
  __syncthreads();

  SortItems<Bits, ITEMS> items;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) items.keys[i] = keys[mine + i], items.positions[i] = mine % SLOTS + i;
  items.sort();
  items.store(keys + mine, origins + mine);
#pragma unroll 1
  for (int threads = 2; threads <= THREAD_GROUP; threads *= 2) {
    int start = (threadIdx.x & -threads) * ITEMS;
    synchronize(threads);
    items.merge(keys + start, origins + start, threads / 2 * ITEMS, mine - start);
    synchronize(threads);
    items.store(keys + mine, origins + mine);
  }
  __syncthreads();

#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    int slot = i * THREADS + threadIdx.x, position = slot % SLOTS;
    i64 row = first_row + slot / SLOTS;
    if (row >= Source::COUNT || position >= Source::LENGTH) continue;
    if (values) values[row * Source::LENGTH + position] = source[Source::place(row, origins[slot])];
    if (positions) positions[row * Source::LENGTH + position] = origins[slot];
  }
}
