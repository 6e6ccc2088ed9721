// Groups, storages, and the order between them.
#include "compile/fusion/groups.h"

enum { RECENT_USES = 8, LONGEST_SEARCH = 256, MANY_PIECES = 32 };

Group *group_new(Fusion *f, const Node *node, const char *boundary) {
  Group *group = NEW(f->cx, Group);
  *group = (Group){.id = (int)f->groups.count,
                   .is_invariant = !facts_of(f, node)->is_variant,
                   .last_node = node->id,
                   .boundary = boundary};
  PUSH(f->cx, &f->groups, group);
  return group;
}

Group *group_storing(Fusion *f, Storage *storage, const Node *value, const Index *to, const char *boundary) {
  Group *group = group_new(f, storage->node, boundary);
  group->size = node_size(value);
  const Index *from = whole_index(f, group->size);
  group_add_store(f, group, (Store){storage, value, from, to ? to : from});
  group_add_use(f, value, (Use){.group = group, .index = from});
  return group;
}

void group_add_store(Fusion *f, Group *group, Store store) {
  PUSH(f->cx, &group->stores, store);
  PUSH(f->cx, &store.storage->writers, group);
  group->arguments++;
}

void group_add_use(Fusion *f, const Node *node, Use use) {
  NodeFacts *facts = facts_of(f, node);
  Use *known = facts->uses;
  for (int i = 0; known && i < RECENT_USES; i++, known = known->next) {
    if (known->group != use.group || known->index != use.index) continue;
    known->in_sweep |= use.in_sweep;
    known->is_guarded |= use.is_guarded;
    return;
  }
  use.next = facts->uses;
  facts->uses = COPY_ARRAY(f->cx, &use, 1);
  PUSH(f->cx, &use.group->uses, facts->uses);
  use.group->arguments += facts->estimate.bytes > 0;
}

Group *group_resolve(Group *group) {
  while (group->merged_into) group = group->merged_into;
  return group;
}

bool group_follows_marked(Fusion *f, Group *group) {
  uint32_t wanted = f->mark, seen = ++f->mark;
  Group *pending[LONGEST_SEARCH + 1] = {group};
  for (int count = 1, steps = 0; count > 0;) {
    Group *next = pending[--count];
    FOR_EACH (at, &next->producers) {
      Group *producer = group_resolve(*at);
      if (producer->mark == wanted || ++steps > LONGEST_SEARCH) return true;
      if (producer->mark != seen) pending[count++] = producer;
      producer->mark = seen;
    }
  }
  return false;
}

bool group_follows(Fusion *f, Group *group, Group *other) {
  other->mark = ++f->mark;
  return group_follows_marked(f, group);
}

Storage *storage_new(Fusion *f, const Node *node) {
  Storage *storage = NEW(f->cx, Storage);
  *storage = (Storage){.id = (BufferId)f->storages.count, .node = node};
  PUSH(f->cx, &f->storages, storage);
  return storage;
}

static bool keeps_bytes(Fusion *f, const Node *node) {
  if (node->prim == PRIM_RESHAPE || node->prim == PRIM_REINTERPRET) return true;
  if (node_kind(node) != KIND_VIEW || node_size(node) != node_size(node->operands[0])) return false;
  const Index *whole = whole_index(f, node_size(node));
  return view_index(&f->indexes, node, whole) == whole;
}

Storage *storage_require(Fusion *f, const Node *node, const char *why) {
  const Node *holder = node;
  while (!facts_of(f, holder)->storage && keeps_bytes(f, holder)) holder = holder->operands[0];
  NodeFacts *facts = facts_of(f, holder);
  if (!facts->storage) {
    facts->storage = storage_new(f, holder);
    facts->must_store = why;
  }
  for (; node != holder; node = node->operands[0]) facts_of(f, node)->storage = facts->storage;
  return facts->storage;
}

void storage_add_reader(Fusion *f, Storage *storage, Group *reader) {
  GroupList *readers = &storage->readers;
  if (!readers->count || readers->items[readers->count - 1] != reader) PUSH(f->cx, readers, reader);
}

// The writer of the latest value, which no other needs, waits for them all.
static Group *join_writers(Fusion *f, GroupList writers) {
  Group *last = writers.items[0];
  FOR_EACH (writer, &writers)
    if ((*writer)->stores.items[0].value->id > last->stores.items[0].value->id) last = *writer;
  FOR_EACH (writer, &writers)
    if (*writer != last) PUSH(f->cx, &last->producers, *writer);
  return last;
}

void storage_connect(Fusion *f, Storage *storage) {
  GroupList awaited = storage->writers;
  Group *last =
      awaited.count > MANY_PIECES && storage->readers.count > MANY_PIECES ? join_writers(f, awaited) : NULL;
  if (last) awaited = (GroupList){&last, 1, 1};
  FOR_EACH (reader, &storage->readers)
    FOR_EACH (writer, &awaited) PUSH(f->cx, &group_resolve(*reader)->producers, *writer);
}

Storage *storage_resolve(Storage *storage) {
  Storage *root = storage;
  while (root->moved_to) root = root->moved_to;
  if (storage != root) storage->moved_to = root;
  return root;
}
