// The product of cublas.h for any type and layout, where the library has no algorithm.
#pragma once

#include "launch.cuh"

static __device__ inline f32 scaled(f32 x, f64 by) { return x * (f32)by; }
static __device__ inline f64 scaled(f64 x, f64 by) { return x * by; }
static __device__ inline c64 scaled(c64 x, f64 by) { return {scaled(x.re, by), scaled(x.im, by)}; }

// A block takes a square of the result, a number for each thread. F gives the types and their arithmetic.
template <class F, int SIDE>
static __device__ void fallback_product(const typename F::Raw *a, const typename F::Raw *b,
                                        const typename F::Raw *c, const typename F::Raw *bias,
                                        typename F::Result *result) {
  __shared__ typename F::Wide a_tile[SIDE][SIDE + 1], b_tile[SIDE][SIDE + 1];
  constexpr i64 ROWS = (F::M + SIDE - 1) / SIDE, COLUMNS = (F::N + SIDE - 1) / SIDE;
  const int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
  const i64 matrix = blockIdx.x / (ROWS * COLUMNS), m = blockIdx.x / COLUMNS % ROWS * SIDE + y,
            n = blockIdx.x % COLUMNS * SIDE + x;
  typename F::Wide sum = {}, zero = {};
  for (i64 k = 0; k < F::K; k += SIDE) {
    a_tile[y][x] = m < F::M && k + x < F::K ? F::widen(a[F::a_at(matrix, m, k + x)]) : zero;
    b_tile[y][x] = n < F::N && k + y < F::K ? F::widen(b[F::b_at(matrix, k + y, n)]) : zero;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SIDE; i++) sum = F::add(sum, F::multiply(a_tile[y][i], b_tile[i][x]));
    __syncthreads();
  }
  if (m >= F::M || n >= F::N) return;
  sum = scaled(sum, f64_from_bits(F::ALPHA_BITS));
  if (c) sum = F::add(sum, scaled(F::widen(c[F::c_at(matrix, m, n)]), f64_from_bits(F::BETA_BITS)));
  if (bias) sum = F::add(sum, F::widen(bias[n]));
  result[F::result_at(matrix, m, n)] = F::pack(sum);
}
