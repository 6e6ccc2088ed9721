// The files that a piece of work reads, known by identity and not by name.
#pragma once

#include <sys/stat.h>

#include "base/context.h"

// Enters a regular file, as it is now. `is_mapped`: a later change to it would show in memory.
void ledger_add(Context *cx, const char *path, const struct stat *file, bool is_mapped);
// The same for a file that will be read later, if it is there.
void ledger_add_path(Context *cx, const char *path);
// How many times the file at `path` was entered, under whatever name.
size_t ledger_count(Context *cx, const char *path);
// Fails if a mapped file has been written to since it was entered.
void ledger_check_unchanged(Context *cx);
// The same, a few times a second however often it is called. `next_ms` starts as 0.
void ledger_check_at_intervals(Context *cx, double *next_ms);
