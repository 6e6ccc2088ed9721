// Comparing results with the values that they should have.
#pragma once

#include "graph/graph.h"

// An element passes if abs(got - want) <= absolute + relative * abs(want). A negative one takes its default.
typedef struct {
  double relative, absolute;
} Tolerance;

// NULL if they agree; otherwise how many elements differ, and the worst of them.
const char *tensor_difference(Context *cx, Tensor got, Tensor want, Tolerance tolerance);

// The size of the differences between two arrays' ordinary values: their root mean square, and the largest.
typedef struct {
  double typical, largest;
} Rounding;

Rounding rounding_between(Tensor a, Tensor b);
// False where no rounding could explain a difference: of types, shapes, integers, NaNs or infinities.
bool may_be_rounding(Tensor got, Tensor want);
// Whether what exceeds the default tolerance is within a few times this rounding.
bool is_within_rounding(Tensor got, Tensor want, Rounding rounding);

// Checks that failed. Each has the status STATUS_MISMATCH.
typedef VEC(Error) Findings;

PRINTF_LIKE(4, 5) void findings_add(Context *cx, Findings *findings, Loc at, const char *format, ...);
