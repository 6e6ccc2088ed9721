#include <unistd.h>

#include "base/console.h"
#include "base/ledger.h"
#include "base/map.h"
#include "base/suggest.h"
#include "cli/loop.h"
#include "cli/signals.h"
#include "cli/stages.h"
#include "report/measures.h"
#include "run/outputs.h"

void check_output_names(const Job *job) {
  Context *cx = job->cx;
  FOR_EACH (word, &job->request->options.outputs) {
    const char *name, *path = split_destination(cx, *word, &name);
    if (!name && path_has_extension(path, ".npy") && job->shown_count != 1)
      fail(cx, NOWHERE, "a .npy file holds one array, but there are %zu outputs: write --output NAME=%s",
           job->shown_count, path);
    if (!name || output_named(job->graph, name)) continue;
    Suggestion near = {.wrong = name};
    FOR_EACH (output, &job->graph->outputs) suggestion_offer(&near, output->name);
    fail(cx, NOWHERE, "--output: '%s' is not among the outputs%s", name, suggestion_text(cx, &near));
  }
}

typedef struct {
  const char *path;
  TensorList chosen;
  bool wants_all;
} OutputFile;

// Words that name the same file fill it together.
void write_output_files(Job *job) {
  Context *cx = job->cx;
  const Words *words = &job->request->options.outputs;
  OutputFile *files = NEW_ARRAY(cx, OutputFile, words->count), *end = files;
  Map by_path = {0};
  FOR_EACH (word, words) {
    const char *name, *path = split_destination(cx, *word, &name), *resolved = path_resolved(cx, path);
    OutputFile *file = map_get_name(&by_path, resolved);
    if (!file) map_put_name(cx, &by_path, resolved, file = end++);
    file->path = path;
    file->wants_all |= !name;
    if (!name || tensors_find(&file->chosen, name)) continue;
    PUSH(cx, &file->chosen, *tensors_find(&job->outputs, name));
  }
  for (const OutputFile *file = files; file < end; file++)
    tensors_write(cx, file->path, file->wants_all ? &job->results : &file->chosen);
}

void load_stage(Job *job) {
  const Checkpoint *checkpoint = &job->checkpoint;
  job_begin(job, "load", "loading inputs");
  if (checkpoint->steps_done)
    evaluation_resume(job->evaluation, job->inputs, checkpoint_state(checkpoint, job->graph),
                      checkpoint->steps_done);
  else
    evaluation_load(job->evaluation, job->inputs);
  job_end(job);
}

void evaluate_stage(Job *job) {
  const Request *request = job->request;
  const Options *o = &request->options;
  const Checkpoint *checkpoint = &job->checkpoint;
  Evaluation *e = job->evaluation;
  bool is_done = (checkpoint->is_finished && o->until) || checkpoint->steps_done == request->step_limit;
  if (checkpoint->steps_done)
    console_note(job->cx, "%s after step %lld, from '%s'", is_done ? "the job ended" : "resuming",
                 (long long)checkpoint->steps_done, checkpoint->path);
  defer_interrupts(request->loops);
  if (!is_done) run_steps(job);

  bool prints = request->format != FORMAT_NONE && !prints_each_step(request);
  if (prints || o->outputs.count || job->expected.count || o->verify)
    job->outputs = is_done ? checkpoint_outputs(checkpoint, job->graph)
                           : evaluation_outputs(e, job->graph->outputs.count);
  job->results = job->outputs;
  job->results.count = job->results.capacity = job->outputs.count ? job->shown_count : 0;
  ledger_check_unchanged(job->cx);
  progress_show("writing results");
  write_output_files(job);
  progress_show(NULL);
  defer_interrupts(false);
  if (prints) print_results(job->cx, request->format, &job->results);
  if (was_interrupted())
    console_note(job->cx, "interrupted; the results are those of step %lld", (long long)e->steps_done);
  if (job->record.loop_steps && isatty(STDERR_FILENO)) print_loop_summary(&job->record);
}

void save_inputs(Job *job) {
  const char *path = job->request->options.save_inputs;
  if (!path) return;
  TensorList inputs = inputs_list(job->inputs);
  tensors_write(job->cx, path, &inputs);
}
