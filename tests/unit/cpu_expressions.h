// Checking an expression of the text language on every instruction set, and on one thread and several.
#pragma once

#include "base/pool.h"
#include "cpu_isas.h"
#include "support/test.h"

#define TEXT(...) format_string(cx, __VA_ARGS__)

// `x(shape, dtype)` makes a new input.
static const char prelude[] = "made = []\n"
                              "def x(shape, dtype='float32', low=-4, high=4):\n"
                              "    made.append(0)\n"
                              "    return input(f'x{len(made)}', dtype, shape, uniform=[low, high])\n";

static inline Graph *graph_of(Context *cx, const char *expression) {
  return graph_from_text(cx, "%soutput('y', %s)", prelude, expression);
}

static inline void check(Context *cx, const char *expression) {
  Graph *graph = graph_of(cx, expression);
  FOR_ISAS(cx) {
    pool_set_threads(isa % 2 ? 1 : 3);
    assert_matches_reference(cx, graph);
  }
}
