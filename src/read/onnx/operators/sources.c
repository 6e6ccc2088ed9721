// Constants, ranges and random numbers.
#include "read/onnx/operator.h"

static Node *floats_constant(Graph *g, const OnnxAttribute *a) {
  return build_constant(g, (Tensor){DT_FLOAT32, SHAPE((int64_t)a->floats.count), a->floats.items});
}

static Node *lower_constant(OpCall *c) {
  const OnnxAttribute *tensor = attr_of_kind(c, "value", ATTRIBUTE_TENSOR);
  if (!tensor) tensor = attr_of_kind(c, "sparse_value", ATTRIBUTE_SPARSE_TENSOR);
  if (tensor) {
    c->outputs[0] = initializer_item(c->importer, tensor->tensor);
    return NULL;
  }
  if (has_attr(c, "value_float")) return build_number(c->g, DT_FLOAT32, attr_real(c, "value_float", 0));
  if (has_attr(c, "value_int")) return build_integer(c->g, DT_INT64, attr_int(c, "value_int", 0));
  if (has_attr(c, "value_floats"))
    return floats_constant(c->g, attr_of_kind(c, "value_floats", ATTRIBUTE_FLOATS));
  if (!has_attr(c, "value_ints")) graph_fail(c->g, "has no value");
  Ints list = attr_ints(c, "value_ints");
  return ints_constant(c->g, list.items, list.count);
}

static Node *lower_constant_of_shape(OpCall *c) {
  const OnnxAttribute *given = attr_of_kind(c, "value", ATTRIBUTE_TENSOR);
  Item value = given ? initializer_item(c->importer, given->tensor)
                     : (Item){.node = build_number(c->g, DT_FLOAT32, 0)};
  c->outputs[0].narrow = value.narrow;
  return build_broadcast(c->g, build_reshape(c->g, value.node, SCALAR_SHAPE),
                         to_shape(c->g, known_ints(c, required_input(c, 0))));
}

static int64_t range_count(OpCall *c, Node **bounds) {
  double count;
  if (dtype_is_integer(bounds[0]->dtype)) {
    __int128 span = (__int128)known_int(c, bounds[1]) - known_int(c, bounds[0]),
             step = known_int(c, bounds[2]);
    __int128 whole = step ? (span + step + (step < 0 ? 1 : -1)) / step : INT64_MAX;
    count = (double)whole;
  } else {
    count = ceil((known_real(c, bounds[1]) - known_real(c, bounds[0])) / known_real(c, bounds[2]));
  }
  if (!(count <= (double)MAX_ELEMENTS)) graph_fail(c->g, "the range has no end, or too many elements");
  return (int64_t)fmax(count, 0);
}

static Node *lower_range(OpCall *c) {
  Graph *g = c->g;
  Node **bounds = all_inputs(c).items;
  DType wide = dtype_widened(bounds[0]->dtype);
  Node *steps = build_astype(g, build_iota(g, range_count(c, bounds)), wide);
  Node *start = required_input_as(c, 0, SCALAR_SHAPE), *step = required_input_as(c, 2, SCALAR_SHAPE);
  return build_astype(g, build_add(g, build_multiply(g, steps, step), start), start->dtype);
}

static Node *lower_eye_like(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 2, 2);
  Node *lead = build_subtract(g, build_iota(g, node_dim(x, 1)), build_iota_along(g, node_dim(x, 0), 0, 2));
  Node *is_on = build_binary(g, PRIM_EQUAL, lead, build_integer(g, DT_INT64, attr_int(c, "k", 0)));
  return build_astype(g, is_on, attr_dtype(c, "dtype", x->dtype));
}

// Random operators follow --seed, since ONNX leaves their generator open.
static Node *uniform_draws(Graph *g, Shape shape) {
  return API(g, "random.uniform", int_value(0), int_value(1), ints_value(g->cx, shape.dims, shape.rank));
}

enum { NORMAL, UNIFORM };

static Node *lower_random(OpCall *c) {
  Graph *g = c->g;
  Node *like = optional_input(c, 0);
  Shape shape = like ? like->shape : to_shape(g, attr_ints(c, "shape"));
  Node *draws = c->variant == UNIFORM ? uniform_draws(g, shape)
                                      : API(g, "random.normal", ints_value(g->cx, shape.dims, shape.rank));
  double low = attr_real(c, c->variant == UNIFORM ? "low" : "mean", 0);
  double scale = c->variant == UNIFORM ? attr_real(c, "high", 1) - low : attr_real(c, "scale", 1);
  return build_astype(g, plus(g, times(g, draws, scale), low),
                      attr_dtype(c, "dtype", like ? like->dtype : DT_FLOAT32));
}

static Node *lower_bernoulli(OpCall *c) {
  Node *p = float_input(c, 0, 0, MAX_RANK);
  return build_astype(c->g, build_binary(c->g, PRIM_LESS, uniform_draws(c->g, p->shape), p),
                      attr_dtype(c, "dtype", p->dtype));
}

// By the Gumbel-max trick.
static Node *lower_multinomial(OpCall *c) {
  Graph *g = c->g;
  Node *logits = float_input(c, 0, 2, 2);
  int64_t dims[] = {node_dim(logits, 0), attr_count(c, "sample_size", 1, 1), node_dim(logits, 1)};
  Node *noisy =
      build_add(g, build_expand_dims(g, logits, 1), API(g, "random.gumbel", ints_value(g->cx, dims, 3)));
  return build_astype(g, entry_at(g, build_reduce(g, REDUCER_ARGMAX, noisy, axis_bit(2)), 2, 0),
                      attr_dtype(c, "dtype", DT_INT32));
}

static Node *lower_dropout(OpCall *c) {
  Graph *g = c->g;
  Node *x = required_input(c, 0), *ratio = optional_input_as(c, 1, SCALAR_SHAPE),
       *trains = optional_input_as(c, 2, SCALAR_SHAPE);
  double flag;
  if (!trains || (constant_real(c, trains, &flag) && !flag)) {
    set_output(c, 1, build_full(g, c->opset < 10 ? x->dtype : DT_BOOL, x->shape, 1));
    return x;
  }
  ratio = kept_where(g, trains, ratio ? build_widened(g, ratio) : build_number(g, DT_FLOAT32, 0.5));
  Node *is_kept = build_binary(g, PRIM_GREATER_EQUAL, uniform_draws(g, x->shape), ratio);
  set_output(c, 1, is_kept);
  return build_astype(g, kept_where(g, is_kept, build_divide(g, x, one_minus(g, ratio))), x->dtype);
}

static const OperatorRule rows[] = {
    OPERATOR("Constant", 0, 0, "value sparse_value value_float value_floats value_int value_ints",
             lower_constant),
    OPERATOR("ConstantOfShape", 1, 1, "value", lower_constant_of_shape),
    OPERATOR("Range", 3, 3, "stash_type", lower_range),
    OPERATOR("EyeLike", 1, 1, "dtype k", lower_eye_like),
    OPERATOR("RandomNormal", 0, 0, "dtype mean scale seed shape", lower_random, .variant = NORMAL),
    OPERATOR("RandomNormalLike", 1, 1, "dtype mean scale seed", lower_random, .variant = NORMAL),
    OPERATOR("RandomUniform", 0, 0, "dtype low high seed shape", lower_random, .variant = UNIFORM),
    OPERATOR("RandomUniformLike", 1, 1, "dtype low high seed", lower_random, .variant = UNIFORM),
    OPERATOR("Bernoulli", 1, 1, "dtype seed", lower_bernoulli),
    OPERATOR("Multinomial", 1, 1, "dtype sample_size seed", lower_multinomial),
    OPERATOR("Dropout", 1, 3, "ratio seed", lower_dropout),
};
DEFINE_OPERATORS(sources, rows);
