// Sequences and optionals, which exist only while the graph is built.
#include "read/onnx/operator.h"

static Nodes sequence_input(OpCall *c) {
  if (!c->inputs[0].sequence) graph_fail(c->g, "needs a sequence as input 1");
  spend_steps(c->importer, (int64_t)c->inputs[0].sequence->count);
  Nodes all = *c->inputs[0].sequence;
  return (Nodes){COPY_ARRAY(c->g->cx, all.items, all.count), all.count};
}

static Node *give_sequence(OpCall *c, int index, Nodes nodes) {
  c->outputs[index].sequence = COPY_ARRAY(c->g->cx, &nodes, 1);
  return NULL;
}

// Input `index` as one of `places`, by default the last. A negative one counts back from `count`.
static size_t position_input(OpCall *c, int index, size_t count, size_t places) {
  int64_t given = optional_input(c, index) ? known_int(c, required_input(c, index)) : (int64_t)places - 1;
  int64_t position = given < 0 ? given + (int64_t)count : given;
  if (position < 0 || position >= (int64_t)places)
    graph_fail(c->g, "the position %" PRId64 " is outside a sequence of %zu", given, count);
  return (size_t)position;
}

static Node *lower_construct(OpCall *c) { return give_sequence(c, 0, all_inputs(c)); }

static Node *lower_length(OpCall *c) {
  return build_integer(c->g, DT_INT64, (int64_t)sequence_input(c).count);
}

static Node *lower_at(OpCall *c) {
  Nodes all = sequence_input(c);
  return all.items[position_input(c, 1, all.count, all.count)];
}

static Node *lower_insert(OpCall *c) {
  Nodes old = sequence_input(c), all = {NEW_ARRAY(c->g->cx, Node *, old.count + 1), old.count + 1};
  size_t position = position_input(c, 2, old.count, all.count);
  for (size_t i = 0; i < all.count; i++)
    all.items[i] = i == position ? required_input(c, 1) : old.items[i - (i > position)];
  return give_sequence(c, 0, all);
}

static Node *lower_erase(OpCall *c) {
  Nodes old = sequence_input(c);
  size_t position = position_input(c, 1, old.count, old.count);
  Nodes rest = {NEW_ARRAY(c->g->cx, Node *, old.count), old.count - 1};
  for (size_t i = 0; i < rest.count; i++) rest.items[i] = old.items[i + (i >= position)];
  return give_sequence(c, 0, rest);
}

static Node *lower_split(OpCall *c) {
  Graph *g = c->g;
  Node *x = required_input(c, 0), *split = optional_input(c, 1);
  int axis = attr_axis(c, "axis", 0, x->shape.rank);
  if (split && split->shape.rank)
    return give_sequence(c, 0, split_by_sizes(g, x, axis, known_ints(c, split)));
  int64_t size = split ? known_int(c, split) : 1;
  if (size < 1) graph_fail(g, "cannot make parts of size %" PRId64, size);
  Nodes parts =
      split_by_sizes(g, x, axis, even_sizes(g, node_dim(x, axis), size, ceil_div(node_dim(x, axis), size)));
  for (size_t i = 0; !split && !attr_int(c, "keepdims", 1) && i < parts.count; i++)
    parts.items[i] = entry_at(g, parts.items[i], axis, 0);
  return give_sequence(c, 0, parts);
}

static Node *lower_concat(OpCall *c) {
  Nodes all = sequence_input(c);
  if (!all.count) graph_fail(c->g, "the sequence is empty");
  bool is_new = attr_int(c, "new_axis", 0);
  int axis = attr_axis(c, "axis", 0, all.items[0]->shape.rank + is_new);
  return is_new ? build_stack(c->g, all, axis) : build_concatenate(c->g, all.items, all.count, axis);
}

static Node *lower_map(OpCall *c) {
  Context *cx = c->g->cx;
  const OnnxGraph *body = attr_graph(c, "body");
  size_t count = sequence_input(c).count;
  Node ***results = NEW_ARRAY(cx, Node **, c->output_count);
  for (int i = 0; i < c->output_count; i++)
    give_sequence(c, i, (Nodes){results[i] = NEW_ARRAY(cx, Node *, count), count});
  Item *inputs = NEW_ARRAY(cx, Item, c->input_count);
  for (size_t n = 0; n < count; n++) {
    for (int i = 0; i < c->input_count; i++) {
      const Nodes *sequence = c->inputs[i].sequence;
      if (sequence && sequence->count != count) graph_fail(c->g, "its sequences differ in length");
      inputs[i].node = sequence ? sequence->items[n] : required_input(c, i);
    }
    const Item *outputs = run_subgraph(c, body, inputs, (size_t)c->input_count);
    for (int i = 0; i < c->output_count; i++)
      if ((size_t)i >= body->outputs.count || !(results[i][n] = outputs[i].node))
        graph_fail(c->g, "its body gives too few tensors");
  }
  return NULL;
}

static bool has_element(const OpCall *c) {
  return c->input_count && (c->inputs[0].node || c->inputs[0].sequence);
}

static Node *lower_has_element(OpCall *c) { return build_number(c->g, DT_BOOL, has_element(c)); }

static Node *lower_optional(OpCall *c) {
  if (has_element(c)) c->outputs[0] = c->inputs[0];
  return NULL;
}

static Node *lower_get_element(OpCall *c) {
  if (!has_element(c)) graph_fail(c->g, "the optional is empty");
  return lower_optional(c);
}

#define ROW(...) OPERATOR(__VA_ARGS__, .flags = TAKES_SEQUENCES)

static const OperatorRule rows[] = {
    ROW("SequenceEmpty", 0, 0, "dtype", lower_construct),
    ROW("SequenceConstruct", 1, ANY_COUNT, "", lower_construct),
    ROW("SequenceLength", 1, 1, "", lower_length),
    ROW("SequenceAt", 2, 2, "", lower_at),
    ROW("SequenceInsert", 2, 3, "", lower_insert),
    ROW("SequenceErase", 1, 2, "", lower_erase),
    ROW("SequenceMap", 1, ANY_COUNT, "body", lower_map),
    ROW("SplitToSequence", 1, 2, "axis keepdims", lower_split),
    ROW("ConcatFromSequence", 1, 1, "axis new_axis", lower_concat),
    ROW("Optional", 0, 1, "type", lower_optional),
    ROW("OptionalHasElement", 0, 1, "", lower_has_element),
    ROW("OptionalGetElement", 1, 1, "", lower_get_element),
};
DEFINE_OPERATORS(sequences, rows);
