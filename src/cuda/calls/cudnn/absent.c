// In place of the other cudnn files, where cuDNN's headers are not installed.
#include "cuda/calls/cudnn/cudnn.h"

CudaLibrary *cudnn_library(void) { return NULL; }

bool cudnn_goes_first(void) { return false; }

bool cudnn_is_worth_trying(const CudaDevice *device, double operations) {
  (void)device, (void)operations;
  return false;
}

static bool decline(Lowering *lowering) {
  (void)lowering;
  return false;
}

bool cudnn_lower_attention(Lowering *lowering) { return decline(lowering); }
bool cudnn_lower_convolution(Lowering *lowering) { return decline(lowering); }
bool cudnn_lower_convolution_and_epilogue(Lowering *lowering) { return decline(lowering); }

bool cudnn_wants_epilogue(const CudaDevice *device, const Node *convolution) {
  (void)device, (void)convolution;
  return false;
}

bool cudnn_reads_in_place(const CudaDevice *device, const Node *convolution, int operand,
                          const Layout *layout) {
  (void)device, (void)convolution, (void)operand, (void)layout;
  return false;
}
