// How the reports describe a plan's steps.
#pragma once

#include "run/record.h"

// A line on the kernels and the memory.
const char *plan_summary(Context *cx, const Plan *plan, const Device *device);

// The step's label, with its middle left out if it is longer than `most` characters.
const char *step_short_label(Context *cx, const Step *step, size_t most);
// The source lines of its members, such as "4-6, 9", with the file's name wherever that is not `home`'s.
// Of a model, the names of its first and last nodes.
const char *step_lines(Context *cx, const Step *step, const Source *home);
// The user's names for its members, such as "h, y".
const char *step_names(Context *cx, const Step *step);
// The file that the graph was read from; NULL for an empty graph.
const Source *graph_source(const Graph *graph);

// What a step achieved in its measured time. Shares are fractions.
typedef struct {
  double milliseconds, share_of_time;
  double bytes_per_second, operations_per_second;
  double share_of_peak; // of the memory's or of the arithmetic's, whichever is nearer; NaN if unknown
} StepRates;

double total_step_ms(const Plan *plan, const double *step_ms);
StepRates step_rates(const Record *record, const Step *step, double milliseconds, double total_ms);
