// --stream: an evaluation for each request on standard input.
#include <string.h>

#include "base/console.h"
#include "base/ledger.h"
#include "cli/loop.h"
#include "cli/signals.h"
#include "cli/stages.h"
#include "cli/variants.h"
#include "run/requests.h"

typedef struct {
  Job *job;
  Variants *variants;
  RequestReader reader;
  Context *memory[2]; // of a request, and of the one before it, to which the last outputs may point
  Job *last;          // whose outputs are whole
  int64_t served;
  double next_check_ms;
} Stream;

static void serve_all(void *argument) {
  Stream *s = argument;
  for (;;) {
    Context *cx = s->memory[s->served % 2];
    context_release(cx);
    Bytes request = request_next(&s->reader, cx);
    if (!request.size) return;
    Job *job = variants_prepare(s->variants, cx, request);
    s->last = NULL;
    job->evaluation->steps_done = s->served++;
    evaluation_step(job->evaluation);
    ledger_check_at_intervals(cx, &s->next_check_ms);
    s->last = job;
    print_step(cx, job, job->evaluation, job->shown_count);
  }
}

static void write_last_results(const Stream *s) {
  Job *last = s->last;
  ledger_check_unchanged(s->job->cx);
  if (!s->job->request->options.outputs.count) return;
  if (!last) {
    console_note(s->job->cx, "no request was evaluated to its end, so --output writes nothing");
    return;
  }
  last->outputs = last->results = evaluation_outputs(last->evaluation, last->graph->outputs.count);
  last->results.count = last->shown_count;
  write_output_files(last);
}

static _Noreturn void fail_request(const Stream *s, Error error) {
  Context *cx = s->job->cx;
  static const Source unseen = {"<stdin>", "", 0};
  long long number = s->reader.number;
  if (error.status != STATUS_BAD_INPUT) fail_with(cx, &error);
  if (error.at.source && !strcmp(error.at.source->path, "<stdin>") && !s->reader.is_binary)
    error.at = (Loc){&unseen, (uint32_t)number, error.at.column};
  fail(cx, error.at, "%s %lld of standard input: %s", s->reader.is_binary ? "file" : "line", number,
       error.message);
}

void stream_stage(Job *job) {
  Stream s = {job,
              variants_new(job),
              {.buffer.cx = job->cx, .is_stopped = was_interrupted},
              .memory = {context_scratch(job->cx), context_scratch(job->cx)}};
  ledger_add_path(job->cx, "/dev/stdin");
  defer_interrupts(job->request->options.outputs.count);
  bool is_served = attempt(job->cx, serve_all, &s);
  Error error = job->cx->error;
  // The state that the good requests made is kept in any case.
  if (is_served || s.last) write_last_results(&s);
  defer_interrupts(false);
  if (!is_served && !was_interrupted()) fail_request(&s, error);
}
