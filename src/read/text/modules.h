// Modules: files that a graph imports, the embedded library, and the members that either has from C.
#pragma once

#include "read/text/classes.h"

typedef struct Module {
  Object base;
  const char *name;       // as imported: "mlx.core"
  const char *predefined; // the start of the names of its members in C: "mx". NULL if it has none
  const char *path;       // of its text, or NULL
  const char *folder;     // of a package, or NULL
  const Source *source;   // once read
  bool is_embedded, has_started;
  const Raised *failure; // that stopped its text, or NULL
  Namespace names;
} Module;

// search.c
// Finds a module by its dotted name, without running it. NULL if there is none.
Module *module_search(Interpreter *in, const char *name);
// The module behind a predefined name such as "mx.fast".
Module *predefined_module(Interpreter *in, const char *name);
// The module's text. It must have a path.
const Source *module_source(Interpreter *in, Module *module);
bool is_in_library(Loc at);

// modules.c
// The module whose text holds the place; NULL for the graph itself.
Module *module_at(Interpreter *in, Loc at);
// Runs its text, unless that has begun.
void module_run(Interpreter *in, Module *module);
// False for a name that can only be a module inside the package.
bool member_needs_text(Interpreter *in, Module *module, const char *name);
bool module_find(Interpreter *in, Module *module, const char *name, Value *found);
_Noreturn void fail_member(Interpreter *in, Module *module, const char *name);
// These must exist.
Module *library_module(Interpreter *in, const char *name);
Value library_member(Interpreter *in, const char *module, const char *name);

// imports.c
void execute_import(Interpreter *in, Frame *frame, const Stmt *stmt);
// Runs an assignment, a def or a class at the top of an imported file, where a lack waits until the name is
// used. False for any other assignment, which it leaves alone.
bool assign_or_defer(Interpreter *in, const Stmt *stmt);
Value deferred_value(Interpreter *in, const Deferred *deferred, const char *name);
