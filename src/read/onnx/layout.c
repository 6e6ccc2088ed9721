// op(transpose(x)) becomes transpose(op(x)) wherever the op does not care how its axes are ordered.
#include "graph/build.h"
#include "read/onnx/finish.h"

// Axis i of the transpose is axis order[i] of its operand, and the reverse holds for `inverse`.
typedef struct {
  int rank, order[MAX_RANK], inverse[MAX_RANK];
} Permutation;

static Permutation permutation_of(const Node *transpose) {
  Permutation p = {.rank = transpose->shape.rank};
  for (int axis = 0; axis < p.rank; axis++) {
    p.order[axis] = (uint8_t)ATTRS(TransposeAttrs, transpose)->order[axis];
    p.inverse[p.order[axis]] = axis;
  }
  return p;
}

static Shape stored_shape(Graph *g, const Permutation *p, Shape shape) {
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, p->rank);
  for (int axis = 0; axis < p->rank; axis++) dims[p->order[axis]] = shape.dims[axis];
  return (Shape){p->rank, dims};
}

static Axes stored_axes(const Permutation *p, Axes axes) {
  Axes stored = 0;
  for (int axis = 0; axis < p->rank; axis++)
    if (axes_have(axes, axis)) stored |= axis_bit(p->order[axis]);
  return stored;
}

static bool moves_only_unit_axes(const Node *transpose) {
  Permutation p = permutation_of(transpose);
  for (int axis = 0, last = -1; axis < p.rank; axis++) {
    if (node_dim(transpose, axis) == 1) continue;
    if (p.order[axis] < last) return false;
    last = p.order[axis];
  }
  return true;
}

static Node *of_transpose(Graph *g, const Node *node) {
  Node *x = node->operands[0];
  Permutation p = permutation_of(node);
  if (x->prim == PRIM_TRANSPOSE) {
    Permutation first = permutation_of(x);
    for (int axis = 0; axis < p.rank; axis++) p.order[axis] = first.order[p.order[axis]];
    return build_transpose(g, x->operands[0], p.order);
  }
  if (x->prim == PRIM_BROADCAST) {
    Node *source = x->operands[0];
    if (node_size(source) > 1) {
      while (source->shape.rank < p.rank) source = build_expand_dims(g, source, 0);
      source = build_transpose(g, source, p.order);
    }
    return build_broadcast(g, source, node->shape);
  }
  return moves_only_unit_axes(node) ? build_reshape(g, x, node->shape) : NULL;
}

// Possible if the axes that the reshape joins or splits lie together, in their order, in the stored array.
static Node *of_reshape(Graph *g, const Node *node) {
  Node *x = node->operands[0];
  if (x->prim == PRIM_RESHAPE) return build_reshape(g, x->operands[0], node->shape);
  if (x->prim != PRIM_TRANSPOSE) return NULL;
  Permutation p = permutation_of(x);
  int64_t stored[MAX_RANK], strides[MAX_RANK], left = 1, stride = 1;
  shape_row_major_strides(x->operands[0]->shape, stored);
  for (int axis = node->shape.rank, from = p.rank; axis--;) {
    int64_t extent = node_dim(node, axis);
    while (left % extent) {
      if (node_dim(x, --from) == 1) continue;
      if (left == 1) stride = stored[p.order[from]];
      if (stored[p.order[from]] != stride * left) return NULL;
      left *= node_dim(x, from);
    }
    strides[axis] = extent == 1 ? 0 : stride;
    stride *= extent;
    left /= extent;
  }
  // Axes of extent 1 keep their places, and the others fill the rest by falling stride.
  Permutation q = {.rank = node->shape.rank};
  int places[MAX_RANK], count = 0;
  for (int axis = 0; axis < q.rank; axis++)
    if (strides[axis]) places[count++] = axis;
  for (int axis = 0; axis < q.rank; axis++) {
    int before = 0;
    for (int other = 0; other < q.rank; other++) before += strides[other] > strides[axis];
    q.order[axis] = strides[axis] ? places[before] : axis;
  }
  return build_transpose(g, build_reshape(g, x->operands[0], stored_shape(g, &q, node->shape)), q.order);
}

static bool is_channels_first(const Permutation *p) { return p->rank >= 4 && p->order[1] == p->rank - 1; }

// The transposed operand that the node follows. Only a feature map takes other whole arrays with it.
static const Node *leading_operand(const Node *node) {
  const Node *leader = NULL;
  bool has_rival = false;
  for (int i = 0; i < node->operand_count; i++) {
    const Node *x = node->operands[i];
    bool is_free = x->prim == PRIM_BROADCAST || !x->shape.rank || beneath_views(x)->prim == PRIM_CONSTANT;
    if (is_free) continue;
    if (x->prim != PRIM_TRANSPOSE)
      has_rival = true;
    else if (!leader)
      leader = x;
  }
  if (!leader) return NULL;
  Permutation p = permutation_of(leader);
  return !has_rival || is_channels_first(&p) ? leader : NULL;
}

typedef union {
  SliceAxis window[MAX_RANK];
  int64_t low[MAX_RANK];
  ConcatenateAttrs concatenate;
  ReduceAttrs reduce;
  RowAttrs rows;
} MovedAttrs;

// Gives the node's attributes for the stored order of the axes, or NULL if it needs the order that it has.
static const void *moved_attrs(const Node *node, const Permutation *p, MovedAttrs *moved) {
  switch (node->prim) {
  case PRIM_SLICE:
    for (int axis = 0; axis < p->rank; axis++) moved->window[p->order[axis]] = ATTRS(SliceAxis, node)[axis];
    return moved;
  case PRIM_PAD:
    for (int axis = 0; axis < p->rank; axis++) moved->low[p->order[axis]] = ATTRS(int64_t, node)[axis];
    return moved;
  case PRIM_CONCATENATE:
    moved->concatenate.axis = p->order[ATTRS(ConcatenateAttrs, node)->axis];
    return moved;
  case PRIM_REDUCE:
    moved->reduce = *ATTRS(ReduceAttrs, node);
    moved->reduce.axes = stored_axes(p, moved->reduce.axes);
    return reducer_takes_position(moved->reduce.reducer) && __builtin_popcountll(moved->reduce.axes) > 1
               ? NULL
               : moved;
  case PRIM_SOFTMAX:
  case PRIM_VARIANCE:
    moved->rows = *ATTRS(RowAttrs, node);
    moved->rows.axes = stored_axes(p, moved->rows.axes);
    return moved;
  case PRIM_RMS_NORM:
  case PRIM_LAYER_NORM: return p->order[p->rank - 1] == p->rank - 1 ? node->attrs : NULL;
  case PRIM_GELU: return node->attrs;
  default: return node_kind(node) != KIND_MAP ? NULL : node->attrs_size ? node->attrs : moved;
  }
}

static Node *in_stored_order(Graph *g, const Node *node) {
  const Node *leader = leading_operand(node);
  if (!leader) return NULL;
  Permutation p = permutation_of(leader);
  MovedAttrs attrs = {0};
  Node moved = *node;
  if (!(moved.attrs = moved_attrs(node, &p, &attrs))) return NULL;
  moved.shape = stored_shape(g, &p, node->shape);
  moved.operands = NEW_ARRAY(g->cx, Node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    Node *x = node->operands[i];
    moved.operands[i] = x->shape.rank ? build_transpose(g, x, p.inverse) : x;
  }
  return build_transpose(g, graph_append(g, &moved), p.order);
}

Node *sink_transposes(Graph *g, const Node *model) {
  Node *moved = NULL;
  if (model->operand_count && !model->result_count && node_size(model) && node_size(model->operands[0]))
    moved = model->prim == PRIM_TRANSPOSE ? of_transpose(g, model)
            : model->prim == PRIM_RESHAPE ? of_reshape(g, model)
                                          : in_stored_order(g, model);
  return moved ? moved : graph_append(g, model);
}
