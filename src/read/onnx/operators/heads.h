// What the attention operators share. Heads are [B, H, T, D].
#pragma once

#include "graph/attention/build.h"
#include "read/onnx/operator.h"

// [B, T, H * D] as heads; an array of 4 dimensions already is.
Node *split_heads(Graph *g, Node *x, int64_t heads);
Node *join_heads(Graph *g, Node *x);
// `past`, which may be NULL, and then x.
Node *after_past(Graph *g, Node *past, Node *x);
// Both masks at once. Each is bool, added to the scores, or NULL.
Node *joined_masks(Graph *g, Node *a, Node *b);
// Fails unless q, k and v fit one another.
void check_heads(Graph *g, AttentionOperands a);
// Checks, and converts the mask and the offsets.
Node *attend(Graph *g, AttentionOperands a, AttentionAttrs attrs);
// The node's `scale`, where 0 too stands for the default.
double attention_scale(const OpCall *c, const Node *q);
// Turns the first 2 * n features of each head by angles whose cosines and sines are [B or 1, T, n].
Node *rotated(Graph *g, Node *x, Node *cosines, Node *sines, bool is_interleaved);
