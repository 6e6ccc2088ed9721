// Store-to-load forwarding: a slice of an array that a loop fills row by row reads the row that was written,
// or the array as it was at first. The updates then run in place, or not at all, instead of each keeping a
// copy to be read.
#include "compile/passes/passes.h"

#define LONG_RUN 8

// The updates of one cell, newest first.
typedef struct Write {
  Node *update;
  int64_t turn;
  struct Write *earlier;
} Write;

// Updates that each follow the last, and each write one whole cell of a grid over the array.
typedef struct {
  Node *base;
  Shape cell;
  int64_t length;
  Map writes; // by the cell's row-major number
} Run;

// The array after so many updates of a run.
typedef struct {
  Run *run;
  int64_t turn;
} Version;

// The number of the one cell that holds the window, or -1. `within` gets the window's place in it.
static int64_t find_cell(const Run *run, const SliceAxis *window, Shape shape, SliceAxis *within) {
  int64_t number = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t extent = run->cell.dims[axis], place = window[axis].start / extent;
    if ((window[axis].start + (shape.dims[axis] - 1) * window[axis].step) / extent != place) return -1;
    within[axis] = (SliceAxis){window[axis].start % extent, window[axis].step};
    number = number * node_dim(run->base, axis) + place;
  }
  return number;
}

// The same for an update, which must write all of the cell in order.
static int64_t written_cell(const Run *run, const Node *update) {
  SliceAxis within[MAX_RANK];
  Shape shape = update->operands[1]->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] > 1 && ATTRS(SliceAxis, update)[axis].step != 1) return -1;
  return shape_equal(shape, run->cell) ? find_cell(run, update->attrs, shape, within) : -1;
}

static const Version *version_of(const Rewriter *rw, const Node *array) {
  return map_get(rw->state, &array->id, sizeof array->id);
}

static Node *note_update(Rewriter *rw, const Node *model) {
  Context *cx = rw->g->cx;
  const Version *before = version_of(rw, model->operands[0]);
  Run *run = before && before->turn == before->run->length ? before->run : NULL;
  if (!run || written_cell(run, model) < 0)
    run = COPY_ARRAY(cx, (&(Run){.base = model->operands[0], .cell = model->operands[1]->shape}), 1);
  int64_t cell = written_cell(run, model);
  if (cell < 0) return NULL;
  Node *node = graph_append(rw->g, model);
  void **newest = map_slot(cx, &run->writes, &cell, sizeof cell);
  run->length++;
  const Write write = {node->operands[1], run->length, *newest};
  *newest = COPY_ARRAY(cx, &write, 1);
  *map_slot(cx, rw->state, &node->id, sizeof node->id) = COPY_ARRAY(cx, (&(Version){run, run->length}), 1);
  return node;
}

// A late reader of the base makes the first update copy it, which must not happen at each turn of a loop.
static bool may_read_base(const Rewriter *rw, const Version *version) {
  const Node *base = beneath_views(version->run->base);
  if (base->prim == PRIM_INPUT) return !rw->options.feedback;
  return node_kind(base) != KIND_UPDATE || version->turn >= LONG_RUN;
}

static Node *forward_slice(Rewriter *rw, const Node *slice) {
  const Version *version = version_of(rw, slice->operands[0]);
  SliceAxis within[MAX_RANK];
  int64_t cell = version ? find_cell(version->run, slice->attrs, slice->shape, within) : -1;
  if (cell < 0) return NULL;
  const Write *write = map_get(&version->run->writes, &cell, sizeof cell);
  while (write && write->turn > version->turn) write = write->earlier;
  if (write) return build_slice(rw->g, write->update, within, slice->shape);
  return may_read_base(rw, version) ? build_slice(rw->g, version->run->base, slice->attrs, slice->shape)
                                    : NULL;
}

static Node *forward(Rewriter *rw, const Node *node) {
  if (node->prim == PRIM_SLICE_UPDATE) return note_update(rw, node);
  return node->prim == PRIM_SLICE ? forward_slice(rw, node) : NULL;
}

static bool slices_an_update(const Graph *g) {
  FOR_EACH (node, &g->nodes)
    if ((*node)->prim == PRIM_SLICE && (*node)->operands[0]->prim == PRIM_SLICE_UPDATE) return true;
  return false;
}

const Graph *forward_updates(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  static Rule *const rules[] = {drop_trivial, forward, NULL};
  if (!slices_an_update(in)) return in;
  return rewrite(cx, in,
                 (Rewriter){.device = device, .options = options, .rules = rules, .state = NEW(cx, Map)});
}
