// When the kernel that uses a contraction can finish its tiles, so that the sums are never stored.
#include <string.h>

#include "base/numbers.h"
#include "compile/fusion/groups.h"

enum { LEAST_RUN = 8, SMALL_RESULT = 1 << 14 }; // elements

// The group's position in terms of the contraction's.
static const Index *own_position(Fusion *f, const Use *use) {
  return index_invert(&f->indexes, use->index, whole_index(f, use->group->size));
}

// Tiles are finished along their rows, so a store that runs another way is better made by a kernel that
// transposes.
static bool runs_along_rows(Fusion *f, const Store *store, const Index *position, int64_t columns) {
  const Index *to = index_substitute(&f->indexes, store->to, position);
  for (const Term *term = to->terms; term < to->terms + to->count; term++)
    if (term->kind == ATOM_DIGIT && term->low == 1)
      return term->scale == 1 && term->extent >= min64(columns, LEAST_RUN);
  return false;
}

static bool spans_exactly(const Index *index, int64_t low, int64_t extent) {
  return index->span_count == 1 && index->spans[0].low == low && index->spans[0].high == low * extent;
}

static bool find_kind(Fusion *f, const Use *use, const Node *contraction, EpilogueKind *kind) {
  const Group *group = use->group;
  const Index *position = own_position(f, use);
  int64_t m = node_dim(contraction, -2), n = node_dim(contraction, -1);
  if (position->weight || !group_can_move(f, group, position)) return false;
  FOR_EACH (store, &group->stores) {
    bool is_whole = node_size(store->value) == group->size;
    if (group->inner ? is_whole : group->size > SMALL_RESULT && !runs_along_rows(f, store, position, n))
      return false;
  }
  *kind = EPILOGUE_POINTWISE;
  if (!group->inner) return true;
  const Index *inner = index_substitute(&f->indexes, group->inner, position);
  *kind = spans_exactly(inner, 1, n) ? EPILOGUE_REDUCES_N : EPILOGUE_REDUCES_M;
  return !group->resweeps && !group->has_scan && inner->count == 1 && inner->terms[0].scale == 1 &&
         (*kind == EPILOGUE_REDUCES_N || spans_exactly(inner, n, m));
}

static bool lie_alike(const Layout *a, const Layout *b) {
  return a->dtype == b->dtype && shape_equal(a->shape, b->shape) &&
         !memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides);
}

// Whether it differs from the group's first core only in the values of its weights.
static bool is_sibling(Fusion *f, const Group *group, const Node *contraction) {
  const Node *first = group->call;
  if (contraction->dtype != first->dtype || memcmp(contraction->attrs, first->attrs, first->attrs_size) != 0)
    return false;
  int part_count = contraction_of(first).part_count;
  for (int i = 0; i < first->operand_count; i++) {
    Layout layout;
    operand_source(f, contraction, i, &layout);
    bool is_part = i >= CONTRACTION_WEIGHTS && i < CONTRACTION_WEIGHTS + part_count;
    if (is_part ? !lie_alike(&layout, &group->operands[i]) : contraction->operands[i] != first->operands[i])
      return false;
  }
  return true;
}

// The update could then not be made in place.
static bool reads_updated(const Group *group, const Node *contraction) {
  for (int i = 0; i < contraction->operand_count; i++)
    if (beneath_views(contraction->operands[i]) == group->updated) return true;
  return false;
}

const char *epilogue_obstacle(Fusion *f, const Use *use, const Node *contraction) {
  const Group *group = use->group;
  EpilogueKind kind;
  if (contraction->origin && !pass_enabled(f->options, PASS_EPILOGUES)) return "epilogues are disabled";
  if (group->size != node_size(contraction) || !use_covers(use, contraction) || group->copy_of ||
      is_loader(group) || reads_updated(group, contraction) || !find_kind(f, use, contraction, &kind))
    return "its consumer's kernel does not follow the tiles of a product";
  if (group->core_count && (group->core_count == MAX_CORES || use->index != whole_index(f, group->size) ||
                            !is_sibling(f, group, contraction)))
    return "its consumer's kernel finishes another product";
  if (kind == EPILOGUE_POINTWISE && !group->core_count) return NULL;
  bool is_taken = f->device->backend->takes_epilogue(f->device, contraction, group->core_count + 1, kind);
  return is_taken ? NULL : "the product is faster by itself";
}

void epilogue_attach(Fusion *f, Use *use, const Node *contraction) {
  Group *group = use->group;
  int count = contraction->operand_count;
  if (!group->core_count) {
    group_move(f, group, own_position(f, use));
    group->call = contraction;
    group->operands = NEW_ARRAY(f->cx, Layout, MAX_CORES * count);
  }
  for (int i = 0; i < count; i++)
    group->operands[group->operand_count++] = operand_layout(f, group, contraction, i);
  group->cores[group->core_count++] = contraction;
  group->arguments += count;
  use->is_handled = true;
}
