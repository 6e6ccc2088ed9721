// From an export to a graph: choosing the trace, and running its tape.
#include <string.h>

#include "graph/build.h"
#include "read/mlxfn/export.h"
#include "read/text/objects.h"

typedef struct {
  Interpreter *in;
  Export export;
  Map given; // the inputs of the command line that some trace has, by name
} Importer;

static void index_given_inputs(Importer *importer) {
  Interpreter *in = importer->in;
  Map all = {0};
  for (size_t i = 0; i < in->options.given_count; i++)
    map_put_name(in->cx, &all, in->options.given[i].name, (void *)&in->options.given[i].tensor);
  FOR_EACH (trace, &importer->export.traces)
    FOR_EACH (name, &trace->input_names)
      if (map_get_name(&all, *name)) map_put_name(in->cx, &importer->given, *name, map_get_name(&all, *name));
}

// Worst first. Binding converts types, and draws missing inputs on request.
typedef enum { FITS_NOT, FITS_WITH_MISSING, FITS_CONVERTED, FITS_EXACTLY } Fit;

static Fit fit_of(const Importer *importer, const Trace *trace) {
  size_t matched = 0;
  bool converts = false;
  for (size_t i = 0; i < trace->inputs.count; i++) {
    const Tensor *given = map_get_name(&importer->given, trace->input_names.items[i]);
    ArrayType recorded = trace->inputs.items[i]->recorded;
    if (!given) continue;
    matched += importer->export.is_shapeless ? given->shape.rank == recorded.shape.rank
                                             : shape_equal(given->shape, recorded.shape);
    converts |= given->dtype != recorded.dtype;
  }
  if (matched < importer->given.count) return FITS_NOT;
  return matched < trace->inputs.count ? FITS_WITH_MISSING : converts ? FITS_CONVERTED : FITS_EXACTLY;
}

static _Noreturn void fail_no_trace(Importer *importer) {
  Context *cx = importer->in->cx;
  Text traces = {.cx = cx};
  FOR_EACH (trace, &importer->export.traces) {
    text_append(&traces, traces.length ? "; (" : "(");
    for (size_t i = 0; i < trace->inputs.count; i++) {
      ArrayType recorded = trace->inputs.items[i]->recorded;
      text_printf(&traces, "%s%s: %s", i ? ", " : "", trace->input_names.items[i],
                  type_text(cx, recorded.dtype, recorded.shape));
    }
    text_append(&traces, ")");
  }
  fail_here(importer->in, "the inputs match none of the export's traces: %s", text_string(&traces));
}

static Trace *choose_trace(Importer *importer) {
  Trace *best = importer->export.traces.items;
  FOR_EACH (trace, &importer->export.traces)
    if (fit_of(importer, trace) > fit_of(importer, best)) best = trace;
  // With one trace, binding the inputs says better what is wrong.
  if (importer->export.traces.count > 1 && fit_of(importer, best) == FITS_NOT) fail_no_trace(importer);
  return best;
}

static void build_inputs(const Importer *importer, const Trace *trace) {
  Interpreter *in = importer->in;
  for (size_t i = 0; i < trace->inputs.count; i++) {
    Slot *slot = trace->inputs.items[i];
    const char *name = trace->input_names.items[i];
    const Tensor *given = importer->export.is_shapeless ? map_get_name(&importer->given, name) : NULL;
    Shape shape =
        given && given->shape.rank == slot->recorded.shape.rank ? given->shape : slot->recorded.shape;
    claim_name(in, &in->input_names, "input", name);
    slot->node = graph_input(in->g, name, slot->recorded.dtype, shape, (InputSource){.kind = FROM_NOWHERE});
  }
}

Value state_value(const Lowering *lowering, const char *name) {
  const Application *application = lowering->application;
  int field = 0;
  while (strcmp(application->primitive->state[field].name, name) != 0) field++;
  return application->state[field];
}

void expect_operands(const Lowering *lowering, size_t count) {
  size_t given = lowering->application->operands.count;
  if (given != count) fail_here(lowering->in, "it needs %zu operands, but the file lists %zu", count, given);
}

Value operand_value(const Lowering *lowering, size_t index) {
  return array_value(lowering->g->cx, lowering->application->operands.items[index]->node);
}

void expect_recorded_shape(const Lowering *lowering) {
  const Slot *operand = lowering->application->operands.items[0];
  if (!shape_equal(operand->node->shape, operand->recorded.shape))
    fail_here(lowering->in, "it holds extents of the exported shape %s, and cannot take %s",
              shape_text(lowering->g->cx, operand->recorded.shape),
              shape_text(lowering->g->cx, operand->node->shape));
}

// frozen(x), in the meaning of a primitive.
static Value call_frozen(Interpreter *in, const Function *function, Arguments arguments) {
  (void)in;
  expect_recorded_shape(function->data);
  return arguments.positional[0];
}

static Value meaning_of(Lowering *lowering, const MlxPrimitive *primitive) {
  Interpreter *in = lowering->in;
  const Value *known = map_get_name(&lowering->functions, primitive->name);
  if (known) return *known;
  Text lambda = {.cx = in->cx};
  text_append(&lambda, "lambda shape, dtype, count, on_gpu");
  for (int i = 0; i < state_field_count(primitive); i++)
    text_printf(&lambda, ", %s", primitive->state[i].name);
  text_printf(&lambda, ", %s: %s", primitive->operands, primitive->meaning);
  Expr *expr = parse_embedded_expression(in->cx, text_string(&lambda), NULL, in->g->here).root;
  expr->definition->name = primitive->name;
  Value function = evaluate_expr(in, NULL, expr);
  map_put_name(in->cx, &lowering->functions, primitive->name, COPY_ARRAY(in->cx, &function, 1));
  return function;
}

static Value apply_meaning(Lowering *lowering) {
  Interpreter *in = lowering->in;
  const Application *application = lowering->application;
  ArrayType recorded = application->results.items[0]->recorded;
  size_t fields = state_field_count(application->primitive), count = 0;
  Value *arguments = NEW_ARRAY(in->cx, Value, 4 + fields + application->operands.count);
  arguments[count++] = shape_tuple(in, recorded.shape);
  arguments[count++] = dtype_value(recorded.dtype);
  arguments[count++] = int_value(application->results.count);
  arguments[count++] = bool_value(application->on_gpu);
  for (size_t i = 0; i < fields; i++) arguments[count++] = application->state[i];
  for (size_t i = 0; i < application->operands.count; i++) arguments[count++] = operand_value(lowering, i);
  return call_value(in, meaning_of(lowering, application->primitive),
                    (Arguments){.positional = arguments, .positional_count = count});
}

// A shapeless export leaves out the broadcasts that its example did not need.
static void expect_equal_shapes(const Lowering *lowering) {
  Slot **operands = lowering->application->operands.items;
  for (size_t i = 1; i < lowering->application->operands.count; i++)
    if (!shape_equal(operands[0]->node->shape, operands[i]->node->shape))
      fail_here(lowering->in, "the operands %s and %s were exported with one shape",
                node_type_text(lowering->g, operands[0]->node),
                node_type_text(lowering->g, operands[i]->node));
}

static bool has_recorded_shapes(const Slots *slots) {
  for (size_t i = 0; i < slots->count; i++)
    if (!shape_equal(slots->items[i]->node->shape, slots->items[i]->recorded.shape)) return false;
  return true;
}

typedef struct {
  Lowering lowering;
  const Trace *trace;
  bool is_reshaped; // some input differs from its recorded shape
} Tape;

static void keep_results(const Tape *tape, Value results) {
  Interpreter *in = tape->lowering.in;
  const Slots *slots = &tape->lowering.application->results;
  size_t count = value_is_sequence(results) ? results.list->count : 1;
  if (count != slots->count) fail_here(in, "it has %zu results, but the file lists %zu", count, slots->count);
  for (size_t i = 0; i < count; i++) {
    Value result = value_is_sequence(results) ? results.list->items[i] : results;
    const Node *node = result.array->node;
    ArrayType recorded = slots->items[i]->recorded;
    if (tape->is_reshaped ? node->shape.rank != recorded.shape.rank
                          : !shape_equal(node->shape, recorded.shape))
      fail_here(in, "it gives %s, but the file says %s", node_type_text(in->g, node),
                type_text(in->cx, recorded.dtype, recorded.shape));
    slots->items[i]->node = array_as_type(in, result, recorded.dtype).array->node;
  }
}

static void run_tape(void *argument) {
  Tape *tape = argument;
  for (size_t i = 0; i < tape->trace->tape.count; i++) {
    const Application *application = tape->lowering.application = &tape->trace->tape.items[i];
    const MlxPrimitive *primitive = application->primitive;
    if (primitive->is_elementwise) expect_equal_shapes(&tape->lowering);
    keep_results(tape, primitive->lower ? primitive->lower(&tape->lowering) : apply_meaning(&tape->lowering));
  }
}

static void build_tape(const Importer *importer, const Trace *trace) {
  Interpreter *in = importer->in;
  Tape tape = {{.in = in, .g = in->g}, trace, !has_recorded_shapes(&trace->inputs)};
  Value frozen =
      function_value(in, (Function){.name = "frozen", .call = call_frozen, .data = &tape.lowering});
  variable_set(global_variable(in, "frozen"), "frozen", frozen);
  if (attempt(in->cx, run_tape, &tape)) return;
  Error error = in->cx->error;
  if (error.status != STATUS_BAD_INPUT) fail_with(in->cx, &error);
  fail_here(in, "%s, primitive %zu of the trace: %s (exported by MLX %s%s)",
            tape.lowering.application->primitive->name,
            (size_t)(tape.lowering.application - trace->tape.items) + 1, error.message,
            importer->export.version, tape.is_reshaped ? ", with other input shapes" : "");
}

static NamedNodes build_trace(const Importer *importer, Trace *trace) {
  Graph *g = importer->in->g;
  FOR_EACH (slot, &trace->constants)
    (*slot)->node =
        build_constant(g, (Tensor){(*slot)->recorded.dtype, (*slot)->recorded.shape, (*slot)->data});
  build_tape(importer, trace);
  NamedNodes outputs = {0};
  for (size_t i = 0; i < trace->outputs.count; i++)
    PUSH(g->cx, &outputs, (NamedNode){format_string(g->cx, "out%zu", i), trace->outputs.items[i]->node});
  return outputs;
}

void read_mlxfn(Interpreter *in, Bytes bytes) {
  Graph *g = in->g;
  g->here = path_loc(in->cx, in->path);
  limit_build_memory(in);
  Importer importer = {.in = in, .export = parse_export(in->cx, g->here, bytes)};
  limit_build_memory(in);
  index_given_inputs(&importer);
  Trace *trace = choose_trace(&importer);
  build_inputs(&importer, trace);
  NamedNodes outputs = build_trace(&importer, trace);
  FOR_EACH (output, &outputs) graph_output(g, output->name, output->node);
}

const Export *mlxfn_parse(Context *cx, const char *path, Bytes bytes) {
  Export export = parse_export(cx, path_loc(cx, path), bytes);
  return COPY_ARRAY(cx, &export, 1);
}

// As in MLX, a call converts nothing and leaves nothing out.
NamedNodes mlxfn_apply(Interpreter *caller, const Export *export, NamedNodes arguments) {
  // The primitives' meanings are expressions, which must not see the caller's variables.
  Interpreter *in = interpreter_new(caller->cx, caller->file, caller->path, caller->options);
  in->steps = caller->steps;
  in->calls = caller->calls;
  memcpy(in->callers, caller->callers, sizeof in->callers);
  Importer importer = {.in = in, .export = *export};
  Map nodes = {0};
  FOR_EACH (argument, &arguments) {
    map_put_name(in->cx, &nodes, argument->name, argument->node);
    map_put_name(in->cx, &importer.given, argument->name,
                 COPY_ARRAY(in->cx, &((Tensor){argument->node->dtype, argument->node->shape, NULL}), 1));
  }
  Trace *trace = choose_trace(&importer);
  if (fit_of(&importer, trace) != FITS_EXACTLY || nodes.count != arguments.count) fail_no_trace(&importer);
  for (size_t i = 0; i < trace->inputs.count; i++)
    trace->inputs.items[i]->node = map_get_name(&nodes, trace->input_names.items[i]);
  NamedNodes outputs = build_trace(&importer, trace);
  caller->steps = in->steps;
  return outputs;
}
