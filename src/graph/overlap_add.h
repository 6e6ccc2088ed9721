// The inverse of taking strided, overlapping windows, as views and one sum: each result gathers its own
// terms.
#pragma once

#include "graph/graph.h"

// Element i of the axis goes to start + i * step among `extent` zeros. The step is positive.
Node *build_place_along(Graph *g, Node *x, int axis, SliceAxis at, int64_t extent);

// Elements first, first + step, ... of the axis, with zeros for those that it lacks.
Node *build_window_along(Graph *g, Node *x, int axis, SliceAxis window, int64_t count);

// Element (i, j) of `axis` and the next one is to be added at place i * steps[0] + j * steps[1]. In their
// stead come an axis of terms, for the caller to sum, and one of `count` places from `first` on. Kernels
// index the places without a division if they read them from a multiple of the larger step. The lesser step
// multiplies the terms, with zeros.
Node *build_overlap_terms(Graph *g, Node *x, int axis, const int64_t steps[2], int64_t first, int64_t count);
