// Recipes that compute: elementwise ops, reductions, scans, sorts and products.
#include "base/numbers.h"
#include "random/generator.h"

static bool is_complex(Operand x) { return x.dtype == DT_COMPLEX64; }

static const char *draw_literal(Generator *g, Operand x) {
  return draw_word(g, dtype_is_inexact(x.dtype) || chance(g, 10) ? "0.0 -0.0 1.0 -1.0 2.0 0.5 0.1 3.0 -2.5"
                                                                 : "0 1 1 2 3 5 7 100");
}

static const char *draw_partner(Generator *g, Operand x) {
  if (chance(g, 18)) return draw_literal(g, x);
  return operand_shaped(g, chance(g, 85) ? x.dtype : draw_type(g), x.shape, true).name;
}

// "1", "(0, 2)" or "None".
static const char *draw_axes(Generator *g, Operand x) {
  if (!x.shape.rank || chance(g, 12)) return "None";
  if (chance(g, 35)) return "-1";
  if (chance(g, 50)) return EXPRESSION("%d", (int)draw_below(g, x.shape.rank));
  Text text = {.cx = g->cx};
  for (int axis = 0; axis < x.shape.rank; axis++)
    if (chance(g, 55)) text_printf(&text, "%d, ", axis);
  return EXPRESSION("(%s)", text_string(&text));
}

static const char *unary(Generator *g, Operand x) {
  const char *choices =
      is_complex(x)        ? "mx.abs mx.negative mx.conjugate mx.real mx.imag mx.square mx.exp mx.sqrt"
      : x.dtype == DT_BOOL ? "mx.logical_not mx.abs mx.stop_gradient mx.contiguous"
      : dtype_is_integer(x.dtype)
          ? "mx.abs mx.negative mx.sign mx.square mx.bitwise_invert mx.logical_not mx.contiguous"
      : chance(g, 55)
          ? "mx.abs mx.negative mx.square mx.exp mx.tanh mx.sigmoid mx.sin mx.cos mx.erf nn.relu nn.silu nn.gelu nn.gelu_approx nn.gelu_fast_approx"
          : "mx.sign mx.floor mx.ceil mx.round mx.sqrt mx.rsqrt mx.log mx.log2 mx.log10 mx.log1p mx.expm1 mx.tan mx.arcsin mx.arccos mx.arctan mx.sinh mx.cosh mx.arcsinh mx.arccosh mx.arctanh mx.erfinv mx.reciprocal mx.isnan mx.isinf nn.softplus";
  return EXPRESSION("%s(%s)", draw_word(g, choices), x.name);
}

static const char *infix(Generator *g, Operand x) {
  const char *y = draw_partner(g, x);
  const char *symbol = draw_word(g, chance(g, 70) || is_complex(x) ? "+ + + - - * * * /"
                                    : dtype_is_inexact(x.dtype)    ? "< <= > >= == != % // /"
                                                                   : "< <= > >= == != % // & | ^ << >>");
  return chance(g, 50) ? EXPRESSION("%s %s %s", x.name, symbol, y)
                       : EXPRESSION("%s %s %s", y, symbol, x.name);
}

static const char *binary(Generator *g, Operand x) {
  const char *y = draw_partner(g, x);
  if (is_complex(x)) return NULL;
  const char *name =
      draw_word(g, "maximum maximum minimum minimum power logaddexp arctan2 logical_and logical_or");
  return EXPRESSION("mx.%s(%s, %s)", name, x.name, y);
}

static const char *multiply_add(Generator *g, Operand x) {
  const char *y = draw_partner(g, x), *z = draw_partner(g, x);
  return EXPRESSION("%s * %s %s %s", x.name, y, draw_word(g, "+ -"), z);
}

static const char *where(Generator *g, Operand x) {
  const char *condition = operand_shaped(g, DT_BOOL, x.shape, true).name;
  return EXPRESSION("mx.where(%s, %s, %s)", condition, x.name, draw_partner(g, x));
}

static const char *special_values(Generator *g, Operand x) {
  if (!dtype_is_float(x.dtype)) return NULL;
  const char *threshold = draw_word(g, "0 1.5 2.5");
  return EXPRESSION("mx.where(%s > %s, %s, %s)", x.name, threshold,
                    draw_word(g, "mx.nan mx.inf -mx.inf -mx.inf -0.0"), x.name);
}

static const char *cast(Generator *g, Operand x) {
  DType dtype = chance(g, 40) ? g->main_type : draw_type(g);
  bool keeps_bits = dtype != DT_BOOL && x.dtype != DT_BOOL && !dtype_is_inexact(dtype) && chance(g, 20);
  return EXPRESSION("%s.%s(mx.%s)", x.name, keeps_bits ? "view" : "astype", dtype_name(dtype));
}

static const char *positions(Generator *g, Operand x) {
  int64_t extent = x.shape.dims[x.shape.rank - 1];
  if (x.shape.rank > 1 && chance(g, 40)) return EXPRESSION("mx.%s(%s, 1)", draw_word(g, "tril triu"), x.name);
  return EXPRESSION("%s %s mx.arange(%lld)", x.name, draw_word(g, "+ * <"), (long long)extent);
}

static const char *draw_reduction(Generator *g, Operand x, bool keeps_axes) {
  const char *keepdims = keeps_axes ? ", keepdims=True" : "";
  if (x.shape.rank && chance(g, 12)) {
    const char *name = draw_word(g, "argmax argmin");
    return EXPRESSION("mx.%s(%s, %d%s)", name, x.name, (int)draw_below(g, x.shape.rank), keepdims);
  }
  const char *axes = draw_axes(g, x);
  if (dtype_is_float(x.dtype) && chance(g, 4))
    return EXPRESSION("mx.prod(1 + %s / 64, %s%s)", x.name, axes, keepdims);
  const char *name =
      draw_word(g, dtype_is_float(x.dtype) ? "sum sum sum max max min mean mean var std logsumexp any"
                   : is_complex(x)         ? "sum sum mean max prod"
                                           : "sum sum sum max min prod any all mean");
  return EXPRESSION("mx.%s(%s, %s%s)", name, x.name, axes, keepdims);
}

static const char *reduction(Generator *g, Operand x) { return draw_reduction(g, x, chance(g, 55)); }

static const char *reduction_broadcast_back(Generator *g, Operand x) {
  const char *symbol = draw_word(g, "- - + * / ==");
  return EXPRESSION("%s %s %s", x.name, symbol, draw_reduction(g, x, true));
}

static const char *normalisation(Generator *g, Operand x) {
  if (!dtype_is_float(x.dtype)) return NULL;
  if (chance(g, 50)) return EXPRESSION("mx.softmax(%s, %s)", x.name, draw_axes(g, x));
  const char *weight =
      chance(g, 30) ? "None" : operand_shaped(g, x.dtype, SHAPE(x.shape.dims[x.shape.rank - 1]), false).name;
  if (chance(g, 50)) return EXPRESSION("mx.fast.rms_norm(%s, %s, 1e-5)", x.name, weight);
  return EXPRESSION("mx.fast.layer_norm(%s, %s, %s, 1e-5)", x.name, weight, chance(g, 50) ? weight : "None");
}

static const char *scan(Generator *g, Operand x) {
  const char *name =
      draw_word(g, dtype_is_float(x.dtype) ? "cumsum cumsum cumsum cummax cummin cumprod logcumsumexp"
                                           : "cumsum cumsum cummax cummin cumprod");
  int axis = (int)draw_below(g, x.shape.rank);
  const char *reverse = chance(g, 30) ? ", reverse=True" : "";
  return EXPRESSION("mx.%s(%s, %d%s%s)", name, x.name, axis, reverse,
                    chance(g, 25) ? ", inclusive=False" : "");
}

static const char *sort(Generator *g, Operand x) {
  const char *name = draw_word(g, "sort argsort");
  if (chance(g, 35))
    return EXPRESSION("mx.%s(%s)[..., %s]", name, x.name, draw_word(g, ":1 :3 2:8 -2: -7:-3 10:12"));
  return EXPRESSION("mx.%s(%s, %d)", name, x.name, (int)draw_below(g, x.shape.rank));
}

// The reference takes time for each term, so products have fewer terms than this many arrays have elements.
#define TERMS_PER_ELEMENT 40

static const char *product(Generator *g, Operand x) {
  if (!dtype_is_inexact(x.dtype)) return NULL;
  int rank = x.shape.rank;
  int64_t inner = x.shape.dims[rank - 1];
  int64_t columns =
      draw_extent(g, min64(g->budget / max64(inner, 1),
                           TERMS_PER_ELEMENT * min64(g->budget, 40000) / max64(shape_size(x.shape), 1)));
  if (rank > 1 && x.shape.dims[rank - 2] <= TERMS_PER_ELEMENT && chance(g, 15))
    return EXPRESSION("%s @ %s.swapaxes(-1, -2)", x.name, x.name);
  Shape shape = SHAPE(inner, columns);
  if (rank > 2 && chance(g, 50))
    shape = shape_with(g->cx, shape_with(g->cx, x.shape, rank - 2, inner), rank - 1, columns);
  if (shape_size(shape) > 3 * g->budget) return NULL;
  const char *y = operand_shaped(g, x.dtype, shape, false).name;
  if (chance(g, 55)) return EXPRESSION("%s @ %s", x.name, y);
  const char *bias = operand_shaped(g, x.dtype, SHAPE(columns), false).name;
  if (chance(g, 30)) return EXPRESSION("mx.addmm(%s, %s, %s, 0.5, 2.0)", bias, x.name, y);
  return EXPRESSION("%s(%s @ %s + %s)", is_complex(x) ? "" : draw_word(g, "nn.relu nn.gelu_approx mx.array"),
                    x.name, y, bias);
}

static const char *fourier(Generator *g, Operand x) {
  int axis = (int)draw_below(g, x.shape.rank);
  if (x.dtype == DT_FLOAT64 || shape_size(x.shape) * x.shape.dims[axis] > TERMS_PER_ELEMENT * 10000)
    return NULL;
  return EXPRESSION("mx.fft.%s(%s, axis=%d)", draw_word(g, is_complex(x) ? "fft ifft irfft" : "fft rfft"),
                    x.name, axis);
}

static const char *convolution(Generator *g, Operand x) {
  int rank = x.shape.rank;
  if (rank > 4 || !dtype_is_float(x.dtype) || shape_size(x.shape) > 10000) return NULL;
  int64_t channels = x.shape.dims[rank - 1], groups = chance(g, 25) ? gcd64(channels, 12) : 1, dims[4];
  dims[0] = groups * draw_extent(g, 20 / groups);
  for (int axis = 1; axis < rank - 1; axis++) dims[axis] = draw_between(g, 1, 3);
  dims[rank - 1] = channels / groups;
  // Finite weights: a tap that falls between the elements of a dilated input may be skipped.
  const char *w = new_input(g, x.dtype, (Shape){rank, dims}).name;
  int stride = 1 + chance(g, 30), padding = (int)draw_below(g, 3), dilation = 1 + chance(g, 20),
      spread = 1 + chance(g, 20);
  return EXPRESSION("mx.conv_general(%s, %s, %d, %d, %d, %d, %d)", x.name, w, stride, padding, dilation,
                    spread, (int)groups);
}

static const char *attention(Generator *g, Operand x) {
  if (x.shape.rank != 4 || !dtype_is_float(x.dtype) || shape_size(x.shape) > 10000) return NULL;
  const int64_t *dims = x.shape.dims;
  int64_t keys = draw_extent(g, TERMS_PER_ELEMENT);
  Shape shape = SHAPE(dims[0], chance(g, 50) ? dims[1] : 1, keys, dims[3]);
  const char *k = operand_shaped(g, x.dtype, shape, false).name,
             *v = operand_shaped(g, x.dtype, shape, false).name;
  const char *mask =
      chance(g, 60) ? draw_word(g, "None 'causal'")
                    : operand_shaped(g, chance(g, 50) ? DT_BOOL : x.dtype, SHAPE(dims[2], keys), false).name;
  return EXPRESSION("mx.fast.scaled_dot_product_attention(%s, %s, %s, scale=0.25, mask=%s)", x.name, k, v,
                    mask);
}

static const char *rotation(Generator *g, Operand x) {
  int64_t rotated = x.shape.dims[x.shape.rank - 1] / 2 * 2;
  if (!dtype_is_float(x.dtype) || !rotated) return NULL;
  return EXPRESSION("mx.fast.rope(%s, %lld, traditional=%s, base=100.0, scale=1.0, offset=2)", x.name,
                    (long long)rotated, draw_word(g, "True False"));
}

static const char *quantized_product(Generator *g, Operand x) {
  int64_t inner = x.shape.dims[x.shape.rank - 1];
  if (!dtype_is_float(x.dtype) || !inner || inner % 32 || shape_size(x.shape) > 10000) return NULL;
  int64_t rows = draw_extent(g, TERMS_PER_ELEMENT), bits = *draw_word(g, "2 3 4 4 4 5 6 8") - '0';
  const char *packed = new_input(g, DT_UINT32, SHAPE(rows, inner * bits / 32)).name;
  const char *scales = new_input(g, x.dtype, SHAPE(rows, inner / 32)).name;
  return EXPRESSION("mx.quantized_matmul(%s, %s * 123456789, %s, -2 * %s, group_size=32, bits=%d)", x.name,
                    packed, scales, scales, (int)bits);
}

// A mixture of experts: each matrix of `x` meets the weights of its expert.
static const char *expert_product(Generator *g, Operand x) {
  int64_t inner = x.shape.dims[x.shape.rank - 1], experts = draw_between(g, 1, 4);
  if (!dtype_is_float(x.dtype) || !inner || shape_size(x.shape) > 10000) return NULL;
  bool is_transposed = inner % 32 == 0 && chance(g, 70);
  int64_t rows = is_transposed ? draw_between(g, 1, 70) : inner,
          length = is_transposed ? inner : 32 * draw_between(g, 1, 3);
  if (rows * length > 20000) return NULL;
  const char *indices =
      EXPRESSION("%s %% %lld", new_input(g, DT_UINT32, (Shape){x.shape.rank - 2, x.shape.dims}).name,
                 (long long)experts);
  if (chance(g, 40))
    return EXPRESSION("mx.gather_mm(%s, %s%s, rhs_indices=%s)", x.name,
                      new_input(g, x.dtype, SHAPE(experts, rows, length)).name,
                      is_transposed ? ".swapaxes(1, 2)" : "", indices);
  int64_t bits = *draw_word(g, "2 3 4 4 4 5 6 8") - '0';
  const char *packed = new_input(g, DT_UINT32, SHAPE(experts, rows, length * bits / 32)).name;
  const char *scales = new_input(g, x.dtype, SHAPE(experts, rows, length / 32)).name;
  return EXPRESSION(
      "mx.gather_qmm(%s, %s * 123456789, %s, -2 * %s, rhs_indices=%s, transpose=%s, group_size=32, bits=%d)",
      x.name, packed, scales, scales, indices, is_transposed ? "True" : "False", (int)bits);
}

static const char *noise(Generator *g, Operand x) {
  const char *key = new_input(g, DT_UINT32, SHAPE(2)).name;
  return EXPRESSION("%s * mx.random.%s(shape=%s, key=%s)", x.name, draw_word(g, "uniform normal bernoulli"),
                    shape_text(g->cx, x.shape), key);
}

const RecipeRow arithmetic_recipes[] = {
    {unary, 12, 0},
    {infix, 24, 0},
    {binary, 5, 0},
    {multiply_add, 3, 0},
    {where, 4, 0},
    {special_values, 1, 0},
    {cast, 8, 0},
    {positions, 2, 1},
    {reduction, 14, 1},
    {reduction_broadcast_back, 9, 1},
    {normalisation, 5, 1},
    {scan, 5, 1},
    {sort, 2, 1},
    {product, 6, 1},
    {fourier, 1, 1},
    {convolution, 3, 3},
    {attention, 6, 4},
    {attention_of_any_form, 2, 0},
    {rotation, 2, 3},
    {quantized_product, 6, 1},
    {expert_product, 2, 2},
    {noise, 1, 0},
    {0},
};
