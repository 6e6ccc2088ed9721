// What the library's mx.vmap, mx.custom_function and mx.checkpoint need of the graph. Arrays come in flat
// lists.
#include "graph/build.h"
#include "ops/gradients/checkpoint.h"
#include "ops/transforms/custom.h"
#include "read/builtins/builtin.h"

static Value builtin_batch(Call *call) {
  Interpreter *in = call->in;
  return array_batched(in, list_from(in, call->args[0]), list_from(in, call->args[1]),
                       list_from(in, call->args[2]));
}

typedef struct {
  CustomCall base;
  Interpreter *in;
  Value pull_back, batch;
} UserCall;

// With None for NULL.
static Value list_of_nodes(Interpreter *in, Node *const *nodes, size_t count) {
  Value list = empty_list(in);
  for (size_t i = 0; i < count; i++)
    PUSH(in->cx, list.list, nodes[i] ? array_value(in->cx, nodes[i]) : none_value());
  return list;
}

// The rule runs as any other code does, though a transformation is under way.
static void run_rule(Interpreter *in, Value rule, Arguments arguments, Node **results, size_t count) {
  bool was_pushing_forward = in->is_pushing_forward;
  const char *op = in->g->op;
  in->is_pushing_forward = false;
  in->g->op = NULL;
  in->custom_rules_run++;
  const ValueList *given = list_from(in, call_value(in, rule, arguments)).list;
  if (given->count != count)
    fail_here(in, "the rule of a custom function gave %zu arrays, not %zu", given->count, count);
  for (size_t i = 0; i < count; i++) {
    if (given->items[i].kind != VALUE_ARRAY)
      fail_type(in, given->items[i], "what the rule of a custom function gives", "an array");
    results[i] = given->items[i].array->node;
  }
  in->is_pushing_forward = was_pushing_forward;
  in->g->op = op;
}

static void pull_back(const CustomCall *base, Node *const *cotangents, Node **gradients) {
  const UserCall *call = (const UserCall *)base;
  Interpreter *in = call->in;
  run_rule(in, call->pull_back,
           POSITIONAL(list_of_nodes(in, cotangents, base->output_count), bool_value(in->is_pushing_forward)),
           gradients, base->input_count);
  for (size_t i = 0; i < base->input_count; i++)
    if (!shape_equal(gradients[i]->shape, base->inputs[i]->shape))
      fail_here(in, "the rule of a custom function gave %s for %s", node_type_text(in->g, gradients[i]),
                node_type_text(in->g, base->inputs[i]));
}

static void batch(const CustomCall *base, Node *const *batches, Node **outputs) {
  const UserCall *call = (const UserCall *)base;
  run_rule(call->in, call->batch, POSITIONAL(list_of_nodes(call->in, batches, base->input_count)), outputs,
           base->output_count);
}

static Value builtin_with_rules(Call *call) {
  Interpreter *in = call->in;
  Value inputs = list_from(in, call->args[0]), outputs = list_from(in, call->args[1]);
  UserCall *user = NEW(in->cx, UserCall);
  *user = (UserCall){{array_nodes(in, inputs, "an input"), inputs.list->count, outputs.list->count, pull_back,
                      .batch = call->args[3].kind == VALUE_NONE ? NULL : batch},
                     in,
                     call->args[2],
                     call->args[3]};
  return array_customized(in, &user->base, outputs);
}

static Value builtin_checkpointed(Call *call) {
  uint32_t first = (uint32_t)call->in->g->nodes.count;
  Value result = call_value(call->in, call->args[0], (Arguments){0});
  mark_checkpoint(call->in->g, first);
  return result;
}

const Builtin transform_builtins[] = {
    {"_checkpointed", builtin_checkpointed, TAKES(1, "fun")},
    {"_batch", builtin_batch, TAKES(3, "results", "examples", "batches")},
    {"_with_rules", builtin_with_rules, TAKES(3, "inputs", "outputs", "pull_back", "batch")},
    {0},
};
