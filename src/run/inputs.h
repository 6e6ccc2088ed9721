// The values of a graph's inputs.
#pragma once

#include "graph/graph.h"
#include "run/given.h"

typedef struct {
  uint64_t seed;
  bool draws_missing; // --random-inputs
  bool needs_values;  // otherwise an input may have none
  bool skips_unused;  // an input that no output needs may have none either
  bool is_quiet;      // its notes have been given before
} BindOptions;

typedef struct Inputs Inputs;

// Checks the given arrays against the graph's inputs. Nothing is drawn or converted yet. A state that is
// given loses its computed first value.
Inputs *inputs_bind(Context *cx, Graph *graph, const GivenList *given, BindOptions options);
uint64_t inputs_seed(const Inputs *inputs);
// By place in Graph.inputs. It is made when first asked for.
Tensor inputs_get(Inputs *inputs, size_t index);
// Whether inputs_get would need no new memory for it.
bool inputs_is_at_hand(const Inputs *inputs, size_t index);
// The same made anew, to last as long as `cx` and the files that were read.
Tensor inputs_make(Context *cx, const Inputs *inputs, size_t index);
// Equal for two inputs of one job only if their values are.
const char *inputs_identity(Context *cx, const Inputs *inputs, size_t index);
// Whether it was given for one request of a stream.
bool inputs_is_fleeting(const Inputs *inputs, size_t index);
// All that the user could give again.
TensorList inputs_list(Inputs *inputs);

// The value that an input has when nothing binds it.
Tensor input_value(Context *cx, const GraphInput *input, uint64_t seed);
