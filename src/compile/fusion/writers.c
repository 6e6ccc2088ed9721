// Values that are always stored: the results of calls, and concatenations written piece by piece.
#include "compile/fusion/groups.h"

// False if the index is no set of strides over the shape.
static bool read_strides(Fusion *f, const Index *index, Shape shape, int64_t *strides) {
  int64_t low = 1;
  const Index *even = index_constant(&f->indexes, index->offset);
  for (int axis = shape.rank - 1; axis >= 0; low *= shape.dims[axis--]) {
    if (shape.dims[axis] == 1) continue;
    const Index *second = index_substitute(&f->indexes, index, index_constant(&f->indexes, low));
    strides[axis] = second->offset - index->offset;
    even = index_add(&f->indexes, even, strides[axis], index_digit(&f->indexes, low, shape.dims[axis]));
  }
  return even == index;
}

// A strided layout of what lies under the operand's views, if there is one and the call takes it.
static const Node *see_through_views(Fusion *f, const Node *call, int which, Layout *layout) {
  const Node *operand = call->operands[which], *base = operand;
  const Index *index = whole_index(f, node_size(operand));
  bool is_shared = false; // as queries, keys and values share what they are split from
  for (int depth = 0; depth < MOST_VIEWS && node_kind(base) == KIND_VIEW && !index->weight; depth++) {
    index = view_index(&f->indexes, base, index);
    base = base->operands[0];
    is_shared |= facts_of(f, base)->consumers > 1;
  }
  bool is_mostly_unread = node_kind(base) == KIND_MAP && !is_shared && index_reach(index) < node_size(base);
  if (base == operand || index->weight || is_mostly_unread) return NULL;
  int64_t *strides = COPY_ARRAY(f->cx, layout->strides, operand->shape.rank);
  Layout strided = {NO_BUFFER, operand->dtype, operand->shape, index->offset, .strides = strides};
  if (!read_strides(f, index, operand->shape, strides)) return NULL;
  bool is_plain = strided.offset == 0 && layout_is_row_major(&strided);
  if (!is_plain && !f->device->backend->accepts(f->device, call, which, &strided)) return NULL;
  *layout = strided;
  return base;
}

const Node *operand_source(Fusion *f, const Node *call, int which, Layout *layout) {
  const Node *operand = call->operands[which];
  *layout = layout_row_major(f->cx, NO_BUFFER, operand->dtype, operand->shape);
  const Node *base = see_through_views(f, call, which, layout);
  return base ? base : operand;
}

Layout operand_layout(Fusion *f, Group *group, const Node *call, int which) {
  Layout layout;
  Storage *storage = storage_require(f, operand_source(f, call, which, &layout), "a call reads it");
  storage_add_reader(f, storage, group);
  layout.buffer = storage->id;
  return layout;
}

Storage *stored_for_uses(Fusion *f, const Node *node) {
  Storage *storage = storage_require(f, node, "it is a call's result");
  facts_of(f, node)->is_loaded = true;
  merge_siblings(f, node);
  load_at_uses(f, storage, NULL);
  return storage;
}

static Group *call_group(Fusion *f, const Node *node) {
  Group *group = facts_of(f, node)->owner = group_new(f, node, "it is a call");
  group->call = node;
  group->operands = NEW_ARRAY(f->cx, Layout, node->operand_count);
  group->operand_count = node->operand_count;
  for (int i = 0; i < node->operand_count; i++) group->operands[i] = operand_layout(f, group, node, i);
  return group;
}

// A RESULT node comes before its call in the walk, and makes the call's group.
void place_call(Fusion *f, const Node *node) {
  Storage *storage = stored_for_uses(f, node);
  const Node *call = node->prim == PRIM_RESULT ? node->operands[0] : node;
  Group *group = facts_of(f, call)->owner ? facts_of(f, call)->owner : call_group(f, call);
  group_add_store(f, group, (Store){.storage = storage, .value = storage->node});
  storage_connect(f, storage);
}

void place_assembled(Fusion *f, const Node *node) {
  Storage *storage = stored_for_uses(f, node);
  int axis = (int)ATTRS(ConcatenateAttrs, node)->axis;
  int64_t strides[MAX_RANK], offset = 0;
  shape_row_major_strides(node->shape, strides);
  for (int i = 0; i < node->operand_count - ATTRS(ConcatenateAttrs, node)->ends_in_padding; i++) {
    const Node *piece = node->operands[i];
    const Index *to =
        index_restride(&f->indexes, whole_index(f, node_size(piece)), piece->shape, strides, offset);
    group_storing(f, storage, piece, to, "it is written into its place in a concatenation");
    offset += node_dim(piece, axis) * strides[axis];
  }
  storage_connect(f, storage);
}
