// What hand-written kernels share.
#pragma once

#include "intrinsics.cuh"
#include "scalar_rules.h"

#define ALL_LANES 0xffffffffu

// How the entry point passes an address on.
struct AnyPointer {
  void *address;
  template <class T> __device__ operator T *() const { return static_cast<T *>(address); }
};

// The first lane's. It tells the compiler that a warp agrees, which lets addresses stay in uniform registers.
static __device__ __forceinline__ int uniform(int x) { return __shfl_sync(ALL_LANES, x, 0); }

// In the whole grid.
static __device__ inline i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
