// The norms and the rotary position encoding of mx.fast.
#include <inttypes.h>
#include <math.h>

#include "ops/lowering.h"

static Node *arg_feature_vector(const Call *call, const char *name, const Node *x) {
  Node *vector = arg_optional_array(call, name);
  if (vector && (x->shape.rank == 0 || !shape_equal(vector->shape, SHAPE(node_dim(x, -1)))))
    graph_fail(call->g, "'%s' is %s, not a vector as long as the last axis of %s", name,
               node_type_text(call->g, vector), node_type_text(call->g, x));
  return vector;
}

static void require_float(Graph *g, const Node *x) {
  if (!dtype_is_float(x->dtype))
    graph_fail(g, "needs real floating-point numbers, not %s", node_type_text(g, x));
}

// As in MLX, a bias counts towards the type only beside a weight.
static Node *lower_norm(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "x"), *weight = arg_feature_vector(call, "weight", x);
  Node *bias = call->variant == PRIM_LAYER_NORM ? arg_feature_vector(call, "bias", x) : NULL;
  if (weight)
    x = build_astype(g, x,
                     dtype_promote(dtype_promote(x->dtype, weight->dtype), bias ? bias->dtype : DT_BOOL));
  require_float(g, x);
  Node *y = build_norm(g, call->variant, x, arg_float(call, "eps"));
  if (weight) y = build_multiply(g, y, weight);
  return bias ? build_add(g, y, build_astype(g, bias, y->dtype)) : y;
}

// The scaled position of each row of x, shaped to broadcast against it.
static Node *rope_positions(const Call *call, const Node *x, DType dtype) {
  Graph *g = call->g;
  int rank = x->shape.rank;
  Node *offset = arg_operand(call, "offset");
  if (!dtype_is_integer(offset->dtype) || offset->shape.rank > 1 ||
      (node_size(offset) != 1 && node_size(offset) != node_dim(x, 0)))
    graph_fail(g, "'offset' must be an integer, or one for each item of %s, not %s", node_type_text(g, x),
               node_type_text(g, offset));
  offset = build_move_axis(g, build_at_rank(g, build_astype(g, offset, dtype), rank), rank - 1, 0);
  Node *row = build_astype(g, build_iota_along(g, node_dim(x, -2), rank - 2, rank), dtype);
  return times(g, build_add(g, row, offset), arg_float(call, "scale"));
}

// Built from an iota, not a table of constants, so that equal calls share their angles.
static Node *rope_rates(const Call *call, int64_t pairs, DType dtype) {
  Graph *g = call->g;
  Node *periods = arg_optional_array(call, "freqs");
  if (arg_given(call, "base") == (periods != NULL)) graph_fail(g, "needs exactly one of 'base' and 'freqs'");
  if (periods) {
    if (!shape_equal(periods->shape, SHAPE(pairs)))
      graph_fail(g, "'freqs' must be a vector of %" PRId64 ", not %s", pairs, node_type_text(g, periods));
    return build_reciprocal(g, build_astype(g, periods, dtype));
  }
  Node *pair = build_astype(g, build_iota(g, pairs), dtype);
  return build_unary(g, PRIM_EXP, times(g, pair, -log(arg_float(call, "base")) / (double)pairs));
}

// With each pair (p, q) along an axis of its own, the turned pair is (p, q) cos + (-q, p) sin.
static Node *turn_pairs(Graph *g, Node *x, Node *angles, bool are_neighbours) {
  int last = x->shape.rank - 1, pair_axis = last + are_neighbours;
  int64_t count = node_dim(angles, -1);
  Node *pairs = build_regroup(g, build_widened(g, x), last, last + 1,
                              are_neighbours ? SHAPE(count, 2) : SHAPE(2, count));
  angles = build_expand_dims(g, angles, pair_axis);
  Node *side = build_astype(g, build_iota_along(g, 2, pair_axis, last + 2), angles->dtype);
  Node *sign = build_with_number(g, PRIM_SUBTRACT, build_add(g, side, side), 1);
  Node *quarter_turned = build_multiply(g, build_flip(g, pairs, pair_axis), sign);
  Node *kept = build_multiply(g, pairs, build_unary(g, PRIM_COS, angles));
  Node *turned = build_add(g, kept, build_multiply(g, quarter_turned, build_unary(g, PRIM_SIN, angles)));
  return build_reshape(g, build_astype(g, turned, x->dtype), x->shape);
}

static Node *lower_rope(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "a");
  require_float(g, x);
  if (x->shape.rank < 3) graph_fail(g, "needs at least 3 dimensions, not %s", node_type_text(g, x));
  int last = x->shape.rank - 1;
  int64_t dims = arg_int(call, "dims"), features = node_dim(x, last);
  if (dims <= 0 || dims % 2 || dims > features)
    graph_fail(g, "'dims' must be even, positive and within the last axis of %s, not %" PRId64,
               node_type_text(g, x), dims);
  DType wide = dtype_widened(x->dtype);
  Node *positions = rope_positions(call, x, wide);
  Node *angles = build_multiply(g, positions, rope_rates(call, dims / 2, wide));
  Node *turned =
      turn_pairs(g, build_slice_axis(g, x, last, 0, dims, 1), angles, arg_bool(call, "traditional"));
  return build_concatenate(g, (Node *[]){turned, build_slice_axis(g, x, last, dims, features - dims, 1)}, 2,
                           last);
}

static const Op rows[] = {
    OP("fast.rms_norm", "x, weight, eps", lower_norm, .variant = PRIM_RMS_NORM),
    OP("fast.layer_norm", "x, weight, bias, eps", lower_norm, .variant = PRIM_LAYER_NORM),
    OP("fast.rope", "a, dims, *, traditional, base, scale, offset, freqs=None", lower_rope),
};

DEFINE_FAMILY(fast, rows);
