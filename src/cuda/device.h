// One GPU, or the description of one for a dry run.
#pragma once

#include "base/map.h"
#include "cuda/cache.h"
#include "cuda/generate.h"
#include "cuda/runtime.h"

typedef struct {
  Device base;
  Context *cx;
  GpuLimits limits;
  bool is_present;    // false with --arch: kernels compile, and nothing may call the runtime
  bool is_integrated; // it shares the host's memory
  Cache cache;
  Map shared;
  int64_t counter_bytes; // handed out to steps so far

  pthread_t starter; // creates the CUDA context while the graph compiles
  bool is_starting;
  cudaStream_t stream; // all work goes here; read it through device_stream
} CudaDevice;

Device *device_open(Context *cx, DeviceOptions options);
// A line for each GPU, or one that says why there is none.
const char *describe_gpus(Context *cx);

// Waits for the CUDA context, and makes it the calling thread's.
cudaStream_t device_stream(Context *cx, CudaDevice *device);
// `size` bytes, zero at first, that all of the device's programs share under a name: a library's handle, say.
void *device_shared(CudaDevice *device, const char *name, size_t size);
