// Where a module is: in the embedded library, beside the graph, or under a --path.
#include <string.h>

#include "base/file.h"
#include "io/unicode.h"
#include "read/text/modules.h"

#define PROBE_STEPS 1000 // what looking for a file costs

// The files of src/read/library, by their paths there.
static const Source library[] = {
#include "library.inc"
};

bool is_in_library(Loc at) { return (uintptr_t)at.source - (uintptr_t)library < sizeof library; }

static const Source *library_file(const char *path) {
  for (size_t i = 0; i < COUNT_OF(library); i++)
    if (!strcmp(library[i].path, path)) return &library[i];
  return NULL;
}

static const struct {
  const char *imported, *predefined;
} roots[] = {{"mlx.core", "mx"}, {"mlx.nn", "nn"}, {"math", "math"}, {"ext", "ext"}};

// `name` with `from` at its start replaced by `to`, or NULL if it starts otherwise.
static const char *moved(Interpreter *in, const char *name, const char *from, const char *to) {
  size_t length = strlen(from);
  if (strncmp(name, from, length) != 0 || (name[length] && name[length] != '.')) return NULL;
  return format_string(in->cx, "%s%s", to, name + length);
}

static const char *predefined_name(Interpreter *in, const char *imported) {
  for (size_t i = 0; i < COUNT_OF(roots); i++) {
    const char *name = moved(in, imported, roots[i].imported, roots[i].predefined);
    if (name && (!strchr(name, '.') || is_predefined_module(in, name))) return name;
  }
  return NULL;
}

Module *predefined_module(Interpreter *in, const char *name) {
  const char *imported = NULL;
  for (size_t i = 0; !imported; i++) imported = moved(in, name, roots[i].predefined, roots[i].imported);
  return module_search(in, imported);
}

// `stem` is the module's path without an ending. False if no text is there.
static bool locate(Interpreter *in, Module *module, const char *stem) {
  static const char *const endings[] = {"/__init__.py", "/__init__.mlxg", ".py", ".mlxg"};
  for (size_t i = 0; i < COUNT_OF(endings); i++) {
    const char *path = format_string(in->cx, "%s%s", stem, endings[i]);
    if (!module->is_embedded) spend(in, PROBE_STEPS);
    if (module->is_embedded ? !library_file(path) : !path_exists(path)) continue;
    module->path = path;
    module->folder = *endings[i] == '/' ? stem : NULL;
    return true;
  }
  if (!module->is_embedded && !module->folder && path_is_folder(stem)) module->folder = stem;
  return false;
}

// As in Python, a folder without an __init__ is a package only if nothing later has the name.
static void locate_root(Interpreter *in, Module *module) {
  module->is_embedded = true;
  if (locate(in, module, module->name) || module->predefined) return;
  module->is_embedded = false;
  bool is_found = locate(in, module, path_beside(in->cx, in->path, module->name));
  for (size_t i = 0; !is_found && i < in->options.path_count; i++)
    is_found = locate(in, module, format_string(in->cx, "%s/%s", in->options.paths[i], module->name));
}

static void locate_inner(Interpreter *in, Module *module, const char *dot) {
  descend(in);
  const Module *package = module_search(in, copy_string(in->cx, module->name, dot - module->name));
  ascend(in);
  if (!package || !package->folder) return;
  module->is_embedded = package->is_embedded;
  locate(in, module, format_string(in->cx, "%s/%s", package->folder, dot + 1));
}

Module *module_search(Interpreter *in, const char *name) {
  Module *module = map_get_name(&in->modules, name);
  if (!module) {
    module = NEW(in->cx, Module);
    *module = (Module){object_header(&MODULE_TYPE), name, .predefined = predefined_name(in, name)};
    const char *dot = strrchr(name, '.');
    if (!*name || strchr(name, '/') || (dot && !dot[1])) return NULL;
    if (dot)
      locate_inner(in, module, dot);
    else
      locate_root(in, module);
    map_put_name(in->cx, &in->modules, name, module);
  }
  return module->path || module->folder || module->predefined ? module : NULL;
}

const Source *module_source(Interpreter *in, Module *module) {
  if (!module->source)
    module->source = module->is_embedded ? library_file(module->path)
                                         : source_decode(in->cx, module->path,
                                                         file_read(in->cx, module->path, user_place(in)));
  return module->source;
}
