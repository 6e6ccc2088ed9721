#include "graph/attention/score_function.h"

#include "graph/attention/masks.h"
#include "graph/build.h"

enum { MOST_DEPTH = 8, DEAREST_MASK_OP = 12 };
// Fewer numbers than this stay in the cache, where the heads and layers that share them read them cheaply.
#define LEAST_COMPUTED (1 << 20)

ScoreWriter score_writer(Graph *g, Shape scores) {
  return (ScoreWriter){g, scores, .function = NEW(g->cx, ScoreFunction)};
}

static bool is_score_type(DType dtype) { return dtype != DT_FLOAT64 && dtype != DT_COMPLEX64; }

bool is_score_op(const Node *node) {
  if (node_kind(node) != KIND_MAP || node->prim == PRIM_BITCAST || node->prim == PRIM_CHECK_INDEX)
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (!is_score_type(node->operands[i]->dtype)) return false;
  bool saturates = dtype_is_float(node->operands[0]->dtype) && dtype_is_integer(node->dtype);
  return is_score_type(node->dtype) && !(saturates && dtype_size(node->dtype) < 4);
}

int write_score_op(ScoreWriter *w, ScoreOp op) {
  ScoreFunction *f = w->function;
  w->is_full |= f->count == MOST_SCORE_OPS;
  if (w->is_full) return 0;
  f->ops[f->count] = op;
  return f->count++;
}

int write_score_map(ScoreWriter *w, const Node *node, const int *operands, bool rounds) {
  ScoreOp op = {SCORE_MAP, node->dtype, .prim = node->prim, .operand_count = node->operand_count};
  op.rounds = rounds && node->prim != PRIM_SELECT && dtype_widened(node->dtype) != node->dtype;
  for (int i = 0; i < node->operand_count; i++) {
    op.operands[i] = operands[i];
    op.varies |= w->function->ops[operands[i]].varies;
  }
  return write_score_op(w, op);
}

static Axes varying_axes(const Node *x) {
  Axes axes = 0;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (node_dim(x, axis) > 1) axes |= axis_bit(axis);
  return axes;
}

// A range, or what a few cheap ops make of one and of numbers.
static bool is_positional(const Node *x, int depth) {
  Scalar value;
  while (x->prim == PRIM_RESHAPE) x = x->operands[0];
  if (x->prim == PRIM_IOTA || node_is_uniform(x, &value)) return true;
  if (depth == MOST_DEPTH / 2 || !is_score_op(x) || prim_info[x->prim].cost > 2) return false;
  for (int i = 0; i < x->operand_count; i++)
    if (!is_positional(x->operands[i], depth + 1)) return false;
  return true;
}

// The views of x, taken of `source` in place of what lies beneath them.
static Node *viewed_alike(Graph *g, const Node *x, const Node *beneath, Node *source) {
  if (x == beneath) return source;
  Node view = *x, *operand = viewed_alike(g, x->operands[0], beneath, source);
  view.dtype = source->dtype;
  view.operands = &operand;
  return graph_add(g, view);
}

static bool is_worth_computing(const Node *x, int depth) {
  const Axes matrix = axis_bit(TOKEN_AXIS) | axis_bit(KEY_AXIS), axes = varying_axes(x);
  if ((axes & matrix) == matrix)
    return (depth || node_size(x) >= LEAST_COMPUTED) &&
           prim_info[beneath_views(x)->prim].cost <= DEAREST_MASK_OP;
  return __builtin_popcount(axes) == 1 && depth && is_positional(x, 0);
}

static int write_array(ScoreWriter *w, Node *x, int depth);

static int write_new_array(ScoreWriter *w, Node *x, int depth) {
  ScoreOp op = {SCORE_CONSTANT, .dtype = x->dtype};
  if (node_is_uniform(x, &op.constant)) return write_score_op(w, op);
  op.varies = varying_axes(x);
  const Node *source = beneath_views(x);
  if (depth < MOST_DEPTH && is_worth_computing(x, depth)) {
    if (source->prim == PRIM_IOTA && __builtin_popcount(op.varies) == 1)
      return write_score_op(
          w, (ScoreOp){SCORE_POSITION, x->dtype, op.varies, .number = __builtin_ctz(op.varies)});
    if (is_score_op(source)) {
      int operands[3];
      for (int i = 0; i < source->operand_count && !w->is_full; i++)
        operands[i] = write_array(w, viewed_alike(w->g, x, source, source->operands[i]), depth + 1);
      return w->is_full ? 0 : write_score_map(w, source, operands, true);
    }
  }
  w->is_full |= w->function->array_count == MOST_SCORE_ARRAYS;
  if (w->is_full) return 0;
  op.kind = SCORE_ARRAY;
  op.number = w->function->array_count++;
  w->arrays[op.number] = build_broadcast(w->g, x, w->scores);
  return write_score_op(w, op);
}

static int write_array(ScoreWriter *w, Node *x, int depth) {
  x = distinct_part(w->g, x);
  for (int i = 0; i < w->function->count; i++)
    if (w->sources[i] == x) return i;
  int op = write_new_array(w, x, depth);
  w->sources[op] = x;
  return op;
}

int write_score_array(ScoreWriter *w, Node *x, bool computes) {
  return write_array(w, build_broadcast(w->g, x, w->scores), computes ? 0 : MOST_DEPTH);
}

static Node *build_op(Graph *g, const ScoreOp *op, Node *const *values, Node *scores, Node *const *arrays) {
  Node *operands[3] = {0};
  for (int i = 0; i < op->operand_count; i++) operands[i] = values[op->operands[i]];
  switch (op->kind) {
  case SCORE_GIVEN: return scores;
  case SCORE_ARRAY: return arrays[op->number];
  case SCORE_POSITION: return build_iota_along(g, node_dim(scores, op->number), op->number, 4);
  case SCORE_CONSTANT: return build_scalar(g, op->dtype, op->constant);
  default: break;
  }
  Node *value = op->prim == PRIM_ASTYPE   ? build_astype(g, operands[0], dtype_widened(op->dtype))
                : op->prim == PRIM_SELECT ? build_select(g, operands[0], operands[1], operands[2])
                : op->operand_count == 1  ? build_unary(g, op->prim, operands[0])
                                          : build_binary(g, op->prim, operands[0], operands[1]);
  return op->rounds ? build_astype(g, value, op->dtype) : value;
}

Node *build_score_function(Graph *g, const ScoreFunction *f, Node *scores, Node *const *arrays) {
  Node *values[MOST_SCORE_OPS];
  for (int i = 0; i < f->count; i++)
    values[i] = build_widened(g, build_op(g, &f->ops[i], values, scores, arrays));
  return values[f->count - 1];
}
