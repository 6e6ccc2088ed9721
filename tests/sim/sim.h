// What the parts of the simulated device share.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cuda/runtime.h"

#define MAX_SHARED_BYTES (227 << 10)
#define MAX_BLOCK_THREADS 1024
#define MAX_PARAMETERS 512 // of 8 bytes each

// Reports what a real GPU would refuse or get wrong, and aborts.
PRINTF_LIKE(1, 2) _Noreturn void sim_abort(const char *format, ...);
#define REQUIRE(condition) ((condition) ? (void)0 : sim_abort("%s requires %s", __func__, #condition))
void *sim_zeroed(size_t bytes);
// 86, or what $MLXRUN_SIM_ARCH says: 75 or 90.
int sim_arch(void);
static inline int sim_shared_bytes(void) {
  return sim_arch() == 90 ? MAX_SHARED_BYTES : sim_arch() == 75 ? 64 << 10 : 99 << 10;
}

// Runs `work` on a copy of `state` now, or adds it to the graph that is being captured.
void stream_submit(void (*work)(void *state), const void *state, size_t size);
bool stream_is_capturing(void);

// Whether all of these bytes lie in one allocation of the device.
bool is_device_memory(const void *at, size_t bytes);

// Runs `thread` for every thread of a grid.
void threads_run(dim3 grid, dim3 block, size_t shared_bytes, void (*thread)(void *argument), void *argument);
