// Reduction of Hermitian matrices a [n, n] to real tridiagonal ones. Column k gives a Householder reflection
// 1 - 2 u u^H, and a phase for row k + 1 that makes the subdiagonal real. Matrices lie by columns; the phase
// replaces the column's diagonal element, and u the part below it. A reflection takes u w^H + w u^H off the
// matrix, where w = 2 (p - (u^H p) u) and p = a u.
#pragma once

#include "matrices.cuh"

// Far below the rounding of a matrix that scale_matrices has seen, and yet far above float64's underflow.
constexpr f64 NEGLIGIBLE_SQUARE = 0x1p-160;

static __device__ inline c64 operator+(c64 a, c64 b) { return add_c64(a, b); }
static __device__ inline c64 operator-(c64 a, c64 b) { return subtract_c64(a, b); }
static __device__ inline c64 operator*(c64 a, c64 b) { return multiply_c64(a, b); }

template <class T> static __device__ T times(T x, f64 factor) { return (T)(x * factor); }
template <class T> static __device__ f64 real_dot(T a, T b) { return (f64)a * b; }
static __device__ inline c64 times(c64 z, f64 factor) { return rounded_c64(z.re * factor, z.im * factor); }
static __device__ inline f64 real_dot(c64 a, c64 b) { return real_dot(a.re, b.re) + real_dot(a.im, b.im); }
static __device__ inline c64 sum_of_warp(c64 z) {
  return make_complex_f32(sum_of_warp(z.re), sum_of_warp(z.im));
}

template <class T> static __device__ T from_real(f64 x) { return (T)x; }
template <> __device__ inline c64 from_real<c64>(f64 x) { return rounded_c64(x, 0); }
template <class T> static __device__ f64 real_part(T x) { return real_dot(x, from_real<T>(1)); }

static __device__ inline f64 sum_of_block(f64 x) {
  __shared__ f64 of_warps[32];
  x = sum_of_warp(x);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = x;
  __syncthreads();
  return sum_of_warp(threadIdx.x % 32 < blockDim.x / 32 ? of_warps[threadIdx.x % 32] : 0);
}

template <class T> static __device__ T reflected(T x, const T *u, const T *w, i64 row, i64 column) {
  return x - (u[row] * conjugated(w[column]) + w[row] * conjugated(u[column]));
}

template <class T> static __device__ T phase_of_row(const T *a, i64 n, i64 row) {
  return row ? a[(row - 1) * (n + 1)] : from_real<T>(1);
}

// Fills a's upper triangle from its lower one, and clears the result.
template <class T> static __device__ void start_tridiagonal(T *a, f64 *result, i64 size, i64 n) {
  i64 at = thread_number(), column = at / n % n, row = at % n;
  if (at >= size) return;
  if (row < column) a[at] = conjugated(a[at + (row - column) * (n - 1)]);
  result[at] = 0;
}

// A block applies the last reflection to column k of a matrix, and finds the next one.
template <class T> static __device__ void reduce_column(T *a, f64 *result, const T *p, T *w, i64 n, i64 k) {
  i64 at = (blockIdx.x * n + k) * n;
  T *x = a + at;
  p += blockIdx.x * n;
  w += blockIdx.x * n;
  if (k > 0) {
    const T *u = x - n;
    f64 along = 0;
    for (i64 i = k + threadIdx.x; i < n; i += blockDim.x) along += real_dot(u[i], p[i]);
    along = sum_of_block(along);
    for (i64 i = k + threadIdx.x; i < n; i += blockDim.x) w[i] = times(p[i] - times(u[i], along), 2);
    __syncthreads();
    for (i64 i = k + threadIdx.x; i < n; i += blockDim.x) x[i] = reflected(x[i], u, w, i, k);
    __syncthreads();
  }
  if (threadIdx.x == 0) result[at + k] = real_part(x[k]);
  if (k + 1 == n) return;
  T head = real_dot(x[k + 1], x[k + 1]) > NEGLIGIBLE_SQUARE ? x[k + 1] : T{};
  f64 tail = 0;
  for (i64 i = k + 2 + threadIdx.x; i < n; i += blockDim.x) tail += real_dot(x[i], x[i]);
  tail = sum_of_block(tail);
  f64 head_size = sqrt(real_dot(head, head)), norm = sqrt(real_dot(head, head) + tail);
  bool reflects = tail > NEGLIGIBLE_SQUARE;
  T after = !reflects ? head : head_size > 0 ? times(head, -norm / head_size) : from_real<T>(-norm);
  f64 to_unit = reflects ? 1 / sqrt(2 * norm * (norm + head_size)) : 0;
  if (threadIdx.x == 0) {
    f64 below = result[at + k + 1] = copysign(sqrt(real_dot(after, after)), real_part(after));
    T phase = phase_of_row(x - k * n, n, k) * (below != 0 ? times(after, 1 / below) : from_real<T>(1));
    x[k] = times(phase, 1 / sqrt(real_dot(phase, phase)));
  }
  for (i64 i = k + 1 + threadIdx.x; i < n; i += blockDim.x)
    x[i] = times(i == k + 1 ? head - after : x[i], to_unit);
}

// A warp applies the last reflection to one of the columns after k, and gives its element of the next p.
template <class T> static __device__ void update_columns(T *a, T *p, const T *w, i64 count, i64 n, i64 k) {
  i64 rest = n - k - 1, matrix = thread_number() / 32 / rest, column = k + 1 + thread_number() / 32 % rest;
  if (matrix >= count) return;
  T *x = a + (matrix * n + column) * n, sum = {};
  const T *next_u = a + (matrix * n + k) * n;
  for (i64 i = k + 1 + threadIdx.x % 32; i < n; i += 32) {
    if (k > 0) x[i] = reflected(x[i], next_u - n, w + matrix * n, i, column);
    sum = sum + conjugated(x[i]) * next_u[i];
  }
  sum = sum_of_warp(sum);
  if (threadIdx.x % 32 == 0) p[matrix * n + column] = sum;
}

// A warp turns one eigenvector of a tridiagonal matrix into that of its original. Each lane keeps to its
// rows.
template <class T>
static __device__ void undo_reflections(T *vectors, const f64 *reduced, const T *a, i64 count, i64 n) {
  i64 vector = thread_number() / 32, lane = threadIdx.x % 32;
  if (vector >= count * n) return;
  T *z = vectors + vector * n;
  a += vector / n * n * n;
  for (i64 i = lane; i < n; i += 32) z[i] = times(phase_of_row(a, n, i), reduced[vector * n + i]);
  for (i64 k = n - 3; k >= 0; k--) {
    const T *u = a + k * n;
    i64 first = k + 1 + ((lane - k - 1) & 31);
    T dot = {};
    for (i64 i = first; i < n; i += 32) dot = dot + conjugated(u[i]) * z[i];
    dot = sum_of_warp(dot + dot);
    for (i64 i = first; i < n; i += 32) z[i] = z[i] - dot * u[i];
  }
}
