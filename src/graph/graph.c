#include "graph/graph.h"

#include <stdio.h>

Graph *graph_new(Context *cx) {
  Graph *g = NEW(cx, Graph);
  g->cx = cx;
  return g;
}

static Shape keep_shape(Graph *g, const Node *model) {
  for (int i = 0; i < model->operand_count && i < 2; i++)
    if (shape_equal(model->shape, model->operands[i]->shape)) return model->operands[i]->shape;
  shape_check(g->cx, g->here, model->shape);
  return shape_copy(g->cx, model->shape);
}

static const ArrayType *keep_results(Graph *g, const Node *model) {
  ArrayType *results = COPY_ARRAY(g->cx, model->results, model->result_count);
  for (int i = 0; i < model->result_count; i++) {
    shape_check(g->cx, g->here, results[i].shape);
    results[i].shape = shape_copy(g->cx, results[i].shape);
  }
  return results;
}

Node *graph_append(Graph *g, const Node *model) {
  if (g->nodes.count >= MAX_NODES) graph_fail(g, "the graph has more than the limit of %d nodes", MAX_NODES);
  Node *node = NEW(g->cx, Node);
  *node = (Node){
      .prim = model->prim,
      .dtype = model->dtype,
      .shape = keep_shape(g, model),
      .id = (uint32_t)g->nodes.count,
      .operand_count = model->operand_count,
      .operands = COPY_ARRAY(g->cx, model->operands, model->operand_count),
      .attrs = duplicate(g->cx, model->attrs, model->attrs_size, 1),
      .attrs_size = model->attrs_size,
      .result_count = model->result_count,
      .results = keep_results(g, model),
      .at = g->here,
      .op = g->op,
      .caller = g->caller,
  };
  PUSH(g->cx, &g->nodes, node);
  return node;
}

Node *graph_add(Graph *g, Node model) {
  return g->intercept ? g->intercept(g, &model) : graph_append(g, &model);
}

Node *graph_input(Graph *g, const char *name, DType dtype, Shape shape, InputSource source) {
  InputAttrs attrs = {(int64_t)g->inputs.count};
  Node *node = graph_add(g, (Node){.prim = PRIM_INPUT, .dtype = dtype, .shape = shape, WITH_ATTRS(attrs)});
  node->name = name;
  PUSH(g->cx, &g->inputs, (GraphInput){name, node, source});
  return node;
}

Node *graph_seed(Graph *g) {
  if (!g->seed) g->seed = graph_input(g, "<seed>", DT_UINT32, SHAPE(2), (InputSource){.kind = FROM_SEED});
  return g->seed;
}

void graph_output(Graph *g, const char *name, Node *node) {
  PUSH(g->cx, &g->outputs, (NamedNode){name, node});
}

void graph_fail(const Graph *g, const char *format, ...) {
  char message[sizeof g->cx->error.message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fail(g->cx, g->here, "%s%s%s", g->op ? g->op : "", g->op ? ": " : "", message);
}

bool has_primitive(const Graph *g, Prim prim) {
  FOR_EACH (node, &g->nodes)
    if ((*node)->prim == prim) return true;
  return false;
}

uint32_t *count_consumers(Context *cx, const Graph *g) {
  uint32_t *consumers = NEW_ARRAY(cx, uint32_t, g->nodes.count);
  FOR_EACH (output, &g->outputs) consumers[output->node->id]++;
  for (size_t id = g->nodes.count; id-- > 0;) {
    const Node *node = g->nodes.items[id];
    for (int i = 0; consumers[id] && i < node->operand_count; i++) consumers[node->operands[i]->id]++;
  }
  return consumers;
}

const char *node_label(const Node *node) {
  static const char *const reductions[REDUCER_COUNT] = {
      [REDUCER_SUM] = "Sum",       [REDUCER_PRODUCT] = "Prod",        [REDUCER_MIN] = "Min",
      [REDUCER_MAX] = "Max",       [REDUCER_LOGADDEXP] = "LogSumExp", [REDUCER_ARGMIN] = "ArgMin",
      [REDUCER_ARGMAX] = "ArgMax", [REDUCER_MOMENTS] = "Moments",     [REDUCER_EXP_SUM] = "ExpSum",
  };
  static const char *const scans[REDUCER_COUNT] = {
      [REDUCER_SUM] = "CumSum", [REDUCER_PRODUCT] = "CumProd",        [REDUCER_MIN] = "CumMin",
      [REDUCER_MAX] = "CumMax", [REDUCER_LOGADDEXP] = "CumLogaddexp",
  };
  if (node->prim == PRIM_CONTRACTION && ATTRS(ContractionAttrs, node)->windows.axes)
    return prim_info[PRIM_CONVOLUTION].name;
  if (node->prim == PRIM_SCAN) return scans[ATTRS(ScanAttrs, node)->reducer];
  if (node->prim != PRIM_REDUCE) return prim_info[node->prim].name;
  Reducer reducer = ATTRS(ReduceAttrs, node)->reducer;
  if (node->dtype == DT_BOOL && reducer == REDUCER_SUM) return "Or";
  if (node->dtype == DT_BOOL && reducer == REDUCER_PRODUCT) return "And";
  return reductions[reducer];
}

const char *node_type_text(const Graph *g, const Node *node) {
  return type_text(g->cx, node->dtype, node->shape);
}

const void *constant_data(const Node *constant) {
  const ConstantAttrs *attrs = ATTRS(ConstantAttrs, constant);
  return attrs->data ? attrs->data : &attrs->bits;
}

const Node *beneath_views(const Node *node) {
  for (int depth = 0; depth < MOST_VIEWS && node_kind(node) == KIND_VIEW; depth++) node = node->operands[0];
  return node;
}

bool is_matrix_transpose(const Node *node) {
  if (node->prim != PRIM_TRANSPOSE) return false;
  const TransposeAttrs *attrs = node->attrs;
  for (int axis = 0; axis < node->shape.rank - 2; axis++)
    if (attrs->order[axis] != axis) return false;
  return attrs->order[node->shape.rank - 1] == node->shape.rank - 2;
}

bool node_is_uniform(const Node *node, Scalar *value) {
  node = beneath_views(node);
  if (node->prim != PRIM_CONSTANT || node_size(node) != 1) return false;
  *value = scalar_load(node->dtype, constant_data(node));
  return true;
}
