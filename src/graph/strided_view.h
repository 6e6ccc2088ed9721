// A chain of views as strides into what lies beneath it.
#pragma once

#include "graph/graph.h"

// Whether x, reshaped to `shape`, is AS_STRIDED of `source` with these attributes. No stride is negative.
bool find_strided_view(const Node *x, const Node *source, Shape shape, AsStridedAttrs *view);
