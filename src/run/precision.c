// Values are widened only where arithmetic uses them, so that a model's weights are never all held twice.
#include "run/precision.h"

#include <math.h>

#include "graph/build.h"
#include "run/outputs.h"

// Scaling by this before rounding gives even a float32 an error, as good as random.
#define DITHER 0.7390851332151607
// The error of a long sum, in roundings of its terms.
#define ACCUMULATION_ERROR 16
// From the size of a float32's rounding to that of a float64's.
#define FLOAT64_ERROR 0x1p-29

typedef struct {
  Graph *g;
  Precision precision;
  Node **values; // by the id of a written node; a float may be held in any float type
} Widening;

static bool involves(const Node *node, bool (*is_kind)(DType)) {
  bool found = !node->result_count && is_kind(node->dtype);
  for (int i = 0; i < node->operand_count; i++) found |= is_kind(node->operands[i]->dtype);
  for (int i = 0; i < node->result_count; i++) found |= is_kind(node->results[i].dtype);
  return found;
}

static bool is_half(DType dtype) { return dtype_is_half(dtype); }
static bool is_double(DType dtype) { return dtype == DT_FLOAT64; }
static bool is_complex(DType dtype) { return dtype == DT_COMPLEX64; }

static bool only_moves(const Node *node) {
  return node_kind(node) == KIND_SOURCE || node_kind(node) == KIND_VIEW || node_kind(node) == KIND_PICK;
}

static bool has_no_float64_form(const Node *node) {
  return node->prim == PRIM_DEQUANTIZE || node->prim == PRIM_GATED_DELTA || involves(node, is_complex);
}

bool graph_can_widen(const Graph *graph) {
  const bool *needed = nodes_needed(graph);
  FOR_EACH (at, &graph->nodes) {
    const Node *node = *at;
    if (!needed[node->id] || only_moves(node) || node->prim == PRIM_DEQUANTIZE || involves(node, is_half))
      continue;
    if (has_no_float64_form(node) || involves(node, is_double)) return false;
  }
  return true;
}

// The one type in which a node takes and gives its floats.
static DType working_type(const Widening *w, const Node *node) {
  if (only_moves(node)) {
    DType widest = node->dtype;
    for (int i = 0; i < node->operand_count; i++) {
      DType held = w->values[node->operands[i]->id]->dtype;
      if (dtype_is_float(held) && dtype_size(held) > dtype_size(widest)) widest = held;
    }
    return widest;
  }
  if (involves(node, is_double)) return DT_FLOAT64;
  bool stays_single =
      w->precision == PRECISION_FLOAT32 || involves(node, is_half) || has_no_float64_form(node);
  return stays_single ? DT_FLOAT32 : DT_FLOAT64;
}

// Beneath the views that would make the cast larger or slower.
static Node *cast_beneath(Graph *g, Node *x, DType dtype, int depth) {
  bool is_passed = x->prim == PRIM_BROADCAST || x->prim == PRIM_TRANSPOSE || x->prim == PRIM_RESHAPE;
  if (x->dtype == dtype || !is_passed || depth == MOST_VIEWS) return build_astype(g, x, dtype);
  Node model = *x, *operand = cast_beneath(g, x->operands[0], dtype, depth + 1);
  model.dtype = dtype;
  model.operands = &operand;
  return graph_add(g, model);
}

// With `size` times the error of a float32's rounding.
static Node *perturbed(Graph *g, Node *x, double dither, double size) {
  Node *exact = build_astype(g, x, DT_FLOAT64);
  Node *scaled = build_astype(g, build_with_number(g, PRIM_MULTIPLY, exact, dither), DT_FLOAT32);
  Node *rounded = build_with_number(g, PRIM_DIVIDE, build_astype(g, scaled, DT_FLOAT64), dither);
  Node *error = build_with_number(g, PRIM_MULTIPLY, build_subtract(g, rounded, exact), size);
  Node *is_finite = build_with_number(g, PRIM_LESS, build_unary(g, PRIM_ABS, error), INFINITY);
  return build_astype(g, build_select(g, is_finite, build_add(g, exact, error), exact), x->dtype);
}

static bool accumulates(const Node *node) {
  if (node->prim == PRIM_REDUCE) return ATTRS(ReduceAttrs, node)->reducer == REDUCER_SUM;
  if (node->prim == PRIM_SCAN) return ATTRS(ScanAttrs, node)->reducer == REDUCER_SUM;
  if (node->prim == PRIM_SORT || node->prim == PRIM_ARGSORT) return false;
  return node_kind(node) == KIND_COMPOSITE || node_kind(node) == KIND_CALL;
}

// Backward error analysis: the rounding inside a sum or a factorisation acts as a change to an operand.
static void model_accumulation(Graph *g, const Node *node, Node **operands) {
  if (!accumulates(node) || involves(node, is_half)) return;
  bool is_product = node->prim == PRIM_MATMUL || node->prim == PRIM_CONVOLUTION;
  Node **smaller = &operands[is_product && node_size(operands[1]) < node_size(operands[0])];
  if (!dtype_is_float((*smaller)->dtype)) return;
  *smaller =
      perturbed(g, *smaller, DITHER, ACCUMULATION_ERROR * (involves(node, is_double) ? FLOAT64_ERROR : 1));
}

static Node *widened_cast(const Widening *w, const Node *cast) {
  const Node *written = cast->operands[0];
  Node *x = w->values[written->id];
  bool rounds_a_result = dtype_is_float(cast->dtype) && dtype_is_float(x->dtype) &&
                         dtype_size(x->dtype) > dtype_size(cast->dtype) &&
                         !only_moves(beneath_views(written));
  return w->precision == PRECISION_WIDE && rounds_a_result ? x : build_astype(w->g, x, cast->dtype);
}

static Node *widened(const Widening *w, Node *node) {
  Graph *g = w->g;
  if (node_kind(node) == KIND_SOURCE) return node;
  if (node->prim == PRIM_ASTYPE) return widened_cast(w, node);
  bool reads_bits = (node->prim == PRIM_REINTERPRET && !node->attrs_size) || node->prim == PRIM_BITCAST;
  DType working = working_type(w, node);
  Node model = *node;
  model.operands = NEW_ARRAY(g->cx, Node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    Node *x = w->values[node->operands[i]->id];
    bool is_cast = dtype_is_float(x->dtype) && !x->result_count;
    model.operands[i] = is_cast ? cast_beneath(g, x, reads_bits ? node->operands[i]->dtype : working, 0) : x;
  }
  if (dtype_is_float(node->dtype) && !reads_bits) model.dtype = working;
  if (node->prim == PRIM_RESULT)
    model.dtype = model.operands[0]->results[ATTRS(ResultAttrs, node)->index].dtype;
  ArrayType *results = COPY_ARRAY(g->cx, node->results, node->result_count);
  for (int i = 0; i < node->result_count; i++)
    if (dtype_is_float(results[i].dtype)) results[i].dtype = working;
  model.results = results;
  if (w->precision == PRECISION_MODELLED) model_accumulation(g, node, model.operands);
  return graph_add(g, model);
}

static Node *with_rounding(Graph *g, const Node *node, Node *value) {
  if (only_moves(node) || node->result_count) return value;
  bool is_rounded_double = node->dtype == DT_FLOAT64 && node_kind(node) == KIND_MAP &&
                           node->prim != PRIM_SELECT && node->prim != PRIM_ASTYPE;
  return is_rounded_double ? perturbed(g, value, 1, 2 * FLOAT64_ERROR) : build_astype(g, value, node->dtype);
}

static Node *as_declared(const Widening *w, const Node *node) {
  return build_astype(w->g, w->values[node->id], node->dtype);
}

Graph *graph_at_precision(Context *cx, const Graph *graph, Precision precision) {
  Graph written = *graph;
  written.cx = cx;
  Graph *g = graph_without_outputs(&written);
  Widening w = {g, precision, NEW_ARRAY(cx, Node *, graph->nodes.count)};
  const bool *needed = nodes_needed(&written);
  for (size_t id = 0; id < graph->nodes.count; id++) {
    Node *node = graph->nodes.items[id];
    if (!needed[id]) continue;
    g->here = node->at;
    g->op = node->op;
    w.values[id] = precision == PRECISION_DECLARED ? node : widened(&w, node);
    if (precision == PRECISION_MODELLED) w.values[id] = with_rounding(g, node, w.values[id]);
  }
  g->inputs.items = COPY_ARRAY(cx, g->inputs.items, g->inputs.count);
  FOR_EACH (input, &g->inputs)
    if (input->source.initial && needed[input->node->id])
      input->source.initial = as_declared(&w, input->source.initial);
  FOR_EACH (output, &written.outputs)
    graph_output(g, "",
                 precision == PRECISION_WIDE ? w.values[output->node->id] : as_declared(&w, output->node));
  FOR_EACH (output, &written.outputs)
    if (state_fed_by(output->name)) graph_output(g, output->name, as_declared(&w, output->node));
  return g;
}
