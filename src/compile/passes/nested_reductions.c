// Reductions of a large array in two stages: over nested sets of axes, so that they read it once, and over
// short runs that lie apart, so that they read it in order.
#include "compile/passes/passes.h"

enum { LARGE = 1 << 18, LEAST_SHRINKING = 32 };

typedef struct {
  const Node **sources; // by old id: the array that an elementwise chain starts from
  Axes *first_stages;   // by old id of a source: the fewest axes that it is reduced over
} Stages;

static const Node *source_of(const Stages *stages, const Node *node) {
  for (int i = 0; node_kind(node) == KIND_MAP && i < node->operand_count; i++)
    if (node->operands[i]->prim != PRIM_BROADCAST) return stages->sources[node->operands[i]->id];
  return node;
}

// The axes to reduce over first, or none.
static Axes first_stage(const Stages *stages, const Node *node) {
  if (node->prim != PRIM_REDUCE) return 0;
  const ReduceAttrs *attrs = node->attrs;
  Axes first = stages->first_stages[stages->sources[node->operands[0]->id]->id];
  bool is_nested = first != attrs->axes && (first & attrs->axes) == first;
  return is_nested && reducer_info[attrs->reducer].field_count == 1 ? first : 0;
}

Axes axes_beyond_short_runs(const Target *target, Shape shape, Axes axes) {
  int axis = shape.rank - 1;
  int64_t run = 1, kept = 1;
  while (axis >= 0 && (axes_have(axes, axis) || shape.dims[axis] == 1)) run *= shape.dims[axis--];
  while (axis >= 0 && (!axes_have(axes, axis) || shape.dims[axis] == 1)) kept *= shape.dims[axis--];
  Axes outer = axes & axes_below(axis + 1);
  bool is_short = run > 1 && run < target->long_run && run * kept >= target->long_run;
  return is_short && shape_size(shape) >= LARGE && shape_size_of(shape, outer) >= LEAST_SHRINKING ? outer : 0;
}

static Node *in_two_stages(Graph *g, const Node *node, Axes first) {
  const ReduceAttrs *attrs = node->attrs;
  Node *partial = build_reduce(g, attrs->reducer, build_widened(g, node->operands[0]), first);
  return build_astype(g, build_reduce(g, attrs->reducer, partial, attrs->axes & ~first), node->dtype);
}

Node *reduce_columns_first(Rewriter *rw, const Node *node) {
  const ReduceAttrs *attrs = node->attrs;
  Axes first = axes_beyond_short_runs(&rw->device->target, node->operands[0]->shape, attrs->axes);
  bool can_stage = reducer_info[attrs->reducer].field_count == 1 && pass_enabled(rw->options, PASS_SIMPLIFY);
  return first && can_stage ? in_two_stages(rw->g, node, first) : NULL;
}

// Chan's merge of the columns' moments, which takes one pass over the array.
Node *squares_by_columns(Graph *g, Node *x, Axes axes, Axes columns) {
  Axes runs = axes & ~columns;
  Node *means = build_reduce_field(g, REDUCER_MOMENTS, 1, x, columns);
  Node *between = build_with_number(g, PRIM_MULTIPLY, build_variance(g, means, runs, 1),
                                    (double)shape_size_of(x->shape, columns));
  return build_add(g, between,
                   build_reduce(g, REDUCER_SUM, build_reduce_field(g, REDUCER_MOMENTS, 2, x, columns), runs));
}

// The axes of a BROADCAST that repeat it beyond its short runs, if it has any.
static Axes repeats_beyond_short_runs(const Target *target, const Node *node) {
  if (node->prim != PRIM_BROADCAST || node->shape.rank < 3) return 0;
  Axes repeated = 0;
  Shape from = node->operands[0]->shape;
  for (int axis = 0, at = from.rank - node->shape.rank; axis < node->shape.rank; axis++, at++)
    if (at < 0 || from.dims[at] == 1) repeated |= axis_bit(axis);
  return axes_beyond_short_runs(target, node->shape, repeated);
}

// The way back fills the short runs first, and fusion may then store them.
static Node *broadcast_in_stages(Rewriter *rw, const Node *node) {
  Axes outer = repeats_beyond_short_runs(&rw->device->target, node);
  if (!outer) return NULL;
  int64_t dims[MAX_RANK];
  for (int axis = 0; axis < node->shape.rank; axis++)
    dims[axis] = axes_have(outer, axis) ? 1 : node_dim(node, axis);
  return build_broadcast(rw->g, build_broadcast(rw->g, node->operands[0], (Shape){node->shape.rank, dims}),
                         node->shape);
}

static Node *stage(Rewriter *rw, const Node *node) {
  const Node *old = rw->current;
  Axes first = first_stage(rw->state, old);
  // The stages themselves come back here.
  if (!first || node->prim != PRIM_REDUCE || ATTRS(ReduceAttrs, node)->axes != ATTRS(ReduceAttrs, old)->axes)
    return NULL;
  return in_two_stages(rw->g, node, first);
}

const Graph *stage_reductions(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  Stages stages = {NEW_ARRAY(cx, const Node *, in->nodes.count), NEW_ARRAY(cx, Axes, in->nodes.count)};
  const uint32_t *consumers = count_consumers(cx, in);
  FOR_EACH (at, &in->nodes) {
    const Node *node = *at;
    stages.sources[node->id] = source_of(&stages, node);
    if (node->prim != PRIM_REDUCE || !consumers[node->id]) continue;
    if (node_size(node->operands[0]) < LARGE ||
        node_size(node->operands[0]) / node_size(node) < LEAST_SHRINKING)
      continue;
    Axes axes = ATTRS(ReduceAttrs, node)->axes,
         *first = &stages.first_stages[stages.sources[node->operands[0]->id]->id];
    if (!*first || (axes & *first) == axes) *first = axes;
  }
  static Rule *const rules[] = {stage, broadcast_in_stages, NULL};
  FOR_EACH (node, &in->nodes)
    if (consumers[(*node)->id] &&
        (first_stage(&stages, *node) || repeats_beyond_short_runs(&device->target, *node)))
      return rewrite(cx, in,
                     (Rewriter){.device = device, .options = options, .rules = rules, .state = &stages});
  return in;
}
