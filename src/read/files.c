#include "read/files.h"

#include <string.h>

static bool starts_with_path(const char *path, const char *start) {
  size_t length = strlen(start);
  return !strncmp(path, start, length) && (!path[length] || path[length] == '/' || start[length - 1] == '/');
}

// The user typed it in the current folder, and it is not beside the graph.
static bool is_from_current_folder(Interpreter *in, const char *beside, const char *path) {
  FOR_EACH (typed, &in->file->set_paths)
    if (starts_with_path(path, *typed) && !path_exists(path_beside(in->cx, beside, path))) return true;
  return false;
}

const char *graph_file_path(Interpreter *in, const char *beside, const char *path) {
  const char *found = path_beside(in->cx, is_from_current_folder(in, beside, path) ? "" : beside, path);
  access_check(in->cx, &in->file->access, found, in->g->here);
  return found;
}

Bytes graph_file_read(Interpreter *in, const char *beside, const char *path) {
  return file_read(in->cx, graph_file_path(in, beside, path), in->g->here);
}

void graph_files_grant(Interpreter *in, Value setting) {
  if (value_is_sequence(setting))
    FOR_EACH (item, setting.list) graph_files_grant(in, *item);
  if (setting.kind != VALUE_STRING || !*setting.string) return;
  PUSH(in->cx, &in->file->set_paths, setting.string);
  PUSH(in->cx, &in->file->access.granted, setting.string);
  PUSH(in->cx, &in->file->access.granted, path_beside(in->cx, in->path, setting.string));
}
