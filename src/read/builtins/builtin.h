// Functions and methods written in C, as rows of tables that end with {0}.
#pragma once

#include "base/json.h"
#include "read/text/classes.h"

#define MAX_BUILTIN_PARAMETERS 8

typedef struct {
  Interpreter *in;
  const struct Builtin *builtin;
  Value self;
  Value args[MAX_BUILTIN_PARAMETERS]; // by parameter; None if left out
  bool given[MAX_BUILTIN_PARAMETERS];
  Arguments extra; // what "*" and "**" took
} Call;

typedef struct Builtin {
  const char *name;
  Value (*run)(Call *call);
  int required;
  // "*" takes the remaining positional arguments, and "**", which comes last, all keywords.
  const char *parameters[MAX_BUILTIN_PARAMETERS];
  // For rows that share `run`.
  union {
    int variant;
    double (*unary)(double);
    double (*binary)(double, double);
  };
} Builtin;

#define TAKES(count, ...) .required = count, .parameters = {__VA_ARGS__}
#define TAKES_NOTHING .required = 0

// Members of a module have dotted names.
extern const Builtin python_builtins[], number_builtins[], math_builtins[], mlx_builtins[],
    gradient_builtins[], graph_builtins[], load_builtins[], import_builtins[], object_builtins[],
    iterator_builtins[], transform_builtins[];
extern const Builtin list_methods[], sequence_methods[], dict_methods[], string_methods[], integer_methods[],
    float_methods[];

const Builtin *builtin_find(const Builtin *table, const char *name);
Function builtin_function(const Builtin *builtin, Value self);
// The argument of a parameter as a string, a real number or an integer.
const char *string_argument(const Call *call, int parameter);
double real_argument(const Call *call, int parameter);
int64_t index_argument(const Call *call, int parameter);
// The text of the file that the first argument names.
const Source *source_argument(const Call *call);

// Stable; `key` is a function or None.
Value list_sorted(Interpreter *in, Value source, Value key, Value reverse);
void list_reverse(Interpreter *in, ValueList *list);
// sum and math.prod: the variant is the operator.
Value builtin_fold(Call *call);
// As iter().
Value iterator_value(Interpreter *in, Value source);
// A module by its name, or a ModuleNotFoundError.
Value builtin_import(Call *call);
// JSON as Python's json module reads it.
Value plain_from_json(Interpreter *in, const Json *json);
