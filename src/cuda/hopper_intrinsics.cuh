// The inline PTX of sm_90a: mbarriers, the tensor memory accelerator (TMA) and warpgroup MMA (wgmma), as in
// https://docs.nvidia.com/cuda/parallel-thread-execution. tests/sim/hopper_intrinsics.cuh gives the same to
// the host.
#pragma once

#include "tile_intrinsics.cuh"

// Other GPUs can read all of this, as long as they use none of it.
typedef unsigned long long Mbarrier;

INTRINSIC void mbarrier_init(Mbarrier *barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
               : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Returns once the phase of this parity is complete. A new barrier counts as having completed an odd one.
INTRINSIC void mbarrier_wait(Mbarrier *barrier, unsigned parity) {
  asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra L; }" ::"r"(
                   shared_address(barrier)),
               "r"(parity)
               : "memory");
}

INTRINSIC void mbarrier_arrive(Mbarrier *barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

INTRINSIC void mbarrier_arrive_in_block(Mbarrier *barrier, unsigned block) {
  asm volatile(
      "{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::
          "r"(shared_address(barrier)),
      "r"(block)
      : "memory");
}

// The phase also waits for this many bytes from the TMA.
INTRINSIC void mbarrier_arrive_expecting(Mbarrier *barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(bytes)
               : "memory");
}

// Arrives once this thread's start_copy calls so far have landed.
INTRINSIC void mbarrier_arrive_after_copies(Mbarrier *barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(barrier))
               : "memory");
}

// Lets wgmma see what threads have written to shared memory.
INTRINSIC void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Loads the box at (x, y, 0, w, z), innermost first, to the same place in each of BLOCKS blocks of the
// cluster.
template <int BLOCKS>
INTRINSIC void tma_load(void *to, const TensorMap *map, int x, int y, int z, Mbarrier *barrier, int w = 0) {
#define TMA_LOAD "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define TMA_OPERANDS                                                                                         \
  "r"(shared_address(to)), "l"(map), "r"(x), "r"(y), "r"(z), "r"(shared_address(barrier)), "r"(w)
  if constexpr (BLOCKS == 1)
    asm volatile(TMA_LOAD " [%0], [%1, {%2, %3, 0, %6, %4}], [%5];" ::TMA_OPERANDS : "memory");
  else
    asm volatile(TMA_LOAD ".multicast::cluster [%0], [%1, {%2, %3, 0, %6, %4}], [%5], %7;" ::TMA_OPERANDS,
                 "h"((unsigned short)((1 << BLOCKS) - 1))
                 : "memory");
}

// The im2col mode: one tap's channels, from `channel` on, of the windows that start at `corner` in an image.
template <int BLOCKS, int AXES>
INTRINSIC void tma_load_windows(void *to, const TensorMap *map, int channel, const int (&corner)[AXES],
                                int image, const unsigned short (&offsets)[AXES], Mbarrier *barrier) {
#define LOAD_WINDOWS(rank, sharing, places)                                                                  \
  asm volatile("cp.async.bulk.tensor." rank                                                                  \
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes" sharing                         \
               " [%0], [%1, {%3, %4, %5, " places ";" ::"r"(shared_address(to)),                             \
               "l"(map), "r"(shared_address(barrier)), "r"(channel), "r"(corner[0]), "r"(corner[1]),         \
               "r"(corner[AXES - 1]), "r"(image), "h"(offsets[0]), "h"(offsets[1]), "h"(offsets[AXES - 1]),  \
               "h"((unsigned short)((1 << BLOCKS) - 1))                                                      \
               : "memory")
  if constexpr (AXES == 2 && BLOCKS == 1)
    LOAD_WINDOWS("4d", "", "%7}], [%2], {%8, %9}");
  else if constexpr (AXES == 2)
    LOAD_WINDOWS("4d", ".multicast::cluster", "%7}], [%2], {%8, %9}, %11");
  else if constexpr (BLOCKS == 1)
    LOAD_WINDOWS("5d", "", "%6, %7}], [%2], {%8, %9, %10}");
  else
    LOAD_WINDOWS("5d", ".multicast::cluster", "%6, %7}], [%2], {%8, %9, %10}, %11");
}

// The addresses and the count are multiples of 16.
INTRINSIC void bulk_load(void *to, const void *from, unsigned bytes, Mbarrier *barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}

INTRINSIC void tma_prefetch_to_l2(const TensorMap *map, int x, int y, int z) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, 0, 0, %3}];" ::"l"(map), "r"(x),
               "r"(y), "r"(z));
}

INTRINSIC void prefetch_tensor_map(const TensorMap *map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map));
}

template <int REGISTERS> INTRINSIC void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}
template <int REGISTERS> INTRINSIC void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// The low word of the descriptor of a matrix in lines of 128 bytes with the 128-byte swizzle. Where lines run
// along M or N, panels of them are `panel_bytes` apart. Adding n moves it on by 16 n bytes.
INTRINSIC unsigned wgmma_descriptor(const void *at, unsigned panel_bytes = 8192) {
  return (shared_address(at) & 0x3ffff) >> 4 | panel_bytes / 16 << 16;
}

INTRINSIC void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INTRINSIC void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> INTRINSIC void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of sums across the wait that they depend on.
template <int COUNT> INTRINSIC void pin_sums(float (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

// clang-format off
#define FOUR_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define EIGHT_SUMS(i) FOUR_SUMS(i), FOUR_SUMS(i + 4)
#define SUMS_8 "%3, %4, %5, %6"
#define SUMS_16 SUMS_8 ", %7, %8, %9, %10"
#define SUMS_32 SUMS_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define SUMS_48 SUMS_32 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define SUMS_64 SUMS_48 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define SUMS_80 SUMS_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define SUMS_96 SUMS_80 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define SUMS_112 SUMS_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define SUMS_128 SUMS_112 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define SUMS_144 SUMS_128 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define SUMS_160 SUMS_144 ", %75, %76, %77, %78, %79, %80, %81, %82"
#define SUMS_176 SUMS_160 ", %83, %84, %85, %86, %87, %88, %89, %90"
#define SUMS_192 SUMS_176 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define SUMS_208 SUMS_192 ", %99, %100, %101, %102, %103, %104, %105, %106"
#define SUMS_224 SUMS_208 ", %107, %108, %109, %110, %111, %112, %113, %114"
#define SUMS_240 SUMS_224 ", %115, %116, %117, %118, %119, %120, %121, %122"
#define SUMS_256 SUMS_240 ", %123, %124, %125, %126, %127, %128, %129, %130"
#define OPERANDS_8 FOUR_SUMS(0)
#define OPERANDS_16 EIGHT_SUMS(0)
#define OPERANDS_32 OPERANDS_16, EIGHT_SUMS(8)
#define OPERANDS_48 OPERANDS_32, EIGHT_SUMS(16)
#define OPERANDS_64 OPERANDS_48, EIGHT_SUMS(24)
#define OPERANDS_80 OPERANDS_64, EIGHT_SUMS(32)
#define OPERANDS_96 OPERANDS_80, EIGHT_SUMS(40)
#define OPERANDS_112 OPERANDS_96, EIGHT_SUMS(48)
#define OPERANDS_128 OPERANDS_112, EIGHT_SUMS(56)
#define OPERANDS_144 OPERANDS_128, EIGHT_SUMS(64)
#define OPERANDS_160 OPERANDS_144, EIGHT_SUMS(72)
#define OPERANDS_176 OPERANDS_160, EIGHT_SUMS(80)
#define OPERANDS_192 OPERANDS_176, EIGHT_SUMS(88)
#define OPERANDS_208 OPERANDS_192, EIGHT_SUMS(96)
#define OPERANDS_224 OPERANDS_208, EIGHT_SUMS(104)
#define OPERANDS_240 OPERANDS_224, EIGHT_SUMS(112)
#define OPERANDS_256 OPERANDS_240, EIGHT_SUMS(120)
// Each width, with the numbers of the operands that follow its sums.
#define EACH_WIDTH(X) \
  X(8, 7, 8, 9, 10, 11) X(16, 11, 12, 13, 14, 15) X(32, 19, 20, 21, 22, 23) \
  X(48, 27, 28, 29, 30, 31) X(64, 35, 36, 37, 38, 39) X(80, 43, 44, 45, 46, 47) \
  X(96, 51, 52, 53, 54, 55) X(112, 59, 60, 61, 62, 63) X(128, 67, 68, 69, 70, 71) \
  X(144, 75, 76, 77, 78, 79) X(160, 83, 84, 85, 86, 87) X(176, 91, 92, 93, 94, 95) \
  X(192, 99, 100, 101, 102, 103) X(208, 107, 108, 109, 110, 111) X(224, 115, 116, 117, 118, 119) \
  X(240, 123, 124, 125, 126, 127) X(256, 131, 132, 133, 134, 135)
#define WGMMA(N, KIND, A, TRANSPOSES, ...)                                                                   \
  asm volatile("{ .reg .pred p; .reg .b64 a, b; setp.ne.b32 p, %2, 0;"                                      \
               "mov.b64 a, {%0, 0x40000040}; mov.b64 b, {%1, 0x40000040};" /* the swizzle, 1,024 bytes on */ \
               "wgmma.mma_async.sync.aligned.m64n" #N KIND " {" SUMS_##N "}, " A ", b, p, 1, 1" TRANSPOSES   \
               "; }" : "+r"(a), "+r"(b), "+r"(adds), OPERANDS_##N : __VA_ARGS__)
#define WGMMA_OF_HALVES(N, ...)                                                                              \
  if constexpr (2 * COUNT == N && TYPE == MMA_FLOAT16) WGMMA(N, "k16.f32.f16.f16", __VA_ARGS__);             \
  if constexpr (2 * COUNT == N && TYPE == MMA_BFLOAT16) WGMMA(N, "k16.f32.bf16.bf16", __VA_ARGS__);
#define FROM_SHARED(N, I, J, ...)                                                                            \
  WGMMA_OF_HALVES(N, "a", ", %" #I ", %" #J, "n"((int)!A_IS_K_MAJOR), "n"((int)!B_IS_K_MAJOR))               \
  if constexpr (2 * COUNT == N && TYPE == MMA_E4M3) WGMMA(N, "k32.f32.e4m3.e4m3", "a", "", "n"(0));
#define FROM_REGISTERS(N, I, J, K, L, M)                                                                     \
  WGMMA_OF_HALVES(N, "{%" #I ", %" #J ", %" #K ", %" #L "}", ", %" #M, "r"(quarters[0]), "r"(quarters[1]),   \
                  "r"(quarters[2]), "r"(quarters[3]), "n"((int)!B_IS_K_MAJOR))
// clang-format on

enum { MMA_FLOAT16, MMA_BFLOAT16, MMA_E4M3 };

// Starts sums [64, 2 COUNT] = a times the transpose of b, over 32 bytes of K, plus the old sums if `adds`.
// sums[4 j + 2 r + e] is row 8 r + lane / 4 of the warp's 16, and column 8 j + 2 (lane % 4) + e. The width is
// 8, or a multiple of 16 up to 256.
template <int TYPE, bool A_IS_K_MAJOR, bool B_IS_K_MAJOR, int COUNT>
INTRINSIC void wgmma(float (&sums)[COUNT], unsigned a, unsigned b, int adds) {
  static_assert(COUNT == 4 || (COUNT % 8 == 0 && COUNT <= 128), "no such width");
  EACH_WIDTH(FROM_SHARED)
}

// Likewise for 16-bit types, with each warp's 16 x 16 of A in registers, as multiply_matrices takes them. A
// wgmma_fence must come between writing them and this, and they are in use until the product is awaited.
template <int TYPE, bool B_IS_K_MAJOR, int COUNT>
INTRINSIC void wgmma_from_registers(float (&sums)[COUNT], const unsigned (&quarters)[4], unsigned b,
                                    int adds) {
  static_assert(TYPE != MMA_E4M3 && (COUNT == 4 || (COUNT % 8 == 0 && COUNT <= 128)), "no such product");
  unsigned a = 0;
  EACH_WIDTH(FROM_REGISTERS)
}
