// ggml's block formats, decoded in a form that fuses into whatever reads them.
#pragma once

#include "graph/graph.h"

// uint8 rows of whole blocks give float32 [blocks, block length].
Node *build_decode_ggml(Graph *g, PackedFormat format, Node *raw);
