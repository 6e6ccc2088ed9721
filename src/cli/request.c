#include "cli/request.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/console.h"
#include "base/pool.h"
#include "base/suggest.h"
#include "base/text.h"
#include "cli/data_sets.h"
#include "cli/destinations.h"
#include "run/timing.h"

enum { MAX_THREADS = 1024, MAX_DEVICE_INDEX = 1023 };

static size_t choose(Context *cx, const char *option, const char *word, const char *const *choices,
                     size_t count) {
  Suggestion near = {.wrong = word};
  Text all = {.cx = cx};
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(word, choices[i])) return i;
    suggestion_offer(&near, choices[i]);
    text_printf(&all, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", choices[i]);
  }
  fail(cx, NOWHERE, "%s takes %s, not '%s'%s", option, text_string(&all), word, suggestion_text(cx, &near));
}

static void check_range(Context *cx, const char *option, Count count, uint64_t least, uint64_t most) {
  if (count.is_given && (count.value < least || count.value > most))
    fail(cx, NOWHERE, "%s takes a number from %llu to %llu", option, (unsigned long long)least,
         (unsigned long long)most);
}

// The whole number that `text` starts with, or -1.
static long leading_number(const char *text, const char **rest) {
  char *end;
  long number = strtol(text, &end, 10);
  *rest = end;
  return *text >= '0' && *text <= '9' ? number : -1;
}

static bool is_standard(const char *path) { return path && path_is_standard(path); }

// The option, other than --format, that writes to standard output, or NULL.
static const char *other_writer(Context *cx, const Options *o) {
  const struct {
    const char *option;
    bool writes;
  } writers[] = {{"--export-dot", is_standard(o->export_dot)},
                 {"--report", is_standard(o->report)},
                 {"--trace", is_standard(o->trace)},
                 {"--export-json", is_standard(o->export_json)},
                 {"--junit", is_standard(o->junit)},
                 {"--table", is_standard(o->table)},
                 {"--plot", is_standard(o->plot)},
                 {"--explain", o->explain},
                 {"--dump-after", o->dump_after != NULL},
                 {"--inspect", o->inspect}};
  const char *found = NULL;
  for (size_t i = 0; i < COUNT_OF(writers); i++) {
    if (!writers[i].writes) continue;
    if (found) fail(cx, NOWHERE, "%s and %s would both write to standard output", found, writers[i].option);
    found = writers[i].option;
  }
  return found;
}

static ResultFormat choose_format(Context *cx, const Request *r) {
  const Options *o = &r->options;
  const char *writer = other_writer(cx, o);
  if (!o->format && o->stream) return FORMAT_JSON;
  bool is_judged = o->expected.count || o->graphs.count > 1 || (r->runs.count > 1 && !o->sweeps.count) ||
                   o->junit || o->shard;
  if (!o->format) return writer || o->outputs.count || r->benches || is_judged ? FORMAT_NONE : FORMAT_TEXT;
  ResultFormat format = (ResultFormat)choose(cx, "--format", o->format, result_format_names, FORMAT_COUNT);
  if (format != FORMAT_NONE && writer)
    fail(cx, NOWHERE, "--format %s and %s would both write to standard output", o->format, writer);
  if (format == FORMAT_SAFETENSORS && r->runs.count > 1)
    fail(cx, NOWHERE, "--format safetensors takes one graph, and no sweep");
  if (format == FORMAT_SAFETENSORS && isatty(STDOUT_FILENO))
    fail(cx, NOWHERE, "--format safetensors is binary; redirect or pipe standard output");
  return format;
}

static void check_standard_input(Context *cx, const Options *o) {
  int readers = 0;
  const char *name;
  FOR_EACH (graph, &o->graphs) readers += is_standard(*graph);
  FOR_EACH (word, &o->inputs) readers += is_standard(split_name(cx, *word, &name)) * (int)o->graphs.count;
  FOR_EACH (word, &o->expected) readers += is_standard(split_name(cx, *word, &name));
  readers = (o->sweeps.count ? 2 * readers : readers) + is_standard(o->baseline) + o->stream;
  if (readers > 1) fail(cx, NOWHERE, "standard input ('-') can be read only once");
}

static void check_combinations(Context *cx, const Options *o) {
  const char *for_one = options_given_with(o, IS_FOR_ONE);
  if (!o->graphs.count) fail(cx, NOWHERE, "no graph given; see mlxrun --help");
  if (o->sweeps.count && for_one) fail(cx, NOWHERE, "--%s takes one run, but --sweep makes several", for_one);
  if (o->stream && options_given_with(o, NO_STREAM))
    fail(cx, NOWHERE, "--%s does not go with --stream", options_given_with(o, NO_STREAM));
  if (!for_one && o->expected.count) for_one = "expect";
  if (o->graphs.count > 1 && for_one)
    fail(cx, NOWHERE, "--%s takes one graph, but both '%s' and '%s' are given", for_one, o->graphs.items[0],
         o->graphs.items[1]);
  if (o->max_regression >= 0 && !o->baseline) fail(cx, NOWHERE, "--max-regression needs --baseline");
  if (o->every.is_given && !o->checkpoint) fail(cx, NOWHERE, "--every needs --checkpoint");
  if (o->checkpoint && !o->steps.is_given && !o->until)
    fail(cx, NOWHERE, "--checkpoint needs --steps or --until");
  if (o->table && !is_standard(o->table) && !path_has_extension(o->table, ".csv") &&
      !path_has_extension(o->table, ".md"))
    fail(cx, NOWHERE, "--table writes .csv or .md, not '%s'", o->table);
  if (o->plot && !is_standard(o->plot) && !path_has_extension(o->plot, ".svg"))
    fail(cx, NOWHERE, "--plot writes .svg, not '%s'", o->plot);
  check_range(cx, "--every", o->every, 1, INT64_MAX);
  check_range(cx, "--threads", o->threads, 1, MAX_THREADS);
  check_range(cx, "--steps", o->steps, 1, INT64_MAX);
  check_range(cx, "--bench", o->bench, 0, MAX_TIMED_RUNS);
  check_range(cx, "--warmup", o->warmup, 0, MAX_TIMED_RUNS);
  check_standard_input(cx, o);
}

static void decide_stages(Context *cx, Request *r) {
  const Options *o = &r->options;
  const char *needs_results =
      o->format && r->format != FORMAT_NONE ? "format" : options_given_with(o, NEEDS_RESULTS);
  bool only_describes = o->export_dot || o->explain || o->dump_after || o->export_json || o->inspect;
  r->evaluates = !o->dry_run && (needs_results || !only_describes);
  if (o->dry_run && needs_results)
    console_note(cx, "--dry-run evaluates nothing, so --%s does nothing", needs_results);
  if (o->arch && r->evaluates) fail(cx, NOWHERE, "--arch compiles without a GPU, so it needs --dry-run");
  r->compiles = r->evaluates || o->dry_run || o->explain || o->report || o->dump_kernels || o->dump_after ||
                (o->export_dot && !o->no_compile);
}

static size_t choose_dumped_pass(Context *cx, const char *word) {
  Words names = {0};
  while (pipeline_name(names.count)) {
    const char *name = pipeline_name(names.count);
    PUSH(cx, &names, name);
  }
  return choose(cx, "--dump-after", word, names.items, names.count);
}

Request request_from(Context *cx, Options options) {
  check_combinations(cx, &options);
  const Options *o = &options;
  Request r = {.options = options,
               .runs = runs_with_data_sets(cx, o, runs_of(cx, o)),
               .is_set = o->graphs.count > 1 || o->sweeps.count,
               .loops = o->steps.is_given || o->until,
               .benches = o->bench.is_given || o->baseline || o->table || o->plot,
               .profiles = o->profile || o->trace,
               .step_limit = o->steps.is_given ? (int64_t)o->steps.value
                             : o->until        ? INT64_MAX
                                               : 1,
               .tolerance = {o->rtol, o->atol}};
  r.is_set |= r.runs.count > 1;
  r.is_suite = (r.is_set && !o->inspect) || o->junit || o->shard;
  r.compares = r.is_set && r.benches && !o->dry_run;
  r.compile = (CompileOptions){.disabled = o->no_compile ? ALL_PASSES : 0,
                               .feedback = r.loops || o->stream,
                               .hoists_nothing = o->stream};
  FOR_EACH (name, &o->disabled_passes)
    r.compile.disabled |= 1u << choose(cx, "--disable-pass", *name, pass_names, PASS_COUNT);
  if (o->dump_after) r.dumped_pass = choose_dumped_pass(cx, o->dump_after);
  r.format = choose_format(cx, &r);
  decide_stages(cx, &r);
  destinations_check(cx, o);
  pool_set_threads((int)o->threads.value);
  return r;
}

// NULL if it is unset or empty.
static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static const char *cache_folder(Context *cx, const Options *o) {
  if (o->no_cache) return NULL;
  if (o->cache_dir) return o->cache_dir;
  if (variable("MLXRUN_CACHE")) return variable("MLXRUN_CACHE");
  if (variable("XDG_CACHE_HOME")) return format_string(cx, "%s/mlxrun", variable("XDG_CACHE_HOME"));
  return variable("HOME") ? format_string(cx, "%s/.cache/mlxrun", variable("HOME")) : NULL;
}

typedef struct {
  Context *cx;
  DeviceOptions options;
  Device *device;
} Opening;

// A GPU opens in the background; asking for its memory waits to see that it did.
static void open_working_gpu(void *argument) {
  Opening *opening = argument;
  opening->device = cuda_backend.open(opening->cx, opening->options);
  if (!opening->options.arch) cuda_backend.free_bytes(opening->device);
}

Device *request_open_device(Context *cx, const Request *request) {
  const Options *o = &request->options;
  const char *tf32 = variable("MLX_ENABLE_TF32");
  DeviceOptions options = {.arch = o->arch,
                           .program = "/proc/self/exe",
                           .cache_dir = cache_folder(cx, o),
                           .tf32 = o->tf32 || (tf32 && !strcmp(tf32, "1")),
                           .tune = o->tune,
                           .separate_buffers = o->separate_buffers};
  const char *name = o->device ? o->device : variable("MLXRUN_DEVICE"), *rest = "";
  long index = name && !strncmp(name, "cuda:", 5) ? leading_number(name + 5, &rest) : -1;
  if (index >= 0 && index <= MAX_DEVICE_INDEX && !*rest) {
    options.index = (int)index;
    name = "cuda";
  }
  enum { CPU, CUDA, AUTO };
  static const char *const kinds[] = {[CPU] = "cpu", [CUDA] = "cuda", [AUTO] = "auto"};
  size_t kind =
      name ? choose(cx, o->device ? "--device" : "MLXRUN_DEVICE", name, kinds, COUNT_OF(kinds)) : CPU;
  if (kind == CUDA) return cuda_backend.open(cx, options);
  Opening opening = {cx, options, NULL};
  if (kind == AUTO && attempt(cx, open_working_gpu, &opening)) return opening.device;
  if (o->arch) fail(cx, NOWHERE, "--arch needs --device cuda");
  return cpu_backend.open(cx, options);
}
