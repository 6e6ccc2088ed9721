#include "cuda/tensor_map.h"

#include <cuda.h>

#include "cuda/runtime.h"

#define FIRST_VERSION_WITH_TMA 12000

void encode_tensor_map(Context *cx, TensorMap *map, void *address, const TensorBoxes *boxes) {
  static const CUtensorMapDataType types[] = {[1] = CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                              [2] = CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                              [8] = CU_TENSOR_MAP_DATA_TYPE_UINT64};
  static __typeof__(cuTensorMapEncodeTiled) *encode;
  if (!encode)
    CUDA(cx, cudaGetDriverEntryPointByVersion, "cuTensorMapEncodeTiled", (void **)&encode,
         FIRST_VERSION_WITH_TMA, cudaEnableDefault, NULL);
  if (!encode) fail_machine(cx, "the NVIDIA driver has no cuTensorMapEncodeTiled");
  CUresult status =
      encode((CUtensorMap *)map, types[boxes->element_bytes], TENSOR_MAP_RANK, address, boxes->extents,
             boxes->byte_strides, boxes->box, (cuuint32_t[]){1, 1, 1, 1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE,
             boxes->element_bytes == 8 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail_machine(cx, "CUDA failed in cuTensorMapEncodeTiled with status %d", status);
}
