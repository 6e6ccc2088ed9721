// Reverse-mode differentiation. It emits ordinary primitives, so it applies to its own results.
#pragma once

#include "graph/graph.h"

// Gives in `gradients` the cotangent of each of `primals`, zeros where no output depends on it. A primal is
// taken as a free variable: pass a fresh build_copy() of a value whose other uses must not count.
void build_vjp(Graph *g, Node *const *outputs, Node *const *cotangents, size_t output_count,
               Node *const *primals, Node **gradients, size_t primal_count);
