// Reading Python's subscripts by NumPy's rules.
#include "ops/arrays/subscript.h"

#include "base/numbers.h"
#include "ops/literal.h"
#include "ops/lowering.h"

static Selection select_all(const Node *x) {
  Selection all = {.shape = x->shape};
  for (int axis = 0; axis < x->shape.rank; axis++)
    all.axes[axis] = (AxisChoice){0, 1, node_dim(x, axis), NULL};
  return all;
}

typedef struct {
  Graph *g;
  const Node *x;
  Access access;
  Selection selection;
  int axis;          // the next of x
  VEC(int64_t) dims; // of the result, but for the indices
  // The axes of the index arrays stay in place only if nothing parts the arrays.
  int indices_place;
  bool has_array, is_parted, follows_index;
} Reading;

static int64_t slice_bound(Graph *g, Value bound, int64_t otherwise, int64_t extent, bool is_backward) {
  if (bound.kind == VALUE_NONE) return otherwise;
  if (bound.kind != VALUE_INT && bound.kind != VALUE_BOOL)
    graph_fail(g, "a slice is bounded by ints or None, not %s; mx.slice starts at a run-time position",
               value_type_text(g->cx, bound));
  __int128 place = bound.integer < 0 ? bound.integer + extent : bound.integer;
  return place < 0 ? -is_backward : place >= extent ? extent - is_backward : (int64_t)place;
}

static AxisChoice choose_slice(Graph *g, const Value *parts, int64_t extent) {
  int64_t step = parts[2].kind == VALUE_NONE ? 1 : to_int(g, parts[2], "step");
  if (step == 0) graph_fail(g, "the step of a slice cannot be zero");
  bool is_backward = step < 0;
  int64_t start = slice_bound(g, parts[0], is_backward ? extent - 1 : 0, extent, is_backward);
  int64_t stop = slice_bound(g, parts[1], is_backward ? -1 : extent, extent, is_backward);
  int64_t count = max64(ceil_div(is_backward ? start - stop : stop - start, abs64(step)), 0);
  return (AxisChoice){count ? start : 0, count > 1 ? step : 1, count, NULL};
}

int64_t to_position(Graph *g, Value index, const Node *x, int axis) {
  int64_t extent = node_dim(x, axis);
  if (index.integer < -extent || index.integer >= extent)
    graph_fail(g, "index %s is out of range for axis %d of %s", number_text(g->cx, index), axis,
               node_type_text(g, x));
  return (int64_t)index.integer + (index.integer < 0 ? extent : 0);
}

static AxisChoice choose_array(Reading *r, Value given) {
  Node *index = build_literal(r->g, given, DT_COUNT);
  if (index->dtype == DT_BOOL)
    graph_fail(
        r->g,
        "a mask would give a shape that depends on data; use mx.where, or assign through the mask alone");
  r->has_array = true;
  r->selection.indices = shape_of_both(r->g, r->selection.indices, index->shape);
  return (AxisChoice){0, 1, 1, build_check_index(r->g, index, node_dim(r->x, r->axis), true)};
}

static void place_index(Reading *r) {
  if (r->indices_place < 0)
    r->indices_place = (int)r->dims.count;
  else if (!r->follows_index)
    r->is_parted = true;
  r->follows_index = true;
}

static void read_index(Reading *r, Value item) {
  bool is_int = item.kind == VALUE_INT;
  if (!is_int || r->access == FOR_READING) place_index(r);
  AxisChoice choice =
      is_int ? (AxisChoice){to_position(r->g, item, r->x, r->axis), 1, 1, NULL} : choose_array(r, item);
  r->selection.axes[r->axis++] = choice;
}

static void add_dim(Reading *r, int64_t extent) {
  PUSH(r->g->cx, &r->dims, extent);
  r->follows_index = false;
}

static void keep_axes(Reading *r, int count) {
  for (; count > 0; count--) add_dim(r, r->selection.axes[r->axis++].count);
}

static void read_subscript(Reading *r, Value item, int unnamed_axes) {
  switch (item.kind) {
  case VALUE_NONE: add_dim(r, 1); break;
  case VALUE_ELLIPSIS: keep_axes(r, unnamed_axes); break;
  case VALUE_SLICE:
    r->selection.axes[r->axis] = choose_slice(r->g, item.list->items, node_dim(r->x, r->axis));
    keep_axes(r, 1);
    break;
  case VALUE_INT:
  case VALUE_ARRAY:
  case VALUE_LIST: read_index(r, item); break;
  default: graph_fail(r->g, "an array cannot be indexed by %s", value_type_text(r->g->cx, item));
  }
}

static int count_unnamed_axes(Graph *g, const Node *x, ValueList *items) {
  size_t named = 0, ellipses = 0;
  FOR_EACH (item, items) {
    ellipses += item->kind == VALUE_ELLIPSIS;
    named += item->kind != VALUE_ELLIPSIS && item->kind != VALUE_NONE;
  }
  if (ellipses > 1) graph_fail(g, "only one subscript may be '...'");
  if (named > (size_t)x->shape.rank)
    graph_fail(g, "there are more subscripts than %s has axes", node_type_text(g, x));
  return x->shape.rank - (int)named;
}

Selection select_subscripts(Graph *g, const Node *x, Value subscripts, Access access) {
  ValueList *items = subscripts.kind == VALUE_TUPLE ? subscripts.list : &(ValueList){&subscripts, 1, 1};
  int unnamed_axes = count_unnamed_axes(g, x, items);
  Reading r = {.g = g, .x = x, .access = access, .selection = select_all(x), .indices_place = -1};
  FOR_EACH (item, items) read_subscript(&r, *item, unnamed_axes);
  keep_axes(&r, x->shape.rank - r.axis);
  r.selection.indices_lead = r.has_array && r.is_parted;
  int place = r.has_array && !r.is_parted ? r.indices_place : 0;
  r.selection.shape =
      shape_spliced(g, (Shape){(int)r.dims.count, r.dims.items}, place, place, r.selection.indices);
  return r.selection;
}
