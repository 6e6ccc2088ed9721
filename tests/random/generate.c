// Scripts are grown a statement at a time. The reader works out each one's type and shape, and a statement
// that it refuses is dropped, so the recipes need not know every rule.
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "random/generator.h"

#define MOST_STATEMENTS 28

// SplitMix64.
int64_t draw_below(Generator *g, int64_t bound) {
  uint64_t bits = g->state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bound > 0 ? (int64_t)((bits ^ bits >> 31) % (uint64_t)bound) : 0;
}

const char *draw_word(Generator *g, const char *words) {
  int count = 1;
  for (const char *at = words; *at; at++) count += *at == ' ';
  for (int64_t skip = draw_below(g, count); skip > 0; skip--) words = strchr(words, ' ') + 1;
  return copy_string(g->cx, words, strcspn(words, " "));
}

DType draw_type(Generator *g) {
  static const DType common[] = {DT_FLOAT32, DT_FLOAT32, DT_FLOAT32, DT_INT32,
                                 DT_INT32,   DT_FLOAT16, DT_BFLOAT16};
  return chance(g, 60) ? common[draw_below(g, COUNT_OF(common))] : (DType)draw_below(g, DT_COUNT);
}

int64_t draw_extent(Generator *g, int64_t limit) {
  if (limit <= 9 || chance(g, 25)) return draw_between(g, 1, clamp64(limit, 1, 9));
  if (chance(g, 20)) return draw_between(g, 1, limit);
  int top = 63 - __builtin_clzll((uint64_t)limit);
  int64_t power = (int64_t)1 << draw_between(g, chance(g, 50) ? top - 1 : 3, top);
  return chance(g, 45) ? power : chance(g, 20) ? power / 4 * 3 : power + (chance(g, 50) ? 1 : -1);
}

static Shape draw_shape(Generator *g) {
  static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5};
  int rank = ranks[draw_below(g, COUNT_OF(ranks))];
  int64_t *dims = NEW_ARRAY(g->cx, int64_t, rank), room = g->budget;
  for (int axis = 0; axis < rank; axis++) {
    int64_t extent = draw_extent(g, axis + 1 < rank ? room / 2 : room), place = draw_below(g, axis + 1);
    room /= extent;
    dims[axis] = dims[place];
    dims[place] = draw_below(g, 120) ? extent : 0;
  }
  return (Shape){rank, dims};
}

static Operand operand_at(const Generator *g, size_t index) {
  return (Operand){format_string(g->cx, "v%zu", index), g->script.items[index].dtype,
                   g->script.items[index].shape};
}

static const char *draw_input(Generator *g, DType dtype, Shape shape) {
  size_t index = g->script.count;
  // Whole numbers keep sums and products exact, and make ties.
  if (dtype_is_float(dtype) && chance(g, 25))
    return EXPRESSION("%s.astype(mx.%s)", input_expression(g->cx, index, DT_INT8, shape), dtype_name(dtype));
  if (dtype_is_integer(dtype) && chance(g, 25)) {
    int bits = 8 * dtype_size(dtype) - dtype_is_signed(dtype);
    return EXPRESSION("input('x%zu', mx.%s, %s, uniform=[-%d << %d, (1 << %d) - 1])", index,
                      dtype_name(dtype), shape_text(g->cx, shape), dtype_is_signed(dtype), bits, bits);
  }
  return input_expression(g->cx, index, dtype, shape);
}

Operand new_input(Generator *g, DType dtype, Shape shape) {
  Statement statement = {draw_input(g, dtype, shape), dtype, shape_copy(g->cx, shape), false};
  PUSH(g->cx, &g->script, statement);
  return operand_at(g, g->script.count - 1);
}

Operand define(Generator *g, const char *expression) {
  PUSH(g->cx, &g->script, (Statement){.expression = expression});
  const char *refusal = script_infer(g->cx, &g->script);
  if (refusal) fail(g->cx, NOWHERE, "the reader refused %s: %s", expression, refusal);
  return operand_at(g, g->script.count - 1);
}

static Shape draw_smaller_shape(Generator *g, Shape shape) {
  int dropped = chance(g, 30) ? (int)draw_between(g, 0, shape.rank) : 0;
  Shape smaller = {shape.rank - dropped, shape.dims + dropped};
  for (int axis = 0; axis < smaller.rank; axis++)
    if (chance(g, 25)) smaller = shape_with(g->cx, smaller, axis, 1);
  return smaller;
}

Operand operand_shaped(Generator *g, DType dtype, Shape shape, bool may_broadcast) {
  for (size_t tries = chance(g, 75) ? g->script.count : 0; tries > 0; tries--) {
    Operand old = operand_at(g, (size_t)draw_below(g, (int64_t)g->script.count));
    Shape both = old.shape;
    if (may_broadcast && !shape_broadcast(g->cx, old.shape, shape, &both)) continue;
    if (shape_equal(both, shape) && (old.dtype == dtype || chance(g, 30))) return old;
  }
  if (may_broadcast) shape = draw_smaller_shape(g, shape);
  if (shape.rank < 2 || chance(g, 85)) return new_input(g, dtype, shape);
  Shape swapped = shape_with(g->cx, shape_with(g->cx, shape, 0, shape.dims[shape.rank - 1]), shape.rank - 1,
                             shape.dims[0]);
  Statement view = {EXPRESSION("%s.swapaxes(0, -1)", new_input(g, dtype, swapped).name), dtype, shape, false};
  PUSH(g->cx, &g->script, view);
  return operand_at(g, g->script.count - 1);
}

static const RecipeRow *draw_recipe(Generator *g) {
  const RecipeRow *row = chance(g, 58) ? arithmetic_recipes : movement_recipes;
  int total = 0;
  for (const RecipeRow *each = row; each->recipe; each++) total += each->weight;
  for (int64_t rest = draw_below(g, total); rest >= row->weight; row++) rest -= row->weight;
  return row;
}

// An empty array still has rows for the reference to visit.
static bool is_affordable(const Generator *g, Shape shape) {
  double positions = 1;
  for (int axis = 0; axis < shape.rank; axis++) positions *= (double)max64(shape.dims[axis], 1);
  return shape.rank <= 6 && positions <= 3 * (double)g->budget;
}

static void try_statement(Generator *g, bool shows_refusals) {
  size_t before = g->script.count;
  Operand x = operand_at(g, chance(g, 55) ? before - 1 : (size_t)draw_below(g, (int64_t)before));
  const RecipeRow *row = draw_recipe(g);
  const char *expression = x.shape.rank >= row->least_rank ? row->recipe(g, x) : NULL;
  if (expression && dtype_is_float(x.dtype) && !strchr(expression, '\n') && chance(g, 8))
    expression = EXPRESSION("mx.grad(lambda %s: (%s).astype(mx.float32).square().sum())(%s)", x.name,
                            expression, x.name);
  if (expression) {
    PUSH(g->cx, &g->script, (Statement){.expression = expression});
    const char *refusal = script_infer(g->cx, &g->script);
    if (refusal && shows_refusals) fprintf(stderr, "refused: %s: %s\n", expression, refusal);
    if (!refusal && is_affordable(g, g->script.items[g->script.count - 1].shape)) return;
  }
  g->script.count = before;
}

// A value has the same bits in all its uses, stored or computed again, which the reference's bounds cannot
// check.
static void add_invariant(Generator *g) {
  Operand x = operand_at(g, (size_t)draw_below(g, (int64_t)g->script.count));
  if (!dtype_is_float(x.dtype) || !x.shape.rank || !shape_size(x.shape)) return;
  int axis = (int)draw_below(g, x.shape.rank);
  const char *largest = chance(g, 70)
                            ? EXPRESSION("%s.max(%d, keepdims=True)", x.name, axis)
                            : EXPRESSION("mx.take(mx.sort(%s, %d), mx.array([-1]), %d)", x.name, axis, axis);
  const char *expression =
      EXPRESSION("mx.any((%s == %s) | mx.isnan(%s), %d)" ALWAYS_TRUE, x.name, largest, x.name, axis);
  PUSH(g->cx, &g->script, (Statement){.expression = expression, .dtype = DT_BOOL, .is_output = true});
}

// Most statements that nothing uses are outputs, and so are a few that something does.
static void choose_outputs(Generator *g) {
  bool *is_used = NEW_ARRAY(g->cx, bool, g->script.count);
  for (size_t i = g->script.count; i-- > 0;) {
    Statement *statement = &g->script.items[i];
    statement->is_output = i + 1 == g->script.count || chance(g, is_used[i] ? 8 : 80);
    const char *cursor = statement->expression;
    for (int used; (used = next_variable(&cursor)) >= 0;) is_used[used] = true;
  }
}

Script script_generate(Context *cx, uint64_t seed, ScriptOptions options) {
  static const int64_t budgets[] = {24,  24,   100,  100,  100,  600,  600,   600,
                                    600, 2500, 2500, 2500, 9000, 9000, 40000, 300000};
  Generator *g = &(Generator){.cx = cx, .state = seed};
  g->state = (uint64_t)draw_below(g, INT64_MAX);
  bool is_layer = chance(g, options.layer_percent);
  g->budget = min64(is_layer ? 40000 : budgets[draw_below(g, COUNT_OF(budgets))], options.most_elements);
  g->main_type = draw_type(g);
  size_t wanted = (size_t)draw_between(g, 3, g->budget > 10000 ? MOST_STATEMENTS / 3 : MOST_STATEMENTS);
  if (g->budget <= 600 && chance(g, 3)) wanted *= 8; // more than a kernel holds
  if (is_layer) {
    add_layer(g);
    wanted = g->script.count + (chance(g, 40) ? (size_t)draw_between(g, 1, 4) : 0);
  } else {
    new_input(g, g->main_type, draw_shape(g));
  }
  for (size_t tries = 0; tries < 4 * wanted && g->script.count < wanted; tries++) {
    if (chance(g, 3)) new_input(g, g->main_type, draw_shape(g));
    try_statement(g, options.shows_refusals);
  }
  choose_outputs(g);
  if (chance(g, is_layer ? 15 : 60)) add_invariant(g);
  return g->script;
}
