// RNN, GRU and LSTM, unrolled. The inputs of all steps go through one product ahead of the loop.
#include "read/onnx/operator.h"

// A kind's number is also that of its activations.
enum { RNN = 1, GRU, LSTM };
enum { X, WEIGHTS, RECURRENT_WEIGHTS, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };

// One direction. Its states and biases are widened.
typedef struct {
  OpCall *c;
  int direction;
  int64_t size;
  Node *weights; // [size, gates * size]
  Node *bias;    // the recurrent one, where it cannot join the input's; otherwise NULL
  Node *peepholes;
  Node *hidden, *cell;
} Layer;

static Parameters parameter_list(const OpCall *c, const char *name) {
  const OnnxAttribute *a = attr_of_kind(c, name, ATTRIBUTE_FLOATS);
  return a ? (Parameters){a->floats.items, a->floats.count} : (Parameters){0};
}

// Each activation that has parameters takes the next of the node's, so the earlier ones are gone through too.
static Node *activated(const Layer *l, int which, Node *x) {
  OpCall *c = l->c;
  const OnnxAttribute *names = attr_of_kind(c, "activations", ATTRIBUTE_STRINGS);
  Parameters alphas = parameter_list(c, "activation_alpha"), betas = parameter_list(c, "activation_beta");
  if (!names) return build_unary(c->g, which || c->variant == RNN ? PRIM_TANH : PRIM_SIGMOID, x);
  int place = l->direction * c->variant + which;
  if ((size_t)place >= names->strings.count) graph_fail(c->g, "'activations' has too few entries");
  for (int i = 0; i < place; i++) named_activation(c->g, names->strings.items[i], x, &alphas, &betas);
  return named_activation(c->g, names->strings.items[place], x, &alphas, &betas);
}

static Node *gate(const Layer *l, int which, Node *x) {
  double bound = attr_real(l->c, "clip", INFINITY);
  return activated(l, which, isinf(bound) ? x : clamped(l->c->g, x, -bound, bound));
}

static Node *part(const Layer *l, Node *x, int first, int count) {
  return build_slice_axis(l->c->g, x, x->shape.rank - 1, first * l->size, count * l->size, 1);
}

static Node *product(Graph *g, Node *state, Node *weights) {
  return build_widened(g, build_matmul(g, build_astype(g, state, weights->dtype), weights));
}

static void step_gru(Layer *l, Node *x) {
  Graph *g = l->c->g;
  Node *recurrent = product(g, l->hidden, l->bias ? l->weights : part(l, l->weights, 0, 2));
  if (l->bias) recurrent = build_add(g, recurrent, l->bias);
  Node *update = gate(l, 0, build_add(g, part(l, x, 0, 1), part(l, recurrent, 0, 1)));
  Node *reset = gate(l, 0, build_add(g, part(l, x, 1, 1), part(l, recurrent, 1, 1)));
  Node *carried = l->bias ? build_multiply(g, reset, part(l, recurrent, 2, 1))
                          : product(g, build_multiply(g, reset, l->hidden), part(l, l->weights, 2, 1));
  Node *fresh = gate(l, 1, build_add(g, part(l, x, 2, 1), carried));
  l->hidden =
      build_add(g, build_multiply(g, one_minus(g, update), fresh), build_multiply(g, update, l->hidden));
}

static Node *lstm_gate(const Layer *l, Node *sums, int index) {
  Graph *g = l->c->g;
  Node *x = part(l, sums, index, 1);
  return gate(
      l, 0, l->peepholes ? build_add(g, x, build_multiply(g, part(l, l->peepholes, index, 1), l->cell)) : x);
}

static void step_lstm(Layer *l, Node *sums) {
  enum { INPUT, OUTPUT, FORGET, CELL };
  Graph *g = l->c->g;
  Node *input = lstm_gate(l, sums, INPUT);
  Node *forget = attr_int(l->c, "input_forget", 0) ? one_minus(g, input) : lstm_gate(l, sums, FORGET);
  l->cell = build_add(g, build_multiply(g, forget, l->cell),
                      build_multiply(g, input, gate(l, 1, part(l, sums, CELL, 1))));
  l->hidden = build_multiply(g, lstm_gate(l, sums, OUTPUT), activated(l, 2, l->cell));
}

// A sequence that has ended keeps its state and gives zeros. `is_live` is NULL if none has.
static Node *step(Layer *l, Node *x, Node *is_live) {
  Graph *g = l->c->g;
  Layer before = *l;
  if (l->c->variant == GRU)
    step_gru(l, x);
  else
    x = build_add(g, x, product(g, l->hidden, l->weights));
  if (l->c->variant == RNN) l->hidden = gate(l, 0, x);
  if (l->c->variant == LSTM) step_lstm(l, x);
  if (!is_live) return l->hidden;
  l->hidden = build_select(g, is_live, l->hidden, before.hidden);
  l->cell = build_select(g, is_live, l->cell, before.cell);
  return kept_where(g, is_live, l->hidden);
}

// As [directions, ...], and zeros if left out.
static Node *widened_input(OpCall *c, int index, Shape shape, bool follows_layout) {
  bool is_swapped = follows_layout && attr_int(c, "layout", 0);
  Node *x =
      optional_input_as(c, index, is_swapped ? SHAPE(shape.dims[1], shape.dims[0], shape.dims[2]) : shape);
  if (!x) return build_full(c->g, dtype_widened(required_input(c, X)->dtype), shape, 0);
  return build_widened(c->g, is_swapped ? build_swap_axes(c->g, x, 0, 1) : x);
}

// Gives the hidden states [T, B, size] of x [T, B, features].
static Node *run_layer(Layer *l, Node *x, int64_t directions, bool is_reversed) {
  OpCall *c = l->c;
  Graph *g = c->g;
  int64_t length = node_dim(x, 0), batch = node_dim(x, 1),
          width = l->size * (c->variant == RNN ? 1 : c->variant + 1);
  Node *weights =
      entry_at(g, required_input_as(c, WEIGHTS, SHAPE(directions, width, node_dim(x, 2))), 0, l->direction);
  l->weights = build_matrix_transpose(
      g, entry_at(g, required_input_as(c, RECURRENT_WEIGHTS, SHAPE(directions, width, l->size)), 0,
                  l->direction));
  l->hidden =
      entry_at(g, widened_input(c, FIRST_HIDDEN, SHAPE(directions, batch, l->size), true), 0, l->direction);
  l->cell =
      entry_at(g, widened_input(c, FIRST_CELL, SHAPE(directions, batch, l->size), true), 0, l->direction);
  if (optional_input(c, PEEPHOLES))
    l->peepholes =
        entry_at(g, widened_input(c, PEEPHOLES, SHAPE(directions, 3 * l->size), false), 0, l->direction);
  Node *biases = entry_at(g, widened_input(c, BIASES, SHAPE(directions, 2, width), false), 0, l->direction);
  if (attr_int(c, "linear_before_reset", 0)) l->bias = entry_at(g, biases, 0, 1);
  Node *projected = build_add(g, product(g, x, build_matrix_transpose(g, weights)),
                              l->bias ? entry_at(g, biases, 0, 0) : summed(g, biases, axis_bit(0)));

  if (!length) return build_full(g, x->dtype, SHAPE(0, batch, l->size), 0);
  spend_steps(c->importer, length);
  Node *lengths = optional_input_as(c, LENGTHS, SHAPE(batch, 1)), **states = NEW_ARRAY(g->cx, Node *, length);
  for (int64_t i = 0; i < length; i++) {
    int64_t t = is_reversed ? length - 1 - i : i;
    Node *is_live = lengths ? build_with_integer(g, PRIM_GREATER, lengths, t) : NULL;
    states[t] = build_astype(g, step(l, entry_at(g, projected, 0, t), is_live), x->dtype);
  }
  return build_stack(g, (Nodes){states, (size_t)length}, 0);
}

static Node *lower_recurrent(OpCall *c) {
  enum { FORWARD, REVERSE, BOTH };
  Graph *g = c->g;
  int direction = attr_choice(c, "direction", CHOICES("forward", "reverse", "bidirectional"));
  int count = direction == BOTH ? 2 : 1, is_batch_first = attr_int(c, "layout", 0) != 0;
  Node *x = build_swap_axes(g, float_input(c, X, 3, 3), 0, is_batch_first), *all[2], *hidden[2], *cell[2];
  for (int i = 0; i < count; i++) {
    Layer l = {c, i, .size = node_dim(input_of_rank(c, RECURRENT_WEIGHTS, 3, 3), 2)};
    all[i] = run_layer(&l, x, count, direction == REVERSE || i);
    hidden[i] = build_astype(g, l.hidden, x->dtype);
    cell[i] = build_astype(g, l.cell, x->dtype);
  }
  set_output(c, 1, build_stack(g, (Nodes){hidden, (size_t)count}, is_batch_first));
  if (c->variant == LSTM) set_output(c, 2, build_stack(g, (Nodes){cell, (size_t)count}, is_batch_first));
  Node *y = build_stack(g, (Nodes){all, (size_t)count}, 1);
  return is_batch_first ? build_move_axis(g, y, 2, 0) : y;
}

#define SHARED "activation_alpha activation_beta activations clip direction hidden_size layout "

static const OperatorRule rows[] = {
    OPERATOR("RNN", 3, 6, SHARED, lower_recurrent, .variant = RNN),
    OPERATOR("GRU", 3, 6, SHARED "linear_before_reset", lower_recurrent, .variant = GRU),
    OPERATOR("LSTM", 3, 8, SHARED "input_forget", lower_recurrent, .variant = LSTM),
};
DEFINE_OPERATORS(recurrent, rows);
