// Unfused runs on the CPU, as a second opinion and as a measure of a graph's own rounding.
#pragma once

#include "run/compare.h"
#include "run/evaluation.h"
#include "run/precision.h"

typedef struct {
  const Graph *graph;
  Inputs *inputs;
  bool feedback;
  int64_t steps;
  const Rounding *roundings; // by output, once measured
  int notes;
} Reference;

// The graph's outputs, in `cx`. The run's memory is given back.
const Tensor *reference_outputs(Context *cx, const Reference *reference, Precision precision);

// Notes that an output passed by its rounding. Of many, only the first few are shown.
void reference_note(Context *cx, Reference *reference, const char *output, const char *other,
                    const char *sizes);

// As tensor_difference, for the graph's output at `index`. Under the default tolerance, a difference that is
// only the graph's rounding is none, and `note` then gives both sizes.
const char *reference_difference(Context *cx, Reference *reference, size_t index, Tensor got, Tensor want,
                                 Tolerance tolerance, const char **note);
