// What became of one graph, for the reports.
#pragma once

#include "run/compare.h"
#include "run/timing.h"

// A graph with one value for each param.
typedef struct {
  const char *path;
  const Setting *settings;
  size_t setting_count;
  const Setting *swept; // the last of those
  size_t swept_count;
  const char *data_set; // one of several folders of test data, or NULL
} Run;

// "a.mlxg N=8".
const char *run_label(Context *cx, const Run *run);

typedef struct {
  const char *name;
  double start_ms, milliseconds; // from the start of the first phase
  double device_start_ms;        // the part of it that waited for the device or its libraries to start
} Phase;

typedef struct {
  const Device *device;
  const Plan *plan;
  VEC(Phase) phases;
  Timing bench;          // no samples without --bench
  const double *step_ms; // by step of the plan; NULL without --profile
  int64_t loop_steps;    // 0 without --steps
  double loop_ms;
  bool was_interrupted;
  Findings findings;
} Record;
