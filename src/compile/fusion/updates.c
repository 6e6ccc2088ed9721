// Updates of an array: one group fills the storage with the first operand, and a second writes over it.
#include <string.h>

#include "compile/fusion/groups.h"

enum { LONGEST_SEARCH = 64 };

// Only an operand that is stored as it stands can be updated in place.
static bool is_always_stored(const Node *node) {
  while (node->prim == PRIM_RESHAPE) node = node->operands[0];
  PrimKind kind = node_kind(node);
  return node->prim == PRIM_INPUT || node->prim == PRIM_RESULT || kind == KIND_UPDATE || kind == KIND_CALL ||
         kind == KIND_COMPOSITE;
}

// Whether the node is the part of the array that `update` replaces.
static bool is_replaced_part(const Node *node, const Node *update) {
  if (!node->operand_count || node->operands[0] != update->operands[0] ||
      !shape_equal(node->shape, update->operands[update->operand_count - 1]->shape))
    return false;
  if (update->prim == PRIM_SCATTER)
    return node->prim == PRIM_GATHER && node->operands[1] == update->operands[1];
  return node->prim == PRIM_SLICE && !memcmp(node->attrs, update->attrs, update->attrs_size);
}

// Whether computing the node may read elements of the array other than those that it then replaces. That
// needs `is_aligned`: no view but a reshape has come between. A long search answers no.
static bool reads_elsewhere(const Node *node, const Node *update, bool is_aligned, int *budget) {
  if (node == beneath_views(update->operands[0])) return true;
  if (is_aligned && is_replaced_part(node, update)) return false;
  if (!is_fusable(node)) return false;
  is_aligned &= node_kind(node) == KIND_MAP || node->prim == PRIM_RESHAPE;
  for (int i = 0; i < node->operand_count && --*budget > 0; i++)
    if (reads_elsewhere(node->operands[i], update, is_aligned, budget)) return true;
  return false;
}

// Storing a small update first costs less than the copy of the array that it would otherwise read.
static void keep_reads_apart(const Fusion *f, Group *group, const Node *update) {
  const Node *array = group->updated;
  bool is_kept = array->prim == PRIM_INPUT && !(f->options.feedback && facts_of(f, array)->is_variant);
  if (is_kept || !is_always_stored(update->operands[0]) ||
      2 * node_size(update->operands[update->operand_count - 1]) > node_size(update))
    return;
  for (int i = 1; i < update->operand_count; i++) {
    bool is_aligned = !group->call && i == update->operand_count - 1;
    if (reads_elsewhere(update->operands[i], update, is_aligned, &(int){LONGEST_SEARCH}))
      group->stored_first[i - 1] = update->operands[i];
  }
}

static void add_loaded(Fusion *f, Group *group, BufferId argument, const Node *value, const Index *from) {
  Storage *nowhere = COPY_ARRAY(f->cx, (&(Storage){.id = argument, .node = value}), 1);
  group_add_store(f, group, (Store){nowhere, value, from, whole_index(f, group->size)});
  group_add_use(f, value, (Use){.group = group, .index = from});
}

static Group *scatter_group(Fusion *f, const Node *scatter, Storage *table) {
  const Node *index = scatter->operands[SCATTER_INDEX], *updates = scatter->operands[SCATTER_UPDATES];
  ScatterMethod method = f->device->backend->scatter_method(f->device, scatter);
  Group *group = group_new(f, scatter, "it is a call");
  group->call = scatter;
  group->size = node_size(updates);
  group->operands = NEW_ARRAY(f->cx, Layout, scatter->operand_count);
  group->operands[group->operand_count++] =
      layout_row_major(f->cx, table->id, scatter->dtype, scatter->shape);
  PUSH(f->cx, &table->writers, group);
  const Index *whole = whole_index(f, group->size);
  add_loaded(f, group, LOADED_UPDATES, updates, whole);
  if (method == SCATTER_STREAMS_ALL)
    add_loaded(f, group, LOADED_INDICES, index, selector_index(&f->indexes, scatter, whole));
  else
    group->operands[group->operand_count++] = operand_layout(f, group, scatter, SCATTER_INDEX);
  // Out of order, a short row costs a whole sector of each array that it is made from.
  int size = dtype_size(updates->dtype);
  if (method == SCATTER_SORTS && node_dim(updates, 2) * size < SECTOR_BYTES &&
      facts_of(f, updates)->estimate.bytes > 2 * (float)size)
    group->stored_first[SCATTER_UPDATES - 1] = updates;
  return group;
}

static Group *patch_group(Fusion *f, const Node *node, Storage *storage) {
  const char *why = "it updates part of an array";
  const Node *updates = node->operands[node->operand_count - 1];
  const Index *whole = whole_index(f, node_size(updates));
  if (node->prim == PRIM_SLICE_UPDATE)
    return group_storing(f, storage, updates, window_index(&f->indexes, node, updates->shape, whole), why);
  if (!ATTRS(ScatterAttrs, node)->unique) return scatter_group(f, node, storage);
  Group *group = group_storing(f, storage, updates, selected_index(&f->indexes, node, whole), why);
  group_add_use(f, node->operands[SCATTER_INDEX],
                (Use){.group = group, .index = selector_index(&f->indexes, node, whole), .in_sweep = true});
  return group;
}

void place_update(Fusion *f, const Node *node) {
  Storage *storage = stored_for_uses(f, node);
  Group *update = patch_group(f, node, storage);
  update->updated = beneath_views(node->operands[0]);
  keep_reads_apart(f, update, node);
  Group *fill = group_storing(f, storage, node->operands[0], NULL, "part of it is then updated");
  PUSH(f->cx, &update->producers, fill);
  if (is_always_stored(node->operands[0])) {
    fill->copy_of = storage_require(f, node->operands[0], "it is updated");
    fill->update = update;
    storage->fill = fill;
  }
  storage_connect(f, storage);
}
