// A plan's steps in the user's terms, and which of them are repeats of one another.
#pragma once

#include "base/vec.h"
#include "compile/plan.h"

typedef enum {
  WORK_PRODUCTS,
  WORK_ATTENTION,
  WORK_CONVOLUTION,
  WORK_REDUCTIONS,
  WORK_ELEMENTWISE,
  WORK_MOVEMENT,
  WORK_OTHER,
  WORK_KIND_COUNT
} WorkKind;

extern const char *const work_kind_names[WORK_KIND_COUNT];

typedef struct {
  const char *ops;    // "rms_norm + matmul + silu"
  const char *result; // the type of the largest array that it writes
  const char *place;  // "16 from 24": its lines, and the calls that led there
  bool is_in_model;   // the place is a node's name instead
  WorkKind kind;
  const char *work;  // equal for kernels that do the same, wherever they come from
  VEC(StepId) steps; // all that are alike in these and in their cost
} KernelGroup;

typedef struct {
  VEC(KernelGroup *) groups; // in the order of their first steps
  KernelGroup **of_step;
} KernelGroups;

KernelGroups group_kernels(Context *cx, const Plan *plan);
