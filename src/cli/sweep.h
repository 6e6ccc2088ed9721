// The runs that the graphs, --shard, --set and --sweep make.
#pragma once

#include "cli/options.h"
#include "run/record.h"

typedef VEC(Run) Runs;

// Each combination of the swept values in turn, the last name fastest, and within it each graph.
Runs runs_of(Context *cx, const Options *options);
