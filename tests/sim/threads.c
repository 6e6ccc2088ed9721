// Blocks run one at a time, and their threads are fibres. Each warp runs as far as it can before the next
// starts, and the order of warps and lanes turns round from block to block, so that a missing barrier shows.
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "sim.h"
#include "threads.h"

#define STACK_BYTES (512 << 10)
#define MAX_GATHER_BYTES 64
#define SHARED_START 64

typedef enum { FINISHED, READY, AT_WARP_SYNC, AT_BARRIER, POLLING } FibreState;

typedef struct {
  void *jump[5];
  bool has_stack;
  FibreState state;
  SimIndex index;
  unsigned mask; // this and the rest: what it passed to sim_warp_gather
  const void *offer;
  int offer_size;
} Fibre;

SimIndex threadIdx, blockIdx, blockDim, gridDim;

static Fibre fibres[MAX_BLOCK_THREADS], *current;
static void *scheduler[5];
static void (*thread_body)(void *argument), *thread_argument;
static _Alignas(64) char gathered[WARP_LANES * MAX_GATHER_BYTES];
static _Alignas(1024) char shared[SHARED_START + MAX_SHARED_BYTES];
static bool has_progressed;
static size_t shared_in_use;
static int votes_cast, votes_counted;

// The compiler's own jumps are a few instructions, where swapcontext makes a system call.
__attribute__((noinline)) static void jump_to(void **target) { __builtin_longjmp(target, 1); }

__attribute__((noinline)) static void pause_fibre(FibreState state) {
  current->state = state;
  if (!__builtin_setjmp(current->jump)) jump_to(scheduler);
}

static void fibre_main(void) {
  for (;;) {
    thread_body(thread_argument);
    pause_fibre(FINISHED);
  }
}

static void start_fibre(void) {
  static ucontext_t start;
  char *stack =
      mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  REQUIRE(stack != MAP_FAILED && getcontext(&start) == 0);
  mprotect(stack, 1, PROT_NONE);
  current->has_stack = true;
  // Stacks that all began at the same offset would share a few lines of the processor's cache.
  start.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES - (size_t)(current - fibres) % 64 * 320};
  makecontext(&start, fibre_main, 0);
  setcontext(&start);
}

__attribute__((noinline)) static void resume(Fibre *fibre) {
  current = fibre;
  threadIdx = fibre->index;
  if (__builtin_setjmp(scheduler)) return;
  if (!current->has_stack) start_fibre();
  jump_to(current->jump);
}

unsigned sim_lane(void) { return (unsigned)(current - fibres) % WARP_LANES; }

char *sim_shared_base(void) { return shared; }
void *sim_dynamic_shared(void) { return shared + SHARED_START; }

void sim_poll(void) { pause_fibre(POLLING); }
void sim_progress(void) { has_progressed = true; }

int sim_barrier(int vote) {
  votes_cast += vote != 0;
  pause_fibre(AT_BARRIER);
  return votes_counted;
}

const void *sim_warp_gather(unsigned mask, const void *mine, int size) {
  REQUIRE(size <= MAX_GATHER_BYTES && mask >> sim_lane() & 1);
  current->mask = mask;
  current->offer = mine;
  current->offer_size = size;
  pause_fibre(AT_WARP_SYNC);
  return gathered;
}

static bool all_have_arrived(const Fibre *warp, const Fibre *waiting) {
  for (int lane = 0; lane < WARP_LANES; lane++) {
    if (!(waiting->mask >> lane & 1) || warp[lane].state == FINISHED) continue;
    if (warp[lane].state != AT_WARP_SYNC || warp[lane].mask != waiting->mask) return false;
  }
  return true;
}

// Completes one warp-wide operation, if any lane waits at one.
static bool release_lanes(Fibre *warp) {
  bool any_waits = false, any_polls = false;
  for (const Fibre *first = warp; first < warp + WARP_LANES; first++) {
    any_polls |= first->state == POLLING;
    if (first->state != AT_WARP_SYNC) continue;
    any_waits = true;
    if (!all_have_arrived(warp, first)) continue;
    size_t size = (size_t)first->offer_size;
    memset(gathered, 0, WARP_LANES * size);
    for (size_t lane = 0; lane < WARP_LANES; lane++) {
      if (!(first->mask >> lane & 1) || warp[lane].state == FINISHED) continue;
      REQUIRE(warp[lane].offer_size == first->offer_size);
      memcpy(gathered + lane * size, warp[lane].offer, size);
      warp[lane].state = READY;
    }
    return true;
  }
  if (any_waits && !any_polls) sim_abort("a warp waits for lanes that never arrive, in block %u", blockIdx.x);
  return false;
}

static void run_warp(Fibre *warp, bool backwards) {
  do {
    for (int i = 0; i < WARP_LANES; i++) {
      Fibre *fibre = &warp[backwards ? WARP_LANES - 1 - i : i];
      if (fibre->state == READY) resume(fibre);
    }
  } while (release_lanes(warp));
}

static bool wake(unsigned threads, FibreState state) {
  bool any = false;
  for (unsigned i = 0; i < threads; i++)
    if (fibres[i].state == state) fibres[i].state = READY, any = true;
  return any;
}

static void run_block(unsigned threads, bool backwards) {
  unsigned warps = (threads + WARP_LANES - 1) / WARP_LANES;
  memset(shared + SHARED_START, 0xFF, shared_in_use);
  for (unsigned i = 0; i < threads; i++) fibres[i].state = READY;
  for (has_progressed = true;;) {
    bool had_progressed = has_progressed;
    has_progressed = false;
    for (unsigned i = 0; i < warps; i++)
      run_warp(&fibres[(backwards ? warps - 1 - i : i) * WARP_LANES], backwards);
    if (wake(threads, POLLING)) {
      if (!had_progressed && !has_progressed)
        sim_abort("block %u waits for an mbarrier that never completes", blockIdx.x);
      continue;
    }
    votes_counted = votes_cast;
    votes_cast = 0;
    if (!(has_progressed = wake(threads, AT_BARRIER))) return;
  }
}

static void report_trap(int signal) {
  sim_abort("thread (%u, %u) of block (%u, %u, %u) made %s", threadIdx.x, threadIdx.y, blockIdx.x, blockIdx.y,
            blockIdx.z, signal == SIGSEGV ? "an access outside its buffers" : "a misaligned access");
}

void threads_run(dim3 grid, dim3 block, size_t shared_bytes, void (*thread)(void *argument), void *argument) {
  static const int traps[] = {SIGSEGV, SIGILL, SIGTRAP};
  static bool backwards;
  struct sigaction handlers[COUNT_OF(traps)];
  for (size_t i = 0; i < COUNT_OF(traps); i++)
    sigaction(traps[i], &(struct sigaction){.sa_handler = report_trap}, &handlers[i]);

  gridDim = (SimIndex){grid.x, grid.y, grid.z};
  blockDim = (SimIndex){block.x, block.y, block.z};
  shared_in_use = shared_bytes;
  thread_body = thread;
  thread_argument = argument;
  unsigned threads = block.x * block.y * block.z;
  for (unsigned i = 0; i < threads; i++)
    fibres[i].index = (SimIndex){i % block.x, i / block.x % block.y, i / block.x / block.y};
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) run_block(threads, backwards = !backwards);

  for (size_t i = 0; i < COUNT_OF(traps); i++) sigaction(traps[i], &handlers[i], NULL);
}
