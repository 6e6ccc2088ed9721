// What kernels compiled for the host ask of the simulated device. Both C and C++ read this.
#pragma once

#define WARP_LANES 32

typedef struct {
  unsigned x, y, z;
} SimIndex;

extern SimIndex threadIdx, blockIdx, blockDim, gridDim;

unsigned sim_lane(void);
void *sim_dynamic_shared(void);
// Waits for the block's threads, and gives how many of them passed a nonzero `vote`.
int sim_barrier(int vote);
// Waits for the lanes of `mask`, and gives an array of each lane's `size` bytes, zero for lanes that are
// absent.
const void *sim_warp_gather(unsigned mask, const void *mine, int size);
// Lets the block's other threads run. A block whose threads only poll, with no sim_progress, is stuck.
void sim_poll(void);
void sim_progress(void);
// Where shared addresses count from. Dynamic shared memory starts a little after it, as on a GPU it may.
char *sim_shared_base(void);

// In hopper.c.
float sim_e4m3(unsigned byte);
// Gives the bytes of the box.
unsigned sim_tma_load(void *to, const void *map, int x, int y, int w, int z);
unsigned sim_tma_load_windows(void *to, const void *map, int channel, int axes, const int *corner, int image,
                              const unsigned short *offsets);
// One thread's share of a wgmma.
typedef struct {
  float *sums;
  int count, type, a_is_k_major, b_is_k_major, adds;
  unsigned long long a, b;
  unsigned quad[4][4]; // where `a` is 0: the registers of A in the thread's four lanes
} SimWgmma;
void sim_wgmma(const SimWgmma *product);
