// Raising and catching. An exception is a failure of the context, with a note of what it was: so only those
// that Python would raise too can be caught, and no `except` hides a limit or a lack of mlxrun's.
#include <string.h>

#include "read/text/modules.h"

#define RAISE_STEPS 100

void raise_again(Interpreter *in, const Raised *raised) {
  in->raised = *raised;
  fail(in->cx, raised->at, "%s", raised->message);
}

static _Noreturn void raise_here(Interpreter *in, Raised raised) {
  raised.at = user_place(in);
  spend(in, RAISE_STEPS);
  raise_again(in, &raised);
}

static const char *formatted(Interpreter *in, const char *format, va_list arguments) {
  Text message = {.cx = in->cx};
  text_vprintf(&message, format, arguments);
  return text_string(&message);
}

void raise_error(Interpreter *in, const char *type, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = formatted(in, format, arguments);
  va_end(arguments);
  raise_here(in, (Raised){type, .message = message});
}

void fail_lacking(Interpreter *in, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = formatted(in, format, arguments);
  va_end(arguments);
  raise_here(in, (Raised){.is_lack = true, .message = message});
}

// Whether the context's failure is the one that was last raised.
static bool was_raised(const Interpreter *in) {
  const Error *error = &in->cx->error;
  return in->raised.message && !strncmp(in->raised.message, error->message, sizeof error->message - 1);
}

const Raised *catching(Interpreter *in, void (*work)(void *argument), void *argument) {
  int depth = in->depth, calls = in->calls, catchers = in->catchers;
  size_t key_length = in->key.length;
  const Raised *handling = in->handling;
  Loc here = in->g->here;
  bool was_pushing_forward = in->is_pushing_forward;
  descend(in);
  bool has_ended = attempt(in->cx, work, argument);
  in->depth = depth;
  in->handling = handling;
  in->catchers = catchers;
  if (has_ended) return NULL;
  if (!was_raised(in)) fail_with(in->cx, &in->cx->error);
  Raised *raised = COPY_ARRAY(in->cx, &in->raised, 1);
  if (!raised->callers) {
    raised->callers = COPY_ARRAY(in->cx, in->callers, in->calls);
    raised->calls = in->calls;
  }
  in->raised = (Raised){0};
  in->calls = calls;
  in->is_pushing_forward = was_pushing_forward;
  in->key.length = key_length;
  in->g->here = here;
  return raised;
}

static Value exception_of(Interpreter *in, const Raised *raised) {
  if (!raised->type) return raised->exception;
  return call_value(in, library_member(in, "_exceptions", raised->type),
                    POSITIONAL(string_value(raised->message)));
}

bool raises(Interpreter *in, const char *type, void (*work)(void *argument), void *argument) {
  in->catchers++;
  const Raised *raised = catching(in, work, argument);
  in->catchers--;
  if (!raised) return false;
  if (raised->is_lack ||
      (raised->type ? strcmp(raised->type, type) != 0
                    : !is_instance(in, raised->exception, library_member(in, "_exceptions", type))))
    raise_again(in, raised);
  return true;
}

static void append_place(Text *text, Loc at, const Source *source) {
  if (at.source == source)
    text_printf(text, "line %u", at.line);
  else
    text_printf(text, "%s:%u", at.source->path, at.line);
}

void fail_with_callers(Interpreter *in) {
  enum { MOST_SHOWN = 6 }; // and then the outermost
  Error error = in->cx->error;
  if (error.status != STATUS_BAD_INPUT) fail_with(in->cx, &error);
  bool was_caught = was_raised(in) && in->raised.callers;
  const Loc *callers = was_caught ? in->raised.callers : in->callers;
  int calls = was_caught ? in->raised.calls : in->calls;
  if (is_in_library(error.at) && calls) error.at = callers[calls - 1];
  Text chain = {.cx = in->cx};
  Loc last = error.at;
  for (int call = calls - 1, shown = 0; call >= 0; call--) {
    Loc at = callers[call];
    if (!at.line || (at.source == last.source && at.line == last.line) || (shown >= MOST_SHOWN && call))
      continue;
    text_append(&chain, shown++ ? ", from " : "called from ");
    append_place(&chain, at, last.source);
    last = at;
  }
  if (chain.length) fail(in->cx, error.at, "%s (%s)", error.message, text_string(&chain));
  fail_with(in->cx, &error);
}

Flow execute_raise(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  (void)returned;
  Value exception = stmt->value ? evaluate_expr(in, frame, stmt->value) : none_value();
  in->g->here = stmt->at;
  if (!stmt->value && !in->handling) fail_here(in, "a bare 'raise' is only for use under 'except'");
  if (!stmt->value) raise_again(in, in->handling);
  if (object_of(exception, CLASS_TYPE)) exception = call_value(in, exception, (Arguments){0});
  if (!is_instance(in, exception, library_member(in, "_exceptions", "BaseException")))
    fail_type(in, exception, "what is raised", "an exception");
  const char *text = value_str(in, exception), *name = exception.object->type_name;
  raise_here(in, (Raised){.exception = exception,
                          .message = format_string(in->cx, "%s%s%s", name, *text ? ": " : "", text)});
}

typedef struct {
  Interpreter *in;
  Frame *frame;
  const Stmt *first;
  Value *returned;
  Flow flow;
} Guarded;

static void run_block(void *argument) {
  Guarded *block = argument;
  block->flow = execute_block(block->in, block->frame, block->first, block->returned);
}

// The exception that ended the block, or NULL.
static const Raised *run_guarded(Guarded *block) {
  const Raised *raised = catching(block->in, run_block, block);
  if (raised && raised->is_lack) raise_again(block->in, raised);
  return raised;
}

static Flow handle(Interpreter *in, Frame *frame, const Stmt *handler, const Raised *raised,
                   Value *returned) {
  Value exception = exception_of(in, raised);
  for (; handler; handler = handler->next)
    if (!handler->value || is_instance(in, exception, evaluate_expr(in, frame, handler->value))) break;
  if (!handler) raise_again(in, raised);
  if (handler->target) assign_target(in, frame, handler->target, exception);
  const Raised *outer = in->handling;
  in->handling = raised;
  Flow flow = execute_block(in, frame, handler->body, returned);
  in->handling = outer;
  return flow;
}

Flow execute_try(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  Guarded body = {in, frame, stmt->body, returned, FLOW_NEXT};
  const Raised *raised = run_guarded(&body);
  if (raised) return handle(in, frame, stmt->handlers, raised, returned);
  return body.flow == FLOW_NEXT ? execute_block(in, frame, stmt->otherwise, returned) : body.flow;
}

Flow execute_finally(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  Guarded body = {in, frame, stmt->body, returned, FLOW_NEXT};
  const Raised *raised = run_guarded(&body);
  Flow flow = execute_block(in, frame, stmt->otherwise, returned);
  if (flow != FLOW_NEXT) return flow;
  if (raised) raise_again(in, raised);
  return body.flow;
}

Flow execute_with(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned) {
  Value manager = evaluate_expr(in, frame, stmt->value);
  in->g->here = stmt->at;
  Value leave = attribute_get(in, manager, "__exit__"),
        entered = call_value(in, attribute_get(in, manager, "__enter__"), (Arguments){0});
  if (stmt->target) assign_target(in, frame, stmt->target, entered);
  Guarded body = {in, frame, stmt->body, returned, FLOW_NEXT};
  const Raised *raised = run_guarded(&body);
  in->g->here = stmt->at;
  Value exception = raised ? exception_of(in, raised) : none_value();
  Value class = raised ? object_value(&class_of(in, exception)->base) : none_value();
  Value is_handled = call_value(in, leave, POSITIONAL(class, exception, none_value()));
  if (raised && !is_true(in, is_handled)) raise_again(in, raised);
  return body.flow;
}
