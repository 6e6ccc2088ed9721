#include "run/outputs.h"

#include <string.h>

#include "base/map.h"
#include "base/suggest.h"

const Node *first_value_of(const Graph *graph, const Node *node) {
  return node->prim == PRIM_INPUT ? graph->inputs.items[ATTRS(InputAttrs, node)->index].source.initial : NULL;
}

bool graph_computes_state(const Graph *graph) {
  FOR_EACH (input, &graph->inputs)
    if (input->source.initial) return true;
  return false;
}

bool *nodes_needed(const Graph *graph) {
  bool *needed = NEW_ARRAY(graph->cx, bool, graph->nodes.count);
  FOR_EACH (output, &graph->outputs) needed[output->node->id] = true;
  for (size_t end = graph->nodes.count, next_end = 0; end; end = next_end, next_end = 0)
    for (size_t id = end; id-- > 0;) {
      if (!needed[id]) continue;
      const Node *node = graph->nodes.items[id], *first = first_value_of(graph, node);
      for (int i = 0; i < node->operand_count; i++) needed[node->operands[i]->id] = true;
      // In a copy of a graph, a first value may stand after its state, and takes another pass.
      if (first && !needed[first->id] && first->id > id && first->id >= next_end) next_end = first->id + 1;
      if (first) needed[first->id] = true;
    }
  return needed;
}

Graph *graph_without_outputs(const Graph *graph) {
  Graph *copy = COPY_ARRAY(graph->cx, graph, 1);
  // A full vector moves when it next grows, so the two can share their items until then.
  copy->nodes.capacity = copy->nodes.count;
  memset(&copy->outputs, 0, sizeof copy->outputs);
  return copy;
}

const NamedNode *output_named(const Graph *graph, const char *name) {
  FOR_EACH (output, &graph->outputs)
    if (!strcmp(output->name, name)) return output;
  return NULL;
}

const char *state_fed_by(const char *output) {
  return strncmp(output, STATE_PREFIX, strlen(STATE_PREFIX)) ? NULL : output + strlen(STATE_PREFIX);
}

static NamedNode value_named(const Graph *graph, const char *option, const char *name) {
  const NamedNode *output = output_named(graph, name);
  if (output) return *output;
  FOR_EACH (variable, &graph->variables)
    if (!strcmp(variable->name, name)) return *variable;
  FOR_EACH (input, &graph->inputs)
    if (!strcmp(input->name, name)) return (NamedNode){name, input->node};

  Suggestion near = {.wrong = name};
  FOR_EACH (known, &graph->outputs) suggestion_offer(&near, known->name);
  FOR_EACH (known, &graph->variables) suggestion_offer(&near, known->name);
  fail(graph->cx, NOWHERE, "%s: the graph has no value named '%s'%s", option, name,
       suggestion_text(graph->cx, &near));
}

Graph *outputs_choose(const Graph *graph, const char *const *names, size_t count) {
  Graph *chosen = graph_without_outputs(graph);
  for (size_t i = 0; i < count; i++)
    if (!output_named(chosen, names[i]))
      PUSH(graph->cx, &chosen->outputs, value_named(graph, "--only", names[i]));
  return chosen;
}

static void check_state(const Graph *graph, const NamedNode *output, const GraphInput *input) {
  const char *name = state_fed_by(output->name);
  if (!input) {
    Suggestion near = {.wrong = name};
    FOR_EACH (known, &graph->inputs) suggestion_offer(&near, known->name);
    fail(graph->cx, output->node->at, "output '%s' feeds the input '%s', which the graph lacks%s",
         output->name, name, suggestion_text(graph->cx, &near));
  }
  if (input->node->dtype != output->node->dtype || !shape_equal(input->node->shape, output->node->shape))
    fail(graph->cx, output->node->at, "output '%s' is %s, but the input that it feeds is %s", output->name,
         node_type_text(graph, output->node), node_type_text(graph, input->node));
}

void outputs_add_loop(Graph *chosen, const Graph *whole, const char *until) {
  Context *cx = chosen->cx;
  Map inputs = {0}, present = {0};
  FOR_EACH (input, &whole->inputs) map_put_name(cx, &inputs, input->name, input);
  FOR_EACH (output, &chosen->outputs) map_put_name(cx, &present, output->name, output->node);
  for (size_t i = 0, count = whole->outputs.count; i < count; i++) {
    NamedNode output = whole->outputs.items[i];
    if (!state_fed_by(output.name)) continue;
    check_state(whole, &output, map_get_name(&inputs, state_fed_by(output.name)));
    if (!map_get_name(&present, output.name)) PUSH(cx, &chosen->outputs, output);
  }
  if (until && !output_named(chosen, until)) PUSH(cx, &chosen->outputs, value_named(whole, "--until", until));
}
