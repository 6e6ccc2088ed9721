#include "cli/options.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"
#include "report/picture.h"

#define AT(field) offsetof(Options, field)

// clang-format off
static const Option table[] = {
  {"device", 'd', TAKES_WORD, AT(device), "cpu|cuda[:N]|auto", IS_COMMON, "where to run (cpu, or $MLXRUN_DEVICE)"},
  {"input", 'i', TAKES_WORDS, AT(inputs), "[NAME=]FILE", IS_COMMON | NAMES_FILE,
   "inputs from a file or folder; or NAME=JSON"},
  {"output", 'o', TAKES_WORDS, AT(outputs), "[NAME=]FILE", IS_COMMON | IS_FOR_ONE | NEEDS_RESULTS | NAMES_FILE,
   "write .safetensors, .npz, .npy or .json"},
  {"format", 0, TAKES_WORD, AT(format), "text|json|safetensors|none", IS_COMMON, "what goes to standard output"},
  {"set", 0, TAKES_WORDS, AT(settings), "NAME=VALUE", IS_COMMON, "set a param or an open extent"},
  {"path", 0, TAKES_WORDS, AT(paths), "DIR", NAMES_FILE, "where a text graph's imports are also found"},
  {"allow-read", 0, TAKES_WORDS, AT(readable), "DIR", NAMES_FILE, "let the graph read the files under this folder"},
  {"only", 0, TAKES_WORDS, AT(only), "NAME", 0, "compute only this output, node or variable"},
  {"save-inputs", 0, TAKES_WORD, AT(save_inputs), "FILE", IS_FOR_ONE | NAMES_FILE | NO_STREAM,
   "write the inputs as used"},
  {"seed", 0, TAKES_COUNT, AT(seed), "N", 0, "of drawn inputs and of random ops (0)"},
  {"random-inputs", 0, TAKES_NOTHING, AT(random_inputs), NULL, 0, "draw the inputs that have no value"},
  {"steps", 0, TAKES_COUNT, AT(steps), "N", IS_COMMON | NEEDS_RESULTS | NO_STREAM,
   "loop, feeding each output next.X to input X"},
  {"until", 0, TAKES_WORD, AT(until), "NAME", NEEDS_RESULTS | NO_STREAM, "stop the loop once this output is true"},
  {"checkpoint", 0, TAKES_WORD, AT(checkpoint), "FILE", IS_FOR_ONE | NAMES_FILE | NO_STREAM,
   "save the loop here, and resume from it"},
  {"every", 0, TAKES_COUNT, AT(every), "N", 0, "steps between checkpoints"},
  {"stream", 0, TAKES_NOTHING, AT(stream), NULL, IS_FOR_ONE | NEEDS_RESULTS, "evaluate for each JSON line of standard input"},

  {"expect", 0, TAKES_WORDS, AT(expected), "[NAME=]FILE", IS_COMMON | NEEDS_RESULTS | NAMES_FILE | NO_STREAM,
   "compare the outputs with these"},
  {"rtol", 0, TAKES_REAL, AT(rtol), "X", 0, "relative tolerance (by type)"},
  {"atol", 0, TAKES_REAL, AT(atol), "X", 0, "absolute tolerance (rtol times the ordinary RMS)"},
  {"verify", 0, TAKES_NOTHING, AT(verify), NULL, IS_COMMON | NEEDS_RESULTS | NO_STREAM,
   "compare with an unfused run on the CPU"},
  {"check-finite", 0, TAKES_NOTHING, AT(check_finite), NULL, NEEDS_RESULTS | NO_STREAM,
   "name the first op that makes a NaN or an infinity"},
  {"junit", 0, TAKES_WORD, AT(junit), "FILE", NAMES_FILE | NO_STREAM, "write a verdict on each graph as JUnit XML"},
  {"shard", 0, TAKES_WORD, AT(shard), "I/N", NO_STREAM, "run only the Ith of N parts of the graphs, from 1"},

  {"bench", 0, TAKES_MAYBE_COUNT, AT(bench), "N", IS_COMMON | NEEDS_RESULTS | NO_STREAM,
   "time N evaluations (a second of them)"},
  {"warmup", 0, TAKES_COUNT, AT(warmup), "N", NO_STREAM, "evaluations before timing (0.2 s of them)"},
  {"sweep", 0, TAKES_WORDS, AT(sweeps), "NAME=A,B,...", NO_STREAM, "run at each of these values of a param"},
  {"table", 0, TAKES_WORD, AT(table), "FILE", NEEDS_RESULTS | NAMES_FILE | NO_STREAM, "write the timings as .csv or .md"},
  {"plot", 0, TAKES_WORD, AT(plot), "FILE", NEEDS_RESULTS | NAMES_FILE | NO_STREAM, "draw the timings as .svg"},
  {"baseline", 0, TAKES_WORD, AT(baseline), "REPORT", NEEDS_RESULTS | NAMES_FILE | NO_STREAM,
   "fail if slower than in this report"},
  {"max-regression", 0, TAKES_REAL, AT(max_regression), "PERCENT", 0, "the slowdown that a baseline allows (10)"},
  {"profile", 0, TAKES_NOTHING, AT(profile), NULL, IS_COMMON | NEEDS_RESULTS | NO_STREAM, "time each kernel"},
  {"trace", 0, TAKES_WORD, AT(trace), "FILE", IS_FOR_ONE | NEEDS_RESULTS | NAMES_FILE | NO_STREAM,
   "write a timeline for Perfetto"},
  {"report", 0, TAKES_WORD, AT(report), "FILE", NAMES_FILE | NO_STREAM, "write kernels, memory and times as JSON"},

  {"inspect", 0, TAKES_NOTHING, AT(inspect), NULL, NO_STREAM, "describe a graph or a file of arrays"},
  {"explain", 0, TAKES_NOTHING, AT(explain), NULL, IS_FOR_ONE | NO_STREAM,
   "list the kernels, and why each ends where it does"},
  {"export-dot", 0, TAKES_MAYBE_PICTURE, AT(export_dot), "FILE", IS_COMMON | IS_FOR_ONE | NAMES_FILE | NO_STREAM,
   "draw the compiled graph: DOT, SVG, PNG or PDF"},
  {"export-json", 0, TAKES_WORD, AT(export_json), "FILE", IS_FOR_ONE | NAMES_FILE | NO_STREAM,
   "write the graph as a JSON graph"},
  {"dump-kernels", 0, TAKES_WORD, AT(dump_kernels), "DIR", IS_FOR_ONE | NAMES_FILE | NO_STREAM,
   "write the source of each kernel"},
  {"dump-after", 0, TAKES_WORD, AT(dump_after), "PASS", IS_FOR_ONE | NO_STREAM,
   "list the primitives after a pass, such as expand"},
  {"dry-run", 0, TAKES_NOTHING, AT(dry_run), NULL, NO_STREAM, "compile and plan, but evaluate nothing"},
  {"arch", 0, TAKES_WORD, AT(arch), "sm_NN", 0, "compile for this GPU without having one"},
  {"no-compile", 0, TAKES_NOTHING, AT(no_compile), NULL, 0, "no simplification or fusion"},
  {"disable-pass", 0, TAKES_WORDS, AT(disabled_passes), "PASS", 0, "turn off one pass, such as split-broadcast"},

  {"threads", 0, TAKES_COUNT, AT(threads), "N", 0, "CPU threads (all that the process may use)"},
  {"tune", 0, TAKES_NOTHING, AT(tune), NULL, 0, "time the candidate algorithms and keep the best"},
  {"tf32", 0, TAKES_NOTHING, AT(tf32), NULL, 0, "allow TF32 in float32 products"},
  {"cache-dir", 0, TAKES_WORD, AT(cache_dir), "DIR", NAMES_FILE, "where compiled kernels are kept"},
  {"no-cache", 0, TAKES_NOTHING, AT(no_cache), NULL, 0, "neither read nor write compiled kernels"},
  {"separate-buffers", 0, TAKES_NOTHING, AT(separate_buffers), NULL, 0, "allocate each array alone, for sanitizers"},

  {"list-ops", 0, TAKES_NOTHING, AT(list_ops), NULL, 0, "list the ops and their parameters"},
  {"devices", 0, TAKES_NOTHING, AT(devices), NULL, 0, "list the devices and libraries found and missing"},
  {"completion", 0, TAKES_WORD, AT(completion), "bash|zsh", 0, "print the completion script of a shell"},
  {"version", 0, TAKES_NOTHING, AT(version), NULL, 0, "print the version, then as --devices"},
  {"help", 'h', TAKES_NOTHING, AT(help), NULL, 0, "describe the common options"},
  {"help-all", 0, TAKES_NOTHING, AT(help_all), NULL, 0, "describe every option"},
};
// clang-format on

static const Options none_given = {.rtol = -1, .atol = -1, .max_regression = -1};

const Option *option_at(size_t index) { return index < COUNT_OF(table) ? &table[index] : NULL; }

bool option_has_optional_value(const Option *option) {
  return option->kind == TAKES_MAYBE_COUNT || option->kind == TAKES_MAYBE_PICTURE;
}

static bool is_digits(const char *word) { return *word && !word[strspn(word, "0123456789")]; }

// Finds the option that a word starts with. `value` gets what is joined to it, or NULL.
static const Option *find_option(Context *cx, const char *word, const char **value) {
  bool is_long = word[1] == '-';
  const char *start = word + 1 + is_long, *name = copy_string(cx, start, strcspn(start, "="));
  Suggestion near = {.wrong = format_string(cx, "--%s", name)};
  for (const Option *option = table; option < table + COUNT_OF(table); option++) {
    if (!strcmp(name, option->name) && !is_long)
      fail(cx, NOWHERE, "unknown option '-%s'; did you mean '--%s'?", name, name);
    if (strcmp(name, option->name) != 0) continue;
    *value = start[strlen(name)] ? start + strlen(name) + 1 : NULL;
    return option;
  }
  for (const Option *option = table; option < table + COUNT_OF(table); option++) {
    suggestion_offer(&near, format_string(cx, "--%s", option->name));
    if (is_long || option->letter != *start) continue;
    *value = start[1] ? start + 1 + (start[1] == '=') : NULL;
    return option;
  }
  fail(cx, NOWHERE, "unknown option '%s%s'%s", is_long ? "--" : "-", name,
       near.best ? suggestion_text(cx, &near) : "; see mlxrun --help");
}

static bool takes_next_word(const Option *option, const char *next) {
  if (!next || option->kind == TAKES_NOTHING) return false;
  if (option->kind == TAKES_MAYBE_COUNT) return is_digits(next);
  if (strncmp(next, "--", 2) == 0) return false;
  return option->kind != TAKES_MAYBE_PICTURE || path_is_picture(next);
}

static Count parse_count(Context *cx, const Option *option, const char *value) {
  errno = 0;
  uint64_t count = strtoull(value, NULL, 10);
  if (!is_digits(value) || errno)
    fail(cx, NOWHERE, "--%s takes a whole number from 0, not '%s'", option->name, value);
  if (!count && option->kind == TAKES_MAYBE_COUNT) fail(cx, NOWHERE, "--%s takes at least 1", option->name);
  return (Count){true, count};
}

static double parse_real(Context *cx, const Option *option, const char *value) {
  char *end;
  double real = strtod(value, &end);
  if (option->offset == AT(max_regression) && end != value && *end == '%') end++;
  if (end == value || *end || !isfinite(real) || real < 0)
    fail(cx, NOWHERE, "--%s takes a number from 0, not '%s'", option->name, value);
  return real;
}

static void store(Context *cx, Options *options, const Option *option, const char *value) {
  void *field = (char *)options + option->offset;
  if (option->kind == TAKES_NOTHING) {
    if (value) fail(cx, NOWHERE, "--%s takes no value", option->name);
    *(bool *)field = true;
    return;
  }
  if (value ? !*value : !option_has_optional_value(option))
    fail(cx, NOWHERE, "--%s needs a value: %s", option->name, option->value_name);
  switch (option->kind) {
  case TAKES_WORDS: PUSH(cx, (Words *)field, value); break;
  case TAKES_COUNT:
  case TAKES_MAYBE_COUNT:
    *(Count *)field = value ? parse_count(cx, option, value) : (Count){.is_given = true};
    break;
  case TAKES_REAL: *(double *)field = value ? parse_real(cx, option, value) : 0; break;
  default: *(const char **)field = value ? value : "-";
  }
}

Options options_parse(Context *cx, int count, char **words) {
  Options options = none_given;
  bool options_ended = false;
  for (int i = 0; i < count; i++) {
    if (options_ended || words[i][0] != '-' || !words[i][1]) {
      PUSH(cx, &options.graphs, words[i]);
    } else if (!strcmp(words[i], "--")) {
      options_ended = true;
    } else {
      const char *value;
      const Option *option = find_option(cx, words[i], &value);
      if (!value && takes_next_word(option, i + 1 < count ? words[i + 1] : NULL)) value = words[++i];
      store(cx, &options, option, value);
    }
  }
  return options;
}

static bool is_given(const Options *options, const Option *option) {
  const void *field = (const char *)options + option->offset;
  switch (option->kind) {
  case TAKES_NOTHING: return *(const bool *)field;
  case TAKES_WORDS: return ((const Words *)field)->count;
  case TAKES_COUNT:
  case TAKES_MAYBE_COUNT: return ((const Count *)field)->is_given;
  case TAKES_REAL: return *(const double *)field >= 0;
  default: return *(const char *const *)field;
  }
}

const char *options_given_with(const Options *options, OptionTraits trait) {
  for (const Option *option = table; option < table + COUNT_OF(table); option++)
    if (option->traits & trait && is_given(options, option)) return option->name;
  return NULL;
}
