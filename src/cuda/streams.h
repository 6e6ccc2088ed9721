// The edges of a CUDA graph, from those of the plan. The driver runs each branch of a graph on a stream of
// its own, and many streams cost more than they gain, so steps are dealt out to a few.
#pragma once

#include "compile/plan.h"

#define STREAM_COUNT 4

// The steps that one step waits for directly. None of them follows from another.
typedef struct {
  StepId steps[STREAM_COUNT];
  int count;
} Waits;

// One for each step from `first` up to `end`. Steps before `first` count as finished.
const Waits *streams_assign(Context *cx, const Plan *plan, StepId first, StepId end);
