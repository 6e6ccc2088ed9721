// Selections as views, gathers and scatters.
#include <assert.h>

#include "ops/arrays/subscript.h"
#include "ops/lowering.h"

static Axes indexed_axes(const Node *x, const Selection *selection) {
  Axes axes = 0;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (selection->axes[axis].index) axes |= axis_bit(axis);
  return axes;
}

// The part of a selection that is known while building. An indexed axis is whole.
typedef struct {
  SliceAxis axes[MAX_RANK];
  int64_t dims[MAX_RANK];
} Window;

static Shape fixed_window(const Node *x, const Selection *selection, Window *window) {
  for (int axis = 0; axis < x->shape.rank; axis++) {
    const AxisChoice *choice = &selection->axes[axis];
    window->axes[axis] = (SliceAxis){choice->start, choice->step};
    window->dims[axis] = choice->index ? node_dim(x, axis) : choice->count;
  }
  return (Shape){x->shape.rank, window->dims};
}

// sum + term * factor in the type `dtype`, where a NULL sum is zero.
static Node *add_scaled(Graph *g, Node *sum, Node *term, int64_t factor, DType dtype) {
  term = build_astype(g, term, dtype);
  if (factor != 1) term = build_with_integer(g, PRIM_MULTIPLY, term, factor);
  return sum ? build_add(g, sum, term) : term;
}

// What the indices add to a row-major position over the axes `over` of x, as [1, N, 1].
static Node *index_positions(Graph *g, const Node *x, const Selection *selection, Axes over) {
  DType dtype = index_type(shape_size_of(x->shape, over));
  Node *sum = NULL;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (selection->axes[axis].index)
      sum = add_scaled(g, sum, selection->axes[axis].index,
                       shape_size_of(x->shape, over & ~axes_below(axis + 1)), dtype);
  assert(sum);
  return build_reshape(g, sum, SHAPE(1, node_size(sum), 1));
}

// Takes only selections that have one element to each index along the indexed axes.
Node *build_selected(Graph *g, Node *x, const Selection *selection) {
  Window window;
  Shape fixed = fixed_window(x, selection, &window);
  Node *view = build_slice(g, x, window.axes, fixed);
  Axes indexed = indexed_axes(x, selection);
  if (!indexed) return build_reshape(g, view, selection->shape);
  int first = __builtin_ctzll(indexed), end = first + __builtin_popcountll(indexed);
  view = build_axes_last(g, view, ~indexed & ~axes_below(first));
  Node *rows = build_three_axes(g, view, first, end);
  Node *taken = build_gather(g, rows, index_positions(g, x, selection, indexed));
  return build_reshape(g, selection->indices_lead ? build_swap_axes(g, taken, 0, 1) : taken,
                       selection->shape);
}

static Node *update_window(Graph *g, Node *x, const Selection *selection, Node *values, ScatterOp op) {
  static const Prim combiners[] = {[SCATTER_ADD] = PRIM_ADD,
                                   [SCATTER_MULTIPLY] = PRIM_MULTIPLY,
                                   [SCATTER_MIN] = PRIM_MINIMUM,
                                   [SCATTER_MAX] = PRIM_MAXIMUM};
  Window window;
  Shape shape = fixed_window(x, selection, &window);
  values = build_reshape(g, values, shape);
  if (op != SCATTER_SET)
    values = build_binary(g, combiners[op], build_slice(g, x, window.axes, shape), values);
  return build_slice_update(g, x, values, window.axes);
}

static bool is_whole(const Node *x, const Selection *selection, int axis) {
  const AxisChoice *choice = &selection->axes[axis];
  return !choice->index && choice->step == 1 && choice->count == node_dim(x, axis);
}

// The row-major positions over axes `first` to `end` - 1 of all that is selected along them, in the
// selection's order.
static Node *spanned_positions(Graph *g, const Node *x, const Selection *selection, int first, int end) {
  Axes span = axes_below(end) & ~axes_below(first);
  int first_indexed = __builtin_ctzll(indexed_axes(x, selection));
  Node *positions = index_positions(g, x, selection, span);
  DType dtype = positions->dtype;
  int64_t corner = 0;
  for (int i = 0; i < end - first; i++) {
    // Outwards from the indices: first the axes before them, then the others.
    bool is_before = i < first_indexed - first;
    int axis = is_before ? first_indexed - 1 - i : first + i;
    const AxisChoice *choice = &selection->axes[axis];
    int64_t stride = shape_size_of(x->shape, span & ~axes_below(axis + 1));
    corner += choice->start * stride;
    if (choice->count == 1) continue;
    Node *steps = build_iota_along(g, choice->count, is_before ? 0 : 2, 3);
    positions = add_scaled(g, positions, steps, choice->step * stride, dtype);
    positions = build_reshape(g, positions, SHAPE(1, node_size(positions), 1));
  }
  return corner ? build_with_integer(g, PRIM_ADD, positions, corner) : positions;
}

static int64_t count_along(const Selection *selection, int first, int end) {
  int64_t count = 1;
  for (int axis = first; axis < end; axis++) count *= selection->axes[axis].count;
  return count;
}

// The scatter works on x as it lies, so that it can work in place. Whole axes at either end stay whole.
static Node *update_indexed(Graph *g, Node *x, const Selection *selection, Node *values, ScatterOp op) {
  int rank = x->shape.rank, first = 0, end = rank;
  while (is_whole(x, selection, first)) first++;
  while (is_whole(x, selection, end - 1)) end--;
  int64_t index_count = shape_size(selection->indices);
  if (selection->indices_lead) {
    int first_indexed = __builtin_ctzll(indexed_axes(x, selection));
    Shape led = SHAPE(index_count, count_along(selection, 0, first_indexed),
                      count_along(selection, first_indexed, rank));
    values = build_swap_axes(g, build_reshape(g, values, led), 0, 1);
  }
  Node *rows = build_three_axes(g, x, first, end),
       *positions = spanned_positions(g, x, selection, first, end);
  values = build_reshape(g, values, shape_with(g->cx, rows->shape, 1, node_size(positions)));
  return build_reshape(g, build_scatter(g, rows, positions, values, (ScatterAttrs){op, index_count == 1}),
                       x->shape);
}

Node *build_selection_update(Graph *g, Node *x, const Selection *selection, Node *values, ScatterOp op) {
  values = build_broadcast(g, values, selection->shape);
  if (node_size(values) == 0) return x;
  return (indexed_axes(x, selection) ? update_indexed : update_window)(g, x, selection, values, op);
}
