// The host's twin of src/cuda/tile_intrinsics.cuh.
#pragma once

#include "intrinsics.cuh"

#define HAS_ASYNC_COPIES 1
#define HAS_TENSOR_CORES 1

struct alignas(64) TensorMap {
  unsigned long long words[16];
};

INTRINSIC unsigned shared_address(const void *at) { return (const char *)at - sim_shared_base(); }

// A copy fills its place with NaNs at once, and with its bytes only when it is waited for.
struct CopyQueue {
  static constexpr unsigned ROOM = 4096;
  struct {
    void *to;
    const void *from;
    unsigned char bytes, read_bytes;
    unsigned group;
  } copies[ROOM];
  unsigned started, finished, groups;
};

INTRINSIC CopyQueue &copy_queue() {
  static CopyQueue queues[1024];
  return queues[threadIdx.x];
}

INTRINSIC void queue_copy(void *to, const void *from, unsigned char bytes, unsigned read_bytes) {
  CopyQueue &queue = copy_queue();
  if (((size_t)to | (read_bytes ? (size_t)from : 0)) % bytes || read_bytes > bytes ||
      queue.started - queue.finished == queue.ROOM)
    __builtin_trap();
  memset(to, 0xff, bytes);
  queue.copies[queue.started++ % queue.ROOM] = {to, from, bytes, (unsigned char)read_bytes, queue.groups};
}

template <int BYTES> INTRINSIC void start_copy(void *to, const void *from, bool is_live) {
  queue_copy(to, from, BYTES, is_live ? BYTES : 0);
}
INTRINSIC void start_cut_copy(void *to, const void *from, int bytes) { queue_copy(to, from, 16, bytes); }

INTRINSIC void end_copy_group() { copy_queue().groups++; }

template <int PENDING> INTRINSIC void await_copy_groups() {
  CopyQueue &queue = copy_queue();
  for (; queue.finished != queue.started; queue.finished++) {
    auto copy = queue.copies[queue.finished % queue.ROOM];
    if (queue.groups - copy.group <= PENDING) break;
    memset(copy.to, 0, copy.bytes);
    if (copy.read_bytes) memcpy(copy.to, copy.from, copy.read_bytes);
  }
}

template <bool TRANSPOSED> INTRINSIC void load_matrices(unsigned (&m)[4], const void *row) {
  struct alignas(16) Row {
    unsigned short element[8];
  };
  const Row *rows = of_lanes(~0u, *(const Row *)row);
  int r = sim_lane() / 4, c = sim_lane() % 4 * 2;
  for (int i = 0; i < 4; i++, rows += 8)
    m[i] = TRANSPOSED ? rows[c].element[r] | (unsigned)rows[c + 1].element[r] << 16
                      : rows[r].element[c] | (unsigned)rows[r].element[c + 1] << 16;
}

template <bool IS_BFLOAT>
INTRINSIC void multiply_matrices(float (&upper)[2], float (&lower)[2], const unsigned (&a)[4],
                                 unsigned b_left, unsigned b_right) {
  struct Share {
    float pair[6][2];
  } mine;
  const unsigned words[] = {a[0], a[1], a[2], a[3], b_left, b_right};
  for (int i = 0; i < 12; i++)
    mine.pair[i / 2][i % 2] = (IS_BFLOAT ? bfloat_to_float : half_to_float)(words[i / 2] >> i % 2 * 16);
  const Share *shares = of_lanes(~0u, mine), *row = shares + sim_lane() / 4 * 4;
  for (int e = 0; e < 2; e++) {
    const Share *column = shares + (sim_lane() % 4 * 2 + e) * 4;
    for (int k = 0; k < 16; k++) {
      int lane = k % 8 / 2, side = k / 8;
      float b = column[lane].pair[4 + side][k % 2];
      upper[e] += row[lane].pair[2 * side][k % 2] * b;
      lower[e] += row[lane].pair[2 * side + 1][k % 2] * b;
    }
  }
}
