// A contraction as strided batches of cuBLASLt's products.
#pragma once

#include "cuda/actions.h"

bool library_takes(const CudaDevice *device, const Node *contraction);
bool library_accepts(const Layout *layout);
// Whether it can do the step's epilogue too. Otherwise the sums are stored, and a kernel follows.
bool library_finishes(const Step *step);
void add_library_contraction(Lowering *lowering);
