#include "cuda/tensor_map.h"

#include <cuda.h>

#include "cuda/runtime.h"

#define FIRST_VERSION_WITH_TMA 12000

static void *driver_function(Context *cx, const char *name) {
  void *function = NULL;
  CUDA(cx, cudaGetDriverEntryPointByVersion, name, &function, FIRST_VERSION_WITH_TMA, cudaEnableDefault,
       NULL);
  if (!function) fail_machine(cx, "the NVIDIA driver has no %s", name);
  return function;
}

static CUresult encode_tiles(Context *cx, CUtensorMap *map, void *address, const TensorBoxes *boxes) {
  static const CUtensorMapDataType types[] = {[1] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                              [2] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                              [8] = CU_TENSOR_MAP_DATA_TYPE_UINT64};
  static __typeof__(cuTensorMapEncodeTiled) *encode;
  if (!encode) encode = driver_function(cx, "cuTensorMapEncodeTiled");
  return encode(map, types[boxes->element_bytes], TENSOR_MAP_RANK, address, boxes->extents,
                boxes->byte_strides, boxes->box, (cuuint32_t[]){1, 1, 1, 1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE,
                boxes->element_bytes == 8 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static CUresult encode_windows(Context *cx, CUtensorMap *map, void *address, const TensorBoxes *boxes) {
  static __typeof__(cuTensorMapEncodeIm2col) *encode;
  if (!encode) encode = driver_function(cx, "cuTensorMapEncodeIm2col");
  cuuint32_t steps[TENSOR_MAP_RANK] = {1, 1, 1, 1, 1};
  for (int i = 0; i < boxes->window_axes; i++) steps[i + 1] = boxes->window_strides[i];
  return encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, boxes->window_axes + 2, address, boxes->extents,
                boxes->byte_strides, boxes->lower_corner, boxes->upper_corner, boxes->box[0], boxes->box[1],
                steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

void encode_tensor_map(Context *cx, TensorMap *map, void *address, const TensorBoxes *boxes) {
  CUresult status =
      (boxes->window_axes ? encode_windows : encode_tiles)(cx, (CUtensorMap *)map, address, boxes);
  if (status != CUDA_SUCCESS) fail_machine(cx, "CUDA failed to encode a tensor map, with status %d", status);
}
