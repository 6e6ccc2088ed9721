#include "report/picture.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "io/digits.h"
#include "report/steps.h"
#include "run/outputs.h"

enum { WRAP_WIDTH = 44, MOST_RENDERED_LABEL = 4 * WRAP_WIDTH, MOST_INPUT_BOXES = 24, MOST_INPUTS_INSIDE = 4 };

// Graphviz cannot read a string of over 16 KiB, and a byte of a name may take 7 once it is escaped.
enum { MOST_LINE_BYTES = 400, MOST_WRITTEN_LABEL = 10000 };

static size_t add_box(Picture *p, BoxKind kind) {
  PUSH(p->cx, &p->boxes, (Box){.kind = kind, .heat = -1});
  return p->boxes.count - 1;
}

static void add_line(Picture *p, size_t box, const char *line) {
  if (!line || !*line) return;
  if (strlen(line) > MOST_LINE_BYTES) line = format_string(p->cx, "%.*s...", MOST_LINE_BYTES, line);
  PUSH(p->cx, &p->boxes.items[box].lines, line);
}

static size_t add_named_box(Picture *p, BoxKind kind, const char *name) {
  size_t box = add_box(p, kind);
  add_line(p, box, name);
  return box;
}

static void add_arrow(Picture *p, size_t from, size_t to, const char *label) {
  PUSH(p->cx, &p->arrows, (Arrow){from, to, label});
}

static const char *value_text(Context *cx, const Node *node) {
  return node && !node->result_count ? type_text(cx, node->dtype, node->shape) : "";
}

static size_t add_primitive(Picture *p, const Graph *graph, const Node *node) {
  Scalar value;
  if (node->prim == PRIM_INPUT)
    return add_named_box(p, BOX_INPUT, graph->inputs.items[ATTRS(InputAttrs, node)->index].name);
  if (node->prim == PRIM_CONSTANT && node_is_uniform(node, &value))
    return add_named_box(p, BOX_CONSTANT, format_string(p->cx, "%s", scalar_digits(node->dtype, value).text));
  size_t box = add_named_box(p, node->prim == PRIM_CONSTANT ? BOX_CONSTANT : BOX_PRIMITIVE, node_label(node));
  add_line(p, box, node->name);
  return box;
}

Picture picture_of_graph(const Graph *graph) {
  Picture p = {.cx = graph->cx};
  const bool *needed = nodes_needed(graph);
  size_t *box_of = NEW_ARRAY(p.cx, size_t, graph->nodes.count);
  for (size_t id = 0; id < graph->nodes.count; id++) {
    if (!needed[id]) continue;
    const Node *node = graph->nodes.items[id];
    box_of[id] = add_primitive(&p, graph, node);
    for (int i = 0; i < node->operand_count; i++)
      add_arrow(&p, box_of[node->operands[i]->id], box_of[id], value_text(p.cx, node->operands[i]));
  }
  FOR_EACH (output, &graph->outputs)
    add_arrow(&p, box_of[output->node->id], add_named_box(&p, BOX_OUTPUT, output->name),
              value_text(p.cx, output->node));
  return p;
}

typedef struct {
  VEC(size_t) writers; // the boxes that gave the buffer its current contents
  size_t last_reader;  // one more than its box; 0 if nothing has read these contents
} BufferUse;

typedef struct {
  Picture picture;
  const Plan *plan;
  BufferUse *uses;
  bool lists_inputs_inside; // so that a model's weights do not spread the picture over a page's width each
} PlanDrawing;

static const GraphInput *input_in(const Plan *plan, BufferId id) {
  const Buffer *buffer = &plan->buffers.items[id];
  return buffer->kind == BUFFER_INPUT ? &plan->graph->inputs.items[buffer->input] : NULL;
}

static void draw_reading(PlanDrawing *d, BufferId id, size_t reader, const char *label) {
  Picture *p = &d->picture;
  BufferUse *use = &d->uses[id];
  const GraphInput *input = input_in(d->plan, id);
  if (use->last_reader == reader + 1) return;
  if (!use->writers.count && d->plan->buffers.items[id].kind != BUFFER_ARENA) {
    size_t source =
        input ? add_named_box(p, BOX_INPUT, input->name) : add_named_box(p, BOX_CONSTANT, "Constant");
    PUSH(p->cx, &use->writers, source);
  }
  FOR_EACH (writer, &use->writers) add_arrow(p, *writer, reader, label);
  use->last_reader = reader + 1;
}

static void draw_reads(PlanDrawing *d, const Step *step, size_t box) {
  Picture *p = &d->picture;
  int inside = 0;
  FOR_EACH (id, &step->reads) {
    const GraphInput *input = input_in(d->plan, *id);
    const char *type = value_text(p->cx, input ? input->node : d->plan->buffers.items[*id].node);
    if (!input || !d->lists_inputs_inside || d->uses[*id].writers.count)
      draw_reading(d, *id, box, type);
    else if (inside++ < MOST_INPUTS_INSIDE)
      add_line(p, box, format_string(p->cx, "← %s  %s", input->name, type));
  }
  if (inside > MOST_INPUTS_INSIDE)
    add_line(p, box, format_string(p->cx, "← and %d more", inside - MOST_INPUTS_INSIDE));
}

// Lines break before a capital, where the name of a primitive or of a part of it starts.
static void add_wrapped(Picture *p, size_t box, const char *label) {
  while (strlen(label) > WRAP_WIDTH) {
    size_t cut = WRAP_WIDTH;
    while (cut > 1 && !(label[cut] >= 'A' && label[cut] <= 'Z')) cut--;
    add_line(p, box, copy_string(p->cx, label, cut));
    label += cut;
  }
  add_line(p, box, label);
}

static size_t draw_step(PlanDrawing *d, const Step *step, bool to_render) {
  Picture *p = &d->picture;
  size_t box = add_box(p, step->call ? BOX_CALL : step->members.count > 1 ? BOX_FUSED : BOX_PRIMITIVE);
  if (to_render)
    add_wrapped(p, box, step_short_label(p->cx, step, MOST_RENDERED_LABEL));
  else
    PUSH(p->cx, &p->boxes.items[box].lines, step_short_label(p->cx, step, MOST_WRITTEN_LABEL));
  add_line(p, box, step_names(p->cx, step));
  const char *lines = step_lines(p->cx, step, graph_source(d->plan->graph));
  if (*lines && step_is_from_model(step))
    add_line(p, box, lines);
  else if (*lines)
    add_line(p, box, format_string(p->cx, "line%s %s", strpbrk(lines, ",-") ? "s" : "", lines));
  draw_reads(d, step, box);
  FOR_EACH (id, &step->writes) {
    BufferUse *use = &d->uses[*id];
    if (use->last_reader) use->writers.count = 0;
    use->last_reader = 0;
    PUSH(p->cx, &use->writers, box);
  }
  return box;
}

Picture picture_of_plan(Context *cx, const Plan *plan, const double *step_ms, bool to_render) {
  PlanDrawing d = {.picture.cx = cx, .plan = plan, .uses = NEW_ARRAY(cx, BufferUse, plan->buffers.count)};
  size_t input_count = 0;
  FOR_EACH (buffer, &plan->buffers) input_count += buffer->kind == BUFFER_INPUT;
  d.lists_inputs_inside = to_render && input_count > MOST_INPUT_BOXES;
  double slowest_ms = 0, total_ms = step_ms ? total_step_ms(plan, step_ms) : 0;
  for (size_t i = 0; step_ms && i < plan->steps.count; i++) slowest_ms = fmax(slowest_ms, step_ms[i]);

  for (size_t i = 0; i < plan->steps.count; i++) {
    size_t box = draw_step(&d, &plan->steps.items[i], to_render);
    if (!step_ms || slowest_ms == 0) continue;
    d.picture.boxes.items[box].heat = step_ms[i] / slowest_ms;
    add_line(&d.picture, box,
             format_string(cx, "%s, %.1f%%", time_digits(step_ms[i]).text, 100 * step_ms[i] / total_ms));
  }
  FOR_EACH (output, &plan->outputs) {
    size_t box = add_named_box(&d.picture, BOX_OUTPUT, output->name);
    if (output->buffer != NO_BUFFER)
      draw_reading(&d, output->buffer, box, type_text(cx, output->dtype, output->shape));
  }
  return d.picture;
}
