#include "base/text.h"
#include "graph/decompose.h"
#include "reference/rules.h"

typedef struct {
  Context *cx;
  const Graph *graph;
  const Expected *inputs;
  double product_rounding;
  const Expected **values; // by node: its value, or its several results
} Interpreter;

static const Expected *interpret(Interpreter interpreter);

static Expected new_array(Context *cx, DType dtype, Shape shape) {
  return (Expected){dtype, shape, NEW_ARRAY(cx, Element, shape_size(shape))};
}

static void load(Expected array, const char *data) {
  for (int64_t i = 0, size = shape_size(array.shape); i < size; i++)
    array.elements[i].value = scalar_load(array.dtype, data + i * dtype_size(array.dtype));
}

static void rule_constant(const Work *work) { load(work->result, constant_data(work->node)); }

static void rule_iota(const Work *work) {
  for (int64_t i = 0, size = node_size(work->node); i < size; i++)
    work->result.elements[i].value = scalar_from_int(work->result.dtype, i);
}

static void rule_map(const Work *work) {
  Element operands[3] = {0};
  for (int64_t i = 0, size = node_size(work->node); i < size; i++) {
    for (int j = 0; j < work->node->operand_count; j++) operands[j] = work->operands[j].elements[i];
    work->result.elements[i] = map_element(work->cx, work->node, operands);
  }
}

static Rule *const rules[PRIM_COUNT] = {
    [PRIM_CONSTANT] = rule_constant,
    [PRIM_IOTA] = rule_iota,
    [PRIM_COPY] = rule_same_order,
    [PRIM_STOP_GRADIENT] = rule_same_order,
    [PRIM_RESHAPE] = rule_same_order,
    [PRIM_BROADCAST] = rule_broadcast,
    [PRIM_TRANSPOSE] = rule_transpose,
    [PRIM_SLICE] = rule_slice,
    [PRIM_AS_STRIDED] = rule_as_strided,
    [PRIM_PAD] = rule_pad,
    [PRIM_CONCATENATE] = rule_concatenate,
    [PRIM_GATHER] = rule_gather,
    [PRIM_REINTERPRET] = rule_reinterpret,
    [PRIM_SLICE_UPDATE] = rule_slice_update,
    [PRIM_SCATTER] = rule_scatter,
    [PRIM_REDUCE] = rule_reduce,
    [PRIM_SCAN] = rule_scan,
    [PRIM_MATMUL] = rule_matmul,
    [PRIM_SORT] = rule_sort,
    [PRIM_ARGSORT] = rule_sort,
    [PRIM_FFT] = rule_fft,
};

// MLX and cuBLASLt compute 1 + tanh, which cancels in the lower tail. Only 16-bit products use the latter.
static void allow_cancellation(Expected x, Expected gelu) {
  for (int64_t i = 0, size = shape_size(x.shape); i < size; i++) {
    double value = scalar_to_double(x.dtype, x.elements[i].value);
    if (value < 0 && isfinite(value)) gelu.elements[i].slack += -value * unit_in_last_place(DT_FLOAT32, 1);
  }
}

static const Expected *interpret_composite(const Interpreter *outer, const Node *node,
                                           const Expected *operands) {
  Context *cx = outer->cx;
  Graph *graph = graph_new(cx);
  Node **inputs = NEW_ARRAY(cx, Node *, node->operand_count), *results[MAX_RESULTS];
  for (int i = 0; i < node->operand_count; i++)
    inputs[i] = graph_input(graph, format_string(cx, "%d", i), operands[i].dtype, operands[i].shape,
                            (InputSource){0});
  decompose(graph, node, inputs, results);
  for (int i = 0; i == 0 || i < node->result_count; i++)
    graph_output(graph, format_string(cx, "%d", i), results[i]);
  DType dtype = operands[0].dtype;
  double rounding = dtype_is_half(dtype) ? unit_in_last_place(dtype, 1) : outer->product_rounding;
  const Expected *outputs = interpret((Interpreter){cx, graph, operands, rounding, NULL});
  if (node->prim == PRIM_GELU && ATTRS(GeluAttrs, node)->form == GELU_TANH && dtype_is_half(dtype))
    allow_cancellation(operands[0], outputs[0]);
  return outputs;
}

static const Expected *interpret_node(const Interpreter *interpreter, const Node *node) {
  Context *cx = interpreter->cx;
  if (node->prim == PRIM_INPUT) return &interpreter->inputs[ATTRS(InputAttrs, node)->index];
  if (node->prim == PRIM_RESULT)
    return &interpreter->values[node->operands[0]->id][ATTRS(ResultAttrs, node)->index];

  Expected *operands = NEW_ARRAY(cx, Expected, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) operands[i] = *interpreter->values[node->operands[i]->id];
  Rule *rule = node_kind(node) == KIND_MAP ? rule_map : rules[node->prim];
  if (!rule && node_kind(node) == KIND_COMPOSITE) return interpret_composite(interpreter, node, operands);
  if (!rule) fail(cx, node->at, "the reference interpreter has no rule for %s", node_label(node));
  Work work = {cx, node, operands, new_array(cx, node->dtype, node->shape), interpreter->product_rounding};
  if (node_size(node)) rule(&work);
  return COPY_ARRAY(cx, &work.result, 1);
}

static const bool *find_needed(Context *cx, const Graph *graph) {
  bool *is_needed = NEW_ARRAY(cx, bool, graph->nodes.count);
  for (size_t i = 0; i < graph->outputs.count; i++) is_needed[graph->outputs.items[i].node->id] = true;
  for (size_t id = graph->nodes.count; id-- > 0;)
    for (int i = 0; is_needed[id] && i < graph->nodes.items[id]->operand_count; i++)
      is_needed[graph->nodes.items[id]->operands[i]->id] = true;
  return is_needed;
}

static const Expected *interpret(Interpreter interpreter) {
  Context *cx = interpreter.cx;
  const Graph *graph = interpreter.graph;
  const bool *is_needed = find_needed(cx, graph);
  interpreter.values = NEW_ARRAY(cx, const Expected *, graph->nodes.count);
  for (size_t id = 0; id < graph->nodes.count; id++)
    if (is_needed[id]) interpreter.values[id] = interpret_node(&interpreter, graph->nodes.items[id]);
  Expected *outputs = NEW_ARRAY(cx, Expected, graph->outputs.count);
  for (size_t i = 0; i < graph->outputs.count; i++)
    outputs[i] = *interpreter.values[graph->outputs.items[i].node->id];
  return outputs;
}

const Expected *reference_evaluate(Context *cx, const Graph *graph, const Tensor *inputs) {
  Expected *loaded = NEW_ARRAY(cx, Expected, graph->inputs.count);
  for (size_t i = 0; i < graph->inputs.count; i++) {
    loaded[i] = new_array(cx, inputs[i].dtype, inputs[i].shape);
    load(loaded[i], inputs[i].data);
  }
  return interpret((Interpreter){.cx = cx, .graph = graph, .inputs = loaded});
}
