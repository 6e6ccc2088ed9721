// Runs a text graph, or the expressions of a JSON one, to build the graph. Errors are reported at the graph's
// `here`, which is set before each operation.
#pragma once

#include "base/suggest.h"
#include "base/text.h"
#include "ops/ops.h"
#include "read/read.h"
#include "read/text/syntax.h"

// A failure that the graph may catch, or that waits for a use.
typedef struct {
  const char *type; // the name of a builtin exception, or NULL
  Value exception;  // or None
  bool is_lack;     // valid Python that mlxrun cannot run, which no `except` may hide
  Loc at;
  const char *message;
  const Loc *callers; // of the calls that were in progress, once it has been caught
  int calls;
} Raised;

// What a name stands for until it is first read: a member of a module that has not run, or a lack.
typedef struct {
  struct Module *module;
  const char *member;
  const Raised *lack;
} Deferred;

typedef struct Variable {
  Value value;
  bool is_set;
  const char *name;         // of a global
  const Deferred *deferred; // or NULL
} Variable;

// The globals of one module.
typedef struct {
  Map by_name;
  VEC(Variable *) order;
} Namespace;

// The variables of one call, class body or comprehension. At the top level there is none.
typedef struct Frame {
  Scope *scope;
  struct Frame *parent;
  bool captured; // by a function, which may outlive the call
  Variable slots[];
} Frame;

typedef struct {
  Context *cx;
  Graph *g;
  GraphFile *file;
  const char *path; // of the graph file
  ReadOptions options;
  Namespace globals; // the graph's own
  Map modules, modules_by_source, native_classes;
  Raised raised;           // the latest
  const Raised *handling;  // by the `except` in progress, or NULL
  ValueList finishers;     // functions to call when the graph's text has run
  bool is_pushing_forward; // the gradient being taken is the first half of a jvp
  int64_t custom_rules_run;
  Map predefined; // builtins, modules and their members, as far as they have been used
  VEC(const char *) predefined_names;
  Map params, loaded_files, loaded_tensors, input_names, output_names;
  const Op *operator_ops[OPERATOR_COUNT];
  Text key; // scratch for dicts
  Map hashes;
  ValueList hashed; // the values that hash() has numbered
  int64_t steps;
  int depth, calls, catchers;
  Loc callers[MAX_CALL_DEPTH]; // of the calls in progress; never in the embedded library
  const Caller *kept_callers[MAX_CALL_DEPTH];
} Interpreter;

typedef enum { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE, FLOW_RETURN } Flow;

#define fail_here(in, ...) fail((in)->cx, (in)->g->here, __VA_ARGS__)

// interpreter.c
Interpreter *interpreter_new(Context *cx, GraphFile *file, const char *path, ReadOptions options);
// From now on, building may take MAX_BUILD_BYTES more.
void limit_build_memory(Interpreter *in);
// Runs a whole text graph.
void read_text_graph(Interpreter *in, const Source *source);
// Fails if `names` has the name already. `role` is "input" or "output".
void claim_name(Interpreter *in, Map *names, const char *role, const char *name);
// Numbers and lists become constants.
void declare_output(Interpreter *in, const char *name, Value value);
_Noreturn void fail_steps(Interpreter *in);
// Counts work that allocates nothing; the limit on memory bounds the rest.
static inline void spend(Interpreter *in, size_t steps) {
  if ((in->steps += (int64_t)steps) > MAX_BUILD_STEPS) fail_steps(in);
}
// Around whatever recurses. Each costs a step.
void descend(Interpreter *in);
static inline void ascend(Interpreter *in) { in->depth--; }
// Around a call or an include.
void enter_call(Interpreter *in);
static inline void leave_call(Interpreter *in) { in->calls--; }

// The present place or, inside the embedded library, that of the call into it.
Loc user_place(const Interpreter *in);

// exceptions.c
// A failure that `except TYPE` catches. That of fail_here ends the run whatever the graph does.
PRINTF_LIKE(3, 4) _Noreturn void raise_error(Interpreter *in, const char *type, const char *format, ...);
PRINTF_LIKE(2, 3) _Noreturn void fail_lacking(Interpreter *in, const char *format, ...);
_Noreturn void raise_again(Interpreter *in, const Raised *raised);
// Calls `work`. Gives what it raised or lacked, or NULL if it ended; other failures pass.
const Raised *catching(Interpreter *in, void (*work)(void *argument), void *argument);
// Whether `work` raised the builtin exception `type`; other failures pass.
bool raises(Interpreter *in, const char *type, void (*work)(void *argument), void *argument);
// Repeats the error of a failed run, with the lines of the calls that led to it.
_Noreturn void fail_with_callers(Interpreter *in);
typedef Flow Executor(Interpreter *in, Frame *frame, const Stmt *stmt, Value *returned);
Executor execute_try, execute_finally, execute_with, execute_raise;

// variables.c
Frame *frame_open(Interpreter *in, Scope *scope, Frame *parent);
void frame_close(Frame *frame);
Variable *namespace_variable(Interpreter *in, Namespace *names, const char *name);
Variable *global_variable(Interpreter *in, const char *name);
Variable *name_variable(Interpreter *in, Frame *frame, Expr *name);
// Gives a deferred variable its value, or fails with the cause. False if it has none.
bool variable_force(Interpreter *in, Variable *variable, const char *name);
// Also gives an array its name.
void variable_set(Variable *variable, const char *name, Value value);
Value name_get(Interpreter *in, Frame *frame, Expr *name);
void name_set(Interpreter *in, Frame *frame, Expr *name, Value value);

// evaluate.c
Value evaluate_expr(Interpreter *in, Frame *frame, Expr *expr);
bool evaluate_test(Interpreter *in, Frame *frame, Expr *test);
// Appends the value of an item, or the values of a starred one.
void evaluate_item(Interpreter *in, Frame *frame, Expr *item, ValueList *values);

// execute.c
Executor execute_statement, execute_block;
void assign_target(Interpreter *in, Frame *frame, Expr *target, Value value);

// call.c
Value evaluate_call(Interpreter *in, Frame *frame, const Expr *call);
// Evaluates the arguments from `first`, and passes them to `function`.
Value call_with_expressions(Interpreter *in, Frame *frame, Value function, Expr *first, Loc at);
Value call_value(Interpreter *in, Value callee, Arguments arguments);
#define POSITIONAL(...)                                                                                      \
  ((Arguments){.positional = (Value[]){__VA_ARGS__}, .positional_count = COUNT_OF(((Value[]){__VA_ARGS__}))})

// closures.c
Value make_closure(Interpreter *in, Frame *frame, Definition *definition);

// arrays.c
// Charges for the nested lists in a value that an op is about to walk, and refuses endless ones.
void spend_on_lists(Interpreter *in, Value value);
Value call_op(Interpreter *in, const Op *op, Arguments arguments);
Value call_op_named(Interpreter *in, const char *name, Arguments arguments);
Value array_as_type(Interpreter *in, Value x, DType dtype);
Value array_subscript(Interpreter *in, Value x, Value index);
// x.at[index].METHOD(value), where "set" assigns.
Value array_updated(Interpreter *in, Value x, Value index, const char *method, Value value);
// The same value with an identity of its own, to take a gradient by.
Value array_alias(Interpreter *in, Value x);
// These take lists of arrays, and give a list with an array for each primal.
Value array_vjp(Interpreter *in, Value results, Value primals, Value cotangents);
Value array_gradients(Interpreter *in, Value scalar, Value primals);
// The batch of each of `results`, which were computed from an example of each of `batches`.
Value array_batched(Interpreter *in, Value results, Value examples, Value batches);
struct CustomCall;
Value array_customized(Interpreter *in, struct CustomCall *call, Value outputs);
// Of a list; `what` is an item's role, for the message.
Node **array_nodes(Interpreter *in, Value list, const char *what);

// operators.c
Value apply_unary(Interpreter *in, Operator op, Value x);
// Any infix operator but `and` and `or`.
Value apply_binary(Interpreter *in, Operator op, Value a, Value b);
Value apply_in_place(Interpreter *in, Operator op, Value a, Value b);
_Noreturn void fail_operands(Interpreter *in, Operator op, Value a, Value b);

// arithmetic.c
Value number_unary(Interpreter *in, Operator op, Value x);
Value number_binary(Interpreter *in, Operator op, Value a, Value b);
static inline bool is_integer(Value v) { return v.kind == VALUE_BOOL || v.kind == VALUE_INT; }
static inline bool is_real(Value v) { return is_integer(v) || v.kind == VALUE_FLOAT; }
// These fail on another type; `what` is the value's role, for the message.
double real_from(Interpreter *in, Value v, const char *what);
__int128 integer_from(Interpreter *in, Value v, const char *what);
int64_t index_from(Interpreter *in, Value v, const char *what);
const char *string_from(Interpreter *in, Value v, const char *what);
// Of a whole number.
Value integer_from_real(Interpreter *in, double whole);
_Noreturn void fail_type(Interpreter *in, Value v, const char *what, const char *wanted);

// compare.c
bool is_true(Interpreter *in, Value v);
bool values_equal(Interpreter *in, Value a, Value b);
bool compare_values(Interpreter *in, Operator op, Value a, Value b);

// format.c
void append_repr(Interpreter *in, Text *text, Value v);
const char *value_repr(Interpreter *in, Value v);
const char *value_str(Interpreter *in, Value v);
// {value!conversion:specification}; `conversion` may be 0.
void append_formatted(Interpreter *in, Text *text, Value v, char conversion, const char *specification);

// templates.c
const char *format_percent(Interpreter *in, const char *template, Value values);
const char *format_braces(Interpreter *in, const char *template, Arguments arguments);

// predefined.c
// A builtin, a module, or a member of one by its dotted name, among those written in C. NULL if there is
// none.
const Value *find_predefined(Interpreter *in, const char *name);
bool is_predefined_module(Interpreter *in, const char *name);
// The names of the members of a module, given as "mx.", or with "" of the builtins and the modules.
Value predefined_members(Interpreter *in, const char *prefix);
void suggest_predefined(Interpreter *in, Suggestion *nearest, const char *prefix);
// The dotted name of a member of any module that is called `name`, or NULL.
const char *predefined_namesake(Interpreter *in, const char *name);
