#include "run/timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"

#define WARMUP_MS 200.0
#define BENCH_MS 1000.0
#define PROFILE_MS 500.0
#define NOISY_SPREAD 0.1
enum { FEWEST_RUNS = 3, MOST_DEFAULT_RUNS = 20000, MOST_PROFILE_ROUNDS = 51, WARMUP_BATCH = 256 };

static int compare_times(const void *a, const void *b) {
  double first = *(const double *)a, second = *(const double *)b;
  return (first > second) - (first < second);
}

Timing timing_of(Context *cx, const double *samples, int count) {
  double *sorted = COPY_ARRAY(cx, samples, count);
  qsort(sorted, (size_t)count, sizeof *sorted, compare_times);
  return (Timing){samples, sorted, count};
}

Timing timing_joined(Context *cx, const Timing *first, const Timing *second) {
  double *samples = NEW_ARRAY(cx, double, first->count + second->count);
  memcpy(samples, first->samples, (size_t)first->count * sizeof *samples);
  memcpy(samples + first->count, second->samples, (size_t)second->count * sizeof *samples);
  return timing_of(cx, samples, first->count + second->count);
}

double timing_percentile(const Timing *timing, double percent) {
  double place = percent / 100 * (timing->count - 1);
  int below = (int)place, above = (int)ceil(place);
  return timing->sorted[below] + (place - below) * (timing->sorted[above] - timing->sorted[below]);
}

double timing_mean(const Timing *timing) {
  double sum = 0;
  for (int i = 0; i < timing->count; i++) sum += timing->samples[i];
  return sum / timing->count;
}

double timing_deviation(const Timing *timing) {
  double mean = timing_mean(timing), sum = 0;
  for (int i = 0; i < timing->count; i++) sum += (timing->samples[i] - mean) * (timing->samples[i] - mean);
  return timing->count > 1 ? sqrt(sum / (timing->count - 1)) : 0;
}

double timing_spread(const Timing *timing) {
  double median = timing_median(timing);
  return median > 0 ? (timing_percentile(timing, 75) - timing_percentile(timing, 25)) / median : 0;
}

bool timing_is_noisy(const Timing *timing) { return timing_spread(timing) > NOISY_SPREAD; }

double timing_median_bound(const Timing *timing, int side) {
  return timing_percentile(timing, 50 + side * fmin(50, 2.58 * 50 / sqrt(timing->count)));
}

bool timing_is_slower(const Timing *now, const Timing *before, double fraction) {
  return timing_median_bound(now, -1) > timing_median_bound(before, 1) * (1 + fraction);
}

// A resumed job may have had no step left to run.
static void rewind_and_prepare(Evaluation *e) {
  if (!e->has_run_hoisted) evaluation_step(e);
  evaluation_rewind(e);
}

static void time_whole(Evaluation *e, int count, double *milliseconds) {
  e->device->backend->time(e->program, e->plan->hoisted_count, (StepId)e->plan->steps.count, count,
                           milliseconds);
}

// Gives the wall time of one evaluation, or 0 if none ran.
static double warm_up(Evaluation *e, int runs) {
  double start = clock_ms(), unused[WARMUP_BATCH];
  int64_t done = 0;
  while (runs < 0 ? clock_ms() - start < WARMUP_MS : done < runs) {
    int batch = (int)min64(WARMUP_BATCH, runs < 0 ? 1 + done / 4 : runs - done);
    time_whole(e, batch, unused);
    done += batch;
  }
  return done ? (clock_ms() - start) / (double)done : 0;
}

static int runs_in_a_second(Evaluation *e, double each_ms) {
  if (each_ms == 0) each_ms = warm_up(e, 1);
  return (int)fmax(FEWEST_RUNS, fmin(MOST_DEFAULT_RUNS, BENCH_MS / each_ms));
}

Timing time_evaluations(Evaluation *e, TimingOptions options) {
  int runs = options.runs;
  if (options.loop_steps) {
    runs = (int)min64(options.loop_steps, runs ? runs : MOST_DEFAULT_RUNS);
    rewind_and_prepare(e);
  } else {
    double each_ms = warm_up(e, options.warmup);
    if (!runs) runs = runs_in_a_second(e, each_ms);
  }
  double *samples = NEW_ARRAY(e->cx, double, runs);
  time_whole(e, runs, samples);
  return timing_of(e->cx, samples, runs);
}

double *time_steps(Evaluation *e, TimingOptions options) {
  StepId first = e->plan->hoisted_count, end = (StepId)e->plan->steps.count;
  int most = (int)min64(MOST_PROFILE_ROUNDS, options.loop_steps ? options.loop_steps : INT64_MAX), rounds = 0;
  VEC(double) samples = {0};
  rewind_and_prepare(e);
  for (double start = clock_ms(); rounds < most && (rounds < FEWEST_RUNS || clock_ms() - start < PROFILE_MS);
       rounds++)
    for (StepId step = first; step < end; step++) {
      PUSH(e->cx, &samples, 0);
      e->device->backend->time(e->program, step, step + 1, 1, &samples.items[samples.count - 1]);
    }

  double *medians = NEW_ARRAY(e->cx, double, end);
  for (StepId step = first; samples.items && step < end; step++) {
    double own[MOST_PROFILE_ROUNDS];
    for (int round = 0; round < rounds; round++)
      own[round] = samples.items[round * (end - first) + step - first];
    Timing timing = timing_of(e->cx, own, rounds);
    medians[step] = timing_median(&timing);
  }
  return medians;
}
