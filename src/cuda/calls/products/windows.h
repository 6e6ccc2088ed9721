// A convolution's windows as the x of a wgmma contraction, loaded by the TMA's im2col mode:
// https://docs.nvidia.com/cuda/parallel-thread-execution/#tensor-im2col-mode
//
// A step of K is 64 channels of one tap, so each tap is padded with zeros to whole steps.
#pragma once

#include "cuda/calls/convolution.h"

bool tma_loads_windows(const CudaDevice *device, const Convolution *c);
bool tma_reads_images(const Layout *x);
bool tma_reads_filters(const Layout *w);
int64_t window_taps(const Convolution *c);
int64_t tap_depth(const Convolution *c);

// For this many pixels at a time.
TensorBoxes window_boxes(Context *cx, const Convolution *c, const Layout *x, uint32_t pixels);
// The members of a form that windows.cuh reads.
const char *windows_text(Context *cx, const Convolution *c);
