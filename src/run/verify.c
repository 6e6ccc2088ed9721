#include "run/verify.h"

#include "base/console.h"
#include "base/text.h"
#include "run/outputs.h"

// The reference values that are held at once while looking for a divergence.
#define PROBED_BYTES (256 << 20)

// A buffer whose value the written graph has too, and the step that completes it.
typedef struct {
  StepId step;
  BufferId buffer;
  Node *written;
} Probe;

typedef VEC(Probe) Probes;

static Probes find_probes(const Evaluation *e) {
  const Plan *plan = e->plan;
  StepId *last_writer = NEW_ARRAY(e->cx, StepId, plan->buffers.count);
  for (StepId id = 0; id < (StepId)plan->steps.count; id++)
    FOR_EACH (buffer, &plan->steps.items[id].writes) last_writer[*buffer] = id;

  Probes probes = {0};
  for (StepId id = 0; id < (StepId)plan->steps.count; id++)
    FOR_EACH (buffer, &plan->steps.items[id].writes) {
      const Buffer *stored = &plan->buffers.items[*buffer];
      const Node *written = stored->node ? stored->node->origin : NULL;
      if (!written || stored->kind != BUFFER_ARENA || last_writer[*buffer] != id) continue;
      if (!written->result_count && written->dtype == stored->node->dtype &&
          node_size(written) == node_size(stored->node))
        PUSH(e->cx, &probes, (Probe){id, *buffer, e->graph->nodes.items[written->id]});
    }
  return probes;
}

static void add_divergence(const Evaluation *e, const Probe *at, const char *difference, Findings *findings) {
  const Node *node = at->written;
  const char *op = node->op ? node->op : node_label(node);
  findings_add(
      e->cx, findings, node->at, "the first value that diverges is %s, stored by kernel %d (%.200s): %s",
      node->name ? format_string(e->cx, "'%s' (%s)", node->name, op) : format_string(e->cx, "that of %s", op),
      at->step, step_label(e->cx, &e->plan->steps.items[at->step]), difference);
}

typedef struct {
  Evaluation *e;
  Tolerance tolerance;
  Findings *findings;
  Probes probes;
  size_t next;
  StepId done;
} Search;

// Goes through as many probes as fit in memory together.
static void search_batch(Context *scratch, void *argument) {
  Search *s = argument;
  Graph written = *s->e->graph;
  written.cx = scratch;
  Graph *graph = graph_without_outputs(&written);
  int64_t bytes = 0;
  for (size_t i = s->next; i < s->probes.count && bytes < PROBED_BYTES; i++) {
    graph_output(graph, "", s->probes.items[i].written);
    bytes += node_bytes(s->probes.items[i].written);
  }
  Reference reference = {.graph = graph, .inputs = s->e->inputs, .steps = 1};
  const Tensor *wanted = reference_outputs(scratch, &reference, PRECISION_FLOAT32);
  for (size_t i = 0; i < graph->outputs.count; i++) {
    const Probe *at = &s->probes.items[s->next++];
    if (s->done <= at->step) evaluation_run(s->e, s->done, at->step + 1);
    s->done = at->step + 1;
    Tensor got = evaluation_read(s->e, at->buffer, at->written->dtype, at->written->shape);
    const char *note,
        *difference = reference_difference(scratch, &reference, i, got, wanted[i], s->tolerance, &note);
    if (!difference) continue;
    add_divergence(s->e, at, difference, s->findings);
    s->next = s->probes.count;
    return;
  }
}

// The plan stays as it is, so the fusion that caused a mismatch is the one examined.
static void find_divergence(void *argument) {
  Search *s = argument;
  s->probes = find_probes(s->e);
  evaluation_rewind(s->e);
  while (s->next < s->probes.count) with_scratch(s->e->cx, search_batch, s);
}

void verify(Reference *reference, Evaluation *e, const TensorList *outputs, Tolerance tolerance,
            Findings *findings) {
  Context *cx = e->cx;
  const Tensor *wanted = reference_outputs(cx, reference, PRECISION_FLOAT32);
  size_t earlier_findings = findings->count;
  for (size_t i = 0; i < outputs->count; i++) {
    NamedTensor got = outputs->items[i];
    const char *note,
        *difference = reference_difference(cx, reference, i, got.tensor, wanted[i], tolerance, &note);
    if (note) reference_note(cx, reference, got.name, "the unfused reference", note);
    if (difference)
      findings_add(cx, findings, NOWHERE, "output '%s' does not match the unfused reference: %s", got.name,
                   difference);
  }
  // The verdict is in, and whatever befalls the search must not change it.
  Search search = {.e = e, .tolerance = tolerance, .findings = findings};
  if (findings->count > earlier_findings && !attempt(cx, find_divergence, &search))
    console_note(cx, "the first value that diverges could not be found: %s", cx->error.message);
}
