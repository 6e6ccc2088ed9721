// A plan on one GPU.
#pragma once

#include "cuda/actions.h"

typedef struct {
  Program base;
  Modules modules;
  char **addresses; // by BufferId
  void **copies;    // on the host, of the buffers that have been read
  uint32_t *fault;
  char *counters;
  int64_t counter_bytes;
  Map ranges;          // what has been captured, by first and end step
  cudaEvent_t *events; // for timing
  double event_ms;     // what a pair of them measures with nothing between, once known
} CudaProgram;

Running program_running(const CudaProgram *program, StepId step);

// In capture.c: the back end's `run` and `time`.
void program_run(Program *base, StepId first, StepId end);
void program_time(Program *base, StepId first, StepId end, int count, double *milliseconds);
