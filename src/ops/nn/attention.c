// Attention, and the gated delta rule of linear attention.
#include <inttypes.h>
#include <math.h>

#include "graph/arithmetic.h"
#include "graph/attention/build.h"
#include "graph/decompose_gated_delta.h"
#include "ops/table.h"

enum { OF_MLX, OF_EXT };

typedef struct {
  Node *q, *k, *v;
  Node *mask, *sinks, *offsets; // NULL if absent
  DType dtype;
  AttentionAttrs attrs;
} Request;

_Noreturn static void fail_operands(Graph *g, const Request *r, const char *need) {
  graph_fail(g, "%s, but q is %s, k is %s and v is %s", need, node_type_text(g, r->q),
             node_type_text(g, r->k), node_type_text(g, r->v));
}

static Request read_operands(const Call *call) {
  Request r = {.q = arg_array(call, "q"), .k = arg_array(call, "k"), .v = arg_array(call, "v")};
  r.dtype = dtype_promote(r.q->dtype, dtype_promote(r.k->dtype, r.v->dtype));
  if (r.q->shape.rank != 4 || r.k->shape.rank != 4 || r.v->shape.rank != 4)
    fail_operands(call->g, &r, "needs arrays of 4 dimensions");
  if (!dtype_is_float(r.dtype)) fail_operands(call->g, &r, "needs real floats");
  if (node_dim(r.q, 0) != node_dim(r.k, 0) || node_dim(r.q, 0) != node_dim(r.v, 0))
    fail_operands(call->g, &r, "the batch sizes must be equal");
  if (node_dim(r.q, 3) != node_dim(r.k, 3))
    fail_operands(call->g, &r, "the last axes of q and k must be equal");
  return r;
}

// MLX refuses a mask or sinks of a wider type; ext.attention widens the rest to it.
static void admit_type(const Call *call, Request *r, const Node *extra, const char *name) {
  DType both = dtype_promote(r->dtype, extra->dtype);
  if (both != r->dtype && (call->variant == OF_MLX || !dtype_is_float(both)))
    graph_fail(call->g, "'%s' is %s, which does not promote to the result's %s", name,
               node_type_text(call->g, extra), dtype_name(r->dtype));
  r->dtype = both;
}

static void read_mask(const Call *call, Request *r) {
  if (arg(call, "mask").kind == VALUE_STRING) {
    arg_choice(call, "mask", CHOICES("causal"));
    r->attrs.causal = true;
    return;
  }
  if (!(r->mask = arg_optional_array(call, "mask"))) return;
  admit_type(call, r, r->mask, "mask");
  Shape scores = shape_with(call->cx, r->q->shape, 3, node_dim(r->k, 2)), both;
  if (!shape_broadcast(call->cx, r->mask->shape, scores, &both) || !shape_equal(both, scores))
    graph_fail(call->g, "the mask %s does not broadcast to the scores' shape %s",
               node_type_text(call->g, r->mask), shape_text(call->cx, scores));
  if (r->mask->dtype != DT_BOOL) r->mask = build_astype(call->g, r->mask, r->dtype);
  r->mask = build_broadcast(call->g, r->mask, scores);
}

static Request read_attention(const Call *call) {
  Graph *g = call->g;
  Request r = read_operands(call);
  if (node_dim(r.k, 1) != node_dim(r.v, 1) || node_dim(r.k, 2) != node_dim(r.v, 2))
    fail_operands(g, &r, "k and v must have the same heads and length");
  if (!node_dim(r.k, 1) || node_dim(r.q, 1) % node_dim(r.k, 1))
    fail_operands(g, &r, "the heads of q must be a multiple of those of k");
  r.attrs.scale = arg_float(call, "scale");
  r.attrs.offset = node_dim(r.k, 2) - node_dim(r.q, 2);
  read_mask(call, &r);
  if (!(r.sinks = arg_optional_array(call, "sinks"))) return r;
  if (!shape_equal(r.sinks->shape, SHAPE(node_dim(r.q, 1))))
    graph_fail(g, "'sinks' must have one entry for each head of %s, not be %s", node_type_text(g, r.q),
               node_type_text(g, r.sinks));
  if (call->variant == OF_MLX) admit_type(call, &r, r.sinks, "sinks");
  r.sinks = build_astype(g, r.sinks, dtype_widened(r.dtype));
  return r;
}

static Node *build_attention(Graph *g, Request r) {
  Shape shape = shape_with(g->cx, r.q->shape, 3, node_dim(r.v, 3));
  if (!node_size(r.v) || !shape_size(shape)) return build_full(g, r.dtype, shape, 0);
  if (!node_dim(r.q, 3)) fail_operands(g, &r, "the last axes of q and k must not be empty");
  AttentionOperands operands = {build_astype(g, r.q, r.dtype),
                                build_astype(g, r.k, r.dtype),
                                build_astype(g, r.v, r.dtype),
                                .mask = r.mask,
                                .sinks = r.sinks,
                                .offsets = r.offsets};
  return build_attention_of(g, operands, r.attrs);
}

static int64_t arg_int_from(const Call *call, const char *name, int64_t least) {
  int64_t value = arg_int(call, name);
  if (value < least || value > INT32_MAX)
    graph_fail(call->g, "'%s' must be from %" PRId64 " to %d, not %" PRId64, name, least, INT32_MAX, value);
  return value;
}

// Hides the keys that lie a whole window or more after their query.
static void hide_far_future(Graph *g, Request *r) {
  int64_t queries = node_dim(r->q, 2), keys = node_dim(r->k, 2);
  if (r->attrs.causal || r->attrs.window >= queries) return;
  Node *lead = build_subtract(g, build_iota(g, keys), build_iota_along(g, queries, 0, 2));
  Node *near = build_with_number(g, PRIM_LESS, lead, r->attrs.offset + r->attrs.window);
  if (r->mask) {
    Node *hidden = build_number(g, r->mask->dtype, r->mask->dtype == DT_BOOL ? 0 : -INFINITY);
    near = build_select(g, near, r->mask, hidden);
  }
  r->mask = build_broadcast(g, near, shape_with(g->cx, r->q->shape, 3, keys));
}

static Node *lower_sdpa(const Call *call) {
  Request r = read_attention(call);
  if (arg_int(call, "window_size") != -1) {
    r.attrs.window = arg_int_from(call, "window_size", 1);
    hide_far_future(call->g, &r);
  }
  return build_attention(call->g, r);
}

// As int32 [B]. A position that does not fit saturates.
static Node *read_offsets(const Call *call, int64_t batch) {
  Graph *g = call->g;
  Node *offsets = arg_operand(call, "offset");
  if (!dtype_is_integer(offsets->dtype) || (node_size(offsets) != 1 && node_size(offsets) != batch))
    graph_fail(g, "'offset' must hold one integer, or one for each of the %" PRId64 " sequences, not be %s",
               batch, node_type_text(g, offsets));
  if (dtype_promote(offsets->dtype, DT_INT32) != DT_INT32) offsets = build_astype(g, offsets, DT_FLOAT64);
  offsets = build_reshape(g, build_astype(g, offsets, DT_INT32), SHAPE(node_size(offsets)));
  return build_broadcast(g, offsets, SHAPE(batch));
}

static Node *lower_ext_attention(const Call *call) {
  Request r = read_attention(call);
  if (arg(call, "offset").kind == VALUE_ARRAY)
    r.offsets = read_offsets(call, node_dim(r.q, 0));
  else if (arg_given(call, "offset"))
    r.attrs.offset = arg_int_from(call, "offset", -INT32_MAX);
  if (arg_given(call, "window")) r.attrs.window = arg_int_from(call, "window", 1);
  if (arg_given(call, "softcap")) {
    r.attrs.softcap = fabs(arg_float(call, "softcap"));
    if (!isnormal(r.attrs.softcap)) graph_fail(call->g, "'softcap' must be finite and not zero");
  }
  return build_astype(call->g, build_attention(call->g, r),
                      dtype_is_float(r.q->dtype) ? r.q->dtype : r.dtype);
}

static Node *real_argument(const Call *call, const char *name, Shape shape) {
  Node *x = arg_array(call, name);
  if (x->dtype == DT_COMPLEX64)
    graph_fail(call->g, "'%s' must be real, not %s", name, node_type_text(call->g, x));
  Shape both;
  if (x->shape.rank != shape.rank || !shape_broadcast(call->cx, x->shape, shape, &both) ||
      !shape_equal(both, shape))
    graph_fail(call->g, "'%s' must have the shape %s, not be %s", name, shape_text(call->cx, shape),
               node_type_text(call->g, x));
  return build_broadcast(call->g, x, shape);
}

// The operands of GATED_DELTA, in its order.
enum { QUERY, KEY, VALUE, DECAY, RATE, STATE, DELTA_OPERANDS };

// Each keeps its own type.
static void read_delta_operands(const Call *call, const char *decay, const char *state, Node **operands) {
  Graph *g = call->g;
  Request r = read_operands(call);
  if (!shape_equal(r.q->shape, r.k->shape) || node_dim(r.q, 1) != node_dim(r.v, 1))
    fail_operands(g, &r, "q and k must have one shape, and v their length");
  if (!node_dim(r.k, 2) || node_dim(r.v, 2) % node_dim(r.k, 2))
    fail_operands(g, &r, "the heads of v must be a multiple of those of k");
  Shape per_head = {3, r.v->shape.dims}, per_feature = shape_with(g->cx, r.v->shape, 3, node_dim(r.k, 3));
  Shape of_state = SHAPE(node_dim(r.v, 0), node_dim(r.v, 2), node_dim(r.v, 3), node_dim(r.k, 3));
  operands[QUERY] = r.q;
  operands[KEY] = r.k;
  operands[VALUE] = r.v;
  operands[DECAY] =
      real_argument(call, decay, arg_array(call, decay)->shape.rank == 4 ? per_feature : per_head);
  operands[RATE] = real_argument(call, "beta", per_head);
  operands[STATE] =
      arg_given(call, state) ? real_argument(call, state, of_state) : build_full(g, DT_FLOAT32, of_state, 0);
}

static void build_gated_delta(Graph *g, DType dtype, Node **operands, Node **results) {
  for (int i = 0; i < DELTA_OPERANDS; i++) operands[i] = build_astype(g, operands[i], dtype);
  if (dtype != DT_FLOAT32 || operands[DECAY]->shape.rank == 4 || !node_size(operands[VALUE]) ||
      !node_size(operands[STATE])) {
    build_gated_delta_steps(g, operands, results);
    return;
  }
  ArrayType types[] = {{DT_FLOAT32, operands[VALUE]->shape}, {DT_FLOAT32, operands[STATE]->shape}};
  Node *node = graph_add(g, (Node){.prim = PRIM_GATED_DELTA,
                                   .operand_count = DELTA_OPERANDS,
                                   .operands = operands,
                                   .result_count = COUNT_OF(types),
                                   .results = types});
  for (size_t i = 0; i < COUNT_OF(types); i++) results[i] = build_result(g, node, i);
}

static Value lower_ext_gated_delta(const Call *call) {
  Node *operands[DELTA_OPERANDS], *results[2];
  read_delta_operands(call, "g", "state", operands);
  DType dtype = DT_FLOAT32;
  for (int i = QUERY; i <= KEY; i++) operands[i] = build_astype(call->g, operands[i], dtype);
  for (int i = VALUE; i < DELTA_OPERANDS; i++) dtype = dtype_promote(dtype, operands[i]->dtype);
  build_gated_delta(call->g, dtype, operands, results);
  results[0] = build_astype(call->g, results[0], arg_array(call, "q")->dtype);
  return arrays_value(call->cx, VALUE_TUPLE, results, COUNT_OF(results));
}

// A token that is left out has no decay and is otherwise zero, so it keeps the state and reads zeros.
static void leave_out_tokens(Graph *g, Node **operands, Node *mask) {
  mask = is_zero(g, mask);
  for (int i = QUERY; i < STATE; i++) {
    Shape per_token = {operands[i]->shape.rank, (int64_t[]){node_dim(mask, 0), node_dim(mask, 1), 1, 1}};
    operands[i] = replaced_where(g, build_reshape(g, mask, per_token), operands[i], i == DECAY);
  }
}

static Value lower_gated_delta_update(const Call *call) {
  Node *operands[DELTA_OPERANDS], *results[2];
  read_delta_operands(call, "gamma", "initial_state", operands);
  DType dtype = at_least_float(dtype_promote(operands[QUERY]->dtype, operands[KEY]->dtype));
  if (arg_given(call, "mask"))
    leave_out_tokens(call->g, operands, real_argument(call, "mask", (Shape){2, operands[VALUE]->shape.dims}));
  build_gated_delta(call->g, dtype_widened(dtype), operands, results);
  results[0] = build_astype(call->g, results[0], dtype);
  return arrays_value(call->cx, VALUE_LIST, results, COUNT_OF(results));
}

static const Op rows[] = {
    OP("fast.scaled_dot_product_attention",
       "q, k, v, *, scale, window_size=-1, mask=None, sinks=None, force_fused=False", lower_sdpa,
       .variant = OF_MLX),
    VALUE_OP("fast.gated_delta_update", "q, k, v, gamma, beta, initial_state=None, mask=None",
             lower_gated_delta_update),
    OP("ext.attention", "q, k, v, *, scale, mask=None, sinks=None, offset=None, window=None, softcap=None",
       lower_ext_attention, .variant = OF_EXT),
    VALUE_OP("ext.gated_delta", "q, k, v, g, beta, state=None", lower_ext_gated_delta),
};
DEFINE_FAMILY(attention, rows);
