// The primitives that run as library calls or hand-written kernels. To add one, write its rule in
// src/cuda/calls, with its kernels in a .cuh file beside it, and give it a row in calls.c.
#pragma once

#include <library_types.h>

#include "cuda/actions.h"

typedef struct {
  // For a composite: whether it is better off here than decomposed and fused. NULL claims every node.
  bool (*claims)(const CudaDevice *device, const Node *node);
  // Whether an operand can be read in this layout. NULL takes only row-major ones at offset 0.
  bool (*accepts)(const CudaDevice *device, const Node *call, int operand, const Layout *layout);
  // Adds the step's workspaces and actions.
  void (*lower)(Lowering *lowering);
} CallRule;

extern const CallRule contraction_rule, scatter_rule, sort_rule, fft_rule, cholesky_rule, lu_rule,
    triangular_solve_rule, qr_rule, svd_rule, eigh_rule, eig_rule, convolution_rule, depthwise_rule,
    attention_rule, attention_vjp_rule, gated_delta_rule;

extern CudaLibrary cublas_lt_library, cufft_library, cusolver_library;
#define CALL_LIBRARIES &cublas_lt_library, &cufft_library, &cusolver_library

bool call_claims(const Device *device, const Node *node);
bool call_accepts(const Device *device, const Node *call, int operand, const Layout *layout);
void call_lower(Lowering *lowering);
bool contraction_takes_epilogue(const Device *device, const Node *node, int cores, EpilogueKind kind);
bool contraction_shares_launch(const Device *base, const Step *first, const Step *other);
ScatterMethod scatter_method(const Device *device, const Node *scatter);
int64_t contraction_parts(const CudaDevice *device, const Step *step);

// Fails if the call's first operand is complex.
void require_real(const Lowering *lowering);
// How NVIDIA's libraries name an inexact type.
cudaDataType library_type(DType dtype);
