// Evaluating a job once, or step after step.
#pragma once

#include "cli/job.h"

// Prints the outputs that the user sees of each step: not the state, unless --only named it.
void print_step(Context *cx, const Job *job, const Evaluation *e, size_t shown_count);
// Whether that is done as the steps come. A safetensors file holds one set of arrays, so it gets the last
// step's.
bool prints_each_step(const Request *request);
// Saves the checkpoint too, where there is one.
void run_steps(Job *job);
