#include "cli/loop.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/ledger.h"
#include "cli/signals.h"
#include "run/outputs.h"

void print_step(Context *cx, const Job *job, const Evaluation *e, size_t shown_count) {
  TensorList results = {0};
  for (size_t i = 0; i < shown_count; i++)
    if (job->request->options.only.count || !state_fed_by(e->graph->outputs.items[i].name))
      PUSH(cx, &results, evaluation_output(e, i));
  print_results(cx, job->request->format, &results);
}

bool prints_each_step(const Request *request) {
  return request->loops && (request->format == FORMAT_TEXT || request->format == FORMAT_JSON);
}

typedef struct {
  Job *job;
  int64_t first_step, saved_step;
  double next_check_ms;
  bool is_finished; // by --until
  Context scratch;  // so that a long loop does not grow
} Stepping;

static void print_in_scratch(void *argument) {
  Stepping *s = argument;
  print_step(&s->scratch, s->job, s->job->evaluation, s->job->shown_count);
}

static void save(Stepping *s) {
  const Evaluation *e = s->job->evaluation;
  const char *path = s->job->request->options.checkpoint;
  if (path && e->steps_done > s->saved_step) checkpoint_write(e, path, s->is_finished);
  s->saved_step = e->steps_done;
}

// A terminal that hangs up may fail a write before its signal comes, so the checkpoint is saved either way.
static void print(Stepping *s) {
  bool is_printed = attempt(&s->scratch, print_in_scratch, s);
  context_release(&s->scratch);
  if (is_printed || was_interrupted()) return;
  save(s);
  defer_interrupts(false);
  fail_with(s->job->cx, &s->scratch.error);
}

static bool after_step(void *argument, const Evaluation *e) {
  Stepping *s = argument;
  Job *job = s->job;
  const Request *request = job->request;
  const Options *o = &request->options;
  if (e->steps_done == s->first_step + 1) {
    job_end(job);
    bool shows_results = prints_each_step(request) && isatty(STDOUT_FILENO);
    if (request->loops) job_begin(job, "later_steps", shows_results ? NULL : "stepping");
  }
  ledger_check_at_intervals(job->cx, &s->next_check_ms);
  s->is_finished = o->until && evaluation_output_is_true(e, o->until);
  if (prints_each_step(request)) print(s);
  if (o->every.is_given && (uint64_t)e->steps_done % o->every.value == 0) save(s);
  return !was_interrupted() && !s->is_finished;
}

void run_steps(Job *job) {
  const Request *request = job->request;
  Evaluation *e = job->evaluation;
  Stepping s = {.job = job, .first_step = e->steps_done, .saved_step = e->steps_done};
  job_begin(job, "first_run", "evaluating");
  double start_ms = clock_ms();
  evaluation_loop(e, (Loop){.limit = request->step_limit, .after_step = after_step, .argument = &s});
  save(&s);
  if (!request->loops) return;
  job_end(job);
  job->record.loop_steps = e->steps_done - s.first_step;
  job->record.loop_ms = clock_ms() - start_ms;
}
