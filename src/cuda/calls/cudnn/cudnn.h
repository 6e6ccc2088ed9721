// cuDNN as the fast path of large attention and convolution. Each function adds the step's actions, or adds
// nothing and returns false: for a small problem, a form that cuDNN would not compute as attrs.h says, a dry
// run, or a machine or a build without cuDNN.
#pragma once

#include "cuda/actions.h"

// NULL in a build without cuDNN.
CudaLibrary *cudnn_library(void);

// Whether $MLXRUN_CUDNN asks for it ahead of the wgmma kernels.
bool cudnn_goes_first(void);
// Whether to try cuDNN on a problem of this many floating-point operations. Loads it only for a large one.
bool cudnn_is_worth_trying(const CudaDevice *device, double operations);

bool cudnn_lower_attention(Lowering *lowering);
// Leaves out any epilogue.
bool cudnn_lower_convolution(Lowering *lowering);
bool cudnn_lower_convolution_and_epilogue(Lowering *lowering);

// Whether cuDNN is likely to have a fast engine for the convolution together with its epilogue.
bool cudnn_wants_epilogue(const CudaDevice *device, const Node *convolution);
// Whether cuDNN is sure to take the convolution with this operand, which lies as in a gradient of weights.
bool cudnn_reads_in_place(const CudaDevice *device, const Node *convolution, int operand,
                          const Layout *layout);
