#include "base/access.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

// What follows `folder` in `path`, from its slash, or NULL if the path lies elsewhere. Both are real paths.
static const char *part_below(const char *folder, const char *path) {
  size_t length = strcmp(folder, "/") ? strlen(folder) : 0;
  return !strncmp(folder, path, length) && (!path[length] || path[length] == '/') ? path + length : NULL;
}

static bool real_start(Context *cx, const char *path, size_t length, char real[PATH_MAX]) {
  return realpath(length ? copy_string(cx, path, length) : *path == '/' ? "/" : ".", real);
}

// The length of the path without its last name.
static size_t parent_length(const char *path, size_t length) {
  while (length && path[--length] != '/') {
  }
  return length;
}

static bool ends_in_parent(const char *path, size_t length) {
  return length >= 2 && !strncmp(path + length - 2, "..", 2) && (length == 2 || path[length - 3] == '/');
}

// Whether the path reaches a granted place, and only goes down from there.
static bool is_granted(Context *cx, const Access *access, const char *path) {
  char real[PATH_MAX], root[PATH_MAX];
  for (size_t length = strlen(path); access->granted.count; length = parent_length(path, length)) {
    const char *start = copy_string(cx, path, length);
    bool exists = real_start(cx, path, length, real);
    FOR_EACH (granted, &access->granted)
      if (!strcmp(*granted, start) || (exists && realpath(*granted, root) && part_below(root, real)))
        return true;
    if (!length || ends_in_parent(path, length)) break;
  }
  return false;
}

// With every link followed, as far as the path exists.
static const char *real_path(Context *cx, const char *path) {
  char real[PATH_MAX];
  size_t length = strlen(path);
  while (!real_start(cx, path, length, real)) {
    if (!length) return path;
    length = parent_length(path, length);
  }
  const char *rest = path + length + (path[length] == '/');
  return format_string(cx, "%s%s%s", real, *rest && real[1] ? "/" : "", rest);
}

static bool is_in_sight(const char *folder, const char *real) {
  const char *part = part_below(folder, real);
  // A container's current folder is often the root, where these would give away the environment.
  bool is_system =
      part_below("/proc", real) || part_below("/sys", real) || (part_below("/dev", real) && !folder[1]);
  return part && !strstr(part, "/.") && !is_system;
}

// In CACHE/models--NAME/snapshots/REVISION every file is a link to the model's blobs, or to the cache's.
static bool is_cached_blob(Context *cx, const char *folder, const char *path, const char *real) {
  const char *model = strstr(folder, "/models--"), *snapshots = model ? strchr(model + 1, '/') : NULL;
  if (!snapshots || !part_below("/snapshots", snapshots)) return false;
  return is_in_sight(folder, real_path(cx, path_beside(cx, path, "."))) &&
         (is_in_sight(format_string(cx, "%.*s/blobs", (int)(snapshots - folder), folder), real) ||
          is_in_sight(format_string(cx, "%.*s/blobs", (int)(model - folder), folder), real));
}

void access_check(Context *cx, const Access *access, const char *path, Loc at) {
  if (strlen(path) >= PATH_MAX) fail(cx, at, "cannot open '%.100s...': the path is too long", path);
  const char *real = real_path(cx, path_followed(cx, path));
  const char *folder = real_path(cx, path_beside(cx, access->graph, "."));
  if (is_in_sight(folder, real) || is_in_sight(real_path(cx, "."), real) || is_granted(cx, access, path) ||
      is_cached_blob(cx, folder, path, real))
    return;
  fail(cx, at,
       "a graph may not read '%s', which is hidden or leads outside its folder and the current one; "
       "permit that with --allow-read DIR",
       path);
}
