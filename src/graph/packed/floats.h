// Floats of 4 and 8 bits, converted with shifts and maps. Codes may have any unsigned type, and come back as
// uint32; numbers come back as float32.
#pragma once

#include "graph/graph.h"

typedef struct {
  int exponent_bits, fraction_bits;
  double largest;
} SmallFloat;

extern const SmallFloat e2m1, e4m3;

Node *build_decode_float(Graph *g, SmallFloat format, Node *codes);
// To the nearest, ties to even, saturating.
Node *build_encode_float(Graph *g, SmallFloat format, Node *x);

// E8M0: a power of two, or NaN for 255.
Node *build_decode_power(Graph *g, Node *codes);
// The least power that is at least x, so that nothing divided by it saturates.
Node *build_encode_power(Graph *g, Node *x);
