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

// The members that Windows in convolution.cuh reads, and the stages of the epilogue.
Text convolution_form(const Lowering *lowering, const Convolution *c);
// The result, and then the operands of the scale, the bias and the residual, or null.
void epilogue_places(const Node *call, Place places[4]);
// Adds up float32 copies of the result.
void add_merge_of_splits(Lowering *lowering, const Text *form, Place parts);

// depthwise.c
bool is_depthwise(const Convolution *c);
bool depthwise_takes_epilogue(const Convolution *c);
// Whether its weights are best read across the groups, as they are in this layout.
bool depthwise_reads_across(const Convolution *c, const Layout *weights);
void lower_depthwise(Lowering *lowering, const Convolution *c);
