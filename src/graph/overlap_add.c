#include "graph/overlap_add.h"

#include <assert.h>

#include "base/numbers.h"
#include "graph/build.h"

Node *build_place_along(Graph *g, Node *x, int axis, SliceAxis at, int64_t extent) {
  Node *zero = build_number(g, x->dtype, 0);
  Shape shape = x->shape;
  int64_t runs = ceil_div(extent, at.step), first = at.start / at.step, phase = at.start % at.step;
  x = build_pad_axis(g, x, axis, first, runs - first - shape.dims[axis], zero);
  if (at.step == 1) return x;
  x = build_pad_axis(g, build_expand_dims(g, x, axis + 1), axis + 1, phase, at.step - 1 - phase, zero);
  return build_slice_axis(g, build_reshape(g, x, shape_with(g->cx, shape, axis, runs * at.step)), axis, 0,
                          extent, 1);
}

Node *build_window_along(Graph *g, Node *x, int axis, SliceAxis window, int64_t count) {
  int64_t low = max64(-window.start, 0), end = window.start + (count - 1) * window.step + 1;
  x = build_pad_axis(g, x, axis, low, max64(end - node_dim(x, axis), 0), build_number(g, x->dtype, 0));
  return build_slice_axis(g, x, axis, window.start + low, count, window.step);
}

// From [outer, A, B, inner] to [outer, terms, count, inner]: the elements with i + j = first, first + 1, ...
// Padding the longer axis lets a strided view shear the array, so that the terms lie along the shorter one.
static Node *antidiagonals(Graph *g, Node *x, int64_t first, int64_t count) {
  int shorter = node_dim(x, 1) < node_dim(x, 2) ? 1 : 2, longer = 3 - shorter;
  int64_t terms = node_dim(x, shorter), steps[4];
  x = build_window_along(g, build_flip(g, x, shorter), longer, (SliceAxis){first - terms + 1, 1},
                         count + terms - 1);
  Shape shape = SHAPE(node_dim(x, 0), terms, count, node_dim(x, 3));
  if (terms == 1) return build_reshape(g, x, shape);
  shape_row_major_strides(x->shape, steps);
  return build_as_strided(g, x, shape,
                          (int64_t[]){steps[0], steps[longer] + steps[shorter], steps[longer], 1}, 0);
}

// Frames start a hop apart. Each is cut into hops, counted from `first`, and hop j of frame i adds to hop i +
// j.
Node *build_overlap_terms(Graph *g, Node *x, int axis, const int64_t steps[2], int64_t first, int64_t count) {
  assert(axis >= 0 && axis < MAX_RANK - 1);
  if (steps[0] < steps[1])
    return build_overlap_terms(g, build_swap_axes(g, x, axis, axis + 1), axis,
                               (int64_t[]){steps[1], steps[0]}, first, count);
  int64_t hop = steps[0], frames = node_dim(x, axis), length = node_dim(x, axis + 1);
  int64_t first_hop = -floor_div(-first, hop), lead = first_hop * hop - first;
  int64_t hops = (lead + (length - 1) * steps[1]) / hop + 1, wanted = ceil_div(count, hop);
  int64_t outer = shape_size_of(x->shape, axes_below(axis)),
          inner = shape_size_of(x->shape, ~axes_below(axis + 2));
  Shape shape =
      shape_with(g->cx, shape_with(g->cx, x->shape, axis, min64(frames, hops)), axis + 1, wanted * hop);
  x = build_reshape(g, x, SHAPE(outer, frames, length, inner));
  x = build_place_along(g, x, 2, (SliceAxis){lead, steps[1]}, hops * hop);
  x = antidiagonals(g, build_reshape(g, x, SHAPE(outer, frames, hops, hop * inner)), first_hop, wanted);
  return build_slice_axis(g, build_reshape(g, x, shape), axis + 1, 0, count, 1);
}
