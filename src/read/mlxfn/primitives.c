// Every primitive that MLX can export: its state in the file, and its meaning.
#include <string.h>

#include "read/mlxfn/export.h"

#define FIELD(type_, ...)                                                                                    \
  { .type = FIELD_##type_, .name = __VA_ARGS__ }
#define BOOL(...) FIELD(BOOL, __VA_ARGS__)
#define INT(...) FIELD(I32, __VA_ARGS__)
#define INTS(name) FIELD(I32_LIST, name)
#define FLOAT(name) FIELD(F32, name)
#define SINCE(minor, patch) .since = RELEASE(0, minor, patch)

#define BEFORE(minor, patch) .before = RELEASE(0, minor, patch)

#define MEANS(operands_, meaning_) .operands = (operands_), .meaning = (meaning_)
#define UNARY(name, op)                                                                                      \
  { name, MEANS("x", "mx." op "(x)") }
#define BINARY(name, op)                                                                                     \
  { name, MEANS("a, b", "mx." op "(a, b)"), .is_elementwise = true }

#define PACKING INT("group_size"), INT("bits"), INT("mode", SINCE(29, 0))
#define PACKED "group_size=group_size, bits=bits, mode=['affine', 'mxfp4', 'mxfp8', 'nvfp4'][mode]"
#define QUANTIZE(values)                                                                                     \
  MEANS("w, *rest", "mx.quantize(" values ", " PACKED ", global_scale=rest[0] if rest else None) "           \
                    "if not dequantize else mx.dequantize(w, *rest, " PACKED ") if mode == 0 "               \
                    "else mx.dequantize(w, rest[0], " PACKED ", dtype=dtype, "                               \
                    "global_scale=rest[1] if rest[1:] else None)")
// Scales of the mx modes were the power of two with the nearest exponent. Clipping each group to what that
// scale can hold makes today's rounding up choose it too.
#define CLIPPED_TO_NEAREST_SCALES                                                                            \
  "w if mode not in (1, 2) else (lambda groups, most: (lambda scale: mx.clip(groups, -most * scale, "        \
  "most * scale))(mx.maximum((((mx.abs(groups).max(-1, keepdims=True) / most).view(mx.uint32) + "            \
  "int((2 - 2**0.5) * 2**23)) & 0x7F800000).view(mx.float32), 2.0**-127)))"                                  \
  "(mx.unflatten(w.astype(mx.float32), -1, [-1, 32]), [6, 448][mode - 1]).flatten(-2)"
#define IS_A(category) "mx.issubdtype(a.dtype, mx." category ")"
// The quotient rounded towards zero.
#define TRUNCATED                                                                                            \
  "(mx.trunc(a / b) if " IS_A("floating") " else a // b if not " IS_A(                                       \
      "signedinteger") " else a // b + ((a // b < 0) & (a % b != 0)))"
#define WINDOW INTS("start"), INTS("stop"), INTS("step")
// An absent weight or bias is exported as a scalar.
#define RMS_NORM "mx.fast.rms_norm(x, w if w.ndim else None, eps)"
#define LAYER_NORM "mx.fast.layer_norm(x, w if w.ndim else None, b if b.ndim else None, eps)"

// clang-format off
static const MlxPrimitive primitives[] = {
    UNARY("Abs", "abs"),
    BINARY("Add", "add"),
    {"AddMM", MEANS("a, b, c", "mx.addmm(c, a, b, alpha, beta)"), .state = {FLOAT("alpha"), FLOAT("beta")}},
    {"AffineQuantize", QUANTIZE("w"), .state = {PACKING, BOOL("dequantize")}},
    {"Arange", MEANS("", "mx.arange(start, stop, step, dtype)"),
     .state = {FIELD(F64, "start"), FIELD(F64, "stop"), FIELD(F64, "step")}},
    UNARY("ArcCos", "arccos"),
    UNARY("ArcCosh", "arccosh"),
    UNARY("ArcSin", "arcsin"),
    UNARY("ArcSinh", "arcsinh"),
    UNARY("ArcTan", "arctan"),
    BINARY("ArcTan2", "arctan2"),
    UNARY("ArcTanh", "arctanh"),
    {"ArgPartition", MEANS("x", "mx.argpartition(x, kth, axis)"), .state = {INT("kth"), INT("axis")}},
    {"ArgReduce", MEANS("x", "[mx.argmin, mx.argmax][op](x, axis, keepdims=True)"),
     .state = {INT("op"), INT("axis")}},
    {"ArgSort", MEANS("x", "mx.argsort(x, axis)"), .state = {INT("axis")}},
    {"AsStrided", MEANS("x", "mx.as_strided(frozen(x), extents, strides, offset)"),
     .state = {INTS("extents"), FIELD(I64_LIST, "strides"), FIELD(I64, "offset")}},
    {"AsType", MEANS("x", "x.astype(to)"), .state = {FIELD(DTYPE, "to")}},
    {"BitwiseBinary", .is_elementwise = true, .state = {INT("op")},
     MEANS("a, b", "[mx.bitwise_and, mx.bitwise_or, mx.bitwise_xor, mx.left_shift, mx.right_shift][op](a, b)")},
    {"BlockMaskedMM", .state = {INT("block_size")},
     MEANS("a, b, *masks", "mx.block_masked_mm(a, b, block_size, *[None] * (len(masks) == 2), *masks)")},
    {"Broadcast", .state = {INTS("extents")},
     MEANS("x, *others", "mx.broadcast_arrays(x, *others)[0] if others else mx.broadcast_to(x, extents)")},
    {"BroadcastAxes", .lower = lower_mlx_broadcast_axes, .state = {INTS("ignored")}},
    UNARY("Ceil", "ceil"),
    {"Cholesky", MEANS("x", "mx.linalg.cholesky(x, upper)"), .state = {BOOL("upper")}},
    {"Concatenate", MEANS("*pieces", "mx.concatenate(pieces, axis)"), .state = {INT("axis")}},
    UNARY("Conjugate", "conjugate"),
    {"Convolution", MEANS("x, w", "mx.conv_general(x, w, stride, (low, high), taps, spread, groups, flip)"),
     .state = {INTS("stride"), INTS("low"), INTS("high"), INTS("taps"), INTS("spread"), INT("groups"),
               BOOL("flip")}},
    {"Copy", MEANS("x", "x")},
    UNARY("Cos", "cos"),
    UNARY("Cosh", "cosh"),
    {"CustomKernel", .lower = refuse_custom_kernel,
     .state = {FIELD(STRING, "name"), FIELD(STRING, "source"), FIELD(I64, "hash", SINCE(32, 5)),
               FIELD(LAUNCH, "launch"), INT("math_mode", SINCE(32, 0))}},
    {"Depends", MEANS("*values", "values[:count]")},
    {"DivMod", BEFORE(32, 2), .is_elementwise = true, // the CPU's remainder had the sign of a
     MEANS("a, b", "[" TRUNCATED ", a % b if on_gpu else a - b * " TRUNCATED " if " IS_A("integer")
                   " else mx.where(a < 0, -(-a % mx.abs(b)), a % mx.abs(b))]")},
    BINARY("DivMod", "divmod"),
    {"Divide", MEANS("a, b", "a / b if " IS_A("inexact") " else " TRUNCATED), .is_elementwise = true},
    {"DynamicSlice", MEANS("x, start", "mx.slice(x, start.reshape(-1), axes, size)"),
     .state = {INTS("axes"), INTS("size")}},
    {"DynamicSliceUpdate", MEANS("x, update, start", "mx.slice_update(x, update, start.reshape(-1), axes)"),
     .state = {INTS("axes")}},
    {"Eig", MEANS("x", "(mx.linalg.eig if vectors else mx.linalg.eigvals)(x)"), .state = {BOOL("vectors")}},
    {"Eigh", MEANS("x", "(mx.linalg.eigh if vectors else mx.linalg.eigvalsh)(x, triangle)"),
     .state = {FIELD(STRING, "triangle"), BOOL("vectors")}},
    {"Equal", MEANS("a, b", "(a == b) | (a != a) & (b != b) if equal_nan else a == b"),
     .is_elementwise = true, .state = {BOOL("equal_nan")}},
    UNARY("Erf", "erf"),
    UNARY("ErfInv", "erfinv"),
    UNARY("Exp", "exp"),
    {"ExpandDims", MEANS("x", "mx.expand_dims(x, axes)"), .state = {INTS("axes")}},
    UNARY("Expm1", "expm1"),
    {"FFT", .state = {FIELD(I64_LIST, "axes"), BOOL("inverse"), BOOL("real"), BOOL("odd", SINCE(32, 4))},
     MEANS("x", "[mx.fft.fftn, mx.fft.ifftn, mx.fft.rfftn][inverse + 2 * real](x, axes=axes) "
                "if not (inverse and real) else mx.fft.irfftn(x, [x.shape[a] for a in axes[:-1]] + "
                "[2 * x.shape[axes[-1]] - 2 + shape[axes[-1]] % 2], axes)")},
    {"Flatten", MEANS("x", "mx.flatten(x, first, last)"), .state = {INT("first"), INT("last")}},
    UNARY("Floor", "floor"),
    BINARY("FloorDivide", "floor_divide"),
    {"Full", MEANS("x", "x")},
    {"Gather", .lower = lower_mlx_gather, .state = {INTS("axes"), INTS("sizes")}},
    {"GatherAxis", MEANS("x, index", "mx.take_along_axis(x, index, axis)"), .state = {INT("axis")}},
    {"GatherMM", MEANS("a, b, left, right", "mx.gather_mm(a, b, left, right)"),
     .state = {BOOL("left_sorted"), BOOL("right_sorted")}},
    {"GatherQMM", .state = {PACKING, BOOL("transpose"), BOOL("left_sorted"), BOOL("right_sorted")},
     MEANS("x, w, scales, *rest", "mx.gather_qmm(x, w, scales, rest[0] if mode == 0 else None, *rest[-2:], transpose, "
                                  PACKED ", global_scale=rest[0] if mode and rest[2:] else None)")},
    BINARY("Greater", "greater"),
    BINARY("GreaterEqual", "greater_equal"),
    {"Hadamard", MEANS("x", "mx.hadamard_transform(x, scale)"), .state = {FLOAT("scale")}},
    UNARY("Imag", "imag"),
    {"Inverse", MEANS("x", "mx.linalg.tri_inv(x, upper) if triangular else mx.linalg.inv(x)"),
     .state = {BOOL("triangular"), BOOL("upper")}},
    {"LayerNorm", MEANS("x, w, b", LAYER_NORM), .state = {FLOAT("eps")}},
    {"LayerNormVJP", MEANS("x, w, b, g", "mx.vjp(lambda x, w, b: " LAYER_NORM ", [x, w, b], [g])[1]"),
     .state = {FLOAT("eps")}},
    BINARY("Less", "less"),
    BINARY("LessEqual", "less_equal"),
    {"Log", MEANS("x", "[mx.log2, mx.log10, mx.log][base](x)"), .state = {INT("base")}},
    UNARY("Log1p", "log1p"),
    BINARY("LogAddExp", "logaddexp"),
    {"LogSumExp", MEANS("x", "mx.logsumexp(x, -1, keepdims=True)")},
    BINARY("LogicalAnd", "logical_and"),
    UNARY("LogicalNot", "logical_not"),
    BINARY("LogicalOr", "logical_or"),
    {"MaskedScatter",
     MEANS("x, mask, source", "x if not (x.size and source.size) else mx.where(mask, mx.take_along_axis("
                              "source.reshape(len(x), -1), mask.reshape(len(x), -1) * "
                              "mx.cumsum(mask.reshape(len(x), -1), 1, inclusive=False), 1).reshape(x.shape), x)")},
    {"Matmul", MEANS("a, b", "a @ b")},
    BINARY("Maximum", "maximum"),
    BINARY("Minimum", "minimum"),
    BINARY("Multiply", "multiply"),
    UNARY("Negative", "negative"),
    BINARY("NotEqual", "not_equal"),
    {"NumberOfElements", .state = {INTS("axes"), BOOL("inverted"), FIELD(DTYPE, "to")},
     MEANS("x", "(lambda n: mx.array(n if not inverted else 1 / n if n else mx.inf, to))"
                "(math.prod(x.shape[a] for a in axes))")},
    {"Pad", .state = {INTS("axes"), INTS("low"), INTS("high")},
     MEANS("x, value", "mx.pad(x, [{a % x.ndim: p for a, *p in zip(axes, low, high)}.get(a, [0, 0]) "
                       "for a in range(x.ndim)], constant_values=value.reshape([]))")},
    {"Partition", MEANS("x", "mx.partition(x, kth, axis)"), .state = {INT("kth"), INT("axis")}},
    BINARY("Power", "power"),
    UNARY("QRF", "linalg.qr"),
    {"Quantize", BEFORE(32, 2), QUANTIZE(CLIPPED_TO_NEAREST_SCALES), .state = {PACKING, BOOL("dequantize")}},
    {"Quantize", QUANTIZE("w"), .state = {PACKING, BOOL("dequantize")}},
    {"QuantizedMatmul", MEANS("x, w, *rest", "mx.quantized_matmul(x, w, *rest, transpose=transpose, " PACKED ")"),
     .state = {PACKING, BOOL("transpose")}},
    {"RMSNorm", MEANS("x, w", RMS_NORM), .state = {FLOAT("eps")}},
    {"RMSNormVJP", MEANS("x, w, g", "mx.vjp(lambda x, w: " RMS_NORM ", [x, w], [g])[1]"),
     .state = {FLOAT("eps")}},
    {"RandomBits", .state = {INTS("extents"), INT("width")},
     MEANS("keys", "mx.stack([mx.random.bits(extents[keys.ndim - 1:], width, key) "
                   "for key in frozen(keys).reshape(-1, 2)]).reshape(extents)")},
    UNARY("Real", "real"),
    {"Reduce", MEANS("x", "[mx.all, mx.any, mx.sum, mx.prod, mx.min, mx.max][op](x, axes, keepdims=True)"),
     .state = {INT("op"), INTS("axes")}},
    BINARY("Remainder", "remainder"),
    {"Reshape", MEANS("x", "mx.reshape(x, extents)"), .state = {INTS("extents")}},
    {"RoPE", .state = {INT("dims"), BOOL("traditional"), FLOAT("base"), FLOAT("scale"), BOOL("forward")},
     MEANS("x, offset, freqs=None", "mx.fast.rope(x, dims, traditional=traditional, offset=offset, freqs=freqs, "
                                    "base=base if freqs is None else None, scale=scale if forward else -scale)")},
    UNARY("Round", "round"),
    {"SVD", MEANS("x", "mx.linalg.svd(x, vectors)"), .state = {BOOL("vectors")}},
    {"ScaledDotProductAttention", .lower = lower_mlx_attention,
     .state = {FLOAT("scale"), BOOL("causal"), BOOL("has_sinks", SINCE(29, 1)),
               INT("window", SINCE(32, 5), .otherwise = -1), BOOL("with_logsumexp", SINCE(30, 0)),
               BOOL("force_fused", SINCE(32, 2))}},
    {"Scan", .state = {INT("op"), INT("axis"), BOOL("reverse"), BOOL("inclusive")},
     MEANS("x", "[mx.cummax, mx.cummin, mx.cumsum, mx.cumprod, mx.logcumsumexp][op]"
                "(x, axis, reverse=reverse, inclusive=inclusive)")},
    {"Scatter", .lower = lower_mlx_scatter, .state = {INT("op"), INTS("axes")}},
    {"ScatterAxis", .state = {INT("overwrites"), INT("axis")}, // only gradients add
     MEANS("x, index, updates", "mx.put_along_axis(x, index, updates, axis) if overwrites else x + "
                                "mx.vjp(lambda x: mx.take_along_axis(x, index, axis), [x], [updates])[1][0]")},
    {"SearchSorted", MEANS("a, values", "mx.searchsorted(a, values, 'right' if right else 'left')"),
     .state = {BOOL("right")}},
    {"Select", MEANS("condition, a, b", "mx.where(condition, a, b)"), .is_elementwise = true},
    UNARY("Sigmoid", "sigmoid"),
    UNARY("Sign", "sign"),
    UNARY("Sin", "sin"),
    UNARY("Sinh", "sinh"),
    {"Slice", .lower = lower_mlx_slice, .state = {WINDOW}},
    {"SliceUpdate", .lower = lower_mlx_slice_update, .state = {INT("op", SINCE(31, 2), .otherwise = 4), WINDOW}},
    {"Softmax", MEANS("x", "mx.softmax(x, -1)"), .state = {BOOL("precise")}},
    {"Sort", MEANS("x", "mx.sort(x, axis)"), .state = {INT("axis")}},
    {"Split", MEANS("x", "mx.split(frozen(x), points, axis)"), .state = {INTS("points"), INT("axis")}},
    {"Sqrt", MEANS("x", "mx.rsqrt(x) if reciprocal else mx.sqrt(x)"), .state = {BOOL("reciprocal")}},
    UNARY("Square", "square"),
    {"Squeeze", MEANS("x", "mx.squeeze(x, axes)"), .state = {INTS("axes")}},
    {"StopGradient", MEANS("x", "x")},
    BINARY("Subtract", "subtract"),
    UNARY("Tan", "tan"),
    UNARY("Tanh", "tanh"),
    {"Transpose", MEANS("x", "mx.transpose(x, order)"), .state = {INTS("order")}},
    {"Unflatten", MEANS("x", "mx.unflatten(x, axis, extents)"), .state = {INT("axis"), INTS("extents")}},
    {"View", MEANS("x", "mx.view(x, to)"), .state = {FIELD(DTYPE, "to")}},
};
// clang-format on

const MlxPrimitive *find_mlx_primitive(const char *name, int release) {
  for (const MlxPrimitive *row = primitives; row < primitives + COUNT_OF(primitives); row++)
    if (*row->name == *name && !strcmp(row->name, name) && (!row->before || release < row->before))
      return row;
  return NULL;
}

int state_field_count(const MlxPrimitive *primitive) {
  int count = 0;
  while (count < MAX_STATE_FIELDS && primitive->state[count].name) count++;
  return count;
}
