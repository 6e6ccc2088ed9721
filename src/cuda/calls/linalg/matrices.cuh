// Moving matrices to and from the forms that LAPACK's routines work in.
#pragma once

#include "launch.cuh"

template <class T> static __device__ T magnitude(T x) { return x < 0 ? -x : x; }
template <class T> static __device__ T conjugated(T x) { return x; }
template <class T> static __device__ T real_only(T x) { return x; }
template <class T> static __device__ bool is_finite(T x) { return x - x == 0; }
static __device__ inline c64 conjugated(c64 z) { return conjugate_c64(z); }
static __device__ inline c64 real_only(c64 z) { return make_complex_f32(z.re, 0); }
static __device__ inline bool is_finite(c64 z) { return is_finite(z.re) && is_finite(z.im); }

template <class T> static __device__ T sum_of_warp(T x) {
  for (int bit = 16; bit; bit /= 2) x += __shfl_xor_sync(ALL_LANES, x, bit);
  return x;
}

// What a copy does to the element that it writes at a row and column.
struct Whole {
  static constexpr bool MUST_BE_FINITE = false;
  template <class T> static __device__ T apply(T x, i64, i64) { return x; }
};
struct Conjugated : Whole {
  template <class T> static __device__ T apply(T x, i64, i64) { return conjugated(x); }
};
struct Lower : Whole {
  template <class T> static __device__ T apply(T x, i64 row, i64 column) { return row >= column ? x : T{}; }
};
struct Upper : Whole {
  template <class T> static __device__ T apply(T x, i64 row, i64 column) { return row <= column ? x : T{}; }
};
struct HermitianUpper : Whole {
  template <class T> static __device__ T apply(T x, i64 row, i64 column) {
    return row == column ? real_only(x) : Upper::apply(x, row, column);
  }
};
// Given an infinity or a NaN, some routines never converge and some miss it, so it is a fault at once.
template <class Rule> struct Finite : Rule { static constexpr bool MUST_BE_FINITE = true; };

template <class T, class Rule>
static __device__ void copy_matrices(T *to, const T *from, i64 size, i64 rows, i64 columns, i64 matrix_stride,
                                     i64 row_stride, i64 column_stride, u32 *fault, u32 fault_id) {
  i64 at = thread_number(), matrix = at / columns / rows, row = at / columns % rows, column = at % columns;
  if (at >= size) return;
  T x = Rule::apply(from[matrix * matrix_stride + row * row_stride + column * column_stride], row, column);
  bool is_refused = Rule::MUST_BE_FINITE && !is_finite(x);
  if (is_refused) atomicMin(fault, fault_id);
  to[at] = is_refused ? T{} : x;
}

// A block multiplies a matrix of `size` real numbers by the power of two that gives the largest this
// exponent, which leaves room for sums of squares above and more below.
template <class T> static __device__ void scale_matrices(T *a, i64 size, int *shifts) {
  constexpr int EXPONENT = 20, BELOW_ALL = -1100;
  __shared__ int largest;
  a += blockIdx.x * size;
  if (threadIdx.x == 0) largest = BELOW_ALL;
  __syncthreads();
  T most = 0;
  for (i64 i = threadIdx.x; i < size; i += blockDim.x) most = magnitude(a[i]) > most ? magnitude(a[i]) : most;
  if (most > 0) atomicMax(&largest, ilogb((f64)most));
  __syncthreads();
  int shift = EXPONENT - largest;
  if (threadIdx.x == 0) shifts[blockIdx.x] = shift;
  for (i64 i = threadIdx.x; i < size; i += blockDim.x) a[i] = (T)ldexp((f64)a[i], shift);
}

template <class To, class From>
static __device__ void undo_scaling(To *values, const From *scaled, i64 size, i64 each, const int *shifts) {
  i64 at = thread_number();
  if (at < size) values[at] = (To)ldexp((f64)scaled[at], -shifts[at / each]);
}

static __device__ inline void check_info(const int *info, i64 count, u32 *fault, u32 fault_id) {
  if (thread_number() < count && info[thread_number()]) atomicMin(fault, fault_id);
}

// From LAPACK's pivots. A thread finds which row ends up in one place by undoing the swaps.
static __device__ inline void order_rows(const i64 *swaps, i64 count, i64 m, i64 k, u32 *pivots, u32 *order) {
  i64 matrix = thread_number() / m, row = thread_number() % m;
  if (matrix >= count) return;
  swaps += matrix * k;
  if (row < k) pivots[matrix * k + row] = (u32)(swaps[row] - 1);
  for (i64 i = k - 1; i >= 0; i--) row = row == i ? swaps[i] - 1 : row == swaps[i] - 1 ? i : row;
  order[thread_number()] = (u32)row;
}

// Two real columns hold the parts of a conjugate pair of vectors. The first belongs to the value whose
// imaginary part is positive.
template <class T, class Part> static __device__ c64 eigenvector_element(const T *at, i64 n, Part imaginary) {
  if (imaginary > 0) return make_complex_f32((f32)at[0], (f32)at[n]);
  return imaginary < 0 ? make_complex_f32((f32)at[-n], (f32)-at[0]) : make_complex_f32((f32)at[0], 0);
}
static __device__ inline c64 eigenvector_element(const c64 *at, i64, f32) { return *at; }

template <class T, class Part>
static __device__ void unpack_eigenpairs(const Part *parts, const T *columns, i64 count, i64 n, c64 *values,
                                         c64 *vectors, u32 *fault, u32 fault_id) {
  i64 rows = vectors ? n : 1, at = thread_number();
  i64 matrix = at / n / rows, row = at / n % rows, column = at % n, pair = matrix * n + column;
  if (matrix >= count) return;
  if (row == 0) values[pair] = make_complex_f32((f32)parts[2 * pair], (f32)parts[2 * pair + 1]);
  if (vectors) vectors[at] = eigenvector_element(columns + pair * n + row, n, parts[2 * pair + 1]);
  // cuSOLVER can give NaNs for a finite matrix and still report success.
  if (!is_finite(parts[2 * pair]) || (vectors && !is_finite(vectors[at]))) atomicMin(fault, fault_id);
}
