// What the files of transforms share.
#pragma once

#include "ops/table.h"

// FFT of the last axis, for a signal of `length` samples.
Node *build_fft(Graph *g, Node *x, int64_t length, FftAttrs attrs);
// The transform of the last axis at `length` samples, cropped or padded, and scaled as the call's `norm`
// says.
Node *build_scaled_fft(const Call *call, Node *x, int64_t length, FftAttrs attrs);
// The axis cropped, or padded at its end with zeros.
Node *build_resized(Graph *g, Node *x, int axis, int64_t extent);

Node *lower_stft(const Call *call);
Node *lower_istft(const Call *call);
Node *lower_hadamard(const Call *call);
