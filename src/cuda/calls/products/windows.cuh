// The boxes of a convolution's operands: see windows.h.
#pragma once

#include "hopper_intrinsics.cuh"
#include "packs.cuh"

// They are numbered from the innermost.
struct WindowAxis {
  int outputs, taps, stride, pad, dilation;
};

// A step of K from `k` on, for the pixels from `pixel` on.
template <class F, int BLOCKS>
static INLINE void load_windows(void *to, const TensorMap *map, unsigned k, unsigned pixel,
                                Mbarrier *barrier) {
  int corner[F::WINDOW_AXES];
  unsigned short offsets[F::WINDOW_AXES];
  unsigned tap = k / F::TAP_DEPTH;
  FOR(i, F::WINDOW_AXES) {
    const WindowAxis axis = F::window_axis(i);
    corner[i] = (int)(pixel % axis.outputs) * axis.stride - axis.pad;
    offsets[i] = tap % axis.taps * axis.dilation;
    pixel /= axis.outputs, tap /= axis.taps;
  }
  tma_load_windows<BLOCKS>(to, map, k % F::TAP_DEPTH, corner, pixel, offsets, barrier);
}

// Where taps are padded, they are an axis of the weights' map.
template <class F, int BLOCKS>
static INLINE void load_filters(void *to, const TensorMap *map, int x, int y, int z, Mbarrier *barrier) {
  const unsigned k = F::Weights::IS_K_MAJOR ? x : y;
  if constexpr (F::CHANNELS == F::TAP_DEPTH)
    tma_load<BLOCKS>(to, map, x, y, z, barrier);
  else
    tma_load<BLOCKS>(to, map, F::Weights::IS_K_MAJOR ? k % F::TAP_DEPTH : x,
                     F::Weights::IS_K_MAJOR ? y : k % F::TAP_DEPTH, z, barrier, k / F::TAP_DEPTH);
}
