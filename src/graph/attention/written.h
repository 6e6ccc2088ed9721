// Attention as it is written out: a product, changes to its scores, a softmax and a second product.
#pragma once

#include "graph/fold.h"

enum { MOST_SCORE_TERMS = 8, MOST_INNER_NODES = 64, MOST_GRADIENTS = 4 };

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

// A product of the backward pass, which gives `factor` times the gradient of one operand, or its transpose.
typedef struct {
  const Node *node;
  int operand;
  double factor;
  bool is_transposed;
} WrittenGradient;

typedef struct {
  Node *queries, *keys, *values; // the operands of the two products
  Shape scores;                  // as the softmax has them, without a sink
  double scale, softcap;
  // NULL, or the elementwise function of `product` that comes before the terms, and is scaled by `gain`.
  const Node *function, *product;
  double gain;
  ScoreTerm terms[MOST_SCORE_TERMS]; // the last one applies first
  int term_count;
  Node *sinks;     // one more score in each row, or NULL
  bool zeroes_nan; // in the weights, as PyTorch's exporter does for rows that see nothing
  Node *cotangent; // where a backward pass is written out too
  WrittenGradient gradients[MOST_GRADIENTS];
  int gradient_count;
  const Node *inner[MOST_INNER_NODES]; // the result, and then the nodes that the primitive makes needless
  int inner_count;
} WrittenAttention;

// Whether `result` ends an attention that is better run as the primitive.
bool match_attention(Folder *constants, const Graph *g, const Node *result, WrittenAttention *found);

// The softmax whose backward pass this product might end, or NULL.
const Node *softmax_before(const Node *product);
// Adds the product to the gradients of `a`, whose softmax that is, if it is one of them.
void match_gradient(Folder *constants, const Graph *g, const Node *product, const Node *softmax,
                    WrittenAttention *a);

// Gives `result` by way of the primitive, which is `call`, or NULL if that cannot express it after all. In a
// pass, `copies` has the nodes of `g` by the ids of those that were found. Otherwise it is NULL, and the call
// gets none of the compiler's attributes, which have no gradient.
Node *rebuild_attention(Graph *g, const WrittenAttention *found, const Node *result, Node *const *copies,
                        Node **call);

Node *rebuild_gradient(Graph *g, const WrittenGradient *found, Node *call, Node *cotangent);

// Whether it is `product`, or an elementwise function of that.
bool follows_from(const Node *x, const Node *product);
// Whether it only gives its operand, of floats, another shape with the same rows.
bool only_reshapes_rows(const Node *x);

// One number that depends on no input, seen through views.
bool is_constant_number(Folder *constants, const Graph *g, const Node *node, double *value);

// x with one of each `count` neighbours along `axis`, if it is known that they are equal; otherwise NULL.
Node *without_repeats(Graph *g, Node *x, int axis, int64_t count);

// The value along each diagonal of a constant matrix [..., L, S], from that of the first query and the last
// key to that of the last query and the first key. NULL unless it depends on nothing else.
const double *diagonal_values(Folder *constants, Graph *g, Node *matrix, int64_t rows, int64_t columns);
