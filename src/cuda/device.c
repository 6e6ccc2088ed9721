#include "cuda/device.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define OLDEST_ARCH 75
#define PORTABLE_CLUSTER 8    // blocks
#define SMALL_GPU 64          // multiprocessors
#define SECONDS_PER_STEP 2e-6 // to drain one kernel and start the next

typedef struct {
  const char *name;
  GpuLimits limits;
  double hertz, bytes_per_second;
  int lanes, matrix_operations; // per multiprocessor and cycle: float32 instructions, 16-bit operations
  bool is_integrated;
} GpuModel;

// A typical GPU of each architecture, in ascending order. Of a GPU that is present, only the operations per
// cycle come from here.
static const GpuModel models[] = {
    {"T4", {75, 40, 1024, 64 << 10, 4 << 20, 1}, 1.59e9, 320e9, 64, 1024, false},
    {"A100", {80, 108, 2048, 163 << 10, 40 << 20, 1}, 1.41e9, 2039e9, 64, 2048, false},
    {"A10", {86, 72, 1536, 99 << 10, 6 << 20, 1}, 1.695e9, 600e9, 128, 1024, false},
    {"Jetson AGX Orin", {87, 16, 1536, 163 << 10, 4 << 20, 1}, 1.3e9, 205e9, 128, 2048, true},
    {"L40S", {89, 142, 1536, 99 << 10, 96 << 20, 1}, 2.52e9, 864e9, 128, 1024, false},
    {"H200", {90, 132, 2048, 227 << 10, 60 << 20, 8}, 1.98e9, 4814e9, 128, 4096, false},
    {"B200", {100, 148, 2048, 227 << 10, 126 << 20, 8}, 1.965e9, 7672e9, 128, 8192, false},
    {"B300", {103, 148, 2048, 227 << 10, 126 << 20, 8}, 2.03e9, 7672e9, 128, 8192, false},
    {"Jetson AGX Thor", {110, 20, 1536, 227 << 10, 32 << 20, 4}, 1.575e9, 273e9, 128, 8192, true},
    {"RTX 5090", {120, 170, 1536, 99 << 10, 96 << 20, 8}, 2.41e9, 1792e9, 128, 512, false},
    {"GB10", {121, 48, 1536, 99 << 10, 24 << 20, 8}, 2.4e9, 273e9, 128, 1024, true},
};

static GpuModel model_named(Context *cx, const char *arch) {
  Text known = {.cx = cx};
  for (size_t i = 0; i < COUNT_OF(models); i++) {
    const char *name = format_string(cx, "sm_%d", models[i].limits.arch);
    if (!strcmp(arch, name) || !strcmp(arch, format_string(cx, "%sa", name))) {
      GpuModel model = models[i];
      model.name = format_string(cx, "%s, as an NVIDIA %s", name, model.name);
      return model;
    }
    text_printf(&known, "%s%s", i ? ", " : "", name);
  }
  fail(cx, NOWHERE, "--arch is '%s', but must be one of %s", arch, text_string(&known));
}

static GpuModel model_of_gpu(Context *cx, int index) {
  struct cudaDeviceProp gpu;
  int kilohertz, memory_kilohertz;
  CUDA(cx, cudaGetDeviceProperties, &gpu, index);
  CUDA(cx, cudaDeviceGetAttribute, &kilohertz, cudaDevAttrClockRate, index);
  CUDA(cx, cudaDeviceGetAttribute, &memory_kilohertz, cudaDevAttrMemoryClockRate, index);
  int arch = gpu.major * 10 + gpu.minor;
  GpuModel model = models[0];
  for (size_t i = 0; i < COUNT_OF(models) && models[i].limits.arch <= arch; i++) model = models[i];
  model.name = format_string(cx, "%s", gpu.name);
  model.limits = (GpuLimits){arch,
                             gpu.multiProcessorCount,
                             gpu.maxThreadsPerMultiProcessor,
                             (int)gpu.sharedMemPerBlockOptin,
                             gpu.l2CacheSize,
                             gpu.clusterLaunch ? PORTABLE_CLUSTER : 1};
  model.is_integrated = gpu.integrated;
  if (kilohertz) model.hertz = kilohertz * 1e3;
  if (memory_kilohertz) model.bytes_per_second = memory_kilohertz * 2e3 * gpu.memoryBusWidth / 8;
  return model;
}

static Target target_of(const GpuModel *model) {
  double cycles_per_second = model->limits.multiprocessors * model->hertz;
  Target target = {
      .cores = model->limits.multiprocessors,
      .cache_bytes = model->limits.l2_bytes,
      .operations_per_byte = cycles_per_second * model->lanes / model->bytes_per_second,
      .launch_operations = cycles_per_second * model->lanes * SECONDS_PER_STEP,
      .part_terms = 512,
      .aligned_row = model->limits.arch == 90 ? VECTOR_BYTES / 2 : 0,
      .gemv_rows = 8,
      .has_fma = true,
      .compiles_kernels = true,
      .has_fast_float64 = model->limits.arch == 80 || model->limits.arch == 90 || model->limits.arch == 100,
      .narrows_sorts = true,
      .multiplies_phases = true,
      .correlates_depthwise = true,
      .long_run = WARP,
      .few_tokens = 32, // from there on cuDNN takes over, and wants one array
      .swaps_attention_axes = true,
      .peak_bytes_per_second = model->bytes_per_second,
      .peak_operations_per_second = cycles_per_second * model->matrix_operations,
  };
  generate_describe_target(&model->limits, &target);
  return target;
}

// Fails if there is none.
static int count_gpus(Context *cx) {
  cuda_library_require(cx, &cudart_library, "running on a GPU");
  int driver = 0, count = 0;
  CUDA(cx, cudaDriverGetVersion, &driver);
  if (!driver) fail_machine(cx, "no CUDA GPU: the NVIDIA driver (libcuda.so.1) is not installed");
  cudaError_t status = cudart.cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver)
    fail_machine(cx, "the NVIDIA driver supports CUDA %d.%d, but this mlxrun was built for CUDA %d",
                 driver / 1000, driver % 1000 / 10, CUDA_MAJOR);
  if (status != cudaSuccess || !count)
    fail_machine(cx, "no CUDA GPU: %s", cudart.cudaGetErrorString(status ? status : cudaErrorNoDevice));
  return count;
}

// A failure shows again when device_stream makes the same call.
static void *start_context(void *device) {
  cudart.cudaSetDevice(((Device *)device)->options.index);
  return NULL;
}

static void wait_for_context(CudaDevice *device) {
  if (device->is_starting) pthread_join(device->starter, NULL);
  device->is_starting = false;
}

static void close_device(void *resource) {
  CudaDevice *device = resource;
  wait_for_context(device);
  if (device->stream) cudart.cudaStreamDestroy(device->stream);
}

static void unload_library(void *library) { cudart.cudaLibraryUnload(library); }

// A small GPU or a MIG slice may have no room for a cluster of the portable size. CUDA only tells for a given
// kernel, which has to wait for the context, so large GPUs are not asked.
static int largest_cluster(Context *cx, CudaDevice *device, const GpuLimits *gpu) {
  static const char empty_kernel[] =
      ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }";
  if (gpu->max_cluster == 1 || gpu->multiprocessors >= SMALL_GPU) return gpu->max_cluster;
  device_stream(cx, device);
  cudaLibrary_t library;
  cudaKernel_t kernel;
  CUDA(cx, cudaLibraryLoadData, &library, empty_kernel, NULL, NULL, 0, NULL, NULL, 0);
  context_defer(cx, unload_library, library);
  CUDA(cx, cudaLibraryGetKernel, &kernel, library, "empty");
  CUDA(cx, cudaKernelSetAttributeForDevice, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
       gpu->shared_bytes_per_block, device->base.options.index);
  cudaLaunchConfig_t launch = {.gridDim = {PORTABLE_CLUSTER, 1, 1},
                               .blockDim = {WARP, 1, 1},
                               .dynamicSmemBytes = (size_t)gpu->shared_bytes_per_block};
  int most, size = PORTABLE_CLUSTER;
  CUDA(cx, cudaOccupancyMaxPotentialClusterSize, &most, kernel, &launch);
  while (size > 1 && size > most) size /= 2;
  return size;
}

static GpuModel start_gpu(Context *cx, CudaDevice *device) {
  int index = device->base.options.index, count = count_gpus(cx);
  if (index >= count)
    fail_machine(cx, "there is no GPU cuda:%d; the last one here is cuda:%d", index, count - 1);
  context_defer(cx, close_device, device);
  device->is_starting = pthread_create(&device->starter, NULL, start_context, device) == 0;
  GpuModel model = model_of_gpu(cx, index);
  if (model.limits.arch < OLDEST_ARCH)
    fail_machine(cx, "cuda:%d (%s) is an sm_%d GPU, and mlxrun needs sm_%d or later", index, model.name,
                 model.limits.arch, OLDEST_ARCH);
  model.limits.max_cluster = largest_cluster(cx, device, &model.limits);
  return model;
}

Device *device_open(Context *cx, DeviceOptions options) {
  CudaDevice *device = NEW(cx, CudaDevice);
  device->base = (Device){&cuda_backend, format_string(cx, "cuda:%d", options.index), .options = options};
  device->base.starting_ms = NEW(cx, double);
  device->cx = cx;
  device->is_present = !options.arch;
  device->cache = cache_open(cx, options.cache_dir);
  GpuModel model = options.arch ? model_named(cx, options.arch) : start_gpu(cx, device);
  device->base.name = model.name;
  device->base.target = target_of(&model);
  device->limits = model.limits;
  device->is_integrated = model.is_integrated;
  return &device->base;
}

static void list_gpus(void *argument) {
  Text *text = argument;
  for (int i = 0, count = count_gpus(text->cx); i < count; i++) {
    GpuModel gpu = model_of_gpu(text->cx, i);
    text_printf(text, "cuda:%d: %s, sm_%d, %d multiprocessors, %.0f GB/s\n", i, gpu.name, gpu.limits.arch,
                gpu.limits.multiprocessors, gpu.bytes_per_second / 1e9);
  }
}

const char *describe_gpus(Context *cx) {
  Text text = {.cx = cx};
  Error before = cx->error;
  if (!attempt(cx, list_gpus, &text)) text_printf(&text, "cuda: none (%s)\n", cx->error.message);
  cx->error = before;
  return text_string(&text);
}

cudaStream_t device_stream(Context *cx, CudaDevice *device) {
  if (!device->is_present) fail(cx, NOWHERE, "with --arch, kernels are compiled but cannot run");
  double start_ms = clock_ms();
  wait_for_context(device);
  CUDA(cx, cudaSetDevice, device->base.options.index);
  if (!device->stream) CUDA(cx, cudaStreamCreateWithFlags, &device->stream, cudaStreamNonBlocking);
  *device->base.starting_ms += clock_ms() - start_ms;
  return device->stream;
}

void *device_shared(CudaDevice *device, const char *name, size_t size) {
  void *state = map_get_name(&device->shared, name);
  if (!state) map_put_name(device->cx, &device->shared, name, state = allocate(device->cx, 1, size));
  return state;
}
