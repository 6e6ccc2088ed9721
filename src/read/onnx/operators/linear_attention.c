// Linear attention, in float32. Its operands are [B, T, H, D] and its state is [B, H, Dk, Dv].
#include "read/onnx/operator.h"

enum { Q, K, V, STATE, DECAY, RATE, OPERAND_COUNT };

static Node *by_head(OpCall *c, int index, int64_t heads) {
  Node *x = float_input(c, index, 3, 3), *q = required_input(c, Q);
  if (node_dim(x, 2) % heads || !shape_equal((Shape){2, x->shape.dims}, (Shape){2, q->shape.dims}))
    graph_fail(c->g, "%s does not hold %" PRId64 " heads for each query", node_type_text(c->g, x), heads);
  return build_regroup(c->g, build_astype(c->g, x, DT_FLOAT32), 2, 3, SHAPE(heads, node_dim(x, 2) / heads));
}

// Leaves the last state in x[STATE], and that of each step in `states`.
static Node *unrolled(OpCall *c, Node **x, Node **states) {
  Graph *g = c->g;
  int64_t length = node_dim(x[Q], 1), heads = node_dim(x[V], 2);
  spend_steps(c->importer, length);
  Node **outputs = NEW_ARRAY(g->cx, Node *, length), **all = NEW_ARRAY(g->cx, Node *, length);
  for (int64_t t = 0; t < length; t++) {
    Node *key = build_expand_dims(g, entry_at(g, x[K], 1, t), 3),
         *value = build_expand_dims(g, entry_at(g, x[V], 1, t), 2);
    if (x[DECAY])
      x[STATE] = build_multiply(g, x[STATE], build_expand_dims(g, entry_at(g, x[DECAY], 1, t), 3));
    if (x[RATE])
      value = build_multiply(g, build_expand_dims(g, entry_at(g, x[RATE], 1, t), 3),
                             build_subtract(g, value, build_dot(g, x[STATE], key, 2)));
    all[t] = x[STATE] = build_add(g, x[STATE], build_multiply(g, key, value));
    outputs[t] = build_matmul(
        g, build_regroup(g, entry_at(g, x[Q], 1, t), 1, 2, SHAPE(heads, node_dim(x[Q], 2) / heads)),
        x[STATE]);
  }
  *states = length ? build_stack(g, (Nodes){all, (size_t)length}, 1)
                   : build_slice_axis(g, build_expand_dims(g, x[STATE], 1), 1, 0, 0, 1);
  return length ? build_stack(g, (Nodes){outputs, (size_t)length}, 1) : x[Q];
}

static Node *by_gated_delta(Graph *g, Node **x) {
  Context *cx = g->cx;
  Node *decay = x[DECAY] ? x[DECAY] : build_full(g, DT_FLOAT32, x[RATE]->shape, 1);
  Value arguments[] = {array_value(cx, x[Q]),
                       array_value(cx, x[K]),
                       array_value(cx, x[V]),
                       array_value(cx, node_dim(decay, 3) == 1 ? entry_at(g, decay, 3, 0) : decay),
                       array_value(cx, entry_at(g, x[RATE], 3, 0)),
                       array_value(cx, build_matrix_transpose(g, x[STATE]))};
  const Value *results = call_api(g, "ext.gated_delta", arguments, COUNT_OF(arguments)).list->items;
  x[STATE] = build_matrix_transpose(g, results[1].array->node);
  return results[0].array->node;
}

static Node *lower_linear_attention(OpCall *c) {
  enum { GATED_DELTA, GATED, DELTA, LINEAR };
  Graph *g = c->g;
  int rule = attr_choice(c, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
  int64_t key_heads = attr_count(c, "kv_num_heads", 1, 0),
          heads = max64(attr_count(c, "v_num_heads", 0, 0), key_heads);
  Node *x[OPERAND_COUNT] = {by_head(c, Q, attr_count(c, "q_num_heads", 1, 0)), by_head(c, K, key_heads),
                            by_head(c, V, heads)};
  if (heads % key_heads || node_dim(x[Q], 2) % key_heads || node_dim(x[Q], 3) != node_dim(x[K], 3))
    graph_fail(g, "the heads of its queries, keys and values do not fit");
  for (int i = Q; i <= K; i++) x[i] = build_repeat(g, x[i], 2, heads / key_heads);
  Shape of_state = SHAPE(node_dim(x[Q], 0), heads, node_dim(x[K], 3), node_dim(x[V], 3));
  Node *past = optional_input_as(c, STATE, of_state), *states = NULL;
  x[STATE] = past ? build_astype(g, past, DT_FLOAT32) : build_full(g, DT_FLOAT32, of_state, 0);
  if (rule == GATED_DELTA || rule == GATED) x[DECAY] = build_unary(g, PRIM_EXP, by_head(c, DECAY, heads));
  if (rule == GATED_DELTA || rule == DELTA)
    x[RATE] =
        build_broadcast(g, build_expand_dims(g, build_astype(g, input_of_rank(c, RATE, 3, 3), DT_FLOAT32), 3),
                        shape_with(g->cx, x[V]->shape, 3, 1));

  bool has_kernel = x[RATE] && node_dim(x[Q], 2) == heads && !wants_output(c, 2) && node_size(x[Q]);
  Node *y = has_kernel ? by_gated_delta(g, x) : unrolled(c, x, &states);
  DType dtype = required_input(c, Q)->dtype, state_type = past ? past->dtype : dtype;
  set_output(c, 1, build_astype(g, x[STATE], state_type));
  if (states) set_output(c, 2, build_astype(g, states, state_type));
  double scale = attr_real(c, "scale", 0);
  y = build_reshape(g, y, shape_with(g->cx, x[Q]->shape, 3, node_dim(x[V], 3)));
  y = build_regroup(g, y, 2, 4, SHAPE(node_dim(y, 2) * node_dim(y, 3)));
  return build_astype(g, times(g, y, scale ? scale : 1 / sqrt((double)node_dim(x[K], 3))), dtype);
}

static const OperatorRule rows[] = {
    OPERATOR("LinearAttention", 3, 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
             lower_linear_attention),
};
DEFINE_OPERATORS(linear_attention, rows);
