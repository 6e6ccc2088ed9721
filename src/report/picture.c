#include "report/picture.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "io/number_text.h"
#include "report/kernels.h"
#include "report/steps.h"
#include "run/outputs.h"

enum {
  WRAP_WIDTH = 44,
  BRIEF_WIDTH = 32,
  MOST_RENDERED_LABEL = 4 * WRAP_WIDTH,
  MOST_INPUT_BOXES = 24,
  MOST_INPUTS_INSIDE = 4,
  MOST_UNFOLDED = 24
};

// Graphviz cannot read a string of over 16 KiB, and a byte of a name may take 7 once it is escaped.
enum { MOST_LINE_BYTES = 400, MOST_WRITTEN_LABEL = 10000 };

static size_t add_box(Picture *p, BoxKind kind) {
  PUSH(p->cx, &p->boxes, (Box){.kind = kind, .milliseconds = -1});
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
  PUSH(p->cx, &p->arrows, (Arrow){from, to, label, false});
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
  if (node->prim != PRIM_CONSTANT)
    p->boxes.items[box].key =
        format_string(p->cx, "%s %s %u", node_label(node), value_text(p->cx, node), node->at.line);
  return box;
}

Picture picture_of_graph(const Graph *graph, bool to_render) {
  Picture p = {.cx = graph->cx};
  const bool *needed = nodes_needed(graph);
  size_t *box_of = NEW_ARRAY(p.cx, size_t, graph->nodes.count);
  for (size_t id = 0; id < graph->nodes.count; id++) {
    if (!needed[id]) continue;
    const Node *node = graph->nodes.items[id];
    box_of[id] = add_primitive(&p, graph, node);
    for (int i = 0; i < node->operand_count; i++)
      add_arrow(&p, box_of[node->operands[i]->id], box_of[id], value_text(p.cx, node->operands[i]));
    const Node *first = first_value_of(graph, node);
    if (first) add_arrow(&p, box_of[first->id], box_of[id], "first");
  }
  FOR_EACH (output, &graph->outputs)
    add_arrow(&p, box_of[output->node->id], add_named_box(&p, BOX_OUTPUT, output->name),
              value_text(p.cx, output->node));
  if (to_render && p.boxes.count > (size_t)2 * MOST_UNFOLDED) picture_fold(&p);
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
  bool to_render;
  bool is_brief;            // a model: the kernels are known by their ops alone
  bool lists_inputs_inside; // so that a model's weights do not spread the picture over a page's width each
} PlanDrawing;

static const GraphInput *input_in(const Plan *plan, BufferId id) {
  const Buffer *buffer = &plan->buffers.items[id];
  return buffer->kind == BUFFER_INPUT ? &plan->graph->inputs.items[buffer->input] : NULL;
}

static const char *constant_name(const Plan *plan, BufferId id, const char *otherwise) {
  const Node *node = plan->buffers.items[id].node;
  return node && node->name ? node->name : otherwise;
}

static void draw_reading(PlanDrawing *d, BufferId id, size_t reader, const char *label) {
  Picture *p = &d->picture;
  BufferUse *use = &d->uses[id];
  const GraphInput *input = input_in(d->plan, id);
  if (use->last_reader == reader + 1) return;
  if (!use->writers.count && d->plan->buffers.items[id].kind != BUFFER_ARENA) {
    size_t source = input ? add_named_box(p, BOX_INPUT, input->name)
                          : add_named_box(p, BOX_CONSTANT, constant_name(d->plan, id, "Constant"));
    PUSH(p->cx, &use->writers, source);
  }
  if (d->is_brief && use->last_reader) label = ""; // an earlier arrow has it
  FOR_EACH (writer, &use->writers) add_arrow(p, *writer, reader, label);
  use->last_reader = reader + 1;
}

static void add_read(PlanDrawing *d, size_t box, const char *name, const char *type) {
  Picture *p = &d->picture;
  bool is_long = d->is_brief && strlen(name) + strlen(type) > BRIEF_WIDTH;
  add_line(p, box, format_string(p->cx, "← %s%s%s", name, is_long ? "" : "  ", is_long ? "" : type));
  if (is_long) add_line(p, box, type);
}

static void draw_reads(PlanDrawing *d, const Step *step, size_t box) {
  Picture *p = &d->picture;
  int inside = 0, most = d->is_brief ? 1 : MOST_INPUTS_INSIDE;
  FOR_EACH (id, &step->reads) {
    const GraphInput *input = input_in(d->plan, *id);
    const Buffer *buffer = &d->plan->buffers.items[*id];
    const char *type = value_text(p->cx, input ? input->node : buffer->node);
    if (buffer->kind == BUFFER_ARENA || !d->lists_inputs_inside || d->uses[*id].writers.count)
      draw_reading(d, *id, box, type);
    else if (inside++ < most)
      add_read(d, box, input ? input->name : constant_name(d->plan, *id, "constant"), type);
  }
  if (inside <= most) return;
  const char **last = &p->boxes.items[box].lines.items[p->boxes.items[box].lines.count - 1];
  *last = format_string(p->cx, "%s, and %d more", *last, inside - most);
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

static void add_titles(PlanDrawing *d, size_t box, const Step *step, const KernelGroup *group) {
  Picture *p = &d->picture;
  if (d->is_brief) {
    add_line(p, box, group->ops);
    if (step->kernel && step->members.count > 1) add_line(p, box, step_short_label(p->cx, step, BRIEF_WIDTH));
    return;
  }
  if (d->to_render)
    add_wrapped(p, box, step_short_label(p->cx, step, MOST_RENDERED_LABEL));
  else
    PUSH(p->cx, &p->boxes.items[box].lines, step_short_label(p->cx, step, MOST_WRITTEN_LABEL));
  if (strcasecmp(group->ops, step_label(p->cx, step)) != 0) add_line(p, box, group->ops);
  add_line(p, box, step_names(p->cx, step));
}

// The first call will do, on a line of its own if that keeps the box narrow.
static void add_place(Picture *p, size_t box, const char *place) {
  if (!*place) return;
  const char *call = strstr(place, " from "), *outer = call ? strstr(call + 1, " from ") : NULL;
  const char *end = outer ? outer : place + strlen(place),
             *cut = call && end - place > BRIEF_WIDTH ? call : end;
  const char *word = !isdigit((unsigned char)*place) ? ""
                     : !call && strpbrk(place, ",-") ? "lines "
                                                     : "line ";
  add_line(p, box, format_string(p->cx, "%s%.*s", word, (int)(cut - place), place));
  if (cut < end) add_line(p, box, copy_string(p->cx, cut + 1, (size_t)(end - cut) - 1));
}

static size_t draw_step(PlanDrawing *d, const Step *step, const KernelGroup *group) {
  Picture *p = &d->picture;
  size_t box = add_box(p, step->call ? BOX_CALL : step->members.count > 1 ? BOX_FUSED : BOX_PRIMITIVE);
  p->boxes.items[box].key = format_string(p->cx, "%d %s", step->call != NULL, group->work);
  add_titles(d, box, step, group);
  add_place(p, box, group->place);
  draw_reads(d, step, box);
  return box;
}

// Whether the step only merges the parts that the one before it has left.
static bool finishes_previous(const Plan *plan, const Step *step) {
  if (step == plan->steps.items || !step->kernel) return false;
  FOR_EACH (id, &step->reads)
    FOR_EACH (written, &step[-1].writes)
      if (*id == *written && !plan->buffers.items[*id].node) return true;
  return false;
}

static void note_writes(PlanDrawing *d, const Step *step, size_t box) {
  Picture *p = &d->picture;
  FOR_EACH (id, &step->writes) {
    BufferUse *use = &d->uses[*id];
    if (use->last_reader) use->writers.count = 0;
    use->last_reader = 0;
    PUSH(p->cx, &use->writers, box);
  }
}

static void add_times(Picture *p, double total_ms) {
  for (size_t box = 0; box < p->boxes.count; box++) {
    double milliseconds = p->boxes.items[box].milliseconds;
    if (milliseconds > 0)
      add_line(p, box,
               format_string(p->cx, "%s%s, %.1f%%", time_digits(milliseconds).text,
                             p->boxes.items[box].frame ? " in all" : "", 100 * milliseconds / total_ms));
  }
}

Picture picture_of_plan(Context *cx, const Plan *plan, const double *step_ms, bool to_render) {
  PlanDrawing d = {.picture.cx = cx,
                   .plan = plan,
                   .uses = NEW_ARRAY(cx, BufferUse, plan->buffers.count),
                   .to_render = to_render,
                   .is_brief = to_render && plan->steps.count > MOST_UNFOLDED};
  size_t source_count = 0;
  FOR_EACH (buffer, &plan->buffers) source_count += buffer->kind != BUFFER_ARENA;
  d.lists_inputs_inside = to_render && source_count > MOST_INPUT_BOXES;
  KernelGroups kernels = group_kernels(cx, plan);
  for (size_t i = 0, box = 0; i < plan->steps.count; i++) {
    const Step *step = &plan->steps.items[i];
    bool joins = d.is_brief && finishes_previous(plan, step);
    if (!joins) box = draw_step(&d, step, kernels.of_step[i]);
    FOR_EACH (id, &step->reads)
      if (joins && plan->buffers.items[*id].node && d.uses[*id].writers.count) draw_reading(&d, *id, box, "");
    note_writes(&d, step, box);
    if (step_ms)
      d.picture.boxes.items[box].milliseconds =
          step_ms[i] + (joins ? d.picture.boxes.items[box].milliseconds : 0);
  }
  FOR_EACH (output, &plan->outputs) {
    size_t box = add_named_box(&d.picture, BOX_OUTPUT, output->name);
    if (output->buffer != NO_BUFFER)
      draw_reading(&d, output->buffer, box, type_text(cx, output->dtype, output->shape));
  }
  if (d.is_brief) picture_fold(&d.picture);
  if (step_ms) add_times(&d.picture, total_step_ms(plan, step_ms));
  return d.picture;
}
