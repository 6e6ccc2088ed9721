// Resize, an axis at a time, from tables of taps that are worked out while building.
#include "read/onnx/operator.h"

enum { STEPS_PER_OUTPUT = 16 }; // of an axis, for its row of the tables
enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP };
enum {
  PREFER_FLOOR,
  PREFER_CEIL,
  FLOOR,
  CEIL,
  OUTWARD
}; // the last floors when growing and else takes the ceiling

typedef struct {
  int mode, transform, rounding;
  bool antialiases, excludes_outside;
  double cubic_a, outside_value;
} Method;

// The scale is `to` / `from`, kept apart so that a ratio of sizes stays exact.
typedef struct {
  int axis;
  int64_t inputs, outputs;
  double to, from;
  double first, last; // of the crop, as fractions
} Stretch;

static double source_of(const Method *m, const Stretch *s, double output) {
  double end = (double)s->inputs - 1, count = (double)s->outputs,
         centred = (output + 0.5) * s->from / s->to - 0.5;
  switch (m->transform) {
  case HALF_PIXEL_SYMMETRIC: return ((double)s->inputs - count * s->from / s->to) / 2 + centred;
  case PYTORCH_HALF_PIXEL: return count > 1 ? centred : 0;
  case ALIGN_CORNERS: return count > 1 ? output * end / (count - 1) : 0;
  case ASYMMETRIC: return output * s->from / s->to;
  case TF_HALF_PIXEL: return centred + 0.5;
  case CROP:
    return s->first * end +
           (count > 1 ? output * (s->last - s->first) * end / (count - 1) : (s->last - s->first) * end / 2);
  default: return centred;
  }
}

static int64_t within(double position, int64_t extent) {
  return (int64_t)fmin(fmax(position, 0), (double)extent - 1);
}

// Scales are float32, so a position is only known that well.
static double nearest(const Method *m, const Stretch *s, double source) {
  if (s->inputs < 1 << 20) source = (float)source;
  if (m->rounding == PREFER_FLOOR) return ceil(source - 0.5);
  if (m->rounding == PREFER_CEIL) return floor(source + 0.5);
  return m->rounding == FLOOR || (m->rounding == OUTWARD && s->to >= s->from) ? floor(source) : ceil(source);
}

static Node *resized_nearest(Graph *g, Node *x, const Method *m, const Stretch *s) {
  int64_t *sources = NEW_ARRAY(g->cx, int64_t, s->outputs), factor = s->outputs / s->inputs;
  bool repeats = s->outputs % s->inputs == 0;
  for (int64_t i = 0; i < s->outputs; i++) {
    sources[i] = within(nearest(m, s, source_of(m, s, (double)i)), s->inputs);
    repeats = repeats && sources[i] == i / factor;
  }
  if (repeats) return build_repeat(g, x, s->axis, factor);
  return build_take_unchecked(
      g, x, build_astype(g, ints_constant(g, sources, s->outputs), index_type(s->inputs)), s->axis);
}

// Keys' cubic, or the triangle.
static double filter_at(const Method *m, double distance) {
  double d = fabs(distance), a = m->cubic_a;
  if (m->mode == LINEAR) return fmax(1 - d, 0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static Node *resized_by_filter(Graph *g, Node *x, const Method *m, const Stretch *s) {
  double shrink = m->antialiases ? fmin(s->to / s->from, 1) : 1,
         reach = ceil((m->mode == CUBIC ? 2 : 1) / shrink);
  Shape table = SHAPE(s->outputs, 2 * (int64_t)fmin(reach, (double)MAX_ELEMENTS));
  shape_check(g->cx, g->here, table);
  int64_t taps = table.dims[1], *sources = NEW_ARRAY(g->cx, int64_t, shape_size(table));
  double *weights = NEW_ARRAY(g->cx, double, shape_size(table));
  for (int64_t i = 0; i < s->outputs; i++) {
    double source = source_of(m, s, (double)i), total = 0, *row = weights + i * taps;
    for (int64_t t = 0; t < taps; t++) {
      double at = floor(source) - reach + 1 + (double)t;
      sources[i * taps + t] = within(at, s->inputs);
      bool is_left_out = m->excludes_outside && (at < 0 || at >= (double)s->inputs);
      total += row[t] = is_left_out ? 0 : filter_at(m, (at - source) * shrink);
    }
    for (int64_t t = 0; t < taps && total; t++) row[t] /= total;
  }
  Node *index = build_astype(g, build_constant(g, (Tensor){DT_INT64, table, sources}), index_type(s->inputs));
  Node *factors = build_astype(g, build_constant(g, (Tensor){DT_FLOAT64, table, weights}), x->dtype);
  factors = build_regroup(g, vector_along(g, factors, s->axis, x->shape.rank), s->axis, s->axis + 1, table);
  Node *terms = build_multiply(g, build_take_unchecked(g, x, index, s->axis), factors);
  return entry_at(g, summed(g, terms, axis_bit(s->axis + 1)), s->axis + 1, 0);
}

static Node *with_outside_value(Graph *g, Node *y, const Method *m, const Stretch *s) {
  bool *is_outside = NEW_ARRAY(g->cx, bool, s->outputs);
  for (int64_t i = 0; i < s->outputs; i++) {
    double source = source_of(m, s, (double)i);
    is_outside[i] = source < 0 || source > (double)s->inputs - 1;
  }
  Node *flags = build_constant(g, (Tensor){DT_BOOL, SHAPE(s->outputs), is_outside});
  return replaced_where(g, vector_along(g, flags, s->axis, y->shape.rank), y, m->outside_value);
}

static bool changes_nothing(const Stretch *s) {
  return s->outputs == s->inputs && s->to == s->from && !s->first && s->last == 1;
}

static Node *resized(OpCall *c, Node *input, const Method *m, Stretch *stretches, int count) {
  Graph *g = c->g;
  int rank = input->shape.rank;
  bool is_map = rank > 2; // of features, which its neighbours hold channels-last
  for (int i = 0; i < count; i++) is_map &= stretches[i].axis != 1 || changes_nothing(&stretches[i]);
  Node *x = is_map ? channels_last(g, input) : input;
  if (m->mode != NEAREST)
    x = build_astype(g, x, dtype_is_float(x->dtype) ? dtype_widened(x->dtype) : DT_FLOAT64);
  for (Stretch *s = stretches; s < stretches + count; s++) {
    if (changes_nothing(s)) continue;
    spend_steps(c->importer, STEPS_PER_OUTPUT * s->outputs);
    if (is_map && s->axis) s->axis--;
    if (!s->inputs && s->outputs) graph_fail(g, "an empty axis of %s cannot grow", node_type_text(g, input));
    x = !s->outputs ? build_slice_axis(g, x, s->axis, 0, 0, 1)
                    : (m->mode == NEAREST ? resized_nearest : resized_by_filter)(g, x, m, s);
  }
  for (Stretch *s = stretches; m->transform == CROP && s < stretches + count; s++)
    if (!changes_nothing(s)) x = with_outside_value(g, x, m, s);
  if (x->dtype != input->dtype && !dtype_is_float(input->dtype)) x = build_unary(g, PRIM_ROUND, x);
  x = build_narrowed(g, x, input->dtype);
  return is_map ? channels_first(g, x) : x;
}

static const double *known_reals(OpCall *c, Node *list, int64_t count) {
  if (node_size(list) != count)
    graph_fail(c->g, "needs %" PRId64 " numbers, not %s", count, node_type_text(c->g, list));
  return known_value(c, list, DT_FLOAT64).data;
}

static void set_outputs(Graph *g, Stretch *s, double outputs) {
  if (!(outputs >= 0 && outputs <= INT32_MAX))
    graph_fail(g, "axis %d cannot be resized to %g", s->axis, outputs);
  s->outputs = (int64_t)outputs;
}

static void read_scales(OpCall *c, Node *list, Stretch *stretches, int count) {
  const double *scales = known_reals(c, list, count);
  for (int i = 0; i < count; i++) {
    stretches[i].to = scales[i];
    stretches[i].from = 1;
    double product = scales[i] * (double)stretches[i].inputs;
    set_outputs(c->g, &stretches[i], product < 1 << 20 ? (float)product : product);
  }
}

static void read_sizes(OpCall *c, Node *list, Stretch *stretches, int count) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  int policy = attr_choice(c, "keep_aspect_ratio_policy", CHOICES("stretch", "not_larger", "not_smaller"));
  const double *sizes = known_reals(c, list, count);
  int ruling = 0;
  for (int i = 0; i < count; i++)
    if ((sizes[i] / (double)stretches[i].inputs < sizes[ruling] / (double)stretches[ruling].inputs) ==
        (policy == NOT_LARGER))
      ruling = i;
  for (int i = 0; i < count; i++) {
    Stretch *s = &stretches[i];
    s->to = sizes[policy == STRETCH ? i : ruling];
    s->from = (double)stretches[policy == STRETCH ? i : ruling].inputs;
    set_outputs(c->g, s, policy == STRETCH ? s->to : s->to * (double)s->inputs / s->from + 0.5);
  }
}

static Stretch *whole_axes(OpCall *c, const Node *x, int *count) {
  Ints axes = attr_ints(c, "axes");
  to_axes(c->g, axes, x->shape.rank);
  *count = axes.count ? axes.count : x->shape.rank;
  Stretch *stretches = NEW_ARRAY(c->g->cx, Stretch, *count);
  for (int i = 0; i < *count; i++) {
    int axis = axes.count ? to_axis(c->g, axes.items[i], x->shape.rank) : i;
    stretches[i] = (Stretch){axis, node_dim(x, axis), .last = 1};
  }
  return stretches;
}

// Upsample, and Resize at opset 10.
static Node *lower_upsample(OpCall *c) {
  Node *x = input_of_rank(c, 0, 1, MAX_RANK - 1), *scales = optional_input(c, 1);
  const OnnxAttribute *listed = attr_of_kind(c, "scales", ATTRIBUTE_FLOATS);
  if (listed)
    scales = build_constant(c->g,
                            (Tensor){DT_FLOAT32, SHAPE((int64_t)listed->floats.count), listed->floats.items});
  int count;
  Stretch *stretches = whole_axes(c, x, &count);
  read_scales(c, scales ? scales : required_input(c, 1), stretches, count);
  Method m = {attr_choice(c, "mode", CHOICES("nearest", "linear", "bilinear")) ? LINEAR : NEAREST, ASYMMETRIC,
              .rounding = OUTWARD};
  return resized(c, x, &m, stretches, count);
}

static Node *lower_resize(OpCall *c) {
  if (c->opset < 11) return lower_upsample(c);
  Method m = {
      attr_choice(c, "mode", CHOICES("nearest", "linear", "cubic")),
      attr_choice(c, "coordinate_transformation_mode",
                  CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                          "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")),
      attr_choice(c, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
      attr_int(c, "antialias", 0),
      attr_int(c, "exclude_outside", 0),
      attr_real(c, "cubic_coeff_a", -0.75),
      attr_real(c, "extrapolation_value", 0),
  };
  Node *x = input_of_rank(c, 0, 1, MAX_RANK - 1), *sizes = optional_input(c, 3);
  int count;
  Stretch *stretches = whole_axes(c, x, &count);
  if (sizes && node_size(sizes))
    read_sizes(c, sizes, stretches, count);
  else
    read_scales(c, required_input(c, 2), stretches, count);
  const double *crop = m.transform == CROP ? known_reals(c, required_input(c, 1), 2L * count) : NULL;
  for (int i = 0; crop && i < count; i++) {
    stretches[i].first = crop[i];
    stretches[i].last = crop[count + i];
  }
  return resized(c, x, &m, stretches, count);
}

static const OperatorRule rows[] = {
    OPERATOR(
        "Resize", 1, 4,
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
        "keep_aspect_ratio_policy mode nearest_mode",
        lower_resize),
    OPERATOR("Upsample", 1, 2, "mode scales", lower_upsample),
};
DEFINE_OPERATORS(resize, rows);
