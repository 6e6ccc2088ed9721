// From what was matched to the primitive.
#include <math.h>

#include "graph/attention/build.h"
#include "graph/attention/masks.h"
#include "graph/build.h"

enum { MOST_GROUP = 256, MOST_DEPTH = 8 };

// The two other views mark a place for gradients.
static bool only_moves(const Node *x) {
  return node_kind(x) == KIND_VIEW && x->prim != PRIM_COPY && x->prim != PRIM_STOP_GRADIENT;
}

// Exporters scale the queries and the keys beforehand, which would cost a pass over each.
static Node *unscaled(Folder *constants, Graph *g, Node *x, double *scale, int depth) {
  double number;
  if (depth == MOST_DEPTH) return x;
  if (only_moves(x)) {
    Node view = *x, *source = unscaled(constants, g, x->operands[0], scale, depth + 1);
    view.operands = &source;
    return source == x->operands[0] ? x : graph_add(g, view);
  }
  for (int i = 0; i < (x->prim == PRIM_MULTIPLY ? 2 : x->prim == PRIM_DIVIDE); i++) {
    if (!is_constant_number(constants, g, x->operands[1 - i], &number)) continue;
    if (x->prim == PRIM_DIVIDE) number = 1 / number;
    if (number < 0x1p-10 || number > 0x1p10 || isnan(number)) continue;
    *scale *= number;
    return unscaled(constants, g, x->operands[i], scale, depth + 1);
  }
  return x;
}

// [B, H, L, S]. Batches that were joined for a product of rank 3 are taken apart again.
static Shape scores_by_head(Graph *g, const WrittenAttention *a) {
  int64_t keys = node_dim(a->values, -2), queries = a->scores.dims[a->scores.rank - 2],
          all = shape_size(a->scores) / keys;
  if (node_dim(a->queries, -2) % queries || all / shape_size(matrix_batch(a->values)) % queries) queries = 1;
  const Node *q = a->queries->prim == PRIM_RESHAPE ? a->queries->operands[0] : a->queries;
  int64_t batch = a->scores.rank >= 4                               ? a->scores.dims[0]
                  : q->shape.rank == 4 && node_dim(q, 2) == queries ? node_dim(q, 0)
                                                                    : 1;
  if (all / queries % batch) batch = 1;
  return shape_copy(g->cx, SHAPE(batch, all / queries / batch, queries, keys));
}

// Each matrix of x once for every head that it serves.
static Node *for_each_head(Graph *g, Node *x, Shape scores) {
  int64_t count = shape_size(matrix_batch(x)), rows = node_dim(x, -2), columns = node_dim(x, -1);
  int64_t repeats = scores.dims[0] * scores.dims[1] / count;
  if (repeats > 1)
    x = build_broadcast(g, build_reshape(g, x, SHAPE(count, 1, rows, columns)),
                        SHAPE(count, repeats, rows, columns));
  return build_reshape(g, x, SHAPE(scores.dims[0], scores.dims[1], rows, columns));
}

static void share_repeated_heads(Graph *g, AttentionOperands *x) {
  int64_t heads = node_dim(x->k, 1);
  for (int64_t group = heads < MOST_GROUP ? heads : MOST_GROUP; group > 1; group--) {
    Node *k = heads % group ? NULL : without_repeats(g, x->k, 1, group),
         *v = k ? without_repeats(g, x->v, 1, group) : NULL;
    if (!v) continue;
    x->k = k;
    x->v = v;
    return;
  }
}

static Node *before_widening(Graph *g, Node *x, DType dtype, int depth) {
  if (x->prim == PRIM_ASTYPE && x->operands[0]->dtype == dtype) return x->operands[0];
  Node view = *x, *source = only_moves(x) && depth < MOST_DEPTH
                                ? before_widening(g, x->operands[0], dtype, depth + 1)
                                : NULL;
  view.dtype = dtype;
  view.operands = &source;
  return source ? graph_add(g, view) : NULL;
}

// An added mask of a wider type keeps all its digits, so then the rest is widened.
static void unify_types(Graph *g, AttentionOperands *x) {
  DType dtype = dtype_promote(x->q->dtype, x->v->dtype);
  if (x->mask && x->mask->dtype != DT_BOOL) {
    Node *narrow =
        dtype_promote(dtype, x->mask->dtype) == dtype ? NULL : before_widening(g, x->mask, dtype, 0);
    if (narrow) x->mask = narrow;
    dtype = dtype_promote(dtype, x->mask->dtype);
    x->mask = build_astype(g, x->mask, dtype);
  }
  x->q = build_astype(g, x->q, dtype);
  x->k = build_astype(g, x->k, dtype);
  x->v = build_astype(g, x->v, dtype);
  if (x->sinks) x->sinks = build_astype(g, x->sinks, dtype_widened(dtype));
}

// Under a finite fill, a row that sees nothing weighs all keys alike.
static Node *mean_of_values(Graph *g, Node *v, int64_t heads) {
  Node *mean = build_with_number(
      g, PRIM_DIVIDE, build_reduce(g, REDUCER_SUM, build_widened(g, v), axis_bit(2)), (double)node_dim(v, 2));
  mean = build_broadcast(g, build_astype(g, mean, v->dtype),
                         shape_with(g->cx, mean->shape, 2, heads / node_dim(v, 1)));
  return build_reshape(g, mean, SHAPE(node_dim(v, 0), heads, 1, node_dim(v, 3)));
}

// Keeps the order in which y is stored, which for heads split off a token's features has the tokens first.
static Node *replaced_rows(Graph *g, Node *condition, Node *rows, Node *y) {
  Node *operands[] = {condition, build_broadcast(g, rows, shape_with(g->cx, y->shape, 2, 1)), y};
  for (size_t i = 0; i < COUNT_OF(operands); i++) operands[i] = build_swap_axes(g, operands[i], 1, 2);
  return build_swap_axes(g, build_select(g, operands[0], operands[1], operands[2]), 1, 2);
}

// The primitive gives zeros for a row that sees nothing, and NaN for one with a NaN among its scores.
static Node *as_written(Graph *g, const WrittenAttention *a, const Masking *masking, Node *v, Node *y) {
  Node *log_sums = build_result(g, y->operands[0], 1);
  if (masking->may_hide_rows && !a->sinks && (isfinite(masking->fill) || !a->zeroes_nan)) {
    Node *rows =
        isfinite(masking->fill) ? mean_of_values(g, v, node_dim(y, 1)) : build_number(g, y->dtype, NAN);
    y = replaced_rows(g, build_with_number(g, PRIM_EQUAL, log_sums, -INFINITY), rows, y);
  }
  if (!a->zeroes_nan) return y;
  Node *is_ordinary = build_with_number(g, PRIM_LESS, log_sums, INFINITY);
  return replaced_rows(g, build_unary(g, PRIM_LOGICAL_NOT, is_ordinary), build_number(g, y->dtype, 0), y);
}

RebuiltAttention rebuild_attention(Graph *g, const WrittenAttention *a, const Node *result) {
  Folder *constants = graph_folder(g);
  Shape scores = scores_by_head(g, a);
  Masking masking = read_masking(constants, g, a, scores);
  AttentionAttrs attrs = masking.rules;
  attrs.scale = a->scale;
  attrs.softcap = a->softcap;
  Node *q = unscaled(constants, g, a->queries, &attrs.scale, 0),
       *k = unscaled(constants, g, a->keys, &attrs.scale, 0);
  AttentionOperands x = {build_reshape(g, q, shape_with(g->cx, scores, 3, node_dim(q, -1))),
                         for_each_head(g, build_matrix_transpose(g, k), scores),
                         for_each_head(g, a->values, scores), .mask = masking.mask};
  share_repeated_heads(g, &x);
  if (masking.is_row_filled) x.q = build_select(g, masking.is_row_filled, build_number(g, q->dtype, 0), x.q);
  if (a->sinks) {
    Node *sinks = distinct_part(g, build_reshape(g, a->sinks, shape_with(g->cx, scores, 3, 1)));
    if (node_size(sinks) != node_dim(sinks, 1)) return (RebuiltAttention){0};
    x.sinks = build_broadcast(g, build_reshape(g, sinks, SHAPE(node_size(sinks))), SHAPE(scores.dims[1]));
  }
  unify_types(g, &x);
  Node *y = build_attention_of(g, x, attrs);
  Node *written = build_astype(g, as_written(g, a, &masking, x.v, y), result->dtype);
  return (RebuiltAttention){y->operands[0], build_reshape(g, written, result->shape),
                            masking.may_hide_rows && !a->sinks && isinf(masking.fill)};
}
