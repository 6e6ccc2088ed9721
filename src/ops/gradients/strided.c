// The gradient of a strided view, such as the windows of a pooling, as a gather.
//
// In the order of their strides, the view's axes fall into levels, each of which stays within one step of the
// next: the channels, columns, rows and images of a pooling. The axes of a level overlap and add.
#include "base/numbers.h"
#include "graph/arithmetic.h"
#include "graph/overlap_add.h"
#include "ops/gradients/rules.h"

#define MOST_WASTE 4 // the places that a sum goes over for each term

// The cotangent, and where it belongs in the flat operand. Strides are positive, and descend.
typedef struct {
  Node *x;
  int count;
  int64_t dims[MAX_RANK], strides[MAX_RANK], offset;
  int64_t size, corner; // of the operand; if it is a padding, the offset of what it pads
} Windows;

static int64_t padded_corner(const Node *x) {
  int64_t strides[MAX_RANK], corner = 0;
  shape_row_major_strides(x->shape, strides);
  for (int axis = 0; x->prim == PRIM_PAD && axis < x->shape.rank; axis++)
    corner += ATTRS(int64_t, x)[axis] * strides[axis];
  return corner;
}

static Windows sorted_windows(const Pullback *p) {
  Graph *g = p->g;
  const AsStridedAttrs *attrs = p->node->attrs;
  Windows w = {.x = build_widened(g, p->cotangent),
               .offset = attrs->offset,
               .size = node_size(p->operands[0]),
               .corner = padded_corner(p->operands[0])};
  int order[MAX_RANK], rank = p->node->shape.rank;
  for (int axis = 0; axis < rank; axis++) {
    int64_t stride = attrs->strides[axis];
    if (stride == 0) w.x = summed(g, w.x, axis_bit(axis));
    if (stride < 0) {
      w.x = build_flip(g, w.x, axis);
      w.offset += stride * (node_dim(w.x, axis) - 1);
    }
    int at = axis;
    for (; at > 0 && abs64(attrs->strides[order[at - 1]]) < abs64(stride); at--) order[at] = order[at - 1];
    order[at] = axis;
  }
  for (int i = 0; i < rank; i++) {
    if (node_dim(w.x, order[i]) == 1) continue;
    w.dims[w.count] = node_dim(w.x, order[i]);
    w.strides[w.count++] = abs64(attrs->strides[order[i]]);
  }
  w.x = build_reshape(g, build_transpose(g, w.x, order), (Shape){w.count, w.dims});
  return w;
}

// The step of the level that starts with `axis`, given how far the later axes reach; 0 if they reach past it.
static int64_t step_of_level(const Windows *w, int axis, int64_t reach) {
  int64_t step = 0;
  for (int i = 0; i <= axis; i++) step = gcd64(step, w->strides[i]);
  return step && w->offset % step + reach < step ? step : 0;
}

// Axes `first` to `end` - 1 cover `above` elements, in places that lie `unit` apart.
typedef struct {
  int first, end;
  int64_t unit, above;
} Level;

// Turns the level's axes of x into two: terms to sum, and places. NULL if the terms would be mostly zeros.
static Node *join_level(Graph *g, Node *x, const Windows *w, Level level) {
  int64_t start = w->offset % level.above / level.unit, places = level.above / level.unit, spacing = 1;
  if (level.first == level.end)
    x = build_expand_dims(g, x, level.first);
  else
    spacing = w->strides[level.end - 1] / level.unit;
  for (int axis = level.end - 2; axis >= level.first; axis--) {
    int64_t hop = w->strides[axis] / level.unit, common = gcd64(hop, spacing),
            steps[] = {hop / common, spacing / common};
    if (steps[1] > MOST_WASTE) return NULL;
    if (axis == level.first && common == 1 && hop > 0) {
      // The padding's own gradient will crop the result. Hops start there, so that it needs no division.
      int64_t lead = (hop - w->corner % level.above / level.unit % hop) % hop;
      x = build_overlap_terms(g, x, axis, steps, -start - lead, lead + places);
      return build_slice_axis(g, x, axis + 1, lead, places, 1);
    }
    int64_t count = (node_dim(x, axis) - 1) * steps[0] + (node_dim(x, axis + 1) - 1) * steps[1] + 1;
    x = build_squeeze(g, summed(g, build_overlap_terms(g, x, axis, steps, 0, count), axis_bit(axis)),
                      axis_bit(axis));
    spacing = common;
  }
  return build_expand_dims(g, build_place_along(g, x, level.first, (SliceAxis){start, spacing}, places),
                           level.first);
}

// The operand's gradient, perhaps with a few zeros after it; or NULL.
static Node *gather_windows(Graph *g, const Windows *w) {
  Node *x = w->x;
  Level level = {w->count, w->count, .unit = 1};
  for (int64_t reach = 0; x && level.first >= 0; level.first--) {
    int next = level.first - 1;
    level.above = next < 0 ? round_up(w->size, level.unit) : step_of_level(w, next, reach);
    if (level.above) {
      x = join_level(g, x, w, level);
      level = (Level){level.first, level.first, .unit = level.above};
    }
    if (next < 0) break;
    reach += (w->dims[next] - 1) * w->strides[next];
  }
  Axes terms = 0;
  for (int axis = 0; x && axis < x->shape.rank; axis += 2) terms |= axis_bit(axis);
  return x ? summed(g, x, terms) : NULL;
}

static Node *scatter_windows(Graph *g, Windows w) {
  int64_t size = w.size;
  Shape list = SHAPE(1, node_size(w.x), 1);
  Node *index = build_as_strided(g, build_iota(g, size), w.x->shape, w.strides, w.offset);
  return build_scatter_sum(g, size, build_reshape(g, index, list), build_reshape(g, w.x, list), false);
}

void gradient_as_strided(const Pullback *p) {
  Graph *g = p->g;
  Windows windows = sorted_windows(p);
  Node *x = windows.count < MAX_RANK / 2 - 1 ? gather_windows(g, &windows) : NULL;
  if (!x) x = scatter_windows(g, windows);
  x = build_slice_axis(g, build_reshape(g, x, SHAPE(node_size(x))), 0, 0, windows.size, 1);
  p->gradients[0] = build_reshape(g, x, p->operands[0]->shape);
}
