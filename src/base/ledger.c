#include "base/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

#define CHECK_INTERVAL_MS 100

typedef struct {
  const char *path;
  struct stat file;
  bool is_mapped;
  size_t count;
} Entry;

typedef struct Ledger {
  Map by_identity;
  VEC(Entry *) entries;
} Ledger;

typedef struct {
  uint64_t device, inode;
} Identity;

static Identity identity_of(const struct stat *file) { return (Identity){file->st_dev, file->st_ino}; }

static Context *owner_of(Context *cx) {
  while (cx->parent) cx = cx->parent;
  return cx;
}

void ledger_add(Context *cx, const char *path, const struct stat *file, bool is_mapped) {
  if (!S_ISREG(file->st_mode)) return;
  cx = owner_of(cx);
  if (!cx->ledger) cx->ledger = NEW(cx, Ledger);
  Identity identity = identity_of(file);
  Entry **slot = (Entry **)map_slot(cx, &cx->ledger->by_identity, &identity, sizeof identity);
  if (!*slot) {
    *slot = COPY_ARRAY(cx, &((Entry){.path = copy_string(cx, path, strlen(path))}), 1);
    PUSH(cx, &cx->ledger->entries, *slot);
  }
  Entry *entry = *slot;
  if (!entry->is_mapped) entry->file = *file;
  entry->is_mapped |= is_mapped;
  entry->count++;
}

void ledger_add_path(Context *cx, const char *path) {
  struct stat file;
  if (!stat(path, &file)) ledger_add(cx, path, &file, false);
}

size_t ledger_count(Context *cx, const char *path) {
  const Ledger *ledger = owner_of(cx)->ledger;
  struct stat file;
  if (!ledger || stat(path, &file)) return 0;
  Identity identity = identity_of(&file);
  const Entry *entry = map_get(&ledger->by_identity, &identity, sizeof identity);
  return entry ? entry->count : 0;
}

// A file that was replaced or removed lives on in its mapping, as it was.
static bool has_changed(const Entry *entry) {
  const struct stat *was = &entry->file;
  struct stat now;
  if (stat(entry->path, &now) || now.st_dev != was->st_dev || now.st_ino != was->st_ino) return false;
  return now.st_size != was->st_size || now.st_mtim.tv_sec != was->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != was->st_mtim.tv_nsec;
}

void ledger_check_unchanged(Context *cx) {
  const Ledger *ledger = owner_of(cx)->ledger;
  if (!ledger) return;
  FOR_EACH (entry, &ledger->entries)
    if ((*entry)->is_mapped && has_changed(*entry))
      fail_machine(cx, "'%s' was written to while it was in use, so the results cannot be trusted",
                   (*entry)->path);
}

void ledger_check_at_intervals(Context *cx, double *next_ms) {
  if (clock_ms() < *next_ms) return;
  ledger_check_unchanged(cx);
  *next_ms = clock_ms() + CHECK_INTERVAL_MS;
}
