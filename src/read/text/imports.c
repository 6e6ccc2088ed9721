// The import statement. What mlxrun cannot find or run is an error only where its name is used.
#include <string.h>

#include "read/builtins/builtin.h"
#include "read/text/modules.h"

typedef struct {
  Interpreter *in;
  Frame *frame;
  const Stmt *stmt;
} Statement;

static const char *absolute_name(Interpreter *in, const Stmt *stmt) {
  const Import *import = stmt->import;
  if (!import->level) return import->module;
  const Module *importer = module_at(in, stmt->at);
  size_t length = importer ? strlen(importer->name) : 0;
  for (int level = importer && importer->folder; level < import->level && length; level++)
    while (length && importer->name[--length] != '.') continue;
  if (!length) raise_error(in, "ImportError", "a relative import is only for use inside a package");
  return format_string(in->cx, "%.*s%s%s", (int)length, importer->name, *import->module ? "." : "",
                       import->module);
}

static Module *import_module(Interpreter *in, const char *name, bool is_tried) {
  Module *module = module_search(in, name);
  if (!module) {
    const char *message =
        format_string(in->cx, "no module '%s' is built in, beside the graph or under a --path", name);
    if (is_tried) raise_error(in, "ModuleNotFoundError", "%s", message);
    fail_lacking(in, "%s", message);
  }
  if (!module->folder && !module->is_embedded) module_run(in, module);
  return module;
}

static void defer(Interpreter *in, Variable *variable, Deferred deferred) {
  *variable = (Variable){.name = variable->name, .deferred = COPY_ARRAY(in->cx, &deferred, 1)};
}

Value deferred_value(Interpreter *in, const Deferred *deferred, const char *name) {
  const Raised *lack = deferred->lack;
  if (lack)
    fail_lacking(in, "cannot use '%s': %s (%s:%u)", name, lack->message, lack->at.source->path,
                 lack->at.line);
  descend(in);
  Value value = attribute_get(in, object_value(&deferred->module->base), deferred->member);
  ascend(in);
  return value;
}

static void import_member(Interpreter *in, Module *module, const char *name, Variable *variable,
                          bool is_tried) {
  const Variable *known = map_get_name(&module->names.by_name, name);
  // In `from . import name` the package's own text may be what asks, and must not find itself.
  bool waits = module->has_started ? known && known != variable && !known->is_set && known->deferred
                                   : member_needs_text(in, module, name);
  Value value;
  if (waits && !is_tried)
    defer(in, variable, (Deferred){module, name, NULL});
  else if (module_find(in, module, name, &value))
    variable_set(variable, NULL, value);
  else if (is_tried)
    raise_error(in, "ImportError", "cannot import '%s' from %s", name, module->name);
  else if (module->folder && !module->is_embedded)
    import_module(in, format_string(in->cx, "%s.%s", module->name, name), false);
  else
    fail_member(in, module, name);
}

static void import_all(Interpreter *in, Module *module, const Stmt *stmt) {
  Module *importer = module_at(in, stmt->at);
  module_run(in, module);
  Value names, name;
  if (!module_find(in, module, "__all__", &names)) {
    names = module->predefined ? predefined_members(in, format_string(in->cx, "%s.", module->predefined))
                               : empty_list(in);
    FOR_EACH (variable, &module->names.order)
      if (*(*variable)->name != '_' && ((*variable)->is_set || (*variable)->deferred))
        PUSH(in->cx, names.list, string_value((*variable)->name));
  }
  for (Iterator items = iterate(in, names); iterator_next(in, &items, &name);) {
    const char *member = string_from(in, name, "an item of __all__");
    import_member(in, module, member,
                  namespace_variable(in, importer ? &importer->names : &in->globals, member), false);
  }
}

static void run_import(void *argument) {
  const Statement *s = argument;
  Interpreter *in = s->in;
  const Import *import = s->stmt->import;
  Module *module = import_module(in, absolute_name(in, s->stmt), import->is_tried);
  if (import->gives_root)
    module = module_search(in, copy_string(in->cx, module->name, strcspn(module->name, ".")));
  if (!s->stmt->target)
    import_all(in, module, s->stmt);
  else if (import->member)
    import_member(in, module, import->member, name_variable(in, s->frame, s->stmt->target), import->is_tried);
  else
    name_set(in, s->frame, s->stmt->target, object_value(&module->base));
}

static void run_or_defer(Interpreter *in, void (*run)(void *argument), Statement statement) {
  const Raised *raised = catching(in, run, &statement);
  if (!raised) return;
  if (!raised->is_lack || !statement.stmt->target) raise_again(in, raised);
  defer(in, name_variable(in, statement.frame, statement.stmt->target), (Deferred){.lack = raised});
}

void execute_import(Interpreter *in, Frame *frame, const Stmt *stmt) {
  in->g->here = stmt->at;
  run_or_defer(in, run_import, (Statement){in, frame, stmt});
}

static void run_assignment(void *argument) {
  const Statement *s = argument;
  name_set(s->in, NULL, s->stmt->target, evaluate_expr(s->in, NULL, s->stmt->value));
}

bool assign_or_defer(Interpreter *in, const Stmt *stmt) {
  if (stmt->target->kind != EXPR_NAME || stmt->target->next || !module_at(in, stmt->at)) return false;
  run_or_defer(in, run_assignment, (Statement){in, NULL, stmt});
  return true;
}

Value builtin_import(Call *call) {
  return object_value(&import_module(call->in, string_argument(call, 0), true)->base);
}
