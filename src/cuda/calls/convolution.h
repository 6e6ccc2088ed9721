// What the kernels of CONVOLUTION share.
#pragma once

#include "cuda/calls/tiles.h"

enum { INPUT, WEIGHTS };

// As Axis in convolution.cuh has them.
typedef struct {
  int64_t inputs, outputs, taps, stride, pad, dilation, spread;
} Axis;

typedef struct {
  DType dtype;
  Axis axes[MAX_SPATIAL_AXES]; // the first ones are trivial if the call has fewer
  int64_t images, groups;
  int64_t channels, filters; // of a group
  int64_t phases;
  int64_t rows, terms; // of a phase's product
} Convolution;

// Of a CONVOLUTION, or of the CONTRACTION that it has become.
Convolution convolution_of(const Node *call);
// With trivial spatial axes in front of its own.
Layout with_all_spatial_axes(Context *cx, const Layout *layout);
// The members that Windows in convolution.cuh reads.
Text convolution_form(const Lowering *lowering, const Convolution *c, const Layout *weights,
                      const Layout *result);
// Adds up float32 copies of the result.
void add_merge_of_splits(Lowering *lowering, const Text *form, Place parts);

// depthwise.c
bool is_depthwise(const Convolution *c);
// Whether it runs as a contraction, by depthwise_rule.
bool has_few_depthwise_terms(const Convolution *c);
// Whether its weights are best read across the groups, as they are in this layout.
bool depthwise_reads_across(const Convolution *c, const Layout *weights);
void lower_correlation(Lowering *lowering, const Convolution *c);
