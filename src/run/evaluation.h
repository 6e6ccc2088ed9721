// A graph compiled for a device, and its runs.
#pragma once

#include "compile/compile.h"
#include "run/residents.h"

typedef struct {
  Context *cx;
  Device *device;
  const Graph *graph; // as written
  CompileOptions options;
  const Plan *plan;
  Program *program;
  Inputs *inputs;
  Residents *residents; // may be set before loading
  Tensor *first_values; // by input, of the states that compute theirs; NULL until they are needed
  bool has_run_hoisted;
  uint32_t key[2];    // the FROM_SEED input's current value
  int64_t steps_done; // since the job's start
} Evaluation;

// Needs no memory of the device, nor even the device itself.
Evaluation *evaluation_compile(Context *cx, const Graph *graph, Device *device, CompileOptions options);
// Takes the plan's memory and writes the inputs. Fails, naming the largest arrays, if they cannot fit.
void evaluation_load(Evaluation *e, Inputs *inputs);
// The same for a job that has done these steps. `state` is by input, and has no data for the other inputs.
void evaluation_resume(Evaluation *e, Inputs *inputs, const Tensor *state, int64_t steps_done);
// Gives an input another value, which must last until the next run has ended.
void evaluation_write(Evaluation *e, size_t input, const void *data);
// Gives the state of a loop its first value again.
void evaluation_rewind(Evaluation *e);

// Runs these steps of the plan and waits. Fails if one has met a fault.
void evaluation_run(Evaluation *e, StepId first, StepId end);
// Evaluates once more. With feedback this is the loop's next step.
void evaluation_step(Evaluation *e);

// These stay valid until the next run.
Tensor evaluation_read(const Evaluation *e, BufferId buffer, DType dtype, Shape shape);
NamedTensor evaluation_output(const Evaluation *e, size_t index);
// The first `count` outputs.
TensorList evaluation_outputs(const Evaluation *e, size_t count);

// A copy in `cx`.
Tensor evaluation_keep_output(Context *cx, const Evaluation *e, size_t index);
// Whether every element is.
bool evaluation_output_is_true(const Evaluation *e, const char *name);

// How often to evaluate.
typedef struct {
  int64_t limit;
  const char *until; // stop once this output is true throughout; may be NULL
  // Called after each step unless NULL; stops the loop by returning false.
  bool (*after_step)(void *argument, const Evaluation *e);
  void *argument;
} Loop;

void evaluation_loop(Evaluation *e, Loop loop);
