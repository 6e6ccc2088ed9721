#include "read/onnx/operators/heads.h"

Node *split_heads(Graph *g, Node *x, int64_t heads) {
  if (x->shape.rank == 4) return x;
  if (x->shape.rank != 3 || heads < 1 || node_dim(x, 2) % heads)
    graph_fail(g, "%s does not divide into %" PRId64 " heads", node_type_text(g, x), heads);
  return build_swap_axes(g, build_regroup(g, x, 2, 3, SHAPE(heads, node_dim(x, 2) / heads)), 1, 2);
}

Node *join_heads(Graph *g, Node *x) {
  return build_regroup(g, build_swap_axes(g, x, 1, 2), 2, 4, SHAPE(node_dim(x, 1) * node_dim(x, 3)));
}

Node *after_past(Graph *g, Node *past, Node *x) {
  return past ? build_concatenate(g, (Node *[]){past, x}, 2, 2) : x;
}

Node *joined_masks(Graph *g, Node *a, Node *b) {
  if (!a || !b) return a ? a : b;
  if (a->dtype == DT_BOOL && b->dtype == DT_BOOL) return build_and(g, a, b);
  if (a->dtype != DT_BOOL && b->dtype != DT_BOOL) return build_add(g, a, b);
  Node *flags = a->dtype == DT_BOOL ? a : b, *added = flags == a ? b : a;
  return build_select(g, flags, added, build_number(g, added->dtype, -INFINITY));
}

void check_heads(Graph *g, AttentionOperands a) {
  bool fits = dtype_is_float(a.q->dtype) && a.k->dtype == a.q->dtype && dtype_is_float(a.v->dtype) &&
              node_dim(a.k, 1) && node_dim(a.q, 3) && node_dim(a.q, 0) == node_dim(a.k, 0) &&
              node_dim(a.q, 1) % node_dim(a.k, 1) == 0 && node_dim(a.q, 3) == node_dim(a.k, 3) &&
              shape_equal((Shape){3, a.k->shape.dims}, (Shape){3, a.v->shape.dims});
  if (!fits)
    graph_fail(g, "the heads of the queries %s, keys %s and values %s do not fit", node_type_text(g, a.q),
               node_type_text(g, a.k), node_type_text(g, a.v));
}

Node *attend(Graph *g, AttentionOperands a, AttentionAttrs attrs) {
  check_heads(g, a);
  if (!node_size(a.q) || !node_size(a.v))
    return build_full(g, a.q->dtype, shape_with(g->cx, a.q->shape, 3, node_dim(a.v, 3)), 0);
  a.v = build_astype(g, a.v, a.q->dtype);
  if (a.mask && a.mask->dtype != DT_BOOL) a.mask = build_astype(g, a.mask, a.q->dtype);
  if (a.sinks) a.sinks = build_astype(g, a.sinks, dtype_widened(a.q->dtype));
  if (a.offsets) a.offsets = build_astype(g, build_reshape(g, a.offsets, SHAPE(node_dim(a.q, 0))), DT_INT32);
  return build_attention_of(g, a, attrs);
}

double attention_scale(const OpCall *c, const Node *q) {
  double scale = attr_real(c, "scale", 0);
  return scale ? scale : 1 / sqrt((double)node_dim(q, 3));
}

Node *rotated(Graph *g, Node *x, Node *cosines, Node *sines, bool is_interleaved) {
  int64_t n = node_dim(cosines, 2), rest = node_dim(x, 3) - 2 * n;
  if (rest < 0) graph_fail(g, "the heads %s are too short for %" PRId64 " angles", node_type_text(g, x), n);
  Shape halves = shape_with(g->cx, x->shape, 3, n);
  cosines = build_broadcast(g, build_widened(g, build_expand_dims(g, cosines, 1)), halves);
  sines = build_broadcast(g, build_widened(g, build_expand_dims(g, sines, 1)), halves);
  Node *first = build_widened(g, build_slice_axis(g, x, 3, 0, n, 1 + is_interleaved));
  Node *second = build_widened(g, build_slice_axis(g, x, 3, is_interleaved ? 1 : n, n, 1 + is_interleaved));
  Node *pair[] = {build_subtract(g, build_multiply(g, first, cosines), build_multiply(g, second, sines)),
                  build_add(g, build_multiply(g, first, sines), build_multiply(g, second, cosines))};
  for (int i = 0; i < 2; i++) pair[i] = build_astype(g, pair[i], x->dtype);
  Node *turned = is_interleaved ? build_regroup(g, build_stack(g, (Nodes){pair, 2}, 4), 3, 5, SHAPE(2 * n))
                                : build_concatenate(g, pair, 2, 3);
  return build_concatenate(g, (Node *[]){turned, build_slice_axis(g, x, 3, 2 * n, rest, 1)}, 2, 3);
}
