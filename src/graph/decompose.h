// The one decomposition of each composite primitive.
#pragma once

#include "graph/graph.h"

#define MAX_RESULTS 3

// Builds in `g` what `node` computes from `operands`, which stand for its own, and puts its value or its
// results in `results`. They may contain simpler composites, never the same one.
typedef void Decomposition(Graph *g, const Node *node, Node *const *operands, Node **results);
Decomposition decompose;

Decomposition decompose_gelu, decompose_softmax, decompose_logsumexp, decompose_variance, decompose_norm;
Decomposition decompose_matmul, decompose_segmented_matmul, decompose_block_matmul, decompose_dequantize,
    decompose_convolution;
Decomposition decompose_attention, decompose_attention_vjp, decompose_gated_delta;

// The decomposition of a CONVOLUTION multiplies no zeros in either of these cases: the input is dilated, as
// in a transposed convolution with a stride, or over half of what the taps read is padding.
bool convolution_is_spread(const Node *node);
bool convolution_is_mostly_padding(const Node *node);
// In these it stores nothing that a kernel of its own would not: it is a short sum that fuses, or one MATMUL.
bool convolution_is_stencil(const Node *node);
bool convolution_is_product(const Node *node);
