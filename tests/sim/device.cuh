// CUDA's built-ins for the host compiler, which reads this ahead of the kernels. Threads only take turns at
// barriers and warp-wide operations, so plain accesses are atomic.
#pragma once

// C's <math.h> alone, as C++'s takes longer to compile than most kernels.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <string.h>

extern "C" {
#include "threads.h"
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

static inline void __syncthreads() { sim_barrier(0); }
static inline int __syncthreads_count(int vote) { return sim_barrier(vote); }
static inline int __syncthreads_or(int vote) { return sim_barrier(vote) != 0; }
static inline void __syncwarp(unsigned mask = ~0u) { sim_warp_gather(mask, &mask, 0); }
static inline void __threadfence() {}

template <class T> static const T *of_lanes(unsigned mask, T mine) {
  return static_cast<const T *>(sim_warp_gather(mask, &mine, sizeof mine));
}

template <class T> static T __shfl_sync(unsigned mask, T value, int lane, int width = WARP_LANES) {
  return of_lanes(mask, value)[(sim_lane() & -width) | (lane & (width - 1))];
}

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return of_lanes(mask, value)[sim_lane() ^ bits];
}

template <class T> static T __shfl_up_sync(unsigned mask, T value, unsigned by, unsigned width = WARP_LANES) {
  return of_lanes(mask, value)[sim_lane() - (sim_lane() % width >= by ? by : 0)];
}

template <class T>
static T __shfl_down_sync(unsigned mask, T value, unsigned by, unsigned width = WARP_LANES) {
  return of_lanes(mask, value)[sim_lane() + (sim_lane() % width + by < width ? by : 0)];
}

static inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const bool *votes = of_lanes(mask, vote);
  unsigned bits = 0;
  for (int lane = 0; lane < WARP_LANES; lane++) bits |= (unsigned)votes[lane] << lane;
  return bits;
}

static inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
static inline bool __all_sync(unsigned mask, bool vote) { return !__ballot_sync(mask, !vote); }

template <class T> static T atomicExch(T *at, decltype(+*at) value) {
  T before = *at;
  *at = value;
  return before;
}

template <class T> static T atomicAdd(T *at, decltype(+*at) value) { return atomicExch(at, *at + value); }
template <class T> static T atomicCAS(T *at, decltype(+*at) expected, decltype(+*at) value) {
  return atomicExch(at, *at == expected ? value : *at);
}
static inline unsigned atomicInc(unsigned *at, unsigned last) {
  return atomicExch(at, *at < last ? *at + 1 : 0);
}
template <class T> static T atomicOr(T *at, decltype(+*at) value) { return atomicExch(at, *at | value); }
template <class T> static T atomicMin(T *at, decltype(+*at) value) {
  return atomicExch(at, value < *at ? value : *at);
}
template <class T> static T atomicMax(T *at, decltype(+*at) value) {
  return atomicExch(at, value > *at ? value : *at);
}

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __ffs(unsigned x) { return __builtin_ffs(x); }
static inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> (shift & 31);
}
static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; i++) word |= (unsigned)(bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return word;
}
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

// The entry of a kernel.
template <class... Parameter> struct Entry {
  static constexpr int sizes[] = {(int)sizeof(Parameter)..., 0};

  template <class T> static T next(const char *&values) {
    static_assert(sizeof(T) == 8 || sizeof(T) == 128,
                  "a parameter is a pointer, a 64-bit integer or a tensor map");
    T value;
    memcpy(&value, values, sizeof value);
    values += sizeof value;
    return value;
  }

  // Braces evaluate their items in order, which a call does not.
  Entry(void (*kernel)(Parameter...), Parameter... values) { kernel(values...); }
  static void run(void (*kernel)(Parameter...), const char *values) {
    Entry{kernel, next<Parameter>(values)...};
  }
};
template <class... Parameter> Entry<Parameter...> entry_of(void (*)(Parameter...));

#define EXPORT_KERNEL(index)                                                                                 \
  using Entry##index = decltype(entry_of(kernel_##index));                                                   \
  extern "C" const int *const parameter_sizes_##index = Entry##index::sizes;                                 \
  extern "C" void run_##index(const char *values) { Entry##index::run(kernel_##index, values); }
