// A contraction as strided batches of cuBLASLt's products.
#pragma once

#include "cuda/actions.h"

bool library_takes(const CudaDevice *device, const Node *contraction);
// Batch axes that no one stride steps through take a call each.
int64_t library_calls(const Layout *a, const Layout *b);
bool library_accepts(const Layout *layout);
// Whether it can do the step's epilogue too. Otherwise the sums are stored, and a kernel follows.
bool library_finishes(const Step *step);
void add_library_contraction(Lowering *lowering);
