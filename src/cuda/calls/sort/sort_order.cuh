// What the sorts share. They move elements as raw bits, and compare unsigned keys made from those bits.
#pragma once

#include "launch.cuh"

template <class Bits> constexpr Bits TOP_BIT = (Bits)((Bits)1 << (8 * sizeof(Bits) - 1));
template <class Bits> constexpr Bits LAST_KEY = (Bits) ~(Bits)0;

template <class Raw, bool IS_SIGNED> struct IntegerOrder {
  using Bits = Raw;
  static __device__ Bits key(Bits x) { return IS_SIGNED ? x ^ TOP_BIT<Bits> : x; }
};

// The two zeros are equal. So are all NaNs, which come last.
template <class Raw, Raw INFINITE> struct FloatOrder {
  using Bits = Raw;
  static __device__ Bits key(Bits x) {
    Bits size = x & ~TOP_BIT<Bits>;
    return size > INFINITE ? LAST_KEY<Bits> : x == size ? TOP_BIT<Bits> + size : TOP_BIT<Bits> - size;
  }
};

// A NaN in either part makes the number a NaN.
struct ComplexOrder {
  using Bits = u64;
  static __device__ Bits key(Bits x) {
    using Part = FloatOrder<u32, 0x7f800000>;
    u32 real = Part::key((u32)x), imaginary = Part::key((u32)(x >> 32));
    return real == LAST_KEY<u32> || imaginary == LAST_KEY<u32> ? LAST_KEY<u64> : (u64)real << 32 | imaginary;
  }
};

// SortRows of sort.h.
template <i64 ROWS, i64 ROW_LENGTH, i64 INNER, i64 OUTER_STRIDE, i64 INNER_STRIDE, i64 STEP> struct Rows {
  static constexpr i64 COUNT = ROWS, LENGTH = ROW_LENGTH;
  static __device__ i64 place(i64 row, i64 position) {
    return row / INNER * OUTER_STRIDE + row % INNER * INNER_STRIDE + position * STEP;
  }
};

// The sum of the values of the block's earlier threads. A barrier must come between two calls.
template <int THREADS, class T> static __device__ T sum_before(T value) {
  __shared__ T warp_sums[THREADS / 32];
  unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  T sum = value;
#pragma unroll
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    T earlier = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane >= distance) sum += earlier;
  }
  if (lane == 31) warp_sums[warp] = sum;
  __syncthreads();
#pragma unroll
  for (unsigned i = 0; i < THREADS / 32 - 1; i++)
    if (i < warp) sum += warp_sums[i];
  return sum - value;
}
