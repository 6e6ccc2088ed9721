#include "cli/job.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/text.h"
#include "cli/signals.h"
#include "cli/stages.h"
#include "report/steps.h"
#include "run/outputs.h"

static double starting_ms(const Job *job) {
  return job->device && job->device->starting_ms ? *job->device->starting_ms : 0;
}

void job_begin(Job *job, const char *phase, const char *activity) {
  progress_show(activity);
  PUSH(job->cx, &job->record.phases,
       (Phase){.name = phase, .start_ms = clock_ms() - job->start_ms, .device_start_ms = starting_ms(job)});
}

void job_end(Job *job) {
  Phase *phase = &job->record.phases.items[job->record.phases.count - 1];
  phase->milliseconds = clock_ms() - job->start_ms - phase->start_ms;
  phase->device_start_ms = starting_ms(job) - phase->device_start_ms;
  progress_show(NULL);
}

// A file with the name of the graph and this ending.
static void pick_up(Job *job, const char *ending, GivenList *list) {
  const char *path = path_with_extension(job->cx, job->path, ending);
  if (!path_exists(path)) return;
  if (!job->request->is_suite) console_note(job->cx, "using '%s'", path);
  PUSH(job->cx, list, given_read(job->cx, path));
}

static void read_given_files(Job *job) {
  const Request *request = job->request;
  const Options *o = &request->options;
  FOR_EACH (word, &o->inputs) PUSH(job->cx, &job->given, given_read(job->cx, *word));
  FOR_EACH (word, &o->expected) PUSH(job->cx, &job->expected, given_read(job->cx, *word));
  FOR_EACH (expected, &job->expected)
    if (expected->literal) fail(job->cx, NOWHERE, "--expect takes a file, not '%s'", expected->literal);
  if (o->baseline) job->baseline = baseline_read(job->cx, o->baseline);

  // A lone graph that is run with other values, or to write those files anew, is not held to them.
  bool varies = o->inputs.count || o->settings.count || o->seed.is_given || o->outputs.count ||
                o->save_inputs || request->loops;
  if (varies && !request->is_suite) return;
  pick_up(job, ".inputs.safetensors", &job->given);
  if (request->evaluates && !o->expected.count) pick_up(job, ".expected.safetensors", &job->expected);
}

// False if the file turned out to hold arrays, which --inspect has then described.
static bool read_stage(Job *job) {
  Context *cx = job->cx;
  const Request *request = job->request;
  if (request->options.inspect && path_is_folder(job->path)) return !describe_arrays(job, (Bytes){0});
  Bytes bytes = file_read(cx, job->path, NOWHERE);
  if (request->options.inspect && describe_arrays(job, bytes)) return false;
  if (tensors_recognise(bytes) && *bytes.bytes != '{')
    fail(cx, path_loc(cx, job->path), "this holds arrays, not a graph; give it to --input, or to --inspect");

  job_begin(job, "parse", "reading the graph");
  read_given_files(job);
  const Options *o = &request->options;
  ReadOptions options = {.settings = request->settings.items,
                         .setting_count = request->settings.count,
                         .paths = o->paths.items,
                         .path_count = o->paths.count,
                         .readable = o->readable.items,
                         .readable_count = o->readable.count,
                         .keeps_journal = o->export_json};
  given_offer(cx, &job->given, &options);
  job->file = read_graph_bytes(cx, path_loc(cx, job->path).source->path, bytes.bytes, bytes.size, options);
  job_end(job);
  return true;
}

static void bind_stage(Job *job) {
  const Request *request = job->request;
  const Options *o = &request->options;
  Graph *whole = job->file.graph;
  job->graph =
      o->only.count ? outputs_choose(whole, o->only.items, o->only.count) : COPY_ARRAY(job->cx, whole, 1);
  job->shown_count = job->graph->outputs.count;
  if (!job->shown_count && !o->inspect)
    fail(job->cx, path_loc(job->cx, job->path),
         "the graph has no outputs; declare one, or choose a value with --only");
  if (request->loops) outputs_add_loop(job->graph, whole, o->until);
  check_output_names(job);
  job->inputs = inputs_bind(job->cx, job->graph, &job->given,
                            (BindOptions){.seed = o->seed.value,
                                          .draws_missing = o->random_inputs,
                                          .needs_values = request->evaluates || o->save_inputs,
                                          .skips_unused = o->only.count});
}

static void compile_stage(Job *job) {
  job_begin(job, "compile", "compiling");
  job->evaluation = evaluation_compile(job->cx, job->graph, job->device, job->request->compile);
  job->record.plan = job->evaluation->plan;
  job_end(job);
  if (job->request->options.dry_run && !job->request->is_suite)
    console_printf("%s", plan_summary(job->cx, job->record.plan, job->device));
}

void job_run(void *argument) {
  Job *job = argument;
  const Request *request = job->request;
  job->start_ms = clock_ms();
  job->record.device = job->device;

  if (!read_stage(job)) return;
  bind_stage(job);
  describe_graph(job);
  if (request->compiles) {
    compile_stage(job);
    describe_plan(job);
  }
  if (request->evaluates) load_stage(job);
  save_inputs(job);
  if (request->evaluates) evaluate_stage(job);
  if (request->evaluates && !was_interrupted()) {
    check_stage(job);
    measure_stage(job);
  }
  describe_run(job);
}
