#include "cpu/calls/calls.h"

// Many right sides of all but the least systems are LAPACK's work again.
static bool is_tiny(const Node *node) {
  enum { MOST_SIDES = 48 }; // elements
  const Node *a = node->operands[0], *b = node->operands[node->operand_count - 1];
  return a->dtype != DT_COMPLEX64 && max64(node_dim(a, -2), node_dim(a, -1)) <= TINY_SIDE &&
         (node->prim == PRIM_LU || node_dim(b, -2) * node_dim(b, -1) <= MOST_SIDES);
}

const CallRule *call_rule(const Node *node) {
  switch (node->prim) {
  case PRIM_SORT:
  case PRIM_ARGSORT: return ISA_PICK(sort_rule);
  case PRIM_SCATTER: return &cpu_scatter_rule;
  case PRIM_FFT: return &cpu_fft_rule;
  case PRIM_ATTENTION: return ISA_PICK(attention_rule);
  case PRIM_ATTENTION_VJP: return ISA_PICK(attention_vjp_rule);
  case PRIM_GATED_DELTA: return ISA_PICK(gated_delta_rule);
  case PRIM_LU:
  case PRIM_TRIANGULAR_SOLVE: return is_tiny(node) ? ISA_PICK(tiny_linalg_rule) : &cpu_linalg_rule;
  case PRIM_CHOLESKY:
  case PRIM_QR:
  case PRIM_SVD:
  case PRIM_EIGH:
  case PRIM_EIG: return &cpu_linalg_rule;
  default: return NULL;
  }
}
