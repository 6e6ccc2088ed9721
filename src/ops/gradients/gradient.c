// The backward pass. It visits only the nodes between the primals and the outputs.
#include "ops/gradients/gradient.h"

#include <assert.h>
#include <stdlib.h>

#include "base/map.h"
#include "graph/attention/written.h"
#include "graph/decompose.h"
#include "ops/gradients/checkpoint.h"
#include "ops/gradients/rules.h"

typedef struct {
  Node *node;
  bool is_primal;
  bool is_active;    // a change of some primal can change it
  VEC(Node *) terms; // of its cotangent
  Node *cotangents[MAX_RESULTS];
} Entry;

typedef struct {
  Graph *g;
  uint32_t first_primal; // no earlier node can be active
  Map entries;           // by node id
  VEC(Entry *) reached;
} Tape;

static Entry *find_entry(const Tape *tape, const Node *node) {
  return map_get(&tape->entries, &node->id, sizeof node->id);
}

static bool is_active(const Tape *tape, const Node *node) {
  const Entry *entry = find_entry(tape, node);
  return entry && entry->is_active;
}

static void reach(Tape *tape, Node *node) {
  if (node->id < tape->first_primal) return;
  Context *cx = tape->g->cx;
  void **slot = map_slot(cx, &tape->entries, &node->id, sizeof node->id);
  if (*slot) return;
  Entry *entry = *slot = NEW(cx, Entry);
  entry->node = node;
  PUSH(cx, &tape->reached, entry);
}

static bool passes_gradient(const Entry *entry) {
  const Node *node = entry->node;
  if (node->prim == PRIM_SIGN && node->dtype != DT_COMPLEX64) return false;
  if (entry->is_primal || gradient_rules[node->prim] == gradient_none) return false;
  return node->result_count || (node->dtype != DT_BOOL && node_size(node));
}

static int by_node_id(const void *a, const void *b) {
  uint32_t left = (*(Entry *const *)a)->node->id, right = (*(Entry *const *)b)->node->id;
  return (left > right) - (left < right);
}

// Adds all that the entries so far depend on, in dependency order, and finds the active ones.
static void complete_tape(Tape *tape) {
  for (size_t i = 0; i < tape->reached.count; i++) {
    const Entry *entry = tape->reached.items[i];
    if (!passes_gradient(entry)) continue;
    for (int j = 0; j < entry->node->operand_count; j++) reach(tape, entry->node->operands[j]);
  }
  qsort(tape->reached.items, tape->reached.count, sizeof(Entry *), by_node_id);
  FOR_EACH (item, &tape->reached) {
    Entry *entry = *item;
    entry->is_active = entry->is_primal && node_size(entry->node);
    if (!passes_gradient(entry)) continue;
    for (int j = 0; j < entry->node->operand_count; j++)
      entry->is_active |= is_active(tape, entry->node->operands[j]);
  }
}

static void add_term(Tape *tape, const Node *node, Node *term) {
  assert(shape_equal(term->shape, node->shape));
  if (!is_active(tape, node)) return;
  Entry *entry = find_entry(tape, node);
  PUSH(tape->g->cx, &entry->terms, build_astype(tape->g, term, node->dtype));
}

static void pass_to_producer(Tape *tape, const Entry *result) {
  Entry *producer = find_entry(tape, result->node->operands[0]);
  Node **sum = &producer->cotangents[ATTRS(ResultAttrs, result->node)->index];
  *sum = *sum ? build_add(tape->g, *sum, result->cotangents[0]) : result->cotangents[0];
}

static void apply_rule(Tape *tape, const Entry *entry) {
  Node *node = entry->node;
  bool *wanted = NEW_ARRAY(tape->g->cx, bool, node->operand_count);
  Node **gradients = NEW_ARRAY(tape->g->cx, Node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) wanted[i] = is_active(tape, node->operands[i]);
  Pullback pullback = {tape->g,           node,   node->operands, entry->cotangents[0],
                       entry->cotangents, wanted, gradients};
  gradient_rules[node->prim](&pullback);
  for (int i = 0; i < node->operand_count; i++)
    if (wanted[i] && gradients[i]) add_term(tape, node->operands[i], gradients[i]);
}

// The square of abs(x) is smooth, so its gradient goes around the kink, whose slope of 0 would spoil the
// second derivative there. False if the node is no such square, or the absolute value is itself a primal.
static bool pass_around_kink(Tape *tape, const Entry *entry) {
  const Node *magnitudes[MOST_MAGNITUDES] = {0};
  Node *x = squared_magnitude_of(entry->node, magnitudes);
  if (!x || !is_active(tape, x)) return false;
  for (int i = 0; i < MOST_MAGNITUDES; i++)
    if (magnitudes[i] && (!is_active(tape, magnitudes[i]) || find_entry(tape, magnitudes[i])->is_primal))
      return false;
  Node *doubled = build_with_number(tape->g, PRIM_MULTIPLY, build_widened(tape->g, x), 2);
  add_term(tape, x, build_multiply(tape->g, entry->cotangents[0], doubled));
  return true;
}

typedef VEC(Node *) NodeList;

static void add_once(Context *cx, NodeList *list, Node *node) {
  FOR_EACH (listed, list)
    if (*listed == node) return;
  PUSH(cx, list, node);
}

// The older, active nodes that `result` was built from, where those from `first_new` on are new.
static NodeList active_sources(const Tape *tape, Node *result, uint32_t first_new) {
  NodeList pending = {0}, sources = {0};
  PUSH(tape->g->cx, &pending, result);
  for (size_t i = 0; i < pending.count; i++)
    for (int j = 0; j < pending.items[i]->operand_count; j++) {
      Node *operand = pending.items[i]->operands[j];
      if (operand->id >= first_new || is_active(tape, operand))
        add_once(tape->g->cx, operand->id >= first_new ? &pending : &sources, operand);
    }
  return sources;
}

// Whether every way from the node to a primal leads through one of the sources, and soon.
static bool depends_only_through(const Tape *tape, Node *node, NodeList sources) {
  enum { MOST_NODES = 256 };
  size_t source_count = sources.count;
  add_once(tape->g->cx, &sources, node);
  for (size_t i = source_count; i < sources.count; i++) {
    const Node *between = sources.items[i];
    if (i > MOST_NODES || find_entry(tape, between)->is_primal) return false;
    for (int j = 0; j < between->operand_count; j++)
      if (is_active(tape, between->operands[j])) add_once(tape->g->cx, &sources, between->operands[j]);
  }
  return true;
}

// The primitive has a fast gradient for no mask, and a softmax does not depend on its shift.
static bool has_gradient_of_primitive(const Tape *tape, const WrittenAttention *a) {
  for (int i = 0; i < a->term_count; i++)
    if (is_active(tape, a->terms[i].node)) return false;
  for (int i = 0; i < a->inner_count; i++) {
    const Node *stopped = a->inner[i]->prim == PRIM_STOP_GRADIENT ? beneath_views(a->inner[i]) : NULL;
    if (stopped && (stopped->prim != PRIM_REDUCE || ATTRS(ReduceAttrs, stopped)->reducer != REDUCER_MAX))
      return false;
  }
  return true;
}

// Attention that is written out takes the primitive's gradient, which stores no scores. False if it is none.
static bool pass_around_attention(Tape *tape, const Entry *entry) {
  Graph *g = tape->g;
  WrittenAttention a;
  if (!match_attention(graph_folder(g), g, entry->node, &a) || !has_gradient_of_primitive(tape, &a))
    return false;
  uint32_t first_new = (uint32_t)g->nodes.count;
  Node *call, *rebuilt = rebuild_attention(g, &a, entry->node, NULL, &call);
  if (!rebuilt) return false;
  NodeList sources = active_sources(tape, rebuilt, first_new);
  if (!depends_only_through(tape, entry->node, sources)) return false;
  Node **gradients = NEW_ARRAY(g->cx, Node *, sources.count);
  build_vjp(g, &rebuilt, entry->cotangents, 1, sources.items, gradients, sources.count);
  for (size_t i = 0; i < sources.count; i++) add_term(tape, sources.items[i], gradients[i]);
  return true;
}

static bool has_cotangent(const Entry *entry) {
  for (int i = 0; i < MAX_RESULTS; i++)
    if (entry->cotangents[i]) return true;
  return false;
}

// Saves the active operands of the entries from `first` up to `end` that come before the range. False if some
// value does not simply pass into or out of it.
static bool save_sources(Tape *tape, NodeRange range, size_t first, size_t end, NodeList *saved) {
  Map known = {0};
  for (size_t i = first; i < end; i++) {
    const Entry *entry = tape->reached.items[i];
    if (entry->is_primal || has_cotangent(entry)) return false;
    for (int j = 0; entry->is_active && j < entry->node->operand_count; j++) {
      Node *operand = entry->node->operands[j];
      if (operand->id >= range.first || !is_active(tape, operand)) continue;
      if (operand->result_count) return false;
      void **slot = map_slot(tape->g->cx, &known, &operand->id, sizeof operand->id);
      if (!*slot) PUSH(tape->g->cx, saved, *slot = build_saved(tape->g, operand));
    }
  }
  return true;
}

// Differentiates a copy of the checkpoint whose last entry is the one before `end`, in place of its entries.
static void pass_through_checkpoint(Tape *tape, NodeRange range, size_t end) {
  Graph *g = tape->g;
  size_t first = end;
  while (first > 0 && tape->reached.items[first - 1]->node->id >= range.first) first--;
  NodeList saved = {0}, outputs = {0}, cotangents = {0};
  if (!save_sources(tape, range, first, end, &saved)) return;
  Node **copies = recompute(g, range, saved.items, saved.count);
  for (size_t i = first; i < end; i++) {
    Entry *entry = tape->reached.items[i];
    if (!entry->terms.count) continue;
    PUSH(g->cx, &outputs, copies[entry->node->id - range.first]);
    PUSH(g->cx, &cotangents, build_cotangent_sum(g, entry->terms.items, entry->terms.count));
    entry->terms.count = 0;
  }
  Node **gradients = NEW_ARRAY(g->cx, Node *, saved.count);
  build_vjp(g, outputs.items, cotangents.items, outputs.count, saved.items, gradients, saved.count);
  for (size_t i = 0; i < saved.count; i++)
    if (!is_zeros(gradients[i])) add_term(tape, saved.items[i]->operands[0], gradients[i]);
}

// The new nodes take the source place of the node whose gradient they compute.
static void run_backward(Tape *tape) {
  Graph *g = tape->g;
  Loc here = g->here;
  const char *op = g->op;
  const Caller *caller = g->caller;
  uint32_t checkpointed = UINT32_MAX; // from this node on
  for (size_t i = tape->reached.count; i-- > 0;) {
    Entry *entry = tape->reached.items[i];
    g->here = entry->is_primal ? here : entry->node->at;
    g->op = entry->is_primal ? op : entry->node->op;
    g->caller = COPY_ARRAY(g->cx, &(Caller){.outer = entry->is_primal ? caller : entry->node->caller}, 1);
    const NodeRange *around = entry->node->id < checkpointed ? checkpoint_around(g, entry->node) : NULL;
    if (around) checkpointed = around->first, pass_through_checkpoint(tape, *around, i + 1);
    if (entry->terms.count)
      entry->cotangents[0] = build_cotangent_sum(g, entry->terms.items, entry->terms.count);
    if (entry->is_primal || !has_cotangent(entry)) continue;
    if (entry->node->prim == PRIM_RESULT)
      pass_to_producer(tape, entry);
    else if (!pass_around_kink(tape, entry) && !pass_around_attention(tape, entry))
      apply_rule(tape, entry);
  }
  g->here = here;
  g->op = op;
  g->caller = caller;
}

void build_vjp(Graph *g, Node *const *outputs, Node *const *cotangents, size_t output_count,
               Node *const *primals, Node **gradients, size_t primal_count) {
  if (!primal_count) return;
  Tape tape = {.g = g, .first_primal = UINT32_MAX};
  for (size_t i = 0; i < primal_count; i++) {
    if (primals[i]->id < tape.first_primal) tape.first_primal = primals[i]->id;
    reach(&tape, primals[i]);
    find_entry(&tape, primals[i])->is_primal = true;
  }
  for (size_t i = 0; i < output_count; i++) reach(&tape, outputs[i]);
  complete_tape(&tape);

  for (size_t i = 0; i < output_count; i++) {
    if (!shape_equal(outputs[i]->shape, cotangents[i]->shape))
      graph_fail(g, "the output %s cannot take the cotangent %s: their shapes differ",
                 node_type_text(g, outputs[i]), node_type_text(g, cotangents[i]));
    add_term(&tape, outputs[i], cotangents[i]);
  }
  run_backward(&tape);
  for (size_t i = 0; i < primal_count; i++) {
    Node *gradient = find_entry(&tape, primals[i])->cotangents[0];
    gradients[i] = gradient ? gradient : build_full(g, primals[i]->dtype, primals[i]->shape, 0);
  }
}
