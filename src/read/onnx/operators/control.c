// If, Loop and Scan, which are inlined.
#include "read/onnx/operator.h"

static Node *give(OpCall *c, const Item *items, size_t count) {
  if ((size_t)c->output_count > count)
    graph_fail(c->g, "has %d outputs, but its graph gives %zu", c->output_count, count);
  for (int i = 0; i < c->output_count; i++) c->outputs[i] = items[i];
  return NULL;
}

static Node *lower_identity(OpCall *c) { return give(c, c->inputs, 1); }

static Node *take_branch(OpCall *c, bool condition) {
  const OnnxGraph *branch = attr_graph(c, condition ? "then_branch" : "else_branch");
  return give(c, run_subgraph(c, branch, NULL, 0), branch->outputs.count);
}

typedef struct {
  const OpCall *call;
  Node *is_taken;
} Branch;

// A branch that is not taken is computed all the same, and its indices must not fault.
static Node *guard_indices(Graph *g, const Node *model) {
  const Branch *branch = g->pass;
  if (model->prim != PRIM_CHECK_INDEX || is_constant(branch->call, model->operands[0]))
    return graph_append(g, model);
  Node guarded = *model, *index = model->operands[0];
  guarded.operands = (Node *[]){build_select(g, branch->is_taken, index, build_integer(g, index->dtype, 0))};
  return graph_append(g, &guarded);
}

static void take_guarded_branch(OpCall *c, bool condition) {
  Graph *g = c->g;
  Branch *outer = g->pass;
  Node *is_taken = build_astype(g, required_input_as(c, 0, SCALAR_SHAPE), DT_BOOL);
  if (!condition) is_taken = build_unary(g, PRIM_LOGICAL_NOT, is_taken);
  g->pass = COPY_ARRAY(g->cx, &((Branch){c, outer ? build_and(g, outer->is_taken, is_taken) : is_taken}), 1);
  g->intercept = guard_indices;
  take_branch(c, condition);
  g->pass = outer;
  g->intercept = outer ? guard_indices : NULL;
}

static void select_between_branches(void *argument) {
  OpCall *c = argument;
  take_guarded_branch(c, false);
  const Item *others = COPY_ARRAY(c->g->cx, c->outputs, c->output_count);
  take_guarded_branch(c, true);
  for (int i = 0; i < c->output_count; i++) {
    Node *a = c->outputs[i].node, *b = others[i].node;
    if (!a || !b || a->dtype != b->dtype || !shape_equal(a->shape, b->shape))
      graph_fail(c->g, "its branches differ in shape");
    c->outputs[i].node = build_select(c->g, required_input_as(c, 0, SCALAR_SHAPE), a, b);
  }
}

// Where both branches cannot be built to one shape, the condition decides a shape, and is read as such.
static Node *lower_if(OpCall *c) {
  Node *condition = required_input_as(c, 0, SCALAR_SHAPE);
  if (is_constant(c, condition)) return take_branch(c, known_int(c, condition));
  Graph before = *c->g;
  int depth = c->importer->depth;
  if (attempt(c->g->cx, select_between_branches, c)) return NULL;
  Error error = c->g->cx->error;
  Tensor value;
  if (error.status != STATUS_BAD_INPUT || !fold_whole(&c->importer->with_inputs, c->g, condition, &value))
    fail_with(c->g->cx, &error);
  c->g->here = before.here;
  c->g->op = before.op;
  c->g->intercept = before.intercept;
  c->g->pass = before.pass;
  c->importer->depth = depth;
  return take_branch(c, known_int(c, condition));
}

typedef VEC(Node *) NodeList;

static void collect(OpCall *c, NodeList *lists, const Item *items, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!items[i].node) graph_fail(c->g, "a scan output of its graph is not a tensor");
    PUSH(c->g->cx, &lists[i], items[i].node);
  }
}

// With no steps, the declaration of the body's output says what they would have been.
static Node *stacked(OpCall *c, NodeList list, const ValueInfo *declared, int64_t axis, bool is_reversed) {
  Graph *g = c->g;
  IntegerList dims = {0};
  PUSH(g->cx, &dims, 0);
  FOR_EACH (extent, &declared->extents) PUSH(g->cx, &dims, max64(extent->extent, 0));
  if (!list.count && (!declared->type || declared->type->dtype == DT_COUNT))
    graph_fail(g, "it takes no step, and the type of '%s' is not declared", declared->name);
  Node *all = list.count
                  ? build_stack(g, (Nodes){list.items, list.count}, 0)
                  : build_full(g, declared->type->dtype, to_shape(g, (Ints){dims.items, (int)dims.count}), 0);
  return build_move_axis(g, is_reversed ? build_flip(g, all, 0) : all, 0, to_axis(g, axis, all->shape.rank));
}

static Node *lower_loop(OpCall *c) {
  Graph *g = c->g;
  const OnnxGraph *body = attr_graph(c, "body");
  size_t carried = (size_t)c->input_count - 2;
  if (body->outputs.count <= carried) graph_fail(g, "its body has too few outputs");
  size_t scanned = body->outputs.count - 1 - carried;
  int64_t limit = optional_input(c, 0) ? known_int(c, required_input(c, 0)) : INT64_MAX;
  Item *state = NEW_ARRAY(g->cx, Item, 2 + carried + scanned);
  for (size_t i = 1; i < 2 + carried; i++) state[i] = c->inputs[i];
  if (!state[1].node) state[1].node = build_number(g, DT_BOOL, 1);
  NodeList *lists = NEW_ARRAY(g->cx, NodeList, scanned);
  for (int64_t trip = 0; trip < limit && (!optional_input(c, 1) || known_int(c, state[1].node)); trip++) {
    state[0].node = build_integer(g, DT_INT64, trip);
    const Item *results = run_subgraph(c, body, state, 2 + carried);
    if (!results[0].node) graph_fail(g, "the condition of its body is not a tensor");
    for (size_t i = 0; i <= carried; i++) state[1 + i] = results[i];
    collect(c, lists, results + 1 + carried, scanned);
  }
  for (size_t i = 0; i < scanned; i++)
    state[2 + carried + i].node = stacked(c, lists[i], &body->outputs.items[1 + carried + i], 0, false);
  return give(c, state + 2, carried + scanned);
}

static int64_t entry_or_zero(OpCall *c, const char *name, size_t index) {
  const OnnxAttribute *list = attr_of_kind(c, name, ATTRIBUTE_INTS);
  if (list && index >= list->integers.count) graph_fail(c->g, "'%s' has too few entries", name);
  return list ? list->integers.items[index] : 0;
}

// `inputs` are the states and then the arrays to scan. Gives the last states and the scan outputs.
static Item *scanned_through(OpCall *c, Nodes inputs) {
  Graph *g = c->g;
  const OnnxGraph *body = attr_graph(c, "body");
  size_t scanned = (size_t)attr_count(c, "num_scan_inputs", 1, 0), carried = inputs.count - scanned;
  if (scanned > inputs.count || body->outputs.count < carried)
    graph_fail(g, "its inputs do not fit its body");
  Item *state = NEW_ARRAY(g->cx, Item, inputs.count + body->outputs.count);
  for (size_t i = 0; i < carried; i++) state[i].node = inputs.items[i];
  for (size_t i = 0; i < scanned; i++) {
    Node **x = &inputs.items[carried + i];
    *x = build_move_axis(g, *x, to_axis(g, entry_or_zero(c, "scan_input_axes", i), (*x)->shape.rank), 0);
    if (entry_or_zero(c, c->opset < 9 ? "directions" : "scan_input_directions", i)) *x = build_flip(g, *x, 0);
    if (node_dim(*x, 0) != node_dim(inputs.items[carried], 0))
      graph_fail(g, "its scan inputs differ in length");
  }
  size_t made = body->outputs.count - carried;
  NodeList *lists = NEW_ARRAY(g->cx, NodeList, made);
  for (int64_t t = 0; t < node_dim(inputs.items[carried], 0); t++) {
    for (size_t i = carried; i < inputs.count; i++) state[i].node = entry_at(g, inputs.items[i], 0, t);
    const Item *results = run_subgraph(c, body, state, inputs.count);
    for (size_t i = 0; i < carried; i++) state[i] = results[i];
    collect(c, lists, results + carried, made);
  }
  for (size_t i = 0; i < made; i++)
    state[carried + i].node =
        stacked(c, lists[i], &body->outputs.items[carried + i], entry_or_zero(c, "scan_output_axes", i),
                entry_or_zero(c, "scan_output_directions", i));
  return state;
}

// At opset 8 the first input holds lengths, and every other has a batch axis in front.
static Node *lower_scan(OpCall *c) {
  Graph *g = c->g;
  const OnnxGraph *body = attr_graph(c, "body");
  int first = c->opset < 9;
  if (first && optional_input(c, 0)) graph_fail(g, "mlxrun lacks its 'sequence_lens'");
  Nodes inputs = {NEW_ARRAY(g->cx, Node *, c->input_count), (size_t)(c->input_count - first)};
  for (int i = 0; !first && i < c->input_count; i++) inputs.items[i] = required_input(c, i);
  if (!first) return give(c, scanned_through(c, inputs), body->outputs.count);
  NodeList *lists = NEW_ARRAY(g->cx, NodeList, body->outputs.count);
  for (int64_t b = 0; b < node_dim(input_of_rank(c, 1, 1, MAX_RANK), 0); b++) {
    for (int i = 1; i < c->input_count; i++)
      inputs.items[i - 1] = entry_at(g, input_of_rank(c, i, 1, MAX_RANK), 0, b);
    collect(c, lists, scanned_through(c, inputs), body->outputs.count);
  }
  Item *results = NEW_ARRAY(g->cx, Item, body->outputs.count);
  for (size_t i = 0; i < body->outputs.count; i++)
    results[i].node = stacked(c, lists[i], &body->outputs.items[i], 0, false);
  return give(c, results, body->outputs.count);
}

static const OperatorRule rows[] = {
    OPERATOR("Identity", 1, 1, "", lower_identity, .flags = TAKES_SEQUENCES | TAKES_NARROW),
    OPERATOR("If", 1, 1, "then_branch else_branch", lower_if, .flags = TAKES_SEQUENCES),
    OPERATOR("Loop", 2, ANY_COUNT, "body", lower_loop, .flags = TAKES_SEQUENCES),
    OPERATOR(
        "Scan", 1, ANY_COUNT,
        "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
        lower_scan),
};
DEFINE_OPERATORS(control, rows);
