// A model's inputs and outputs, and the stages between them.
#include "read/onnx/onnx.h"

#include "read/extents.h"
#include "read/files.h"
#include "read/journal.h"
#include "read/onnx/finish.h"
#include "read/onnx/operator.h"

typedef struct {
  Interpreter *in;
  const OnnxModel *model;
  Folder outer;          // of in->g
  VEC(Node *) arguments; // in in->g, for each input of the lowered graph
} Application;

static Bytes read_external_file(void *argument, const char *location, Loc at) {
  const Application *a = argument;
  Loc here = a->in->g->here;
  a->in->g->here = at;
  Bytes bytes = graph_file_read(a->in, a->model->source->path, location);
  a->in->g->here = here;
  return bytes;
}

static const void *given_value(void *argument, const Node *input) {
  Interpreter *in = argument;
  const char *name = in->g->inputs.items[ATTRS(InputAttrs, input)->index].name;
  Tensor value;
  return input_given_value(in, name, input->dtype, input->shape, &value) ? value.data : NULL;
}

static const void *argument_value(void *argument, const Node *input) {
  Application *a = argument;
  size_t index = (size_t)ATTRS(InputAttrs, input)->index;
  Tensor value;
  bool is_known =
      index < a->arguments.count && fold_whole(&a->outer, a->in->g, a->arguments.items[index], &value);
  return is_known ? value.data : NULL;
}

NamedNodes onnx_parameters(Context *cx, const OnnxModel *model) {
  NamedNodes parameters = {0};
  FOR_EACH (input, &model->graph.inputs)
    if (!map_get_name(&model->graph.defaults, input->name))
      PUSH(cx, &parameters, (NamedNode){input->name, NULL});
  return parameters;
}

NamedNodes onnx_results(Context *cx, const OnnxModel *model) {
  NamedNodes results = {0};
  FOR_EACH (output, &model->graph.outputs) PUSH(cx, &results, (NamedNode){output->name, NULL});
  return results;
}

static DType declared_type(Graph *g, const ValueInfo *input) {
  if (!input->type) graph_fail(g, "the input '%s' is not a tensor, as mlxrun's inputs must be", input->name);
  if (input->type->dtype == DT_COUNT || input->type->narrow_bits)
    graph_fail(g, "the input '%s' is %s, which mlxrun lacks", input->name, input->type->name);
  return input->type->dtype;
}

// With an initializer, an input needs no argument.
static Item *bind_arguments(Application *a, Graph *lowered, NamedNodes arguments) {
  Context *cx = lowered->cx;
  const OnnxGraph *graph = &a->model->graph;
  Map by_name = {0};
  FOR_EACH (argument, &arguments) map_put_name(cx, &by_name, argument->name, argument->node);
  Item *items = NEW_ARRAY(cx, Item, graph->inputs.count);
  for (size_t i = 0; i < graph->inputs.count; i++) {
    const ValueInfo *input = &graph->inputs.items[i];
    Node *node = map_get_name(&by_name, input->name);
    if (!node && map_get_name(&graph->defaults, input->name)) continue;
    if (!node) graph_fail(lowered, "the input '%s' has no argument", input->name);
    if (node->dtype != declared_type(lowered, input) ||
        (input->has_shape && (size_t)node->shape.rank != input->extents.count))
      graph_fail(lowered, "the input '%s' is %s with %zu dimensions, but its argument is %s", input->name,
                 input->type->name, input->extents.count, node_type_text(lowered, node));
    items[i].node = graph_input(lowered, input->name, node->dtype, node->shape, (InputSource){0});
    PUSH(cx, &a->arguments, node);
  }
  return items;
}

static Node *checked_output(Graph *g, const ValueInfo *output, Item item) {
  if (!item.node) graph_fail(g, "the output '%s' is not a tensor, as mlxrun's outputs must be", output->name);
  if (item.narrow)
    graph_fail(g, "the output '%s' is %s, which mlxrun lacks", output->name, item.narrow->name);
  if (output->type && output->type->dtype != item.node->dtype)
    graph_fail(g, "the output '%s' is declared as %s, but it is %s", output->name, output->type->name,
               node_type_text(g, item.node));
  return item.node;
}

NamedNodes onnx_apply(Interpreter *in, const OnnxModel *model, NamedNodes arguments) {
  Context *cx = in->cx;
  const OnnxGraph *graph = &model->graph;
  Application a = {in, model, {cx, given_value, in, .obstacle = NULL}, {0}};
  Graph *lowered = graph_new(cx);
  lowered->here = (Loc){.source = model->source};
  lowered->seed_uses = in->g->seed_uses;
  if (cx->limit) cx->limit_at = &lowered->here;
  Importer importer = {cx,
                       lowered,
                       model,
                       {.cx = cx},
                       {cx, argument_value, &a, .obstacle = NULL},
                       read_external_file,
                       .argument = &a};

  OnnxScope scope = {graph, .opset = model->opset};
  Item *items = run_graph(&importer, &scope, bind_arguments(&a, lowered, arguments), graph->inputs.count);
  Node **results = NEW_ARRAY(cx, Node *, graph->outputs.count);
  for (size_t i = 0; i < graph->outputs.count; i++)
    results[i] = checked_output(lowered, &graph->outputs.items[i], items[i]);
  size_t first_new = in->g->nodes.count;
  finish_graph(in->g, lowered, &importer.constants, a.arguments.items, results, graph->outputs.count);
  if (cx->limit) cx->limit_at = &in->g->here;
  journal_add_primitives(in->g, in->file->journal, first_new);

  NamedNodes outputs = onnx_results(cx, model);
  for (size_t i = 0; i < outputs.count; i++) outputs.items[i].node = results[i];
  return outputs;
}

static Shape declared_shape(Interpreter *in, const ValueInfo *input) {
  if (!input->has_shape) return input_shape_as_given(in, input->name);
  if (input->extents.count > MAX_RANK)
    fail_here(in, "the input '%s' has more than the limit of %d dimensions", input->name, MAX_RANK);
  Extent extents[MAX_RANK];
  for (size_t i = 0; i < input->extents.count; i++) {
    OnnxExtent extent = input->extents.items[i];
    bool is_named = extent.name && *extent.name != '?';
    extents[i] = (Extent){max64(extent.extent, OPEN_EXTENT), is_named ? extent.name : NULL};
  }
  return input_shape(in, input->name, extents, (int)input->extents.count, NULL);
}

static void check_name(Interpreter *in, Map *names, const char *role, const char *name) {
  if (!*name) fail_here(in, "an %s has no name", role);
  if (map_get_name(names, name)) fail_here(in, "the %s '%s' is repeated", role, name);
  map_put_name(in->cx, names, name, in);
}

void read_onnx(Interpreter *in, Bytes bytes) {
  Graph *g = in->g;
  const OnnxModel *model = onnx_parse(in->cx, in->path, bytes);
  g->here = (Loc){.source = model->source};
  limit_build_memory(in);
  Map input_names = {0}, output_names = {0};
  NamedNodes arguments = {0};
  FOR_EACH (input, &model->graph.inputs) {
    check_name(in, &input_names, "input", input->name);
    if (map_get_name(&model->graph.defaults, input->name) && !input_is_given(in, input->name)) continue;
    DType dtype = declared_type(g, input);
    Node *node =
        graph_input(g, input->name, dtype, declared_shape(in, input), (InputSource){.kind = FROM_NOWHERE});
    PUSH(in->cx, &arguments, (NamedNode){input->name, node});
  }
  extents_check_decided(in);
  NamedNodes outputs = onnx_apply(in, model, arguments);
  FOR_EACH (output, &outputs) {
    check_name(in, &output_names, "output", output->name);
    graph_output(g, output->name, output->node);
  }
}
