// A 16-bit array that is computed only to be multiplied is stored with its rows aligned, so that no
// product has to copy it first. The gradient of the logits of 50,257 words is one.
#include "base/numbers.h"
#include "compile/contraction.h"
#include "compile/passes/passes.h"

// In elements.
enum {
  LEAST_SIZE = 1 << 14,
  LEAST_JOINED_SIZE = 1 << 22, // of a concatenation whose pieces are each worth a launch
  CACHE_LINE = 64,
  LONG_ROW = 8 * CACHE_LINE, // is padded to whole lines
};

static bool reads_rows_in_place(const Node *node) {
  const ContractionAttrs *attrs = node->attrs;
  return node->prim == PRIM_CONTRACTION && attrs->grouping == GROUPING_NONE && !attrs->windows.axes &&
         node->operand_count == 2 && node->operands[0]->dtype == node->operands[1]->dtype;
}

static bool keeps_rows(const Node *view) {
  return view->prim == PRIM_TRANSPOSE ||
         (view->prim == PRIM_RESHAPE && view->shape.rank && view->operands[0]->shape.rank &&
          node_dim(view, -1) == node_dim(view->operands[0], -1));
}

static bool is_worth_padding(const Target *target, const Node *node) {
  return (node_kind(node) == KIND_MAP || node->prim == PRIM_CONCATENATE) && dtype_is_half(node->dtype) &&
         node_size(node) >= LEAST_SIZE && node_dim(node, -1) > CACHE_LINE &&
         node_dim(node, -1) % target->aligned_row;
}

static Node *pad(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  bool *is_padded = (bool *)rw->state + rw->current->id;
  if (!*is_padded) return NULL;
  *is_padded = false; // for the nodes that are built here
  int last = node->shape.rank - 1, count = 1;
  int64_t length = node_dim(node, last);
  Node **pieces = NEW_ARRAY(g->cx, Node *, node->operand_count + 1);
  if (node->prim == PRIM_CONCATENATE && ATTRS(ConcatenateAttrs, node)->axis == last &&
      node_size(node) >= LEAST_JOINED_SIZE)
    for (count = 0; count < node->operand_count; count++) pieces[count] = node->operands[count];
  else
    pieces[0] = graph_add(g, *node);
  int64_t padded = round_up(length, length < LONG_ROW ? rw->device->target.aligned_row : CACHE_LINE);
  pieces[count] = build_full(g, node->dtype, shape_with(g->cx, node->shape, last, padded - length), 0);
  const ConcatenateAttrs attrs = {last, .ends_in_padding = true};
  Node *whole = graph_add(g, (Node){.prim = PRIM_CONCATENATE,
                                    .dtype = node->dtype,
                                    .shape = shape_with(g->cx, node->shape, last, padded),
                                    .operand_count = count + 1,
                                    .operands = pieces,
                                    WITH_ATTRS(attrs)});
  return build_slice_axis(g, whole, last, 0, length, 1);
}

const Graph *pad_rows(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  if (!device->target.aligned_row) return in;
  const uint32_t *consumers = count_consumers(cx, in);
  // Of those, the ones that lead only to products.
  uint32_t *products = NEW_ARRAY(cx, uint32_t, in->nodes.count);
  bool *is_padded = NEW_ARRAY(cx, bool, in->nodes.count), has_any = false;
  for (size_t id = in->nodes.count; id-- > 0;) {
    const Node *node = in->nodes.items[id];
    if (!consumers[id]) continue;
    bool is_only_multiplied = products[id] == consumers[id];
    has_any |= is_padded[id] = is_only_multiplied && is_worth_padding(&device->target, node);
    if (reads_rows_in_place(node) || (is_only_multiplied && keeps_rows(node)))
      for (int i = 0; i < node->operand_count; i++) products[node->operands[i]->id]++;
  }
  static Rule *const rules[] = {pad, NULL};
  if (!has_any) return in;
  return rewrite(cx, in,
                 (Rewriter){.device = device, .options = options, .rules = rules, .state = is_padded});
}
