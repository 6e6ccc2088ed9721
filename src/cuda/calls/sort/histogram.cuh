// A scatter that adds 32-bit integers into a small table. Their order does not matter, so each block adds its
// share to a table of its own in shared memory with atomics, and that to the result.
#pragma once

#include "scatter.cuh"

template <class Key, class KeyStrides, class UpdateStrides, class Size, int THREADS>
static __device__ void histogram(const Key *keys, const u32 *updates, u32 *result) {
  constexpr int TABLE = Size::BATCH * Size::ROWS * Size::WIDTH, IN_FLIGHT = 8;
  constexpr u64 ITEMS = Size::BATCH * Size::SLOTS * Size::WIDTH;
  __shared__ u32 table[TABLE];
  for (int i = threadIdx.x; i < TABLE; i += THREADS) table[i] = 0;
  __syncthreads();
  for (u64 first = (u64)blockIdx.x * IN_FLIGHT * THREADS + threadIdx.x; first < ITEMS;
       first += (u64)gridDim.x * IN_FLIGHT * THREADS) {
    u32 places[IN_FLIGHT], values[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
      const bool exists = first + i * THREADS < ITEMS;
      const u64 item = exists ? first + i * THREADS : first;
      const u64 batch = Size::BATCH > 1 ? item / (Size::SLOTS * Size::WIDTH) : 0, column = item % Size::WIDTH;
      const u64 slot = item / Size::WIDTH - batch * Size::SLOTS;
      places[i] = (batch * Size::ROWS + keys[KeyStrides::place(batch, slot, column)]) * Size::WIDTH + column;
      values[i] = exists ? updates[UpdateStrides::place(batch, slot, column)] : 0;
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) atomicAdd(&table[places[i]], values[i]);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < TABLE; i += THREADS)
    if (table[i]) atomicAdd(&result[i], table[i]);
}
