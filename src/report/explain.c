#include "report/explain.h"

#include <string.h>

#include "base/quote.h"
#include "io/number_text.h"
#include "report/kernels.h"
#include "report/steps.h"

enum { LABEL_WIDTH = 100, MOST_REPEATS_LISTED = 12 };

// A buffer is known by its number, and by the user's name where there is one.
static const char **name_buffers(Context *cx, const Plan *plan) {
  const char **names = NEW_ARRAY(cx, const char *, plan->buffers.count);
  FOR_EACH (output, &plan->outputs)
    if (output->buffer != NO_BUFFER) names[output->buffer] = output->name;
  for (size_t id = 0; id < plan->buffers.count; id++) {
    const Buffer *buffer = &plan->buffers.items[id];
    const Node *node = buffer->node;
    const char *name = names[id] ? names[id] : node ? node->name : NULL;
    if (buffer->kind == BUFFER_INPUT) {
      name = plan->graph->inputs.items[buffer->input].name;
      node = plan->graph->inputs.items[buffer->input].node;
    }
    const char *contents = node && !node->result_count
                               ? type_text(cx, node->dtype, node->shape)
                               : format_string(cx, "%s", byte_digits(buffer->bytes).text);
    names[id] =
        format_string(cx, "%%%zu%s%s: %s", id, name ? " " : "", name ? printable(cx, name) : "", contents);
  }
  return names;
}

static void append_field(Text *text, const char *title, const char *value) {
  for (const char *line = value; *line; title = "") {
    size_t length = strcspn(line, "\n");
    text_printf(text, "  %-8s %.*s\n", title, (int)length, line);
    line += length + (line[length] == '\n');
  }
}

// With the name that the kernel's program has for each.
static void append_buffers(Text *text, const char *title, const Kernel *kernel, const BufferId *ids,
                           size_t count, const char **names) {
  for (size_t i = 0; i < count; i++) {
    const char *line = names[ids[i]];
    for (int argument = 0; kernel && argument < kernel->argument_count; argument++)
      if (kernel->arguments[argument].buffer == ids[i])
        line = format_string(text->cx, "%s, as arg%d", line, argument);
    append_field(text, i ? "" : title, line);
  }
}

static void append_repeats(Text *text, const KernelGroup *group) {
  if (group->steps.count == 1) return;
  Text list = {.cx = text->cx};
  for (size_t i = 0; i < group->steps.count && i < MOST_REPEATS_LISTED; i++)
    text_printf(&list, "%s%d", i ? ", " : "", group->steps.items[i]);
  append_field(text, "repeats",
               format_string(text->cx, "%zu times in all, as %s%s", group->steps.count, text_string(&list),
                             group->steps.count > MOST_REPEATS_LISTED ? ", ..." : ""));
}

static void append_group(Text *text, const Plan *plan, const KernelGroup *group, const char **names) {
  Context *cx = text->cx;
  StepId id = group->steps.items[0];
  const Step *step = &plan->steps.items[id];
  text_printf(text, "\n%s %d: %s%s\n", step->call ? "call" : "kernel", id,
              step_short_label(cx, step, LABEL_WIDTH), id < plan->hoisted_count ? " (first step only)" : "");
  append_field(text, "ops", printable(cx, group->ops));
  append_field(text, "source", printable(cx, step_lines(cx, step, NULL)));
  if (strstr(group->place, " from ")) append_field(text, "calls", printable(cx, group->place));
  append_repeats(text, group);
  append_field(text, "values", printable(cx, step_names(cx, step)));
  append_buffers(text, "reads", step->kernel, step->reads.items, step->reads.count, names);
  append_buffers(text, "writes", step->kernel, step->writes.items, step->writes.count, names);
  append_field(text, "cost",
               format_string(cx, "%s moved, %.3g operations%s", byte_digits(step->bytes).text,
                             step->operations, step->visits_host ? ", waits for the host" : ""));
  if (step->boundary) append_field(text, "ends", printable(cx, step->boundary));
  if (step->kernel) append_field(text, "program", kernel_text(cx, step->kernel));
}

const char *explain_plan(Context *cx, const Plan *plan, const Device *device) {
  Text text = {.cx = cx};
  text_append(&text, plan_summary(cx, plan, device));
  const char **names = name_buffers(cx, plan);
  KernelGroups kernels = group_kernels(cx, plan);
  FOR_EACH (group, &kernels.groups) append_group(&text, plan, *group, names);
  return text_string(&text);
}
