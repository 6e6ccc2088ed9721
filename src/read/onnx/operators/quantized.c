// Quantising, dequantising and packing.
#include "read/onnx/operators/quantized.h"

#include <string.h>

#include "graph/packed/bits.h"
#include "graph/packed/floats.h"

// A scale or a zero point, for all of x, each index of an axis, or each block along it.
static Node *spread(OpCall *c, Node *parameter, const Node *x) {
  Graph *g = c->g;
  int64_t block = attr_count(c, "block_size", 0, 0);
  if (node_size(parameter) == 1) return build_reshape(g, parameter, SCALAR_SHAPE);
  int axis = attr_axis(c, "axis", 1, x->shape.rank);
  int64_t extent = node_dim(x, axis);
  Shape wanted = block ? shape_with(g->cx, x->shape, axis, ceil_div(extent, block)) : SHAPE(extent);
  if (!shape_equal(parameter->shape, wanted))
    graph_fail(g, "a scale or zero point for %s must have the shape %s, but one is %s", node_type_text(g, x),
               shape_text(g->cx, wanted), node_type_text(g, parameter));
  return block ? build_slice_axis(g, build_repeat(g, parameter, axis, block), axis, 0, extent, 1)
               : vector_along(g, parameter, axis, x->shape.rank);
}

Node *saturated(Graph *g, Node *x, Item zero) {
  DType dtype = zero.node->dtype;
  if (zero.narrow == onnx_type(ONNX_E4M3))
    return build_decode_float(g, e4m3, build_encode_float(g, e4m3, build_add(g, x, zero.node)));
  if (!dtype_is_integer(dtype)) graph_fail(g, "mlxrun cannot quantise to %s", dtype_name(dtype));
  x = build_add(g, build_unary(g, PRIM_ROUND, x), zero.node);
  if (zero.narrow) {
    double count = 1 << zero.narrow->narrow_bits, least = dtype_is_signed(dtype) ? -count / 2 : 0;
    x = clamped(g, x, least, least + count - 1);
  }
  return build_astype(g, x, dtype);
}

static Node *lower_quantize(OpCall *c) {
  Graph *g = c->g;
  Node *x = required_input(c, 0), *scale = float_input(c, 1, 0, MAX_RANK);
  const OnnxType *asked =
      onnx_type(attr_int(c, "output_dtype", 0) ? attr_int(c, "output_dtype", 0) : ONNX_UINT8);
  if (asked->dtype == DT_COUNT) graph_fail(g, "'output_dtype' is %s, which mlxrun lacks", asked->name);
  Item zero = optional_input(c, 2)
                  ? c->inputs[2]
                  : (Item){build_number(g, asked->dtype, 0), .narrow = asked->narrow_bits ? asked : NULL};
  if (zero.narrow == onnx_type(ONNX_E4M3)) expect_default(c, "saturate", 1);
  zero.node = spread(c, zero.node, x);
  DType precision = attr_dtype(c, "precision", scale->dtype);
  Node *quotient = build_divide(g, build_widened(g, build_astype(g, x, precision)),
                                build_astype(g, spread(c, scale, x), precision));
  c->outputs[0].narrow = zero.narrow;
  return saturated(g, build_widened(g, build_astype(g, quotient, precision)), zero);
}

static Node *dequantized(Graph *g, Node *codes, Node *zero, Node *scale, DType dtype) {
  DType wide = dtype_widened(dtype);
  Node *x = build_astype(g, codes, wide);
  if (zero) x = build_subtract(g, x, build_astype(g, zero, wide));
  return build_astype(g, build_multiply(g, x, build_astype(g, scale, wide)), dtype);
}

static Node *lower_dequantize(OpCall *c) {
  Node *x = required_input(c, 0), *scale = float_input(c, 1, 0, MAX_RANK), *zero = optional_input(c, 2);
  return dequantized(c->g, x, zero ? spread(c, zero, x) : NULL, spread(c, scale, x),
                     attr_dtype(c, "output_dtype", scale->dtype));
}

void quantize_dynamically(Graph *g, Node *x, Node *results[3]) {
  Axes all = axes_below(x->shape.rank);
  Node *least =
      build_with_number(g, PRIM_MINIMUM, build_squeeze(g, build_reduce(g, REDUCER_MIN, x, all), all), 0);
  Node *most =
      build_with_number(g, PRIM_MAXIMUM, build_squeeze(g, build_reduce(g, REDUCER_MAX, x, all), all), 0);
  Node *range = build_subtract(g, most, least);
  Node *scale = results[1] =
      replaced_where(g, is_zero(g, range), build_with_number(g, PRIM_DIVIDE, range, 255), 1);
  results[2] =
      build_astype(g, build_unary(g, PRIM_ROUND, negated(g, build_divide(g, least, scale))), DT_UINT8);
  results[0] = saturated(g, build_divide(g, x, scale), (Item){.node = results[2]});
}

static Node *lower_dynamic_quantize(OpCall *c) {
  Node *results[3];
  quantize_dynamically(c->g, float_input(c, 0, 0, MAX_RANK), results);
  for (int i = 0; i < 3; i++) set_output(c, i, results[i]);
  return NULL;
}

// Rows are gathered as they are stored, and only those are dequantised.
static Node *lower_gather_quantized(OpCall *c) {
  Graph *g = c->g;
  Node *data = input_of_rank(c, 0, 2, MAX_RANK), *indices = required_input(c, 1),
       *zeros = optional_input(c, 3);
  int rank = data->shape.rank, bits = c->inputs[0].narrow ? 0 : (int)attr_count(c, "bits", 1, 4);
  if (attr_axis(c, "gather_axis", 0, rank) || attr_axis(c, "quantize_axis", 1, rank) != rank - 1 ||
      (bits && (8 % bits || data->dtype != DT_UINT8)))
    graph_fail(
        g, "mlxrun only gathers along the first axis, from codes of 2, 4 or 8 bits in blocks along the last");
  Node *codes = build_take(g, data, indices, 0),
       *scales = build_take(g, float_input(c, 2, rank, rank), indices, 0);
  if (zeros) zeros = build_take(g, input_of_rank(c, 3, rank, rank), indices, 0);
  if (bits) codes = build_unpack(g, codes, bits);
  if (bits)
    zeros = zeros ? build_unpack(g, zeros, bits) : build_full(g, DT_UINT8, scales->shape, 1 << (bits - 1));
  int last = codes->shape.rank - 1;
  int64_t block = attr_count(c, "block_size", 1, 128),
          length = min64(node_dim(codes, last), node_dim(build_repeat(g, scales, last, block), last));
  if (zeros) zeros = build_slice_axis(g, build_repeat(g, zeros, last, block), last, 0, length, 1);
  return dequantized(g, codes, zeros,
                     build_slice_axis(g, build_repeat(g, scales, last, block), last, 0, length, 1),
                     scales->dtype);
}

static Node *lower_dequantize_packed(OpCall *c) {
  Graph *g = c->g;
  const OnnxAttribute *format = attr_of_kind(c, "format", ATTRIBUTE_STRING);
  const char *name = format && format->strings.count ? format->strings.items[0] : "";
  if (strncmp(name, "gguf:", strlen("gguf:")) != 0) graph_fail(g, "mlxrun lacks the format '%s'", name);
  Node *values = API(g, "ext.ggml_dequantize", array_value(g->cx, input_of_rank(c, 0, 1, 1)),
                     string_value(name + strlen("gguf:")));
  return build_astype(g, build_reshape(g, values, to_shape(g, attr_ints(c, "shape"))),
                      attr_dtype(c, "output_dtype", DT_FLOAT32));
}

// `count` digits of a radix make a group, which takes `width` bits.
typedef struct {
  int64_t radix, count, width;
} Packing;

static Packing read_packing(OpCall *c) {
  Packing p = {1L << min64(attr_count(c, "bits", 1, 1), 9), 1, 0};
  if (!has_attr(c, "bits")) p = (Packing){attr_count(c, "radix", 2, 0), attr_count(c, "group_size", 1, 0), 0};
  int64_t values = 1;
  for (int64_t i = 0; i < p.count; i++)
    if (p.radix > 256 || !checked_multiply(values, p.radix, &values))
      graph_fail(c->g, "its codes or groups are too large");
  p.width = 64 - __builtin_clzll((uint64_t)values - 1);
  return p;
}

static Node *powers_of(Graph *g, int64_t radix, int64_t count) {
  int64_t powers[64] = {1};
  for (int64_t i = 1; i < count; i++) powers[i] = powers[i - 1] * radix;
  return ints_constant(g, powers, count);
}

// Each `count` digits of the last axis as one number, lowest first, with zeros to fill the last.
static Node *from_digits(Graph *g, Node *x, int64_t radix, int64_t count) {
  int last = x->shape.rank - 1;
  int64_t groups = ceil_div(node_dim(x, last), count);
  x = build_pad_axis(g, x, last, 0, groups * count - node_dim(x, last), build_number(g, x->dtype, 0));
  return entry_at(g,
                  build_dot(g, build_regroup(g, x, last, last + 1, SHAPE(groups, count)),
                            powers_of(g, radix, count), last + 1),
                  last + 1, 0);
}

static Node *to_digits(Graph *g, Node *x, int64_t radix, int64_t count) {
  int last = x->shape.rank - 1;
  Node *digits = build_with_integer(
      g, PRIM_REMAINDER, build_divide(g, build_expand_dims(g, x, last + 1), powers_of(g, radix, count)),
      radix);
  return build_regroup(g, digits, last, last + 2, SHAPE(node_dim(x, last) * count));
}

static Node *lower_pack(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 1, MAX_RANK);
  int axis = attr_axis(c, "axis", -1, x->shape.rank), last = x->shape.rank - 1;
  Packing p = read_packing(c);
  DType word = attr_dtype(c, "output_type", DT_UINT8);
  if (word != DT_UINT8 && word != DT_UINT32) graph_fail(g, "'output_type' must be uint8 or uint32");
  Node *bits = to_digits(g, from_digits(g, build_move_axis(g, x, axis, last), p.radix, p.count), 2, p.width);
  return build_move_axis(g, build_astype(g, from_digits(g, bits, 2, 8L * dtype_size(word)), word), last,
                         axis);
}

static Node *lower_unpack(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 1, MAX_RANK);
  int axis = attr_axis(c, "axis", -1, x->shape.rank), last = x->shape.rank - 1;
  Packing p = read_packing(c);
  if (x->dtype != DT_UINT8 && x->dtype != DT_UINT32)
    graph_fail(g, "needs uint8 or uint32, not %s", node_type_text(g, x));
  Node *bits = to_digits(g, build_move_axis(g, x, axis, last), 2, 8L * dtype_size(x->dtype));
  Node *codes = build_astype(g, to_digits(g, from_digits(g, bits, 2, p.width), p.radix, p.count), DT_UINT8);
  return build_move_axis(g, build_slice_axis(g, codes, last, 0, known_int(c, required_input(c, 1)), 1), last,
                         axis);
}

static const OperatorRule rows[] = {
    OPERATOR("QuantizeLinear", 2, 3, "axis block_size output_dtype precision saturate", lower_quantize,
             .flags = TAKES_NARROW),
    OPERATOR("DequantizeLinear", 2, 3, "axis block_size output_dtype", lower_dequantize,
             .flags = TAKES_NARROW),
    OPERATOR("DynamicQuantizeLinear", 1, 1, "", lower_dynamic_quantize),
    OPERATOR("DequantizePacked", 1, 1, "format output_dtype shape", lower_dequantize_packed),
    OPERATOR("Pack", 1, 1, "axis bits group_size output_type radix", lower_pack),
    OPERATOR("Unpack", 2, 2, "axis bits group_size radix", lower_unpack),
    OPERATOR("com.microsoft.QuantizeLinear", 2, 3, "axis", lower_quantize, .flags = TAKES_NARROW),
    OPERATOR("com.microsoft.DequantizeLinear", 2, 3, "axis", lower_dequantize, .flags = TAKES_NARROW),
    OPERATOR("com.microsoft.GatherBlockQuantized", 3, 4, "bits block_size gather_axis quantize_axis",
             lower_gather_quantized, .flags = TAKES_NARROW),
};
DEFINE_OPERATORS(quantized, rows);
