// The state of the generator, and the choices that its recipes make.
#pragma once

#include "base/text.h"
#include "random/script.h"

typedef struct {
  Context *cx;
  uint64_t state;
  Script script;
  int64_t budget; // of elements in an array
  DType main_type;
} Generator;

// Each draw is a statement of its own or the only one among a call's arguments, whose order C leaves open.
int64_t draw_below(Generator *g, int64_t bound);
static inline int64_t draw_between(Generator *g, int64_t low, int64_t high) {
  return low + draw_below(g, high - low + 1);
}
static inline bool chance(Generator *g, int percent) { return draw_below(g, 100) < percent; }
// One of the words of a list such as "sum max min".
const char *draw_word(Generator *g, const char *words);
DType draw_type(Generator *g);
// At most `limit`, and often next to a power of two.
int64_t draw_extent(Generator *g, int64_t limit);

// A variable of the script.
typedef struct {
  const char *name;
  DType dtype;
  Shape shape;
} Operand;

Operand new_input(Generator *g, DType dtype, Shape shape);
// A statement that the reader must accept.
Operand define(Generator *g, const char *expression);
// A variable that has this shape, or with `may_broadcast` one that broadcasts to it. It is an earlier one
// where possible, so that values are shared.
Operand operand_shaped(Generator *g, DType dtype, Shape shape, bool may_broadcast);

// Gives an expression that uses `x`, or NULL if `x` does not suit it.
typedef const char *Recipe(Generator *g, Operand x);
typedef struct {
  Recipe *recipe;
  int weight, least_rank;
} RecipeRow;

// Each ends with an empty row.
extern const RecipeRow arithmetic_recipes[], movement_recipes[];

Recipe attention_of_any_form;

// Starts a script with a matrix product that is large enough for the back ends' kernels, its operands'
// loaders and an epilogue.
void add_layer(Generator *g);

#define EXPRESSION(...) format_string(g->cx, __VA_ARGS__)
