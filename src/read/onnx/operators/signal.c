// Fourier transforms, their windows, and the mel filter bank.
#include "read/onnx/operator.h"

// The last axis holds a real part and perhaps an imaginary one.
static Node *as_signal(OpCall *c, Node *x) {
  Graph *g = c->g;
  int last = x->shape.rank - 1;
  if (x->dtype == DT_FLOAT64) graph_fail(g, "mlxrun has no transforms in float64");
  if (node_dim(x, last) != 1 && node_dim(x, last) != 2)
    graph_fail(g, "the last axis of %s must have extent 1 or 2", node_type_text(g, x));
  Node *real = build_widened(g, entry_at(g, x, last, 0));
  return node_dim(x, last) == 1 ? real : build_binary(g, PRIM_COMPLEX, real, entry_at(g, x, last, 1));
}

static Node *as_pairs(Graph *g, Node *z, DType dtype) {
  if (z->dtype != DT_COMPLEX64) return build_astype(g, build_expand_dims(g, z, z->shape.rank), dtype);
  Node *parts[] = {build_unary(g, PRIM_REAL, z), build_unary(g, PRIM_IMAG, z)};
  return build_astype(g, build_stack(g, (Nodes){parts, 2}, z->shape.rank), dtype);
}

static Node *transformed(Graph *g, Node *signal, Value length, int axis, bool is_inverse, bool is_one_sided) {
  if (is_one_sided && !is_inverse && signal->dtype == DT_COMPLEX64)
    graph_fail(g, "a one-sided transform needs a real signal");
  const char *name = is_inverse     ? is_one_sided ? "fft.irfft" : "fft.ifft"
                     : is_one_sided ? "fft.rfft"
                                    : "fft.fft";
  return API(g, name, array_value(g->cx, signal), length, int_value(axis));
}

static Node *lower_dft(OpCall *c) {
  Node *x = float_input(c, 0, 2, MAX_RANK);
  int64_t axis =
      optional_input(c, 2) ? known_int(c, required_input(c, 2)) : attr_int(c, "axis", c->opset < 20 ? 1 : -2);
  Value length = optional_input(c, 1) ? int_value(known_int(c, required_input(c, 1))) : none_value();
  Node *z = transformed(c->g, as_signal(c, x), length, to_axis(c->g, axis, x->shape.rank),
                        attr_int(c, "inverse", 0), attr_int(c, "onesided", 0));
  return as_pairs(c->g, z, x->dtype);
}

static Node *lower_stft(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 2, 3),
       *signal = as_signal(c, x->shape.rank == 2 ? build_expand_dims(g, x, 2) : x),
       *window = optional_input(c, 2);
  int64_t samples = node_dim(x, 1), hop = known_int(c, required_input(c, 1));
  int64_t length = optional_input(c, 3) ? known_int(c, required_input(c, 3))
                   : window             ? node_size(window)
                                        : samples;
  if (hop < 1 || length < 1 || length > samples)
    graph_fail(g, "frames of %" PRId64 " at steps of %" PRId64 " do not fit %s", length, hop,
               node_type_text(g, x));
  Node *frames = build_as_strided(g, signal, SHAPE(node_dim(x, 0), (samples - length) / hop + 1, length),
                                  (int64_t[]){samples, hop, 1}, 0);
  if (window) frames = build_multiply(g, frames, required_input_as(c, 2, SHAPE(length)));
  return as_pairs(g, transformed(g, frames, none_value(), 2, false, attr_int(c, "onesided", 1)), x->dtype);
}

enum { HANN, HAMMING, BLACKMAN };

static Node *lower_window(OpCall *c) {
  Graph *g = c->g;
  double terms[][3] = {
      [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
  if (c->opset >= 29) {
    terms[HAMMING][0] = attr_real(c, "alpha", 0.54);
    terms[HAMMING][1] = attr_real(c, "beta", 0.46);
  }
  const double *a = terms[c->variant];
  Node *steps = build_astype(g, build_iota(g, known_int(c, required_input(c, 0))), DT_FLOAT64);
  Node *angles = times(g, steps, 2 * M_PI / (double)(node_size(steps) - !attr_int(c, "periodic", 1)));
  Node *y = build_add(g, times(g, build_unary(g, PRIM_COS, angles), -a[1]),
                      times(g, build_unary(g, PRIM_COS, times(g, angles, 2)), a[2]));
  return build_astype(g, plus(g, y, a[0]), attr_dtype(c, "output_datatype", DT_FLOAT32));
}

static double to_mel(double hertz) { return 2595 * log10(1 + hertz / 700); }

// Each filter is a triangle over three neighbouring edges, which are whole bins.
static Node *lower_mel_weights(OpCall *c) {
  Graph *g = c->g;
  int64_t filters = known_int(c, required_input(c, 0)), length = known_int(c, required_input(c, 1));
  shape_check(g->cx, g->here, SHAPE(length, filters));
  double rate = known_real(c, required_input(c, 2)), low = to_mel(known_real(c, required_input(c, 3)));
  double step = (to_mel(known_real(c, required_input(c, 4))) - low) / (double)(filters + 2),
         *edges = NEW_ARRAY(g->cx, double, filters + 2);
  for (int64_t i = 0; i < filters + 2; i++)
    edges[i] = floor((double)(length + 1) * 700 * (pow(10, (low + step * (double)i) / 2595) - 1) / rate);
  Node *at[3], *bins = build_astype(g, build_iota_along(g, length / 2 + 1, 0, 2), DT_FLOAT64);
  for (int i = 0; i < 3; i++) at[i] = build_constant(g, (Tensor){DT_FLOAT64, SHAPE(filters), edges + i});
  Node *foot = build_select(g, build_binary(g, PRIM_LESS, bins, at[1]), at[0], at[2]);
  Node *height = build_divide(g, build_subtract(g, bins, foot), build_subtract(g, at[1], foot));
  Node *is_within =
      build_and(g, build_binary(g, PRIM_GREATER, bins, at[0]), build_binary(g, PRIM_LESS, bins, at[2]));
  Node *weights =
      replaced_where(g, build_binary(g, PRIM_EQUAL, bins, at[1]), kept_where(g, is_within, height), 1);
  return build_astype(g, weights, attr_dtype(c, "output_datatype", DT_FLOAT32));
}

static const OperatorRule rows[] = {
    OPERATOR("DFT", 1, 3, "axis inverse onesided", lower_dft),
    OPERATOR("STFT", 2, 4, "onesided", lower_stft),
    OPERATOR("HannWindow", 1, 1, "output_datatype periodic", lower_window, .variant = HANN),
    OPERATOR("HammingWindow", 1, 1, "alpha beta output_datatype periodic", lower_window, .variant = HAMMING),
    OPERATOR("BlackmanWindow", 1, 1, "output_datatype periodic", lower_window, .variant = BLACKMAN),
    OPERATOR("MelWeightMatrix", 5, 5, "output_datatype", lower_mel_weights),
};
DEFINE_OPERATORS(signal, rows);
