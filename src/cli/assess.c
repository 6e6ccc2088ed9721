#include <string.h>

#include "base/console.h"
#include "base/ledger.h"
#include "cli/stages.h"
#include "io/number_text.h"
#include "report/measures.h"
#include "run/finite.h"
#include "run/names.h"
#include "run/peaks.h"
#include "run/verify.h"

#define DEFAULT_MAX_REGRESSION 10.0
#define MOST_EXTRA_SERIES 3

// A lone graph says what it passed; in a suite the verdict does.
static bool passed_alone(const Job *job, size_t earlier_findings) {
  return !job->request->is_suite && job->record.findings.count == earlier_findings;
}

static void hold_to_expected(Job *job, Reference *reference) {
  Findings *findings = &job->record.findings;
  bool *is_checked = NEW_ARRAY(job->cx, bool, job->results.count);
  FOR_EACH (expected, &job->expected) {
    size_t earlier = findings->count;
    size_t compared = check_expected(reference, job->file.graph, &job->results, expected,
                                     job->request->tolerance, is_checked, findings);
    if (passed_alone(job, earlier))
      console_note(job->cx, "%zu %s '%s'", compared, compared == 1 ? "output matches" : "outputs match",
                   expected->path);
  }
  NameList unchecked = {.text.cx = job->cx};
  for (size_t i = 0; i < job->results.count; i++)
    if (!is_checked[i]) names_add(&unchecked, job->results.items[i].name);
  if (unchecked.count) console_note(job->cx, "no expected value, so not checked: %s", names_text(&unchecked));
}

void check_stage(Job *job) {
  const Request *request = job->request;
  Findings *findings = &job->record.findings;
  Reference reference = {.graph = job->graph,
                         .inputs = job->inputs,
                         .feedback = request->loops,
                         .steps = job->evaluation->steps_done};
  if (job->expected.count) hold_to_expected(job, &reference);
  if (request->options.verify) {
    size_t earlier = findings->count;
    job_begin(job, "verify", "verifying");
    verify(&reference, job->evaluation, &job->outputs, request->tolerance, findings);
    job_end(job);
    if (passed_alone(job, earlier)) console_note(job->cx, "every output matches the unfused reference");
  }
  if (request->options.check_finite) {
    job_begin(job, "check_finite", "looking for NaN and infinity");
    Loop loop = {.limit = request->step_limit, .until = request->options.until};
    check_finite(job->graph, job->device, request->compile, job->inputs, loop, findings);
    job_end(job);
  }
  if (job->expected.count || request->options.verify) ledger_check_unchanged(job->cx);
}

void check_timing_is_meant(const Job *job) {
  const Request *request = job->request;
  const Plan *plan = job->record.plan;
  if (!request->benches || !request->evaluates) return;
  if (job->baseline) baseline_check_shapes(job->cx, job->baseline, request->options.baseline, plan);
  if (!request->loops) return;
  if (plan->hoisted_count == (StepId)plan->steps.count)
    fail(
        job->cx, path_loc(job->cx, job->path),
        "the loop's steps do no work, as nothing depends on a state; time the graph without --steps and --until");
  if (plan->hoisted_count)
    console_note(job->cx, "%d of the kernels depend on no state, so they run once and are not timed",
                 plan->hoisted_count);
}

// A passing disturbance can slow a whole series, so a slowdown has to outlast a longer one.
static void time_until_sure(Job *job, TimingOptions options, double fraction) {
  const Timing *before = &job->baseline->timing;
  Timing *now = &job->record.bench;
  for (int series = 0; series < MOST_EXTRA_SERIES; series++) {
    if (timing_median(now) <= timing_median(before) * (1 + fraction)) return;
    if (series && timing_is_slower(now, before, fraction)) return;
    options.runs = now->count < MAX_TIMED_RUNS / 2 ? now->count + 1 : now->count / 2;
    Timing more = time_evaluations(job->evaluation, options);
    *now = timing_joined(job->cx, now, &more);
  }
}

static void hold_to_baseline(Job *job, TimingOptions timing_options) {
  const Options *o = &job->request->options;
  const Baseline *baseline = job->baseline;
  const Timing *timing = &job->record.bench;
  Findings *findings = &job->record.findings;
  double allowed = o->max_regression >= 0 ? o->max_regression : DEFAULT_MAX_REGRESSION;
  if (baseline->device_name && strcmp(baseline->device_name, job->device->name) != 0)
    console_warning(job->cx, "the baseline was timed on %s, and this run on %s", baseline->device_name,
                    job->device->name);
  time_until_sure(job, timing_options, allowed / 100);
  double now = timing_median(timing), before = timing_median(&baseline->timing),
         change = 100 * (now / before - 1);
  if (now <= before * (1 + allowed / 100)) {
    if (!job->request->compares)
      console_note(job->cx, "%+.1f%% against the baseline's %s", change, time_digits(before).text);
    return;
  }
  bool is_sure = timing_is_slower(timing, &baseline->timing, allowed / 100);
  findings_add(job->cx, findings, NOWHERE,
               "%.1f%% slower than the baseline '%s': the median went from %s to %s, and %g%% is allowed%s",
               change, o->baseline, time_digits(before).text, time_digits(now).text, allowed,
               is_sure ? "" : "; but this run or the baseline is too noisy to be sure");
  if (!is_sure) findings->items[findings->count - 1].status = STATUS_MACHINE;
}

void measure_stage(Job *job) {
  const Request *request = job->request;
  const Options *o = &request->options;
  TimingOptions timing_options = {(int)o->bench.value, o->warmup.is_given ? (int)o->warmup.value : -1,
                                  request->loops ? job->evaluation->steps_done : 0};
  if (request->benches) {
    job_begin(job, "bench", "timing");
    job->record.bench = time_evaluations(job->evaluation, timing_options);
    if (job->baseline) hold_to_baseline(job, timing_options);
    job_end(job);
    if (!request->compares) print_bench(job->cx, &job->record);
  }
  if (request->profiles) {
    job_begin(job, "profile", "profiling");
    job->record.step_ms = time_steps(job->evaluation, timing_options);
    measure_peaks(job->device);
    job_end(job);
    if (o->profile) print_profile(job->cx, &job->record);
  }
}
