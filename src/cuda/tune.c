#include "cuda/tune.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "cuda/transfer.h"

#define NOISE_WORDS 32768
#define ROUNDS 5
#define RUNS_PER_ROUND 4
#define HOPELESS 1.3       // a candidate this many times slower than the best is not timed again
#define WORTH_LEAVING 0.97 // the first candidate stays unless another is clearly faster

// Zeros draw less power than real data, and so run at other clocks. These words are modest numbers in every
// floating-point type.
static void fill_with_noise(const Running *running, char *memory, int64_t bytes) {
  static uint16_t noise[NOISE_WORDS];
  uint32_t state = 1;
  for (int i = 0; i < NOISE_WORDS; i++) {
    state = state * 1664525 + 1013904223;
    noise[i] = 0x3C00 | (state >> 16 & 0x83FF);
  }
  upload(running->cx, running->device, memory, noise, min64(bytes, sizeof noise));
  for (int64_t filled = sizeof noise; filled < bytes; filled *= 2)
    CUDA(running->cx, cudaMemcpyAsync, memory + filled, memory, (size_t)min64(filled, bytes - filled),
         cudaMemcpyDeviceToDevice, running->stream);
}

static void fill_operand(const Running *running, int operand) {
  const Step *step = running->step;
  const Layout *layout = &step->operands[operand];
  int64_t first = 0, last = 0, size = dtype_size(layout->dtype);
  for (int axis = 0; axis < layout->shape.rank; axis++)
    *(layout->strides[axis] < 0 ? &first : &last) += layout->strides[axis] * (layout->shape.dims[axis] - 1);
  char *start = place_address(running, place_after(operand_place(operand), first * size));
  if (layout->dtype != DT_INT32)
    fill_with_noise(running, start, (last - first + 1) * size);
  else
    CUDA(running->cx, cudaMemsetAsync, start, 0, (size_t)((last - first + 1) * size), running->stream);
}

// An epilogue may use what it loads as an index, and zero is always in range.
static void fill_operands(const Running *running) {
  const Kernel *epilogue = running->step->kernel;
  for (int i = 0; i < running->step->operand_count; i++) fill_operand(running, i);
  for (int i = 0; epilogue && i < epilogue->argument_count; i++) {
    BufferId buffer = epilogue->arguments[i].buffer;
    if (core_of_sums(buffer) < 0 && epilogue->arguments[i].is_read)
      CUDA(running->cx, cudaMemsetAsync, running->addresses[buffer], 0,
           (size_t)running->plan->buffers.items[buffer].bytes, running->stream);
  }
}

typedef struct {
  const Running *running;
  Candidate *candidate;
  void *state;
  cudaEvent_t start, end;
} Trial;

// The untimed first run loads the kernel, and keeps the GPU busy while the others are queued.
static double time_candidate(const Trial *trial, int index) {
  const Running *running = trial->running;
  if (!trial->candidate(running, trial->state, index)) return INFINITY;
  CUDA(running->cx, cudaEventRecord, trial->start, running->stream);
  for (int i = 0; i < RUNS_PER_ROUND; i++)
    if (!trial->candidate(running, trial->state, index)) return INFINITY;
  CUDA(running->cx, cudaEventRecord, trial->end, running->stream);
  CUDA(running->cx, cudaEventSynchronize, trial->end);
  float milliseconds;
  CUDA(running->cx, cudaEventElapsedTime, &milliseconds, trial->start, trial->end);
  return milliseconds;
}

// Candidates take turns, so that a drifting clock favours none. The first round only warms up and weeds out.
static int find_fastest(const Trial *trial, int count) {
  double *first = NEW_ARRAY(trial->running->cx, double, count), least = INFINITY;
  double *totals = NEW_ARRAY(trial->running->cx, double, count);
  time_candidate(trial, 0);
  for (int i = 0; i < count; i++) least = fmin(least, first[i] = time_candidate(trial, i));
  for (int round = 0; round < ROUNDS; round++)
    for (int i = 0; i < count; i++)
      totals[i] += i == 0 || first[i] <= least * HOPELESS ? time_candidate(trial, i) : INFINITY;
  totals[0] *= WORTH_LEAVING;
  int best = 0;
  for (int i = 1; i < count; i++)
    if (totals[i] < totals[best]) best = i;
  return best;
}

int tune(const Running *running, CacheKey key, int count, Candidate *candidate, void *state) {
  if (count == 1) return 0;
  const Cache *cache = &running->device->cache;
  key = cache_key(cache_key_string(key, running->device->base.name), &count, sizeof count);
  size_t size;
  int *cached = cache_read(cache, key, &size);
  int best = cached && size == sizeof best ? *cached : -1;
  free(cached);
  if (best >= 0 && best < count) return best;

  Trial trial = {running, candidate, state, cuda_event(running->cx, cudaEventDefault),
                 cuda_event(running->cx, cudaEventDefault)};
  fill_operands(running);
  best = find_fastest(&trial, count);
  cache_write(cache, key, &best, sizeof best);
  return best;
}

static bool try_variant(const Running *running, __attribute__((unused)) void *state, int index) {
  step_record_variant(running, index);
  return true;
}

void keep_fastest_variant(const Running *running) {
  Actions *actions = running->step->code;
  int count = actions->count ? actions->items[actions->count - 1].variant + 1 : 1;
  if (count == 1) return;
  CacheKey key = {0};
  FOR_EACH (action, actions)
    key = cache_key_string(key, action->call.record ? "library" : action->kernel.source);
  int fastest = tune(running, key, count, try_variant, NULL);
  size_t kept = 0;
  FOR_EACH (action, actions) {
    if (action->variant != fastest) continue;
    action->variant = 0;
    actions->items[kept++] = *action;
  }
  actions->count = kept;
}
