// What the options ask for, checked against each other and with the defaults filled in.
#pragma once

#include "cli/sweep.h"
#include "compile/compile.h"
#include "read/read.h"
#include "report/results.h"
#include "run/compare.h"

typedef struct {
  Options options;
  Runs runs;     // those of this shard
  bool is_set;   // there are several graphs, or a sweep
  bool is_suite; // each run gets a verdict
  bool compares; // their timings make one table
  bool compiles, evaluates, loops, benches, profiles;
  int64_t step_limit;
  ResultFormat format;
  CompileOptions compile;
  size_t dumped_pass; // the place of --dump-after in the pipeline
  Tolerance tolerance;
} Request;

// Also fails now on a file that could not be written later.
Request request_from(Context *cx, Options options);
Device *request_open_device(Context *cx, const Request *request);
