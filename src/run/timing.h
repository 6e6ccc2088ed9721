// Timing evaluations and their kernels.
#pragma once

#include "run/evaluation.h"

#define MAX_TIMED_RUNS 10000000

typedef struct {
  const double *samples; // in milliseconds, as taken
  const double *sorted;
  int count;
} Timing;

Timing timing_of(Context *cx, const double *samples, int count);
Timing timing_joined(Context *cx, const Timing *first, const Timing *second);
double timing_percentile(const Timing *timing, double percent);
static inline double timing_median(const Timing *timing) { return timing_percentile(timing, 50); }
double timing_mean(const Timing *timing);
double timing_deviation(const Timing *timing);
// The range of the middle half, as a fraction of the median.
double timing_spread(const Timing *timing);
bool timing_is_noisy(const Timing *timing);
// An end of the median's 99% confidence interval, from ranks alone; `side` is -1 or 1.
double timing_median_bound(const Timing *timing, int side);
// Whether `now` is slower than `before` by more than the fraction, wherever noise may have put both medians.
bool timing_is_slower(const Timing *now, const Timing *before, double fraction);

typedef struct {
  int runs;   // 0: as many as fit about a second
  int warmup; // negative: for a fifth of a second
  // A loop's state only lasts this many steps, which are then the ones timed. 0 without feedback.
  int64_t loop_steps;
} TimingOptions;

// Both overwrite the outputs.
Timing time_evaluations(Evaluation *e, TimingOptions options);
// The median time of each step of the plan, run in order one at a time; 0 for the hoisted ones.
double *time_steps(Evaluation *e, TimingOptions options);
