// Normalisation. Each works in the widened type and rounds once.
#include "read/onnx/operator.h"

static double epsilon(const OpCall *c) { return attr_real(c, "epsilon", 1e-5F); }

static Node *inverse_root(Graph *g, Node *variance, double eps) {
  return build_unary(g, PRIM_RSQRT, plus(g, variance, eps));
}

static Node *variance_over(Graph *g, Node *x, Axes axes) {
  return build_variance(g, x, axes, (double)shape_size_of(x->shape, axes));
}

static Node *standardised(Graph *g, Node *x, Axes axes, double eps) {
  return build_multiply(g, build_subtract(g, x, mean_over(g, x, axes)),
                        inverse_root(g, variance_over(g, x, axes), eps));
}

// Input `index` in the type of x, to stand beside its channels.
static Node *per_channel(OpCall *c, int index, const Node *x) {
  Node *vector = required_input_as(c, index, SHAPE(node_dim(x, 1)));
  return vector_along(c->g, build_astype(c->g, vector, x->dtype), 1, x->shape.rank);
}

static Node *scaled_and_shifted(OpCall *c, Node *x) {
  return build_add(c->g, build_multiply(c->g, x, per_channel(c, 1, x)), per_channel(c, 2, x));
}

// x * scale + shift as a convolution with other constant filters, if x is one that nothing else reads.
static Node *folded_into_filters(OpCall *c, Node *x, Node *scale, Node *shift) {
  Graph *g = c->g;
  if (x->prim != PRIM_TRANSPOSE || ATTRS(TransposeAttrs, x)->order[1] != x->shape.rank - 1) return NULL;
  Node *last = x->operands[0], *convolution = last->prim == PRIM_ADD ? last->operands[0] : last;
  if (convolution->prim != PRIM_CONVOLUTION || convolution->at.line != x->at.line || !is_only_reader(c, 0))
    return NULL;
  Node *filters = convolution->operands[1];
  if (!is_constant(c, filters) || !is_constant(c, scale)) return NULL;
  scale = build_flatten(g, scale);
  shift = build_flatten(g, shift);
  if (last != convolution)
    shift = build_add(g,
                      build_multiply(g,
                                     build_flatten(g, last->operands[1]->prim == PRIM_BROADCAST
                                                          ? last->operands[1]->operands[0]
                                                          : last->operands[1]),
                                     scale),
                      shift);
  Node scaled = *convolution;
  filters = build_astype(g, build_multiply(g, filters, vector_along(g, scale, 0, x->shape.rank)), x->dtype);
  scaled.operands = (Node *[]){convolution->operands[0], filters};
  Node *y = graph_add(g, scaled);
  y->at = convolution->at;
  y->op = convolution->op;
  return channels_first(g, build_add(g, y, build_astype(g, shift, x->dtype)));
}

static Node *running_average(OpCall *c, int index, Node *latest) {
  Graph *g = c->g;
  Node *old = required_input(c, index);
  double momentum = attr_real(c, "momentum", 0.9F);
  Node *mixed =
      build_add(g, times(g, per_channel(c, index, latest), momentum), times(g, latest, 1 - momentum));
  return build_narrowed(g, build_reshape(g, mixed, old->shape), old->dtype);
}

static Node *lower_batch_norm(OpCall *c) {
  Graph *g = c->g;
  expect_default(c, "spatial", 1);
  Node *input = float_input(c, 0, 2, MAX_RANK), *x = build_widened(g, input);
  if (attr_int(c, "training_mode", 0)) {
    Axes others = axes_below(x->shape.rank) & ~axis_bit(1);
    set_output(c, 1, running_average(c, 3, mean_over(g, x, others)));
    set_output(c, 2, running_average(c, 4, variance_over(g, x, others)));
    return build_narrowed(g, scaled_and_shifted(c, standardised(g, x, others, epsilon(c))), input->dtype);
  }
  Node *scale = build_divide(g, per_channel(c, 1, x),
                             build_unary(g, PRIM_SQRT, plus(g, per_channel(c, 4, x), epsilon(c))));
  Node *mean = per_channel(c, 3, x), *bias = per_channel(c, 2, x);
  Node *folded =
      folded_into_filters(c, input, scale, build_subtract(g, bias, build_multiply(g, mean, scale)));
  return folded ? folded
                : build_astype(g, build_add(g, build_multiply(g, build_subtract(g, x, mean), scale), bias),
                               input->dtype);
}

static Node *lower_instance_norm(OpCall *c) {
  Node *x = float_input(c, 0, 2, MAX_RANK);
  Node *y =
      standardised(c->g, build_widened(c->g, x), axes_below(x->shape.rank) & ~axes_below(2), epsilon(c));
  return build_narrowed(c->g, scaled_and_shifted(c, y), x->dtype);
}

// Before opset 21 the scale and the bias are per group.
static Node *lower_group_norm(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 2, MAX_RANK);
  int64_t groups = attr_count(c, "num_groups", 1, 0);
  if (node_dim(x, 1) % groups)
    graph_fail(g, "the channels of %s do not divide into %" PRId64 " groups", node_type_text(g, x), groups);
  Node *y = build_regroup(g, build_widened(g, x), 1, 2, SHAPE(groups, node_dim(x, 1) / groups));
  y = standardised(g, y, axes_below(y->shape.rank) & ~axes_below(2), epsilon(c));
  y = scaled_and_shifted(c, c->opset < 21 ? y : build_reshape(g, y, x->shape));
  return build_narrowed(g, build_reshape(g, y, x->shape), x->dtype);
}

// Over the axes from `axis` on, and then with a scale and perhaps a bias. All are widened.
static Node *normalised(Graph *g, Prim prim, Node *x, int axis, double eps, Node *scale, Node *bias) {
  Node *rows = build_regroup(g, x, axis, x->shape.rank, SHAPE(shape_size_of(x->shape, ~axes_below(axis))));
  Node *y = build_reshape(g, build_norm(g, prim, rows, eps), x->shape);
  y = build_multiply(g, y, build_broadcast(g, build_astype(g, scale, x->dtype), x->shape));
  return bias ? build_add(g, y, build_broadcast(g, build_astype(g, bias, x->dtype), x->shape)) : y;
}

static Node *lower_layer_norm(OpCall *c) {
  Graph *g = c->g;
  Node *input = float_input(c, 0, 1, MAX_RANK), *x = build_widened(g, input), *scale = required_input(c, 1);
  int axis = attr_axis(c, "axis", -1, x->shape.rank);
  Axes axes = axes_below(x->shape.rank) & ~axes_below(axis);
  DType stash = attr_dtype(c, "stash_type", DT_FLOAT32);
  if (c->output_count > 1 && c->variant == PRIM_LAYER_NORM) {
    set_output(c, 1, build_astype(g, mean_over(g, x, axes), stash));
    set_output(c, 2, build_astype(g, inverse_root(g, variance_over(g, x, axes), epsilon(c)), stash));
  } else if (c->output_count > 1) {
    set_output(c, 1, build_astype(g, inverse_root(g, mean_over(g, squared(g, x), axes), epsilon(c)), stash));
  }
  Node *y = normalised(g, c->variant, x, axis, epsilon(c), scale, optional_input(c, 2));
  return build_narrowed(g, y, c->variant == PRIM_LAYER_NORM ? input->dtype : scale->dtype);
}

static Node *lower_skip_norm(OpCall *c) {
  Graph *g = c->g;
  bool has_beta = c->variant == PRIM_LAYER_NORM;
  Node *x = float_input(c, 0, 1, MAX_RANK), *bias = optional_input(c, 3 + has_beta);
  Node *sum = build_astype(g, build_add(g, bias ? build_add(g, x, bias) : x, required_input(c, 1)), x->dtype);
  set_output(c, 3, sum);
  Node *y =
      normalised(g, c->variant, build_widened(g, sum), sum->shape.rank - 1, attr_real(c, "epsilon", 1e-12F),
                 required_input(c, 2), has_beta ? optional_input(c, 3) : NULL);
  return build_narrowed(g, y, x->dtype);
}

static Node *lower_embed_norm(OpCall *c) {
  enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
  Graph *g = c->g;
  Node *ids = input_of_rank(c, IDS, 2, 2), *words = float_input(c, WORDS, 2, 2),
       *positions = optional_input(c, POSITION_IDS);
  Node *sum = build_add(g, build_take(g, words, ids, 0),
                        build_take(g, input_of_rank(c, POSITIONS, 2, 2),
                                   positions ? positions : build_iota(g, node_dim(ids, 1)), 0));
  if (optional_input(c, SEGMENT_IDS))
    sum =
        build_add(g, sum, build_take(g, input_of_rank(c, SEGMENTS, 2, 2), required_input(c, SEGMENT_IDS), 0));
  Node *mask = optional_input_as(c, MASK, ids->shape);
  Node *counted = mask ? build_with_number(g, PRIM_EQUAL, mask, 1) : build_full(g, DT_BOOL, ids->shape, 0);
  set_output(c, 1, entry_at(g, summed(g, build_astype(g, counted, DT_INT32), axis_bit(1)), 1, 0));
  set_output(c, 2, sum);
  Node *y = normalised(g, PRIM_LAYER_NORM, build_widened(g, sum), sum->shape.rank - 1,
                       attr_real(c, "epsilon", 1e-12F), required_input(c, GAMMA), required_input(c, BETA));
  return build_narrowed(g, y, words->dtype);
}

static Node *lower_mean_variance_norm(OpCall *c) {
  Graph *g = c->g;
  Node *input = float_input(c, 0, 1, MAX_RANK), *x = build_widened(g, input);
  Axes axes =
      to_axes(g, has_attr(c, "axes") ? attr_ints(c, "axes") : (Ints){(int64_t[]){0, 2, 3}, 3}, x->shape.rank);
  if (!axes) axes = axes_below(x->shape.rank);
  Node *deviation =
      plus(g, build_unary(g, PRIM_SQRT, variance_over(g, x, axes)), attr_real(c, "epsilon", 1e-9F));
  return build_narrowed(g, build_divide(g, build_subtract(g, x, mean_over(g, x, axes)), deviation),
                        input->dtype);
}

// Dividing by the largest element first keeps the squares in range.
static Node *lower_lp_norm(OpCall *c) {
  Graph *g = c->g;
  Node *input = float_input(c, 0, 1, MAX_RANK), *x = build_widened(g, input);
  Axes axes = axis_bit(attr_axis(c, "axis", -1, x->shape.rank));
  double p = (double)attr_count(c, "p", 1, 2);
  Node *largest = build_reduce(g, REDUCER_MAX, build_abs(g, x), axes), *is_nought = is_zero(g, largest);
  Node *is_ordinary =
      build_and(g, build_not(g, is_nought), build_with_number(g, PRIM_LESS, largest, INFINITY));
  x = build_divide(g, x, replaced_where(g, build_not(g, is_ordinary), largest, 1));
  Node *norm = build_with_number(
      g, PRIM_POWER, summed(g, build_with_number(g, PRIM_POWER, build_abs(g, x), p), axes), 1 / p);
  return build_narrowed(g, replaced_where(g, is_nought, build_divide(g, x, norm), 0), input->dtype);
}

static const OperatorRule rows[] = {
    OPERATOR("BatchNormalization", 5, 5, "epsilon momentum spatial training_mode", lower_batch_norm),
    OPERATOR("InstanceNormalization", 3, 3, "epsilon", lower_instance_norm),
    OPERATOR("GroupNormalization", 3, 3, "epsilon num_groups stash_type", lower_group_norm),
    OPERATOR("LayerNormalization", 2, 3, "axis epsilon stash_type", lower_layer_norm,
             .variant = PRIM_LAYER_NORM),
    OPERATOR("RMSNormalization", 2, 2, "axis epsilon stash_type", lower_layer_norm, .variant = PRIM_RMS_NORM),
    OPERATOR("MeanVarianceNormalization", 1, 1, "axes epsilon", lower_mean_variance_norm),
    OPERATOR("LpNormalization", 1, 1, "axis p", lower_lp_norm),
    OPERATOR("SimplifiedLayerNormalization", 2, 2, "axis epsilon stash_type", lower_layer_norm,
             .variant = PRIM_RMS_NORM),
    OPERATOR("com.microsoft.SkipLayerNormalization", 3, 5, "epsilon", lower_skip_norm,
             .variant = PRIM_LAYER_NORM),
    OPERATOR("com.microsoft.SkipSimplifiedLayerNormalization", 3, 4, "epsilon", lower_skip_norm,
             .variant = PRIM_RMS_NORM),
    OPERATOR("com.microsoft.EmbedLayerNormalization", 7, 9, "epsilon mask_index_type", lower_embed_norm),
};
DEFINE_OPERATORS(norms, rows);
