// A run's start, its end and its limits.
#include "read/text/modules.h"

Interpreter *interpreter_new(Context *cx, GraphFile *file, const char *path, ReadOptions options) {
  Interpreter *in = NEW(cx, Interpreter);
  *in = (Interpreter){
      .cx = cx, .g = file->graph, .file = file, .path = path, .options = options, .key = {.cx = cx}};
  return in;
}

void limit_build_memory(Interpreter *in) {
  in->cx->limit = in->cx->allocated + MAX_BUILD_BYTES;
  in->cx->limit_at = &in->g->here;
}

void claim_name(Interpreter *in, Map *names, const char *role, const char *name) {
  const Loc *earlier = map_get_name(names, name);
  if (earlier) fail_here(in, "the %s '%s' is repeated; it is also on line %u", role, name, earlier->line);
  map_put_name(in->cx, names, name, COPY_ARRAY(in->cx, &in->g->here, 1));
}

void declare_output(Interpreter *in, const char *name, Value value) {
  if (!*name) fail_here(in, "an output's name is empty");
  claim_name(in, &in->output_names, "output", name);
  if (value_is_number(value) || value_is_sequence(value))
    value = call_op_named(in, "array", POSITIONAL(value));
  if (value.kind != VALUE_ARRAY) fail_type(in, value, "an output", "an array");
  graph_output(in->g, name, value.array->node);
}

void fail_steps(Interpreter *in) {
  fail_here(in, "building the graph takes more than the limit of %lld steps", MAX_BUILD_STEPS);
}

void descend(Interpreter *in) {
  spend(in, 1);
  if (++in->depth > MAX_EVALUATION_DEPTH)
    fail_here(in, "expressions or containers nest deeper than the limit of %d", MAX_EVALUATION_DEPTH);
}

void enter_call(Interpreter *in) {
  if (in->calls == MAX_CALL_DEPTH)
    fail_here(in, "calls nest deeper than the limit of %d; is this an endless recursion?", MAX_CALL_DEPTH);
  Loc caller = user_place(in);
  in->callers[in->calls++] = caller;
}

Loc user_place(const Interpreter *in) {
  return is_in_library(in->g->here) && in->calls ? in->callers[in->calls - 1] : in->g->here;
}

void read_text_graph(Interpreter *in, const Source *source) {
  Graph *g = in->g;
  g->here = (Loc){.source = source};
  limit_build_memory(in);
  const Stmt *program = parse_file(in->cx, source);
  limit_build_memory(in); // the syntax tree has had a budget of its own
  execute_block(in, NULL, program, NULL);
  g->here = (Loc){.source = source};
  for (size_t i = 0; i < in->finishers.count; i++) call_value(in, in->finishers.items[i], (Arguments){0});
  FOR_EACH (global, &in->globals.order) {
    const Variable *variable = *global;
    if (variable->is_set && variable->value.kind == VALUE_ARRAY)
      PUSH(in->cx, &g->variables, (NamedNode){variable->name, variable->value.array->node});
  }
}
