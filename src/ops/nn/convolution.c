// Convolutions over 1 to 3 spatial axes, channels last.
#include "ops/nn/convolution.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "ops/table.h"

Node *build_convolution(Graph *g, Node *x, Node *w, ConvolutionAttrs attrs, const int64_t *extents) {
  int axes = x->shape.rank - 2;
  int64_t dims[MAX_SPATIAL_AXES + 2] = {node_dim(x, 0)};
  dims[axes + 1] = node_dim(w, 0);
  for (int i = 0; i < axes; i++) {
    dims[i + 1] = extents[i];
    if (attrs.pad_low[i] >= 0) continue;
    int64_t cropped = min64(ceil_div(-attrs.pad_low[i], attrs.input_dilation[i]), node_dim(x, i + 1));
    x = build_slice_axis(g, x, i + 1, cropped, node_dim(x, i + 1) - cropped, 1);
    attrs.pad_low[i] += cropped * attrs.input_dilation[i];
  }
  Shape shape = {axes + 2, dims};
  if (!node_size(x) || !node_size(w)) return build_full(g, x->dtype, shape, 0);
  return graph_add(
      g,
      (Node){.prim = PRIM_CONVOLUTION, .dtype = x->dtype, .shape = shape, OPERANDS(x, w), WITH_ATTRS(attrs)});
}

Node *build_flipped_taps(Graph *g, Node *w) {
  for (int axis = 1; axis < w->shape.rank - 1; axis++) w = build_flip(g, w, axis);
  return w;
}

// A call's arguments. Entries past the spatial axes stay zero.
typedef struct {
  Node *x, *w;
  int axes;
  ConvolutionAttrs attrs;
  int64_t pad_high[MAX_SPATIAL_AXES];
} Request;

// `axes` is 0 where the operands decide.
static Request read_operands(Graph *g, Node *x, Node *w, int axes, int64_t groups) {
  const char *both =
      format_string(g->cx, "the input is %s and the weight %s", node_type_text(g, x), node_type_text(g, w));
  int rank = x->shape.rank;
  if (axes && (rank != axes + 2 || w->shape.rank != rank))
    graph_fail(g, "needs arrays of %d dimensions, but %s", axes + 2, both);
  if (rank < 3 || rank > MAX_SPATIAL_AXES + 2 || w->shape.rank != rank)
    graph_fail(g, "needs arrays of one rank, with 1 to 3 spatial axes, but %s", both);
  DType dtype = dtype_promote(x->dtype, w->dtype);
  if (!dtype_is_float(x->dtype) || !dtype_is_float(dtype)) graph_fail(g, "needs real floats, but %s", both);
  if (groups < 1) graph_fail(g, "'groups' must be positive, not %" PRId64, groups);
  if (node_dim(x, -1) % groups || node_dim(x, -1) / groups != node_dim(w, -1))
    graph_fail(g, "the input's channels (its last axis) must be %" PRId64 " times the weight's, but %s",
               groups, both);
  if (node_dim(w, 0) % groups)
    graph_fail(g, "the weight's first axis must divide into %" PRId64 " groups, but %s", groups, both);
  return (Request){build_astype(g, x, dtype), build_astype(g, w, dtype), rank - 2, .attrs.groups = groups};
}

static Request read_request(const Call *call) {
  return read_operands(call->g, arg_array(call, "input"), arg_array(call, "weight"), call->variant,
                       arg_int(call, "groups"));
}

typedef enum { ANY_AMOUNT, POSITIVE } Range;

static _Noreturn void fail_entry_count(Graph *g, const char *name, size_t count, int axes) {
  graph_fail(g, "'%s' has %zu %s for %d spatial axes", name, count, count == 1 ? "entry" : "entries", axes);
}

// One int for all axes or one for each; none stands for no effect.
static void read_per_axis(Graph *g, Value value, const char *name, int axes, Range range, int64_t *amounts) {
  Ints given = to_ints(g, value, name);
  if (given.count > 1 && given.count != axes) fail_entry_count(g, name, (size_t)given.count, axes);
  for (int i = 0; i < axes; i++) {
    amounts[i] = given.count ? given.items[i % given.count] : range == POSITIVE;
    if (range == POSITIVE && amounts[i] < 1)
      graph_fail(g, "'%s' must be positive, not %" PRId64, name, amounts[i]);
    if (amounts[i] < -INT32_MAX || amounts[i] > INT32_MAX)
      graph_fail(g, "'%s' must fit in 32 bits, and %" PRId64 " does not", name, amounts[i]);
  }
}

// Stricter than conv_general: the 1d forms take no list, and the others only one with an entry for each axis.
static void arg_per_axis(const Call *call, const char *name, int axes, Range range, int64_t *amounts) {
  Value value = arg(call, name);
  if (value_is_sequence(value) && !call->variant) fail_kind(call->g, value, name, "an int");
  if (value_is_sequence(value) && value.list->count != (size_t)axes)
    fail_entry_count(call->g, name, value.list->count, axes);
  read_per_axis(call->g, value, name, axes, range, amounts);
}

// From the first element of an axis to its last, once they are `dilation` apart.
static int64_t span_of(Graph *g, const Node *x, int axis, int64_t dilation) {
  int64_t span;
  if (!checked_multiply(node_dim(x, axis) - 1, dilation, &span) || span > MAX_ELEMENTS)
    graph_fail(g, "%s is too large to dilate by %" PRId64, node_type_text(g, x), dilation);
  return span + 1;
}

static Node *finish(Graph *g, const Request *r, bool flip) {
  int64_t extents[MAX_SPATIAL_AXES] = {0};
  for (int i = 0; i < r->axes; i++) {
    int64_t padded =
        span_of(g, r->x, i + 1, r->attrs.input_dilation[i]) + r->attrs.pad_low[i] + r->pad_high[i];
    int64_t window = span_of(g, r->w, i + 1, r->attrs.tap_dilation[i]);
    if (padded < window)
      graph_fail(g,
                 "on axis %d the weight %s spans %" PRId64 " positions, but the input %s only %" PRId64
                 " with its padding",
                 i + 1, node_type_text(g, r->w), window, node_type_text(g, r->x), padded);
    extents[i] = (padded - window) / r->attrs.stride[i] + 1;
  }
  return build_convolution(g, r->x, flip ? build_flipped_taps(g, r->w) : r->w, r->attrs, extents);
}

static Node *lower_conv(const Call *call) {
  Request r = read_request(call);
  arg_per_axis(call, "stride", r.axes, POSITIVE, r.attrs.stride);
  arg_per_axis(call, "dilation", r.axes, POSITIVE, r.attrs.tap_dilation);
  arg_per_axis(call, "padding", r.axes, ANY_AMOUNT, r.attrs.pad_low);
  for (int i = 0; i < r.axes; i++) {
    r.attrs.input_dilation[i] = 1;
    r.pad_high[i] = r.attrs.pad_low[i];
  }
  return finish(call->g, &r, false);
}

static Node *lower_conv_transpose(const Call *call) {
  Request r = read_request(call);
  int64_t padding[MAX_SPATIAL_AXES];
  arg_per_axis(call, "stride", r.axes, POSITIVE, r.attrs.input_dilation);
  arg_per_axis(call, "dilation", r.axes, POSITIVE, r.attrs.tap_dilation);
  arg_per_axis(call, "padding", r.axes, ANY_AMOUNT, padding);
  arg_per_axis(call, "output_padding", r.axes, ANY_AMOUNT, r.pad_high);
  for (int i = 0; i < r.axes; i++) {
    r.attrs.stride[i] = 1;
    r.attrs.pad_low[i] = span_of(call->g, r.w, i + 1, r.attrs.tap_dilation[i]) - 1 - padding[i];
    r.pad_high[i] += r.attrs.pad_low[i];
  }
  return finish(call->g, &r, true);
}

static Node *lower_conv_general(const Call *call) {
  Request r = read_request(call);
  Graph *g = call->g;
  read_per_axis(g, arg(call, "stride"), "stride", r.axes, POSITIVE, r.attrs.stride);
  read_per_axis(g, arg(call, "kernel_dilation"), "kernel_dilation", r.axes, POSITIVE, r.attrs.tap_dilation);
  read_per_axis(g, arg(call, "input_dilation"), "input_dilation", r.axes, POSITIVE, r.attrs.input_dilation);
  Value padding = arg(call, "padding");
  bool has_two_sides =
      value_is_sequence(padding) && padding.list->count == 2 && value_is_sequence(padding.list->items[0]);
  read_per_axis(g, has_two_sides ? padding.list->items[0] : padding, "padding", r.axes, ANY_AMOUNT,
                r.attrs.pad_low);
  read_per_axis(g, has_two_sides ? padding.list->items[1] : padding, "padding", r.axes, ANY_AMOUNT,
                r.pad_high);
  return finish(g, &r, arg_bool(call, "flip"));
}

static Node *signal_argument(const Call *call, const char *name) {
  Node *signal = arg_array(call, name);
  if (signal->shape.rank != 1 || !node_size(signal))
    graph_fail(call->g, "'%s' must be a vector that is not empty, not %s", name,
               node_type_text(call->g, signal));
  return build_reshape(call->g, signal, SHAPE(1, node_size(signal), 1));
}

static Node *lower_convolve(const Call *call) {
  enum { FULL, SAME, VALID };
  int mode = arg_choice(call, "mode", CHOICES("full", "same", "valid"));
  Node *a = signal_argument(call, "a"), *v = signal_argument(call, "v");
  bool swapped = node_size(a) < node_size(v);
  Request r = read_operands(call->g, swapped ? v : a, swapped ? a : v, 1, 1);
  int64_t taps = node_size(r.w), padding = mode == VALID ? 0 : taps - 1;
  r.attrs.stride[0] = r.attrs.tap_dilation[0] = r.attrs.input_dilation[0] = 1;
  r.attrs.pad_low[0] = mode == SAME ? taps / 2 : padding;
  r.pad_high[0] = mode == SAME ? padding / 2 : padding;
  Node *result = finish(call->g, &r, true);
  return build_reshape(call->g, result, SHAPE(node_size(result)));
}

#define PLAIN "input, weight, /, stride=1, padding=0, dilation=1, groups=1"
#define TRANSPOSED "input, weight, /, stride=1, padding=0, dilation=1, output_padding=0, groups=1"

// As in MLX, the 1d forms take any number of spatial axes.
static const Op rows[] = {
    OP("conv1d", PLAIN, lower_conv),
    OP("conv2d", PLAIN, lower_conv, .variant = 2),
    OP("conv3d", PLAIN, lower_conv, .variant = 3),
    OP("conv_transpose1d", TRANSPOSED, lower_conv_transpose),
    OP("conv_transpose2d", TRANSPOSED, lower_conv_transpose, .variant = 2),
    OP("conv_transpose3d", TRANSPOSED, lower_conv_transpose, .variant = 3),
    OP("conv_general",
       "input, weight, /, stride=1, padding=0, kernel_dilation=1, input_dilation=1, groups=1, flip=False",
       lower_conv_general),
    OP("convolve", "a, v, /, mode: str='full'", lower_convolve),
};
DEFINE_FAMILY(convolution, rows);
