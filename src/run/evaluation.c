#include "run/evaluation.h"

#include <stdlib.h>
#include <string.h>

#include "base/console.h"
#include "base/quota.h"
#include "base/text.h"
#include "io/convert.h"
#include "io/number_text.h"
#include "run/draw.h"
#include "run/first_values.h"
#include "run/outputs.h"

#define LARGEST_SHOWN 4

Evaluation *evaluation_compile(Context *cx, const Graph *graph, Device *device, CompileOptions options) {
  Evaluation *e = NEW(cx, Evaluation);
  *e = (Evaluation){.cx = cx,
                    .device = device,
                    .graph = graph,
                    .options = options,
                    .plan = compile(cx, graph, device, options)};
  e->program = device->backend->prepare(cx, device, e->plan);
  return e;
}

static int compare_sizes(const void *a, const void *b) {
  int64_t first = ((const Buffer *)a)->bytes, second = ((const Buffer *)b)->bytes;
  return (first < second) - (first > second);
}

static const char *buffer_text(Context *cx, const Plan *plan, const Buffer *buffer) {
  const Node *node = buffer->node;
  if (buffer->kind == BUFFER_INPUT) node = plan->graph->inputs.items[buffer->input].node;
  if (!node) return "a workspace";
  const char *name =
      buffer->kind == BUFFER_INPUT ? plan->graph->inputs.items[buffer->input].name : node->name;
  const char *what = name ? format_string(cx, "'%s'", name) : node->op ? node->op : node_label(node);
  const char *line =
      node->at.line && !source_node(node->at) ? format_string(cx, " of line %u", node->at.line) : "";
  return format_string(cx, "%s%s, %s", what, line, type_text(cx, node->dtype, node->shape));
}

// Without what is in memory already, or mapped from a file.
static int64_t bytes_to_take(const Evaluation *e) {
  int64_t bytes = e->plan->peak_bytes;
  for (BufferId id = 0; id < (BufferId)e->plan->buffers.count; id++) {
    const Buffer *buffer = &e->plan->buffers.items[id];
    bool is_at_hand = buffer->kind == BUFFER_CONSTANT || (buffer->kind == BUFFER_INPUT && !buffer->is_state &&
                                                          inputs_is_at_hand(e->inputs, buffer->input));
    if (shared_memory(e->program, id) || (is_at_hand && e->device->backend->reads_in_place))
      bytes -= buffer->bytes;
  }
  return bytes;
}

static void check_memory(const Evaluation *e) {
  const Plan *plan = e->plan;
  int64_t needed = bytes_to_take(e);
  if (needed < LEAST_CHECKED_BYTES) return;
  int64_t free_bytes = e->device->backend->free_bytes(e->device);
  if (!free_bytes || needed <= free_bytes) return;
  Buffer *buffers = COPY_ARRAY(e->cx, plan->buffers.items, plan->buffers.count);
  qsort(buffers, plan->buffers.count, sizeof *buffers, compare_sizes);
  Text largest = {.cx = e->cx};
  for (size_t i = 0;
       i < LARGEST_SHOWN && i < plan->buffers.count && buffers[i].bytes >= buffers[0].bytes / 1000; i++)
    text_printf(&largest, "%s%s (%s)", i ? "; " : "", buffer_text(e->cx, plan, &buffers[i]),
                byte_digits(buffers[i].bytes).text);
  fail_machine(
      e->cx, "out of memory: the graph needs %lld bytes (%s), but %s has %s free; the largest arrays are %s",
      (long long)needed, byte_digits(needed).text, e->device->id, byte_digits(free_bytes).text,
      text_string(&largest));
}

static void need_first_values(Evaluation *e) {
  if (e->first_values) return;
  e->first_values = NEW_ARRAY(e->cx, Tensor, e->graph->inputs.count);
  first_values_compute(e);
}

void evaluation_write(Evaluation *e, size_t input, const void *data) {
  BufferId buffer = e->plan->input_buffers[input];
  if (buffer != NO_BUFFER) e->device->backend->write(e->program, buffer, data);
}

// `state` goes before the inputs' own values.
static void write_inputs(Evaluation *e, const Tensor *state, bool only_state) {
  const Plan *plan = e->plan;
  for (size_t i = 0; i < e->graph->inputs.count; i++) {
    BufferId buffer = plan->input_buffers[i];
    if (buffer == NO_BUFFER || shared_memory(e->program, buffer)) continue;
    bool is_state =
        plan->buffers.items[buffer].is_state || e->graph->inputs.items[i].source.kind == FROM_SEED;
    if (is_state || !only_state)
      evaluation_write(e, i, state[i].data ? state[i].data : inputs_get(e->inputs, i).data);
    progress_advance((double)i, (double)e->graph->inputs.count);
  }
}

static void share_weights_with_first_values(Evaluation *e) {
  if (!e->residents && !e->device->backend->reads_in_place && graph_computes_state(e->graph))
    e->residents = residents_new(e->cx, e->device, false);
}

static void take_memory(Evaluation *e, const Tensor *state) {
  if (e->residents) residents_share(e->residents, e->program, e->inputs, state);
  check_memory(e);
  e->device->backend->allocate(e->program);
  write_inputs(e, state, false);
}

void evaluation_load(Evaluation *e, Inputs *inputs) {
  e->inputs = inputs;
  share_weights_with_first_values(e);
  need_first_values(e);
  take_memory(e, e->first_values);
}

void evaluation_resume(Evaluation *e, Inputs *inputs, const Tensor *state, int64_t steps_done) {
  e->inputs = inputs;
  e->steps_done = steps_done;
  Tensor *whole = COPY_ARRAY(e->cx, state, e->graph->inputs.count);
  for (size_t i = 0; i < e->graph->inputs.count; i++) {
    if (whole[i].data || !e->graph->inputs.items[i].source.initial) continue;
    share_weights_with_first_values(e);
    need_first_values(e);
    whole[i] = e->first_values[i];
  }
  take_memory(e, whole);
}

void evaluation_rewind(Evaluation *e) {
  need_first_values(e);
  write_inputs(e, e->first_values, true);
  e->steps_done = 0;
}

void evaluation_run(Evaluation *e, StepId first, StepId end) {
  e->device->backend->run(e->program, first, end);
  uint32_t index = e->device->backend->finish(e->program);
  if (index == NO_FAULT) return;
  const Fault *fault = &e->plan->faults.items[index];
  if (!e->steps_done) fail(e->cx, fault->at, "%s", fault->message);
  fail(e->cx, fault->at, "%s (in step %lld)", fault->message, (long long)e->steps_done + 1);
}

static void renew_key(Evaluation *e) {
  const Graph *graph = e->plan->graph;
  for (size_t i = 0; i < graph->inputs.count; i++) {
    if (graph->inputs.items[i].source.kind != FROM_SEED || e->plan->input_buffers[i] == NO_BUFFER) continue;
    draw_key(inputs_seed(e->inputs), e->steps_done, e->key);
    e->device->backend->write(e->program, e->plan->input_buffers[i], e->key);
  }
}

void evaluation_step(Evaluation *e) {
  if (e->steps_done) renew_key(e);
  // The hoisted steps run apart, so that a back end prepares the range that repeats only once.
  if (!e->has_run_hoisted && e->plan->hoisted_count) evaluation_run(e, 0, e->plan->hoisted_count);
  e->has_run_hoisted = true;
  evaluation_run(e, e->plan->hoisted_count, (StepId)e->plan->steps.count);
  e->steps_done++;
}

Tensor evaluation_read(const Evaluation *e, BufferId buffer, DType dtype, Shape shape) {
  return (Tensor){dtype, shape, shape_size(shape) ? e->device->backend->read(e->program, buffer) : ""};
}

NamedTensor evaluation_output(const Evaluation *e, size_t index) {
  const PlanOutput *output = &e->plan->outputs.items[index];
  return (NamedTensor){.name = output->name,
                       .tensor = evaluation_read(e, output->buffer, output->dtype, output->shape)};
}

TensorList evaluation_outputs(const Evaluation *e, size_t count) {
  TensorList outputs = {0};
  for (size_t i = 0; i < count; i++) PUSH(e->cx, &outputs, evaluation_output(e, i));
  return outputs;
}

Tensor evaluation_keep_output(Context *cx, const Evaluation *e, size_t index) {
  Tensor t = evaluation_output(e, index).tensor;
  return (Tensor){t.dtype, shape_copy(cx, t.shape),
                  memcpy(allocate_pages(cx, tensor_bytes(t)), t.data, tensor_bytes(t))};
}

bool evaluation_output_is_true(const Evaluation *e, const char *name) {
  size_t index = 0;
  while (strcmp(e->plan->outputs.items[index].name, name) != 0) index++;
  Tensor t = evaluation_output(e, index).tensor;
  for (int64_t i = 0, count = shape_size(t.shape); i < count; i++)
    if (!scalar_convert(t.dtype, DT_BOOL, tensor_element(t, i)).b8) return false;
  return true;
}

void evaluation_loop(Evaluation *e, Loop loop) {
  while (e->steps_done < loop.limit) {
    evaluation_step(e);
    progress_advance((double)e->steps_done, loop.until || loop.limit == INT64_MAX ? 0 : (double)loop.limit);
    if (loop.after_step && !loop.after_step(loop.argument, e)) break;
    if (loop.until && evaluation_output_is_true(e, loop.until)) break;
  }
}
