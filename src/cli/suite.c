#include "cli/suite.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/quote.h"
#include "base/sink.h"
#include "cli/destinations.h"
#include "cli/signals.h"
#include "io/number_text.h"
#include "report/comparison.h"
#include "report/errors.h"
#include "report/junit.h"
#include "report/report.h"

#define JUNIT_INTERVAL_MS 1000

typedef struct {
  Context *cx;
  const Request *request;
  Device *device;
  Baselines baselines;
  Verdicts verdicts;
  Comparison comparison;
  JsonWriter report;        // of a set
  const char *read_summary; // a file that is due to be written, but that a graph has read
  double next_junit_ms;
} Suite;

static void release_context(void *cx) { context_release(cx); }

static void add_error(Text *messages, Verdict *verdict, const Error *error) {
  show_error(error);
  text_printf(messages, "%s%s", messages->length ? "; " : "", error_summary(messages->cx, error));
  verdict->message = text_string(messages);
  if (error->status > verdict->status) verdict->status = error->status;
}

static Verdict verdict_on(Context *cx, const Job *job, bool is_done) {
  Verdict verdict = {.path = run_label(cx, job->run), .milliseconds = clock_ms() - job->start_ms};
  Text messages = {.cx = cx};
  FOR_EACH (finding, &job->record.findings) add_error(&messages, &verdict, finding);
  if (!is_done) add_error(&messages, &verdict, &job->cx->error);
  if (is_done && job->record.was_interrupted) {
    verdict.status = STATUS_MACHINE;
    verdict.message =
        format_string(cx, "interrupted after step %lld", (long long)job->evaluation->steps_done);
  }
  return verdict;
}

static void print_verdict(Context *cx, const Job *job, const Verdict *verdict) {
  const Request *request = job->request;
  bool is_checked = job->expected.count || request->options.verify || job->baseline;
  if (request->compares && !is_checked && !verdict->status) return;
  bool is_hollow = !is_checked && request->evaluates && !verdict->status;
  console_printf("%s%-5s%s %s (%s%s)\n", console_style(verdict->status ? STYLE_RED : STYLE_GREEN),
                 !verdict->status                     ? "PASS"
                 : verdict->status == STATUS_MISMATCH ? "FAIL"
                                                      : "ERROR",
                 console_style(STYLE_PLAIN), printable(cx, verdict->path),
                 time_digits(verdict->milliseconds).text, is_hollow ? "; no expected outputs" : "");
}

// Each run has a context of its own, so that it leaves nothing to the next.
static void do_run(Suite *s, const Run *run) {
  Context *cx = s->cx;
  const Request *request = s->request;
  Job job = {.cx = NEW(cx, Context),
             .request = request,
             .device = s->device,
             .run = run,
             .path = run->path,
             .baselines = &s->baselines};
  context_defer(cx, release_context, job.cx);
  bool is_done = attempt(job.cx, job_run, &job);
  progress_show(NULL);

  Verdict verdict = verdict_on(cx, &job, is_done);
  PUSH(cx, &s->verdicts, verdict);
  if (request->is_suite) print_verdict(cx, &job, &verdict);
  if (request->is_set && request->options.report)
    report_add_run(&s->report, run, is_done ? &job.record : NULL, verdict.message);
  if (job.record.bench.count)
    comparison_add(&s->comparison, run, &job.record, job.baseline ? &job.baseline->timing : NULL);
  if (!s->read_summary) s->read_summary = summary_read_by(job.cx, &request->options);
  context_release(job.cx);
}

static void write_summary(const Suite *s, const char *path, const char *text) {
  if (path != s->read_summary) file_write_string(s->cx, path, text);
}

// Those of the runs that have ended, and an error for each of the others.
static void write_junit(Context *scratch, void *argument) {
  const Suite *s = argument;
  const Runs *runs = &s->request->runs;
  Verdicts all = {0};
  for (size_t i = 0; i < runs->count; i++)
    PUSH(scratch, &all,
         i < s->verdicts.count ? s->verdicts.items[i]
                               : (Verdict){run_label(scratch, &runs->items[i]), STATUS_MACHINE,
                                           "interrupted before its end", 0});
  const char *path = s->request->options.junit;
  if (path != s->read_summary) file_write_string(scratch, path, junit_xml(scratch, &all));
}

// So that a suite which is killed leaves what it knew, and not an earlier suite's passes.
static void keep_junit_current(Suite *s) {
  const char *path = s->request->options.junit;
  if (!path || !path_is_replaceable(path) || clock_ms() < s->next_junit_ms) return;
  with_scratch(s->cx, write_junit, s);
  s->next_junit_ms = clock_ms() + JUNIT_INTERVAL_MS;
}

static void write_summaries(Suite *s) {
  const Options *o = &s->request->options;
  if (o->junit) with_scratch(s->cx, write_junit, s);
  if (o->report && s->request->is_set) write_summary(s, o->report, report_close_set(&s->report));
  if (!s->comparison.rows.count) return;
  if (s->request->compares) console_printf("%s", comparison_text(&s->comparison));
  if (o->table)
    write_summary(s, o->table, comparison_file(&s->comparison, path_has_extension(o->table, ".md")));
  if (o->plot) write_summary(s, o->plot, comparison_plot(&s->comparison));
}

Status suite_run(Context *cx, const Request *request) {
  // A GPU's context takes long to make, and is made in the background from here on.
  Suite s = {cx, request, request->compiles && request->runs.count ? request_open_device(cx, request) : NULL,
             .comparison.cx = cx, .report = report_open_set(cx)};
  if (request->options.baseline) s.baselines = baselines_read(cx, request->options.baseline);
  FOR_EACH (run, &request->runs) {
    if (request->is_set) progress_series(s.verdicts.count + 1, request->runs.count);
    keep_junit_current(&s);
    do_run(&s, run);
    if (was_interrupted()) break;
  }
  Status worst = STATUS_OK;
  size_t passed = 0;
  FOR_EACH (verdict, &s.verdicts) {
    passed += verdict->status == STATUS_OK;
    if (verdict->status > worst) worst = verdict->status;
  }
  write_summaries(&s);
  if (request->is_suite && (!request->compares || worst || request->options.baseline))
    console_printf("%zu passed, %zu failed\n", passed, s.verdicts.count - passed);
  return worst;
}
