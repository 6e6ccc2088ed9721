// Which files a graph may read. A graph may come from anywhere, so it gets no more than the user has shown
// it.
#pragma once

#include "base/vec.h"

typedef struct Access {
  const char *graph;         // its path. Its folder and the current one are open, but for hidden names
  VEC(const char *) granted; // files and folders that the user named, with all that they hold or link to
} Access;

// Fails unless the path, which need not exist, may be read. The message is the same whether it does or not.
void access_check(Context *cx, const Access *access, const char *path, Loc at);
