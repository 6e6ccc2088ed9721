// A text graph as a list of statements, in a form that can be generated and shrunk.
#pragma once

#include "graph/graph.h"

// Statement i assigns the variable `vi`.
typedef struct {
  const char *expression; // lines after the first may update the variable
  DType dtype;
  Shape shape;
  bool is_output;
} Statement;

typedef VEC(Statement) Script;

// Ends an expression whose elements are all true, however its operands were rounded.
#define ALWAYS_TRUE " # always true"

// What the outputs need.
const char *script_text(Context *cx, const Script *script);
// Reads the script as a graph to learn each statement's type and shape. If it is refused, gives the reason.
const char *script_infer(Context *cx, Script *script);
// The variable at or after `*cursor` in an expression, or -1. Moves the cursor past it.
int next_variable(const char **cursor);
// An input named after statement `index`.
const char *input_expression(Context *cx, size_t index, DType dtype, Shape shape);

typedef struct {
  int64_t most_elements; // that an array holds, roughly
  int layer_percent;     // the chance of a script that is built around a large product
  bool shows_refusals;   // statements that the reader refused are listed on standard error
} ScriptOptions;

// The same seed gives the same script on every machine.
Script script_generate(Context *cx, uint64_t seed, ScriptOptions options);

// A smaller script that still fails.
typedef bool StillFails(void *argument, const char *text);
Script script_shrink(Context *cx, Script script, StillFails *still_fails, void *argument);
