// What each primitive that is not a MAP row takes and gives, and its attributes. Equal nodes merge by
// comparing attributes as bytes, so the structs have no padding and unused entries are zero. Result types
// and shapes are the node's own, and not repeated here. Operands share the result's type unless noted.
#pragma once

#include "graph/primitive.h"
#include "graph/shape.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

// SELECT(bool condition, a, b). ASTYPE(x) converts. BITCAST(x) keeps the bits of a 4- or 8-byte type.
// COPY, STOP_GRADIENT and RESHAPE keep the row-major order. BROADCAST aligns the last axes.
// A COPY gives its first operand. Any others, and its attributes, are read only by its gradient and vmap.
// IOTA is 0, 1, 2, ... as a vector of int32 or int64.
// REINTERPRET(x) reads x's row-major bytes as the node's type and shape. One that mx.checkpoint adds changes
// neither, and has a number as its attributes, so that nothing computed from it merges with what came before.

// An ASTYPE has attributes only if no user asked for it: it gives an op's result its type, and fusion may
// leave the rounding out.
typedef struct {
  int32_t is_implicit;
} CastAttrs;

// CHECK_INDEX(any integers) gives int32 or int64 in [0, extent). With `wraps`, a negative index has the
// extent added first. An index out of range gives 0 and ends the run with an error that names `op`.
typedef struct {
  int64_t extent, wraps;
  const char *op;
} CheckIndexAttrs;

// INPUT: its place in Graph.inputs.
typedef struct {
  int64_t index;
} InputAttrs;

// CONSTANT: a single element is kept in `bits` and `data` is NULL. Read it with constant_data().
typedef struct {
  const void *data;
  uint64_t bits;
} ConstantAttrs;

// RESULT(node with several results).
typedef struct {
  int64_t index;
} ResultAttrs;

// TRANSPOSE: result axis i is the operand's axis order[i].
typedef struct {
  int8_t order[MAX_RANK];
} TransposeAttrs;

// SLICE(x): out[i] = x[start + i * step]. SLICE_UPDATE(x, update) overwrites those elements.
// The attributes of both are one SliceAxis per axis.
typedef struct {
  int64_t start, step;
} SliceAxis;

// AS_STRIDED(x): out[i] = flat x[offset + sum(i * strides)], always within x.
typedef struct {
  int64_t offset;
  int64_t strides[MAX_RANK];
} AsStridedAttrs;

// PAD(x, scalar): its attributes are one int64_t per axis, the count of elements put before x.

// CONCATENATE(pieces...).
typedef struct {
  int64_t axis;
  int64_t ends_in_padding; // nothing reads the last piece, which only spaces the others out in memory
} ConcatenateAttrs;

// GATHER(x [B, E, W], index [B or 1, N, W or 1]) gives [B, N, W]: out[b, n, w] = x[b, index[b, n, w], w].
// Reshapes are free, so every form of indexing comes down to this. The index is int32 or int64 and known
// to be in range, as it is when it comes from CHECK_INDEX.
//
// SCATTER(x [B, E, W], index as above, updates [B, N, W]) is its inverse. Updates that meet are combined in
// the order of n. `unique` promises that none do.
typedef enum { SCATTER_SET, SCATTER_ADD, SCATTER_MULTIPLY, SCATTER_MIN, SCATTER_MAX } ScatterOp;
typedef struct {
  ScatterOp op;
  int32_t unique;
} ScatterAttrs;

// REDUCE(x): one field of the reducer's final state; the axes stay with extent 1. 16-bit floats accumulate in
// float32. The positions of ARGMIN and ARGMAX are row-major over the axes.
typedef struct {
  Axes axes;
  Reducer reducer;
  int32_t field;
} ReduceAttrs;

// SCAN(x): inclusive, with a reducer of one field.
typedef struct {
  Reducer reducer;
  int32_t axis, reverse;
} ScanAttrs;

// GELU(x).
typedef enum { GELU_EXACT, GELU_TANH, GELU_SIGMOID } GeluForm;
typedef struct {
  GeluForm form;
} GeluAttrs;

// SOFTMAX(x), LOGSUMEXP(x), and VARIANCE(x), the sum of squared deviations over `divisor`. All take floats;
// in the last two the axes stay with extent 1.
typedef struct {
  Axes axes;
  double divisor;
} RowAttrs;

// RMS_NORM(x) and LAYER_NORM(x) normalise the last axis. Weight and bias are ordinary nodes after them.
typedef struct {
  double eps;
} NormAttrs;

// MATMUL(a [..., M, K], b [..., K, N]), with an optional c [..., M, N], gives alpha * a @ b + beta * c, for
// inexact types. The batch axes are equal.
typedef struct {
  double alpha, beta;
} MatmulAttrs;

// SEGMENTED_MATMUL(a [M, K], b [K, N], int32 bounds [..., 2]) gives [..., M, N]: for each pair of bounds,
// which lie in [0, K], the product over that range of K.

// BLOCK_MATMUL(a, b, int32 bounds [..., M / block, N / block, 2]) is a MATMUL in which each square block of
// the result may leave out any terms outside its range of K. Quotients are rounded up, and so may a range's
// end be.
typedef struct {
  int64_t block;
} BlockMatmulAttrs;

// How a row of numbers is stored; graph/packed/formats.h has a row of facts for each.
typedef enum {
  PACKED_PLAIN, // floats as they are
  PACKED_FP8,   // E4M3 bytes
  // MLX's modes, which keep their scales in an array apart
  PACKED_AFFINE,
  PACKED_MXFP4,
  PACKED_MXFP8,
  PACKED_NVFP4,
  // ggml's blocks
  PACKED_Q4_0,
  PACKED_Q4_1,
  PACKED_Q5_0,
  PACKED_Q5_1,
  PACKED_Q8_0,
  PACKED_IQ4_NL,
  PACKED_GGML_MXFP4,
  PACKED_Q2_K,
  PACKED_Q3_K,
  PACKED_Q4_K,
  PACKED_Q5_K,
  PACKED_Q6_K,
  PACKED_IQ4_XS,
  PACKED_FORMAT_COUNT
} PackedFormat;

// DEQUANTIZE(codes, scales, biases), with the parts that its format has, decodes along the last axis. It
// gives float32, or float64 from such scales.
#define MAX_PACKED_PARTS 3
typedef struct {
  PackedFormat format;
  int32_t group_size, bits; // in MLX's modes
} PackedForm;

// CONVOLUTION(x [N, spatial..., C], w [O, taps..., C / groups]) gives [N, out..., O], over 1 to 3 spatial
// axes. Output o and tap t read position o * stride - pad_low + t * tap_dilation of x spread out by
// input_dilation, and zero elsewhere. A flipped kernel is a SLICE of w. pad_low is not negative.
//
// Its epilogue multiplies by a scale [O], adds a bias [O] and a residual [N, out..., O], and takes the ReLU.
// The operands of the stages that are present follow w. Only the compiler adds one, and only where the back
// end claims the node with it.
typedef enum { STAGE_SCALE = 1, STAGE_BIAS = 2, STAGE_RESIDUAL = 4, STAGE_RELU = 8 } EpilogueStage;
#define MAX_SPATIAL_AXES 3
typedef struct {
  int64_t stride[MAX_SPATIAL_AXES], pad_low[MAX_SPATIAL_AXES];
  int64_t tap_dilation[MAX_SPATIAL_AXES], input_dilation[MAX_SPATIAL_AXES];
  int64_t groups;
  int64_t epilogue; // a set of EpilogueStage
} ConvolutionAttrs;

// CONTRACTION(x, the parts of the weights, indices...) gives [..., M, N]. It is a matrix product whose
// operands are read as they are stored. Only the compiler adds one, and only where the back end claims it.
// The matrices of x are [M, K]; those of the weights are [N, K] if `is_transposed`, which plain ones are only
// with experts, and otherwise [K, N]. Sums are kept in the widened type, which the result may have too.
typedef enum {
  GROUPING_NONE, // x and the parts have the result's batch axes
  // The parts are [E, ...], and int32 experts [...] says which matrix each of the batch takes. With
  // `gathers_x`, x is [X, M, K] and a second such index follows.
  GROUPING_EXPERTS,
  GROUPING_SEGMENTS, // as in SEGMENTED_MATMUL
  GROUPING_BLOCKS,   // as in BLOCK_MATMUL, with dense bounds
} Grouping;
// With `axes`, x is a CONVOLUTION's input, and row m of its matrix for a group is the window under output
// pixel m (an implicit GEMM). The weights are plain, and the batch is the groups. Or small groups, such as
// depthwise ones, are one matrix, [1, terms, O], each of whose columns meets only the channels of its own
// group.
typedef struct {
  int64_t axes, taps[MAX_SPATIAL_AXES], outputs[MAX_SPATIAL_AXES];
  ConvolutionAttrs filter;
} WindowAttrs;
typedef struct {
  PackedFormat x_format; // plain or FP8; where the target allows, plain x and weights may both be int8
  PackedForm weights;
  DType operand_type; // both operands may be rounded to it, and x is exact in it
  DType rounding;     // the weights must first be rounded to this type, unless it is DT_BOOL
  Grouping grouping;
  int8_t is_transposed, gathers_x;
  int16_t block;
  WindowAttrs windows;
} ContractionAttrs;

// ATTENTION(q [B, H, L, D], k [B, Hk, S, D], v [B, Hk, S, Dv], extras...) has two results: [B, H, L, Dv], and
// the log of each row's sum of exponentials, sink included, as [B, H, L, 1] in the widened type (-inf for a
// row that sees nothing). With sinks a third, like the second, is the sink's share of each row. The extras
// that are present come in this order: the mask [B, H, L, S], bool or added, in q's type or the widened one;
// sinks [H] in the widened type; int32 offsets [B]. Query i stands at position i + offsets[b], or i +
// `offset` without them. With age = position - key, `causal` hides age < 0 and a nonzero `window` hides age
// >= window. A nonzero `softcap` applies before the mask.
//
// ATTENTION_VJP(q, k, v, extras..., first result, second result, cotangent of the first) gives dq, dk, dv.
// A logsumexp beyond LARGEST_EXACT_LOGSUMEXP, as under a mask of -1e9, has rounded away the logarithm of the
// sum. Such a row's maximum and sum are worked out again, and kept apart.
#define LARGEST_EXACT_LOGSUMEXP 64

// How k and v lie. The further operands come last, each of the keys' before the values'.
enum {
  CACHE_WHOLE,
  CACHE_APPENDED, // they are only the first rows, and two more operands hold the rest
  CACHE_PAGED,  // they are pools [P, Hk, page, n], and int32 tables [B, S / page] name each sequence's pages
  CACHE_PACKED, // they are codes in the affine form `packed`, with scales and biases of q's type
};

typedef struct {
  double scale, softcap;
  int64_t offset, window;
  int8_t causal, has_mask, has_sinks, has_offsets;

  // The rest is set by the compiler.
  // The results of rank 4, the logarithms aside, are stored with axes 1 and 2 swapped. The node has the
  // swapped shapes, and its step the usual ones with strides to match.
  int8_t tokens_first;
  int8_t hidden_rows_are_nan, zeroes_nan_rows; // as attention that is written out may have them
  int8_t cache;
  PackedForm packed;
  int32_t joins_gradients; // in one result [B, L, n], with each token's dq, dk and dv side by side
  // One gives the mask, and the other new scores from the scaled products. Their arrays stand in its place.
  const struct ScoreFunction *mask_function, *score_function;
} AttentionAttrs;

// GATED_DELTA(q, k [B, T, Hk, Dk], v [B, T, Hv, Dv], g, beta [B, T, Hv], state [B, Hv, Dv, Dk]), all float32,
// gives y [B, T, Hv, Dv] and the new state.

// The rest work on the last axis, or the last two, for every index of the others.

// SORT(x), and ARGSORT(x), which gives uint32: stable and ascending, with NaN last. Only the compiler
// adds attributes: the result is then as many places of each sorted row as its shape has, from `first` on.
typedef struct {
  int64_t first;
} SortAttrs;

// FFT(x), without scaling. With `real`, float32 [n] gives complex64 [n / 2 + 1], and the inverse goes back.
typedef struct {
  int32_t inverse, real;
} FftAttrs;

// Linear algebra takes float32, float64 and complex64; singular values and the eigenvalues of EIGH are real.
//   CHOLESKY(a)     reads the lower triangle and gives the lower factor, with zeros above
//   LU(a [m, n])    gives the packed factors, uint32 pivots [min(m, n)] counted from 0, and the uint32
//                   order [m] of a's rows in L @ U. A zero pivot is an error only with `must_be_regular`
//   TRIANGULAR_SOLVE(a [n, n], b [n, k])   gives x with a @ x = b, reading one triangle of a
//   QR(a [m, n])    gives Q [m, k] and R [k, n], k = min(m, n)
//   SVD(a [m, n])   gives S [k], then with `vectors` U [m, m] and Vt [n, n]
//   EIGH(a)         reads the lower triangle; gives ascending values, then with `vectors` their columns
//   EIG(a)          gives complex64 values, then with `vectors` complex64 columns of unit length
// LU, QR, SVD, EIGH and EIG are read through RESULT. A singular or indefinite matrix, or no convergence,
// ends the run with an error that names `op`.
typedef struct {
  const char *op;
  int16_t upper, unit_diagonal, vectors, must_be_regular;
} LinalgAttrs;

#pragma GCC diagnostic pop
