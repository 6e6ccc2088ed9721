#include "run/first_values.h"

#include "base/numbers.h"
#include "run/outputs.h"

// One state's first value may need another's, so they are computed level by level.
typedef struct {
  const Evaluation *e;
  int64_t *levels; // by node: the longest chain of computed states that leads to it
  const bool *needed;
  int64_t level, last_level;
  bool runs;
} Round;

static bool lacks_value(const Round *round, size_t index) {
  const Evaluation *e = round->e;
  const GraphInput *input = &e->graph->inputs.items[index];
  return input->source.initial && round->needed[input->node->id] &&
         !(e->first_values && e->first_values[index].data) &&
         !(e->residents && residents_have_state(e->residents, input->name));
}

static void run_round(Context *scratch, void *argument) {
  const Round *round = argument;
  const Evaluation *e = round->e;
  Graph written = *e->graph;
  written.cx = scratch;
  Graph *graph = graph_without_outputs(&written);
  VEC(size_t) states = {0};
  for (size_t i = 0; i < graph->inputs.count; i++) {
    const GraphInput *input = &graph->inputs.items[i];
    if (!lacks_value(round, i) || round->levels[input->node->id] != round->level) continue;
    graph_output(graph, "", input->source.initial);
    PUSH(scratch, &states, i);
  }
  if (!states.count) return;
  Evaluation *first =
      evaluation_compile(scratch, graph, e->device, (CompileOptions){.disabled = e->options.disabled});
  if (!round->runs) return;
  first->first_values = e->first_values;
  first->residents = e->residents;
  evaluation_load(first, e->inputs);
  evaluation_step(first);
  for (size_t i = 0; i < states.count; i++)
    e->first_values[states.items[i]] = evaluation_keep_output(e->cx, first, i);
}

static void run_rounds(const Evaluation *e, bool runs) {
  if (!graph_computes_state(e->graph)) return;
  Round round = {e, NEW_ARRAY(e->cx, int64_t, e->graph->nodes.count), nodes_needed(e->graph), .runs = runs};
  // In a copy of a graph, a first value may stand after its state, and takes another pass.
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    FOR_EACH (at, &e->graph->nodes) {
      const Node *node = *at, *first = first_value_of(e->graph, node);
      int64_t level = first ? round.levels[first->id] + 1 : 0;
      for (int i = 0; i < node->operand_count; i++) level = max64(level, round.levels[node->operands[i]->id]);
      has_grown |= level > round.levels[node->id];
      round.levels[node->id] = level;
      round.last_level = max64(round.last_level, level);
    }
  }
  for (round.level = 1; round.level <= round.last_level; round.level++)
    with_scratch(e->cx, run_round, &round);
}

void first_values_compute(Evaluation *e) { run_rounds(e, true); }
void first_values_compile(const Evaluation *e) { run_rounds(e, false); }
