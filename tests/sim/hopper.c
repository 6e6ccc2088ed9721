// The tensor memory accelerator and wgmma, from the layouts in the PTX manual.
#include <cuda.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "graph/scalar_rules.h"
#include "sim.h"
#include "threads.h"

#pragma GCC diagnostic ignored "-Wunused-parameter" // the signatures are the library's

enum { RANK = 5, LINE_BYTES = 128, FLOAT16 = 0, BFLOAT16 = 1, E4M3 = 2 };

typedef struct {
  const char *address;
  int64_t size, extents[RANK], strides[RANK - 1];
  int32_t box[RANK];
} Boxes;

static CUresult encode_tiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                             const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
                             const cuuint32_t *steps, CUtensorMapInterleave interleave,
                             CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                             CUtensorMapFloatOOBfill fill) {
  int64_t size = type == CU_TENSOR_MAP_DATA_TYPE_UINT8 ? 1 : type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2 : 8;
  REQUIRE(rank == RANK && (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 &&
          swizzle == (size == 8 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B));
  Boxes boxes = {address, size, .extents = {extents[0]}, .box = {box[0]}};
  size_t span = extents[0] * size;
  for (int i = 1; i < RANK; i++) {
    REQUIRE(box[i] >= 1 && box[i] <= 256 && extents[i] >= 1 && strides[i - 1] % 16 == 0 &&
            strides[i - 1] >> 40 == 0);
    boxes.extents[i] = extents[i], boxes.strides[i - 1] = strides[i - 1], boxes.box[i] = box[i];
    span += (extents[i] - 1) * strides[i - 1];
  }
  REQUIRE((size == 8 ? box[0] % 2 == 0 && box[0] <= 256 : box[0] * size == LINE_BYTES) &&
          is_device_memory(address, span));
  memcpy(map, &boxes, sizeof boxes);
  return CUDA_SUCCESS;
}

typedef struct {
  const char *address;
  int32_t extents[RANK], pixels;
  int64_t strides[RANK - 1];
  int32_t lower[RANK - 2], upper[RANK - 2], steps[RANK - 2];
} Windows;

static CUresult encode_im2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                              const cuuint64_t *extents, const cuuint64_t *strides, const int *lower,
                              const int *upper, cuuint32_t channels, cuuint32_t pixels,
                              const cuuint32_t *steps, CUtensorMapInterleave interleave,
                              CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                              CUtensorMapFloatOOBfill fill) {
  REQUIRE((rank == 4 || rank == 5) && (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 &&
          type == CU_TENSOR_MAP_DATA_TYPE_UINT16 && channels * 2 == LINE_BYTES && pixels <= 1024);
  Windows windows = {address, {extents[0]}, .pixels = pixels};
  size_t span = extents[0] * 2;
  int reach = rank == 4 ? 128 : 16;
  for (unsigned i = 0; i + 1 < rank; i++) {
    REQUIRE(strides[i] % 16 == 0 && strides[i] >> 40 == 0);
    windows.extents[i + 1] = extents[i + 1], windows.strides[i] = strides[i];
    span += (extents[i + 1] - 1) * strides[i];
    if (i + 2 == rank) break;
    REQUIRE(lower[i] >= -reach && upper[i] >= -reach && upper[i] < reach && steps[i + 1] <= 8);
    windows.lower[i] = lower[i], windows.upper[i] = upper[i], windows.steps[i] = steps[i + 1];
  }
  REQUIRE(is_device_memory(address, span));
  memcpy(map, &windows, sizeof windows);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status) {
  bool is_tiled = !strcmp(symbol, "cuTensorMapEncodeTiled");
  REQUIRE((is_tiled || !strcmp(symbol, "cuTensorMapEncodeIm2col")) && sim_arch() == 90);
  *function = is_tiled ? (void *)encode_tiled : (void *)encode_im2col;
  return cudaSuccess;
}

// The swizzle works on the bits of the address itself.
static char *swizzled(size_t address) { return sim_shared_base() + (address ^ (address >> 7 & 7) << 4); }

unsigned sim_tma_load(void *to, const void *map, int x, int y, int w, int z) {
  const Boxes *boxes = map;
  size_t start = (size_t)((char *)to - sim_shared_base());
  bool is_swizzled = boxes->size < 8;
  int64_t line_bytes = boxes->box[0] * boxes->size;
  REQUIRE(start % (is_swizzled ? 1024 : 128) == 0 && x >= 0 && x * boxes->size % 16 == 0 && w >= 0 && z >= 0);
  const int corner[RANK] = {x, y, 0, w, z};
  int64_t lines = (int64_t)boxes->box[1] * boxes->box[2] * boxes->box[3] * boxes->box[4];
  for (int64_t line = 0; line < lines; line++) {
    int64_t offset = x * boxes->size, left = (boxes->extents[0] - x) * boxes->size;
    for (int64_t axis = 1, rest = line; axis < RANK; rest /= boxes->box[axis++]) {
      int64_t position = corner[axis] + rest % boxes->box[axis];
      offset += position * boxes->strides[axis - 1];
      if (position < 0 || position >= boxes->extents[axis]) left = 0;
    }
    for (int64_t byte = 0; byte < line_bytes; byte++)
      *(is_swizzled ? swizzled(start + line * line_bytes + byte) : (char *)to + line * line_bytes + byte) =
          byte < left ? boxes->address[offset + byte] : 0;
  }
  return lines * line_bytes;
}

unsigned sim_tma_load_windows(void *to, const void *map, int channel, int axes, const int *corner, int image,
                              const unsigned short *offsets) {
  const Windows *w = map;
  size_t start = (size_t)((char *)to - sim_shared_base());
  int at[RANK - 2];
  memcpy(at, corner, axes * sizeof *at);
  REQUIRE(start % 1024 == 0 && channel % 8 == 0);
  for (int64_t pixel = 0; pixel < w->pixels; pixel++) {
    int64_t offset = 2 * (int64_t)channel + image * w->strides[axes];
    int left = image < w->extents[axes + 1] ? 2 * (w->extents[0] - channel) : 0;
    for (int i = 0; i < axes; i++) {
      REQUIRE(at[i] >= w->lower[i] && at[i] < w->extents[i + 1] + w->upper[i]);
      offset += (at[i] + offsets[i]) * w->strides[i];
      if (at[i] + offsets[i] < 0 || at[i] + offsets[i] >= w->extents[i + 1]) left = 0;
    }
    for (int byte = 0; byte < LINE_BYTES; byte++)
      *swizzled(start + pixel * LINE_BYTES + byte) = byte < left ? w->address[offset + byte] : 0;
    int i = 0;
    for (; i < axes && (at[i] += w->steps[i]) >= w->extents[i + 1] + w->upper[i]; i++) at[i] = w->lower[i];
    image += i == axes;
  }
  return w->pixels * LINE_BYTES;
}

float sim_e4m3(unsigned byte) {
  int exponent = byte >> 3 & 15, fraction = byte & 7;
  float magnitude = (byte & 127) == 127 ? NAN
                    : exponent          ? ldexpf(8 + fraction, exponent - 10)
                                        : ldexpf(fraction, -9);
  return byte & 128 ? -magnitude : magnitude;
}

static void read_row(float *values, int type, unsigned long long descriptor, bool is_k_major, size_t row) {
  size_t start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4,
         stride = (descriptor >> 32 & 0x3fff) << 4;
  size_t size = type == E4M3 ? 1 : 2;
  REQUIRE(descriptor >> 62 == 1 && (is_k_major || type != E4M3));
  for (size_t k = 0; k < 32 / size; k++) {
    uint16_t bits = 0;
    memcpy(&bits,
           swizzled(start + (is_k_major ? row / 8 * stride + row % 8 * LINE_BYTES + k * size
                                        : row / 64 * leading + row % 64 * size + k / 8 * stride +
                                              k % 8 * LINE_BYTES)),
           size);
    values[k] = type == E4M3 ? sim_e4m3(bits) : type == BFLOAT16 ? widen_bfloat16(bits) : widen_float16(bits);
  }
}

static void read_registers(float *values, const SimWgmma *p, size_t half) {
  for (size_t k = 0; k < 16; k++) {
    uint16_t bits = p->quad[k % 8 / 2][k / 8 * 2 + half] >> k % 2 * 16;
    values[k] = p->type == BFLOAT16 ? widen_bfloat16(bits) : widen_float16(bits);
  }
}

void sim_wgmma(const SimWgmma *p) {
  float a[2][32], b[32];
  for (size_t r = 0; r < 2; r++)
    if (!p->a)
      read_registers(a[r], p, r);
    else
      read_row(a[r], p->type, p->a, p->a_is_k_major, threadIdx.x % 128 / 32 * 16 + 8 * r + sim_lane() / 4);
  for (int column = 0; column < p->count / 2; column++) {
    read_row(b, p->type, p->b, p->b_is_k_major, column / 2 * 8 + sim_lane() % 4 * 2 + column % 2);
    for (int r = 0; r < 2; r++) {
      float *sum = &p->sums[column / 2 * 4 + 2 * r + column % 2];
      if (!p->adds) *sum = 0;
      for (int k = 0; k < (p->type == E4M3 ? 32 : 16); k++) *sum += a[r][k] * b[k];
    }
  }
}
