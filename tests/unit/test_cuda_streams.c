// The edges that a plan's steps get in a CUDA graph.
#include "support/test.h"

#if HAVE_CUDA
#include "cuda/actions.h"
#include "cuda/streams.h"

#define STEPS 60 // a bit for each in a word

static Plan *plan_of(Context *cx, const uint64_t *needs) {
  Plan *plan = NEW(cx, Plan);
  for (StepId id = 0; id < STEPS; id++) {
    Step step = {.code = NEW(cx, Actions), .launches = 1};
    for (StepId earlier = 0; earlier < id; earlier++)
      if (needs[id] >> earlier & 1) PUSH(cx, &step.after, earlier);
    PUSH(cx, &plan->steps, step);
  }
  return plan;
}

TEST(every_dependency_is_kept_and_no_edge_is_redundant) {
  uint64_t random = 1;
  for (StepId first = 0; first < 40; first++) {
    uint64_t needs[STEPS] = {0}, ancestors[STEPS] = {0};
    for (int i = 0; i < 2 * STEPS; i++) {
      random = random * 6364136223846793005u + 1442695040888963407u;
      int a = (int)(random >> 40) % STEPS, b = (int)(random >> 20 & 0xFFFFF) % STEPS;
      if (b < a) needs[a] |= 1ULL << b;
    }
    const Waits *waits = streams_assign(cx, plan_of(cx, needs), first, STEPS);
    for (StepId id = first; id < STEPS; id++, waits++) {
      uint64_t direct = 0;
      for (int i = 0; i < waits->count; i++) {
        assert_in_range(waits->steps[i], first, id - 1);
        direct |= 1ULL << waits->steps[i];
        ancestors[id] |= ancestors[waits->steps[i]];
      }
      assert_int_equal(ancestors[id] & direct, 0);
      ancestors[id] |= direct;
      assert_int_equal((needs[id] & ~ancestors[id]) >> first, 0);
    }
  }
}

TEST(independent_steps_fill_every_stream_in_turn) {
  const Waits *waits = streams_assign(cx, plan_of(cx, (uint64_t[STEPS]){0}), 0, STEPS);
  for (StepId id = 0; id < STEPS; id++) {
    assert_int_equal(waits[id].count, id >= STREAM_COUNT);
    if (id >= STREAM_COUNT) assert_int_equal(waits[id].steps[0], id - STREAM_COUNT);
  }
}
#endif
