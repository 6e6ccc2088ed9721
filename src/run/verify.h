// --expect and --verify: holding a run's outputs to stored ones, and to an unfused run on the CPU.
#pragma once

#include "run/reference.h"

// Compares each array of `expected` with the output of its name.
// `outputs` are the first of the reference's graph, and `whole` has all that the user could have asked for.
// Marks by place the outputs compared, and gives their number.
size_t check_expected(Reference *reference, const Graph *whole, const TensorList *outputs,
                      const Given *expected, Tolerance tolerance, bool *is_checked, Findings *findings);

// `e` was compiled from the reference's graph, and `outputs` are all of its results. On a mismatch it runs
// again a step at a time, to find the first stored value that diverges, which overwrites them.
void verify(Reference *reference, Evaluation *e, const TensorList *outputs, Tolerance tolerance,
            Findings *findings);
