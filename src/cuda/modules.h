// From the source of kernels to code on the GPU, through the cache or NVRTC.
#pragma once

#include "cuda/compiler.h"
#include "cuda/device.h"

// One distinct source, which any number of launches share.
typedef struct {
  const GpuKernel *kernel; // of the launch that takes the most shared memory
  const Step *step;
  Translation code;
  cudaLibrary_t library;
  cudaKernel_t function;
} Module;

typedef struct {
  VEC(Module *) all;
  Map by_source;
} Modules; // starts as {0}

Module *modules_add(Context *cx, Modules *modules, const GpuKernel *kernel, const Step *step);
// Needs no GPU.
void modules_compile(Context *cx, Modules *modules, const CudaDevice *device);
void modules_load(Context *cx, Modules *modules, const CudaDevice *device);
