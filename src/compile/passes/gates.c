// A product that is split into gates, as in an LSTM, a GRU or a SwiGLU with joined weights,
// becomes a product for each gate. Fusion makes those the cores of one kernel, whose epilogue is the rest of
// the cell.
#include "compile/passes/passes.h"

#define LONGEST_WAY 8 // from a product to a gate

// What a node takes from a product, element by element.
typedef struct {
  const Node *product; // or NULL
  int64_t column;      // the product's, that the node starts at
  unsigned gates;      // a bit for each that has met in it; if there are any, it has no column
  int distance;
  uint32_t depth; // of the node in the graph
} Flow;

typedef struct {
  int64_t width; // of a gate; 0 until two meet
  bool all_meet, is_needed_whole;
} Split;

typedef struct {
  Flow *flows;   // by node id
  Split *splits; // by the id of a product
} Gates;

static bool may_be_split(const Node *node) {
  if (node->prim != PRIM_CONTRACTION) return false;
  const ContractionAttrs *attrs = node->attrs;
  return attrs->grouping == GROUPING_NONE && !attrs->windows.axes &&
         (attrs->is_transposed || attrs->weights.format <= PACKED_FP8);
}

static SliceAxis sliced_columns(const Node *slice) { return ATTRS(SliceAxis, slice)[slice->shape.rank - 1]; }

// A slice of columns alone, or a reshape of rows alone.
static bool keeps_columns_in_order(const Node *view) {
  const Node *x = view->operands[0];
  if (!view->shape.rank || !x->shape.rank) return false;
  if (view->prim == PRIM_RESHAPE) return node_dim(view, -1) == node_dim(x, -1);
  for (int axis = 0; view->prim == PRIM_SLICE && axis < view->shape.rank; axis++)
    if (ATTRS(SliceAxis, view)[axis].step != 1) return false;
  return view->prim == PRIM_SLICE && node_size(view) / node_dim(view, -1) == node_size(x) / node_dim(x, -1);
}

static Flow meet(const Gates *all, const Node *map, Flow flow) {
  Split *split = &all->splits[flow.product->id];
  int64_t width = node_dim(map, -1), count = node_dim(flow.product, -1) / width;
  if (count > MAX_CORES || count * width != node_dim(flow.product, -1)) return (Flow){0};
  split->is_needed_whole |= split->width && split->width != width;
  split->width = width;
  for (int i = 0; i < map->operand_count; i++) {
    const Flow *from = &all->flows[map->operands[i]->id];
    if (from->product == flow.product) flow.gates |= from->gates ? from->gates : 1u << from->column / width;
  }
  split->all_meet |= flow.gates == (1u << count) - 1;
  return flow;
}

// Of two products that are added up, a kernel can finish one: the one that a recurrence waits for.
static Flow flow_through_map(const Gates *all, const Node *map) {
  Flow flow = {0};
  bool meets = false;
  for (int i = 0; i < map->operand_count; i++) {
    const Flow *from = &all->flows[map->operands[i]->id];
    if (!from->product) continue;
    if (from->product == flow.product) {
      meets |= from->gates || from->column != flow.column;
      if (from->distance > flow.distance) flow.distance = from->distance;
    } else if (!flow.product || all->flows[from->product->id].depth > all->flows[flow.product->id].depth) {
      flow = *from;
      meets = from->gates;
    }
  }
  return flow.product && meets ? meet(all, map, flow) : flow;
}

static Flow flow_of(const Gates *all, const Node *node) {
  if (may_be_split(node)) return (Flow){.product = node};
  if (node_kind(node) == KIND_MAP) return flow_through_map(all, node);
  if (node_kind(node) != KIND_VIEW || !keeps_columns_in_order(node)) return (Flow){0};
  Flow flow = all->flows[node->operands[0]->id];
  if (node->prim != PRIM_SLICE) return flow;
  flow.column += sliced_columns(node).start;
  return flow.gates ? (Flow){0} : flow;
}

static void trace_flows(const Gates *all, const Graph *g, const uint32_t *consumers) {
  FOR_EACH (at, &g->nodes) {
    const Node *node = *at;
    Flow flow = consumers[node->id] ? flow_of(all, node) : (Flow){0};
    flow.distance++;
    flow.depth = 0;
    for (int i = 0; i < node->operand_count; i++)
      if (all->flows[node->operands[i]->id].depth >= flow.depth)
        flow.depth = all->flows[node->operands[i]->id].depth + 1;
    all->flows[node->id] = flow;
  }
}

static bool spans_gates(const Gates *all, const Node *node) {
  const Node *product = all->flows[node->id].product;
  return product && all->splits[product->id].all_meet && node_dim(node, -1) > all->splits[product->id].width;
}

// What spans several gates may only be read on the way to whole gates. `reader` is NULL for an output.
static void note_read(const Gates *all, const Node *reader, const Node *node) {
  if (!spans_gates(all, node)) return;
  const Flow *flow = &all->flows[node->id], *next = reader ? &all->flows[reader->id] : NULL;
  Split *split = &all->splits[flow->product->id];
  split->is_needed_whole |= !next || next->product != flow->product || next->distance > LONGEST_WAY ||
                            next->column % split->width || node_dim(reader, -1) % split->width;
}

// A transposed array is sliced first, so that the back end still sees how it lies.
static Node *slice_columns(Graph *g, Node *x, int64_t first, int64_t count) {
  int last = x->shape.rank - 1;
  if (x->prim != PRIM_TRANSPOSE) return build_slice_axis(g, x, last, first, count, 1);
  int order[MAX_RANK];
  for (int axis = 0; axis <= last; axis++) order[axis] = (uint8_t)ATTRS(TransposeAttrs, x)->order[axis];
  return build_transpose(g, build_slice_axis(g, x->operands[0], order[last], first, count, 1), order);
}

static Node narrower_product(Graph *g, const Node *product, int64_t first, int64_t width) {
  Node model = *product;
  model.shape = shape_with(g->cx, model.shape, model.shape.rank - 1, width);
  model.operands = COPY_ARRAY(g->cx, product->operands, product->operand_count);
  for (int i = CONTRACTION_WEIGHTS; i < model.operand_count; i++) {
    Node *part = model.operands[i];
    model.operands[i] = ATTRS(ContractionAttrs, product)->is_transposed
                            ? build_slice_axis(g, part, part->shape.rank - 2, first, width, 1)
                            : slice_columns(g, part, first, width);
  }
  return model;
}

// The node goes where `old` was written.
static Node *add_like(Graph *g, const Node *old, Node model) {
  Loc here = g->here;
  const char *op = g->op;
  g->here = old->at, g->op = old->op;
  Node *node = graph_add(g, model);
  g->here = here, g->op = op;
  return node;
}

// `width` columns of an old node, from `first` on.
static Node *build_gate(Rewriter *rw, const Node *product, const Node *old, int64_t first, int64_t width) {
  Graph *g = rw->g;
  const Gates *all = rw->state;
  if (all->flows[old->id].product != product) return slice_columns(g, rw->copies[old->id], first, width);
  if (old == product) return add_like(g, old, narrower_product(g, rw->copies[old->id], first, width));
  if (old->prim == PRIM_SLICE)
    return build_gate(rw, product, old->operands[0], first + sliced_columns(old).start, width);
  Node model = *old, *operands[3];
  for (int i = 0; i < old->operand_count; i++)
    operands[i] = build_gate(rw, product, old->operands[i], first, width);
  model.shape = shape_with(g->cx, old->shape, old->shape.rank - 1, width);
  model.operands = operands;
  return add_like(g, old, model);
}

static bool back_end_takes(Rewriter *rw, const Node *product, int64_t width) {
  Node gate = narrower_product(rw->g, product, 0, width);
  const Backend *backend = rw->device->backend;
  if (!backend->claims(rw->device, &gate)) return false;
  for (int cores = 2; cores * width <= node_dim(product, -1); cores++)
    if (!backend->takes_epilogue(rw->device, &gate, cores, EPILOGUE_POINTWISE)) return false;
  return true;
}

static Node *slice_to_gate(Rewriter *rw, const Node *node) {
  const Gates *all = rw->state;
  const Node *old = rw->current, *product = all->flows[old->id].product;
  if (!product || node->prim != old->prim) return NULL;
  Split *split = &all->splits[product->id];
  if (!split->all_meet || split->is_needed_whole) return NULL;
  if (old == product) split->is_needed_whole = !back_end_takes(rw, node, split->width);
  bool is_gate = old->prim == PRIM_SLICE && !spans_gates(all, old) && spans_gates(all, old->operands[0]);
  return is_gate && node->operands[0] == rw->copies[old->operands[0]->id]
             ? build_gate(rw, product, old, 0, split->width)
             : NULL;
}

const Graph *split_gates(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  if (!has_primitive(in, PRIM_CONTRACTION) || !has_primitive(in, PRIM_SLICE)) return in;
  Gates all = {NEW_ARRAY(cx, Flow, in->nodes.count), NEW_ARRAY(cx, Split, in->nodes.count)};
  const uint32_t *consumers = count_consumers(cx, in);
  trace_flows(&all, in, consumers);
  FOR_EACH (output, &in->outputs) note_read(&all, NULL, output->node);
  FOR_EACH (node, &in->nodes)
    for (int i = 0; consumers[(*node)->id] && i < (*node)->operand_count; i++)
      note_read(&all, *node, (*node)->operands[i]);
  static Rule *const rules[] = {slice_to_gate, NULL};
  FOR_EACH (node, &in->nodes)
    if (all.splits[(*node)->id].all_meet && !all.splits[(*node)->id].is_needed_whole)
      return rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = rules, .state = &all});
  return in;
}
