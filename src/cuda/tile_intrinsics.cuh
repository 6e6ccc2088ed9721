// The inline PTX of tiled products. tests/sim/tile_intrinsics.cuh gives the same functions to the host.
#pragma once

#include "intrinsics.cuh"

// The driver's CUtensorMap.
struct alignas(64) TensorMap {
  unsigned long long words[16];
};

INTRINSIC unsigned shared_address(const void *at) { return (unsigned)__cvta_generic_to_shared(at); }

#if __CUDA_ARCH__ >= 800
#define HAS_ASYNC_COPIES 1
#define HAS_TENSOR_CORES 1

// Starts to copy 4, 8 or 16 bytes to shared memory, or to clear them without reading `from`.
template <int BYTES> INTRINSIC void start_copy(void *to, const void *from, bool is_live) {
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(is_live ? 16 : 0));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from),
                 "n"(BYTES), "r"(is_live ? BYTES : 0));
}

// Likewise for 16 bytes, of which only the first `bytes` are read, and the others cleared.
INTRINSIC void start_cut_copy(void *to, const void *from, int bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes));
}

INTRINSIC void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest PENDING.
template <int PENDING> INTRINSIC void await_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four 8 x 8 matrices of 16-bit elements in shared memory. Lane 8 * i + r names row r of matrix i, and lane
// 4 * r + c gets elements 2 * c and 2 * c + 1 of row r of each.
template <bool TRANSPOSED> INTRINSIC void load_matrices(unsigned (&m)[4], const void *row) {
  if constexpr (TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row)));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row)));
}

// Adds a [16, 16] times the transpose of b [8, 16] to the 8 x 8 sums `upper` and `lower`. All are spread over
// the lanes as above; a's quarters go down, then across.
template <bool IS_BFLOAT>
INTRINSIC void multiply_matrices(float (&upper)[2], float (&lower)[2], const unsigned (&a)[4],
                                 unsigned b_left, unsigned b_right) {
#define MULTIPLY(type)                                                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                 \
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])                                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_left), "r"(b_right))
  if constexpr (IS_BFLOAT)
    MULTIPLY("bf16");
  else
    MULTIPLY("f16");
#undef MULTIPLY
}
#else
#define HAS_ASYNC_COPIES 0
#define HAS_TENSOR_CORES 0

// Declared for templates that name them, and never used.
template <bool TRANSPOSED> INTRINSIC void load_matrices(unsigned (&m)[4], const void *row);
template <bool IS_BFLOAT>
INTRINSIC void multiply_matrices(float (&upper)[2], float (&lower)[2], const unsigned (&a)[4],
                                 unsigned b_left, unsigned b_right);

INTRINSIC void start_cut_copy(void *to, const void *from, int bytes) {
  uint4 piece = {};
  if (bytes) piece = *(const uint4 *)from;
  *(uint4 *)to = piece;
  if (bytes)
    for (int byte = bytes; byte < 16; byte++) ((char *)to)[byte] = 0;
}

INTRINSIC void end_copy_group() {}
template <int PENDING> INTRINSIC void await_copy_groups() {}
#endif
