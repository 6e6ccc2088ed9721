// The host's twin of src/cuda/hopper_intrinsics.cuh. The TMA writes as early as it may and wgmma reads as
// late, so a stage that is released too soon shows.
#pragma once

#include "tile_intrinsics.cuh"

struct Mbarrier {
  int bytes;
  short pending;
  unsigned short arrivals : 15, phase : 1;
};

INTRINSIC void mbarrier_init(Mbarrier *barrier, unsigned arrivals) {
  *barrier = {0, (short)arrivals, (unsigned short)arrivals, 0};
}

INTRINSIC void mbarrier_change(Mbarrier *barrier, int arrivals, int bytes) {
  barrier->pending -= arrivals, barrier->bytes += bytes;
  if (barrier->pending < 0) __builtin_trap();
  if (!barrier->pending && !barrier->bytes) barrier->pending = barrier->arrivals, barrier->phase ^= 1;
  sim_progress();
}

INTRINSIC void mbarrier_wait(Mbarrier *barrier, unsigned parity) {
  while (barrier->phase == parity) sim_poll();
}

INTRINSIC void mbarrier_arrive(Mbarrier *barrier) { mbarrier_change(barrier, 1, 0); }
INTRINSIC void mbarrier_arrive_expecting(Mbarrier *barrier, unsigned bytes) {
  mbarrier_change(barrier, 1, bytes);
}

INTRINSIC void mbarrier_arrive_after_copies(Mbarrier *barrier) {
  end_copy_group();
  await_copy_groups<0>();
  mbarrier_arrive(barrier);
}

template <int BLOCKS>
INTRINSIC void tma_load(void *to, const TensorMap *map, int x, int y, int z, Mbarrier *barrier, int w = 0) {
  static_assert(BLOCKS == 1, "the simulated device has no clusters");
  mbarrier_change(barrier, 0, -sim_tma_load(to, map, x, y, w, z));
}

template <int BLOCKS, int AXES>
INTRINSIC void tma_load_windows(void *to, const TensorMap *map, int channel, const int (&corner)[AXES],
                                int image, const unsigned short (&offsets)[AXES], Mbarrier *barrier) {
  static_assert(BLOCKS == 1, "the simulated device has no clusters");
  mbarrier_change(barrier, 0, -sim_tma_load_windows(to, map, channel, AXES, corner, image, offsets));
}

INTRINSIC void bulk_load(void *to, const void *from, unsigned bytes, Mbarrier *barrier) {
  if ((shared_address(to) | (size_t)from | bytes) % 16) __builtin_trap();
  memcpy(to, from, bytes);
  mbarrier_change(barrier, 0, -bytes);
}

void mbarrier_arrive_in_block(Mbarrier *barrier, unsigned block), cluster_arrive(), cluster_wait();
INTRINSIC void fence_async_proxy() {}
INTRINSIC void tma_prefetch_to_l2(const TensorMap *, int, int, int) {}
INTRINSIC void prefetch_tensor_map(const TensorMap *) {}
template <int REGISTERS> INTRINSIC void shrink_registers() {}
template <int REGISTERS> INTRINSIC void grow_registers() {}

INTRINSIC unsigned wgmma_descriptor(const void *at, unsigned panel_bytes = 8192) {
  return shared_address(at) >> 4 | panel_bytes / 16 << 16;
}

struct WgmmaQueue {
  static constexpr unsigned ROOM = 64;
  struct {
    SimWgmma product;
    unsigned group;
  } started[ROOM];
  unsigned first, end, groups;
};

INTRINSIC WgmmaQueue &wgmma_queue() {
  static WgmmaQueue queues[1024];
  return queues[threadIdx.x];
}

enum { MMA_FLOAT16, MMA_BFLOAT16, MMA_E4M3 };

constexpr unsigned long long DESCRIPTOR_TOP = 0x40000040ull << 32;

INTRINSIC void start_wgmma(const SimWgmma &product) {
  WgmmaQueue &queue = wgmma_queue();
  if (queue.end - queue.first == queue.ROOM) __builtin_trap();
  queue.started[queue.end++ % queue.ROOM] = {product, queue.groups};
}

template <int TYPE, bool A_IS_K_MAJOR, bool B_IS_K_MAJOR, int COUNT>
INTRINSIC void wgmma(float (&sums)[COUNT], unsigned a, unsigned b, int adds) {
  start_wgmma({sums, COUNT, TYPE, A_IS_K_MAJOR, B_IS_K_MAJOR, adds, DESCRIPTOR_TOP | a, DESCRIPTOR_TOP | b});
}

template <int TYPE, bool B_IS_K_MAJOR, int COUNT>
INTRINSIC void wgmma_from_registers(float (&sums)[COUNT], const unsigned (&quarters)[4], unsigned b,
                                    int adds) {
  struct Share {
    unsigned quarters[4];
  } mine = {{quarters[0], quarters[1], quarters[2], quarters[3]}};
  SimWgmma product = {sums, COUNT, TYPE, true, B_IS_K_MAJOR, adds, 0, DESCRIPTOR_TOP | b};
  memcpy(product.quad, of_lanes(~0u, mine) + sim_lane() / 4 * 4, sizeof product.quad);
  start_wgmma(product);
}

INTRINSIC void wgmma_fence() {}
INTRINSIC void wgmma_commit() { wgmma_queue().groups++; }

template <int PENDING> INTRINSIC void wgmma_wait() {
  WgmmaQueue &queue = wgmma_queue();
  for (; queue.first != queue.end && queue.groups - queue.started[queue.first % queue.ROOM].group > PENDING;
       queue.first++)
    sim_wgmma(&queue.started[queue.first % queue.ROOM].product);
  __syncwarp();
}

template <int COUNT> INTRINSIC void pin_sums(float (&)[COUNT]) {}
