// The command line. One table drives its parsing, --help and the shells' completion.
#pragma once

#include "base/vec.h"

typedef VEC(const char *) Words;

// An option that may come without its value, such as --bench [N].
typedef struct {
  bool is_given;
  uint64_t value;
} Count;

typedef struct {
  Words graphs;

  Words inputs, settings, outputs, only, paths, readable;
  const char *format, *save_inputs;
  Count seed;
  bool random_inputs, stream;

  const char *device, *arch, *cache_dir, *until, *checkpoint;
  Count threads, steps, every;
  bool no_cache, tune, tf32, separate_buffers, no_compile, dry_run;
  Words disabled_passes;

  Words expected;
  double rtol, atol; // negative unless given
  bool verify, check_finite;
  const char *junit, *shard;

  Count bench, warmup;
  bool profile;
  Words sweeps;
  const char *report, *trace, *baseline, *table, *plot;
  double max_regression;

  const char *export_dot, *export_json, *dump_kernels, *dump_after, *completion;
  bool explain, inspect, list_ops, devices, version, help, help_all;
} Options;

typedef enum {
  TAKES_NOTHING,       // bool
  TAKES_WORD,          // const char *
  TAKES_WORDS,         // Words, a word each time
  TAKES_COUNT,         // Count
  TAKES_REAL,          // double
  TAKES_MAYBE_COUNT,   // Count, from a next word of digits
  TAKES_MAYBE_PICTURE, // const char *: a next word that names a picture, or else "-"
} OptionKind;

typedef enum {
  IS_COMMON = 1,     // described by --help, which only names the others
  IS_FOR_ONE = 2,    // makes no sense with several runs
  NEEDS_RESULTS = 4, // the graph is evaluated for it
  NAMES_FILE = 8,    // its value completes as a path
  NO_STREAM = 16,    // does not go with --stream
} OptionTraits;

typedef struct {
  const char *name;
  char letter;
  OptionKind kind;
  size_t offset;          // in Options
  const char *value_name; // "a|b" lists the choices
  unsigned traits;
  const char *help;
} Option;

// NULL past the end.
const Option *option_at(size_t index);
bool option_has_optional_value(const Option *option);

// Fails on what cannot be parsed; whether the options fit together is for cli/request.h.
Options options_parse(Context *cx, int count, char **words);
// The name of the first given option that has the trait, or NULL.
const char *options_given_with(const Options *options, OptionTraits trait);
