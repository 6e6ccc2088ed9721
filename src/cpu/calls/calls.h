// The rules of the CPU's calls, and what they share.
#pragma once

#include "base/numbers.h"
#include "base/pool.h"
#include "cpu/call.h"
#include "cpu/isa.h"

extern const CallRule cpu_fft_rule, cpu_scatter_rule, cpu_linalg_rule;
ISA_DECLARE(const CallRule, sort_rule);
ISA_DECLARE(const CallRule, attention_rule);
ISA_DECLARE(const CallRule, attention_vjp_rule);
ISA_DECLARE(const CallRule, gated_delta_rule);
ISA_DECLARE(const CallRule, tiny_linalg_rule);
#define TINY_SIDE 16

// How many threads are worth using for this many scalar operations.
static inline int threads_for(double operations) {
  return operations < POOL_WORTHY_OPERATIONS ? 1 : pool_threads();
}

// As pool_run. With one thread, `thread` is always 0.
static inline void run_tasks(int threads, int64_t count, PoolTask *task, void *argument) {
  if (threads > 1) return pool_run(count, task, argument);
  for (int64_t index = 0; index < count; index++) task(argument, index, 0);
}

// Where part `part` of `count` things starts, when they are cut in `parts` nearly equal parts.
static inline int64_t part_start(int64_t count, int64_t parts, int64_t part) {
  return count / parts * part + min64(part, count % parts);
}

// Adds room for an array to `*bytes`, in whole cache lines, and gives its offset. A size that overflows
// saturates at one that no machine has.
static inline int64_t reserve(int64_t *bytes, int64_t count, int64_t size) {
  int64_t offset = *bytes, added, too_many = MAX_ELEMENTS * 16;
  *bytes = checked_multiply(count, size, &added) && added < too_many - offset ? offset + round_up(added, 64)
                                                                              : too_many;
  return offset;
}

// A negative axis counts from the end.
static inline int64_t layout_dim(const Layout *layout, int axis) {
  return layout->shape.dims[axis < 0 ? axis + layout->shape.rank : axis];
}
