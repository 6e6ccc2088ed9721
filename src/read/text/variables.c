// Frames, and what a name refers to.
#include <string.h>

#include "read/text/modules.h"

Frame *frame_open(Interpreter *in, Scope *scope, Frame *parent) {
  size_t slot_bytes = scope->locals.count * sizeof(Variable);
  Frame *frame = scope->spare;
  if (frame)
    scope->spare = frame->parent;
  else
    frame = allocate(in->cx, 1, sizeof(Frame) + slot_bytes);
  spend(in, 1 + scope->locals.count / 4);
  *frame = (Frame){.scope = scope, .parent = parent};
  memset(frame->slots, 0, slot_bytes);
  return frame;
}

void frame_close(Frame *frame) {
  if (frame->captured) return;
  frame->parent = frame->scope->spare;
  frame->scope->spare = frame;
}

Variable *namespace_variable(Interpreter *in, Namespace *names, const char *name) {
  void **slot = map_slot(in->cx, &names->by_name, name, strlen(name));
  if (!*slot) {
    Variable *variable = NEW(in->cx, Variable);
    variable->name = name;
    PUSH(in->cx, &names->order, variable);
    *slot = variable;
  }
  return *slot;
}

Variable *global_variable(Interpreter *in, const char *name) {
  return namespace_variable(in, &in->globals, name);
}

static Namespace *globals_at(Interpreter *in, Loc at) {
  Module *module = module_at(in, at);
  return module ? &module->names : &in->globals;
}

// The first `hops` frames are passed over.
static void resolve(Interpreter *in, const Frame *frame, Expr *name, int hops) {
  bool is_nonlocal = false;
  for (name->hops = 0; frame; frame = frame->parent, name->hops++) {
    const Local *local = name->hops < hops ? NULL : map_get_name(&frame->scope->by_name, name->name);
    if (!local || (frame->scope->is_class && name->hops && local->slot)) continue;
    if (local->kind == LOCAL_GLOBAL) break;
    name->slot = local->slot;
    if (local->kind == LOCAL_OWN) return;
    is_nonlocal = true;
  }
  if (is_nonlocal) fail(in->cx, name->at, "no enclosing function has the nonlocal '%s'", name->name);
  name->global = namespace_variable(in, globals_at(in, name->at), name->name);
}

Variable *name_variable(Interpreter *in, Frame *frame, Expr *name) {
  if (!name->resolved) resolve(in, frame, name, 0);
  name->resolved = true;
  if (name->global) return name->global;
  for (int hop = 0; hop < name->hops; hop++) frame = frame->parent;
  return &frame->slots[name->slot];
}

bool variable_force(Interpreter *in, Variable *variable, const char *name) {
  if (!variable->is_set && variable->deferred)
    variable_set(variable, NULL, deferred_value(in, variable->deferred, name));
  return variable->is_set;
}

static _Noreturn void fail_unknown(Interpreter *in, const Frame *frame, const Expr *name) {
  Suggestion nearest = {.wrong = name->name};
  for (; frame; frame = frame->parent)
    FOR_EACH (local, &frame->scope->locals) suggestion_offer(&nearest, (*local)->name);
  FOR_EACH (global, &globals_at(in, name->at)->order)
    if (*global != name->global) suggestion_offer(&nearest, (*global)->name);
  suggest_predefined(in, &nearest, "");
  if (op_find(name->name)) nearest.best = format_string(in->cx, "mx.%s", name->name);
  fail_lacking(in, "unknown name '%s'%s", name->name, suggestion_text(in->cx, &nearest));
}

static Value builtin_get(Interpreter *in, const Frame *frame, Expr *name) {
  if (!name->predefined) name->predefined = find_predefined(in, name->name);
  if (name->predefined) return *name->predefined;
  const Module *module = module_at(in, name->at);
  if (!strcmp(name->name, "__name__")) return string_value(module ? module->name : "__graph__");
  if (!strcmp(name->name, "__file__") && name->at.source) return string_value(name->at.source->path);
  Value value;
  if (!module_find(in, library_module(in, "builtins"), name->name, &value)) fail_unknown(in, frame, name);
  return value;
}

// A class body reads the enclosing name until it has given its own a value.
static Value outer_get(Interpreter *in, Frame *frame, const Expr *name) {
  Expr outer = {.kind = EXPR_NAME, .at = name->at, .name = name->name, .resolved = true};
  resolve(in, frame, &outer, 1);
  return name_get(in, frame, &outer);
}

Value name_get(Interpreter *in, Frame *frame, Expr *name) {
  Variable *variable = name_variable(in, frame, name);
  if (variable->is_set) return variable->value;
  in->g->here = name->at;
  if (variable_force(in, variable, name->name)) return variable->value;
  if (name->global) return builtin_get(in, frame, name);
  if (!name->hops && frame->scope->is_class) return outer_get(in, frame, name);
  fail_here(in, "the local '%s' is used before it has a value", name->name);
}

void variable_set(Variable *variable, const char *name, Value value) {
  variable->value = value;
  variable->is_set = true;
  if (value.kind == VALUE_ARRAY && !value.array->node->name) value.array->node->name = name;
}

void name_set(Interpreter *in, Frame *frame, Expr *name, Value value) {
  variable_set(name_variable(in, frame, name), is_in_library(name->at) ? NULL : name->name, value);
}
