#include "base/console.h"
#include "base/sink.h"
#include "base/text.h"
#include "cli/destinations.h"
#include "cli/stages.h"
#include "read/journal.h"
#include "report/explain.h"
#include "report/graph_text.h"
#include "report/inspect.h"
#include "report/picture.h"
#include "report/report.h"

bool describe_arrays(Job *job, Bytes bytes) {
  Context *cx = job->cx;
  const char *path = job->path, *text = NULL;
  if (!bytes.bytes)
    text = inspect_tensors(cx, path, tensors_read(cx, path, NOWHERE));
  else if (gguf_recognise(bytes))
    text = inspect_gguf(cx, path, gguf_parse(cx, path, bytes));
  else if (tensors_recognise(bytes))
    text = inspect_tensors(cx, path, tensors_read_bytes(cx, path, bytes));
  if (text) file_write_string(cx, "-", text);
  return text;
}

bool describe_open_model(Job *job) {
  const Options *o = &job->request->options;
  if (!o->inspect || o->export_json || job->request->compiles || job->given.count ||
      job->run->setting_count || !is_onnx(job->bytes))
    return false;
  const char *text = inspect_open_model(job->cx, job->path, onnx_parse(job->cx, job->path, job->bytes));
  if (text) file_write_string(job->cx, "-", text);
  return text;
}

static void export_json(Job *job, const char *path) {
  Context *cx = job->cx;
  const char *constants_path = path_with_extension(cx, path, ".constants.safetensors");
  GraphFile chosen = job->file;
  chosen.graph = job->graph;
  TensorList constants = {0};
  const char *json = export_json_graph(cx, &chosen, path_base_name(constants_path), &constants);
  if (constants.count && path_is_standard(path))
    fail(cx, NOWHERE, "the graph has large constants, which go beside it, so --export-json needs a file");
  if (constants.count) destination_check_unread(cx, "--export-json", constants_path);
  // An earlier graph must not be left with new constants, so both are written before either is replaced.
  Sink *sink = sink_open(cx, path);
  sink_write_string(sink, json);
  if (constants.count) tensors_write(cx, constants_path, &constants);
  sink_commit(sink);
}

void describe_graph(Job *job) {
  const Options *o = &job->request->options;
  if (o->inspect) file_write_string(job->cx, "-", inspect_graph(job->cx, job->path, &job->file));
  if (o->export_json) export_json(job, o->export_json);
  if (!o->dump_after) return;
  const Graph *graph =
      run_pipeline(job->cx, job->graph, job->device, job->request->compile, job->request->dumped_pass);
  file_write_string(job->cx, "-", graph_text(job->cx, graph));
}

static void dump_kernels(Job *job, const char *folder) {
  SourceFile *files;
  size_t count = job->device->backend->sources(job->evaluation->program, &files);
  const char **paths = NEW_ARRAY(job->cx, const char *, count);
  for (size_t i = 0; i < count; i++) {
    paths[i] = format_string(job->cx, "%s/%s", folder, files[i].name);
    destination_check_unread(job->cx, "--dump-kernels", paths[i]);
  }
  folder_make(job->cx, folder);
  for (size_t i = 0; i < count; i++) file_write_string(job->cx, paths[i], files[i].text);
}

void describe_plan(Job *job) {
  const Options *o = &job->request->options;
  if (o->explain) file_write_string(job->cx, "-", explain_plan(job->cx, job->record.plan, job->device));
  if (o->dump_kernels) dump_kernels(job, o->dump_kernels);
}

static void draw(Job *job, const char *path) {
  const Record *record = &job->record;
  bool is_as_written = job->request->options.no_compile && !record->step_ms;
  Picture picture = is_as_written
                        ? picture_of_graph(job->graph, path_is_rendered(path))
                        : picture_of_plan(job->cx, record->plan, record->step_ms, path_is_rendered(path));
  progress_show(path_is_rendered(path) ? "drawing" : NULL);
  picture_write(&picture, path);
  progress_show(NULL);
}

void describe_run(Job *job) {
  const Options *o = &job->request->options;
  if (o->report && !job->request->is_set)
    file_write_string(job->cx, o->report, report_json(job->cx, job->run, &job->record));
  if (o->trace && job->record.step_ms)
    file_write_string(job->cx, o->trace, trace_json(job->cx, &job->record));
  if (o->export_dot) draw(job, o->export_dot);
}
