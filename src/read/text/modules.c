// A module as a value. The text of a package or of the library runs only when a member needs it.
#include "read/text/modules.h"

#include <string.h>

Module *module_at(Interpreter *in, Loc at) {
  return map_get(&in->modules_by_source, &at.source, sizeof(Source *));
}

typedef struct {
  Interpreter *in;
  Module *module;
} Running;

static void run_text(void *argument) {
  const Running *r = argument;
  Interpreter *in = r->in;
  const Source *source = module_source(in, r->module);
  *map_slot(in->cx, &in->modules_by_source, &source, sizeof(Source *)) = r->module;
  Loc here = in->g->here;
  enter_call(in);
  execute_block(in, NULL, parse_file(in->cx, source), NULL);
  leave_call(in);
  in->g->here = here;
}

void module_run(Interpreter *in, Module *module) {
  if (module->path && !module->has_started) {
    module->has_started = true;
    module->failure = catching(in, run_text, &(Running){in, module});
  }
  if (module->failure) raise_again(in, module->failure);
}

static bool find_global(Interpreter *in, Module *module, const char *name, Value *found) {
  Variable *variable = map_get_name(&module->names.by_name, name);
  if (!variable || !variable_force(in, variable, name)) return false;
  *found = variable->value;
  return true;
}

static bool find_in_c(Interpreter *in, Module *module, const char *name, Value *found) {
  const Value *member = module->predefined
                            ? find_predefined(in, format_string(in->cx, "%s.%s", module->predefined, name))
                            : NULL;
  if (member) variable_set(namespace_variable(in, &module->names, name), NULL, *found = *member);
  return member;
}

// Whether the package's own text could give the name another meaning.
static bool may_bind(Interpreter *in, Module *package, const char *name) {
  const char *text = module_source(in, package)->text;
  string_size(in, text);
  return strstr(text, name) || strstr(text, "import *");
}

static Module *inner_module(Interpreter *in, const Module *module, const char *name) {
  return module->folder ? module_search(in, format_string(in->cx, "%s.%s", module->name, name)) : NULL;
}

bool member_needs_text(Interpreter *in, Module *module, const char *name) {
  return module->path && (!inner_module(in, module, name) || may_bind(in, module, name));
}

bool module_find(Interpreter *in, Module *module, const char *name, Value *found) {
  if (!module->failure && (find_global(in, module, name, found) || find_in_c(in, module, name, found)))
    return true;
  if (member_needs_text(in, module, name)) {
    module_run(in, module);
    if (find_global(in, module, name, found)) return true;
  }
  Module *inner = inner_module(in, module, name);
  if (inner && !inner->folder && !inner->is_embedded) module_run(in, inner);
  *found = inner ? object_value(&inner->base) : string_value(module->name);
  return inner || !strcmp(name, "__name__");
}

void fail_member(Interpreter *in, Module *module, const char *name) {
  Suggestion nearest = {.wrong = name};
  spend(in, module->names.order.count);
  FOR_EACH (variable, &module->names.order)
    if ((*variable)->is_set || (*variable)->deferred) suggestion_offer(&nearest, (*variable)->name);
  if (module->predefined) {
    suggest_predefined(in, &nearest, format_string(in->cx, "%s.", module->predefined));
    const char *namesake = predefined_namesake(in, name);
    if (namesake && nearest.distance != 1) nearest.best = namesake;
  }
  const char *message =
      format_string(in->cx, "%s has no '%s'%s", module->predefined ? module->predefined : module->name, name,
                    suggestion_text(in->cx, &nearest));
  if (module->is_embedded || module->predefined) fail_lacking(in, "%s", message);
  raise_error(in, "AttributeError", "%s", message);
}

Module *library_module(Interpreter *in, const char *name) { return module_search(in, name); }

Value library_member(Interpreter *in, const char *module, const char *name) {
  return attribute_get(in, object_value(&library_module(in, module)->base), name);
}

static bool module_attribute(Interpreter *in, Value self, const char *name, Value *found) {
  return module_find(in, (Module *)self.object, name, found);
}

static void set_module_attribute(Interpreter *in, Value self, const char *name, const Value *value) {
  Module *module = (Module *)self.object;
  module_run(in, module); // or its text would later undo this
  *namespace_variable(in, &module->names, name) =
      (Variable){value ? *value : none_value(), value != NULL, .name = name};
}

static void append_module(Interpreter *in, Text *text, Value self) {
  (void)in;
  text_printf(text, "<module '%s'>", ((Module *)self.object)->name);
}

const Type MODULE_TYPE = {"module", .attribute = module_attribute, .set_attribute = set_module_attribute,
                          .append_repr = append_module};
