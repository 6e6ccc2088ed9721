#pragma once

#include "graph/graph.h"

// CONVOLUTION with the result's spatial extents in `extents`. Here a negative pad_low crops.
Node *build_convolution(Graph *g, Node *x, Node *w, ConvolutionAttrs attrs, const int64_t *extents);
// The weights [O, taps..., C] with every axis of taps reversed.
Node *build_flipped_taps(Graph *g, Node *w);
