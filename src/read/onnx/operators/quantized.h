// What the quantised operators share.
#pragma once

#include "read/onnx/operator.h"

// Rounds, adds the zero point and saturates, to the type of `zero`.
Node *saturated(Graph *g, Node *x, Item zero);
// DynamicQuantizeLinear's uint8 codes, scale and zero point.
void quantize_dynamically(Graph *g, Node *x, Node *results[3]);
