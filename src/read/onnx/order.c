#include "read/onnx/model.h"

typedef struct {
  const OnnxNode *node;
  NameList reads;
  size_t followed; // of those
  enum { UNSEEN, OPEN, PLACED } state;
} Visit;

// Its inputs, and what its subgraphs capture.
static NameList names_read(Context *cx, const OnnxNode *node) {
  NameList names = {0};
  FOR_EACH (input, &node->inputs)
    if (**input) PUSH(cx, &names, *input);
  FOR_EACH (attribute, &node->attributes)
    if (attribute->graph)
      FOR_EACH (name, &attribute->graph->captures) PUSH(cx, &names, *name);
  return names;
}

static void count_use(Context *cx, OnnxGraph *graph, const Map *own, const char *name) {
  size_t *count = map_get_name(&graph->uses, name);
  if (!count) {
    map_put_name(cx, &graph->uses, name, count = NEW(cx, size_t));
    if (!map_get_name(own, name)) PUSH(cx, &graph->captures, name);
  }
  ++*count;
}

static void sort_nodes(Context *cx, const Source *source, OnnxGraph *graph, Visit *visits,
                       const Map *makers) {
  OnnxNode *sorted = NEW_ARRAY(cx, OnnxNode, graph->nodes.count), *next = sorted;
  Visit **stack = NEW_ARRAY(cx, Visit *, graph->nodes.count);
  for (size_t i = 0, depth = 0; i < graph->nodes.count; i++) {
    if (visits[i].state == UNSEEN) stack[depth++] = &visits[i];
    while (depth) {
      Visit *top = stack[depth - 1];
      top->state = OPEN;
      if (top->followed == top->reads.count) {
        top->state = PLACED;
        *next++ = *top->node;
        depth--;
        continue;
      }
      const char *name = top->reads.items[top->followed++];
      Visit *maker = map_get_name(makers, name);
      if (maker && maker->state == OPEN)
        fail(cx, (Loc){source, top->node->place, 0}, "its input '%s' depends on its own result", name);
      if (maker && maker->state == UNSEEN) stack[depth++] = maker;
    }
  }
  graph->nodes.items = sorted;
  graph->nodes.capacity = graph->nodes.count;
}

void order_nodes(Context *cx, const Source *source, OnnxGraph *graph) {
  Map own = {0}, makers = {0};
  FOR_EACH (input, &graph->inputs) map_put_name(cx, &own, input->name, graph);
  FOR_EACH (initializer, &graph->initializers) map_put_name(cx, &own, initializer->tensor.name, graph);
  Visit *visits = NEW_ARRAY(cx, Visit, graph->nodes.count), *visit = visits;
  FOR_EACH (node, &graph->nodes) {
    *visit = (Visit){node, names_read(cx, node), 0, UNSEEN};
    FOR_EACH (output, &node->outputs) {
      if (!**output) continue;
      if (map_get_name(&own, *output))
        fail(cx, (Loc){source, node->place, 0}, "its output '%s' is defined twice", *output);
      map_put_name(cx, &own, *output, graph);
      map_put_name(cx, &makers, *output, visit);
    }
    visit++;
  }
  for (visit = visits; visit < visits + graph->nodes.count; visit++)
    FOR_EACH (name, &visit->reads) count_use(cx, graph, &own, *name);
  FOR_EACH (output, &graph->outputs) count_use(cx, graph, &own, output->name);
  sort_nodes(cx, source, graph, visits, &makers);
}
