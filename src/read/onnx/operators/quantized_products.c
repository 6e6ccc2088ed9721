// Products of quantised operands. Those of 8-bit integers are exact: float16 holds every code, and float32
// the sums of runs short enough to stay within 2^24, which add up in int32.
#include "graph/packed/bits.h"
#include "read/onnx/operators/quantized.h"
#include "read/onnx/operators/window.h"

enum { EXACT_INT8_TERMS = 1024, EXACT_9_BIT_TERMS = 256 };

// Codes as int8, and an int32 zero point that has moved with them.
typedef struct {
  Node *codes, *zero;
} Centred;

static Centred centred(Graph *g, Node *x, Node *zero) {
  if (x->dtype != DT_INT8 && x->dtype != DT_UINT8)
    graph_fail(g, "needs 8-bit integers, not %s", node_type_text(g, x));
  zero = zero ? build_astype(g, zero, DT_INT32) : build_integer(g, DT_INT32, 0);
  if (x->dtype == DT_INT8) return (Centred){x, zero};
  return (Centred){build_astype(g, build_with_integer(g, PRIM_BITWISE_XOR, x, 128), DT_INT8),
                   plus(g, zero, -128)};
}

// A product reads its operands as they were before they were widened, and so runs on tensor cores.
static Node *float_run(Graph *g, Node *x, int axis, int64_t start, int64_t most) {
  Node *run = build_slice_axis(g, x, axis, start, min64(most, node_dim(x, axis) - start), 1);
  return build_astype(g, build_astype(g, run, DT_FLOAT16), DT_FLOAT32);
}

static Node *sums_of(Graph *g, Node *codes, int axis) {
  return summed(g, build_astype(g, codes, DT_INT32), axis_bit(axis));
}

// y - zero * sums.
static Node *less_offset(OpCall *c, Node *y, Node *zero, Node *sums) {
  Graph *g = c->g;
  Tensor value;
  bool is_nought =
      fold_whole(&c->importer->constants, g,
                 summed(g, build_astype(g, zero, DT_BOOL), axes_below(zero->shape.rank)), &value) &&
      !*(const char *)value.data;
  return is_nought ? y : build_subtract(g, y, build_multiply(g, zero, sums));
}

// A parameter for each row of a left operand comes as a vector.
static Node *per_row(Graph *g, Node *parameter) {
  return parameter && parameter->shape.rank == 1 ? build_expand_dims(g, parameter, 1) : parameter;
}

static Node *integer_product(OpCall *c, Node *left, Node *left_zero, Node *right, Node *right_zero) {
  Graph *g = c->g;
  if (!left->shape.rank || !right->shape.rank) graph_fail(g, "a scalar is no matrix");
  Centred a = centred(g, build_at_rank(g, left, 2), per_row(g, left_zero));
  Centred b = centred(g, right->shape.rank == 1 ? build_expand_dims(g, right, 1) : right, right_zero);
  int inner_a = a.codes->shape.rank - 1, inner_b = b.codes->shape.rank - 2;
  int64_t depth = node_dim(a.codes, inner_a),
          run = max64(ceil_div(depth, max64(ceil_div(depth, EXACT_INT8_TERMS), 1)), 1);
  if (depth != node_dim(b.codes, inner_b))
    graph_fail(g, "%s and %s cannot be multiplied as matrices", node_type_text(g, left),
               node_type_text(g, right));
  Node *y = NULL;
  for (int64_t start = 0; !y || start < depth; start += run) {
    Node *part = build_astype(g,
                              build_matmul(g, float_run(g, a.codes, inner_a, start, run),
                                           float_run(g, b.codes, inner_b, start, run)),
                              DT_INT32);
    y = y ? build_add(g, y, part) : part;
  }
  y = less_offset(
      c, y, a.zero,
      build_subtract(g, sums_of(g, b.codes, inner_b), build_with_integer(g, PRIM_MULTIPLY, b.zero, depth)));
  y = less_offset(c, y, b.zero, sums_of(g, a.codes, inner_a));
  int last = y->shape.rank - 1;
  return build_squeeze(
      g, y, (left->shape.rank == 1 ? axis_bit(last - 1) : 0) | (right->shape.rank == 1 ? axis_bit(last) : 0));
}

static Node *lower_matmul_integer(OpCall *c) {
  return integer_product(c, required_input(c, 0), optional_input(c, 2), required_input(c, 1),
                         optional_input(c, 3));
}

// The inputs of the QLinear operators.
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static Node *requantized(OpCall *c, Node *sums, Node *left_scale) {
  Graph *g = c->g;
  Node *scale = build_divide(g, build_multiply(g, build_widened(g, left_scale), required_input(c, B_SCALE)),
                             required_input_as(c, Y_SCALE, SCALAR_SHAPE));
  Node *scaled = build_multiply(g, build_astype(g, sums, DT_FLOAT32), build_broadcast(g, scale, sums->shape));
  return saturated(g, scaled, (Item){.node = required_input_as(c, Y_ZERO, SCALAR_SHAPE)});
}

static Node *lower_qlinear_matmul(OpCall *c) {
  Node *sums = integer_product(c, required_input(c, A), optional_input(c, A_ZERO), required_input(c, B),
                               optional_input(c, B_ZERO));
  return requantized(c, sums, per_row(c->g, required_input(c, A_SCALE)));
}

static Node *as_floats(OpCall *c, Node *sums, Node *left_scale, Node *right_scale, Node *bias) {
  Graph *g = c->g;
  Node *y = build_multiply(g, build_astype(g, sums, DT_FLOAT32),
                           build_multiply(g, per_row(g, left_scale), right_scale));
  return build_astype(g, bias ? build_add(g, y, bias) : y, right_scale->dtype);
}

static Node *lower_matmul_integer_to_float(OpCall *c) {
  Node *sums = integer_product(c, required_input(c, 0), optional_input(c, 4), required_input(c, 1),
                               optional_input(c, 5));
  return as_floats(c, sums, required_input(c, 2), required_input(c, 3), optional_input(c, 6));
}

static Node *lower_dynamic_quantize_matmul(OpCall *c) {
  Node *a[3];
  quantize_dynamically(c->g, float_input(c, 0, 1, MAX_RANK), a);
  return as_floats(c, integer_product(c, a[0], a[2], required_input(c, 1), optional_input(c, 3)), a[1],
                   required_input(c, 2), optional_input(c, 4));
}

// Channels last, with the zero point taken off, so that padding is zero.
static Node *offset_codes(Graph *g, Node *x, Node *zero, DType dtype) {
  Centred y = centred(g, x, zero ? vector_along(g, zero, 0, x->shape.rank) : NULL);
  return channels_last(g, build_subtract(g, build_astype(g, y.codes, dtype),
                                         build_broadcast(g, build_astype(g, y.zero, dtype), x->shape)));
}

// Gives int32 sums, channels last. A run is some of the channels of each group.
static Node *integer_convolution(OpCall *c, Node *x_zero, int filter_index, Node *filter_zero) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 3, MAX_SPATIAL_AXES + 2),
       *filters = input_of_rank(c, filter_index, x->shape.rank, x->shape.rank);
  int64_t groups = read_groups(c, x, filters), channels = node_dim(filters, 1);
  Window w = read_window(c, spatial_shape(x), spatial_shape(filters));
  int64_t run = EXACT_9_BIT_TERMS / shape_size(spatial_shape(filters));
  DType dtype = run ? DT_FLOAT32 : DT_FLOAT64;
  int last = x->shape.rank - 1;
  x = build_regroup(g, offset_codes(g, x, x_zero, dtype), last, last + 1, SHAPE(groups, channels));
  filters = offset_codes(g, filters, filter_zero, dtype);
  Node *y = NULL;
  for (int64_t start = 0, count; !y || start < channels; start += count) {
    count = run ? min64(run, channels - start) : channels;
    Node *inputs = build_regroup(g, build_slice_axis(g, x, last + 1, start, count, 1), last, last + 2,
                                 SHAPE(groups * count));
    Node *part = convolve(g, inputs, build_slice_axis(g, filters, last, start, count, 1), &w, groups);
    part = build_astype(g, build_unary(g, PRIM_ROUND, part), DT_INT32);
    y = y ? build_add(g, y, part) : part;
  }
  return y;
}

static Node *lower_conv_integer(OpCall *c) {
  return channels_first(
      c->g, integer_convolution(c, optional_input_as(c, 2, SCALAR_SHAPE), 1, optional_input(c, 3)));
}

static Node *lower_qlinear_conv(OpCall *c) {
  Node *sums =
      integer_convolution(c, optional_input_as(c, A_ZERO, SCALAR_SHAPE), B, optional_input(c, B_ZERO));
  Node *bias = optional_input_as(c, BIAS, SHAPE(node_dim(sums, -1)));
  return channels_first(c->g, requantized(c, bias ? build_add(c->g, sums, bias) : sums,
                                          required_input_as(c, A_SCALE, SCALAR_SHAPE)));
}

static Node *block_zero_points(OpCall *c, const Node *scales, int bits) {
  Node *given = optional_input(c, 3);
  if (!given) return build_number(c->g, scales->dtype, 1 << (bits - 1));
  if (dtype_is_float(given->dtype)) return required_input_as(c, 3, scales->shape);
  Node *packed = required_input_as(c, 3, SHAPE(node_dim(scales, 0), ceil_div(node_dim(scales, 1) * bits, 8)));
  return build_slice_axis(c->g, build_unpack(c->g, packed, bits), 1, 0, node_dim(scales, 1), 1);
}

// The codes lie as in MLX's affine mode, so they are read where they are.
static Node *lower_matmul_n_bits(OpCall *c) {
  Graph *g = c->g;
  Context *cx = g->cx;
  expect_default(c, "weight_prepacked", 0);
  int64_t depth = attr_count(c, "K", 1, 0), width = attr_count(c, "N", 1, 0),
          block = attr_count(c, "block_size", 1, 0);
  int64_t bits = attr_count(c, "bits", 1, 4), blocks = ceil_div(depth, block);
  Node *x = float_input(c, 0, 1, MAX_RANK), *stored = required_input(c, 1);
  if (optional_input(c, 4)) graph_fail(g, "mlxrun lacks 'g_idx'");
  if (node_dim(x, -1) != depth || 8 % bits || block * bits % 32 || stored->dtype != DT_UINT8)
    graph_fail(g, "%s and %s do not fit its K, bits and block size", node_type_text(g, x),
               node_type_text(g, stored));
  Node *bytes = required_input_as(c, 1, SHAPE(width, blocks * block * bits / 8));
  Node *words = stored->prim == PRIM_CONSTANT
                    ? build_constant(
                          g, (Tensor){DT_UINT32, SHAPE(width, node_dim(bytes, 1) / 4), constant_data(stored)})
                    : build_view(g, bytes, DT_UINT32);
  Node *scales = build_astype(g, required_input_as(c, 2, SHAPE(width, blocks)), x->dtype);
  Node *biases = negated(
      g, build_multiply(g, build_astype(g, block_zero_points(c, scales, (int)bits), x->dtype), scales));
  x = build_pad_axis(g, x, x->shape.rank - 1, 0, blocks * block - depth, build_number(g, x->dtype, 0));
  Node *y = API(g, "quantized_matmul", array_value(cx, x), array_value(cx, words), array_value(cx, scales),
                array_value(cx, biases), bool_value(true), int_value(block), int_value(bits));
  return optional_input(c, 5) ? build_add(g, y, required_input_as(c, 5, SHAPE(width))) : y;
}

static const OperatorRule rows[] = {
    OPERATOR("MatMulInteger", 2, 4, "", lower_matmul_integer),
    OPERATOR("QLinearMatMul", 8, 8, "", lower_qlinear_matmul),
    OPERATOR("ConvInteger", 2, 4, WINDOW_ATTRIBUTES "group", lower_conv_integer),
    OPERATOR("QLinearConv", 8, 9, WINDOW_ATTRIBUTES "group", lower_qlinear_conv),
    OPERATOR("com.microsoft.MatMulIntegerToFloat", 4, 7, "", lower_matmul_integer_to_float),
    OPERATOR("com.microsoft.DynamicQuantizeMatMul", 3, 5, "", lower_dynamic_quantize_matmul),
    OPERATOR("com.microsoft.MatMulNBits", 3, 6, "K N accuracy_level bits block_size weight_prepacked",
             lower_matmul_n_bits),
};
DEFINE_OPERATORS(quantized_products, rows);
