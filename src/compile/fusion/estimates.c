// The cost model: bytes moved against work redone, both counted in scalar operations.
#include <math.h>

#include "compile/fusion/groups.h"
#include "graph/build.h"

enum {
  LOAD_COST = 2,
  PICK_COST = 3,
  CHEAP = 8,             // a shared value dearer than this is expected to be stored
  HIDDEN = 4,            // this much work per element disappears behind the memory traffic
  MOST_COPIES = 8,       // of a value that is not free, over different kernels
  MOST_UNPACKINGS = 512, // of one packed value: a group of weights, times a few rows
  SATURATED = 4096,
  LONG_CHAIN = 128,
};

bool is_widening_cast(const Node *node) {
  return node->prim == PRIM_ASTYPE && dtype_size(node->dtype) >= dtype_size(node->operands[0]->dtype);
}

static Estimate loaded(const Node *node) {
  return (Estimate){.operations = LOAD_COST, .bytes = (float)dtype_size(node->dtype)};
}

static bool is_dear_and_shared(const Fusion *f, const Node *node) {
  const NodeFacts *facts = facts_of(f, node);
  return facts->consumers > 1 && (facts->estimate.operations > CHEAP || facts->estimate.product) &&
         node_kind(node) == KIND_MAP && !is_widening_cast(node);
}

// What an operand adds to each element of its consumer.
static Estimate as_operand(const Fusion *f, const Node *node) {
  const NodeFacts *facts = facts_of(f, node);
  Estimate estimate = is_dear_and_shared(f, node) || is_sweep(f, node) ? loaded(node) : facts->estimate;
  estimate.row_length = facts->estimate.row_length;
  return estimate;
}

static Estimate estimate_view(const Fusion *f, const Node *node) {
  Estimate estimate = as_operand(f, node->operands[0]);
  estimate.view_depth++;
  if (node_size(node) > node_size(node->operands[0])) {
    // What lies under a broadcast is stored unless it is nearly free.
    estimate.operations = fminf(estimate.operations, LOAD_COST + HIDDEN);
    estimate.bytes =
        estimate.bytes > 0
            ? fmaxf(estimate.bytes * (float)node_size(node->operands[0]) / (float)node_size(node), 1e-6F)
            : 0;
    estimate.row_length = 0;
  }
  return estimate;
}

static float own_cost(const Node *node) {
  if (node_kind(node) == KIND_PICK) return (float)(PICK_COST * (node->operand_count - 1));
  return prim_info[node->prim].rule ? (float)prim_info[node->prim].cost : 1;
}

static Estimate estimate_computed(const Fusion *f, const Node *node) {
  Estimate total = {.operations = own_cost(node),
                    .has_function = node_kind(node) == KIND_MAP && own_cost(node) > CHEAP + 1};
  for (int i = 0; i < node->operand_count; i++) {
    const Node *operand = node->operands[i];
    if (i > 0 && operand == node->operands[i - 1] && node->prim != PRIM_CONCATENATE) continue;
    Estimate part = as_operand(f, operand);
    total.operations += part.operations;
    total.has_function |= part.has_function;
    total.bytes += part.bytes * (node->prim == PRIM_GATHER && i == 0
                                     ? 1
                                     : fminf((float)node_size(operand) / (float)node_size(node), 1));
    if (node_kind(node) == KIND_MAP && part.row_length > total.row_length) total.row_length = part.row_length;
    if (node_kind(node) == KIND_PICK && part.view_depth >= total.view_depth)
      total.view_depth = part.view_depth + 1;
  }
  total.operations = fminf(total.operations, SATURATED);
  total.bytes = fminf(total.bytes, SATURATED);
  return total;
}

static const Node *sole_product(const Fusion *f, const Node *operand) {
  return facts_of(f, operand)->consumers == 1 ? facts_of(f, operand)->estimate.product : NULL;
}

static const Node *product_followed(const Fusion *f, const Node *node) {
  if (node->prim == PRIM_CONTRACTION) return node;
  if (node->prim == PRIM_RESHAPE || (node->prim == PRIM_ASTYPE && !is_explicit_cast(node)))
    return sole_product(f, node->operands[0]);
  for (int i = 0; i < 2 && (node->prim == PRIM_ADD || node->prim == PRIM_MULTIPLY); i++) {
    const Node *other = node->operands[1 - i], *product = sole_product(f, node->operands[i]);
    Scalar factor;
    bool is_linear = node->prim == PRIM_ADD ? as_operand(f, other).operations <= LOAD_COST + HIDDEN
                                            : node_is_uniform(other, &factor);
    if (product && is_linear) return product;
  }
  return NULL;
}

static Estimate estimate_node(const Fusion *f, const Node *node) {
  switch (node_kind(node)) {
  case KIND_SOURCE:
    if (node->prim == PRIM_IOTA) return (Estimate){.operations = 1};
    return node->prim == PRIM_CONSTANT && node_size(node) == 1 ? (Estimate){0} : loaded(node);
  case KIND_VIEW: return estimate_view(f, node);
  case KIND_MAP:
  case KIND_PICK: return estimate_computed(f, node);
  case KIND_SWEEP: {
    Estimate estimate = estimate_computed(f, node);
    estimate.bytes = fmaxf(estimate.bytes, 1e-6F); // it may end up loaded
    if (node->prim == PRIM_REDUCE) estimate.row_length = reduction_length(node);
    return estimate;
  }
  default: return loaded(node);
  }
}

// Of two as large, the later.
static const Node *larger(const Node *a, const Node *b) {
  if (!a || !b) return a ? a : b;
  return (node_bytes(a) != node_bytes(b) ? node_bytes(a) > node_bytes(b) : a->id > b->id) ? a : b;
}

static void find_largest_sources(const Fusion *f, const Node *node, Estimate *estimate) {
  bool is_stored = node_kind(node) != KIND_SOURCE && !is_fusable(node);
  estimate->largest_stored = estimate->largest_shared = is_stored ? node : NULL;
  for (int i = 0; !is_stored && i < node->operand_count; i++) {
    const Node *operand = node->operands[i];
    const Estimate *its = &facts_of(f, operand)->estimate;
    estimate->largest_stored = larger(estimate->largest_stored, its->largest_stored);
    estimate->largest_shared =
        larger(estimate->largest_shared, is_dear_and_shared(f, operand) ? operand : its->largest_shared);
  }
}

static NodeFacts *tallest_operand(const Fusion *f, const Node *node) {
  NodeFacts *tallest = NULL;
  for (int i = 0; is_fusable(node) && i < node->operand_count; i++) {
    NodeFacts *operand = facts_of(f, node->operands[i]);
    if (!tallest || operand->estimate.height > tallest->estimate.height) tallest = operand;
  }
  return tallest;
}

static void mark_links(Fusion *f) {
  for (size_t id = f->graph->nodes.count; id-- > 0;) {
    f->facts[id].is_link |= f->facts[id].estimate.height > LONG_CHAIN;
    NodeFacts *next = f->facts[id].is_link ? tallest_operand(f, f->graph->nodes.items[id]) : NULL;
    if (next) next->is_link = true;
  }
}

void estimate_nodes(Fusion *f) {
  FOR_EACH (node, &f->graph->nodes) {
    NodeFacts *facts = facts_of(f, *node);
    if (!facts->consumers) continue;
    facts->estimate = estimate_node(f, *node);
    facts->estimate.product = product_followed(f, *node);
    find_largest_sources(f, *node, &facts->estimate);
    const NodeFacts *tallest = tallest_operand(f, *node);
    facts->estimate.height = (tallest ? tallest->estimate.height : 0) + (node_kind(*node) == KIND_MAP);
  }
  mark_links(f);
}

bool worth_assembling(const Fusion *f, const Node *node) {
  if (node->operand_count > MAX_FUSED_PIECES || ATTRS(ConcatenateAttrs, node)->ends_in_padding) return true;
  const Target *target = &f->device->target;
  // Pieces written in turn would each touch every line of the result.
  int64_t line = shape_size_of(node->shape, ~axes_below((int)ATTRS(ConcatenateAttrs, node)->axis));
  if (target->compiles_kernels && line <= target->long_run / 2 && line < node_size(node)) return false;
  bool must_store = facts_of(f, node)->must_store;
  double size = (double)node_size(node), wasted = 0, launches = -must_store;
  for (int i = 0; i < node->operand_count; i++) {
    const Node *piece = node->operands[i];
    double operations = as_operand(f, piece).operations + PICK_COST;
    wasted += operations * (size - (double)node_size(piece));
    while (piece->prim == PRIM_RESHAPE) piece = piece->operands[0];
    launches += !is_dear_and_shared(f, piece);
  }
  double traffic = must_store ? 0 : 2 * size * dtype_size(node->dtype) * target->operations_per_byte;
  return wasted > traffic + launches * target->launch_operations;
}

// Packed data stays packed: storing a value that is decoded from fewer bytes would only add traffic.
static bool only_unpacks(const Node *node, Estimate each) {
  float width = (float)dtype_size(node->dtype);
  return node_kind(node) == KIND_MAP && !each.has_function && each.bytes < width && each.bytes >= width / 32;
}

// Whether the node is made from a reduction that needs a kernel of its own, as its readers' rows cross it.
static bool follows_reduction_apart(const Fusion *f, const Node *node) {
  FOR_EACH (use, &f->current)
    if (!(*use)->group->inner || index_independent((*use)->index, (*use)->group->inner)) return false;
  return facts_of(f, node)->estimate.row_length > MAX_UNROLLED;
}

bool worth_recomputing(Fusion *f, const Node *node, bool has_owner) {
  const Target *target = &f->device->target;
  Estimate each = facts_of(f, node)->estimate;
  double size = (double)node_size(node),
         length = node->prim == PRIM_REDUCE ? (double)reduction_length(node) : 1;
  double evaluations = 0, groups = 0, touched = 0, in_group = 0;
  bool sweeps = is_sweep(f, node);
  for (size_t i = 0; i < f->current.count; i++) {
    const Use *use = f->current.items[i];
    evaluations += use_evaluations(f, use, node, sweeps);
    in_group += (double)index_reach(use->index);
    if (i + 1 < f->current.count && f->current.items[i + 1]->group == use->group) continue;
    groups++;
    touched += fmin(in_group, size);
    in_group = 0;
  }
  if (groups == 1 && evaluations <= size) return true;
  double extra = (double)each.operations * length - LOAD_COST;
  if (extra <= HIDDEN && each.bytes * length <= dtype_size(node->dtype)) return true;
  if (groups == 1 && (extra <= HIDDEN || (only_unpacks(node, each) && evaluations <= MOST_UNPACKINGS * size)))
    return true;
  if (groups > MOST_COPIES || (groups > 1 && each.operations > 16 * CHEAP)) return false;
  double stored_bytes = (touched + (has_owner ? 0 : size)) * dtype_size(node->dtype);
  double redone =
      (evaluations - size) * extra + (touched - size) * each.bytes * length * target->operations_per_byte;
  bool adds_launch = !has_owner && !follows_reduction_apart(f, node);
  return redone < stored_bytes * target->operations_per_byte + adds_launch * target->launch_operations;
}
