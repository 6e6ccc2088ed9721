#pragma once

#include "launch.cuh"

// The axes come as pairs of an extent and a stride, innermost first.
template <i64 EXTENT, i64 STRIDE, i64... OUTER> static __device__ i64 strided_offset(unsigned index) {
  i64 offset = index % (unsigned)EXTENT * STRIDE;
  if constexpr (sizeof...(OUTER) > 0) offset += strided_offset<OUTER...>(index / (unsigned)EXTENT);
  return offset;
}

// Makes a row-major copy.
template <class Word, i64 COUNT, i64... AXES> static __device__ void pack(Word *to, const Word *from) {
  i64 index = thread_number();
  if (index < COUNT) to[index] = from[strided_offset<AXES...>((unsigned)index)];
}
