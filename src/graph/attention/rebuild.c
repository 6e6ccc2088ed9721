// From what was matched to the primitive.
#include <math.h>

#include "graph/attention/build.h"
#include "graph/attention/masks.h"
#include "graph/attention/score_function.h"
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
  if (x->prim == PRIM_ASTYPE && x->operands[0]->dtype == dtype && x->dtype == dtype_widened(dtype))
    return x->operands[0];
  Node view = *x, *source = only_moves(x) && depth < MOST_DEPTH
                                ? before_widening(g, x->operands[0], dtype, depth + 1)
                                : NULL;
  view.dtype = dtype;
  view.operands = &source;
  return source ? graph_add(g, view) : NULL;
}

// An added mask of a wider type keeps all its digits.
static void unify_types(Graph *g, AttentionOperands *x) {
  DType dtype = dtype_promote(x->q->dtype, x->v->dtype);
  if (x->mask && x->mask->dtype != DT_BOOL) {
    if (x->mask->dtype == DT_FLOAT64) dtype = DT_FLOAT64;
    Node *narrow = x->mask->dtype == dtype ? x->mask : before_widening(g, x->mask, dtype, 0);
    x->mask = narrow ? narrow : build_astype(g, x->mask, dtype_widened(dtype));
  }
  x->q = build_astype(g, x->q, dtype);
  x->k = build_astype(g, x->k, dtype);
  x->v = build_astype(g, x->v, dtype);
  if (x->sinks) x->sinks = build_astype(g, x->sinks, dtype_widened(dtype));
}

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

// Whether some row may have no finite score, which makes the softmax divide by 0.
static bool may_divide_by_0(const WrittenAttention *a, const Masking *masking) {
  return (masking->may_hide_rows || a->function) && !a->sinks && isinf(masking->fill);
}

static int write_function(ScoreWriter *w, const WrittenAttention *a, const Node *x, Node *const *copies) {
  if (x == a->product) return 0;
  if (!follows_from(x, a->product))
    return write_score_array(w, build_reshape(w->g, copies[x->id], w->scores), true);
  if (only_reshapes_rows(x)) return write_function(w, a, x->operands[0], copies);
  for (int i = 0; i < w->function->count; i++)
    if (w->sources[i] == x) return i;
  int operands[3];
  for (int i = 0; i < x->operand_count; i++) operands[i] = write_function(w, a, x->operands[i], copies);
  int op = write_score_map(w, x, operands, is_explicit_cast(x) || !dtype_is_float(x->dtype));
  w->sources[op] = x;
  return op;
}

// The gain is also what gives the function's value a last op of its own.
static bool write_score_function(ScoreWriter *w, const WrittenAttention *a, Node *const *copies) {
  write_score_op(w, (ScoreOp){SCORE_GIVEN, DT_FLOAT32, .varies = axes_below(w->scores.rank)});
  int factors[] = {write_function(w, a, a->function, copies), 0};
  factors[1] = write_score_op(w, (ScoreOp){SCORE_CONSTANT, DT_FLOAT32, .constant.f32 = (float)a->gain});
  write_score_map(w, &(Node){.prim = PRIM_MULTIPLY, .dtype = DT_FLOAT32, .operand_count = 2}, factors, false);
  return !w->is_full && dtype_widens_to_float32(a->function->dtype);
}

static WrittenAttention in_new_graph(WrittenAttention a, Node *const *copies) {
  Node **leaves[] = {&a.queries, &a.keys, &a.values, &a.sinks};
  for (size_t i = 0; i < COUNT_OF(leaves); i++)
    if (*leaves[i]) *leaves[i] = copies[(*leaves[i])->id];
  for (int i = 0; i < a.term_count; i++) a.terms[i].node = copies[a.terms[i].node->id];
  return a;
}

// Under a finite fill, a row that sees nothing weighs all keys alike.
static Node *with_filled_rows(Graph *g, Node *v, Node *y) {
  Node *is_hidden = build_with_number(g, PRIM_EQUAL, build_result(g, y->operands[0], 1), -INFINITY);
  return replaced_rows(g, is_hidden, mean_of_values(g, v, node_dim(y, 1)), y);
}

Node *rebuild_attention(Graph *g, const WrittenAttention *found, const Node *result, Node *const *copies,
                        Node **call) {
  const WrittenAttention written = copies ? in_new_graph(*found, copies) : *found, *a = &written;
  Folder *constants = graph_folder(g);
  Shape scores = scores_by_head(g, a);
  Masking masking = read_masking(constants, g, a, scores);
  AttentionAttrs attrs = masking.rules;
  attrs.scale = a->scale;
  attrs.softcap = a->softcap;
  attrs.zeroes_nan_rows = (int8_t)a->zeroes_nan;
  attrs.hidden_rows_are_nan = (int8_t)(may_divide_by_0(a, &masking) && !a->zeroes_nan);
  if (!copies && (a->function || a->zeroes_nan || attrs.hidden_rows_are_nan)) return NULL;
  ScoreWriter function = a->function ? score_writer(g, scores) : (ScoreWriter){0};
  if (a->function && (masking.is_row_filled || !write_score_function(&function, a, copies))) return NULL;
  attrs.score_function = function.function;
  // A written backward pass has a gradient for each operand of the products, just as it is.
  bool is_literal = a->gradient_count;
  if (is_literal && (masking.may_hide_rows || masking.is_row_filled || a->zeroes_nan ||
                     !shape_equal(a->product->shape, a->scores)))
    return NULL;
  Node *q = is_literal ? a->queries : unscaled(constants, g, a->queries, &attrs.scale, 0),
       *k = is_literal ? a->keys : unscaled(constants, g, a->keys, &attrs.scale, 0);
  AttentionOperands x = {build_reshape(g, q, shape_with(g->cx, scores, 3, node_dim(q, -1))),
                         for_each_head(g, build_matrix_transpose(g, k), scores),
                         for_each_head(g, a->values, scores), .mask = masking.mask,
                         .score_arrays = function.arrays};
  if (!is_literal) share_repeated_heads(g, &x);
  if (masking.is_row_filled) x.q = build_select(g, masking.is_row_filled, build_number(g, q->dtype, 0), x.q);
  if (a->sinks) {
    Node *sinks = distinct_part(g, build_reshape(g, a->sinks, shape_with(g->cx, scores, 3, 1)));
    if (node_size(sinks) != node_dim(sinks, 1)) return NULL;
    x.sinks = build_broadcast(g, build_reshape(g, sinks, SHAPE(node_size(sinks))), SHAPE(scores.dims[1]));
  }
  unify_types(g, &x);
  Node *y = build_attention_of(g, x, attrs);
  *call = y->operands[0];
  if (masking.may_hide_rows && !a->sinks && isfinite(masking.fill)) y = with_filled_rows(g, x.v, y);
  return build_reshape(g, build_astype(g, y, result->dtype), result->shape);
}

Node *rebuild_gradient(Graph *g, const WrittenGradient *found, Node *call, Node *cotangent) {
  Node *output = build_result(g, call, 0);
  Node *gradients = build_attention_vjp(
      g, call, call->operands, build_astype(g, build_reshape(g, cotangent, output->shape), output->dtype));
  Node *x = build_result(g, gradients, found->operand);
  if (node_size(x) != node_size(found->node)) return NULL;
  if (found->is_transposed) x = build_matrix_transpose(g, x);
  if ((float)found->factor != 1) x = build_with_number(g, PRIM_MULTIPLY, build_widened(g, x), found->factor);
  return build_reshape(g, build_astype(g, x, found->node->dtype), found->node->shape);
}
