// The memory that is in use as groups run in some order. Workspaces and gaps in the arena are not counted.
#pragma once

#include "compile/fusion/groups.h"

typedef VEC(Storage *) StorageList;

typedef struct {
  int64_t bytes;  // that it holds now
  int unread;     // readers still to run
  bool is_placed; // a writer has run
} Occupancy;

// The copy that an update starts with counts as part of it.
typedef struct {
  Fusion *f;
  StorageList *reads, *writes; // by group id
  Storage **predecessors;      // by storage id: the one that it may overwrite, or NULL
  Occupancy *storages;         // likewise
  double bytes, peak_bytes;
  double copied_bytes; // for want of overwriting a predecessor
} Liveness;

Liveness liveness_new(Fusion *f);
// Goes back to before any group has run.
void liveness_restart(Liveness *live);
void liveness_run(Liveness *live, const Group *group);
// Whether running the group now is a step towards freeing more than it takes.
bool liveness_gains_from(const Liveness *live, const Group *group);

// The group itself, or the update that it makes a copy for.
static inline Group *group_or_update(Group *group) {
  return group_resolve(group->copy_of ? group->update : group);
}
