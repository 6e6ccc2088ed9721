// The operands of a product, traced back to where they are stored.
#pragma once

#include "graph/build.h"

// How a CONTRACTION would load one operand.
typedef struct {
  PackedForm form;
  Node *parts[MAX_PACKED_PARTS]; // each [matrices, rows, its own length]
  bool is_transposed;
  DType rounding; // a type that the values must be rounded to, or DT_BOOL
  Node *experts;  // int32 [1, count, 1]: which matrix each of the batch is; NULL if they are in order
  bool is_gathered;
} Loader;

// Follows matrices through casts, transposes, broadcasts and gathers. False unless they are packed, gathered
// or rounded.
bool trace_loader(Graph *g, Node *matrices, Loader *loader);
// The same views of what the values were exactly converted from: narrower floats, or E4M3 bytes.
Node *before_exact_casts(Graph *g, Node *node);
// The same views of the int8 array that the values were cast from, or NULL.
Node *before_int8_cast(Graph *g, Node *node);
// The array [X, M, K] that the matrices were gathered from, and their int32 places in it; or NULL.
Node *before_gather(Graph *g, Node *matrices, Node **places);
// Whether it is computed from fewer bytes than it has, by a format's decoding or one that is spelled out.
bool is_decoded(const Node *node);
