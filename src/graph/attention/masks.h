// The terms of written-out scores as ATTENTION's mask, causal rule and window.
#pragma once

#include "graph/attention/written.h"

typedef struct {
  Node *mask;           // bool or added; NULL for none
  AttentionAttrs rules; // causal, offset and window
  bool may_hide_rows;   // so that the primitive sees no key at all
  double fill;          // what the scores of such a row are as written
  Node *is_row_filled;  // NULL, or true for the rows whose added mask stands in for replacing every score
} Masking;

// The terms' nodes are in `g`, and `scores` is [B, H, L, S].
Masking read_masking(Folder *constants, Graph *g, const WrittenAttention *a, Shape scores);
// With extent 1 along each axis where it is known to repeat.
Node *distinct_part(Graph *g, Node *x);
