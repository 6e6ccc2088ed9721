#include "cli/job.h"

#include <string.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/ledger.h"
#include "base/text.h"
#include "cli/data_sets.h"
#include "cli/destinations.h"
#include "cli/signals.h"
#include "cli/stages.h"
#include "read/foreign.h"
#include "read/onnx/onnx.h"
#include "report/steps.h"
#include "run/first_values.h"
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

// Inputs or expected outputs, from a file with the graph's name or else from a data set. A NULL list leaves
// it aside.
static void pick_up(Job *job, bool of_outputs, GivenList *list) {
  const char *path =
      path_with_extension(job->cx, job->path, of_outputs ? ".expected.safetensors" : ".inputs.safetensors");
  const char *folder = job->run->data_set;
  if (!folder && !path_exists(path) && is_onnx(job->bytes)) folder = data_set_folder(job->cx, job->path, 0);
  if (!path_exists(path = folder ? folder : path)) return;
  if (!list) {
    console_note(job->cx, "not using '%s', as this run has other values or writes its own", path);
    return;
  }
  if (!job->request->is_suite && !(folder && of_outputs)) console_note(job->cx, "using '%s'", path);
  if (folder)
    data_set_read(job, folder, of_outputs, list);
  else
    PUSH(job->cx, list, given_read(job->cx, path));
}

static void read_given_files(Job *job) {
  const Request *request = job->request;
  const Options *o = &request->options;
  FOR_EACH (word, &o->inputs) PUSH(job->cx, &job->given, given_read(job->cx, *word));
  FOR_EACH (word, &o->expected) PUSH(job->cx, &job->expected, given_read(job->cx, *word));
  FOR_EACH (expected, &job->expected)
    if (expected->json)
      fail(job->cx, NOWHERE, "--expect takes a file%s, not '%s'",
           expected->literal ? "" : " of arrays or a table",
           expected->literal ? expected->literal : expected->path);
  if (o->baseline) ledger_add_path(job->cx, o->baseline);
  if (o->baseline && request->evaluates)
    job->baseline =
        request->is_set || job->baselines->is_set
            ? baselines_match(job->cx, job->baselines, job->path, job->run->settings, job->run->setting_count)
            : job->baselines->runs.items;

  // A lone graph that is run with other values, or to write those files anew, is not held to them.
  bool varies = o->inputs.count || o->settings.count || o->seed.is_given || o->outputs.count ||
                o->save_inputs || request->loops || o->stream;
  bool is_held = (!varies || request->is_suite) && !o->sweeps.count;
  if (is_held || !o->inputs.count) pick_up(job, false, is_held ? &job->given : NULL);
  if (request->evaluates && !o->expected.count) pick_up(job, true, is_held ? &job->expected : NULL);
}

// False if the file turned out to hold arrays, which --inspect has then described.
static bool read_stage(Job *job) {
  Context *cx = job->cx;
  const Request *request = job->request;
  if (request->options.inspect && path_is_folder(job->path)) return !describe_arrays(job, (Bytes){0});
  Bytes bytes = file_read(cx, job->path, NOWHERE);
  if (request->options.inspect && describe_arrays(job, bytes)) return false;
  refuse_foreign_model(cx, job->path, bytes);
  if (tensors_recognise(bytes) && *bytes.bytes != '{')
    fail(cx, path_loc(cx, job->path), "this holds arrays, not a graph; give it to --input, or to --inspect");

  job->bytes = bytes;
  return true;
}

static void parse_stage(Job *job) {
  Context *cx = job->cx;
  const Options *o = &job->request->options;
  job_begin(job, "parse", "reading the graph");
  ReadOptions options = {.settings = job->run->settings,
                         .setting_count = job->run->setting_count,
                         .paths = o->paths.items,
                         .path_count = o->paths.count,
                         .readable = o->readable.items,
                         .readable_count = o->readable.count,
                         .files = job->files,
                         .keeps_journal = o->export_json};
  given_offer(cx, &job->given, &options);
  job->file =
      read_graph_bytes(cx, path_loc(cx, job->path).source->path, job->bytes.bytes, job->bytes.size, options);
  job_end(job);
}

// The graph was built for one value of such an input, so the next step would silently use the old one.
static void check_state_is_not_built_in(const Job *job) {
  FOR_EACH (name, &job->file.built_in_inputs) {
    const char *next = format_string(job->cx, STATE_PREFIX "%s", *name);
    FOR_EACH (output, &job->graph->outputs)
      if (!strcmp(output->name, next))
        fail(job->cx, path_loc(job->cx, job->path),
             "the value of '%s' decides a shape, so '%s' cannot change it from step to step", *name, next);
  }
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
  if (request->compile.feedback) outputs_add_loop(job->graph, whole, o->until);
  if (request->compile.feedback) check_state_is_not_built_in(job);
  check_output_names(job);
  job->inputs = inputs_bind(job->cx, job->graph, &job->given,
                            (BindOptions){.seed = o->seed.value,
                                          .draws_missing = o->random_inputs,
                                          .needs_values = request->evaluates || o->save_inputs,
                                          .skips_unused = o->only.count,
                                          .is_quiet = job->is_repeat});
}

void job_build(Job *job) {
  parse_stage(job);
  bind_stage(job);
  destinations_check_unread(job);
}

static void find_checkpoint(Job *job) {
  const Request *request = job->request;
  if (!request->options.checkpoint || !request->evaluates) return;
  job->checkpoint =
      checkpoint_read(job->cx, request->options.checkpoint, job->graph, request->options.seed.value);
  if (job->checkpoint.steps_done > request->step_limit)
    fail(job->cx, path_loc(job->cx, job->checkpoint.path),
         "the checkpoint is of step %lld, which is past --steps %lld", (long long)job->checkpoint.steps_done,
         (long long)request->step_limit);
}

static void compile_stage(Job *job) {
  job_begin(job, "compile", "compiling");
  job->evaluation = evaluation_compile(job->cx, job->graph, job->device, job->request->compile);
  job->record.plan = job->evaluation->plan;
  if (job->request->options.dry_run) first_values_compile(job->evaluation);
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
  read_given_files(job);
  if (describe_open_model(job)) return;
  if (request->options.stream) {
    stream_stage(job);
    return;
  }
  job_build(job);
  find_checkpoint(job);
  describe_graph(job);
  if (request->compiles) {
    compile_stage(job);
    check_timing_is_meant(job);
    describe_plan(job);
  }
  if (request->evaluates) load_stage(job);
  save_inputs(job);
  if (request->evaluates) evaluate_stage(job);
  job->record.was_interrupted = was_interrupted();
  if (request->evaluates && !was_interrupted()) {
    check_stage(job);
    measure_stage(job);
  }
  describe_run(job);
}
