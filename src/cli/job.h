// One graph's way from its file to its results.
#pragma once

#include "cli/request.h"
#include "run/baseline.h"
#include "run/checkpoint.h"
#include "run/record.h"

typedef struct {
  Context *cx;
  const Request *request;
  Device *device; // NULL if nothing is compiled
  const Run *run;
  const char *path;
  const Baselines *baselines;

  Bytes bytes; // of the graph's file
  GivenList given, expected;
  const Baseline *baseline; // or NULL
  FileCache *files;         // shared with other jobs, or NULL
  bool is_repeat;           // another job has given the notes on its inputs
  GraphFile file;
  Graph *graph;       // with the outputs to compute
  size_t shown_count; // the first of those are the ones that the user asked for
  Inputs *inputs;
  Checkpoint checkpoint;
  Evaluation *evaluation;
  TensorList outputs, results; // all that were computed, and the first `shown_count` of them

  Record record;
  double start_ms;
} Job;

// Takes a Job with its first group of fields set. Checks that fail go to the record's findings.
void job_run(void *argument);

// From its bytes and given arrays to a graph whose inputs are bound, and whose files no option would replace.
void job_build(Job *job);

// Starts a phase of the record, which shows as `activity` while it lasts, and ends it.
void job_begin(Job *job, const char *phase, const char *activity);
void job_end(Job *job);
