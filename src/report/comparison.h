// The timings of several runs, side by side.
#pragma once

#include "run/record.h"

// A median, or a ratio of two, with its 99% confidence interval.
typedef struct {
  double value, low, high;
} Estimate;

typedef struct {
  const Run *run;
  Estimate median_ms, baseline_ms; // the second is 0 without a baseline
  double min_ms, p95_ms, spread;
  int samples;
  int64_t kernels, peak_bytes;
  size_t reference; // the row that its ratio is to
} ComparedRow;

typedef struct {
  Context *cx;
  const char *device;
  bool has_several_graphs;
  VEC(ComparedRow) rows;
} Comparison;

// `baseline` may be NULL.
void comparison_add(Comparison *comparison, const Run *run, const Record *record, const Timing *baseline);
// For a terminal.
const char *comparison_text(const Comparison *comparison);
// CSV or Markdown.
const char *comparison_file(const Comparison *comparison, bool is_markdown);
// plot.c: SVG.
const char *comparison_plot(const Comparison *comparison);
