// Reading images at positions that are known only at run time.
#include "read/onnx/operators/window.h"

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

typedef struct {
  int mode, padding;
  bool aligns_corners;
} Sampler;

// For positions [N, P], each of these is [N, P, taps].
typedef struct {
  Node *index, *weight, *is_inside;
} Taps;

static Node *reflected(Graph *g, Node *x, double extent, bool aligns_corners) {
  double low = aligns_corners ? 0 : -0.5, span = aligns_corners ? extent - 1 : extent;
  if (!span) return build_full(g, x->dtype, x->shape, 0);
  Node *phase = build_with_number(g, PRIM_REMAINDER, build_abs(g, plus(g, x, -low)), 2 * span);
  return plus(g, build_binary(g, PRIM_MINIMUM, phase, plus(g, negated(g, phase), 2 * span)), low);
}

static Node *cubic_weight(Graph *g, Node *d) {
  double a = -0.75;
  Node *near = plus(g, build_multiply(g, plus(g, times(g, d, a + 2), -(a + 3)), squared(g, d)), 1);
  Node *far = plus(g, build_multiply(g, plus(g, build_multiply(g, plus(g, d, -5), d), 8), d), -4);
  return build_select(g, build_with_number(g, PRIM_LESS_EQUAL, d, 1), near, times(g, far, a));
}

static Taps taps_along(Graph *g, Node *position, int64_t size, Sampler s) {
  double extent = (double)size;
  position = build_expand_dims(g, position, 2);
  if (s.mode != CUBIC && s.padding == REFLECTION) position = reflected(g, position, extent, s.aligns_corners);
  if (s.mode != CUBIC && s.padding != ZEROS) position = clamped(g, position, 0, extent - 1);
  int count = s.mode == NEAREST ? 1 : s.mode == LINEAR ? 2 : 4;
  Node *steps = plus(g, build_astype(g, build_iota(g, count), position->dtype), -(s.mode == CUBIC));
  Node *at = build_add(g, build_unary(g, s.mode == NEAREST ? PRIM_ROUND : PRIM_FLOOR, position), steps);
  Node *distance = build_abs(g, build_subtract(g, position, at));
  Node *weight = s.mode == CUBIC    ? cubic_weight(g, distance)
                 : s.mode == LINEAR ? one_minus(g, distance)
                                    : build_full(g, at->dtype, at->shape, 1);
  if (s.mode == CUBIC && s.padding == REFLECTION) at = reflected(g, at, extent, s.aligns_corners);
  Node *index = build_astype(g, at, DT_INT64);
  Node *kept = build_with_integer(g, PRIM_MINIMUM, build_with_integer(g, PRIM_MAXIMUM, index, 0), size - 1);
  return (Taps){kept, weight,
                s.padding == ZEROS ? build_binary(g, PRIM_EQUAL, index, kept)
                                   : build_full(g, DT_BOOL, at->shape, 1)};
}

static Node *all_pairs(Graph *g, Prim prim, Node *a, Node *b) {
  Node *pairs = build_binary(g, prim, build_expand_dims(g, a, 3), build_expand_dims(g, b, 2));
  return build_regroup(g, pairs, 2, 4, SHAPE(node_dim(a, 2) * node_dim(b, 2)));
}

// The weighted taps [N, P, taps, C] of x [N, spatial..., C], at positions [N, P] for each spatial axis.
static Node *weighted_taps(Graph *g, Node *x, Node *const *positions, Sampler s) {
  if (!node_size(x)) graph_fail(g, "the image %s is empty", node_type_text(g, x));
  Taps all = taps_along(g, positions[0], node_dim(x, 1), s);
  for (int axis = 2; axis < x->shape.rank - 1; axis++) {
    Taps next = taps_along(g, positions[axis - 1], node_dim(x, axis), s);
    all = (Taps){all_pairs(g, PRIM_ADD, build_with_integer(g, PRIM_MULTIPLY, all.index, node_dim(x, axis)),
                           next.index),
                 all_pairs(g, PRIM_MULTIPLY, all.weight, next.weight),
                 all_pairs(g, PRIM_LOGICAL_AND, all.is_inside, next.is_inside)};
  }
  Node *values =
      build_gather(g, build_three_axes(g, x, 1, x->shape.rank - 1), build_three_axes(g, all.index, 1, 3));
  values = build_regroup(g, values, 0, 2, all.index->shape);
  return kept_where(g, build_expand_dims(g, all.is_inside, 3),
                    build_multiply(g, values, build_expand_dims(g, all.weight, 3)));
}

static Node *sampled(Graph *g, Node *x, Node *const *positions, Sampler s) {
  return entry_at(g, summed(g, weighted_taps(g, x, positions, s), axis_bit(2)), 2, 0);
}

static Node *lower_grid_sample(OpCall *c) {
  Graph *g = c->g;
  Node *x = input_of_rank(c, 0, 3, MAX_SPATIAL_AXES + 2),
       *grid = float_input(c, 1, x->shape.rank, x->shape.rank);
  int axes = x->shape.rank - 2;
  Sampler s = {attr_choice(c, "mode", CHOICES("linear", "nearest", "cubic", "bilinear", "bicubic")),
               attr_choice(c, "padding_mode", CHOICES("zeros", "border", "reflection")),
               attr_int(c, "align_corners", 0)};
  if (s.mode > CUBIC) s.mode = s.mode == CUBIC + 1 ? LINEAR : CUBIC;
  if (node_dim(grid, 0) != node_dim(x, 0) || node_dim(grid, -1) != axes)
    graph_fail(g, "the grid %s does not fit %s", node_type_text(g, grid), node_type_text(g, x));
  Node *points = build_three_axes(
      g, build_astype(g, grid, dtype_widened(dtype_promote(grid->dtype, x->dtype))), 1, axes + 1);
  Node *positions[MAX_SPATIAL_AXES] = {0};
  for (int i = 0; i < axes; i++) {
    double extent = (double)node_dim(x, i + 2);
    Node *from_edge = plus(g, entry_at(g, points, 2, axes - 1 - i), 1);
    positions[i] = times(
        g, s.aligns_corners ? times(g, from_edge, extent - 1) : plus(g, times(g, from_edge, extent), -1),
        0.5);
  }
  Node *y = build_astype(g, sampled(g, channels_last(g, x), positions, s), x->dtype);
  return channels_first(g, build_reshape(g, y, shape_with(g->cx, grid->shape, axes + 1, node_dim(x, 1))));
}

static Node *lower_affine_grid(OpCall *c) {
  Graph *g = c->g;
  Node *given = float_input(c, 0, 3, 3);
  int axes = node_dim(given, 1) == 3 ? 3 : 2;
  Shape size = to_shape(g, known_ints(c, required_input_as(c, 1, SHAPE(axes + 2))));
  Node *theta = build_widened(g, required_input_as(c, 0, SHAPE(size.dims[0], axes, axes + 1)));
  theta = build_regroup(g, theta, 1, 1, (Shape){axes, (int64_t[]){1, 1, 1}});
  Node *grid = entry_at(g, theta, axes + 2, axes);
  for (int i = 0; i < axes; i++) {
    double extent = (double)size.dims[i + 2],
           step = attr_int(c, "align_corners", 0) ? 2 / fmax(extent - 1, 1) : 2 / extent;
    Node *along = build_astype(g, build_iota_along(g, size.dims[i + 2], i + 1, axes + 2), theta->dtype);
    along = plus(g, times(g, along, step), attr_int(c, "align_corners", 0) ? -1 : step / 2 - 1);
    grid = build_add(g, grid, build_multiply(g, along, entry_at(g, theta, axes + 2, axes - 1 - i)));
  }
  return build_astype(g, grid, given->dtype);
}

static Node *lower_roi_align(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 4, 4), *images = input_of_rank(c, 2, 1, 1);
  int64_t count = node_size(images), samples = attr_count(c, "sampling_ratio", 0, 0);
  if (!samples)
    graph_fail(g, "with a 'sampling_ratio' of 0, only the data decides how many points it samples");
  bool is_centred = c->opset >= 16 && !attr_choice(c, "coordinate_transformation_mode",
                                                   CHOICES("half_pixel", "output_half_pixel"));
  Node *boxes = times(g, build_widened(g, required_input_as(c, 1, SHAPE(count, 4, 1, 1))),
                      attr_real(c, "spatial_scale", 1));
  int64_t bins[] = {attr_count(c, "output_height", 1, 1), attr_count(c, "output_width", 1, 1)};
  Shape points = SHAPE(count, bins[0] * samples, bins[1] * samples);
  Node *positions[2], *is_near = build_number(g, DT_BOOL, 1);
  for (int i = 0; i < 2; i++) {
    Node *start = entry_at(g, boxes, 1, 1 - i),
         *size = build_subtract(g, entry_at(g, boxes, 1, 3 - i), start);
    if (!is_centred) size = build_with_number(g, PRIM_MAXIMUM, size, 1);
    Node *steps =
        plus(g, build_astype(g, build_iota_along(g, points.dims[i + 1], i + 1, 3), boxes->dtype), 0.5);
    Node *at = build_add(g, plus(g, start, -0.5 * is_centred),
                         build_multiply(g, steps, times(g, size, 1 / (double)points.dims[i + 1])));
    at = build_broadcast(g, at, points);
    positions[i] = build_regroup(g, at, 1, 3, SHAPE(shape_size_of(points, ~axis_bit(0))));
    is_near = build_and(
        g, is_near,
        build_binary(g, PRIM_EQUAL, positions[i], clamped(g, positions[i], -1, (double)node_dim(x, i + 2))));
  }
  Node *taps = weighted_taps(g, build_take(g, channels_last(g, x), images, 0), positions,
                             (Sampler){LINEAR, BORDER, false});
  taps = kept_where(g, build_regroup(g, is_near, 2, 2, SHAPE(1, 1)), taps);
  taps = build_regroup(g, taps, 1, 2, SHAPE(bins[0], samples, bins[1], samples));
  Axes within_bin = axis_bit(2) | axis_bit(4) | axis_bit(5);
  Node *y = attr_choice(c, "mode", CHOICES("avg", "max"))
                ? build_reduce(g, REDUCER_MAX, taps, within_bin)
                : times(g, summed(g, taps, within_bin), 1 / (double)(samples * samples));
  return channels_first(g, build_astype(g, build_squeeze(g, y, within_bin), x->dtype));
}

// Where each tap of each output lies along one axis before its offset, as [taps, outputs].
static Node *regular_positions(Graph *g, const Window *w, int axis, DType dtype) {
  int64_t dims[2 * MAX_SPATIAL_AXES];
  for (int i = 0; i < w->count; i++) {
    dims[i] = w->axes[i].taps;
    dims[w->count + i] = w->axes[i].outputs;
  }
  const WindowAxis *a = &w->axes[axis];
  Node *taps = build_astype(g, build_iota_along(g, a->taps, axis, 2 * w->count), dtype);
  Node *outputs = build_astype(g, build_iota_along(g, a->outputs, w->count + axis, 2 * w->count), dtype);
  Node *at = plus(g, build_add(g, times(g, taps, (double)a->dilation), times(g, outputs, (double)a->stride)),
                  (double)-a->low);
  return entry_at(
      g, build_three_axes(g, build_broadcast(g, at, (Shape){2 * w->count, dims}), w->count, 2 * w->count), 2,
      0);
}

// The samples are laid out as columns, which the filters then multiply.
static Node *lower_deform_conv(OpCall *c) {
  Graph *g = c->g;
  Node *x = float_input(c, 0, 3, MAX_SPATIAL_AXES + 2),
       *filters = input_of_rank(c, 1, x->shape.rank, x->shape.rank);
  int64_t groups = read_groups(c, x, filters), sets = attr_count(c, "offset_group", 1, 1);
  Window w = read_window(c, spatial_shape(x), spatial_shape(filters));
  Node *given = input_of_rank(c, 2, x->shape.rank, x->shape.rank), *positions[MAX_SPATIAL_AXES] = {0};
  int64_t n = node_dim(x, 0), taps = shape_size(spatial_shape(filters)),
          outputs = shape_size(spatial_shape(given));
  Node *offsets = build_widened(g, required_input_as(c, 2, SHAPE(n, sets, taps, w.count, outputs)));
  for (int i = 0; i < w.count; i++) {
    if (node_dim(given, i + 2) != w.axes[i].outputs)
      graph_fail(g, "the offsets %s do not fit the output", node_type_text(g, given));
    Node *at = build_add(g, entry_at(g, offsets, 3, i), regular_positions(g, &w, i, offsets->dtype));
    positions[i] = build_reshape(g, at, SHAPE(n * sets, taps * outputs));
  }
  Node *images = build_regroup(g, x, 0, 2, SHAPE(n * sets, node_dim(x, 1) / sets));
  Node *columns = sampled(g, channels_last(g, images), positions, (Sampler){LINEAR, ZEROS, false});
  Node *mask = optional_input_as(c, 4, SHAPE(n * sets, taps * outputs, 1)),
       *bias = optional_input_as(c, 3, SHAPE(node_dim(filters, 0), 1));
  if (mask) columns = build_multiply(g, columns, mask);
  int64_t depth = node_dim(filters, 1) * taps;
  columns = build_reshape(g, build_matrix_transpose(g, build_astype(g, columns, x->dtype)),
                          SHAPE(n, groups, depth, outputs));
  Node *y = build_matmul(g, build_reshape(g, filters, SHAPE(groups, node_dim(filters, 0) / groups, depth)),
                         columns);
  y = build_regroup(g, y, 1, 3, SHAPE(node_dim(filters, 0)));
  return build_regroup(g, bias ? build_add(g, y, bias) : y, 2, 3, spatial_shape(given));
}

static const OperatorRule rows[] = {
    OPERATOR("GridSample", 2, 2, "align_corners mode padding_mode", lower_grid_sample),
    OPERATOR("AffineGrid", 2, 2, "align_corners", lower_affine_grid),
    OPERATOR("RoiAlign", 3, 3,
             "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
             lower_roi_align),
    OPERATOR("DeformConv", 3, 5, "dilations group kernel_shape offset_group pads strides", lower_deform_conv),
};
DEFINE_OPERATORS(sampling, rows);
