// LU of row-major matrices of up to 32 a side. THREAD_GROUP lanes of a warp take a matrix, each with one row
// in its registers. Rows never move between lanes: each lane keeps the place that its row has come to.
#pragma once

#include "matrices.cuh"

template <class T, int M, int N, int THREAD_GROUP, int THREADS>
static __device__ void factor_tiny_lu(const T *a, i64 count, T *packed, u32 *pivots, u32 *order,
                                      bool must_be_regular, u32 *fault, u32 fault_id) {
  constexpr int K = M < N ? M : N, THREAD_GROUPS = THREADS / THREAD_GROUP;
  __shared__ T staged[THREAD_GROUPS * M][N | 1]; // so that global memory is read and written in runs
  const i64 first = (i64)blockIdx.x * THREAD_GROUPS, matrix = first + threadIdx.x / THREAD_GROUP;
  const int present = (count - first < THREAD_GROUPS ? (int)(count - first) : THREAD_GROUPS) * M * N;
  for (int i = threadIdx.x; i < present; i += THREADS) staged[i / N][i % N] = a[first * M * N + i];
  __syncthreads();

  const int lane = threadIdx.x % THREAD_GROUP, first_row = threadIdx.x / THREAD_GROUP * M;
  const bool exists = lane < M && matrix < count;
  int place = lane, own_pivot = 0;
  bool is_singular = false;
  T row[N];
#pragma unroll
  for (int i = 0; i < N; i++) row[i] = exists ? staged[first_row + lane][i] : 0;
#pragma unroll
  for (int j = 0; j < K; j++) {
    // The largest wins, then the earliest. A NaN only stays a pivot if it is one already, as in LAPACK.
    T size = !exists || place < j ? -1
             : row[j] == row[j]   ? magnitude(row[j])
             : place == j         ? (T)highest_f32()
                                  : -1;
    T largest = size;
#pragma unroll
    for (int bit = THREAD_GROUP / 2; bit; bit /= 2) {
      T other = __shfl_xor_sync(ALL_LANES, largest, bit);
      largest = other > largest ? other : largest;
    }
    int best = size == largest && place >= j ? place * THREAD_GROUP + lane : THREAD_GROUP * THREAD_GROUP;
#pragma unroll
    for (int bit = THREAD_GROUP / 2; bit; bit /= 2) {
      int other = __shfl_xor_sync(ALL_LANES, best, bit);
      best = other < best ? other : best;
    }
    const int owner = best % THREAD_GROUP;
    if (lane == j) own_pivot = best / THREAD_GROUP;
    place = lane == owner ? j : place == j ? best / THREAD_GROUP : place;
    const T pivot = __shfl_sync(ALL_LANES, row[j], owner, THREAD_GROUP);
    is_singular |= pivot == 0;
    if (place > j && pivot != 0) row[j] /= pivot;
#pragma unroll
    for (int i = j + 1; i < N; i++) {
      T above = __shfl_sync(ALL_LANES, row[i], owner, THREAD_GROUP);
      if (place > j) row[i] -= row[j] * above;
    }
  }

  __syncthreads();
  if (exists) {
#pragma unroll
    for (int i = 0; i < N; i++) staged[first_row + place][i] = row[i];
    order[matrix * M + place] = lane;
    if (lane < K) pivots[matrix * K + lane] = own_pivot;
    if (is_singular && must_be_regular) atomicMin(fault, fault_id);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < present; i += THREADS) packed[first * M * N + i] = staged[i / N][i % N];
}
