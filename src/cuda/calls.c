#include "cuda/calls.h"

#include "cuda/calls/convolution.h"

static const CallRule *const rules[PRIM_COUNT] = {
    [PRIM_CONTRACTION] = &contraction_rule,
    [PRIM_CONVOLUTION] = &convolution_rule,
    [PRIM_ATTENTION] = &attention_rule,
    [PRIM_ATTENTION_VJP] = &attention_vjp_rule,
    [PRIM_GATED_DELTA] = &gated_delta_rule,
    [PRIM_SCATTER] = &scatter_rule,
    [PRIM_SORT] = &sort_rule,
    [PRIM_ARGSORT] = &sort_rule,
    [PRIM_FFT] = &fft_rule,
    [PRIM_CHOLESKY] = &cholesky_rule,
    [PRIM_LU] = &lu_rule,
    [PRIM_TRIANGULAR_SOLVE] = &triangular_solve_rule,
    [PRIM_QR] = &qr_rule,
    [PRIM_SVD] = &svd_rule,
    [PRIM_EIGH] = &eigh_rule,
    [PRIM_EIG] = &eig_rule,
};

static const CallRule *rule_for(const Node *node) {
  if (node->prim != PRIM_CONTRACTION || !window_attrs(node).axes) return rules[node->prim];
  const Convolution c = convolution_of(node);
  return is_depthwise(&c) ? &depthwise_rule : &contraction_rule;
}

bool call_claims(const Device *device, const Node *node) {
  const CallRule *rule = rule_for(node);
  return rule && (!rule->claims || rule->claims((const CudaDevice *)device, node));
}

bool call_accepts(const Device *device, const Node *call, int operand, const Layout *layout) {
  const CallRule *rule = rule_for(call);
  return rule->accepts && rule->accepts((const CudaDevice *)device, call, operand, layout);
}

void call_lower(Lowering *lowering) { rule_for(lowering->step->call)->lower(lowering); }

void require_real(const Lowering *lowering) {
  const Node *call = lowering->step->call;
  if (call->operands[0]->dtype == DT_COMPLEX64)
    fail(lowering->cx, call->at, "%s on CUDA needs float32 or float64, not complex64", node_label(call));
}

cudaDataType library_type(DType dtype) {
  static const cudaDataType types[DT_COUNT] = {[DT_FLOAT16] = CUDA_R_16F,
                                               [DT_BFLOAT16] = CUDA_R_16BF,
                                               [DT_FLOAT32] = CUDA_R_32F,
                                               [DT_FLOAT64] = CUDA_R_64F,
                                               [DT_COMPLEX64] = CUDA_C_32F};
  return types[dtype];
}
