// MLX's quantised formats: packing, unpacking and products with packed weights.
#include <inttypes.h>

#include "graph/arithmetic.h"
#include "graph/packed/bits.h"
#include "graph/packed/floats.h"
#include "graph/packed/formats.h"
#include "ops/linalg/matrix.h"
#include "ops/lowering.h"

typedef struct {
  PackedForm form;            // the default in the affine mode, and the only one in the others
  const SmallFloat *elements; // NULL in the affine mode
  bool has_float_scales;      // E4M3, and not powers of two
} Mode;

static const Mode modes[] = {
    {{PACKED_AFFINE, .group_size = 64, .bits = 4}, NULL, false},
    {{PACKED_MXFP4, .group_size = 32, .bits = 4}, &e2m1, false},
    {{PACKED_MXFP8, .group_size = 32, .bits = 8}, &e4m3, false},
    {{PACKED_NVFP4, .group_size = 16, .bits = 4}, &e2m1, true},
};

static const char *mode_name(const Mode *mode) { return packed_info[mode->form.format].name; }

// Packed weights. `biases` and `global_scale` may be NULL.
typedef struct {
  Mode mode;
  Node *words, *scales, *biases, *global_scale;
} Packed;

static int32_t read_setting(const Call *call, const Mode *mode, const char *name, int32_t usual,
                            int32_t most) {
  int64_t value = arg_given(call, name) ? arg_int(call, name) : usual;
  if (mode->elements && value != usual)
    graph_fail(call->g, "'%s' must be %d in the mode %s, not %" PRId64, name, usual, mode_name(mode), value);
  if (value < 1 || value > most)
    graph_fail(call->g, "'%s' must be from 1 to %d, not %" PRId64, name, most, value);
  return value;
}

static Mode read_mode(const Call *call) {
  const char *names[COUNT_OF(modes) + 1] = {0};
  for (size_t i = 0; i < COUNT_OF(modes); i++) names[i] = mode_name(&modes[i]);
  Mode mode = modes[arg_choice(call, "mode", names)];
  mode.form.group_size = read_setting(call, &mode, "group_size", mode.form.group_size, INT32_MAX);
  mode.form.bits = read_setting(call, &mode, "bits", mode.form.bits, 8);
  return mode;
}

// The forms that `quantize` makes.
static bool is_usual_affine(PackedForm form) {
  return form.bits != 7 && (form.group_size == 32 || form.group_size == 64 || form.group_size == 128);
}

static void need_float(Graph *g, DType dtype, const char *what) {
  if (!dtype_is_float(dtype)) graph_fail(g, "%s must be a real float type, not %s", what, dtype_name(dtype));
}

// The factor of all scales, for each matrix of a batch; NULL if there is none.
static Node *read_global_scale(const Call *call, const Mode *mode, Shape batch) {
  Graph *g = call->g;
  Node *largest = arg_optional_array(call, "global_scale");
  if (!largest) return NULL;
  if (!mode->has_float_scales)
    graph_fail(g, "'global_scale' belongs to the mode nvfp4, not to %s", mode_name(mode));
  if (largest->dtype != DT_FLOAT32 || node_size(largest) != shape_size(batch))
    graph_fail(g, "'global_scale' must be %s, not %s", type_text(g->cx, DT_FLOAT32, batch),
               node_type_text(g, largest));
  Node *factor =
      build_with_number(g, PRIM_DIVIDE, build_reshape(g, largest, batch), e4m3.largest * e2m1.largest);
  return matrix_column(g, matrix_column(g, factor));
}

static Node *decoded_scales(Graph *g, const Packed *p) {
  Node *scales =
      p->mode.has_float_scales ? build_decode_float(g, e4m3, p->scales) : build_decode_power(g, p->scales);
  return p->global_scale ? build_multiply(g, scales, p->global_scale) : scales;
}

// The inverse of build_unpack.
static Node *pack(Graph *g, Node *codes, int bits, Shape shape) {
  bool straddles = 32 % bits;
  int64_t per_run = straddles ? 8 : 32 / bits;
  DType run = straddles ? DT_UINT64 : DT_UINT32;
  codes = build_reshape(g, build_astype(g, codes, run), SHAPE(node_size(codes) / per_run, per_run));
  Node *places = times(g, build_astype(g, build_iota(g, per_run), run), bits);
  Node *runs = summed(g, build_binary(g, PRIM_LEFT_SHIFT, codes, places), axis_bit(1));
  if (!straddles) return build_reshape(g, runs, shape);
  Node *bytes =
      build_binary(g, PRIM_RIGHT_SHIFT, runs, times(g, build_astype(g, build_iota(g, bits), run), 8));
  bytes = build_reshape(g, build_astype(g, bytes, DT_UINT8), SHAPE(node_size(bytes)));
  return build_reshape(g, build_view(g, bytes, DT_UINT32), shape);
}

// The end of the range that is farther from zero is exact, and so is zero. Gives the codes of `groups`.
static Node *quantize_affine(Graph *g, Node *groups, Packed *p) {
  double top = (1 << p->mode.form.bits) - 1;
  Node *least = build_reduce(g, REDUCER_MIN, groups, axis_bit(1));
  Node *most = build_reduce(g, REDUCER_MAX, groups, axis_bit(1));
  Node *step = build_with_number(g, PRIM_DIVIDE, build_subtract(g, most, least), top);
  p->scales = build_with_number(g, PRIM_MAXIMUM, step, 1e-7);
  p->biases = least;
  if (top > 1) {
    Node *from_least =
        build_binary(g, PRIM_GREATER, build_unary(g, PRIM_ABS, least), build_unary(g, PRIM_ABS, most));
    Node *edge = build_select(g, from_least, least, most);
    step = build_select(g, from_least, p->scales, negated(g, p->scales));
    Node *steps = build_unary(g, PRIM_ROUND, build_divide(g, edge, step)), *at_zero = is_zero(g, steps);
    p->scales = build_select(g, at_zero, step, build_divide(g, edge, steps));
    p->biases = replaced_where(g, at_zero, edge, 0);
  }
  Node *codes = build_unary(g, PRIM_ROUND, build_divide(g, build_subtract(g, groups, p->biases), p->scales));
  return build_stop_gradient(
      g, build_with_number(g, PRIM_MINIMUM, build_with_number(g, PRIM_MAXIMUM, codes, 0), top));
}

static Node *quantize_to_floats(Graph *g, Node *groups, Packed *p) {
  groups = build_astype(g, groups, DT_FLOAT32);
  Node *largest = build_reduce(g, REDUCER_MAX, build_unary(g, PRIM_ABS, groups), axis_bit(1));
  Node *scales = build_with_number(g, PRIM_DIVIDE, largest, p->mode.elements->largest);
  if (p->global_scale) scales = build_divide(g, scales, p->global_scale);
  p->scales = p->mode.has_float_scales ? build_encode_float(g, e4m3, scales) : build_encode_power(g, scales);
  scales = decoded_scales(g, p);
  return build_encode_float(g, *p->mode.elements,
                            replaced_where(g, is_zero(g, scales), build_divide(g, groups, scales), 0));
}

static Value lower_quantize(const Call *call) {
  Graph *g = call->g;
  Node *w = arg_array(call, "w");
  Packed p = {.mode = read_mode(call)};
  p.global_scale = read_global_scale(call, &p.mode, SCALAR_SHAPE);
  PackedForm form = p.mode.form;
  need_float(g, w->dtype, "the type of 'w'");
  if (!p.mode.elements && !is_usual_affine(form))
    graph_fail(
        g, "the affine mode takes groups of 32, 64 or 128 and 1 to 6 or 8 bits, not groups of %d and %d bits",
        form.group_size, form.bits);
  if (w->shape.rank < 2 || node_dim(w, -1) % form.group_size)
    graph_fail(g, "needs at least 2 dimensions, the last a multiple of the group size %d, not %s",
               form.group_size, node_type_text(g, w));

  int last = w->shape.rank - 1;
  Node *groups =
      build_reshape(g, build_widened(g, w), SHAPE(node_size(w) / form.group_size, form.group_size));
  Node *codes = p.mode.elements ? quantize_to_floats(g, groups, &p) : quantize_affine(g, groups, &p);
  Shape per_group = shape_with(g->cx, w->shape, last, node_dim(w, last) / form.group_size);
  Node *results[] = {
      pack(g, codes, form.bits, shape_with(g->cx, w->shape, last, node_dim(w, last) * form.bits / 32)),
      build_reshape(g, build_astype(g, p.scales, p.mode.elements ? DT_UINT8 : w->dtype), per_group),
      p.biases ? build_reshape(g, build_astype(g, p.biases, w->dtype), per_group) : NULL,
  };
  return arrays_value(g->cx, VALUE_LIST, results, p.biases ? 3 : 2);
}

static void check_packed_shapes(Graph *g, const Packed *p) {
  Shape shape = p->words->shape;
  PackedForm form = p->mode.form;
  if (p->words->dtype != DT_UINT32 || shape.rank < 2)
    graph_fail(g, "'w' must be uint32 with at least 2 dimensions, not %s", node_type_text(g, p->words));
  Shape per_group =
      shape_with(g->cx, shape, shape.rank - 1, unpacked_length(p->mode.form, p->words) / form.group_size);
  if (node_dim(p->words, -1) * 32 % ((int64_t)form.bits * form.group_size) ||
      !shape_equal(p->scales->shape, per_group))
    graph_fail(g, "the scales %s do not fit the weights %s with %d bits and groups of %d",
               node_type_text(g, p->scales), node_type_text(g, p->words), form.bits, form.group_size);
  if (p->biases && !shape_equal(p->biases->shape, per_group))
    graph_fail(g, "the biases %s must have the shape of the scales %s", node_type_text(g, p->biases),
               node_type_text(g, p->scales));
}

// In the affine mode, scales and biases come back in one type.
static Packed read_packed(const Call *call) {
  Graph *g = call->g;
  Packed p = {read_mode(call), arg_array(call, "w"), arg_array(call, "scales"),
              arg_optional_array(call, "biases"), NULL};
  if (!p.biases == !p.mode.elements)
    graph_fail(g, "the mode %s %s 'biases'", mode_name(&p.mode), p.biases ? "takes no" : "needs");
  check_packed_shapes(g, &p);
  if (p.mode.elements) {
    if (p.scales->dtype != DT_UINT8)
      graph_fail(g, "'scales' must be uint8 in the mode %s, not %s", mode_name(&p.mode),
                 node_type_text(g, p.scales));
    return p;
  }
  DType dtype = dtype_promote(p.scales->dtype, p.biases->dtype);
  need_float(g, dtype, "the type of the scales and biases");
  p.scales = build_astype(g, p.scales, dtype);
  p.biases = build_astype(g, p.biases, dtype);
  return p;
}

// In a widened type.
static Node *decode(Graph *g, const Packed *p) {
  Node *values = build_dequantize(g, p->mode.form, (Node *[]){p->words, p->scales, p->biases});
  return p->global_scale ? build_multiply(g, values, p->global_scale) : values;
}

static Node *lower_dequantize(const Call *call) {
  Packed p = read_packed(call);
  p.global_scale = read_global_scale(call, &p.mode, SCALAR_SHAPE);
  DType dtype = arg_dtype(call, "dtype", p.mode.elements ? DT_BFLOAT16 : p.scales->dtype);
  need_float(call->g, dtype, "'dtype'");
  return build_astype(call->g, decode(call->g, &p), dtype);
}

// The other operand of a product, in the result's type.
static Node *read_rows(const Call *call, const Packed *p, int least_rank) {
  Graph *g = call->g;
  Node *x = arg_array(call, "x");
  DType dtype = p->mode.elements ? x->dtype : dtype_promote(x->dtype, p->scales->dtype);
  need_float(g, dtype, "the type of 'x'");
  if (x->shape.rank < least_rank)
    graph_fail(g, "'x' needs at least %d dimensions, not %s", least_rank, node_type_text(g, x));
  int64_t inner =
      arg_bool(call, "transpose") ? unpacked_length(p->mode.form, p->words) : node_dim(p->words, -2);
  if (node_dim(x, -1) != inner)
    graph_fail(g, "the last axis of %s must be %" PRId64 " to fit the weights %s", node_type_text(g, x),
               inner, node_type_text(g, p->words));
  return build_astype(g, x, dtype);
}

static Node *decoded_product(Graph *g, Node *x, const Packed *p, bool transpose) {
  Node *weights = build_narrowed(g, decode(g, p), x->dtype);
  return build_matmul(g, x, transpose ? build_matrix_transpose(g, weights) : weights);
}

static Node *lower_quantized_matmul(const Call *call) {
  Graph *g = call->g;
  Packed p = read_packed(call);
  Node *x = read_rows(call, &p, p.words->shape.rank > 2 ? 2 : 1);
  Node *product = decoded_product(g, build_at_rank(g, x, 2), &p, arg_bool(call, "transpose"));
  return x->shape.rank > 1 ? product : build_squeeze(g, product, axis_bit(0));
}

// The matrices at these places of the flattened batch. Without indices or without an array, nothing changes.
static Node *gather_matrices(Graph *g, Node *a, Node *indices) {
  if (!a || !indices) return a;
  if (!dtype_is_integer(indices->dtype))
    graph_fail(g, "indices must be integers, not %s", node_type_text(g, indices));
  Shape listed =
      SHAPE(shape_size_of(a->shape, axes_below(a->shape.rank - 2)), node_dim(a, -2), node_dim(a, -1));
  return build_take(g, build_reshape(g, a, listed), indices, 0);
}

static Node *lower_gather_qmm(const Call *call) {
  Graph *g = call->g;
  Packed p = read_packed(call);
  Node *x = gather_matrices(g, read_rows(call, &p, 2), arg_optional_array(call, "lhs_indices"));
  Node *experts = arg_optional_array(call, "rhs_indices");
  Node *global_scale = gather_matrices(g, read_global_scale(call, &p.mode, matrix_batch(p.words)), experts);
  p.words = gather_matrices(g, build_packed_units(g, p.words, p.mode.form.bits), experts);
  p.scales = gather_matrices(g, p.scales, experts);
  p.biases = gather_matrices(g, p.biases, experts);
  bool transpose = arg_bool(call, "transpose");
  if (!global_scale) return decoded_product(g, x, &p, transpose);
  // On the sums, it lets the product read the weights as they are stored. Until then they may not fit
  // float16.
  Node *sums = decoded_product(g, build_widened(g, x), &p, transpose);
  return build_narrowed(g, build_multiply(g, sums, global_scale), x->dtype);
}

static Node *lower_to_fp8(const Call *call) {
  Node *x = arg_array(call, "x");
  need_float(call->g, x->dtype, "the type of 'x'");
  return build_astype(call->g, build_encode_float(call->g, e4m3, x), DT_UINT8);
}

static Node *lower_from_fp8(const Call *call) {
  Node *x = arg_array(call, "x");
  DType dtype = arg_dtype(call, "dtype", DT_BFLOAT16);
  if (x->dtype != DT_UINT8) graph_fail(call->g, "'x' must be uint8, not %s", node_type_text(call->g, x));
  need_float(call->g, dtype, "'dtype'");
  return build_astype(call->g, build_dequantize(call->g, (PackedForm){.format = PACKED_FP8}, &x), dtype);
}

#define FORM "group_size=None, bits=None, mode: str='affine'"

static const Op rows[] = {
    VALUE_OP("quantize", "w, /, " FORM ", *, global_scale=None", lower_quantize),
    OP("dequantize", "w, /, scales, biases=None, " FORM ", global_scale=None, dtype: Dtype=None",
       lower_dequantize),
    OP("quantized_matmul", "x, w, /, scales, biases=None, transpose=True, " FORM, lower_quantized_matmul),
    OP("gather_qmm",
       "x, w, /, scales, biases=None, lhs_indices=None, rhs_indices=None, transpose=True, " FORM
       ", global_scale=None, *, sorted_indices=False",
       lower_gather_qmm),
    OP("to_fp8", "x", lower_to_fp8),
    OP("from_fp8", "x, dtype: Dtype=bfloat16", lower_from_fp8),
};
DEFINE_FAMILY(quantized, rows);
