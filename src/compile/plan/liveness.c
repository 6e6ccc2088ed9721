#include "compile/plan/liveness.h"

enum { FAR_SMALLER = 16 };

static void add_once(Context *cx, StorageList *list, Storage *storage) {
  if (!list->count || list->items[list->count - 1] != storage) PUSH(cx, list, storage);
}

Liveness liveness_new(Fusion *f) {
  Context *cx = f->cx;
  Liveness live = {.f = f,
                   .reads = NEW_ARRAY(cx, StorageList, f->groups.count),
                   .writes = NEW_ARRAY(cx, StorageList, f->groups.count),
                   .predecessors = NEW_ARRAY(cx, Storage *, f->storages.count),
                   .storages = NEW_ARRAY(cx, Occupancy, f->storages.count)};
  for (size_t i = 0; i < f->graph->outputs.count; i++) live.predecessors[f->outputs[i]->id] = f->feeds[i];
  FOR_EACH (at, &f->storages) {
    Storage *storage = *at;
    FOR_EACH (reader, &storage->readers) add_once(cx, &live.reads[group_or_update(*reader)->id], storage);
    FOR_EACH (writer, &storage->writers) add_once(cx, &live.writes[group_or_update(*writer)->id], storage);
    Storage *old = storage->fill ? storage->fill->copy_of : NULL;
    if (old && !old->is_output && (old->node->prim != PRIM_INPUT || f->options.feedback))
      live.predecessors[storage->id] = old;
  }
  return live;
}

void liveness_restart(Liveness *live) {
  live->bytes = live->peak_bytes = live->copied_bytes = 0;
  for (size_t id = 0; id < live->f->storages.count; id++) live->storages[id] = (Occupancy){0};
  for (size_t id = 0; id < live->f->groups.count; id++)
    FOR_EACH (storage, &live->reads[id]) live->storages[(*storage)->id].unread++;
}

static void place(Liveness *live, const Storage *storage) {
  const Storage *predecessor = live->predecessors[storage->id];
  Occupancy *own = &live->storages[storage->id], *old = predecessor ? &live->storages[predecessor->id] : NULL;
  own->is_placed = true;
  if (old && !old->unread) {
    own->bytes = old->bytes;
    old->bytes = 0;
    return;
  }
  own->bytes = node_bytes(storage->node);
  live->bytes += (double)own->bytes;
  if (old) live->copied_bytes += (double)own->bytes;
}

void liveness_run(Liveness *live, const Group *group) {
  FOR_EACH (storage, &live->reads[group->id]) live->storages[(*storage)->id].unread--;
  FOR_EACH (storage, &live->writes[group->id])
    if (!live->storages[(*storage)->id].is_placed) place(live, *storage);
  if (live->bytes > live->peak_bytes) live->peak_bytes = live->bytes;
  FOR_EACH (storage, &live->reads[group->id]) {
    Occupancy *read = &live->storages[(*storage)->id];
    if (read->unread || (*storage)->is_output) continue;
    live->bytes -= (double)read->bytes;
    read->bytes = 0;
  }
}

static bool has_other_readers(const Liveness *live, const Storage *storage, const Group *group) {
  int others = live->storages[storage->id].unread;
  FOR_EACH (read, &live->reads[group->id]) others -= *read == storage;
  return others > 0;
}

// One of several readers frees nothing yet, and so must make something far smaller than its share.
bool liveness_gains_from(const Liveness *live, const Group *group) {
  double freed = 0, taken = 0;
  FOR_EACH (storage, &live->reads[group->id]) {
    const Occupancy *read = &live->storages[(*storage)->id];
    if (!(*storage)->is_output)
      freed += (double)read->bytes / (read->unread == 1 ? 1 : (double)FAR_SMALLER * read->unread);
  }
  FOR_EACH (at, &live->writes[group->id]) {
    const Storage *storage = *at, *predecessor = live->predecessors[storage->id];
    if (predecessor && has_other_readers(live, predecessor, group)) return false;
    if (!predecessor && !live->storages[storage->id].is_placed)
      taken += (double)node_bytes(storage->node) / (double)storage->writers.count;
  }
  return freed > 0 && freed >= taken;
}
