#include "report/report.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/pool.h"
#include "base/version.h"
#include "report/errors.h"
#include "report/kernels.h"
#include "report/steps.h"
#include "run/baseline.h"

#define REPORT_VERSION 1

static void put_hardware(JsonWriter *w, const Device *device) {
  json_open(w, "hardware", '{');
  struct utsname system;
  if (!uname(&system))
    json_put_string(w, "system",
                    format_string(w->text.cx, "%s %s %s", system.sysname, system.release, system.machine));
  json_put_integer(w, "threads", pool_threads());
  json_put_integer(w, "host_memory_bytes", (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  json_put_integer(w, "device_cores", device->target.cores);
  json_put_integer(w, "device_cache_bytes", device->target.cache_bytes);
  json_put_number(w, "peak_gb_per_s", device->target.peak_bytes_per_second / 1e9);
  json_put_number(w, "peak_gflop_per_s", device->target.peak_operations_per_second / 1e9);
  json_close(w, '}');
}

static void put_bench(JsonWriter *w, const Timing *timing) {
  static const struct {
    const char *key;
    double percent;
  } percentiles[] = {{"median_ms", 50}, {"min_ms", 0},  {"p90_ms", 90},
                     {"p95_ms", 95},    {"p99_ms", 99}, {"max_ms", 100}};
  json_open(w, "bench", '{');
  json_put_integer(w, "runs", timing->count);
  for (size_t i = 0; i < COUNT_OF(percentiles); i++)
    json_put_number(w, percentiles[i].key, timing_percentile(timing, percentiles[i].percent));
  json_put_number(w, "mean_ms", timing_mean(timing));
  json_put_number(w, "stddev_ms", timing_deviation(timing));
  json_put_number(w, "spread", timing_spread(timing));
  json_put_bool(w, "noisy", timing_is_noisy(timing));
  json_open(w, "samples_ms", '[');
  for (int i = 0; i < timing->count; i++) json_put_number(w, NULL, timing->samples[i]);
  json_close(w, ']');
  json_close(w, '}');
}

static void put_step(JsonWriter *w, const char *key, const Record *record, StepId id,
                     const KernelGroup *group, double total_ms) {
  const Step *step = &record->plan->steps.items[id];
  StepRates rates = step_rates(record, step, record->step_ms[id], total_ms);
  json_open(w, key, '{');
  json_put_integer(w, "index", id);
  json_put_string(w, "kernel", step_label(w->text.cx, step));
  json_put_number(w, "ms", rates.milliseconds);
  json_put_number(w, "share", rates.share_of_time);
  json_put_integer(w, "bytes", step->bytes);
  json_put_number(w, "flops", step->operations);
  json_put_number(w, "gb_per_s", rates.bytes_per_second / 1e9);
  json_put_number(w, "gflop_per_s", rates.operations_per_second / 1e9);
  json_put_number(w, "share_of_peak", rates.share_of_peak);
  json_put_string(w, "lines", step_lines(w->text.cx, step, NULL));
  json_put_string(w, "ops", group->ops);
  json_put_string(w, "place", group->place);
  json_put_string(w, "result", group->result);
  json_put_string(w, "kind", work_kind_names[group->kind]);
  json_put_integer(w, "first_index", group->steps.items[0]);
  json_close(w, '}');
}

static void put_profile(JsonWriter *w, const Record *record) {
  double total_ms = total_step_ms(record->plan, record->step_ms);
  KernelGroups kernels = group_kernels(w->text.cx, record->plan);
  json_open(w, "profile", '[');
  for (StepId id = record->plan->hoisted_count; id < (StepId)record->plan->steps.count; id++)
    put_step(w, NULL, record, id, kernels.of_step[id], total_ms);
  json_close(w, ']');
}

static void put_shapes(JsonWriter *w, const char *key, TensorList arrays) {
  json_open(w, key, '{');
  FOR_EACH (array, &arrays) json_put_raw(w, array->name, shape_text(w->text.cx, array->tensor.shape));
  json_close(w, '}');
}

static void open_run(JsonWriter *w, const Run *run) {
  json_open(w, NULL, '{');
  json_put_integer(w, "version", REPORT_VERSION);
  json_put_string(w, "mlxrun", MLXRUN_VERSION);
  json_put_string(w, "graph", run->path);
  json_open(w, "params", '{');
  for (size_t i = 0; i < run->swept_count; i++) json_put_string(w, run->swept[i].name, run->swept[i].value);
  json_close(w, '}');
}

static void put_record(JsonWriter *w, const Record *record) {
  Context *cx = w->text.cx;
  const Plan *plan = record->plan;
  json_put_string(w, "device", record->device->id);
  json_put_string(w, "device_name", record->device->name);
  json_put_integer(w, "kernels", plan->launches);
  json_put_integer(w, "peak_bytes", plan->peak_bytes);
  json_put_integer(w, "io_bytes", plan->io_bytes);

  json_open(w, "host_visits", '[');
  FOR_EACH (step, &plan->steps)
    if (step->visits_host) json_put_string(w, NULL, step_label(cx, step));
  json_close(w, ']');
  json_open(w, "phases_ms", '{');
  FOR_EACH (phase, &record->phases) json_put_number(w, phase->name, phase->milliseconds);
  json_close(w, '}');
  json_open(w, "device_start_ms", '{');
  FOR_EACH (phase, &record->phases) json_put_number(w, phase->name, phase->device_start_ms);
  json_close(w, '}');
  put_hardware(w, record->device);

  put_shapes(w, "input_shapes", plan_shapes(cx, plan, false));
  put_shapes(w, "output_shapes", plan_shapes(cx, plan, true));

  if (record->loop_steps) {
    json_put_integer(w, "steps", record->loop_steps);
    json_put_number(w, "steps_per_second", 1e3 * (double)record->loop_steps / record->loop_ms);
  }
  if (record->bench.count) put_bench(w, &record->bench);
  if (record->step_ms) put_profile(w, record);
  json_open(w, "failures", '[');
  FOR_EACH (finding, &record->findings) json_put_string(w, NULL, error_summary(cx, finding));
  if (record->was_interrupted) json_put_string(w, NULL, "interrupted");
  json_close(w, ']');
}

const char *report_json(Context *cx, const Run *run, const Record *record) {
  JsonWriter w = {.text.cx = cx, .broken_depth = 2};
  report_add_run(&w, run, record, NULL);
  return text_string(&w.text);
}

JsonWriter report_open_set(Context *cx) {
  JsonWriter set = {.text.cx = cx, .broken_depth = 4};
  json_open(&set, NULL, '{');
  json_put_integer(&set, "version", REPORT_VERSION);
  json_open(&set, "runs", '[');
  return set;
}

void report_add_run(JsonWriter *set, const Run *run, const Record *record, const char *error) {
  open_run(set, run);
  if (record && record->plan) {
    put_record(set, record);
  } else {
    json_open(set, "failures", '[');
    if (error) json_put_string(set, NULL, error);
    json_close(set, ']');
  }
  json_close(set, '}');
}

const char *report_close_set(JsonWriter *set) {
  json_close(set, ']');
  json_close(set, '}');
  return text_string(&set->text);
}

typedef enum { TRACK_PHASES = 1, TRACK_KERNELS } Track;

// Leaves the event open.
static void open_event(JsonWriter *w, const char *name, const char *kind, Track track) {
  json_open(w, NULL, '{');
  json_put_string(w, "name", name);
  json_put_string(w, "ph", kind);
  json_put_integer(w, "pid", 1);
  json_put_integer(w, "tid", track);
}

static void name_track(JsonWriter *w, Track track, const char *name) {
  open_event(w, "thread_name", "M", track);
  json_open(w, "args", '{');
  json_put_string(w, "name", name);
  json_close(w, '}');
  json_close(w, '}');
}

// Whole nanoseconds, so that neighbours meet exactly; a viewer drops slices that overlap.
static void open_slice(JsonWriter *w, const char *name, Track track, double start_ms, double milliseconds) {
  int64_t start_ns = (int64_t)(start_ms * 1e6), end_ns = (int64_t)((start_ms + milliseconds) * 1e6);
  open_event(w, name, "X", track);
  json_put_raw(w, "ts", format_string(w->text.cx, "%.3f", (double)start_ns / 1e3));
  json_put_raw(w, "dur", format_string(w->text.cx, "%.3f", (double)(end_ns - start_ns) / 1e3));
}

const char *trace_json(Context *cx, const Record *record) {
  JsonWriter writer = {.text.cx = cx, .broken_depth = 2}, *w = &writer;
  json_open(w, NULL, '{');
  json_put_string(w, "displayTimeUnit", "ms");
  json_open(w, "traceEvents", '[');
  name_track(w, TRACK_PHASES, "phases");
  name_track(w, TRACK_KERNELS, format_string(cx, "kernels on %s (median times)", record->device->id));
  KernelGroups kernels = group_kernels(cx, record->plan);
  double now_ms = 0, total_ms = total_step_ms(record->plan, record->step_ms);
  FOR_EACH (phase, &record->phases) {
    open_slice(w, phase->name, TRACK_PHASES, phase->start_ms, phase->milliseconds);
    json_close(w, '}');
    now_ms = phase->start_ms; // the kernels were timed in the last phase
  }
  for (StepId id = record->plan->hoisted_count; id < (StepId)record->plan->steps.count; id++) {
    open_slice(w, kernels.of_step[id]->ops, TRACK_KERNELS, now_ms, record->step_ms[id]);
    put_step(w, "args", record, id, kernels.of_step[id], total_ms);
    json_close(w, '}');
    now_ms += record->step_ms[id];
  }
  json_close(w, ']');
  json_close(w, '}');
  return text_string(&w->text);
}
