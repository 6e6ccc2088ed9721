// A sort that is only read through slices gives just the places that they span, as a top-k needs.
#include "base/numbers.h"
#include "compile/passes/passes.h"

typedef struct {
  int64_t first, end;
} Places;

typedef struct {
  Places *read;     // by the id of a sort
  bool *is_ordered; // by id: all of its ARGSORT is read
} Sorts;

// The sort that `node` is, or is a transposition of, and the axis of `node` that is in order. Else NULL.
static const Node *sort_behind(const Node *node, int *axis) {
  const Node *sort = node->prim == PRIM_TRANSPOSE ? node->operands[0] : node;
  if (sort->prim != PRIM_SORT && sort->prim != PRIM_ARGSORT) return NULL;
  int last = *axis = sort->shape.rank - 1;
  while (node != sort && ATTRS(TransposeAttrs, node)->order[*axis] != last) --*axis;
  return sort;
}

// `reader` is NULL for an output.
static void note_read(Places *read, const Node *reader, const Node *node) {
  int axis;
  const Node *sort = sort_behind(node, &axis);
  if (!sort || (reader && reader->prim == PRIM_TRANSPOSE && node == sort)) return;
  Places places = {0, node_dim(sort, -1)}, *all = &read[sort->id];
  if (reader && reader->prim == PRIM_SLICE) {
    SliceAxis slice = ATTRS(SliceAxis, reader)[axis];
    int64_t last = slice.start + (node_dim(reader, axis) - 1) * slice.step;
    places = (Places){min64(slice.start, last), max64(slice.start, last) + 1};
  }
  *all = all->end ? (Places){min64(all->first, places.first), max64(all->end, places.end)} : places;
}

static bool is_partly_read(const Places *read, const Node *node) {
  return read[node->id].end && read[node->id].end - read[node->id].first < node_dim(node, -1);
}

static Node *slice_narrower_sort(Rewriter *rw, const Node *node) {
  int axis;
  const Node *old = rw->current->prim == PRIM_SLICE ? sort_behind(rw->current->operands[0], &axis) : NULL;
  const Places *read = ((const Sorts *)rw->state)->read;
  if (!old || !is_partly_read(read, old) || node->prim != PRIM_SLICE) return NULL;
  const Node *view = node->operands[0], *sort = sort_behind(view, &axis);
  if (!sort || sort->attrs_size) return NULL; // the new slice comes back here
  Places places = read[old->id];
  SortAttrs attrs = {places.first};
  Shape shape = shape_with(rw->g->cx, sort->shape, sort->shape.rank - 1, places.end - places.first);
  Node model = {.prim = sort->prim,
                .dtype = sort->dtype,
                .shape = shape,
                OPERANDS(sort->operands[0]),
                WITH_ATTRS(attrs)};
  Node *narrow = select_by_reductions(rw, &model);
  if (!narrow && !rw->device->backend->claims(rw->device, &model)) return NULL;
  if (!narrow) narrow = graph_add(rw->g, model);
  int order[MAX_RANK];
  SliceAxis window[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    order[i] = view == sort ? i : (uint8_t)ATTRS(TransposeAttrs, view)->order[i];
    window[i] = ATTRS(SliceAxis, node)[i];
    if (i == axis) window[i].start -= places.first;
  }
  return build_slice(rw->g, build_transpose(rw->g, narrow, order), window, node->shape);
}

Node *invert_permutation(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  Node *order = node->operands[0];
  if (order->prim != PRIM_ARGSORT || order->attrs_size || node->attrs_size ||
      !pass_enabled(rw->options, PASS_SIMPLIFY))
    return NULL;
  int64_t length = node_dim(node, -1);
  Shape rows = shape_copy(g->cx, SHAPE(node_size(node) / length, length, 1));
  Node *places = build_broadcast(g, build_astype(g, build_iota_along(g, length, 1, 3), node->dtype), rows);
  Node *inverse = build_scatter(g, places, build_astype(g, build_reshape(g, order, rows), index_type(length)),
                                places, (ScatterAttrs){SCATTER_SET, true});
  return build_reshape(g, inverse, node->shape);
}

static bool is_wholly_read(const Places *read, const Node *node) {
  return read[node->id].end && !is_partly_read(read, node);
}

static bool is_gathered(const Sorts *sorts, const Node *node) {
  return node->prim == PRIM_SORT && is_wholly_read(sorts->read, node) &&
         sorts->is_ordered[node->operands[0]->id];
}

// Where the whole order is wanted too, as in a gradient, the values follow from it.
static Node *gather_by_order(Rewriter *rw, const Node *node) {
  const Sorts *sorts = rw->state;
  if (node->prim != PRIM_SORT || !is_gathered(sorts, rw->current)) return NULL;
  Graph *g = rw->g;
  Node *x = node->operands[0];
  int64_t length = node_dim(x, -1);
  Shape rows = shape_copy(g->cx, SHAPE(node_size(x) / length, length, 1));
  Node *order = build_astype(g, build_sort(g, PRIM_ARGSORT, x, x->shape.rank - 1), index_type(length));
  return build_reshape(g, build_gather(g, build_reshape(g, x, rows), build_reshape(g, order, rows)),
                       x->shape);
}

const Graph *narrow_sorts(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  if (!device->target.narrows_sorts || !(has_primitive(in, PRIM_SORT) || has_primitive(in, PRIM_ARGSORT)))
    return in;
  Places *read = NEW_ARRAY(cx, Places, in->nodes.count);
  const uint32_t *consumers = count_consumers(cx, in);
  FOR_EACH (output, &in->outputs) note_read(read, NULL, output->node);
  FOR_EACH (node, &in->nodes)
    for (int i = 0; consumers[(*node)->id] && i < (*node)->operand_count; i++)
      note_read(read, *node, (*node)->operands[i]);
  Sorts sorts = {read, NEW_ARRAY(cx, bool, in->nodes.count)};
  FOR_EACH (node, &in->nodes)
    if ((*node)->prim == PRIM_ARGSORT && is_wholly_read(read, *node))
      sorts.is_ordered[(*node)->operands[0]->id] = true;
  static Rule *const rules[] = {slice_narrower_sort, gather_by_order, NULL};
  FOR_EACH (node, &in->nodes)
    if (is_partly_read(read, *node) || is_gathered(&sorts, *node))
      return rewrite(cx, in,
                     (Rewriter){.device = device, .options = options, .rules = rules, .state = &sorts});
  return in;
}
