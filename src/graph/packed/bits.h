// Packed weights as views, shifts and maps, so that unpacking fuses into whatever reads them.
#pragma once

#include "graph/graph.h"

// uint32 words in the units that build_unpack reads: bytes where codes straddle words. This view needs stored
// bytes, so it belongs before a gather.
Node *build_packed_units(Graph *g, Node *words, int bits);
// The last axis, read as a little-endian bit string, cut into uint32 codes.
Node *build_unpack(Graph *g, Node *packed, int bits);
// Each entry of the last axis `count` times over.
Node *build_repeat_last(Graph *g, Node *x, int64_t count);
