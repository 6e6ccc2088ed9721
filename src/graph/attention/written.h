// Attention as it is written out: a product, changes to its scores, a softmax and a second product.
#pragma once

#include "graph/fold.h"

enum { MOST_SCORE_TERMS = 8, MOST_INNER_NODES = 48 };

// A fill this low leaves a key no weight in any row that sees another.
static inline bool hides_keys(DType dtype, double fill) {
  return fill <= (dtype == DT_FLOAT16 ? -6e4 : -1e8);
}

// Adds `node` times `number` to the scores, or replaces them by `number` where `node` is true or false.
typedef struct {
  enum { TERM_ADDS, TERM_HIDES_IF, TERM_HIDES_UNLESS } kind;
  Node *node;
  double number;
} ScoreTerm;

typedef struct {
  Node *queries, *keys, *values; // the operands of the two products
  Shape scores;                  // as the softmax has them, without a sink
  double scale, softcap;
  ScoreTerm terms[MOST_SCORE_TERMS]; // the last one applies first
  int term_count;
  Node *sinks;                         // one more score in each row, or NULL
  bool zeroes_nan;                     // in the weights, as PyTorch's exporter does for rows that see nothing
  const Node *inner[MOST_INNER_NODES]; // the result, and then the nodes that the primitive makes needless
  int inner_count;
} WrittenAttention;

// Whether `result` ends an attention that is better run as the primitive.
bool match_attention(Folder *constants, const Graph *g, const Node *result, WrittenAttention *found);

typedef struct {
  Node *call;           // NULL if the primitive cannot express it after all
  Node *result;         // as written, also in the rows that see nothing
  bool may_divide_by_0; // as written, in such a row
} RebuiltAttention;

// The operands, terms and sinks of `a` are nodes of `g`. `result` gives the type and the shape.
RebuiltAttention rebuild_attention(Graph *g, const WrittenAttention *a, const Node *result);

// One number that depends on no input, seen through views.
bool is_constant_number(Folder *constants, const Graph *g, const Node *node, double *value);

// x with one of each `count` neighbours along `axis`, if it is known that they are equal; otherwise NULL.
Node *without_repeats(Graph *g, Node *x, int axis, int64_t count);

// The value along each diagonal of a constant matrix [..., L, S], from that of the first query and the last
// key to that of the last query and the first key. NULL unless it depends on nothing else.
const double *diagonal_values(Folder *constants, Graph *g, Node *matrix, int64_t rows, int64_t columns);
