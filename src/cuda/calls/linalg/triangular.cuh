#pragma once

#include "launch.cuh"

// Solves rows `first` to `first + SIZE` of a [n, n] @ x [n, k] = b in place, once the other rows' share has
// been taken off them. A thread takes one column of one matrix. All are row-major.
template <class T, int SIZE, bool IS_UPPER, bool HAS_UNIT_DIAGONAL>
static __device__ void substitute(const T *a, T *x, i64 count, i64 n, i64 k, i64 first, u32 *fault,
                                  u32 fault_id) {
  i64 matrix = thread_number() / k;
  if (matrix >= count) return;
  a += (matrix * n + first) * n + first;
  x += (matrix * n + first) * k + thread_number() % k;
  auto row_at = [](int turn) { return IS_UPPER ? SIZE - 1 - turn : turn; };
  T solved[SIZE];
  bool is_singular = false;
#pragma unroll
  for (int turn = 0; turn < SIZE; turn++) {
    const T *row = a + row_at(turn) * n;
    T rest = x[row_at(turn) * k], diagonal = HAS_UNIT_DIAGONAL ? 1 : row[row_at(turn)];
#pragma unroll
    for (int earlier = 0; earlier < turn; earlier++) rest -= row[row_at(earlier)] * solved[earlier];
    solved[turn] = rest / diagonal;
    is_singular |= diagonal == 0;
  }
#pragma unroll
  for (int turn = 0; turn < SIZE; turn++) x[row_at(turn) * k] = solved[turn];
  if (is_singular) atomicMin(fault, fault_id);
}
