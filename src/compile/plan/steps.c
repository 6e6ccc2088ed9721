// Groups as steps over buffers.
#include <stdlib.h>

#include "base/numbers.h"
#include "compile/plan/planner.h"

enum { NEARBY_STEPS = 16 };

typedef struct {
  Context *cx;
  Fusion *f;
  Plan *plan;
  BufferId *buffers; // by storage id
  StepId *last_step; // by group id
} Planner;

static BufferId add_buffer(Planner *p, Buffer buffer) {
  PUSH(p->cx, &p->plan->buffers, buffer);
  return (BufferId)p->plan->buffers.count - 1;
}

static BufferId temporary(void *planner, int64_t bytes) {
  return add_buffer(planner, (Buffer){.kind = BUFFER_ARENA, .bytes = bytes});
}

static BufferId buffer_of(Planner *p, BufferId storage_id) {
  const Storage *storage = storage_resolve(p->f->storages.items[storage_id]);
  if (p->buffers[storage->id] != NO_BUFFER) return p->buffers[storage->id];
  const Node *node = storage->node;
  Buffer buffer = {.kind = BUFFER_ARENA, .bytes = node_bytes(node), .node = node};
  if (node->prim == PRIM_CONSTANT) {
    buffer.kind = BUFFER_CONSTANT;
    buffer.data = constant_data(node);
  } else if (node->prim == PRIM_INPUT && facts_of(p->f, node)->storage == storage) {
    buffer.kind = BUFFER_INPUT;
    buffer.input = (int)ATTRS(InputAttrs, node)->index;
    p->plan->input_buffers[buffer.input] = (BufferId)p->plan->buffers.count;
  }
  return p->buffers[storage->id] = add_buffer(p, buffer);
}

// Whether the step just before went forwards through writing an operand that is too large for the cache.
static bool follows_large_write(const Planner *p, const Step *step) {
  if (!p->plan->steps.count) return false;
  const Step *before = &p->plan->steps.items[p->plan->steps.count - 1];
  if (before->kernel && before->kernel->prefers_backwards) return false;
  FOR_EACH (written, &before->writes) {
    if (p->plan->buffers.items[*written].bytes <= p->f->device->target.cache_bytes / 2) continue;
    FOR_EACH (read, &step->reads)
      if (*read == *written) return true;
  }
  return false;
}

static bool is_fixed(const Buffer *buffer) { return buffer->kind != BUFFER_ARENA && !buffer->is_state; }

void mark_fixed_arguments(const Plan *plan, Kernel *k) {
  for (KernelArgument *argument = k->arguments; argument < k->arguments + k->argument_count; argument++)
    argument->is_fixed =
        core_of_sums(argument->buffer) < 0 && is_fixed(&plan->buffers.items[argument->buffer]);
}

static void describe_step(Planner *p, Step *step) {
  for (int i = 0; i < step->operand_count; i++) {
    const Buffer *buffer = &p->plan->buffers.items[step->operands[i].buffer];
    step->operands[i].is_fixed = is_fixed(buffer);
    PUSH(p->cx, &step->reads, step->operands[i].buffer);
  }
  if (step->kernel) mark_fixed_arguments(p->plan, step->kernel);
  for (int i = 0; step->kernel && i < step->kernel->argument_count; i++) {
    KernelArgument *argument = &step->kernel->arguments[i];
    if (core_of_sums(argument->buffer) >= 0) continue;
    if (argument->is_read) PUSH(p->cx, &step->reads, argument->buffer);
    if (argument->is_written) PUSH(p->cx, &step->writes, argument->buffer);
  }
  if (step->kernel && !step->kernel->sweep_count)
    step->kernel->prefers_backwards = follows_large_write(p, step);
  measure_step(p->plan, step);
}

static void lower_step(Planner *p, Step *step) {
  p->f->device->backend->lower(p->cx, p->f->device, step);
  step->workspace = step->workspace_bytes ? temporary(p, step->workspace_bytes) : NO_BUFFER;
}

static StepId add_step(Planner *p, Step step) {
  describe_step(p, &step);
  PUSH(p->cx, &p->plan->steps, step);
  return (StepId)p->plan->steps.count - 1;
}

static StepId add_finish(Planner *p, const Step *whole, Kernel *finish, StepId partial) {
  Step step = {.kernel = finish, .boundary = whole->boundary, .fault = NO_FAULT};
  FOR_EACH (member, &whole->members)
    if ((*member)->prim == PRIM_REDUCE) PUSH(p->cx, &step.members, *member);
  PUSH(p->cx, &step.after, partial);
  return add_step(p, step);
}

// The first of the recent steps that this one could join. None before a step that it waits for will do.
static StepId earliest_to_join(const Planner *p, const Step *step) {
  int64_t first = max64((int64_t)p->plan->steps.count - NEARBY_STEPS, p->plan->hoisted_count);
  FOR_EACH (earlier, &step->after) first = max64(first, *earlier);
  return (StepId)first;
}

// Contractions of one x, such as those for queries, keys and values, share a launch. Gives its step, or -1.
static StepId join_sibling(Planner *p, Step step) {
  const Device *device = p->f->device;
  if (!device->backend->shares_launch || !pass_enabled(p->f->options, PASS_SIBLINGS)) return -1;
  for (StepId id = earliest_to_join(p, &step); id < (StepId)p->plan->steps.count; id++) {
    Step *first = &p->plan->steps.items[id];
    bool is_awaited = false;
    FOR_EACH (earlier, &step.after) is_awaited |= *earlier == id;
    if (is_awaited || !is_contraction(first) ||
        first->call->operands[CONTRACTION_X] != step.call->operands[CONTRACTION_X])
      continue;
    Step other = step;
    describe_step(p, &other);
    if (!device->backend->shares_launch(device, first, &other)) continue;
    other.sibling = first->sibling;
    first->sibling = COPY_ARRAY(p->cx, &other, 1);
    FOR_EACH (buffer, &other.reads) PUSH(p->cx, &first->reads, *buffer);
    FOR_EACH (buffer, &other.writes) PUSH(p->cx, &first->writes, *buffer);
    FOR_EACH (earlier, &other.after) PUSH(p->cx, &first->after, *earlier);
    FOR_EACH (member, &other.members) PUSH(p->cx, &first->members, *member);
    first->bytes += other.bytes;
    first->operations += other.operations;
    return id;
  }
  return -1;
}

// An earlier step over rows that should do this one's sums down columns as it goes, or -1.
static StepId find_rows_to_join(const Planner *p, const Step *columns, int64_t *bands) {
  const Device *device = p->f->device;
  StepId first = earliest_to_join(p, columns);
  for (StepId id = (StepId)p->plan->steps.count - 1; id >= first; id--) {
    const Kernel *rows = p->plan->steps.items[id].call ? NULL : p->plan->steps.items[id].kernel;
    int64_t saved = rows ? column_sums_saving(rows, columns->kernel) : 0;
    *bands = saved ? device->backend->bands(device, rows, columns->kernel, saved) : 0;
    if (*bands) return id;
  }
  return -1;
}

static StepId join_rows(Planner *p, const Step *columns, StepId rows_id, int64_t bands) {
  SplitKernel halves = kernel_split(p->cx, columns->kernel, bands, temporary, p);
  const Step *rows = &p->plan->steps.items[rows_id];
  Step both = {.kernel = kernel_with_column_sums(p->cx, rows->kernel, halves.partial),
               .after = rows->after,
               .members = rows->members,
               .boundary = rows->boundary,
               .fault = NO_FAULT};
  FOR_EACH (earlier, &columns->after)
    if (*earlier != rows_id) PUSH(p->cx, &both.after, *earlier);
  FOR_EACH (member, &columns->members) {
    bool is_known = false;
    FOR_EACH (known, &rows->members) is_known |= *known == *member;
    if (!is_known) PUSH(p->cx, &both.members, *member);
  }
  describe_step(p, &both);
  p->plan->steps.items[rows_id] = both;
  return add_finish(p, columns, halves.finish, rows_id);
}

static StepId add_halves(Planner *p, const Step *whole, int64_t parts) {
  SplitKernel halves = kernel_split(p->cx, whole->kernel, parts, temporary, p);
  Step partial = *whole;
  partial.kernel = halves.partial;
  partial.boundary = "its rows are cut in parts, which the next kernel merges";
  return add_finish(p, whole, halves.finish, add_step(p, partial));
}

static void take_call(Planner *p, const Group *group, Step *step) {
  step->call = group->call;
  step->operand_count = group->operand_count;
  step->operands = group->operands;
  for (int i = 0; i < step->operand_count; i++)
    step->operands[i].buffer = buffer_of(p, step->operands[i].buffer);
}

static void take_kernel(Planner *p, const Group *group, Step *step) {
  NodeList members;
  Kernel *k = step->kernel = lower_group(p->f, group, &members);
  FOR_EACH (member, &members) PUSH(p->cx, &step->members, *member);
  FOR_EACH (store, &group->stores) {
    const Node *written = store->storage->node;
    bool is_part = written != store->value &&
                   (!step->members.count || step->members.items[step->members.count - 1] != written);
    if (is_part) PUSH(p->cx, &step->members, written);
  }
  for (KernelArgument *argument = k->arguments; argument < k->arguments + k->argument_count; argument++)
    if (core_of_sums(argument->buffer) < 0) argument->buffer = buffer_of(p, argument->buffer);
}

static StepId add_kernel(Planner *p, const Group *group, Step step) {
  take_kernel(p, group, &step);
  const Kernel *k = step.kernel;
  if (group->call && epilogue_sums(k)) take_call(p, group, &step);
  StepId joined = step.call && !k->sweep_count ? join_sibling(p, step) : -1;
  if (joined >= 0) return joined;
  if (!kernel_can_split(k)) return add_step(p, step);
  int64_t bands = 0;
  StepId rows =
      pass_enabled(p->f->options, PASS_SIBLINGS) && !step.call ? find_rows_to_join(p, &step, &bands) : -1;
  if (rows >= 0) return join_rows(p, &step, rows, bands);
  int64_t parts = p->f->device->backend->parts(p->f->device, &step);
  return parts > 1 ? add_halves(p, &step, parts) : add_step(p, step);
}

static bool is_stored_tokens_first(const Node *call, int result) {
  bool may_be = call->prim == PRIM_ATTENTION_VJP || (call->prim == PRIM_ATTENTION && result == 0);
  return may_be && ATTRS(AttentionAttrs, call)->tokens_first;
}

static Layout heads_first(Context *cx, Layout layout) {
  const int64_t *dims = layout.shape.dims, *strides = layout.strides;
  layout.shape = shape_copy(cx, SHAPE(dims[0], dims[2], dims[1], dims[3]));
  layout.strides = shape_copy(cx, SHAPE(strides[0], strides[2], strides[1], strides[3])).dims;
  return layout;
}

static StepId add_call(Planner *p, const Group *group, Step step) {
  const Node *call = group->call;
  take_call(p, group, &step);
  step.fault = facts_of(p->f, call)->fault;
  step.result_count = call->result_count ? call->result_count : 1;
  step.results = NEW_ARRAY(p->cx, Layout, step.result_count);
  for (int i = 0; i < step.result_count; i++) {
    ArrayType type = call->result_count ? call->results[i] : (ArrayType){call->dtype, call->shape};
    BufferId buffer = NO_BUFFER;
    FOR_EACH (store, &group->stores)
      if (!call->result_count || ATTRS(ResultAttrs, store->value)->index == i)
        buffer = buffer_of(p, store->storage->id);
    if (buffer == NO_BUFFER) buffer = temporary(p, shape_size(type.shape) * dtype_size(type.dtype));
    step.results[i] = layout_row_major(p->cx, buffer, type.dtype, type.shape);
    if (is_stored_tokens_first(call, i)) step.results[i] = heads_first(p->cx, step.results[i]);
    PUSH(p->cx, &step.writes, buffer);
  }
  PUSH(p->cx, &step.members, call);
  return add_step(p, step);
}

static StepId add_scatter(Planner *p, const Group *group, Step step) {
  take_kernel(p, group, &step);
  take_call(p, group, &step);
  step.results = &step.operands[SCATTER_TABLE];
  step.result_count = 1;
  PUSH(p->cx, &step.writes, step.results->buffer);
  PUSH(p->cx, &step.members, step.call);
  return add_step(p, step);
}

static void wait_for(Planner *p, Step *step, Group *group) {
  StepId earlier = p->last_step[group_resolve(group)->id];
  if (earlier >= 0) PUSH(p->cx, &step->after, earlier);
}

// The next values that are not already in their state's bytes are copied there last.
static void add_feedback(Planner *p, const Storage *next, const Storage *state) {
  BufferId from = buffer_of(p, next->id), to = buffer_of(p, state->id);
  if (from == to || node_size(state->node) == 0) return;
  Step step = {.kernel = kernel_copying(p->cx, from, to, state->node->dtype, node_size(state->node)),
               .boundary = "it feeds the next step",
               .fault = NO_FAULT};
  FOR_EACH (writer, &next->writers) wait_for(p, &step, *writer);
  FOR_EACH (reader, &state->readers) wait_for(p, &step, *reader);
  add_step(p, step);
}

static int compare_steps(const void *a, const void *b) { return *(const StepId *)a - *(const StepId *)b; }

static void drop_repeated_edges(Step *step) {
  if (step->after.count < 2) return;
  qsort(step->after.items, step->after.count, sizeof(StepId), compare_steps);
  size_t kept = 1;
  for (size_t i = 1; i < step->after.count; i++)
    if (step->after.items[i] != step->after.items[kept - 1]) step->after.items[kept++] = step->after.items[i];
  step->after.count = kept;
}

static void add_steps(Planner *p, GroupList order) {
  Plan *plan = p->plan;
  FOR_EACH (at, &order) {
    const Group *group = *at;
    Step step = {.boundary = group->boundary, .fault = NO_FAULT};
    FOR_EACH (producer, &group->producers) wait_for(p, &step, *producer);
    p->last_step[group->id] = is_loader(group)                    ? add_scatter(p, group, step)
                              : group->call && !group->core_count ? add_call(p, group, step)
                                                                  : add_kernel(p, group, step);
    if (group->is_invariant) plan->hoisted_count = (StepId)plan->steps.count;
  }
  for (size_t i = 0; i < p->f->graph->outputs.count; i++) {
    const NamedNode *output = &p->f->graph->outputs.items[i];
    PUSH(p->cx, &plan->outputs,
         (PlanOutput){output->name, buffer_of(p, p->f->outputs[i]->id), output->node->dtype,
                      output->node->shape});
    if (p->f->feeds[i]) add_feedback(p, p->f->outputs[i], p->f->feeds[i]);
  }
}

Plan *make_plan(Fusion *f) {
  Context *cx = f->cx;
  GroupList order = order_groups(f);
  update_in_place(f, &order);
  Plan *plan = NEW(cx, Plan);
  Planner p = {cx, f, plan, NEW_ARRAY(cx, BufferId, f->storages.count),
               NEW_ARRAY(cx, StepId, f->groups.count)};
  plan->graph = f->graph;
  plan->input_buffers = NEW_ARRAY(cx, BufferId, f->graph->inputs.count);
  for (size_t i = 0; i < f->graph->inputs.count; i++) plan->input_buffers[i] = NO_BUFFER;
  for (size_t i = 0; i < f->storages.count; i++) p.buffers[i] = NO_BUFFER;
  for (size_t i = 0; i < f->groups.count; i++) p.last_step[i] = -1;
  for (size_t i = 0; i < f->graph->outputs.count; i++) {
    BufferId state = f->feeds[i] ? buffer_of(&p, f->feeds[i]->id) : NO_BUFFER;
    if (state != NO_BUFFER) plan->buffers.items[state].is_state = true;
  }
  list_faults(f, plan);
  add_steps(&p, order);
  if (f->device->target.compiles_kernels) share_kernels(cx, &f->device->target, plan);
  FOR_EACH (step, &plan->steps) lower_step(&p, step); // only now, as later work may join an earlier step
  place_buffers(cx, plan);
  FOR_EACH (step, &plan->steps) drop_repeated_edges(step);
  for (size_t i = (size_t)plan->hoisted_count; i < plan->steps.count; i++)
    plan->launches += plan->steps.items[i].launches;
  return plan;
}
