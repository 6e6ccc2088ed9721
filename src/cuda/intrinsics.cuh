// All inline PTX, for sm_75 and later. tests/sim/intrinsics.cuh gives the same functions to the host.
#pragma once

#define INTRINSIC static __device__ __forceinline__

// Conversions between float and the bits of the 16-bit floats. They round to nearest even, and any NaN
// becomes 0x7fff. A pair has its first value in the low half.

INTRINSIC float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INTRINSIC unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INTRINSIC float bfloat_to_float(unsigned short bits) { return __uint_as_float((unsigned)bits << 16); }

#if __CUDA_ARCH__ >= 800
INTRINSIC unsigned floats_to_halves(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INTRINSIC unsigned floats_to_bfloats(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// The instruction for a pair has four times the throughput of the one for a single value.
INTRINSIC unsigned short float_to_bfloat(float value) { return floats_to_bfloats(value, 0.0f); }
#else
INTRINSIC unsigned short float_to_bfloat(float value) {
  unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INTRINSIC unsigned floats_to_halves(float low, float high) {
  return float_to_half(low) | (unsigned)float_to_half(high) << 16;
}

INTRINSIC unsigned floats_to_bfloats(float low, float high) {
  return float_to_bfloat(low) | (unsigned)float_to_bfloat(high) << 16;
}
#endif

// Two E4M3 numbers, the first in the low byte, as a pair of halves.
INTRINSIC unsigned e4m3s_to_halves(unsigned short bytes) {
#if __CUDA_ARCH__ >= 890
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bytes));
#else
  unsigned spread = __byte_perm(bytes, 0, 0x1404), magnitudes = (spread & 0x7f007f00) >> 1;
  unsigned nans = ((magnitudes + 0x00800080) & 0x40004000) / 0x4000 * 0x7e00;
  unsigned pair = (spread & 0x80008000) | magnitudes | nans;
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00)); // by 256, for the difference of the biases
#endif
  return pair;
}

#if __CUDA_ARCH__ >= 890
// To nearest even, saturating. Any NaN becomes 0x7f.
INTRINSIC unsigned short floats_to_e4m3s(float low, float high) {
  unsigned short bytes;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(high), "f"(low));
  return bytes;
}
#endif

// a * b + c in each half, rounded once. bfloat16 needs sm_80.
template <bool IS_BFLOAT> INTRINSIC unsigned fma_pairs(unsigned a, unsigned b, unsigned c) {
  unsigned pair;
  if constexpr (IS_BFLOAT)
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  else
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// Within 2 ULP. Subnormal results become zero.
INTRINSIC float flushing_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Within 1 ULP. Subnormal operands and results count as zero.
INTRINSIC float flushing_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// NaN if either is. Which of two zeros it gives is not specified.
INTRINSIC float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a > b || a != a ? a : b;
#endif
}

// (word & mask) | bits in one instruction, where the compiler would take two for two constants.
INTRINSIC unsigned masked_or(unsigned word, unsigned mask, unsigned bits) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

// Hides where a value came from, so that the compiler derives things from it again and does not keep them.
INTRINSIC void forget_origin(unsigned &word) { asm volatile("" : "+r"(word)); }

INTRINSIC void prefetch_to_l2(const void *at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

// What another block of the same launch has written, which the first-level cache may not have.
INTRINSIC void load_four_from_l2(float (&to)[4], const float *from) {
  asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
               : "l"(from)
               : "memory");
}

// The shared memory that the launch asked for.
INTRINSIC void *dynamic_shared() {
  extern __shared__ __align__(16) unsigned char launch_shared[];
  return launch_shared;
}

// Programmatic dependent launch; both do nothing in an ordinary launch. A kernel may be started before those
// that it depends on have finished, and must not touch global memory until it has waited for them. Its
// pointers must not be __restrict__, which would let the compiler move loads ahead of the wait.

INTRINSIC void let_dependents_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INTRINSIC void wait_for_dependencies() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#if __CUDA_ARCH__ >= 900
// Clusters of blocks. Every thread alternates between arriving and waiting.
#define HAS_CLUSTERS 1

INTRINSIC void cluster_arrive_unordered() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
INTRINSIC void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
INTRINSIC void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of another block of the cluster.
template <class T> INTRINSIC T *in_cluster_block(T *shared, unsigned block) {
  T *mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(shared), "r"(block));
  return mapped;
}
#endif
