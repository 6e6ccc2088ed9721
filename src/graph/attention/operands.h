// Where the operands of ATTENTION and ATTENTION_VJP stand, and the sizes that they give.
#pragma once

#include "graph/attention/score_function.h"

enum { QUERIES, KEYS, VALUES };
enum { OUT, LOGARITHMS, D_OUT }; // the gradient's, from `rest` on

// A place is -1 for what is absent.
typedef struct {
  int mask, score_arrays; // the first of each function's
  int array_count;        // of both, which follow the values
  int sinks, offsets;
  int rest; // the gradient's own operands, or those of a cache
  int64_t batch, key_heads, group, tokens, keys, key_size, value_size;
} AttentionParts;

AttentionParts attention_parts(const Node *call);
// Where the gradient of q, k or v lies in the one result of a call that joins them.
AsStridedAttrs joined_gradient_view(const AttentionParts *a, int operand);
