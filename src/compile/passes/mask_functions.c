// The mask of an attention call becomes a function, which takes in the elementwise ops that make a large one.
#include "compile/passes/passes.h"
#include "graph/attention/operands.h"

// Reading a second dense array would cost more than reading the mask that is made of both.
static bool is_cheap(const ScoreWriter *w) {
  const Axes matrix = axis_bit(TOKEN_AXIS) | axis_bit(KEY_AXIS);
  int dense = 0;
  for (const ScoreOp *op = w->function->ops; op < w->function->ops + w->function->count; op++)
    dense += op->kind == SCORE_ARRAY && (op->varies & matrix) == matrix;
  return !w->is_full && dense <= 1;
}

static Node *with_mask_function(Rewriter *rw, const Node *node) {
  AttentionAttrs attrs = *ATTRS(AttentionAttrs, node);
  int place = attention_parts(node).mask;
  Node *mask = node->operands[place];
  ScoreWriter w = score_writer(rw->g, mask->shape);
  write_score_array(&w, mask, pass_enabled(rw->options, PASS_ATTENTION));
  if (!is_cheap(&w)) {
    w = score_writer(rw->g, mask->shape);
    write_score_array(&w, mask, false);
  }
  attrs.has_mask = false;
  attrs.mask_function = w.function;
  Node call = *node;
  call.attrs = &attrs;
  call.operands = NEW_ARRAY(rw->g->cx, Node *, node->operand_count + MOST_SCORE_ARRAYS);
  call.operand_count = 0;
  for (int i = 0; i < node->operand_count; i++)
    for (int j = 0; j < (i == place ? w.function->array_count : 1); j++)
      call.operands[call.operand_count++] = i == place ? w.arrays[j] : node->operands[i];
  return graph_add(rw->g, call);
}

static bool is_attention(const Node *node) {
  return node->prim == PRIM_ATTENTION || node->prim == PRIM_ATTENTION_VJP;
}

static Node *take_mask(Rewriter *rw, const Node *node) {
  return is_attention(node) && ATTRS(AttentionAttrs, node)->has_mask ? with_mask_function(rw, node) : NULL;
}

const Graph *form_mask_functions(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  static Rule *const rules[] = {take_mask, drop_trivial, NULL};
  FOR_EACH (node, &in->nodes)
    if (is_attention(*node) && ATTRS(AttentionAttrs, *node)->has_mask)
      return rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = rules});
  return in;
}
