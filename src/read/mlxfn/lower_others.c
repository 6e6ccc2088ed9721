// The primitives that no expression over the ops can state, apart from indexing.
#include "graph/build.h"
#include "read/mlxfn/export.h"
#include "read/text/objects.h"

Value refuse_custom_kernel(const Lowering *lowering) {
  fail_here(lowering->in, "'%.100s' is a Metal or CUDA kernel of the user's own, which mlxrun cannot run",
            state_value(lowering, "name").string);
}

// The last axes of an array that take no part in a broadcast, counted from the end: bit 0 is the last axis.
static Axes ignored_axes(const Lowering *lowering) {
  Axes ignored = 0;
  FOR_EACH (axis, state_value(lowering, "ignored").list) {
    if (axis->integer >= 0 || axis->integer < -MAX_RANK)
      graph_fail(lowering->g, "axis %d is out of range", (int)axis->integer);
    ignored |= axis_bit(-1 - (int)axis->integer);
  }
  return ignored;
}

Value lower_mlx_broadcast_axes(const Lowering *lowering) {
  Graph *g = lowering->g;
  size_t count = lowering->application->operands.count;
  if (!count) expect_operands(lowering, 1);
  Value x = operand_value(lowering, 0);
  Axes ignored = ignored_axes(lowering);
  Shape shape = x.array->node->shape;
  for (size_t i = 1; i < count; i++) {
    const Node *operand = operand_value(lowering, i).array->node;
    Shape other = operand->shape;
    for (int back = 0; back < other.rank; back++)
      if (axes_have(ignored, back)) other = shape_with(g->cx, other, other.rank - 1 - back, 1);
    if (!shape_broadcast(g->cx, shape, other, &shape))
      graph_fail(g, "the batch axes of %s and %s do not broadcast", node_type_text(g, x.array->node),
                 node_type_text(g, operand));
  }
  return call_op_named(lowering->in, "broadcast_to", POSITIONAL(x, shape_tuple(lowering->in, shape)));
}

Value lower_mlx_attention(const Lowering *lowering) {
  Graph *g = lowering->g;
  size_t count = lowering->application->operands.count,
         has_sinks = state_value(lowering, "has_sinks").integer;
  bool has_mask = count == 4 + has_sinks;
  expect_operands(lowering, 3 + has_mask + has_sinks);
  Value operands[5];
  for (size_t i = 0; i < count; i++) operands[i] = operand_value(lowering, i);
  Value mask = has_mask                                  ? operands[3]
               : state_value(lowering, "causal").integer ? string_value("causal")
                                                         : none_value();
  const char *keywords[] = {"scale", "window_size", "mask", "sinks"};
  Value values[] = {state_value(lowering, "scale"), state_value(lowering, "window"), mask,
                    has_sinks ? operands[count - 1] : none_value()};
  Value result = call_op_named(lowering->in, "fast.scaled_dot_product_attention",
                               (Arguments){operands, 3, keywords, values, COUNT_OF(keywords)});
  if (!state_value(lowering, "with_logsumexp").integer) return result;
  const Node *output = result.array->node;
  if (output->prim != PRIM_RESULT) graph_fail(g, "empty operands have no logsumexp");
  return pair_value(lowering->in, result, array_value(g->cx, build_result(g, output->operands[0], 1)));
}
