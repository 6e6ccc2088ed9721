#include "cli/destinations.h"

#include <string.h>

#include "base/ledger.h"
#include "base/sink.h"
#include "base/text.h"
#include "run/outputs.h"

enum { START_BYTES = 4096, MOST_MARKS = 2 };

typedef struct {
  const char *option, *path;
  const char *kind;              // unless NULL, it replaces only such a file,
  const char *marks[MOST_MARKS]; // which has one of these near its start
} Destination;

typedef VEC(Destination) Destinations;

// Streams and devices take any number of writers, and lose nothing.
static bool is_stream(const char *path) {
  return path_is_standard(path) || (strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0);
}

// All but those of --output.
static Destinations destinations_of(Context *cx, const Options *o) {
  const Destination all[] = {
      {"--report", o->report, "a report", {"\"device_name\":", "\"runs\":"}},
      {"--junit", o->junit, "JUnit XML", {"<testsuite"}},
      {"--trace", o->trace, "a trace", {"\"traceEvents\""}},
      {"--table", o->table, "a table of timings", {",median_ms,", "| median | spread |"}},
      {"--plot", o->plot, "a plot of timings", {"class=\"mlxrun-plot\""}},
      {.option = "--save-inputs", .path = o->save_inputs},
      {.option = "--checkpoint", .path = o->checkpoint},
      {.option = "--export-dot", .path = o->export_dot},
      {.option = "--export-json", .path = o->export_json},
  };
  Destinations given = {0};
  for (size_t i = 0; i < COUNT_OF(all); i++)
    if (all[i].path && !is_stream(all[i].path)) PUSH(cx, &given, all[i]);
  return given;
}

// `claims` holds the option that writes each file.
static void claim_file(Context *cx, Map *claims, const char *option, const char *path) {
  if (is_stream(path)) return;
  const char *file = path_resolved(cx, path), *rival = map_get_name(claims, file);
  if (rival && strcmp(rival, option) != 0)
    fail(cx, NOWHERE, "%s and %s would both write '%s'", rival, option, path);
  map_put_name(cx, claims, file, (void *)option);
}

// A forgotten file name, as in `--junit cases/*.mlxg`, must not cost the first graph.
static void check_kind(Context *cx, const Destination *d) {
  char start[START_BYTES];
  size_t size = file_read_start(d->path, start, sizeof start);
  for (int i = 0; i < MOST_MARKS; i++)
    if (!size || (d->marks[i] && memmem(start, size, d->marks[i], strlen(d->marks[i])))) return;
  fail(cx, NOWHERE, "%s would overwrite '%s', which is not %s", d->option, d->path, d->kind);
}

void destinations_check(Context *cx, const Options *o) {
  Map claims = {0};
  FOR_EACH (word, &o->outputs) {
    const char *name, *path = split_destination(cx, *word, &name);
    if (path_is_standard(path)) fail(cx, NOWHERE, "--output takes a file; for standard output use --format");
    tensors_check_writable(cx, path);
    claim_file(cx, &claims, "--output", path);
  }
  if (o->save_inputs) tensors_check_writable(cx, o->save_inputs);
  if (o->checkpoint && is_stream(o->checkpoint)) fail(cx, NOWHERE, "--checkpoint takes a file");
  Destinations others = destinations_of(cx, o);
  FOR_EACH (d, &others) {
    file_check_writable(cx, d->path);
    claim_file(cx, &claims, d->option, d->path);
  }
  for (size_t i = 0; claims.count && i < o->graphs.count; i++) {
    const char *graph = o->graphs.items[i];
    const char *option = path_is_standard(graph) ? NULL : map_get_name(&claims, path_resolved(cx, graph));
    if (option) fail(cx, NOWHERE, "%s would overwrite the graph '%s'", option, graph);
  }
  FOR_EACH (d, &others)
    if (d->kind) check_kind(cx, d);
}

void destination_check_unread(Context *cx, const char *option, const char *path) {
  if (!is_stream(path) && ledger_count(cx, path))
    fail(cx, NOWHERE, "%s would overwrite '%s', which this run reads; write to another file", option, path);
}

const char *summary_read_by(Context *cx, const Options *o) {
  const char *const summaries[] = {o->report, o->junit, o->table, o->plot};
  for (size_t i = 0; i < COUNT_OF(summaries); i++)
    if (summaries[i] && !is_stream(summaries[i]) && ledger_count(cx, summaries[i])) return summaries[i];
  return NULL;
}

// The outputs that --output puts in the file.
static Map outputs_written_to(const Job *job, const char *file) {
  Context *cx = job->cx;
  Map written = {0};
  FOR_EACH (word, &job->request->options.outputs) {
    const char *name, *path = split_destination(cx, *word, &name);
    if (strcmp(path_resolved(cx, path), file) != 0) continue;
    if (name) map_put_name(cx, &written, name, cx);
    for (size_t i = 0; !name && i < job->shown_count; i++)
      map_put_name(cx, &written, job->graph->outputs.items[i].name, cx);
  }
  return written;
}

// Each array must be a state whose next value takes its place, or an earlier result that is made anew.
static bool is_renewed_whole(const Job *job, const Given *given, const Map *written) {
  Context *cx = job->cx;
  Map inputs = {0};
  FOR_EACH (input, &job->graph->inputs) map_put_name(cx, &inputs, input->name, (void *)input);
  bool has_state = false;
  FOR_EACH (array, &given->file.tensors) {
    bool is_input = map_get_name(&inputs, array->name);
    const char *successor = is_input ? format_string(cx, STATE_PREFIX "%s", array->name) : array->name;
    if (!map_get_name(written, successor)) return false;
    has_state |= state_fed_by(successor) != NULL;
  }
  return has_state && !given->has_other_arrays;
}

static bool is_state_file(const Job *job, const char *path) {
  const char *file = path_resolved(job->cx, path);
  Map written = outputs_written_to(job, file);
  FOR_EACH (given, &job->given)
    if (given->path && !given->is_fleeting && !strcmp(path_resolved(job->cx, given->path), file))
      return ledger_count(job->cx, path) == 1 && is_renewed_whole(job, given, &written);
  return false;
}

void destinations_check_unread(const Job *job) {
  Context *cx = job->cx;
  const Options *o = &job->request->options;
  FOR_EACH (word, &o->outputs) {
    const char *name, *path = split_destination(cx, *word, &name);
    if (ledger_count(cx, path) && !is_state_file(job, path)) destination_check_unread(cx, "--output", path);
  }
  Destinations others = destinations_of(cx, o);
  FOR_EACH (d, &others) destination_check_unread(cx, d->option, d->path);
}
