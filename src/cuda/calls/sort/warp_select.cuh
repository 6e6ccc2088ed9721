// The first or last few places of each sorted row, for short rows. A warp holds a row in its registers, and
// takes the best that is left in each round.
#pragma once

#include "sort_order.cuh"

template <class T> static __device__ __forceinline__ T least_of_warp(T x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) <= 4) return (T)__reduce_min_sync(ALL_LANES, (unsigned)x);
#endif
#pragma unroll
  for (int bit = 16; bit; bit /= 2) {
    T other = (T)__shfl_xor_sync(ALL_LANES, +x, bit);
    x = other < x ? other : x;
  }
  return x;
}

// Gives COUNT places from FIRST on. With FROM_END it reads the row backwards and inverts the keys, which
// mirrors a stable order.
template <class Order, i64 ROWS, int LENGTH, int FIRST, int COUNT, bool FROM_END>
static __device__ void warp_select(const typename Order::Bits *source, typename Order::Bits *values,
                                   u32 *positions) {
  using Bits = typename Order::Bits;
  constexpr int ITEMS = (LENGTH + 31) / 32, ROUNDS = FROM_END ? LENGTH - FIRST : FIRST + COUNT;
  static_assert(ITEMS <= 32 && ROUNDS <= 32);
  const i64 row = thread_number() / 32;
  const unsigned lane = threadIdx.x % 32;
  if (row >= ROWS) return;
  source += row * LENGTH;
  auto mirrored = [](unsigned place) { return FROM_END ? LENGTH - 1 - place : place; };

  Bits keys[ITEMS];
  unsigned taken = 0; // a bit for each item
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    bool exists = i * 32 + lane < LENGTH;
    Bits key = Order::key(exists ? source[mirrored(i * 32 + lane)] : 0);
    keys[i] = FROM_END ? ~key : key;
    taken |= (unsigned)!exists << i;
  }

  unsigned found = 0; // in the round that has this lane's number
#pragma unroll 1
  for (unsigned round = 0; round < ROUNDS; round++) {
    Bits best = LAST_KEY<Bits>;
    unsigned item = ITEMS;
#pragma unroll
    for (int i = ITEMS - 1; i >= 0; i--)
      if (!(taken >> i & 1) && keys[i] <= best) best = keys[i], item = i;
    unsigned own = item * 32 + lane, winner = least_of_warp(best == least_of_warp(best) ? own : ~0u);
    if (winner == own) taken |= 1u << item;
    if (lane == round) found = winner;
  }

  unsigned place = mirrored(lane) - FIRST;
  if (place >= COUNT) return;
  if (values) values[row * COUNT + place] = source[mirrored(found)];
  if (positions) positions[row * COUNT + place] = mirrored(found);
}
