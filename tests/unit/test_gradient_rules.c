// Every gradient rule against finite differences, to first and second order.
#include <math.h>

#include "ops/gradients/rules.h"
#include "primitive_cases.h"

// Compares slopes along several random directions.
static bool matches_differences(Context *cx, Case c, DType dtype, int order) {
  static const char slopes[] =
      "h = 1e-6 if x.dtype == mx.float64 else 2e-3\n"
      "loss = loss_of(f)\n"
      "directions = [input(f'v{i}', x.dtype, x.shape, uniform=[-1, 1]) for i in range(3)]\n"
      "gradient = mx.grad(loss)(x)\n"
      "output('by_rule', mx.stack([mx.sum(gradient * v) for v in directions]))\n"
      "output('by_difference', mx.stack([(loss(x + h * v) - loss(x - h * v)) / (2 * h) for v in directions]))\n";
  Results results = evaluate(cx, graph_of(cx, c, dtype, order, slopes));
  double largest = 0, error = 0;
  for (int i = 0; i < 3; i++) {
    largest += fabs(tensor_at(results.outputs[1], i));
    error += fabs(tensor_at(results.outputs[0], i) - tensor_at(results.outputs[1], i));
  }
  if (error < (dtype == DT_FLOAT64 ? 1e-6 : 1e-2) * largest) return true;
  print_error("%s: slopes of size %g are off by %g\n", c.expression, largest, error);
  return false;
}

static void check_all(Context *cx, int order) {
  int wrong = 0;
  for (size_t i = 0; i < COUNT_OF(double_cases); i++)
    wrong += !matches_differences(cx, double_cases[i], DT_FLOAT64, order);
  for (size_t i = 0; i < COUNT_OF(single_cases); i++)
    wrong += !matches_differences(cx, single_cases[i], DT_FLOAT32, order);
  assert_int_equal(wrong, 0);
}

TEST(gradients_match_finite_differences) { check_all(cx, 1); }

TEST(gradients_of_gradients_match_finite_differences) { check_all(cx, 2); }

// Marks the primitives on a differentiable path from the input to the output.
static void mark_path(Context *cx, const Graph *g, bool *covered) {
  bool *varies = NEW_ARRAY(cx, bool, g->nodes.count), *is_used = NEW_ARRAY(cx, bool, g->nodes.count);
  FOR_EACH (item, &g->nodes) {
    const Node *node = *item;
    varies[node->id] = node->prim == PRIM_INPUT;
    for (int i = 0; gradient_rules[node->prim] != gradient_none && i < node->operand_count; i++)
      varies[node->id] |= varies[node->operands[i]->id];
  }
  is_used[g->outputs.items[0].node->id] = true;
  for (size_t id = g->nodes.count; id-- > 0;) {
    const Node *node = g->nodes.items[id];
    if (!is_used[id] || !varies[id]) continue;
    covered[node->prim] = true;
    for (int i = 0; i < node->operand_count; i++) is_used[node->operands[i]->id] = true;
  }
}

TEST(every_primitive_has_a_rule_and_every_rule_a_case) {
  bool covered[PRIM_COUNT] = {0};
  for (int order = 1; order <= 2; order++) {
    for (size_t i = 0; i < COUNT_OF(double_cases); i++)
      mark_path(cx, graph_of(cx, double_cases[i], DT_FLOAT64, order, "output('y', f(x))"), covered);
    for (size_t i = 0; i < COUNT_OF(single_cases); i++)
      mark_path(cx, graph_of(cx, single_cases[i], DT_FLOAT32, order, "output('y', f(x))"), covered);
  }
  for (Prim prim = 0; prim < PRIM_COUNT; prim++) {
    GradientRule *rule = gradient_rules[prim];
    if (!rule) fail_msg("%s has no rule", prim_info[prim].name);
    if (rule != gradient_none && rule != gradient_refused && !covered[prim])
      fail_msg("%s has no case", prim_info[prim].name);
  }
}
