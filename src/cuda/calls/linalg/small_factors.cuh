// Twins of cuSOLVER's direct routines for small real matrices, a block to each. They share one signature, and
// the matrices are column-major.
#pragma once

#include "matrices.cuh"

template <class T> static __device__ void factor_cholesky(T *a, int n, int, void *, int *info) {
  a += (i64)blockIdx.x * n * n;
  int failure = 0;
  for (int j = 0; j < n; j++) {
    T *column = a + j * n, square = column[j], root = (T)sqrt((f64)square);
    if (!(square > 0)) failure = j + 1;
    __syncthreads();
    for (int i = j + threadIdx.x; i < n; i += blockDim.x) column[i] = i == j ? root : column[i] / root;
    __syncthreads();
    for (int rest = n - j - 1, at = threadIdx.x; at < rest * rest; at += blockDim.x) {
      int row = j + 1 + at % rest, other = j + 1 + at / rest;
      if (row >= other) a[other * n + row] -= column[row] * column[other];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) info[blockIdx.x] = failure;
}

template <class T> static __device__ void factor_lu(T *a, int m, int n, i64 *pivots, int *info) {
  int k = m < n ? m : n, failure = 0;
  a += (i64)blockIdx.x * m * n;
  for (int j = 0; j < k; j++) {
    T *column = a + j * m, pivot = column[j];
    int best = j;
    for (int i = j + 1; i < m; i++)
      if (magnitude(column[i]) > magnitude(pivot)) best = i, pivot = column[i];
    if (pivot == 0) failure = j + 1;
    if (threadIdx.x == 0) pivots[(i64)blockIdx.x * k + j] = best + 1;
    __syncthreads();
    for (int other = threadIdx.x; other < n; other += blockDim.x) {
      T kept = a[other * m + j];
      a[other * m + j] = a[other * m + best];
      a[other * m + best] = kept;
    }
    __syncthreads();
    for (int i = j + 1 + threadIdx.x; i < m && pivot != 0; i += blockDim.x) column[i] /= pivot;
    __syncthreads();
    for (int rest = m - j - 1, at = threadIdx.x; at < rest * (n - j - 1); at += blockDim.x) {
      int row = j + 1 + at % rest, other = j + 1 + at / rest;
      a[other * m + row] -= column[row] * a[other * m + j];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) info[blockIdx.x] = failure;
}

// Applies 1 - scale * v v^T to the columns from j + 1 up to `end`, a warp to each. v is 1 at row j, and
// column j below it.
template <class T> static __device__ void reflect(T *a, int m, int j, int end, T scale) {
  const T *v = a + j * m;
  for (int other = j + 1 + threadIdx.x / 32; other < end && scale != 0; other += blockDim.x / 32) {
    T *column = a + other * m, dot = 0;
    for (int i = j + threadIdx.x % 32; i < m; i += 32) dot += i == j ? column[i] : v[i] * column[i];
    dot = sum_of_warp(dot);
    for (int i = j + threadIdx.x % 32; i < m; i += 32) column[i] -= scale * dot * (i == j ? 1 : v[i]);
  }
  __syncthreads();
}

// A reflection turns x[0] into `head` as it clears the rest. It is worked out in units of the largest
// element, where no square overflows and no subnormal number loses bits.
template <class T> struct Reflection {
  T unit, head, scale; // the scale is 0 if the rest is clear
};

template <class T> static __device__ Reflection<T> reflection_of(const T *x, int count) {
  T unit = 0, sum = 0;
  for (int i = 1; i < count; i++)
    if (!(magnitude(x[i]) <= unit) && unit == unit) unit = magnitude(x[i]);
  if (unit == 0) return {};
  if (magnitude(x[0]) > unit) unit = magnitude(x[0]);
  for (int i = 0; i < count; i++) sum += x[i] / unit * (x[i] / unit);
  T head = (T)-copysign(sqrt((f64)sum), (f64)x[0]);
  return {unit, head, (head - x[0] / unit) / head};
}

template <class T> static __device__ void find_reflectors(T *a, int m, int n, T *scales, int *) {
  int k = m < n ? m : n;
  a += (i64)blockIdx.x * m * n;
  for (int j = 0; j < k; j++) {
    T *column = a + j * m;
    Reflection<T> r = reflection_of(column + j, m - j);
    if (threadIdx.x == 0) scales[(i64)blockIdx.x * k + j] = r.scale;
    __syncthreads();
    for (int i = j + threadIdx.x; i < m && r.scale != 0; i += blockDim.x)
      column[i] = i == j ? r.head * r.unit : column[i] / r.unit / (-r.scale * r.head);
    __syncthreads();
    reflect(a, m, j, n, r.scale);
  }
}

template <class T> static __device__ void form_q(T *a, int m, int n, const T *scales, int *) {
  int k = m < n ? m : n;
  a += (i64)blockIdx.x * m * n;
  for (int j = k - 1; j >= 0; j--) {
    T *column = a + j * m, scale = scales[(i64)blockIdx.x * k + j];
    reflect(a, m, j, k, scale);
    for (int i = threadIdx.x; i < m; i += blockDim.x)
      column[i] = i < j ? 0 : i == j ? 1 - scale : -scale * column[i];
    __syncthreads();
  }
}
