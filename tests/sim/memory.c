// The device and its memory. Each allocation ends at a page that traps, and starts out full of NaNs.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "sim.h"

#define MEMORY_BYTES (4LL << 30)
#define ALIGNMENT 16 // a GPU gives more, which would leave room for overruns to hide in

typedef struct Allocation {
  char *start, *mapping;
  size_t bytes, mapped_bytes;
  struct Allocation *next;
} Allocation;

static Allocation *allocations;
static size_t bytes_in_use;

void sim_abort(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("simulated GPU: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  abort();
}

void *sim_zeroed(size_t bytes) {
  void *memory = calloc(1, bytes + 1);
  REQUIRE(memory);
  return memory;
}

const char *cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "no CUDA-capable device is detected";
}

cudaError_t cudaDriverGetVersion(int *version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = !visible || *visible == '0';
  return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
  REQUIRE(device == 0);
  return cudaSuccess;
}

int sim_arch(void) {
  const char *setting = getenv("MLXRUN_SIM_ARCH");
  return setting ? (int)strtol(setting, NULL, 10) : 86;
}

// Few multiprocessors, so that small arrays reach the schedules of large ones. No clusters.
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){.name = "Simulated GPU",
                                        .major = sim_arch() / 10,
                                        .minor = sim_arch() % 10,
                                        .multiProcessorCount = 4,
                                        .maxThreadsPerMultiProcessor = 1536,
                                        .sharedMemPerBlockOptin = sim_shared_bytes(),
                                        .l2CacheSize = 1 << 20,
                                        .memoryBusWidth = 32};
  const char *memory = getenv("MLXRUN_SIM_MEMORY");
  properties->integrated = memory && !strcmp(memory, "shared");
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  REQUIRE(attribute == cudaDevAttrClockRate || attribute == cudaDevAttrMemoryClockRate);
  *value = attribute == cudaDevAttrClockRate ? 1000000 : 8000000;
  return cudaSetDevice(device);
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *size, const void *kernel,
                                                 const cudaLaunchConfig_t *launch) {
  REQUIRE(kernel && launch);
  *size = 1;
  return cudaSuccess;
}

// With $MLXRUN_SIM_MEMORY=shared or =own, something else holds nearly all of it: if shared, the page cache.
cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
  *total = MEMORY_BYTES;
  *available = getenv("MLXRUN_SIM_MEMORY") ? 1 << 20 : MEMORY_BYTES - bytes_in_use;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  if (bytes > MEMORY_BYTES - bytes_in_use) return cudaErrorMemoryAllocation;
  size_t page = (size_t)getpagesize(), usable = (size_t)round_up((int64_t)bytes, (int64_t)page);
  char *mapping = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping + page, usable, PROT_READ | PROT_WRITE))
    return cudaErrorMemoryAllocation;
  memset(mapping + page, 0xFF, usable);
  *memory = mapping + page + (usable - bytes) / ALIGNMENT * ALIGNMENT;
  Allocation *allocation = sim_zeroed(sizeof *allocation);
  *allocation = (Allocation){*memory, mapping, bytes, usable + 2 * page, allocations};
  allocations = allocation;
  bytes_in_use += bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
  Allocation **link = &allocations;
  while (*link && (*link)->start != memory) link = &(*link)->next;
  Allocation *allocation = *link;
  REQUIRE(allocation);
  *link = allocation->next;
  bytes_in_use -= allocation->bytes;
  munmap(allocation->mapping, allocation->mapped_bytes);
  free(allocation);
  return cudaSuccess;
}

bool is_device_memory(const void *at, size_t bytes) {
  for (const Allocation *each = allocations; each; each = each->next)
    if ((const char *)at >= each->start && (const char *)at + bytes <= each->start + each->bytes) return true;
  return false;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
  REQUIRE(flags == cudaHostAllocDefault);
  *memory = sim_zeroed(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory) {
  free(memory);
  return cudaSuccess;
}

typedef struct {
  void *to;
  const void *from; // or NULL, to fill with `byte`
  size_t bytes;
  int byte;
} Write;

static void write_bytes(void *state) {
  const Write *write = state;
  if (write->from)
    memcpy(write->to, write->from, write->bytes);
  else
    memset(write->to, write->byte, write->bytes);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  REQUIRE(stream && (kind == cudaMemcpyDeviceToDevice || !stream_is_capturing()));
  REQUIRE(is_device_memory(to, bytes) == (kind != cudaMemcpyDeviceToHost));
  REQUIRE(is_device_memory(from, bytes) == (kind != cudaMemcpyHostToDevice));
  stream_submit(write_bytes, &(Write){to, from, bytes, 0}, sizeof(Write));
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream) {
  REQUIRE(stream && is_device_memory(to, bytes));
  stream_submit(write_bytes, &(Write){to, NULL, bytes, byte}, sizeof(Write));
  return cudaSuccess;
}
