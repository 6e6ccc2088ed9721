#include "ops/gradients/rules.h"

#include "graph/decompose.h"
#include "ops/gradients/gradient.h"

GradientRule *const gradient_rules[PRIM_COUNT] = {
    [PRIM_ABS] = gradient_abs,
    [PRIM_NEGATIVE] = gradient_negative,
    [PRIM_SIGN] = gradient_sign,
    [PRIM_SQUARE] = gradient_function,
    [PRIM_CEIL] = gradient_none,
    [PRIM_FLOOR] = gradient_none,
    [PRIM_ROUND] = gradient_none,
    [PRIM_SQRT] = gradient_function,
    [PRIM_RSQRT] = gradient_function,
    [PRIM_EXP] = gradient_function,
    [PRIM_EXPM1] = gradient_function,
    [PRIM_LOG] = gradient_function,
    [PRIM_LOG2] = gradient_function,
    [PRIM_LOG10] = gradient_function,
    [PRIM_LOG1P] = gradient_function,
    [PRIM_SIN] = gradient_function,
    [PRIM_COS] = gradient_function,
    [PRIM_TAN] = gradient_function,
    [PRIM_ARCSIN] = gradient_function,
    [PRIM_ARCCOS] = gradient_function,
    [PRIM_ARCTAN] = gradient_function,
    [PRIM_SINH] = gradient_function,
    [PRIM_COSH] = gradient_function,
    [PRIM_TANH] = gradient_function,
    [PRIM_ARCSINH] = gradient_function,
    [PRIM_ARCCOSH] = gradient_function,
    [PRIM_ARCTANH] = gradient_function,
    [PRIM_ERF] = gradient_function,
    [PRIM_ERFINV] = gradient_function,
    [PRIM_SIGMOID] = gradient_function,
    [PRIM_LOGICAL_NOT] = gradient_none,
    [PRIM_BITWISE_INVERT] = gradient_none,
    [PRIM_REAL] = gradient_identity,
    [PRIM_IMAG] = gradient_complex_parts,
    [PRIM_CONJUGATE] = gradient_complex_parts,
    [PRIM_TO_FP8] = gradient_none,
    [PRIM_FROM_FP8] = gradient_none,
    [PRIM_ADD] = gradient_add,
    [PRIM_SUBTRACT] = gradient_subtract,
    [PRIM_MULTIPLY] = gradient_multiply,
    [PRIM_DIVIDE] = gradient_divide,
    [PRIM_FLOOR_DIVIDE] = gradient_none,
    [PRIM_REMAINDER] = gradient_remainder,
    [PRIM_POWER] = gradient_power,
    [PRIM_MAXIMUM] = gradient_choice,
    [PRIM_MINIMUM] = gradient_choice,
    [PRIM_LOGADDEXP] = gradient_logaddexp,
    [PRIM_ARCTAN2] = gradient_arctan2,
    [PRIM_EQUAL] = gradient_none,
    [PRIM_NOT_EQUAL] = gradient_none,
    [PRIM_LESS] = gradient_none,
    [PRIM_LESS_EQUAL] = gradient_none,
    [PRIM_GREATER] = gradient_none,
    [PRIM_GREATER_EQUAL] = gradient_none,
    [PRIM_LOGICAL_AND] = gradient_none,
    [PRIM_LOGICAL_OR] = gradient_none,
    [PRIM_BITWISE_AND] = gradient_none,
    [PRIM_BITWISE_OR] = gradient_none,
    [PRIM_BITWISE_XOR] = gradient_none,
    [PRIM_LEFT_SHIFT] = gradient_none,
    [PRIM_RIGHT_SHIFT] = gradient_none,
    [PRIM_COMPLEX] = gradient_complex_parts,
    [PRIM_THREEFRY] = gradient_none,
    [PRIM_FMA] = gradient_refused,
    [PRIM_SELECT] = gradient_select,
    [PRIM_ASTYPE] = gradient_identity,
    [PRIM_BITCAST] = gradient_refused,
    [PRIM_CHECK_INDEX] = gradient_none,
    [PRIM_INPUT] = gradient_none,
    [PRIM_CONSTANT] = gradient_none,
    [PRIM_IOTA] = gradient_none,
    [PRIM_COPY] = gradient_copy,
    [PRIM_STOP_GRADIENT] = gradient_none,
    [PRIM_RESHAPE] = gradient_reshape,
    [PRIM_BROADCAST] = gradient_broadcast,
    [PRIM_TRANSPOSE] = gradient_transpose,
    [PRIM_SLICE] = gradient_slice,
    [PRIM_AS_STRIDED] = gradient_as_strided,
    [PRIM_PAD] = gradient_pad,
    [PRIM_CONCATENATE] = gradient_concatenate,
    [PRIM_GATHER] = gradient_gather,
    [PRIM_REINTERPRET] = gradient_reinterpret,
    [PRIM_RESULT] = gradient_identity,
    [PRIM_SLICE_UPDATE] = gradient_slice_update,
    [PRIM_SCATTER] = gradient_scatter,
    [PRIM_REDUCE] = gradient_reduce,
    [PRIM_SCAN] = gradient_scan,
    [PRIM_GELU] = gradient_gelu,
    [PRIM_SOFTMAX] = gradient_softmax,
    [PRIM_LOGSUMEXP] = gradient_logsumexp,
    [PRIM_VARIANCE] = gradient_variance,
    [PRIM_RMS_NORM] = gradient_norm,
    [PRIM_LAYER_NORM] = gradient_norm,
    [PRIM_MATMUL] = gradient_matmul,
    [PRIM_BLOCK_MATMUL] = gradient_by_decomposition,
    [PRIM_SEGMENTED_MATMUL] = gradient_by_decomposition,
    [PRIM_DEQUANTIZE] = gradient_by_decomposition,
    [PRIM_CONVOLUTION] = gradient_convolution,
    [PRIM_ATTENTION] = gradient_attention,
    [PRIM_ATTENTION_VJP] = gradient_by_decomposition,
    [PRIM_GATED_DELTA] = gradient_by_decomposition,
    [PRIM_CONTRACTION] = gradient_refused,
    [PRIM_SORT] = gradient_sort,
    [PRIM_ARGSORT] = gradient_none,
    [PRIM_FFT] = gradient_fft,
    [PRIM_CHOLESKY] = gradient_cholesky,
    [PRIM_LU] = gradient_lu,
    [PRIM_TRIANGULAR_SOLVE] = gradient_triangular_solve,
    [PRIM_QR] = gradient_qr,
    [PRIM_SVD] = gradient_svd,
    [PRIM_EIGH] = gradient_eigh,
    [PRIM_EIG] = gradient_refused,
};

Node *build_with_gradient(Graph *g, Node *value, Node *argument, GradientRule *rule) {
  return graph_add(g, (Node){.prim = PRIM_COPY,
                             .dtype = value->dtype,
                             .shape = value->shape,
                             OPERANDS(build_stop_gradient(g, value), argument),
                             WITH_ATTRS(rule)});
}

void gradient_copy(const Pullback *p) {
  (p->node->attrs_size ? *(GradientRule *const *)p->node->attrs : gradient_identity)(p);
}

void gradient_none(const Pullback *p) { (void)p; }

void gradient_refused(const Pullback *p) {
  graph_fail(p->g, "%s of %s has no gradient; put mx.stop_gradient around it", node_label(p->node),
             node_type_text(p->g, p->operands[0]));
}

void gradient_by_decomposition(const Pullback *p) {
  Graph *g = p->g;
  int operand_count = p->node->operand_count;
  Node **operands = COPY_ARRAY(g->cx, p->operands, operand_count);
  Node **primals = NEW_ARRAY(g->cx, Node *, operand_count),
       **gradients = NEW_ARRAY(g->cx, Node *, operand_count);
  size_t primal_count = 0, output_count = 0;
  for (int i = 0; i < operand_count; i++)
    if (p->wanted[i]) primals[primal_count++] = operands[i] = build_copy(g, operands[i]);

  Node *results[MAX_RESULTS], *outputs[MAX_RESULTS], *cotangents[MAX_RESULTS];
  decompose(g, p->node, operands, results);
  for (int i = 0; i < MAX_RESULTS; i++) {
    if (!p->cotangents[i]) continue;
    outputs[output_count] = results[i];
    cotangents[output_count++] = p->cotangents[i];
  }
  build_vjp(g, outputs, cotangents, output_count, primals, gradients, primal_count);
  for (int i = 0; i < operand_count; i++)
    if (p->wanted[i]) p->gradients[i] = *gradients++;
}
