// mx.fft, one axis at a time.
#include "ops/fft/fft.h"

#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "graph/arithmetic.h"

enum { INVERSE = 1, REAL = 2 }; // the bits of a row's variant

typedef struct {
  FftAttrs attrs; // `real` applies to the last of the axes
  int count;
  int axes[MAX_RANK];
  int64_t lengths[MAX_RANK];
} Transform;

static int64_t bins_of(int64_t length, FftAttrs attrs) { return attrs.real ? length / 2 + 1 : length; }

Node *build_fft(Graph *g, Node *x, int64_t length, FftAttrs attrs) {
  DType dtype = attrs.real && attrs.inverse ? DT_FLOAT32 : DT_COMPLEX64;
  Shape shape =
      shape_with(g->cx, x->shape, x->shape.rank - 1, attrs.inverse ? length : bins_of(length, attrs));
  x = build_astype(g, x, attrs.real && !attrs.inverse ? DT_FLOAT32 : DT_COMPLEX64);
  return graph_add(g,
                   (Node){.prim = PRIM_FFT, .dtype = dtype, .shape = shape, OPERANDS(x), WITH_ATTRS(attrs)});
}

Node *build_resized(Graph *g, Node *x, int axis, int64_t extent) {
  if (extent <= node_dim(x, axis)) return build_slice_axis(g, x, axis, 0, extent, 1);
  return build_pad_axis(g, x, axis, 0, extent - node_dim(x, axis), build_number(g, x->dtype, 0));
}

static FftAttrs attrs_at(const Transform *t, int i) {
  return (FftAttrs){t->attrs.inverse, t->attrs.real && i == t->count - 1};
}

// The parts are scaled apart, since a complex product would turn an infinity into NaN.
static Node *normalised(const Call *call, Node *x, double size, bool inverse) {
  enum { BACKWARD, FORWARD, ORTHO };
  Graph *g = call->g;
  int norm = arg_choice(call, "norm", CHOICES("backward", "forward", "ortho"));
  double factor = norm == ORTHO ? 1 / sqrt(size) : (norm == BACKWARD) == inverse ? 1 / size : 1;
  if (factor == 1 || x->dtype != DT_COMPLEX64) return times(g, x, factor);
  return build_binary(g, PRIM_COMPLEX, times(g, build_unary(g, PRIM_REAL, x), factor),
                      times(g, build_unary(g, PRIM_IMAG, x), factor));
}

// A real axis comes first on the way forward, and last on the way back.
static Node *run_transform(const Call *call, Node *x, const Transform *t) {
  Graph *g = call->g;
  int last = x->shape.rank - 1;
  double size = 1;
  for (int i = 0; i < t->count; i++) {
    if (t->lengths[i] < 1 || t->lengths[i] > MAX_ELEMENTS)
      graph_fail(g, "axis %d of %s cannot be transformed at the length %" PRId64, t->axes[i],
                 node_type_text(g, x), t->lengths[i]);
    x = build_resized(g, x, t->axes[i],
                      t->attrs.inverse ? bins_of(t->lengths[i], attrs_at(t, i)) : t->lengths[i]);
    size *= t->lengths[i];
  }
  for (int step = 0; step < t->count; step++) {
    int i = t->attrs.real && t->attrs.inverse ? step : t->count - 1 - step;
    x = build_fft(g, build_move_axis(g, x, t->axes[i], last), t->lengths[i], attrs_at(t, i));
    x = build_move_axis(g, x, last, t->axes[i]);
  }
  return normalised(call, x, size, t->attrs.inverse);
}

Node *build_scaled_fft(const Call *call, Node *x, int64_t length, FftAttrs attrs) {
  return run_transform(call, x, &(Transform){attrs, 1, {x->shape.rank - 1}, {length}});
}

static Node *lower_transform(const Call *call, const char *axes_name, const char *lengths_name) {
  Graph *g = call->g;
  Node *a = arg_array(call, "a");
  if (!a->shape.rank) graph_fail(g, "needs at least 1 dimension, not %s", node_type_text(g, a));
  Transform t = {.attrs = {!!(call->variant & INVERSE), !!(call->variant & REAL)}};
  t.count = __builtin_popcountll(arg_axes(call, axes_name, a->shape.rank));
  const int64_t *axes = arg_given(call, axes_name) ? arg_ints(call, axes_name).items : NULL;
  Ints lengths = {0};
  if (arg_given(call, lengths_name)) {
    lengths = arg_ints(call, lengths_name);
    if (!arg_given(call, axes_name) || lengths.count != t.count)
      graph_fail(g, "'%s' needs '%s', with as many entries", lengths_name, axes_name);
  }
  for (int i = 0; i < t.count; i++) {
    t.axes[i] = axes ? to_axis(g, axes[i], a->shape.rank) : i;
    int64_t extent = node_dim(a, t.axes[i]);
    t.lengths[i] = lengths.count                             ? lengths.items[i]
                   : t.attrs.inverse && attrs_at(&t, i).real ? 2 * (extent - 1)
                                                             : extent;
  }
  return run_transform(call, a, &t);
}

static Node *lower_fft(const Call *call) {
  arg_int(call, "axis"); // refuses None and lists
  if (arg_given(call, "n")) arg_int(call, "n");
  return lower_transform(call, "axis", "n");
}

static Node *lower_fftn(const Call *call) {
  if (arg_given(call, "axes")) arg_int_list(call, "axes"); // refuses a single int
  if (arg_given(call, "s")) arg_int_list(call, "s");
  return lower_transform(call, "axes", "s");
}

static Node *lower_shift(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_array(call, "a");
  Ints axes = arg_given(call, "axes") ? arg_ints(call, "axes") : (Ints){NULL, a->shape.rank};
  for (int i = 0; i < axes.count; i++) {
    int axis = axes.items ? to_axis(g, axes.items[i], a->shape.rank) : i;
    int64_t extent = node_dim(a, axis), cut = call->variant & INVERSE ? extent / 2 : extent - extent / 2;
    Node *halves[] = {build_slice_axis(g, a, axis, cut, extent - cut, 1),
                      build_slice_axis(g, a, axis, 0, cut, 1)};
    a = build_concatenate(g, halves, COUNT_OF(halves), axis);
  }
  return a;
}

static Node *lower_frequencies(const Call *call) {
  Graph *g = call->g;
  int64_t n = arg_int(call, "n");
  double spacing = arg_float(call, "d");
  if (n < 1) graph_fail(g, "'n' must be positive, not %" PRId64, n);
  if (spacing == 0) graph_fail(g, "'d' must not be zero");
  Node *bins = build_iota(g, call->variant & REAL ? n / 2 + 1 : n);
  if (!(call->variant & REAL))
    bins = build_select(g, build_with_number(g, PRIM_LESS, bins, ceil_div(n, 2)), bins, plus(g, bins, -n));
  return times(g, build_astype(g, bins, DT_FLOAT32), 1 / (n * spacing));
}

#define NORM ", norm: str='backward'"
#define ONE_AXIS "a, n=None, axis=-1" NORM
#define TWO_AXES "a, s=None, axes=(-2, -1)" NORM
#define ALL_AXES "a, s=None, axes=None" NORM
#define FRAMES "hop_length=None, win_length=None, window=None, center=True"

static const Op rows[] = {
    OP("fft.fft", ONE_AXIS, lower_fft),
    OP("fft.ifft", ONE_AXIS, lower_fft, .variant = INVERSE),
    OP("fft.rfft", ONE_AXIS, lower_fft, .variant = REAL),
    OP("fft.irfft", ONE_AXIS, lower_fft, .variant = INVERSE | REAL),
    OP("fft.fft2", TWO_AXES, lower_fftn),
    OP("fft.ifft2", TWO_AXES, lower_fftn, .variant = INVERSE),
    OP("fft.rfft2", TWO_AXES, lower_fftn, .variant = REAL),
    OP("fft.irfft2", TWO_AXES, lower_fftn, .variant = INVERSE | REAL),
    OP("fft.fftn", ALL_AXES, lower_fftn),
    OP("fft.ifftn", ALL_AXES, lower_fftn, .variant = INVERSE),
    OP("fft.rfftn", ALL_AXES, lower_fftn, .variant = REAL),
    OP("fft.irfftn", ALL_AXES, lower_fftn, .variant = INVERSE | REAL),
    OP("fft.fftshift", "a, axes=None", lower_shift),
    OP("fft.ifftshift", "a, axes=None", lower_shift, .variant = INVERSE),
    OP("fft.fftfreq", "n, d=1.0", lower_frequencies),
    OP("fft.rfftfreq", "n, d=1.0", lower_frequencies, .variant = REAL),
    OP("fft.stft", "x, n_fft=2048, " FRAMES ", pad_mode: str='reflect'" NORM ", onesided=None", lower_stft),
    OP("fft.istft", "stft_matrix, n_fft=None, " FRAMES NORM ", onesided=None, length=None", lower_istft),
    OP("hadamard_transform", "a, scale=None", lower_hadamard),
};
DEFINE_FAMILY(fft, rows);
