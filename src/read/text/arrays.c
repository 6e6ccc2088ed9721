// Everything that the readers do to arrays passes through here, to be counted and noted in the journal.
#include <string.h>

#include "graph/build.h"
#include "ops/gradients/gradient.h"
#include "ops/transforms/batch.h"
#include "ops/transforms/custom.h"
#include "read/callers.h"
#include "read/journal.h"
#include "read/text/objects.h"

#define OP_STEPS 16 // what calling an op costs
#define LIST_ITEM_STEPS 4

void spend_on_lists(Interpreter *in, Value value) {
  if (!value_is_sequence(value)) return;
  descend(in);
  spend(in, LIST_ITEM_STEPS * value.list->count);
  FOR_EACH (item, value.list) spend_on_lists(in, *item);
  ascend(in);
}

static void spend_on_call(Interpreter *in, Arguments arguments) {
  spend(in, OP_STEPS);
  in->g->here = user_place(in);
  in->g->caller = current_caller(in);
  for (size_t i = 0; i < arguments.positional_count; i++) spend_on_lists(in, arguments.positional[i]);
  for (size_t i = 0; i < arguments.keyword_count; i++) spend_on_lists(in, arguments.keyword_values[i]);
}

static Value noted(Interpreter *in, Note note) {
  journal_add(in->cx, in->file->journal, note);
  return note.result;
}

Value call_op(Interpreter *in, const Op *op, Arguments arguments) {
  spend_on_call(in, arguments);
  const Node *seed = in->g->seed;
  uint32_t seed_uses = in->g->seed_uses;
  Value result = op_call(in->g, op, arguments);
  if (!in->file->journal) return result;
  NoteKind kind = op == op_find(op_name(op)) ? NOTE_OP : NOTE_METHOD;
  return noted(
      in, (Note){kind, op_name(op), arguments, result, seed != in->g->seed || seed_uses != in->g->seed_uses});
}

Value call_op_named(Interpreter *in, const char *name, Arguments arguments) {
  return call_op(in, op_find(name), arguments);
}

Value array_as_type(Interpreter *in, Value x, DType dtype) {
  return x.array->node->dtype == dtype ? x : call_op_named(in, "astype", POSITIONAL(x, dtype_value(dtype)));
}

Value array_subscript(Interpreter *in, Value x, Value index) {
  Arguments arguments = POSITIONAL(x, index);
  spend_on_call(in, arguments);
  return noted(in, (Note){NOTE_SUBSCRIPT, NULL, arguments,
                          .result = array_value(in->cx, index_get(in->g, x.array->node, index))});
}

Value array_updated(Interpreter *in, Value x, Value index, const char *method, Value value) {
  Arguments arguments = POSITIONAL(x, index, value);
  spend_on_call(in, arguments);
  Node *updated = !strcmp(method, "set") ? index_set(in->g, x.array->node, index, value)
                                         : index_combine(in->g, x.array->node, index, method, value);
  return noted(in, (Note){NOTE_SUBSCRIPT, method, arguments, .result = array_value(in->cx, updated)});
}

Value array_alias(Interpreter *in, Value x) {
  return noted(in, (Note){NOTE_ALIAS, NULL, POSITIONAL(x),
                          .result = array_value(in->cx, build_copy(in->g, x.array->node))});
}

Node **array_nodes(Interpreter *in, Value list, const char *what) {
  Node **nodes = NEW_ARRAY(in->cx, Node *, list.list->count), **next = nodes;
  FOR_EACH (item, list.list) {
    if (item->kind != VALUE_ARRAY) fail_type(in, *item, what, "an array");
    *next++ = item->array->node;
  }
  return nodes;
}

static Value list_of_arrays(Interpreter *in, Node *const *nodes, size_t count) {
  Value list = empty_list(in);
  for (size_t i = 0; i < count; i++) PUSH(in->cx, list.list, array_value(in->cx, nodes[i]));
  return list;
}

// A JSON graph has no custom rules, so what one of them took part in stays out of the journal, and an export
// fails.
static Value noted_unless_custom(Interpreter *in, int64_t rules_run_before, Note note) {
  return in->custom_rules_run == rules_run_before ? noted(in, note) : note.result;
}

Value array_vjp(Interpreter *in, Value results, Value primals, Value cotangents) {
  Graph *g = in->g;
  size_t count = results.list->count, primal_count = primals.list->count;
  if (cotangents.list->count != count)
    fail_here(in, "got %zu cotangents for %zu results", cotangents.list->count, count);
  Node **outputs = array_nodes(in, results, "what is differentiated"),
       **seeds = array_nodes(in, cotangents, "a cotangent");
  for (size_t i = 0; i < count; i++) {
    if (!shape_equal(outputs[i]->shape, seeds[i]->shape))
      fail_here(in, "result %zu is %s, but its cotangent is %s", i, node_type_text(g, outputs[i]),
                node_type_text(g, seeds[i]));
    seeds[i] = build_astype(g, seeds[i], outputs[i]->dtype);
  }
  Node **variables = array_nodes(in, primals, "what a gradient is taken by"),
       **gradients = NEW_ARRAY(in->cx, Node *, primal_count);
  int64_t rules_run = in->custom_rules_run;
  g->here = user_place(in);
  build_vjp(g, outputs, seeds, count, variables, gradients, primal_count);
  return noted_unless_custom(in, rules_run,
                             (Note){NOTE_GRADIENT, NULL, POSITIONAL(results, primals, cotangents),
                                    .result = list_of_arrays(in, gradients, primal_count)});
}

Value array_gradients(Interpreter *in, Value scalar, Value primals) {
  if (scalar.kind != VALUE_ARRAY || scalar.array->node->shape.rank)
    fail_here(in, "a gradient is taken of a scalar array, not of %s", value_type_text(in->cx, scalar));
  Value one = call_op_named(in, "ones_like", POSITIONAL(scalar));
  return array_vjp(in, sequence_value(in->cx, VALUE_LIST, &scalar, 1), primals,
                   sequence_value(in->cx, VALUE_LIST, &one, 1));
}

Value array_batched(Interpreter *in, Value results, Value examples, Value batches) {
  Graph *g = in->g;
  size_t count = batches.list->count;
  if (!count || examples.list->count != count)
    fail_here(in, "vmap needs at least one array to map, and an example of each");
  Node **items = array_nodes(in, examples, "an example"), **wholes = array_nodes(in, batches, "a batch");
  for (size_t i = 0; i < count; i++) {
    int64_t size = wholes[0]->shape.rank ? node_dim(wholes[0], 0) : 0;
    if (items[i]->dtype != wholes[i]->dtype ||
        !shape_equal(wholes[i]->shape, batched_shape(g, size, items[i]->shape)))
      fail_here(in, "vmap takes %s as a batch of %lld times %s, which it is not",
                node_type_text(g, wholes[i]), (long long)size, node_type_text(g, items[i]));
  }
  Node **nodes = array_nodes(in, results, "what is mapped");
  int64_t rules_run = in->custom_rules_run;
  g->here = user_place(in);
  build_batched(g, items, wholes, count, nodes, results.list->count);
  return noted_unless_custom(in, rules_run,
                             (Note){NOTE_BATCH, NULL, POSITIONAL(results, examples, batches),
                                    .result = list_of_arrays(in, nodes, results.list->count)});
}

// Until a rule runs, the outputs act as stop_gradient does, and so the journal has them.
Value array_customized(Interpreter *in, CustomCall *call, Value outputs) {
  Node **nodes = array_nodes(in, outputs, "an output");
  in->g->here = user_place(in);
  build_custom(in->g, call, nodes);
  Value list = list_of_arrays(in, nodes, call->output_count);
  for (size_t i = 0; i < call->output_count; i++)
    noted(in, (Note){NOTE_OP, "stop_gradient", POSITIONAL(outputs.list->items[i]),
                     .result = list.list->items[i]});
  return list;
}
