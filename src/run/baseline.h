// An earlier report's timings, to compare with.
#pragma once

#include "base/json.h"
#include "run/timing.h"

typedef struct {
  const Json *report;
  Timing timing;
  const char *device_name; // NULL if the report has none
} Baseline;

typedef struct {
  const char *path;
  bool is_set; // of several runs, which are told apart by graph and params
  VEC(Baseline) runs;
} Baselines;

Baselines baselines_read(Context *cx, const char *path);
// Fails unless exactly one is of this graph and these settings.
const Baseline *baselines_match(Context *cx, const Baselines *baselines, const char *graph,
                                const Setting *settings, size_t setting_count);
// Fails if the baseline timed inputs or outputs of other shapes.
void baseline_check_shapes(Context *cx, const Baseline *baseline, const char *path, const Plan *plan);

// By name, of the outputs, or of the inputs that the plan reads. They have no data.
TensorList plan_shapes(Context *cx, const Plan *plan, bool of_outputs);
