// Attention stores its results in the order in which its neighbours have their arrays.
#include "compile/passes/passes.h"
#include "graph/attention/operands.h"
#include "graph/decompose.h"
#include "graph/strided_view.h"

static bool comes_from_transpose(const Node *node) {
  enum { DEPTH = 12 }; // past a norm and a rotation
  for (int depth = 0; depth < DEPTH && node->prim != PRIM_TRANSPOSE && node->operand_count > 0; depth++)
    node = node->operands[0];
  return node->prim == PRIM_TRANSPOSE;
}

static bool splits_one_array(const Node *call) {
  const Node *source = beneath_views(call->operands[QUERIES]);
  return beneath_views(call->operands[KEYS]) == source && beneath_views(call->operands[VALUES]) == source &&
         node_dim(call->operands[KEYS], 2) == node_dim(call->operands[QUERIES], 2);
}

// The gradient of that array is then the call's result as it is.
static Node *join_gradients(Graph *g, const Node *node) {
  AttentionAttrs attrs = *ATTRS(AttentionAttrs, node);
  AttentionParts a = attention_parts(node);
  attrs.joins_gradients = true;
  Node call = *node, *results[VALUES + 1];
  call.attrs = &attrs;
  call.result_count = 1;
  call.results =
      &(ArrayType){node->results[0].dtype,
                   shape_copy(g->cx, SHAPE(a.batch, a.tokens, joined_gradient_view(&a, QUERIES).strides[2]))};
  Node *joined = build_result(g, graph_add(g, call), 0);
  for (int i = QUERIES; i <= VALUES; i++) {
    AsStridedAttrs view = joined_gradient_view(&a, i);
    results[i] = build_as_strided(g, joined, node->results[i].shape, view.strides, view.offset);
  }
  return bundle_results(g, node, results);
}

// Heads that were split off a token's features will be joined again, which is free if they are stored so.
Node *keep_token_order(Rewriter *rw, const Node *node) {
  if (node->prim != PRIM_ATTENTION && node->prim != PRIM_ATTENTION_VJP) return NULL;
  AttentionAttrs attrs = *ATTRS(AttentionAttrs, node);
  const Node *q = node->operands[0];
  bool is_wanted = rw->device->target.swaps_attention_axes && pass_enabled(rw->options, PASS_SIMPLIFY);
  if (!is_wanted || attrs.tokens_first || attrs.joins_gradients || node_dim(q, 1) == 1 ||
      node_dim(q, 2) == 1 || !comes_from_transpose(q))
    return NULL;
  if (node->prim == PRIM_ATTENTION_VJP && splits_one_array(node)) return join_gradients(rw->g, node);
  attrs.tokens_first = true;
  int swapped_count = node->prim == PRIM_ATTENTION ? 1 : node->result_count;
  ArrayType *types = COPY_ARRAY(rw->g->cx, node->results, node->result_count);
  for (int i = 0; i < swapped_count; i++) {
    const int64_t *dims = types[i].shape.dims;
    types[i].shape = shape_copy(rw->g->cx, SHAPE(dims[0], dims[2], dims[1], dims[3]));
  }
  Node swapped = *node, *results[MAX_RESULTS];
  swapped.attrs = &attrs;
  swapped.results = types;
  Node *call = graph_add(rw->g, swapped);
  for (int i = 0; i < node->result_count; i++) {
    results[i] = build_result(rw->g, call, i);
    if (i < swapped_count) results[i] = build_swap_axes(rw->g, results[i], 1, 2);
  }
  return bundle_results(rw->g, node, results);
}

// Pieces that lie in a call's result just as they are to be joined.
Node *rejoin_result(Rewriter *rw, const Node *node) {
  const Node *source = beneath_views(node->operands[0]);
  if (source->prim != PRIM_RESULT || node_size(source) != node_size(node)) return NULL;
  int64_t strides[MAX_RANK], offset = 0;
  shape_row_major_strides(node->shape, strides);
  for (int i = 0, axis = (int)ATTRS(ConcatenateAttrs, node)->axis; i < node->operand_count; i++) {
    const Node *piece = node->operands[i];
    AsStridedAttrs view;
    if (beneath_views(piece) != source || !find_strided_view(piece, source, piece->shape, &view) ||
        view.offset != offset)
      return NULL;
    for (int j = 0; j < piece->shape.rank; j++)
      if (node_dim(piece, j) > 1 && view.strides[j] != strides[j]) return NULL;
    offset += node_dim(piece, axis) * strides[axis];
  }
  return build_reshape(rw->g, (Node *)source, node->shape);
}
