// The first values of state(name, first): graphs of their own, each run once.
#pragma once

#include "run/evaluation.h"

// Fills in `e->first_values` for the states that need one.
void first_values_compute(Evaluation *e);
// For a dry run.
void first_values_compile(const Evaluation *e);
