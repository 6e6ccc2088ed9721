// The steps by which attention and its gradient are matched. Each takes the nodes that it passes as inner
// ones.
#pragma once

#include "graph/attention/written.h"

typedef struct {
  Folder *constants;
  const Graph *g;
  int visits;
} Search;

// Copied to try an alternative.
typedef struct {
  Search *search;
  WrittenAttention found;
} Match;

static inline int64_t row_length(const Node *x) { return x->shape.rank ? node_dim(x, -1) : 1; }
static inline bool is_number(const Match *m, const Node *node, double *value) {
  return is_constant_number(m->search->constants, m->search->g, node, value);
}

// False if there is no room for it.
bool take_node(Match *m, const Node *node);
// A cast between floats, or another shape with the same rows.
bool keeps_rows(const Node *x);
const Node *past_casts(Match *m, const Node *x);
// Past the views that put one value for each row beside every element of that row; NULL without them.
const Node *past_row_spread(Match *m, const Node *x);
bool is_over_rows(Axes axes, const Node *x);
bool reduces_rows_of(Match *m, const Node *node, Reducer reducer, const Node *x);
