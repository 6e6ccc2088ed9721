// Storages that take over the bytes of another.
#include <string.h>

#include "compile/plan/planner.h"

typedef struct {
  Fusion *f;
  size_t *place;      // by group id: where it stands in the order
  bool *is_taken;     // by storage id
  bool *becomes_next; // by storage id: an update of a state input that goes on to be its next value
  bool *is_dropped;   // by group id
} Reuse;

// Whether the storage's other readers than `writer` and `except` run before `writer`; if so, makes that an
// edge.
static bool readers_go_first(Reuse *r, const Storage *storage, Group *writer, const Group *except) {
  FOR_EACH (at, &storage->readers) {
    const Group *reader = group_resolve(*at);
    if (reader != except && r->place[reader->id] > r->place[writer->id]) return false;
  }
  FOR_EACH (reader, &storage->readers)
    if (group_resolve(*reader) != except && group_resolve(*reader) != writer)
      PUSH(r->f->cx, &writer->producers, *reader);
  return true;
}

// Whether nothing but this fill reads the storage, which the fill's update may then surely take over.
static bool passes_on_whole(const Group *fill) {
  FOR_EACH (reader, &fill->copy_of->readers)
    if (group_resolve(*reader) != fill) return false;
  return !fill->copy_of->is_output;
}

// A state input may only be overwritten by an unbroken chain of updates that ends in its own next value.
static void mark_update_chains(Reuse *r) {
  for (size_t i = 0; i < r->f->graph->outputs.count; i++) {
    Storage *state = r->f->feeds[i], *link = r->f->outputs[i];
    for (Group *fill; state && (fill = link->fill); link = fill->copy_of) {
      if (fill->copy_of == state) r->becomes_next[link->id] = true;
      if (!passes_on_whole(fill)) break;
    }
  }
}

static bool same_element(const Kernel *k, const Instr *a, const Instr *b) {
  if (a->index.term_count != b->index.term_count) return false;
  for (int i = 0; i < a->index.term_count; i++)
    if (a->index.terms[i].value != b->index.terms[i].value ||
        a->index.terms[i].scale != b->index.terms[i].scale)
      return false;
  return a->index.offset == b->index.offset && dtype_size(a->stored) == dtype_size(b->stored) &&
         (!k->axis_count ||
          !memcmp(a->index.strides, b->index.strides, (size_t)k->axis_count * sizeof(int64_t)));
}

static bool reads_only_what_it_writes(Fusion *f, const Group *group, Storage *from, Storage *to) {
  if (group->call) return false;
  NodeList members;
  const Kernel *k = lower_group(f, group, &members);
  BufferId read = storage_resolve(from)->id, written = storage_resolve(to)->id;
  const Instr *store = NULL, *end = k->instrs + k->instr_count;
  for (const Instr *instr = k->instrs; instr < end; instr++) {
    if (instr->kind != INSTR_STORE || k->arguments[instr->argument].buffer != written) continue;
    if (store) return false;
    store = instr;
  }
  for (const Instr *instr = k->instrs; instr < end; instr++)
    if (instr->kind == INSTR_LOAD && k->arguments[instr->argument].buffer == read &&
        (!store || k->sweep_count || !same_element(k, instr, store)))
      return false;
  return true;
}

static bool is_read_by(const Storage *storage, const Group *group) {
  FOR_EACH (reader, &storage->readers)
    if (group_resolve(*reader) == group) return true;
  return false;
}

static void try_update(Reuse *r, Group *fill) {
  Storage *old = fill->copy_of, *updated = fill->stores.items[0].storage;
  bool is_input = old->node->prim == PRIM_INPUT;
  if (old->is_output || r->is_taken[old->id] || (is_input && !r->becomes_next[updated->id])) return;
  if (facts_of(r->f, old->node)->is_variant == fill->is_invariant) return;
  Group *update = group_resolve(fill->update);
  if (is_read_by(old, update) && !reads_only_what_it_writes(r->f, update, old, updated)) return;
  if (!readers_go_first(r, old, update, fill)) return;
  FOR_EACH (writer, &old->writers) PUSH(r->f->cx, &update->producers, *writer);
  r->is_taken[old->id] = r->is_dropped[fill->id] = true;
  updated->moved_to = old;
}

// The kernel that computes a next value writes it straight over the state.
static void try_feedback(Reuse *r, Storage *next, Storage *state) {
  if (next->moved_to || r->is_taken[state->id] || next->writers.count != 1) return;
  Group *writer = group_resolve(next->writers.items[0]);
  if (writer->is_invariant || !reads_only_what_it_writes(r->f, writer, state, next) ||
      !readers_go_first(r, state, writer, NULL))
    return;
  r->is_taken[state->id] = true;
  next->moved_to = state;
}

void update_in_place(Fusion *f, GroupList *order) {
  Reuse r = {f, NEW_ARRAY(f->cx, size_t, f->groups.count), NEW_ARRAY(f->cx, bool, f->storages.count),
             NEW_ARRAY(f->cx, bool, f->storages.count), NEW_ARRAY(f->cx, bool, f->groups.count)};
  for (size_t i = 0; i < order->count; i++) r.place[order->items[i]->id] = i;
  mark_update_chains(&r);
  FOR_EACH (group, order)
    if ((*group)->copy_of) try_update(&r, *group);
  for (size_t i = 0; i < f->graph->outputs.count; i++)
    if (f->feeds[i]) try_feedback(&r, f->outputs[i], f->feeds[i]);
  size_t kept = 0;
  FOR_EACH (group, order)
    if (!r.is_dropped[(*group)->id]) order->items[kept++] = *group;
  order->count = kept;
}
