// Choosing, keeping and running cuDNN's execution plans.
#pragma once

#include "cuda/calls/cudnn/pattern.h"

#define CUDNN_WORKSPACE_LIMIT (256 << 20) // in bytes

typedef struct Plans Plans;

// NULL if cuDNN is absent, or has no engine for the pattern that is deterministic and keeps its precision.
Plans *cudnn_find_plans(Lowering *lowering, const Pattern *pattern);
void cudnn_add_call(Lowering *lowering, Plans *plans, const Pattern *pattern);
