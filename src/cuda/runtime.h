// The functions of the CUDA runtime, and checked calls of them.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/libraries.h"

// CUDA 13 gave these the signatures that CUDA 12 has under other names.
#if CUDART_VERSION < 13000
#define CUDA_MAJOR 12
#undef cudaStreamGetCaptureInfo
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#else
#define CUDA_MAJOR 13
#endif

// clang-format off
#define CUDART_FUNCTIONS(X)                                                                                  \
  X(cudaGetErrorString) X(cudaDriverGetVersion) X(cudaGetDeviceCount) X(cudaGetDeviceProperties)             \
  X(cudaDeviceGetAttribute) X(cudaSetDevice) X(cudaMemGetInfo) X(cudaMalloc) X(cudaFree) X(cudaHostAlloc)    \
  X(cudaFreeHost) X(cudaMemcpyAsync) X(cudaMemsetAsync) X(cudaStreamCreateWithFlags) X(cudaStreamDestroy)    \
  X(cudaStreamSynchronize) X(cudaEventCreateWithFlags) X(cudaEventDestroy) X(cudaEventRecord)                \
  X(cudaEventSynchronize) X(cudaEventElapsedTime) X(cudaLibraryLoadData) X(cudaLibraryUnload)                \
  X(cudaLibraryGetKernel) X(cudaKernelSetAttributeForDevice) X(cudaLaunchKernelExC)                          \
  X(cudaStreamBeginCapture) X(cudaStreamEndCapture) X(cudaStreamGetCaptureInfo)                              \
  X(cudaStreamUpdateCaptureDependencies) X(cudaGraphInstantiate) X(cudaGraphDestroy) X(cudaGraphLaunch)      \
  X(cudaGraphExecDestroy) X(cudaOccupancyMaxPotentialClusterSize) X(cudaGetDriverEntryPointByVersion)
// clang-format on

typedef struct {
  CUDART_FUNCTIONS(FUNCTION_POINTER)
} Cudart;

extern Cudart cudart;
extern CudaLibrary cudart_library;

void cuda_check(Context *cx, cudaError_t status, const char *function);
#define CUDA(cx, function, ...) cuda_check(cx, cudart.function(__VA_ARGS__), #function)

// These are released with the context.
void *cuda_allocate(Context *cx, int64_t bytes);
cudaEvent_t cuda_event(Context *cx, unsigned flags);

// A named range on the timeline of NVIDIA's profilers.
void range_push(const char *name);
void range_pop(void);
