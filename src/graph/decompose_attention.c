// Attention and its gradient with the score matrix written out, all in the widened type.
#include <math.h>

#include "graph/attention/build.h"
#include "graph/attention/operands.h"
#include "graph/build.h"
#include "graph/decompose.h"

typedef struct {
  Graph *g;
  const AttentionAttrs *attrs;
  Node *q, *k, *v;
  Node *mask, *sinks, *offsets; // NULL if absent
  Node *const *score_arrays, *const *rest;
} Attention;

static Attention read_operands(Graph *g, const Node *node, Node *const *operands) {
  AttentionParts parts = attention_parts(node);
  return (Attention){g,
                     node->attrs,
                     build_widened(g, operands[QUERIES]),
                     build_widened(g, operands[KEYS]),
                     build_widened(g, operands[VALUES]),
                     parts.mask < 0 ? NULL : operands[parts.mask],
                     parts.sinks < 0 ? NULL : operands[parts.sinks],
                     parts.offsets < 0 ? NULL : operands[parts.offsets],
                     parts.score_arrays < 0 ? NULL : operands + parts.score_arrays,
                     operands + parts.rest};
}

// [B, H, L, n] as [B, Hk, H / Hk * L, n]: the query heads that share a key head become rows of one matrix.
static Node *by_key_head(const Attention *a, Node *x) {
  int64_t key_heads = node_dim(a->k, 1), rows = node_dim(x, 1) / key_heads * node_dim(x, 2);
  return build_reshape(a->g, x, SHAPE(node_dim(x, 0), key_heads, rows, node_dim(x, 3)));
}

static Node *transposed(const Attention *a, Node *x) { return build_swap_axes(a->g, x, 2, 3); }

// x [B, H, L, m] times y [B, Hk, m, n].
static Node *rows_times(const Attention *a, Node *x, Node *y) {
  Node *product = build_matmul(a->g, by_key_head(a, x), y);
  return build_reshape(a->g, product, shape_with(a->g->cx, x->shape, 3, node_dim(y, 3)));
}

// x [B, H, L, S] and y [B, H, L, n] give [B, Hk, S, n].
static Node *sum_over_queries(const Attention *a, Node *x, Node *y) {
  return build_matmul(a->g, transposed(a, by_key_head(a, x)), by_key_head(a, y));
}

// The scaled products, or under a soft cap the tanh of their ratio to it.
static Node *raw_scores(const Attention *a) {
  Node *scores =
      build_with_number(a->g, PRIM_MULTIPLY, rows_times(a, a->q, transposed(a, a->k)), a->attrs->scale);
  if (!a->attrs->softcap) return scores;
  return build_unary(a->g, PRIM_TANH, build_with_number(a->g, PRIM_DIVIDE, scores, a->attrs->softcap));
}

static Node *key_ages(const Attention *a) {
  Graph *g = a->g;
  Node *first = a->offsets ? build_reshape(g, a->offsets, SHAPE(node_size(a->offsets), 1, 1, 1))
                           : build_integer(g, DT_INT64, a->attrs->offset);
  Node *positions =
      build_add(g, build_astype(g, first, DT_INT64), build_iota_along(g, node_dim(a->q, 2), 2, 4));
  return build_subtract(g, positions, build_iota(g, node_dim(a->k, 2)));
}

static Node *masked_scores(const Attention *a, Node *scores) {
  Graph *g = a->g;
  if (a->attrs->softcap) scores = build_with_number(g, PRIM_MULTIPLY, scores, a->attrs->softcap);
  if (a->attrs->score_function)
    scores = build_score_function(g, a->attrs->score_function, scores, a->score_arrays);
  Node *hidden = build_number(g, scores->dtype, -INFINITY);
  if (a->mask && a->mask->dtype == DT_BOOL) scores = build_select(g, a->mask, scores, hidden);
  if (a->mask && a->mask->dtype != DT_BOOL) scores = build_add(g, scores, build_widened(g, a->mask));
  if (!a->attrs->causal && !a->attrs->window) return scores;
  Node *ages = key_ages(a);
  if (a->attrs->causal)
    scores = build_select(g, build_with_number(g, PRIM_GREATER_EQUAL, ages, 0), scores, hidden);
  if (a->attrs->window) {
    Node *recent = build_binary(g, PRIM_LESS, ages, build_integer(g, DT_INT64, a->attrs->window));
    scores = build_select(g, recent, scores, hidden);
  }
  return scores;
}

static Node *replace_value(Graph *g, Node *x, double from, double to) {
  return build_select(g, build_with_number(g, PRIM_EQUAL, x, from), build_number(g, x->dtype, to), x);
}

static Node *exp_of_difference(Graph *g, Node *x, Node *y) {
  return build_unary(g, PRIM_EXP, build_subtract(g, x, y));
}

typedef struct {
  Node *weights, *logsumexp, *sink_share;
} Softmax;

static Softmax softmax_of(const Attention *a, Node *raw) {
  Graph *g = a->g;
  Node *scores = masked_scores(a, raw);
  Node *sinks = a->sinks ? build_reshape(g, a->sinks, SHAPE(node_size(a->sinks), 1, 1)) : NULL;
  Node *top = build_reduce(g, REDUCER_MAX, scores, axis_bit(3));
  if (sinks) top = build_binary(g, PRIM_MAXIMUM, top, sinks);
  top = build_stop_gradient(g, top);
  Node *shift = replace_value(g, top, -INFINITY, 0);
  Node *weights = exp_of_difference(g, scores, shift),
       *sink = sinks ? exp_of_difference(g, sinks, shift) : NULL;
  Node *total = build_reduce(g, REDUCER_SUM, weights, axis_bit(3));
  if (sink) total = build_add(g, total, sink);
  if (!a->attrs->hidden_rows_are_nan) total = replace_value(g, total, 0, 1);
  return (Softmax){build_divide(g, weights, total), build_add(g, top, build_unary(g, PRIM_LOG, total)),
                   sink ? build_divide(g, sink, total) : NULL};
}

void decompose_attention_rounding(Graph *g, const Node *node, Node *const *operands, DType of_weights,
                                  Node **results) {
  Attention a = read_operands(g, node, operands);
  Softmax softmax = softmax_of(&a, raw_scores(&a));
  Node *weights = softmax.weights;
  if (a.attrs->zeroes_nan_rows)
    weights = build_select(g, build_binary(g, PRIM_EQUAL, weights, weights), weights,
                           build_number(g, weights->dtype, 0));
  results[0] = build_astype(g, rows_times(&a, build_widened(g, build_astype(g, weights, of_weights)), a.v),
                            operands[0]->dtype);
  results[1] = softmax.logsumexp;
  results[2] = softmax.sink_share;
}

void decompose_attention(Graph *g, const Node *node, Node *const *operands, Node **results) {
  decompose_attention_rounding(g, node, operands, dtype_widened(operands[QUERIES]->dtype), results);
}

// With whole rows at hand it needs no saved logsumexp.
void decompose_attention_vjp(Graph *g, const Node *node, Node *const *operands, Node **results) {
  Attention a = read_operands(g, node, operands);
  Node *output = build_widened(g, a.rest[OUT]), *d_output = build_widened(g, a.rest[D_OUT]);
  Node *raw = raw_scores(&a), *weights = softmax_of(&a, raw).weights;
  Node *d_weights = rows_times(&a, d_output, transposed(&a, a.v));
  Node *expected = build_reduce(g, REDUCER_SUM, build_multiply(g, d_output, output), axis_bit(3));
  Node *d_scores = build_multiply(g, weights, build_subtract(g, d_weights, expected));
  if (a.attrs->softcap) {
    Node *slope = build_subtract(g, build_number(g, raw->dtype, 1), build_unary(g, PRIM_SQUARE, raw));
    d_scores = build_multiply(g, d_scores, slope);
  }
  d_scores = build_with_number(g, PRIM_MULTIPLY, d_scores, a.attrs->scale);
  DType dtype = operands[0]->dtype;
  results[0] = build_astype(g, rows_times(&a, d_scores, a.k), dtype);
  results[1] = build_astype(g, sum_over_queries(&a, d_scores, a.q), dtype);
  results[2] = build_astype(g, sum_over_queries(&a, weights, d_output), dtype);
}
