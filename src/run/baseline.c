#include "run/baseline.h"

#include <string.h>

#include "base/text.h"
#include "io/formats.h"
#include "io/unicode.h"

static const Json *member_of(const Json *object, const char *key, JsonKind kind) {
  const Json *member = object && object->kind == JSON_OBJECT ? json_member(object, key) : NULL;
  return member && member->kind == kind ? member : NULL;
}

static const char *string_of(const Json *object, const char *key) {
  const Json *member = member_of(object, key, JSON_STRING);
  return member ? member->string : NULL;
}

static double read_time(Context *cx, const Json *value) {
  double time = value->kind == JSON_FLOAT ? value->real
                : value->kind == JSON_INT ? (double)value->integer
                                          : -1;
  if (!(time >= 0 && time < 1e12)) fail(cx, value->at, "expected a time in milliseconds");
  return time;
}

static void add_run(Context *cx, Baselines *baselines, const Json *report) {
  const Json *bench = member_of(report, "bench", JSON_OBJECT),
             *samples = member_of(bench, "samples_ms", JSON_LIST);
  const Json *median = bench ? json_member(bench, "median_ms") : NULL;
  if (!median) return;
  int count = samples ? (int)samples->count : 0;
  double *times = NEW_ARRAY(cx, double, count + 1), stated = read_time(cx, median);
  for (int i = 0; i < count; i++) times[i] = read_time(cx, &samples->items[i]);
  if (!count) times[count++] = stated;
  // The stated median counts, as when it was edited into a budget; the samples only tell its noise.
  Timing recorded = timing_of(cx, times, count);
  double scale = timing_median(&recorded) > 0 ? stated / timing_median(&recorded) : 1;
  for (int i = 0; i < count; i++) times[i] *= scale;
  PUSH(cx, &baselines->runs,
       (Baseline){report, timing_of(cx, times, count), string_of(report, "device_name")});
}

Baselines baselines_read(Context *cx, const char *path) {
  const Json *report = json_parse(cx, source_decode(cx, path, file_read(cx, path, NOWHERE)));
  const Json *runs = member_of(report, "runs", JSON_LIST);
  Baselines baselines = {.path = path, .is_set = runs};
  for (size_t i = 0; i < (runs ? runs->count : 1); i++)
    add_run(cx, &baselines, runs ? &runs->items[i] : report);
  if (!baselines.runs.count)
    fail(cx, path_loc(cx, path), "the baseline has no timing; write it with --bench --report");
  return baselines;
}

// Only swept params tell runs apart: another --set may be the very change that is being judged.
static bool has_params(const Baseline *baseline, const Setting *settings, size_t count) {
  const Json *params = member_of(baseline->report, "params", JSON_OBJECT);
  for (size_t i = 0; params && i < params->count; i++) {
    const char *value = NULL;
    for (size_t j = 0; j < count; j++)
      if (!strcmp(settings[j].name, params->items[i].key)) value = settings[j].value;
    if (!value || params->items[i].kind != JSON_STRING || strcmp(value, params->items[i].string) != 0)
      return false;
  }
  return true;
}

// How many names at the ends of two paths agree, so that a checkout may move. One more if they are the same.
static int likeness(const char *a, const char *b) {
  const char *in_a = a + strlen(a), *in_b = b + strlen(b);
  int names = !strcmp(a, b);
  while (in_a > a && in_b > b && in_a[-1] == in_b[-1]) {
    in_a--, in_b--;
    names += (in_a == a || in_a[-1] == '/') && (in_b == b || in_b[-1] == '/');
  }
  return names;
}

const Baseline *baselines_match(Context *cx, const Baselines *baselines, const char *graph,
                                const Setting *settings, size_t setting_count) {
  const Baseline *best = NULL;
  int best_likeness = 0, ties = 0;
  FOR_EACH (run, &baselines->runs) {
    const char *path = string_of(run->report, "graph");
    int alike = path && has_params(run, settings, setting_count) ? likeness(path, graph) : 0;
    if (!alike || alike < best_likeness) continue;
    ties = alike == best_likeness ? ties + 1 : 0;
    best = run;
    best_likeness = alike;
  }
  if (!best || ties)
    fail(cx, path_loc(cx, baselines->path), "the baseline has %s of '%s' with these params",
         best ? "several timings" : "no timing", graph);
  return best;
}

TensorList plan_shapes(Context *cx, const Plan *plan, bool of_outputs) {
  TensorList list = {0};
  for (size_t i = 0; of_outputs && i < plan->outputs.count; i++) {
    const PlanOutput *output = &plan->outputs.items[i];
    PUSH(cx, &list, (NamedTensor){.name = output->name, .tensor = {output->dtype, output->shape, NULL}});
  }
  for (size_t i = 0; !of_outputs && i < plan->graph->inputs.count; i++) {
    const GraphInput *input = &plan->graph->inputs.items[i];
    if (plan->input_buffers[i] != NO_BUFFER && input->source.kind != FROM_SEED)
      PUSH(cx, &list,
           (NamedTensor){.name = input->name, .tensor = {input->node->dtype, input->node->shape, NULL}});
  }
  return list;
}

// Names and types may change, as when a graph is rewritten for speed. The work to be done may not.
static void check_same_shapes(Context *cx, Loc at, const char *role, const Json *before, TensorList now) {
  Map counts = {0};
  for (size_t i = 0; i < before->count; i++) {
    const char *shape = shape_text(cx, shape_from_json(cx, at, before->items[i].key, &before->items[i]));
    if (!map_get_name(&counts, shape)) map_put_name(cx, &counts, shape, NEW(cx, size_t));
    ++*(size_t *)map_get_name(&counts, shape);
  }
  FOR_EACH (array, &now) {
    size_t *count = map_get_name(&counts, shape_text(cx, array->tensor.shape));
    if (count && (*count)--) continue;
    const Json *namesake = json_member(before, array->name);
    fail(cx, at, "the baseline timed other shapes: the %s '%s' is %s, and %s %s", role, array->name,
         shape_text(cx, array->tensor.shape), namesake ? "was" : "the baseline has",
         namesake ? shape_text(cx, shape_from_json(cx, at, array->name, namesake)) : "none like it");
  }
  if (now.count != before->count)
    fail(cx, at, "the baseline timed other shapes: it had %zu %ss, and this run has %zu", before->count, role,
         now.count);
}

void baseline_check_shapes(Context *cx, const Baseline *baseline, const char *path, const Plan *plan) {
  Loc at = path_loc(cx, path);
  const Json *inputs = member_of(baseline->report, "input_shapes", JSON_OBJECT),
             *outputs = member_of(baseline->report, "output_shapes", JSON_OBJECT),
             *bytes = member_of(baseline->report, "io_bytes", JSON_INT);
  if (inputs) check_same_shapes(cx, at, "input", inputs, plan_shapes(cx, plan, false));
  if (outputs) check_same_shapes(cx, at, "output", outputs, plan_shapes(cx, plan, true));
  // The reports of release 0.1.0 have only this to go by.
  if (!inputs && bytes && bytes->integer != plan->io_bytes)
    fail(cx, at,
         "the baseline timed other shapes: its inputs and outputs took %lld bytes, and this run's take %lld",
         (long long)bytes->integer, (long long)plan->io_bytes);
}
