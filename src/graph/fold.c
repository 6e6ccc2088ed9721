#include "graph/fold.h"

#include "base/numbers.h"
#include "graph/fold_rules.h"

enum { FEW_ELEMENTS = 4096, STEPS_PER_GIVEN_ELEMENT = 16 };

typedef struct Folded {
  const Node *obstacle; // NULL unless it is known that there is no value
  Strided value;        // without data until computed
  int64_t stored;       // the elements behind the value, of which it may be a view
  bool is_transient;    // in the scratch memory
} Folded;

typedef VEC(const Node *) NodeStack;

Folder *graph_folder(Graph *g) {
  if (!g->folder) g->folder = COPY_ARRAY(g->cx, &(Folder){.cx = g->cx}, 1);
  return g->folder;
}

static Folded *entry_of(Folder *f, const Graph *g, const Node *node) {
  while (f->nodes.count <= node->id) {
    const Node *next = g->nodes.items[f->nodes.count];
    Folded *entry = NEW(f->cx, Folded);
    if (next->prim == PRIM_INPUT ? !f->read_input : !has_fold_rule(next)) entry->obstacle = next;
    for (int i = 0; i < next->operand_count && !entry->obstacle; i++)
      entry->obstacle = f->nodes.items[next->operands[i]->id]->obstacle;
    if (!next->result_count && !node_size(next)) entry->obstacle = NULL;
    PUSH(f->cx, &f->nodes, entry);
  }
  return f->nodes.items[node->id];
}

bool fold_is_possible(Folder *f, const Graph *g, const Node *node) { return !entry_of(f, g, node)->obstacle; }

// A result may be as large as its operands together, so that weights of any size can be folded. Past the
// limit on work only small ones are, as for shapes.
static int64_t most_elements(const Folder *f, int64_t stored) {
  return min64(max64(stored, MAX_FOLDED_ELEMENTS), max64(MAX_BUILD_STEPS - f->work, FEW_ELEMENTS));
}

static void compute(Folder *f, const Node *node, Context *memory) {
  Folded *entry = f->nodes.items[node->id];
  Strided *operands = NEW_ARRAY(f->scratch, Strided, node->operand_count);
  int64_t stored = 0;
  bool reads_transient = false;
  for (int i = 0; i < node->operand_count && node_size(node); i++) {
    const Folded *operand = f->nodes.items[node->operands[i]->id];
    if ((entry->obstacle = operand->obstacle)) return;
    operands[i] = operand->value;
    stored = min64(stored + operand->stored, MAX_ELEMENTS);
    reads_transient |= operand->is_transient;
  }
  Folding folding = {f->cx, memory, f->scratch, node, operands, most_elements(f, stored), false};
  entry->value =
      node->prim == PRIM_INPUT && node_size(node)
          ? strided_from(f->cx, (Tensor){node->dtype, node->shape, f->read_input(f->argument, node)})
          : fold_node(&folding);
  if (!entry->value.data) entry->obstacle = node;
  if (entry->obstacle) return;
  bool may_alias = node_kind(node) == KIND_VIEW || node_kind(node) == KIND_ALIAS;
  entry->stored = shape_size(strided_distinct(f->scratch, entry->value).shape);
  if (may_alias) entry->stored = min64(entry->stored, max64(stored, MAX_FOLDED_ELEMENTS));
  if (node->prim == PRIM_CONSTANT || node->prim == PRIM_INPUT)
    f->work -= STEPS_PER_GIVEN_ELEMENT * entry->stored;
  else if (!may_alias && entry->stored > FEW_ELEMENTS)
    f->work += entry->stored;
  entry->is_transient = folding.took_scratch || (may_alias && reads_transient);
}

static bool is_resolved(const Folded *entry) { return entry->obstacle || entry->value.data; }

// Lists the nodes that it computes in `done`.
static void compute_all(Folder *f, const Node *root, NodeStack *done) {
  NodeStack stack = {0};
  PUSH(f->scratch, &stack, root);
  while (stack.count) {
    const Node *node = stack.items[stack.count - 1];
    size_t before = stack.count;
    bool is_open = !is_resolved(f->nodes.items[node->id]);
    for (int i = 0; is_open && node_size(node) && i < node->operand_count; i++)
      if (!is_resolved(f->nodes.items[node->operands[i]->id])) PUSH(f->scratch, &stack, node->operands[i]);
    if (stack.count > before) continue;
    stack.count--;
    if (!is_open) continue;
    compute(f, node, node == root ? f->cx : f->scratch);
    PUSH(f->scratch, done, node);
  }
}

// Gives the value lasting, row-major memory.
static bool keep(Folder *f, const Node *node, bool is_whole, Tensor *value) {
  Folded *entry = f->nodes.items[node->id];
  Strided x = is_whole ? entry->value : strided_distinct(f->cx, entry->value);
  Folding folding = {f->cx, f->cx, f->scratch, .most = max64(entry->stored, MAX_FOLDED_ELEMENTS)};
  x = fold_row_major(&folding, x, entry->is_transient);
  if (!x.data) return false;
  *value = (Tensor){x.dtype, x.shape, x.data};
  entry->value = strided_broadcast(f->cx, x, node->shape);
  entry->is_transient = false;
  return true;
}

static bool fold(Folder *f, const Graph *g, const Node *node, bool is_whole, Tensor *value) {
  Folded *root = entry_of(f, g, node);
  if (!f->scratch) f->scratch = context_scratch(f->cx);
  NodeStack done = {0};
  if (!is_resolved(root)) compute_all(f, node, &done);
  f->obstacle = root->obstacle;
  if (!f->obstacle && !keep(f, node, is_whole, value)) f->obstacle = node;
  FOR_EACH (computed, &done) {
    Folded *entry = f->nodes.items[(*computed)->id];
    if (entry->is_transient) *entry = (Folded){0};
  }
  context_release(f->scratch);
  return !f->obstacle;
}

bool fold_distinct(Folder *f, const Graph *g, const Node *node, Tensor *value) {
  return fold(f, g, node, false, value);
}

bool fold_whole(Folder *f, const Graph *g, const Node *node, Tensor *value) {
  return fold(f, g, node, true, value);
}
