// The descriptions of arrays that the tensor memory accelerator (TMA) loads from.
#pragma once

#include "base/context.h"

typedef struct {
  _Alignas(64) uint64_t words[16];
} TensorMap;

// An array that is read in boxes. The innermost axis comes first, and what lies outside is zero. Elements of
// 1 or 2 bytes come in whole 128-byte lines with the 128-byte swizzle, and those of 8 bytes as they are.
#define TENSOR_MAP_RANK 5
typedef struct {
  int element_bytes;
  uint32_t box[TENSOR_MAP_RANK];
  uint64_t extents[TENSOR_MAP_RANK];
  uint64_t byte_strides[TENSOR_MAP_RANK - 1]; // of all but the first: multiples of 16, as the address is
  // If not 0, the axes are channels, this many spatial ones and images, and a box is channels by windows.
  // Those start from the lower corner on, up to the upper one beyond the last element.
  int window_axes;
  int lower_corner[TENSOR_MAP_RANK - 2], upper_corner[TENSOR_MAP_RANK - 2],
      window_strides[TENSOR_MAP_RANK - 2];
} TensorBoxes;

void encode_tensor_map(Context *cx, TensorMap *map, void *address, const TensorBoxes *boxes);
