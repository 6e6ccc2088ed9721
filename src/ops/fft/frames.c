// The short-time Fourier transform and its inverse.
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/arithmetic.h"
#include "ops/fft/fft.h"
#include "ops/linalg/matrix.h"

typedef struct {
  int64_t size, hop;
  Node *window; // of `size` samples
} Framing;

static int64_t arg_length(const Call *call, const char *name, int64_t otherwise) {
  int64_t length = arg_given(call, name) ? arg_int(call, name) : otherwise;
  if (length < 1 || length > INT32_MAX)
    graph_fail(call->g, "'%s' must be from 1 to %d, not %" PRId64, name, INT32_MAX, length);
  return length;
}

static Framing read_framing(const Call *call, int64_t usual_size) {
  Graph *g = call->g;
  int64_t size = arg_length(call, "n_fft", usual_size);
  Node *window = arg_optional_array(call, "window");
  if (!window) window = build_full(g, DT_FLOAT32, SHAPE(arg_length(call, "win_length", size)), 1);
  int64_t spare = size - node_size(window);
  if (window->shape.rank != 1 || spare < 0)
    graph_fail(g, "the window must be a vector of at most %" PRId64 " samples, not %s", size,
               node_type_text(g, window));
  window = build_pad_axis(g, window, 0, spare / 2, spare - spare / 2, build_number(g, window->dtype, 0));
  return (Framing){size, arg_length(call, "hop_length", size / 4), window};
}

static Node *padded_signal(const Call *call, Node *x, int64_t margin) {
  enum { REFLECT, EDGE, CONSTANT };
  Graph *g = call->g;
  int last = x->shape.rank - 1, mode = arg_choice(call, "pad_mode", CHOICES("reflect", "edge", "constant"));
  if (mode == CONSTANT) return build_pad_axis(g, x, last, margin, margin, build_number(g, x->dtype, 0));
  int64_t end = node_dim(x, last) - 1;
  if (end < 0) graph_fail(g, "the empty signal %s has no edge to extend", node_type_text(g, x));
  Node *places = plus(
      g, build_astype(g, build_iota(g, end + 1 + 2 * margin), index_type(2 * (end + margin + 1))), -margin);
  if (mode == REFLECT && end) {
    places = build_with_number(g, PRIM_REMAINDER, places, 2 * end);
    places = build_binary(g, PRIM_MINIMUM, places, plus(g, negated(g, places), 2 * end));
  } else {
    places = build_with_number(g, PRIM_MINIMUM, build_with_number(g, PRIM_MAXIMUM, places, 0), end);
  }
  return build_take(g, x, places, last);
}

// [..., samples] as [..., frames, size].
static Node *frames_of(Graph *g, Node *x, Framing f) {
  int last = x->shape.rank - 1;
  if (node_dim(x, last) < f.size)
    graph_fail(g, "the signal %s is shorter than a frame of %" PRId64, node_type_text(g, x), f.size);
  Shape shape = shape_with(g->cx, matrix_row(g, x)->shape, last, (node_dim(x, last) - f.size) / f.hop + 1);
  int64_t strides[MAX_RANK];
  shape_row_major_strides(x->shape, strides);
  strides[last] = f.hop;
  strides[last + 1] = 1;
  return build_as_strided(g, x, shape_with(g->cx, shape, last + 1, f.size), strides, 0);
}

Node *lower_stft(const Call *call) {
  Graph *g = call->g;
  Node *x = arg_array(call, "x");
  if (!x->shape.rank) graph_fail(g, "needs at least 1 dimension, not %s", node_type_text(g, x));
  Framing f = read_framing(call, 0);
  if (arg_bool(call, "center")) x = padded_signal(call, x, f.size / 2);
  Node *frames = build_multiply(g, frames_of(g, x, f), f.window);
  FftAttrs attrs = {.real =
                        arg_given(call, "onesided") ? arg_bool(call, "onesided") : x->dtype != DT_COMPLEX64};
  return build_matrix_transpose(g, build_scaled_fft(call, frames, f.size, attrs));
}

// Frames [..., count, size] added where they overlap: [..., samples].
static Node *overlap_add(Graph *g, Node *frames, Framing f) {
  int axis = frames->shape.rank - 2;
  Shape shape = {axis + 1, frames->shape.dims};
  int64_t count = node_dim(frames, axis), signals = shape_size(shape) / count, samples;
  if (!checked_multiply(count - 1, f.hop, &samples) || samples > MAX_ELEMENTS)
    graph_fail(g, "%s are too many frames", node_type_text(g, frames));
  samples += f.size;
  Node *places = build_reshape(g, frames_of(g, build_iota(g, samples), f), SHAPE(1, count * f.size, 1));
  Node *sums = build_scatter(g, build_full(g, frames->dtype, SHAPE(signals, samples, 1), 0), places,
                             build_reshape(g, frames, SHAPE(signals, count * f.size, 1)),
                             (ScatterAttrs){.op = SCATTER_ADD});
  return build_reshape(g, sums, shape_with(g->cx, shape, axis, samples));
}

Node *lower_istft(const Call *call) {
  const double least_envelope = 1e-8;
  Graph *g = call->g;
  Node *spectra = arg_array(call, "stft_matrix");
  if (spectra->shape.rank < 2 || !node_dim(spectra, -1))
    graph_fail(g, "needs frequencies by frames in the last two axes, not %s", node_type_text(g, spectra));
  FftAttrs attrs = {.inverse = true, .real = !arg_given(call, "onesided") || arg_bool(call, "onesided")};
  Framing f = read_framing(call, attrs.real ? 2 * (node_dim(spectra, -2) - 1) : node_dim(spectra, -2));
  Node *window = build_astype(g, f.window, dtype_promote(f.window->dtype, DT_FLOAT32));
  Node *frames =
      build_astype(g, build_scaled_fft(call, build_matrix_transpose(g, spectra), f.size, attrs), DT_FLOAT32);
  Node *envelope =
      overlap_add(g, build_broadcast(g, squared(g, window), SHAPE(node_dim(frames, -2), f.size)), f);
  Node *signal = build_divide(g, overlap_add(g, build_multiply(g, frames, window), f),
                              build_with_number(g, PRIM_MAXIMUM, envelope, least_envelope));
  int last = signal->shape.rank - 1;
  int64_t margin = arg_bool(call, "center") ? f.size / 2 : 0, rest = node_dim(signal, last) - margin;
  int64_t length = arg_given(call, "length") ? arg_length(call, "length", 0) : rest - margin;
  return build_resized(g, build_slice_axis(g, signal, last, margin, rest, 1), last, length);
}
