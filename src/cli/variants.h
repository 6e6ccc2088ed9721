// A stream's graph, compiled for each kind of request that has come lately.
#pragma once

#include "cli/job.h"

typedef struct Variants Variants;

// `job` has read its given files.
Variants *variants_new(Job *job);
// A job that is ready to evaluate this request, with its inputs written. They may lie in `cx` or in
// `bytes`. The job that was given before stays valid until the next call.
Job *variants_prepare(Variants *variants, Context *cx, Bytes bytes);
