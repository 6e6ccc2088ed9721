// Lowering a graph node by node, with its subgraphs and functions inlined.
#include <string.h>

#include "read/onnx/operator.h"

// An initializer becomes a node when it is first read.
typedef struct {
  Item item;
  const Initializer *pending;
} Binding;

void spend_steps(Importer *importer, int64_t steps) {
  if (steps > MAX_BUILD_STEPS - importer->steps)
    graph_fail(importer->g, "unrolling the model takes more than the limit of %lld steps", MAX_BUILD_STEPS);
  importer->steps += steps;
}

static void bind(Importer *importer, OnnxScope *scope, const char *name, Binding binding) {
  if (*name) map_put_name(importer->cx, &scope->items, name, COPY_ARRAY(importer->cx, &binding, 1));
}

static Item look_up(Importer *importer, const OnnxScope *scope, const char *name) {
  if (!*name) return (Item){0};
  for (; scope; scope = scope->outer) {
    const Binding *binding = map_get_name(&scope->items, name);
    if (binding) return binding->pending ? initializer_item(importer, binding->pending) : binding->item;
  }
  graph_fail(importer->g, "nothing defines the value '%s'", name);
}

// With references replaced by what the enclosing function was given, or dropped.
static AttributeList resolved_attributes(Context *cx, const OnnxScope *scope, const OnnxNode *node) {
  if (!scope->arguments) return node->attributes;
  AttributeList list = {0};
  FOR_EACH (attribute, &node->attributes) {
    const OnnxAttribute *value =
        attribute->reference ? find_attribute(scope->arguments, attribute->reference) : attribute;
    if (!value) continue;
    PUSH(cx, &list, *value);
    list.items[list.count - 1].name = attribute->name;
  }
  return list;
}

static void call_function(OpCall *c, const OnnxFunction *function) {
  Context *cx = c->g->cx;
  const OnnxGraph *body = &function->body;
  if ((size_t)c->input_count > body->inputs.count || (size_t)c->output_count > body->outputs.count)
    graph_fail(c->g, "the function takes %zu inputs and gives %zu outputs, but the node has %d and %d",
               body->inputs.count, body->outputs.count, c->input_count, c->output_count);
  AttributeList arguments = {0};
  FOR_EACH (attribute, &c->attributes) PUSH(cx, &arguments, *attribute);
  FOR_EACH (attribute, &function->defaults) PUSH(cx, &arguments, *attribute);
  Item *inputs = NEW_ARRAY(cx, Item, body->inputs.count);
  for (int i = 0; i < c->input_count; i++) inputs[i] = c->inputs[i];
  OnnxScope scope = {body, .arguments = &arguments,
                     .opset = function->opset ? function->opset : c->importer->model->opset};
  c->outputs = run_graph(c->importer, &scope, inputs, body->inputs.count);
}

static void check_inputs(const OpCall *c, const OperatorRule *row) {
  if (c->input_count < row->least_inputs)
    graph_fail(c->g, "needs at least %d inputs, not %d", row->least_inputs, c->input_count);
  for (int i = 0; i < c->input_count; i++) {
    const Item *input = &c->inputs[i];
    const char *name = c->node->inputs.items[i];
    if (i >= row->most_inputs && *name) graph_fail(c->g, "mlxrun lacks its input %d, '%s'", i + 1, name);
    if (input->sequence && !(row->flags & TAKES_SEQUENCES))
      graph_fail(c->g, "'%s' is a sequence, not a tensor", name);
    if (input->narrow && !(row->flags & TAKES_NARROW))
      graph_fail(c->g, "'%s' is %s, which mlxrun only quantises, dequantises and casts", name,
                 input->narrow->name);
  }
}

static void call_operator(OpCall *c) {
  const OperatorRule *row = operator_find(c->node->key);
  check_inputs(c, row);
  c->variant = row->variant;
  Node *first = row->lower(c);
  if (first) set_output(c, 0, first);
  for (int i = 0; i < c->output_count && !(row->flags & TAKES_SEQUENCES); i++)
    if (wants_output(c, i) && !c->outputs[i].node)
      graph_fail(c->g, "mlxrun lacks its output %d, '%s'", i + 1, c->node->outputs.items[i]);
}

static void run_node(Importer *importer, OnnxScope *scope, const OnnxNode *node) {
  Context *cx = importer->cx;
  importer->g->here = (Loc){importer->model->source, node->place, 0};
  importer->g->op = node->type;
  spend_steps(importer, 1 + (int64_t)node->inputs.count);
  OpCall c = {importer,
              importer->g,
              scope,
              node,
              scope->opset,
              .attributes = resolved_attributes(cx, scope, node),
              .inputs = NEW_ARRAY(cx, Item, node->inputs.count),
              .outputs = NEW_ARRAY(cx, Item, node->outputs.count + 1),
              .input_count = (int)node->inputs.count,
              .output_count = (int)node->outputs.count};
  for (int i = 0; i < c.input_count; i++) c.inputs[i] = look_up(importer, scope, node->inputs.items[i]);
  const OnnxFunction *function = map_get_name(&importer->model->functions, node->key);
  if (function)
    call_function(&c, function);
  else
    call_operator(&c);
  for (int i = 0; i < c.output_count; i++) {
    const char *name = node->outputs.items[i];
    if (c.outputs[i].node && !c.outputs[i].node->name && *name) c.outputs[i].node->name = name;
    bind(importer, scope, name, (Binding){.item = c.outputs[i]});
  }
}

Item *run_graph(Importer *importer, OnnxScope *scope, const Item *inputs, size_t count) {
  Graph *g = importer->g;
  const OnnxGraph *graph = scope->graph;
  Loc here = g->here;
  const char *op = g->op;
  if (count != graph->inputs.count)
    graph_fail(g, "its graph takes %zu inputs, not %zu", graph->inputs.count, count);
  if (++importer->depth > MAX_CALL_DEPTH)
    graph_fail(g, "functions and graphs are nested beyond the limit of %d", MAX_CALL_DEPTH);
  spend_steps(importer, 1 + (int64_t)graph->initializers.count);
  FOR_EACH (initializer, &graph->initializers)
    bind(importer, scope, initializer->tensor.name, (Binding){.pending = initializer});
  for (size_t i = 0; i < count; i++) {
    const char *name = graph->inputs.items[i].name;
    if (inputs[i].node || !map_get_name(&scope->items, name))
      bind(importer, scope, name, (Binding){.item = inputs[i]});
  }
  FOR_EACH (node, &graph->nodes) run_node(importer, scope, node);
  g->here = here;
  g->op = op;
  Item *outputs = NEW_ARRAY(importer->cx, Item, graph->outputs.count);
  for (size_t i = 0; i < graph->outputs.count; i++)
    outputs[i] = look_up(importer, scope, graph->outputs.items[i].name);
  importer->depth--;
  return outputs;
}

Item *run_subgraph(OpCall *c, const OnnxGraph *graph, const Item *inputs, size_t count) {
  OnnxScope scope = {graph, c->scope, c->scope->arguments, c->opset, {0}};
  return run_graph(c->importer, &scope, inputs, count);
}
